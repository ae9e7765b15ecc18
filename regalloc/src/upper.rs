//! Puts `vzeroupper` before the calls and returns that may be reached with the upper halves of the YMM registers in use.
//!
//! SSE instructions in other functions would otherwise run many times slower. A call preserves no upper half, so only
//! those of arguments and results matter there, and a site that passes any is left alone. Linear in the function.

use hardie_mir::{Block, Function, Inst, Op, Span};

fn leaves(inst: &Inst) -> bool {
    matches!(inst.op, Op::Call | Op::Invoke | Op::TailCall | Op::Return)
}

/// Whether upper halves may be in use after `inst`.
fn is_dirty_after(function: &Function, inst: &Inst, is_dirty: bool) -> bool {
    match inst.op {
        Op::Vzeroupper | Op::Vzeroall => false,
        _ if leaves(inst) => {
            let site = &function.sites[inst.immediate as usize];
            site.uses_ymm || site.defines_ymm
        }
        _ => is_dirty || inst.op.row().operands().iter().any(|operand| operand.bytes(inst.width) == 32),
    }
}

/// Whether each block may be entered with upper halves in use.
fn dirty_entries(function: &Function) -> Vec<bool> {
    let mut entries = vec![false; function.blocks.len()];
    let mut pending: Vec<Block> = function.blocks.ids().collect();
    while let Some(block) = pending.pop() {
        let step = |is_dirty, inst| is_dirty_after(function, inst, is_dirty);
        if function.insts_of(block).iter().fold(entries[block.0 as usize], step) {
            let successors = function.successors(block).iter();
            pending.extend(successors.filter(|next| !std::mem::replace(&mut entries[next.0 as usize], true)));
        }
    }
    entries
}

pub(crate) fn clear_upper_halves(function: &mut Function) {
    let mut insts = Vec::with_capacity(function.insts.len());
    for (block, mut is_dirty) in function.blocks.ids().zip(dirty_entries(function)) {
        let first = insts.len();
        for inst in function.insts_of(block) {
            if is_dirty && leaves(inst) && !function.sites[inst.immediate as usize].uses_ymm {
                insts.push(Inst::bare(Op::Vzeroupper));
            }
            is_dirty = is_dirty_after(function, inst, is_dirty);
            insts.push(*inst);
        }
        function.blocks[block].insts = Span::new(first, insts.len());
    }
    function.insts = insts;
}
