//! Prints IR as LLVM text that `llvm-as` accepts.
//!
//! [`function`] prints one body, on any thread. Its text stands alone: metadata is written in place, and declarations
//! of the intrinsics that it calls follow it. [`module`] puts such texts among the other globals, numbers their metadata
//! and merges their declarations. Values and blocks are numbered as they appear, so no id shows in the text.

/// `write!` to a `String`, which cannot fail.
macro_rules! put {
    ($($arguments:tt)*) => {{
        use std::fmt::Write;
        _ = write!($($arguments)*);
    }};
}

mod attributes;
mod body;
mod debug;
mod globals;
mod instruction;
mod spelling;

pub use body::{described_function, function, numbered_function};
pub use globals::module;
