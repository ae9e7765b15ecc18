//! The syntax of debug nodes and debug records.

use std::borrow::Cow;

use bstr::ByteSlice;
use hardie_ir::debug::{DebugNode, Draft, Entry, Field, Key, Kind, SubprogramFlag, names};
use hardie_ir::{Context, Type};
use smallvec::SmallVec;

use super::body::BodyParser;
use super::parser::{Parser, Scope};
use crate::Result;
use crate::translate::debug::{self, Argument, NodeMap, Nodes, Place, RecordKind, Whence};
use crate::translate::metadata::NodeId;
use crate::translate::{self, Form, TypeCache};

/// Stands for `!DIExpression()`, which most records have.
const EMPTY_EXPRESSION: NodeId = NodeId::MAX;

/// The value of a field, as it is written.
enum Written<'a> {
    Plain(Field<'static>),
    Node(NodeId),
    Text(Cow<'a, [u8]>),
}

impl Written<'_> {
    fn field(&self) -> Field<'_> {
        match self {
            Self::Plain(field) => *field,
            Self::Node(_) => Field::None,
            Self::Text(text) => Field::Text(text),
        }
    }

    fn claimed(self, claim: &mut impl FnMut(NodeId) -> DebugNode) -> Self {
        if let Self::Node(node) = self { Self::Plain(Field::Node(claim(node))) } else { self }
    }
}

impl<'a> Parser<'_, 'a> {
    /// Takes the name of the node that is written here, and its opening bracket.
    #[inline]
    fn open_node(&mut self) -> Result<&'a [u8]> {
        self.eat_word("distinct");
        if self.peek() != b'!' {
            return Err(self.expected("metadata"));
        }
        let name = self.metadata_name();
        self.expect(if name.is_empty() { b'{' } else { b'(' }).map(|()| name)
    }

    /// Takes each `name:` up to the closing parenthesis. `value` takes what follows it.
    #[inline]
    fn fields(&mut self, mut value: impl FnMut(&mut Self, &'a [u8]) -> Result<()>) -> Result<()> {
        self.list(b')', |parser| {
            let name = parser.word();
            parser.at += name.len();
            parser.expect(b':').and_then(|()| value(parser, name))
        })
    }

    /// The value of a field or an item. Unless it `is_wanted`, a constant need not be known.
    fn written(&mut self, is_wanted: bool) -> Result<Written<'a>> {
        match self.peek() {
            b'!' if self.byte(self.at + 1) == b'"' => {
                self.at += 1;
                self.string().map(Written::Text)
            }
            b'!' => self.node().map(Written::Node),
            b'"' => self.string().map(Written::Text),
            b'0'..=b'9' | b'-' | b'A'..=b'Z' => self.numbers(is_wanted).map(Written::Plain),
            _ if self.eat_word("true") => Ok(Written::Plain(Field::Number(1))),
            _ if self.eat_word("false") => Ok(Written::Plain(Field::Number(0))),
            _ if self.eat_word("null") => Ok(Written::Plain(Field::None)),
            _ if self.is_at("distinct") => self.node().map(Written::Node),
            _ => self.typed_integer().map(Written::Plain),
        }
    }

    /// Numbers and named constants, joined by `|`.
    #[inline]
    fn numbers(&mut self, is_wanted: bool) -> Result<Field<'static>> {
        let mut all = 0;
        loop {
            if let Some((number, length)) = self.digits(self.at) {
                all |= number;
                self.advance(length);
            } else if let word @ [b'A'..=b'Z', ..] = self.word() {
                let number = names::value(word).or((!is_wanted).then_some(0));
                all |= number.ok_or_else(|| debug::refuse_node(word).at(self.span()))?;
                self.advance(word.len());
            } else {
                let parse =
                    |text: &str| text.parse().ok().or_else(|| text.parse::<u128>().ok().map(|wide| wide as i128));
                let number = self.keyword(|word| parse(word.to_str().ok()?));
                return number.map(|number| Field::Integer(128, number)).ok_or_else(|| self.expected("a number"));
            }
            if !self.eat(b'|') {
                return Ok(Field::Number(all));
            }
        }
    }

    /// A constant after its type. Only the bits of a number are kept.
    fn typed_integer(&mut self) -> Result<Field<'static>> {
        let constant = self.typed_constant()?;
        let bits = if constant.ty.is_int() || constant.ty.is_float() { constant.ty.bits().into() } else { 0 };
        Ok(match &constant.form {
            Form::Bits(word) => debug::integer(bits, [*word].into_iter()),
            Form::Wide(words) => debug::integer(bits, words.iter().copied()),
            _ => Field::None,
        })
    }

    fn items(&mut self, kind: Kind, claim: &mut impl FnMut(NodeId) -> DebugNode) -> Result<Entry> {
        let mut items: SmallVec<[Field; 16]> = SmallVec::new();
        self.list(if kind == Kind::List { b'}' } else { b')' }, |parser| {
            items.push(match parser.written(true)?.claimed(claim) {
                Written::Plain(Field::Integer(_, number)) if kind == Kind::Expression => Field::Number(number as u64),
                Written::Plain(field) => field,
                _ => Field::None,
            });
            Ok(())
        })?;
        Ok(Entry::list(kind, &items))
    }

    fn keyed(&mut self, kind: Kind, draft: &mut Draft, claim: &mut impl FnMut(NodeId) -> DebugNode) -> Result<Entry> {
        let (mut written, mut virtuality): (SmallVec<[(Key, Written); 16]>, _) = (SmallVec::new(), 0);
        self.fields(|parser, name| {
            // A unit's `flags` are the compiler's, and a label's column and an enumeration's kind are not kept.
            let key = Key::from_name(name)
                .filter(|&key| !matches!((kind, key), (Kind::CompileUnit, Key::Flags) | (Kind::Label, Key::Column)));
            let start = parser.cursor;
            match (key, parser.written(key.is_some())?) {
                (Some(key), value) => written.push((key, value.claimed(claim))),
                (None, Written::Node(_)) if name == b"macros" => return Err(debug::refuse_node(name).at(start.span())),
                (None, Written::Plain(Field::Number(number))) if name == b"virtuality" => virtuality = number,
                _ => {}
            }
            Ok(())
        })?;
        let mut fields: SmallVec<[(Key, Field); 16]> =
            written.iter().map(|(key, value)| (*key, value.field())).collect();
        add_defaults(kind, &mut fields, virtuality);
        fields.into_iter().for_each(|(key, field)| debug::set_field(draft, key, field));
        Ok(draft.finish(kind))
    }
}

