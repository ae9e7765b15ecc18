//! The records of variables, functions, aliases and ifuncs.

use std::sync::{Arc, OnceLock};

use hardie_ir::{Align, Comdat, Linkage, Signature, SignatureId, TlsModel, Type, UnnamedAddress, Variable, Visibility};

use super::Scope;
use super::constants::{Constants, Decoder};
use super::outline::{Entity, Outline};
use super::stream::{Extent, damaged};
use crate::Result;
use crate::translate::attributes::{alignment, convention, refuse_attribute};
use crate::translate::debug::NodeMap;
use crate::translate::module::{Entry, Header, Item, Workshop, apply_attributes, is_group, refuse_property};
use crate::translate::symbol::{Class, Symbol};
use crate::translate::{Allowance, Constant, check_address_space};

/// What loading a body needs from its function's record.
pub struct Definition {
    pub signature: SignatureId,
    pub body: Extent,
    /// The function's id as a value.
    pub id: u64,
    /// The numbers of the debug nodes in its body, which are the same each time that it is loaded.
    pub debug_nodes: OnceLock<Arc<NodeMap>>,
}

/// An alignment as records hold it: its exponent plus one, or 0 for none.
#[inline]
pub fn optional_alignment(field: u64) -> Result<Option<Align>> {
    (field > 0).then(|| alignment(1 << (field - 1).min(63))).transpose()
}

/// Where each kind of record has the fields that all kinds share, counting from the one after the name.
struct Places {
    linkage: usize,
    visibility: usize,
    dso_local: usize,
    partition_length: usize,
    unnamed_address: usize,
    tls: usize,
    align: usize,
    section: usize,
    comdat: usize,
}

const ABSENT: usize = usize::MAX;

#[rustfmt::skip]
const VARIABLE: Places = Places {
    linkage: 3, align: 4, section: 5, visibility: 6, tls: 7, unnamed_address: 8, comdat: 11, dso_local: 13, partition_length: 15,
};
#[rustfmt::skip]
const FUNCTION: Places = Places {
    linkage: 3, align: 5, section: 6, visibility: 7, unnamed_address: 9, comdat: 12, dso_local: 15, partition_length: 18,
    tls: ABSENT,
};
#[rustfmt::skip]
const ALIAS: Places = Places {
    linkage: 3, visibility: 4, tls: 6, unnamed_address: 7, dso_local: 8, partition_length: 10,
    align: ABSENT, section: ABSENT, comdat: ABSENT,
};
const IFUNC: Places = Places { dso_local: 5, partition_length: 7, tls: ABSENT, unnamed_address: ABSENT, ..ALIAS };

/// Decodes one global.
pub struct GlobalDecoder<'g, 'w> {
    pub scope: &'g Scope<'g>,
    pub outline: &'g Outline<'g>,
    pub workshop: &'g mut Workshop<'w>,
    pub entity: &'g Entity<'g>,
}

impl GlobalDecoder<'_, '_> {
    /// `id` is the global's own, as a value.
    pub fn decode(&mut self, id: usize, symbol: Symbol) -> Result<Item<Definition>> {
        match (self.entity.class, symbol) {
            (_, Symbol::Intrinsic(_) | Symbol::Duplicate(_)) => Ok((Entry::Nothing, None)),
            (Class::Variable, _) => self.variable(symbol).map(|entry| (entry, None)),
            (Class::Declaration | Class::Definition, _) => self.function(id as u64),
            (class, _) => {
                check_address_space(self.field(1))?;
                let header = self.header(if class == Class::Alias { &ALIAS } else { &IFUNC })?;
                Ok((header.indirection(&self.workshop.module.context, class, &self.constant(self.field(2))?)?, None))
            }
        }
    }

    /// Older versions and shorter forms leave out fields at the end, which are then zero.
    fn field(&self, place: usize) -> u64 {
        self.outline.fields(self.entity).0.get(place).copied().unwrap_or(0)
    }

    /// A field that counts from 1, so that 0 can mean none.
    fn reference(&self, place: usize) -> Option<u64> {
        self.field(place).checked_sub(1)
    }

    fn constant(&self, id: u64) -> Result<Constant> {
        let (context, allowance) = (&self.workshop.module.context, Allowance::new(self.workshop.budget));
        Decoder { scope: self.scope, context, own: &Constants::default(), allowance }.constant(id)
    }

