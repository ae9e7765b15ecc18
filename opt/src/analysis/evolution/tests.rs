//! Counts and exit values of loops over four bits, against the interpreter on every input.

use hardie_ir::interpret::{Cause, Interpreter};
use hardie_ir::{Bodies, Builder, Dominators, Error, Function, Global, IntPredicate, Loops, Module, Type};

use super::{Evolution, Expander, Expr, Nest};

/// What a prediction returns where its assumptions fail.
const NOT_ASSUMED: i64 = -7;

struct Only(Function);

impl Bodies for Only {
    fn load(&self, _: &Module, _: Global) -> Result<Function, Error> {
        Ok(self.0.clone())
    }

    fn size(&self, _: Global) -> usize {
        self.0.value_count()
    }
}

/// `%i` counts from `%a` by `step`. The last lines of `test` define `%stay`, or else end the block.
fn program(guard: &str, step: &str, test: &str) -> String {
    let branch = if test.contains("%stay") { "br i1 %stay, label %loop, label %exit" } else { "" };
    format!(
        "define i64 @f(i4 %a, i4 %b) {{
        entry:
          %guard = {guard}
          br i1 %guard, label %before, label %skip
        before:
          br label %loop
        loop:
          %i = phi i4 [ %a, %before ], [ %next, %loop ]
          %down = phi i4 [ %b, %before ], [ %lower, %loop ]
          %k = phi i64 [ 0, %before ], [ %later, %loop ]
          %sum = phi i64 [ 3, %before ], [ %more, %loop ]
          %next = {step}
          %lower = add nsw i4 %down, -1
          %later = add i64 %k, 1
          %more = add i64 %sum, %later
          %zero = zext i4 %i to i64
          %sign = sext i4 %i to i64
          %high = shl i64 %zero, 16
          %higher = shl i64 %sign, 24
          %both = add i64 %high, %higher
          %result = add i64 %both, %more
          {test}
          {branch}
        exit:
          ret i64 %result
        skip:
          ret i64 0
        }}"
    )
}

/// The function with its loop replaced by what evolution says of its result, and the most rounds that it allows.
fn predict(original: &Function) -> Option<(Function, u64)> {
    let function = &mut original.clone();
    let dominators = Dominators::new(function);
    let loops = Loops::new(function, &dominators);
    let nest = Nest::new(function, dominators.into(), loops);
    let (outline, evolution) = (nest.outlines().next().unwrap(), &mut Evolution::new(&nest));
    let mut assumptions = Vec::new();
    let count = evolution.backedges_assuming(function, outline.of, &mut assumptions)?;
    let exit = crate::analysis::nest::target(function, outline.exits[0]);
    let result: Expr = evolution.of(function, function.operand(function.terminator(exit), 0));
    let result = evolution.at_iteration(result, outline.of, count).expect("the result is a polynomial");
    let most = evolution.max_backedges(function, outline.of);
    let mut expander = Expander::default();
    let result = expander.expand(function, evolution, result, outline.preheader);
    let holds = expander.test(function, evolution, &assumptions, outline.preheader);
    function.remove_terminator(outline.preheader);
    let mut builder = Builder::new(function, outline.preheader);
    let otherwise = builder.int(Type::I64, NOT_ASSUMED);
    let result = builder.select(holds, result, otherwise);
    builder.ret(Some(result));
    function.remove_unreachable_blocks();
    Some((function.clone(), most))
}

