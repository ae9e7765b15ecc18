//! Arithmetic, compares and conversions. The operands' type chooses the instruction.

use hardie_ir::{self as ir, Flags, FloatPredicate, IntPredicate, MathFunction, Node, Opcode};

use super::body::Body;
use super::types::Kind;
use super::{Access, Builder, Checked, Operand, Type, Value, require};

/// What the optimizer may assume of one instruction. If it is false, the result is poison: using it is undefined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Promise {
    /// The result of this `add`, `sub`, `mul` or `shl` fits its type.
    NoOverflow,
    /// This `div` or `shr` leaves no remainder.
    Exact,
    /// This floating-point operation meets no NaN or infinity, and may be rearranged like real arithmetic.
    FastMath,
}

/// The opcodes of an operation for signed integers, unsigned integers, floating-point numbers and `bool`.
type Opcodes = [Option<Opcode>; 4];

fn choose(opcodes: Opcodes, ty: Type) -> Checked<Opcode> {
    let opcode = match ty.lane().kind() {
        Kind::Int { signed: true, .. } => opcodes[0],
        Kind::Int { signed: false, .. } => opcodes[1],
        Kind::Float => opcodes[2],
        Kind::Bool => opcodes[3],
        _ => None,
    };
    opcode.ok_or_else(|| format!("it does not apply to `{ty}`"))
}

macro_rules! opcode {
    (_) => {
        None
    };
    ($opcode:ident) => {
        Some(Opcode::$opcode)
    };
}

macro_rules! operations {
    ($($(#[$doc:meta])* $name:ident($($operand:ident),+): $($opcode:tt)|+;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self, $($operand: impl Into<Operand>),+) -> Value {
            self.operate(stringify!($name), [$(opcode!($opcode)),+], [$($operand.into()),+])
        }
    )*};
}

macro_rules! compares {
    ($($(#[$doc:meta])* $name:ident: $int:ident | $float:ident;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self, left: impl Into<Operand>, right: impl Into<Operand>) -> Value {
            self.compare(stringify!($name), IntPredicate::$int, FloatPredicate::$float, [left.into(), right.into()])
        }
    )*};
}

/// Arithmetic on scalars, and lane by lane on vectors. The operands have one type. Integers wrap around.
impl Builder {
    operations! {
        /// `left + right`.
        add(left, right): Add | Add | FAdd | _;
        /// `left - right`.
        sub(left, right): Sub | Sub | FSub | _;
        /// `left * right`.
        mul(left, right): Mul | Mul | FMul | _;
        /// `left / right`. Integers round toward zero, and are undefined for a divisor of 0 and for `MIN / -1`.
        div(left, right): SDiv | UDiv | FDiv | _;
        /// The remainder of [`div`](Self::div), with the sign of `left`.
        rem(left, right): SRem | URem | FRem | _;
        /// The upper half of the full product.
        mul_high(left, right): SMulHigh | UMulHigh | _ | _;
        /// The sum, clamped to the type's range.
        saturating_add(left, right): SAddSat | UAddSat | _ | _;
        /// The difference, clamped to the type's range.
        saturating_sub(left, right): SSubSat | USubSat | _ | _;
        /// Whether [`add`](Self::add) wraps around. The two become one instruction.
        add_overflows(left, right): SAddOverflow | UAddOverflow | _ | _;
        /// Whether [`sub`](Self::sub) wraps around.
        sub_overflows(left, right): SSubOverflow | USubOverflow | _ | _;
        /// Whether [`mul`](Self::mul) wraps around.
        mul_overflows(left, right): SMulOverflow | UMulOverflow | _ | _;
        /// The lesser one, and not a NaN if there is a choice.
        min(left, right): SMin | UMin | MinNum | _;
        /// The greater one, and not a NaN if there is a choice.
        max(left, right): SMax | UMax | MaxNum | _;
        /// `left & right`.
        and(left, right): And | And | _ | And;
        /// `left | right`.
        or(left, right): Or | Or | _ | Or;
        /// `left ^ right`.
        xor(left, right): Xor | Xor | _ | Xor;
        /// The magnitude. The least signed integer stays itself.
        abs(value): Abs | _ | FAbs | _;
        /// The number of zeros above the highest one.
        leading_zeros(value): Ctlz | Ctlz | _ | _;
        /// The number of zeros below the lowest one.
        trailing_zeros(value): Cttz | Cttz | _ | _;
        /// The number of ones.
        count_ones(value): Ctpop | Ctpop | _ | _;
        /// The bytes in reverse order.
        swap_bytes(value): Bswap | Bswap | _ | _;
        /// The bits in reverse order.
        reverse_bits(value): BitReverse | BitReverse | _ | _;
        /// The square root.
        sqrt(value): _ | _ | Sqrt | _;
        /// `magnitude` with the sign of `sign`.
        copy_sign(magnitude, sign): _ | _ | CopySign | _;
        /// `left * right + addend`, rounded once.
        fma(left, right, addend): _ | _ | Fma | _;
        /// The upper half of `high:low << amount`. With one value as both halves, it rotates.
        funnel_shl(high, low, amount): Fshl | Fshl | _ | _;
        /// The lower half of `high:low >> amount`.
        funnel_shr(high, low, amount): Fshr | Fshr | _ | _;
    }