/// Spells out what the text may leave unsaid, and joins the older fields of a subprogram into its flags.
fn add_defaults(kind: Kind, fields: &mut SmallVec<[(Key, Field); 16]>, virtuality: u64) {
    let given = |wanted: Key| fields.iter().find(|(key, _)| *key == wanted).map(|&(_, field)| field);
    let default = match kind {
        Kind::BasicType => (Key::Tag, gimli::DW_TAG_base_type.0.into()),
        Kind::TemplateValue => (Key::Tag, gimli::DW_TAG_template_value_parameter.0.into()),
        Kind::GlobalVariable => (Key::IsDefinition, 1),
        Kind::Subprogram if given(Key::SubprogramFlags).is_none() => {
            let flag = |key, flag: SubprogramFlag, default| match given(key) {
                Some(field) => u64::from(field != Field::Number(0)) * flag as u64,
                None => default * flag as u64,
            };
            let flags = flag(Key::IsLocal, SubprogramFlag::Local, 0)
                | flag(Key::IsDefinition, SubprogramFlag::Definition, 1)
                | flag(Key::IsOptimized, SubprogramFlag::Optimized, 0);
            fields.retain(|(key, _)| !matches!(key, Key::IsLocal | Key::IsDefinition | Key::IsOptimized));
            return fields.push((Key::SubprogramFlags, Field::Number(flags | virtuality & 3)));
        }
        Kind::Enumerator => {
            for (_, field) in fields.iter_mut().filter(|(key, _)| *key == Key::Value) {
                *field = if let Field::Number(number) = *field { Field::Integer(128, number.into()) } else { *field };
            }
            return;
        }
        _ => return,
    };
    if given(default.0).is_none() {
        fields.push((default.0, Field::Number(default.1)));
    }
}

impl Nodes for Scope<'_> {
    type Scratch = TypeCache;

    #[inline]
    fn home(&self, node: NodeId) -> (&NodeMap, usize) {
        (&self.debug_nodes, node)
    }

    fn entry(
        &self,
        context: &Context,
        node: NodeId,
        (types, draft): (&mut TypeCache, &mut Draft),
        claim: &mut impl FnMut(NodeId) -> DebugNode,
    ) -> Result<Entry> {
        let mut parser = Parser::new(self, context, types, self.place_of(node));
        let (start, name) = (parser.at, parser.open_node()?);
        let entry = match Kind::from_name(name) {
            Some(kind @ (Kind::List | Kind::Expression)) => parser.items(kind, claim),
            Some(kind) => parser.keyed(kind, draft, claim),
            None => Err(debug::refuse_node(name)),
        };
        parser.blame(start, entry)
    }

    fn place(&self, context: &Context, node: NodeId, types: &mut TypeCache) -> Result<Place> {
        let mut parser = Parser::new(self, context, types, self.place_of(node));
        let start = parser.cursor;
        if !parser.eat_phrase("!DILocation(") && parser.open_node()? != b"DILocation" {
            return Err(start.expected("a `!DILocation`"));
        }
        let (mut line, mut column, mut scope, mut inlined_at) = (0, 0, None, None);
        // The fields as LLVM prints them. Any other layout takes the loop below.
        if parser.eat_phrase("line: ") {
            line = parser.number()?;
            column = if parser.eat_phrase(", column: ") { parser.number()? } else { 0 };
            scope = if parser.eat_phrase(", scope: ") { Some(parser.node()?) } else { None };
            parser.eat(b',');
        }
        parser.fields(|parser, name| {
            match (name, parser.written(false)?) {
                (b"line", Written::Plain(Field::Number(number))) => line = number,
                (b"column", Written::Plain(Field::Number(number))) => column = number,
                (b"scope", Written::Node(node)) => scope = Some(node),
                (b"inlinedAt", Written::Node(node)) => inlined_at = Some(node),
                _ => {}
            }
            Ok(())
        })?;
        let scope = scope.ok_or_else(|| start.error("a location needs a `scope`"))?;
        Ok(Place { line: line as u32, column: column as u32, scope, inlined_at })
    }

    fn expression(&self, context: &Context, node: NodeId, types: &mut TypeCache, out: &mut Vec<u64>) -> Result<()> {
        if node == EMPTY_EXPRESSION {
            return Ok(());
        }
        let mut parser = Parser::new(self, context, types, self.place_of(node));
        let start = parser.cursor;
        if parser.open_node()? != b"DIExpression" {
            return Err(start.expected("a `!DIExpression`"));
        }
        parser.list(b')', |parser| {
            out.push(match parser.numbers(true)? {
                Field::Integer(_, number) => number as u64,
                Field::Number(number) => number,
                _ => 0,
            });
            Ok(())
        })
    }
}

