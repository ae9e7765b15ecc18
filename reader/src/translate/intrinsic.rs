//! The table of intrinsics, and the translation of those on integers and memory.

use bstr::ByteSlice;
use hardie_ir::{Align, Error, Flags, IntPredicate, MathFunction, Node, Opcode, Ordering, Type, Value};

use super::debug::RecordKind;
use super::float::Extreme;
use super::vector::{Masked, Reduction};
use super::{Body, Call, require};
use crate::{Result, limits};

/// How a call of an intrinsic is translated.
#[derive(Clone, Copy)]
pub enum Intrinsic {
    /// The opcode of the same name, with the same operands.
    Plain(Opcode),
    /// An opcode of one operand, which gets this flag if the second argument is true.
    Flagged(Opcode, Flags),
    Math(MathFunction),
    /// The operation, and the test of its overflow.
    WithOverflow(Opcode, Opcode),
    Bulk(Opcode, Flags),
    Lifetime(Opcode),
    Frame(Opcode),
    /// The predicate for "greater".
    ThreeWay(IntPredicate),
    /// The shift that undoes it.
    SaturatingShift(Opcode),
    SaturatingConversion(Opcode),
    Extreme(Extreme),
    Reduce(Reduction),
    Masked(Masked),
    Target(hardie_ir::Intrinsic),
    /// Gives its first argument.
    Identity,
    /// A hint. Its arguments are not even read.
    Dropped,
    /// Its argument is metadata, which the readers hand to `declare_scopes`.
    ScopeStart,
    /// The older form of a debug record. The readers take its arguments.
    Record(RecordKind),
    /// Like the next, it ends in a type. The readers pass its key as a constant.
    TypeTest,
    CheckedLoad,
    AddressOfReturnAddress,
    Assume,
    Canonicalize,
    CountTrailingLanes,
    Expect,
    ExpectWithProbability,
    Frexp,
    IsClass,
    LoadRelative,
    Modf,
    ObjectSize,
    Prefetch,
    Reverse,
    SideEffect,
    SinCos,
    Trap,
    True,
    VaCopy,
    Unsupported,
}

impl Intrinsic {
    /// The intrinsic called `llvm.` and then `name`, with or without the types that it is overloaded on.
    pub fn named(name: &[u8]) -> Self {
        if let Some(own) = name.strip_prefix(hardie_ir::Intrinsic::PREFIX.as_bytes()) {
            return hardie_ir::Intrinsic::named(own).map_or(Self::Unsupported, Self::Target);
        }
        let name = without_types(name);
        Self::all()
            .find(|(known, _)| known.as_bytes() == name)
            .map(|(_, intrinsic)| intrinsic)
            .or_else(|| Reduction::named(name.strip_prefix(REDUCE.as_bytes())?).map(Self::Reduce))
            .unwrap_or(Self::Unsupported)
    }

    /// Each one with its name, apart from the reductions.
    pub(super) fn all() -> impl Iterator<Item = (&'static str, Self)> {
        let plain = PLAIN.iter().map(|&opcode| (opcode.name(), Self::Plain(opcode)));
        let math = MathFunction::ALL.iter().map(|&function| (function.name(), Self::Math(function)));
        NAMED.iter().copied().chain(plain).chain(math)
    }

    /// Refuses the unsupported intrinsic with this whole name.
    pub fn refuse(name: &[u8]) -> Error {
        Error::unsupported(format_args!("the intrinsic `{}`", name.as_bstr()))
    }
}

/// What comes before the name of a [`Reduction`].
pub(super) const REDUCE: &str = "vector.reduce.";

