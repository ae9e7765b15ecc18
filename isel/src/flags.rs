//! Drops a compare whose flags are still there from the same compare, in its own block or in the one that branches to it.
//!
//! The selector emits a compare beside each of its users. Registers are assigned once, so equal operands mean equal flags.

use hardie_ir::Id;
use hardie_mir::{FlagUse, Function, Inst, Op, Reg, Span};

fn is_compare(inst: &Inst) -> bool {
    use Op::*;
    matches!(inst.op, Cmp | CmpImm | Test | TestImm | UcomiSs | UcomiSd | UcomiSsVex | UcomiSdVex)
        && inst.regs.iter().all(|&register| register.is_virtual() || register == Reg::NONE)
}

/// `inherited` is scratch memory.
pub(crate) fn drop_repeated_compares(function: &mut Function, inherited: &mut Vec<Option<u32>>) {
    inherited.clear();
    inherited.resize(function.blocks.len(), None);
    let mut kept = 0;
    for block in function.blocks.ids() {
        let (first, mut last) = (kept, inherited[block.index()]);
        for index in function.blocks[block].insts.range() {
            let inst = &function.insts[index];
            if is_compare(inst) {
                if last.is_some_and(|last| function.insts[last as usize] == *inst) {
                    continue;
                }
                last = Some(kept as u32);
            } else if matches!(inst.op.row().flags, FlagUse::Writes | FlagUse::Updates) {
                last = None;
            }
            if kept != index {
                function.insts[kept] = *inst;
            }
            kept += 1;
        }
        function.blocks[block].insts = Span::new(first, kept);
        if function.insts[kept - 1].op == Op::Branch {
            function.successors(block).iter().for_each(|next| inherited[next.index()] = last);
        }
    }
    function.insts.truncate(kept);
}
