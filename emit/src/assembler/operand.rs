//! The operands of instructions, in both syntaxes.

use hardie_ir::Error;
use hardie_mir::{Class, Reg};

use super::expression::{ANY, TERM};
use super::{Cursor, Parser, Result, Value};

/// A register file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum File {
    General,
    /// `ah` to `bh`, which have the numbers of `spl` to `dil`.
    HighByte,
    Vector,
    Stack,
    Segment,
    Control,
    Debug,
    Rip,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register {
    pub file: File,
    pub number: u8,
    /// 0 in the files whose registers have one size.
    pub bytes: u8,
}

#[derive(Clone, Copy, Debug)]
pub struct Memory {
    pub segment: Option<Register>,
    pub base: Option<Register>,
    pub index: Option<(Register, i64)>,
    pub displacement: Value,
    pub bytes: Option<u8>,
    /// Whether it is written as a mere expression, which a branch goes to and does not read.
    pub is_bare: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Operand {
    Register(Register),
    Memory(Memory),
    Immediate(Value),
}

pub const SEGMENTS: [(&str, u8); 6] =
    [("es", 0x26), ("cs", 0x2e), ("ss", 0x36), ("ds", 0x3e), ("fs", 0x64), ("gs", 0x65)];
#[rustfmt::skip]
const SIZES: [(&str, u8); 9] = [
    ("byte", 1), ("word", 2), ("dword", 4), ("qword", 8), ("tbyte", 10), ("xword", 10), ("oword", 16), ("xmmword", 16),
    ("ymmword", 32),
];

impl Register {
    fn named(name: &str) -> Option<Register> {
        let special = |file, number| Some(Register { file, number, bytes: 0 });
        let numbered = |prefix| name.strip_prefix(prefix)?.parse().ok().filter(|&number: &u8| number < 16);
        if let Some((register, bytes)) = Reg::from_name(name) {
            let file = if register.class() == Class::Int { File::General } else { File::Vector };
            Some(Register { file, number: register.number(), bytes })
        } else if let Some(position) = ["ah", "ch", "dh", "bh"].iter().position(|known| *known == name) {
            Some(Register { file: File::HighByte, number: 4 + position as u8, bytes: 1 })
        } else if let Some(position) = SEGMENTS.iter().position(|known| known.0 == name) {
            special(File::Segment, position as u8)
        } else if let Some(number) = numbered("cr") {
            special(File::Control, number)
        } else if let Some(number) = numbered("dr").or_else(|| numbered("db")) {
            special(File::Debug, number)
        } else {
            special(if name == "st" { File::Stack } else { (name == "rip").then_some(File::Rip)? }, 0)
        }
    }
}

impl Memory {
    fn at(displacement: Value) -> Memory {
        Memory { segment: None, base: None, index: None, displacement, bytes: None, is_bare: true }
    }
}

/// A register, with or without its `%`.
fn register(cursor: &mut Cursor) -> Option<Register> {
    cursor.attempt(|cursor| {
        cursor.eat("%");
        let register = Register::named(&cursor.word().to_ascii_lowercase())?;
        if register.file != File::Stack || !cursor.eat("(") {
            return Some(register);
        }
        let number = cursor.word().parse().ok().filter(|&number| number < 8 && cursor.eat(")"))?;
        Some(Register { number, ..register })
    })
}

fn prefixed_register(cursor: &mut Cursor) -> Result<Option<Register>> {
    if !cursor.rest.starts_with('%') {
        return Ok(None);
    }
    let unknown =
        |cursor: &Cursor| Error::unsupported(format_args!("the register `%{}`", Cursor::new(&cursor.rest[1..]).word()));
    register(cursor).map(Some).ok_or_else(|| unknown(cursor))
}

/// Whether `name` is a register of MMX, AVX-512 or AMX, which Intel's syntax would otherwise take for a symbol.
fn is_foreign_register(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let number = |prefix| name.strip_prefix(prefix).and_then(|digits| digits.parse::<u8>().ok());
    [("xmm", 32), ("ymm", 32), ("zmm", 32), ("mm", 8), ("k", 8), ("tmm", 8)]
        .iter()
        .any(|&(prefix, count)| number(prefix).is_some_and(|number| number < count))
}

impl Parser {
    /// The operands in Intel's order.
    pub(super) fn operands(&mut self, cursor: &mut Cursor) -> Result<Vec<Operand>> {
        let mut operands = Vec::new();
        self.in_intel_operand = self.intel;
        self.list(cursor, |this, cursor| {
            operands.push(if this.intel { this.intel_operand(cursor)? } else { this.att_operand(cursor)? });
            Ok(())
        })?;
        self.in_intel_operand = false;
        cursor.expect_end()?;
        if !self.intel {
            operands.reverse();
        }
        Ok(operands)
    }

