//! Macros, repetition and conditions. Each takes statements from the queue and puts others back, so nothing recurses.

use std::rc::Rc;

use hardie_ir::Error;
use hardie_ir::assembly::{in_symbol, quoted_length, statements};
use hashbrown::HashMap;

use super::{Cursor, Definition, Parser, Result};

/// The most text that the expansions of one program may handle. Each statement counts for a few bytes more.
const EXPANSION_LIMIT: usize = 1 << 25;
const STATEMENT_COST: usize = 8;

struct Macro {
    /// Each with its default.
    parameters: Vec<(String, String)>,
    /// The parameters that must be given.
    required: Vec<String>,
    /// Whether the last parameter takes all remaining arguments.
    is_variadic: bool,
    body: Vec<String>,
}

#[derive(Default)]
pub struct Macros {
    /// The statements to come, the next one last.
    pending: Vec<String>,
    defined: HashMap<String, Rc<Macro>>,
    invocations: usize,
    expanded: usize,
}

/// The directive of a statement, and its arguments.
fn split(statement: &str) -> (String, Cursor<'_>) {
    let mut cursor = Cursor::new(statement);
    while cursor.label().is_some() {}
    (cursor.word().to_ascii_lowercase(), cursor)
}

impl Macros {
    /// Makes `statements` the next ones.
    pub fn queue(&mut self, statements: Vec<String>) {
        self.pending.extend(statements.into_iter().rev());
    }

    pub fn next(&mut self) -> Option<String> {
        self.pending.pop()
    }

    pub fn has(&self, name: &str) -> bool {
        self.defined.contains_key(name)
    }

    fn spend(&mut self, bytes: usize) -> Result<()> {
        self.expanded += bytes + STATEMENT_COST;
        if self.expanded > EXPANSION_LIMIT {
            Err(Error::unsupported("an expansion to more than 32 MiB of text"))
        } else {
            Ok(())
        }
    }

    /// Takes the statements up to the first one that `stops` outside nested blocks, and that one.
    fn block(&mut self, opens: fn(&str) -> bool, end: &str, stops: fn(&str) -> bool) -> Result<(Vec<String>, String)> {
        let (mut body, mut depth) = (Vec::new(), 0usize);
        while let Some(statement) = self.next() {
            self.spend(statement.len())?;
            let directive = split(&statement).0;
            if depth == 0 && (directive == end || stops(&directive)) {
                let mut cursor = Cursor::new(&statement);
                body.extend(std::iter::from_fn(|| cursor.label()).map(|label| format!("{label}:")));
                return Ok((body, statement));
            }
            depth = depth + usize::from(opens(&directive)) - usize::from(directive == end);
            body.push(statement);
        }
        Err(Error::new(format!("`{end}` is missing")))
    }

    fn repeated_block(&mut self) -> Result<Vec<String>> {
        Ok(self.block(|name| matches!(name, ".rept" | ".rep" | ".irp" | ".irpc"), ".endr", |_| false)?.0)
    }

    /// Appends `body` to `out`, with the value of each parameter for its name after a backslash.
    fn expand(&mut self, body: &[String], values: &HashMap<&str, &str>, out: &mut Vec<String>) -> Result<()> {
        self.spend(0)?;
        for statement in body {
            let (mut text, mut rest) = (String::new(), statement.as_str());
            self.spend(statement.len())?;
            while let Some((plain, escape)) = rest.split_once('\\').filter(|_| !values.is_empty()) {
                let length = if escape.starts_with('@') {
                    1
                } else {
                    escape.find(|next| !in_symbol(next)).unwrap_or(escape.len())
                };
                let (value, length) = match values.get(&escape[..length]) {
                    Some(value) => (*value, length),
                    None if escape.starts_with("()") => ("", 2),
                    None => ("\\", 0),
                };
                self.spend(value.len())?;
                text.extend([plain, value]);
                rest = &escape[length..];
            }
            out.extend(statements(&(text + rest)));
        }
        Ok(())
    }

    fn define(&mut self, cursor: &mut Cursor) -> Result<()> {
        let (name, mut parameters, mut is_variadic) = (cursor.name()?, Vec::new(), false);
        let mut required = Vec::new();
        while cursor.eat(",") || !cursor.is_done() {
            let (parameter, qualifier) = (cursor.name()?, cursor.eat(":").then(|| cursor.word()));
            let default = if cursor.eat("=") { argument(cursor) } else { "" };
            match qualifier {
                None | Some("vararg") => {}
                Some("req") => required.push(parameter.clone()),
                Some(other) => return Err(Error::unsupported(format_args!("the qualifier `{other}`"))),
            }
            is_variadic = qualifier == Some("vararg");
            parameters.push((parameter, if qualifier == Some("req") { "" } else { default }.into()));
        }
        let body = self.block(|name| name == ".macro", ".endm", |name| name == ".endmacro")?.0;
        match self.defined.insert(name, Rc::new(Macro { parameters, required, is_variadic, body })) {
            Some(_) => Err(Error::new("the macro is defined twice")),
            None => Ok(()),
        }
    }

