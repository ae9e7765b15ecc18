//! Gives up what was kept for inlining and splitting to use: assumptions, open questions, and the form of small copies.

use hardie_ir::{Builder, Flags, Function, Node, Opcode, Type, Value};

use crate::object_size;
use crate::unit::Unit;

pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    use Opcode::{Assume, IsConstant, Memcpy, Memmove, Memset, ObjectSize};
    if !function.may_have(&[Memcpy, Memmove, Memset, Assume, IsConstant, ObjectSize]) {
        return false;
    }
    let is_candidate = |function: &Function, value| match function.opcode(value) {
        Opcode::Memcpy | Opcode::Memmove | Opcode::Memset => word_type(function, value).is_some(),
        opcode => matches!(opcode, Opcode::Assume | Opcode::IsConstant | Opcode::ObjectSize),
    };
    crate::edit::expand(function, is_candidate, |builder, instruction| {
        let (node, ty) = (builder.node(instruction), builder.ty(instruction));
        match node.opcode {
            Opcode::Assume => None,
            Opcode::IsConstant => {
                let is_number = matches!(builder.opcode(node.operands()[0]), Opcode::Const | Opcode::WideConst);
                Some(builder.constant(ty, is_number.into()))
            }
            Opcode::ObjectSize => Some(match object_size::answer(builder, unit, instruction) {
                Some(size) => builder.constant(ty, size),
                None => node.operands()[1],
            }),
            _ => {
                copy_word(builder, node, word_type(builder, instruction)?);
                None
            }
        }
    })
}

/// The integer that a copy or a constant fill moves, if it is one word.
fn word_type(function: &Function, bulk: Value) -> Option<Type> {
    let length = function.as_bits(function.operand(bulk, 2)).filter(|length| matches!(length, 1 | 2 | 4 | 8))?;
    let has_value =
        function.opcode(bulk) != Opcode::Memset || function.opcode(function.operand(bulk, 1)) == Opcode::Const;
    (has_value && !function.flags(bulk).contains(Flags::VOLATILE)).then(|| Type::int(8 * length as u32))
}

fn copy_word(builder: &mut Builder, node: Node, ty: Type) {
    let (destination, source) = (node.operands()[0], node.operands()[1]);
    let word = match builder.as_bits(source).filter(|_| node.opcode == Opcode::Memset) {
        Some(byte) => builder.constant(ty, byte * (u64::MAX / 255)),
        None => builder.push(Node::load(source, node.source_align().into()).with_flags(Flags::BYTEWISE), ty),
    };
    builder.store(destination, word, node.align());
}
