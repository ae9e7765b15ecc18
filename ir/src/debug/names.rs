//! How LLVM's text spells the constants in debug metadata.

use std::sync::LazyLock;

use gimli::{DwAte, DwCc, DwLang, DwOp, DwTag, DwVirtuality};
use hashbrown::HashMap;

use super::Key;

/// In an expression: the offset and size of a fragment follow.
pub const FRAGMENT: u64 = 0x1000;
/// In an expression: a number of bits and an encoding follow.
pub const CONVERT: u64 = 0x1001;
/// In an expression: the position of an argument follows.
pub const ARGUMENT: u64 = 0x1005;
/// In an expression: the offset and size of a signed bit-field follow.
pub const EXTRACT_SIGNED: u64 = 0x1006;
/// In an expression: the offset and size of an unsigned bit-field follow.
pub const EXTRACT_UNSIGNED: u64 = 0x1007;

/// The [`Key::EmissionKind`] of a unit with types and variables.
pub const FULL_DEBUG: u64 = 1;

#[rustfmt::skip]
const OPERATIONS: &[(&str, u64)] = &[
    ("DW_OP_LLVM_fragment", FRAGMENT), ("DW_OP_LLVM_convert", CONVERT), ("DW_OP_LLVM_tag_offset", 0x1002),
    ("DW_OP_LLVM_entry_value", 0x1003), ("DW_OP_LLVM_implicit_pointer", 0x1004), ("DW_OP_LLVM_arg", ARGUMENT),
    ("DW_OP_LLVM_extract_bits_sext", EXTRACT_SIGNED), ("DW_OP_LLVM_extract_bits_zext", EXTRACT_UNSIGNED),
];

#[rustfmt::skip]
const FLAGS: &[(&str, u64)] = &[
    ("DIFlagPublic", 3), ("DIFlagPrivate", 1), ("DIFlagProtected", 2), ("DIFlagFwdDecl", 1 << 2),
    ("DIFlagAppleBlock", 1 << 3), ("DIFlagReservedBit4", 1 << 4), ("DIFlagVirtual", 1 << 5),
    ("DIFlagArtificial", 1 << 6), ("DIFlagExplicit", 1 << 7), ("DIFlagPrototyped", 1 << 8),
    ("DIFlagObjcClassComplete", 1 << 9), ("DIFlagObjectPointer", 1 << 10), ("DIFlagVector", 1 << 11),
    ("DIFlagStaticMember", 1 << 12), ("DIFlagLValueReference", 1 << 13), ("DIFlagRValueReference", 1 << 14),
    ("DIFlagExportSymbols", 1 << 15), ("DIFlagVirtualInheritance", 3 << 16), ("DIFlagSingleInheritance", 1 << 16),
    ("DIFlagMultipleInheritance", 2 << 16), ("DIFlagIntroducedVirtual", 1 << 18), ("DIFlagBitField", 1 << 19),
    ("DIFlagNoReturn", 1 << 20), ("DIFlagTypePassByValue", 1 << 22), ("DIFlagTypePassByReference", 1 << 23),
    ("DIFlagEnumClass", 1 << 24), ("DIFlagThunk", 1 << 25), ("DIFlagNonTrivial", 1 << 26),
    ("DIFlagBigEndian", 1 << 27), ("DIFlagLittleEndian", 1 << 28), ("DIFlagAllCallsDescribed", 1 << 29),
    ("DIFlagNameIsSimplified", 1 << 30), ("DIFlagIndirectVirtualBase", 1 << 2 | 1 << 5), ("DIFlagZero", 0),
];

#[rustfmt::skip]
const SUBPROGRAM_FLAGS: &[(&str, u64)] = &[
    ("DISPFlagVirtual", 1), ("DISPFlagPureVirtual", 2), ("DISPFlagLocalToUnit", 1 << 2),
    ("DISPFlagDefinition", 1 << 3), ("DISPFlagOptimized", 1 << 4), ("DISPFlagPure", 1 << 5),
    ("DISPFlagElemental", 1 << 6), ("DISPFlagRecursive", 1 << 7), ("DISPFlagMainSubprogram", 1 << 8),
    ("DISPFlagDeleted", 1 << 9), ("DISPFlagObjCDirect", 1 << 11), ("DISPFlagZero", 0),
];

const EMISSION_KINDS: &[(&str, u64)] =
    &[("NoDebug", 0), ("FullDebug", FULL_DEBUG), ("LineTablesOnly", 2), ("DebugDirectivesOnly", 3)];

const CHECKSUM_KINDS: &[(&str, u64)] = &[("CSK_MD5", 1), ("CSK_SHA1", 2), ("CSK_SHA256", 3)];

