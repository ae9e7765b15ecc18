//! Machine IR as text: one instruction in AT&T syntax, or a whole function for a person to read.

use std::fmt::{self, Display, Formatter};

use hardie_ir::{Global, Module};

use crate::{Address, Base, Block, Function, Immediate, Inst, Op, Place, Reference, Reg, Span};

/// Spells the global, constant, jump table or part of the frame that an address starts from.
pub type Speller<'a> = &'a dyn Fn(&mut Formatter, Base) -> fmt::Result;

/// `inst` without its hidden operands and its successors. GNU `as` accepts it if it is allocated and has an encoding, or
/// if it is a call, a return or an indirect jump.
pub fn instruction<'a>(inst: &'a Inst, spell: Speller<'a>) -> impl Display + 'a {
    fmt::from_fn(move |out| match inst.op {
        Op::Call | Op::Invoke | Op::TailCall | Op::JumpIndirect => write_transfer(out, inst, spell),
        Op::TlsAddress | Op::TlsModule => {
            write!(out, "{} ", inst.op.row().mnemonic)?;
            spell(out, inst.address.base)
        }
        Op::CfiFrame | Op::CfiSaved => write!(out, "{} {:?}, {}", inst.op.row().mnemonic, inst.regs[0], inst.immediate),
        _ => {
            write_mnemonic(out, inst)?;
            write_operands(out, inst, spell)
        }
    })
}

fn write_transfer(out: &mut Formatter, inst: &Inst, spell: Speller) -> fmt::Result {
    write!(out, "{} ", inst.op.row().mnemonic)?;
    if inst.regs[0] == Reg::NONE {
        spell(out, inst.address.base)?;
        out.write_str("@PLT")?;
        return write_offset(out, inst.address.displacement);
    }
    out.write_str("*")?;
    write_operand(out, inst, inst.regs[0], 8, spell)
}

fn write_mnemonic(out: &mut Formatter, inst: &Inst) -> fmt::Result {
    let row = inst.op.row();
    if row.encoding.is_some_and(|encoding| encoding.lock) {
        out.write_str("lock ")?;
    }
    match row.mnemonic.strip_suffix('*') {
        Some(_) if inst.op == Op::MovImm && inst.width.bytes() == 8 => out.write_str("movabsq")?,
        Some(stem) => write!(out, "{stem}{}", ["b", "w", "l", "q"][inst.width.bytes().trailing_zeros() as usize])?,
        None => out.write_str(row.mnemonic)?,
    }
    if matches!(inst.op, Op::Branch | Op::BranchToMark) || row.encoding.is_some_and(|encoding| encoding.conditional) {
        out.write_str(inst.condition.suffix())?;
    }
    Ok(())
}

fn write_operands(out: &mut Formatter, inst: &Inst, spell: Speller) -> fmt::Result {
    let row = inst.op.row();
    let mut separator = " ";
    if row.encoding.is_some_and(|encoding| encoding.immediate != Immediate::None) {
        write!(out, " ${}", inst.immediate)?;
        separator = ", ";
    }
    for (operand, &register) in row.operands().iter().zip(&inst.regs).rev() {
        if !matches!(operand.place, Place::Implied(_) | Place::Tied) {
            out.write_str(std::mem::replace(&mut separator, ", "))?;
            write_operand(out, inst, register, operand.bytes(inst.width), spell)?;
        }
    }
    Ok(())
}

fn write_operand(out: &mut Formatter, inst: &Inst, register: Reg, bytes: u8, spell: Speller) -> fmt::Result {
    match register {
        Reg::MEMORY => write_address(out, &inst.address, spell),
        _ if register.is_physical() => write!(out, "%{}", register.name(bytes)),
        _ => write!(out, "{register:?}"),
    }
}

pub(crate) fn write_address(out: &mut Formatter, address: &Address, spell: Speller) -> fmt::Result {
    let (base, index, scale) = address.registers();
    let has_registers = base != Reg::NONE || index != Reg::NONE;
    if address.is_in_thread() {
        out.write_str("%fs:")?;
    }
    if !matches!(address.base, Base::None | Base::Reg(_) | Base::ThreadSegment) {
        spell(out, address.base)?;
        let (modifier, relative_to) = match address.base {
            Base::Global(_, Reference::Got) => ("@GOTPCREL", "(%rip)"),
            Base::Global(_, Reference::GotThreadOffset) => ("@GOTTPOFF", "(%rip)"),
            Base::Global(_, Reference::ThreadOffset | Reference::InThread) => ("@TPOFF", ""),
            Base::Global(_, Reference::ModuleOffset) => ("@DTPOFF", ""),
            Base::Global(_, Reference::Direct) | Base::Constant(_) | Base::JumpTable(_) => ("", "(%rip)"),
            _ => ("", ""),
        };
        out.write_str(modifier)?;
        write_offset(out, address.displacement)?;
        out.write_str(relative_to)?;
    } else if address.displacement != 0 || !has_registers {
        write!(out, "{}", address.displacement)?;
    }
    match (base, index) {
        (Reg::NONE, Reg::NONE) => Ok(()),
        (_, Reg::NONE) => write!(out, "({base:?})"),
        (Reg::NONE, _) => write!(out, "(,{index:?},{scale})"),
        _ => write!(out, "({base:?},{index:?},{scale})"),
    }
}

