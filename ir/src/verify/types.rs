//! The typing rule of each opcode.

use super::{Fault, Verifier, require};
use crate::{Intrinsic, MathFunction, Node, Opcode, Ordering, Parameter, RmwOperation, Shape, Type, Value};

const BOOL: Type = Type::I1;
const PTR: Type = Type::PTR;
const VOID: Type = Type::VOID;

impl Verifier<'_> {
    /// `operands` holds the types of the inline operands, padded with `void`.
    #[inline(always)]
    pub(super) fn check_types(&self, value: Value, node: &Node, ty: Type, operands: [Type; 3]) -> Result<(), Fault> {
        let [first, second, _] = operands;
        if !node.opcode.allowed_flags().contains(node.flags) {
            return Err(Fault::new(value, &format!("`{}` has a flag that it does not take", node.opcode.name())));
        }
        let uniform = |count: u8| operands[..count.into()].iter().all(|&operand| operand == ty);
        let sound = match node.opcode.shape() {
            Shape::Leaf => false,
            Shape::Int(count) => {
                ty.element().is_int()
                    && uniform(count)
                    && (node.opcode != Opcode::Bswap || ty.element().bits().is_multiple_of(16))
            }
            Shape::Float(count) => ty.element().is_float() && uniform(count),
            Shape::Overflow => first.element().is_int() && first == second && ty == first.with_element(BOOL),
            Shape::Cast => is_cast(node.opcode, first, ty),
            _ if let Some(intrinsic) = Intrinsic::of(node) => return self.check_intrinsic(value, intrinsic),
            Shape::Fixed(_) => self.obeys_own_rule(value, node, ty, operands)?,
            Shape::List => return self.check_list(value),
        };
        if sound { Ok(()) } else { Err(self.ill_typed(value)) }
    }

    #[inline(always)]
    fn obeys_own_rule(&self, value: Value, node: &Node, ty: Type, operands: [Type; 3]) -> Result<bool, Fault> {
        use Opcode::*;
        let [first, second, third] = operands;
        let is = |expected: [Type; 3], result: Type| operands == expected && ty == result;
        let first_operand = || self.function.operand(value, 0);
        Ok(match node.opcode {
            Load | Store | AtomicRmw | CmpXchg => {
                let accessed = if node.opcode == Store { second } else { ty };
                if node.opcode > Store || !node.is_plain_access() {
                    check_atomic(value, node, accessed)?;
                }
                accessed != VOID
                    && match node.opcode {
                        Load => first == PTR,
                        Store => first == PTR && ty == VOID,
                        AtomicRmw => first == PTR && second == ty,
                        _ => operands == [PTR, ty, ty],
                    }
            }
            Offset => ty.element() == PTR && first == ty,
            Index | PtrMask => ty.element() == PTR && first == ty && second == ty.with_element(Type::I64),
            ICmp => is_int_or_pointer(first.element()) && is([first, first, VOID], first.with_element(BOOL)),
            FCmp => first.element().is_float() && is([first, first, VOID], first.with_element(BOOL)),
            UnaryMath | BinaryMath => {
                let function = node.math_function();
                function.is_binary() == (node.opcode == BinaryMath) && is_math(function, operands, ty)
            }
            Select => {
                ty != VOID
                    && (first == BOOL || (ty.is_vector() && first == ty.with_element(BOOL)))
                    && [second, third] == [ty, ty]
            }
            Freeze => ty != VOID && first == ty,
            Expect => ty.element().is_int() && operands == [ty, ty, VOID],
            IsConstant => first != VOID && ty == BOOL,
            TypeTest => first == PTR && ty == BOOL,
            ObjectSize => {
                let unknown = self.function.as_signed(self.function.operand(value, 1));
                ty.is_int() && operands == [PTR, ty, VOID] && matches!(unknown, Some(0 | -1))
            }
            ExtractValue => self.field(first, node) == Some(ty),
            InsertValue => first == ty && self.field(first, node) == Some(second),
            ExtractElement => first.is_vector() && is([first, Type::I64, VOID], first.element()),
            InsertElement => ty.is_vector() && operands == [ty, ty.element(), Type::I64],
            Shuffle => {
                first.is_vector()
                    && third.is_vector()
                    && is([first, first, third.with_element(Type::I32)], third.with_element(first.element()))
                    && self.check_mask(value, first.lanes()).map(|()| true)?
            }
            ThreadLocal => {
                let message = "the operand of `llvm.threadlocal.address` must be a thread-local variable";
                require(self.is_thread_local(first_operand()), value, message)?;
                ty == PTR
            }
            Fence => {
                let message = "a fence must be `acquire`, `release`, `acq_rel` or `seq_cst`";
                require(node.access().ordering >= Ordering::Acquire, value, message)?;
                ty == VOID
            }
            Memcpy | Memmove => is([PTR, PTR, Type::I64], VOID),
            Memset => is([PTR, Type::I8, Type::I64], VOID),
            LifetimeStart | LifetimeEnd => {
                let on_slot = self.function.opcode(first_operand()) == Slot;
                require(on_slot, value, "a lifetime marker needs a static `alloca`")?;
                ty == VOID
            }
            Prefetch => {
                require(node.immediate() <= 3, value, "the locality of a prefetch must be from 0 to 3")?;
                first == PTR && ty == VOID
            }
            DynamicAlloca => first == Type::I64 && ty == PTR,
            StackSave | StackGuard | FrameAddress | ReturnAddress => ty == PTR,
            StackRestore | VaStart => first == PTR && ty == VOID,
            Assume | Branch => first == BOOL && ty == VOID,
            TypeId => {
                let constant = self.function.opcode(first_operand()).is_constant();
                require(constant, value, "the operand of `llvm.eh.typeid.for` must be a constant")?;
                first == PTR && ty == Type::I32
            }
            Switch => first.is_int() && first.bits() <= 64 && ty == VOID,
            Resume => self.is_exception(first) && ty == VOID,
            ScopeStart | Trap | DebugTrap | Jump | Unreachable => ty == VOID,
            other => unreachable!("{other:?} has no typing rule"),
        })
    }

    fn check_intrinsic(&self, value: Value, intrinsic: Intrinsic) -> Result<(), Fault> {
        let (function, params) = (self.function, intrinsic.params());
        let fits = |(argument, param): (Value, &Parameter)| {
            function.ty(argument) == param.ty && (!param.is_immediate || function.as_bits(argument).is_some())
        };
        let is_sound = function.opcode(value) == intrinsic.opcode()
            && function.ty(value) == intrinsic.result(&self.module.context)
            && function.operands(value).len() == params.len()
            && function.operands(value).zip(params).all(fits);
        if is_sound {
            Ok(())
        } else {
            Err(Fault::new(value, &format!("the arguments do not fit `{}`", intrinsic.full_name())))
        }
    }

    fn field(&self, ty: Type, node: &Node) -> Option<Type> {
        let aggregate = ty.is_aggregate().then(|| self.module.context.aggregate(ty))?;
        (node.immediate() < aggregate.count()).then(|| aggregate.field(node.immediate()))
    }

    /// Whether `ty` is `{ptr, i32}`.
    pub(super) fn is_exception(&self, ty: Type) -> bool {
        ty.is_aggregate() && {
            let aggregate = self.module.context.aggregate(ty);
            aggregate.count() == 2 && [aggregate.field(0), aggregate.field(1)] == [PTR, Type::I32]
        }
    }

    fn check_mask(&self, shuffle: Value, lanes: u32) -> Result<(), Fault> {
        let function = self.function;
        let mask = function.operand(shuffle, 2);
        let in_range = |&lane: &Value| function.as_bits(lane).is_none_or(|index| index < 2 * u64::from(lanes));
        let sound = function.opcode(mask).is_constant() && function.elements(mask).iter().all(in_range);
        require(sound, shuffle, "the mask of `shufflevector` must be a constant that names lanes of its operands")
    }

    #[cold]
    pub(super) fn ill_typed(&self, value: Value) -> Fault {
        let (function, context) = (self.function, &self.module.context);
        let (node, ty) = (function.stored(value), function.ty(value));
        let name = match node.opcode {
            Opcode::UnaryMath | Opcode::BinaryMath => node.math_function().name(),
            Opcode::Offset | Opcode::Index => "getelementptr",
            opcode => opcode.name(),
        };
        let types: Vec<_> =
            function.operands(value).map(|operand| format!("`{}`", context.show(function.ty(operand)))).collect();
        let takes = if types.is_empty() { "nothing".into() } else { types.join(", ") };
        let gives = if ty == VOID { String::new() } else { format!(" and give `{}`", context.show(ty)) };
        Fault::new(value, &format!("`{name}` cannot take {takes}{gives}"))
    }
}

