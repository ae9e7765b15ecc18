//! Puts the operands of inline assembly into its text, as their modifiers ask.

use hardie_ir::assembly::Piece;
use hardie_ir::{Error, Type};
use hardie_mir::{Address, Base, Class, Fragment, Reg};

use super::constraint::Known;

/// An operand as the text sees it. A register is a position among the statement's bindings.
#[derive(Clone, Copy)]
pub enum Printed {
    Register(usize, Class, Reg),
    Memory(Address, Option<usize>),
    Immediate(Known),
    Stack(u8),
    Nothing,
}

pub fn expand(pieces: &[Piece], operands: &[Printed], types: &[Type], intel: bool) -> Result<Vec<Fragment>, Error> {
    let mut writer = Writer { fragments: Vec::new(), intel };
    for &piece in pieces {
        match piece {
            Piece::Text(text) => writer.text(text),
            Piece::Unique => writer.fragments.push(Fragment::Unique),
            Piece::Operand(position, modifier) => {
                writer.operand(operands[position], types[position], modifier).ok_or_else(|| {
                    Error::new(format!("`${{{position}:{modifier}}}` in inline assembly does not suit its operand"))
                })?;
            }
        }
    }
    Ok(writer.fragments)
}

struct Writer {
    fragments: Vec<Fragment>,
    intel: bool,
}

impl Writer {
    fn text(&mut self, text: &str) {
        match self.fragments.last_mut() {
            Some(Fragment::Text(last)) => last.push_str(text),
            _ => self.fragments.push(Fragment::Text(text.into())),
        }
    }

    /// Writes what suits the dialect.
    fn either(&mut self, in_att: &str, in_intel: &str) {
        self.text(if self.intel { in_intel } else { in_att });
    }

    fn operand(&mut self, operand: Printed, ty: Type, modifier: &str) -> Option<()> {
        let is_size = matches!(modifier, "" | "b" | "h" | "w" | "k" | "q" | "x" | "t" | "V");
        match (operand, modifier) {
            (Printed::Register(position, Class::Int, _), "a") => {
                self.fragments.push(Fragment::Memory(Address::NONE, Some(position)));
            }
            (Printed::Register(..) | Printed::Memory(..), "A") => {
                self.either("*", "");
                self.operand(operand, ty, "q")?;
            }
            (Printed::Register(_, Class::Int, physical), "h") => {
                self.either("%", "");
                self.text(["ah", "ch", "dh", "bh"].get(usize::from(physical.number()))?);
            }
            (Printed::Register(position, class, _), _) => {
                self.either(if modifier == "V" { "" } else { "%" }, "");
                self.fragments.push(Fragment::Register(position, register_bytes(class, ty, modifier)?));
            }
            (Printed::Memory(address, base), "H") => self.fragments.push(Fragment::Memory(address.plus(8), base)),
            (Printed::Memory(Address { base: Base::Global(global, _), displacement, .. }, _), "P") => {
                self.constant(Known { symbol: Some(global), number: displacement.into() });
            }
            (Printed::Memory(address, base), _) if is_size || matches!(modifier, "a" | "P") => {
                self.fragments.push(Fragment::Memory(address, base));
            }
            (Printed::Immediate(known @ Known { symbol: Some(_), .. }), "a") => {
                self.either("", "[rip + ");
                self.constant(known);
                self.either("(%rip)", "]");
            }
            (Printed::Immediate(known), "c" | "a" | "P" | "p" | "l") => self.constant(known),
            (Printed::Immediate(Known { symbol: None, number }), "n") => self.text(&number.wrapping_neg().to_string()),
            (Printed::Immediate(known), _) if is_size => {
                self.either("$", if known.symbol.is_some() { "offset " } else { "" });
                self.constant(known);
            }
            (Printed::Stack(depth), "") => {
                self.either("%", "");
                self.text(&format!("st({depth})"));
            }
            _ => return None,
        }
        Some(())
    }

    fn constant(&mut self, Known { symbol, number }: Known) {
        self.fragments.extend(symbol.map(Fragment::Symbol));
        match (symbol, number) {
            (Some(_), 0) => {}
            (Some(_), _) => self.text(&format!("{number:+}")),
            (None, _) => self.text(&number.to_string()),
        }
    }
}

fn register_bytes(class: Class, ty: Type, modifier: &str) -> Option<u8> {
    let own = ty.bits().div_ceil(8).next_power_of_two() as u8;
    Some(match (class, modifier) {
        (Class::Int, "" | "P") => own,
        (Class::Int, "b") => 1,
        (Class::Int, "w") => 2,
        (Class::Int, "k") => 4,
        (Class::Int, "q" | "V") => 8,
        (Class::Vector, "" | "V") => own.max(16),
        (Class::Vector, "x") => 16,
        (Class::Vector, "t") => 32,
        _ => return None,
    })
}