const NAMED: &[(&str, Intrinsic)] = {
    use Opcode::*;
    &[
        ("abs", Intrinsic::Flagged(Abs, Flags::NSW)),
        ("ctlz", Intrinsic::Flagged(Ctlz, Flags::NON_ZERO)),
        ("cttz", Intrinsic::Flagged(Cttz, Flags::NON_ZERO)),
        ("uadd.with.overflow", Intrinsic::WithOverflow(Add, UAddOverflow)),
        ("sadd.with.overflow", Intrinsic::WithOverflow(Add, SAddOverflow)),
        ("usub.with.overflow", Intrinsic::WithOverflow(Sub, USubOverflow)),
        ("ssub.with.overflow", Intrinsic::WithOverflow(Sub, SSubOverflow)),
        ("umul.with.overflow", Intrinsic::WithOverflow(Mul, UMulOverflow)),
        ("smul.with.overflow", Intrinsic::WithOverflow(Mul, SMulOverflow)),
        ("memcpy", Intrinsic::Bulk(Memcpy, Flags::empty())),
        ("memcpy.inline", Intrinsic::Bulk(Memcpy, Flags::INLINE)),
        ("memmove", Intrinsic::Bulk(Memmove, Flags::empty())),
        ("memset", Intrinsic::Bulk(Memset, Flags::empty())),
        ("memset.inline", Intrinsic::Bulk(Memset, Flags::INLINE)),
        ("lifetime.start", Intrinsic::Lifetime(LifetimeStart)),
        ("lifetime.end", Intrinsic::Lifetime(LifetimeEnd)),
        ("frameaddress", Intrinsic::Frame(FrameAddress)),
        ("returnaddress", Intrinsic::Frame(ReturnAddress)),
        ("ucmp", Intrinsic::ThreeWay(IntPredicate::Ugt)),
        ("scmp", Intrinsic::ThreeWay(IntPredicate::Sgt)),
        ("ushl.sat", Intrinsic::SaturatingShift(LShr)),
        ("sshl.sat", Intrinsic::SaturatingShift(AShr)),
        ("fptoui.sat", Intrinsic::SaturatingConversion(FpToUi)),
        ("fptosi.sat", Intrinsic::SaturatingConversion(FpToSi)),
        ("minimum", Intrinsic::Extreme(Extreme::Minimum)),
        ("maximum", Intrinsic::Extreme(Extreme::Maximum)),
        ("minimumnum", Intrinsic::Extreme(Extreme::MinimumNumber)),
        ("maximumnum", Intrinsic::Extreme(Extreme::MaximumNumber)),
        ("masked.load", Intrinsic::Masked(Masked::Load)),
        ("masked.store", Intrinsic::Masked(Masked::Store)),
        ("masked.gather", Intrinsic::Masked(Masked::Gather)),
        ("masked.scatter", Intrinsic::Masked(Masked::Scatter)),
        ("masked.expandload", Intrinsic::Masked(Masked::Expand)),
        ("masked.compressstore", Intrinsic::Masked(Masked::Compress)),
        ("arithmetic.fence", Intrinsic::Plain(Freeze)),
        // The address of a thread-local global is already this thread's once it is an operand.
        ("threadlocal.address", Intrinsic::Identity),
        ("annotation", Intrinsic::Identity),
        ("ptr.annotation", Intrinsic::Identity),
        ("ssa.copy", Intrinsic::Identity),
        ("launder.invariant.group", Intrinsic::Identity),
        ("strip.invariant.group", Intrinsic::Identity),
        ("dbg.declare", Intrinsic::Record(RecordKind::Declare)),
        ("dbg.value", Intrinsic::Record(RecordKind::Value)),
        ("dbg.assign", Intrinsic::Record(RecordKind::Assign)),
        ("dbg.label", Intrinsic::Record(RecordKind::Label)),
        ("dbg.addr", Intrinsic::Record(RecordKind::Declare)),
        ("donothing", Intrinsic::Dropped),
        ("va_end", Intrinsic::Dropped),
        ("experimental.noalias.scope.decl", Intrinsic::ScopeStart),
        ("invariant.start", Intrinsic::Dropped),
        ("invariant.end", Intrinsic::Dropped),
        ("var.annotation", Intrinsic::Dropped),
        ("codeview.annotation", Intrinsic::Dropped),
        ("fake.use", Intrinsic::Dropped),
        ("pseudoprobe", Intrinsic::Dropped),
        ("clear_cache", Intrinsic::Dropped),
        ("addressofreturnaddress", Intrinsic::AddressOfReturnAddress),
        ("assume", Intrinsic::Assume),
        ("canonicalize", Intrinsic::Canonicalize),
        ("experimental.cttz.elts", Intrinsic::CountTrailingLanes),
        ("expect", Intrinsic::Expect),
        ("expect.with.probability", Intrinsic::ExpectWithProbability),
        ("frexp", Intrinsic::Frexp),
        ("is.fpclass", Intrinsic::IsClass),
        ("load.relative", Intrinsic::LoadRelative),
        ("modf", Intrinsic::Modf),
        ("objectsize", Intrinsic::ObjectSize),
        ("prefetch", Intrinsic::Prefetch),
        ("vector.reverse", Intrinsic::Reverse),
        ("experimental.vector.reverse", Intrinsic::Reverse),
        ("sideeffect", Intrinsic::SideEffect),
        ("sincos", Intrinsic::SinCos),
        ("trap", Intrinsic::Trap),
        ("ubsantrap", Intrinsic::Trap),
        ("allow.runtime.check", Intrinsic::True),
        ("allow.ubsan.check", Intrinsic::True),
        ("type.test", Intrinsic::TypeTest),
        ("type.checked.load", Intrinsic::CheckedLoad),
        // Code that we never see may derive from a public class.
        ("public.type.test", Intrinsic::True),
        ("va_copy", Intrinsic::VaCopy),
    ]
};

