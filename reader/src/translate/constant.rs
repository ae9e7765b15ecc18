//! Constants apart from any function, and how they become operands.

use hardie_ir::{Context, Error, Flags, Global, IntPredicate, Node, Opcode, Type, Value, mask, sign_extend};

use super::address::{Path, Step, Subscript};
use super::body::RECENT_INTS;
use super::instructions::check_cast;
use super::{Body, describe, mismatch, require};
use crate::{Result, limits};

/// A constant whose form fits its type.
#[derive(Clone, Debug)]
pub struct Constant {
    pub ty: Type,
    pub form: Form,
}

#[derive(Clone, Debug)]
pub enum Form {
    /// A scalar, zero-extended.
    Bits(u64),
    /// A scalar of more than 64 bits, least significant word first.
    Wide(Box<[u64]>),
    Zero,
    Undef,
    Poison,
    Address(Global, i64),
    /// An array or vector of scalars of 1, 2, 4 or 8 bytes, as it lies in memory.
    Data(Box<[u8]>),
    Elements(Box<[Constant]>),
    Splat(Box<Constant>),
    /// An expression that does not fold.
    Operation(Operator, Box<[Constant]>),
}

/// What a constant expression computes.
#[derive(Clone, Copy, Debug)]
pub enum Operator {
    Cast(Opcode),
    Binary(Opcode),
    Compare(IntPredicate),
    Select,
    /// `getelementptr` on this type.
    Address(Type),
    ExtractElement,
    InsertElement,
    Shuffle,
}

impl Constant {
    /// The scalar with these bits, truncated or zero-extended.
    #[inline]
    pub fn bits(ty: Type, bits: u64) -> Self {
        Self { ty, form: Form::Bits(bits & mask(ty.bits().min(64))) }
    }

    /// The scalar with these words, truncated or zero-extended.
    pub fn words(ty: Type, mut words: Vec<u64>) -> Self {
        words.resize(ty.bits().div_ceil(64) as usize, 0);
        words[(ty.bits() as usize - 1) / 64] &= mask((ty.bits() - 1) % 64 + 1);
        Self { ty, form: if let [bits] = *words { Form::Bits(bits) } else { Form::Wide(words.into()) } }
    }

    /// The integer `number`, truncated or sign-extended.
    #[inline]
    pub fn int(ty: Type, number: i64) -> Self {
        if ty.bits() <= 64 {
            return Self::bits(ty, number as u64);
        }
        let mut words = vec![(number >> 63) as u64; ty.bits().div_ceil(64) as usize];
        words[0] = number as u64;
        Self::words(ty, words)
    }

    pub fn zero(ty: Type) -> Self {
        Self { ty, form: if ty.is_scalar() { Form::Bits(0) } else { Form::Zero } }
    }

    pub fn address(global: Global) -> Self {
        Self { ty: Type::PTR, form: Form::Address(global, 0) }
    }

    /// `self` in every lane of `ty`.
    pub fn splat(self, context: &Context, ty: Type) -> Result<Self> {
        require(ty.is_vector(), "only a vector can be a `splat`")?;
        if self.ty != ty.element() {
            return Err(mismatch(context, "the lane", self.ty, ty.element()));
        }
        Ok(Self { ty, form: Form::Splat(self.into()) })
    }

    /// The vector or aggregate of `elements`.
    pub fn elements(context: &Context, ty: Type, elements: Vec<Constant>) -> Result<Self> {
        check_length(context, ty, elements.len())?;
        for (index, element) in elements.iter().enumerate() {
            let expected = element_type(context, ty, index as u32);
            if element.ty != expected {
                return Err(mismatch(context, &format!("element {index}"), element.ty, expected));
            }
        }
        Ok(Self { ty, form: Form::Elements(elements.into()) })
    }

    /// The array or vector whose elements of `width` bytes each lie in `bytes`.
    pub fn data(context: &Context, ty: Type, width: usize, bytes: Vec<u8>) -> Result<Self> {
        require(data_width(context, ty) == Some(width), "the data does not fit its type")?;
        check_length(context, ty, bytes.len() / width)?;
        Ok(Self { ty, form: Form::Data(bytes.into()) })
    }

