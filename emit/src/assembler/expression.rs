//! Expressions, which are folded as they are read.

use hardie_ir::Error;

use super::{Cursor, Definition, Parser, Result, Symbol};
use crate::relocation::Kind;

const DEPTH_LIMIT: u32 = 64;

/// The binary operators, the longer spellings first. Each has GNU's precedence, and the one that it has in an operand of
/// Intel's syntax, where LLVM follows C. 0 means that it is none there.
#[rustfmt::skip]
const OPERATORS: [(&str, [u8; 2]); 19] = [
    ("||", [1, 0]), ("&&", [2, 0]), ("==", [3, 0]), ("!=", [3, 0]), ("<>", [3, 0]), ("<=", [3, 0]), (">=", [3, 0]),
    ("<<", [6, 4]), (">>", [6, 4]), ("<", [3, 0]), (">", [3, 0]), ("+", [4, 5]), ("-", [4, 5]), ("|", [5, 1]),
    ("&", [5, 3]), ("^", [5, 2]), ("*", [6, 6]), ("/", [6, 6]), ("%", [6, 6]),
];
/// The precedence of all operators.
pub const ANY: u8 = 1;
/// In an operand of Intel's syntax, that of those that bind tighter than a sum.
pub const TERM: u8 = 6;

const MODIFIERS: [(&str, Kind); 7] = [
    ("plt", Kind::Call),
    ("gotpcrel", Kind::Got),
    ("gottpoff", Kind::GotThreadOffset),
    ("tpoff", Kind::ThreadOffset),
    ("dtpoff", Kind::ModuleOffset),
    ("tlsgd", Kind::GeneralDynamic),
    ("tlsld", Kind::LocalDynamic),
];

/// `plus - minus + number`.
#[derive(Clone, Copy, Debug)]
pub struct Value<S = Symbol> {
    pub plus: Option<S>,
    pub minus: Option<S>,
    pub number: i64,
    /// What follows the `@` of `plus`.
    pub modifier: Option<Kind>,
}

impl<S: Copy> Value<S> {
    pub fn number(number: i64) -> Self {
        Value { plus: None, minus: None, number, modifier: None }
    }

    pub fn symbol(symbol: S) -> Self {
        Value { plus: Some(symbol), ..Self::number(0) }
    }

    pub fn constant(self) -> Option<i64> {
        (self.plus.is_none() && self.minus.is_none()).then_some(self.number)
    }

    pub fn sum(self, other: Self, subtracts: bool) -> Result<Self> {
        let Value { plus, minus, number, modifier } = other;
        let (plus, minus, number) =
            if subtracts { (minus, plus, number.wrapping_neg()) } else { (plus, minus, number) };
        if self.plus.and(plus).or(self.minus.and(minus)).is_some() || (subtracts && modifier.is_some()) {
            return Err(Error::unsupported("an expression with more symbols than one difference"));
        }
        let number = self.number.wrapping_add(number);
        Ok(Value {
            plus: self.plus.or(plus),
            minus: self.minus.or(minus),
            number,
            modifier: self.modifier.or(modifier),
        })
    }
}

impl Parser {
    pub(super) fn expression(&mut self, cursor: &mut Cursor) -> Result<Value> {
        self.operations(cursor, ANY, 0)
    }

    /// An expression that must be known already.
    pub(super) fn constant(&mut self, cursor: &mut Cursor) -> Result<i64> {
        self.expression(cursor)?.constant().ok_or_else(not_known)
    }

    /// An expression whose outermost operators have at least the precedence `least`.
    pub(super) fn operations(&mut self, cursor: &mut Cursor, least: u8, depth: u32) -> Result<Value> {
        let first = self.primary(cursor, depth)?;
        self.operations_on(first, cursor, least, depth)
    }

    /// The rest of such an expression.
    pub(super) fn operations_on(
        &mut self,
        mut left: Value,
        cursor: &mut Cursor,
        least: u8,
        depth: u32,
    ) -> Result<Value> {
        loop {
            let found = OPERATORS.iter().find(|(spelling, _)| cursor.rest.starts_with(spelling));
            let found =
                found.map(|&(operator, precedences)| (operator, precedences[usize::from(self.in_intel_operand)]));
            let Some((operator, precedence)) = found.filter(|(_, precedence)| *precedence >= least) else {
                return Ok(left);
            };
            cursor.eat(operator);
            let right = self.operations(cursor, precedence + 1, depth)?;
            left = match (operator, left.constant().zip(right.constant())) {
                ("+" | "-", _) => self.fold_difference(left.sum(right, operator == "-")?),
                (">>", Some((left, right))) if self.in_intel_operand => {
                    Value::number(left.unbounded_shr(u32::try_from(right).unwrap_or(u32::MAX)))
                }
                (_, Some((left, right))) => Value::number(apply(operator, left, right)?),
                _ => return Err(not_known()),
            };
        }
    }

