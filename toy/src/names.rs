//! The language's types, and what its top-level names stand for. The REPL keeps these from one input to the next.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::rc::Rc;

use hardie::{Signature, Type};

use crate::parser::DEPTH_LIMIT;
use crate::source::{Result, Span};
use crate::syntax::{self, Literal, Name, TypeName};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Ty {
    /// Of what gives no value.
    Unit,
    /// Of what does not end, such as `return`.
    Never,
    Bool,
    Byte,
    I32,
    Int,
    F32,
    Float,
    Str,
    Array(Rc<Ty>),
    /// An index into [`Names::records`].
    Record(usize),
}

const PRIMITIVES: [(&str, Ty); 7] = [
    ("bool", Ty::Bool),
    ("byte", Ty::Byte),
    ("i32", Ty::I32),
    ("int", Ty::Int),
    ("f32", Ty::F32),
    ("float", Ty::Float),
    ("str", Ty::Str),
];

/// The most bytes in a struct or an enum.
const SIZE_LIMIT: u64 = 1 << 20;

impl Ty {
    /// The values of an integer type.
    pub fn range(&self) -> Option<RangeInclusive<i128>> {
        match self {
            Ty::Byte => Some(0..=255),
            Ty::I32 => Some(i32::MIN.into()..=i32::MAX.into()),
            Ty::Int => Some(i64::MIN.into()..=i64::MAX.into()),
            _ => None,
        }
    }

    /// The type of the array at `span`, whose elements have this type.
    pub fn array(self, span: Span) -> Result<Ty> {
        let levels =
            std::iter::successors(Some(&self), |ty| if let Ty::Array(inner) = ty { Some(&**inner) } else { None });
        if levels.count() > DEPTH_LIMIT {
            span.error("this array is nested too deeply")
        } else {
            Ok(Ty::Array(self.into()))
        }
    }

    pub fn is_integer(&self) -> bool {
        self.range().is_some()
    }

    pub fn is_number(&self) -> bool {
        self.is_integer() || matches!(self, Ty::F32 | Ty::Float)
    }
}

/// A string or an array: the address of its elements, and their number. A string's bytes end in a zero too.
pub fn slice() -> Type {
    Type::structure(&[Type::PTR, Type::I64])
}

/// A struct is its fields. An enum is a `u32` tag, and a union with a struct for each variant.
pub struct Record {
    pub name: String,
    pub is_enum: bool,
    /// Each field with its one type, or each variant with its payload.
    pub members: Vec<(String, Vec<Ty>)>,
    pub layout: Type,
}

pub struct Function {
    pub symbol: String,
    pub params: Vec<Ty>,
    pub result: Ty,
    pub is_extern: bool,
    pub signature: Signature,
}

#[derive(Clone)]
pub enum Item {
    Function(Rc<Function>),
    Global {
        symbol: String,
        ty: Ty,
        is_mutable: bool,
        /// The symbol of a `bool` that says whether it is set, if a function may run before it is.
        flag: Option<String>,
    },
    Constant(Literal, Ty),
    Record(usize),
    /// An enum, and the number of one of its variants.
    Variant(usize, usize),
}

#[derive(Clone, Default)]
pub struct Names {
    pub records: Vec<Rc<Record>>,
    /// Each item, with the number of the input that defined it.
    items: HashMap<String, (Item, usize)>,
    /// The number of the present input.
    pub input: usize,
}

impl Names {
    pub fn get(&self, name: &str) -> Option<&Item> {
        self.items.get(name).map(|(item, _)| item)
    }

    pub fn define(&mut self, name: &Name, item: Item) -> Result<()> {
        match self.items.insert(name.text.clone(), (item, self.input)) {
            Some((_, input)) if input == self.input => name.span.error(format!("`{}` is defined twice", name.text)),
            _ => Ok(()),
        }
    }

    /// A symbol that is neither one of C's nor one of an earlier input.
    pub fn symbol(&self, name: &str) -> String {
        if self.input == 0 { format!("toy.{name}") } else { format!("toy{}.{name}", self.input) }
    }

    pub fn resolve(&self, TypeName { name, depth }: &TypeName) -> Result<Ty> {
        let element = match (PRIMITIVES.into_iter().find(|known| known.0 == name.text), self.get(&name.text)) {
            (Some((_, ty)), _) => ty,
            (None, Some(&Item::Record(index))) => Ty::Record(index),
            _ => return name.span.error(format!("there is no type `{}`", name.text)),
        };
        Ok((0..*depth).fold(element, |element, _| Ty::Array(element.into())))
    }

