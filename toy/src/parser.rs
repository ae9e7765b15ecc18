//! Tokens to a syntax tree, by recursive descent.

use crate::lexer::{Token, tokenize};
use crate::source::{Result, Span};
use crate::syntax::*;

/// The height of the tallest tree, which everything after the parser walks recursively.
pub const DEPTH_LIMIT: usize = 400;

/// From the loosest to the tightest.
const OPERATORS: [&[&str]; 9] = [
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
const ASSIGNMENTS: [&str; 11] = ["=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="];

pub fn parse(text: &str) -> Result<Program> {
    let mut parser = Parser { tokens: tokenize(text)?, position: 0, depth: 0, deepest: 0 };
    let mut program = Program::default();
    while *parser.peek() != Token::End {
        match parser.eat_any(&["fn", "extern", "struct", "enum"]) {
            Some("fn") => program.functions.push(parser.function(false)?),
            Some("extern") => program.functions.push(parser.expect("fn").and_then(|()| parser.function(true))?),
            Some(keyword) => program.records.push(parser.record(keyword == "enum")?),
            None => parser.statement(&mut program.statements)?,
        }
    }
    Ok(program)
}

struct Parser {
    tokens: Vec<(Token, Span)>,
    position: usize,
    depth: usize,
    /// The depth of the lowest node in what is being parsed.
    deepest: usize,
}

impl Parser {
    fn peek(&self) -> &Token {
        &self.tokens[self.position].0
    }

    fn here(&self) -> Span {
        self.tokens[self.position].1
    }

    fn is_at(&self, symbols: &[&str]) -> bool {
        matches!(self.peek(), Token::Symbol(symbol) if symbols.contains(symbol))
    }

    fn eat_any(&mut self, symbols: &[&str]) -> Option<&'static str> {
        let &Token::Symbol(symbol) = self.peek() else { return None };
        symbols.contains(&symbol).then(|| self.position += 1).map(|()| symbol)
    }

    fn eat(&mut self, symbol: &str) -> bool {
        self.eat_any(&[symbol]).is_some()
    }

    fn expect(&mut self, symbol: &str) -> Result<()> {
        if self.eat(symbol) { Ok(()) } else { self.here().error(format!("expected `{symbol}`")) }
    }

    /// What `parse` gives, if `symbol` comes first.
    fn after<T>(&mut self, symbol: &str, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        self.eat(symbol).then(|| parse(self)).transpose()
    }

    fn name(&mut self) -> Result<Name> {
        let (Token::Name(text), span) = self.tokens[self.position].clone() else {
            return self.here().error("expected a name");
        };
        self.position += 1;
        Ok(Name { text, span })
    }

    /// Items with commas between them, and then `close`.
    fn list<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(",") {
                return self.expect(close).map(|()| items);
            }
        }
        Ok(items)
    }

    /// Moves all that was parsed at this level one down, as an operator does with its left operand.
    fn deepen(&mut self) -> Result<()> {
        self.deepest += 1;
        if self.deepest > DEPTH_LIMIT { self.here().error("this is nested too deeply") } else { Ok(()) }
    }

    /// Runs `parse` one level down.
    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (depth, deepest) = (self.depth, self.deepest);
        (self.depth, self.deepest) = (depth + 1, depth);
        let parsed = self.deepen().and_then(|()| parse(self));
        (self.depth, self.deepest) = (depth, self.deepest.max(deepest));
        parsed
    }

    /// The expression from `start` to the last token.
    fn finish(&self, start: Span, kind: Kind) -> Expression {
        Expression { kind, span: start.to(self.tokens[self.position - 1].1) }
    }

    fn type_name(&mut self) -> Result<TypeName> {
        if !self.eat("[") {
            return Ok(TypeName { name: self.name()?, depth: 0 });
        }
        let TypeName { name, depth } = self.nested(Self::type_name)?;
        self.expect("]").map(|()| TypeName { name, depth: depth + 1 })
    }

    fn typed_name(&mut self) -> Result<(Name, TypeName)> {
        let name = self.name()?;
        self.expect(":")?;
        Ok((name, self.type_name()?))
    }

    fn record(&mut self, is_enum: bool) -> Result<Record> {
        let name = self.name()?;
        self.expect("{")?;
        let members = self.list("}", |parser| match is_enum {
            true => Ok((parser.name()?, parser.after("(", |own| own.list(")", Self::type_name))?.unwrap_or_default())),
            false => parser.typed_name().map(|(field, ty)| (field, vec![ty])),
        })?;
        Ok(Record { name, is_enum, members })
    }

    fn function(&mut self, is_extern: bool) -> Result<Function> {
        let (name, mut is_variadic) = (self.name()?, false);
        self.expect("(")?;
        let params = self.list(")", |parser| match is_variadic {
            true => parser.here().error("nothing can follow `...`"),
            false if is_extern && parser.eat("...") => Ok(std::mem::replace(&mut is_variadic, true)).map(|_| None),
            false => parser.typed_name().map(Some),
        })?;
        let result = self.after("->", Self::type_name)?;
        let body = if is_extern { self.expect(";").map(|()| None) } else { self.block().map(Some) }?;
        Ok(Function { name, params: params.into_iter().flatten().collect(), is_variadic, result, body })
    }

    fn block(&mut self) -> Result<Expression> {
        let (start, mut block) = (self.here(), Block::default());
        self.expect("{")?;
        while !self.eat("}") {
            self.statement(&mut block)?;
        }
        Ok(self.finish(start, Kind::Block(block)))
    }

    fn statement(&mut self, block: &mut Block) -> Result<()> {
        let is_last = |parser: &Self| parser.is_at(&["}"]) || *parser.peek() == Token::End;
        if let Some(keyword) = self.eat_any(&["let", "var"]) {
            let (name, ty) = (self.name()?, self.after(":", Self::type_name)?);
            self.expect("=")?;
            let binding = Binding { name, is_mutable: keyword == "var", ty, value: self.expression()? };
            block.statements.push(Statement::Let(binding));
            return if is_last(self) { Ok(()) } else { self.expect(";") };
        }
        let (expression, ends_in_brace) = self.standalone()?;
        if is_last(self) {
            block.result = Some(expression.into());
            return Ok(());
        }
        block.statements.push(Statement::Expression(expression));
        if self.eat(";") || ends_in_brace { Ok(()) } else { self.expect(";") }
    }

    /// A statement's or an arm's expression, and whether its closing brace ends it.
    fn standalone(&mut self) -> Result<(Expression, bool)> {
        let ends_in_brace = self.is_at(&["if", "match", "while", "for", "{"]);
        Ok((if ends_in_brace { self.nested(Self::primary) } else { self.expression() }?, ends_in_brace))
    }

    fn inner(&mut self) -> Result<Box<Expression>> {
        self.expression().map(Box::new)
    }

    fn expression(&mut self) -> Result<Expression> {
        self.nested(|parser| {
            let left = parser.binary(0)?;
            let Some(symbol) = parser.eat_any(&ASSIGNMENTS) else { return Ok(left) };
            let (operator, right) = (symbol.strip_suffix('=').filter(|rest| !rest.is_empty()), parser.inner()?);
            Ok(parser.finish(left.span, Kind::Assign(operator, left.into(), right)))
        })
    }

    /// Operands joined by operators from `loosest` on.
    fn binary(&mut self, loosest: usize) -> Result<Expression> {
        let mut left = self.nested(Self::unary)?;
        while self.eat("as") {
            let ty = self.deepen().and_then(|()| self.type_name())?;
            left = self.finish(left.span, Kind::Cast(left.into(), ty));
        }
        while let Some((level, operator)) =
            (loosest..OPERATORS.len()).find_map(|level| Some((level, self.eat_any(OPERATORS[level])?)))
        {
            self.deepen()?;
            let right = self.nested(|parser| parser.binary(level + 1))?;
            left = self.finish(left.span, Kind::Binary(operator, left.into(), right.into()));
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Expression> {
        let start = self.here();
        let Some(operator) = self.eat_any(&["-", "!"]) else { return self.postfix() };
        let operand = self.nested(Self::unary)?;
        let kind = match (operator, &operand.kind) {
            ("-", Kind::Literal(Literal::Int(number))) => Kind::Literal(Literal::Int(-number)),
            ("-", Kind::Literal(Literal::Float(number))) => Kind::Literal(Literal::Float(-number)),
            _ => Kind::Unary(operator, operand.into()),
        };
        Ok(self.finish(start, kind))
    }

    fn postfix(&mut self) -> Result<Expression> {
        let mut base = self.primary()?;
        while let Some(mark) = self.eat_any(&[".", "["]) {
            self.deepen()?;
            let start = base.span;
            let kind = match mark {
                "." => Kind::Field(base.into(), self.name()?),
                _ => Kind::Index(base.into(), self.inner().and_then(|index| self.expect("]").map(|()| index))?),
            };
            base = self.finish(start, kind);
        }
        Ok(base)
    }

    fn primary(&mut self) -> Result<Expression> {
        let (token, start) = self.tokens[self.position].clone();
        match token {
            Token::Symbol("{") => return self.block(),
            Token::End => return start.error("expected an expression"),
            _ => self.position += 1,
        }
        let kind = match token {
            Token::Int(number) => Kind::Literal(Literal::Int(number.into())),
            Token::Float(number) => Kind::Literal(Literal::Float(number)),
            Token::Byte(byte) => Kind::Literal(Literal::Byte(byte)),
            Token::Text(text) => Kind::Literal(Literal::Text(text)),
            Token::Symbol(truth @ ("true" | "false")) => Kind::Literal(Literal::Bool(truth == "true")),
            Token::Name(text) if self.eat("(") => {
                Kind::Call(Name { text, span: start }, self.list(")", Self::expression)?)
            }
            Token::Name(text) => Kind::Name(Name { text, span: start }),
            Token::Symbol("(") => self.expression().and_then(|inner| self.expect(")").map(|()| inner.kind))?,
            Token::Symbol("[") => self.array()?,
            Token::Symbol("if") => self.conditional()?,
            Token::Symbol("match") => Kind::Match(self.inner()?, self.arms()?),
            Token::Symbol("while") => Kind::While(self.inner()?, self.block()?.into()),
            Token::Symbol("for") => {
                let (name, (), start) = (self.name()?, self.expect("in")?, self.inner()?);
                Kind::For { name, start, end: self.after("..", Self::inner)?, body: self.block()?.into() }
            }
            Token::Symbol("break") => Kind::Break,
            Token::Symbol("continue") => Kind::Continue,
            Token::Symbol("return") if self.is_at(&[";", "}", ","]) => Kind::Return(None),
            Token::Symbol("return") => Kind::Return(Some(self.inner()?)),
            Token::Symbol("become") => {
                Kind::Become(self.name()?, self.expect("(").and_then(|()| self.list(")", Self::expression))?)
            }
            _ => return start.error("expected an expression"),
        };
        Ok(self.finish(start, kind))
    }

    fn array(&mut self) -> Result<Kind> {
        if self.eat("]") {
            return Ok(Kind::List(Vec::new()));
        }
        let first = self.expression()?;
        if let Some(count) = self.after(";", Self::inner)? {
            return self.expect("]").map(|()| Kind::Repeat(first.into(), count));
        }
        let rest =
            if self.eat(",") { self.list("]", Self::expression)? } else { self.expect("]").map(|()| Vec::new())? };
        Ok(Kind::List([first].into_iter().chain(rest).collect()))
    }

    fn conditional(&mut self) -> Result<Kind> {
        let otherwise =
            |parser: &mut Self| if parser.is_at(&["if"]) { parser.nested(Self::primary) } else { parser.block() };
        Ok(Kind::If(self.inner()?, self.block()?.into(), self.after("else", otherwise)?.map(Box::new)))
    }

    fn arms(&mut self) -> Result<Vec<Arm>> {
        let mut arms = Vec::new();
        self.expect("{")?;
        while !self.eat("}") {
            let (start, pattern) = (self.here(), self.pattern()?);
            let span = start.to(self.tokens[self.position - 1].1);
            self.expect("=>")?;
            let (body, ends_in_brace) = self.standalone()?;
            arms.push(Arm { pattern, span, body });
            if !self.eat(",") && !ends_in_brace && !self.is_at(&["}"]) {
                self.expect(",")?;
            }
        }
        Ok(arms)
    }

    fn pattern(&mut self) -> Result<Pattern> {
        if let Token::Name(_) = self.peek() {
            let (name, fields) = (self.name()?, self.after("(", |parser| parser.list(")", Self::name))?);
            return Ok(if name.text == "_" {
                Pattern::Any
            } else {
                Pattern::Variant(name, fields.unwrap_or_default())
            });
        }
        let first = self.bound()?;
        Ok(Pattern::Range(first, self.after("..=", Self::bound)?.unwrap_or(first)))
    }

    fn bound(&mut self) -> Result<i128> {
        match self.nested(Self::unary)? {
            Expression { kind: Kind::Literal(Literal::Int(number)), .. } => Ok(number),
            Expression { kind: Kind::Literal(Literal::Byte(byte)), .. } => Ok(byte.into()),
            other => other.span.error("expected a variant, an integer, a byte or `_`"),
        }
    }
}
