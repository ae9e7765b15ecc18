//! Variables, fields and elements: what can be read without copying all around it, and perhaps assigned.

use hardie::{Access, Type, Value, Variable};

use super::{Generator, Typed};
use crate::names::{self, Item, Ty};
use crate::source::{Result, Span};
use crate::syntax::{Expression, Kind, Name};

#[derive(Clone)]
pub struct Place {
    pub ty: Ty,
    storage: Storage,
    is_mutable: bool,
}

#[derive(Clone, Copy)]
enum Storage {
    Value(Value),
    Variable(Variable),
    Memory(Value),
}

/// Memory is never read as another scalar than it was written as, so each has a region of its own.
fn access(ty: Type, is_length: bool) -> Access {
    let scalars = [Type::BOOL, Type::U8, Type::I32, Type::I64, Type::F32, Type::F64, Type::PTR];
    match scalars.iter().position(|&scalar| scalar == ty) {
        _ if is_length => Access::new().region(scalars.len() as u32),
        Some(number) => Access::new().region(number as u32),
        None => Access::new(),
    }
}

impl Place {
    fn temporary(ty: Ty, value: Value) -> Place {
        Place { ty, storage: Storage::Value(value), is_mutable: false }
    }
}

impl Generator<'_, '_> {
    pub(super) fn declare(&mut self, name: &Name, ty: Ty, value: Value, is_mutable: bool) {
        let (b, described) = (self.b, self.unit.debug_type(&ty));
        let storage = if is_mutable && value.ty().is_aggregate() {
            let slot = b.named_slot(&name.text, described);
            b.store(slot, value);
            Storage::Memory(slot)
        } else if is_mutable || self.unit.is_debugged {
            Storage::Variable(b.named_variable(&name.text, described, value))
        } else {
            Storage::Value(value)
        };
        self.bind(name, Place { ty, storage, is_mutable });
    }

    pub(super) fn declare_param(&mut self, name: &Name, ty: Ty, index: usize) {
        let storage = match self.unit.is_debugged {
            true => Storage::Variable(self.b.named_param(&name.text, self.unit.debug_type(&ty), index)),
            false => Storage::Value(self.b.param(index)),
        };
        self.bind(name, Place { ty, storage, is_mutable: false });
    }

    pub(super) fn place(&mut self, expression: &Expression) -> Result<Place> {
        match &expression.kind {
            Kind::Name(name) => self.named(name),
            Kind::Field(base, name) => self.place(base).and_then(|base| self.field(base, name)),
            Kind::Index(base, index) => self.element(base, index, expression.span),
            _ => self.any_value(expression, None).map(|(ty, value)| Place::temporary(ty, value)),
        }
    }

    fn named(&mut self, name: &Name) -> Result<Place> {
        if let Some(local) = self.locals.get(&name.text).and_then(|places| places.last()) {
            return Ok(local.clone());
        }
        match self.unit.names.get(&name.text).cloned() {
            Some(Item::Global { symbol, ty, is_mutable, flag }) => {
                if let Some(flag) = flag {
                    let is_set = self.load(Type::BOOL, self.b.address(self.unit.module.global(&flag)));
                    self.check(is_set, name.span, &format!("`{}` is used before it is set", name.text), &[]);
                }
                Ok(Place { ty, storage: Storage::Memory(self.b.address(self.unit.module.global(&symbol))), is_mutable })
            }
            Some(Item::Constant(literal, ty)) => {
                self.literal(&literal, Some(&ty), name.span).map(|(ty, value)| Place::temporary(ty, value))
            }
            Some(Item::Variant(record, variant)) => {
                self.variant(record, variant, &[], name.span).map(|value| Place::temporary(Ty::Record(record), value))
            }
            Some(_) => name.span.error(format!("`{}` is not a value; call it", name.text)),
            None => name.span.error(format!("there is nothing called `{}`", name.text)),
        }
    }

    fn field(&mut self, base: Place, name: &Name) -> Result<Place> {
        let record = if let Ty::Record(index) = base.ty { Some(&self.unit.names.records[index]) } else { None };
        let found = record.filter(|record| !record.is_enum).and_then(|record| {
            record.members.iter().position(|member| member.0 == name.text).map(|index| (record, index))
        });
        let Some((record, index)) = found else {
            return name.span.error(format!("`{}` has no field `{}`", self.spell(&base.ty), name.text));
        };
        let storage = match base.storage {
            Storage::Memory(address) => Storage::Memory(self.b.field_address(record.layout, address, index)),
            _ => Storage::Value(self.b.field(self.read(&base), index)),
        };
        Ok(Place { ty: record.members[index].1[0].clone(), storage, ..base })
    }

    fn element(&mut self, base: &Expression, index: &Expression, span: Span) -> Result<Place> {
        let (b, sequence) = (self.b, self.place(base)?);
        let (ty, elements, length) = self.sequence(&sequence, base.span)?;
        let index = self.value_of(index, &Ty::Int)?;
        let is_inside = b.lt(b.convert(index, Type::U64), b.convert(length, Type::U64));
        self.check(is_inside, span, "the index is %ld, but the length is %ld", &[index, length]);
        let address = b.element_address(self.layout(&ty), elements, index);
        Ok(Place { ty, storage: Storage::Memory(address), is_mutable: sequence.ty != Ty::Str })
    }

    /// The type, address and number of the elements of an array or a string.
    pub(super) fn sequence(&self, place: &Place, span: Span) -> Result<(Ty, Value, Value)> {
        let element = match &place.ty {
            Ty::Array(element) => (**element).clone(),
            Ty::Str => Ty::Byte,
            other => return span.error(format!("expected an array or a string, found `{}`", self.spell(other))),
        };
        let part = |index, ty| match place.storage {
            Storage::Memory(address) => {
                self.b.load_with(ty, self.b.field_address(names::slice(), address, index), access(ty, index == 1))
            }
            _ => self.b.field(self.read(place), index),
        };
        Ok((element, part(0, Type::PTR), part(1, Type::I64)))
    }

    pub(super) fn read(&self, place: &Place) -> Value {
        match place.storage {
            Storage::Value(value) => value,
            Storage::Variable(variable) => self.b.get(variable),
            Storage::Memory(address) => self.load(self.layout(&place.ty), address),
        }
    }

    pub(super) fn load(&self, ty: Type, address: Value) -> Value {
        self.b.load_with(ty, address, access(ty, false))
    }

    pub(super) fn store(&self, address: Value, value: Value) {
        self.b.store_with(address, value, access(value.ty(), false));
    }

    pub(super) fn assign(&mut self, operator: Option<&str>, target: &Expression, source: &Expression) -> Result<Typed> {
        let place = self.place(target)?;
        let mut value = self.value_of(source, &place.ty)?;
        self.locate(target.span);
        if let Some(operator) = operator {
            value = self.operate(operator, &place.ty, [self.read(&place), value], target.span.to(source.span))?.1;
        }
        match place.storage {
            Storage::Variable(variable) if place.is_mutable => self.b.set(variable, value),
            Storage::Memory(address) if place.is_mutable => self.store(address, value),
            _ => {
                return target.span.error("only a `var`, an element of an array, or a field of either can be assigned");
            }
        }
        Ok(Typed::UNIT)
    }
}
