//! Phis that choose nothing, and operations that fold into a phi.

use hardie_ir::{Builder, IntPredicate, Node, Opcode, Type, Value};
use smallvec::SmallVec;

use super::Simplifier;
use crate::analysis::order::Order;
use crate::analysis::ranges::under_condition;
use crate::analysis::values::is_never_poison;
use crate::fold;

/// How many earlier phis of its block a phi is compared with.
const MAX_SIBLINGS: usize = 8;
/// How many phis a cycle may have, and how many operands a phi that is examined further.
const MAX_CYCLE: usize = 8;
const MAX_OPERANDS: usize = 32;

/// What an operation on a phi comes to on one way in.
enum Image {
    Constant,
    Value(Value),
    Compare(Node),
}

impl Simplifier<'_> {
    pub(super) fn visit_phis(&mut self) {
        for position in 0..self.stored_phis(self.block).len() {
            let phi = self.stored_phis(self.block)[position];
            if self.is_gone(phi) {
                continue;
            }
            self.refine_operands(phi);
            let known = self.only_operand(phi).or_else(|| self.equal_sibling(phi, position));
            match known.or_else(|| self.ty(phi).is_int().then(|| self.learn_bits(phi)).flatten()) {
                Some(value) => self.substitute(phi, value),
                None => self.released.push(phi),
            }
        }
        self.remove_released();
    }

    /// Resolves the selects and extensions that an edge hands on, where its own branch has tested their condition.
    fn refine_operands(&mut self, phi: Value) {
        for position in 0..self.operands(phi).len() {
            let (operand, edge) = (self.operand(phi, position), self.predecessors(self.block)[position]);
            let opcode = self.opcode(operand);
            let branch = self.terminator(edge.block);
            if !matches!(opcode, Opcode::Select | Opcode::ZExt | Opcode::ICmp) || self.opcode(branch) != Opcode::Branch
            {
                continue;
            }
            let condition = self.operand(branch, 0);
            let refined = match opcode {
                Opcode::Select if self.operand(operand, 0) == condition => {
                    self.operand(operand, 1 + edge.index as usize)
                }
                _ if operand == condition || (opcode == Opcode::ZExt && self.operand(operand, 0) == condition) => {
                    self.function.int(self.function.ty(phi), (edge.index == 0).into())
                }
                _ => continue,
            };
            self.function.set_operand(phi, position, refined);
            self.released.push(operand);
            self.changed = true;
        }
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

    /// A phi of what a cast or a compare with a constant gives on each way in, if that takes no more instructions.
    /// Booleans that passed through memory as bytes become conditions again in this way.
    pub(super) fn fold_into_phi(&mut self, node: Node, ty: Type) -> Option<Value> {
        let phi = node.operands()[0];
        if self.opcode(phi) != Opcode::Phi
            || self.use_count(phi) != 1
            || self.operands(phi).len() > MAX_OPERANDS
            || !node.operands()[1..].iter().all(|&other| self.opcode(other) == Opcode::Const)
        {
            return None;
        }
        // The block at hand is only half built.
        if self.predecessors(self.block_of(phi)).iter().any(|edge| edge.block == self.block) {
            return None;
        }
        let images: SmallVec<[Image; 4]> =
            self.operands(phi).map(|operand| self.image(node, ty, operand)).collect::<Option<_>>()?;
        let mut operands = SmallVec::<[Value; 8]>::new();
        for (position, image) in images.into_iter().enumerate() {
            let mut own = node;
            own.operands_mut()[0] = self.operand(phi, position);
            operands.push(match image {
                Image::Value(value) => value,
                Image::Constant => fold::constant(self.function, &self.unit.module.context, &own, ty)?,
                Image::Compare(compare) => {
                    let source = self.predecessors(self.block_of(phi))[position].block;
                    let mut builder = Builder::new(self.function, source);
                    builder.location = self.location;
                    builder.push(compare, ty)
                }
            });
        }
        Some(self.add_phi_of(self.block_of(phi), &operands))
    }

    /// What `node` gives with `operand` in place of its first.
    fn image(&self, node: Node, ty: Type, operand: Value) -> Option<Image> {
        use Opcode::*;
        let is_bit_test =
            node.opcode == ICmp && node.int_predicate() == IntPredicate::Ne && self.is_zero(node.operands()[1]);
        let is_inverse = match (node.opcode, self.opcode(operand)) {
            (_, Const | Undef) => return Some(Image::Constant),
            (own, ZExt | SExt) => own == Trunc || is_bit_test,
            (PtrToInt, IntToPtr) | (IntToPtr, PtrToInt) => true,
            _ => false,
        };
        if is_inverse && self.ty(self.operand(operand, 0)) == ty {
            return Some(Image::Value(self.operand(operand, 0)));
        }
        let order = (node.opcode == ICmp && self.use_count(operand) == 1).then(|| Order::of(self, operand))??;
        let (bound, width) = (self.as_bits(node.operands()[1])?, self.ty(operand).bits());
        let predicate =
            order.predicate(order.results.map(|result| fold::compare(node.int_predicate(), result, bound, width)))?;
        Some(Image::Compare(Node::icmp(predicate, order.left, order.right)))
    }

    pub(super) fn add_phi_of(&mut self, block: hardie_ir::Block, operands: &[Value]) -> Value {
        let (ty, node) = (self.ty(operands[0]), self.function.list_node(Opcode::Phi, operands));
        let phi = self.function.create(node, ty);
        self.function.append_phi(block, phi);
        phi
    }
}
