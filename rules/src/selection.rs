//! The right sides and guards of selection patterns, which turn IR into machine instructions.
//!
//! ```text
//! add-scaled:  add x, (shl y, #n)  =>  Lea sum(x, y, 1 << n, 0)  if n > 0 && n < 4
//! ```
//!
//! A capitalized word is a row of the instruction table, followed by its inputs and then its immediate; a nested one is
//! in parentheses. Its width is the root's, unless `.l`, `.q` or `.exact` (not widened to 32 bits) says otherwise.
//! Inputs and guards are Rust expressions over the pattern's names, in which `name(...)` calls a method of the selector.
//!
//! The code calls `cx.op(op, width, &[Arg])`, `cx.root_width()` and `cx.exact_width(root)`.

use crate::{Error, Matcher, Rule};

/// The source of `pub fn cover(cx: &mut Lowering, root: Value) -> Option<Reg>`.
pub fn generate(rules: &[Rule]) -> Result<String, Error> {
    let matcher =
        Matcher { name: "cover", context: "Lowering<'_>", constant: "i64", output: "Reg", constants_on_right: false };
    matcher.generate(rules, |_, rule| {
        let guard = rule.guard.as_deref().map_or("true".into(), expression);
        Ok(format!("if !({guard}) {{ return None; }}\n    Some({})", result(&rule.result)?))
    })
}

fn is_row(word: &str) -> bool {
    word.starts_with(|letter: char| letter.is_ascii_uppercase())
}

/// Rust for an instruction with its inputs, or for a plain expression.
fn result(text: &str) -> Result<String, String> {
    let text = text.trim();
    let text =
        text.strip_prefix('(').and_then(|inner| inner.strip_suffix(')')).filter(|inner| is_row(inner)).unwrap_or(text);
    if !is_row(text) {
        return Ok(expression(text));
    }
    let (head, inputs) = text.split_once(' ').unwrap_or((text, ""));
    let (row, width) = match head.split_once('.') {
        None => (head, "cx.root_width()"),
        Some((row, "l")) => (row, "Width::Long"),
        Some((row, "q")) => (row, "Width::Quad"),
        Some((row, "exact")) => (row, "cx.exact_width(root)"),
        Some((_, other)) => return Err(format!("`{other}` is not a width")),
    };
    let mut depth = 0;
    let is_separator = |letter| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        letter == ',' && depth == 0
    };
    let inputs = inputs.split_terminator(is_separator).map(|input| Ok(format!("Arg::from({}), ", result(input)?)));
    let inputs = inputs.collect::<Result<String, String>>()?;
    Ok(format!("{{ let inputs = [{inputs}]; cx.op(Op::{row}, {width}, &inputs) }}"))
}

/// Qualifies the calls and the rows in a Rust expression.
fn expression(text: &str) -> String {
    let is_symbol = |letter: char| !letter.is_ascii_alphanumeric() && letter != '_';
    let qualify = |piece: &str| match piece {
        _ if is_row(piece) => format!("Op::{piece}"),
        _ if piece.len() > 1 && piece.ends_with('(') => format!("cx.{piece}"),
        _ => piece.into(),
    };
    text.split_inclusive(is_symbol).map(qualify).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_nest_and_calls_are_qualified() {
        let inner =
            "{ let inputs = [Arg::from(x), Arg::from(cx.f(Op::Add, 1)), ]; cx.op(Op::Not, Width::Long, &inputs) }";
        let outer = format!("{{ let inputs = [Arg::from({inner}), ]; cx.op(Op::Neg, cx.root_width(), &inputs) }}");
        assert_eq!(result("Neg (Not.l x, f(Add, 1))"), Ok(outer));
        assert_eq!(result("Neg.z x"), Err("`z` is not a width".into()));
    }
}
