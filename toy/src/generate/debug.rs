//! What a debugger is told of the language's types.

use hardie::{DebugType, Type};

use super::{Generator, Unit};
use crate::names::{self, Record, Ty};
use crate::source::Span;

impl Unit<'_> {
    pub(super) fn debug_type(&self, ty: &Ty) -> DebugType {
        let (module, layout) = (self.module, self.names.layout(ty));
        let slice = |field, element| {
            let fields = [(field, module.debug_pointer(element)), ("length", Type::I64.into())];
            module.debug_struct(&self.names.spell(ty), names::slice(), &fields)
        };
        match ty {
            _ if !self.is_debugged => layout.into(),
            Ty::Byte => DebugType::CHAR,
            Ty::Str => slice("text", DebugType::CHAR),
            Ty::Array(element) => slice("elements", self.debug_type(element)),
            Ty::Record(_) => module.debug_declare(&self.names.spell(ty), layout),
            _ => layout.into(),
        }
    }

    pub(super) fn describe_records(&self) {
        for record in self.names.records.iter().filter(|_| self.is_debugged) {
            let fields: Vec<_> = match record.is_enum {
                true => self.enum_fields(record).into(),
                false => {
                    record.members.iter().map(|(name, types)| (name.as_str(), self.debug_type(&types[0]))).collect()
                }
            };
            self.module.debug_struct(&record.name, record.layout, &fields);
        }
    }

    fn enum_fields(&self, record: &Record) -> [(&'static str, DebugType); 2] {
        let payload = |types: &[Ty]| {
            let names: Vec<String> = (0..types.len()).map(|index| format!("_{index}")).collect();
            let fields: Vec<_> =
                names.iter().zip(types).map(|(name, ty)| (name.as_str(), self.debug_type(ty))).collect();
            self.module.debug_struct("", self.names.struct_of(types), &fields)
        };
        let tags: Vec<_> = record.members.iter().map(|(name, _)| name.as_str()).zip(0..).collect();
        let variants: Vec<_> = record.members.iter().map(|(name, types)| (name.as_str(), payload(types))).collect();
        let union = Type::union(&variants.iter().map(|(_, payload)| payload.ty()).collect::<Vec<_>>());
        [("tag", self.module.debug_enum("", Type::U32, &tags)), ("as", self.module.debug_struct("", union, &variants))]
    }
}

impl Generator<'_, '_> {
    /// What is generated from now on belongs to the start of `span`.
    pub(super) fn locate(&self, span: Span) {
        let (line, column) = self.unit.source.position(span);
        self.b.at(line, column);
    }
}
