//! The entries of functions, with their scopes and variables, and the lists of ranges and locations that these need.

use gimli::constants as dwarf;
use hardie_ir::debug::{DebugNode, Field, Key};

use super::Writer;
use super::declarations::local_tag;
use super::nodes::Role;
use super::section::{Name, Referent, Section};
use super::tree::Die;
use crate::debug::function::{Expression, Item, Stay};
use crate::debug::{Description, Point};

/// The function that is being written.
#[derive(Clone, Copy)]
struct Code<'a> {
    index: u32,
    description: &'a Description,
}

/// How the entries of a list are written.
#[derive(Clone, Copy)]
struct ListFormat {
    /// For DWARF 5, the kinds of entry for a base address, for two offsets from it and for two addresses.
    kinds: Option<[u8; 3]>,
    is_symbolic: bool,
}

impl ListFormat {
    fn start(self, out: &mut Section, function: u32) {
        if !self.is_symbolic {
            match self.kinds {
                Some([base, ..]) => out.bytes.push(base),
                None => out.bytes.extend([0xff; 8]),
            }
            out.refer(Referent::Code(function, 0));
        }
    }

    fn range(self, out: &mut Section, function: u32, bounds: [Point; 2]) {
        out.bytes.extend(self.kinds.map(|kinds| kinds[1 + usize::from(self.is_symbolic)]));
        for bound in bounds {
            match self.kinds {
                _ if self.is_symbolic => out.refer(Referent::Code(function, bound)),
                Some(_) => out.put_unsigned(bound.into()),
                None => out.bytes.extend(u64::from(bound).to_le_bytes()),
            }
        }
    }

    fn end(self, out: &mut Section) {
        out.bytes.extend_from_slice(if self.kinds.is_some() { &[0] } else { &[0; 16] });
    }
}

impl<'a> Writer<'a> {
    fn range_format(&self) -> ListFormat {
        let kinds = [dwarf::DW_RLE_base_address.0, dwarf::DW_RLE_offset_pair.0, dwarf::DW_RLE_start_end.0];
        ListFormat { kinds: (self.encoding.version >= 5).then_some(kinds), is_symbolic: self.is_symbolic }
    }

    fn location_format(&self) -> ListFormat {
        let kinds = [dwarf::DW_LLE_base_address.0, dwarf::DW_LLE_offset_pair.0, dwarf::DW_LLE_start_end.0];
        ListFormat { kinds: (self.encoding.version >= 5).then_some(kinds), is_symbolic: self.is_symbolic }
    }

    pub(super) fn write_function(&mut self, index: u32, description: &'a Description) {
        let (node, code) = (description.subprogram, Code { index, description });
        let unit = self.unit(self.metadata.get(node).node(Key::Unit));
        let (origin, is_shared) = (self.die(node, unit), self.roles[node] == Role::Shared);
        self.run_tasks();
        let die = if is_shared { self.tree.add(self.units[unit].root) } else { origin };
        self.units[self.tree.unit_of(die)].functions.push(index);
        self.tree.begin(die, dwarf::DW_TAG_subprogram);
        self.write_ranges(index, &[(0, description.end)]);
        self.tree.expression(dwarf::DW_AT_frame_base, &[dwarf::DW_OP_call_frame_cfa.0], []);
        if description.is_reshaped {
            self.tree.number(dwarf::DW_AT_calling_convention, dwarf::DW_CC_nocall.0.into());
        }
        if is_shared {
            self.tree.reference(dwarf::DW_AT_abstract_origin, origin);
            self.tree.end();
        } else {
            self.finish_subprogram(die, node);
        }
        // Each open scope, and whether its entries have abstract origins.
        let mut open = vec![(die, is_shared)];
        for &item in &description.items {
            match item {
                Item::Close => _ = open.pop(),
                _ => {
                    let (parent, has_origins) = open[open.len() - 1];
                    open.extend(self.write_item(code, parent, has_origins, item));
                }
            }
        }
        let types = self.metadata.get(self.metadata.get(self.metadata.get(node).node(Key::Type)).node(Key::Types));
        if types.items().skip(1).last() == Some(Field::None) {
            self.tree.begin_child(die, dwarf::DW_TAG_unspecified_parameters);
            self.tree.end();
        }
        self.run_tasks();
    }