    /// The distance between two places is known early if nothing between them can change its size.
    pub(super) fn fold_difference(&self, value: Value) -> Value {
        let places = [value.plus, value.minus].map(|symbol| Some(self.program.symbols[symbol?].definition));
        match places {
            [Some(Definition::Place(piece, end)), Some(Definition::Place(other, start))]
                if piece == other && end.gaps == start.gaps && value.modifier.is_none() =>
            {
                Value::number(value.number.wrapping_add(i64::from(end.fixed) - i64::from(start.fixed)))
            }
            _ => value,
        }
    }

    pub(super) fn primary(&mut self, cursor: &mut Cursor, depth: u32) -> Result<Value> {
        if depth > DEPTH_LIMIT {
            return Err(Error::unsupported("so deep an expression"));
        }
        match cursor.rest.chars().next() {
            Some('(') => {
                cursor.take(1);
                let inner = self.operations(cursor, ANY, depth + 1)?;
                cursor.expect(")").map(|()| inner)
            }
            Some(sign @ ('+' | '-' | '~' | '!')) => {
                cursor.take(1);
                let operand = self.primary(cursor, depth + 1)?;
                match (sign, operand.constant()) {
                    ('+' | '-', _) => Value::number(0).sum(operand, sign == '-'),
                    (_, Some(number)) => Ok(Value::number(if sign == '~' { !number } else { (number == 0).into() })),
                    _ => Err(not_known()),
                }
            }
            Some('\'') => cursor.character().map(|byte| Value::number(byte.into())),
            Some('0'..='9') => self.number_or_label(cursor.word()),
            _ => self.reference(cursor),
        }
    }

    fn reference(&mut self, cursor: &mut Cursor) -> Result<Value> {
        let name = cursor.name().map_err(|_| cursor.expected("an expression"))?;
        let symbol = if name == "." || (self.intel && name == "$") { self.mark() } else { self.symbol(&name) };
        if cursor.eat("@") {
            let word = cursor.word();
            let known = MODIFIERS.iter().find(|(name, _)| word.eq_ignore_ascii_case(name));
            let (_, kind) = known.ok_or_else(|| Error::unsupported(format_args!("`@{word}`")))?;
            return Ok(Value { modifier: Some(*kind), ..self.mention(symbol) });
        }
        Ok(match self.program.symbols[symbol].definition {
            Definition::Value(value) if value.plus.is_none() || value.minus.is_some() => self.fold_difference(value),
            // The linker may put another definition in the place of an exported one.
            Definition::Value(value) if self.program.symbols[symbol].linkage.is_none() => value,
            _ => self.mention(symbol),
        })
    }

    fn mention(&mut self, symbol: Symbol) -> Value {
        self.program.symbols[symbol].is_mentioned = true;
        Value::symbol(symbol)
    }

    fn number_or_label(&mut self, word: &str) -> Result<Value> {
        let label = |direction| word.strip_suffix(direction).and_then(|digits| digits.parse::<u64>().ok());
        if let Some(number) = label('f') {
            return Ok(Value::symbol(self.forward_numbered(number)));
        } else if let Some(number) = label('b') {
            let last = self.numbered.get(&number).and_then(|known| known[0]);
            return last.map(Value::symbol).ok_or_else(|| Error::new(format!("no label `{number}` comes before")));
        }
        let number = integer(word, self.intel).and_then(|number| u64::try_from(number).ok());
        number
            .map(|number| Value::number(number as i64))
            .ok_or_else(|| Error::new(format!("`{word}` is no number of 64 bits")))
    }
}

pub fn integer(word: &str, intel: bool) -> Option<u128> {
    let word = word.to_ascii_lowercase();
    let word = word.trim_end_matches(['u', 'l']);
    let (digits, radix) = match word.as_bytes() {
        [.., b'h'] if intel => (&word[..word.len() - 1], 16),
        [b'0', b'x', ..] => (&word[2..], 16),
        [b'0', b'b', ..] => (&word[2..], 2),
        [b'0', ..] => (word, 8),
        _ => (word, 10),
    };
    u128::from_str_radix(digits, radix).ok()
}

fn not_known() -> Error {
    Error::new("the expression must be a number that is known at this point")
}

fn apply(operator: &str, left: i64, right: i64) -> Result<i64> {
    let shift = u32::try_from(right).unwrap_or(u32::MAX);
    let truth = |holds: bool| -i64::from(holds);
    Ok(match operator {
        "/" | "%" if right == 0 => return Err(Error::new("division by zero")),
        "/" => left.wrapping_div(right),
        "%" => left.wrapping_rem(right),
        "*" => left.wrapping_mul(right),
        "<<" => left.unbounded_shl(shift),
        ">>" => (left as u64).unbounded_shr(shift) as i64,
        "|" => left | right,
        "&" => left & right,
        "^" => left ^ right,
        "||" => (left != 0 || right != 0).into(),
        "&&" => (left != 0 && right != 0).into(),
        "==" => truth(left == right),
        "<" => truth(left < right),
        ">" => truth(left > right),
        "<=" => truth(left <= right),
        ">=" => truth(left >= right),
        _ => truth(left != right),
    })
}

/// Whether `number` is a signed or an unsigned number of `bytes` bytes.
pub fn fits(number: i64, bytes: u8) -> bool {
    bytes >= 8 || (-(1 << (8 * bytes - 1))..1 << (8 * bytes)).contains(&number)
}
