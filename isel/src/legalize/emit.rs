//! Adds operations of any type, legal or not.
//!
//! Splitting makes many operations on constant parts, such as the zero limb of an extended integer. They are folded
//! here, since no optimizer follows.

use hardie_ir::{Access, Align, FloatPredicate, IntPredicate, Node, Opcode, Shape, Type, Value, mask, sign_extend};

use super::Legalizer;
use super::rules::{Class, class};

impl Legalizer<'_> {
    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.code.ty(value)
    }

    pub fn emit(&mut self, node: Node, ty: Type) -> Value {
        if let Some(folded) = self.fold(&node, ty) {
            folded
        } else if self.rules.accepts_node(&self.code, &node, ty, true) {
            self.code.push(node, ty)
        } else {
            self.lower(node, ty)
        }
    }

    fn fold(&mut self, node: &Node, ty: Type) -> Option<Value> {
        use Opcode::*;
        let (mut left, mut right) = match *node.operands() {
            [condition, yes, no] if node.opcode == Select => {
                let known = if yes == no { Some(1) } else { self.code.as_bits(condition) };
                return known.map(|truth| if truth != 0 { yes } else { no });
            }
            _ if ty.is_vector() => return self.fold_splats(node, ty),
            _ if !ty.is_int() || class(ty) != Class::Legal => return None,
            [only] => (only, only),
            [left, right] => (left, right),
            _ => return None,
        };
        if node.opcode.commutes() && self.code.as_bits(left).is_some() {
            std::mem::swap(&mut left, &mut right);
        }
        let (bits, known) = (self.ty(left).bits(), self.code.as_bits(right)?);
        let result = match (node.opcode, self.code.as_bits(left)) {
            (Add | Sub | Or | Xor | Shl | LShr | AShr, _) if known == 0 => return Some(left),
            (And, _) if known == mask(bits) => return Some(left),
            (And | Mul | UMulHigh | UAddOverflow | USubOverflow, _) if known == 0 => 0,
            (Shl | LShr | AShr, Some(0)) => 0,
            (Freeze | Trunc | ZExt | Bitcast, _) => known,
            (SExt, _) => sign_extend(known, bits) as u64,
            (Add, Some(first)) => first.wrapping_add(known),
            (Sub, Some(first)) => first.wrapping_sub(known),
            (And, Some(first)) => first & known,
            (Or, Some(first)) => first | known,
            (Xor, Some(first)) => first ^ known,
            (URem, Some(first)) => first.checked_rem(known)?,
            (Shl, Some(first)) if known < bits.into() => first << known,
            (LShr, Some(first)) if known < bits.into() => first >> known,
            (AShr, Some(first)) if known < bits.into() => (sign_extend(first, bits) >> known) as u64,
            _ => return None,
        };
        Some(self.code.constant(ty, result))
    }

    /// Folds an integer operation on vectors that are each one constant throughout, as it would that on scalars.
    fn fold_splats(&mut self, node: &Node, ty: Type) -> Option<Value> {
        let is_lane_wise =
            matches!(node.opcode.shape(), Shape::Int(_)) || matches!(node.opcode, Opcode::ZExt | Opcode::SExt);
        let mut scalar = is_lane_wise.then_some(*node)?;
        for operand in scalar.operands_mut() {
            let (lane, bits) = (self.ty(*operand).element(), crate::splat::constant(&self.code, *operand)?);
            *operand = self.code.constant(lane, bits);
        }
        let lane = self.fold(&scalar, ty.element())?;
        Some(self.code.splat(ty, lane))
    }

    /// An operation whose result has the type of its first operand, or `i1` for an overflow test.
    pub fn apply(&mut self, opcode: Opcode, operands: &[Value]) -> Value {
        let ty = self.ty(operands[0]);
        let ty = if opcode.shape() == Shape::Overflow { ty.with_element(Type::I1) } else { ty };
        self.emit(Node::new(opcode, operands), ty)
    }

    /// The integer `number` in the type of `like`.
    pub fn int_like(&mut self, like: Value, number: impl Into<i64>) -> Value {
        let ty = self.ty(like);
        self.code.int(ty, number.into())
    }

    pub fn apply_int(&mut self, opcode: Opcode, left: Value, right: impl Into<i64>) -> Value {
        let right = self.int_like(left, right);
        self.apply(opcode, &[left, right])
    }

    /// `left - right`.
    pub fn subtract_from(&mut self, left: impl Into<i64>, right: Value) -> Value {
        let left = self.int_like(right, left);
        self.apply(Opcode::Sub, &[left, right])
    }

    /// The integer of type `ty` in which only bit `position` is set.
    pub fn single_bit(&mut self, ty: Type, position: u32) -> Value {
        let mut words = vec![0; position as usize / 64];
        words.push(1 << (position % 64));
        self.code.wide_constant(ty, &words)
    }

    /// All ones if `value` is negative, else zero.
    pub fn sign_mask(&mut self, value: Value) -> Value {
        self.apply_int(Opcode::AShr, value, self.ty(value).element().bits() - 1)
    }

    /// A conversion, or `value` itself if it has type `ty` already.
    pub fn cast(&mut self, opcode: Opcode, value: Value, ty: Type) -> Value {
        if self.ty(value) == ty { value } else { self.emit(Node::new(opcode, &[value]), ty) }
    }

    /// Brings an integer to the width of `ty` by `Trunc` or by `extension`.
    pub fn resize(&mut self, value: Value, ty: Type, extension: Opcode) -> Value {
        self.cast(if self.ty(value).bits() > ty.bits() { Opcode::Trunc } else { extension }, value, ty)
    }

    pub fn icmp(&mut self, predicate: IntPredicate, left: Value, right: Value) -> Value {
        self.emit(Node::icmp(predicate, left, right), self.ty(left).with_element(Type::I1))
    }

    pub fn icmp_int(&mut self, predicate: IntPredicate, left: Value, right: impl Into<i64>) -> Value {
        let right = self.int_like(left, right);
        self.icmp(predicate, left, right)
    }

    pub fn fcmp(&mut self, predicate: FloatPredicate, left: Value, right: Value) -> Value {
        self.emit(Node::fcmp(predicate, left, right), self.ty(left).with_element(Type::I1))
    }

    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.emit(Node::new(Opcode::Select, &[condition, if_true, if_false]), self.ty(if_true))
    }

    /// Loads from `offset` bytes past `base`, to which the alignment of `access` applies.
    pub fn load(&mut self, ty: Type, base: Value, offset: u64, access: impl Into<Access>) -> Value {
        let (address, access) = self.displace(base, offset, access.into());
        self.emit(Node::load(address, access), ty)
    }

    /// Stores at `offset` bytes past `base`, to which the alignment of `access` applies.
    pub fn store(&mut self, base: Value, offset: u64, value: Value, access: impl Into<Access>) {
        let (address, access) = self.displace(base, offset, access.into());
        self.emit(Node::store(address, value, access), Type::VOID);
    }

    fn displace(&mut self, base: Value, offset: u64, access: Access) -> (Value, Access) {
        (self.code.offset(base, offset as i64), Access { align: access.align.at_offset(offset), ..access })
    }

    /// A slot that keeps its contents only until another expansion asks for the same.
    pub fn scratch_slot(&mut self, size: u64, align: Align) -> Value {
        if let Some(&(.., slot)) = self.scratch.iter().find(|known| (known.0, known.1) == (size, align)) {
            return slot;
        }
        let slot = self.code.add_slot(size, align);
        self.scratch.push((size, align, slot));
        slot
    }

    /// A loop that runs at least once. `step` takes the state, and gives the next one and whether to go round again.
    /// The result is the last state that it gave.
    pub fn repeat<const N: usize>(
        &mut self,
        initial: [Value; N],
        step: impl FnOnce(&mut Self, [Value; N]) -> ([Value; N], Value),
    ) -> [Value; N] {
        let (before, header, after) = (self.code.block, self.code.add_block(), self.code.add_block());
        if self.code.is_terminated(before) {
            self.code.move_terminator(before, after);
        }
        self.code.jump(header);
        self.code.block = header;
        let phis = initial.map(|value| self.add_phi(self.ty(value)));
        let (next, again) = step(self, phis);
        self.code.branch(again, header, after);
        for ((phi, first), later) in phis.into_iter().zip(initial).zip(next) {
            self.set_phi_operand(phi, 0, first);
            self.set_phi_operand(phi, 1, later);
        }
        self.code.block = after;
        next
    }
}