    /// Returns the scope that `item` opens.
    fn write_item(&mut self, code: Code<'a>, parent: Die, has_origins: bool, item: Item) -> Option<(Die, bool)> {
        let (unit, description) = (self.tree.unit_of(parent), code.description);
        match item {
            Item::Block(node, ranges) => {
                let origin = if has_origins { self.die(node, unit) } else { Die::NONE };
                let die = self.tree.begin_child(parent, dwarf::DW_TAG_lexical_block);
                self.tree.reference(dwarf::DW_AT_abstract_origin, origin);
                self.write_ranges(code.index, &description.ranges[ranges.range()]);
                self.tree.end();
                return Some((die, has_origins));
            }
            Item::Inlined { callee, ranges, file, line, column } => {
                let origin = self.die(callee, unit);
                // The callee lists its parameters in order before any is asked for.
                self.run_last_task_of(origin);
                let die = self.tree.begin_child(parent, dwarf::DW_TAG_inlined_subroutine);
                self.tree.reference(dwarf::DW_AT_abstract_origin, origin);
                self.write_ranges(code.index, &description.ranges[ranges.range()]);
                self.write_file(dwarf::DW_AT_call_file, file);
                self.tree.number(dwarf::DW_AT_call_line, line.into());
                self.tree.nonzero(dwarf::DW_AT_call_column, column.into());
                self.tree.end();
                return Some((die, true));
            }
            Item::Variable(node, stays) => {
                self.begin_local(parent, node, has_origins);
                self.write_stays(code, &description.stays[stays.range()]);
            }
            Item::Settled(node, expression) => {
                self.begin_local(parent, node, has_origins);
                if let Some(fields) = self.fields_of(description, expression) {
                    self.tree.expression(dwarf::DW_AT_location, &description.bytes[expression.bytes.range()], fields);
                }
            }
            Item::Label(node, point) => {
                self.begin_local(parent, node, has_origins);
                point.inspect(|&point| self.tree.address(dwarf::DW_AT_low_pc, Some(Referent::Code(code.index, point))));
            }
            Item::Close => return None,
        }
        self.tree.end();
        None
    }

    fn begin_local(&mut self, parent: Die, node: DebugNode, has_origin: bool) {
        let origin = if has_origin { self.die(node, self.tree.unit_of(parent)) } else { Die::NONE };
        let die = self.tree.begin_child(parent, local_tag(self.metadata.get(node)));
        self.tree.reference(dwarf::DW_AT_abstract_origin, origin);
        if !has_origin {
            // The type of an array may refer to the variable that holds its length.
            self.dies[node] = self.dies[node].some().unwrap_or(die);
            self.write_local(self.metadata.get(node));
        }
    }

    /// The addresses in `expression`, unless one is of a global that is not there.
    fn fields_of(
        &self,
        description: &'a Description,
        expression: Expression,
    ) -> Option<impl Iterator<Item = (u32, Referent)> + use<'a>> {
        let (addresses, globals) =
            (description.addresses[expression.addresses.range()].iter(), &self.plan.module.globals);
        let is_there = |&(_, global, offset): &(u32, _, i64)| {
            self.is_emitted(global) && globals[global].tls.is_none() && i32::try_from(offset).is_ok()
        };
        let field = |&(at, global, offset): &(u32, _, i64)| (at, Referent::Global(global, offset as i32));
        addresses.clone().all(is_there).then(|| addresses.map(field))
    }

    fn write_stays(&mut self, code: Code<'a>, stays: &[Stay]) {
        let (format, start) = (self.location_format(), self.locations.bytes.len());
        for &Stay { start: from, end, expression } in stays {
            let Some(fields) = self.fields_of(code.description, expression) else { continue };
            let (bytes, out) = (&code.description.bytes[expression.bytes.range()], &mut self.locations);
            if out.bytes.len() == start {
                format.start(out, code.index);
            }
            format.range(out, code.index, [from, end]);
            match format.kinds {
                Some(_) => out.put_unsigned(bytes.len() as u64),
                None => out.bytes.extend((bytes.len() as u16).to_le_bytes()),
            }
            let at = out.bytes.len() as u32;
            out.fields.extend(fields.map(|(offset, referent)| (at + offset, referent)));
            out.bytes.extend_from_slice(bytes);
        }
        if self.locations.bytes.len() > start {
            format.end(&mut self.locations);
            self.tree.section_offset(dwarf::DW_AT_location, Name::Locations, start);
        }
    }

    fn write_ranges(&mut self, function: u32, ranges: &[(Point, Point)]) {
        if let &[(start, end)] = ranges {
            self.tree.address(dwarf::DW_AT_low_pc, Some(Referent::Code(function, start)));
            return match self.is_symbolic {
                true => self.tree.address(dwarf::DW_AT_high_pc, Some(Referent::Code(function, end))),
                false => self.tree.data(dwarf::DW_AT_high_pc, &(end - start).to_le_bytes()),
            };
        }
        let format = self.range_format();
        self.tree.section_offset(dwarf::DW_AT_ranges, Name::Ranges, self.ranges.bytes.len());
        format.start(&mut self.ranges, function);
        ranges.iter().for_each(|&(start, end)| format.range(&mut self.ranges, function, [start, end]));
        format.end(&mut self.ranges);
    }

    /// The code of a unit: these functions, with their ends. The linker may drop or move each of them.
    pub(super) fn write_unit_ranges(&mut self, functions: impl Iterator<Item = (u32, Point)>) {
        let (format, start) = (ListFormat { is_symbolic: true, ..self.range_format() }, self.ranges.bytes.len());
        functions.for_each(|(function, end)| format.range(&mut self.ranges, function, [0, end]));
        if self.ranges.bytes.len() > start {
            format.end(&mut self.ranges);
            self.tree.address(dwarf::DW_AT_low_pc, None);
            self.tree.section_offset(dwarf::DW_AT_ranges, Name::Ranges, start);
        }
    }
}