fn is_int_or_pointer(ty: Type) -> bool {
    ty.is_int() || ty == PTR
}

#[inline]
fn is_cast(opcode: Opcode, from: Type, to: Type) -> bool {
    use Opcode::*;
    let (source, target) = (from.element(), to.element());
    if opcode == Bitcast {
        return from.bits() > 0 && from.bits() == to.bits() && source != PTR && target != PTR;
    }
    from.is_vector() == to.is_vector()
        && from.lanes() == to.lanes()
        && match opcode {
            Trunc => source.is_int() && target.is_int() && source.bits() > target.bits(),
            ZExt | SExt => source.is_int() && target.is_int() && source.bits() < target.bits(),
            FpTrunc => source.is_float() && target.is_float() && source.bits() > target.bits(),
            FpExt => source.is_float() && target.is_float() && source.bits() < target.bits(),
            FpToUi | FpToSi => source.is_float() && target.is_int(),
            UiToFp | SiToFp => source.is_int() && target.is_float(),
            PtrToInt => source == PTR && target == Type::I64,
            _ => source == Type::I64 && target == PTR,
        }
}

fn is_math(function: MathFunction, [first, second, _]: [Type; 3], ty: Type) -> bool {
    let result_fits = match function.gives_integer() {
        true => ty.element().is_int() && ty == first.with_element(ty.element()),
        false => ty == first,
    };
    let expected = match function {
        MathFunction::PowI => Type::I32,
        MathFunction::LdExp => first.with_element(Type::I32),
        _ if function.is_binary() => first,
        _ => VOID,
    };
    first.element().is_float() && result_fits && second == expected
}

