//! One machine instruction.

use hardie_ir::{Global, Location};

use crate::{Constant, JumpTable, Op, Reg, Slot};

/// The operand size of an instruction that comes in several.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Width {
    Byte = 1,
    Word = 2,
    Long = 4,
    Quad = 8,
    /// To the selector: take the 256-bit form of a row of vector instructions, which has no widths of its own.
    Ymm = 32,
}

impl Width {
    /// The narrowest width that holds `bits` bits, or `Quad`.
    #[inline]
    pub const fn holding(bits: u32) -> Width {
        match bits {
            0..=8 => Width::Byte,
            9..=16 => Width::Word,
            17..=32 => Width::Long,
            _ => Width::Quad,
        }
    }

    /// In bytes.
    #[inline]
    pub const fn bytes(self) -> u8 {
        self as u8
    }
}

/// A test of the flags. The first sixteen have their hardware numbers; the last two serve only `Branch`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
#[rustfmt::skip]
pub enum Condition {
    Overflow, NoOverflow, Below, AboveOrEqual, Equal, NotEqual, BelowOrEqual, Above,
    Sign, NoSign, Parity, NoParity, Less, GreaterOrEqual, LessOrEqual, Greater,
    /// Floating-point inequality.
    NotEqualOrParity,
    /// Floating-point equality.
    EqualAndNoParity,
}

impl Condition {
    /// Every condition, by number.
    #[rustfmt::skip]
    pub const ALL: [Condition; 18] = {
        use Condition::*;
        [
            Overflow, NoOverflow, Below, AboveOrEqual, Equal, NotEqual, BelowOrEqual, Above, Sign, NoSign, Parity,
            NoParity, Less, GreaterOrEqual, LessOrEqual, Greater, NotEqualOrParity, EqualAndNoParity,
        ]
    };

    /// True exactly where `self` is false.
    #[inline]
    pub fn inverse(self) -> Condition {
        Self::ALL[self as usize ^ 1]
    }

    /// The hardware's condition that a mnemonic with this ending tests, by any of its names.
    pub fn from_suffix(suffix: &str) -> Option<Condition> {
        let (negated, stem) = suffix.strip_prefix('n').map_or((false, suffix), |stem| (true, stem));
        let stem = match (stem, negated) {
            ("c", _) => "b",
            ("z", _) => "e",
            ("pe", false) => "p",
            ("po", false) => return Some(Condition::NoParity),
            _ => stem,
        };
        let condition =
            Self::ALL[..16].iter().find(|condition| condition.suffix() == stem && !stem.starts_with('n'))?;
        Some(if negated { condition.inverse() } else { *condition })
    }

    /// How a mnemonic ends.
    pub fn suffix(self) -> &'static str {
        ["o", "no", "b", "ae", "e", "ne", "be", "a", "s", "ns", "p", "np", "l", "ge", "le", "g", "ne|p", "e&np"]
            [self as usize]
    }
}

/// How an address refers to a global.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reference {
    /// The global itself, relative to `rip`. As the target of a call, through the PLT if need be.
    Direct,
    /// Its entry in the GOT, relative to `rip`.
    Got,
    /// The GOT entry that holds its offset from the thread pointer, relative to `rip`. The linker may replace the
    /// instruction by one that gives the same value, and other flags.
    GotThreadOffset,
    /// Its offset from the thread pointer, to be added to the index register.
    ThreadOffset,
    /// That offset in the thread's own segment, which is the variable itself. `lea` would ignore the segment.
    InThread,
    /// Its offset in its module's thread-local block, to be added to the index register.
    ModuleOffset,
}

/// What an address starts from. Only the first two, and the offsets of thread-locals, allow an index once allocated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    /// Address 0.
    None,
    /// A register.
    Reg(Reg),
    /// The thread's own segment, `%fs`.
    ThreadSegment,
    /// A global.
    Global(Global, Reference),
    /// One of the function's constants, relative to `rip`.
    Constant(Constant),
    /// One of the function's jump tables, relative to `rip`.
    JumpTable(JumpTable),
    /// A stack slot. This and the two below allow an index, and become registers when the frame is laid out.
    Slot(Slot),
    /// The first argument that the caller passed on the stack.
    Incoming,
    /// The lowest stack address above the arguments of calls, where a dynamic allocation starts.
    AboveOutgoing,
}

/// `base + index * scale + displacement`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Address {
    pub base: Base,
    /// Or [`Reg::NONE`].
    pub index: Reg,
    /// 1, 2, 4 or 8.
    pub scale: u8,
    pub displacement: i32,
}

