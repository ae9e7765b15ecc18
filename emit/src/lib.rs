//! Encoding, assembly text and ELF objects for hardie.
