//! The entries of subprograms, variables, namespaces and imports.

use gimli::{DwTag, constants as dwarf};
use hardie_ir::Global;
use hardie_ir::debug::{DebugNode, Entry, Field, Flag, Key, Kind, SubprogramFlag, names};

use super::Writer;
use super::nodes::Role;
use super::section::Referent;
use super::tree::Die;
use super::types::tag_of;
use crate::debug::put_piece;
use crate::leb128::put_unsigned;
use crate::section::SectionId;

/// The tag of a local variable or a label.
pub fn local_tag(entry: &Entry) -> DwTag {
    match entry.kind {
        Kind::Label => dwarf::DW_TAG_label,
        _ if entry.number(Key::Arg) != 0 => dwarf::DW_TAG_formal_parameter,
        _ => dwarf::DW_TAG_variable,
    }
}

impl<'a> Writer<'a> {
    /// Ends the entry of a subprogram that has been begun, with all that does not depend on its code.
    pub(super) fn finish_subprogram(&mut self, die: Die, node: DebugNode) {
        let (entry, metadata) = (self.metadata.get(node), self.metadata);
        let (declaration, ty) = (metadata.get(entry.node(Key::Declaration)), metadata.get(entry.node(Key::Type)));
        let is_definition = entry.is(SubprogramFlag::Definition) || self.roles[node] != Role::Unused;
        if declaration.text(Key::LinkageName).is_empty() && entry.text(Key::LinkageName) != entry.text(Key::Name) {
            self.tree.string(dwarf::DW_AT_linkage_name, entry.text(Key::LinkageName));
        }
        if declaration.kind == Kind::Subprogram {
            self.refer(dwarf::DW_AT_specification, entry, Key::Declaration);
            if [Key::File, Key::Line].iter().any(|&key| entry.get(key) != declaration.get(key)) {
                self.write_position(entry);
            }
            // A result that is declared as `auto` has its real type here.
            if entry.node(Key::Type) != declaration.node(Key::Type) {
                self.write_result(ty);
            }
        } else {
            self.write_declaration(entry);
            self.write_result(ty);
            self.write_traits(entry, is_definition);
        }
        self.tree.end();
        if !is_definition {
            self.write_parameter_types(die, ty);
        }
        self.write_template_parameters(die, node);
        let is_abstract = self.roles[node] != Role::Concrete;
        let mut retained: Vec<_> = self.items(node, Key::RetainedNodes).collect();
        retained.retain(|&own| is_abstract || !matches!(metadata.get(own).kind, Kind::LocalVariable | Kind::Label));
        retained.sort_by_key(|&own| metadata.get(own).number(Key::Arg).wrapping_sub(1));
        retained.into_iter().for_each(|own| _ = self.die(own, self.tree.unit_of(die)));
    }

    fn write_traits(&mut self, entry: &Entry, is_definition: bool) {
        if let virtuality @ 1.. = entry.number(Key::SubprogramFlags) & 3 {
            self.tree.number(dwarf::DW_AT_virtuality, virtuality);
            let mut slot = vec![dwarf::DW_OP_constu.0];
            put_unsigned(&mut slot, entry.number(Key::VirtualIndex));
            self.tree.expression(dwarf::DW_AT_vtable_elem_location, &slot, []);
            self.refer(dwarf::DW_AT_containing_type, entry, Key::ContainingType);
        }
        self.write_access(entry);
        for (name, is_set) in [
            (dwarf::DW_AT_prototyped, entry.has(Flag::Prototyped)),
            (dwarf::DW_AT_declaration, !is_definition),
            (dwarf::DW_AT_external, !entry.is(SubprogramFlag::Local)),
            (dwarf::DW_AT_artificial, entry.has(Flag::Artificial)),
            (dwarf::DW_AT_noreturn, entry.has(Flag::NoReturn)),
            (dwarf::DW_AT_explicit, entry.has(Flag::Explicit)),
            (dwarf::DW_AT_reference, entry.has(Flag::LValueReference)),
            (dwarf::DW_AT_rvalue_reference, entry.has(Flag::RValueReference)),
            (dwarf::DW_AT_main_subprogram, entry.is(SubprogramFlag::Main)),
            (dwarf::DW_AT_deleted, entry.is(SubprogramFlag::Deleted)),
        ] {
            self.tree.flag(name, is_set);
        }
    }

    /// A namespace, an import, or an abstract block, variable or label.
    pub(super) fn write_name(&mut self, die: Die, entry: &'a Entry) {
        match entry.kind {
            Kind::LexicalBlock => self.tree.begin(die, dwarf::DW_TAG_lexical_block),
            Kind::Namespace | Kind::Module => {
                self.tree.begin(
                    die,
                    if entry.kind == Kind::Module { dwarf::DW_TAG_module } else { dwarf::DW_TAG_namespace },
                );
                self.tree.string(dwarf::DW_AT_name, entry.text(Key::Name));
                self.tree.flag(dwarf::DW_AT_export_symbols, entry.number(Key::ExportSymbols) != 0);
            }
            Kind::ImportedEntity => {
                self.tree.begin(die, tag_of(entry, dwarf::DW_TAG_imported_declaration));
                self.write_declaration(entry);
                self.refer(dwarf::DW_AT_import, entry, Key::Entity);
            }
            _ => {
                self.tree.begin(die, local_tag(entry));
                self.write_local(entry);
            }
        }
        self.tree.end();
    }

