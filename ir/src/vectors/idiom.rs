//! Operations that the IR can only spell at length, and that the target does in one instruction for each register.

use Opcode::*;
use smallvec::SmallVec;

use super::VectorUnit;
use crate::{Builder, Intrinsic, Opcode, Type, Value, x86};

/// An operation on vectors whose number of lanes is a power of two, or a multiple of a register's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Idiom {
    /// `(a + b + 1) >> 1` of unsigned lanes of 8 or 16 bits, without overflow.
    Average,
    /// `|a - b|` of unsigned lanes of 8 or 16 bits.
    Distance,
    /// Signed lanes of 16 or 32 bits, clamped to signed ones of half the width.
    ClampSigned,
    /// The same, to unsigned ones.
    ClampUnsigned,
    /// The signed product of the low halves of lanes of 32 bits. The second operand's high halves are zero.
    ShortProduct,
    /// The signed products of lanes of 16 bits, summed in pairs to lanes of 32 bits.
    SumProducts,
    /// The distances of unsigned bytes, summed in eights to lanes of 64 bits.
    SumDistances,
}

impl VectorUnit {
    /// Whether it does `idiom` on operands with lanes of `bits` bits.
    pub fn has_idiom(self, idiom: Idiom, bits: u32) -> bool {
        (idiom, bits) != (Idiom::ClampUnsigned, 32) || self.has(x86::SSE41)
    }

    /// Adds `idiom`. One that has a single operand ignores the second.
    pub fn idiom(self, code: &mut Builder, idiom: Idiom, operands: [Value; 2]) -> Value {
        let ty = code.ty(operands[0]);
        let names = match (idiom, ty.element().bits()) {
            (Idiom::Average, 8) => ["sse2.pavg.b", "avx2.pavg.b"],
            (Idiom::Average, _) => ["sse2.pavg.w", "avx2.pavg.w"],
            (Idiom::SumProducts, _) => ["sse2.pmadd.wd", "avx2.pmadd.wd"],
            (Idiom::SumDistances, _) => ["sse2.psad.bw", "avx2.psad.bw"],
            (Idiom::ClampSigned, 16) => return self.pack(code, ["sse2.packsswb.128", "avx2.packsswb"], operands[0]),
            (Idiom::ClampSigned, _) => return self.pack(code, ["sse2.packssdw.128", "avx2.packssdw"], operands[0]),
            (Idiom::ClampUnsigned, 16) => return self.pack(code, ["sse2.packuswb.128", "avx2.packuswb"], operands[0]),
            (Idiom::ClampUnsigned, _) => return self.pack(code, ["sse41.packusdw", "avx2.packusdw"], operands[0]),
            (Idiom::Distance, _) => {
                let sides = [code.apply(USubSat, &operands), code.apply(USubSat, &[operands[1], operands[0]])];
                return code.apply(Or, &sides);
            }
            (Idiom::ShortProduct, _) => {
                let halves = operands.map(|operand| as_halves(code, operand));
                return self.idiom(code, Idiom::SumProducts, halves);
            }
        };
        let (intrinsic, step) = self.form(names, ty);
        let apply = |first: u32| {
            let arguments = operands.map(|operand| piece(code, operand, first, step));
            call(code, intrinsic, &arguments)
        };
        let pieces: SmallVec<[Value; 8]> = (0..ty.lanes()).step_by(step as usize).map(apply).collect();
        let whole = code.concatenate(&pieces);
        let lanes = ty.bits().div_ceil(code.ty(whole).element().bits());
        code.pick(whole, 0..lanes)
    }

    /// The one of two intrinsics, for 128 and for 256 bits, that suits `ty`, and how many lanes of `ty` it takes.
    fn form(self, names: [&str; 2], ty: Type) -> (Intrinsic, u32) {
        let is_wide = ty.bits() > 128 && self.has(x86::AVX2);
        let intrinsic = Intrinsic::named(names[usize::from(is_wide)].as_bytes()).expect("the intrinsic is listed");
        (intrinsic, (128 << u32::from(is_wide)) / ty.element().bits())
    }

