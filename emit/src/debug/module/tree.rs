//! The tree of debugging information entries.
//!
//! gimli's own tree takes 500 bytes for an entry, and a Rust program has a million. Here an entry gets its place in the
//! tree when it is first referred to, and later its attributes, straight as bytes. Writing is then one walk that copies.

use gimli::{DwAt, DwForm, DwTag, Encoding, constants as dwarf};
use hardie_ir::{IdVec, define_id};
use hardie_mir::Span;
use hashbrown::HashMap;

use super::Unit;
use super::section::{Name, Referent, Section};
use crate::leb128::{put_signed, put_unsigned};

/// A string up to this length takes less room in its entry than its offset and the relocation of that.
const LONGEST_IN_PLACE: usize = 12;

define_id! {
    /// A debugging information entry.
    Die, "die"
}

struct Node {
    unit: Unit,
    first_child: Die,
    last_child: Die,
    next: Die,
    /// The number of its tag and list of attributes; once it is written, its offset in the section.
    shape: u32,
    bytes: Span,
    fields: Span,
}

#[derive(Clone, Copy)]
enum Field {
    Linked(Referent),
    Entry(Die),
}

#[derive(Default)]
pub struct Tree<'a> {
    nodes: IdVec<Die, Node>,
    bytes: Vec<u8>,
    /// With their offsets in `bytes`.
    fields: Vec<(u32, Field)>,
    /// The entry that is getting its attributes, and its tag and their names and forms so far.
    open: (u32, Vec<u16>),
    shapes: HashMap<Vec<u16>, u32>,
    strings: Vec<u8>,
    string_offsets: HashMap<&'a [u8], u32>,
}

impl<'a> Tree<'a> {
    pub fn add_root(&mut self, unit: Unit) -> Die {
        let (none, empty) = (Die::NONE, Span::default());
        self.nodes.add(Node {
            unit,
            first_child: none,
            last_child: none,
            next: none,
            shape: 0,
            bytes: empty,
            fields: empty,
        })
    }

    /// Adds a last child to `parent`. It must get its attributes later.
    pub fn add(&mut self, parent: Die) -> Die {
        let child = self.add_root(self.nodes[parent].unit);
        match std::mem::replace(&mut self.nodes[parent].last_child, child).some() {
            Some(previous) => self.nodes[previous].next = child,
            None => self.nodes[parent].first_child = child,
        }
        child
    }

    pub fn unit_of(&self, die: Die) -> Unit {
        self.nodes[die].unit
    }

    /// The unit of the entry that is getting its attributes.
    pub fn unit(&self) -> Unit {
        self.unit_of(Die(self.open.0))
    }

    /// Starts on the attributes of `die`. Until [`Self::end`], other entries may be added but not begun.
    pub fn begin(&mut self, die: Die, tag: DwTag) {
        self.open.0 = die.0;
        self.open.1.clear();
        self.open.1.push(tag.0);
        (self.nodes[die].bytes.start, self.nodes[die].fields.start) =
            (self.bytes.len() as u32, self.fields.len() as u32);
    }

    /// Adds a last child to `parent`, and starts on its attributes.
    pub fn begin_child(&mut self, parent: Die, tag: DwTag) -> Die {
        let child = self.add(parent);
        self.begin(child, tag);
        child
    }

    pub fn end(&mut self) {
        let (node, next) = (&mut self.nodes[Die(self.open.0)], self.shapes.len() as u32);
        (node.bytes.end, node.fields.end) = (self.bytes.len() as u32, self.fields.len() as u32);
        node.shape = *self.shapes.entry_ref(self.open.1.as_slice()).or_insert(next);
    }

    #[inline]
    fn attribute(&mut self, name: DwAt, form: DwForm) {
        self.open.1.extend_from_slice(&[name.0, form.0]);
    }

    #[inline]
    fn field(&mut self, field: Field) {
        self.fields.push((self.bytes.len() as u32, field));
        let size = if let Field::Linked(referent) = field { referent.size() } else { 4 };
        self.bytes.extend_from_slice(&[0; 8][..size]);
    }