    /// A constant expression of type `ty`. Its operands are checked as far as folding needs, and the rest when it is used.
    pub fn operation(context: &Context, operator: Operator, ty: Type, operands: Vec<Constant>) -> Result<Self> {
        match (operator, &*operands) {
            (Operator::Cast(opcode), [operand]) => {
                check_cast(context, opcode, operand.ty, ty)?;
                if operand.ty == ty {
                    return Ok(operand.clone());
                }
            }
            // An expression may be computed earlier than where it is used.
            (Operator::Binary(opcode), [_, divisor])
                if !opcode.is_speculatable() && matches!(divisor.as_signed(), None | Some(0 | -1)) =>
            {
                return Err(Error::unsupported("a constant expression whose division may trap"));
            }
            (Operator::Binary(_), [left, right]) => {
                require(left.ty == ty && right.ty == ty, "the operands of a constant expression differ in type")?;
            }
            (Operator::Address(_), [_, ..])
            | (Operator::Compare(_) | Operator::ExtractElement, [_, _])
            | (Operator::Select | Operator::InsertElement | Operator::Shuffle, [_, _, _]) => {}
            _ => return Err(Error::new("a constant expression has the wrong number of operands")),
        }
        let folded = fold(context, operator, ty, &operands)?;
        Ok(folded.unwrap_or_else(|| Self { ty, form: Form::Operation(operator, operands.into()) }))
    }

    /// The value of an integer or pointer of at most 64 bits, sign-extended.
    pub fn as_signed(&self) -> Option<i64> {
        match self.form {
            Form::Bits(bits) if self.ty.bits() <= 64 && !self.ty.is_float() => Some(sign_extend(bits, self.ty.bits())),
            _ => None,
        }
    }
}

pub fn refuse_expression(keyword: &[u8]) -> Error {
    Error::unsupported(format_args!("the constant expression `{}`", keyword.escape_ascii()))
}

fn check_length(context: &Context, ty: Type, length: usize) -> Result<()> {
    let count = if ty.is_aggregate() { context.aggregate(ty).count() } else { ty.lanes() };
    if ty.is_scalar() || length != count as usize {
        return Err(Error::new(format!("{length} elements do not make a {}", describe(context, ty))));
    }
    Ok(())
}

fn element_type(context: &Context, ty: Type, index: u32) -> Type {
    if ty.is_aggregate() { context.aggregate(ty).field(index) } else { ty.element() }
}

/// The bytes in each element of `ty`, if its constants can be [`Form::Data`].
pub fn data_width(context: &Context, ty: Type) -> Option<usize> {
    let element = match ty.is_aggregate().then(|| context.aggregate(ty)) {
        Some(hardie_ir::Aggregate::Array { element, .. }) => *element,
        None if ty.is_vector() => ty.element(),
        _ => return None,
    };
    (element.is_scalar() && matches!(element.bits(), 8 | 16 | 32 | 64)).then_some(element.bits() as usize / 8)
}

/// What `indices` add to an address, if they are all plain numbers.
pub(super) fn constant_offset(context: &Context, source: Type, indices: &[Constant]) -> Result<Option<i64>> {
    let (mut path, mut offset) = (Path::new(source), 0i64);
    for index in indices {
        match path.step(context, index.as_signed().filter(|_| index.ty.is_int())) {
            Ok(Step::Constant(bytes)) => offset = offset.wrapping_add(bytes),
            Err(error) if index.ty.is_int() => return Err(error),
            _ => return Ok(None),
        }
    }
    Ok(Some(offset))
}

fn fold(context: &Context, operator: Operator, ty: Type, operands: &[Constant]) -> Result<Option<Constant>> {
    let first = &operands[0];
    if !ty.is_scalar() || ty.is_float() || ty.bits() > 64 {
        return Ok(None);
    }
    let bits = match (operator, &first.form, first.as_signed()) {
        (Operator::Address(source), form, _) if ty == Type::PTR && first.ty == ty => {
            match (form, constant_offset(context, source, &operands[1..])?) {
                (&Form::Address(global, start), Some(offset)) => {
                    return Ok(Some(Constant { ty, form: Form::Address(global, start.wrapping_add(offset)) }));
                }
                (&Form::Bits(start), Some(offset)) => Some((start as i64).wrapping_add(offset)),
                _ => None,
            }
        }
        (Operator::Cast(Opcode::SExt), _, signed) => signed,
        (Operator::Cast(_), &Form::Bits(bits), Some(_)) => Some(bits as i64),
        (Operator::Binary(opcode), _, Some(left)) if ty.is_int() => {
            operands[1].as_signed().and_then(|right| match opcode {
                Opcode::Add => Some(left.wrapping_add(right)),
                Opcode::Sub => Some(left.wrapping_sub(right)),
                Opcode::Mul => Some(left.wrapping_mul(right)),
                Opcode::And => Some(left & right),
                Opcode::Or => Some(left | right),
                Opcode::Xor => Some(left ^ right),
                _ => None,
            })
        }
        _ => None,
    };
    Ok(bits.map(|bits| Constant::bits(ty, bits as u64)))
}

