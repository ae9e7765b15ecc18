//! The formatting of `printf`.

use num_bigint::BigInt;
use rustc_apfloat::Float;
use rustc_apfloat::ieee::Quad;

use super::limb::Limb;
use super::variadic::VaList;
use super::{Cause, Interpreter, Outcome, float};
use crate::{Error, Type, mask, sign_extend};

/// The greatest width or precision.
const WIDEST: usize = 1 << 20;

/// One conversion, without its letter.
#[derive(Default)]
struct Directive {
    flags: Vec<u8>,
    width: usize,
    precision: Option<usize>,
    length: Vec<u8>,
}

impl Directive {
    fn has(&self, flag: u8) -> bool {
        self.flags.contains(&flag)
    }

    fn integer_type(&self) -> Type {
        match &self.length[..] {
            b"" => Type::I32,
            b"h" => Type::I16,
            b"hh" => Type::I8,
            _ => Type::I64,
        }
    }

    fn sign(&self, negative: bool) -> &'static str {
        [(negative, "-"), (self.has(b'+'), "+"), (self.has(b' '), " ")]
            .iter()
            .find(|sign| sign.0)
            .map_or("", |sign| sign.1)
    }

    fn pad(&self, out: &mut Vec<u8>, prefix: &str, body: &[u8], allows_zeros: bool) {
        let missing = self.width.saturating_sub(prefix.len() + body.len());
        let (before, zeros, after) = match (self.has(b'-'), allows_zeros && self.has(b'0')) {
            (true, _) => (0, 0, missing),
            (_, true) => (0, missing, 0),
            _ => (missing, 0, 0),
        };
        out.extend([&b" ".repeat(before), prefix.as_bytes(), &b"0".repeat(zeros), body, &b" ".repeat(after)].concat());
    }

    fn integer(&self, out: &mut Vec<u8>, letter: u8, bits: u64) {
        let signed = sign_extend(bits, self.integer_type().bits());
        let alternate = |prefix| if self.has(b'#') && bits != 0 { prefix } else { "" };
        let (prefix, digits) = match letter {
            b'd' | b'i' => (self.sign(signed < 0), signed.unsigned_abs().to_string()),
            b'u' => ("", bits.to_string()),
            b'o' => ("", format!("{}{bits:o}", alternate("0"))),
            b'x' => (alternate("0x"), format!("{bits:x}")),
            _ => (alternate("0X"), format!("{bits:X}")),
        };
        let keeps_zero = letter == b'o' && self.has(b'#');
        let digits = if bits == 0 && !keeps_zero { "" } else { &digits };
        self.pad(out, prefix, zero_filled(digits, self.precision.unwrap_or(1)).as_bytes(), self.precision.is_none());
    }

    fn float(&self, out: &mut Vec<u8>, letter: u8, number: Quad) {
        let precision = self.precision.unwrap_or(6);
        let mut body = match letter.to_ascii_lowercase() {
            _ if number.is_nan() => "nan".into(),
            _ if number.is_infinite() => "inf".into(),
            b'f' => self.fixed(number, precision, false),
            b'e' => self.scientific(number, precision, false),
            _ => {
                let (last, trims) = (precision.max(1) - 1, !self.has(b'#'));
                match decimal_exponent(number, last) {
                    exponent if (-4..=last as i32).contains(&exponent) => {
                        self.fixed(number, (last as i32 - exponent) as usize, trims)
                    }
                    _ => self.scientific(number, last, trims),
                }
            }
        };
        if letter.is_ascii_uppercase() {
            body.make_ascii_uppercase();
        }
        self.pad(out, self.sign(number.is_negative()), body.as_bytes(), number.is_finite());
    }

    fn fixed(&self, number: Quad, precision: usize, trims: bool) -> String {
        self.with_point(&scaled(number, precision as i32), precision, trims)
    }

    fn scientific(&self, number: Quad, precision: usize, trims: bool) -> String {
        let exponent = decimal_exponent(number, precision);
        format!("{}e{exponent:+03}", self.with_point(&scaled(number, precision as i32 - exponent), precision, trims))
    }

    fn with_point(&self, digits: &str, precision: usize, trims: bool) -> String {
        let digits = zero_filled(digits, precision + 1);
        let (whole, fraction) = digits.split_at(digits.len() - precision);
        let fraction = if trims { fraction.trim_end_matches('0') } else { fraction };
        if fraction.is_empty() && !self.has(b'#') { whole.into() } else { format!("{whole}.{fraction}") }
    }
}

fn zero_filled(digits: &str, length: usize) -> String {
    "0".repeat(length.saturating_sub(digits.len())) + digits
}