impl Address {
    /// What an instruction without a memory operand holds.
    pub const NONE: Address = Address::at(Base::None, 0);

    /// `base + displacement`.
    #[inline]
    pub const fn at(base: Base, displacement: i32) -> Address {
        Address { base, index: Reg::NONE, scale: 1, displacement }
    }

    /// Whether it needs the prefix `%fs`.
    #[inline]
    pub fn is_in_thread(&self) -> bool {
        matches!(self.base, Base::ThreadSegment | Base::Global(_, Reference::InThread))
    }

    /// The address `bytes` further on.
    #[inline]
    pub const fn plus(self, bytes: i32) -> Address {
        Address { displacement: self.displacement + bytes, ..self }
    }

    /// The base register, index register and scale that encode it in the fewest bytes. Either may be [`Reg::NONE`].
    #[inline]
    pub fn registers(&self) -> (Reg, Reg, u8) {
        let base = if let Base::Reg(base) = self.base { base } else { Reg::NONE };
        // `rbp` and `r13` need a displacement as a base, and `rsp` cannot be an index.
        let better_as_index = || self.displacement == 0 && (base == Reg::RBP || base == Reg::gpr(13));
        match (base, self.index, self.scale) {
            (_, Reg::NONE, _) => (base, Reg::NONE, 1),
            (Reg::NONE, index, 1) => (index, Reg::NONE, 1),
            (Reg::NONE, index, 2) => (index, index, 1),
            (_, index, 1) if index == Reg::RSP || better_as_index() => (index, base, 1),
            registers => registers,
        }
    }
}

/// An instruction. Its [`Row`](crate::Row) says which fields mean something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Inst {
    /// Its row.
    pub op: Op,
    /// One of the row's widths; unused if the row has none.
    pub width: Width,
    /// For a row whose encoding takes a condition, and for branches.
    pub condition: Condition,
    /// One for each of the row's operands, then [`Reg::NONE`]. Before allocation, only `rsp` and `rbp` appear as physical.
    pub regs: [Reg; 6],
    /// Where the operand that is [`Reg::MEMORY`] lies, or the target of a direct call.
    pub address: Address,
    /// The immediate, sign-extended from the width; or the index of a [`Site`](crate::Site) or a jump table.
    pub immediate: i64,
    /// Keep it in an instruction that replaces this one and has the same result.
    pub origin: Origin,
}

/// What debug information knows of an instruction. All origins are equal, so that none can change the code.
#[derive(Clone, Copy, Debug, Eq)]
pub struct Origin {
    /// Without one, an instruction counts with the one before it.
    pub location: Location,
    /// Once allocated: the virtual register that its first result was, or [`Reg::NONE`].
    pub result: Reg,
}

impl Origin {
    /// Of an instruction that stands for nothing in the source.
    pub const NONE: Origin = Origin { location: Location::NONE, result: Reg::NONE };
}

impl PartialEq for Origin {
    #[inline]
    fn eq(&self, _: &Origin) -> bool {
        true
    }
}

impl Inst {
    /// An instruction with these operands, and no address or immediate yet.
    #[inline]
    pub fn new(op: Op, width: Width, operands: &[Reg]) -> Inst {
        debug_assert_eq!(operands.len(), op.row().operands().len(), "operands of {op:?}");
        let regs = std::array::from_fn(|index| operands.get(index).copied().unwrap_or(Reg::NONE));
        Inst {
            op,
            width,
            condition: Condition::Overflow,
            regs,
            address: Address::NONE,
            immediate: 0,
            origin: Origin::NONE,
        }
    }

    /// An instruction with no operands.
    #[inline]
    pub fn bare(op: Op) -> Inst {
        Inst::new(op, Width::Quad, &[])
    }

    /// The same with this address.
    #[inline]
    pub fn at(self, address: Address) -> Inst {
        Inst { address, ..self }
    }

    /// The same with this immediate.
    #[inline]
    pub fn with(self, immediate: i64) -> Inst {
        Inst { immediate, ..self }
    }

    /// The same, as a replacement of `other` that has its result.
    #[inline]
    pub fn replacing(self, other: &Inst) -> Inst {
        Inst { origin: other.origin, ..self }
    }

    /// The same with this condition.
    #[inline]
    pub fn when(self, condition: Condition) -> Inst {
        Inst { condition, ..self }
    }
}

const _: () = assert!(size_of::<Inst>() == 64);
