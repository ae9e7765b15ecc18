//! Trees of operations, as rules spell them.

use hardie_ir::{Flags, FloatPredicate, IntPredicate, Opcode, Shape, Type};

/// One side of a rule, or a part of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Term {
    /// `x` or `x:i32`. The name `_` binds nothing.
    Value(String, Option<TypeTest>),
    /// `#n` or `#n:i32`.
    Constant(String, Option<TypeTest>),
    /// `-1`.
    Literal(i64),
    /// `#(expression)`, on the right side only.
    Computed(String),
    /// `add x, y`.
    Operation(Operation),
}

/// An opcode with its modifiers and operands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operation {
    /// What it computes.
    pub opcode: Opcode,
    /// The name before `@`.
    pub name: Option<String>,
    /// The flags that it has, at least.
    pub flags: Flags,
    /// Of a compare.
    pub predicate: Option<Predicate>,
    /// Its result's type.
    pub ty: Option<TypeTest>,
    /// It has a single use.
    pub once: bool,
    /// It is neither volatile nor atomic.
    pub plain: bool,
    /// All its operands.
    pub operands: Vec<Term>,
}

/// The relation of a compare.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Predicate {
    /// Of `icmp`.
    Int(IntPredicate),
    /// Of `fcmp`.
    Float(FloatPredicate),
    /// `$name`: any relation. It is `swapped` in a variant whose operands are.
    #[allow(missing_docs)]
    Named { name: String, swapped: bool },
}

/// A constraint on a type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TypeTest {
    /// This scalar type.
    Exactly(Type),
    /// `int`, `float` or `vector`.
    Class(&'static str),
    /// `$x`: the type of `x`, on the right side only.
    Like(String),
}

/// What a name on the left side stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    /// A `Value`.
    Value,
    /// What the context's `constant` gives. Its `Value` is named `NAME_value`.
    Constant,
    /// An `IntPredicate`.
    IntPredicate,
    /// A `FloatPredicate`.
    FloatPredicate,
}

const FLAG_NAMES: &[(&str, Flags)] = &[
    ("nuw", Flags::NUW),
    ("nsw", Flags::NSW),
    ("exact", Flags::EXACT),
    ("disjoint", Flags::DISJOINT),
    ("nneg", Flags::NON_NEGATIVE),
    ("samesign", Flags::SAME_SIGN),
    ("nonzero", Flags::NON_ZERO),
    ("inbounds", Flags::INBOUNDS),
    ("nnan", Flags::NO_NANS),
    ("ninf", Flags::NO_INFINITIES),
    ("nsz", Flags::NO_SIGNED_ZEROS),
    ("arcp", Flags::RECIPROCAL),
    ("contract", Flags::CONTRACT),
    ("reassoc", Flags::REASSOCIATE),
];

impl TypeTest {
    fn from_name(name: &str) -> Option<Self> {
        if let Some(class) = ["int", "float", "vector"].into_iter().find(|&class| class == name) {
            return Some(Self::Class(class));
        }
        let ty = match name {
            "ptr" => Type::PTR,
            "f32" => Type::F32,
            "f64" => Type::F64,
            "f80" => Type::F80,
            "f128" => Type::F128,
            _ => Type::int(name.strip_prefix('i')?.parse().ok().filter(|bits| (1..=128).contains(bits))?),
        };
        Some(Self::Exactly(ty))
    }
}

/// Rust for a scalar type that rules can name.
pub(crate) fn type_code(ty: Type) -> String {
    match ty {
        Type::PTR => "Type::PTR".into(),
        _ if ty.is_int() => format!("Type::int({})", ty.bits()),
        _ => format!("Type::F{}", ty.bits()),
    }
}

impl Operation {
    fn new(head: &str) -> Result<Self, String> {
        let mut parts = head.split('.');
        let name = parts.next().unwrap_or_default();
        let named = |opcode: &&Opcode| format!("{opcode:?}").to_lowercase() == name;
        let &opcode = Opcode::ALL.iter().find(named).ok_or_else(|| format!("unknown opcode `{name}`"))?;
        let (flags, operands) = (Flags::empty(), Vec::new());
        let mut operation =
            Self { opcode, name: None, flags, predicate: None, ty: None, once: false, plain: false, operands };
        for modifier in parts {
            operation.modify(modifier).ok_or_else(|| format!("`{name}` has no modifier `{modifier}`"))?;
        }
        Ok(operation)
    }

    fn modify(&mut self, modifier: &str) -> Option<()> {
        let compares = matches!(self.opcode, Opcode::ICmp | Opcode::FCmp);
        let relation = match self.opcode {
            Opcode::ICmp => IntPredicate::from_name(modifier.as_bytes()).map(Predicate::Int),
            Opcode::FCmp => FloatPredicate::from_name(modifier.as_bytes()).map(Predicate::Float),
            _ => None,
        };
        match (modifier, modifier.strip_prefix('$')) {
            _ if relation.is_some() => self.predicate = relation,
            ("once", _) => self.once = true,
            ("plain", _) if matches!(self.opcode, Opcode::Load | Opcode::Store) => self.plain = true,
            (_, Some(name)) if compares => {
                self.predicate = Some(Predicate::Named { name: name.into(), swapped: false })
            }
            (_, Some(name)) => self.ty = Some(TypeTest::Like(name.into())),
            _ => match FLAG_NAMES.iter().find(|(name, _)| *name == modifier) {
                Some(&(_, flag)) => self.flags |= self.opcode.allowed_flags().contains(flag).then_some(flag)?,
                None => self.ty = Some(TypeTest::from_name(modifier)?),
            },
        }
        Some(())
    }

