//! Rewrites the tree below a mask, a shift or a truncation, given which of its bits are wanted.
//!
//! ```text
//! trunc (or (shl x, 8), (zext y)) to i8   =>   y              only some bits are demanded
//! trunc (add (zext a), (zext b))          =>   add a, b       the tree is computed narrow
//! lshr (or (shl x, 8), 0x300), 8          =>   or (and x, ..), 3    the tree is computed shifted
//! ```
//!
//! A value with other users may be passed over, but only one without is built anew, and then without its flags.

use hardie_ir::{Node, Opcode, Type, Value, mask};

use super::Simplifier;

/// How many levels of operands are followed.
const MAX_DEPTH: u32 = 4;

impl Simplifier<'_> {
    /// `node` is an `And`, an `Or`, a shift or a `Trunc` of a scalar.
    pub(super) fn simplify_demanded(&mut self, node: Node, ty: Type) -> Option<Value> {
        let source = node.operands()[0];
        let width = self.ty(source).bits();
        if node.opcode == Opcode::Trunc && ty.bits() >= 8 && self.sheds_extension(source, ty, MAX_DEPTH) {
            return Some(self.narrowed(source, ty));
        }
        if width > 64 || !is_followed(self.opcode(source)) {
            return None;
        }
        let number = || self.as_bits(node.operands()[1]);
        let amount = || number().filter(|&amount| amount < width.into());
        let demanded = match node.opcode {
            Opcode::Trunc => mask(ty.bits()),
            Opcode::And => number()?,
            Opcode::Or => !number()?,
            Opcode::Shl => mask(width) >> amount()?,
            _ => u64::MAX << amount()?,
        };
        if let Some(simpler) = self.demand(source, demanded & mask(width), MAX_DEPTH) {
            let operands = [simpler, node.operands()[node.operands().len() - 1]];
            return Some(self.apply(node.opcode, &operands[..node.operands().len()], ty));
        }
        let is_shift = matches!(node.opcode, Opcode::Shl | Opcode::LShr) && self.is_logic(source);
        (is_shift && self.absorbs_shift(source, node, MAX_DEPTH)).then(|| self.shifted(source, node))
    }

    /// Whether `value` would die if its user did not need it, and can be built again here.
    fn is_own(&self, value: Value) -> bool {
        self.use_count(value) == 1 && self.block_of(value) == self.block
    }

    /// Something simpler that agrees with `value` in the `demanded` bits.
    fn demand(&mut self, value: Value, demanded: u64, depth: u32) -> Option<Value> {
        use Opcode::*;
        if depth == 0 || !is_followed(self.opcode(value)) {
            return None;
        }
        let (node, ty, known) = (self.function.node(value), self.ty(value), self.known_bits(value));
        if demanded & !(known.zeros | known.ones) == 0 {
            return Some(self.function.constant(ty, known.ones & demanded));
        }
        if let Some(operand) = self.deciding_operand(node, ty, demanded) {
            return Some(self.demand_shared(value, operand, demanded, depth));
        }
        if !self.is_own(value) || self.ty(node.operands()[0]).bits() > 64 {
            return None;
        }
        let (all, source) = (mask(ty.bits()), mask(self.ty(node.operands()[0]).bits()));
        let number = node.operands().get(1).and_then(|&second| self.as_bits(second));
        let amount = number.filter(|&amount| amount < ty.bits().into());
        let (opcode, wanted) = match node.opcode {
            And => (And, [demanded & number.unwrap_or(all), demanded, 0]),
            Or => (Or, [demanded & !number.unwrap_or(0), demanded, 0]),
            Xor => (Xor, [demanded, demanded, 0]),
            Add | Sub | Mul => (node.opcode, [up_to_highest(demanded), up_to_highest(demanded), 0]),
            Shl => (Shl, [amount.map_or(up_to_highest(demanded), |amount| demanded >> amount), 0, 0]),
            LShr => (LShr, [demanded << amount? & all, 0, 0]),
            AShr if demanded <= all >> amount? => (LShr, [demanded << amount?, 0, 0]),
            ZExt | Trunc => (node.opcode, [demanded & source, 0, 0]),
            SExt if demanded <= source => (ZExt, [demanded, 0, 0]),
            Select => (Select, [0, demanded, demanded]),
            _ => return None,
        };
        let mut simpler = Node::new(opcode, node.operands());
        for (operand, wanted) in simpler.operands_mut().iter_mut().zip(wanted) {
            if wanted != 0 && wanted != mask(self.ty(*operand).bits()) {
                *operand = self.demand(*operand, wanted, depth - 1).unwrap_or(*operand);
            }
        }
        (opcode != node.opcode || simpler.operands() != node.operands()).then(|| self.build(simpler, ty))
    }

    /// Goes on below an operand that stands for `user`. It is built anew only if `user` dies.
    fn demand_shared(&mut self, user: Value, operand: Value, demanded: u64, depth: u32) -> Value {
        if self.use_count(user) == 1 {
            return self.demand(operand, demanded, depth - 1).unwrap_or(operand);
        }
        let deeper = (depth > 1 && is_followed(self.opcode(operand)))
            .then(|| self.deciding_operand(self.function.node(operand), self.ty(operand), demanded));
        deeper.flatten().map_or(operand, |deeper| self.demand_shared(user, deeper, demanded, depth - 1))
    }

    /// An operand that has the `demanded` bits of `node` by itself.
    fn deciding_operand(&self, node: Node, ty: Type, demanded: u64) -> Option<Value> {
        let &[left, right] = node.operands() else {
            let inner = node.operands()[0];
            let is_round_trip = matches!(node.opcode, Opcode::ZExt | Opcode::SExt)
                && self.opcode(inner) == Opcode::Trunc
                && demanded <= mask(self.ty(inner).bits());
            return is_round_trip.then(|| self.operand(inner, 0)).filter(|&whole| self.ty(whole) == ty);
        };
        let decides = |&(own, other): &(Value, Value)| {
            let (known, beside) = (self.known_bits(own), self.known_bits(other));
            match node.opcode {
                Opcode::And => demanded & !(beside.ones | known.zeros) == 0,
                Opcode::Or => demanded & !(beside.zeros | known.ones) == 0,
                Opcode::Xor => demanded & !beside.zeros == 0,
                Opcode::Add => up_to_highest(demanded) & !beside.zeros == 0,
                Opcode::Sub => own == left && up_to_highest(demanded) & !beside.zeros == 0,
                _ => false,
            }
        };
        [(left, right), (right, left)].into_iter().find(decides).map(|(own, _)| own)
    }

    /// The operands that can be truncated in place of `value`.
    fn narrowable_operands(&self, value: Value, ty: Type) -> std::ops::Range<usize> {
        use Opcode::*;
        let is_short = || self.as_bits(self.operand(value, 1)).is_some_and(|amount| amount < ty.bits().into());
        let fits = || {
            self.ty(value).bits() <= 64
                && self.known_bits(self.operand(value, 0)).max(self.ty(value).bits()) <= mask(ty.bits())
        };
        match self.opcode(value) {
            _ if !self.is_own(value) => 0..0,
            Add | Sub | Mul | And | Or | Xor => 0..2,
            Shl if is_short() => 0..2,
            LShr if is_short() && fits() => 0..2,
            Select => 1..3,
            _ => 0..0,
        }
    }

    /// Whether computing `value` as `ty` would leave out an extension.
    fn sheds_extension(&self, value: Value, ty: Type, depth: u32) -> bool {
        let is_shed = |operand: Value| match self.opcode(operand) {
            Opcode::ZExt | Opcode::SExt => self.ty(self.operand(operand, 0)) == ty,
            _ => depth > 1 && self.sheds_extension(operand, ty, depth - 1),
        };
        self.narrowable_operands(value, ty).any(|index| is_shed(self.operand(value, index)))
    }

    /// One level is enough, as each new truncation is simplified in turn.
    fn narrowed(&mut self, value: Value, ty: Type) -> Value {
        let mut node = Node::new(self.opcode(value), self.function.node(value).operands());
        for index in self.narrowable_operands(value, ty) {
            node.operands_mut()[index] = self.narrow_operand(node.operands()[index], ty);
        }
        self.build(node, ty)
    }

    /// A truncation would be a second user, so the test comes before it.
    fn narrow_operand(&mut self, value: Value, ty: Type) -> Value {
        match self.sheds_extension(value, ty, MAX_DEPTH - 1) {
            true => self.narrowed(value, ty),
            false => self.apply(Opcode::Trunc, &[value], ty),
        }
    }

    fn is_logic(&self, value: Value) -> bool {
        matches!(self.opcode(value), Opcode::And | Opcode::Or | Opcode::Xor | Opcode::Select) && self.is_own(value)
    }

    /// Whether every leaf of the tree is a constant, or is shifted the other way by as much.
    fn absorbs_shift(&self, value: Value, shift: Node, depth: u32) -> bool {
        let opposite = if shift.opcode == Opcode::Shl { Opcode::LShr } else { Opcode::Shl };
        match self.opcode(value) {
            Opcode::Const => true,
            opcode if opcode == opposite => self.is_own(value) && self.operand(value, 1) == shift.operands()[1],
            opcode => {
                let mut operands = self.operands(value).skip(usize::from(opcode == Opcode::Select));
                depth > 0 && self.is_logic(value) && operands.all(|own| self.absorbs_shift(own, shift, depth - 1))
            }
        }
    }

    fn shifted(&mut self, value: Value, shift: Node) -> Value {
        if !self.is_logic(value) {
            return self.apply(shift.opcode, &[value, shift.operands()[1]], self.ty(value));
        }
        let mut node = Node::new(self.opcode(value), self.function.node(value).operands());
        for index in usize::from(node.opcode == Opcode::Select)..node.operands().len() {
            node.operands_mut()[index] = self.shifted(node.operands()[index], shift);
        }
        self.build(node, self.ty(value))
    }
}

fn is_followed(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(opcode, And | Or | Xor | Add | Sub | Mul | Shl | LShr | AShr | ZExt | SExt | Trunc | Select)
}

/// The bits that can carry into `demanded`.
fn up_to_highest(demanded: u64) -> u64 {
    u64::MAX.checked_shr(demanded.leading_zeros()).unwrap_or(0)
}
