//! Arithmetic, memory and aggregates, beside Rust's own.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use hardie::jit::{FunctionType, Native};
use hardie::{Access, Atomic, Builder, Data, MathFunction, Promise, Signature, Type, Value};

use super::compiled;

macro_rules! like_rust {
    ($ty:ty, $samples:expr, $($method:ident $expected:expr),* $(,)?) => {$(
        let expected: fn($ty, $ty) -> $ty = $expected;
        let build = |b: &Builder| b.ret(b.convert(b.$method(b.param(0), b.param(1)), <$ty>::ty()));
        for f in compiled::<fn($ty, $ty) -> $ty>(build) {
            for (x, y) in $samples.into_iter().flat_map(|x| $samples.map(|y| (x, y))) {
                let (found, expected) = (unsafe { f.call(x, y) }.to_string(), expected(x, y).to_string());
                assert_eq!(found, expected, "{}({x}, {y}) of {}", stringify!($method), stringify!($ty));
            }
        }
    )*};
}

macro_rules! integers_like_rust {
    ($($ty:ty)*) => {$(
        like_rust!($ty, [1, 3, 67, <$ty>::MAX, <$ty>::MAX / 2 + 2, (0 as $ty).wrapping_sub(7)],
            add |x, y| x.wrapping_add(y), sub |x, y| x.wrapping_sub(y), mul |x, y| x.wrapping_mul(y),
            div |x, y| x / y, rem |x, y| x % y, and |x, y| x & y, or |x, y| x | y, xor |x, y| x ^ y,
            shl |x, y| x.wrapping_shl(y as u32), shr |x, y| x.wrapping_shr(y as u32),
            min |x, y| x.min(y), max |x, y| x.max(y),
            saturating_add |x, y| x.saturating_add(y), saturating_sub |x, y| x.saturating_sub(y),
            add_overflows |x, y| x.checked_add(y).is_none().into(), sub_overflows |x, y| x.checked_sub(y).is_none().into(),
            mul_overflows |x, y| x.checked_mul(y).is_none().into(),
            eq |x, y| (x == y).into(), ne |x, y| (x != y).into(), lt |x, y| (x < y).into(),
            le |x, y| (x <= y).into(), gt |x, y| (x > y).into(), ge |x, y| (x >= y).into(),
        );
    )*};
}

#[test]
fn the_type_chooses_the_operation() {
    integers_like_rust!(i8 u32 i128);
    like_rust!(f64, [1.5, -7.0, f64::INFINITY, f64::NAN],
        add |x, y| x + y, sub |x, y| x - y, mul |x, y| x * y, div |x, y| x / y, rem |x, y| x % y,
        min f64::min, max f64::max, copy_sign f64::copysign,
        eq |x, y| (x == y).into(), ne |x, y| (x != y).into(), lt |x, y| (x < y).into(), ge |x, y| (x >= y).into(),
    );
}

type Case = (fn(&Builder, Value) -> Value, i64);

/// Checks what each case makes of -300.
fn check(cases: &[Case]) {
    for (index, &(build, expected)) in cases.iter().enumerate() {
        for f in compiled::<fn(i64) -> i64>(|b| b.ret(b.convert(build(b, b.param(0)), Type::I64))) {
            assert_eq!(unsafe { f.call(-300) }, expected, "case {index}");
        }
    }
}

#[test]
fn bits_and_conversions() {
    check(&[
        (|b, x| b.neg(x), 300),
        (|b, x| b.not(x), 299),
        (|b, x| b.abs(x), 300),
        (|b, x| b.leading_zeros(b.neg(x)), 55),
        (|b, x| b.trailing_zeros(x), 2),
        (|b, x| b.count_ones(x), (-300_i64).count_ones().into()),
        (|b, x| b.swap_bytes(x), (-300_i64).swap_bytes()),
        (|b, x| b.reverse_bits(x), (-300_i64).reverse_bits()),
        (|b, x| b.funnel_shl(x, x, 70), (-300_i64).rotate_left(6)),
        (|b, x| b.funnel_shr(x, x, 5), (-300_i64).rotate_right(5)),
        (|b, x| b.mul_high(x, i64::MAX), -150),
        (|b, x| b.freeze(b.promise(b.div(x, 4), Promise::Exact)), -75),
        (|b, x| b.convert(x, Type::U8), 212),
        (|b, x| b.convert(x, Type::int(9)), 212),
        (|b, x| b.shr(b.shl(b.convert(x, Type::int(200)), 100), b.convert(b.neg(x), Type::int(200))), -300),
        (|b, x| b.convert(x, Type::BOOL), 1),
        (|b, x| b.offset(b.convert(x, Type::PTR), 5), -295),
        (|b, x| b.mul(b.convert(x, Type::F80), -0.25), 75),
        (|b, x| b.mul(b.mul(b.mul(b.convert(x, Type::F128), 5e-324), 2_f64.powi(1000)), 2_f64.powi(74)), -300),
        (|b, x| b.sub(b.convert(b.add(x, 1_i64 << 62), Type::F80), (1_i64 << 62) + 1), -301),
        (|b, x| b.add(b.add(b.convert(x, Type::F128), i64::MAX), i64::MIN), -301),
        (|b, _| b.constant(Type::F32, (1_i64 << 60) + (1 << 36) + 1), (1 << 60) + (1 << 37)),
        (|b, x| b.sqrt(b.fma(b.convert(x, Type::F32), -3, 0.0)), 30),
        (|b, x| b.math(MathFunction::Floor, &[b.div(b.convert(x, Type::F64), 7)]), -43),
        (|b, x| b.bitcast(b.convert(x, Type::F64), Type::I64), (-300_f64).to_bits() as i64),
        (|b, x| b.field(b.bitcast(x, Type::array(Type::U16, 4)), 0), 65236),
        (|b, x| b.select(b.not(b.lt(x, 0)), x, 9), 9),
    ]);
}

