//! A whole module as assembly.

use hardie_ir::{Align, DataRelocation, Error, Global, GlobalKind, Id, IdVec, Module, Visibility};
use hashbrown::HashSet;
use object::elf;

use super::Text;
use super::names::{self, Spelling};
use crate::Options;
use crate::debug::{self, Referent};
use crate::plan::{DataReference, Item, Plan};
use crate::relocation::{Kind, Part};
use crate::section::{FLAG_LETTERS, Section, SectionId, TYPE_NAMES};
use crate::symbol::{self, Origin};

const BYTES_PER_LINE: usize = 64;

/// Assembly for the definitions of `module` that are `live`. `functions` has the text of its live functions.
pub fn write_assembly(
    module: &Module,
    live: &IdVec<Global, bool>,
    functions: &[(Global, Text)],
    options: &Options,
) -> Result<Vec<u8>, Error> {
    let plan = Plan::new(module, live, functions.iter().map(|(global, text)| (*global, &text.needs)), options)?;
    let flags = || IdVec::filled(module.globals.len(), false);
    let mut writer = Writer { plan: &plan, functions, out: String::new(), referenced: flags(), placed: flags() };
    writer.survey()?;
    let described: Vec<_> = functions.iter().map(|(global, text)| (*global, text.description.as_deref())).collect();
    let debug_sections = debug::write_sections(&plan, &described, true)?;
    for &(_, referent) in debug_sections.iter().flat_map(|section| &section.fields) {
        if let Referent::Global(global, _) | Referent::ThreadLocal(global) = referent {
            writer.referenced[global] = true;
        }
    }
    if !module.name.is_empty() {
        symbol::check_name(&module.name)?;
        line!(&mut writer.out, "\t.file {}", names::string(&module.name));
    }
    if !module.assembly.is_empty() {
        super::written::write(&mut writer.out, &module.assembly, false, true);
    }
    writer.write_declarations()?;
    let mut seen = HashSet::new();
    for (id, section) in plan.sections.entries() {
        let is_unique = section.flags.contains(elf::SHF_GNU_RETAIN) || !seen.insert((&section.name, section.group));
        writer.write_section(section, is_unique.then_some(id))?;
    }
    writer.write_aliases()?;
    writer.write_debug_sections(&debug_sections)?;
    line!(&mut writer.out, "\n\t.section .note.GNU-stack,\"\",@progbits");
    Ok(writer.out.into_bytes())
}

struct Writer<'a> {
    plan: &'a Plan<'a>,
    functions: &'a [(Global, Text)],
    out: String,
    referenced: IdVec<Global, bool>,
    /// Whether an alias or a difference counts from the global's own place, whatever becomes of its symbol.
    placed: IdVec<Global, bool>,
}

impl<'a> Writer<'a> {
    fn survey(&mut self) -> Result<(), Error> {
        let plan = self.plan;
        for &(item, _) in plan.sections.iter().flat_map(|section| &section.items) {
            match item {
                Item::Function(index, Part::Instructions) => {
                    self.functions[index as usize]
                        .1
                        .references
                        .iter()
                        .for_each(|&global| self.referenced[global] = true);
                }
                Item::Pointer(global) | Item::Structor(global) => self.referenced[global] = true,
                Item::Variable(global) => {
                    for relocation in &plan.initializer(global).relocations {
                        self.referenced[relocation.target] = true;
                        let reference = plan.data_reference(global, relocation)?;
                        self.placed[relocation.target] |= matches!(reference, DataReference::Distance);
                        relocation.minus.into_iter().for_each(|minus| self.placed[minus] = true);
                    }
                }
                _ => {}
            }
        }
        plan.aliases.iter().for_each(|(_, origin)| self.placed[origin.base] = true);
        plan.commons.iter().for_each(|&global| self.referenced[global] = true);
        Ok(())
    }

    /// Declares what has no section here, and the synonyms, which must come before their uses.
    fn write_declarations(&mut self) -> Result<(), Error> {
        let module = self.plan.module;
        for (global, data) in module.globals.entries() {
            if !self.referenced[global] {
                continue;
            }
            self.plan.check_reference(global)?;
            let spelling = Spelling::of_symbol(module, global);
            if spelling == Spelling::Synonym(global) {
                line!(&mut self.out, "\t.weakref {spelling}, {}", names::in_directive(&data.name)?);
            }
            if self.plan.homes[global] == SectionId::NONE {
                let name = names::in_directive(&data.name)?;
                self.write_linkage(global, &name);
                if let Some(variable) = data.variable().filter(|_| symbol::is_common(data)) {
                    line!(&mut self.out, "\t.comm {name}, {}, {}", Plan::room(data, variable), data.align.bytes());
                }
            }
        }
        for &(item, _) in self.plan.sections.iter().flat_map(|section| &section.items) {
            if let Item::Pointer(global) = item {
                let name = names::in_directive(&symbol::pointer_name(module, global))?;
                line!(&mut self.out, "\t.weakref {}, {name}", names::pointer(global));
            }
        }
        Ok(())
    }

