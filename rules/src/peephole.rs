//! The right sides and guards of peephole rules, which rewrite IR to IR.
//!
//! The result is a term like the pattern, and may compute constants: `#(ones >> n)`. Types are inferred from the root
//! and from named values; `trunc.$x y` asks for the type of `x`. A compare may reuse a named predicate, and
//! `icmp.$p_inverse` and `icmp.$p_unsigned` derive another from it.
//!
//! Expressions have C's operators with Rust's precedence, on numbers that do not wrap at the rule's width. A constant
//! is its unsigned value. The vocabulary is closed, so that a test can prove every rule:
//!
//! | Expression | Means |
//! |---|---|
//! | `width`, `ones`, `sign` | Of the root's first operand that is not a condition; `width(x)` and so on, of `x` |
//! | `signed(c)`, `log2(e)`, `is_power_of_two(e)`, `min(a, b)`, `max(a, b)` | What they say |
//! | `is_signed(p)`, `is_equality(p)`, `holds(p, a, b)` | Of a predicate, and of two constants under it |
//! | `clear(x, e)`, `set(x, e)` | These bits of `x` are known to be zero, or one |
//! | `not_poison(x)` | It is known never to be poison. A guard may need knowledge, never its absence |
//!
//! The code calls `cx.admits(rule)`, `cx.build(node, ty)`, `cx.number(ty, i128)` and a method for each kind of knowledge.

use hardie_ir::{Opcode, Shape};

use crate::term::type_code;
use crate::{Binding, Error, Matcher, Operation, Predicate, Rule, Term, TypeTest};

/// The source of `pub fn rewrite(cx: &mut impl Rewriter, root: Value) -> Option<Value>`.
pub fn generate(rules: &[Rule]) -> Result<String, Error> {
    let matcher = Matcher {
        name: "rewrite",
        context: "impl Rewriter",
        constant: "i128",
        output: "Value",
        constants_on_right: true,
    };
    matcher.generate(rules, |index, rule| {
        let mut action = Action { rule, checks: vec![format!("cx.admits({index})")], steps: String::new() };
        let guard = rule.guard.as_deref().map(|guard| action.expression(guard)).transpose()?;
        let result = action.term(&Term::parse(&rule.result)?, Some("cx.ty(root)"))?;
        action.checks.extend(guard.map(|guard| format!("({guard})")));
        Ok(format!("if !({}) {{ return None; }}\n    {}Some({result})", action.checks.join(" && "), action.steps))
    })
}

/// One rule's code: all checks come first, so that a rule never gives up after it has built something.
struct Action<'a> {
    rule: &'a Rule,
    checks: Vec<String>,
    steps: String,
}

