//! Runs every file under `tests/ir`, as its comments ask.
//!
//! - `; passes: sroa,simplify` compares the IR after those passes with the `.snap` file beside it. `UPDATE_EXPECT=1`
//!   rewrites that file.
//! - `; run: @f(1, 2) = 3` calls a function with constants in LLVM's syntax. The interpreter must give that result. So
//!   must the IR after the passes and after `-O2`, and the machine code of each. Without ` = ` they must only agree.
//!
//! `HARDIE_FILES` keeps only the paths that contain it.

use std::fmt::Write;
use std::fs;
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};

use hardie::check::Behavior;
use hardie::ir::{Module, Param, ParamFlags, Type};
use hardie::{Emit, Level, OptimizerOptions, Options, Pass};

const FUEL: u64 = 50_000_000;

#[test]
fn every_file_does_what_it_says() {
    let filter = std::env::var("HARDIE_FILES").unwrap_or_default();
    let mut paths = files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/ir"));
    paths.retain(|path| path.to_string_lossy().contains(&filter));
    assert!(!paths.is_empty(), "there is no file to test");
    paths.retain(|path| catch_unwind(|| test(path)).inspect_err(|_| eprintln!("in {}", path.display())).is_err());
    assert!(paths.is_empty(), "these failed: {paths:#?}");
}

pub fn files(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(files(&path));
        } else if path.extension().is_some_and(|extension| extension == "ll") {
            found.push(path);
        }
    }
    found.sort();
    found
}

fn directives<'a>(text: &'a str, name: &str) -> Vec<&'a str> {
    text.lines()
        .filter_map(|line| line.strip_prefix("; ")?.strip_prefix(name)?.strip_prefix(':'))
        .map(str::trim)
        .collect()
}

fn or_explain<T>(text: &str, result: Result<T, hardie::Error>) -> T {
    result.unwrap_or_else(|error| panic!("{}", hardie::render(&error, "test", text.as_bytes())))
}

fn read(text: &str) -> (Module, impl hardie::ir::Bodies) {
    or_explain(text, hardie::read(text.as_bytes(), &Default::default()))
}

fn with_passes(level: Level, passes: Option<Vec<Pass>>) -> Options {
    let optimizer = OptimizerOptions { level, passes, verify_each: true, ..Default::default() };
    Options { optimizer, check_allocation: true, ..Default::default() }
}

fn test(path: &Path) {
    let text = fs::read_to_string(path).unwrap();
    let (passes, runs) = (directives(&text, "passes").join(","), directives(&text, "run"));
    assert!(!passes.is_empty() || !runs.is_empty(), "the file has neither `; passes:` nor `; run:`");
    let mut settings =
        vec![with_passes(Level::O0, None), with_passes(Level::O2, None), with_passes(Level::O2, Some(Vec::new()))];
    if !passes.is_empty() {
        let options = with_passes(Level::O2, Some(Pass::parse_list(&passes).unwrap()));
        let output =
            or_explain(&text, hardie::compile(text.as_bytes(), &Options { emit: Emit::Llvm, ..options.clone() }));
        expect_test::expect_file![path.with_extension("snap")].assert_eq(&String::from_utf8(output.bytes).unwrap());
        settings.push(options);
    }
    if !runs.is_empty() {
        run(&with_driver(&text, &runs), &runs, &settings);
    }
}

fn run(text: &str, runs: &[&str], settings: &[Options]) {
    let (module, bodies) = read(text);
    let behavior = or_explain(text, Behavior::of(&module, &bodies, FUEL));
    assert_eq!(behavior.variable("run.ended").unwrap().bytes(), [1], "the program ends before the last call returns");
    for (index, run) in runs.iter().enumerate() {
        if let Some(expected) = behavior.variable(&format!("run.{index}.expected")) {
            let result = behavior.variable(&format!("run.{index}.result")).unwrap();
            assert!(
                expected.first_conflict(result).is_none(),
                "`{run}`: the interpreter gives {result}, not {expected}"
            );
        }
    }
    for options in settings {
        let ((first, bodies), (second, second_bodies)) = (read(text), read(text));
        let optimized = behavior.check_optimized(first, &bodies, &options.optimizer, &mut String::new());
        if let Err(finding) = optimized.and_then(|()| behavior.check_native(second, &second_bodies, options)) {
            let OptimizerOptions { level, passes, .. } = &options.optimizer;
            panic!("at {level:?} with passes {passes:?} (runs count from 0), {finding}");
        }
    }
}

/// Splits at the commas that are outside all brackets.
fn split_arguments(list: &str) -> Vec<&str> {
    let mut depth = 0;
    let is_separator = |letter| {
        depth += i32::from("([{<".contains(letter)) - i32::from(")]}>".contains(letter));
        letter == ',' && depth == 0
    };
    list.split(is_separator).map(str::trim).filter(|argument| !argument.is_empty()).collect()
}

/// The module with a `main` that makes the calls, through pointers so that no argument is known to the optimizer.
fn with_driver(text: &str, runs: &[&str]) -> String {
    let rename = |text: &str| text.replace("@main(", "@run.main(");
    let (mut text, mut body) = (rename(text), String::new());
    let (module, _) = read(&text);
    let show = |ty| module.context.show(ty).to_string();
    let attributes = |param: &Param| match param.flags & ParamFlags::ABI {
        ParamFlags::ZERO_EXTEND => " zeroext".into(),
        ParamFlags::SIGN_EXTEND => " signext".into(),
        ParamFlags::BY_VALUE => format!(" byval([{} x i8]) align {}", param.bytes, param.align.bytes()),
        _ => String::new(),
    };
    for (index, run) in runs.iter().map(|run| rename(run)).enumerate() {
        let (call, expected) = run.split_once(" = ").map_or((&*run, None), |(call, result)| (call, Some(result)));
        let parts = call.strip_prefix('@').and_then(|call| call.strip_suffix(')')?.split_once('('));
        let (name, arguments) = parts.unwrap_or_else(|| panic!("`{run}` is not like `@f(1, 2) = 3`"));
        let function = module.global_named(name);
        let signature =
            function.and_then(|global| module.signature(global)).unwrap_or_else(|| panic!("no function `@{name}`"));
        let arguments = split_arguments(arguments);
        assert_eq!(arguments.len(), signature.params.len(), "the arguments of `{run}`");
        let typed = |(param, argument): (&Param, _)| format!("{}{} {argument}", show(param.ty), attributes(param));
        let arguments = signature.params.iter().zip(arguments).map(typed).collect::<Vec<_>>().join(", ");
        let (id, ty) = (format!("run.{index}"), show(signature.result.ty));
        writeln!(text, "\n@{id}.callee = global ptr @{name}").unwrap();
        writeln!(body, "  %{id}.callee = load ptr, ptr @{id}.callee").unwrap();
        if signature.result.ty == Type::VOID {
            assert!(expected.is_none(), "`@{name}` has no result");
            writeln!(body, "  call void %{id}.callee({arguments})").unwrap();
            continue;
        }
        writeln!(body, "  %{id} = call {ty} %{id}.callee({arguments})").unwrap();
        for (name, value) in [("result", Some(&*format!("%{id}"))), ("expected", expected)] {
            let Some(value) = value else { continue };
            writeln!(text, "@{id}.{name} = global {ty} zeroinitializer").unwrap();
            writeln!(body, "  store {ty} {value}, ptr @{id}.{name}").unwrap();
        }
    }
    format!(
        "{text}@run.ended = global i8 0\ndefine i32 @main() {{\n{body}  store i8 1, ptr @run.ended\n  ret i32 0\n}}\n"
    )
}
