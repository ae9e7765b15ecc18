//! The directives for data, alignment and symbols.

use hardie_ir::{Align, Error, Linkage, Visibility};
use object::elf;

use super::expression::{fits, integer};
use super::piece::Filler;
use super::switch::loose_name;
use super::{Cursor, Definition, Parser, Result, Symbol, SymbolData, Value};
use crate::encode::put_nops;
use crate::relocation::Kind;

const ALIGN_LIMIT: i64 = 1 << 24;

impl Parser {
    pub(super) fn directive(&mut self, name: &str, cursor: &mut Cursor) -> Result<()> {
        if let Some(name) = name.strip_prefix(".cfi_") {
            return self.frame_directive(name, cursor);
        }
        let is_done = self.section_directive(name, cursor)?
            || self.data_directive(name, cursor)?
            || self.symbol_directive(name, cursor)?
            || self.macro_directive(name, cursor)?;
        match name {
            _ if is_done => {}
            ".intel_syntax" | ".att_syntax" => {
                self.intel = name == ".intel_syntax";
                cursor.eat_word(if self.intel { "noprefix" } else { "prefix" });
            }
            ".code64" => {}
            // Notes for people and debuggers.
            ".file" | ".ident" | ".loc" | ".addrsig" | ".addrsig_sym" | ".warning" | ".print" => _ = cursor.take_rest(),
            ".error" | ".err" => return Err(Error::new("the text asks for an error")),
            _ => return Err(Error::unsupported(format_args!("the directive `{name}`"))),
        }
        Ok(())
    }

    /// Runs `read` for each item of a list that may be empty.
    pub(super) fn list(
        &mut self,
        cursor: &mut Cursor,
        mut read: impl FnMut(&mut Self, &mut Cursor) -> Result<()>,
    ) -> Result<()> {
        let mut has_more = !cursor.is_done();
        while has_more {
            read(self, cursor)?;
            has_more = cursor.eat(",");
        }
        Ok(())
    }

    /// One more argument, which may be left out or empty.
    fn optional(&mut self, cursor: &mut Cursor) -> Result<Option<i64>> {
        (cursor.eat(",") && !cursor.is_at_separator()).then(|| self.constant(cursor)).transpose()
    }

    fn count(&mut self, cursor: &mut Cursor) -> Result<u64> {
        u64::try_from(self.constant(cursor)?).map_err(|_| Error::new("the count is negative"))
    }

