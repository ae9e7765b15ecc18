//! The bookkeeping that editing must keep right. Input cannot break it; only a pass can.

use super::{Fault, require};
use crate::{Block, Function, IdVec, Opcode, Predecessor, Value};

/// Checks use counts, the two ends of each edge, and that each instruction is listed once, in the block that it names.
///
/// Run it before [`verify`](super::verify), which relies on all of this.
pub fn verify_structure(function: &Function) -> Result<(), Fault> {
    let mut listed = IdVec::<Value, bool>::filled(function.value_count(), false);
    let mut uses = IdVec::<Value, u32>::filled(function.value_count(), 0);
    for block in function.block_ids() {
        check_edges(function, block)?;
        let unused = function.instructions(block).next().is_none() && function.predecessors(block).is_empty();
        require(function.is_terminated(block) || unused, block, "a block without a terminator is still in use")?;
        for value in function.instructions(block) {
            require(function.opcode(value).is_instruction(), value, "a block lists a value that is no instruction")?;
            require(function.block_of(value) == block, value, "an instruction is not in the block that it names")?;
            require(!std::mem::replace(&mut listed[value], true), value, "an instruction is listed twice")?;
            function.operands(value).for_each(|operand| uses[operand] += 1);
        }
    }
    for (&param, position) in function.params().iter().zip(0..) {
        let in_place = function.opcode(param) == Opcode::Param && function.stored(param).immediate() == position;
        require(in_place, param, "a parameter is out of place")?;
        listed[param] = true;
    }
    function.slots().for_each(|slot| listed[slot] = true);
    for value in function.values().filter(|&value| !function.is_gone(value)) {
        require(listed[value] || function.opcode(value).is_constant(), value, "a value is neither placed nor removed")?;
    }
    match function.values().find(|&value| uses[value] != function.use_count(value)) {
        Some(value) => {
            let counts = format!(" counts {} uses, but has {}", function.use_count(value), uses[value]);
            Err(Fault::new(value, "").value(value).text(counts))
        }
        None => Ok(()),
    }
}

fn check_edges(function: &Function, block: Block) -> Result<(), Fault> {
    for (edge, index) in function.successors(block).iter().zip(0..) {
        let back = function.predecessors(edge.block).get(edge.index as usize);
        require(back == Some(&Predecessor { block, index }), block, "an edge is missing at its target")?;
    }
    for (edge, index) in function.predecessors(block).iter().zip(0..) {
        let forth = function.successors(edge.block).get(edge.index as usize);
        let found = forth.is_some_and(|forth| (forth.block, forth.index) == (block, index));
        require(found, block, "an edge is missing at its source")?;
    }
    let has_edges = !function.successors(block).is_empty();
    require(function.is_terminated(block) || !has_edges, block, "a block without a terminator has successors")
}
