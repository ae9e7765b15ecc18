//! The reducer shrinks a miscompile to a few instructions, and bisection finds its pass.

use std::convert::Infallible;
use std::fs;
use std::process::Command;

use hardie::check::{self, Behavior, Finding};
use hardie::reduce::{Blame, Reducer, blame};
use hardie::{Level, Options};
use hardie_generator::{Program, generate, random_bytes};

/// Plays a compiler that turns every 16-bit `ashr` into `lshr`.
fn is_miscompiled(text: &str) -> bool {
    let wrong = text.replace("ashr i16", "lshr i16");
    let [(module, bodies), (other, other_bodies)] =
        [text, &wrong].map(|text| hardie::read(text.as_bytes(), &Default::default()).unwrap());
    let expected = Behavior::of(&module, &bodies, u64::MAX).unwrap();
    let verdict = expected.check_optimized(other, &other_bodies, &Options::at(Level::O0).optimizer, &mut String::new());
    matches!(verdict, Err(Finding::Optimizer(_)))
}

#[test]
fn a_miscompile_in_5000_instructions_shrinks_to_under_30() {
    let text = |program: &Program| check::text(&program.module, &program.bodies, |_| true);
    let mut programs = (0..100).map(|seed| generate(&random_bytes(seed, 20_000)));
    let is_fit = |text: &str| text.matches("\n  ").count() >= 6000 && is_miscompiled(text);
    let Program { module, bodies } = programs.find(|program| is_fit(&text(program))).unwrap();
    let (fuel, mut sizes, mut smallest) =
        (2 * Behavior::of(&module, &bodies, u64::MAX).unwrap().steps, Vec::new(), String::new());
    let reducer = Reducer::<Infallible> {
        fuel: Some(fuel),
        fails: &mut |text| Ok(is_miscompiled(text)),
        progress: &mut |progress| {
            sizes.push(progress.instructions);
            progress.text.clone_into(&mut smallest);
            Ok(())
        },
    };
    assert_eq!(reducer.run(module, bodies), Ok(true));
    assert!(sizes[0] >= 5000 && sizes[sizes.len() - 1] < 30, "{sizes:?}\n{smallest}");
    assert!(is_miscompiled(&smallest));
}

#[test]
fn bisection_names_the_function_and_the_pass() {
    let Program { module, bodies } = generate(&random_bytes(3, 4000));
    let text = check::text(&module, &bodies, |_| true);
    let compile = |setting: &str| {
        let mut options = Options::default();
        options.optimizer.bisect = Some(setting.parse().unwrap());
        hardie::compile(text.as_bytes(), &options).unwrap().printed
    };
    let run = |setting: &str| {
        Ok::<_, Infallible>(Some(compile(setting)).filter(|printed| printed.contains("on \"main\": inline\n")))
    };
    let Ok(Some(Blame::Steps { last, .. })) = blame(run) else { panic!("no step is blamed") };
    assert_eq!(last, [("\"main\"".into(), "inline".into())]);
    assert_eq!(blame(|setting| Ok::<_, Infallible>(Some(compile(setting)))), Ok(Some(Blame::Unoptimized)));
}

#[test]
fn the_command_keeps_any_failure_and_refuses_a_success() {
    let folder = tempfile::tempdir().unwrap();
    let text =
        "define i32 @main() {\n  %x = add i32 1, 2\n  %y = mul i32 %x, %x\n  %z = udiv i32 %y, 0\n  ret i32 %x\n}\n";
    fs::write(folder.path().join("a b.ll"), text).unwrap();
    let hardie = env!("CARGO_BIN_EXE_hardie");
    let reduce = |words: &[&str]| {
        Command::new(hardie).args(["reduce", "a b.ll"]).args(words).current_dir(&folder).output().unwrap()
    };
    assert!(reduce(&["--matching", "division by zero", "--", hardie, "run", "--interpret"]).status.success());
    let reduced = fs::read_to_string(folder.path().join("a b.reduced.ll")).unwrap();
    assert!(reduced.contains("udiv") && !reduced.contains("mul") && !reduced.contains("add"), "{reduced}");
    let refusal = reduce(&["--", hardie, "{}", "-o", "/dev/null"]);
    assert!(refusal.status.code() == Some(1) && String::from_utf8_lossy(&refusal.stderr).contains("succeeds"));
}
