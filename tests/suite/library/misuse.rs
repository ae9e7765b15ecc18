//! Mistakes give errors that name the call, and never a panic or code.

use std::sync::atomic::Ordering;

use hardie::jit::FunctionType;
use hardie::{
    Access, Atomic, Attribute, Builder, Data, Level, MathFunction, Module, Options, Promise, Signature, Switch, Type,
    Value,
};

use crate::random::{picker, setting};

type Mistake = fn(&Builder, Value);

#[rustfmt::skip]
const MISTAKES: &[(Mistake, &str, &str)] = &[
    (|b, x| b.ret(b.add(x, b.zero(Type::F64))), "add", "has the type `f64`, but `i64` is expected"),
    (|b, _| b.ret(b.add(1, 2)), "add", "only numbers are given"),
    (|b, _| b.ret(b.constant(Type::U8, 256)), "constant", "256 does not fit `u8`"),
    (|b, x| b.ret(b.sqrt(x)), "sqrt", "does not apply to `i64`"),
    (|b, _| b.ret(b.param(1)), "param", "`fn(i64) -> i64` has no parameter 1"),
    (|b, _| b.ret(1.5), "ret", "1.5 is given"),
    (|b, _| b.ret_void(), "ret_void", "must return a `i64`"),
    (|b, x| b.ret(b.load(Type::I64, x)), "load", "`ptr` is expected"),
    (|b, x| b.ret(b.field(b.zero(Type::structure(&[x.ty()])), 1)), "field", "`struct { i64 }` has no field 1"),
    (|b, _| b.ret(b.zero(Type::array(Type::int(0), 2))), "zero", "an integer has 1 to 65,536 bits"),
    (|b, _| b.ret(b.load_with(Type::I64, b.slot(Type::I64), Ordering::Release)), "load_with", "cannot be release"),
    (|b, _| b.jump(b.block()), "block", "has no terminator"),
    (|_, _| {}, "define", "has no terminator"),
    (|b, _| b.jump(b.current_block()), "jump", "entry block"),
    (|b, x| { b.ret(x); b.switch_to(b.current_block()) }, "switch_to", "has its terminator already"),
    (|b, x| b.switch(x, Switch::new(b.block()).range(1..=9, b.block()).case(9, b.block())), "switch", "two cases for 9"),
    (|b, x| { let next = b.block(); b.jump(next); b.switch_to(next); b.ret(b.phi(x.ty())) }, "phi", "no incoming value"),
    (|b, x| b.ret(skipped(b, x, || b.mul(x, x))), "ret", "`mul at tests/"),
    (|b, x| b.ret(b.field(skipped(b, x, || b.zero(Type::array(x.ty(), 2))), 0)), "field", "is used before it is defined"),
    (|b, x| b.ret(b.call(import(b), &[x, x])), "call", "takes 1 arguments, not 2"),
    (|b, x| b.ret(b.call(import(b), &[x])), "call", "argument 0 has the type `i64`, but `i32`"),
    (|b, _| b.ret(b.call(import(b), &[b.zero(Type::I32)])), "ret", "the result of a `void` function"),
    (|b, _| b.tail_call(import(b), &[b.zero(Type::I32)]), "tail_call", "must be `fn(i64) -> i64`"),
    (|b, _| b.ret(b.module().define(import(b)).zero(Type::I64)), "ret", "belongs to another function"),
    (|b, _| b.ret(b.address(Module::new("other").global("g"))), "address", "belongs to another module"),
    (|b, x| _ = b.named_variable("x", Type::F64, x), "named_variable", "describes `f64`, not `i64`"),
    (|b, x| { b.debug_function("f", x.ty(), "f.lang", 1); b.close_scope() }, "close_scope", "no scope is open"),
    (|b, x| _ = b.module().debug_struct("S", Type::structure(&[x.ty()]), &[]), "debug_struct", "more than 0 fields"),
    (|b, _| b.ret(b.lt(b.zero(Type::I8), 200)), "lt", "200 is out of the range of `i8`"),
    (|b, _| b.ret(b.div(b.zero(Type::U64), -2)), "div", "-2 is out of the range of `u64`"),
    (|b, x| b.ret(b.promise(skipped(b, x, || b.mul(x, x)), Promise::NoOverflow)), "promise", "just before"),
    (|b, x| { b.unwind_to(Some(b.block())); b.tail_call((b.zero(Type::PTR), &<fn(i64) -> i64>::signature()), &[x]) }, "tail_call", "landing pad"),
    (|b, _| pass_own_slot(b.module()), "tail_call", "argument 0 points into the frame"),
    (|b, _| b.module().set(import(b), Attribute::Constructor), "set", "only to a `fn() -> void`"),
    (|b, _| _ = b.module().constant("g", Data::new().address(b.module().thread_local("t", None), 0)), "constant", "`t` is thread-local"),
    (|b, _| _ = b.module().variable("g", (0..20).fold(Data::new(), |data, _| data.zeros(Type::array(Type::U64, 1 << 40)))), "variable", "128 TiB"),
    (|b, _| b.ret(b.va_start()), "va_start", "not variadic"),
    (|b, x| { drop(b.module().define(import(b))); b.ret(x) }, "define", "has not called `finish`"),
    (|b, _| drop(b.module().define(b.module().function("f", &<fn(i64) -> i64>::signature()))), "define", "has a body already"),
    (|b, x| b.ret(b.call(b.module().function("f", &<fn()>::signature()), &[x])), "function", "is declared as `fn(i64) -> i64`"),
    (|b, _| _ = b.module().function("g", &Signature::new(&[Type::int(256)], Type::VOID)), "function", "no one way to pass"),
    (|b, _| _ = b.module().constant("g", Data::new().int(Type::F32, 1)), "constant", "not an integer type"),
    (|b, _| b.module().set(b.module().global("g"), Attribute::Cold), "set", "only to functions"),
    (|b, _| b.module().set(import(b), Attribute::Section("a\0b")), "set", "zero byte"),
    (|b, x| { b.module().set(import(b), Attribute::Internal); b.ret(x) }, "set", "has no definition"),
    (|b, _| drop(b.module().define(b.module().function("memset", &<fn(i64)>::signature()))), "define", "C's `memset`"),
    (|b, x| { b.module().global("floor"); b.math(MathFunction::Floor, &[b.zero(Type::F64)]); b.ret(x) }, "math", "C's `floor`"),
    (|b, x| { b.rem(b.zero(Type::F32), 2); b.module().function("fmodf", &<fn()>::signature()); b.ret(x) }, "rem", "C's `fmodf`"),
];

