//! What the machine-independent stages may ask about the target.

use std::str::FromStr;

use target_lexicon::{Architecture, BinaryFormat, Environment, OperatingSystem, Triple};

use crate::Error;

/// A set of CPU features. Only the back end gives the bits a meaning; to the middle end they are a set to compare.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Features(pub u64);

impl Features {
    /// Whether code that needs `other` may run where `self` is available.
    #[inline]
    pub const fn includes(self, other: Features) -> bool {
        other.0 & !self.0 == 0
    }
}

/// Where the code may be loaded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RelocationModel {
    /// At any address.
    #[default]
    Pic,
    /// In an executable at a fixed address below 2 GiB.
    Static,
}

/// The machine that a module is compiled for.
#[derive(Clone, Debug)]
pub struct Target {
    /// The triple as the module spells it.
    pub triple: String,
    /// Where the code may be loaded.
    pub relocation_model: RelocationModel,
    /// The `PIE Level` flag: the code ends up in an executable, never in a shared library.
    pub executable: bool,
    /// The code is loaded without the dynamic linker, so only the dynamic models can reach its thread-local variables.
    pub is_loaded: bool,
}

impl Default for Target {
    fn default() -> Self {
        Self {
            triple: "x86_64-unknown-linux-gnu".into(),
            relocation_model: RelocationModel::Pic,
            executable: false,
            is_loaded: false,
        }
    }
}

impl Target {
    /// The widest integer that fits a register.
    pub const REGISTER_BITS: u32 = 64;

    /// The target named by `triple`. A triple that names nothing means the default target.
    pub fn from_triple(triple: &str) -> Result<Self, Error> {
        if triple.split('-').all(|part| part.is_empty() || part == "unknown") {
            return Ok(Self::default());
        }
        // Zig appends versions to the system and the environment.
        let mut parts = triple.split('-');
        let architecture = parts.next();
        let unversioned = parts.map(|part| if part.contains('.') { strip_version(part) } else { part });
        let plain = architecture.into_iter().chain(unversioned).collect::<Vec<_>>().join("-");
        match Triple::from_str(&plain) {
            Ok(Triple {
                architecture: Architecture::X86_64,
                operating_system: OperatingSystem::Linux,
                binary_format: BinaryFormat::Elf,
                environment: Environment::Gnu | Environment::Musl | Environment::Unknown,
                ..
            }) => Ok(Self { triple: triple.into(), ..Self::default() }),
            _ => Err(Error::new(format!("the target `{triple}` is not supported: hardie compiles for x86-64 Linux"))),
        }
    }

    /// The features of the CPU called `cpu` (the baseline if empty), changed by a list such as `+avx2,-bmi`.
    pub fn features(&self, cpu: &str, changes: &str) -> Result<Features, Error> {
        crate::x86::features(cpu, changes)
    }

    /// Spells `features` as a list that [`Self::features`] reads back.
    pub fn spell_features(&self, features: Features) -> String {
        crate::x86::spell(features)
    }

    /// Whether an address can multiply its index by `factor` for nothing.
    pub fn is_scale(&self, factor: i64) -> bool {
        matches!(factor, 1 | 2 | 4 | 8)
    }

    /// Whether an address can add `offset` for nothing.
    pub fn is_displacement(&self, offset: i64) -> bool {
        offset.unsigned_abs() < 1 << 28
    }

    /// How many integers can be kept in registers, in code that makes calls or in code that does not.
    pub fn integer_registers(&self, across_calls: bool) -> u32 {
        if across_calls { 6 } else { 15 }
    }
}

fn strip_version(part: &str) -> &str {
    part.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.')
}
