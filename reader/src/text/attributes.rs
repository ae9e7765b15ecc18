//! The syntax of attributes and calling conventions.

use hardie_ir::{Align, Convention, MemoryEffects, ParamFlags};

use super::parser::Parser;
use crate::Result;
use crate::translate::attributes::{
    ARGUMENT_MEMORY, Captured, FunctionAttribute, FunctionAttributes, ParamAttribute, ParamAttributes, alignment,
    convention, named_convention, refuse_attribute,
};

impl Parser<'_, '_> {
    /// The number after `align`.
    #[inline]
    pub fn alignment(&mut self) -> Result<Align> {
        let (start, bytes) = (self.at, self.number()?);
        self.blame(start, alignment(bytes))
    }

    /// A number in one of the forms `(8)`, `=8` and `8`.
    #[inline]
    fn argument(&mut self) -> Result<u64> {
        if !self.eat(b'(') {
            self.eat(b'=');
            return self.number();
        }
        let number = self.number()?;
        self.expect(b')').map(|()| number)
    }

    #[inline]
    pub fn convention(&mut self) -> Result<Convention> {
        // No type or attribute that may stand here is mistaken for one.
        if matches!(self.rest(), [b'v', ..] | [b'p', b't', ..] | [b'i', b'0'..=b'9', ..] | [b'n', ..]) {
            return Ok(Convention::C);
        }
        let (start, word) = (self.at, self.word());
        let known = match word {
            b"cc" | [b'c', b'c', b'0'..=b'9', ..] => {
                self.advance(2);
                convention(self.number()?)
            }
            [.., b'c', b'c'] => {
                self.advance(word.len());
                named_convention(word)
            }
            _ => Ok(Convention::C),
        };
        self.blame(start, known)
    }

    #[inline(always)]
    pub fn param_attributes(&mut self) -> Result<ParamAttributes> {
        let mut attributes = ParamAttributes::default();
        loop {
            if self.eat_phrase("noundef ") {
                attributes.flags |= ParamFlags::NO_UNDEF;
            }
            if !matches!(self.peek(), b'a'..=b'z' | b'"') || !self.param_attribute(&mut attributes)? {
                return Ok(attributes);
            }
        }
    }

    /// Takes an attribute, if there is one.
    #[inline(never)]
    fn param_attribute(&mut self, attributes: &mut ParamAttributes) -> Result<bool> {
        let start = self.cursor;
        let Some(attribute) = self.keyword(ParamAttribute::named) else {
            return self.string_attribute(&mut FunctionAttributes::default());
        };
        match attribute {
            ParamAttribute::Flag(flag) => attributes.flags |= flag,
            ParamAttribute::Align => {
                let bytes = self.argument()?;
                attributes.align = Some(self.blame(start.at, alignment(bytes))?);
            }
            ParamAttribute::Dereferenceable => attributes.dereferenceable = self.argument()?,
            ParamAttribute::Object(flag) => {
                self.expect(b'(')?;
                let ty = self.ty()?;
                self.blame(start.at, attributes.set_object(flag, ty))?;
                self.expect(b')')?;
            }
            ParamAttribute::Captures => {
                let (mut inside, mut captured) = (self.cursor, Captured::default());
                while inside.eat(b'(') || inside.eat(b',') {
                    inside.eat_phrase("ret:");
                    if inside.eat_word("address") {
                        captured.address = true;
                    } else if inside.eat_word("read_provenance") {
                        captured.right_to_read = true;
                    } else if !["none", "address_is_null"].iter().any(|word| inside.eat_word(word)) {
                        captured.right_to_write = true;
                    }
                }
                attributes.flags |= captured.flags();
                self.skip_parentheses()?;
            }
            ParamAttribute::Hint if self.peek() == b'(' => self.skip_parentheses()?,
            ParamAttribute::Hint => {}
            ParamAttribute::Refused => return Err(refuse_attribute(start.word()).at(start.span())),
        }
        Ok(true)
    }

    /// Adds the attributes here, and those of the groups that are named here.
    #[inline]
    pub fn function_attributes(&mut self, attributes: &mut FunctionAttributes) -> Result<()> {
        loop {
            match self.peek() {
                b'#' if self.byte(self.at + 1).is_ascii_digit() => attributes.merge(self.attribute_group()?),
                b'a'..=b'z' | b'"' if self.function_attribute(attributes)? => {}
                _ => return Ok(()),
            }
        }
    }

    fn function_attribute(&mut self, attributes: &mut FunctionAttributes) -> Result<bool> {
        let start = self.cursor;
        let Some((name, attribute)) = self.keyword(|name| Some((name, FunctionAttribute::named(name)?))) else {
            if self.eat_word("align") {
                let bytes = self.argument()?;
                attributes.align = Some(self.blame(start.at, alignment(bytes))?);
                return Ok(true);
            }
            return self.string_attribute(attributes);
        };
        let number = match attribute {
            FunctionAttribute::Memory => self.memory_effects()?.bits().into(),
            FunctionAttribute::AlignStack => self.argument()?,
            _ if self.peek() == b'(' => self.skip_parentheses().map(|()| 0)?,
            _ => 0,
        };
        attributes.add(attribute, name, number);
        Ok(true)
    }

    /// Takes `"key"` or `"key"="value"`, but not the quoted label of the next block.
    fn string_attribute(&mut self, attributes: &mut FunctionAttributes) -> Result<bool> {
        let mut after = self.cursor;
        if after.peek() != b'"' {
            return Ok(false);
        }
        let key = after.string()?;
        if after.peek() == b':' {
            return Ok(false);
        }
        let value = if after.eat(b'=') { after.string()? } else { Default::default() };
        attributes.add_string(&key, &value);
        self.cursor = after;
        Ok(true)
    }

    fn memory_effects(&mut self) -> Result<MemoryEffects> {
        // Each kind of memory that is not named gets the default, and there are always more than we could name.
        let (mut default, mut arguments, mut others) = (MemoryEffects::empty(), None, MemoryEffects::empty());
        self.expect(b'(')?;
        self.list(b')', |parser| {
            let mut after = parser.cursor;
            after.advance(parser.word().len());
            let location = after.eat(b':').then(|| std::mem::replace(&mut parser.cursor, after).word());
            let access = parser.keyword(|word| match word {
                b"none" => Some(MemoryEffects::empty()),
                b"read" => Some(MemoryEffects::READ),
                b"write" => Some(MemoryEffects::WRITE),
                b"readwrite" => Some(MemoryEffects::all()),
                _ => None,
            });
            let access = access.ok_or_else(|| parser.expected("a kind of access"))?;
            match location {
                None => default = access,
                Some(b"argmem") => arguments = Some(access),
                Some(_) => others |= access,
            }
            Ok(())
        })?;
        Ok((arguments.unwrap_or(default) & ARGUMENT_MEMORY) | (default | others).difference(ARGUMENT_MEMORY))
    }
}

impl<'s> Parser<'s, '_> {
    /// The group whose `#` is here.
    #[inline]
    pub fn attribute_group(&mut self) -> Result<&'s FunctionAttributes> {
        let (start, number) = (self.cursor, self.id()?);
        let group = self.scope.group_indices.get(number).and_then(|index| self.scope.groups.get(index as usize));
        group.ok_or_else(|| start.error(format!("the attributes {} are never defined", start.quoted())))
    }
}