    fn pack(self, code: &mut Builder, names: [&str; 2], vector: Value) -> Value {
        let ty = code.ty(vector);
        let (intrinsic, step) = self.form(names, ty.element().vector(ty.lanes().div_ceil(2)));
        let pack = |first: u32| {
            let low = piece(code, vector, first, step);
            let high = if first + step < ty.lanes() { piece(code, vector, first + step, step) } else { low };
            let packed = call(code, intrinsic, &[low, high]);
            // The wide form packs each half by itself.
            let quarters = if code.ty(packed).bits() > 128 { [0, 2, 1, 3] } else { [0, 1, 2, 3] };
            let size = step / 2;
            code.pick(packed, (0..2 * step).map(|lane| quarters[(lane / size) as usize] * size + lane % size))
        };
        let pieces: SmallVec<[Value; 8]> = (0..ty.lanes()).step_by(2 * step as usize).map(pack).collect();
        let whole = code.concatenate(&pieces);
        code.pick(whole, 0..ty.lanes())
    }

    /// Whether it loads and stores only those `lane`s that a mask chooses, in vectors that fill whole registers.
    pub fn has_masked_access(self, lane: Type) -> bool {
        self.has(x86::AVX2) && lane.bits() >= 32 && lane != Type::PTR
    }

    /// Adds a load of the lanes of a `ty` that the vector of `i1` `mask` chooses.
    pub fn masked_load(self, code: &mut Builder, ty: Type, address: Value, mask: Value) -> Value {
        let names = match ty.element().bits() {
            32 => ["avx2.maskload.d", "avx2.maskload.d.256"],
            _ => ["avx2.maskload.q", "avx2.maskload.q.256"],
        };
        let pieces = self.masked(code, names, ty, address, &[mask]);
        let whole = code.concatenate(&pieces);
        let whole = code.pick(whole, 0..ty.lanes());
        if ty.element().is_float() { code.cast(Bitcast, whole, ty) } else { whole }
    }

    /// Adds a store of the lanes of `vector` that `mask` chooses.
    pub fn masked_store(self, code: &mut Builder, address: Value, vector: Value, mask: Value) {
        let ty = code.ty(vector);
        let (names, lane) = match ty.element().bits() {
            32 => (["avx2.maskstore.d", "avx2.maskstore.d.256"], Type::I32),
            _ => (["avx2.maskstore.q", "avx2.maskstore.q.256"], Type::I64),
        };
        let bits = if ty.element() == lane { vector } else { code.cast(Bitcast, vector, ty.with_element(lane)) };
        self.masked(code, names, ty, address, &[mask, bits]);
    }

    /// `vectors` are the mask, and what is stored.
    fn masked(self, code: &mut Builder, names: [&str; 2], ty: Type, address: Value, vectors: &[Value]) -> Vec<Value> {
        let ((intrinsic, step), bits) = (self.form(names, ty), ty.element().bits());
        let signs = code.cast(SExt, vectors[0], ty.with_element(Type::int(bits)));
        let access = |first: u32| {
            let mut arguments = vec![code.offset(address, (first * bits / 8).into())];
            arguments.extend([signs].iter().chain(&vectors[1..]).map(|&vector| piece(code, vector, first, step)));
            call(code, intrinsic, &arguments)
        };
        (0..ty.lanes()).step_by(step as usize).map(access).collect()
    }
}

/// `count` lanes of `vector` from `first` on, with zeros past its end.
fn piece(code: &mut Builder, vector: Value, first: u32, count: u32) -> Value {
    let ty = code.ty(vector);
    if first + count <= ty.lanes() {
        return code.pick(vector, first..first + count);
    }
    let zeros = code.zero(ty);
    code.shuffle([vector, zeros], (first..first + count).map(|lane| Some(lane.min(ty.lanes()))))
}

/// The two halves of each lane of 32 bits.
fn as_halves(code: &mut Builder, vector: Value) -> Value {
    let ty = Type::I16.vector(2 * code.ty(vector).lanes());
    let known: Option<Vec<u64>> = code.elements(vector).iter().map(|&lane| code.as_bits(lane)).collect();
    let Some(known) = known.filter(|known| !known.is_empty()) else { return code.cast(Bitcast, vector, ty) };
    let halves = known.into_iter().flat_map(|lane| [lane, lane >> 16]);
    let halves: Vec<Value> = halves.map(|half| code.constant(Type::I16, half)).collect();
    code.compound(ty, &halves)
}

fn call(code: &mut Builder, intrinsic: Intrinsic, arguments: &[Value]) -> Value {
    let node = intrinsic.node(code, arguments);
    code.push(node, intrinsic.results().first().copied().unwrap_or(Type::VOID))
}
