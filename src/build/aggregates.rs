//! Aggregate values. Each is the address of a copy that nothing writes to again.

use hardie_ir::{self as ir, Align, Flags, Node, Opcode};

use super::body::Body;
use super::{Access, Builder, Checked, Operand, Type, Value, require};

/// Structs, unions and arrays as values. Like any value, one never changes.
impl Builder {
    /// The value of any type whose bytes are all zero.
    #[track_caller]
    pub fn zero(&self, ty: Type) -> Value {
        self.attempt("zero", |body| {
            ty.check_storable()?;
            if !ty.is_aggregate() {
                let zero = body.function.zero(ty.held());
                return Ok(body.value(zero, ty));
            }
            let (slot, zero) = (body.slot(ty)?, body.function.int(ir::Type::I8, 0));
            let operands = [slot, zero, body.function.constant(ir::Type::I64, ty.size())];
            body.push(Node::bulk(Opcode::Memset, operands, ty.alignment(), Align::ONE), Type::VOID);
            Ok(body.aggregate_at(slot, 0, ty))
        })
    }

    /// The struct or array that holds `fields`. For a union, start from [`zero`](Self::zero) and use
    /// [`with_field`](Self::with_field).
    #[track_caller]
    pub fn aggregate(&self, ty: Type, fields: &[Value]) -> Value {
        self.attempt("aggregate", |body| {
            let slot = body.slot(ty)?;
            require!(ty.is_aggregate(), "`{ty}` is not a struct or an array");
            require!(ty.field(fields.len()).is_none(), "`{ty}` has more than {} fields", fields.len());
            for (index, &field) in fields.iter().enumerate() {
                body.store_field(ty, slot, index, field.into())?;
            }
            Ok(body.aggregate_at(slot, 0, ty))
        })
    }

    /// Field or element `index` of `aggregate`.
    #[track_caller]
    pub fn field(&self, aggregate: Value, index: usize) -> Value {
        self.attempt("field", |body| {
            let (base, (ty, offset)) = (body.own(aggregate)?, aggregate.ty.checked_field(index)?);
            let align = aggregate.ty.alignment().at_offset(offset);
            if ty.is_aggregate() && align >= ty.alignment() {
                return Ok(body.aggregate_at(base, offset, ty));
            }
            let address = body.code().offset(base, offset as i64);
            body.load(ty, address, Access::new().align(align.bytes() as u32))
        })
    }

    /// `aggregate` with `value` as field or element `index`.
    #[track_caller]
    pub fn with_field(&self, aggregate: Value, index: usize, value: impl Into<Operand>) -> Value {
        let value = value.into();
        self.attempt("with_field", |body| {
            let slot = body.slot(aggregate.ty)?;
            body.store(slot, aggregate, Access::new())?;
            body.store_field(aggregate.ty, slot, index, value)?;
            Ok(body.aggregate_at(slot, 0, aggregate.ty))
        })
    }
}

impl Body {
    /// The aggregate whose bytes are at `base + offset`, and stay as they are.
    pub fn aggregate_at(&mut self, base: ir::Value, offset: u64, ty: Type) -> Value {
        self.push(Node::offset(base, offset as i64).with_flags(Flags::INBOUNDS | Flags::NSW), ty)
    }

    fn store_field(&mut self, whole: Type, slot: ir::Value, index: usize, value: Operand) -> Checked<()> {
        let (ty, offset) = whole.checked_field(index)?;
        let (id, address) = (self.operand(value, ty)?, self.code().offset(slot, offset as i64));
        self.store(address, self.value(id, ty), Access::new().align(whole.alignment().at_offset(offset).bytes() as u32))
    }
}
