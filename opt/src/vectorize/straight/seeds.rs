//! What the straight-line vectorizer starts from. Nearly all code has nothing, so finding that out must be quick.

use hardie_ir::{Block, Function, Opcode, Value};
use smallvec::SmallVec;

use crate::analysis::alias::Place;
use crate::unit::Unit;
use crate::vectorize::reduce::Operation;

/// How many different objects a run's stores are sorted into.
const MAX_BASES: usize = 16;
const MIN_OPERANDS: usize = 4;
const MAX_OPERANDS: usize = 64;

/// A scalar, and the store that writes it, perhaps as a lane of a short vector.
#[derive(Clone, Copy)]
pub struct Field {
    pub store: Value,
    pub value: Value,
    /// Its lane in the store.
    pub lane: u32,
    offset: i64,
}

pub enum Seed {
    /// Of one type, at consecutive addresses.
    Stores(Vec<Field>),
    /// The root of a tree of one operation, and its leaves.
    Reduction(Value, Operation, Vec<Value>),
}

/// Whether `operand` belongs to the same reduction as `user`.
fn continues(function: &Function, user: Value, operand: Value) -> bool {
    function.opcode(operand) == function.opcode(user)
        && function.use_count(operand) == 1
        && function.block_of(operand) == function.block_of(user)
        && Operation::of(function.stored(operand)) == Operation::of(function.stored(user))
}

fn is_link(function: &Function, value: Value) -> bool {
    Operation::of(function.stored(value)).is_some()
        && function.operands(value).any(|operand| continues(function, value, operand))
}

pub fn may_have_any(function: &Function, block: Block) -> bool {
    let mut hints = function
        .stored_body(block)
        .iter()
        .filter(|&&value| function.opcode(value) == Opcode::Store || is_link(function, value));
    hints.nth(1).is_some()
}

pub fn find(function: &Function, unit: &Unit, run: &[Value]) -> Vec<Seed> {
    let mut seeds = store_seeds(function, unit, run);
    let mut inner = Vec::new();
    for &root in run.iter().rev().filter(|&&value| is_link(function, value) && function.ty(value).is_scalar()) {
        if inner.contains(&root) {
            continue;
        }
        let (mut pending, mut leaves) = (vec![root], Vec::new());
        while let Some(value) = pending.pop() {
            let is_inner =
                value == root || (continues(function, root, value) && leaves.len() + pending.len() + 2 <= MAX_OPERANDS);
            if is_inner {
                inner.push(value);
                pending.extend(function.operands(value).rev());
            } else {
                leaves.push(value);
            }
        }
        let operation = Operation::of(function.stored(root)).filter(|_| leaves.len() >= MIN_OPERANDS);
        seeds.extend(operation.map(|operation| Seed::Reduction(root, operation, leaves)));
    }
    seeds
}

/// The scalars that `value` is, or is built from.
fn scalars(function: &Function, value: Value) -> Option<SmallVec<[Value; 4]>> {
    let (ty, mut vector) = (function.ty(value), value);
    if !ty.is_vector() {
        return Some(smallvec::smallvec![value]);
    }
    let mut lanes: SmallVec<[Value; 4]> = SmallVec::new();
    for lane in (0..ty.lanes()).rev() {
        let is_next = function.opcode(vector) == Opcode::InsertElement
            && function.as_bits(function.operand(vector, 2)) == Some(lane.into());
        lanes.insert(0, is_next.then(|| function.operand(vector, 1))?);
        vector = function.operand(vector, 0);
    }
    Some(lanes)
}

fn store_seeds(function: &Function, unit: &Unit, run: &[Value]) -> Vec<Seed> {
    let vectors = crate::vectorize::vector_unit(unit);
    let (mut bases, mut fields) = (SmallVec::<[Place; 4]>::new(), SmallVec::<[(usize, Field); 16]>::new());
    for &store in run.iter().filter(|&&value| function.opcode(value) == Opcode::Store) {
        let (value, place) = (function.operand(store, 1), Place::new(function, function.operand(store, 0), 1));
        let (lane_type, known) =
            (function.ty(value).element(), bases.iter().position(|base| base.distance_to(&place).is_some()));
        let is_wanted = vectors.has_lanes(lane_type) && (known.is_some() || bases.len() < MAX_BASES);
        let Some(values) = is_wanted.then(|| scalars(function, value)).flatten() else { continue };
        let base = known.unwrap_or_else(|| {
            bases.push(place);
            bases.len() - 1
        });
        let start = bases[base].distance_to(&place).expect("it has this base");
        let offset = |lane: u32| start.wrapping_add((lane * lane_type.bits() / 8).into());
        fields.extend(
            values.into_iter().zip(0..).map(|(value, lane)| (base, Field { store, value, lane, offset: offset(lane) })),
        );
    }
    fields.sort_by_key(|&(base, field)| (base, field.offset));
    let follows = |(base, first): &(usize, Field), (other, second): &(usize, Field)| {
        let ty = function.ty(first.value);
        base == other
            && ty == function.ty(second.value)
            && second.offset.wrapping_sub(first.offset) == (ty.bits() / 8).into()
    };
    let is_long = |row: &&[(usize, Field)]| row.len() >= if function.ty(row[0].1.value).is_float() { 2 } else { 4 };
    fields.chunk_by(follows).filter(is_long).map(|row| Seed::Stores(row.iter().map(|own| own.1).collect())).collect()
}
