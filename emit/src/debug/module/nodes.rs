//! Finds or makes the entry of a node. A new one goes under the entry of its scope, in the unit that first needs it, and
//! gets its attributes from a list of tasks, so that no chain of types is followed by recursion.

use gimli::{DwAt, constants as dwarf};
use hardie_ir::debug::{DebugNode, Entry, Key, Kind, SubprogramFlag};
use smallvec::SmallVec;

use super::tree::Die;
use super::{Unit, Writer};
use crate::debug::Description;
use crate::debug::function::Item;

/// What the entry of a subprogram's definition is.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Abstract, as it has no code.
    Unused,
    /// That of its one function.
    Concrete,
    /// Abstract: the origin of its inlined calls and of its functions.
    Shared,
}

/// An entry that still needs its attributes, and the node that has them.
pub type Task = (Die, DebugNode);

impl<'a> Writer<'a> {
    pub(super) fn note_roles(&mut self, description: &Description) {
        let own = &mut self.roles[description.subprogram];
        *own = if *own == Role::Unused { Role::Concrete } else { Role::Shared };
        for item in &description.items {
            if let Item::Inlined { callee, .. } = *item {
                self.roles[callee] = Role::Shared;
            }
        }
    }

    /// The entry of `node`, for a user in `unit`. It is none for a node that has no entry of its own.
    #[inline]
    pub(super) fn die(&mut self, node: DebugNode, unit: Unit) -> Die {
        match self.dies.get(node.0 as usize) {
            Some(&Die::NONE) => self.place(node, unit),
            known => known.copied().unwrap_or(Die::NONE),
        }
    }

    fn place(&mut self, node: DebugNode, mut unit: Unit) -> Die {
        let metadata = self.metadata;
        // Only local variables need the abstract blocks around them. Other things go straight into the subprogram.
        let keeps_blocks = matches!(metadata.get(node).kind, Kind::LocalVariable | Kind::Label | Kind::LexicalBlock);
        let (mut path, mut parent): (SmallVec<[DebugNode; 8]>, _) = (SmallVec::new(), Die::NONE);
        for (scope, entry) in metadata.chain(node, Key::Scope) {
            parent = match entry.kind {
                Kind::LexicalBlock if !keeps_blocks => continue,
                Kind::LexicalBlockFile => continue,
                Kind::Namespace | Kind::Module => self.namespaces.get(&(unit, scope)).copied().unwrap_or(Die::NONE),
                kind if has_entry(kind) => self.dies[scope],
                _ => break,
            };
            if parent != Die::NONE {
                break;
            }
            path.push(scope);
            if entry.kind == Kind::Subprogram && metadata.get(entry.node(Key::Unit)).kind == Kind::CompileUnit {
                unit = self.unit(entry.node(Key::Unit));
            }
            if entry.node(Key::Declaration) != DebugNode::NONE && entry.kind == Kind::Subprogram {
                break;
            }
        }
        if path.is_empty() {
            return parent;
        }
        parent = parent.some().unwrap_or(self.units[unit].root);
        for scope in path.into_iter().rev() {
            let known = match metadata.get(scope).kind {
                Kind::Namespace | Kind::Module => self.namespaces.entry((unit, scope)).or_insert(Die::NONE),
                _ => &mut self.dies[scope],
            };
            if *known == Die::NONE {
                *known = self.tree.add(parent);
                self.tasks.push((*known, scope));
            }
            parent = *known;
        }
        parent
    }

    pub(super) fn run_tasks(&mut self) {
        while let Some(task) = self.tasks.pop() {
            self.run(task);
        }
    }

    /// Runs the task of `die`, if that is the last to have been added.
    pub(super) fn run_last_task_of(&mut self, die: Die) {
        if let Some(task) = self.tasks.pop_if(|task| task.0 == die) {
            self.run(task);
        }
    }

    fn run(&mut self, (die, node): Task) {
        let entry = self.metadata.get(node);
        match entry.kind {
            Kind::BasicType => self.write_basic_type(die, entry),
            Kind::DerivedType => self.write_derived_type(die, entry),
            Kind::CompositeType => self.write_composite_type(die, node),
            Kind::SubroutineType => self.write_subroutine_type(die, entry),
            Kind::Subprogram if self.roles[node] == Role::Concrete => {}
            Kind::Subprogram => {
                self.tree.begin(die, dwarf::DW_TAG_subprogram);
                if entry.is(SubprogramFlag::Definition) || self.roles[node] == Role::Shared {
                    self.tree.number(dwarf::DW_AT_inline, dwarf::DW_INL_inlined.0.into());
                }
                self.finish_subprogram(die, node);
            }
            Kind::GlobalVariable => self.write_global_variable(die, node),
            _ => self.write_name(die, entry),
        }
    }

    /// Refers to the entry of the field `key` of `entry`, if it has that.
    #[inline]
    pub(super) fn refer(&mut self, name: DwAt, entry: &Entry, key: Key) {
        let target = self.die(entry.node(key), self.tree.unit());
        self.tree.reference(name, target);
    }

    /// The name of `entry`, and where it is declared.
    pub(super) fn write_declaration(&mut self, entry: &'a Entry) {
        self.tree.string(dwarf::DW_AT_name, entry.text(Key::Name));
        self.write_position(entry);
    }

    pub(super) fn write_position(&mut self, entry: &Entry) {
        if let line @ 1.. = entry.number(Key::Line) {
            self.write_file(dwarf::DW_AT_decl_file, entry.node(Key::File));
            self.tree.number(dwarf::DW_AT_decl_line, line);
        }
    }

    pub(super) fn write_file(&mut self, name: DwAt, file: DebugNode) {
        let number = self.units[self.tree.unit()].lines.file(self.metadata, file).1;
        self.tree.number(name, number);
    }
}

fn has_entry(kind: Kind) -> bool {
    use Kind::*;
    matches!(
        kind,
        BasicType
            | DerivedType
            | CompositeType
            | SubroutineType
            | Subprogram
            | LexicalBlock
            | ImportedEntity
            | LocalVariable
            | Label
            | GlobalVariable
    )
}
