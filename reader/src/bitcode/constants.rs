//! The tables of constants. Reading a block only notes where each is, unless it is a plain number.

use hardie_ir::assembly::Assembly;
use hardie_ir::{Context, Error, Global, IntPredicate, Opcode, Type};

use super::Scope;
use super::stream::{Block, Extent, Fields, Item, Record, Stream, damaged, signed, too_short};
use super::types::Types;
use crate::translate::assembly::{assembly_text, refuse_unwinding};
use crate::translate::symbol::Symbol;
use crate::translate::{Allowance, Constant, Form, Operator, data_width, refuse_expression, refuse_instruction};
use crate::{Result, limits};

const SET_TYPE: u64 = 1;
const NULL: u64 = 2;
const UNDEF: u64 = 3;
const INTEGER: u64 = 4;
const WIDE_INTEGER: u64 = 5;
const FLOAT: u64 = 6;
const AGGREGATE: u64 = 7;
const STRING: u64 = 8;
const C_STRING: u64 = 9;
const BINARY: u64 = 10;
const CAST: u64 = 11;
const OLD_ADDRESS: u64 = 12;
const SELECT: u64 = 13;
const EXTRACT_ELEMENT: u64 = 14;
const INSERT_ELEMENT: u64 = 15;
const SHUFFLE: u64 = 16;
const COMPARE: u64 = 17;
const TYPED_SHUFFLE: u64 = 19;
const OLD_INBOUNDS_ADDRESS: u64 = 20;
const BLOCK_ADDRESS: u64 = 21;
const DATA: u64 = 22;
const OLD_RANGED_ADDRESS: u64 = 24;
const POISON: u64 = 26;
const NO_CFI: u64 = 29;
const ASSEMBLY: u64 = 30;
const RANGED_ADDRESS: u64 = 31;
const ADDRESS: u64 = 32;

/// A value that is no parameter or instruction.
#[derive(Clone, Copy)]
pub enum Slot {
    Symbol(Symbol),
    /// An integer or a pointer, sign-extended.
    Number(Type, i64),
    /// The id of its type, and where its record is.
    Record(u32, usize),
}

/// The values with the ids from `first` on.
#[derive(Default)]
pub struct Constants {
    pub first: u32,
    pub slots: Vec<Slot>,
    block: Block,
}

/// The id of a function, and the position of a block in it.
pub type BlockAddress = (u64, u64);

impl Constants {
    /// Appends the constants of a block.
    pub fn read(&mut self, stream: &Stream, extent: Extent, types: &Types, record: &mut Record) -> Result<()> {
        let (mut id, mut ty) = (u32::MAX, Type::VOID);
        self.block = extent.enter();
        loop {
            let Item::Record(at) = self.block.skim(stream, record)? else { return Ok(()) };
            match (record.code, &*record.operands) {
                (SET_TYPE, &[new]) => (id, ty) = (new as u32, types.value(new).unwrap_or(Type::VOID)),
                (INTEGER, &[number]) if ty.is_int() => self.slots.push(Slot::Number(ty, signed(number))),
                (NULL, _) if ty.is_int() || ty == Type::PTR => self.slots.push(Slot::Number(ty, 0)),
                _ => self.slots.push(Slot::Record(id, at)),
            }
        }
    }

    /// The inline assembly whose record is at `at`, unless that is another constant's.
    pub fn assembly(&self, stream: &Stream, at: usize) -> Result<Option<Assembly>> {
        let mut record = Record::default();
        self.block.record_at(stream, at, &mut record)?;
        if record.code != ASSEMBLY {
            return Ok(None);
        }
        let mut fields = record.fields();
        let [_, traits] = fields.take_array()?;
        let [has_side_effects, uses_stack, intel, unwinds] = [0, 1, 2, 3].map(|bit| traits >> bit & 1 != 0);
        let mut text = || -> Result<String> {
            let length = fields.take()?;
            let bytes = (0..length).map(|_| fields.take().map(|byte| byte as u8)).collect::<Result<Vec<_>>>()?;
            Ok(assembly_text(&bytes))
        };
        let assembly = Assembly { template: text()?, constraints: text()?, has_side_effects, uses_stack, intel };
        if unwinds { Err(refuse_unwinding()) } else { Ok(Some(assembly)) }
    }

