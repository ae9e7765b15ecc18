//! The initial contents of globals.

use hardie_ir::Align;

use super::{Checked, Global, Type, require};

/// The most bytes that come before the last nonzero one.
const CONTENTS_LIMIT: u64 = 1 << 31;
/// All of a process's addresses.
const SIZE_LIMIT: u64 = 1 << 47;

/// The contents of a global. Each item is placed like the next field of a C struct.
///
/// ```
/// use hardie::{Data, Module, Type};
///
/// let module = Module::new("table");
/// let name = module.string("answer");
/// module.constant("entry", Data::new().int(Type::I32, 42).address(name, 0));
/// assert!(module.to_string().contains("@entry = constant"));
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Data {
    pub(super) bytes: Vec<u8>,
    /// The place, target and addend of each address.
    pub(super) addresses: Vec<(u64, Global, i64)>,
    pub(super) size: u64,
    pub(super) align: Align,
    pub(super) complaint: Option<String>,
}

impl Data {
    /// No bytes yet.
    pub fn new() -> Data {
        Data::default()
    }

    /// Adds bytes.
    pub fn bytes(self, bytes: impl AsRef<[u8]>) -> Data {
        self.with(|data| data.write(Align::ONE, bytes.as_ref()))
    }

    /// Adds an integer or a `bool`.
    pub fn int(self, ty: Type, number: impl Into<i128>) -> Data {
        let number = number.into();
        self.with(|data| {
            require!(ty.is_int() || ty == Type::BOOL, "`{ty}` is not an integer type");
            super::operand::check_fits(ty, number)?;
            let mut bytes = number.to_le_bytes().to_vec();
            bytes.resize(ty.size() as usize, (number >> 127) as u8);
            data.write(ty.alignment(), &bytes)
        })
    }

    /// Adds a floating-point number, rounded to `ty`.
    pub fn float(self, ty: Type, number: f64) -> Data {
        self.with(|data| {
            require!(ty.is_float(), "`{ty}` is not a floating-point type");
            data.write(ty.alignment(), &float_bits(ty, number).to_le_bytes()[..ty.size() as usize])
        })
    }

    /// Adds the address `offset` bytes into `target`.
    pub fn address(self, target: impl Into<Global>, offset: i64) -> Data {
        self.with(|data| {
            data.write(Type::PTR.alignment(), &[0; 8])?;
            data.addresses.push((data.size - 8, target.into(), offset));
            Ok(())
        })
    }

    /// Adds a `ty` that is all zeros. At the end, they take no room in an object.
    pub fn zeros(self, ty: Type) -> Data {
        self.with(|data| ty.check_storable().map(|()| _ = data.reserve(ty.alignment(), ty.size())))
    }

    /// Adds `inner` as a nested struct, with its padding.
    pub fn nested(self, inner: &Data) -> Data {
        self.with(|data| {
            inner.complaint.clone().map_or(Ok(()), Err)?;
            data.write(inner.align, &inner.bytes)?;
            let start = data.size - inner.bytes.len() as u64;
            data.addresses
                .extend(inner.addresses.iter().map(|&(place, target, addend)| (start + place, target, addend)));
            data.size = start + inner.align.round_up(inner.size);
            Ok(())
        })
    }

    fn with(mut self, add: impl FnOnce(&mut Data) -> Checked<()>) -> Data {
        if self.complaint.is_none() {
            self.complaint = add(&mut self).and_then(|()| self.check_size()).err();
        }
        self
    }

    fn check_size(&self) -> Checked<()> {
        require!(self.size <= SIZE_LIMIT, "more than 128 TiB of data is not supported");
        Ok(())
    }

    fn reserve(&mut self, align: Align, size: u64) -> u64 {
        let start = align.round_up(self.size);
        (self.size, self.align) = (start + size, self.align.max(align));
        start
    }

    fn write(&mut self, align: Align, bytes: &[u8]) -> Checked<()> {
        let start = self.reserve(align, bytes.len() as u64);
        require!(self.size <= CONTENTS_LIMIT, "more than 2 GiB of initialized data is not supported");
        self.bytes.resize(start as usize, 0);
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }
}

/// The encoding of `number` in the floating-point type `ty`.
pub(super) fn float_bits(ty: Type, number: f64) -> u128 {
    let bits = number.to_bits();
    let (sign, exponent, fraction) = (bits >> 63, bits >> 52 & 0x7ff, bits << 12 >> 1);
    // The wider formats have a bias of 16383, and no `double` is subnormal in them.
    let (exponent, significand) = match (exponent, fraction.leading_zeros()) {
        (0, 64) => (0, 0),
        (0, zeros) => (16383 - 1022 - u64::from(zeros), fraction << zeros),
        (0x7ff, _) => (0x7fff, 1 << 63 | fraction),
        _ => (exponent + 16383 - 1023, 1 << 63 | fraction),
    };
    match ty.held().bits() {
        32 => (number as f32).to_bits().into(),
        64 => bits.into(),
        _ => wide_float_bits(ty, sign, exponent, significand),
    }
}

/// The same for an integer, which a `double` on the way could round.
pub(super) fn float_bits_of_integer(ty: Type, number: i128) -> Checked<u128> {
    let zeros = number.unsigned_abs().leading_zeros();
    Ok(match ty.held().bits() {
        32 => (number as f32).to_bits().into(),
        bits if bits == 64 || number == 0 => float_bits(ty, number as f64),
        _ => {
            let significand = number.unsigned_abs() << zeros;
            require!(significand as u64 == 0, "{number} has over 64 significant bits; make it with `convert`");
            wide_float_bits(ty, (number < 0).into(), (16383 + 127 - zeros).into(), (significand >> 64) as u64)
        }
    })
}

fn wide_float_bits(ty: Type, sign: u64, exponent: u64, significand: u64) -> u128 {
    let top = u128::from(sign << 15 | exponent);
    if ty.held().bits() == 80 {
        top << 64 | u128::from(significand)
    } else {
        top << 112 | u128::from(significand << 1) << 48
    }
}
