//! What the symbol table says, and in which section each definition lies.

use hardie_ir::{
    Align, DataRelocation, Global, GlobalData, GlobalKind, Initializer, Linkage, TlsModel, UnnamedAddress, Variable,
    Visibility,
};
use object::read::elf::{ElfFile64, SectionHeader};
use object::{Endianness, Object, ObjectSection, ObjectSymbol, SymbolSection, elf};

use crate::harness::{CALLEE, Subject};

/// Each named symbol with its size, type, binding and visibility, and the name and flags of its section.
fn listing(object: &[u8]) -> Vec<String> {
    let file = ElfFile64::<Endianness>::parse(object).unwrap();
    let is_named = |name: &str| !name.is_empty() && !name.starts_with(".L");
    let describe = |symbol: object::read::elf::ElfSymbol64<Endianness>| {
        let place = match symbol.section() {
            SymbolSection::Section(index) => {
                let section = file.section_by_index(index).unwrap();
                let flags = section.elf_section_header().sh_flags(file.endian()).without(elf::SHF_ALLOC);
                format!("{} {:#x}", section.name().unwrap(), flags.0)
            }
            other => format!("{other:?}"),
        };
        let entry = symbol.elf_symbol();
        let (name, size) = (symbol.name().unwrap(), symbol.size());
        let ty = ["NOTYPE", "OBJECT", "FUNC", "SECTION", "FILE", "COMMON", "TLS"][usize::from(entry.st_type().0)];
        let binding = ["LOCAL", "GLOBAL", "WEAK"][usize::from(entry.st_bind().0)];
        let visibility = ["", " INTERNAL", " HIDDEN", " PROTECTED"][usize::from(entry.st_visibility().0)];
        format!("{name} {size} {ty} {binding}{visibility} {place}")
    };
    let mut lines: Vec<String> =
        file.symbols().filter(|symbol| is_named(symbol.name().unwrap())).map(describe).collect();
    lines.sort();
    lines
}

fn variable(name: &str, constant: bool, bytes: &[u8], targets: &[Global]) -> GlobalData {
    let pointer =
        |(index, &target)| DataRelocation { offset: 8 * index as u64, size: 8, target, minus: None, addend: 0 };
    let initializer =
        Initializer { bytes: bytes.into(), relocations: targets.iter().enumerate().map(pointer).collect() };
    let size = (bytes.len() + 8 * targets.len()) as u64;
    let variable = Variable { size, constant, initializer: Some(initializer), ..Variable::default() };
    GlobalData::new(name, GlobalKind::Variable(variable))
}

#[test]
fn each_sort_of_global() {
    let mut subject = Subject::straight(&[]);
    let comdat = Some(subject.module.comdats.add("grouped".into()));
    let globals = &mut subject.module.globals;
    let with = |linkage, name| GlobalData { linkage, ..variable(name, false, &[1, 2], &[]) };
    let anonymous = |name, bytes: &[u8]| GlobalData {
        linkage: Linkage::Internal,
        unnamed_address: UnnamedAddress::Everywhere,
        ..variable(name, true, bytes, &[])
    };
    let private = globals.add(with(Linkage::Private, "private"));
    let unnamed = globals.add(with(Linkage::Internal, ""));
    let elsewhere = globals.add(with(Linkage::AvailableExternally, "elsewhere"));
    let table = globals.add(variable("table", true, &[], &[private, unnamed, elsewhere, CALLEE]));
    subject.dead.push(globals.add(with(Linkage::LinkOnceOdr, "dead")));
    globals.extend([
        GlobalData { visibility: Visibility::Protected, ..with(Linkage::Weak, "weak") },
        GlobalData { comdat, visibility: Visibility::Hidden, ..with(Linkage::LinkOnceOdr, "grouped") },
        GlobalData { retained: true, ..with(Linkage::Internal, "retained") },
        GlobalData { linkage: Linkage::Common, align: Align::of(4), ..variable("common", false, &[0; 4], &[]) },
        GlobalData { tls: Some(TlsModel::GeneralDynamic), ..variable("thread_zeros", false, &[0; 4], &[]) },
        GlobalData { section: Some("own".into()), ..variable("own_zeros", false, &[0; 4], &[]) },
        GlobalData::new("alias", GlobalKind::Alias { target: table, offset: 8 }),
        variable("zeros", false, &[0; 4], &[]),
        variable("constant", true, b"ab\0", &[]),
        anonymous("string", b"ab\0"),
        anonymous("two_strings", b"a\0b\0\0"),
        anonymous("literal", &[1; 8]),
    ]);
    let expected = [
        "alias 24 OBJECT GLOBAL .data.rel.ro 0x1",
        "callee 0 NOTYPE GLOBAL Undefined",
        "common 4 OBJECT GLOBAL Common",
        "constant 3 OBJECT GLOBAL .rodata 0x0",
        "elsewhere 0 NOTYPE GLOBAL Undefined",
        "grouped 2 OBJECT WEAK HIDDEN .data.grouped 0x201",
        "literal 8 OBJECT LOCAL .rodata.cst8 0x10",
        "own_zeros 4 OBJECT GLOBAL own 0x1",
        "retained 2 OBJECT LOCAL .data.retained 0x200001",
        "string 3 OBJECT LOCAL .rodata.str1.1 0x30",
        "subject 1 FUNC GLOBAL .text 0x4",
        "table 32 OBJECT GLOBAL .data.rel.ro 0x1",
        "thread_zeros 4 TLS GLOBAL .tbss 0x401",
        "two_strings 5 OBJECT LOCAL .rodata 0x0",
        "weak 2 OBJECT WEAK PROTECTED .data 0x1",
        "zeros 4 OBJECT GLOBAL .bss 0x1",
    ];
    assert_eq!(listing(&subject.object()), expected);
    assert_eq!(listing(&subject.assembled()), expected);
}