/// On how many inputs there is a prediction for a loop that ends. Each must be right.
fn check(text: &str) -> usize {
    let (module, bodies) = hardie_reader::read(text.as_bytes(), &Default::default()).unwrap();
    let global = module.globals.ids().next().unwrap();
    let original = Only(bodies.load(&module, global).unwrap());
    let Some((predicted, most)) = predict(&original.0) else { return 0 };
    let predicted = Only(predicted);
    let mut interpreters = [&original, &predicted].map(|body| Interpreter::new(&module, body).unwrap());
    let mut confirmed = 0;
    for (a, b) in (0..256u64).map(|code| (code & 15, code >> 4)) {
        let [actual, expected] = interpreters.each_mut().map(|interpreter| {
            interpreter.fuel = 500;
            let result = interpreter.call(global, &[a.into(), b.into()]).map_err(|stop| stop.cause)?;
            Ok((!result.has_poison()).then(|| i64::from_le_bytes(result.bytes().try_into().unwrap())))
        });
        if expected == Ok(Some(NOT_ASSUMED)) || matches!(actual, Ok(None | Some(0)) | Err(Cause::Undefined(_))) {
            continue;
        }
        assert_eq!(actual, expected, "for {a}, {b} in {text}");
        let most = most.min(100) as i64;
        assert!(actual.unwrap().unwrap() & 0xffff <= 3 + (most + 1) * (most + 2) / 2, "for {a}, {b} in {text}");
        confirmed += 1;
    }
    confirmed
}

fn steps() -> impl Iterator<Item = String> {
    let operations = ["add", "add nsw", "add nuw", "sub nuw"];
    operations.into_iter().flat_map(|own| ["1", "-1", "2", "3", "-4"].map(|step| format!("{own} i4 %i, {step}")))
}

#[test]
fn counts_are_right_for_every_compare_step_and_direction() {
    for predicate in IntPredicate::ALL.iter().map(|predicate| predicate.name()) {
        let mut confirmed = 0;
        for step in steps() {
            for (guard, subject) in [("eq i4 0, 0", "%i"), (&format!("{predicate} i4 %a, %b"), "%next")] {
                let test = format!("%stay = icmp {predicate} i4 {subject}, %b");
                confirmed += check(&program(&format!("icmp {guard}"), &step, &test));
            }
        }
        assert!(confirmed > 1000, "only {confirmed} predictions for `{predicate}`");
    }
}

#[test]
fn counts_are_right_for_other_kinds_of_test() {
    let tests = [
        "%bound = zext i4 %b to i64  %stay = icmp ult i64 %zero, %bound",
        "%bound = sext i4 %b to i64  %stay = icmp sge i64 %sign, %bound",
        "%bound = sext i4 %b to i64  %stay = icmp ne i64 %sign, %bound",
        "%stay = icmp slt i4 %next, %lower",
        "%stay = icmp ne i4 %i, %down",
        "%first = icmp sle i4 %next, %b  %second = icmp ult i64 %k, 3  %stay = and i1 %first, %second",
        "%first = icmp ult i64 %k, 2  %second = icmp ult i4 %next, %b  %stay = select i1 %first, i1 %second, i1 false",
        "switch i4 %i, label %loop [ i4 5, label %exit  i4 12, label %exit ]",
        "switch i4 %next, label %exit [ i4 5, label %loop ]",
    ];
    for test in tests {
        let confirmed: usize = steps().map(|step| check(&program("icmp ne i4 %a, 9", &step, test))).sum();
        assert!(confirmed > 100, "only {confirmed} predictions for `{test}`");
    }
    let confirmed = check(&program("icmp slt i4 %a, 5", "add nsw i4 %i, %b", "%stay = icmp slt i4 %next, 5"));
    assert!(confirmed > 50, "only {confirmed} predictions for a variable step");
}

#[test]
fn counts_are_right_for_loops_that_use_up_bits() {
    for (step, test) in
        [("lshr i4 %i, 1", "ne i4 %, 0"), ("lshr i4 %i, 1", "ugt i4 %, 3"), ("add i4 %i, -1", "ne i4 %, 0")]
    {
        for subject in ["%i", "%next"] {
            let text = program("icmp eq i4 %b, 0", step, &format!("%stay = icmp {}", test.replace('%', subject)));
            let text = text.replace("%next = add i4 %i, -1", "%less = add i4 %i, -1  %next = and i4 %less, %i");
            // The counter itself has no expression.
            assert_eq!(check(&text.replace("add i64 %both, %more", "add i64 0, %more")), 16, "in {text}");
        }
    }
}
