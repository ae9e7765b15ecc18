//! Addresses and accesses.

use std::sync::atomic::Ordering;

use hardie_ir::{self as ir, AliasTypeData, Align, Facts, Flags, Node, Opcode, RmwOperation};

use super::abi::VALUE_LIMIT;
use super::body::{Body, Fallback};
use super::{Builder, Checked, Global, Operand, Type, Value, require};

/// The most that a stack slot is aligned.
const SLOT_ALIGN_LIMIT: u64 = 1 << 20;

/// How a load or a store accesses memory. By default it is aligned like its type, and neither volatile nor atomic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Access {
    align: Option<u32>,
    is_volatile: bool,
    ordering: Option<Ordering>,
    region: Option<u32>,
}

impl Access {
    /// The default.
    pub fn new() -> Access {
        Access::default()
    }

    /// The address is a multiple of `bytes`, a power of two.
    pub fn align(self, bytes: u32) -> Access {
        Access { align: Some(bytes), ..self }
    }

    /// The access is never dropped, merged or moved past another volatile one.
    pub fn volatile(self) -> Access {
        Access { is_volatile: true, ..self }
    }

    /// The access is atomic.
    pub fn atomic(self, ordering: Ordering) -> Access {
        Access { ordering: Some(ordering), ..self }
    }

    /// The access touches nothing that an access in a region with another `number` does. A typed language can give
    /// each scalar type a region of its own.
    pub fn region(self, number: u32) -> Access {
        Access { region: Some(number), ..self }
    }

    fn lower(self, ty: Type) -> Checked<ir::Access> {
        require!(self.align.is_none_or(u32::is_power_of_two), "the alignment is not a power of two");
        require!(self.ordering.is_none() || ty.is_scalar(), "an access of `{ty}` cannot be atomic");
        let align = self.align.map_or(ty.alignment(), |bytes| Align::of(bytes.into()));
        let ordering = self.ordering.map_or(ir::Ordering::NotAtomic, lower_ordering);
        Ok(ir::Access { align, ordering, volatile: self.is_volatile })
    }
}

impl From<Ordering> for Access {
    fn from(ordering: Ordering) -> Access {
        Access::new().atomic(ordering)
    }
}

fn lower_ordering(ordering: Ordering) -> ir::Ordering {
    match ordering {
        Ordering::Relaxed => ir::Ordering::Monotonic,
        Ordering::Acquire => ir::Ordering::Acquire,
        Ordering::Release => ir::Ordering::Release,
        Ordering::AcqRel => ir::Ordering::AcqRel,
        _ => ir::Ordering::SeqCst,
    }
}

/// What [`Builder::atomic`] does with the old value and its operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Atomic {
    Swap,
    Add,
    Sub,
    And,
    Nand,
    Or,
    Xor,
    Min,
    Max,
}

impl Atomic {
    fn lower(self, ty: Type) -> RmwOperation {
        use RmwOperation::*;
        let [signed, unsigned, float] = match self {
            Atomic::Swap => [Xchg; 3],
            Atomic::Add => [Add, Add, FAdd],
            Atomic::Sub => [Sub, Sub, FSub],
            Atomic::And => [And; 3],
            Atomic::Nand => [Nand; 3],
            Atomic::Or => [Or; 3],
            Atomic::Xor => [Xor; 3],
            Atomic::Min => [Min, UMin, FMin],
            Atomic::Max => [Max, UMax, FMax],
        };
        match ty.is_float() {
            true => float,
            false if ty.is_signed() => signed,
            false => unsigned,
        }
    }
}

impl Fallback for (Value, Value) {
    const FAILED: Self = (Value::FAILED, Value::FAILED);
}

/// Addresses. An index, an offset or a length may have any integer type.
impl Builder {
    /// The address of a global or a function. That of a thread-local is this thread's.
    #[track_caller]
    pub fn address(&self, global: impl Into<Global>) -> Value {
        let global = global.into();
        self.attempt("address", |body| {
            let (global, is_thread_local) = body.own_global(global)?;
            let address = body.function.global(global, 0);
            Ok(match is_thread_local {
                true => body.apply(Opcode::ThreadLocal, &[address], Type::PTR),
                false => body.value(address, Type::PTR),
            })
        })
    }

