//! The C library's functions on strings, with those that parse numbers.

use bstr::ByteSlice;
use rustc_apfloat::Float;
use rustc_apfloat::ieee::Double;

use super::library::{Arguments, NULL, WHOLE, number};
use super::limb::{Limb, State};
use super::{Interpreter, Outcome};
use crate::Type;

impl Interpreter<'_> {
    pub(super) fn compare_bytes(&self, left: Limb, right: Limb, limit: u64, stops_at_zero: bool) -> Outcome<Limb> {
        for index in 0..limit {
            let (left, right) = (self.byte(left, index)?, self.byte(right, index)?);
            if left != right {
                return Ok(Limb { state: State::Sign, ..number(i32::from(left) - i32::from(right)) });
            }
            if stops_at_zero && left == 0 {
                break;
            }
        }
        Ok(NULL)
    }

    pub(super) fn call_string(&mut self, name: &str, [first, second, third, _]: Arguments) -> Outcome<Option<Limb>> {
        let text = |pointer| self.string(pointer, WHOLE);
        let at = |index: Option<usize>| index.map_or(NULL, |index| first.plus(index as u64));
        Ok(Some(match name {
            "strlen" => number(text(first)?.len()),
            "strnlen" => number(self.string(first, self.size(second)?)?.len()),
            "strcmp" | "strcoll" => self.compare_bytes(first, second, WHOLE, true)?,
            "strncmp" => self.compare_bytes(first, second, self.size(third)?, true)?,
            "strchr" => at([text(first)?, vec![0]].concat().find_byte(self.size(second)? as u8)),
            "strrchr" => at([text(first)?, vec![0]].concat().rfind_byte(self.size(second)? as u8)),
            "strstr" => at(text(first)?.find(text(second)?)),
            "strpbrk" => at(text(first)?.find_byteset(text(second)?)),
            "strspn" | "strcspn" => {
                let set = text(second)?;
                number(text(first)?.iter().take_while(|byte| set.contains(byte) == (name == "strspn")).count())
            }
            "strdup" => self.new_string(&text(first)?)?,
            "strndup" => self.new_string(&self.string(first, self.size(second)?)?)?,
            "stpcpy" => self.put_string(first, &text(second)?)?,
            "strcpy" => self.put_string(first, &text(second)?).map(|_| first)?,
            "strcat" | "strncat" => {
                let limit = if name == "strcat" { WHOLE } else { self.size(third)? };
                self.put_string(at(Some(text(first)?.len())), &self.string(second, limit)?).map(|_| first)?
            }
            "strncpy" => {
                let copied = self.string(second, self.size(third)?)?;
                self.memory.fill(first, third.bits, NULL)?;
                self.put_bytes(first, &copied).map(|()| first)?
            }
            "atoi" | "atol" | "atoll" => self.parse_integer(first, NULL, 10, true)?,
            "strtol" | "strtoll" | "__isoc23_strtol" | "__isoc23_strtoll" => {
                self.parse_integer(first, second, self.size(third)? as u32, true)?
            }
            "strtoul" | "strtoull" | "__isoc23_strtoul" | "__isoc23_strtoull" => {
                self.parse_integer(first, second, self.size(third)? as u32, false)?
            }
            "atof" => self.parse_float(first, NULL)?,
            "strtod" => self.parse_float(first, second)?,
            _ => return Ok(None),
        }))
    }

    fn set_end(&mut self, end: Limb, position: Limb) -> Outcome<()> {
        if end == NULL { Ok(()) } else { self.memory.store_word(end, Type::PTR, position) }
    }

    fn parse_integer(&mut self, start: Limb, end: Limb, base: u32, signed: bool) -> Outcome<Limb> {
        let text = self.string(start, WHOLE)?;
        let trimmed = text.trim_ascii_start();
        let unsigned = trimmed.strip_prefix(b"-").or(trimmed.strip_prefix(b"+")).unwrap_or(trimmed);
        let (base, digits) = match (base, unsigned) {
            (0 | 16, [b'0', b'x' | b'X', digit, ..]) if digit.is_ascii_hexdigit() => (16, &unsigned[2..]),
            (0, [b'0', ..]) => (8, unsigned),
            (0, _) => (10, unsigned),
            _ => (base.clamp(2, 36), unsigned),
        };
        let values: Vec<u32> = digits.iter().map_while(|&digit| char::from(digit).to_digit(base)).collect();
        let length = if values.is_empty() { 0 } else { text.len() - digits.len() + values.len() };
        self.set_end(end, start.plus(length as u64))?;
        let magnitude =
            values.iter().fold(0, |sum: i128, &digit| (sum * i128::from(base) + i128::from(digit)).min(1 << 64));
        let exact = if trimmed.starts_with(b"-") { -magnitude } else { magnitude };
        let clamped = match signed {
            true => exact.clamp(i64::MIN.into(), i64::MAX.into()),
            false if magnitude >> 64 != 0 => u64::MAX.into(),
            false => exact,
        };
        if clamped != exact {
            const OUT_OF_RANGE: i32 = 34;
            self.memory.store_word(self.memory.errno, Type::I32, number(OUT_OF_RANGE))?;
        }
        Ok(Limb::known(clamped as u64))
    }

    fn parse_float(&mut self, start: Limb, end: Limb) -> Outcome<Limb> {
        let text = self.string(start, WHOLE)?;
        let trimmed = text.trim_ascii_start();
        let longest = trimmed.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte)).count();
        let parse = |length: usize| {
            let prefix = trimmed[..length].to_str().ok()?;
            let hexadecimal = || {
                let complete = if prefix.contains(['p', 'P']) { prefix.to_owned() } else { format!("{prefix}p0") };
                complete
                    .parse::<Double>()
                    .ok()
                    .filter(|_| prefix.contains(['x', 'X']))
                    .map(|number| number.to_bits() as u64)
            };
            Some((prefix.parse().map(f64::to_bits).ok().or_else(hexadecimal)?, text.len() - trimmed.len() + length))
        };
        let (bits, length) = (1..=longest).rev().find_map(parse).unwrap_or((0, 0));
        self.set_end(end, start.plus(length as u64))?;
        Ok(Limb::known(bits))
    }
}
