//! Loops as Rust programs write them.

use std::slice::{from_raw_parts, from_raw_parts_mut};

/// `struct data` of `kernel.h`.
#[repr(C)]
pub struct Data {
    n: usize,
    bytes: *const u8,
    text: *const u8,
    shorts: *const i16,
    ints: *const i32,
    floats: *const f32,
    doubles: *const f64,
    out: *mut u8,
}

macro_rules! RUN {
    ($name:ident, $data:ident => $call:expr) => {
        const _: () = {
            #[unsafe(export_name = concat!("run_", stringify!($name)))]
            extern "C" fn run($data: &Data) -> u64 {
                // The harness makes each array longer than any slice that is taken of it.
                unsafe { $call }
            }
        };
    };
}

#[inline(never)]
pub fn weighted_sum(values: &[i32], weights: &[i16]) -> i64 {
    values.iter().zip(weights).map(|(&value, &weight)| i64::from(value) * i64::from(weight)).sum()
}
RUN!(weighted_sum, d => weighted_sum(from_raw_parts(d.ints, d.n), from_raw_parts(d.shorts, d.n)) as u64);

#[inline(never)]
pub fn count_blanks(text: &[u8]) -> usize {
    text.iter().filter(|&&byte| byte == b' ' || byte == b'\n').count()
}
RUN!(count_blanks, d => count_blanks(from_raw_parts(d.text, 4 * d.n)) as u64);

#[inline(never)]
pub fn swap_channels(bgra: &mut [u8], rgba: &[u8]) {
    for (to, from) in bgra.chunks_exact_mut(4).zip(rgba.chunks_exact(4)) {
        to[0] = from[2];
        to[1] = from[1];
        to[2] = from[0];
        to[3] = from[3];
    }
}
RUN!(swap_channels, d => { swap_channels(from_raw_parts_mut(d.out, 4 * d.n), from_raw_parts(d.bytes, 4 * d.n)); 0 });

#[inline(never)]
pub fn widest_step(readings: &[i32]) -> u32 {
    readings.windows(2).map(|pair| pair[0].abs_diff(pair[1])).fold(0, u32::max)
}
RUN!(widest_step, d => widest_step(from_raw_parts(d.ints, d.n)).into());

#[inline(never)]
pub fn smooth(out: &mut [f32], signal: &[f32], count: usize) {
    for i in 1..count {
        out[i] = (signal[i - 1] + 2.0 * signal[i] + signal[i + 1]) * 0.25;
    }
}
RUN!(smooth, d => { smooth(from_raw_parts_mut(d.out.cast(), d.n), from_raw_parts(d.floats, d.n + 1), d.n); 0 });

#[inline(never)]
pub fn fade_backwards(out: &mut [f64], signal: &[f64]) {
    let step = 1.0 / signal.len() as f64;
    for ((to, from), index) in out.iter_mut().zip(signal.iter().rev()).zip(0i32..) {
        *to = from.clamp(-1.5, 1.5) * (f64::from(index) * step);
    }
}
RUN!(fade_backwards, d => { fade_backwards(from_raw_parts_mut(d.out.cast(), d.n), from_raw_parts(d.doubles, d.n)); 0 });
