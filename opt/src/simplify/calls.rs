//! Calls of C library functions whose meaning is known.

use hardie_ir::{Align, Attributes, Flags, Node, Opcode, Type, Value};

use super::Simplifier;
use crate::fold::memory::constant_contents;

/// The longest string that is examined.
const MAX_STRING: usize = 4096;

impl<'a> Simplifier<'a> {
    pub(super) fn simplify_call(&mut self, call: Value) -> Option<Value> {
        let name = self.library_name(call)?;
        let arguments: smallvec::SmallVec<[Value; 4]> = self.operands(call).skip(1).collect();
        let types: smallvec::SmallVec<[Type; 4]> = arguments.iter().map(|&argument| self.ty(argument)).collect();
        let ty = self.ty(call);
        match (name, &types[..], ty) {
            (b"strlen", [Type::PTR], Type::I64) => {
                let length = self.constant_string(arguments[0])?.len();
                Some(self.function.constant(ty, length as u64))
            }
            (b"strcmp", [Type::PTR, Type::PTR], Type::I32) => {
                let order = self.constant_string(arguments[0])?.cmp(self.constant_string(arguments[1])?);
                Some(self.function.int(ty, order as i64))
            }
            (b"memcmp" | b"bcmp", [Type::PTR, Type::PTR, Type::I64], Type::I32) => {
                self.compare_bytes(name == b"bcmp", &arguments)
            }
            (b"abs", [Type::I32], Type::I32) | (b"labs" | b"llabs", [Type::I64], Type::I64) => {
                Some(self.build(Node::new(Opcode::Abs, &arguments).with_flags(Flags::NSW), ty))
            }
            _ => None,
        }
    }

    /// The name of the callee, if that may be taken for the library's function.
    fn library_name(&self, call: Value) -> Option<&'a [u8]> {
        let data = &self.unit.module.globals[self.direct_callee(call)?];
        let is_known =
            matches!(&data.name[..], b"strlen" | b"strcmp" | b"memcmp" | b"bcmp" | b"abs" | b"labs" | b"llabs")
                && !data.is_defined()
                && !self.flags(call).contains(Flags::MUST_TAIL)
                && !self.unit.attributes.contains(Attributes::NO_BUILTINS_INSIDE)
                && !self.unit.call(self, call).attributes.contains(Attributes::NO_BUILTIN);
        is_known.then_some(&data.name[..])
    }

    /// The bytes before the first zero at a constant address.
    fn constant_string(&self, address: Value) -> Option<&'a [u8]> {
        let (global, offset) = self.as_global(address)?;
        let (initializer, size) = constant_contents(self.unit.module, global)?;
        let start = usize::try_from(offset).ok().filter(|_| initializer.relocations.is_empty())?;
        let bytes = initializer.bytes.get(start..).unwrap_or_default();
        let length = bytes.iter().take(MAX_STRING).take_while(|&&byte| byte != 0).count();
        (length < MAX_STRING && ((start + length) as u64) < size).then(|| &bytes[..length])
    }

    /// A comparison of up to one word is two loads. In the order of their bytes, the words compare as numbers.
    fn compare_bytes(&mut self, is_equality: bool, arguments: &[Value]) -> Option<Value> {
        let word = match self.as_bits(arguments[2])? {
            0 => return Some(self.function.zero(Type::I32)),
            length @ (1 | 2 | 4 | 8) => Type::int(8 * length as u32),
            _ => return None,
        };
        let [left, right] = [arguments[0], arguments[1]].map(|address| {
            let value = self.build(Node::load(address, Align::ONE.into()), word);
            if is_equality || word == Type::I8 { value } else { self.apply(Opcode::Bswap, &[value], word) }
        });
        let mut test = |predicate| {
            let holds = self.build(Node::icmp(predicate, left, right), Type::I1);
            self.apply(Opcode::ZExt, &[holds], Type::I32)
        };
        if is_equality {
            return Some(test(hardie_ir::IntPredicate::Ne));
        }
        let order = [test(hardie_ir::IntPredicate::Ugt), test(hardie_ir::IntPredicate::Ult)];
        Some(self.apply(Opcode::Sub, &order, Type::I32))
    }
}
