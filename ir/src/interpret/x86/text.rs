//! The string comparisons of SSE4.2.

use super::{Argument, Call};
use crate::interpret::limb::Limbs;

/// The characters of `text`, up to `length` or else to the first zero.
fn characters(text: &Argument, length: Option<&Argument>, control: usize) -> Vec<i32> {
    let character = |bytes: &[u8]| match (bytes, control & 2 != 0) {
        (&[low, high], true) => i16::from_le_bytes([low, high]).into(),
        (&[low, high], false) => u16::from_le_bytes([low, high]).into(),
        (_, true) => (bytes[0] as i8).into(),
        (_, false) => bytes[0].into(),
    };
    let bytes = text.bytes();
    let all = bytes.chunks(1 + (control & 1)).map(character);
    match length {
        Some(length) => all.take(length.signed(0).unsigned_abs() as usize).collect(),
        None => all.take_while(|&character| character != 0).collect(),
    }
}

pub(super) fn model(call: &Call) -> Option<Limbs> {
    let output = call.operation.strip_prefix("pcmp")?.strip_suffix("128")?.get("estr".len()..)?;
    let control = call.immediate();
    let [pattern, text] = match &call.arguments[..] {
        [a, a_length, b, b_length, _] => {
            [characters(a, Some(a_length), control), characters(b, Some(b_length), control)]
        }
        [a, b, _] => [characters(a, None, control), characters(b, None, control)],
        _ => return None,
    };
    let count = 16 >> (control & 1);
    let matches = |at: usize| match control >> 2 & 3 {
        0 => text.get(at).is_some_and(|own| pattern.contains(own)),
        1 => {
            text.get(at).is_some_and(|own| pattern.as_chunks().0.iter().any(|[low, high]| (low..=high).contains(&own)))
        }
        2 => pattern.get(at) == text.get(at),
        _ => pattern.iter().zip(at..count).all(|(wanted, at)| text.get(at) == Some(wanted)),
    };
    let is_negated = |at: usize| control & 0x10 != 0 && (control & 0x20 == 0 || at < text.len());
    let found: Vec<usize> = (0..count).filter(|&at| matches(at) != is_negated(at)).collect();
    let number = match output {
        "m" if control & 0x40 != 0 => {
            return Some(call.each(|byte| if found.contains(&(byte >> (control & 1))) { 0xff } else { 0 }));
        }
        "m" => return Some(call.of_bytes(&found.iter().map(|at| 1 << at).sum::<u128>().to_le_bytes())),
        "i" => *if control & 0x40 == 0 { found.first() } else { found.last() }.unwrap_or(&count) as u64,
        "ia" => (found.is_empty() && text.len() == count).into(),
        "ic" => (!found.is_empty()).into(),
        "io" => found.contains(&0).into(),
        "is" => (pattern.len() < count).into(),
        "iz" => (text.len() < count).into(),
        _ => return None,
    };
    Some(call.each(|_| number))
}