fn import(b: &Builder) -> hardie::Function {
    b.module().function("import", &<fn(i32)>::signature())
}

fn pass_own_slot(module: &Module) {
    let function = module.function("again", &<fn(*mut u8)>::signature());
    let b = module.define(function);
    b.tail_call(function, &[b.offset(b.slot(Type::I64), 4)]);
}

/// What `make` gives in a block that may be skipped.
fn skipped(b: &Builder, x: Value, make: impl FnOnce() -> Value) -> Value {
    let [sometimes, always] = [b.block(), b.block()];
    b.branch(b.eq(x, 0), sometimes, always);
    b.switch_to(sometimes);
    let value = make();
    b.jump(always);
    b.switch_to(always);
    value
}

#[test]
fn a_mistake_names_its_call() {
    for &(mistake, call, cause) in MISTAKES {
        let module = Module::new("test");
        let b = module.define(module.function("f", &<fn(i64) -> i64>::signature()));
        mistake(&b, b.param(0));
        _ = b.finish();
        let error = module.compile(&Options::default()).expect_err(cause).to_string();
        assert!(error.contains(&format!("`{call}` at {}:", file!())) && error.contains(cause), "{call}: {error}");
    }
}

/// One call with arguments that are picked blindly.
fn blind_call(b: &Builder, values: &[Value], mut below: impl FnMut(usize) -> usize) -> Value {
    let scalars = [
        Type::BOOL,
        Type::U8,
        Type::I32,
        Type::I64,
        Type::int(77),
        Type::F32,
        Type::F64,
        Type::F80,
        Type::PTR,
        Type::PTR,
    ];
    let [first, second] = [(); 2].map(|()| scalars[below(scalars.len())]);
    let ty = match below(12) {
        0 => Type::vector(first, below(6) as u32),
        1 => Type::array(first, below(4) as u64),
        2 => Type::packed(&[first, second]),
        3 => Type::union(&[first, second]),
        4 => Type::structure(&[]),
        _ => first,
    };
    let [x, y] = [(); 2].map(|()| values[values.len() - 1 - below(values.len().min(4))]);
    let (address, small) = (b.slot(Type::array(Type::I128, 8)), below(4));
    let ordering = [Ordering::Relaxed, Ordering::Acquire, Ordering::Release, Ordering::SeqCst][below(4)];
    match below(24) {
        0 => b.div(x, x),
        1 => b.shl(x, y),
        2 => b.lt(x, x),
        3 | 4 => b.convert(x, ty),
        5 => b.bitcast(x, ty),
        6 => b.select(x, y, y),
        7 => b.splat(x, small as u32),
        8 => b.lane(x, y),
        9 => b.field(x, small),
        10 => b.with_field(x, small, y),
        11 => b.load_with(ty, address, ordering),
        12 | 13 => b.load(ty, address),
        14 => b.atomic([Atomic::Swap, Atomic::Add, Atomic::Min, Atomic::Xor][small], address, x, ordering),
        15 => b.math(MathFunction::ALL[below(MathFunction::ALL.len())], &[x, y][..1 + small % 2]),
        16 | 17 => b.call((address, &Signature::variadic(&[x.ty()], ty)), &[x, y]),
        18 => b.va_arg(b.va_start(), ty),
        19 => b.element_address(ty, address, x),
        20 => b.promise(b.mul(x, x), [Promise::NoOverflow, Promise::FastMath][small % 2]),
        21 => b.swap_bytes(x),
        22 => b.allocate(ty, x),
        _ => {
            b.store_with(address, x, Access::new().volatile().align(small as u32));
            y
        }
    }
}