    pub fn layout(&self, ty: &Ty) -> Type {
        match ty {
            Ty::Unit | Ty::Never => Type::VOID,
            Ty::Bool => Type::BOOL,
            Ty::Byte => Type::U8,
            Ty::I32 => Type::I32,
            Ty::Int => Type::I64,
            Ty::F32 => Type::F32,
            Ty::Float => Type::F64,
            Ty::Str | Ty::Array(_) => slice(),
            Ty::Record(index) => self.records[*index].layout,
        }
    }

    pub fn struct_of<'a>(&self, fields: impl IntoIterator<Item = &'a Ty>) -> Type {
        Type::structure(&fields.into_iter().map(|ty| self.layout(ty)).collect::<Vec<_>>())
    }

    pub fn spell(&self, ty: &Ty) -> String {
        match ty {
            Ty::Array(element) => format!("[{}]", self.spell(element)),
            Ty::Record(index) => self.records[*index].name.clone(),
            _ => PRIMITIVES.iter().find(|known| known.1 == *ty).map_or("()", |known| known.0).into(),
        }
    }

    pub fn define_records(&mut self, records: &[syntax::Record]) -> Result<()> {
        for (record, index) in records.iter().zip(self.records.len()..) {
            if PRIMITIVES.iter().any(|known| known.0 == record.name.text) {
                return record.name.span.error(format!("`{}` is a type already", record.name.text));
            }
            self.define(&record.name, Item::Record(index))?;
        }
        records.iter().try_for_each(|record| self.define_record(record))
    }

    fn define_record(&mut self, &syntax::Record { ref name, is_enum, ref members }: &syntax::Record) -> Result<()> {
        let (index, mut resolved) = (self.records.len(), Vec::<(String, Vec<Ty>)>::new());
        let mut fields = HashSet::new();
        for (position, (member, types)) in members.iter().enumerate() {
            if is_enum {
                self.define(member, Item::Variant(index, position))?;
            } else if !fields.insert(&member.text) {
                return member.span.error(format!("there are two fields `{}`", member.text));
            }
            resolved
                .push((member.text.clone(), types.iter().map(|ty| self.resolve_member(ty)).collect::<Result<_>>()?));
        }
        let layout = if is_enum {
            let variants: Vec<Type> = resolved.iter().map(|(_, payload)| self.struct_of(payload)).collect();
            Type::structure(&[Type::U32, Type::union(&variants)])
        } else {
            self.struct_of(resolved.iter().flat_map(|(_, types)| types))
        };
        if layout.size() > SIZE_LIMIT {
            return name.span.error("this type is larger than 1 MiB");
        }
        self.records.push(Record { name: name.text.clone(), is_enum, members: resolved, layout }.into());
        Ok(())
    }

    fn resolve_member(&self, ty: &TypeName) -> Result<Ty> {
        match self.resolve(ty)? {
            Ty::Record(index) if index >= self.records.len() => ty
                .name
                .span
                .error(format!("`{0}` is not complete yet; define it earlier, or use `[{0}]`", ty.name.text)),
            ty => Ok(ty),
        }
    }

    pub fn define_function(&mut self, function: &syntax::Function) -> Result<Rc<Function>> {
        let (name, is_extern) = (&function.name.text, function.body.is_none());
        let mut seen = HashSet::new();
        if let Some((param, _)) = function.params.iter().find(|(param, _)| !seen.insert(&param.text)) {
            return param.span.error(format!("there are two parameters `{}`", param.text));
        }
        if is_extern && name == "stderr" {
            return function.name.span.error("C's `stderr` is not a function");
        }
        let params = function.params.iter().map(|(_, ty)| self.resolve(ty)).collect::<Result<Vec<_>>>()?;
        let result = function.result.as_ref().map_or(Ok(Ty::Unit), |ty| self.resolve(ty))?;
        if let (true, Ty::Array(_)) = (is_extern, &result) {
            return function.name.span.error("C cannot return an array, whose length would be unknown");
        }
        // C takes a string or an array as the address of its elements.
        let passed =
            |ty: &Ty| if is_extern && matches!(ty, Ty::Str | Ty::Array(_)) { Type::PTR } else { self.layout(ty) };
        let make = if function.is_variadic { Signature::variadic } else { Signature::new };
        let signature = make(&params.iter().map(passed).collect::<Vec<_>>(), passed(&result));
        let symbol = if is_extern { name.clone() } else { self.symbol(name) };
        let defined = Rc::new(Function { symbol, params, result, is_extern, signature });
        self.define(&function.name, Item::Function(defined.clone())).map(|()| defined)
    }
}
