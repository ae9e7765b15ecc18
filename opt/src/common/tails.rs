//! Sinks what all ways into a block end with. One operand may differ, which then becomes a phi.
//!
//! ```text
//! if c { *p = a } else { *p = b }   =>   *p = phi(a, b)
//! ```

use hardie_ir::{Block, Function, Opcode, Value};
use smallvec::SmallVec;

use super::{are_same_operation, unite};
use crate::analysis::touches::root_of;
use crate::edit::{duplicate, prepend};
use crate::unit::Unit;

const MAX_WAYS: usize = 16;
const MAX_SUNK: usize = 32;
/// How many phis are looked at, and how many pure instructions may follow an effect that sinks.
const MAX_PHIS: usize = 16;
const MAX_SKIPPED: usize = 6;

/// One instruction for each way in.
type Row = SmallVec<[Value; 4]>;

pub fn sink(function: &mut Function, unit: &Unit, join: Block) -> bool {
    let edges = function.predecessors(join);
    let is_jump = |block| function.opcode(function.terminator(block)) == Opcode::Jump;
    if !(2..=MAX_WAYS).contains(&edges.len()) || !edges.iter().all(|edge| is_jump(edge.block)) {
        return false;
    }
    // Users come before their operands here.
    let mut sunk = Vec::new();
    while let Some((row, phi)) = find_row(function, unit, join).filter(|_| sunk.len() < MAX_SUNK) {
        let merged = merge(function, join, &row, &mut sunk);
        if let Some(phi) = phi {
            function.replace(phi, merged);
        }
        for instruction in row {
            let operands: Row = function.operands(instruction).collect();
            function.remove(instruction);
            let is_idle =
                |function: &Function, own| function.opcode(own) == Opcode::Offset && function.use_count(own) == 0;
            operands.into_iter().for_each(|operand| _ = is_idle(function, operand).then(|| function.remove(operand)));
        }
    }
    if !sunk.is_empty() {
        prepend(function, join, sunk.iter().rev().copied());
    }
    !sunk.is_empty()
}

/// Instructions that can become one, and the phi of their results.
fn find_row(function: &Function, unit: &Unit, join: Block) -> Option<(Row, Option<Value>)> {
    let sources = || function.predecessors(join).iter().map(|edge| edge.block);
    let is_alone = |(operand, source)| function.block_of(operand) == source && function.use_count(operand) == 1;
    let mut phis =
        function.phis(join).take(MAX_PHIS).filter(|&phi| function.operands(phi).zip(sources()).all(is_alone));
    let pure = phis.clone().find_map(|phi| {
        let row: Row = function.operands(phi).collect();
        (function.opcode(row[0]).is_pure() && can_merge(function, unit, &row)).then_some((row, Some(phi)))
    });
    pure.or_else(|| {
        let last_effect =
            |source| function.body(source).rev().take(MAX_SKIPPED).find(|&own| !function.opcode(own).is_pure());
        let row: Row = sources().map(last_effect).collect::<Option<_>>()?;
        let phi = phis.find(|&phi| function.operands(phi).eq(row.iter().copied()));
        let is_free = phi.is_some() || row.iter().all(|&own| function.use_count(own) == 0);
        (is_free && can_merge(function, unit, &row)).then_some((row, phi))
    })
}

/// Whether operand `index` is one value in the whole row, or one offset from it.
fn agrees(function: &Function, row: &[Value], index: usize) -> bool {
    let first = function.operand(row[0], index);
    let spelled = |value| function.node(value).with_flags(hardie_ir::Flags::empty());
    row.iter().map(|&own| function.operand(own, index)).all(|operand| {
        operand == first || (function.opcode(first) == Opcode::Offset && spelled(operand) == spelled(first))
    })
}

fn can_merge(function: &Function, unit: &Unit, row: &[Value]) -> bool {
    if function.opcode(row[0]) == Opcode::LandingPad
        || !row[1..].iter().all(|&other| are_same_operation(function, unit, row[0], other))
    {
        return false;
    }
    let mut differing = (0..function.operands(row[0]).len()).filter(|&index| !agrees(function, row, index));
    let Some(index) = differing.next() else { return true };
    let ty = function.ty(function.operand(row[0], index));
    let may_vary = |operand: Value| match function.opcode(row[0]) {
        _ if function.ty(operand) != ty || function.opcode(root_of(function, operand)) == Opcode::Slot => false,
        Opcode::Store | Opcode::Call => index > 0,
        // An address would lose its place in an access, and a constant its place in an instruction.
        opcode => opcode.is_pure() && opcode != Opcode::Offset && !function.opcode(operand).is_constant(),
    };
    differing.next().is_none() && ty.is_scalar() && row.iter().all(|&own| may_vary(function.operand(own, index)))
}

fn merge(function: &mut Function, join: Block, row: &[Value], sunk: &mut Vec<Value>) -> Value {
    let merged = duplicate(function, row[0]);
    row[1..].iter().for_each(|&other| unite(function, merged, other));
    sunk.push(merged);
    for index in 0..function.operands(merged).len() {
        let operands: Row = row.iter().map(|&own| function.operand(own, index)).collect();
        let operand = if operands.iter().all(|&own| own == operands[0]) {
            continue;
        } else if agrees(function, row, index) {
            let offset = duplicate(function, operands[0]);
            operands[1..].iter().for_each(|&other| unite(function, offset, other));
            sunk.push(offset);
            offset
        } else {
            let phi = function.add_phi(join, function.ty(operands[0]));
            operands.iter().enumerate().for_each(|(position, &own)| function.set_operand(phi, position, own));
            phi
        };
        function.set_operand(merged, index, operand);
    }
    merged
}
