//! The intrinsics of the target that are not one instruction on registers.

use hardie_ir::Opcode::*;
use hardie_ir::{Align, Error, IntPredicate, Intrinsic, Node, Type, Value};

use super::super::Legalizer;
use super::super::parts::Parts;
use super::super::rules::Rules;
use super::as_integers;
use crate::recipe::Recipe;

impl Rules<'_> {
    /// Whether the selector can take an intrinsic with the result type `ty` as it is.
    pub fn accepts_intrinsic(&self, node: &Node, ty: Type) -> bool {
        Intrinsic::of(node).is_some_and(|intrinsic| self.holds(ty) && self.selects(intrinsic))
    }

    fn selects(&self, intrinsic: Intrinsic) -> bool {
        Recipe::of(intrinsic).is_selected() && intrinsic.params().iter().all(|param| self.holds(param.ty))
    }
}

impl Legalizer<'_> {
    pub fn rewrite_intrinsic(&mut self, intrinsic: Intrinsic, value: Value) -> Result<Value, Error> {
        let (arguments, ty): (Parts, _) = (self.code.operands(value).collect(), self.ty(value));
        let immediate = || arguments.last().and_then(|&last| self.code.as_bits(last)).expect("verified") as u8;
        match Recipe::of(intrinsic) {
            Recipe::Gather => Ok(self.gather_by_lanes(&arguments, immediate())),
            Recipe::TruthTable => Ok(self.tabulated(immediate(), &arguments[..3], ty)),
            Recipe::Halves(name)
                if let Some(half) = Intrinsic::named(name.as_bytes()).filter(|&half| self.rules.selects(half)) =>
            {
                Ok(self.in_halves(half, &arguments, ty))
            }
            _ if ty.is_aggregate() => {
                let node = intrinsic.node(&mut self.code, &arguments);
                let results = self.code.push(node, ty);
                let fields = self.scatter(results);
                Ok(self.join(ty, &fields))
            }
            _ => Err(Error::unsupported(format_args!("`{}` in a function without AVX", intrinsic.full_name()))),
        }
    }

    fn in_halves(&mut self, half: Intrinsic, arguments: &[Value], ty: Type) -> Value {
        self.join_chunks(ty, |this, first, chunk| {
            let own = |&argument: &Value| match this.ty(argument) {
                whole if whole.is_vector() => this.chunk_at(argument, first * whole.lanes() / ty.lanes()),
                _ => argument,
            };
            let arguments: Parts = arguments.iter().map(own).collect();
            let node = half.node(&mut this.code, &arguments);
            this.code.push(node, chunk)
        })
    }

    /// The function of the bits of `inputs` whose values `table` lists. The first input is the most significant.
    fn tabulated(&mut self, table: u8, inputs: &[Value], ty: Type) -> Value {
        let Some((&first, rest)) = inputs.split_first() else { return self.code.int(ty, -i64::from(table & 1)) };
        let size = 1 << rest.len();
        let (clear, set) = (table & ((1 << size) - 1), table >> size);
        // It is its value for a clear bit, flipped where a set bit makes a difference.
        let base = self.tabulated(clear, rest, ty);
        let flips = match clear ^ set {
            0 => return base,
            all if all == (1 << size) - 1 => first,
            some => {
                let difference = self.tabulated(some, rest, ty);
                self.apply(And, &[first, difference])
            }
        };
        if clear == 0 { flips } else { self.apply(Xor, &[flips, base]) }
    }

    /// A lane that the mask leaves out is loaded from a copy of the first argument, so nothing branches.
    fn gather_by_lanes(&mut self, arguments: &[Value], scale: u8) -> Value {
        let &[others, base, indices, mask, _] = arguments else { unreachable!("verified") };
        let (ty, align) = (self.ty(others), Align::of(16));
        let signs = self.cast(Bitcast, mask, as_integers(ty));
        let copy = self.scratch_slot((ty.bits() / 8).into(), align);
        self.store(copy, 0, others, align);
        self.join_with(ty, |this, lane, lane_type| {
            if lane >= this.ty(indices).lanes() {
                return this.code.zero(lane_type);
            }
            let (index, sign) = (this.part(indices, lane), this.part(signs, lane));
            let index = this.cast(SExt, index, Type::I64);
            let wanted = this.emit(Node::index(base, index, scale.into()), Type::PTR);
            let other = this.code.offset(copy, (lane * lane_type.bits() / 8).into());
            let is_set = match this.code.as_signed(sign) {
                Some(known) => this.code.constant(Type::I1, (known < 0).into()),
                None => this.icmp_int(IntPredicate::Slt, sign, 0),
            };
            let address = this.select(is_set, wanted, other);
            this.load(lane_type, address, 0, Align::ONE)
        })
    }
}
