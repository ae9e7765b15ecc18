//! Branches that are better computed than taken.

use hardie_ir::{Block, Builder, Function, Node, Opcode, Predecessor, Successor, Type, Value};
use smallvec::SmallVec;

use crate::analysis::alias::Place;
use crate::analysis::cold::is_unlikely;
use crate::analysis::region::Region;
use crate::analysis::values::is_place_dereferenceable;
use crate::edit::{are_alike, incoming, redirect_with, set_incoming, strip_promises};
use crate::unit::Unit;

/// How many instructions may run in vain, and how many with the selects.
const MAX_SPECULATED: usize = 4;
const MAX_COST: usize = 6;
/// The longest arm that is looked at.
const MAX_ARM: usize = 8;

fn fits_register(ty: Type) -> bool {
    ty == Type::PTR || (ty.is_int() && ty.bits() <= 64)
}

/// What it costs to run `instruction` when it is not needed, if that is safe and cheap.
fn speculation_cost(function: &Function, unit: &Unit, instruction: Value) -> Option<usize> {
    use Opcode::*;
    let node = function.stored(instruction);
    let is_readable =
        || is_place_dereferenceable(function, unit, &Place::of_access(function, unit, instruction), node.align());
    let cost = match node.opcode {
        ScopeStart => return Some(0),
        Trunc | PtrToInt | IntToPtr | Freeze | ExtractValue => 0,
        // The offset of a field is part of its load.
        Offset if function.opcode(function.operand(instruction, 0)) == Param => 0,
        Add | Sub | And | Or | Xor | Shl | LShr | AShr | ICmp | ZExt | SExt | Offset | Index | Select | Bswap => 1,
        FCmp if matches!(function.ty(function.operand(instruction, 0)), Type::F32 | Type::F64) => 1,
        Mul | UMin | UMax | SMin | SMax | Abs | USubSat | Ctlz | Cttz | Fshl => 2,
        Load if node.is_plain_access() && is_readable() => 1,
        _ => return None,
    };
    fits_register(function.ty(instruction)).then_some(cost)
}

fn body_cost(function: &Function, unit: &Unit, block: Block) -> Option<usize> {
    let is_short = function.phis(block).next().is_none() && function.body(block).nth(MAX_ARM).is_none();
    is_short.then(|| function.body(block).map(|value| speculation_cost(function, unit, value)).sum())?
}

/// Moves the body of `block` to `head`, where it runs whether it is needed or not.
fn speculate(function: &mut Function, block: Block, head: Block) {
    let mut body = Vec::new();
    function.take_body(block, &mut body);
    for instruction in body {
        if function.opcode(instruction) == Opcode::Load {
            strip_promises(function, instruction);
        }
        function.append(head, instruction);
    }
}

/// One side of a branch: a block that can run early, if there is one, and the edge that leaves this side.
#[derive(Clone, Copy)]
struct Arm {
    block: Option<Block>,
    exit: Successor,
    cost: usize,
}

/// `ways` edges lead to the block of a side that is its own.
fn arm(function: &Function, unit: &Unit, edge: Successor, ways: usize) -> Arm {
    let block = edge.block;
    let is_private =
        function.predecessors(block).len() == ways && function.opcode(function.terminator(block)) == Opcode::Jump;
    match is_private.then(|| body_cost(function, unit, block)).flatten() {
        Some(cost) => Arm { block: Some(block), exit: function.successors(block)[0], cost },
        None => Arm { block: None, exit: edge, cost: 0 },
    }
}

/// Whether selects on `condition` can stand for two arms, after `spent` other instructions.
fn can_select(function: &Function, condition: Value, first: Arm, second: Arm, spent: usize) -> bool {
    let mut differing =
        incoming(function, first.exit).zip(incoming(function, second.exit)).filter(|(left, right)| left != right);
    // The lesser or the greater of two floats takes one instruction.
    let is_extreme = |left, right| {
        function.opcode(condition) == Opcode::FCmp
            && matches!(function.ty(left), Type::F32 | Type::F64)
            && function.operands(condition).all(|operand| operand == left || operand == right)
    };
    let (speculated, mut selects) = (spent + first.cost + second.cost, 0);
    first.exit.block == second.exit.block
        && speculated <= MAX_SPECULATED
        && differing.all(|(left, right)| {
            selects += 1;
            speculated + selects <= MAX_COST && (fits_register(function.ty(left)) || is_extreme(left, right))
        })
}

fn is_biased(function: &Function, block: Block) -> bool {
    is_unlikely(function, block, 0) || is_unlikely(function, block, 1)
}

/// Runs both arms of a small diamond or triangle, and selects between their results.
pub fn to_selects(function: &mut Function, unit: &Unit, head: Block) -> bool {
    let [first, second] = [0, 1].map(|index| arm(function, unit, function.successors(head)[index], 1));
    let (join, branch) = (first.exit.block, function.terminator(head));
    let condition = function.operand(branch, 0);
    if !can_select(function, condition, first, second, 0) || is_biased(function, head) {
        return false;
    }
    let pairs: SmallVec<[_; 8]> = incoming(function, first.exit).zip(incoming(function, second.exit)).collect();
    [first.block, second.block].into_iter().flatten().for_each(|block| speculate(function, block, head));
    let builder = &mut Builder::new(function, head);
    builder.location = builder.location(branch);
    let choose =
        |&(left, right): &(Value, Value)| if left == right { left } else { builder.select(condition, left, right) };
    let operands: SmallVec<[Value; 8]> = pairs.iter().map(choose).collect();
    builder.remove_terminator(head);
    [first.block, second.block].into_iter().flatten().for_each(|block| builder.remove_block(block));
    builder.jump(join);
    set_incoming(function, join, function.successors(head)[0].index as usize, operands);
    true
}