    pub fn invoke(&mut self, name: &str, arguments: &str) -> Result<()> {
        let (this, number) = (Rc::clone(&self.defined[name]), self.invocations.to_string());
        self.invocations += 1;
        self.spend(STATEMENT_COST * this.parameters.len())?;
        let mut values: HashMap<&str, &str> =
            this.parameters.iter().map(|(name, default)| (&**name, &**default)).collect();
        let (mut cursor, mut positional) = (Cursor::new(arguments), this.parameters.iter());
        while !cursor.is_done() {
            let named = cursor
                .attempt(|cursor| Some(cursor.word()).filter(|word| values.contains_key(word) && cursor.eat("=")));
            let parameter = named.or_else(|| positional.next().map(|parameter| &*parameter.0));
            let parameter = parameter.ok_or_else(|| Error::new("the macro has fewer parameters"))?;
            let takes_rest = this.is_variadic && named.is_none() && positional.len() == 0;
            let value = if takes_rest { cursor.take_rest() } else { argument(&mut cursor) };
            if !value.is_empty() {
                values.insert(parameter, value);
            }
            cursor.eat(",");
        }
        if let Some(missing) = this.required.iter().find(|name| values[name.as_str()].is_empty()) {
            return Err(Error::new(format!("the macro needs a value for `{missing}`")));
        }
        values.insert("@", &number);
        let mut expansion = Vec::new();
        self.expand(&this.body, &values, &mut expansion).map(|()| self.queue(expansion))
    }

    fn iterate(&mut self, by_character: bool, cursor: &mut Cursor) -> Result<()> {
        let (parameter, mut values) = (cursor.name()?, Vec::new());
        cursor.eat(",");
        while !cursor.is_done() || values.is_empty() {
            values.push(argument(cursor));
            cursor.eat(",");
        }
        if by_character {
            values = values.iter().flat_map(|value| value.matches(|_| true)).collect();
        }
        let (body, mut expansion) = (self.repeated_block()?, Vec::new());
        for value in values {
            self.expand(&body, &HashMap::from_iter([(&*parameter, value)]), &mut expansion)?;
        }
        self.queue(expansion);
        Ok(())
    }
}

/// One argument of a macro. It ends at a comma, or at a space that is not next to an operator, outside brackets.
fn argument<'a>(cursor: &mut Cursor<'a>) -> &'a str {
    if cursor.rest.starts_with('"') {
        let quoted = &cursor.take(quoted_length(cursor.rest))[1..];
        return quoted.strip_suffix('"').unwrap_or(quoted);
    }
    let is_operator = |character: char| "+-*/<>|&^".contains(character);
    let (mut depth, mut last, mut is_after_space) = (0usize, '+', false);
    let end = cursor.rest.find(|next: char| {
        let is_new = is_after_space && !next.is_whitespace() && !is_operator(next) && !is_operator(last);
        let ends = depth == 0 && (next == ',' || is_new);
        depth = (depth + usize::from("([".contains(next))).saturating_sub(")]".contains(next).into());
        is_after_space = next.is_whitespace();
        last = if is_after_space { last } else { next };
        ends
    });
    cursor.take(end.unwrap_or(cursor.rest.len())).trim_end()
}

impl Parser {
    /// Runs the directive `name` if it is about macros, repetition or conditions.
    pub(super) fn macro_directive(&mut self, name: &str, cursor: &mut Cursor) -> Result<bool> {
        match name {
            ".macro" => self.macros.define(cursor)?,
            ".purgem" => _ = self.macros.defined.remove(&cursor.name()?),
            ".irp" | ".irpc" => self.macros.iterate(name == ".irpc", cursor)?,
            ".rept" | ".rep" => {
                let (count, body, mut expansion) = (self.constant(cursor)?, self.macros.repeated_block()?, Vec::new());
                (0..count).try_for_each(|_| self.macros.expand(&body, &HashMap::new(), &mut expansion))?;
                self.macros.queue(expansion);
            }
            _ if name.starts_with(".if") => {
                let holds = self.condition(name, cursor)?;
                self.choose(holds)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn condition(&mut self, name: &str, cursor: &mut Cursor) -> Result<bool> {
        Ok(match name {
            ".if" | ".ifne" => self.constant(cursor)? != 0,
            ".ifeq" => self.constant(cursor)? == 0,
            ".ifgt" => self.constant(cursor)? > 0,
            ".ifge" => self.constant(cursor)? >= 0,
            ".iflt" => self.constant(cursor)? < 0,
            ".ifle" => self.constant(cursor)? <= 0,
            ".ifb" | ".ifnb" => cursor.take_rest().is_empty() == (name == ".ifb"),
            ".ifc" | ".ifnc" => {
                let (left, right) = cursor.take_rest().split_once(',').ok_or_else(|| cursor.expected("`,`"))?;
                (left.trim() == right.trim()) == (name == ".ifc")
            }
            ".ifdef" | ".ifndef" => {
                let symbol = self.symbol(&cursor.name()?);
                self.program.symbols[symbol].is_guarded = true;
                matches!(self.program.symbols[symbol].definition, Definition::Elsewhere) == (name == ".ifndef")
            }
            _ => return Err(Error::unsupported(format_args!("the directive `{name}`"))),
        })
    }

    /// Takes all branches up to `.endif`, and queues the first whose condition holds.
    fn choose(&mut self, mut holds: bool) -> Result<()> {
        let mut chosen = None;
        loop {
            let (body, last) =
                self.macros.block(|name| name.starts_with(".if"), ".endif", |name| name.starts_with(".else"))?;
            chosen = chosen.or(holds.then_some(body));
            holds = match split(&last) {
                (directive, _) if directive == ".endif" => break,
                (directive, mut cursor) => {
                    chosen.is_none() && (directive == ".else" || self.constant(&mut cursor)? != 0)
                }
            };
        }
        self.macros.queue(chosen.unwrap_or_default());
        Ok(())
    }
}
