//! What parsing needs besides the cursor: the names of the top level, and types.

use std::ops::{Deref, DerefMut};
use std::sync::OnceLock;

use hardie_ir::{Comdat, Context, Global, Type};
use hashbrown::HashMap;
use smallvec::SmallVec;

use super::cursor::{Cursor, Name, ends_type};
use super::numbered::Numbered;
use crate::translate::access_types::TagCache;
use crate::translate::attributes::FunctionAttributes;
use crate::translate::debug::NodeMap;
use crate::translate::membership::TypeKeys;
use crate::translate::metadata::NodeId;
use crate::translate::symbol::Symbol;
use crate::translate::{Kind, SourceType, TypeCache, check_address_space, refuse_type};
use crate::{Result, limits};

/// Everything that the top level names.
#[derive(Default)]
pub struct Scope<'a> {
    pub input: &'a [u8],
    pub symbols: HashMap<Name<'a>, Symbol>,
    /// Where each named type is defined, and what it is once that has been parsed.
    pub types: HashMap<Name<'a>, (usize, OnceLock<SourceType>)>,
    /// `None` for one that makes no group.
    pub comdats: HashMap<Name<'a>, Option<Comdat>>,
    pub groups: Vec<FunctionAttributes>,
    pub group_indices: Numbered,
    /// Where each metadata node is.
    pub nodes: Numbered,
    pub tags: TagCache,
    pub type_keys: TypeKeys,
    pub debug_nodes: NodeMap,
    /// The label for each `blockaddress`.
    pub labels: HashMap<(Global, Name<'a>), Global>,
}

/// The parameters of a function type.
#[derive(Default)]
pub struct Parameters {
    pub types: SmallVec<[Type; 8]>,
    pub variadic: bool,
}

/// Parses whatever needs no function: types, constants, attributes and globals.
pub struct Parser<'s, 'a> {
    pub cursor: Cursor<'a>,
    pub scope: &'s Scope<'a>,
    pub context: &'s Context,
    /// Those of the last function type.
    pub parameters: Parameters,
    /// The `!dbg` attachments of the last global.
    pub descriptions: Vec<NodeId>,
    /// Its `!type` attachments.
    pub types: Vec<NodeId>,
    cache: &'s mut TypeCache,
    depth: u64,
}

impl<'a> Deref for Parser<'_, 'a> {
    type Target = Cursor<'a>;

    #[inline(always)]
    fn deref(&self) -> &Cursor<'a> {
        &self.cursor
    }
}

impl<'a> DerefMut for Parser<'_, 'a> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Cursor<'a> {
        &mut self.cursor
    }
}

impl<'s, 'a> Parser<'s, 'a> {
    pub fn new(scope: &'s Scope<'a>, context: &'s Context, cache: &'s mut TypeCache, at: usize) -> Self {
        Self {
            cursor: Cursor::new(scope.input, at),
            scope,
            context,
            parameters: Parameters::default(),
            descriptions: Vec::new(),
            types: Vec::new(),
            cache,
            depth: 0,
        }
    }