/// Binary operators, from the loosest to the tightest.
const LEVELS: &[&[&str]] = &[
    &["||"],
    &["&&"],
    &["==", "!=", "<", "<=", ">", ">="],
    &["|"],
    &["^"],
    &["&"],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

const KNOWLEDGE: &[&str] = &["clear", "set", "not_poison"];

impl Action<'_> {
    fn check(&mut self, condition: String) {
        if !self.checks.contains(&condition) {
            self.checks.push(condition);
        }
    }

    fn binding(&self, name: &str) -> Option<Binding> {
        let bound = self.rule.bindings().into_iter().find(|&(other, _)| other == name);
        bound.map(|(_, binding)| binding).or((name == "root").then_some(Binding::Value))
    }

    /// Rust for the `Value` called `name`.
    fn value(&self, name: &str) -> Result<String, String> {
        match self.binding(name) {
            Some(Binding::Value) => Ok(name.into()),
            Some(Binding::Constant) => Ok(format!("{name}_value")),
            _ => Err(format!("`{name}` is not a value")),
        }
    }

    /// Rust for the type of `term`, where its own text tells it.
    fn own_type(&self, term: &Term) -> Option<String> {
        let type_of = |name| Some(format!("cx.ty({})", self.value(name).ok()?));
        let Term::Operation(operation) = term else {
            return if let Term::Value(name, _) = term { type_of(name) } else { None };
        };
        match (&operation.ty, operation.opcode.shape(), operation.opcode) {
            (Some(TypeTest::Exactly(ty)), ..) => Some(type_code(*ty)),
            (Some(TypeTest::Like(name)), ..) => type_of(name),
            (_, Shape::Overflow, _) | (.., Opcode::ICmp) => Some("Type::I1".into()),
            (_, Shape::Int(_), _) => self.shared_type(&operation.operands),
            (.., Opcode::Select) => self.shared_type(&operation.operands[1..]),
            _ => None,
        }
    }

    fn shared_type(&self, terms: &[Term]) -> Option<String> {
        terms.iter().find_map(|term| self.own_type(term))
    }

    /// Adds the steps that build `term`, and returns Rust for its value.
    fn term(&mut self, term: &Term, expected: Option<&str>) -> Result<String, String> {
        let ty = self.own_type(term).or(expected.map(String::from)).ok_or("a type cannot be inferred")?;
        let code = match term {
            Term::Value(name, _) => return self.value(name),
            Term::Operation(operation) => self.operation(operation, &ty)?,
            Term::Literal(number) => {
                self.check(format!("{ty}.is_int()"));
                format!("cx.number({ty}, {number})")
            }
            Term::Constant(text, _) | Term::Computed(text) => {
                self.check(format!("is_narrow({ty})"));
                format!("cx.number({ty}, {})", self.expression(text)?)
            }
        };
        let name = format!("built{}", self.steps.len());
        self.steps += &format!("let {name} = {code};\n    ");
        Ok(name)
    }

    fn operation(&mut self, operation: &Operation, ty: &str) -> Result<String, String> {
        let shared = self.shared_type(&operation.operands);
        let mut operands = Vec::new();
        for (position, operand) in operation.operands.iter().enumerate() {
            let expected = match (operation.opcode.shape(), operation.opcode) {
                (_, Opcode::Select) if position == 0 => Some("Type::I1"),
                (Shape::Int(_), _) | (_, Opcode::Select | Opcode::Freeze) => Some(ty),
                (Shape::Cast | Shape::Overflow, _) | (_, Opcode::ICmp) => shared.as_deref(),
                _ => return Err(format!("a rule cannot build `{}`", operation.opcode.name())),
            };
            operands.push(self.term(operand, expected)?);
        }
        if matches!(operation.opcode.shape(), Shape::Int(_)) {
            self.check(format!("{ty}.is_int()"));
        }
        let operands = operands.join(", ");
        let node = match &operation.predicate {
            Some(Predicate::Int(relation)) => format!("Node::icmp(IntPredicate::{relation:?}, {operands})"),
            Some(Predicate::Named { name, .. }) => match name.split_once('_') {
                Some((name, change @ ("inverse" | "unsigned"))) => format!("Node::icmp({name}.{change}(), {operands})"),
                _ => format!("Node::icmp({name}, {operands})"),
            },
            _ => format!("Node::new(Opcode::{:?}, &[{operands}])", operation.opcode),
        };
        Ok(format!("cx.build({node}.with_flags(Flags::from_bits_retain({})), {ty})", operation.flags.bits()))
    }

    fn expression(&mut self, text: &str) -> Result<String, String> {
        let mut tokens = tokenize(text);
        tokens.reverse();
        let code = self.binary(&mut tokens, 0)?;
        tokens.pop().map_or(Ok(code), |extra| Err(format!("unexpected `{extra}`")))
    }

    /// `tokens` holds what is unread, last first.
    fn binary(&mut self, tokens: &mut Vec<&str>, level: usize) -> Result<String, String> {
        let Some(operators) = LEVELS.get(level) else { return self.primary(tokens) };
        let mut left = self.binary(tokens, level + 1)?;
        while let Some(operator) = tokens.pop_if(|token| operators.contains(token)) {
            let right = self.binary(tokens, level + 1)?;
            left = match operator {
                "<<" => format!("shift_left({left}, {right})"),
                ">>" => format!("shift_right({left}, {right})"),
                "*" => format!("i128::checked_mul({left}, {right})?"),
                "/" => format!("i128::checked_div({left}, {right})?"),
                "%" => format!("i128::checked_rem({left}, {right})?"),
                _ => format!("({left} {operator} {right})"),
            };
        }
        Ok(left)
    }

    fn primary(&mut self, tokens: &mut Vec<&str>) -> Result<String, String> {
        let token = tokens.pop().ok_or("an expression ends early")?;
        match token {
            "!" if tokens.last().is_some_and(|next| KNOWLEDGE.contains(next) || *next == "(") => {
                Err("`!` applies only to a test of constants".into())
            }
            "-" | "!" => Ok(format!("({token}{})", self.primary(tokens)?)),
            "~" => Ok(format!("(!{})", self.primary(tokens)?)),
            "(" => {
                let inner = self.binary(tokens, 0)?;
                tokens.pop_if(|next| *next == ")").map(|_| inner).ok_or("expected `)`".into())
            }
            _ if token.parse::<u32>().is_ok() => Ok(format!("{token}i128")),
            _ if self.binding(token).is_some() => Ok(token.into()),
            _ => {
                let mut arguments = Vec::new();
                if tokens.pop_if(|next| *next == "(").is_some() {
                    while tokens.pop_if(|next| *next == ")").is_none() {
                        arguments.push(self.binary(tokens, 0)?);
                        tokens.pop_if(|next| *next == ",");
                    }
                }
                self.call(token, &arguments)
            }
        }
    }

    fn call(&mut self, function: &str, arguments: &[String]) -> Result<String, String> {
        Ok(match (function, arguments) {
            ("width" | "ones" | "sign", [] | [_]) => {
                let position = matches!(&self.rule.pattern, Term::Operation(root) if root.opcode == Opcode::Select);
                let first = format!("cx.node(root).operands()[{}]", usize::from(position));
                let ty = format!("cx.ty({})", arguments.first().map_or(Ok(first), |name| self.value(name))?);
                self.check(if function == "width" { format!("{ty}.is_int()") } else { format!("is_narrow({ty})") });
                format!("{function}({ty})")
            }
            ("signed", [name]) => format!("signed({name}, cx.ty({}))", self.value(name)?),
            ("holds", [relation, left, right]) => {
                format!("holds({relation}, {left}, {right}, cx.ty({}))", self.value(left)?)
            }
            ("is_signed" | "is_equality", [relation]) => format!("{relation}.{function}()"),
            ("log2" | "is_power_of_two", [number]) => format!("{function}({number})"),
            ("min" | "max", [left, right]) => format!("i128::{function}({left}, {right})"),
            _ if KNOWLEDGE.contains(&function) => format!("cx.{function}({})", arguments.join(", ")),
            _ => return Err(format!("`{function}` with {} arguments is not in the vocabulary", arguments.len())),
        })
    }
}

fn tokenize(text: &str) -> Vec<&str> {
    let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let mut tokens = Vec::new();
    let mut rest = text.trim();
    while let Some(first) = rest.chars().next() {
        let operator = LEVELS.concat().into_iter().filter(|operator| rest.starts_with(operator)).map(str::len).max();
        let word = rest.find(|letter| !is_word(letter)).unwrap_or(rest.len());
        let (token, tail) = rest.split_at(operator.unwrap_or(word.max(first.len_utf8())));
        tokens.push(token);
        rest = tail.trim_start();
    }
    tokens
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guards_keep_to_the_vocabulary() {
        for (guard, cause) in [
            ("lucky(x)", "`lucky` with 1 arguments is not in the vocabulary"),
            ("!not_poison(x)", "`!` applies only to a test of constants"),
            ("n <", "an expression ends early"),
        ] {
            let rules = crate::parse("f", &format!("r: add x, #n => x if {guard}")).unwrap();
            assert_eq!(generate(&rules).unwrap_err().to_string(), format!("f:1: in `r`: {cause}"));
        }
    }
}
