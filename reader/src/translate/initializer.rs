//! Turns a constant into the bytes and relocations of a variable.

use std::sync::atomic::{AtomicU64, Ordering};

use hardie_ir::{Context, DataRelocation, Error, Global, Initializer, Opcode, Type};

use super::constant::constant_offset;
use super::{Constant, Form, Operator};
use crate::Result;
use crate::limits::{self, Limit};

/// Counts the bytes that all initializers of a module take, or all constants of a body.
pub struct DataBudget {
    limit: Limit,
    spent: AtomicU64,
}

impl DataBudget {
    pub fn new(input_size: usize) -> Self {
        Self { limit: limits::initialized_bytes(input_size), spent: AtomicU64::new(0) }
    }
}

/// One job's draw on a budget, which it takes in large steps. The first is free.
pub struct Allowance<'a> {
    budget: &'a DataBudget,
    left: u64,
}

impl<'a> Allowance<'a> {
    const STEP: u64 = 1 << 12;

    pub fn new(budget: &'a DataBudget) -> Self {
        Self { budget, left: Self::STEP }
    }

    pub fn spend(&mut self, bytes: u64) -> Result<()> {
        if bytes > self.left {
            let (limit, drawn) = (self.budget.limit, bytes - self.left + Self::STEP);
            limit.check(drawn)?;
            limit.check(self.budget.spent.fetch_add(drawn, Ordering::Relaxed) + drawn)?;
            self.left += drawn;
        }
        self.left -= bytes;
        Ok(())
    }
}

/// The contents of a variable that holds `constant`, whose size must be within the limit.
pub fn lay_out(context: &Context, constant: &Constant, budget: &DataBudget) -> Result<Initializer> {
    let mut writer = Writer { context, allowance: Allowance::new(budget), result: Initializer::default() };
    let size = stored_size(context, constant);
    writer.allowance.spend(size)?;
    writer.result.bytes = vec![0; size as usize];
    writer.write(constant, 0)?;
    let bytes = &mut writer.result.bytes;
    bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1));
    Ok(writer.result)
}

/// A bound on the bytes before the zeros that `constant` ends in.
fn stored_size(context: &Context, constant: &Constant) -> u64 {
    match &constant.form {
        Form::Zero | Form::Undef | Form::Poison | Form::Bits(0) | Form::Address(..) => 0,
        Form::Splat(lane) if stored_size(context, lane) == 0 => 0,
        Form::Data(bytes) => bytes.len() as u64,
        Form::Elements(elements) if !constant.ty.is_vector() => {
            let mut sizes = elements.iter().map(|element| stored_size(context, element)).enumerate();
            let last = sizes.rfind(|&(_, size)| size > 0);
            last.map_or(0, |(index, size)| context.field_offset(constant.ty, index as u32) + size)
        }
        _ => constant.ty.bits().div_ceil(8).into(),
    }
}

struct Writer<'a> {
    context: &'a Context,
    allowance: Allowance<'a>,
    result: Initializer,
}

impl Writer<'_> {
    fn write(&mut self, constant: &Constant, offset: u64) -> Result<()> {
        let ty = constant.ty;
        match &constant.form {
            Form::Zero | Form::Undef | Form::Poison | Form::Bits(0) => Ok(()),
            Form::Bits(bits) => self.put(offset, &bits.to_le_bytes()[..8 - bits.leading_zeros() as usize / 8]),
            Form::Wide(words) => {
                let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
                self.put(offset, &bytes[..ty.bits().div_ceil(8) as usize])
            }
            Form::Data(bytes) => self.put(offset, bytes),
            Form::Splat(lane) if matches!(lane.form, Form::Bits(0) | Form::Undef | Form::Poison) => Ok(()),
            Form::Splat(lane) => self.write_lanes(std::iter::repeat_n(&**lane, ty.lanes() as usize), ty, offset),
            Form::Elements(lanes) if ty.is_vector() => self.write_lanes(lanes.iter(), ty, offset),
            Form::Elements(elements) => (0..)
                .zip(elements)
                .try_for_each(|(index, element)| self.write(element, offset + self.context.field_offset(ty, index))),
            Form::Address(..) | Form::Operation(..) => self.relocate(constant, offset),
        }
    }

    fn write_lanes<'c>(&mut self, lanes: impl Iterator<Item = &'c Constant>, ty: Type, offset: u64) -> Result<()> {
        match ty.element().bits() {
            bits if bits.is_multiple_of(8) => {
                (0..).zip(lanes).try_for_each(|(index, lane)| self.write(lane, offset + index * u64::from(bits / 8)))
            }
            _ => self.put(offset, &pack_bits(lanes, ty)?),
        }
    }

    fn put(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        if !bytes.is_empty() {
            self.result.bytes[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        }
        Ok(())
    }

    fn relocate(&mut self, constant: &Constant, offset: u64) -> Result<()> {
        let (ty, size) = (constant.ty, constant.ty.bits() / 8);
        match Sum::of(self.context, constant) {
            Some(Sum { plus: None, minus: None, addend }) => self.write(&Constant::bits(ty, addend as u64), offset),
            Some(Sum { plus: Some(target), minus, addend }) if matches!(ty.bits(), 8 | 16 | 32 | 64) => {
                self.allowance.spend(size_of::<DataRelocation>() as u64)?;
                self.result.relocations.push(DataRelocation { offset, size: size as u8, target, minus, addend });
                Ok(())
            }
            _ => Err(Error::unsupported("an initializer that is neither an address nor a difference of two")),
        }
    }
}

