//! Splits rule files into rules.

use std::fmt;
use std::path::Path;

use crate::{Binding, Term};

/// A fault in a rule file, with its place.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(String);

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

/// Plain text, because a build script's `main` reports its error this way.
impl fmt::Debug for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// `name: pattern => result if guard`, after its groups are expanded.
#[derive(Clone, Debug)]
pub struct Rule {
    /// Shared by the rules of one line.
    pub name: String,
    /// The file and line.
    pub place: String,
    /// The left side: a [`Term::Operation`].
    pub pattern: Term,
    /// The right side.
    pub result: String,
    /// The condition.
    pub guard: Option<String>,
}

impl Rule {
    /// The names that the left side binds, each once.
    pub fn bindings(&self) -> Vec<(&str, Binding)> {
        let mut names = self.pattern.names();
        names.sort_by_key(|&(name, _)| name);
        names.dedup();
        names
    }

    fn parse(line: &str, place: &str) -> Result<Rule, String> {
        let (name, rest) = line.split_once(": ").ok_or("expected `name: ` before the pattern")?;
        let (left, right) = rest.split_once("=>").ok_or("expected `=>`")?;
        let (result, guard) = right.split_once(" if ").map_or((right, None), |(result, guard)| (result, Some(guard)));
        let pattern = Term::parse(left)?;
        if !matches!(pattern, Term::Operation(_)) {
            return Err("the left side must be an operation".into());
        }
        let (result, guard) = (result.trim().into(), guard.map(|guard| guard.trim().into()));
        let rule = Rule { name: name.trim().into(), place: place.into(), pattern, result, guard };
        match rule.bindings().windows(2).find(|pair| pair[0].0 == pair[1].0) {
            Some(pair) => Err(format!("`{}` names two kinds of thing", pair[0].0)),
            None => Ok(rule),
        }
    }

    pub(crate) fn error(&self, message: &str) -> Error {
        Error(format!("{}: in `{}`: {message}", self.place, self.name))
    }
}

/// Reads the rules in `text`. Errors name `file`.
pub fn parse(file: &str, text: &str) -> Result<Vec<Rule>, Error> {
    let mut rules = Vec::new();
    for (index, line) in text.lines().enumerate() {
        let line = line.split("//").next().unwrap_or_default().trim();
        if line.is_empty() {
            continue;
        }
        let place = format!("{file}:{}", index + 1);
        let located = |message| Error(format!("{place}: {message}"));
        for line in expand(line).map_err(located)? {
            rules.push(Rule::parse(&line, &place).map_err(located)?);
        }
    }
    Ok(rules)
}

/// Reads every `*.rules` file of `directory`, in the order of their names.
pub fn read_directory(directory: impl AsRef<Path>) -> Result<Vec<Rule>, Error> {
    let directory = directory.as_ref();
    let unreadable = |error: std::io::Error| Error(format!("{}: {error}", directory.display()));
    let entries = std::fs::read_dir(directory).map_err(unreadable)?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, _>>().map_err(unreadable)?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "rules"));
    paths.sort();
    let mut rules = Vec::new();
    for path in paths {
        rules.extend(parse(&path.display().to_string(), &std::fs::read_to_string(&path).map_err(unreadable)?)?);
    }
    Ok(rules)
}

/// One line for each position of the groups `{a,b}`. A brace before a space opens no group.
fn expand(line: &str) -> Result<Vec<String>, String> {
    let mut parts = line.split('{');
    let mut lines = vec![parts.next().unwrap_or_default().to_string()];
    for part in parts {
        let Some((group, rest)) = part.split_once('}').filter(|_| !part.starts_with(' ')) else {
            lines.iter_mut().for_each(|line| line.extend(["{", part]));
            continue;
        };
        let choices: Vec<&str> = group.split(',').collect();
        if lines.len() == 1 {
            lines.resize(choices.len(), lines[0].clone());
        }
        if lines.len() != choices.len() {
            return Err(format!("`{{{group}}}` differs in length from an earlier group"));
        }
        lines.iter_mut().zip(choices).for_each(|(line, choice)| line.extend([choice, rest]));
    }
    Ok(lines)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_expand_in_step() {
        let rules = parse("f", "// note\nunit: {add,mul} x, {0,1} => Pair { x, y } if {a,b}\n").unwrap();
        assert_eq!(rules.len(), 2);
        assert_eq!(rules[1].pattern, Term::parse("mul x, 1").unwrap());
        assert_eq!((rules[1].result.as_str(), rules[1].guard.as_deref()), ("Pair { x, y }", Some("b")));
    }

    #[test]
    fn errors_give_line_and_cause() {
        for (text, cause) in [
            ("a: plus x, y => x", "unknown opcode `plus`"),
            ("a: add.exact x, y => x", "`add` has no modifier `exact`"),
            ("a: add x => x", "expected `,` before ``"),
            ("a: add x, #x => x", "`x` names two kinds of thing"),
            ("a: add x:i0, y => x", "unknown type `i0`"),
            ("a: {add,or} x, y => {x,y,z}", "`{x,y,z}` differs in length from an earlier group"),
        ] {
            assert_eq!(parse("f", &format!("\n{text}")).unwrap_err().to_string(), format!("f:2: {cause}"));
        }
    }
}
