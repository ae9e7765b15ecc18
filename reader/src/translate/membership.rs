//! `!type` attachments, and the intrinsics that ask about them.

use std::sync::OnceLock;

use hardie_ir::{Align, Context, Error, Global, Node, Opcode, Type, TypeKey, TypeMember, Value};

use super::Body;
use super::expand::check_arguments;
use super::metadata::{NodeId, Operand, Source};
use crate::Result;

/// Gives keys to the types of one input.
#[derive(Default)]
pub struct TypeKeys {
    input_digest: OnceLock<[u8; 16]>,
}

fn digest(bytes: &[u8]) -> TypeKey {
    TypeKey(u128::from_le_bytes(md5::compute(bytes).0) as u64)
}

impl TypeKeys {
    /// The key of a type. One that is a node belongs to `input` alone, where `identity` tells it from other nodes.
    pub fn key(&self, input: &[u8], ty: &Operand, identity: impl FnOnce(NodeId) -> u128) -> Result<TypeKey> {
        match *ty {
            Operand::String(ref name) => Ok(digest(name)),
            Operand::Int(_, number) => Ok(TypeKey(number)),
            Operand::Node(node) => {
                let whole = *self.input_digest.get_or_init(|| md5::compute(input).0);
                Ok(digest([whole, identity(node).to_le_bytes()].as_flattened()))
            }
            Operand::Other => Err(Error::new("a type must be a string, an integer or a node")),
        }
    }
}

/// What the `!type` attachment `node` says of `global`.
pub fn member(
    context: &Context,
    source: &impl Source,
    (global, node): (Global, NodeId),
    key: impl FnOnce(&Operand) -> Result<TypeKey>,
) -> Result<TypeMember> {
    match &*source.operands(context, node)? {
        [Operand::Int(_, offset), ty] => Ok(TypeMember { global, key: key(ty)?, offset: *offset }),
        _ => Err(Error::new("`!type` needs an offset and a type")),
    }
}

impl Body<'_> {
    /// `llvm.type.test`, with the key of the type as its last argument.
    pub(super) fn type_test(&mut self, address: Value, key: Value) -> Result<Value> {
        check_arguments(self.ty(address) == Type::PTR)?;
        Ok(self.push(Node::type_test(address, TypeKey(self.immediate(key)?)), Type::I1))
    }

    /// `llvm.type.checked.load`: an entry of a virtual table, and whether the table has the type.
    pub(super) fn checked_load(&mut self, table: Value, offset: Value, key: Value) -> Result<Value> {
        check_arguments(self.ty(offset).is_int())?;
        let fits = self.type_test(table, key)?;
        let code = &mut self.build();
        let offset = code.resize(offset, Type::I64, Opcode::SExt);
        let entry = code.push(Node::index(table, offset, 1), Type::PTR);
        let target = code.load(Type::PTR, entry, Align::of(8));
        Ok(self.pair(target, fits))
    }
}
