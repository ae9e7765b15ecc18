//! What a program needs from the C library: memory, strings and a way to fail. Memory is never freed.

use hardie::{Attribute, Signature, Type, Value};

use super::{ABANDON, Generator, Purpose};
use crate::names;
use crate::source::Span;

const FAIL: &str = "toy.(fail)";

fn signature_of(name: &str) -> Signature {
    const PTR: Type = Type::PTR;
    match name {
        "calloc" => Signature::new(&[Type::I64, Type::I64], PTR),
        "exit" => Signature::new(&[Type::I32], Type::VOID),
        "fflush" => Signature::new(&[PTR], Type::I32),
        "fprintf" => Signature::variadic(&[PTR, PTR], Type::I32),
        "printf" => Signature::variadic(&[PTR], Type::I32),
        "putchar" => Signature::new(&[Type::I32], Type::I32),
        "snprintf" => Signature::variadic(&[PTR, Type::I64, PTR], Type::I32),
        "strcmp" => Signature::new(&[PTR, PTR], Type::I32),
        "strlen" => Signature::new(&[PTR], Type::I64),
        FAIL => Signature::new(&[PTR, PTR, Type::I64, Type::I64], Type::VOID),
        ABANDON => Signature::new(&[], Type::VOID),
        _ => unreachable!("`{name}` is not among the runtime's functions"),
    }
}

impl Generator<'_, '_> {
    pub(super) fn call_c(&mut self, name: &str, arguments: &[Value]) -> Value {
        self.call_named(name, &signature_of(name), arguments)
    }

    /// The program and the runtime may each have their own idea of a C function's signature.
    pub(super) fn call_named(&mut self, name: &str, signature: &Signature, arguments: &[Value]) -> Value {
        let declare = || (self.b.module().function(name, signature), signature.clone());
        match self.unit.helpers.entry(name.into()).or_insert_with(declare) {
            (function, declared) if declared == signature => self.b.call(*function, arguments),
            (function, _) => self.b.call((self.b.address(*function), signature), arguments),
        }
    }

    pub(super) fn int(&self, number: usize) -> Value {
        self.b.constant(Type::I64, number)
    }

    pub(super) fn slice(&self, elements: Value, length: Value) -> Value {
        self.b.aggregate(names::slice(), &[elements, length])
    }

    /// Fails unless `condition` holds.
    pub(super) fn check(&mut self, condition: Value, span: Span, format: &str, details: &[Value]) {
        let (sound, broken) = (self.b.block(), self.b.cold_block());
        self.b.branch(condition, sound, broken);
        self.b.switch_to(broken);
        self.fail(span, format, details);
        self.b.switch_to(sound);
    }

    /// Reports an error at run time. `format` is `printf`'s, for at most two words.
    pub(super) fn fail(&mut self, span: Span, format: &str, details: &[Value]) {
        let (b, (line, column)) = (self.b, self.unit.source.position(span));
        if !self.unit.helpers.contains_key(FAIL) {
            self.define_fail();
        }
        let place = b.string(format!("{}:{line}:{column}", self.unit.source.name));
        let detail = |index| details.get(index).map_or(self.int(0), |&detail| b.convert(detail, Type::I64));
        let arguments = [place, b.string(format!("%s: error: {format}\n")), detail(0), detail(1)];
        self.call_c(FAIL, &arguments);
        b.unreachable();
    }

    fn define_fail(&mut self) {
        let module = self.unit.module;
        let function = module.function(FAIL, &signature_of(FAIL));
        for attribute in [Attribute::Internal, Attribute::Cold, Attribute::NoReturn, Attribute::NeverInline] {
            module.set(function, attribute);
        }
        self.unit.build(function, None, |own| {
            let b = own.b;
            own.call_c("fflush", &[b.zero(Type::PTR)]);
            module.set(module.global("stderr"), Attribute::Align(8));
            let stream = b.load(Type::PTR, b.address(module.global("stderr")));
            own.call_c("fprintf", &[stream, b.param(1), b.param(0), b.param(2), b.param(3)]);
            match own.unit.purpose {
                Purpose::Program => own.call_c("exit", &[b.constant(Type::I32, 1)]),
                Purpose::Input => own.call_c(ABANDON, &[]),
            };
            b.trap();
        });
    }

    /// The address of `count` zeroed elements.
    pub(super) fn allocate(&mut self, element: Type, count: Value, span: Span) -> Value {
        let memory = self.call_c("calloc", &[count, self.int(element.size().max(1) as usize)]);
        let is_made = self.b.and(self.b.ge(count, 0), self.b.ne(memory, 0));
        self.check(is_made, span, "cannot make an array of %ld elements", &[count]);
        memory
    }

    pub(super) fn concatenate(&mut self, left: Value, right: Value, span: Span) -> Value {
        let b = self.b;
        let (middle, rest) = (b.field(left, 1), b.field(right, 1));
        let length = b.add(middle, rest);
        let memory = self.allocate(Type::U8, b.add(length, 1), span);
        b.copy_bytes(memory, b.field(left, 0), middle);
        b.copy_bytes(b.offset(memory, middle), b.field(right, 0), rest);
        self.slice(memory, length)
    }

    /// The string that C's `text` points to, which is empty for a null pointer.
    pub(super) fn adopt_string(&mut self, text: Value) -> Value {
        let text = self.b.select(self.b.eq(text, 0), self.b.string(""), text);
        let length = self.call_c("strlen", &[text]);
        self.slice(text, length)
    }

    /// In C's `main`: the arguments after the program's name.
    pub(super) fn arguments(&mut self, span: Span) -> Value {
        let b = self.b;
        let count = b.sub(b.convert(b.param(0), Type::I64), 1);
        let memory = self.allocate(names::slice(), count, span);
        self.count(self.int(0), count, |own, index| {
            let text = b.load(Type::PTR, b.element_address(Type::PTR, b.param(1), b.add(index, 1)));
            b.store(b.element_address(names::slice(), memory, index), own.adopt_string(text));
        });
        self.slice(memory, count)
    }
}
