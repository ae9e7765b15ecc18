//! Translates a call of an intrinsic. Those on floats and on vectors have modules of their own.

use hardie_ir::{Align, Error, Flags, IntPredicate, Node, Opcode, Ordering, Type, Value};

use super::{Body, Call, Intrinsic, require};
use crate::{Result, limits};

#[cold]
pub(super) fn wrong_arguments() -> Error {
    Error::new("the arguments do not fit this intrinsic")
}

/// Fails unless the arguments are as `fit` says.
#[inline]
pub(super) fn check_arguments(fit: bool) -> Result<()> {
    if fit { Ok(()) } else { Err(wrong_arguments()) }
}

impl Body<'_> {
    /// The result of the call, or `NONE`, or an instruction of type `void`.
    pub(super) fn expand(&mut self, intrinsic: Intrinsic, call: &Call) -> Result<Value> {
        let (arguments, ty) = (&*call.arguments, call.signature.result.ty);
        let fast_math = |node: Node| node.with_flags(call.fast_math & node.opcode.allowed_flags());
        Ok(match (intrinsic, arguments) {
            (Intrinsic::Lifetime(opcode), [size @ .., address]) => self.lifetime(opcode, size.first(), *address),
            (Intrinsic::Dropped | Intrinsic::ScopeStart | Intrinsic::Record(_), _) if ty == Type::VOID => Value::NONE,
            (Intrinsic::Dropped, _) => self.function.undef(ty),
            (Intrinsic::Identity, &[value, ..]) => value,
            (Intrinsic::True, _) => self.function.int(Type::I1, 1),
            (Intrinsic::Plain(opcode), _) if arity(opcode) == arguments.len() => {
                self.push(fast_math(Node::new(opcode, arguments)), ty)
            }
            (Intrinsic::Math(function), _) if 1 + usize::from(function.is_binary()) == arguments.len() => {
                self.push(fast_math(Node::math(function, arguments)), ty)
            }
            (Intrinsic::Flagged(opcode, flag), &[value, set]) => {
                let flags = if self.immediate(set)? == 0 { Flags::empty() } else { flag };
                self.apply(opcode, &[value], flags)
            }
            (Intrinsic::WithOverflow(operation, test), &[_, _]) => {
                let (result, overflow) =
                    (self.build().apply(operation, arguments), self.build().apply(test, arguments));
                self.pair(result, overflow)
            }
            (Intrinsic::Bulk(opcode, flags), &[destination, source, length, volatile]) => {
                let flags = if self.immediate(volatile)? == 0 { flags } else { flags | Flags::VOLATILE };
                let (operands, params) = ([destination, source, self.unsigned_word(length)?], &call.signature.params);
                self.push(Node::bulk(opcode, operands, params[0].align, params[1].align).with_flags(flags), Type::VOID)
            }
            (Intrinsic::Assume, &[condition]) if self.function.as_bits(condition) == Some(1) => Value::NONE,
            (Intrinsic::Assume, &[_]) => self.push(Node::new(Opcode::Assume, arguments), Type::VOID),
            (Intrinsic::Expect, &[value, expected]) => self.expect(value, expected, true),
            (Intrinsic::Trap, _) => self.push(Node::new(Opcode::Trap, &[]), Type::VOID),
            _ => return self.expand_rare(intrinsic, call),
        })
    }

    fn expand_rare(&mut self, intrinsic: Intrinsic, call: &Call) -> Result<Value> {
        limits::VALUES.check(self.function.value_count() as u64)?;
        let ty = call.signature.result.ty;
        Ok(match (intrinsic, &*call.arguments) {
            (Intrinsic::Target(target), arguments) => {
                check_arguments(arguments.len() == target.params().len())?;
                let node = target.node(&mut self.function, arguments);
                self.push(node, ty)
            }
            (Intrinsic::Frame(opcode), &[level]) => {
                self.push(Node::frame_query(opcode, self.immediate(level)? as u32), Type::PTR)
            }
            (Intrinsic::AddressOfReturnAddress, []) => {
                let frame = self.push(Node::frame_query(Opcode::FrameAddress, 0), Type::PTR);
                self.build().offset(frame, 8)
            }
            (Intrinsic::Prefetch, &[address, _, locality, _]) => {
                self.push(Node::prefetch(address, self.immediate(locality)?.min(3) as u32), Type::VOID)
            }
            (Intrinsic::ExpectWithProbability, &[value, expected, probability]) => {
                self.expect(value, expected, f64::from_bits(self.immediate(probability)?) >= 0.9)
            }
            (Intrinsic::ObjectSize, &[address, minimum, ..]) if ty.is_int() => {
                let unknown = self.function.int(Type::I64, if self.immediate(minimum)? == 0 { -1 } else { 0 });
                let size = self.push(Node::new(Opcode::ObjectSize, &[address, unknown]), Type::I64);
                self.build().resize(size, ty, Opcode::SExt)
            }
            (Intrinsic::LoadRelative, &[base, offset]) if self.ty(offset).is_int() => self.load_relative(base, offset),
            (Intrinsic::SideEffect, []) => {
                self.fence(Ordering::SeqCst, true);
                Value::NONE
            }
            (Intrinsic::TypeTest, &[address, key]) => self.type_test(address, key)?,
            (Intrinsic::CheckedLoad, &[table, offset, key]) => self.checked_load(table, offset, key)?,
            (Intrinsic::VaCopy, &[destination, source]) => self.copy_va_list(destination, source),
            (Intrinsic::ThreeWay(greater), &[left, right]) => self.three_way(greater, left, right, ty)?,
            (Intrinsic::SaturatingShift(back), &[value, count]) => self.saturating_shift(back, value, count)?,
            (Intrinsic::Reduce(_) | Intrinsic::Masked(_) | Intrinsic::CountTrailingLanes | Intrinsic::Reverse, _) => {
                self.expand_vector(intrinsic, call)?
            }
            _ => self.expand_float(intrinsic, call)?,
        })
    }

    /// An argument that must be a constant.
    pub(super) fn immediate(&self, argument: Value) -> Result<u64> {
        self.function.as_bits(argument).ok_or_else(|| Error::new("an argument of this intrinsic must be a constant"))
    }

    /// Before LLVM 22 a marker had a size, and any pointer.
    fn lifetime(&mut self, opcode: Opcode, size: Option<&Value>, address: Value) -> Value {
        let covers = |&size: &Value| self.function.as_bits(size) >= Some(self.function.stored(address).bits());
        match self.function.opcode(address) {
            Opcode::Slot if size.is_none_or(covers) => return self.push(Node::new(opcode, &[address]), Type::VOID),
            Opcode::DynamicAlloca | Opcode::Poison | Opcode::Undef => {}
            _ => self.lost_lifetime = true,
        }
        Value::NONE
    }

    fn expect(&mut self, value: Value, expected: Value, is_likely: bool) -> Value {
        if is_likely && self.ty(value).is_int() && self.function.as_bits(expected).is_some() {
            self.build().apply(Opcode::Expect, &[value, expected])
        } else {
            value
        }
    }

    fn load_relative(&mut self, base: Value, offset: Value) -> Value {
        let code = &mut self.build();
        let offset = code.resize(offset, Type::I64, Opcode::SExt);
        let entry = code.push(Node::index(base, offset, 1), Type::PTR);
        let distance = code.load(Type::I32, entry, Align::of(4));
        let distance = code.cast(Opcode::SExt, distance, Type::I64);
        code.push(Node::index(base, distance, 1), Type::PTR)
    }

    fn three_way(&mut self, greater: IntPredicate, left: Value, right: Value, ty: Type) -> Result<Value> {
        require(ty.element().is_int() && ty.element().bits() > 1, "a three-way compare gives at least two bits")?;
        let code = &mut self.build();
        let [above, below] = [greater, greater.swapped()].map(|predicate| {
            let holds = code.icmp(predicate, left, right);
            code.cast(Opcode::ZExt, holds, ty)
        });
        Ok(code.apply(Opcode::Sub, &[above, below]))
    }

    fn saturating_shift(&mut self, back: Opcode, value: Value, count: Value) -> Result<Value> {
        let ty = self.ty(value);
        check_arguments(ty.element().is_int())?;
        let code = &mut self.build();
        let shifted = code.apply(Opcode::Shl, &[value, count]);
        let restored = code.apply(back, &[shifted, count]);
        let exact = code.icmp(IntPredicate::Eq, restored, value);
        let mut bound = code.int(ty, -1);
        if back == Opcode::AShr {
            let sign = code.apply_int(Opcode::AShr, value, i64::from(ty.element().bits() - 1));
            let largest = code.low_ones(ty, ty.element().bits() - 1);
            bound = code.apply(Opcode::Xor, &[sign, largest]);
        }
        Ok(code.select(exact, shifted, bound))
    }
}

fn arity(opcode: Opcode) -> usize {
    use hardie_ir::Shape::{Fixed, Float, Int};
    if let Int(count) | Float(count) | Fixed(count) = opcode.shape() { count.into() } else { usize::MAX }
}