const PLAIN: &[Opcode] = {
    use Opcode::*;
    &[
        UMin,
        UMax,
        SMin,
        SMax,
        UAddSat,
        SAddSat,
        USubSat,
        SSubSat,
        Fshl,
        Fshr,
        Ctpop,
        Bswap,
        BitReverse,
        FAbs,
        Sqrt,
        CopySign,
        MinNum,
        MaxNum,
        Fma,
        FMulAdd,
        IsConstant,
        PtrMask,
        StackSave,
        StackRestore,
        VaStart,
        DebugTrap,
        TypeId,
    ]
};

/// Cuts `name` before its first part that spells a type, such as `i32`, `v4f32`, `p0` or `sl_i64i64s`.
fn without_types(name: &[u8]) -> &[u8] {
    let is_type = |part: &[u8]| match part {
        [b'i' | b'f' | b'v' | b'p' | b'a', digit, ..] | [b'b', b'f', digit, ..] => digit.is_ascii_digit(),
        _ => false,
    };
    let is_struct = |part: &[u8]| part.starts_with(b"sl_") || part.starts_with(b"s_");
    let end = memchr::memchr_iter(b'.', name).find(|&dot| is_type(&name[dot + 1..]) || is_struct(&name[dot + 1..]));
    &name[..end.unwrap_or(name.len())]
}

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
            let largest = low_ones(code, ty, ty.element().bits() - 1);
            bound = code.apply(Opcode::Xor, &[sign, largest]);
        }
        Ok(code.select(exact, shifted, bound))
    }
}

/// The integer of type `ty` whose low `count` bits are set, in every lane.
pub(super) fn low_ones(function: &mut hardie_ir::Function, ty: Type, count: u32) -> Value {
    let mut words = vec![u64::MAX; count as usize / 64];
    words.push((1 << (count % 64)) - 1);
    let lane = function.wide_constant(ty.element(), &words);
    function.splat(ty, lane)
}

fn arity(opcode: Opcode) -> usize {
    use hardie_ir::Shape::{Fixed, Float, Int};
    if let Int(count) | Float(count) | Fixed(count) = opcode.shape() { count.into() } else { usize::MAX }
}