    fn data_directive(&mut self, name: &str, cursor: &mut Cursor) -> Result<bool> {
        match name {
            ".byte" => self.list(cursor, |this, cursor| this.datum(cursor, 1))?,
            ".short" | ".word" | ".hword" | ".value" | ".2byte" => {
                self.list(cursor, |this, cursor| this.datum(cursor, 2))?
            }
            ".long" | ".int" | ".4byte" => self.list(cursor, |this, cursor| this.datum(cursor, 4))?,
            ".quad" | ".8byte" => self.list(cursor, |this, cursor| this.datum(cursor, 8))?,
            ".octa" => self.list(cursor, |this, cursor| {
                let start = *cursor;
                this.put(&integer(cursor.word(), this.intel).ok_or_else(|| start.expected("a number"))?.to_le_bytes())
            })?,
            ".float" | ".single" => self.list(cursor, |this, cursor| this.put(&real::<f32>(cursor)?.to_le_bytes()))?,
            ".double" => self.list(cursor, |this, cursor| this.put(&real::<f64>(cursor)?.to_le_bytes()))?,
            ".ascii" | ".asciz" | ".string" => self.list(cursor, |this, cursor| {
                this.put(&cursor.string()?)?;
                while cursor.rest.starts_with('"') {
                    this.put(&cursor.string()?)?;
                }
                this.put(if name == ".ascii" { b"" } else { b"\0" })
            })?,
            ".uleb128" | ".sleb128" => self.list(cursor, |this, cursor| {
                use gimli::leb128::write::Leb128;
                let number = this.constant(cursor)?;
                this.put(
                    if name == ".sleb128" { Leb128::signed(number) } else { Leb128::unsigned(number as u64) }.bytes(),
                )
            })?,
            ".zero" | ".skip" | ".space" | ".fill" => {
                let count = self.count(cursor)?;
                let size = if name == ".fill" { self.optional(cursor)?.unwrap_or(1).clamp(0, 8) as usize } else { 1 };
                let pattern = u64::from(self.optional(cursor)?.unwrap_or(0) as u32).to_le_bytes();
                self.spend(count.saturating_mul(size.max(1) as u64))?;
                self.piece().bytes.extend(pattern[..size].repeat(count as usize));
            }
            ".nops" => {
                let count = self.count(cursor)?;
                self.spend(count)?;
                put_nops(&mut self.piece().bytes, count as usize);
            }
            ".align" | ".balign" | ".p2align" => self.align(name == ".p2align", cursor)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn datum(&mut self, cursor: &mut Cursor, size: u8) -> Result<()> {
        let value = self.expression(cursor)?;
        match value.constant() {
            Some(number) if !fits(number, size) => return Err(Error::new(format!("{number} does not fit"))),
            Some(_) => {}
            None => self.piece().add_field(0, Kind::Absolute(size), value),
        }
        self.put(&value.constant().unwrap_or(0).to_le_bytes()[..size.into()])
    }

    fn align(&mut self, is_exponent: bool, cursor: &mut Cursor) -> Result<()> {
        let amount = self.constant(cursor)?;
        let align = alignment(if is_exponent { 1 << amount.clamp(0, 62) } else { amount })?;
        let (byte, limit) = (self.optional(cursor)?.map(|byte| byte as u8), self.optional(cursor)?);
        let most = limit.filter(|&limit| limit > 0).unwrap_or(i64::MAX).min(align.bytes() as i64 - 1) as u32;
        self.spend(most.into())?;
        let piece = self.piece();
        let is_code = piece.header.flags.contains(elf::SHF_EXECINSTR);
        let byte = if is_code { byte.filter(|&byte| byte != 0x90) } else { byte.or(Some(0)) };
        piece.align = piece.align.max(align);
        piece.add_gap(Filler::Padding { align, most, byte });
        Ok(())
    }

    fn symbol_directive(&mut self, name: &str, cursor: &mut Cursor) -> Result<bool> {
        match name {
            ".globl" | ".global" => self.describe(cursor, |data| _ = data.linkage.get_or_insert(Linkage::External))?,
            ".weak" => self.describe(cursor, |data| data.linkage = Some(Linkage::Weak))?,
            ".local" => self.describe(cursor, |data| data.linkage = Some(Linkage::Internal))?,
            ".hidden" | ".internal" => self.describe(cursor, |data| data.visibility = Some(Visibility::Hidden))?,
            ".protected" => self.describe(cursor, |data| data.visibility = Some(Visibility::Protected))?,
            ".extern" => self.describe(cursor, |_| {})?,
            ".set" | ".equ" | ".equiv" => {
                let name = cursor.name()?;
                cursor.expect(",").and_then(|()| self.assign(&name, cursor))?;
            }
            ".type" => {
                let symbol = self.symbol(&cursor.name()?);
                self.program.symbols[symbol].ty = Some(symbol_type(cursor)?);
            }
            ".size" => {
                let symbol = self.subject(cursor)?;
                self.program.symbols[symbol].size = Some(self.expression(cursor)?);
            }
            ".weakref" => {
                let (alias, target) = (self.subject(cursor)?, self.symbol(&cursor.name()?));
                self.program.symbols[target].linkage.get_or_insert(Linkage::ExternWeak);
                self.program.symbols[alias].is_shared = false;
                self.define(alias, Definition::Value(Value::symbol(target)))?;
            }
            ".symver" => {
                let (symbol, version) = (self.subject(cursor)?, loose_name(cursor)?);
                if !version.contains('@') {
                    return Err(Error::new("the name of a version needs an `@`"));
                }
                self.program.versions.push((symbol, version));
            }
            ".comm" | ".lcomm" => {
                let (symbol, size) = (self.subject(cursor)?, self.count(cursor)?);
                let align = alignment(self.optional(cursor)?.unwrap_or(1 << size.clamp(1, 16).ilog2()))?;
                if name == ".lcomm" {
                    self.program.symbols[symbol].linkage = Some(Linkage::Internal);
                }
                self.define(symbol, Definition::Common(size, align))?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn describe(&mut self, cursor: &mut Cursor, change: impl Fn(&mut SymbolData)) -> Result<()> {
        self.list(cursor, |this, cursor| {
            let symbol = this.symbol(&cursor.name()?);
            change(&mut this.program.symbols[symbol]);
            Ok(())
        })
    }

    /// The symbol before a comma.
    fn subject(&mut self, cursor: &mut Cursor) -> Result<Symbol> {
        let symbol = self.symbol(&cursor.name()?);
        cursor.expect(",").map(|()| symbol)
    }
}

fn alignment(bytes: i64) -> Result<Align> {
    match bytes {
        0..=ALIGN_LIMIT if bytes.count_ones() <= 1 => Ok(Align::of(bytes.max(1) as u64)),
        _ => Err(Error::new("an alignment must be a power of two, up to 16 MiB")),
    }
}

fn real<T: std::str::FromStr>(cursor: &mut Cursor) -> Result<T> {
    let start = *cursor;
    cursor.take_while(|next| next != ',').trim().parse().map_err(|_| start.expected("a decimal number"))
}

fn symbol_type(cursor: &mut Cursor) -> Result<elf::SymbolType> {
    cursor.eat(",");
    let _ = cursor.eat("@") || cursor.eat("%");
    Ok(match &*cursor.name()? {
        "function" | "STT_FUNC" => elf::STT_FUNC,
        "object" | "STT_OBJECT" => elf::STT_OBJECT,
        "tls_object" | "STT_TLS" => elf::STT_TLS,
        "notype" | "STT_NOTYPE" => elf::STT_NOTYPE,
        "gnu_indirect_function" | "STT_GNU_IFUNC" => elf::STT_GNU_IFUNC,
        other => return Err(Error::unsupported(format_args!("the type of symbol `{other}`"))),
    })
}
