//! Address arithmetic, and the parts of aggregates and vectors.
//!
//! The canonical address is an `Offset` outside any `Index`, so that neighbouring accesses share a base.

use hardie_ir::{Flags, Node, Opcode, Type, Value};

use super::Simplifier;
use crate::analysis::alias::Place;

/// How many insertions an extraction looks through.
const MAX_INSERTIONS: usize = 16;
/// The largest scale that costs nothing in an address.
const MAX_FREE_SCALE: u64 = 8;

impl Simplifier<'_> {
    pub(super) fn simplify_address(&mut self, node: Node, ty: Type) -> Option<Value> {
        if ty.is_vector() {
            return None;
        }
        let first = node.operands()[0];
        match (node.opcode, self.opcode(first)) {
            (Opcode::Offset, _) => self.simplify_offset(node, first),
            (Opcode::Index, _) => self.simplify_index(node, first, node.operands()[1]),
            (Opcode::PtrToInt, Opcode::IntToPtr) | (Opcode::IntToPtr, Opcode::PtrToInt) => Some(self.operand(first, 0)),
            (Opcode::Sub, Opcode::PtrToInt) if self.opcode(node.operands()[1]) == Opcode::PtrToInt => {
                self.pointer_difference(self.operand(first, 0), self.operand(node.operands()[1], 0))
            }
            _ => None,
        }
    }

    fn simplify_offset(&mut self, node: Node, base: Value) -> Option<Value> {
        let inner = self.function.node(base);
        let total = inner.displacement().wrapping_add(node.displacement());
        match inner.opcode {
            _ if node.displacement() == 0 => Some(base),
            Opcode::Global => Some(self.function.global(inner.global(), total)),
            Opcode::Const => Some(self.function.constant(Type::PTR, total as u64)),
            Opcode::Offset => {
                let shared = node.flags & inner.flags;
                let flags = if shared.contains(Flags::INBOUNDS) { shared } else { shared & Flags::NUW };
                Some(self.build(Node::offset(inner.operands()[0], total).with_flags(flags), Type::PTR))
            }
            _ => None,
        }
    }

    pub(super) fn offset(&mut self, base: Value, offset: i64) -> Value {
        if offset == 0 { base } else { self.build(Node::offset(base, offset), Type::PTR) }
    }

    fn simplify_index(&mut self, node: Node, base: Value, index: Value) -> Option<Value> {
        let scale = node.immediate();
        if let Some(number) = self.as_signed(index) {
            let offset = Node::offset(base, number.wrapping_mul(scale.into()));
            return Some(self.build(offset.with_flags(node.flags), Type::PTR));
        }
        if let Some((variable, addend)) = self.split_addend(index) {
            let indexed = self.build(Node::index(base, variable, scale), Type::PTR);
            return Some(self.offset(indexed, addend.wrapping_mul(scale.into())));
        }
        let is_shift = self.opcode(index) == Opcode::Shl && self.use_count(index) == 1;
        let amount = is_shift.then(|| self.as_bits(self.operand(index, 1)))??;
        let scale = Some(u64::from(scale) << amount.min(8)).filter(|&scale| scale <= MAX_FREE_SCALE)?;
        Some(self.build(Node::index(base, self.operand(index, 0), scale as u32), Type::PTR))
    }

    /// An index as a variable plus a small constant, through an extension that the sum cannot overflow.
    fn split_addend(&mut self, index: Value) -> Option<(Value, i64)> {
        let (opcode, flags) = (self.opcode(index), self.flags(index));
        let sum = if matches!(opcode, Opcode::SExt | Opcode::ZExt) { self.operand(index, 0) } else { index };
        if !matches!(self.opcode(sum), Opcode::Add | Opcode::Or) {
            return None;
        }
        let variable = self.operand(sum, 0);
        let addend = self.as_signed(self.operand(sum, 1)).filter(|addend| addend.unsigned_abs() < 1 << 16)?;
        let is_disjoint =
            self.flags(sum).contains(Flags::DISJOINT) || addend as u64 & !self.known_bits(variable).zeros == 0;
        let no_wrap = match self.opcode(sum) {
            Opcode::Or => is_disjoint.then_some(Flags::NUW | Flags::NSW)?,
            _ => self.flags(sum),
        };
        // A sum that stays for others would keep two registers busy, as a counter does after its step.
        let is_step = self.opcode(variable) == Opcode::Phi && self.operands(variable).take(4).any(|next| next == sum);
        if is_step || (sum != index && self.use_count(sum) != 1) {
            return None;
        }
        let is_signed = opcode == Opcode::SExt || flags.contains(Flags::NON_NEGATIVE);
        let extension = match opcode {
            _ if sum == index => return Some((variable, addend)),
            Opcode::ZExt if addend > 0 && no_wrap.contains(Flags::NUW) => Opcode::ZExt,
            _ if is_signed && no_wrap.contains(Flags::NSW) => Opcode::SExt,
            _ => return None,
        };
        Some((self.apply(extension, &[variable], Type::I64), addend))
    }

    fn pointer_difference(&mut self, end: Value, start: Value) -> Option<Value> {
        if let Some(distance) = Place::new(self, start, 0).distance_to(&Place::new(self, end, 0)) {
            return Some(self.function.int(Type::I64, distance));
        }
        let node = self.function.node(end);
        if node.opcode != Opcode::Index || node.operands()[0] != start {
            return None;
        }
        let flags =
            (node.flags & Flags::NUW) | if node.flags.contains(Flags::INBOUNDS) { Flags::NSW } else { Flags::empty() };
        let scale = self.function.constant(Type::I64, node.immediate().into());
        Some(self.build(Node::new(Opcode::Mul, &[node.operands()[1], scale]).with_flags(flags), Type::I64))
    }

    pub(super) fn simplify_part(&mut self, node: Node, ty: Type) -> Option<Value> {
        let whole = node.operands()[0];
        match node.opcode {
            Opcode::ExtractValue => self.extract(whole, node.immediate(), ty),
            Opcode::ExtractElement => {
                let lane = self.as_bits(node.operands()[1]).filter(|&lane| lane < self.ty(whole).lanes().into())?;
                self.extract(whole, lane as u32, ty)
            }
            Opcode::InsertValue => self.find_rebuilt(node, ty),
            _ if self.ty(whole) == ty => Some(whole),
            _ => (self.opcode(whole) == Opcode::Bitcast)
                .then(|| self.apply(Opcode::Bitcast, &[self.operand(whole, 0)], ty)),
        }
    }

    fn extract(&mut self, mut whole: Value, part: u32, ty: Type) -> Option<Value> {
        for _ in 0..MAX_INSERTIONS {
            let node = self.function.node(whole);
            let written = match node.opcode {
                Opcode::InsertValue => node.immediate().into(),
                Opcode::InsertElement => self.as_bits(node.operands()[2])?,
                Opcode::Select if self.ty(whole).is_aggregate() => {
                    let [first, second] =
                        [1, 2].map(|arm| self.build(Node::extract_value(node.operands()[arm], part), ty));
                    return Some(self.apply(Opcode::Select, &[node.operands()[0], first, second], ty));
                }
                opcode if opcode.is_constant() => {
                    return Some(self.function.constant_element(&self.unit.module.context, whole, part));
                }
                _ => break,
            };
            if written == u64::from(part) {
                return Some(node.operands()[1]);
            }
            whole = node.operands()[0];
        }
        None
    }

    /// The aggregate that a chain of insertions puts together again, field by field.
    fn find_rebuilt(&self, mut node: Node, ty: Type) -> Option<Value> {
        let count = self.unit.module.context.aggregate(ty).count();
        let mut source = None;
        for field in (0..count).rev() {
            let part = (node.opcode == Opcode::InsertValue && node.immediate() == field).then(|| node.operands()[1])?;
            if self.opcode(part) != Opcode::ExtractValue || self.stored(part).immediate() != field {
                return None;
            }
            let whole = self.operand(part, 0);
            if *source.get_or_insert(whole) != whole {
                return None;
            }
            node = self.function.node(node.operands()[0]);
        }
        source.filter(|&whole| self.ty(whole) == ty)
    }
}
