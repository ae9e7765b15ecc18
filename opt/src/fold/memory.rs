//! Constants that are read from known bytes.

use hardie_ir::{Function, Global, Initializer, Module, Type, Value};

/// Larger values are not assembled from bytes.
const MAX_BYTES: u32 = 64;

/// The contents of `global`, if they can never be anything else.
pub fn constant_contents(module: &Module, global: Global) -> Option<(&Initializer, u64)> {
    let variable = module.globals[global].variable()?;
    let is_fixed = variable.constant && !variable.externally_initialized && !module.is_opaque(global);
    Some((variable.initializer.as_ref().filter(|_| is_fixed)?, variable.size))
}

/// The scalar or vector whose bytes in memory `byte` gives.
pub fn from_bytes(function: &mut Function, ty: Type, byte: &dyn Fn(u64) -> u8) -> Option<Value> {
    let (element, size) = (ty.element(), u64::from(ty.element().bits().div_ceil(8)));
    if ty.is_aggregate() || ty.bits() > 8 * MAX_BYTES || (ty.is_vector() && !element.bits().is_multiple_of(8)) {
        return None;
    }
    let lane = |lane: u64| {
        let mut words = [0; MAX_BYTES as usize / 8];
        for index in 0..size {
            words[index as usize / 8] |= u64::from(byte(lane * size + index)) << (index % 8 * 8);
        }
        function.wide_constant(element, &words)
    };
    let lanes: smallvec::SmallVec<[Value; 4]> = (0..ty.lanes().into()).map(lane).collect();
    Some(if ty.is_vector() { function.compound(ty, &lanes) } else { lanes[0] })
}

/// What a load of `ty` gives at `offset` in a constant global.
pub fn load(function: &mut Function, module: &Module, global: Global, offset: i64, ty: Type) -> Option<Value> {
    let (initializer, size) = constant_contents(module, global)?;
    let start = u64::try_from(offset).ok()?;
    let end = start.checked_add(module.context.store_size(ty)).filter(|&end| end <= size)?;
    let relocations = &initializer.relocations;
    let first = relocations.partition_point(|relocation| relocation.offset + u64::from(relocation.size) <= start);
    match relocations.get(first).filter(|relocation| relocation.offset < end) {
        Some(found) => {
            let is_whole = ty == Type::PTR && found.offset == start && found.size == 8 && found.minus.is_none();
            is_whole.then(|| function.global(found.target, found.addend))
        }
        None => {
            from_bytes(function, ty, &|index| initializer.bytes.get((start + index) as usize).copied().unwrap_or(0))
        }
    }
}
