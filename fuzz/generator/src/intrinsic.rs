//! The `llvm.x86.*` intrinsics, but for those that read or set the machine's state.

use std::sync::LazyLock;

use hardie_ir::Opcode::{Add, And, Bitcast};
use hardie_ir::{Features, GlobalKind, Intrinsic, Type, Value, x86};

use crate::body::Body;
use crate::memory::POINTEE_SIZE;

/// The starts of the names that the interpreter refuses.
const STATEFUL: [&str; 6] = ["rdrand", "rdseed", "rdtsc", "sse.ldmxcsr", "sse.stmxcsr", "xgetbv"];
/// Parts of the names whose results have open bits that are not those of a floating-point NaN.
const OPEN: [&str; 3] = ["rcp", "rsqrt", "vcvtps2ph"];

/// An intrinsic needs the features of every row that is part of its name.
const NEEDS: &[(&str, Features)] = &[
    ("sse3.", x86::SSE3),
    ("ssse3.", x86::SSSE3),
    ("sse41.", x86::SSE41),
    ("sse42.", x86::SSE42),
    ("crc32", x86::CRC32),
    ("avx.", x86::AVX),
    ("avx2.", x86::AVX2),
    ("avx512.", x86::AVX512VL),
    (".512", x86::AVX512BW),
    ("fma.", x86::FMA),
    ("vcvtps2ph", x86::F16C),
    ("bextr", x86::BMI),
    ("bzhi", x86::BMI2),
    ("pdep", x86::BMI2),
    ("pext", x86::BMI2),
    ("sha", x86::SHA),
    ("aesni.", x86::AES),
    ("aesenc.", x86::VAES),
    ("aesenclast.", x86::VAES),
    ("aesdec.", x86::VAES),
    ("aesdeclast.", x86::VAES),
    ("pclmulqdq", x86::PCLMUL),
    ("pclmulqdq.", x86::VPCLMULQDQ),
];

/// Each intrinsic that may be generated, with the features that it needs.
static CANDIDATES: LazyLock<Vec<(Intrinsic, Features)>> = LazyLock::new(|| {
    let is_stateless = |own: &Intrinsic| !STATEFUL.iter().any(|start| own.name().starts_with(start));
    let needs = |name: &str| NEEDS.iter().filter(|row| name.contains(row.0)).fold(0, |all, row| all | row.1.0);
    Intrinsic::all().filter(is_stateless).map(|own| (own, Features(needs(own.name())))).collect()
});

impl Body<'_> {
    fn features(&self) -> Features {
        match &self.world.module.borrow().globals[self.global].kind {
            GlobalKind::Function(info) => info.features,
            _ => Features::default(),
        }
    }

    pub fn intrinsic_statement(&self) {
        let features = self.features();
        let usable: Vec<_> = CANDIDATES.iter().filter(|row| features.includes(row.1)).map(|row| row.0).collect();
        (0..self.between(1, 3)).for_each(|_| self.use_intrinsic(self.pick(&usable)));
    }

    fn use_intrinsic(&self, intrinsic: Intrinsic) {
        let (name, params) = (intrinsic.name(), intrinsic.params());
        let is_wild = params.iter().all(|param| param.ty != Type::PTR) && self.one_in(12);
        let mut arguments: Vec<Value> = Vec::new();
        for param in params {
            let earlier = arguments.iter().copied().find(|&other| self.ty(other) == param.ty);
            arguments.push(match earlier {
                _ if param.is_immediate => self.int(param.ty, self.immediate(name) as i64),
                _ if param.ty == Type::PTR => self.accessed_memory(name),
                _ if is_wild => self.wild_operand(param.ty),
                Some(earlier) if self.one_in(8) => earlier,
                _ => self.exact_argument(param.ty),
            });
        }
        if name.contains("gather") {
            // From the middle of the memory, these reach neither end at any scale.
            arguments[2] = self.apply_int(Add, self.apply_int(And, arguments[2], 7), -4);
            arguments[1] = self.offset(arguments[1], POINTEE_SIZE / 2);
        }
        let ty = intrinsic.result(&self.context());
        let node = intrinsic.node(&mut self.edit(), &arguments);
        let result = self.push(node, ty);
        if ty == Type::VOID {
            return;
        }
        if is_wild || OPEN.iter().any(|part| name.contains(part)) {
            self.keep_wild(result);
        } else if ty.element().is_float() {
            // The cell shows the bits of a NaN, of which masks are made.
            self.keep_wild(result);
            self.keep(self.canonical(result));
        } else {
            self.keep(result);
        }
    }

    fn immediate(&self, name: &str) -> u64 {
        match name.split('.').find(|word| ["gather", "cmp", "round", "vcvtps2ph"].contains(word)) {
            Some("gather") => 1 << self.below(4),
            Some("cmp") if self.features().includes(x86::AVX) => self.below(32),
            Some("round") => self.below(16),
            Some(_) => self.below(8),
            None => self.below(256),
        }
    }

    fn accessed_memory(&self, name: &str) -> Value {
        let size = if name.contains("gather") { POINTEE_SIZE } else { POINTEE_SIZE / 2 };
        let writes = name.contains("maskstore") || name.contains("maskmov");
        self.locate(self.raw_region(size, writes), size, 1).0
    }

    /// A value without an open bit, even in a NaN. It is often small, as counts and lengths are.
    fn exact_argument(&self, ty: Type) -> Value {
        let small = |ty| self.apply_int(And, self.value(ty), self.pick(&[3, 15, 31, 63, 0x1f1f]));
        match (ty.element().is_float(), self.below(6)) {
            (true, 0) => self.cast(Bitcast, self.value(ty.with_element(Type::int(ty.element().bits()))), ty),
            (true, 1 | 2) => self.constant(ty),
            (true, _) => self.canonical(self.value(ty)),
            (false, 0) => small(ty),
            (false, 1) if ty.is_vector() && ty.element() != Type::I64 => {
                self.cast(Bitcast, small(Type::I64.vector(ty.bits() / 64)), ty)
            }
            (false, _) => self.operand(ty),
        }
    }
}
