//! The interpreter reports what is undefined, and marks what is left open.

use hardie::check::{Behavior, Finding};
use hardie::ir::interpret::Interpreter;
use hardie::{Level, Options};

const DECLARATIONS: &str = "
@word = global i32 7
@other = global i32 8
@fixed = constant i32 9
declare ptr @malloc(i64)
declare void @free(ptr)
declare void @unheard_of()
define ptr @leak() {
  %slot = alloca i32
  ret ptr %slot
}
";

/// What a function with this body returns, or why it does not. Semicolons end its lines.
fn outcome(ty: &str, body: &str) -> String {
    let text = format!("{DECLARATIONS}define {ty} @f() {{\n{}\n}}", body.replace("; ", "\n"));
    let (module, bodies) = hardie::read(text.as_bytes(), &Default::default()).unwrap();
    let function = module.global_named("f").unwrap();
    let mut interpreter = Interpreter::new(&module, &bodies).unwrap();
    interpreter.fuel = 3_000_000;
    match interpreter.call(function, &[]) {
        Ok(result) if interpreter.is_determined() => result.to_string(),
        Ok(_) => "undetermined".into(),
        Err(stop) => stop.to_string(),
    }
}

#[test]
fn undefined_behaviour_is_reported_with_its_place() {
    for (body, message) in [
        ("%x = load i64, ptr @word, align 4", "a read of 8 bytes at offset 0 is out of the bounds of `@word`"),
        ("%p = alloca i64, align 4; store i64 0, ptr %p, align 8", "is not aligned to 8 bytes"),
        ("store i32 0, ptr @fixed", "in the constant `@fixed`"),
        ("store i32 0, ptr null", "where there is no object"),
        ("%p = call ptr @leak(); store i32 0, ptr %p", "after the end of its lifetime"),
        (
            "%p = call ptr @malloc(i64 4); call void @free(ptr %p); %x = load i32, ptr %p",
            "after the end of its lifetime",
        ),
        ("%p = call ptr @malloc(i64 4); call void @free(ptr %p); call void @free(ptr %p)", "twice"),
        (
            "%p = alloca i8; call void @llvm.lifetime.start(ptr %p); call void @llvm.lifetime.end(ptr %p); store i8 0, ptr %p",
            "outside its lifetime",
        ),
        (
            "%a = alloca i32; %p = getelementptr inbounds i8, ptr %a, i64 5; %q = getelementptr i8, ptr %p, i64 -5; store i8 0, ptr %q",
            "through poison",
        ),
        ("%x = udiv i200 1, 0", "a division by zero"),
        ("%x = srem i8 -128, -1", "a signed division overflows"),
        ("%x = add nuw i1 1, 1; br i1 %x, label %a, label %a; a:", "a branch on poison"),
        ("call void @unheard_of()", "interpreting a call of `@unheard_of` is not supported"),
        ("br label %a; a:; br label %a; b:", "ran out of fuel"),
        ("call void @f()", "ran out of stack"),
    ] {
        let outcome = outcome("void", &format!("{body}; ret void"));
        assert!(outcome.contains(message) && outcome.ends_with("in `@f`"), "{body}: {outcome}");
    }
}

#[test]
fn poison_and_open_bits_are_traced() {
    for (ty, body, expected) in [
        ("<2 x i8>", "%x = add nsw <2 x i8> <i8 127, i8 1>, <i8 1, i8 1>", "0x02pp"),
        ("{ i8, i8 }", "%x = insertvalue { i8, i8 } poison, i8 3, 1", "0x03pp"),
        ("i8", "%x = select i1 true, i8 1, i8 poison", "0x01"),
        ("i8", "%x = and i8 poison, 0", "0xpp"),
        ("i8", "%y = freeze i8 poison; %x = and i8 %y, 15", "0x0?"),
        ("i8", "%p = alloca i8; %y = load i8, ptr %p; %x = or i8 %y, 240", "0xf?"),
        ("i8", "%p = alloca i16; store <2 x i8> <i8 5, i8 poison>, ptr %p; %x = load i8, ptr %p", "0x05"),
        ("i16", "%p = alloca i16; store <2 x i8> <i8 5, i8 poison>, ptr %p; %x = load i16, ptr %p", "0xpppp"),
        ("float", "%x = fdiv float 0.0, 0.0", "0x7fc?????"),
        ("i8", "%y = fdiv half 0.0, 0.0; %z = fcmp uno half %y, %y; %x = zext i1 %z to i8", "0x01"),
        ("half", "%x = fdiv arcp half 1.0, 3.0", "0x????"),
        (
            "i8",
            "%y = ptrtoint ptr @word to i64; %z = ptrtoint ptr @other to i64; %w = sub i64 %y, %z; %x = trunc i64 %w to i8",
            "0x??",
        ),
        ("i8", "%y = icmp eq ptr @word, @other; %x = zext i1 %y to i8", "0x00"),
        ("i8", "%y = icmp ult ptr @word, @other; br i1 %y, label %a, label %a; a:; %x = add i8 0, 0", "undetermined"),
    ] {
        assert_eq!(outcome(ty, &format!("{body}; ret {ty} %x")), expected, "{body}");
    }
}

/// Holds the program with the `wrong` body against the behaviour of the one with the `right` body.
fn compare(right: &str, wrong: &str) -> [Result<(), Finding>; 2] {
    let [right, wrong] = [right, wrong].map(|body| {
        format!(
            "@word = global i32 0\ndeclare i32 @putchar(i32)\ndefine i32 @main() {{\n{}\nret i32 0\n}}",
            body.replace("; ", "\n")
        )
    });
    let read = |text| hardie::read(text, &Default::default()).unwrap();
    let ((module, bodies), (first, other), (second, _)) =
        (read(right.as_bytes()), read(wrong.as_bytes()), read(wrong.as_bytes()));
    let (expected, options) = (Behavior::of(&module, &bodies, 1000).unwrap(), Options::at(Level::O0));
    [
        expected.check_optimized(first, &other, &options.optimizer, &mut String::new()),
        expected.check_native(second, &other, &options),
    ]
}

#[test]
fn a_comparison_sees_each_kind_of_difference_and_no_other() {
    for (right, wrong, message) in [
        ("store i32 1, ptr @word", "store i32 257, ptr @word", "`@word` holds 0x00000101 at offset 0, not 0x00000001"),
        ("call i32 @putchar(i32 65)", "call i32 @putchar(i32 66)", "line 1 of its output is \"B\", not \"A\""),
        ("", "ret i32 3; never:", "it ends with exit status 3"),
        ("", "store volatile i32 0, ptr null", "is wrong"),
        ("", "br label %a; a:; br label %a; never:", "is wrong"),
    ] {
        for verdict in compare(right, wrong) {
            let finding = verdict.expect_err(wrong).to_string();
            assert!(finding.contains(message), "{wrong}: {finding}");
        }
    }
    for right in [
        "store i32 poison, ptr @word",
        "store i32 undef, ptr @word",
        "%x = fdiv float 0.0, 0.0; store float %x, ptr @word",
    ] {
        assert!(compare(right, "store i32 -2, ptr @word").iter().all(Result::is_ok), "{right}");
    }
}
