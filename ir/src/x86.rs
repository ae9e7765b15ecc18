//! The x86 part of the target description: the CPU features that hardie tells apart.
//!
//! The baseline, SSE2, is the empty set. Leaving a feature unused is always correct, so unknown ones are ignored.

use crate::{Error, Features};

macro_rules! features {
    ($($constant:ident $name:literal $(: $($implied:ident)+)?,)*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Bit { $($constant),* }

        $(#[doc = concat!("`", $name, "`, with what it implies.")]
        pub const $constant: Features = Features(1 << Bit::$constant as u32 $($(| $implied.0)+)?);)*

        /// In the order of their bits.
        const NAMED: &[(&str, Features)] = &[$(($name, $constant)),*];
    };
}

features! {
    SSE3 "sse3", SSSE3 "ssse3": SSE3, SSE41 "sse4.1": SSSE3, SSE42 "sse4.2": SSE41, AVX "avx": SSE42, AVX2 "avx2": AVX,
    FMA "fma": AVX, F16C "f16c": AVX, POPCNT "popcnt", LZCNT "lzcnt", BMI "bmi", BMI2 "bmi2", MOVBE "movbe",
    CX16 "cx16", CRC32 "crc32", ADX "adx", AES "aes", PCLMUL "pclmul", SHA "sha", XSAVE "xsave", RDRND "rdrnd",
    RDSEED "rdseed", VAES "vaes": AES AVX2, VPCLMULQDQ "vpclmulqdq": PCLMUL AVX, AVX512F "avx512f": AVX2 FMA F16C,
    AVX512BW "avx512bw": AVX512F, AVX512DQ "avx512dq": AVX512F, AVX512VL "avx512vl": AVX512F,
}

const V2: u64 = SSE42.0 | POPCNT.0 | CX16.0 | CRC32.0;
const V3: u64 = V2 | AVX2.0 | FMA.0 | F16C.0 | LZCNT.0 | BMI.0 | BMI2.0 | MOVBE.0 | XSAVE.0;
const V4: u64 = V3 | AVX512BW.0 | AVX512DQ.0 | AVX512VL.0;

/// Each CPU's level. It decides whether vectors are passed in `ymm` registers, so an unknown name cannot be ignored.
#[rustfmt::skip]
const CPUS: &[(u64, &str)] = &[
    (0, "x86-64 generic k8 opteron athlon64 athlon-fx"),
    (SSE3.0, "nocona k8-sse3 opteron-sse3 athlon64-sse3 amdfam10 barcelona"),
    (SSSE3.0 | CX16.0, "core2 bonnell atom btver1"),
    (SSE41.0 | CX16.0, "penryn"),
    (V2, "x86-64-v2 nehalem corei7 westmere silvermont slm goldmont goldmont-plus tremont"),
    (V2 | AVX.0, "sandybridge corei7-avx ivybridge core-avx-i btver2 bdver1 bdver2 bdver3"),
    (V3, "x86-64-v3 haswell core-avx2 broadwell skylake alderlake raptorlake meteorlake gracemont arrowlake arrowlake-s"),
    (V3, "lunarlake pantherlake wildcatlake sierraforest grandridge clearwaterforest bdver4 znver1 znver2 znver3"),
    (V3 | AVX512F.0, "knl knm"),
    (V4, "x86-64-v4 skylake-avx512 skx cascadelake cooperlake cannonlake icelake-client icelake-server rocketlake tigerlake"),
    (V4, "sapphirerapids emeraldrapids graniterapids graniterapids-d diamondrapids novalake znver4 znver5"),
];

/// Changes that would alter the calling convention or ask for hardening, and so cannot be ignored.
const REFUSED: &[&str] = &[
    "-sse",
    "-sse2",
    "-x87",
    "+soft-float",
    "+retpoline",
    "+retpoline-indirect-calls",
    "+retpoline-indirect-branches",
    "+retpoline-external-thunk",
    "+lvi-cfi",
    "+lvi-load-hardening",
    "+seses",
    "+harden-sls-ret",
    "+harden-sls-ijmp",
];

pub(crate) fn features(cpu: &str, changes: &str) -> Result<Features, Error> {
    let level = CPUS.iter().find(|(_, names)| cpu.is_empty() || names.split(' ').any(|name| name == cpu));
    let unknown = || Error::new(format!("the CPU `{cpu}` is not known; name a level, from `x86-64` to `x86-64-v4`"));
    let mut set = level.ok_or_else(unknown)?.0;
    for change in changes.split(',') {
        if REFUSED.contains(&change) {
            return Err(Error::unsupported(format_args!("the target feature `{change}`")));
        }
        let name = change.trim_start_matches(['+', '-']);
        let Some(bit) = NAMED.iter().position(|(known, _)| *known == name) else { continue };
        if change.starts_with('-') {
            for (dependent, _) in NAMED.iter().enumerate().filter(|(_, (_, needs))| needs.0 >> bit & 1 != 0) {
                set &= !(1 << dependent);
            }
        } else {
            set |= NAMED[bit].1.0;
        }
    }
    Ok(Features(set))
}

pub(crate) fn spell(features: Features) -> String {
    let present = NAMED.iter().filter(|(_, feature)| features.includes(*feature));
    present.map(|(name, _)| format!("+{name}")).collect::<Vec<_>>().join(",")
}
