//! The `.cfi_*` directives. Outside `.cfi_startproc`, those of inline assembly add to their function's entry.

use gimli::write::{
    Address, CallFrameInstruction, CommonInformationEntry, EhFrame, EndianVec, Expression, FrameDescriptionEntry,
    FrameTable, RelocateWriter, RelocationTarget,
};
use gimli::{DwCfa, DwEhPe, LittleEndian, Register, X86_64, constants};
use hardie_ir::{Align, Error};
use hardie_mir::Reg;
use object::elf;

use super::piece::{Header, Piece, Position};
use super::{Cursor, Definition, FIRST, Parser, PieceId, Result, Symbol, Value};
use crate::frame;
use crate::relocation::Kind;

/// What one directive says.
#[derive(Clone, Debug)]
pub enum Change {
    Plain(CallFrameInstruction),
    /// Adds to the offset of the canonical frame address.
    Adjust(i32),
    /// The register is saved at this offset from the register that the frame is found by.
    SavedRelative(Register, i32),
}

/// Turns changes, each with its offset in the code, into DWARF's instructions.
pub fn resolve_changes(changes: impl IntoIterator<Item = (u32, Change)>) -> Result<Vec<(u32, CallFrameInstruction)>> {
    use CallFrameInstruction::{Cfa, CfaOffset, Offset, RememberState, RestoreState, ValOffset};
    let (mut depth, mut remembered, mut resolved) = (8i32, Vec::new(), Vec::new());
    for (offset, change) in changes {
        let instruction = match change {
            Change::Plain(instruction) => instruction,
            Change::Adjust(bytes) => CfaOffset(depth.wrapping_add(bytes)),
            Change::SavedRelative(register, bytes) => Offset(register, bytes.wrapping_sub(depth)),
        };
        match instruction {
            Cfa(_, bytes @ 0..) | CfaOffset(bytes @ 0..) => depth = bytes,
            Cfa(_, bytes) | CfaOffset(bytes) | Offset(_, bytes) | ValOffset(_, bytes) if bytes % 8 != 0 => {
                return Err(Error::new(format!("the offset {bytes} of a `.cfi_*` directive is no multiple of 8")));
            }
            Cfa(_, bytes) | CfaOffset(bytes) => depth = bytes,
            RememberState => remembered.push(depth),
            RestoreState => depth = remembered.pop().unwrap_or(depth),
            _ => {}
        }
        resolved.push((offset, instruction));
    }
    Ok(resolved)
}

/// All from `.cfi_startproc` to `.cfi_endproc`.
struct Procedure {
    piece: PieceId,
    start: Symbol,
    end: Position,
    changes: Vec<(Position, Change)>,
    common: CommonInformationEntry,
    exceptions: Option<Address>,
}

#[derive(Default)]
pub struct Frames {
    open: Option<Procedure>,
    closed: Vec<Procedure>,
    /// The changes to the function's own frame, each with the number of its statement.
    own: Vec<(usize, Position, Change)>,
}

impl Frames {
    pub fn own_changes(&mut self, code: &Piece) -> Vec<(usize, u32, Change)> {
        self.own.drain(..).map(|(statement, position, change)| (statement, code.offset(position), change)).collect()
    }
}

/// Entries as gimli writes them.
struct Written {
    bytes: EndianVec<LittleEndian>,
    relocations: Vec<gimli::write::Relocation>,
}

impl RelocateWriter for Written {
    type Writer = EndianVec<LittleEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.bytes
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.bytes
    }

    fn relocate(&mut self, relocation: gimli::write::Relocation) {
        self.relocations.push(relocation);
    }
}

fn symbol_address(symbol: Symbol) -> Address {
    Address::Symbol { symbol: symbol.0 as usize, addend: 0 }
}

