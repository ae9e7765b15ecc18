//! The operands of inline assembly. The selector has made sure that they can be met.

use hardie_mir::{Binding, Function, Inst, Reg, RegSet};
use regalloc2::{Allocation, Operand, OperandConstraint, OperandKind, OperandPos, Output};

use crate::registers::{ours, physical, virtual_reg};

/// Appends the operands of `inst`, and gives its clobbers.
pub(crate) fn describe(function: &Function, inst: &Inst, operands: &mut Vec<Operand>) -> RegSet {
    let (site, statement) =
        (function.sites[inst.immediate as usize], &function.statements[function.statement_index(inst)]);
    let constraint = |binding: &Binding| match binding.physical {
        Reg::NONE => OperandConstraint::Reg,
        fixed => OperandConstraint::FixedReg(physical(fixed)),
    };
    for binding in &function.bindings[site.uses.range()] {
        operands.push(Operand::new(
            virtual_reg(binding.value),
            constraint(binding),
            OperandKind::Use,
            OperandPos::Early,
        ));
    }
    for (position, binding) in function.bindings[site.defs.range()].iter().enumerate() {
        let (constraint, moment) = match statement.tied {
            Some((def, reused)) if def == position => (OperandConstraint::Reuse(reused), OperandPos::Late),
            _ if statement.early >> position & 1 != 0 => (constraint(binding), OperandPos::Early),
            _ => (constraint(binding), OperandPos::Late),
        };
        operands.push(Operand::new(virtual_reg(binding.value), constraint, OperandKind::Def, moment));
    }
    site.clobbers
}

/// Gives each statement its registers.
pub(crate) fn apply(function: &mut Function, output: &Output) {
    if function.statements.is_empty() {
        return;
    }
    for (index, inst) in function.insts.iter().enumerate().filter(|(_, inst)| inst.op == hardie_mir::Op::Assembly) {
        let bindings = &mut function.bindings[function.sites[inst.immediate as usize].uses.start as usize..];
        let register = |allocation: &Allocation| ours(allocation.as_reg().expect("each operand asks for a register"));
        for (binding, allocation) in bindings.iter_mut().zip(output.inst_allocs(regalloc2::Inst::new(index))) {
            binding.physical = register(allocation);
        }
    }
}
