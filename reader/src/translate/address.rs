//! `getelementptr` as a chain of `Offset` and `Index`.
//!
//! The steps keep their order, and only neighbouring constants are merged, so each link ends at an address that the
//! original passed through and may keep its flags.

use hardie_ir::{Context, Error, Flags, Node, Opcode, Type, Value, sign_extend};

use super::types::array_element;
use super::{Body, require};
use crate::Result;

/// An index of `getelementptr`. Most are numbers, which need never become constants of the function.
#[derive(Clone, Copy)]
pub enum Subscript {
    Number(i64),
    Value(Value),
}

impl Subscript {
    /// `number` as an integer of type `ty`, which has at most 64 bits.
    #[inline]
    pub fn number(ty: Type, number: i64) -> Self {
        Self::Number(sign_extend(number as u64, ty.bits()))
    }
}

/// What one index adds to an address.
pub enum Step {
    Constant(i64),
    /// The index times this.
    Scaled(u64),
}

/// A walk down a type, one index at a time.
pub struct Path {
    ty: Type,
    started: bool,
}

impl Path {
    pub fn new(source: Type) -> Self {
        Self { ty: source, started: false }
    }

    /// Takes the next index, whose value is `known` if it is a constant.
    #[inline(always)]
    pub fn step(&mut self, context: &Context, known: Option<i64>) -> Result<Step> {
        if std::mem::replace(&mut self.started, true) {
            let outer = self.ty;
            require(!outer.is_scalar(), "`getelementptr` has too many indices for its type")?;
            let element = if outer.is_vector() {
                Some(outer.element())
            } else {
                array_element(context, context.aggregate(outer))
            };
            match element {
                Some(element) => self.ty = element,
                None => return self.enter_field(context, known),
            }
        }
        Ok(match known {
            Some(0) => Step::Constant(0),
            Some(index) => Step::Constant(index.wrapping_mul(context.size(self.ty) as i64)),
            None => Step::Scaled(context.size(self.ty)),
        })
    }

    #[inline]
    fn enter_field(&mut self, context: &Context, known: Option<i64>) -> Result<Step> {
        let structure = context.aggregate(self.ty);
        match known {
            Some(field) if (0..structure.count().into()).contains(&field) => {
                let offset = context.field_offset(self.ty, field as u32);
                self.ty = structure.field(field as u32);
                Ok(Step::Constant(offset as i64))
            }
            Some(field) => Err(Error::new(format!("the struct has no field {field}"))),
            None => Err(Error::new("the index of a field must be a constant")),
        }
    }
}

impl Body<'_> {
    /// `getelementptr`, with `flags` among `INBOUNDS`, `NSW` and `NUW`.
    pub fn address(&mut self, source: Type, mut base: Value, indices: &[Subscript], mut flags: Flags) -> Result<Value> {
        if flags.contains(Flags::INBOUNDS) {
            flags |= Flags::NSW;
        }
        let values =
            indices.iter().filter_map(|index| if let Subscript::Value(value) = *index { Some(value) } else { None });
        if self.ty(base) != Type::PTR || values.clone().any(|index| !self.ty(index).is_int()) {
            base = self.vector_base(base, &values.collect::<Vec<_>>())?;
        }
        let (mut path, mut offset) = (Path::new(source), 0i64);
        for &index in indices {
            let (known, index) = match index {
                Subscript::Number(number) => (Some(number), Value::NONE),
                Subscript::Value(value) => (self.uniform_int(value), value),
            };
            match path.step(self.context(), known)? {
                Step::Constant(bytes) => offset = offset.wrapping_add(bytes),
                Step::Scaled(0) => {}
                Step::Scaled(scale) => {
                    base = self.displace(base, std::mem::take(&mut offset), flags);
                    base = self.index(base, index, scale, flags);
                }
            }
        }
        Ok(self.displace(base, offset, flags))
    }

    /// Checks the operands of a `getelementptr` that are not all plain, and gives the base in the shape of the result.
    #[cold]
    fn vector_base(&mut self, base: Value, indices: &[Value]) -> Result<Value> {
        require(self.ty(base).element() == Type::PTR, "the base of `getelementptr` must be a pointer")?;
        let mut shape = self.ty(base);
        for ty in indices.iter().map(|&index| self.ty(index)) {
            require(ty.element().is_int(), "the indices of `getelementptr` must be integers")?;
            if ty.is_vector() {
                let agrees = !shape.is_vector() || shape.lanes() == ty.lanes();
                require(agrees, "the vectors of `getelementptr` differ in length")?;
                shape = ty.with_element(Type::PTR);
            }
        }
        Ok(self.broadcast(base, shape))
    }

    /// The value of an integer constant, or of all lanes of a constant vector, as an index.
    #[inline]
    fn uniform_int(&self, index: Value) -> Option<i64> {
        match self.function.opcode(index) {
            Opcode::Const => self.function.as_signed(index),
            Opcode::Zero => Some(0),
            Opcode::Compound => {
                let lanes = self.function.elements(index);
                self.function.as_signed(lanes[0]).filter(|_| lanes.iter().all(|&lane| lane == lanes[0]))
            }
            _ => None,
        }
    }

    #[inline]
    fn displace(&mut self, base: Value, offset: i64, flags: Flags) -> Value {
        let ty = self.ty(base);
        if offset == 0 {
            base
        } else if let Some((global, start)) = self.function.as_global(base) {
            self.function.global(global, start.wrapping_add(offset))
        } else if ty.is_vector() {
            let offsets = self.function.int(ty.with_element(Type::I64), offset);
            self.push(Node::index(base, offsets, 1).with_flags(flags), ty)
        } else {
            self.push(Node::offset(base, offset).with_flags(flags), ty)
        }
    }

    fn index(&mut self, base: Value, index: Value, scale: u64, flags: Flags) -> Value {
        let (ty, wide) = (self.ty(base), self.ty(index).with_element(Type::I64));
        let index = self.build().resize(index, wide, Opcode::SExt);
        let index = self.broadcast(index, ty.with_element(Type::I64));
        let node = match u32::try_from(scale) {
            Ok(scale) => Node::index(base, index, scale),
            Err(_) => Node::index(base, self.build().apply_int(Opcode::Mul, index, scale as i64), 1),
        };
        self.push(node.with_flags(flags), ty)
    }
}