impl Parser {
    /// `name` follows `.cfi_`.
    pub(super) fn frame_directive(&mut self, name: &str, cursor: &mut Cursor) -> Result<()> {
        match name {
            "sections" => _ = cursor.take_rest(),
            "startproc" => {
                let common = frame::common_entry(!cursor.eat_word("simple"));
                let (piece, start, end) = (self.sections.current, self.mark(), self.here());
                let procedure = Procedure { piece, start, end, changes: Vec::new(), common, exceptions: None };
                if self.frames.open.replace(procedure).is_some() {
                    return Err(Error::new("the last procedure has not ended"));
                }
            }
            "endproc" => {
                self.procedure()?.end = self.here();
                self.frames.closed.extend(self.frames.open.take());
            }
            "signal_frame" => self.procedure()?.common.signal_trampoline = true,
            "personality" => self.procedure()?.common.personality = self.encoded_symbol(cursor)?,
            "lsda" => {
                let (symbol, procedure) = (self.encoded_symbol(cursor)?, self.procedure()?);
                (procedure.common.lsda_encoding, procedure.exceptions) = symbol.unzip();
            }
            _ => {
                let (change, here) = (self.change(name, cursor)?, self.here());
                if self.is_inline && self.frames.open.is_none() && self.sections.current == FIRST {
                    self.frames.own.push((self.statements.len(), here, change));
                } else {
                    self.procedure()?.changes.push((here, change));
                }
            }
        }
        Ok(())
    }

    fn procedure(&mut self) -> Result<&mut Procedure> {
        let open = self.frames.open.as_mut().filter(|procedure| procedure.piece == self.sections.current);
        open.ok_or_else(|| Error::new("no `.cfi_startproc` comes before it in this section"))
    }

    fn encoded_symbol(&mut self, cursor: &mut Cursor) -> Result<Option<(DwEhPe, Address)>> {
        let encoding = DwEhPe(self.constant(cursor)? as u8);
        if encoding == constants::DW_EH_PE_omit {
            return Ok(None);
        } else if !matches!(encoding.application(), constants::DW_EH_PE_absptr | constants::DW_EH_PE_pcrel) {
            return Err(Error::unsupported("this encoding of a pointer"));
        }
        let name = cursor.expect(",").and_then(|()| cursor.name())?;
        Ok(Some((encoding, symbol_address(self.symbol(&name)))))
    }

    fn change(&mut self, name: &str, cursor: &mut Cursor) -> Result<Change> {
        use CallFrameInstruction as Instruction;
        Ok(Change::Plain(match name {
            "adjust_cfa_offset" => return self.frame_offset(cursor).map(Change::Adjust),
            "rel_offset" => return Ok(Change::SavedRelative(self.frame_register(cursor)?, self.frame_offset(cursor)?)),
            "def_cfa" => Instruction::Cfa(self.frame_register(cursor)?, self.frame_offset(cursor)?),
            "def_cfa_register" => Instruction::CfaRegister(self.frame_register(cursor)?),
            "def_cfa_offset" => Instruction::CfaOffset(self.frame_offset(cursor)?),
            "offset" => Instruction::Offset(self.frame_register(cursor)?, self.frame_offset(cursor)?),
            "val_offset" => Instruction::ValOffset(self.frame_register(cursor)?, self.frame_offset(cursor)?),
            "register" => Instruction::Register(self.frame_register(cursor)?, self.frame_register(cursor)?),
            "restore" => Instruction::Restore(self.frame_register(cursor)?),
            "undefined" => Instruction::Undefined(self.frame_register(cursor)?),
            "same_value" => Instruction::SameValue(self.frame_register(cursor)?),
            "remember_state" => Instruction::RememberState,
            "restore_state" => Instruction::RestoreState,
            "escape" => {
                let mut bytes = Vec::new();
                self.list(cursor, |this, cursor| this.constant(cursor).map(|byte| bytes.push(byte as u8)))?;
                escaped(&bytes).ok_or_else(|| Error::unsupported("an escape for anything but one expression"))?
            }
            _ => return Err(Error::unsupported(format_args!("the directive `.cfi_{name}`"))),
        }))
    }

    fn frame_offset(&mut self, cursor: &mut Cursor) -> Result<i32> {
        let offset = i32::try_from(self.constant(cursor)?).ok().filter(|offset| offset.unsigned_abs() < 1 << 30);
        offset.ok_or_else(|| Error::new("the offset is too large"))
    }

