//! The syntax of metadata. A node is named by its number, or if it is written in place, by where it stands.

use hardie_ir::{Context, Type, TypeKey};

use super::cursor::{Cursor, in_name};
use super::parser::{Parser, Scope};
use crate::Result;
use crate::translate::access_types::TagCache;
use crate::translate::metadata::{NodeId, Operand, Operands, Source};
use crate::translate::{Form, Kind, TypeCache};

/// Set in the id of a node that has no number.
const IN_PLACE: NodeId = 1 << 32;

impl<'a> Cursor<'a> {
    /// Takes the `!` here and the name after it, which may be empty.
    #[inline]
    pub fn metadata_name(&mut self) -> &'a [u8] {
        let rest = self.rest().get(1..).unwrap_or_default();
        let name = &rest[..rest.iter().take_while(|&&byte| in_name(byte) || byte == b'\\').count()];
        self.advance(1 + name.len());
        name
    }
}

impl<'a> Parser<'_, 'a> {
    /// Takes a reference to a node, or a node that is written in place.
    #[inline]
    pub fn node(&mut self) -> Result<NodeId> {
        let start = self.cursor;
        if self.peek() == b'!' && self.byte(start.at + 1).is_ascii_digit() {
            let number = self.id()?;
            return match self.scope.nodes.get(number) {
                Some(_) => Ok(number as NodeId),
                None => Err(start.error(format!("the metadata {} is never defined", start.quoted()))),
            };
        }
        self.node_in_place()
    }

    fn node_in_place(&mut self) -> Result<NodeId> {
        let start = self.at;
        self.eat_word("distinct");
        if self.peek() != b'!' {
            return Err(self.expected("metadata"));
        }
        self.metadata_name();
        if self.peek() == b'{' { self.visit_group(|_| {}) } else { self.skip_parentheses() }?;
        Ok(IN_PLACE | start)
    }

    /// The operands of the node that is written here.
    pub fn tuple(&mut self) -> Result<Operands<'a>> {
        let mut operands = Operands::new();
        self.eat_word("distinct");
        if self.eat(b'!') && self.eat(b'{') {
            self.list(b'}', |parser| parser.metadata_operand().map(|operand| operands.push(operand)))?;
        }
        Ok(operands)
    }

    pub fn metadata_operand(&mut self) -> Result<Operand<'a>> {
        if self.rest().starts_with(b"!\"") {
            self.at += 1;
            return self.string().map(Operand::String);
        } else if self.peek() == b'!' || self.is_at("distinct") {
            return self.node().map(Operand::Node);
        } else if self.eat_word("null") {
            return Ok(Operand::Other);
        }
        let ty = self.ty()?;
        let constant = self.constant(if ty.kind == Kind::Sized { ty.ir } else { Type::PTR })?;
        Ok(match constant.form {
            Form::Bits(bits) if ty.ir.is_int() && ty.ir.bits() <= 64 => Operand::Int(ty.ir, bits),
            _ => Operand::Other,
        })
    }
}

impl Scope<'_> {
    pub fn type_key(&self, ty: &Operand) -> Result<TypeKey> {
        self.type_keys.key(self.input, ty, |node| node as u128)
    }

    /// Where `node` is written.
    #[inline]
    pub fn place_of(&self, node: NodeId) -> usize {
        let place = if node & IN_PLACE == 0 { self.nodes.get(node as u32) } else { Some(node as u32) };
        place.map_or(self.input.len(), |place| place as usize)
    }
}

impl Source for Scope<'_> {
    fn operands(&self, context: &Context, node: NodeId) -> Result<Operands<'_>> {
        let operands = Parser::new(self, context, &mut TypeCache::default(), self.place_of(node)).tuple()?;
        Ok(operands.into_iter().collect())
    }

    #[inline]
    fn tag_cache(&self, node: NodeId) -> (&TagCache, usize) {
        (&self.tags, node)
    }
}
