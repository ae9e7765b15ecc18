//! Constants and constant expressions.

use hardie_ir::{Error, Flags, IntPredicate, Opcode, Type};

use super::cursor::Name;
use super::parser::Parser;
use crate::translate::symbol::Symbol;
use crate::translate::{
    Constant, FloatFormat, Form, Intrinsic, Operator, describe, mismatch, refuse_expression, require,
};
use crate::{Result, limits};

impl<'a> Parser<'_, 'a> {
    /// A constant after its type.
    pub fn typed_constant(&mut self) -> Result<Constant> {
        let ty = self.sized_type()?;
        self.constant(ty)
    }

    /// A constant that must have type `ty`.
    pub fn constant(&mut self, ty: Type) -> Result<Constant> {
        let start = self.at;
        let constant = match self.peek() {
            b'0'..=b'9' | b'-' | b'+' if ty.is_int() => self.integer(ty),
            b'0'..=b'9' | b'-' | b'+' if ty.is_float() => self.float(ty),
            b'@' => self.symbol()?.global().map(Constant::address),
            b'[' | b'{' | b'<' => self.nested(|parser| parser.aggregate(ty)),
            b'c' if self.byte(start + 1) == b'"' => {
                self.at += 1;
                Constant::data(self.context, ty, 1, self.string()?.into_owned())
            }
            _ => self.keyword_constant(ty),
        };
        let checked = constant.and_then(|constant| match constant.ty == ty {
            true => Ok(constant),
            false => Err(mismatch(self.context, "the constant", constant.ty, ty)),
        });
        self.blame(start, checked)
    }

    /// What the name of a global here stands for. An intrinsic needs no declaration.
    #[inline]
    pub fn symbol(&mut self) -> Result<Symbol> {
        let (start, name) = (self.cursor, self.name_after(b'@', "the name of a global")?);
        match self.scope.symbols.get(&name) {
            Some(&symbol) => Ok(symbol),
            None => (name.text().strip_prefix(b"llvm.").map(|name| Symbol::Intrinsic(Intrinsic::named(name))))
                .ok_or_else(|| start.error(format!("{} is never declared", start.quoted()))),
        }
    }

    /// Takes an integer that fits 64 bits with its sign.
    #[inline]
    pub fn small_integer(&mut self) -> Option<i64> {
        let sign = usize::from(self.peek() == b'-');
        let (magnitude, length) = self.digits(self.at + sign)?;
        let magnitude = i64::try_from(magnitude).ok()?;
        self.advance(sign + length);
        Some(if sign == 0 { magnitude } else { -magnitude })
    }

    /// As in LLVM, a number too large for its type is truncated.
    fn integer(&mut self, ty: Type) -> Result<Constant> {
        if let Some(number) = self.small_integer() {
            return Ok(Constant::int(ty, number));
        }
        let word = self.word();
        let (digits, radix) = match word {
            [b'u' | b's', b'0', b'x', digits @ ..] => (digits, 16),
            _ => (word.strip_prefix(b"-").unwrap_or(word), 10),
        };
        limits::INT_BITS.check(digits.len() as u64)?;
        let mut words = vec![0; ty.bits().div_ceil(64) as usize];
        for &digit in digits {
            let digit = char::from(digit).to_digit(radix).ok_or_else(|| self.expected("an integer"))?;
            multiply_add(&mut words, radix.into(), digit.into());
        }
        require(!digits.is_empty(), "an integer needs digits")?;
        if word[0] == b'-' {
            words.iter_mut().for_each(|word| *word = !*word);
            multiply_add(&mut words, 1, 1);
        } else if let (b's', Some(top)) = (word[0], words.iter().rposition(|&word| word != 0)) {
            // The highest bit that is set is the sign.
            words[top] |= u64::MAX << words[top].ilog2();
            words[top + 1..].fill(u64::MAX);
        }
        self.advance(word.len());
        Ok(Constant::words(ty, words))
    }

    fn float(&mut self, ty: Type) -> Result<Constant> {
        let length =
            self.rest().iter().take_while(|byte| byte.is_ascii_alphanumeric() || b".+-".contains(byte)).count();
        let (literal, bits) =
            float_bits(&self.rest()[..length]).ok_or_else(|| self.expected("a floating-point number"))?;
        let bits = match ty {
            _ if ty == literal => Some(bits),
            Type::HALF | Type::BFLOAT | Type::F32 if literal == Type::F64 => {
                FloatFormat::of(ty).narrow(bits as u64).map(u128::from)
            }
            _ => None,
        };
        let bits =
            bits.ok_or_else(|| Error::new(format!("the number is not exactly a {}", describe(self.context, ty))))?;
        self.advance(length);
        Ok(if ty.bits() <= 64 {
            Constant::bits(ty, bits as u64)
        } else {
            Constant::words(ty, vec![bits as u64, (bits >> 64) as u64])
        })
    }

    fn aggregate(&mut self, ty: Type) -> Result<Constant> {
        let expected = match ty.is_aggregate().then(|| self.context.aggregate(ty)) {
            Some(hardie_ir::Aggregate::Array { .. }) => ("[", "]"),
            Some(hardie_ir::Aggregate::Struct { packed: false, .. }) => ("{", "}"),
            Some(_) => ("<{", "}>"),
            None => ("<", ">"),
        };
        let ((open, close), mut elements) = ((expected.0.as_bytes(), expected.1.as_bytes()), Vec::new());
        if ty.is_scalar() || !open.iter().all(|&bracket| self.eat(bracket)) {
            return Err(self.expected(&format!("a constant of type {}", describe(self.context, ty))));
        }
        self.list(close[0], |parser| parser.typed_constant().map(|element| elements.push(element)))?;
        close[1..].iter().try_for_each(|&bracket| self.expect(bracket))?;
        Constant::elements(self.context, ty, elements)
    }

    fn keyword_constant(&mut self, ty: Type) -> Result<Constant> {
        let word = self.word();
        let constant = match word {
            b"null" | b"none" => Constant::zero(Type::PTR),
            b"true" | b"false" => Constant::bits(Type::I1, (word == b"true").into()),
            b"zeroinitializer" => Constant::zero(ty),
            b"undef" => Constant { ty, form: Form::Undef },
            b"poison" => Constant { ty, form: Form::Poison },
            [b'u' | b's', b'0', b'x', ..] if ty.is_int() => return self.integer(ty),
            _ => return self.nested(|parser| parser.expression(ty)),
        };
        self.advance(word.len());
        Ok(constant)
    }

    /// The function and the block of the `blockaddress` here.
    pub fn block_address(&mut self) -> Result<(hardie_ir::Global, Name<'a>)> {
        self.expect_word("blockaddress")?;
        self.expect(b'(')?;
        let function = self.symbol()?.global()?;
        self.expect(b',')?;
        let block = self.name_after(b'%', "the name of a block")?;
        self.expect(b')')?;
        Ok((function, block))
    }

    fn expression(&mut self, ty: Type) -> Result<Constant> {
        let (start, word) = (self.cursor, self.word());
        let unexpected = |context| start.expected(&format!("a value of type {}", describe(context, ty)));
        if word == b"blockaddress" {
            let place = self.block_address()?;
            return self
                .scope
                .labels
                .get(&place)
                .map(|&label| Constant::address(label))
                .ok_or_else(|| unexpected(self.context));
        }
        self.advance(word.len());
        let operator = match word {
            b"getelementptr" => return self.address_expression(ty),
            b"no_cfi" => {
                self.context.note_no_cfi();
                return self.constant(ty);
            }
            b"splat" => {
                self.expect(b'(')?;
                let lane = self.typed_constant()?;
                self.expect(b')')?;
                return lane.splat(self.context, ty);
            }
            b"icmp" => {
                Operator::Compare(self.keyword(IntPredicate::from_name).ok_or_else(|| self.expected("a predicate"))?)
            }
            b"select" => Operator::Select,
            b"extractelement" => Operator::ExtractElement,
            b"insertelement" => Operator::InsertElement,
            b"shufflevector" => Operator::Shuffle,
            b"addrspacecast"
            | b"dso_local_equivalent"
            | b"ptrauth"
            | b"fcmp"
            | b"fneg"
            | b"extractvalue"
            | b"insertvalue" => {
                return Err(refuse_expression(word));
            }
            _ => (cast_opcode(word).map(Operator::Cast).or_else(|| binary_opcode(word).map(Operator::Binary)))
                .ok_or_else(|| unexpected(self.context))?,
        };
        // Flags only add poison, so they may go.
        self.integer_flags();
        self.expect(b'(')?;
        let mut operands = vec![self.typed_constant()?];
        let ty = if let Operator::Cast(_) = operator {
            self.expect_word("to").and_then(|()| self.value_type())?
        } else {
            ty
        };
        while self.eat(b',') {
            operands.push(self.typed_constant()?);
        }
        self.expect(b')')?;
        Constant::operation(self.context, operator, ty, operands)
    }

    fn address_expression(&mut self, ty: Type) -> Result<Constant> {
        self.address_flags();
        if self.eat_word("inrange") {
            self.skip_parentheses()?;
        }
        self.expect(b'(')?;
        let (source, mut operands) = (self.sized_type()?, Vec::new());
        while self.eat(b',') {
            self.eat_word("inrange");
            operands.push(self.typed_constant()?);
        }
        self.expect(b')')?;
        Constant::operation(self.context, Operator::Address(source), ty, operands)
    }

    #[inline]
    pub fn address_flags(&mut self) -> Flags {
        let mut flags = Flags::empty();
        loop {
            flags |= match self.peek() {
                b'i' if self.eat_word("inbounds") => Flags::INBOUNDS,
                b'n' if self.eat_word("nuw") => Flags::NUW,
                b'n' if self.eat_word("nusw") => Flags::NSW,
                _ => return flags,
            }
        }
    }

    #[inline]
    pub fn integer_flags(&mut self) -> Flags {
        let mut flags = Flags::empty();
        loop {
            flags |= match self.peek() {
                b'n' if self.eat_word("nsw") => Flags::NSW,
                b'n' if self.eat_word("nuw") => Flags::NUW,
                b'n' if self.eat_word("nneg") => Flags::NON_NEGATIVE,
                b'e' if self.eat_word("exact") => Flags::EXACT,
                b'd' if self.eat_word("disjoint") => Flags::DISJOINT,
                b's' if self.eat_word("samesign") => Flags::SAME_SIGN,
                _ => return flags,
            }
        }
    }

    #[inline]
    pub fn fast_math_flags(&mut self) -> Flags {
        let mut flags = Flags::empty();
        loop {
            flags |= match self.peek() {
                b'f' if self.eat_word("fast") => Flags::FAST,
                b'n' if self.eat_word("nnan") => Flags::NO_NANS,
                b'n' if self.eat_word("ninf") => Flags::NO_INFINITIES,
                b'n' if self.eat_word("nsz") => Flags::NO_SIGNED_ZEROS,
                b'a' if self.eat_word("arcp") => Flags::RECIPROCAL,
                b'a' if self.eat_word("afn") => Flags::APPROXIMATE,
                b'c' if self.eat_word("contract") => Flags::CONTRACT,
                b'r' if self.eat_word("reassoc") => Flags::REASSOCIATE,
                _ => return flags,
            }
        }
    }
}

