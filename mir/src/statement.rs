//! A statement of inline assembly whose operands have been given their kinds.

use std::fmt::{self, Display};

use hardie_ir::Global;

use crate::print::{Speller, write_address};
use crate::{Address, Base, Function, Inst, Op, Reference, Reg};

/// What an [`Op::Assembly`] stands for. Its registers are the bindings of its site. Where one of those has no physical
/// register, allocation chooses any and writes it there.
#[derive(Clone, Debug, Default)]
pub struct Statement {
    /// The immediate of its instruction.
    pub site: i64,
    /// Its text.
    pub fragments: Vec<Fragment>,
    /// Whether that is in Intel's syntax.
    pub intel: bool,
    /// One bit for each definition that is written before all uses are read.
    pub early: u64,
    /// The positions of a definition and a use that are to be given one register.
    pub tied: Option<(usize, usize)>,
}

/// A part of the text of a [`Statement`]. A register is a position among the bindings of its site, the uses first.
#[derive(Clone, Debug)]
pub enum Fragment {
    /// Itself.
    Text(String),
    /// The name, without `%`, of this many bytes of a register.
    Register(usize, u8),
    /// An address without an index. A register, if there is one, stands for its base.
    Memory(Address, Option<usize>),
    /// The name of a global.
    Symbol(Global),
    /// A number that no other statement of the module has.
    Unique,
}

impl Function {
    /// The position in [`Function::statements`] of what `inst` stands for.
    pub fn statement_index(&self, inst: &Inst) -> usize {
        debug_assert_eq!(inst.op, Op::Assembly);
        self.statements.partition_point(|statement| statement.site < inst.immediate)
    }

    /// The text that `inst` stands for, in the function `global`.
    pub fn statement_text<'a>(&'a self, global: Global, inst: &Inst, spell: Speller<'a>) -> impl Display + 'a {
        let index = self.statement_index(inst);
        let statement = &self.statements[index];
        let bindings = &self.bindings[self.sites[statement.site as usize].uses.start as usize..];
        fmt::from_fn(move |out| {
            statement.fragments.iter().try_for_each(|fragment| match *fragment {
                Fragment::Text(ref text) => out.write_str(text),
                Fragment::Register(position, bytes) => match bindings[position].physical {
                    Reg::NONE => write!(out, "({:?})", bindings[position].value),
                    physical => out.write_str(physical.name(bytes)),
                },
                Fragment::Memory(mut address, position) => {
                    if let Some(binding) = position.map(|position| bindings[position]) {
                        address.base =
                            Base::Reg(if binding.physical == Reg::NONE { binding.value } else { binding.physical });
                    }
                    if statement.intel {
                        write_intel_address(out, address, spell)
                    } else {
                        write_address(out, &address, spell)
                    }
                }
                Fragment::Symbol(global) => spell(out, Base::Global(global, Reference::Got)),
                Fragment::Unique => write!(out, "{}{:08}", index + 1, global.0),
            })
        })
    }
}

fn write_intel_address(out: &mut fmt::Formatter, address: Address, spell: Speller) -> fmt::Result {
    out.write_str("[")?;
    match address.base {
        Base::Reg(base) if base.is_physical() => out.write_str(base.name(8))?,
        Base::Reg(base) => write!(out, "{base:?}")?,
        base => {
            out.write_str(if matches!(base, Base::Global(..)) { "rip + " } else { "" })?;
            spell(out, base)?;
        }
    }
    write!(out, "{:+}]", address.displacement)
}