    /// Runs `parse` one level deeper. Its errors point here unless they have a place.
    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let start = self.at;
        self.depth += 1;
        let result = limits::NESTING.check(self.depth).and_then(|()| parse(self));
        self.depth -= 1;
        self.blame(start, result)
    }

    /// Parses the elements of a list up to `close`, after its opening bracket.
    #[inline]
    pub fn list(&mut self, close: u8, mut element: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        if self.eat(close) {
            return Ok(());
        }
        loop {
            element(self)?;
            if !self.eat(b',') {
                return self.expect(close);
            }
        }
    }

    /// The type of a value.
    #[inline(always)]
    pub fn value_type(&mut self) -> Result<Type> {
        match self.common_type() {
            Some(ty) => Ok(ty),
            None => self.checked_type(SourceType::value),
        }
    }

    /// The type of an object in memory.
    #[inline(always)]
    pub fn sized_type(&mut self) -> Result<Type> {
        match self.common_type() {
            Some(ty) => Ok(ty),
            None => self.checked_type(SourceType::sized),
        }
    }

    #[inline]
    pub fn ty(&mut self) -> Result<SourceType> {
        match self.common_type() {
            Some(ty) => Ok(ty.into()),
            None => self.any_type(),
        }
    }

    #[inline(never)]
    fn checked_type(&mut self, check: fn(SourceType) -> Result<Type>) -> Result<Type> {
        let (start, ty) = (self.at, self.any_type()?);
        self.blame(start, check(ty))
    }

    /// Takes one of the few types that most text consists of, unless more of a type may follow.
    #[inline(always)]
    fn common_type(&mut self) -> Option<Type> {
        let &[a, b, c, after, next] = self.rest().first_chunk()?;
        let (ty, length, after, next) = match &[a, b, c] {
            b"ptr" => (Type::PTR, 3, after, next),
            b"i32" => (Type::I32, 3, after, next),
            b"i64" => (Type::I64, 3, after, next),
            b"i16" => (Type::I16, 3, after, next),
            [b'i', b'8', _] => (Type::I8, 2, c, after),
            [b'i', b'1', _] => (Type::I1, 2, c, after),
            _ => return None,
        };
        self.at += match after {
            b' ' if ends_type(next) => length + 1,
            b',' => length,
            _ => return None,
        };
        Some(ty)
    }

    fn any_type(&mut self) -> Result<SourceType> {
        let mut ty = self.base_type()?;
        while self.has_type_suffix() {
            ty = if self.peek() == b'(' {
                self.nested(Self::parameter_types)?;
                ty.function()
            } else {
                // With `ptr`, no star follows the address space.
                self.address_space()?;
                self.eat(b'*');
                Type::PTR.into()
            };
        }
        Ok(ty)
    }

    /// Takes `addrspace(0)`, if it is here.
    pub fn address_space(&mut self) -> Result<()> {
        let start = self.at;
        if self.eat_word("addrspace") {
            self.expect(b'(')?;
            let space = if self.peek() == b'"' { self.raw_string().map(|_| 0) } else { self.number() }?;
            self.expect(b')')?;
            self.blame(start, check_address_space(space))?;
        }
        Ok(())
    }

    fn parameter_types(&mut self) -> Result<()> {
        let mut parameters = Parameters::default();
        self.expect(b'(')?;
        self.list(b')', |parser| {
            if parameters.variadic {
                return Err(parser.error("`...` must come last"));
            }
            parameters.variadic = parser.eat_word("...");
            if !parameters.variadic {
                parameters.types.push(parser.ty()?.ir);
            }
            Ok(())
        })?;
        self.parameters = parameters;
        Ok(())
    }

    fn base_type(&mut self) -> Result<SourceType> {
        match self.peek() {
            b'%' => self.named_type(),
            b'[' | b'{' | b'<' => self.nested(Self::bracketed_type),
            _ => {
                let (start, word) = (self.at, self.word());
                let ty = self.blame(start, keyword_type(word).ok_or_else(|| self.expected("a type"))?)?;
                self.advance(word.len());
                Ok(ty)
            }
        }
    }

    fn named_type(&mut self) -> Result<SourceType> {
        let (start, name) = (self.cursor, self.name()?);
        let Some((definition, known)) = self.scope.types.get(&name) else {
            return Err(start.error(format!("the type {} is never defined", start.quoted())));
        };
        match known.get() {
            Some(&ty) => Ok(ty),
            // What lies behind a pointer does not matter, and may be the type that is being defined.
            None if self.has_type_suffix() => Ok(SourceType::of_kind(Kind::Opaque)),
            None => self.define_type(*definition, known),
        }
    }

    /// Parses the definition of a named type. One that holds itself ends at the limit on nesting.
    pub fn define_type(&mut self, definition: usize, known: &OnceLock<SourceType>) -> Result<SourceType> {
        let resume = std::mem::replace(&mut self.at, definition);
        self.expect_word("type")?;
        let ty = match self.peek() {
            _ if self.eat_word("opaque") => SourceType::of_kind(Kind::Opaque),
            b'%' => self.nested(Self::ty)?,
            _ => self.ty()?,
        };
        self.at = resume;
        Ok(*known.get_or_init(|| ty))
    }

    fn bracketed_type(&mut self) -> Result<SourceType> {
        let bracket = self.peek();
        self.advance(1);
        if bracket == b'{' || (bracket == b'<' && self.eat(b'{')) {
            let mut fields: SmallVec<[SourceType; 4]> = SmallVec::new();
            self.list(b'}', |parser| parser.ty().map(|field| fields.push(field)))?;
            if bracket == b'<' {
                self.expect(b'>')?;
            }
            return self.cache.structure(self.context, &fields, bracket == b'<');
        }
        if self.is_at("vscale") {
            return Err(refuse_type(b"vscale"));
        }
        let count = self.number()?;
        self.expect_word("x")?;
        let element = self.ty()?;
        self.expect(if bracket == b'[' { b']' } else { b'>' })?;
        if bracket == b'[' { self.cache.array(self.context, element, count) } else { element.vector(count) }
    }
}

impl Cursor<'_> {
    #[inline(always)]
    fn has_type_suffix(&self) -> bool {
        match self.peek() {
            b'*' | b'(' => true,
            b'a' => self.is_at("addrspace"),
            _ => false,
        }
    }
}

fn keyword_type(word: &[u8]) -> Option<Result<SourceType>> {
    Some(Ok(match word {
        b"void" => Type::VOID.into(),
        b"ptr" => Type::PTR.into(),
        b"double" => Type::F64.into(),
        b"float" => Type::F32.into(),
        b"half" => Type::HALF.into(),
        b"bfloat" => Type::BFLOAT.into(),
        b"x86_fp80" => Type::F80.into(),
        b"fp128" => Type::F128.into(),
        b"x86_mmx" => Type::I64.vector(1).into(),
        b"label" => SourceType::of_kind(Kind::Label),
        b"metadata" => SourceType::of_kind(Kind::Metadata),
        b"token" => SourceType::of_kind(Kind::Token),
        b"ppc_fp128" | b"x86_amx" | b"target" => {
            return Some(Err(refuse_type(word)));
        }
        [b'i', width @ ..] => return Some(SourceType::int(str::from_utf8(width).ok()?.parse().ok()?)),
        _ => return None,
    }))
}
