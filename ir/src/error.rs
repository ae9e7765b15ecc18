//! The error that every stage reports bad or unsupported input with.

use std::fmt;
use std::ops::Range;

/// Bad or unsupported input. A fault of the compiler itself is a panic, never an `Error`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    message: String,
    function: Option<String>,
    span: Option<Range<usize>>,
    input: Option<usize>,
}

impl fmt::Display for Details {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.function {
            Some(function) => write!(out, "in `@{function}`: {}", self.message),
            None => out.write_str(&self.message),
        }
    }
}

impl Error {
    /// An error with this cause, and no place yet.
    #[cold]
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Details { message: message.into(), function: None, span: None, input: None }))
    }

    /// Refuses `construct` by name.
    #[cold]
    pub fn unsupported(construct: impl fmt::Display) -> Self {
        Self::new(format!("{construct} is not supported"))
    }

    /// Points at these bytes of the input text, unless it has a place already.
    pub fn at(mut self, span: Range<usize>) -> Self {
        self.0.span.get_or_insert(span);
        self
    }

    /// Names the function that holds the fault, unless it names one already.
    pub fn in_function(mut self, name: impl fmt::Display) -> Self {
        self.0.function.get_or_insert_with(|| name.to_string());
        self
    }

    /// Says which of several linked inputs holds the fault, counting from 0.
    pub fn in_input(mut self, index: usize) -> Self {
        self.0.input = Some(index);
        self
    }

    /// Which of several linked inputs holds the fault, if that is known.
    pub fn input(&self) -> Option<usize> {
        self.0.input
    }

    /// The cause.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The function that holds the fault.
    pub fn function(&self) -> Option<&str> {
        self.0.function.as_deref()
    }

    /// The bytes of the input text that hold the fault.
    pub fn span(&self) -> Option<Range<usize>> {
        self.0.span.clone()
    }
}
