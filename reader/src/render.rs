//! Shows an error beside the line that caused it.

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use bstr::ByteSlice;
use hardie_ir::Error;

/// How much of a long line is shown on each side of the fault's start.
const MARGIN: usize = 70;

/// The message for an error in `input`, which was read from `path`: its cause, its place, and the line that holds it.
pub fn render(error: &Error, path: &str, input: &[u8]) -> String {
    let title = Level::ERROR.primary_title(error.to_string());
    let Some(span) = error.span().filter(|span| span.start <= input.len()) else {
        return Renderer::plain().render(&[title.element(Origin::path(path))]);
    };
    let start = span.start.min(input.trim_ascii_end().len());
    let line_start = memchr::memrchr(b'\n', &input[..start]).map_or(0, |newline| newline + 1);
    let line_end = memchr::memchr2(b'\n', b'\r', &input[start..]).map_or(input.len(), |length| start + length);
    let line = memchr::memchr_iter(b'\n', &input[..line_start]).count() + 1;
    let column = input[line_start..start].chars().count() + 1;

    let (first, last) = (line_start.max(start.saturating_sub(MARGIN)), line_end.min(start + 2 * MARGIN));
    let end = start + input[start..span.end.clamp(start, last)].trim_ascii_end().len();
    let ellipsis = |cut: bool| if cut { "..." } else { "" };
    let before = format!("{}{}", ellipsis(first > line_start), input[first..start].as_bstr());
    let marked = input[start..end].to_str_lossy();
    let shown = format!("{before}{marked}{}{}", input[end..last].as_bstr(), ellipsis(last < line_end));

    // The place is given apart from the snippet, which would count columns in the trimmed line.
    let place = Origin::path(path).line(line).char_column(column);
    let mark = AnnotationKind::Primary.span(before.len()..before.len() + marked.len());
    let snippet = Snippet::source(&shown).line_start(line).annotation(mark);
    Renderer::plain().term_width(4 * MARGIN).render(&[Group::with_title(title).element(place).element(snippet)])
}
