//! Shows an error beside the line that caused it.

use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};
use bstr::ByteSlice;
use hardie_ir::Error;

/// The widest line that is shown whole, and the most of a fault that is underlined.
const WIDTH: usize = 140;

/// The message for an error in `input`, which was read from `path`: its cause, its place, and the line that holds it.
pub fn render(error: &Error, path: &str, input: &[u8]) -> String {
    let (title, renderer) = (Level::ERROR.primary_title(error.to_string()), Renderer::plain().term_width(WIDTH));
    let Some(span) = error.span() else { return renderer.render(&[title.element(Origin::path(path))]) };
    let start = span.start.min(input.trim_ascii_end().len());
    let line_start = memchr::memrchr(b'\n', &input[..start]).map_or(0, |newline| newline + 1);
    let line = memchr::memchr_iter(b'\n', &input[..line_start]).count() + 1;

    let before = input[line_start..start].to_str_lossy();
    let before = before.trim_start_matches('\u{feff}');
    let rest = &input[start..input.len().min(start + 2 * WIDTH)];
    let rest = &rest[..memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len())];
    let (marked, after) = rest.split_at(rest[..span.len().min(rest.len()).min(WIDTH / 2)].trim_ascii_end().len());
    let marked = marked.to_str_lossy();
    let mark = AnnotationKind::Primary.span(before.len()..before.len() + marked.len());
    let shown = format!("{before}{marked}{}", after.to_str_lossy());
    renderer.render(&[title.element(Snippet::source(&shown).path(path).line_start(line).annotation(mark))])
}
