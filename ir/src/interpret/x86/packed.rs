//! Arithmetic on vectors of integers, and the operations that move or test the bits of any vector.

use super::{Argument, Call};
use crate::interpret::limb::Limbs;
use crate::mask;

fn saturate(number: i64, width: u32) -> u64 {
    number.clamp(-1 << (width - 1), (1 << (width - 1)) - 1) as u64
}

pub(super) fn arithmetic(call: &Call) -> Option<Limbs> {
    let (a, b) = call.pair();
    let twice = |lane: usize, product: &dyn Fn(usize) -> i64| product(2 * lane) + product(2 * lane + 1);
    let distance = |left: usize, right: usize| a.unsigned(left).abs_diff(b.unsigned(right));
    Some(match call.operation {
        "pavg" => call.each(|lane| (a.unsigned(lane) + b.unsigned(lane)).div_ceil(2)),
        "pmulh" => call.each(|lane| ((a.signed(lane) * b.signed(lane)) >> 16) as u64),
        "pmulhu" => call.each(|lane| (a.unsigned(lane) * b.unsigned(lane)) >> 16),
        "pmul" => call.each(|lane| ((a.signed(lane) * b.signed(lane) + 0x4000) >> 15) as u64),
        "pmadd" | "pmaddubs" if a.width() == 8 => {
            call.each(|lane| saturate(twice(lane, &|at| a.unsigned(at) as i64 * b.signed(at)), 16))
        }
        "pmadd" | "pmaddw" => call.each(|lane| twice(lane, &|at| a.signed(at) * b.signed(at)) as u64),
        "psign" => call.each(|lane| (a.signed(lane) * b.signed(lane).signum()) as u64),
        "psad" => call.each(|lane| (8 * lane..8 * lane + 8).map(|at| distance(at, at)).sum()),
        "mpsadbw" => call.each(|lane| {
            let (start, choice) = (lane / 8 * 16, call.immediate() >> (lane / 8 * 3));
            (0..4).map(|at| distance(start + (choice & 4) + lane % 8 + at, start + 4 * (choice & 3) + at)).sum()
        }),
        "phadd" | "phsub" => call.each(|lane| {
            let (source, at) = call.neighbours(lane);
            let exact = source.signed(at) + source.signed(at + 1) * if call.operation == "phadd" { 1 } else { -1 };
            if call.has_word("sw") { saturate(exact, 16) } else { exact as u64 }
        }),
        "phminposuw" => {
            let least = (0..8).min_by_key(|&lane| a.unsigned(lane))?;
            call.each(|lane| [a.unsigned(least), least as u64].get(lane).copied().unwrap_or(0))
        }
        "packssdw" | "packsswb" => pack(call, |number| saturate(number, a.width() / 2)),
        "packusdw" | "packuswb" => pack(call, |number| (number.max(0) as u64).min(mask(a.width() / 2))),
        "psll" | "psrl" | "psra" | "pslli" | "psrli" | "psrai" => {
            let count = b.bytes().iter().take(8).rev().fold(0, |all, &byte| all << 8 | u64::from(byte));
            call.each(|lane| shift(call.operation, a, lane, count))
        }
        "psllv" | "psrlv" | "psrav" => call.each(|lane| shift(call.operation, a, lane, b.unsigned(lane))),
        "pternlog" => call.each(|lane| {
            let row = |bit| call.arguments[..3].iter().fold(0, |row, input| row << 1 | input.unsigned(lane) >> bit & 1);
            (0..a.width()).map(|bit| (call.immediate() as u64 >> row(bit) & 1) << bit).sum()
        }),
        _ => return None,
    })
}

fn pack(call: &Call, narrow: impl Fn(i64) -> u64) -> Limbs {
    let block = call.arguments[0].block();
    call.each(|lane| narrow(call.arguments[lane / block % 2].signed(lane / (2 * block) * block + lane % block)))
}

fn shift(operation: &str, source: &Argument, lane: usize, count: u64) -> u64 {
    match &operation[..4] {
        "psra" => (source.signed(lane) >> count.min(63)) as u64,
        _ if count >= 64 => 0,
        "psll" => source.unsigned(lane) << count,
        _ => source.unsigned(lane) >> count,
    }
}

pub(super) fn movement(call: &Call) -> Option<Limbs> {
    let (a, b) = call.pair();
    let in_block = |lane: usize, choice: u64| a.unsigned(lane - lane % a.block() + choice as usize % a.block());
    Some(match call.operation {
        "pshuf" => call.each(|lane| if b.signed(lane) < 0 { 0 } else { in_block(lane, b.unsigned(lane)) }),
        "vpermilvar" => call.each(|lane| in_block(lane, b.unsigned(lane) >> (a.width() / 64))),
        "permd" | "permps" => call.each(|lane| a.unsigned(b.unsigned(lane) as usize % 8)),
        "blendv" | "blendvpd" | "blendvps" | "pblendvb" => {
            call.each(|lane| if call.arguments[2].signed(lane) < 0 { b } else { a }.unsigned(lane))
        }
        "insertps" => call.each(|lane| match call.immediate() {
            choice if choice >> lane & 1 == 1 => 0,
            choice if choice >> 4 & 3 == lane => b.unsigned(choice >> 6),
            _ => a.unsigned(lane),
        }),
        "movmsk" | "pmovmskb" => call.each(|_| (0..a.lanes()).map(|lane| u64::from(a.signed(lane) < 0) << lane).sum()),
        name if name.starts_with("ptest") => test(call, u64::MAX),
        name if name.starts_with("vtest") => test(call, 1 << (a.width() - 1)),
        _ => return None,
    })
}

/// Looks at the bits `tested` of each lane.
fn test(call: &Call, tested: u64) -> Limbs {
    let (a, b) = call.pair();
    let none = |flip: u64| (0..a.lanes()).all(|lane| (a.unsigned(lane) ^ flip) & b.unsigned(lane) & tested == 0);
    let holds = match &call.operation["ptest".len()..] {
        "z" => none(0),
        "c" => none(u64::MAX),
        _ => !none(0) && !none(u64::MAX),
    };
    call.each(|_| holds.into())
}
