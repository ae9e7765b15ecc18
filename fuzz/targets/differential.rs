//! Machine code does what the interpreter does.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| hardie_fuzz::differential(bytes));
