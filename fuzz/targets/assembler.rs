//! Any text, as inline or module assembly, gives an error or an object.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| hardie_fuzz::assembler(bytes));
