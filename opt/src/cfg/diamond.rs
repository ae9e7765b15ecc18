//! Branches that are better computed than taken.

use hardie_ir::{Block, Builder, Function, Node, Opcode, Successor, Type, Value};
use smallvec::SmallVec;

use crate::analysis::cold::is_unlikely;
use crate::analysis::region::Region;
use crate::edit::{are_alike, incoming, redirect_with, set_incoming};

/// How many instructions, selects included, may replace a branch.
const MAX_COST: usize = 4;
/// The longest arm that is looked at.
const MAX_ARM: usize = 8;

fn fits_register(ty: Type) -> bool {
    ty == Type::PTR || (ty.is_int() && ty.bits() <= 64)
}

/// What it costs to run `instruction` when it is not needed, if that is safe and cheap.
fn speculation_cost(function: &Function, instruction: Value) -> Option<usize> {
    use Opcode::*;
    let cost = match function.opcode(instruction) {
        Trunc | PtrToInt | IntToPtr | Freeze | ExtractValue => 0,
        Add | Sub | And | Or | Xor | Shl | LShr | AShr | ICmp | ZExt | SExt | Offset | Index | Select => 1,
        Mul | UMin | UMax | SMin | SMax | Abs => 2,
        _ => return None,
    };
    fits_register(function.ty(instruction)).then_some(cost)
}

/// One side of a branch: a block that can run early, if there is one, and the edge that leaves this side.
#[derive(Clone, Copy)]
struct Arm {
    block: Option<Block>,
    exit: Successor,
    cost: usize,
}

fn arm(function: &Function, edge: Successor) -> Arm {
    let block = edge.block;
    let is_private = function.predecessors(block).len() == 1
        && function.opcode(function.terminator(block)) == Opcode::Jump
        && function.phis(block).next().is_none()
        && function.body(block).nth(MAX_ARM).is_none();
    match is_private.then(|| function.body(block).map(|value| speculation_cost(function, value)).sum()).flatten() {
        Some(cost) => Arm { block: Some(block), exit: function.successors(block)[0], cost },
        None => Arm { block: None, exit: edge, cost: 0 },
    }
}

/// Runs both arms of a small diamond or triangle, and selects between their results.
pub fn to_selects(function: &mut Function, head: Block) -> bool {
    let (first, second) = (arm(function, function.successors(head)[0]), arm(function, function.successors(head)[1]));
    let join = first.exit.block;
    if join != second.exit.block || is_unlikely(function, head, 0) || is_unlikely(function, head, 1) {
        return false;
    }
    let pairs: SmallVec<[_; 8]> = incoming(function, first.exit).zip(incoming(function, second.exit)).collect();
    let mut differing = pairs.iter().filter(|(left, right)| left != right);
    if first.cost + second.cost + differing.clone().count() > MAX_COST
        || !differing.all(|&(value, _)| fits_register(function.ty(value)))
    {
        return false;
    }
    let mut body = Vec::new();
    for block in [first.block, second.block].into_iter().flatten() {
        function.take_body(block, &mut body);
        body.iter().for_each(|&instruction| function.append(head, instruction));
    }
    let branch = function.terminator(head);
    let (condition, builder) = (function.operand(branch, 0), &mut Builder::new(function, head));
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
    let (region, target) =
        (if onward == 0 { both } else { both.complement() }, function.successors(next)[1 - inner_exit]);
    let (branch, builder) = (function.terminator(head), &mut Builder::new(function, head));
    builder.location = builder.location(branch);
    let condition = region.test(subject, builder, Builder::push);
    let old = builder.operand(branch, 0);
    builder.set_node(branch, Node::new(Opcode::Branch, &[condition]));
    if builder.use_count(old) == 0 {
        builder.remove(old);
    }
    let operands: SmallVec<[Value; 8]> = incoming(function, target).collect();
    redirect_with(function, hardie_ir::Predecessor { block: head, index: onward as u32 }, target.block, &operands);
    function.remove_block(next);
    true
}
