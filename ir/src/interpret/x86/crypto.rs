//! The steps of AES (FIPS 197), SHA-1 and SHA-256 (FIPS 180), and carry-less multiplication.

use std::array;
use std::sync::LazyLock;

use super::{Argument, Call};
use crate::interpret::limb::Limbs;

/// The first rows of the matrices that mix a column, and that undo it.
const MIX: [u8; 4] = [2, 3, 1, 1];
const UNMIX: [u8; 4] = [14, 11, 13, 9];

/// The S-box and its inverse.
static BOXES: LazyLock<[[u8; 256]; 2]> = LazyLock::new(|| {
    let mut boxes = [[0; 256]; 2];
    for byte in 0..=255 {
        let inverse = (1..=255).find(|&other| field_product(byte, other) == 1).unwrap_or(0);
        let image = (0..5).fold(0x63, |sum, count| sum ^ inverse.rotate_left(count));
        (boxes[0][usize::from(byte)], boxes[1][usize::from(image)]) = (image, byte);
    }
    boxes
});

fn field_product(left: u8, right: u8) -> u8 {
    (0..8).rev().fold(0, |sum: u8, bit| sum << 1 ^ ((sum >> 7) * 0x1b) ^ ((right >> bit & 1) * left))
}

fn mix_columns(state: &[u8], row: [u8; 4]) -> Vec<u8> {
    let mixed =
        |at: usize| (0..4).fold(0, |sum, step| sum ^ field_product(state[at & !3 | (at + step) & 3], row[step]));
    (0..state.len()).map(mixed).collect()
}

fn aes_round(call: &Call) -> Limbs {
    let (state, key) = (call.arguments[0].bytes(), call.arguments[1].bytes());
    let (table, stride, row) = if call.operation.starts_with("aesenc") { (0, 4, MIX) } else { (1, 12, UNMIX) };
    let substituted = |at: usize| BOXES[table][usize::from(state[at & !15 | (at + at % 4 * stride) & 15])];
    let mut state: Vec<u8> = (0..state.len()).map(substituted).collect();
    if !call.operation.ends_with("last") {
        state = mix_columns(&state, row);
    }
    call.of_bytes(&state.iter().zip(key).map(|(byte, key)| byte ^ key).collect::<Vec<_>>())
}

pub(super) fn model(call: &Call) -> Option<Limbs> {
    let (a, b) = call.pair();
    Some(match call.operation {
        "aesenc" | "aesenclast" | "aesdec" | "aesdeclast" => aes_round(call),
        "aesimc" => call.of_bytes(&mix_columns(&a.bytes(), UNMIX)),
        "aeskeygenassist" => call.each(|lane| {
            let bytes = ((a.unsigned(lane) >> 32) as u32).to_le_bytes();
            let word = u32::from_le_bytes(bytes.map(|byte| BOXES[0][usize::from(byte)]));
            u64::from(word.rotate_right(8) ^ call.immediate() as u32) << 32 | u64::from(word)
        }),
        "pclmulqdq" => call.each(|lane| {
            let left = u128::from(a.unsigned(lane & !1 | call.immediate() & 1));
            let right = b.unsigned(lane & !1 | call.immediate() >> 4 & 1);
            let product = (0..64).filter(|bit| right >> bit & 1 == 1).fold(0, |sum, bit| sum ^ left << bit);
            (product >> (lane % 2 * 64)) as u64
        }),
        name if name.starts_with("sha") => {
            let words = sha(call, words(a), words(b))?;
            call.each(|lane| words[lane].into())
        }
        _ => return None,
    })
}

fn words(argument: &Argument) -> [u32; 4] {
    array::from_fn(|lane| argument.unsigned(lane) as u32)
}

fn sum(terms: &[u32]) -> u32 {
    terms.iter().fold(0, |sum, &term| sum.wrapping_add(term))
}

fn choose(x: u32, y: u32, z: u32) -> u32 {
    x & y | !x & z
}

fn majority(x: u32, y: u32, z: u32) -> u32 {
    x & y | x & z | y & z
}

fn sha(call: &Call, a: [u32; 4], b: [u32; 4]) -> Option<[u32; 4]> {
    Some(match call.operation {
        "sha1msg1" => [a[0] ^ b[2], a[1] ^ b[3], a[2] ^ a[0], a[3] ^ a[1]],
        "sha1msg2" => {
            let first = (a[3] ^ b[2]).rotate_left(1);
            [a[0] ^ first, a[1] ^ b[0], a[2] ^ b[1], a[3] ^ b[2]].map(|word| word.rotate_left(1))
        }
        "sha1nexte" => [b[0], b[1], b[2], sum(&[b[3], a[3].rotate_left(30)])],
        "sha1rnds4" => sha1_rounds(a, b, call.immediate() & 3),
        "sha256msg1" => {
            let next = [a[1], a[2], a[3], b[0]].map(|word| word.rotate_right(7) ^ word.rotate_right(18) ^ word >> 3);
            array::from_fn(|lane| sum(&[a[lane], next[lane]]))
        }
        "sha256msg2" => {
            let step = |own, word: u32| sum(&[own, word.rotate_right(17) ^ word.rotate_right(19) ^ word >> 10]);
            let (first, second) = (step(a[0], b[2]), step(a[1], b[3]));
            [first, second, step(a[2], first), step(a[3], second)]
        }
        "sha256rnds2" => sha256_rounds(a, b, &words(&call.arguments[2])[..2]),
        _ => return None,
    })
}

fn sha1_rounds([d, c, b, a]: [u32; 4], message: [u32; 4], stage: usize) -> [u32; 4] {
    let constant = [0x5a82_7999, 0x6ed9_eba1, 0x8f1b_bcdc, 0xca62_c1d6][stage];
    // The caller has added `e` to the first word.
    let [a, b, c, d, _] = message.iter().rev().fold([a, b, c, d, 0], |[a, b, c, d, e], &word| {
        let mixed = [choose(b, c, d), b ^ c ^ d, majority(b, c, d), b ^ c ^ d][stage];
        [sum(&[mixed, a.rotate_left(5), word, e, constant]), a, b.rotate_left(30), c, d]
    });
    [d, c, b, a]
}

fn sha256_rounds([h, g, d, c]: [u32; 4], [f, e, b, a]: [u32; 4], message: &[u32]) -> [u32; 4] {
    let sigma = |word: u32, counts: [u32; 3]| counts.iter().fold(0, |all, &count| all ^ word.rotate_right(count));
    let [a, b, _, _, e, f, _, _] = message.iter().fold([a, b, c, d, e, f, g, h], |[a, b, c, d, e, f, g, h], &word| {
        let shared = sum(&[choose(e, f, g), sigma(e, [6, 11, 25]), word, h]);
        [sum(&[shared, majority(a, b, c), sigma(a, [2, 13, 22])]), a, b, c, sum(&[shared, d]), e, f, g]
    });
    [f, e, b, a]
}
