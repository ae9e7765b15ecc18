//! What the table says of one instruction form, and the notation that it is written in, parsed at compile time.
//!
//! **Operands** stand in Intel's order, without the immediate. Each is a role, a place and perhaps a size in bytes:
//!
//! | Part | Notation |
//! |---|---|
//! | Role | none: read. `=`: written. `&`: written before all inputs are read. `+`: memory, read and written. `@`: only its address counts |
//! | General register | `r` ModRM.reg, `rm` ModRM.rm or memory, `rr` ModRM.rm, `ro` in the opcode, `rv` VEX.vvvv |
//! | Vector register | `x`, `xm`, `xr`, `xv` likewise, `xi` in the high bits of an immediate byte, `x0` an implied `xmm0` |
//! | Others | `m` memory. `ax cx dx si di` that register, implied; `cl` too, but printed. `^` the old value of the operand before |
//! | Size | `.4`; otherwise the instruction's width, or 16 for a vector |
//!
//! **Encodings** read as in Intel's manual: `lock`, `vex`, `256` for VEX.L, a prefix, `w` for a fixed REX.W, the map, the opcode, then `/r`,
//! `/0` to `/7`, `+cc` or a second opcode byte, then the immediate. At byte width the opcode's lowest bit is cleared.
//!
//! One row may also stand for its VEX.128 and VEX.256 forms: `build.rs` says how.

use hardie_ir::Features;

use crate::{Class, Reg, Width};

/// What an instruction does with an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Reads it.
    Use,
    /// Writes it, after reading all inputs.
    Def,
    /// Writes it while inputs are still needed.
    EarlyDef,
    /// Reads and writes this memory.
    Modify,
    /// Computes or prefetches this address.
    AddressOnly,
}

/// Where an operand is encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// ModRM.reg.
    Reg,
    /// ModRM.rm: a register or memory.
    RegOrMemory,
    /// ModRM.rm: a register.
    RmReg,
    /// ModRM.rm: memory.
    Memory,
    /// The low bits of the opcode.
    Opcode,
    /// VEX.vvvv.
    Vvvv,
    /// The high four bits of a last byte.
    LastByte,
    /// Nowhere: always this register.
    Implied(Reg),
    /// Nowhere, but printed: `cl`.
    Count,
    /// Nowhere: the register of the operand before it, whose old value is read.
    Tied,
}

/// One operand of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Operand {
    pub role: Role,
    pub place: Place,
    pub class: Class,
    /// 0 means the instruction's width.
    size: u8,
}

impl Operand {
    /// The bytes that it covers in an instruction of `width`.
    #[inline]
    pub fn bytes(&self, width: Width) -> u8 {
        if self.size == 0 { width.bytes() } else { self.size }
    }

    /// Whether it is a register that is written.
    #[inline]
    pub fn defines_register(&self) -> bool {
        matches!(self.role, Role::Def | Role::EarlyDef) && self.place != Place::Memory
    }
}

/// The escape bytes before an opcode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Map {
    Plain,
    Escape0F,
    Escape0F38,
    Escape0F3A,
}

/// What follows the opcode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModRm {
    /// Nothing.
    None,
    /// A ModRM byte whose reg field is an operand, or 0 if none is placed there.
    Reg,
    /// A ModRM byte with this reg field.
    Digit(u8),
    /// This byte.
    Fixed(u8),
}

/// How the immediate is encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Immediate {
    /// There is none.
    None,
    /// `ib`: one byte.
    Byte,
    /// `iz`: as wide as the instruction, but at most 4 bytes.
    Sized,
    /// `is`: like `iz`, or one sign-extended byte with bit 1 of the opcode set.
    Shrinkable,
    /// `iv`: as wide as the instruction.
    Full,
}

/// The bytes of an instruction form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Encoding {
    pub lock: bool,
    pub vex: bool,
    /// VEX.L is set.
    pub ymm: bool,
    /// `66`, `F2`, `F3` or 0.
    pub prefix: u8,
    /// REX.W or VEX.W is always set. Otherwise it is set at `Quad` width, if the row has widths.
    pub wide: bool,
    pub map: Map,
    pub opcode: u8,
    /// The condition's number is added to the opcode, and its suffix to the mnemonic.
    pub conditional: bool,
    pub mod_rm: ModRm,
    pub immediate: Immediate,
}

/// What an instruction does with the status flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlagUse {
    /// Nothing.
    Keeps,
    /// Reads them.
    Reads,
    /// May change any of them.
    Writes,
    /// Both.
    Updates,
}

/// One instruction form.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    /// In AT&T syntax; `*` stands for the width's suffix.
    pub mnemonic: &'static str,
    /// `None` for a pseudo-instruction.
    pub encoding: Option<Encoding>,
    /// What it does with the flags.
    pub flags: FlagUse,
    /// What the CPU must have.
    pub features: Features,
    widths: u8,
    count: u8,
    operands: [Operand; 6],
}

impl Row {
    /// Its operands, without the immediate.
    #[inline]
    pub const fn operands(&self) -> &[Operand] {
        self.operands.split_at(self.count as usize).0
    }

    /// Whether the instruction's width matters.
    #[inline]
    pub fn has_widths(&self) -> bool {
        self.widths != 0
    }

    /// Whether it comes in `width`.
    #[inline]
    pub fn allows(&self, width: Width) -> bool {
        self.widths & width.bytes() != 0
    }