    compares! {
        /// `left == right`. Like the other compares it gives a `bool`, takes pointers too, and treats a NaN as C does.
        eq: Eq | Oeq;
        /// `left != right`.
        ne: Ne | Une;
        /// `left < right`.
        lt: Slt | Olt;
        /// `left <= right`.
        le: Sle | Ole;
        /// `left > right`.
        gt: Sgt | Ogt;
        /// `left >= right`.
        ge: Sge | Oge;
    }

    /// `value << amount`. The amount is taken modulo the width.
    #[track_caller]
    pub fn shl(&self, value: impl Into<Operand>, amount: impl Into<Operand>) -> Value {
        let operands = [value.into(), amount.into()];
        self.attempt("shl", |body| body.shift([Opcode::Shl; 2], operands))
    }

    /// `value >> amount`, which keeps the sign of a signed type. The amount is taken modulo the width.
    #[track_caller]
    pub fn shr(&self, value: impl Into<Operand>, amount: impl Into<Operand>) -> Value {
        let operands = [value.into(), amount.into()];
        self.attempt("shr", |body| body.shift([Opcode::AShr, Opcode::LShr], operands))
    }

    /// `-value`.
    #[track_caller]
    pub fn neg(&self, value: Value) -> Value {
        match value.ty.lane().is_float() {
            true => self.operate("neg", [Some(Opcode::FNeg); 4], [value.into()]),
            false => self.operate("neg", [Some(Opcode::Sub), Some(Opcode::Sub), None, None], [0.into(), value.into()]),
        }
    }

    /// Every bit of an integer or a `bool` inverted.
    #[track_caller]
    pub fn not(&self, value: Value) -> Value {
        let ones = if value.ty.lane() == Type::BOOL { true.into() } else { Operand::from(-1) };
        self.operate("not", [Some(Opcode::Xor), Some(Opcode::Xor), None, Some(Opcode::Xor)], [value.into(), ones])
    }

    /// A function of the C math library, without `errno`. Those that round to an integer give an `i64`.
    #[track_caller]
    pub fn math(&self, function: MathFunction, arguments: &[Value]) -> Value {
        self.attempt("math", |body| {
            let count = 1 + usize::from(function.is_binary());
            require!(arguments.len() == count, "`{}` takes {count} arguments", function.name());
            let (ids, ty) = (body.own_plain(arguments)?, arguments[0].ty);
            let result = if function.gives_integer() { ty.with_lane(Type::I64) } else { ty };
            if function != MathFunction::PowI {
                body.need_routine(function.name(), &[ty, arguments[count - 1].ty][..count], result);
            }
            Ok(body.push(Node::math(function, &ids), result))
        })
    }

    /// `if_true` or `if_false`, of any type. A vector of `bool` chooses lane by lane.
    #[track_caller]
    pub fn select(&self, condition: Value, if_true: impl Into<Operand>, if_false: impl Into<Operand>) -> Value {
        let choices = [if_true.into(), if_false.into()];
        self.attempt("select", |body| {
            let (ty, [if_true, if_false]) = body.alike(choices)?;
            let expected = if condition.ty.held().is_vector() { ty.with_lane(Type::BOOL) } else { Type::BOOL };
            let condition = body.operand(condition, expected)?;
            Ok(body.apply(Opcode::Select, &[condition, if_true, if_false], ty))
        })
    }