fn check_atomic(value: Value, node: &Node, ty: Type) -> Result<(), Fault> {
    let ordering = node.access().ordering;
    let ordered = match node.opcode {
        Opcode::Load => !matches!(ordering, Ordering::Release | Ordering::AcqRel),
        Opcode::Store => !matches!(ordering, Ordering::Acquire | Ordering::AcqRel),
        _ => ordering >= Ordering::Monotonic,
    };
    if !ordered {
        let name = if ordering == Ordering::NotAtomic { "non-atomic" } else { ordering.name() };
        return Err(Fault::new(value, &format!("`{}` cannot be {name}", node.opcode.name())));
    }
    if ordering == Ordering::NotAtomic {
        return Ok(());
    }
    let sized = ty.bits() >= 8 && ty.bits().is_power_of_two();
    require(sized, value, "the size of an atomic access must be a power of two, and at least a byte")?;
    let suits = match node.opcode {
        // Legalization carries the sixteen bytes of `cmpxchg16b` as an `fp128`.
        Opcode::CmpXchg => is_int_or_pointer(ty) || ty == Type::F128,
        Opcode::AtomicRmw => match node.rmw_operation() {
            RmwOperation::Xchg => ty.is_scalar(),
            operation if operation >= RmwOperation::FAdd => ty.element().is_float(),
            _ => ty.is_int(),
        },
        _ => true,
    };
    require(suits, value, "this atomic operation does not apply to its type")
}