/// Makes one condition of `a && b` or `a || b`, where that leaves a diamond that becomes selects.
pub fn merge_conditions(function: &mut Function, unit: &Unit, head: Block) -> bool {
    let Some((onward, shared)) = (0..2).find_map(|onward| Some((onward, shared_exit(function, unit, head, onward)?)))
    else {
        return false;
    };
    let (next, branch) = (function.successors(head)[onward].block, function.terminator(head));
    speculate(function, next, head);
    let (outer, mut inner) = (function.operand(branch, 0), function.operand(function.terminator(next), 0));
    let builder = &mut Builder::new(function, head);
    builder.location = builder.location(branch);
    if shared == onward {
        inner = builder.apply_int(Opcode::Xor, inner, -1);
    }
    let otherwise = builder.constant(Type::I1, (onward == 1).into());
    let both =
        if onward == 0 { builder.select(outer, inner, otherwise) } else { builder.select(outer, otherwise, inner) };
    function.set_operand(branch, 0, both);
    skip_test(function, head, onward, 1 - shared);
    true
}

/// The successor by which the second test, behind successor `onward` of `head`, goes where the first one does.
fn shared_exit(function: &Function, unit: &Unit, head: Block, onward: usize) -> Option<usize> {
    let (next, exit) = (function.successors(head)[onward].block, function.successors(head)[1 - onward]);
    if function.predecessors(next).len() != 1 || function.opcode(function.terminator(next)) != Opcode::Branch {
        return None;
    }
    let shared = function.successors(next).iter().position(|&edge| are_alike(function, exit, edge))?;
    let (first, second) = (arm(function, unit, exit, 2), arm(function, unit, function.successors(next)[1 - shared], 1));
    let (spent, condition) = (body_cost(function, unit, next)? + 1, function.terminator(head));
    (can_select(function, condition, first, second, spent) && !is_biased(function, head) && !is_biased(function, next))
        .then_some(shared)
}

/// Leads successor `onward` of `head` past the test there, to that block's successor `index`.
fn skip_test(function: &mut Function, head: Block, onward: usize, index: usize) {
    let next = function.successors(head)[onward].block;
    let target = function.successors(next)[index];
    let operands: SmallVec<[Value; 8]> = incoming(function, target).collect();
    redirect_with(function, Predecessor { block: head, index: onward as u32 }, target.block, &operands);
    function.remove_block(next);
}

/// The value that the branch of `block` tests, and the numbers for which it takes successor `index`.
fn tested_region(function: &Function, block: Block, index: usize) -> Option<(Value, Region)> {
    let branch = Some(function.terminator(block)).filter(|&branch| function.opcode(branch) == Opcode::Branch)?;
    let (subject, region) = Region::of_test(function, function.operand(branch, 0))?;
    function.ty(subject).is_int().then_some((subject, if index == 0 { region } else { region.complement() }))
}

/// Whether `block` has one way in, and does nothing but compute the condition of its branch.
pub fn is_bare_test(function: &Function, block: Block) -> bool {
    let terminator = function.terminator(block);
    if function.predecessors(block).len() != 1
        || function.opcode(terminator) != Opcode::Branch
        || function
            .body(block)
            .next()
            .is_some_and(|first| !matches!(function.opcode(first), Opcode::ICmp | Opcode::Add))
    {
        return false;
    }
    let mut next = function.operand(terminator, 0);
    let feeds_next = |value: Value| {
        let feeds = value == next
            && function.use_count(value) == 1
            && matches!(function.opcode(value), Opcode::ICmp | Opcode::Add);
        feeds && {
            next = function.operand(value, 0);
            true
        }
    };
    function.phis(block).next().is_none()
        && function.body(block).rev().take(3).all(feeds_next)
        && function.body(block).nth(2).is_none()
}

/// Two tests of one value that share an exit become one, as in `c >= '0' && c <= '9'`.
pub fn merge_range_tests(function: &mut Function, head: Block) -> bool {
    (0..2).any(|onward| {
        is_bare_test(function, function.successors(head)[onward].block) && merge_next_test(function, head, onward)
    })
}

/// Successor `onward` of `head` is the second test.
fn merge_next_test(function: &mut Function, head: Block, onward: usize) -> bool {
    let (next, exit) = (function.successors(head)[onward].block, function.successors(head)[1 - onward]);
    let Some(inner_exit) = function.successors(next).iter().position(|&edge| are_alike(function, exit, edge)) else {
        return false;
    };
    let tests = tested_region(function, head, onward).zip(tested_region(function, next, 1 - inner_exit));
    let Some(((subject, outer), (other, inner))) = tests else { return false };
    let Some(both) = outer.intersection(inner).filter(|_| subject == other) else { return false };
    let region = if onward == 0 { both } else { both.complement() };
    let (branch, builder) = (function.terminator(head), &mut Builder::new(function, head));
    builder.location = builder.location(branch);
    let condition = region.test(subject, builder, Builder::push);
    let old = builder.operand(branch, 0);
    builder.set_node(branch, Node::new(Opcode::Branch, &[condition]));
    if builder.use_count(old) == 0 {
        builder.remove(old);
    }
    skip_test(function, head, onward, 1 - inner_exit);
    true
}