    /// `value` as a `ty`, like a cast in C: between integers, floating-point numbers, `bool` and pointers, or lane by
    /// lane. A number that is out of an integer's range gives some integer.
    #[track_caller]
    pub fn convert(&self, value: Value, ty: Type) -> Value {
        self.attempt("convert", |body| body.convert(value, ty))
    }

    /// The bytes of `value` as a `ty` of the same size.
    #[track_caller]
    pub fn bitcast(&self, value: Value, ty: Type) -> Value {
        self.attempt("bitcast", |body| {
            let (id, from) = (body.own(value)?, value.ty);
            ty.check_storable()?;
            let is_numeric = |ty: Type| ty.held().element() != ir::Type::PTR;
            if is_numeric(from) && is_numeric(ty) && from.held().bits() == ty.held().bits() {
                let id = body.reinterpret(id, ty.held());
                return Ok(body.value(id, ty));
            }
            require!(from.size() == ty.size(), "`{from}` and `{ty}` differ in size");
            let slot = body.slot(Type::union(&[from, ty]))?;
            body.store(slot, value, Access::new())?;
            body.load(ty, slot, Access::new())
        })
    }

    /// Lets the optimizer assume something of the instruction that has just given `value`, and gives it back.
    #[track_caller]
    pub fn promise(&self, value: Value, promise: Promise) -> Value {
        self.attempt("promise", |body| {
            use Opcode::{AShr, Add, LShr, Mul, SDiv, Shl, Sub, UDiv};
            let id = body.own(value)?;
            let flags = match (promise, body.function.opcode(id)) {
                (Promise::NoOverflow, Add | Sub | Mul | Shl) if value.ty.lane().is_signed() => Flags::NSW,
                (Promise::NoOverflow, Add | Sub | Mul | Shl) => Flags::NUW,
                (Promise::Exact, SDiv | UDiv | AShr | LShr) => Flags::EXACT,
                (Promise::FastMath, opcode) if opcode.allowed_flags() == Flags::FAST => Flags::FAST,
                _ => return Err(format!("`{promise:?}` does not apply to the instruction that gave the value")),
            };
            // A promise holds wherever the instruction runs, and not only on the paths that come here.
            let block = body.last_block();
            let is_latest = !body.function.is_terminated(block) && body.function.body(block).next_back() == Some(id);
            require!(is_latest, "the value must come from the instruction just before");
            body.function.set_flags(id, body.function.flags(id) | flags);
            Ok(value)
        })
    }

    /// Lets the optimizer assume that `condition` is true here.
    #[track_caller]
    pub fn assume(&self, condition: Value) {
        self.attempt("assume", |body| {
            body.operand(condition, Type::BOOL).map(|id| _ = body.apply(Opcode::Assume, &[id], Type::VOID))
        })
    }

    /// `value`, or some ordinary value if a broken [promise](Self::promise) has made it poison.
    #[track_caller]
    pub fn freeze(&self, value: Value) -> Value {
        self.attempt("freeze", |body| body.own_plain(&[value]).map(|ids| body.apply(Opcode::Freeze, &ids, value.ty)))
    }

    #[track_caller]
    fn operate<const N: usize>(&self, name: &'static str, opcodes: Opcodes, operands: [Operand; N]) -> Value {
        self.attempt(name, |body| {
            let (ty, ids) = body.alike(operands)?;
            let opcode = choose(opcodes, ty)?;
            if opcodes[0] != opcodes[1] {
                operands.iter().try_for_each(|operand| operand.check_in_range(ty))?;
            }
            match opcode {
                Opcode::FRem => body.need_routine("fmod", &[ty; N], ty),
                Opcode::Fma => body.need_routine("fma", &[ty; N], ty),
                _ => {}
            }
            Ok(body.apply(
                opcode,
                &ids,
                if opcode.shape() == ir::Shape::Overflow { ty.with_lane(Type::BOOL) } else { ty },
            ))
        })
    }

