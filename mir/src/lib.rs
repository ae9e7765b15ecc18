//! The machine IR of hardie, and its table of x86-64 instructions.