impl Body<'_> {
    /// The integer or pointer `number`, truncated or sign-extended.
    #[inline]
    pub fn int(&mut self, ty: Type, number: i64) -> Value {
        let recent = &mut self.tables.recent_ints[(number as usize ^ ty.bits() as usize) % RECENT_INTS];
        if recent.0 != ty || recent.1 != number {
            *recent = (ty, number, self.function.int(ty, number));
        }
        recent.2
    }

    /// The address of `global`; for a thread-local one, in this thread.
    #[inline]
    pub fn global(&mut self, global: Global, offset: i64) -> Value {
        if self.module.globals[global].tls.is_none() {
            return self.function.global(global, offset);
        }
        let symbol = self.function.global(global, 0);
        let address = self.push(Node::new(Opcode::ThreadLocal, &[symbol]), Type::PTR);
        self.build().offset(address, offset)
    }

    /// `constant` as an operand. What is no constant in the IR is computed here.
    pub fn constant(&mut self, constant: &Constant) -> Result<Value> {
        let ty = constant.ty;
        Ok(match &constant.form {
            &Form::Bits(bits) => self.function.constant(ty, bits),
            Form::Wide(words) => self.function.wide_constant(ty, words),
            Form::Zero => self.function.zero(ty),
            Form::Undef => self.function.undef(ty),
            Form::Poison => self.function.poison(ty),
            &Form::Address(global, offset) => self.global(global, offset),
            Form::Data(bytes) => {
                let element = element_type(self.context(), ty, 0);
                let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
                let numbers = bytes.chunks(element.bits() as usize / 8).map(number);
                let elements: Vec<Value> = numbers.map(|bits| self.function.constant(element, bits)).collect();
                self.function.compound(ty, &elements)
            }
            Form::Elements(elements) => {
                let elements = self.constants(elements)?;
                self.compound(ty, &elements)
            }
            Form::Splat(lane) => {
                let lane = self.constant(lane)?;
                if self.function.opcode(lane).is_constant() {
                    self.function.splat(ty, lane)
                } else {
                    self.broadcast(lane, ty)
                }
            }
            Form::Operation(operator, operands) => {
                let operands = self.constants(operands)?;
                let value = self.compute(*operator, ty, &operands)?;
                self.expect_type("the constant expression", value, ty)?;
                value
            }
        })
    }

    fn constants(&mut self, constants: &[Constant]) -> Result<Vec<Value>> {
        limits::VALUES.check(self.function.value_count() as u64)?;
        constants.iter().map(|constant| self.constant(constant)).collect()
    }

    fn compound(&mut self, ty: Type, elements: &[Value]) -> Value {
        let (mut known, mut computed) = (elements.to_vec(), Vec::new());
        for (index, element) in known.iter_mut().enumerate() {
            if !self.function.opcode(*element).is_constant() {
                computed.push(index);
                *element = self.function.poison(self.ty(*element));
            }
        }
        let whole = self.function.compound(ty, &known);
        computed.into_iter().fold(whole, |whole, index| match ty.is_vector() {
            true => self.insert_lane(whole, elements[index], index as u32),
            false => self.push(Node::insert_value(whole, elements[index], index as u32), ty),
        })
    }

    fn compute(&mut self, operator: Operator, ty: Type, operands: &[Value]) -> Result<Value> {
        let (first, none) = (operands[0], Flags::empty());
        match operator {
            Operator::Cast(opcode) => self.cast(opcode, first, ty, none),
            Operator::Binary(opcode) => Ok(self.apply(opcode, operands, none)),
            Operator::Compare(predicate) => Ok(self.build().icmp(predicate, first, operands[1])),
            Operator::Select => Ok(self.select([first, operands[1], operands[2]], none)),
            Operator::Address(source) => {
                let indices: Vec<_> = operands[1..].iter().copied().map(Subscript::Value).collect();
                self.address(source, first, &indices, none)
            }
            Operator::ExtractElement => self.extract_element(first, operands[1]),
            Operator::InsertElement => self.insert_element(first, operands[1], operands[2]),
            Operator::Shuffle => self.shuffle(first, operands[1], operands[2]),
        }
    }
}