    #[track_caller]
    fn compare(
        &self,
        name: &'static str,
        signed: IntPredicate,
        float: FloatPredicate,
        operands: [Operand; 2],
    ) -> Value {
        self.attempt(name, |body| {
            let (ty, [left, right]) = body.alike(operands)?;
            require!(!ty.is_aggregate(), "it does not apply to `{ty}`");
            if signed != signed.unsigned() {
                operands.iter().try_for_each(|operand| operand.check_in_range(ty))?;
            }
            let node = match ty.lane() {
                lane if lane.is_float() => Node::fcmp(float, left, right),
                lane if lane.is_signed() => Node::icmp(signed, left, right),
                _ => Node::icmp(signed.unsigned(), left, right),
            };
            Ok(body.push(node, ty.with_lane(Type::BOOL)))
        })
    }
}

impl Body {
    /// The IR's values for scalars and vectors.
    pub fn own_plain(&self, values: &[Value]) -> Checked<Vec<ir::Value>> {
        let own = |&value: &Value| {
            require!(!value.ty.is_aggregate(), "it does not apply to `{}`", value.ty);
            self.own(value)
        };
        values.iter().map(own).collect()
    }

    /// The bits of `value` as a `ty`.
    pub fn reinterpret(&mut self, value: ir::Value, ty: ir::Type) -> ir::Value {
        if self.function.ty(value) == ty { value } else { self.code().cast(Opcode::Bitcast, value, ty) }
    }

    fn shift(&mut self, [signed, unsigned]: [Opcode; 2], operands: [Operand; 2]) -> Checked<Value> {
        let (ty, [value, amount]) = self.alike(operands)?;
        let (opcode, width) = (choose([Some(signed), Some(unsigned), None, None], ty)?, ty.lane().held().bits());
        let amount = match self.function.as_bits(amount) {
            Some(known) => self.function.constant(ty.held(), known % u64::from(width)),
            None if width.is_power_of_two() => self.code().apply_int(Opcode::And, amount, (width - 1).into()),
            None => self.code().apply_int(Opcode::URem, amount, width.into()),
        };
        Ok(self.apply(opcode, &[value, amount], ty))
    }

    pub fn convert(&mut self, value: Value, ty: Type) -> Checked<Value> {
        let (id, from) = (self.own(value)?, value.ty);
        ty.check_storable()?;
        let (source, target, held) = (from.lane(), ty.lane(), ty.held());
        let is_possible = source.is_scalar()
            && target.is_scalar()
            && from.with_lane(target) == ty
            && !((source == Type::PTR && target.is_float()) || (source.is_float() && target == Type::PTR));
        require!(is_possible || from == ty, "`{from}` cannot be converted to `{ty}`");
        let extension = if source.is_signed() { Opcode::SExt } else { Opcode::ZExt };
        let words = held.with_element(ir::Type::I64);
        let code = &mut self.code();
        let id = match (source.kind(), target.kind()) {
            _ if from == ty => id,
            (_, Kind::Bool) => {
                let zero = code.zero(from.held());
                match source.is_float() {
                    true => code.fcmp(FloatPredicate::Une, id, zero),
                    false => code.icmp(IntPredicate::Ne, id, zero),
                }
            }
            (Kind::Float, Kind::Float) if from.held().bits() < held.bits() => code.cast(Opcode::FpExt, id, held),
            (Kind::Float, Kind::Float) => code.cast(Opcode::FpTrunc, id, held),
            (Kind::Float, _) => {
                let whole = code.cast(if target.is_signed() { Opcode::FpToSi } else { Opcode::FpToUi }, id, held);
                code.apply(Opcode::Freeze, &[whole])
            }
            (_, Kind::Float) => code.cast(if source.is_signed() { Opcode::SiToFp } else { Opcode::UiToFp }, id, held),
            (Kind::Pointer, _) => {
                let word = code.cast(Opcode::PtrToInt, id, words);
                code.resize(word, held, extension)
            }
            (_, Kind::Pointer) => {
                let word = code.resize(id, words, extension);
                code.cast(Opcode::IntToPtr, word, held)
            }
            _ => code.resize(id, held, extension),
        };
        Ok(self.value(id, ty))
    }
}
