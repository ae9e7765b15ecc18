//! Calls of the library that an optimizer folds, replaces or removes.

use hardie_ir::IntPredicate::{Eq, Ne, Slt};
use hardie_ir::Opcode::*;
use hardie_ir::{Attributes, Signature, Type, Value};

use crate::body::{Body, Known};
use crate::memory::Region;

/// More than any string in `@small` needs.
const STRING_ROOM: u64 = 40;

impl Body<'_> {
    fn library(&self, name: &str, result: Type, arguments: &[Value]) -> Value {
        self.call_library(name, result, arguments, Attributes::empty())
    }

    fn constant_text(&self) -> Value {
        self.address(self.world.small, self.pick(&[self.below(200), 31, 30]))
    }

    /// A string that is a constant, one of two, or at a computed place.
    fn text(&self) -> Value {
        match self.below(6) {
            0 => self.select(self.condition(), self.constant_text(), self.constant_text()),
            1 => self.locate(Region::raw(self.address(self.world.small, 0), 200, 16), 1, 1).0,
            _ => self.constant_text(),
        }
    }

    /// Where `found` is after `start`, or -1 for null.
    fn distance(&self, start: Value, found: Value) -> Value {
        let base = self.select(
            self.icmp(Eq, found, self.zero(Type::PTR)),
            self.push(hardie_ir::Node::offset(start, -1), Type::PTR),
            found,
        );
        self.apply(Sub, &[self.cast(PtrToInt, base, Type::I64), self.cast(PtrToInt, start, Type::I64)])
    }

    /// The functions that search and compare strings.
    pub fn string_query(&self) {
        let (text, most) = (self.text(), self.int(Type::I64, self.pick(&[0, 1, 2, 5, 31])));
        let letter = self.int(Type::I32, self.pick(&[0, 256, self.below(100) as i64]));
        self.keep(match self.below(7) {
            0 => self.icmp_int(self.pick(&[Eq, Ne]), self.library("strlen", Type::I64, &[text]), 0),
            1 => self.library("strnlen", Type::I64, &[text, most]),
            2 => {
                self.icmp_int(self.pick(&[Eq, Slt]), self.library("strncmp", Type::I32, &[text, self.text(), most]), 0)
            }
            3 => self.icmp_int(self.pick(&[Eq, Slt]), self.library("memcmp", Type::I32, &[text, self.text(), most]), 0),
            4 => self.distance(text, self.library("memchr", Type::PTR, &[text, letter, most])),
            _ => self.distance(text, self.library(self.pick(&["strchr", "strrchr"]), Type::PTR, &[text, letter])),
        });
    }

    /// The functions that fill a buffer, with and without a check of its size.
    pub fn string_copy(&self) {
        let (buffer, text) = (self.private_buffer(STRING_ROOM, 8).base, self.text());
        let length = self.int(Type::I64, self.pick(&[0, 1, 3, 8, 20]));
        let (name, mut arguments) = match self.below(7) {
            0 => (self.pick(&["strcpy", "stpcpy"]), vec![buffer, text]),
            1 => ("memset", vec![buffer, self.operand(Type::I32), length]),
            2 => ("sprintf", vec![buffer, self.address(self.world.add_string(self.pick(&["%s", "plain"])), 0), text]),
            _ => (self.pick(&["strncpy", "memcpy", "mempcpy", "memmove"]), vec![buffer, text, length]),
        };
        let result = if name == "sprintf" {
            let declared = Signature { variadic: Some(2), ..Signature::new(Type::I32, &[Type::PTR; 2]) };
            let site = Signature { variadic: Some(2), ..Signature::new(Type::I32, &[Type::PTR; 3]) };
            let callee = self.address(self.world.import(name, Some(&declared)), 0);
            self.push(self.call_node(Call, callee, &site, &arguments), Type::I32)
        } else if self.one_in(3) {
            arguments.push(self.int(Type::I64, self.pick(&[-1, STRING_ROOM as i64])));
            self.library(&format!("__{name}_chk"), Type::PTR, &arguments)
        } else {
            self.library(name, Type::PTR, &arguments)
        };
        if self.one_in(2) {
            self.keep(if self.ty(result) == Type::PTR { self.distance(buffer, result) } else { result });
        }
        self.learn(Known::Region(Region::raw(buffer, STRING_ROOM, 8)));
        self.keep(self.load(Type::I64, self.offset(buffer, self.below(8)), 1));
    }

    /// Memory from the heap that is written, perhaps read, and freed. At times a helper allocates it.
    pub fn allocation(&self) {
        let size = self.int(Type::I64, 16);
        let memory = match self.below(3) {
            0 => self.library("calloc", Type::PTR, &[size, self.int(Type::I64, 1)]),
            1 => self.library("malloc", Type::PTR, &[size]),
            _ => {
                let signature =
                    Signature { attributes: Attributes::NO_INLINE, ..Signature::new(Type::PTR, &[Type::I64]) };
                let wrapper = self.helper(signature, |body, params| Some(body.library("malloc", Type::PTR, params)));
                self.call_helper(&wrapper, &[size])
            }
        };
        let field = self.offset(memory, 8 * self.below(2));
        self.store(field, self.operand(Type::I64), 8);
        self.keep(self.icmp(self.pick(&[Eq, Ne]), memory, self.zero(Type::PTR)));
        if self.one_in(2) {
            self.keep(self.load(self.pick(&[Type::I64, Type::I16]), field, 8));
        }
        self.library("free", Type::VOID, &[memory]);
    }

    /// The math functions whose results are exact.
    pub fn math_call(&self) {
        let (ty, suffix) = self.pick(&[(Type::F64, ""), (Type::F32, "f")]);
        let number = self.cast(SiToFp, self.operand(Type::I16), ty);
        let name = self.pick(&["sqrt", "sqrt", "fabs", "floor", "trunc"]);
        self.keep(self.library(&format!("{name}{suffix}"), ty, &[number]));
    }
}