#[test]
fn vectors_and_the_machine() {
    check(&[
        (|b, x| b.lane(b.add(b.splat(x, 3), 1), 2), -299),
        (|b, x| b.lane(b.shuffle(b.splat(x, 2), b.with_lane(b.splat(x, 2), 1, 8), &[0, 3, 1]), 1), 8),
        (|b, x| b.lane(b.select(b.gt(b.splat(x, 4), 0), b.splat(x, 4), 6), b.and(x, 3)), 6),
        (|b, x| b.intrinsic("sse2.pmovmskb.128", &[b.splat(b.convert(x, Type::I8), 16)], &[Type::I32])[0], 0xffff),
        (
            |b, x| {
                b.assembly(
                    "leaq 1($2), $0; leaq 2($2), $1",
                    &[("&r", Type::I64), ("r", Type::I64)],
                    &[("r", x)],
                    &["rcx"],
                )[1]
            },
            -298,
        ),
    ]);
}

#[test]
fn memory_and_data() {
    check(&[
        (
            |b, x| {
                let cell = b.slot(Type::I64);
                b.store_with(cell, x, Release);
                b.atomic(Atomic::Max, cell, b.constant(Type::I64, 5), Relaxed);
                b.fence(SeqCst);
                let [(_, missed), (old, hit)] =
                    [4, 5].map(|expected| b.compare_exchange(cell, b.constant(Type::I64, expected), 70, SeqCst));
                b.select(b.and(hit, b.not(missed)), b.add(old, b.load_with(Type::I64, cell, Acquire)), 0)
            },
            75,
        ),
        (
            |b, x| {
                let (saved, bytes) = (b.save_stack(), b.allocate(Type::U8, b.neg(x)));
                b.fill_bytes(bytes, 1, 300);
                b.store_with(b.offset(bytes, 1), b.convert(x, Type::I16), Access::new().align(1).volatile());
                b.copy_bytes(b.offset(bytes, 2), bytes, 8);
                let word =
                    b.load_with(Type::U32, b.element_address(Type::U16, bytes, 1), Access::new().align(1).region(1));
                b.restore_stack(saved);
                word
            },
            0x01fe_d401,
        ),
        (
            |b, _| {
                let (module, node) = (b.module(), Type::structure(&[Type::U8, Type::PTR, Type::F80]));
                let entry = Data::new().int(Type::U8, 7).address(module.global("ring"), 0).float(Type::F80, 30.0);
                let ring = module.constant("ring", Data::new().nested(&entry).bytes("x").nested(&entry));
                let second = b.load(node, b.offset(b.address(ring), 48));
                b.add(b.convert(b.load(Type::U8, b.field(second, 1)), Type::F80), b.field(second, 2))
            },
            37,
        ),
        (|b, _| b.load(Type::I32, b.address(b.module().thread_local("own", Some(Data::new().int(Type::I32, -4))))), -4),
    ]);
}

#[test]
fn the_frame_is_known() {
    check(&[
        (|b, _| b.eq(b.load(Type::PTR, b.offset(b.frame_address(), 8)), b.return_address()), 1),
        (
            |b, x| {
                let mut total = x;
                for slot in [b.slot(Type::I64), b.slot(Type::I64)] {
                    b.start_lifetime(slot);
                    b.store_with(slot, total, Access::new().volatile());
                    total = b.add(b.load_with(Type::I64, slot, Access::new().volatile()), x);
                    b.end_lifetime(slot);
                }
                total
            },
            -900,
        ),
    ]);
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
struct Mixed(f32, u8, f64);

unsafe impl Native for Mixed {
    fn ty() -> Type {
        Type::structure(&[Type::F32, Type::U8, Type::F64])
    }
}

#[test]
fn structs_cross_to_and_from_rust() {
    extern "C" fn double(Mixed(a, b, c): Mixed) -> Mixed {
        Mixed(2.0 * a, 2 * b, 2.0 * c)
    }
    let signature = <fn(Mixed) -> Mixed>::signature();
    let build = |b: &Builder| b.ret(b.with_field(b.call((b.param(1), &signature), &[b.param(0)]), 1, 9));
    for f in compiled::<fn(Mixed, *const ()) -> Mixed>(build) {
        assert_eq!(unsafe { f.call(Mixed(1.5, 2, 4.0), double as *const ()) }, Mixed(3.0, 9, 8.0));
    }
}

#[test]
fn variadic_arguments_are_promoted_and_passed_on() {
    let build = |b: &Builder| {
        let module = b.module();
        let forward = module.function("forward", &Signature::variadic(&[Type::PTR], Type::I32));
        let inner = module.define(forward);
        let (list, print) = (inner.va_start(), Signature::new(&[Type::PTR; 3], Type::I32));
        let arguments = [inner.param(0), inner.string("%d %.1f"), inner.va_copy(list)];
        inner.call(module.function("vsprintf", &print), &arguments);
        inner.ret(inner.convert(inner.va_arg(list, Type::I8), Type::I32));
        inner.finish().unwrap();
        b.ret(b.call(forward, &[b.param(0), b.constant(Type::I8, -3), b.constant(Type::F32, 2.5)]));
    };
    for f in compiled::<fn(*mut u8) -> i32>(build) {
        let mut text = [0; 7];
        assert_eq!((unsafe { f.call(text.as_mut_ptr()) }, &text), (-3, b"-3 2.5\0"));
    }
}