/// Constants of x86-64 and of C++ that gimli does not name, or names otherwise.
#[rustfmt::skip]
const OTHERS: &[(&str, u64)] = &[
    ("DW_CC_LLVM_vectorcall", 0xc0), ("DW_CC_LLVM_Win64", 0xc1), ("DW_CC_LLVM_X86_64SysV", 0xc2),
    ("DW_CC_LLVM_Swift", 0xc8), ("DW_CC_LLVM_PreserveMost", 0xc9), ("DW_CC_LLVM_PreserveAll", 0xca),
    ("DW_CC_LLVM_X86RegCall", 0xcb), ("DW_CC_LLVM_PreserveNone", 0xcd), ("DW_ATE_lo_user", 0x80),
    ("DW_LANG_C_plus_plus_17", 0x2a), ("DW_LANG_C_plus_plus_20", 0x2b), ("DW_LANG_C17", 0x2c), ("DW_LANG_Zig", 0x27),
];

/// The number that `name` stands for.
pub fn value(name: &[u8]) -> Option<u64> {
    static VALUES: LazyLock<HashMap<&[u8], u64>> = LazyLock::new(|| {
        let of_dwarf = (0..=u8::MAX).flat_map(|byte| {
            let vendor_tag = 0x4100 + u16::from(byte);
            let names = [
                DwTag(byte.into()).static_string(),
                DwAte(byte).static_string(),
                DwCc(byte).static_string(),
                DwLang(byte.into()).static_string(),
                DwOp(byte).static_string(),
                DwVirtuality(byte).static_string(),
            ];
            let vendor_language = 0x8000 + u16::from(byte);
            let of_vendors = [
                (DwTag(vendor_tag).static_string(), vendor_tag),
                (DwLang(vendor_language).static_string(), vendor_language),
            ];
            let all = names.map(|name| (name, u16::from(byte))).into_iter().chain(of_vendors);
            all.filter_map(|(name, number)| Some((name?, u64::from(number))))
        });
        let listed = [OPERATIONS, FLAGS, SUBPROGRAM_FLAGS, EMISSION_KINDS, CHECKSUM_KINDS, OTHERS].concat();
        of_dwarf.chain(listed).map(|(name, number)| (name.as_bytes(), number)).collect()
    });
    VALUES.get(name).copied()
}

fn listed(table: &[(&'static str, u64)], number: u64) -> Option<&'static str> {
    table.iter().find(|known| known.1 == number).map(|known| known.0)
}

/// The name of an operation of an expression.
pub fn operation(number: u64) -> Option<&'static str> {
    u8::try_from(number).map_or_else(|_| listed(OPERATIONS, number), |byte| DwOp(byte).static_string())
}

/// How many numbers follow an operation of an expression.
pub fn operand_count(operation: u64) -> usize {
    match u8::try_from(operation).map(DwOp) {
        Ok(gimli::DW_OP_constu | gimli::DW_OP_consts | gimli::DW_OP_plus_uconst | gimli::DW_OP_deref_size) => 1,
        Ok(_) => 0,
        Err(_) if matches!(operation, FRAGMENT | CONVERT | EXTRACT_SIGNED | EXTRACT_UNSIGNED) => 2,
        Err(_) => usize::from(operation != 0x1004),
    }
}

/// How the field `key` spells `number`.
pub fn spelling(key: Key, number: u64) -> String {
    let flags = |table: &[(&'static str, u64)]| {
        let mut left = number;
        let has = |&&(_, bits): &&(&str, u64)| {
            let has = bits != 0 && left & bits == bits;
            left &= if has { !bits } else { u64::MAX };
            has
        };
        let mut names: Vec<String> = table.iter().filter(has).map(|known| known.0.into()).collect();
        names.extend((left != 0 || names.is_empty()).then(|| left.to_string()));
        names.join(" | ")
    };
    let name = match key {
        Key::Flags => return flags(FLAGS),
        Key::SubprogramFlags => return flags(SUBPROGRAM_FLAGS),
        Key::Count | Key::LowerBound | Key::UpperBound => return (number as i64).to_string(),
        Key::Tag => DwTag(number as u16).static_string(),
        Key::Encoding if number < 0x80 => DwAte(number as u8).static_string(),
        Key::Language if number < 0x26 => DwLang(number as u16).static_string(),
        Key::EmissionKind => listed(EMISSION_KINDS, number),
        Key::ChecksumKind => listed(CHECKSUM_KINDS, number),
        Key::IsUnsigned | Key::Defaulted | Key::IsOptimized | Key::ExportSymbols | Key::IsLocal | Key::IsDefinition => {
            Some(if number == 0 { "false" } else { "true" })
        }
        _ => None,
    };
    name.map_or_else(|| number.to_string(), String::from)
}
