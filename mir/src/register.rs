//! Physical and virtual registers.

use std::fmt;

/// A register file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// The general-purpose registers.
    Int,
    /// The XMM and YMM registers, for scalars and vectors alike.
    Vector,
}

/// A register: its class in the low bit, then its number. The first 16 numbers of a class are the physical registers.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Reg(u32);

const PHYSICAL: u32 = 16;

#[allow(missing_docs)]
impl Reg {
    /// No register.
    pub const NONE: Reg = Reg(u32::MAX);
    /// In place of a register operand: the instruction's address.
    pub const MEMORY: Reg = Reg(u32::MAX - 1);

    pub const RAX: Reg = Reg::gpr(0);
    pub const RCX: Reg = Reg::gpr(1);
    pub const RDX: Reg = Reg::gpr(2);
    pub const RBX: Reg = Reg::gpr(3);
    pub const RSP: Reg = Reg::gpr(4);
    pub const RBP: Reg = Reg::gpr(5);
    pub const RSI: Reg = Reg::gpr(6);
    pub const RDI: Reg = Reg::gpr(7);
    pub const R8: Reg = Reg::gpr(8);
    pub const R9: Reg = Reg::gpr(9);
    pub const R10: Reg = Reg::gpr(10);
    pub const R11: Reg = Reg::gpr(11);
}

impl Reg {
    /// The physical register with this hardware number.
    #[inline]
    pub const fn physical(class: Class, number: u8) -> Reg {
        Reg((number as u32) << 1 | class as u32)
    }

    /// The general-purpose register with this hardware number.
    pub const fn gpr(number: u8) -> Reg {
        Reg::physical(Class::Int, number)
    }

    /// `xmm0` to `xmm15`.
    pub const fn xmm(number: u8) -> Reg {
        Reg::physical(Class::Vector, number)
    }

    /// Virtual register `index`. The two classes share one numbering.
    #[inline]
    pub const fn virtual_at(class: Class, index: u32) -> Reg {
        Reg((index + PHYSICAL) << 1 | class as u32)
    }

    /// Its register file.
    #[inline]
    pub const fn class(self) -> Class {
        if self.0 & 1 == 0 { Class::Int } else { Class::Vector }
    }

    /// Whether it is a physical register.
    #[inline]
    pub const fn is_physical(self) -> bool {
        self.0 < 2 * PHYSICAL
    }

    /// Whether it is a virtual register.
    #[inline]
    pub const fn is_virtual(self) -> bool {
        self.0 >= 2 * PHYSICAL && self.0 < Self::MEMORY.0
    }

    /// The hardware number of a physical register.
    #[inline]
    pub const fn number(self) -> u8 {
        (self.0 >> 1) as u8
    }

    /// A number below 32 for a physical register of either class.
    #[inline]
    pub const fn position(self) -> usize {
        self.0 as usize
    }

    /// The index of a virtual register.
    #[inline]
    pub const fn virtual_index(self) -> usize {
        ((self.0 >> 1) - PHYSICAL) as usize
    }

    /// The physical register that has this name without `%`, and how many of its bytes the name covers.
    pub fn from_name(name: &str) -> Option<(Reg, u8)> {
        let (class, sizes): (_, &[u8]) =
            if name.contains("mm") { (Class::Vector, &[16, 32]) } else { (Class::Int, &[8, 4, 2, 1]) };
        let mut all = sizes.iter().flat_map(|&bytes| (0..16).map(move |number| (Reg::physical(class, number), bytes)));
        all.find(|(register, bytes)| register.name(*bytes) == name)
    }

    /// The name, without `%`, of the low `bytes` bytes of a physical register.
    pub fn name(self, bytes: u8) -> &'static str {
        #[rustfmt::skip]
        const NAMES: [[&str; 16]; 6] = [
            ["al", "cl", "dl", "bl", "spl", "bpl", "sil", "dil", "r8b", "r9b", "r10b", "r11b", "r12b", "r13b", "r14b", "r15b"],
            ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di", "r8w", "r9w", "r10w", "r11w", "r12w", "r13w", "r14w", "r15w"],
            ["eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi", "r8d", "r9d", "r10d", "r11d", "r12d", "r13d", "r14d", "r15d"],
            ["rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"],
            ["xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15"],
            ["ymm0", "ymm1", "ymm2", "ymm3", "ymm4", "ymm5", "ymm6", "ymm7", "ymm8", "ymm9", "ymm10", "ymm11", "ymm12", "ymm13", "ymm14", "ymm15"],
        ];
        let row =
            if self.class() == Class::Vector { 4 + usize::from(bytes == 32) } else { bytes.trailing_zeros() as usize };
        NAMES[row][usize::from(self.number())]
    }
}

