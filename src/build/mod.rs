//! The checked way to make a module. It lowers to the raw IR as it goes, so nothing is translated twice.
//!
//! No call panics or returns a `Result` for misuse. The first mistake is kept, with the name and place of the call that
//! made it, and comes out of [`Builder::finish`] and of whatever consumes the module.

mod abi;
mod aggregates;
mod arithmetic;
mod attribute;
mod body;
mod calls;
mod control;
mod data;
mod debug;
mod debug_types;
mod memory;
mod module;
mod operand;
mod routines;
mod types;
mod unwinding;
mod variables;
mod variadic;
mod vectors;

use std::panic::Location;
use std::sync::atomic::{AtomicU32, Ordering};

pub use abi::Signature;
pub use arithmetic::Promise;
pub use attribute::Attribute;
pub use body::{Block, Builder, Value};
pub use calls::Callee;
pub use control::Switch;
pub use data::Data;
pub use debug_types::DebugType;
use hardie_ir::Error;
pub use memory::{Access, Atomic};
pub(crate) use module::Parts;
pub use module::{Function, Global, Module};
pub use operand::Operand;
pub use types::Type;
pub use variables::Variable;

/// A result, or what the caller did wrong.
type Checked<T> = Result<T, String>;

/// Leaves with the formatted complaint unless the condition holds.
macro_rules! require {
    ($condition:expr, $($complaint:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($complaint)*));
        }
    };
}
use require;

/// A call of the library, in its user's source.
#[derive(Clone, Copy)]
struct Call {
    name: &'static str,
    location: &'static Location<'static>,
}

impl Call {
    #[track_caller]
    #[inline]
    fn here(name: &'static str) -> Call {
        Call { name, location: Location::caller() }
    }

    #[cold]
    fn blame(self, complaint: &str) -> Error {
        Error::new(format!("`{}` at {}: {complaint}", self.name, self.location))
    }
}

/// Tells which module or builder a handle came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Owner(u32);

impl Owner {
    /// That of the handles that failed calls give.
    const NOBODY: Owner = Owner(0);

    fn new() -> Owner {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        Owner(COUNT.fetch_add(1, Ordering::Relaxed) % u32::MAX + 1)
    }
}