    /// The address of a constant that holds `text` and a zero byte.
    #[track_caller]
    pub fn string(&self, text: impl AsRef<[u8]>) -> Value {
        self.address(self.module().string(text))
    }

    /// The address of room for a `ty` in the function's frame. It is the same room each time round a loop.
    #[track_caller]
    pub fn slot(&self, ty: Type) -> Value {
        self.attempt("slot", |body| body.slot(ty).map(|slot| body.value(slot, Type::PTR)))
    }

    /// Says that the contents of `slot` matter only from here to [`end_lifetime`](Self::end_lifetime), so that other
    /// slots can share its room.
    #[track_caller]
    pub fn start_lifetime(&self, slot: Value) {
        self.with_address("start_lifetime", Opcode::LifetimeStart, slot);
    }

    /// Says that the contents of `slot` no longer matter.
    #[track_caller]
    pub fn end_lifetime(&self, slot: Value) {
        self.with_address("end_lifetime", Opcode::LifetimeEnd, slot);
    }

    /// Grows the stack by `count` elements, until the function returns or [restores](Self::restore_stack) it.
    #[track_caller]
    pub fn allocate(&self, element: Type, count: impl Into<Operand>) -> Value {
        let count = count.into();
        self.attempt("allocate", |body| {
            check_local(element)?;
            let count = body.word(count)?;
            let bytes = body.code().apply_int(Opcode::Mul, count, element.size() as i64);
            Ok(body.push(Node::dynamic_alloca(bytes, element.alignment()), Type::PTR))
        })
    }

    /// The present end of the stack.
    #[track_caller]
    pub fn save_stack(&self) -> Value {
        self.attempt("save_stack", |body| Ok(body.apply(Opcode::StackSave, &[], Type::PTR)))
    }

    /// Frees what was [allocated](Self::allocate) since `saved` was.
    #[track_caller]
    pub fn restore_stack(&self, saved: Value) {
        self.with_address("restore_stack", Opcode::StackRestore, saved);
    }

    /// The address of the function's frame.
    #[track_caller]
    pub fn frame_address(&self) -> Value {
        self.attempt("frame_address", |body| Ok(body.push(Node::frame_query(Opcode::FrameAddress, 0), Type::PTR)))
    }

    /// The address that the function returns to.
    #[track_caller]
    pub fn return_address(&self) -> Value {
        self.attempt("return_address", |body| Ok(body.push(Node::frame_query(Opcode::ReturnAddress, 0), Type::PTR)))
    }

    /// `base` plus a number of bytes, which may lead anywhere.
    #[track_caller]
    pub fn offset(&self, base: Value, bytes: impl Into<Operand>) -> Value {
        let bytes = bytes.into();
        self.attempt("offset", |body| body.index(base, bytes, 1, Flags::empty()))
    }

    /// `&base[index]`, for an array of `element`. As in C, it must stay within that array or at its end.
    #[track_caller]
    pub fn element_address(&self, element: Type, base: Value, index: impl Into<Operand>) -> Value {
        let index = index.into();
        self.attempt("element_address", |body| {
            element.check_storable()?;
            body.index(base, index, element.size(), Flags::INBOUNDS | Flags::NSW)
        })
    }

    /// The address of field `index` of the `ty` at `base`.
    #[track_caller]
    pub fn field_address(&self, ty: Type, base: Value, index: usize) -> Value {
        self.attempt("field_address", |body| {
            body.index(base, ty.checked_field(index)?.1.into(), 1, Flags::INBOUNDS | Flags::NSW)
        })
    }

    #[track_caller]
    fn with_address(&self, name: &'static str, opcode: Opcode, address: Value) {
        self.attempt(name, |body| body.operand(address, Type::PTR).map(|id| _ = body.apply(opcode, &[id], Type::VOID)))
    }
}

/// Accesses.
impl Builder {
    /// The `ty` at `address`, which is aligned for it.
    #[track_caller]
    pub fn load(&self, ty: Type, address: Value) -> Value {
        self.attempt("load", |body| body.operand(address, Type::PTR).and_then(|id| body.load(ty, id, Access::new())))
    }

