//! The instructions that need more than one node, or a check that the verifier would be too late for.

use hardie_ir::{
    Access, Align, Block, Context, Error, Flags, IntPredicate, Node, Opcode, Ordering, RmwOperation, Type, Value,
};
use smallvec::SmallVec;

use super::float::Extreme;
use super::{Body, describe, require};
use crate::{Result, limits};

/// What an `atomicrmw` does: an operation of the IR, or one that becomes a loop.
#[derive(Clone, Copy)]
pub enum Update {
    Native(RmwOperation),
    IncrementWrapping,
    DecrementWrapping,
    SubtractIfAble,
    SubtractSaturating,
    Maximum,
    Minimum,
}

impl Update {
    pub fn named(name: &[u8]) -> Option<Self> {
        Some(match name {
            b"uinc_wrap" => Self::IncrementWrapping,
            b"udec_wrap" => Self::DecrementWrapping,
            b"usub_cond" => Self::SubtractIfAble,
            b"usub_sat" => Self::SubtractSaturating,
            b"fmaximum" => Self::Maximum,
            b"fminimum" => Self::Minimum,
            _ => Self::Native(RmwOperation::from_name(name)?),
        })
    }
}

pub fn refuse_instruction(name: &str) -> Error {
    Error::unsupported(format_args!("the instruction `{name}`"))
}

/// Checks a cast by LLVM's rules, which are wider than the IR's.
pub(super) fn check_cast(context: &Context, opcode: Opcode, from: Type, to: Type) -> Result<()> {
    let (source, result) = (from.element(), to.element());
    let lane_by_lane = from.is_vector() == to.is_vector() && from.lanes() == to.lanes();
    let is_valid = match opcode {
        Opcode::Bitcast if source == Type::PTR || result == Type::PTR => source == result && from.lanes() == to.lanes(),
        Opcode::Bitcast => from.bits() == to.bits() && from.bits() > 0,
        _ if !lane_by_lane => false,
        Opcode::Trunc => source.is_int() && result.is_int() && source.bits() > result.bits(),
        Opcode::ZExt | Opcode::SExt => source.is_int() && result.is_int() && source.bits() < result.bits(),
        Opcode::PtrToInt => source == Type::PTR && result.is_int(),
        Opcode::IntToPtr => source.is_int() && result == Type::PTR,
        _ => source != result,
    };
    if is_valid {
        return Ok(());
    }
    let (from, to) = (describe(context, from), describe(context, to));
    Err(Error::new(format!("`{}` cannot convert {from} to {to}", opcode.name())))
}