    /// The row with this mnemonic, widths, operands and encoding.
    ///
    /// # Panics
    ///
    /// If they do not follow the notation.
    pub const fn parse(text: [&'static str; 4], flags: FlagUse, features: Features) -> Row {
        let [mnemonic, widths, operands, encoding] = text;
        let blank = Operand { role: Role::Use, place: Place::Tied, class: Class::Int, size: 0 };
        let encoding = if encoding.is_empty() { None } else { Some(parse_encoding(encoding.as_bytes())) };
        let widths = parse_widths(widths.as_bytes());
        let mut row = Row { mnemonic, encoding, flags, features, widths, count: 0, operands: [blank; 6] };
        let mut rest = operands.as_bytes();
        while !rest.is_empty() {
            let word;
            (word, rest) = split(rest, b' ');
            row.operands[row.count as usize] = match word {
                b"^" => Operand { role: Role::Use, place: Place::Tied, ..row.operands[row.count as usize - 1] },
                _ => parse_operand(word),
            };
            row.count += 1;
        }
        row
    }
}

const fn split(text: &[u8], separator: u8) -> (&[u8], &[u8]) {
    let mut end = 0;
    while end < text.len() && text[end] != separator {
        end += 1;
    }
    match text.split_at(end) {
        (word, [_, rest @ ..]) | (word, rest) => (word, rest),
    }
}

const fn parse_number(digits: &[u8], radix: u32) -> u8 {
    match digits {
        [] => 0,
        [rest @ .., last] => {
            parse_number(rest, radix) * radix as u8 + (*last as char).to_digit(radix).expect("a digit") as u8
        }
    }
}

const fn parse_widths(letters: &[u8]) -> u8 {
    match letters {
        [] => 0,
        [b'b', rest @ ..] => 1 | parse_widths(rest),
        [b'w', rest @ ..] => 2 | parse_widths(rest),
        [b'l', rest @ ..] => 4 | parse_widths(rest),
        [b'q', rest @ ..] => 8 | parse_widths(rest),
        _ => panic!("unknown width"),
    }
}

const fn parse_operand(word: &[u8]) -> Operand {
    let (role, word) = match word {
        [b'=', rest @ ..] => (Role::Def, rest),
        [b'&', rest @ ..] => (Role::EarlyDef, rest),
        [b'+', rest @ ..] => (Role::Modify, rest),
        [b'@', rest @ ..] => (Role::AddressOnly, rest),
        _ => (Role::Use, word),
    };
    let (name, size) = split(word, b'.');
    let place = match name {
        b"r" | b"x" => Place::Reg,
        b"rm" | b"xm" => Place::RegOrMemory,
        b"rr" | b"xr" => Place::RmReg,
        b"rv" | b"xv" => Place::Vvvv,
        b"xi" => Place::LastByte,
        b"x0" => Place::Implied(Reg::xmm(0)),
        b"ro" => Place::Opcode,
        b"m" => Place::Memory,
        b"cl" => Place::Count,
        b"ax" => Place::Implied(Reg::RAX),
        b"cx" => Place::Implied(Reg::RCX),
        b"dx" => Place::Implied(Reg::RDX),
        b"si" => Place::Implied(Reg::RSI),
        b"di" => Place::Implied(Reg::RDI),
        _ => panic!("unknown place"),
    };
    let (class, default_size) = if name[0] == b'x' { (Class::Vector, 16) } else { (Class::Int, 0) };
    Operand { role, place, class, size: if size.is_empty() { default_size } else { parse_number(size, 10) } }
}

const fn parse_encoding(mut rest: &[u8]) -> Encoding {
    let mut encoding = Encoding {
        lock: false,
        vex: false,
        ymm: false,
        prefix: 0,
        wide: false,
        map: Map::Plain,
        opcode: 0,
        conditional: false,
        mod_rm: ModRm::None,
        immediate: Immediate::None,
    };
    let mut has_opcode = false;
    while !rest.is_empty() {
        let word;
        (word, rest) = split(rest, b' ');
        match (word, has_opcode, encoding.map) {
            (b"lock", ..) => encoding.lock = true,
            (b"vex", ..) => encoding.vex = true,
            (b"256", ..) => encoding.ymm = true,
            (b"w", ..) => encoding.wide = true,
            (b"66" | b"F2" | b"F3", false, Map::Plain) => encoding.prefix = parse_number(word, 16),
            (b"0F", false, Map::Plain) => encoding.map = Map::Escape0F,
            (b"0F38", ..) => encoding.map = Map::Escape0F38,
            (b"0F3A", ..) => encoding.map = Map::Escape0F3A,
            (b"+cc", ..) => encoding.conditional = true,
            (b"/r", ..) => encoding.mod_rm = ModRm::Reg,
            ([b'/', digit], ..) => encoding.mod_rm = ModRm::Digit(*digit - b'0'),
            (b"ib", ..) => encoding.immediate = Immediate::Byte,
            (b"iz", ..) => encoding.immediate = Immediate::Sized,
            (b"is", ..) => encoding.immediate = Immediate::Shrinkable,
            (b"iv", ..) => encoding.immediate = Immediate::Full,
            (_, false, _) => (encoding.opcode, has_opcode) = (parse_number(word, 16), true),
            (_, true, _) => encoding.mod_rm = ModRm::Fixed(parse_number(word, 16)),
        }
    }
    encoding
}
