//! Calls of [library functions](crate::library) that only compute.

use std::cmp::Ordering;

use hardie_ir::{Align, Flags, IntPredicate, MathFunction, MemoryEffects, Node, Opcode, Type, Value};
use smallvec::SmallVec;

use super::Simplifier;
use crate::library::{self, Routine};

/// The most bytes that are searched or compared at compile time.
const MAX_LENGTH: u64 = 4096;

impl<'a> Simplifier<'a> {
    pub(super) fn fold_library_call(&mut self, call: Value) -> Option<Value> {
        let routine = library::routine(self, self.unit, call)?;
        let arguments: SmallVec<[Value; 4]> = self.operands(call).skip(1).collect();
        let ty = self.ty(call);
        match (routine, &arguments[..]) {
            (Routine::Strlen, &[text]) => self.length_of(text),
            (Routine::Strnlen, &[text, most]) => {
                let length = self.length_of(text)?;
                Some(self.apply(Opcode::UMin, &[length, most], ty))
            }
            (Routine::Strcmp, &[left, right]) => self.compare_strings([left, right], u64::MAX),
            (Routine::Strncmp, &[left, right, most]) => self.compare_strings([left, right], self.as_bits(most)?),
            (Routine::Memcmp | Routine::Bcmp, &[left, right, length]) => {
                self.compare_bytes(routine == Routine::Bcmp, [left, right], self.as_bits(length)?)
            }
            (Routine::Memchr, &[start, byte, length]) => {
                let (mut bytes, byte) = (self.constant_bytes(start, self.as_bits(length)?)?, self.as_bits(byte)? as u8);
                Some(self.found_at(start, bytes.position(|own| own == byte)))
            }
            (Routine::Strchr | Routine::Strrchr, &[start, byte]) => {
                let (text, byte) = (self.constant_string(start)?, self.as_bits(byte)? as u8);
                let mut matches = (0..=text.len()).filter(|&index| text.get(index).copied().unwrap_or(0) == byte);
                Some(
                    self.found_at(start, if routine == Routine::Strchr { matches.next() } else { matches.next_back() }),
                )
            }
            (Routine::Abs, _) => Some(self.build(Node::new(Opcode::Abs, &arguments).with_flags(Flags::NSW), ty)),
            (Routine::Exact(opcode), _) => Some(self.apply(opcode, &arguments, ty)),
            (Routine::Math(MathFunction::Pow), &[base, exponent])
                if let Some(power) = self.small_power(base, exponent) =>
            {
                Some(power)
            }
            (Routine::Math(_) | Routine::Sqrt, _)
                if !self.unit.call(self, call).memory.intersects(MemoryEffects::WRITE) =>
            {
                let node = if let Routine::Math(own) = routine {
                    Node::math(own, &arguments)
                } else {
                    Node::new(Opcode::Sqrt, &arguments)
                };
                Some(self.build(node, ty))
            }
            _ => None,
        }
    }

    fn constant_string(&self, address: Value) -> Option<&'a [u8]> {
        library::constant_string(self, self.unit.module, address)
    }

    fn constant_bytes(&self, address: Value, length: u64) -> Option<impl Iterator<Item = u8> + use<'a>> {
        let (stored, size) = library::constant_bytes(self, self.unit.module, address)?;
        (length <= size.min(MAX_LENGTH))
            .then(|| stored.iter().copied().chain(std::iter::repeat(0)).take(length as usize))
    }

    /// The length of a constant string, or of a choice between two.
    fn length_of(&mut self, text: Value) -> Option<Value> {
        let node = self.function.node(text);
        let length = |this: &mut Self, text| {
            let length = this.constant_string(text)?.len();
            Some(this.function.constant(Type::I64, length as u64))
        };
        if node.opcode != Opcode::Select {
            return length(self, text);
        }
        let operands = [node.operands()[0], length(self, node.operands()[1])?, length(self, node.operands()[2])?];
        Some(self.apply(Opcode::Select, &operands, Type::I64))
    }

    fn found_at(&mut self, start: Value, position: Option<usize>) -> Value {
        match position {
            Some(position) => self.offset(start, position as i64),
            None => self.function.zero(Type::PTR),
        }
    }

    fn order(&mut self, order: Ordering) -> Value {
        self.function.int(Type::I32, order as i64)
    }

    fn compare_strings(&mut self, addresses: [Value; 2], most: u64) -> Option<Value> {
        let start = |text: &'a [u8]| &text[..text.len().min(most as usize)];
        match addresses.map(|address| self.constant_string(address).map(start)) {
            _ if most == 0 || addresses[0] == addresses[1] => Some(self.order(Ordering::Equal)),
            [Some(left), Some(right)] => Some(self.order(left.cmp(right))),
            [Some([]), _] | [_, Some([])] => self.compare_bytes(false, addresses, 1),
            _ => (most == 1).then(|| self.compare_bytes(false, addresses, 1))?,
        }
    }

    /// A comparison of up to one word is two loads. In the order of their bytes, the words compare as numbers.
    fn compare_bytes(&mut self, is_equality: bool, addresses: [Value; 2], length: u64) -> Option<Value> {
        let word = match addresses.map(|address| self.constant_bytes(address, length)) {
            _ if length == 0 || addresses[0] == addresses[1] => return Some(self.order(Ordering::Equal)),
            [Some(left), Some(right)] => return Some(self.order(left.cmp(right))),
            _ if matches!(length, 1 | 2 | 4 | 8) => Type::int(8 * length as u32),
            _ => return None,
        };
        let [left, right] = addresses.map(|address| {
            let value = self.build(Node::load(address, Align::ONE.into()), word);
            if is_equality || word == Type::I8 { value } else { self.apply(Opcode::Bswap, &[value], word) }
        });
        let mut test = |predicate| {
            let holds = self.build(Node::icmp(predicate, left, right), Type::I1);
            self.apply(Opcode::ZExt, &[holds], Type::I32)
        };
        if is_equality {
            return Some(test(IntPredicate::Ne));
        }
        let order = [test(IntPredicate::Ugt), test(IntPredicate::Ult)];
        Some(self.apply(Opcode::Sub, &order, Type::I32))
    }

    /// The powers that take one rounding. As with other compilers, a square that overflows no longer sets `errno`.
    fn small_power(&mut self, base: Value, exponent: Value) -> Option<Value> {
        let (ty, bits) = (self.ty(base), self.as_bits(exponent)?);
        let number = if ty == Type::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) };
        match number {
            1.0 => Some(base),
            2.0 => Some(self.apply(Opcode::FMul, &[base, base], ty)),
            _ => None,
        }
    }
}
