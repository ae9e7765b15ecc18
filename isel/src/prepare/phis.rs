//! Saves the copies that phis would cost.

use hardie_ir::{Block, Function, IntPredicate, Opcode, Shape, Value};
use smallvec::SmallVec;

/// How many instructions of a block may be on their way down at once.
const MOST_SINKING: usize = 8;
/// How many operands of a phi are searched.
const MOST_OPERANDS: usize = 8;

/// Where a branch has found a value equal to a constant, gives a phi that value in place of the constant. It is likely to be
/// in the phi's register already.
pub(super) fn reuse_tested_value(function: &mut Function, block: Block) {
    let branch = function.terminator(block);
    if function.opcode(branch) != Opcode::Branch || function.opcode(function.operand(branch, 0)) != Opcode::ICmp {
        return;
    }
    let test = function.node(function.operand(branch, 0));
    let (tested, constant) = (test.operands()[0], test.operands()[1]);
    if !test.int_predicate().is_equality() || function.opcode(constant) != Opcode::Const {
        return;
    }
    let edge = function.successors(block)[usize::from(test.int_predicate() == IntPredicate::Ne)];
    for position in 0..function.stored_phis(edge.block).len() {
        let phi = function.stored_phis(edge.block)[position];
        if !function.is_gone(phi)
            && function.operand(phi, edge.index as usize) == constant
            && function.operands(phi).take(MOST_OPERANDS).any(|other| {
                other == tested || (function.opcode(tested) == Opcode::Phi && !function.opcode(other).is_constant())
            })
        {
            function.set_operand(phi, edge.index as usize, tested);
        }
    }
}

/// Whether `value` adds a constant to a phi.
fn is_step(function: &Function, value: Value) -> bool {
    let is_by_constant = match function.opcode(value) {
        Opcode::Offset => true,
        Opcode::Add | Opcode::Sub => function.opcode(function.operand(value, 1)) == Opcode::Const,
        _ => false,
    };
    is_by_constant && function.opcode(function.operand(value, 0)) == Opcode::Phi
}

/// Moves the steps that `block` passes to phis down to their first uses, past the uses of the old values. Old and new can
/// then share a register.
pub(super) fn sink_steps(function: &mut Function, block: Block, body: &mut Vec<Value>) {
    let mut steps = SmallVec::<[Value; MOST_SINKING]>::new();
    if function.successors(block).len() > 2 {
        return;
    }
    for &edge in function.successors(block) {
        let passed = function.phis(edge.block).map(|phi| (phi, function.operand(phi, edge.index as usize)));
        let movable = passed.filter(|&(phi, value)| {
            is_step(function, value)
                && (function.block_of(value) == block
                    || (function.use_count(value) == 1 && function.operand(value, 0) == phi))
        });
        steps.extend(movable.map(|(_, value)| value).take(MOST_SINKING - steps.len()));
    }
    if steps.is_empty() {
        return;
    }
    let mut sinking = SmallVec::<[Value; MOST_SINKING]>::new();
    for &step in &steps {
        // Its phi is its only user. A copy saves searching the block that it is in.
        if function.block_of(step) != block && !function.is_gone(step) {
            let copy = function.create(function.node(step), function.ty(step));
            function.set_location(copy, function.location(step));
            function.replace(step, copy);
            sinking.push(copy);
        }
    }
    function.take_body(block, body);
    for (position, &value) in body.iter().enumerate() {
        let uses_sinking = function.operands(value).any(|operand| sinking.contains(&operand));
        // An overflow test shares its instruction with the arithmetic before it.
        let is_paired = body.get(position + 1).is_some_and(|&next| function.opcode(next).shape() == Shape::Overflow);
        let follows = uses_sinking && function.opcode(value) == Opcode::ICmp;
        if (follows || (steps.contains(&value) && !is_paired)) && sinking.len() < 2 * MOST_SINKING {
            sinking.push(value);
            continue;
        }
        if uses_sinking {
            let last = sinking.iter().rposition(|&own| function.operands(value).any(|operand| operand == own));
            sinking.drain(..=last.expect("it uses one")).for_each(|own| function.append(block, own));
        }
        function.append(block, value);
    }
    // The step that the branch tests comes last, and its flags may then serve the test.
    let tested =
        function.operands(function.terminator(block)).next().filter(|&test| function.opcode(test) == Opcode::ICmp);
    let is_tested = |value: Value| tested.is_some_and(|test| function.operands(test).any(|operand| operand == value));
    sinking.sort_by_key(|&value| if function.opcode(value) == Opcode::ICmp { 2 } else { u8::from(is_tested(value)) });
    sinking.into_iter().for_each(|own| function.append(block, own));
}