    #[inline]
    pub fn flag(&mut self, name: DwAt, is_set: bool) {
        if is_set {
            self.attribute(name, dwarf::DW_FORM_flag_present);
        }
    }

    #[inline]
    pub fn number(&mut self, name: DwAt, number: u64) {
        self.attribute(name, dwarf::DW_FORM_udata);
        put_unsigned(&mut self.bytes, number);
    }

    /// A number that is left out if it is 0.
    #[inline]
    pub fn nonzero(&mut self, name: DwAt, number: u64) {
        if number != 0 {
            self.number(name, number);
        }
    }

    pub fn signed(&mut self, name: DwAt, number: i64) {
        self.attribute(name, dwarf::DW_FORM_sdata);
        put_signed(&mut self.bytes, number);
    }

    /// A number of 1, 2, 4, 8 or 16 bytes, whose sign its type tells.
    pub fn data(&mut self, name: DwAt, bytes: &[u8]) {
        let form = match bytes.len() {
            1 => dwarf::DW_FORM_data1,
            2 => dwarf::DW_FORM_data2,
            4 => dwarf::DW_FORM_data4,
            8 => dwarf::DW_FORM_data8,
            length => {
                self.bytes.push(length as u8);
                dwarf::DW_FORM_block1
            }
        };
        self.attribute(name, form);
        self.bytes.extend_from_slice(bytes);
    }

    /// A string that is left out if it is empty. It ends at a zero byte.
    pub fn string(&mut self, name: DwAt, text: &'a [u8]) {
        let put = |out: &mut Vec<u8>| {
            out.extend_from_slice(std::ffi::CStr::from_bytes_until_nul(text).map_or(text, |cut| cut.to_bytes()));
            out.push(0);
        };
        if text.len() > LONGEST_IN_PLACE {
            let next = self.strings.len() as u32;
            let offset = *self.string_offsets.entry(text).or_insert_with(|| {
                put(&mut self.strings);
                next
            });
            self.attribute(name, dwarf::DW_FORM_strp);
            self.field(Field::Linked(Referent::Section(Name::Strings as u8, offset)));
        } else if !text.is_empty() {
            self.attribute(name, dwarf::DW_FORM_string);
            put(&mut self.bytes);
        }
    }

    /// A reference that is left out if there is no `target`.
    pub fn reference(&mut self, name: DwAt, target: Die) {
        if target != Die::NONE {
            let is_near = self.unit_of(target) == self.unit();
            self.attribute(name, if is_near { dwarf::DW_FORM_ref4 } else { dwarf::DW_FORM_ref_addr });
            self.field(Field::Entry(target));
        }
    }

    pub fn address(&mut self, name: DwAt, address: Option<Referent>) {
        self.attribute(name, dwarf::DW_FORM_addr);
        match address {
            Some(address) => self.field(Field::Linked(address)),
            None => self.bytes.extend([0; 8]),
        }
    }

    pub fn section_offset(&mut self, name: DwAt, section: Name, offset: usize) {
        self.attribute(name, dwarf::DW_FORM_sec_offset);
        self.field(Field::Linked(Referent::Section(section as u8, offset as u32)));
    }

    /// An expression, with `fields` at these offsets in it.
    pub fn expression(&mut self, name: DwAt, bytes: &[u8], fields: impl IntoIterator<Item = (u32, Referent)>) {
        self.attribute(name, dwarf::DW_FORM_exprloc);
        put_unsigned(&mut self.bytes, bytes.len() as u64);
        let start = self.bytes.len() as u32;
        self.fields.extend(fields.into_iter().map(|(offset, referent)| (start + offset, Field::Linked(referent))));
        self.bytes.extend_from_slice(bytes);
    }

