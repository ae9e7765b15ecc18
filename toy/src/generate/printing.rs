//! Values as text. A struct, an enum or an array is printed by a function of its own, since types may be recursive.

use hardie::{Attribute, Signature, Switch, Type, Value};

use super::{Generator, Unit};
use crate::names::Ty;
use crate::source::Span;

/// Room for any number.
const LONGEST_NUMBER: usize = 32;

impl Unit<'_> {
    pub(super) fn define_printers(&mut self) {
        while let Some((function, ty)) = self.printers.pop() {
            self.build(function, None, |own| {
                match &ty {
                    Ty::Array(element) => own.print_array(element, own.b.param(0)),
                    Ty::Record(index) => own.print_record(*index, own.b.param(0)),
                    _ => unreachable!("other types are printed in place"),
                }
                own.b.ret_void();
            });
        }
    }
}

impl Generator<'_, '_> {
    /// The arguments with which `printf` writes a scalar or a string.
    fn conversion(&self, ty: &Ty, value: Value, is_quoted: bool) -> [Value; 2] {
        let b = self.b;
        let (format, argument) = match ty {
            Ty::Bool => ("%s", b.select(value, b.string("true"), b.string("false"))),
            Ty::Byte => (if is_quoted { "'%c'" } else { "%c" }, value),
            Ty::Str => (if is_quoted { "\"%s\"" } else { "%s" }, b.field(value, 0)),
            Ty::F32 | Ty::Float => ("%.9g", value),
            _ => ("%ld", b.convert(value, Type::I64)),
        };
        [b.string(format), argument]
    }

    pub(super) fn format(&mut self, ty: &Ty, value: Value, span: Span) -> Value {
        let (room, [format, argument]) = (self.int(LONGEST_NUMBER), self.conversion(ty, value, false));
        let memory = self.allocate(Type::U8, room, span);
        self.call_c("snprintf", &[memory, room, format, argument]);
        self.adopt_string(memory)
    }

    pub(super) fn print_text(&mut self, text: &str) {
        match text.as_bytes() {
            &[byte] => self.call_c("putchar", &[self.b.constant(Type::I32, byte)]),
            _ => self.call_c("printf", &[self.b.string("%s"), self.b.string(text)]),
        };
    }

    pub(super) fn print(&mut self, ty: &Ty, value: Value, is_quoted: bool) {
        match ty {
            Ty::Byte if !is_quoted => self.call_c("putchar", &[self.b.convert(value, Type::I32)]),
            Ty::Array(_) | Ty::Record(_) => {
                let (name, signature) = (format!("print {ty:?}"), Signature::new(&[value.ty()], Type::VOID));
                if !self.unit.helpers.contains_key(&name) {
                    let function = self.unit.module.function(&name, &signature);
                    self.unit.module.set(function, Attribute::Internal);
                    self.unit.printers.push((function, ty.clone()));
                }
                self.call_named(&name, &signature, &[value])
            }
            _ => self.call_c("printf", &self.conversion(ty, value, is_quoted)),
        };
    }

    fn print_array(&mut self, element: &Ty, array: Value) {
        let (b, layout) = (self.b, self.layout(element));
        self.print_text("[");
        self.count(self.int(0), b.field(array, 1), |own, index| {
            own.call_c("printf", &[b.string("%s"), b.select(b.eq(index, 0), b.string(""), b.string(", "))]);
            own.print(element, b.load(layout, b.element_address(layout, b.field(array, 0), index)), true);
        });
        self.print_text("]");
    }

    fn print_record(&mut self, index: usize, value: Value) {
        let (b, record) = (self.b, self.unit.names.records[index].clone());
        if !record.is_enum {
            return self.print_constructor(&record.name, record.members.iter().flat_map(|(_, types)| types), value);
        }
        let (start, mut targets) = (b.current_block(), Switch::new(b.block()));
        for (variant, (name, types)) in record.members.iter().enumerate() {
            let block = b.block();
            targets.case(variant as u64, block);
            b.switch_to(block);
            self.print_constructor(name, types.iter(), b.field(b.field(value, 1), variant));
            b.jump(targets.default());
        }
        b.switch_to(start);
        b.switch(b.field(value, 0), &targets);
        b.switch_to(targets.default());
    }

    fn print_constructor<'t>(&mut self, name: &str, types: impl Iterator<Item = &'t Ty>, fields: Value) {
        self.print_text(name);
        for (index, ty) in types.enumerate() {
            self.print_text(if index == 0 { "(" } else { ", " });
            self.print(ty, self.b.field(fields, index), true);
        }
        if fields.ty().field(0).is_some() {
            self.print_text(")");
        }
    }
}
