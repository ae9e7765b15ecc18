//! Modules that are added to a JIT one after another.

use std::ffi::c_void;
use std::sync::atomic::{AtomicI64, Ordering};
use std::{fs, thread};

use hardie::jit::FunctionType;
use hardie::{Attribute, Data, Jit, Level, MathFunction, Module, Options, Type};

use super::define;

type Unary = fn(i64) -> i64;

/// A module whose function `name` adds `addend` to what `callee` gives.
fn adder(name: &str, callee: &str, addend: i64) -> Module {
    let module = Module::new(name);
    let callee = module.function(callee, &Unary::signature());
    define::<Unary>(&module, name, |b| b.ret(b.add(b.call(callee, &[b.param(0)]), addend)));
    module
}

fn call(jit: &Jit, name: &str) -> i64 {
    unsafe { jit.function::<Unary>(name).unwrap().call(-1) }
}

#[test]
fn later_modules_see_earlier_ones_and_the_host() {
    extern "C" fn triple(number: i64) -> i64 {
        3 * number
    }
    let mut jit = Jit::default();
    jit.provide("triple", triple as *const c_void);
    jit.add(adder("first", "labs", 10)).unwrap();
    jit.add(adder("second", "first", 100)).unwrap();
    let newer = jit.add(adder("first", "triple", 0)).unwrap();
    assert_eq!([call(&jit, "first"), call(&jit, "second")], [-3, 111]);
    assert_eq!([jit.remove(newer), jit.remove(newer)], [true, false]);
    assert_eq!(call(&jit, "first"), 11);
}

#[test]
fn code_for_this_cpu_uses_it() {
    let module = || {
        let module = Module::new("bits");
        define::<Unary>(&module, "f", |b| b.ret(b.count_ones(b.param(0))));
        module
    };
    let options = Options::default().for_this_cpu();
    let assembly = module().compile(&Options { emit: hardie::Emit::Assembly, ..options.clone() }).unwrap().bytes;
    assert_eq!(String::from_utf8_lossy(&assembly).contains("popcnt"), is_x86_feature_detected!("sse4.2"));
    let mut jit = Jit::new(options);
    jit.add(module()).unwrap();
    assert_eq!(call(&jit, "f"), 64);
}

#[test]
fn a_namesake_of_a_c_function_is_not_taken_for_it() {
    let mut jit = Jit::default();
    jit.add(adder("labs", "llabs", 10)).unwrap();
    jit.add(adder("caller", "labs", 0)).unwrap();
    assert_eq!(call(&jit, "caller"), 11);
}

#[test]
fn the_compilers_own_calls_go_to_c() {
    let (mut jit, module) = (Jit::default(), Module::new("math"));
    jit.add(adder("cos", "labs", 10)).unwrap();
    define::<fn(f64) -> f64>(&module, "f", |b| b.ret(b.math(MathFunction::Cos, &[b.param(0)])));
    jit.add(module).unwrap();
    assert_eq!(unsafe { jit.function::<fn(f64) -> f64>("f").unwrap().call(0.0) }, 1.0);
}

#[test]
fn a_module_may_declare_what_the_compiler_calls() {
    let doubled = super::compiled::<fn(f64) -> f64>(|b| {
        b.module().function("ldexp", &<fn(f64, i32) -> f64>::signature());
        b.ret(b.math(MathFunction::LdExp, &[b.param(0), b.constant(Type::I32, 1)]));
    });
    assert_eq!(doubled.map(|function| unsafe { function.call(1.5) }), [3.0; 2]);
}

#[test]
fn data_cannot_be_imported_as_a_function() {
    let (mut jit, module) = (Jit::default(), Module::new("data"));
    module.variable("table", Data::new().bytes([1]));
    jit.add(module).unwrap();
    assert!(jit.add(adder("f", "table", 0)).unwrap_err().message().contains("defined as data"));
}

#[test]
fn a_removed_module_is_never_started() {
    let (mut jit, module) = (Jit::default(), Module::new("removed"));
    define::<fn()>(&module, "begin", |b| b.trap());
    module.set(module.function("begin", &<fn()>::signature()), Attribute::Constructor);
    let id = jit.add(module).unwrap();
    jit.remove(id);
    jit.add(adder("f", "labs", 0)).unwrap();
    assert_eq!(call(&jit, "f"), 1);
    unsafe { jit.start() };
}

#[test]
fn hidden_and_weak_imports_are_linked_at_any_distance() {
    static FAR: i64 = 40;
    let (mut jit, module) = (Jit::default(), Module::new("imports"));
    jit.provide("far", (&raw const FAR).cast());
    let [far, absent] = ["far", "absent"].map(|name| module.global(name));
    module.set(far, Attribute::Hidden);
    module.set(absent, Attribute::Weak);
    define::<Unary>(&module, "f", |b| {
        b.ret(b.add(b.load(Type::I64, b.address(far)), b.convert(b.address(absent), Type::I64)))
    });
    jit.add(module).unwrap();
    assert_eq!(call(&jit, "f"), 40);
}