    fn write_linkage(&mut self, global: Global, name: &str) {
        let data = &self.plan.module.globals[global];
        match symbol::binding(data) {
            // The module's assembly may define it, and keep it to itself.
            elf::STB_GLOBAL if !data.is_defined() && !self.plan.module.assembly.is_empty() => {}
            elf::STB_GLOBAL => line!(&mut self.out, "\t.globl {name}"),
            elf::STB_WEAK => line!(&mut self.out, "\t.weak {name}"),
            _ => {}
        }
        match data.visibility {
            Visibility::Default => {}
            Visibility::Hidden => line!(&mut self.out, "\t.hidden {name}"),
            Visibility::Protected => line!(&mut self.out, "\t.protected {name}"),
        }
    }

    /// `unique` tells it from others of its name.
    fn write_section(&mut self, section: &Section, unique: Option<SectionId>) -> Result<(), Error> {
        symbol::check_name(&section.name)?;
        let flags: String =
            FLAG_LETTERS.iter().filter(|(flag, _)| section.flags.contains(*flag)).map(|pair| pair.1).collect();
        let ty = TYPE_NAMES.iter().find(|known| known.0 == section.ty).map_or("progbits", |known| known.1);
        let mut properties = vec![format!("{},\"{flags}\",@{ty}", names::string(&section.name))];
        properties.extend(section.is_merged().then(|| section.entry_size.to_string()));
        if let Some(group) = section.group {
            let name = group.name(self.plan.module);
            symbol::check_name(&name)?;
            properties.push(names::string(&name).to_string());
            properties.extend(group.is_deduplicated(self.plan.module).then(|| "comdat".into()));
        }
        properties.extend(unique.map(|id| format!("unique,{}", id.index())));
        line!(&mut self.out, "\n\t.section {}", properties.join(","));
        section.items.iter().try_for_each(|&(item, align)| self.write_item(section, item, align))
    }

    fn write_item(&mut self, section: &Section, item: Item, align: Align) -> Result<(), Error> {
        let module = self.plan.module;
        if align > Align::ONE {
            line!(&mut self.out, "\t.p2align {}", align.log2());
        }
        match item {
            Item::Function(index, part) => {
                let (global, text) = &self.functions[index as usize];
                match part {
                    Part::Instructions => {
                        let name = self.start_definition(*global)?;
                        self.out.push_str(&text.instructions);
                        line!(&mut self.out, "\t.size {name}, .-{}\n", Spelling::of_address(module, *global));
                    }
                    Part::JumpTables => self.out.push_str(&text.jump_tables),
                    Part::Exceptions => self.out.push_str(&text.exceptions),
                    Part::Frame => {}
                }
            }
            Item::Variable(global) => self.write_variable(global, section.is_zeroed())?,
            Item::Literal(literal) => {
                let size = directive(literal.bytes.min(16));
                line!(&mut self.out, "{}:\n\t{size} {:#x}", names::literal(literal), literal.bits);
                if literal.bytes > 16 {
                    line!(&mut self.out, "\t{size} {:#x}", literal.upper);
                }
            }
            Item::Pointer(global) => {
                let name = names::in_directive(&symbol::pointer_name(module, global))?;
                if section.group.is_some() {
                    line!(&mut self.out, "\t.weak {name}\n\t.hidden {name}");
                }
                line!(&mut self.out, "\t.type {name}, @object\n\t.size {name}, 8");
                line!(&mut self.out, "{name}:\n\t.quad {}", Spelling::of_address(module, global));
            }
            Item::Structor(global) => line!(&mut self.out, "\t.quad {}", Spelling::of_address(module, global)),
            Item::CommonFrame(_) | Item::Debug(_) => {}
        }
        Ok(())
    }

    /// Describes the symbol of the defined `global`. Returns the labels that it needs, the symbol's own first.
    fn describe(&mut self, global: Global, origin: Origin) -> Result<Vec<String>, Error> {
        let module = self.plan.module;
        let data = &module.globals[global];
        let place = Spelling::Place(global);
        let mut labels = Vec::new();
        if symbol::is_listed(data) {
            match names::in_directive(&data.name) {
                Ok(name) => labels.push(name),
                // Nothing depends on the name of a local symbol.
                Err(_) if data.linkage.is_local() => {}
                Err(error) => return Err(error),
            }
        }
        if self.placed[global] || Spelling::of_address(module, global) == place {
            labels.push(place.to_string());
        }
        self.write_linkage(global, &labels[0]);
        let ty = match origin.symbol_type(module) {
            elf::STT_FUNC => "function",
            elf::STT_GNU_IFUNC => "gnu_indirect_function",
            elf::STT_TLS => "tls_object",
            elf::STT_OBJECT => "object",
            _ => "notype",
        };
        labels.iter().for_each(|label| line!(&mut self.out, "\t.type {label}, @{ty}"));
        Ok(labels)
    }

