//! How each intrinsic of the target is compiled: the last column of the table in `hardie_ir`.

use hardie_ir::Intrinsic;
use hardie_mir::{Condition, Op};

/// A row takes its 256-bit form if the result or an argument has that size. A list gives the order of the arguments.
#[derive(Clone, Copy)]
pub(crate) enum Recipe {
    /// One instruction, with the arguments as its inputs.
    Row(Op),
    Reordered(Op, &'static [u8]),
    /// 1 if the condition holds after the instruction, else 0.
    Flag(Op, Condition, &'static [u8]),
    /// A shift by a constant, or by a number in a register.
    Shift(Op, Op),
    /// The legacy form of a blend by a register.
    Blend(Op),
    /// An instruction that gives 64 bits in two registers, and perhaps a second result.
    Pair(Op),
    /// Arithmetic without a carry, or with one.
    Carry(Op, Op),
    /// An instruction whose carry tells whether it succeeded.
    Random(Op),
    /// An instruction that overwrites all vector registers.
    Clear(Op),
    /// Legalization applies the intrinsic of this name to each half.
    Halves(&'static str),
    /// Legalization loads lane by lane.
    Gather,
    /// Legalization spells out the function of three bits that the immediate tabulates.
    TruthTable,
}

static RECIPES: &[Recipe] = {
    use Condition::*;
    use Op::*;
    use Recipe::*;
    &include!(concat!(env!("OUT_DIR"), "/recipes.rs"))
};

impl Recipe {
    pub fn of(intrinsic: Intrinsic) -> Recipe {
        RECIPES[intrinsic.index()]
    }

    /// Whether the selector, and not legalization, follows it.
    pub fn is_selected(self) -> bool {
        !matches!(self, Recipe::Halves(_) | Recipe::Gather | Recipe::TruthTable)
    }
}