/// The digits of `|number| * 10^power`, rounded to the nearest integer, ties to even.
fn scaled(number: Quad, power: i32) -> String {
    let (significand, exponent) = float::decompose(number);
    let part = |tens: i32, twos: i32| BigInt::from(10).pow(tens.max(0) as u32) << twos.max(0);
    let (numerator, denominator) = (significand * part(power, exponent), part(-power, -exponent));
    let (quotient, twice_rest) = (&numerator / &denominator, (numerator % &denominator) << 1);
    let rounds_up = twice_rest > denominator || (twice_rest == denominator && quotient.bit(0));
    (quotient + u32::from(rounds_up)).to_string()
}

/// The exponent of `number` in scientific notation with `precision` digits after the point.
fn decimal_exponent(number: Quad, precision: usize) -> i32 {
    if number.is_zero() {
        return 0;
    }
    let mut exponent = (f64::from(number.ilogb()) * std::f64::consts::LOG10_2).floor() as i32;
    while scaled(number, precision as i32 - exponent).len() > precision + 1 {
        exponent += 1;
    }
    exponent
}

/// Takes the leading bytes that are in `set`.
fn take<'a>(text: &mut &'a [u8], set: &[u8]) -> &'a [u8] {
    let (taken, rest) = text.split_at(text.iter().take_while(|byte| set.contains(byte)).count());
    *text = rest;
    taken
}

impl Interpreter<'_> {
    /// The text that `printf` prints.
    pub(super) fn format(&self, template: Limb, mut list: VaList) -> Outcome<Vec<u8>> {
        let (template, mut out) = (self.string(template, u64::MAX)?, Vec::new());
        let mut rest = &template[..];
        while let Some(&byte) = rest.split_off_first() {
            if byte == b'%' {
                let directive = self.directive(&mut rest, &mut list)?;
                self.convert(&mut out, &directive, rest.split_off_first().map_or(b'%', |&letter| letter), &mut list)?;
            } else {
                out.push(byte);
            }
        }
        Ok(out)
    }

    fn next_integer(&self, list: &mut VaList, ty: Type) -> Outcome<u64> {
        Ok(self.memory.observe_number(list.next(&self.memory, ty)?[0], "printing")? & mask(ty.bits()))
    }

    fn directive(&self, rest: &mut &[u8], list: &mut VaList) -> Outcome<Directive> {
        let mut number = |rest: &mut &[u8]| -> Outcome<i64> {
            if !take(rest, b"*").is_empty() {
                return Ok(sign_extend(self.next_integer(list, Type::I32)?, 32));
            }
            let digits = take(rest, b"0123456789").iter();
            Ok(digits.fold(0, |number, digit| (number * 10 + i64::from(digit - b'0')).min(i32::MAX.into())))
        };
        let mut directive = Directive { flags: take(rest, b"-+ #0'").to_vec(), ..Directive::default() };
        let width = number(rest)?;
        directive.flags.extend((width < 0).then_some(b'-'));
        directive.width = width.unsigned_abs() as usize;
        if !take(rest, b".").is_empty() {
            directive.precision = number(rest)?.try_into().ok();
        }
        directive.length = take(rest, b"hlLqjzt").to_vec();
        if directive.width.max(directive.precision.unwrap_or(0)) > WIDEST {
            return Err(Cause::Exhausted("room for a field of `printf`"));
        }
        Ok(directive)
    }

    fn convert(&self, out: &mut Vec<u8>, directive: &Directive, letter: u8, list: &mut VaList) -> Outcome<()> {
        match letter {
            b'%' => out.push(b'%'),
            b'd' | b'i' | b'u' | b'o' | b'x' | b'X' => {
                directive.integer(out, letter, self.next_integer(list, directive.integer_type())?);
            }
            b'c' if directive.length.is_empty() => {
                directive.pad(out, "", &[self.next_integer(list, Type::I8)? as u8], false);
            }
            b's' if directive.length.is_empty() => {
                let limit = directive.precision.map_or(u64::MAX, |precision| precision as u64);
                directive.pad(out, "", &self.string(list.next(&self.memory, Type::PTR)?[0], limit)?, false);
            }
            b'p' => match self.next_integer(list, Type::PTR)? {
                0 => directive.pad(out, "", b"(nil)", false),
                address => directive.pad(out, "0x", format!("{address:x}").as_bytes(), true),
            },
            b'f' | b'F' | b'e' | b'E' | b'g' | b'G' => {
                let ty = if directive.length == b"L" { Type::F80 } else { Type::F64 };
                let limbs = list.next(&self.memory, ty)?;
                self.memory.observe_all(&limbs, "printing")?;
                directive.float(out, letter, float::read(ty, &limbs));
            }
            _ => {
                let (length, letter) = (directive.length.escape_ascii(), letter.escape_ascii());
                return Err(Error::unsupported(format!("interpreting the conversion `%{length}{letter}`")).into());
            }
        }
        Ok(())
    }
}
