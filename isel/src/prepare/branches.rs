//! Turns a select into a branch where one arm, or waiting for the condition, costs more than mispredictions do.

use hardie_ir::{Block, Builder, Function, Opcode, Type, Value};

use super::recurrence::{Choice, find_slow_selects};

/// Whether `arm` is a division that only a select in `block` needs.
fn is_costly(function: &Function, arm: Value, block: Block) -> bool {
    use Opcode::*;
    matches!(function.opcode(arm), UDiv | SDiv | URem | SRem | FDiv | Sqrt)
        && function.use_count(arm) == 1
        && function.block_of(arm) == block
}

/// Goes backwards, so that each split moves only what follows it.
pub(super) fn branch_around_costly_arms(function: &mut Function, block: Block) {
    for position in (0..function.stored_body(block).len()).rev() {
        let select = function.stored_body(block)[position];
        if function.opcode(select) == Opcode::Select
            && function.ty(function.operand(select, 0)) == Type::I1
            && function.operands(select).skip(1).any(|arm| is_costly(function, arm, block))
        {
            to_branch(function, &[select], [0, 0]);
        }
    }
}

/// Takes slow conditions off the critical paths of loops.
pub(super) fn branch_on_slow_conditions(function: &mut Function) {
    for Choice { selects, weights } in find_slow_selects(function) {
        let mut rest = &selects[..];
        while !rest.is_empty() {
            rest = &rest[to_branch(function, rest, weights)..];
        }
    }
}

/// Branches at the first of `selects`, which share a condition. Returns how many of them have their arms ready there, and
/// have become phis.
fn to_branch(function: &mut Function, selects: &[Value], weights: [u32; 2]) -> usize {
    let (head, condition) = (function.block_of(selects[0]), function.operand(selects[0], 0));
    let join = function.split_block(selects[0]);
    function.remove_terminator(head);
    let sides = [(); 2].map(|()| function.add_block());
    let code = &mut Builder::new(function, head);
    code.location = code.location(selects[0]);
    code.branch(condition, sides[0], sides[1]);
    for (index, side) in sides.into_iter().enumerate() {
        code.set_weight(head, index, weights[index]);
        code.block = side;
        code.jump(join);
    }
    let diamond = Diamond { head, sides, join };
    selects.iter().take_while(|&&select| diamond.absorb(function, select)).count()
}

struct Diamond {
    head: Block,
    sides: [Block; 2],
    join: Block,
}

impl Diamond {
    /// Makes `select` a phi of the join, unless an arm comes too late or another branch has come between.
    fn absorb(&self, function: &mut Function, select: Value) -> bool {
        let is_ready = |arm| {
            function.block_of(arm) != self.join || function.opcode(arm) == Opcode::Phi || self.can_move(function, arm)
        };
        if function.block_of(select) != self.join || !function.operands(select).skip(1).all(is_ready) {
            return false;
        }
        let phi = function.add_phi(self.join, function.ty(select));
        for side in 0..2 {
            let result = self.result(function, function.operand(select, side + 1), side);
            function.set_operand(phi, side, result);
        }
        function.replace(select, phi);
        true
    }

    /// Whether `arm` can be computed on its own side only. A select stays, as it may be awaiting a branch of its own.
    fn can_move(&self, function: &Function, arm: Value) -> bool {
        let (opcode, block) = (function.opcode(arm), function.block_of(arm));
        opcode != Opcode::Select
            && function.use_count(arm) == 1
            && ((block == self.head && opcode.is_pure()) || (block == self.join && opcode.is_speculatable()))
            && function.operands(arm).all(|operand| function.block_of(operand) != self.join)
    }

    /// The value of `arm` at the end of a side.
    fn result(&self, function: &mut Function, arm: Value, side: usize) -> Value {
        if self.can_move(function, arm) {
            let moved = function.create(function.node(arm), function.ty(arm));
            function.set_location(moved, function.location(arm));
            function.append(self.sides[side], moved);
            function.replace(arm, moved);
            moved
        } else if function.block_of(arm) == self.join {
            function.operand(arm, side)
        } else {
            arm
        }
    }
}
