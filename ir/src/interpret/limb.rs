//! Values in registers. A scalar is one limb for each 64 bits; a vector or aggregate is the limbs of its scalars in order.

use smallvec::{SmallVec, smallvec};

use crate::{Aggregate, Context, Type, mask};

/// What `undef`, uninitialized memory and frozen poison hold. It is not zero, so that relying on it shows.
pub(super) const JUNK: u64 = 0xa5a5_a5a5_a5a5_a5a5;

/// How far a value can be relied on, from most to least. All limbs of a scalar have one state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum State {
    /// The same in every execution, but for its unknown bits.
    Plain,
    /// The same distance from the start of the same object in every execution.
    Address,
    /// A number of which only the sign is the same in every execution, such as the result of `memcmp`.
    Sign,
    /// In another execution it may be anything, even poison.
    Doubtful,
    Poison,
}

/// Up to 64 bits of a scalar, zero-extended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Limb {
    pub bits: u64,
    /// The bits of a plain value that may differ in another execution.
    pub unknown: u64,
    pub state: State,
}

pub(super) type Limbs = SmallVec<[Limb; 2]>;

impl Limb {
    pub const POISON: Limb = Limb { bits: 0, unknown: 0, state: State::Poison };

    pub const fn known(bits: u64) -> Limb {
        Limb { bits, unknown: 0, state: State::Plain }
    }

    pub fn address(bits: u64) -> Limb {
        Limb { bits, unknown: 0, state: State::Address }
    }

    pub fn is_known(self) -> bool {
        self.state == State::Plain && self.unknown == 0
    }

    pub fn is_poison(self) -> bool {
        self.state == State::Poison
    }

    /// Whether it means the same in every execution, as a number or as an address.
    pub fn is_certain(self) -> bool {
        self.state <= State::Address && self.unknown == 0
    }

    pub fn plus(self, offset: u64) -> Limb {
        Limb { bits: self.bits.wrapping_add(offset), ..self }
    }

    pub fn doubted_if(self, doubt: bool) -> Limb {
        if doubt { Limb { state: self.state.max(State::Doubtful), ..self } } else { self }
    }
}

pub(super) fn all_known(limbs: &[Limb]) -> bool {
    limbs.iter().all(|limb| limb.is_known())
}

/// Makes all of `limbs` at least as unreliable as `state`.
pub(super) fn degrade(limbs: &mut [Limb], state: State) {
    limbs.iter_mut().for_each(|limb| limb.state = limb.state.max(state));
}

/// The limbs in one lane of a scalar or vector.
pub(super) fn per_lane(ty: Type) -> usize {
    ty.element().bits().div_ceil(64) as usize
}

/// The width of each limb of a scalar of `bits` bits.
pub(super) fn widths(bits: u32) -> impl Iterator<Item = u32> + Clone {
    (0..bits.div_ceil(64)).map(move |index| (bits - 64 * index).min(64))
}

/// The scalars and vectors in `ty`, each with its offset in bytes.
pub(super) fn leaves(context: &Context, ty: Type) -> SmallVec<[(usize, Type); 4]> {
    let mut found = SmallVec::new();
    let mut pending: SmallVec<[(usize, Type); 4]> = smallvec![(0, ty)];
    while let Some((offset, ty)) = pending.pop() {
        if context.store_size(ty) == 0 {
            continue;
        }
        if !ty.is_aggregate() {
            found.push((offset, ty));
            continue;
        }
        let aggregate = context.aggregate(ty);
        let field = |index| (offset + context.field_offset(ty, index) as usize, aggregate.field(index));
        pending.extend((0..aggregate.count()).rev().map(field));
    }
    found
}

/// The limbs in a value of type `ty`.
pub(super) fn count(context: &Context, ty: Type) -> usize {
    if ty.is_aggregate() {
        leaves(context, ty).iter().map(|&(_, leaf)| count(context, leaf)).sum()
    } else {
        per_lane(ty) * ty.lanes() as usize
    }
}

/// The limbs before field `field` of the aggregate `ty`.
pub(super) fn field_start(context: &Context, ty: Type, field: u32) -> usize {
    match context.aggregate(ty) {
        Aggregate::Struct { fields, .. } => fields[..field as usize].iter().map(|&field| count(context, field)).sum(),
        Aggregate::Array { element, .. } => count(context, *element) * field as usize,
    }
}

/// The value of type `ty` that has `limb`, cut to size, everywhere.
pub(super) fn filled(context: &Context, ty: Type, limb: Limb) -> Limbs {
    let mut limbs = Limbs::new();
    for (_, leaf) in leaves(context, ty) {
        for width in (0..leaf.lanes()).flat_map(|_| widths(leaf.element().bits())) {
            limbs.push(Limb { bits: limb.bits & mask(width), unknown: limb.unknown & mask(width), ..limb });
        }
    }
    limbs
}

/// Some fixed value of type `ty`.
pub(super) fn undef(context: &Context, ty: Type) -> Limbs {
    filled(context, ty, Limb { bits: JUNK, unknown: u64::MAX, state: State::Plain })
}

/// A poison scalar.
pub(super) fn poison(ty: Type) -> Limbs {
    smallvec![Limb::POISON; per_lane(ty)]
}