    fn att_operand(&mut self, cursor: &mut Cursor) -> Result<Operand> {
        if cursor.eat("$") {
            return self.expression(cursor).map(Operand::Immediate);
        }
        let is_indirect = cursor.eat("*");
        let segment = match prefixed_register(cursor)? {
            Some(register) if register.file != File::Segment || !cursor.eat(":") => {
                return Ok(Operand::Register(register));
            }
            segment => segment,
        };
        let is_at_registers =
            cursor.rest.strip_prefix('(').is_some_and(|rest| rest.trim_start().starts_with(['%', ',']));
        let displacement = if is_at_registers { Value::number(0) } else { self.expression(cursor)? };
        let mut memory = Memory { segment, is_bare: !is_indirect && segment.is_none(), ..Memory::at(displacement) };
        if cursor.eat("(") {
            (memory.base, memory.is_bare) = (prefixed_register(cursor)?, false);
            if cursor.eat(",") {
                let index = prefixed_register(cursor)?.ok_or_else(|| cursor.expected("an index"))?;
                memory.index = Some((index, if cursor.eat(",") { self.constant(cursor)? } else { 1 }));
            }
            cursor.expect(")")?;
        }
        Ok(Operand::Memory(memory))
    }

    fn intel_operand(&mut self, cursor: &mut Cursor) -> Result<Operand> {
        if cursor.eat_word("offset") {
            cursor.attempt(|cursor| (cursor.eat_word("flat") && cursor.eat(":")).then_some(()));
            return self.expression(cursor).map(Operand::Immediate);
        }
        cursor.eat_word("short");
        let size = cursor.attempt(|cursor| {
            let word = cursor.word();
            SIZES.iter().find(|size| word.eq_ignore_ascii_case(size.0) && cursor.eat_word("ptr"))
        });
        if let Some(register) = cursor.attempt(|cursor| register(cursor).filter(|_| cursor.is_at_separator())) {
            return Ok(Operand::Register(register));
        }
        let mut memory =
            Memory { bytes: size.map(|size| size.1), is_bare: size.is_none(), ..Memory::at(Value::number(0)) };
        self.intel_address(cursor, &mut memory)?;
        match memory.displacement {
            _ if !memory.is_bare => {}
            Value { plus: Some(symbol), minus: None, .. } => self.program.symbols[symbol].is_bare_operand = true,
            number => return Ok(Operand::Immediate(number)),
        }
        Ok(Operand::Memory(memory))
    }

    /// A sum of terms, where a bracket adds as a `+` does. A looser operator may follow if no bracket divides the sum.
    fn intel_address(&mut self, cursor: &mut Cursor, memory: &mut Memory) -> Result<()> {
        let (mut is_inside, mut has_term, mut is_divided) = (false, false, false);
        loop {
            let segment =
                |cursor: &mut Cursor| register(cursor).filter(|own| own.file == File::Segment && cursor.eat(":"));
            memory.segment = cursor.attempt(segment).or(memory.segment);
            if !is_inside && cursor.eat("[") {
                (is_inside, is_divided) = (true, has_term);
                continue;
            }
            memory.is_bare &= !is_inside && memory.segment.is_none();
            let subtracts = !cursor.eat("+") && cursor.eat("-");
            match self.scaled_register(cursor)? {
                Some(_) if subtracts || !is_inside => {
                    return Err(Error::new("a register can only be added, in brackets"));
                }
                Some((register, None)) if memory.base.is_none() => memory.base = Some(register),
                Some((register, scale)) if memory.index.is_none() => {
                    memory.index = Some((register, scale.unwrap_or(1)))
                }
                Some(_) => return Err(Error::new("the address has too many registers")),
                None => {
                    let term = self.operations(cursor, TERM, 0)?;
                    memory.displacement = self.fold_difference(memory.displacement.sum(term, subtracts)?);
                }
            }
            has_term = true;
            if !is_divided && !cursor.rest.starts_with(['+', '-']) {
                memory.displacement = self.operations_on(memory.displacement, cursor, ANY, 0)?;
            }
            if is_inside && cursor.eat("]") {
                (is_inside, is_divided) = (false, true);
            }
            if !cursor.rest.starts_with(['+', '-']) && (is_inside || !cursor.rest.starts_with('[')) {
                return if is_inside { Err(cursor.expected("`]`")) } else { Ok(()) };
            }
        }
    }

    /// `register`, `register * scale` or `scale * register`.
    fn scaled_register(&mut self, cursor: &mut Cursor) -> Result<Option<(Register, Option<i64>)>> {
        let word = { *cursor }.word();
        if let Some(register) = register(cursor) {
            let scale = cursor.eat("*").then(|| self.primary(cursor, 0)).transpose()?;
            return Ok(Some((register, scale.map(|scale| scale.constant().unwrap_or(0)))));
        } else if is_foreign_register(word) {
            return Err(Error::unsupported(format_args!("the register `{word}`")));
        }
        Ok(cursor.attempt(|cursor| {
            let scale = self.primary(cursor, 0).ok()?.constant().filter(|_| cursor.eat("*"))?;
            Some((register(cursor)?, Some(scale)))
        }))
    }
}