    fn arity(&self) -> Result<usize, String> {
        match self.opcode.shape() {
            Shape::Leaf => Ok(0),
            Shape::Cast => Ok(1),
            Shape::Overflow => Ok(2),
            Shape::Int(count) | Shape::Float(count) | Shape::Fixed(count) => Ok(count.into()),
            Shape::List => Err(format!("rules cannot match the operand list of `{}`", self.opcode.name())),
        }
    }

    /// The same operation with its two operands swapped, if that means the same.
    pub(crate) fn commuted(&self) -> Option<Self> {
        let mut swapped = self.clone();
        match &mut swapped.predicate {
            Some(Predicate::Int(relation)) => *relation = relation.swapped(),
            Some(Predicate::Float(relation)) => *relation = relation.swapped(),
            Some(Predicate::Named { swapped, .. }) => *swapped = !*swapped,
            None if self.opcode.commutes() => {}
            None => return None,
        }
        swapped.operands.swap(0, 1);
        Some(swapped)
    }
}

impl Term {
    /// Reads a whole term, whose outermost operation needs no parentheses.
    pub fn parse(text: &str) -> Result<Term, String> {
        let mut cursor = Cursor(text);
        let mut ahead = Cursor(text);
        let is_operation = !ahead.word().is_empty() && !ahead.at_end() && !ahead.eat(':');
        let term = if is_operation { Term::Operation(cursor.operation()?) } else { cursor.operand()? };
        if cursor.at_end() { Ok(term) } else { Err(format!("unexpected `{}`", cursor.0.trim())) }
    }

    /// Whether it is a constant in any spelling.
    pub fn is_constant(&self) -> bool {
        matches!(self, Term::Constant(..) | Term::Literal(_) | Term::Computed(_))
    }

    /// Every occurrence of a name, from left to right.
    pub fn names(&self) -> Vec<(&str, Binding)> {
        match self {
            Term::Value(name, _) if name != "_" => vec![(name, Binding::Value)],
            Term::Constant(name, _) if name != "_" => vec![(name, Binding::Constant)],
            Term::Operation(operation) => {
                let mut names: Vec<_> = operation.name.iter().map(|name| (name.as_str(), Binding::Value)).collect();
                if let Some(Predicate::Named { name, .. }) = &operation.predicate {
                    let is_int = operation.opcode == Opcode::ICmp;
                    names.push((name, if is_int { Binding::IntPredicate } else { Binding::FloatPredicate }));
                }
                names.extend(operation.operands.iter().flat_map(Term::names));
                names
            }
            _ => Vec::new(),
        }
    }
}

/// The text that is still unread.
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn at_end(&self) -> bool {
        self.0.trim().is_empty()
    }

    fn eat(&mut self, symbol: char) -> bool {
        self.0.trim_start().strip_prefix(symbol).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, symbol: char) -> Result<(), String> {
        if self.eat(symbol) { Ok(()) } else { Err(format!("expected `{symbol}` before `{}`", self.0.trim())) }
    }

    fn word(&mut self) -> &'a str {
        let text = self.0.trim_start();
        let end = text.find(|letter: char| !letter.is_ascii_alphanumeric() && !"_.$-".contains(letter));
        let (word, rest) = text.split_at(end.unwrap_or(text.len()));
        self.0 = rest;
        word
    }

    fn operation(&mut self) -> Result<Operation, String> {
        let mut operation = Operation::new(self.word())?;
        for index in 0..operation.arity()? {
            if index > 0 {
                self.expect(',')?;
            }
            operation.operands.push(self.operand()?);
        }
        Ok(operation)
    }

    fn nested(&mut self, name: Option<String>) -> Result<Term, String> {
        let operation = self.operation()?;
        self.expect(')')?;
        Ok(Term::Operation(Operation { name, ..operation }))
    }

    fn operand(&mut self) -> Result<Term, String> {
        let is_constant = self.eat('#');
        if self.eat('(') {
            return if is_constant { self.computed() } else { self.nested(None) };
        }
        let word = self.word();
        if let Ok(number) = word.parse() {
            return Ok(Term::Literal(number));
        }
        if word.is_empty() || word.contains(['.', '$', '-']) {
            return Err(format!("expected an operand at `{word}{}`", self.0));
        }
        if self.eat('@') {
            self.expect('(')?;
            return self.nested(Some(word.into()));
        }
        let type_name = self.eat(':').then(|| self.word());
        let ty = type_name.map(|name| TypeTest::from_name(name).ok_or_else(|| format!("unknown type `{name}`")));
        Ok(if is_constant { Term::Constant } else { Term::Value }(word.into(), ty.transpose()?))
    }

    /// The text up to the parenthesis that closes the one just read.
    fn computed(&mut self) -> Result<Term, String> {
        let mut depth = 1;
        let closes = |letter| {
            depth += i32::from(letter == '(') - i32::from(letter == ')');
            depth == 0
        };
        let (expression, rest) = self.0.split_once(closes).ok_or("unclosed `#(`")?;
        self.0 = rest;
        Ok(Term::Computed(expression.into()))
    }
}
