//! Reads LLVM IR into the IR of hardie.
