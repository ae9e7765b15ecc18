//! Which of a few chosen pointers, the roots, each other pointer is based on. A set of roots is a mask.

use hardie_ir::{Block, Function, IdVec, Opcode, Type, Value};

use super::touches::{Touch, argument_touch};
use crate::unit::Unit;

pub const MAX_ROOTS: usize = 16;
const ROOTS: u32 = (1 << MAX_ROOTS) - 1;
/// Besides roots, a pointer may be based on these.
const OTHER_OBJECT: u32 = 1 << MAX_ROOTS;
const ANY_ESCAPED: u32 = 2 << MAX_ROOTS;
/// How many walks may be needed to follow pointers around loops.
const MAX_ROUNDS: usize = 6;

pub struct Bases(IdVec<Value, u32>);

/// The operands that the result of an instruction is based on, if it only passes pointers on.
fn sources(function: &Function, instruction: Value) -> Option<impl Iterator<Item = Value>> {
    use Opcode::*;
    let passes_on = function.ty(instruction) == Type::PTR
        && matches!(function.opcode(instruction), Offset | Index | PtrMask | Freeze | Select | Phi);
    passes_on.then(|| function.operands(instruction).filter(|&operand| function.ty(operand) == Type::PTR))
}

impl Bases {
    /// Gives up if that takes too long. `order` is a reverse postorder.
    pub fn new(function: &Function, order: &[Block], roots: &[Value]) -> Option<Self> {
        let first_guess = |value| match function.opcode(value).is_instruction() {
            true if sources(function, value).is_some() => 0,
            true => ANY_ESCAPED,
            false => OTHER_OBJECT,
        };
        let mut bases: IdVec<Value, u32> = function.values().map(first_guess).collect();
        roots.iter().enumerate().for_each(|(number, &root)| bases[root] = 1 << number);
        let instructions = order.iter().flat_map(|&block| function.instructions(block));
        let derived: Vec<Value> = instructions.filter(|&value| bases[value] == 0).collect();
        for _ in 0..MAX_ROUNDS {
            let mut changed = false;
            for &value in &derived {
                let basis = sources(function, value)?.fold(0, |all, source| all | bases[source]);
                changed |= std::mem::replace(&mut bases[value], basis) != basis;
            }
            if !changed {
                return Some(Self(bases));
            }
        }
        None
    }

    /// The root that `pointer` is surely based on, or the empty set.
    pub fn only(&self, pointer: Value) -> u64 {
        if self.0[pointer].is_power_of_two() { (self.0[pointer] & ROOTS).into() } else { 0 }
    }

    /// The roots that `pointer` may be based on, given those that have `escaped`.
    pub fn possible(&self, pointer: Value, escaped: u64) -> u64 {
        u64::from(self.0[pointer] & ROOTS) | if self.0[pointer] & ANY_ESCAPED == 0 { 0 } else { escaped }
    }

    /// The roots of which a copy goes where it is not followed, other than into the function's result.
    pub fn escaped(&self, function: &Function, unit: &Unit) -> u64 {
        use Opcode::*;
        let mut escaped = 0;
        for user in function.values().filter(|&value| sources(function, value).is_none()) {
            for (index, operand) in function.operands(user).enumerate() {
                let escapes = || match function.opcode(user) {
                    Load | ICmp | Memcpy | Memmove | Memset | Prefetch | Return => false,
                    Store => index == 1,
                    Call | Invoke => {
                        index == 0 || argument_touch(&unit.call(function, user), index - 1).contains(Touch::ESCAPE)
                    }
                    _ => true,
                };
                let roots = self.0[operand] & ROOTS;
                escaped |= if roots != 0 && escapes() { roots } else { 0 };
            }
        }
        escaped.into()
    }
}