#[test]
fn what_does_not_fit_is_refused() {
    let mut jit = Jit::default();
    jit.add(adder("first", "labs", 0)).unwrap();
    let other = Module::new("other");
    other.function("first", &<fn(f64)>::signature());
    let errors = [
        jit.add(other).err(),
        jit.add(adder("second", "nowhere", 0)).err(),
        jit.function::<fn()>("first").err(),
        jit.function::<Unary>("second").err(),
    ];
    let causes =
        ["imported as `fn(f64) -> void`", "`nowhere` is not defined", "is `fn(i64) -> i64`, not", "not a function"];
    for (error, cause) in errors.into_iter().zip(causes) {
        assert!(error.as_ref().is_some_and(|error| error.message().contains(cause)), "{error:?}");
    }
}

#[test]
fn a_module_lives_as_long_as_it_is_needed() {
    static STATE: AtomicI64 = AtomicI64::new(0);
    let (mut jit, module) = (Jit::default(), adder("first", "labs", 0));
    jit.provide("state", STATE.as_ptr().cast());
    for (name, attribute, state) in [("begin", Attribute::Constructor, 1), ("end", Attribute::Destructor, 2)] {
        define::<fn()>(&module, name, |b| {
            b.store(b.address(module.global("state")), b.constant(Type::I64, state));
            b.ret_void();
        });
        module.set(module.function(name, &<fn()>::signature()), attribute);
    }
    let ids = [jit.add(module).unwrap(), jit.add(adder("second", "first", 5)).unwrap()];
    assert!(jit.function::<Unary>("second").is_err());
    unsafe { jit.start() };
    let second = jit.function::<Unary>("second").unwrap();
    assert_eq!(ids.map(|id| jit.remove(id)), [true; 2]);
    assert_eq!((unsafe { second.call(-1) }, STATE.load(Ordering::Relaxed), jit.address("first")), (6, 1, None));
    drop(second);
    assert_eq!(STATE.load(Ordering::Relaxed), 2);
}

#[test]
fn freed_memory_goes_back_to_the_system() {
    let mut jit = Jit::new(Options::at(Level::O0));
    for _ in 0..256 {
        let module = Module::new("huge");
        module.variable("huge", Data::new().zeros(Type::array(Type::U8, 1 << 30)));
        let id = jit.add(module).unwrap();
        jit.remove(id);
    }
    let status = fs::read_to_string("/proc/self/statm").unwrap();
    let gibibytes = status.split(' ').next().unwrap().parse::<u64>().unwrap() >> 18;
    assert!(gibibytes < 128, "{gibibytes} GiB are still mapped");
}

#[test]
fn a_long_chain_of_modules_is_freed_without_recursion() {
    let build = || {
        let mut jit = Jit::new(Options::at(Level::O0));
        jit.provide("f0", hardie::jit::host_symbol(b"labs").unwrap());
        (0..2000).for_each(|index| _ = jit.add(adder(&format!("f{}", index + 1), &format!("f{index}"), 1)).unwrap());
        jit.function::<Unary>("f2000").unwrap()
    };
    let last = build();
    assert_eq!(unsafe { last.call(-1) }, 2001);
    thread::Builder::new().stack_size(64 << 10).spawn(move || drop(last)).unwrap().join().unwrap();
}

#[test]
fn perf_is_told_the_names() {
    let mut jit = Jit::new(Options { perf_map: true, ..Options::default() });
    jit.add(adder("named for perf", "labs", 1)).unwrap();
    let path = format!("/tmp/perf-{}.map", std::process::id());
    let map = fs::read_to_string(&path).unwrap();
    fs::remove_file(path).unwrap();
    let [address, size, name] = map.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{map}") };
    assert_eq!(
        (address, name),
        (&*format!("{:x}", jit.address("named for perf").unwrap() as usize), "named for perf\n")
    );
    assert!((5..64).contains(&u64::from_str_radix(size, 16).unwrap()));
}

#[test]
fn threads_build_the_same_object_as_one_does() {
    let object = |threads: usize| {
        let module = Module::new("threads");
        let functions: Vec<_> =
            (0..64).map(|index| module.function(&format!("f{index}"), &Unary::signature())).collect();
        let build = |index: usize| {
            let b = module.define(functions[index]);
            let sum = (0..40).fold(b.param(0), |sum, step| b.add(b.mul(sum, sum), index + step));
            b.ret(b.call(functions[index / 2], &[sum]));
            b.finish().unwrap();
        };
        thread::scope(|scope| {
            (0..threads).for_each(|first| _ = scope.spawn(move || (first..64).step_by(threads).for_each(build)))
        });
        module.compile(&Options::default()).unwrap().bytes
    };
    assert_eq!(object(1), object(4));
}