    /// What a local variable or a label is, wherever it may be.
    pub(super) fn write_local(&mut self, entry: &'a Entry) {
        self.write_declaration(entry);
        self.refer(dwarf::DW_AT_type, entry, Key::Type);
        self.tree.flag(dwarf::DW_AT_artificial, entry.has(Flag::Artificial));
    }

    /// Finds the expressions of each global variable: those that globals have, and those that only `units` list.
    pub(super) fn note_storage(&mut self, units: impl Iterator<Item = DebugNode>) {
        let attached = self.plan.module.debug.variables.iter().map(|&(global, node)| (Some(global), node));
        let listed: Vec<_> = units.flat_map(|unit| self.items(unit, Key::Globals)).map(|node| (None, node)).collect();
        for (global, node) in attached.chain(listed) {
            let (variable, expression) =
                (self.metadata.get(node).node(Key::Variable), self.metadata.get(node).node(Key::Expression));
            let known = self.storage.entry(variable).or_default();
            if known.is_empty() || (global.is_some() || !known.iter().any(|own| own.1 == expression)) {
                known.push((global, expression));
            }
        }
    }

    pub(super) fn write_global_variable(&mut self, die: Die, node: DebugNode) {
        let entry = self.metadata.get(node);
        self.tree.begin(die, dwarf::DW_TAG_variable);
        if entry.node(Key::Declaration) == DebugNode::NONE {
            self.write_declaration(entry);
            self.tree.flag(dwarf::DW_AT_external, entry.number(Key::IsLocal) == 0);
        }
        self.refer(dwarf::DW_AT_specification, entry, Key::Declaration);
        self.refer(dwarf::DW_AT_type, entry, Key::Type);
        self.tree.flag(dwarf::DW_AT_declaration, entry.number(Key::IsDefinition) == 0);
        self.tree.nonzero(dwarf::DW_AT_alignment, entry.number(Key::Align) / 8);
        self.tree.string(dwarf::DW_AT_linkage_name, entry.text(Key::LinkageName));
        self.write_storage(node);
        self.tree.end();
        self.write_template_parameters(die, node);
    }

    /// Whether the object defines `global`. Referring to any other would make the linker look for it.
    pub(super) fn is_emitted(&self, global: Global) -> bool {
        self.plan.homes[global] != SectionId::NONE || self.plan.commons.binary_search(&global).is_ok()
    }

    fn write_storage(&mut self, variable: DebugNode) {
        let numbers = |node| -> Vec<u64> {
            self.metadata
                .get(node)
                .items()
                .map(|item| if let Field::Number(number) = item { number } else { 0 })
                .collect()
        };
        let storage = self.storage.remove(&variable).unwrap_or_default();
        let mut parts: Vec<_> = storage.into_iter().map(|(global, expression)| (global, numbers(expression))).collect();
        parts.retain(|(global, numbers)| global.map_or(!numbers.is_empty(), |global| self.is_emitted(global)));
        if let [(None, numbers)] = &parts[..]
            && let &[push, bits, last] = &numbers[..]
            && [push, last] == [dwarf::DW_OP_constu, dwarf::DW_OP_stack_value].map(|operation| operation.0.into())
        {
            let ty = self.metadata.get(variable).node(Key::Type);
            let width = self.metadata.size_of(variable).unwrap_or(64).min(64) as u32;
            return self.write_constant(Field::Integer(width as u8, hardie_ir::sign_extend(bits, width).into()), ty);
        }
        let fragment = |numbers: &[u64]| {
            numbers.last_chunk().filter(|last| last[0] == names::FRAGMENT).map(|&[_, offset, size]| (offset, size))
        };
        parts.sort_by_key(|part| fragment(&part.1));
        let (mut program, mut fields, mut covered) = (Vec::new(), Vec::new(), 0);
        for (global, numbers) in &parts {
            let (offset, size) = fragment(numbers).unwrap_or((0, u64::MAX));
            let operations = &numbers[..numbers.len() - if size == u64::MAX { 0 } else { 3 }];
            let is_known = global.is_some() || operations.last() == Some(&dwarf::DW_OP_stack_value.0.into());
            let Some(operations) = encoded(operations).filter(|_| is_known && offset >= covered) else { continue };
            put_piece(&mut program, offset - covered);
            if let Some(global) = *global {
                let is_thread_local = self.plan.module.globals[global].tls.is_some();
                let referent =
                    if is_thread_local { Referent::ThreadLocal(global) } else { Referent::Global(global, 0) };
                program.push(if is_thread_local { dwarf::DW_OP_const4u.0 } else { dwarf::DW_OP_addr.0 });
                fields.push((program.len() as u32, referent));
                program.resize(program.len() + referent.size(), 0);
                program.extend(is_thread_local.then_some(dwarf::DW_OP_GNU_push_tls_address.0));
            }
            program.extend(operations);
            put_piece(&mut program, if size == u64::MAX { 0 } else { size });
            covered = offset.saturating_add(size);
        }
        if !program.is_empty() {
            self.tree.expression(dwarf::DW_AT_location, &program, fields);
        }
    }
}

/// The bytes of an expression, if it has only DWARF's own operations, with no operand or an unsigned one.
fn encoded(mut numbers: &[u64]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(&operation) = numbers.split_off_first() {
        bytes.push(u8::try_from(operation).ok().filter(|&own| own != dwarf::DW_OP_consts.0)?);
        if names::operand_count(operation) == 1 {
            put_unsigned(&mut bytes, *numbers.split_off_first()?);
        }
    }
    Some(bytes)
}
