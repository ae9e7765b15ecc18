//! Assembly text for GNU `as`, which links to the same program as the object does.

/// Appends a line to a `String`.
macro_rules! line {
    ($out:expr, $($format:tt)*) => {
        std::fmt::Write::write_fmt($out, format_args!("{}\n", format_args!($($format)*))).expect("a string grows")
    };
}

mod function;
mod module;
mod names;
mod written;

pub use function::Text;
pub use module::write_assembly;