    #[inline]
    pub fn get(&self, id: u32) -> Option<&Slot> {
        self.slots.get(id.wrapping_sub(self.first) as usize)
    }
}

/// Adds each `blockaddress` in a block of constants to `found`.
pub fn find_block_addresses(
    stream: &Stream,
    extent: Extent,
    record: &mut Record,
    found: &mut Vec<BlockAddress>,
) -> Result<()> {
    let mut block = extent.enter();
    while let Item::Record(_) = block.skim(stream, record)? {
        if let (BLOCK_ADDRESS, &[_, function, position]) = (record.code, &*record.operands) {
            found.push((function, position));
        }
    }
    Ok(())
}

pub fn cast_opcode(code: u64) -> Result<Opcode> {
    use Opcode::*;
    const CASTS: [Opcode; 12] =
        [Trunc, ZExt, SExt, FpToUi, FpToSi, UiToFp, SiToFp, FpTrunc, FpExt, PtrToInt, IntToPtr, Bitcast];
    match code {
        12 => Err(refuse_instruction("addrspacecast")),
        13 => Ok(PtrToInt),
        _ => CASTS.get(code as usize).copied().ok_or_else(|| damaged("a cast is unknown")),
    }
}

/// The operation that `code` stands for on operands of type `ty`.
#[inline]
pub fn binary_opcode(code: u64, ty: Type) -> Result<Opcode> {
    use Opcode::*;
    const ON_INTEGERS: [Opcode; 13] = [Add, Sub, Mul, UDiv, SDiv, URem, SRem, Shl, LShr, AShr, And, Or, Xor];
    let opcode = ON_INTEGERS.get(code as usize).ok_or_else(|| damaged("an operation is unknown"))?;
    Ok(match *opcode {
        opcode if !ty.element().is_float() => opcode,
        Add => FAdd,
        Sub => FSub,
        Mul => FMul,
        SDiv => FDiv,
        SRem => FRem,
        opcode => opcode,
    })
}

#[inline]
pub fn int_predicate(code: u64) -> Option<IntPredicate> {
    IntPredicate::ALL.get(code.wrapping_sub(32) as usize).copied()
}

/// Builds whole constants from the tables.
pub struct Decoder<'d> {
    pub scope: &'d Scope<'d>,
    pub context: &'d Context,
    /// Those of the function, if there is one.
    pub own: &'d Constants,
    /// Records may share their parts, which constants cannot.
    pub allowance: Allowance<'d>,
}

