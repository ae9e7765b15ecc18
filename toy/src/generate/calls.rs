//! Calls of functions, of constructors and of what is built in.

use hardie::{MathFunction, Type, Value};

use super::{Generator, Typed};
use crate::names::{self, Item, Ty};
use crate::source::{Result, Span};
use crate::syntax::{Expression, Name};

impl Generator<'_, '_> {
    pub(super) fn call(&mut self, name: &Name, arguments: &[Expression], span: Span) -> Result<Typed> {
        match self.unit.names.get(&name.text).cloned() {
            Some(Item::Function(callee)) if callee.is_extern => self.call_extern(&callee, arguments, span),
            Some(Item::Function(callee)) => {
                let values = self.arguments_for(&callee.params, arguments, span)?;
                self.unit.has_called = true;
                let symbol = self.unit.module.function(&callee.symbol, &callee.signature);
                Ok(Typed::new(callee.result.clone(), self.b.call(symbol, &values)))
            }
            Some(Item::Record(index)) if !self.unit.names.records[index].is_enum => {
                let record = self.unit.names.records[index].clone();
                let types: Vec<Ty> = record.members.iter().map(|(_, types)| types[0].clone()).collect();
                let fields = self.arguments_for(&types, arguments, span)?;
                Ok(Typed::new(Ty::Record(index), self.b.aggregate(record.layout, &fields)))
            }
            Some(Item::Variant(record, variant)) => {
                self.variant(record, variant, arguments, span).map(|value| Typed::new(Ty::Record(record), value))
            }
            Some(_) => name.span.error(format!("`{}` cannot be called", name.text)),
            None => self.built_in(name, arguments, span),
        }
    }

    fn arguments_for(&mut self, params: &[Ty], arguments: &[Expression], span: Span) -> Result<Vec<Value>> {
        if params.len() != arguments.len() {
            return span.error(format!("expected {} arguments, found {}", params.len(), arguments.len()));
        }
        let values = params.iter().zip(arguments).map(|(ty, argument)| self.value_of(argument, ty)).collect();
        self.locate(span);
        values
    }

    pub(super) fn variant(
        &mut self,
        record: usize,
        variant: usize,
        arguments: &[Expression],
        span: Span,
    ) -> Result<Value> {
        let (b, record) = (self.b, self.unit.names.records[record].clone());
        let types = &record.members[variant].1;
        let (fields, slot) = (self.arguments_for(types, arguments, span)?, b.slot(record.layout));
        b.store(slot, b.constant(Type::U32, variant));
        b.store(b.field_address(record.layout, slot, 1), b.aggregate(self.unit.names.struct_of(types), &fields));
        Ok(b.load(record.layout, slot))
    }

    fn call_extern(&mut self, callee: &names::Function, arguments: &[Expression], span: Span) -> Result<Typed> {
        let fixed =
            if callee.signature.is_variadic() { callee.params.len().min(arguments.len()) } else { arguments.len() };
        let values = self.arguments_for(&callee.params, &arguments[..fixed], span)?;
        let mut typed: Vec<(Ty, Value)> = callee.params.iter().cloned().zip(values).collect();
        for argument in &arguments[fixed..] {
            typed.push(self.any_value(argument, None)?);
        }
        let pass = |(ty, value)| if let Ty::Str | Ty::Array(_) = ty { self.b.field(value, 0) } else { value };
        let values: Vec<Value> = typed.into_iter().map(pass).collect();
        let result = self.call_named(&callee.symbol, &callee.signature, &values);
        Ok(Typed::new(callee.result.clone(), if callee.result == Ty::Str { self.adopt_string(result) } else { result }))
    }

    pub(super) fn tail_call(&mut self, name: &Name, arguments: &[Expression], span: Span) -> Result<Typed> {
        let Some(caller) = self.function else { return span.error("this is not inside a function") };
        let callee = match self.unit.names.get(&name.text) {
            Some(Item::Function(callee)) if !callee.is_extern => callee.clone(),
            _ => return name.span.error(format!("`{}` is not a function of this program", name.text)),
        };
        if (&callee.params, &callee.result) != (&caller.params, &caller.result) {
            return name
                .span
                .error(format!("`{}` must have the parameters and the result of this function", name.text));
        }
        let values = self.arguments_for(&callee.params, arguments, span)?;
        self.b.tail_call(self.unit.module.function(&callee.symbol, &callee.signature), &values);
        Ok(Typed::NEVER)
    }

    fn built_in(&mut self, name: &Name, arguments: &[Expression], span: Span) -> Result<Typed> {
        let b = self.b;
        let (ty, value) = match (name.text.as_str(), arguments) {
            ("print" | "println", _) => return self.print_all(arguments, name.text == "println"),
            ("fail", [message]) => {
                let message = self.value_of(message, &Ty::Str)?;
                self.fail(span, "%s", &[b.field(message, 0)]);
                return Ok(Typed::NEVER);
            }
            ("len", [sequence]) => {
                (Ty::Int, self.place(sequence).and_then(|place| self.sequence(&place, sequence.span))?.2)
            }
            ("sqrt", [number]) => (Ty::Float, b.sqrt(self.value_of(number, &Ty::Float)?)),
            ("floor", [number]) => (Ty::Float, b.math(MathFunction::Floor, &[self.value_of(number, &Ty::Float)?])),
            ("abs", [number]) => match self.any_value(number, None)? {
                (ty, value) if ty.is_number() && ty != Ty::Byte => (ty, b.abs(value)),
                _ => return number.span.error("expected a number with a sign"),
            },
            (which @ ("min" | "max"), [left, right]) => match self.pair(left, right, None)? {
                (ty, [left, right]) if ty.is_number() => {
                    (ty, if which == "min" { b.min(left, right) } else { b.max(left, right) })
                }
                _ => return span.error("expected two numbers"),
            },
            ("fail" | "len" | "sqrt" | "floor" | "abs", _) => return span.error("expected 1 argument"),
            ("min" | "max", _) => return span.error("expected 2 arguments"),
            (unknown, _) => return name.span.error(format!("there is no function `{unknown}`")),
        };
        Ok(Typed::new(ty, value))
    }

    fn print_all(&mut self, arguments: &[Expression], ends_line: bool) -> Result<Typed> {
        for (ty, value) in
            arguments.iter().map(|argument| self.any_value(argument, None)).collect::<Result<Vec<_>>>()?
        {
            self.print(&ty, value, false);
        }
        if ends_line {
            self.print_text("\n");
        }
        Ok(Typed::UNIT)
    }
}
