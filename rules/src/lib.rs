//! The compiler of rule files, run from build scripts.
//!
//! A rule is one line, and `//` starts a comment:
//!
//! ```text
//! shift-round-trip:  lshr (shl x, #n), #n  =>  and x, #(ones >> n)  if n < width
//! ```
//!
//! [`parse`] reads the left side as a [`Term`] and keeps the result and the guard as text. [`Matcher`] turns the left
//! sides into Rust, and asks its user for the code of each rule's right side. [`peephole`] and [`selection`] are its users.
//!
//! | On the left | Matches |
//! |---|---|
//! | `add x, y` | An opcode, by its variant's name in lower case. Nested ones are in parentheses |
//! | `x`, `_` | Any value. A name that occurs twice means one value |
//! | `#n`, `0`, `-1` | A constant: any, or that one |
//! | `x:i32`, `#n:int`, `add.i64` | A type, or a class: `int`, `float`, `vector` |
//! | `add.nsw`, `load.plain`, `shl.once` | A flag; neither volatile nor atomic; a single use |
//! | `icmp.ult`, `fcmp.$p` | A predicate: that one, or any, which is named `p` |
//! | `sum@(add x, y)` | Names an inner value. The outermost is `root` |
//!
//! Commutative operations and compares match with their operands in either order. Groups such as `{and,or}` make one
//! rule for each position, all groups of a line in step. The first rule that matches and gives a result wins.

mod matcher;
mod parse;
pub mod peephole;
pub mod selection;
mod term;

pub use matcher::Matcher;
pub use parse::{Error, Rule, parse, read_directory};
pub use term::{Binding, Operation, Predicate, Term, TypeTest};
