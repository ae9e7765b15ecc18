//! Writes the debug sections of a module.
//!
//! | Module | Job |
//! |---|---|
//! | `tree` | Entries as bytes, and `.debug_info`, `.debug_abbrev` and `.debug_str` from them |
//! | `nodes` | Which entry stands for a node of metadata, and where in the tree it goes |
//! | `types`, `declarations` | The attributes of each kind of node |
//! | `code` | Functions with their scopes and variables, range lists and location lists |
//! | `lines` | Line programs, through gimli |
//!
//! Only what the compile units and the emitted functions lead to is written, in the order in which it is reached, so the
//! numbers of nodes never show.

mod code;
mod declarations;
mod lines;
mod nodes;
mod section;
mod tree;
mod types;

use gimli::{Encoding, Format, constants as dwarf};
use hardie_ir::debug::{DebugNode, Key, Kind, Metadata};
use hardie_ir::{Error, Global, IdVec, define_id};
use hashbrown::HashMap;

pub use section::{Referent, Section};

use super::Description;
use crate::plan::Plan;
use crate::section::SectionId;
use lines::Lines;
use nodes::{Role, Task};
use section::Name;
use tree::{Die, Tree};

define_id! {
    /// A compile unit.
    Unit, "unit"
}

struct UnitData {
    node: DebugNode,
    root: Die,
    lines: Lines,
    /// The functions that it has the code of.
    functions: Vec<u32>,
}

struct Writer<'a> {
    plan: &'a Plan<'a>,
    metadata: &'a Metadata,
    functions: &'a [(Global, Option<&'a Description>)],
    encoding: Encoding,
    /// Whether points are labels, between which only an assembler knows the distance.
    is_symbolic: bool,
    tree: Tree<'a>,
    units: IdVec<Unit, UnitData>,
    unit_of: HashMap<DebugNode, Unit>,
    dies: IdVec<DebugNode, Die>,
    /// Each unit opens the namespaces that it needs.
    namespaces: HashMap<(Unit, DebugNode), Die>,
    roles: IdVec<DebugNode, Role>,
    /// The entries that have their places and no attributes yet.
    tasks: Vec<Task>,
    /// For each global variable, its expressions, each with the global that it starts from if there is one.
    storage: HashMap<DebugNode, Vec<(Option<Global>, DebugNode)>>,
    ranges: Section,
    locations: Section,
}

/// The debug sections for `plan`, whose `functions` have these descriptions. There are none if nothing is described.
pub fn write_sections(
    plan: &Plan,
    functions: &[(Global, Option<&Description>)],
    is_symbolic: bool,
) -> Result<Vec<Section>, Error> {
    let (module, metadata) = (plan.module, &plan.module.context.metadata);
    metadata.check()?;
    if module.debug.units.is_empty() && functions.iter().all(|function| function.1.is_none()) {
        return Ok(Vec::new());
    }
    let encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: module.debug.version.clamp(4, 5) };
    let mut writer = Writer {
        plan,
        metadata,
        functions,
        encoding,
        is_symbolic,
        tree: Tree::default(),
        units: IdVec::default(),
        unit_of: HashMap::new(),
        dies: IdVec::filled(metadata.count(), Die::NONE),
        namespaces: HashMap::new(),
        roles: IdVec::filled(metadata.count(), Role::Unused),
        tasks: Vec::new(),
        storage: HashMap::new(),
        ranges: Section::of_lists(Name::Ranges, encoding),
        locations: Section::of_lists(Name::Locations, encoding),
    };
    writer.write_entries();
    Ok(writer.finish())
}

impl<'a> Writer<'a> {
    /// The functions that are in the output, by their numbers.
    fn described(&self) -> impl Iterator<Item = (u32, &'a Description)> + use<'a> {
        let (plan, numbered) = (self.plan, (0..).zip(self.functions));
        numbered.filter_map(move |(index, &(global, own))| {
            Some((index, own.filter(|_| plan.homes[global] != SectionId::NONE)?))
        })
    }

    fn write_entries(&mut self) {
        let (module, metadata) = (self.plan.module, self.metadata);
        self.described().for_each(|(_, description)| self.note_roles(description));
        let wanted = module.debug.units.iter().filter(|&&unit| metadata.get(unit).number(Key::EmissionKind) != 0);
        wanted.clone().for_each(|&unit| _ = self.unit(unit));
        self.note_storage(wanted.clone().copied());
        for &node in wanted {
            let unit = self.unit(node);
            for key in [Key::Globals, Key::Enums, Key::RetainedTypes, Key::Imports] {
                for item in self.items(node, key) {
                    let entry = metadata.get(item);
                    self.die(if entry.kind == Kind::GlobalExpression { entry.node(Key::Variable) } else { item }, unit);
                    self.run_tasks();
                }
            }
        }
        self.described().for_each(|(index, description)| self.write_function(index, description));
    }

    /// The nodes in the list that is the field `key` of `node`.
    fn items(&self, node: DebugNode, key: Key) -> impl Iterator<Item = DebugNode> + use<'a> {
        self.metadata.get(self.metadata.get(node).node(key)).nodes()
    }

    fn unit(&mut self, node: DebugNode) -> Unit {
        *self.unit_of.entry(node).or_insert_with(|| {
            let lines = Lines::new(self.metadata, self.metadata.get(node).node(Key::File), self.encoding);
            let root = self.tree.add_root(Unit(self.units.len() as u32));
            self.units.add(UnitData { node, root, lines, functions: Vec::new() })
        })
    }

    fn finish(mut self) -> Vec<Section> {
        let mut lines = Section::new(Name::Lines);
        for unit in self.units.ids() {
            let offset = lines.bytes.len();
            let functions = std::mem::take(&mut self.units[unit].functions);
            let described = functions.iter().filter_map(|&index| Some((index, self.functions[index as usize].1?)));
            lines = self.units[unit].lines.write(self.metadata, described.clone(), self.is_symbolic, lines);
            let (node, root) = (self.metadata.get(self.units[unit].node), self.units[unit].root);
            let file = self.metadata.get(node.node(Key::File));
            self.tree.begin(root, dwarf::DW_TAG_compile_unit);
            self.tree.string(dwarf::DW_AT_producer, node.text(Key::Producer));
            self.tree.number(dwarf::DW_AT_language, node.number(Key::Language));
            self.tree.string(dwarf::DW_AT_name, file.text(Key::Filename));
            self.tree.section_offset(dwarf::DW_AT_stmt_list, Name::Lines, offset);
            self.tree.string(dwarf::DW_AT_comp_dir, file.text(Key::Directory));
            self.write_unit_ranges(described.map(|(index, description)| (index, description.end)));
            self.tree.end();
        }
        if self.units.is_empty() {
            return Vec::new();
        }
        let roots = self.units.iter().map(|unit| unit.root);
        let mut sections = Vec::from(self.tree.write(roots, self.encoding));
        sections.extend([lines, self.ranges.end_lists(), self.locations.end_lists()]);
        sections
    }
}
