//! Source text, places in it, and errors that point at them.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

/// A range of bytes in a [`Source`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn to(self, last: Span) -> Span {
        Span { start: self.start, end: last.end }
    }

    /// Its last byte.
    pub fn last(self) -> Span {
        Span { start: self.end - 1, ..self }
    }

    pub fn error<T>(self, message: impl Into<String>) -> Result<T> {
        Err(Error { span: self, message: message.into() })
    }
}

/// A mistake in a program.
#[derive(Debug)]
pub struct Error {
    pub span: Span,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Error>;

pub struct Source {
    pub name: String,
    pub text: String,
    line_starts: Vec<usize>,
}

impl Source {
    pub fn new(name: &str, text: &str) -> Source {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Source { name: name.into(), text: text.into(), line_starts }
    }

    /// The line and the column of a span's first byte, both from 1.
    pub fn position(&self, span: Span) -> (u32, u32) {
        let line = self.line_starts.partition_point(|&start| start <= span.start);
        (line as u32, (span.start - self.line_starts[line - 1] + 1) as u32)
    }

    /// The message, with the line that it is about.
    pub fn render(&self, error: &Error) -> String {
        let mark = AnnotationKind::Primary.span(error.span.start..error.span.end);
        let snippet = Snippet::source(&self.text).path(&self.name).annotation(mark);
        Renderer::plain().render(&[Level::ERROR.primary_title(&error.message).element(snippet)])
    }
}