impl Body<'_> {
    /// An operation whose result has the type of its first operand.
    #[inline]
    pub fn apply(&mut self, opcode: Opcode, operands: &[Value], flags: Flags) -> Value {
        self.push(Node::new(opcode, operands).with_flags(flags & opcode.allowed_flags()), self.ty(operands[0]))
    }

    #[inline]
    pub fn compare(&mut self, node: Node, flags: Flags) -> Value {
        let ty = self.ty(node.operands()[0]).with_element(Type::I1);
        self.push(node.with_flags(flags & node.opcode.allowed_flags()), ty)
    }

    pub fn select(&mut self, operands: [Value; 3], flags: Flags) -> Value {
        let ty = self.ty(operands[1]);
        let flags = if ty.element().is_float() { flags & Flags::FAST } else { Flags::empty() };
        self.push(Node::new(Opcode::Select, &operands).with_flags(flags), ty)
    }

    pub fn cast(&mut self, opcode: Opcode, value: Value, to: Type, flags: Flags) -> Result<Value> {
        let from = self.ty(value);
        check_cast(self.context(), opcode, from, to)?;
        let address = from.with_element(Type::I64);
        Ok(match opcode {
            Opcode::Bitcast if from == to => value,
            Opcode::Bitcast if to == Type::PTR => self.lane(value, 0),
            Opcode::Bitcast if from == Type::PTR => self.broadcast(value, to),
            Opcode::PtrToInt => {
                let whole = self.build().cast(opcode, value, address);
                self.build().resize(whole, to, Opcode::ZExt)
            }
            Opcode::IntToPtr => {
                let whole = self.build().resize(value, address, Opcode::ZExt);
                self.build().cast(opcode, whole, to)
            }
            _ => self.push(Node::new(opcode, &[value]).with_flags(flags & opcode.allowed_flags()), to),
        })
    }

    /// An integer operand as the `i64` that the IR wants for a length or an index.
    pub(super) fn unsigned_word(&mut self, value: Value) -> Result<Value> {
        require(self.ty(value).is_int(), "a count or an index must be an integer")?;
        Ok(match self.function.as_bits(value) {
            Some(bits) => self.function.constant(Type::I64, bits),
            None => self.build().resize(value, Type::I64, Opcode::ZExt),
        })
    }

    /// Allocates `count` objects, or one.
    pub fn alloca(&mut self, ty: Type, count: Option<Value>, align: Option<Align>) -> Result<Value> {
        let (size, align) = (self.context().size(ty), align.unwrap_or_else(|| self.context().align(ty)));
        let count = count.map(|count| self.unsigned_word(count)).transpose()?;
        let bytes = match count.map_or(Ok(1), |count| self.function.as_bits(count).ok_or(count)) {
            Ok(count) => {
                let bytes = size.saturating_mul(count);
                limits::OBJECT.check(bytes)?;
                if self.label == self.entry {
                    let slot = self.function.add_slot(bytes, align);
                    if count > 1 || self.context().holds_array(ty) {
                        self.function.set_flags(slot, Flags::ARRAY);
                    }
                    return Ok(slot);
                }
                self.function.constant(Type::I64, bytes)
            }
            Err(count) if size == 1 => count,
            Err(count) => self.build().apply_int(Opcode::Mul, count, size as i64),
        };
        Ok(self.push(Node::dynamic_alloca(bytes, align), Type::PTR))
    }

    /// A fence, which may only order this thread against its own signal handlers.
    pub fn fence(&mut self, ordering: Ordering, single_thread: bool) {
        let flags = if single_thread { Flags::SINGLE_THREAD } else { Flags::empty() };
        self.push(Node::fence(ordering).with_flags(flags), Type::VOID);
    }

    /// `cmpxchg` of an address, the expected value and the new one. `access` has the ordering of success.
    pub fn compare_exchange(&mut self, operands: [Value; 3], mut access: Access, failure: Ordering) -> Result<Value> {
        let [address, expected, new] = operands;
        require(self.ty(expected).is_scalar(), "`cmpxchg` needs an integer or a pointer")?;
        access.ordering = match (access.ordering, failure) {
            (Ordering::Release, Ordering::Acquire) => Ordering::AcqRel,
            (success, failure) => success.max(failure),
        };
        let old = self.push(Node::cmpxchg(address, expected, new, access), self.ty(expected));
        let swapped = self.build().icmp(IntPredicate::Eq, old, expected);
        Ok(self.pair(old, swapped))
    }

    /// `atomicrmw`.
    pub fn update(&mut self, update: Update, address: Value, value: Value, access: Access) -> Result<Value> {
        let ty = self.ty(value);
        if let Update::Native(operation) = update {
            return Ok(self.push(Node::atomic_rmw(operation, address, value, access), ty));
        }
        let is_valid = if matches!(update, Update::Maximum | Update::Minimum) { ty.is_float() } else { ty.is_int() };
        require(is_valid, "`atomicrmw` cannot do this to a value of this type")?;
        let word = Type::int(ty.bits());
        let first = self.build().load(word, address, Access { ordering: Ordering::Monotonic, ..access });
        let (retry, done) = (self.extra_block(), self.extra_block());
        self.build().jump(retry);
        self.block = retry;
        let expected = self.function.add_phi(retry, word);
        self.function.set_operand(expected, 0, first);
        let old = self.cast(Opcode::Bitcast, expected, ty, Flags::empty())?;
        let new = self.updated(update, old, value);
        let new = self.cast(Opcode::Bitcast, new, word, Flags::empty())?;
        let found = self.push(Node::cmpxchg(address, expected, new, access), word);
        let swapped = self.build().icmp(IntPredicate::Eq, found, expected);
        self.build().branch(swapped, done, retry);
        self.function.set_operand(expected, 1, found);
        self.block = done;
        Ok(old)
    }

    fn updated(&mut self, update: Update, old: Value, value: Value) -> Value {
        let code = &mut self.build();
        match update {
            Update::IncrementWrapping => {
                let (wraps, next) = (code.icmp(IntPredicate::Uge, old, value), code.apply_int(Opcode::Add, old, 1));
                let zero = code.apply_int(Opcode::And, old, 0);
                code.select(wraps, zero, next)
            }
            Update::DecrementWrapping => {
                let next = code.apply_int(Opcode::Sub, old, 1);
                code.apply(Opcode::UMin, &[next, value])
            }
            Update::SubtractIfAble => {
                let (able, less) = (code.icmp(IntPredicate::Uge, old, value), code.apply(Opcode::Sub, &[old, value]));
                code.select(able, less, old)
            }
            Update::Maximum => self.extreme(Extreme::Maximum, old, value),
            Update::Minimum => self.extreme(Extreme::Minimum, old, value),
            Update::SubtractSaturating | Update::Native(_) => code.apply(Opcode::USubSat, &[old, value]),
        }
    }

    /// The struct of two results. It disappears if only its fields are used.
    pub(super) fn pair(&mut self, first: Value, second: Value) -> Value {
        let fields = [self.ty(first), self.ty(second)];
        let ty = self.tables.types.plain_structure(&self.module.context, &fields, false);
        let empty = self.function.poison(ty);
        let half = self.push(Node::insert_value(empty, first, 0), ty);
        let whole = self.push(Node::insert_value(half, second, 1), ty);
        self.tables.pairs.extend([half, whole]);
        whole
    }

    pub fn extract_value(&mut self, aggregate: Value, path: &[u32]) -> Result<Value> {
        require(!path.is_empty(), "`extractvalue` needs an index")?;
        path.iter().try_fold(aggregate, |aggregate, &field| self.field(aggregate, field))
    }

    pub fn insert_value(&mut self, aggregate: Value, value: Value, path: &[u32]) -> Result<Value> {
        require(!path.is_empty(), "`insertvalue` needs an index")?;
        let mut levels: SmallVec<[Value; 4]> = smallvec::smallvec![aggregate];
        for (level, &field) in path[..path.len() - 1].iter().enumerate() {
            levels.push(self.field(levels[level], field)?);
        }
        levels.iter().zip(path).rev().try_fold(value, |inner, (&outer, &field)| {
            self.expect_type("the inserted value", inner, self.field_type(outer, field)?)?;
            Ok(self.push(Node::insert_value(outer, inner, field), self.ty(outer)))
        })
    }

    fn field_type(&self, aggregate: Value, field: u32) -> Result<Type> {
        let (context, ty) = (self.context(), self.ty(aggregate));
        match ty.is_aggregate().then(|| context.aggregate(ty)) {
            Some(shape) if field < shape.count() => Ok(shape.field(field)),
            _ => Err(Error::new(format!("{} has no field {field}", describe(context, ty)))),
        }
    }

    fn field(&mut self, aggregate: Value, field: u32) -> Result<Value> {
        let ty = self.field_type(aggregate, field)?;
        let is_pair = self.function.opcode(aggregate) == Opcode::InsertValue
            && self.tables.pairs.binary_search(&aggregate).is_ok();
        if is_pair {
            let holder = if field == 0 { self.function.operand(aggregate, 0) } else { aggregate };
            return Ok(self.function.operand(holder, 1));
        }
        Ok(self.push(Node::extract_value(aggregate, field), ty))
    }

    /// Runs `action` only if `condition` holds, and gives its result or else `otherwise`, which is `None` for no result.
    pub(super) fn conditionally(
        &mut self,
        condition: Value,
        otherwise: Option<Value>,
        action: impl FnOnce(&mut Self) -> Value,
    ) -> Option<Value> {
        let (taken, join): (Block, Block) = (self.extra_block(), self.extra_block());
        self.build().branch(condition, taken, join);
        self.block = taken;
        let result = action(self);
        self.build().jump(join);
        self.block = join;
        let phi = self.function.add_phi(join, self.ty(otherwise?));
        self.function.set_operand(phi, 0, otherwise?);
        self.function.set_operand(phi, 1, result);
        Some(phi)
    }
}
