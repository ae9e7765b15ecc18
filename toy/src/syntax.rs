//! The syntax tree.

use crate::source::Span;

pub struct Name {
    pub text: String,
    pub span: Span,
}

/// A name inside `depth` pairs of brackets.
pub struct TypeName {
    pub name: Name,
    pub depth: usize,
}

/// A file, or one input of the REPL.
#[derive(Default)]
pub struct Program {
    pub records: Vec<Record>,
    pub functions: Vec<Function>,
    pub statements: Block,
}

/// A struct or an enum.
pub struct Record {
    pub name: Name,
    pub is_enum: bool,
    /// Each field with its one type, or each variant with its payload.
    pub members: Vec<(Name, Vec<TypeName>)>,
}

pub struct Function {
    pub name: Name,
    pub params: Vec<(Name, TypeName)>,
    pub is_variadic: bool,
    pub result: Option<TypeName>,
    /// `None` for a C function.
    pub body: Option<Expression>,
}

#[derive(Default)]
pub struct Block {
    pub statements: Vec<Statement>,
    /// A last expression without a semicolon.
    pub result: Option<Box<Expression>>,
}

pub enum Statement {
    Let(Binding),
    Expression(Expression),
}

pub struct Binding {
    pub name: Name,
    pub is_mutable: bool,
    pub ty: Option<TypeName>,
    pub value: Expression,
}

pub struct Expression {
    pub kind: Kind,
    pub span: Span,
}

#[derive(Clone)]
pub enum Literal {
    Int(i128),
    Float(f64),
    Byte(u8),
    Bool(bool),
    Text(String),
}

type Inner = Box<Expression>;

pub enum Kind {
    Literal(Literal),
    Name(Name),
    Unary(&'static str, Inner),
    Binary(&'static str, Inner, Inner),
    /// With an operator for `+=` and its like.
    Assign(Option<&'static str>, Inner, Inner),
    Cast(Inner, TypeName),
    Call(Name, Vec<Expression>),
    Field(Inner, Name),
    Index(Inner, Inner),
    List(Vec<Expression>),
    /// `[element; count]`.
    Repeat(Inner, Inner),
    Block(Block),
    If(Inner, Inner, Option<Inner>),
    Match(Inner, Vec<Arm>),
    While(Inner, Inner),
    /// Over a range if it has an end, and else over an array or a string.
    For {
        name: Name,
        start: Inner,
        end: Option<Inner>,
        body: Inner,
    },
    Break,
    Continue,
    Return(Option<Inner>),
    Become(Name, Vec<Expression>),
}

pub struct Arm {
    pub pattern: Pattern,
    pub span: Span,
    pub body: Expression,
}

pub enum Pattern {
    Any,
    Range(i128, i128),
    Variant(Name, Vec<Name>),
}