/// Blocks that are joined blindly, with values that are used wherever they are.
fn blind_blocks(b: &Builder, below: &mut dyn FnMut(usize) -> usize) {
    if below(2) == 0 {
        b.debug_function("f", Type::VOID, "f.lang", 1);
    }
    let (blocks, landing) = ([b.current_block(), b.block(), b.cold_block(), b.block(), b.block()], b.block());
    let (mut values, mut variables) = (vec![b.param(0)], vec![b.variable(b.param(0))]);
    let (sink, callee) =
        (b.address(b.module().global("sink")), b.module().function("g", &<fn(i64) -> i64>::signature()));
    for block in blocks.into_iter().chain([landing]) {
        b.switch_to(block);
        if block == landing {
            b.landing_pad(&[]);
        }
        for _ in 0..below(4) {
            let (x, variable) = (values[below(2) * below(values.len())], variables[below(variables.len())]);
            match below(12) {
                0 | 1 => values.push(b.get(variable)),
                2 => b.set(variable, b.add(b.get(variable), x)),
                3 => variables.push(b.named_variable("v", Type::I64, x)),
                4 => variables.push(b.variable(x)),
                5 => b.unwind_to([None, Some(landing)][below(2)]),
                6 | 7 => values.push(b.call(callee, &[x])),
                8 => b.store(sink, b.address(b.label(blocks[1 + below(4)]))),
                9 => b.store(sink, b.get(variable)),
                10 => b.at(below(9) as u32, 1),
                _ => {
                    let phi = b.phi(Type::I64);
                    blocks.iter().for_each(|&from| b.incoming(phi, from, x));
                    values.push(phi);
                }
            }
        }
        let (x, [first, second]) = (values[below(2) * below(values.len())], [(); 2].map(|()| blocks[1 + below(4)]));
        match below(7) {
            0 => b.jump(first),
            1 | 2 => b.branch(b.eq(x, 3), first, second),
            3 => b.switch(x, Switch::new(first).case(1, second).range(9..=900, blocks[1 + below(4)])),
            4 => b.jump_indirect(b.load(Type::PTR, sink)),
            5 => b.unreachable(),
            _ => b.ret_void(),
        }
    }
}

/// Each body that `build` makes must be refused by `finish`, or else be compiled.
fn try_blindly(cases: u64, build: impl Fn(&Builder, &mut dyn FnMut(usize) -> usize)) {
    let mut objects = 0;
    for seed in (setting("HARDIE_SEED", 1) << 32..).take(cases as usize) {
        let (mut below, module) = (picker(seed), Module::new("test"));
        let b = module.define(module.function("f", &Signature::variadic(&[Type::I64, Type::F64], Type::VOID)));
        build(&b, &mut below);
        let (is_sound, text) = (b.finish().is_ok(), module.to_string());
        let mut options = Options::at([Level::O0, Level::O2][below(2)]);
        options.optimizer.verify_each = true;
        match module.compile(&options) {
            Ok(_) if is_sound => objects += 1,
            Ok(_) => panic!("seed {seed} compiles in spite of its mistake"),
            Err(error) => {
                assert!(!is_sound || error.message().contains("not supported"), "seed {seed}: {error}\n{text}")
            }
        }
    }
    assert!(objects > cases / 20, "only {objects} of {cases} cases are sound");
}

#[test]
fn blind_calls_give_an_error_or_an_object() {
    try_blindly(setting("HARDIE_CASES", 60) * 20, |b, below| {
        let mut values = vec![b.param(0), b.param(1)];
        for _ in 0..3 {
            values.push(blind_call(b, &values, &mut *below));
        }
        b.store(b.address(b.module().global("sink")), values[values.len() - 1]);
        b.ret_void();
    });
}

#[test]
fn blind_control_flow_gives_an_error_or_an_object() {
    try_blindly(setting("HARDIE_CASES", 60) * 10, blind_blocks);
}

#[test]
fn what_is_huge_is_refused() {
    let big = Type::array(Type::U8, 1 << 30);
    let mistakes: [&dyn Fn(&Builder); 4] = [
        &|b| (0..5).for_each(|_| _ = b.call((b.slot(big), &<fn()>::signature()), &[])),
        &|b| _ = b.call(b.module().function("g", &Signature::new(&[big; 5], Type::VOID)), &[b.zero(big); 5]),
        &|b| _ = b.module().constant("g", Data::new().bytes([1]).zeros(Type::array(big, 1 << 16))),
        &|b| {
            (0..3).for_each(|index| {
                _ = b.module().variable(&format!("g{index}"), Data::new().zeros(Type::array(big, 1 << 17)))
            })
        },
    ];
    for (index, mistake) in mistakes.into_iter().enumerate() {
        let module = Module::new("test");
        super::define::<fn()>(&module, "f", |b| {
            mistake(b);
            b.ret_void();
        });
        let error = module.compile(&Options::at(Level::O0)).err();
        assert!(error.as_ref().is_some_and(|error| error.message().contains("not supported")), "{index}: {error:?}");
    }
}
