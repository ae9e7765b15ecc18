//! Improves one allocated block, walking backwards so that it knows whether anything reads the flags.
//!
//! ```text
//! mov a, b; add c, b   =>  lea (a,c), b      mov $0, a   =>  xor a, a      sub b, a; cmp $0, a; je  =>  sub b, a; je
//! ```
//!
//! Flags are never live from one block into the next.

use hardie_mir::{Address, Base, Condition, FlagUse, Inst, Op, Reg, Width};

/// Which flags are read before they are next written.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Needed {
    Nothing,
    /// What any arithmetic sets from its result alone.
    ZeroOrSign,
    All,
}

impl Needed {
    #[inline]
    fn before(self, inst: &Inst) -> Needed {
        use Condition::{Equal, NoSign, NotEqual, Sign};
        match inst.op.row().flags {
            FlagUse::Keeps => self,
            FlagUse::Writes => Needed::Nothing,
            FlagUse::Reads if self < Needed::All && matches!(inst.condition, Equal | NotEqual | Sign | NoSign) => {
                Needed::ZeroOrSign
            }
            FlagUse::Reads | FlagUse::Updates => Needed::All,
        }
    }
}

/// Tidies the block that starts at `first` and ends the list.
pub(crate) fn tidy(insts: &mut Vec<Inst>, first: usize) {
    let (mut read, mut write, mut needed) = (insts.len(), insts.len(), Needed::Nothing);
    while read > first {
        read -= 1;
        let (mut inst, previous) = (insts[read], insts[first..read].last());
        match inst.op {
            Op::MovImm if inst.immediate == 0 && needed == Needed::Nothing => {
                inst = Inst::new(Op::Xor, Width::Long, &[inst.regs[0]; 3]);
            }
            Op::CmpImm if inst.immediate == 0 && inst.regs[0] != Reg::MEMORY => {
                if needed <= Needed::ZeroOrSign && previous.is_some_and(|previous| sets_flags_like(previous, &inst)) {
                    continue;
                }
                inst = Inst::new(Op::Test, inst.width, &[inst.regs[0]; 2]);
            }
            Op::Add | Op::AddImm | Op::ShlImm if needed == Needed::Nothing => {
                if let Some(fused) = previous.and_then(|previous| as_lea(previous, &inst)) {
                    (inst, read) = (fused, read - 1);
                }
            }
            _ => {}
        }
        needed = needed.before(&inst);
        write -= 1;
        insts[write] = inst;
    }
    insts.drain(first..write);
}

/// Whether `previous` leaves the zero and sign flags as `test`, a compare with zero, would.
fn sets_flags_like(previous: &Inst, test: &Inst) -> bool {
    use Op::*;
    matches!(previous.op, Add | AddImm | Sub | SubImm | And | AndImm | Or | OrImm | Xor | XorImm | Neg)
        && previous.width == test.width
        && test.regs[0] == previous.regs[0]
}

/// One `lea` for a copy and the arithmetic on it.
fn as_lea(copy: &Inst, arithmetic: &Inst) -> Option<Inst> {
    let [destination, source, ..] = copy.regs;
    let is_copy = copy.op == Op::Mov && copy.width == Width::Quad && source != Reg::MEMORY;
    if !is_copy || destination != arithmetic.regs[0] || arithmetic.width < Width::Long || source == Reg::RSP {
        return None;
    }
    let from_source = Address::at(Base::Reg(source), 0);
    let address = match (arithmetic.op, arithmetic.regs[2], arithmetic.immediate) {
        (Op::AddImm, _, immediate) => from_source.plus(immediate as i32),
        (Op::Add, Reg::MEMORY, _) => return None,
        (Op::Add, other, _) => Address { index: if other == destination { source } else { other }, ..from_source },
        (_, _, shift @ 1..=3) => Address { index: source, scale: 1 << shift, ..Address::NONE },
        _ => return None,
    };
    Some(Inst::new(Op::Lea, arithmetic.width, &[destination, Reg::MEMORY]).at(address))
}
