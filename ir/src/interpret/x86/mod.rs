//! Models of the `llvm.x86.*` intrinsics, by family. Those that read or set the machine's state have none.
//!
//! A model computes on plain numbers. If an argument has a poison or open bit, the result may be anything, even poison;
//! it is not called poison outright, since the instruction may never look at that bit.

mod access;
mod crypto;
mod float;
mod packed;
mod scalar;
mod text;

use super::limb::{self, Limb, Limbs, State};
use super::routine::{Routine, Step};
use super::{Interpreter, Outcome};
use crate::{Error, Intrinsic, Type, mask};

/// The first words of names that only tell the extension.
const EXTENSIONS: [&str; 5] = ["aesni", "avx", "bmi", "fma", "ss"];

/// A scalar or vector argument.
struct Argument {
    ty: Type,
    limbs: Limbs,
}

impl Argument {
    fn width(&self) -> u32 {
        self.ty.element().bits()
    }

    fn lanes(&self) -> usize {
        self.limbs.len()
    }

    /// The lanes in 128 bits, within which most instructions stay.
    fn block(&self) -> usize {
        128 / self.width() as usize
    }

    fn unsigned(&self, lane: usize) -> u64 {
        self.limbs[lane].bits
    }

    fn signed(&self, lane: usize) -> i64 {
        (self.unsigned(lane) << (64 - self.width())) as i64 >> (64 - self.width())
    }

    fn bytes(&self) -> Vec<u8> {
        self.limbs.iter().flat_map(|limb| limb.bits.to_le_bytes().into_iter().take(self.width() as usize / 8)).collect()
    }
}

/// One use of an intrinsic.
struct Call {
    name: &'static str,
    /// The word of the name after the extension: `phadd` in `ssse3.phadd.sw.128`.
    operation: &'static str,
    arguments: Vec<Argument>,
    result: Type,
}

impl Call {
    fn has_word(&self, word: &str) -> bool {
        self.name.split('.').any(|own| own == word)
    }

    /// Whether it computes only on the first lanes, and copies any others from its first argument.
    fn is_on_first_lane(&self) -> bool {
        self.has_word("ss") || self.has_word("sd") || self.name.contains("ss2") || self.name.contains("sd2")
    }

    /// The low byte of the last argument.
    fn immediate(&self) -> usize {
        self.arguments.last().map_or(0, |last| last.unsigned(0) as usize & 0xff)
    }

    /// The first two arguments, or the only one twice.
    fn pair(&self) -> (&Argument, &Argument) {
        (&self.arguments[0], self.arguments.get(1).unwrap_or(&self.arguments[0]))
    }

    fn each_limb(&self, lane: impl Fn(usize) -> Limb) -> Limbs {
        let computed = if self.is_on_first_lane() { 1 } else { usize::MAX };
        let own = |index| if index < computed { lane(index) } else { self.arguments[0].limbs[index] };
        (0..self.result.lanes() as usize).map(own).collect()
    }

    /// The result with these lanes, each cut to size.
    fn each(&self, lane: impl Fn(usize) -> u64) -> Limbs {
        self.each_limb(|index| Limb::known(lane(index) & mask(self.result.element().bits())))
    }

    fn of_bytes(&self, bytes: &[u8]) -> Limbs {
        let size = self.result.element().bits() as usize / 8;
        self.each(|lane| bytes[lane * size..][..size].iter().rev().fold(0, |all, &byte| all << 8 | u64::from(byte)))
    }

    /// For a horizontal operation, the argument and the first of the two neighbours that make `lane`.
    fn neighbours(&self, lane: usize) -> (&Argument, usize) {
        let block = self.arguments[0].block();
        let within = 2 * (lane % block);
        (&self.arguments[within / block], lane / block * block + within % block)
    }

    fn compute(&self) -> Option<Limbs> {
        self.arguments.first()?;
        let families = [packed::arithmetic, packed::movement, float::model, scalar::model, text::model, crypto::model];
        let mut result = families.iter().find_map(|model| model(self))?;
        let used = |limbs: &[Limb]| if self.is_on_first_lane() { 1 } else { limbs.len() };
        if !self.arguments.iter().all(|argument| limb::all_known(&argument.limbs[..used(&argument.limbs)])) {
            let count = used(&result);
            limb::degrade(&mut result[..count], State::Doubtful);
        }
        Some(result)
    }
}

impl Interpreter<'_> {
    pub(super) fn intrinsic(
        &mut self,
        intrinsic: Intrinsic,
        routine: &Routine,
        step: &Step,
        base: usize,
    ) -> Outcome<Limbs> {
        let argument = |value| Argument {
            ty: routine.function.ty(value),
            limbs: Limbs::from_slice(routine.read(&self.registers[base..], routine.places[value])),
        };
        let name = intrinsic.name();
        let has_extension = EXTENSIONS.iter().any(|extension| name.starts_with(extension));
        let operation = name.split('.').nth(has_extension.into()).unwrap_or(name);
        let arguments = routine.function.operands(step.value).map(argument).collect();
        let call = Call { name, operation, arguments, result: step.ty };
        let result = access::perform(&mut self.memory, &call)?.or_else(|| call.compute());
        result.ok_or_else(|| Error::unsupported(format_args!("interpreting `{}`", intrinsic.full_name())).into())
    }
}
