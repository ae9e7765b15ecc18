//! The passes keep the meaning of the IR.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| hardie_fuzz::passes(bytes));