    /// Returns how directives spell the symbol.
    fn start_definition(&mut self, global: Global) -> Result<String, Error> {
        let mut labels = self.describe(global, Origin::of(self.plan.module, global)?)?;
        labels.iter().for_each(|label| line!(&mut self.out, "{label}:"));
        Ok(labels.swap_remove(0))
    }

    fn write_variable(&mut self, global: Global, is_zeroed: bool) -> Result<(), Error> {
        let module = self.plan.module;
        let data = &module.globals[global];
        let (variable, initializer) = (data.variable().expect("it is a variable"), self.plan.initializer(global));
        let bytes = if is_zeroed { &[][..] } else { &initializer.bytes };
        let name = self.start_definition(global)?;
        let mut written = 0;
        for relocation @ &DataRelocation { offset, size, target, minus, addend } in &initializer.relocations {
            self.write_bytes(bytes, written, offset);
            written = offset + u64::from(size);
            let minus = minus.map(Spelling::Place);
            let address = Spelling::of_address(module, target);
            let value = match (self.plan.data_reference(global, relocation)?, minus) {
                (DataReference::Distance, Some(minus)) => format!("{}-{minus}", Spelling::Place(target)),
                (DataReference::Linked(Kind::Call), Some(minus)) => format!("{address}@PLT+(.-{minus})"),
                (_, Some(minus)) => format!("{address}-{minus}"),
                (_, None) => address.to_string(),
            };
            let addend = if addend == 0 { String::new() } else { format!("{addend:+}") };
            line!(&mut self.out, "\t{} {value}{addend}", directive(size));
        }
        self.write_bytes(bytes, written, Plan::room(data, variable));
        line!(&mut self.out, "\t.size {name}, {}", variable.size);
        Ok(())
    }

    /// Writes `bytes[start..end]`, where all past the end of `bytes` is zero.
    fn write_bytes(&mut self, bytes: &[u8], start: u64, end: u64) {
        let given = &bytes[bytes.len().min(start as usize)..bytes.len().min(end as usize)];
        let given = &given[..given.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
        for chunk in given.chunks(BYTES_PER_LINE) {
            line!(&mut self.out, "\t.ascii {}", names::string(chunk));
        }
        if let zeros @ 1.. = end - start - given.len() as u64 {
            line!(&mut self.out, "\t.zero {zeros}");
        }
    }

    fn write_debug_sections(&mut self, sections: &[debug::Section]) -> Result<(), Error> {
        let module = self.plan.module;
        for section in sections.iter().filter(|section| !section.bytes.is_empty()) {
            self.write_section(&section.header(Vec::new()), None)?;
            let mut written = 0;
            for &(offset, referent) in &section.fields {
                self.write_bytes(&section.bytes, written, offset.into());
                written = u64::from(offset) + referent.size() as u64;
                let out = &mut self.out;
                match referent {
                    // A linker finds a string that it has merged from the section's own symbol and an offset.
                    Referent::Section(index, at) => line!(out, "\t.long {}+{at}", sections[usize::from(index)].name),
                    Referent::Code(index, point) => {
                        line!(out, "\t.quad {}", names::point(self.functions[index as usize].0, point))
                    }
                    Referent::Global(global, addend) => {
                        line!(out, "\t.quad {}{addend:+}", Spelling::of_address(module, global))
                    }
                    Referent::ThreadLocal(global) => {
                        line!(out, "\t.long {}@DTPOFF", Spelling::of_symbol(module, global))
                    }
                }
            }
            self.write_bytes(&section.bytes, written, section.bytes.len() as u64);
        }
        Ok(())
    }

    fn write_aliases(&mut self) -> Result<(), Error> {
        for &(alias, origin) in &self.plan.aliases {
            let labels = self.describe(alias, origin)?;
            for label in &labels {
                line!(&mut self.out, "\t.set {label}, {}{:+}", Spelling::Place(origin.base), origin.offset);
            }
            if let GlobalKind::Variable(variable) = &self.plan.module.globals[origin.base].kind {
                line!(&mut self.out, "\t.size {}, {}", labels[0], origin.symbol_size(variable.size));
            }
        }
        Ok(())
    }
}

/// The directive for a number of `size` bytes.
fn directive(size: u8) -> &'static str {
    [".byte", ".short", ".long", ".quad", ".octa"][size.trailing_zeros() as usize]
}
