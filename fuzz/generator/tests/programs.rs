//! The generator keeps its promises: its programs are valid and determined, and between them they have everything.

use std::collections::BTreeSet;

use hardie_generator::{Program, generate, random_bytes};
use hardie_ir::interpret::Interpreter;
use hardie_ir::{
    Flags, FloatPredicate, Function, IntPredicate, Intrinsic, MathFunction, Opcode, Ordering, RmwOperation, Type,
    Value, verify, verify_definition, verify_module,
};

fn program(seed: u64) -> Program {
    generate(&random_bytes(seed, 100 << (seed % 6)))
}

#[test]
fn programs_are_valid_and_determined() {
    let repetitive = (0..=255).map(|byte| generate(&[byte; 300]));
    for (seed, Program { module, bodies }) in (0..1500).map(program).chain(repetitive).enumerate() {
        verify_module(&module).unwrap();
        for (global, body) in bodies.entries().filter_map(|(global, body)| Some((global, body.as_ref()?))) {
            let verdict = verify(&module, body).and_then(|()| verify_definition(&module, global, body));
            verdict.unwrap_or_else(|fault| panic!("program {seed}: {fault}"));
        }
        let mut interpreter = Interpreter::new(&module, &bodies).unwrap();
        interpreter.fuel = 5_000_000;
        interpreter.run_main(&[b"generated"]).unwrap_or_else(|stop| panic!("program {seed}: {stop}"));
        assert!(interpreter.is_determined(), "program {seed} depends on something that is left open");
        let hash = module.global_named("hash").unwrap();
        assert_eq!(interpreter.variable(hash).known_bits(), [0xff; 8], "the hash of program {seed} is open");
    }
}

fn kind(ty: Type) -> String {
    match ty {
        _ if ty.is_aggregate() => "aggregate".into(),
        _ if ty.is_vector() => format!("vector of {}", kind(ty.element())),
        _ if ty.is_int() && ![1, 8, 16, 32, 64, 128].contains(&ty.bits()) => {
            if ty.bits() < 64 { "odd integer" } else { "wide integer" }.into()
        }
        _ => format!("{ty:?}"),
    }
}

fn flag_names(opcode: Opcode, flags: Flags) -> impl Iterator<Item = String> {
    (0..8).filter(move |bit| flags.bits() >> bit & 1 == 1).map(move |bit| format!("{opcode:?} with flag bit {bit}"))
}

fn describe(function: &Function, value: Value, seen: &mut BTreeSet<String>) {
    let node = function.stored(value);
    seen.extend([format!("{:?}", node.opcode), kind(function.ty(value))]);
    seen.extend(flag_names(node.opcode, node.flags));
    seen.extend(Intrinsic::of(node).map(Intrinsic::full_name));
    let ordering = || format!("{:?}", node.access().ordering);
    match node.opcode {
        Opcode::ICmp => seen.extend([format!("icmp {:?}", node.int_predicate())]),
        Opcode::FCmp => seen.extend([format!("fcmp {:?}", node.float_predicate())]),
        Opcode::UnaryMath | Opcode::BinaryMath => seen.extend([format!("math {:?}", node.math_function())]),
        Opcode::AtomicRmw => seen.extend([format!("atomicrmw {:?}", node.rmw_operation()), ordering()]),
        Opcode::Load | Opcode::Store => seen.extend([ordering()]),
        _ => {}
    }
}

/// The interpreter refuses these, which read or set the machine's state.
const STATEFUL: &str =
    "rdrand.16 rdrand.32 rdrand.64 rdseed.16 rdseed.32 rdseed.64 rdtsc rdtscp sse.ldmxcsr sse.stmxcsr xgetbv";

#[cfg(target_arch = "x86_64")]
fn host_supports(name: &str) -> bool {
    macro_rules! has {
        ($($feature:tt)+) => { $(is_x86_feature_detected!($feature))&&+ };
    }
    let is_long = name.ends_with(".256") || name.ends_with(".512");
    let has_extension = match name.split('.').next().unwrap() {
        "sse3" | "ssse3" => has!("ssse3"),
        "sse41" => has!("sse4.1"),
        "sse42" => has!("sse4.2"),
        "avx" => has!("avx"),
        "avx2" => has!("avx2"),
        "avx512" => has!("avx512vl"),
        "fma" => has!("fma"),
        "vcvtps2ph" => has!("f16c"),
        "bmi" => has!("bmi1" "bmi2"),
        "aesni" => has!("aes") && (!is_long || has!("vaes")),
        "pclmulqdq" => has!("pclmulqdq") && (!is_long || has!("vpclmulqdq")),
        other => !other.starts_with("sha") || has!("sha"),
    };
    has_extension && (!name.ends_with(".512") || has!("avx512bw"))
}

#[cfg(not(target_arch = "x86_64"))]
fn host_supports(name: &str) -> bool {
    name.starts_with("sse.") || name.starts_with("sse2.")
}

#[test]
fn nothing_in_the_ir_is_left_out() {
    let mut seen = BTreeSet::new();
    for seed in 0..4000 {
        for function in generate(&random_bytes(seed, 1000)).bodies.iter().flatten() {
            function.values().for_each(|value| describe(function, value, &mut seen));
        }
    }
    // Only the back end makes a `StackGuard`, for the stack protectors that some functions ask for. A `TypeTest` has no
    // answer until `cfi` has laid out a module.
    let opcodes = Opcode::ALL
        .iter()
        .copied()
        .filter(|opcode| !matches!(opcode, Opcode::Removed | Opcode::Forward | Opcode::StackGuard | Opcode::TypeTest));
    let mut wanted: Vec<String> = opcodes.clone().map(|opcode| format!("{opcode:?}")).collect();
    wanted.extend(opcodes.flat_map(|opcode| flag_names(opcode, opcode.allowed_flags())));
    wanted.extend(IntPredicate::ALL.iter().map(|predicate| format!("icmp {predicate:?}")));
    wanted.extend(FloatPredicate::ALL.iter().map(|predicate| format!("fcmp {predicate:?}")));
    wanted.extend(MathFunction::ALL.iter().map(|function| format!("math {function:?}")));
    wanted.extend(RmwOperation::ALL.iter().map(|operation| format!("atomicrmw {operation:?}")));
    wanted.extend(Ordering::ALL.iter().map(|ordering| format!("{ordering:?}")));
    let scalars = [1, 8, 16, 32, 64, 128, 7, 99].map(Type::int).into_iter();
    let scalars = scalars.chain([Type::PTR, Type::HALF, Type::BFLOAT, Type::F32, Type::F64, Type::F80, Type::F128]);
    wanted.extend(scalars.flat_map(|ty| [kind(ty), kind(ty.vector(2))]).chain(["aggregate".into()]));
    let is_wanted = |name| host_supports(name) && !STATEFUL.split(' ').any(|stateful| stateful == name);
    wanted.extend(Intrinsic::all().filter(|intrinsic| is_wanted(intrinsic.name())).map(Intrinsic::full_name));
    wanted.retain(|name| !seen.contains(name));
    assert!(wanted.is_empty(), "never generated: {wanted:#?}");
}
