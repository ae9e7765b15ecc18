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

    fn size(&self, global: Global) -> usize {
        self.0.size(global)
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

#[test]
fn equal_functions_become_one_where_addresses_do_not_matter() {
    let leaf = |name, factor| {
        format!("define internal i32 @{name}(i32 %x) noinline {{ %y = mul i32 %x, {factor}  ret i32 %y }}\n")
    };
    let wrapper = |name, callee, marks| {
        format!("define i32 @{name}(i32 %x) {marks} {{ %y = call i32 @{callee}(i32 %x)  ret i32 %y }}\n")
    };
    let text = [
        leaf("three", 3) + &leaf("also_three", 3) + &leaf("five", 5) + &leaf("taken", 3),
        wrapper("a", "three", "unnamed_addr") + &wrapper("b", "also_three", "unnamed_addr"),
        wrapper("c", "five", "unnamed_addr") + &wrapper("named", "three", "") + "@address = global ptr @taken",
    ];
    let names = |options: &Options| -> Vec<String> {
        run(&text.concat(), options, 2).unwrap().0.functions.into_iter().map(|(_, (name, _))| name).collect()
    };
    assert_eq!(names(&at(Level::O2)), ["three", "five", "taken", "a", "c", "named"]);
    assert_eq!(names(&Options { disabled: vec![Pass::Merge], ..Options::default() }).len(), 8);
}

fn remarks(text: &str, level: Level, threads: usize) -> String {
    run(text, &Options { remarks: true, ..at(level) }, threads).unwrap().0.printed
}

#[test]
fn remarks_say_what_is_inlined_and_why_not() {
    let said = remarks(PROGRAM, Level::O2, 2);
    assert!(said.contains("remark: `@always`: inline: `@small` is inlined: cost 1, limit 7"), "{said}");
    assert!(said.contains("remark: `@main`: always-inline: `@always` is inlined"), "{said}");
    assert!(said.contains("remark: `@main`: inline: `@member` is not inlined: it is `noinline`"), "{said}");
    assert_eq!(remarks(&tangle(), Level::O2, 1), remarks(&tangle(), Level::O2, 4));
    assert_eq!(run(PROGRAM, &at(Level::O2), 2).unwrap().0.printed, "");
}

#[test]
fn a_fast_path_is_inlined_without_its_slow_path() {
    let steps: String = (0..200).map(|step| format!("%v{} = mul i32 %v{step}, %v{step}\n", step + 1)).collect();
    let program = |callers: usize| {
        let caller =
            |number| format!("define i32 @user{number}(i32 %x) {{ %y = call i32 @fast(i32 %x)  ret i32 %y }}\n");
        format!(
            "define internal i32 @slow(i32 %v0) {{ {steps} ret i32 %v200 }}
             define internal i32 @fast(i32 %x) {{
               %is_easy = icmp eq i32 %x, 0  br i1 %is_easy, label %easy, label %hard
               easy: ret i32 1
               hard: %y = call i32 @slow(i32 %x)  ret i32 %y
             }}
             {}",
            (0..callers).map(caller).collect::<String>()
        )
    };
    let said = remarks(&program(2), Level::O2, 1);
    assert!(said.contains("`@slow` is not inlined") && said.matches("`@fast` is inlined").count() == 2, "{said}");
    assert!(remarks(&program(1), Level::O2, 1).contains("`@slow` is inlined at its only call"));
}

/// `@work` has so many instructions, unless its first argument is 0. `caller` is a body that may call it with `%x`.
fn is_inlined(size: usize, caller: &str, level: Level) -> bool {
    let stores: String = (0..size).map(|_| "store volatile i32 %x, ptr @sink\n").collect();
    let text = format!(
        "@sink = global i32 0
         declare void @abort() noreturn
         define void @work(i32 %mode, i32 %x) {{
           entry: switch i32 %mode, label %long [ i32 0, label %short ]
           long: {stores} ret void
           short: ret void
         }}
         define void @caller(i32 %x, i1 %test) {{ {caller} }}"
    );
    remarks(&text, level, 1).contains("`@work` is inlined")
}

#[test]
fn the_allowance_depends_on_the_site_and_the_arguments() {
    let call = "call void @work(i32 %x, i32 %x)";
    let (plain, constant) = (format!("{call}  ret void"), "call void @work(i32 0, i32 %x)  ret void");
    let looped = format!("entry: br label %a  a: {call}  br i1 %test, label %a, label %b  b: ret void");
    let failing =
        format!("entry: br i1 %test, label %a, label %b  a: {call}  call void @abort()  unreachable  b: ret void");
    assert!(is_inlined(30, &plain, Level::O2) && !is_inlined(60, &plain, Level::O2));
    assert!(is_inlined(60, &looped, Level::O2) && is_inlined(60, &plain, Level::O3));
    assert!(is_inlined(300, constant, Level::O2) && is_inlined(300, constant, Level::Os));
    assert!(!is_inlined(12, &failing, Level::O2));
    assert!(!is_inlined(30, &plain, Level::O1) && !is_inlined(30, &plain, Level::Os));
}

#[test]
fn a_call_through_a_constant_table_is_inlined() {
    let text = "
        @table = internal constant [2 x ptr] [ptr null, ptr @method]
        define i32 @main(i32 %x) { %y = call i32 @dispatch(ptr @table, i32 %x)  ret i32 %y }
        define i32 @dispatch(ptr %table, i32 %x) {
          %entry = getelementptr ptr, ptr %table, i64 1
          %target = load ptr, ptr %entry
          %y = call i32 %target(i32 %x)
          ret i32 %y
        }
        define internal i32 @method(i32 %x) { %y = add i32 %x, 1  ret i32 %y }";
    assert!(remarks(text, Level::O2, 2).contains("`@main`: inline: `@method` is inlined"));
}
