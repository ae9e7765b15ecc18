//! What the verifier found, in words that its caller fills with the input's own names.

use std::fmt::{self, Write};

use crate::{Block, Error, Value};

/// The part of a function that is at fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Culprit {
    Value(Value),
    Block(Block),
}

impl From<Value> for Culprit {
    fn from(value: Value) -> Self {
        Self::Value(value)
    }
}

impl From<Block> for Culprit {
    fn from(block: Block) -> Self {
        Self::Block(block)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Piece {
    Text(String),
    Name(Culprit),
}

/// A broken rule of the IR. It displays with values and blocks named by their ids.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault(Box<(Culprit, Vec<Piece>)>);

impl Fault {
    #[cold]
    pub(super) fn new(culprit: impl Into<Culprit>, text: &str) -> Self {
        Self(Box::new((culprit.into(), vec![Piece::Text(text.into())])))
    }

    pub(super) fn text(self, text: impl Into<String>) -> Self {
        self.then(Piece::Text(text.into()))
    }

    pub(super) fn value(self, value: Value) -> Self {
        self.then(Piece::Name(value.into()))
    }

    pub(super) fn block(self, block: Block) -> Self {
        self.then(Piece::Name(block.into()))
    }

    fn then(mut self, piece: Piece) -> Self {
        self.0.1.push(piece);
        self
    }

    /// The instruction, constant or block that breaks the rule.
    pub fn culprit(&self) -> Culprit {
        self.0.0
    }

    /// The cause, with each value and block spelled by `name`, as in `%sum`.
    pub fn message(&self, mut name: impl FnMut(Culprit) -> String) -> String {
        let mut message = String::new();
        for piece in &self.0.1 {
            match piece {
                Piece::Text(text) => message.push_str(text),
                Piece::Name(part) => _ = write!(message, "`{}`", name(*part)),
            }
        }
        message
    }
}

impl fmt::Display for Culprit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Value(value) => write!(out, "{value:?}"),
            Self::Block(block) => write!(out, "{block:?}"),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} (at `{}`)", self.message(|part| part.to_string()), self.culprit())
    }
}

impl std::error::Error for Fault {}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Error::new(fault.to_string())
    }
}