impl Decoder<'_> {
    pub fn constant(&mut self, id: u64) -> Result<Constant> {
        self.nested(id, 0)
    }

    fn nested(&mut self, id: u64, depth: u64) -> Result<Constant> {
        limits::NESTING.check(depth)?;
        let id = u32::try_from(id).unwrap_or(u32::MAX);
        let table = if self.own.get(id).is_some() { self.own } else { &self.scope.constants };
        match *table.get(id).ok_or_else(|| damaged("a constant is missing"))? {
            Slot::Symbol(symbol) => symbol.global().map(Constant::address),
            Slot::Number(ty, number) => self.allowance.spend(ty.bits().into()).map(|()| Constant::int(ty, number)),
            Slot::Record(ty, at) => {
                let mut record = Record::default();
                table.block.record_at(&self.scope.stream, at, &mut record)?;
                let weight = if matches!(record.code, STRING | C_STRING | DATA) { 4 } else { size_of::<Constant>() };
                self.allowance.spend((weight * (record.operands.len() + 1)) as u64)?;
                self.decode(self.scope.types.sized(ty.into())?, &record, depth + 1)
            }
        }
    }

    fn all(&mut self, ids: impl IntoIterator<Item = u64>, depth: u64) -> Result<Vec<Constant>> {
        ids.into_iter().map(|id| self.nested(id, depth)).collect()
    }

    fn decode(&mut self, ty: Type, record: &Record, depth: u64) -> Result<Constant> {
        let (context, operands) = (self.context, &*record.operands);
        match (record.code, operands) {
            (NULL, _) => Ok(Constant::zero(ty)),
            (UNDEF, _) => Ok(Constant { ty, form: Form::Undef }),
            (POISON, _) => Ok(Constant { ty, form: Form::Poison }),
            (INTEGER | WIDE_INTEGER | FLOAT, _) => {
                self.allowance.spend(ty.element().bits().into())?;
                let lane = number(record.code, ty.element(), operands)?;
                if ty.is_vector() { lane.splat(context, ty) } else { Ok(lane) }
            }
            (AGGREGATE, _) => Constant::elements(context, ty, self.all(operands.iter().copied(), depth)?),
            (STRING | C_STRING | DATA, _) => {
                let width = data_width(context, ty).unwrap_or(1);
                let mut bytes = match width {
                    1 => record.text(0),
                    _ => operands.iter().flat_map(|number| number.to_le_bytes().into_iter().take(width)).collect(),
                };
                bytes.extend((record.code == C_STRING).then_some(0));
                Constant::data(context, ty, width, bytes)
            }
            (BLOCK_ADDRESS, &[_, function, position]) => self.scope.label((function, position)).map(Constant::address),
            (NO_CFI, &[_, global]) => {
                context.note_no_cfi();
                self.nested(global, depth)
            }
            _ => {
                let (operator, ids) = self.expression(record.code, ty, record.fields())?;
                Constant::operation(context, operator, ty, self.all(ids, depth)?)
            }
        }
    }

    /// The operator of an expression, and the ids of its operands.
    fn expression(&self, code: u64, ty: Type, mut fields: Fields) -> Result<(Operator, Vec<u64>)> {
        Ok(match (code, fields.0) {
            (BINARY, &[operation, left, right, ..]) => {
                (Operator::Binary(binary_opcode(operation, ty)?), vec![left, right])
            }
            (CAST, &[cast, _, operand, ..]) => (Operator::Cast(cast_opcode(cast)?), vec![operand]),
            (SELECT, ids) => (Operator::Select, ids.into()),
            (EXTRACT_ELEMENT, &[_, vector, _, index]) => (Operator::ExtractElement, vec![vector, index]),
            (INSERT_ELEMENT, &[vector, lane, _, index]) => (Operator::InsertElement, vec![vector, lane, index]),
            (SHUFFLE, ids) | (TYPED_SHUFFLE, [_, ids @ ..]) => (Operator::Shuffle, ids.into()),
            (COMPARE, &[_, left, right, predicate]) => (
                Operator::Compare(int_predicate(predicate).ok_or_else(|| refuse_expression(b"fcmp"))?),
                vec![left, right],
            ),
            (OLD_ADDRESS | OLD_INBOUNDS_ADDRESS | OLD_RANGED_ADDRESS | RANGED_ADDRESS | ADDRESS, _) => {
                let source = self.scope.types.sized(fields.take()?)?;
                fields.skip(u64::from(code >= OLD_RANGED_ADDRESS))?;
                if code == RANGED_ADDRESS {
                    fields.take().and_then(|width| fields.skip_range(width))?;
                }
                // Each operand follows its type.
                (Operator::Address(source), fields.0.iter().skip(1).step_by(2).copied().collect())
            }
            (18 | 23 | 28 | ASSEMBLY, _) => return Err(damaged("inline assembly is no callee, or is too old")),
            (25, _) => return Err(refuse_expression(b"fneg")),
            (27, _) => return Err(refuse_expression(b"dso_local_equivalent")),
            (33 | 34, _) => return Err(refuse_expression(b"ptrauth")),
            (..35, _) => return Err(too_short()),
            _ => return Err(Error::unsupported(format_args!("the constant with code {code}"))),
        })
    }
}

fn number(code: u64, ty: Type, operands: &[u64]) -> Result<Constant> {
    Ok(match (code, operands) {
        (INTEGER, &[number]) if ty.is_int() => Constant::int(ty, signed(number)),
        (WIDE_INTEGER, _) if ty.is_int() => {
            Constant::words(ty, operands.iter().map(|&word| signed(word) as u64).collect())
        }
        (FLOAT, &[high, low]) if ty == Type::F80 => Constant::words(ty, vec![high << 16 | low & 0xffff, high >> 48]),
        (FLOAT, _) if ty.is_float() => Constant::words(ty, operands.into()),
        _ => return Err(damaged("a number does not fit its type")),
    })
}

impl Scope<'_> {
    /// The label that stands for a `blockaddress`.
    fn label(&self, address: BlockAddress) -> Result<Global> {
        let index =
            self.block_addresses.binary_search(&address).map_err(|_| damaged("a `blockaddress` is out of place"))?;
        Ok(Global((self.first_label + index) as u32))
    }
}