    /// The `ty` at `address`.
    #[track_caller]
    pub fn load_with(&self, ty: Type, address: Value, access: impl Into<Access>) -> Value {
        let access = access.into();
        self.attempt("load_with", |body| body.operand(address, Type::PTR).and_then(|id| body.load(ty, id, access)))
    }

    /// Writes `value` to `address`, which is aligned for it.
    #[track_caller]
    pub fn store(&self, address: Value, value: Value) {
        self.attempt("store", |body| {
            body.operand(address, Type::PTR).and_then(|id| body.store(id, value, Access::new()))
        })
    }

    /// Writes `value` to `address`.
    #[track_caller]
    pub fn store_with(&self, address: Value, value: Value, access: impl Into<Access>) {
        let access = access.into();
        self.attempt("store_with", |body| body.operand(address, Type::PTR).and_then(|id| body.store(id, value, access)))
    }

    /// Combines `value` with what is at `address` in one step, and gives what was there.
    #[track_caller]
    pub fn atomic(&self, operation: Atomic, address: Value, value: Value, access: impl Into<Access>) -> Value {
        let access = access.into();
        self.attempt("atomic", |body| {
            let (address, id, ty) = (body.operand(address, Type::PTR)?, body.own(value)?, value.ty);
            Ok(body.push(Node::atomic_rmw(operation.lower(ty), address, id, access.lower(ty)?), ty))
        })
    }

    /// Stores `new` if `expected` is at `address`, in one step. Gives what was there, and whether it was replaced.
    #[track_caller]
    pub fn compare_exchange(
        &self,
        address: Value,
        expected: impl Into<Operand>,
        new: impl Into<Operand>,
        access: impl Into<Access>,
    ) -> (Value, Value) {
        let (operands, access) = ([expected.into(), new.into()], access.into());
        self.attempt("compare_exchange", |body| {
            let (address, (ty, [expected, new])) = (body.operand(address, Type::PTR)?, body.alike(operands)?);
            require!(ty.is_int() || ty == Type::PTR, "it does not apply to `{ty}`");
            let old = body.push(Node::cmpxchg(address, expected, new, access.lower(ty)?), ty);
            Ok((old, body.push(Node::icmp(ir::IntPredicate::Eq, old.id, expected), Type::BOOL)))
        })
    }

    /// Orders the accesses around it, like [`std::sync::atomic::fence`].
    #[track_caller]
    pub fn fence(&self, ordering: Ordering) {
        self.attempt("fence", |body| Ok(_ = body.push(Node::fence(lower_ordering(ordering)), Type::VOID)))
    }

    /// Copies `length` bytes. The two ranges may overlap.
    #[track_caller]
    pub fn copy_bytes(&self, destination: Value, source: Value, length: impl Into<Operand>) {
        let length = length.into();
        self.attempt("copy_bytes", |body| body.bulk(Opcode::Memmove, destination, (source.into(), Type::PTR), length))
    }

    /// Sets `length` bytes to the `u8` `byte`.
    #[track_caller]
    pub fn fill_bytes(&self, destination: Value, byte: impl Into<Operand>, length: impl Into<Operand>) {
        let (byte, length) = (byte.into(), length.into());
        self.attempt("fill_bytes", |body| body.bulk(Opcode::Memset, destination, (byte, Type::U8), length))
    }

    /// Starts to bring `address` into the cache. It need not be valid.
    #[track_caller]
    pub fn prefetch(&self, address: Value) {
        self.attempt("prefetch", |body| {
            body.operand(address, Type::PTR).map(|id| _ = body.push(Node::prefetch(id, 3), Type::VOID))
        })
    }
}

fn check_local(ty: Type) -> Checked<()> {
    ty.check_storable()?;
    require!(ty.size() <= VALUE_LIMIT, "more than 1 GiB on the stack is not supported");
    require!(ty.align() <= SLOT_ALIGN_LIMIT, "aligning the stack to more than 1 MiB is not supported");
    Ok(())
}

