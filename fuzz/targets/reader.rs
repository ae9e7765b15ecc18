//! Any bytes give an error or a valid module.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| hardie_fuzz::reader(bytes));