/// The bytes of a vector whose lanes do not start at whole bytes.
fn pack_bits<'c>(lanes: impl Iterator<Item = &'c Constant>, ty: Type) -> Result<Vec<u8>> {
    let (mut bytes, width) = (vec![0; ty.bits().div_ceil(8) as usize], ty.element().bits() as usize);
    for (index, lane) in lanes.enumerate() {
        let words = match &lane.form {
            Form::Bits(bits) => std::slice::from_ref(bits),
            Form::Wide(words) => words,
            Form::Undef | Form::Poison => &[],
            _ => return Err(Error::unsupported("an address in a lane that is not whole bytes")),
        };
        for bit in (0..width.min(64 * words.len())).filter(|bit| words[bit / 64] >> (bit % 64) & 1 != 0) {
            let position = index * width + bit;
            bytes[position / 8] |= 1 << (position % 8);
        }
    }
    Ok(bytes)
}

/// `plus - minus + addend`, truncated to the type of the constant that it stands for.
#[derive(Clone, Copy)]
pub struct Sum {
    pub plus: Option<Global>,
    pub minus: Option<Global>,
    pub addend: i64,
}

impl Sum {
    /// `None` for what a linker cannot compute.
    pub fn of(context: &Context, constant: &Constant) -> Option<Sum> {
        let number = |addend| Sum { plus: None, minus: None, addend };
        let ty = constant.ty;
        if !ty.is_scalar() || ty.bits() > 64 {
            return None;
        }
        match &constant.form {
            &Form::Bits(bits) => Some(number(constant.as_signed().unwrap_or(bits as i64))),
            &Form::Address(global, offset) => Some(Sum { plus: Some(global), ..number(offset) }),
            Form::Operation(operator, operands) => {
                let first = Sum::of(context, &operands[0])?;
                match *operator {
                    Operator::Cast(Opcode::Trunc | Opcode::PtrToInt | Opcode::IntToPtr | Opcode::Bitcast) => {
                        (ty.bits() <= operands[0].ty.bits()).then_some(first)
                    }
                    Operator::Binary(Opcode::Add) => first.add(Sum::of(context, &operands[1])?),
                    Operator::Binary(Opcode::Sub) => {
                        let Sum { plus, minus, addend } = Sum::of(context, &operands[1])?;
                        first.add(Sum { plus: minus, minus: plus, addend: addend.wrapping_neg() })
                    }
                    Operator::Address(source) => {
                        first.add(number(constant_offset(context, source, &operands[1..]).ok()??))
                    }
                    _ => None,
                }
            }
            _ => None,
        }
    }

    fn add(self, other: Sum) -> Option<Sum> {
        let either = |left: Option<Global>, right| left.zip(right).is_none().then_some(left.or(right));
        let (plus, minus) = (either(self.plus, other.plus)?, either(self.minus, other.minus)?);
        let addend = self.addend.wrapping_add(other.addend);
        Some(if plus == minus { Sum { plus: None, minus: None, addend } } else { Sum { plus, minus, addend } })
    }
}