impl Body {
    /// The IR's global, and whether it is thread-local.
    pub fn own_global(&self, global: Global) -> Checked<(ir::Global, bool)> {
        let state = self.module.read();
        state.own(global).map(|global| (global, state.module.globals[global].tls.is_some()))
    }

    pub fn slot(&mut self, ty: Type) -> Checked<ir::Value> {
        check_local(ty).map(|()| self.function.add_slot(ty.size(), ty.alignment()))
    }

    /// Any integer, as an `i64`.
    pub fn word(&mut self, number: Operand) -> Checked<ir::Value> {
        let ty = number.ty().unwrap_or(Type::I64);
        let id = self.operand(number, ty)?;
        require!(ty.is_int(), "a value has the type `{ty}`, but an integer is expected");
        Ok(self.convert(self.value(id, ty), Type::I64)?.id)
    }

    fn index(&mut self, base: Value, index: Operand, scale: u64, flags: Flags) -> Checked<Value> {
        let (base, index) = (self.operand(base, Type::PTR)?, self.word(index)?);
        let node = match (self.function.as_signed(index), u32::try_from(scale)) {
            (Some(known), _) => Node::offset(base, known.wrapping_mul(scale as i64)),
            (None, Ok(0)) => Node::offset(base, 0),
            (None, Ok(scale)) => Node::index(base, index, scale),
            (None, Err(_)) => Node::index(base, self.code().apply_int(Opcode::Mul, index, scale as i64), 1),
        };
        Ok(self.push(node.with_flags(flags), Type::PTR))
    }

    pub fn load(&mut self, ty: Type, address: ir::Value, access: Access) -> Checked<Value> {
        ty.check_storable()?;
        let lowered = access.lower(ty)?;
        if ty.is_aggregate() {
            let slot = self.slot(ty)?;
            self.copy(ty, (slot, ty.alignment()), (address, lowered.align), access);
            return Ok(self.aggregate_at(slot, 0, ty));
        }
        let loaded = self.push(Node::load(address, lowered), if ty == Type::BOOL { Type::U8 } else { ty });
        self.set_region(loaded.id, access);
        Ok(if ty == Type::BOOL { self.apply(Opcode::Trunc, &[loaded.id], ty) } else { loaded })
    }

    pub fn store(&mut self, address: ir::Value, value: Value, access: Access) -> Checked<()> {
        let (id, ty, lowered) = (self.own(value)?, value.ty, access.lower(value.ty)?);
        if ty.is_aggregate() {
            self.copy(ty, (address, lowered.align), (id, ty.alignment()), access);
        } else {
            let id = if ty == Type::BOOL { self.apply(Opcode::ZExt, &[id], Type::U8).id } else { id };
            let store = self.code().store(address, id, lowered);
            self.set_region(store, access);
        }
        Ok(())
    }

    fn copy(&mut self, ty: Type, destination: (ir::Value, Align), source: (ir::Value, Align), access: Access) {
        let operands = [destination.0, source.0, self.function.constant(ir::Type::I64, ty.size())];
        let flags = if access.is_volatile { Flags::VOLATILE } else { Flags::empty() };
        self.push(Node::bulk(Opcode::Memcpy, operands, destination.1, source.1).with_flags(flags), Type::VOID);
    }

    fn bulk(&mut self, opcode: Opcode, destination: Value, source: (Operand, Type), length: Operand) -> Checked<()> {
        let operands = [self.operand(destination, Type::PTR)?, self.operand(source.0, source.1)?, self.word(length)?];
        self.push(Node::bulk(opcode, operands, Align::ONE, Align::ONE), Type::VOID);
        Ok(())
    }

    fn set_region(&mut self, instruction: ir::Value, access: Access) {
        let Some(number) = access.region else { return };
        let context = &self.module.read().module.context;
        let intern = |name: String, parent| {
            context.intern_alias_type(&AliasTypeData {
                name: name.into_bytes().into(),
                parent,
                scopes: Default::default(),
            })
        };
        let region = intern(format!("region {number}"), Some(intern("regions".into(), None)));
        self.function.set_facts(instruction, Facts { alias_type: Some(region), ..Facts::default() });
    }
}
