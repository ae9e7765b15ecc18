//! The intrinsics that touch or order memory. A lane that a mask leaves out is not accessed, so it may be out of bounds.

use super::{Argument, Call};
use crate::Align;
use crate::interpret::Outcome;
use crate::interpret::limb::{Limb, Limbs};
use crate::interpret::memory::Memory;

/// The result, if `call` is one of them.
pub(super) fn perform(memory: &mut Memory, call: &Call) -> Outcome<Option<Limbs>> {
    Ok(Some(match (call.operation, &call.arguments[..]) {
        ("lfence" | "mfence" | "sfence" | "pause" | "vzeroall" | "vzeroupper", _) => Limbs::new(),
        ("clflush", [pointer]) => memory.read(pointer.limbs[0], 1, Align::ONE).map(|_| Limbs::new())?,
        ("ldu", [pointer]) => memory.load(pointer.limbs[0], call.result, Align::ONE)?,
        ("maskload", [pointer, mask]) => {
            let mut result = call.each(|_| 0);
            for lane in chosen(memory, mask, mask.lanes())? {
                result[lane] = memory.load_word(address(pointer, mask, lane), call.result.element())?;
            }
            result
        }
        ("maskstore", [pointer, mask, values]) | ("maskmov", [values, mask, pointer]) => {
            for lane in chosen(memory, mask, mask.lanes())? {
                memory.store_word(address(pointer, mask, lane), values.ty.element(), values.limbs[lane])?;
            }
            Limbs::new()
        }
        ("gather", [others, base, indices, mask, scale]) => {
            let count = indices.lanes().min(others.lanes());
            let mut result = call.each_limb(|lane| if lane < count { others.limbs[lane] } else { Limb::known(0) });
            for lane in chosen(memory, mask, count)? {
                memory.observe_number(indices.limbs[lane], "a gather at an index of")?;
                let offset = (indices.signed(lane) as u64).wrapping_mul(scale.unsigned(0));
                result[lane] = memory.load_word(base.limbs[0].plus(offset), call.result.element())?;
            }
            result
        }
        _ => return Ok(None),
    }))
}

fn address(pointer: &Argument, mask: &Argument, lane: usize) -> Limb {
    pointer.limbs[0].plus(lane as u64 * u64::from(mask.width() / 8))
}

/// Those of the first `count` lanes whose sign is set.
fn chosen(memory: &Memory, mask: &Argument, count: usize) -> Outcome<Vec<usize>> {
    for &limb in &mask.limbs[..count] {
        let sign = Limb { unknown: limb.unknown & 1 << (mask.width() - 1), ..limb };
        memory.observe_number(sign, "an access under a mask of")?;
    }
    Ok((0..count).filter(|&lane| mask.signed(lane) < 0).collect())
}
