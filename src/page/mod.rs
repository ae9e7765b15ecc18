//! The page of `--dump-html`: one function, with a column for each stage that changed it.

use std::collections::HashMap;
use std::fmt::Write;

use hardie_opt::Snapshot;

const STYLE: &str = include_str!("style.css");
const SCRIPT: &str = include_str!("script.js");

/// What the back end made of the function.
pub(crate) struct Machine {
    pub selected: String,
    /// The lasting name of the IR value in each virtual register, by the register's spelling.
    pub values: HashMap<String, u32>,
    pub allocated: String,
    pub assembly: String,
}

/// `machine` is missing if the function did not survive inlining.
pub(crate) fn write(function: &[u8], snapshots: &[Snapshot], machine: Option<&Machine>) -> String {
    let title = escape(&String::from_utf8_lossy(function));
    let mut page = format!("<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<title>{title}</title>\n");
    _ = write!(page, "<style>\n{STYLE}</style>\n<h1>{title}</h1>\n");
    page.push_str("<p>Click a value, a register or a symbol to mark it in every column. Click a heading to fold its column.</p>\n<main>\n");
    let columns: Vec<(&str, String)> = snapshots.iter().map(|snapshot| (snapshot.stage, mark_ir(snapshot))).collect();
    for run in columns.chunk_by(|first, second| first.1 == second.1) {
        let idle: Vec<&str> = run[1..].iter().map(|&(stage, _)| stage).collect();
        let note = if idle.is_empty() { String::new() } else { format!("unchanged by {}", idle.join(", ")) };
        column(&mut page, run[0].0, &note, &run[0].1);
    }
    match machine {
        Some(machine) => {
            let of_value = |word: &str| machine.values.get(word).map(|name| format!("%v{name}"));
            let virtual_register = |word: &str| word.strip_prefix("%v").map(|number| format!("%t{number}"));
            let selected = mark(&machine.selected, |word| of_value(word).or_else(|| virtual_register(word)));
            column(&mut page, "select", "%v holds that IR value, %t and %x a temporary", &selected);
            column(&mut page, "allocate", "", &mark(&machine.allocated, |_| None));
            column(&mut page, "assembly", "", &mark(&machine.assembly, |_| None));
        }
        None => {
            column(&mut page, "no code", "", "It has been inlined at every call, or merged with an equal function.")
        }
    }
    _ = write!(page, "</main>\n<script>\n{SCRIPT}</script>\n</html>\n");
    page
}

fn column(page: &mut String, stage: &str, note: &str, html: &str) {
    _ = writeln!(page, "<section><h2>{}</h2><small>{}</small><pre>{html}</pre></section>", escape(stage), escape(note));
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn mark_ir(snapshot: &Snapshot) -> String {
    mark(&snapshot.text, |word| {
        let number: usize = word.strip_prefix("%v")?.parse().ok()?;
        Some(snapshot.names.get(number).copied().flatten().map_or(format!("%step{number}"), |name| format!("%v{name}")))
    })
}

/// `text` as HTML, in which each name, as `rename` spells it, can be clicked. Quoted text and suffixes like `@PLT` cannot.
fn mark(text: &str, rename: impl Fn(&str) -> Option<String>) -> String {
    let (mut html, mut rest) = (String::new(), text);
    while let Some(start) = rest.find(['%', '@', '"']) {
        html.push_str(&escape(&rest[..start]));
        let after = &rest[start + 1..];
        let length = match rest.as_bytes()[start] {
            b'"' => after.find(['"', '\n']).map_or(after.len(), |end| end + 1),
            _ => after
                .find(|letter: char| !letter.is_ascii_alphanumeric() && !"_.$".contains(letter))
                .unwrap_or(after.len()),
        };
        let word = &rest[start..=start + length];
        rest = &after[length..];
        let is_suffix = html.ends_with(|letter: char| letter.is_alphanumeric() || letter == '>');
        if word.starts_with('"') || length == 0 || is_suffix {
            html.push_str(&escape(word));
        } else {
            let name = rename(word).unwrap_or_else(|| word.into());
            _ = write!(html, "<b data-name=\"{}\">{name}</b>", register_family(&name));
        }
    }
    html + &escape(rest)
}

/// One name for all the sizes of a machine register; any other name as it is.
fn register_family(name: &str) -> String {
    let Some(bare) = name.strip_prefix('%') else { return name.into() };
    let word = bare.strip_prefix(['r', 'e']).unwrap_or(bare);
    match word.as_bytes() {
        [letter @ b'a'..=b'd', b'x' | b'l' | b'h'] => format!("%r{}x", char::from(*letter)),
        [b's' | b'd', b'i', ..] | [b's' | b'b', b'p', ..] => format!("%r{}", &word[..2]),
        [b'0'..=b'9', ..] => format!("%r{}", word.trim_end_matches(['b', 'w', 'd'])),
        [b'x'..=b'z', b'm', b'm', ..] => format!("%x{}", &word[1..]),
        _ => name.into(),
    }
}