impl BodyParser<'_, '_> {
    /// Takes a `#dbg_` record.
    pub fn record(&mut self) -> Result<()> {
        let (start, name) = (self.parser.cursor, self.parser.token());
        self.parser.advance(name.len());
        let kind = match name {
            _ if !self.body.has_debug_info() => return self.parser.skip_parentheses(),
            b"#dbg_declare" => RecordKind::Declare,
            b"#dbg_value" => RecordKind::Value,
            b"#dbg_assign" => RecordKind::Assign,
            b"#dbg_label" => RecordKind::Label,
            _ => return Err(debug::refuse_node(name).at(start.span())),
        };
        self.parser.expect(b'(')?;
        self.record_operands(kind, |this| {
            let location = this.parser.expect(b',').and_then(|()| this.parser.node())?;
            this.parser.expect(b')').map(|()| Some(location))
        })
    }

    /// Takes the arguments of a call that stands for a record. Its location is among its attachments.
    pub fn record_call(&mut self, kind: RecordKind) -> Result<()> {
        if !self.body.has_debug_info() {
            return self.parser.skip_parentheses();
        }
        self.parser.expect(b'(')?;
        self.record_operands(kind, |this| {
            this.parser.expect(b')')?;
            let after = this.parser.cursor;
            this.parser.function_attributes(&mut Default::default())?;
            let mut location = None;
            while this.parser.eat(b',') {
                let (name, node) = (this.parser.metadata_name(), this.parser.node()?);
                location = location.or((name == b"dbg").then_some(node));
            }
            this.parser.cursor = after;
            Ok(location)
        })
    }

    fn record_operands(
        &mut self,
        kind: RecordKind,
        location: impl FnOnce(&mut Self) -> Result<Option<NodeId>>,
    ) -> Result<()> {
        let mut parts = [None, None];
        let arguments = if kind == RecordKind::Label { None } else { Some(self.record_arguments()?) };
        self.parser.eat_word("metadata");
        let variable = self.parser.node()?;
        if let Some(arguments) = arguments {
            parts[0] = Some((arguments, self.parser.expect(b',').and_then(|()| self.record_node())?));
        }
        if kind == RecordKind::Assign {
            self.parser.expect(b',').and_then(|()| self.record_node()).and_then(|_| self.parser.expect(b','))?;
            parts[1] = Some((self.record_arguments()?, self.record_node()?));
        }
        if let Some(location) = location(self)? {
            self.body.add_record((kind, self.body.position()), (variable, Whence::Node(location)), parts);
        }
        Ok(())
    }

    fn record_node(&mut self) -> Result<NodeId> {
        self.parser.eat_word("metadata");
        if self.parser.eat_phrase("!DIExpression()") { Ok(EMPTY_EXPRESSION) } else { self.parser.node() }
    }

    /// Takes one value, a list of them or an empty node, and the comma after it.
    fn record_arguments(&mut self) -> Result<std::ops::Range<usize>> {
        let start = self.body.notes().arguments.len();
        self.parser.eat_word("metadata");
        if self.parser.eat_phrase("!DIArgList(") {
            while !self.parser.eat(b')') {
                self.record_argument()?;
                self.parser.eat(b',');
            }
        } else if self.parser.peek() == b'!' {
            self.parser.node()?;
        } else {
            self.record_argument()?;
        }
        self.parser.expect(b',').map(|()| start..self.body.notes().arguments.len())
    }

    fn record_argument(&mut self) -> Result<()> {
        let ty = self.parser.ty()?;
        let argument = match self.parser.peek() {
            b'%' => Argument::Local(self.local()?),
            _ => Argument::of(&self.parser.constant(if ty.kind == translate::Kind::Sized {
                ty.ir
            } else {
                Type::PTR
            })?),
        };
        self.body.notes().arguments.push(argument);
        Ok(())
    }
}
