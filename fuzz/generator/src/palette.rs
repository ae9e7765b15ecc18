//! The types and CPU features of one program.

use hardie_ir::{Aggregate, Context, Features, Type, x86};

use crate::entropy::Entropy;

pub(crate) const NATIVE_INTS: [Type; 6] = [Type::I32, Type::I64, Type::I8, Type::I16, Type::I32, Type::I64];
const RARE_FLOATS: [Type; 5] = [Type::F80, Type::F80, Type::F128, Type::HALF, Type::BFLOAT];
/// The widest scalar or vector, which fits any raw memory.
pub(crate) const WIDEST: u32 = 512;

/// Half of all programs have only the common scalars; the others have a few rare types too, and use them often.
pub(crate) fn choose(entropy: &Entropy, context: &Context) -> Vec<Type> {
    let mut types = NATIVE_INTS.to_vec();
    types.extend([Type::I1, Type::PTR]);
    types.extend([entropy.pick(&NATIVE_INTS); 4]);
    if entropy.one_in(2) {
        types.extend([Type::F32, Type::F64, Type::F64]);
    }
    if entropy.one_in(2) {
        for _ in 0..entropy.between(1, 3) {
            let ty = rare(entropy, context, &types);
            types.extend([ty; 3]);
            // Casts and masks join vectors of one length.
            let relative = ty.with_element(entropy.pick(&[Type::I1, Type::I8, Type::I16, Type::I32, Type::F32]));
            types.extend((ty.is_vector() && relative.bits() <= WIDEST).then_some(relative));
        }
    }
    types
}

fn rare(entropy: &Entropy, context: &Context, known: &[Type]) -> Type {
    match entropy.below(14) {
        0 | 1 => Type::I128,
        2 => Type::int(entropy.between(2, 63) as u32),
        3 => Type::int(entropy.pick(&[2, 3, 24, 31, 33, 48, 63, 65, 96, 127, 129, 192, 256])),
        4 => Type::int(entropy.between(65, 300) as u32),
        5 | 6 => entropy.pick(&RARE_FLOATS),
        7 | 8 => {
            let lane = entropy.pick(&[Type::I8, Type::I16, Type::I32, Type::I64, Type::F32, Type::F64]);
            lane.vector(entropy.pick(&[128, 128, 64, 256, 256, 512]) / lane.bits())
        }
        9 | 10 => {
            let odd = Type::int(entropy.between(2, 70) as u32);
            let float = entropy.pick(&RARE_FLOATS);
            let lane =
                entropy.pick(&[Type::I1, Type::I8, Type::I32, Type::I64, Type::I128, Type::F32, float, float, odd]);
            lane.vector(entropy.pick::<u32>(&[1, 2, 3, 4, 5, 8, 16]).min(WIDEST / lane.bits()))
        }
        11 => context
            .intern_aggregate(&Aggregate::Array { element: entropy.pick(known), count: entropy.between(1, 3) as u32 }),
        _ => {
            let fields = (0..entropy.between(1, 5)).map(|_| entropy.pick(known)).collect();
            context.intern_aggregate(&Aggregate::Struct { fields, packed: entropy.one_in(4) })
        }
    }
}

/// The baseline, all that the host has, or some of it.
pub(crate) fn features(entropy: &Entropy) -> Features {
    let mode = entropy.below(4);
    let wanted = host_features().into_iter().filter(|_| mode == 2 || (mode == 3 && entropy.one_in(2)));
    Features(wanted.fold(0, |all, feature| all | feature.0))
}

#[cfg(target_arch = "x86_64")]
fn host_features() -> Vec<Features> {
    macro_rules! detected {
        ($($name:tt $feature:ident),*) => {
            [$(is_x86_feature_detected!($name).then_some(x86::$feature)),*].into_iter().flatten().collect()
        };
    }
    detected!(
        "ssse3" SSSE3, "sse4.1" SSE41, "sse4.2" SSE42, "avx" AVX, "avx2" AVX2, "fma" FMA, "f16c" F16C, "popcnt" POPCNT,
        "lzcnt" LZCNT, "bmi1" BMI, "bmi2" BMI2, "movbe" MOVBE, "cmpxchg16b" CX16, "adx" ADX, "sse4.2" CRC32, "aes" AES,
        "pclmulqdq" PCLMUL, "sha" SHA, "vaes" VAES, "vpclmulqdq" VPCLMULQDQ, "avx512bw" AVX512BW, "avx512vl" AVX512VL
    )
}

#[cfg(not(target_arch = "x86_64"))]
fn host_features() -> Vec<Features> {
    vec![x86::SSE3]
}