fn write_offset(out: &mut Formatter, offset: i32) -> fmt::Result {
    if offset == 0 { Ok(()) } else { write!(out, "{offset:+}") }
}

/// The body of `global`, before or after register allocation.
pub fn function<'a>(module: &'a Module, global: Global, function: &'a Function) -> impl Display + 'a {
    let listing = Listing { module, function };
    fmt::from_fn(move |out| {
        writeln!(out, "function {}", listing.name(global))?;
        listing.write_tables(out)?;
        function.blocks.ids().try_for_each(|block| listing.write_block(out, block))
    })
}

struct Listing<'a> {
    module: &'a Module,
    function: &'a Function,
}

impl Listing<'_> {
    fn is_allocated(&self) -> bool {
        self.function.virtual_count == 0
    }

    fn name(&self, global: Global) -> impl Display {
        let name = &self.module.globals[global].name;
        fmt::from_fn(move |out| match name.is_empty() {
            true => write!(out, "{global:?}"),
            false => write!(out, "@{}", name.escape_ascii()),
        })
    }

    fn spell(&self, out: &mut Formatter, base: Base) -> fmt::Result {
        match base {
            Base::Global(global, _) => write!(out, "{}", self.name(global)),
            Base::Constant(constant) => write!(out, "{constant:?}"),
            Base::JumpTable(table) => write!(out, "{table:?}"),
            Base::Slot(slot) => write!(out, "{slot:?}"),
            Base::Incoming => out.write_str("incoming"),
            Base::AboveOutgoing => out.write_str("above_outgoing"),
            Base::None | Base::Reg(_) | Base::ThreadSegment => Ok(()),
        }
    }

    fn write_tables(&self, out: &mut Formatter) -> fmt::Result {
        for (slot, (size, align)) in self.function.frame.slots.entries() {
            writeln!(out, "    {slot:?}: {size} bytes, align {}", align.bytes())?;
        }
        for (constant, literal) in self.function.constants.entries() {
            writeln!(out, "    {constant:?}: {} bytes, 0x{literal:x}", literal.bytes)?;
        }
        for (table, data) in self.function.jump_tables.entries() {
            writeln!(out, "    {table:?}: {:?}", data.targets)?;
            if !data.selectors.is_empty() {
                writeln!(out, "        selected by {:?}", data.selectors)?;
            }
        }
        Ok(())
    }

    fn write_block(&self, out: &mut Formatter, block: Block) -> fmt::Result {
        let data = &self.function.blocks[block];
        write!(out, "{block:?}")?;
        self.write_block_registers(out, data.params)?;
        write!(out, ":  # frequency {:.3}{}", data.frequency, if data.cold { ", cold" } else { "" })?;
        if let Some(label) = data.label {
            write!(out, ", label {}", self.name(label))?;
        }
        if let Some(handler) = data.handler {
            write!(out, ", {:?}", self.function.handlers[handler as usize])?;
        }
        for inst in self.function.insts_of(block) {
            write!(out, "\n    {}", instruction(inst, &|out, base| self.spell(out, base)))?;
            if inst.op == Op::Assembly {
                let text =
                    self.function.statement_text(Global(0), inst, &|out, base| self.spell(out, base)).to_string();
                write!(out, " {text:?}")?;
            } else if inst.op.is_terminator() {
                for (index, successor) in self.function.successors(block).iter().enumerate() {
                    write!(out, "{} {successor:?}", if index == 0 { " ->" } else { "," })?;
                }
                self.write_block_registers(out, data.arguments)?;
            }
            if !self.is_allocated() {
                self.write_constraints(out, inst)?;
            }
        }
        writeln!(out)
    }

    fn write_block_registers(&self, out: &mut Formatter, span: Span) -> fmt::Result {
        if self.is_allocated() || span.range().is_empty() {
            return Ok(());
        }
        write!(out, " {:?}", &self.function.block_regs[span.range()])
    }

    /// The operands that AT&T syntax leaves out, as copies into and out of their registers.
    fn write_constraints(&self, out: &mut Formatter, inst: &Inst) -> fmt::Result {
        let mut separator = "  # ";
        let mut copy = |to: Reg, from: Reg| write!(out, "{}{to:?} = {from:?}", std::mem::replace(&mut separator, ", "));
        for (index, operand) in inst.op.row().operands().iter().enumerate() {
            match operand.place {
                Place::Tied => copy(inst.regs[index - 1], inst.regs[index])?,
                Place::Implied(physical) if operand.defines_register() => copy(inst.regs[index], physical)?,
                Place::Implied(physical) => copy(physical, inst.regs[index])?,
                _ => {}
            }
        }
        if inst.op.has_site() {
            let site = &self.function.sites[inst.immediate as usize];
            for binding in &self.function.bindings[site.uses.range()] {
                copy(binding.physical, binding.value)?;
            }
            for binding in &self.function.bindings[site.defs.range()] {
                copy(binding.value, binding.physical)?;
            }
        }
        Ok(())
    }
}
