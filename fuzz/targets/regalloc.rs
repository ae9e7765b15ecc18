//! Each register allocation is right.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| hardie_fuzz::regalloc(bytes));