impl fmt::Debug for Reg {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::NONE => out.write_str("none"),
            Self::MEMORY => out.write_str("memory"),
            _ if self.is_physical() => write!(out, "%{}", self.name(8)),
            _ => write!(out, "%{}{}", if self.class() == Class::Int { "v" } else { "x" }, self.virtual_index()),
        }
    }
}

/// A set of physical registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegSet(u32);

impl RegSet {
    /// What a System V call preserves, apart from the stack pointer.
    pub const CALLEE_SAVED: RegSet =
        RegSet::of(&[Reg::RBX, Reg::RBP, Reg::gpr(12), Reg::gpr(13), Reg::gpr(14), Reg::gpr(15)]);
    /// What a System V call may change.
    pub const CALLER_SAVED: RegSet = RegSet(!Self::CALLEE_SAVED.0).without(Reg::RSP);

    /// All vector registers.
    pub const VECTORS: RegSet = RegSet((u32::MAX / 3) << Reg::xmm(0).0);

    /// The set of `registers`.
    pub const fn of(registers: &[Reg]) -> RegSet {
        match registers {
            [] => RegSet(0),
            [first, rest @ ..] => Self::of(rest).with(*first),
        }
    }

    /// The set of `register` if that is physical and `is_wanted`, or else the empty one. It takes no branch.
    #[inline]
    pub const fn only(register: Reg, is_wanted: bool) -> RegSet {
        RegSet(((register.is_physical() & is_wanted) as u32).wrapping_shl(register.0))
    }

    /// The set with `register` added.
    #[inline]
    pub const fn with(self, register: Reg) -> RegSet {
        RegSet(self.0 | 1 << register.0)
    }

    /// The set with `register` taken out.
    #[inline]
    pub const fn without(self, register: Reg) -> RegSet {
        RegSet(self.0 & !(1 << register.0))
    }

    /// The registers of either set.
    #[inline]
    pub const fn union(self, other: RegSet) -> RegSet {
        RegSet(self.0 | other.0)
    }

    /// The registers of both sets.
    #[inline]
    pub const fn intersection(self, other: RegSet) -> RegSet {
        RegSet(self.0 & other.0)
    }

    /// The registers of this set that are not in `other`.
    #[inline]
    pub const fn minus(self, other: RegSet) -> RegSet {
        RegSet(self.0 & !other.0)
    }

    /// Its registers of one class.
    #[inline]
    pub const fn of_class(self, class: Class) -> RegSet {
        RegSet(self.0 & (u32::MAX / 3) << class as u32)
    }

    /// Whether `register` is in it.
    #[inline]
    pub const fn contains(self, register: Reg) -> bool {
        self.0 >> register.0 & 1 != 0
    }

    /// How many registers it has.
    #[inline]
    pub const fn len(self) -> u32 {
        self.0.count_ones()
    }

    /// Whether it has none.
    #[inline]
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Its registers, by ascending number.
    #[inline]
    pub fn iter(self) -> impl DoubleEndedIterator<Item = Reg> + Clone {
        Members(self)
    }
}

#[derive(Clone)]
struct Members(RegSet);

impl Members {
    #[inline]
    fn remove(&mut self, position: u32) -> Reg {
        self.0 = self.0.without(Reg(position));
        Reg(position)
    }
}

impl Iterator for Members {
    type Item = Reg;

    #[inline]
    fn next(&mut self) -> Option<Reg> {
        (!self.0.is_empty()).then(|| self.remove(self.0.0.trailing_zeros()))
    }
}

impl DoubleEndedIterator for Members {
    #[inline]
    fn next_back(&mut self) -> Option<Reg> {
        self.0.0.checked_ilog2().map(|position| self.remove(position))
    }
}