    fn header(&self, places: &Places) -> Result<Header> {
        let mut header = Header::new(self.entity.name);
        let data = &mut header.data;
        (data.linkage, header.appending) = (linkage(self.field(places.linkage))?, self.field(places.linkage) == 2);
        data.dso_local = self.field(places.dso_local) != 0;
        data.visibility =
            choose(&[Visibility::Default, Visibility::Hidden, Visibility::Protected], self.field(places.visibility))?;
        let significance = [UnnamedAddress::No, UnnamedAddress::Everywhere, UnnamedAddress::Local];
        data.unnamed_address = choose(&significance, self.field(places.unnamed_address))?;
        let models = [TlsModel::GeneralDynamic, TlsModel::LocalDynamic, TlsModel::InitialExec, TlsModel::LocalExec];
        data.tls = self.reference(places.tls).map(|model| choose(&models, model)).transpose()?;
        header.align = optional_alignment(self.field(places.align))?;
        if let Some(section) = self.reference(places.section) {
            data.section = Some(choose(&self.outline.sections, section)?.into());
        }
        if let Some(comdat) = self.reference(places.comdat) {
            let kinds = ["", "any", "exactmatch", "largest", "nodeduplicate", "samesize"];
            let kind = choose(&kinds, choose(&self.outline.comdats, comdat)?.1)?;
            header.join(is_group(kind.as_bytes())?.then_some(Comdat(comdat as u32)));
        }
        if self.field(places.partition_length) == 0 { Ok(header) } else { Err(refuse_property(b"partition")) }
    }

    fn variable(&mut self, symbol: Symbol) -> Result<Entry> {
        const MEMORY_TAG: u64 = 4;
        const SMALL_CODE_MODEL: u64 = 1;
        let (header, ty, traits) = (self.header(&VARIABLE)?, self.scope.types.get(self.field(0))?, self.field(1));
        check_address_space(traits >> 2)?;
        self.scope.attributes.get(self.field(12))?.function.check()?;
        if self.field(16) & MEMORY_TAG != 0 {
            return Err(refuse_attribute(b"sanitize_memtag"));
        } else if self.reference(17).is_some_and(|model| model != SMALL_CODE_MODEL) {
            return Err(refuse_property(b"code_model"));
        }
        let contents = self.reference(2).map(|id| self.constant(id)).transpose()?;
        let variable =
            Variable { constant: traits & 1 != 0, externally_initialized: self.field(9) != 0, ..Variable::default() };
        header.variable(self.workshop, (symbol, ty), variable, contents)
    }

    fn function(&mut self, id: u64) -> Result<Item<Definition>> {
        let (header, context, types) = (self.header(&FUNCTION)?, &self.workshop.module.context, &self.scope.types);
        check_address_space(self.field(16))?;
        if let Some((_, name)) =
            [(8, "gc"), (10, "prologue"), (13, "prefix")].iter().find(|(place, _)| self.field(*place) != 0)
        {
            return Err(refuse_property(name.as_bytes()));
        }
        let (ty, attributes) = (types.function(self.field(0))?, self.scope.attributes.get(self.field(4))?);
        let mut signature = Signature::new(Type::VOID, &[]);
        signature.convention = convention(self.field(1))?;
        signature.result = attributes.param(context, 0, types.get(ty.result)?.result()?)?;
        for (slot, &parameter) in (1..).zip(&ty.parameters) {
            signature.params.push(attributes.param(context, slot, types.value(parameter)?)?);
        }
        signature.variadic = ty.variadic.then_some(ty.parameters.len() as u32);
        apply_attributes(&mut signature, &attributes.function);

        let personality = self.reference(14).map(|id| self.constant(id)).transpose()?;
        let info = self.workshop.function(&signature, &attributes.function, self.entity.body.is_some())?;
        let definition = |body| {
            attributes.function.check().map(|()| Definition {
                signature: info.signature,
                body,
                id,
                debug_nodes: OnceLock::new(),
            })
        };
        let definition = self.entity.body.map(definition);
        Ok((header.function(info, personality)?, definition))
    }
}

fn choose<T: Clone>(choices: &[T], index: u64) -> Result<T> {
    choices.get(index as usize).cloned().ok_or_else(|| damaged("a property of a global is out of range"))
}

fn linkage(code: u64) -> Result<Linkage> {
    Ok(match code {
        0 | 2 => Linkage::External,
        3 => Linkage::Internal,
        7 => Linkage::ExternWeak,
        8 => Linkage::Common,
        9 => Linkage::Private,
        12 => Linkage::AvailableExternally,
        16 => Linkage::Weak,
        17 => Linkage::WeakOdr,
        18 => Linkage::LinkOnce,
        19 => Linkage::LinkOnceOdr,
        _ => return Err(damaged("a linkage is unknown")),
    })
}
