//! Phis that choose nothing, and operations that fold into a phi.

use hardie_ir::{Node, Opcode, Type, Value};
use smallvec::SmallVec;

use super::Simplifier;
use crate::analysis::ranges::under_condition;
use crate::analysis::values::is_never_poison;
use crate::fold;

/// How many earlier phis of its block a phi is compared with.
const MAX_SIBLINGS: usize = 8;
/// How many phis a cycle may have, and how many operands a phi that is examined further.
const MAX_CYCLE: usize = 8;
const MAX_OPERANDS: usize = 32;

impl Simplifier<'_> {
    pub(super) fn visit_phis(&mut self) {
        for position in 0..self.stored_phis(self.block).len() {
            let phi = self.stored_phis(self.block)[position];
            if self.is_gone(phi) {
                continue;
            }
            let known = self.only_operand(phi).or_else(|| self.equal_sibling(phi, position));
            match known.or_else(|| self.ty(phi).is_int().then(|| self.learn_bits(phi)).flatten()) {
                Some(value) => self.substitute(phi, value),
                None => self.released.push(phi),
            }
        }
        self.remove_released();
    }

    /// The one value that `phi` merges with itself, with undefined values, or with numbers that it then equals.
    fn only_operand(&mut self, phi: Value) -> Option<Value> {
        let (mut only, mut has_undef, mut has_numbers) = (None, false, false);
        for operand in self.operands(phi).filter(|&operand| operand != phi) {
            match self.opcode(operand) {
                Opcode::Poison => {}
                Opcode::Undef => has_undef = true,
                _ if *only.get_or_insert(operand) == operand => {}
                Opcode::Const => has_numbers = true,
                _ if only.is_some_and(|first| self.opcode(first) == Opcode::Const) => {
                    (only, has_numbers) = (Some(operand), true);
                }
                _ => return self.source_of_cycle(phi),
            }
        }
        let Some(only) = only else { return Some(self.function.undef(self.function.ty(phi))) };
        // An invoke's result exists on one edge only.
        let is_available =
            self.is_above(only) || (self.opcode(only) == Opcode::Invoke && self.operands(phi).len() == 1);
        let is_equal =
            |(position, operand)| self.as_bits(operand).is_none() || self.is_equal_on(position, only, operand);
        (is_available
            && (!has_undef || is_never_poison(self, self.unit, only))
            && (!has_numbers || self.operands(phi).enumerate().all(is_equal)))
        .then_some(only)
    }

    /// Whether `value` is defined on every way into the block.
    fn is_above(&self, value: Value) -> bool {
        self.block_of(value).some().is_none_or(|home| {
            home != self.block && self.opcode(value) != Opcode::Invoke && self.dominators.dominates(home, self.block)
        })
    }

    /// Whether the branch that leads to predecessor `position`, or leaves it, says that `value` is `number`.
    fn is_equal_on(&self, position: usize, value: Value, number: Value) -> bool {
        let mut edge = self.predecessors(self.block)[position];
        if let (&[_], &[only]) = (self.successors(edge.block), self.predecessors(edge.block)) {
            edge = only;
        }
        let branch = self.terminator(edge.block);
        self.opcode(branch) == Opcode::Branch
            && (self.ty(value).is_int() || self.is_zero(number))
            && under_condition(self, value, self.operand(branch, 0), edge.index == 0)
                .is_some_and(|region| region.only() == self.as_bits(number))
    }

    /// The one value that enters a group of phis which feed each other.
    fn source_of_cycle(&self, phi: Value) -> Option<Value> {
        let (mut group, mut source, mut next) = (SmallVec::<[Value; MAX_CYCLE]>::from_elem(phi, 1), None, 0);
        while let Some(&member) = group.get(next).filter(|&&member| self.operands(member).len() <= MAX_OPERANDS) {
            for operand in self.operands(member) {
                let is_inside = self.opcode(operand) == Opcode::Phi
                    && self.dominators.dominates(self.block, self.block_of(operand));
                if !is_inside {
                    source = Some(operand).filter(|_| source.is_none_or(|first| first == operand));
                    source?;
                } else if !group.contains(&operand) {
                    group.push(operand);
                }
            }
            next += 1;
            if group.len() > MAX_CYCLE {
                return None;
            }
        }
        source.filter(|&source| next == group.len() && self.is_above(source))
    }

    fn equal_sibling(&self, phi: Value, position: usize) -> Option<Value> {
        let mut siblings = self.stored_phis(self.block)[..position].iter().copied().rev().take(MAX_SIBLINGS);
        siblings.find(|&other| !self.is_gone(other) && self.operands(other).eq(self.operands(phi)))
    }

    /// A phi of what a cast or a compare with a constant gives on each way in, if that takes no instructions.
    /// Booleans that passed through memory as bytes become conditions again in this way.
    pub(super) fn fold_into_phi(&mut self, node: Node, ty: Type) -> Option<Value> {
        let phi = node.operands()[0];
        if self.opcode(phi) != Opcode::Phi || self.use_count(phi) != 1 || self.operands(phi).len() > MAX_OPERANDS {
            return None;
        }
        let is_bit_test = node.opcode == Opcode::Trunc
            || (node.opcode == Opcode::ICmp
                && node.int_predicate() == hardie_ir::IntPredicate::Ne
                && self.is_zero(node.operands()[1]));
        let source = |this: &Self, operand: Value| {
            let is_extension = is_bit_test && matches!(this.opcode(operand), Opcode::ZExt | Opcode::SExt);
            is_extension.then(|| this.operand(operand, 0)).filter(|&narrow| this.ty(narrow) == ty)
        };
        let folds =
            |operand| matches!(self.opcode(operand), Opcode::Const | Opcode::Undef) || source(self, operand).is_some();
        if !self.operands(phi).all(folds)
            || !node.operands()[1..].iter().all(|&other| self.opcode(other) == Opcode::Const)
        {
            return None;
        }
        let mut operands: SmallVec<[Value; 8]> = self.operands(phi).collect();
        for operand in &mut operands {
            let mut own = node;
            own.operands_mut()[0] = *operand;
            *operand = match source(self, *operand) {
                Some(narrow) => narrow,
                None => fold::constant(self.function, &self.unit.module.context, &own, ty)?,
            };
        }
        Some(self.add_phi_of(self.block_of(phi), &operands))
    }

    pub(super) fn add_phi_of(&mut self, block: hardie_ir::Block, operands: &[Value]) -> Value {
        let (ty, node) = (self.ty(operands[0]), self.function.list_node(Opcode::Phi, operands));
        let phi = self.function.create(node, ty);
        self.function.append_phi(block, phi);
        phi
    }
}
