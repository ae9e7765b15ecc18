//! What the driver promises: which functions are loaded and finished, and that threads change nothing.

use std::sync::Mutex;

use hardie_ir::{Bodies, Error, Function, Global, Module, print};
use hardie_opt::{Level, Optimized, Options, Pass, optimize};

const PROGRAM: &str = "
$group = comdat any
@table = constant ptr @from_data

define internal i32 @from_data() { ret i32 1 }
define internal i32 @unreferenced() { ret i32 2 }
define internal i32 @small(i32 %x) { %y = add i32 %x, 1  ret i32 %y }
define internal i32 @always(i32 %x) alwaysinline { %y = call i32 @small(i32 %x)  ret i32 %y }
define available_externally i32 @elsewhere() noinline { %y = call i32 @only_from_elsewhere()  ret i32 %y }
define internal i32 @only_from_elsewhere() noinline { ret i32 3 }
define linkonce_odr i32 @member() noinline comdat($group) { ret i32 4 }
define linkonce_odr i32 @fellow() comdat($group) { ret i32 5 }
define i32 @main() {
  %a = call i32 @always(i32 1)
  %b = call i32 @elsewhere()
  %c = call i32 @member()
  %d = add i32 %a, %b
  %e = add i32 %d, %c
  ret i32 %e
}
";

/// Notes the name of each body that is loaded.
struct Watched<B>(B, Mutex<Vec<String>>);

impl<B: Bodies> Bodies for Watched<B> {
    fn load(&self, module: &Module, global: Global) -> Result<Function, Error> {
        self.1.lock().unwrap().push(module.globals[global].name.to_string());
        self.0.load(module, global)
    }
}

/// Each finished function's name and text, and the names of those that were loaded.
type Outcome = (Optimized<(String, String)>, Vec<String>);

fn run(text: &str, options: &Options, threads: usize) -> Result<Outcome, Error> {
    let (mut module, bodies) = hardie_reader::read(text.as_bytes(), &Default::default())?;
    let bodies = Watched(bodies, Mutex::default());
    let finish = |module: &Module, global: Global, function: Function| {
        let mut text = String::new();
        print::function(module, global, &function, &mut text);
        Ok((module.globals[global].name.to_string(), text))
    };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    let optimized = pool.install(|| optimize(&mut module, &bodies, options, finish))?;
    Ok((optimized, bodies.1.into_inner().unwrap()))
}

fn finished(options: &Options) -> Vec<String> {
    run(PROGRAM, options, 2).unwrap().0.functions.into_iter().map(|(_, (name, _))| name).collect()
}

fn at(level: Level) -> Options {
    Options { level, ..Options::default() }
}

#[test]
fn only_what_survives_is_finished() {
    assert_eq!(finished(&at(Level::O2)), ["from_data", "member", "fellow", "main"]);
    assert_eq!(finished(&at(Level::O0)), ["from_data", "small", "member", "fellow", "main"]);
    let without_inlining = Options { disabled: vec![Pass::Inline, Pass::AlwaysInline], ..Options::default() };
    assert_eq!(finished(&without_inlining), ["from_data", "small", "member", "fellow", "main"]);
    let none = Options { passes: Pass::parse_list("none").ok(), ..Options::default() };
    assert_eq!(finished(&none), ["from_data", "small", "always", "member", "fellow", "main"]);
}

#[test]
fn unreferenced_bodies_are_loaded_only_to_verify_them() {
    for (level, verify_each) in [(Level::O0, false), (Level::O2, false), (Level::O0, true), (Level::O2, true)] {
        let (_, loaded) = run(PROGRAM, &Options { verify_each, ..at(level) }, 2).unwrap();
        assert_eq!(loaded.contains(&"unreferenced".into()), verify_each);
    }
}

/// Functions that call each other around many cycles.
fn tangle() -> String {
    let define = |own: usize| {
        let (first, second) = ((own * 7 + 1) % 60, (own * 11 + 3) % 60);
        let linkage = if own.is_multiple_of(9) { "" } else { "internal" };
        format!(
            "define {linkage} i32 @f{own}(i32 %x) {{ %stop = icmp eq i32 %x, {own}  br i1 %stop, label %a, label %b
             a: %y = call i32 @f{first}(i32 1)  ret i32 %y  b: %z = call i32 @f{second}(i32 %x)  ret i32 %z }}\n"
        )
    };
    (0..60).map(define).collect()
}

#[test]
fn threads_do_not_change_the_output() {
    let options = Options { print_after: vec![Pass::Inline], verify_each: true, ..Options::default() };
    let (alone, _) = run(&tangle(), &options, 1).unwrap();
    assert!(alone.printed.contains("; after inline"));
    for threads in [2, 3, 8] {
        let (shared, _) = run(&tangle(), &options, threads).unwrap();
        assert_eq!((&shared.functions, &shared.printed, &shared.live), (&alone.functions, &alone.printed, &alone.live));
    }
}

#[test]
fn the_first_error_in_the_module_is_reported() {
    let text: String = (0..20).map(|own| format!("define i32 @f{own}() {{ ret i32 %missing }}\n")).collect();
    for (level, threads) in [(Level::O0, 1), (Level::O0, 4), (Level::O2, 1), (Level::O2, 4)] {
        let error = run(&text, &at(level), threads).err().unwrap();
        assert!(error.to_string().starts_with("in `@f0`"), "{error}");
    }
}

#[test]
fn bisection_halves_the_functions_and_limits_the_passes() {
    let first_steps = |bisect: &str| {
        let options = Options { bisect: Some(bisect.parse().unwrap()), ..Options::default() };
        let printed = run(&tangle(), &options, 2).unwrap().0.printed;
        assert!(printed.lines().all(|line| line.starts_with("; step 1 on ")));
        printed.lines().count()
    };
    let (all, even, odd) = (first_steps(":1"), first_steps("0:1"), first_steps("1:1"));
    assert!(even > 0 && odd > 0 && even + odd == all);
}