    /// `.debug_info`, `.debug_abbrev` and `.debug_str`, for the units with these `roots`.
    pub fn write(mut self, roots: impl Iterator<Item = Die>, encoding: Encoding) -> [Section; 3] {
        let mut out = Output {
            info: Section::new(Name::Info),
            abbreviations: Section::new(Name::Abbreviations),
            shapes: vec![Vec::new(); self.shapes.len()],
            codes: vec![[0; 2]; self.shapes.len()],
            code_count: 0,
            references: Vec::new(),
        };
        self.shapes.drain().for_each(|(shape, number)| out.shapes[number as usize] = shape);
        self.string_offsets = HashMap::new();
        out.info.bytes.reserve(self.bytes.len() + 3 * self.nodes.len());
        let starts: IdVec<Unit, u32> = roots.map(|root| self.write_unit(root, encoding, &mut out)).collect();
        for (at, target, far_field) in out.references {
            let Node { shape: offset, unit, .. } = self.nodes[target];
            match out.info.fields.get_mut(far_field as usize) {
                Some(field) => field.1 = Referent::Section(Name::Info as u8, offset),
                None => out.info.bytes[at as usize..][..4].copy_from_slice(&(offset - starts[unit]).to_le_bytes()),
            }
        }
        out.abbreviations.bytes.push(0);
        let mut strings = Section::new(Name::Strings);
        strings.bytes = self.strings;
        [out.info, out.abbreviations, strings]
    }

    /// Returns where the unit starts.
    fn write_unit(&mut self, root: Die, encoding: Encoding, out: &mut Output) -> u32 {
        let (start, info) = (out.info.bytes.len(), &mut out.info);
        info.bytes.extend([0, 0, 0, 0, encoding.version as u8, 0]);
        info.bytes.extend(if encoding.version >= 5 { &[dwarf::DW_UT_compile.0, 8][..] } else { &[] });
        info.refer(Referent::Section(Name::Abbreviations as u8, 0));
        info.bytes.extend((encoding.version < 5).then_some(8));
        // For each open entry, the one after it.
        let (mut next, mut open) = (root, Vec::new());
        loop {
            if let Some(die) = next.some() {
                self.write_entry(die, out);
                let Node { first_child, next: sibling, .. } = self.nodes[die];
                next = first_child.some().inspect(|_| open.push(sibling)).unwrap_or(sibling);
            } else if let Some(sibling) = open.pop() {
                out.info.bytes.push(0);
                next = sibling;
            } else {
                out.info.patch_length(start);
                return start as u32;
            }
        }
    }

    fn write_entry(&mut self, die: Die, out: &mut Output) {
        let node = &mut self.nodes[die];
        let shape = std::mem::replace(&mut node.shape, out.info.bytes.len() as u32);
        let Node { unit, first_child, bytes, fields, .. } = *node;
        let code = out.code(shape as usize, first_child != Die::NONE);
        out.info.put_unsigned(code.into());
        let shift = (out.info.bytes.len() as u32).wrapping_sub(bytes.start);
        out.info.bytes.extend_from_slice(&self.bytes[bytes.range()]);
        for &(offset, field) in &self.fields[fields.range()] {
            let at = offset.wrapping_add(shift);
            match field {
                Field::Linked(referent) => out.info.fields.push((at, referent)),
                Field::Entry(target) if self.nodes[target].unit == unit => out.references.push((at, target, u32::MAX)),
                Field::Entry(target) => {
                    out.references.push((at, target, out.info.fields.len() as u32));
                    out.info.fields.push((at, Referent::Section(Name::Info as u8, 0)));
                }
            }
        }
    }
}

struct Output {
    info: Section,
    abbreviations: Section,
    shapes: Vec<Vec<u16>>,
    /// The abbreviation of each shape, without and with children; 0 until it is needed.
    codes: Vec<[u32; 2]>,
    code_count: u32,
    /// Where each reference is, its target, and its number among the section's fields if it leaves its unit.
    references: Vec<(u32, Die, u32)>,
}

impl Output {
    fn code(&mut self, shape: usize, has_children: bool) -> u32 {
        let code = &mut self.codes[shape][usize::from(has_children)];
        if *code == 0 {
            self.code_count += 1;
            *code = self.code_count;
            let (tag, attributes) = self.shapes[shape].split_at(1);
            let head = [u64::from(*code), tag[0].into(), has_children.into()];
            let numbers = head.into_iter().chain(attributes.iter().map(|&number| number.into())).chain([0, 0]);
            numbers.for_each(|number| self.abbreviations.put_unsigned(number));
        }
        *code
    }
}