    /// A register by its name or number, and the comma after it.
    fn frame_register(&mut self, cursor: &mut Cursor) -> Result<Register> {
        cursor.eat("%");
        let named = cursor.attempt(|cursor| match &*cursor.word().to_ascii_lowercase() {
            "rip" => Some(X86_64::RA),
            name => Reg::from_name(name).map(|(register, _)| frame::dwarf_register(register)),
        });
        let register = match named {
            Some(register) => register,
            None => {
                Register(u16::try_from(self.constant(cursor)?).map_err(|_| Error::new("there is no such register"))?)
            }
        };
        cursor.eat(",");
        Ok(register)
    }

    /// Adds the piece of `.eh_frame` for all procedures, once the others are measured.
    pub(super) fn write_frames(&mut self) -> Result<()> {
        if self.frames.open.is_some() {
            return Err(Error::new("a `.cfi_startproc` in assembly has no `.cfi_endproc`"));
        } else if self.frames.closed.is_empty() {
            return Ok(());
        }
        let mut table = FrameTable::default();
        for procedure in self.frames.closed.drain(..) {
            let piece = &self.program.pieces[procedure.piece];
            let Definition::Place(_, start) = self.program.symbols[procedure.start].definition else { continue };
            let from_start = |position| piece.offset(position) - piece.offset(start);
            let mut entry = FrameDescriptionEntry::new(symbol_address(procedure.start), from_start(procedure.end));
            entry.lsda = procedure.exceptions;
            let changes = procedure.changes.into_iter().map(|(position, change)| (from_start(position), change));
            resolve_changes(changes)?.into_iter().for_each(|(offset, change)| entry.add_instruction(offset, change));
            let common = table.add_cie(procedure.common);
            table.add_fde(common, entry);
        }
        let mut section = EhFrame(Written { bytes: EndianVec::new(LittleEndian), relocations: Vec::new() });
        table
            .write_eh_frame(&mut section)
            .map_err(|error| Error::new(format!("the `.cfi_*` directives are wrong: {error}")))?;
        let Written { bytes, relocations } = section.0;
        let mut piece = Piece::new(Header { ty: elf::SHT_X86_64_UNWIND, ..Header::named(".eh_frame") }, 0);
        for relocation in relocations {
            let RelocationTarget::Symbol(symbol) = relocation.target else { continue };
            let is_relative =
                relocation.eh_pe.is_some_and(|encoding| encoding.application() == constants::DW_EH_PE_pcrel);
            let kind = if is_relative { Kind::Relative(relocation.size) } else { Kind::Absolute(relocation.size) };
            piece.add_field(relocation.offset, kind, Value::symbol(Symbol(symbol as u32)));
        }
        (piece.bytes, piece.align) = (bytes.into_vec(), Align::of(8));
        self.program.pieces.push(piece);
        Ok(())
    }
}

/// The instruction that `.cfi_escape` spells, if it is one of those that have no directive.
fn escaped(bytes: &[u8]) -> Option<CallFrameInstruction> {
    let expression = |bytes: &[u8]| {
        let (&length, operations) = bytes.split_first()?;
        (length < 0x80 && usize::from(length) == operations.len()).then(|| Expression::raw(operations.into()))
    };
    let (&opcode, rest) = bytes.split_first()?;
    Some(match (DwCfa(opcode), rest) {
        (constants::DW_CFA_def_cfa_expression, _) => CallFrameInstruction::CfaExpression(expression(rest)?),
        (constants::DW_CFA_expression, &[register @ ..0x80, ref rest @ ..]) => {
            CallFrameInstruction::Expression(Register(register.into()), expression(rest)?)
        }
        (constants::DW_CFA_val_expression, &[register @ ..0x80, ref rest @ ..]) => {
            CallFrameInstruction::ValExpression(Register(register.into()), expression(rest)?)
        }
        (constants::DW_CFA_GNU_args_size, &[size @ ..0x80]) => CallFrameInstruction::ArgsSize(size.into()),
        _ => return None,
    })
}