fn multiply_add(words: &mut [u64], factor: u64, mut carry: u64) {
    for word in words {
        let wide = u128::from(*word) * u128::from(factor) + u128::from(carry);
        (*word, carry) = (wide as u64, (wide >> 64) as u64);
    }
}

/// The type that a floating-point literal is written in, and its bits.
fn float_bits(literal: &[u8]) -> Option<(Type, u128)> {
    let text = str::from_utf8(literal).ok()?;
    let Some(digits) = text.strip_prefix("0x") else {
        return Some((Type::F64, text.parse::<f64>().ok().filter(|_| text.contains('.'))?.to_bits().into()));
    };
    let ty = match digits.bytes().next()? {
        b'H' => Type::HALF,
        b'R' => Type::BFLOAT,
        b'K' => Type::F80,
        b'L' => Type::F128,
        _ => return Some((Type::F64, u64::from_str_radix(digits, 16).ok()?.into())),
    };
    let bits = u128::from_str_radix(&digits[1..], 16).ok()?;
    // The low half of an `fp128` is written first.
    Some((ty, if ty == Type::F128 { bits.rotate_left(64) } else { bits }))
}

#[inline]
pub fn cast_opcode(word: &[u8]) -> Option<Opcode> {
    Some(match word {
        b"zext" => Opcode::ZExt,
        b"sext" => Opcode::SExt,
        b"trunc" => Opcode::Trunc,
        b"bitcast" => Opcode::Bitcast,
        b"ptrtoint" | b"ptrtoaddr" => Opcode::PtrToInt,
        b"inttoptr" => Opcode::IntToPtr,
        b"fptrunc" => Opcode::FpTrunc,
        b"fpext" => Opcode::FpExt,
        b"fptoui" => Opcode::FpToUi,
        b"fptosi" => Opcode::FpToSi,
        b"uitofp" => Opcode::UiToFp,
        b"sitofp" => Opcode::SiToFp,
        _ => return None,
    })
}

#[inline]
pub fn binary_opcode(word: &[u8]) -> Option<Opcode> {
    Some(match word {
        b"add" => Opcode::Add,
        b"sub" => Opcode::Sub,
        b"mul" => Opcode::Mul,
        b"and" => Opcode::And,
        b"or" => Opcode::Or,
        b"xor" => Opcode::Xor,
        b"shl" => Opcode::Shl,
        b"lshr" => Opcode::LShr,
        b"ashr" => Opcode::AShr,
        b"udiv" => Opcode::UDiv,
        b"sdiv" => Opcode::SDiv,
        b"urem" => Opcode::URem,
        b"srem" => Opcode::SRem,
        b"fadd" => Opcode::FAdd,
        b"fsub" => Opcode::FSub,
        b"fmul" => Opcode::FMul,
        b"fdiv" => Opcode::FDiv,
        b"frem" => Opcode::FRem,
        _ => return None,
    })
}
