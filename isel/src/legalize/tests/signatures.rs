//! Signatures, calls and exceptions. The expected parts are those of `llc` 22.

use hardie_ir::interpret::Interpreter;
use hardie_ir::{Features, x86};

use super::Program;

/// The header of `@f` once it is legal.
fn lowered(result: &str, params: &str) -> String {
    let mut program = Program::read(&format!("define {result} @f({params}) {{ unreachable }}"));
    let (bodies, function) = (program.legalized(Features::default()).unwrap(), program.find("f"));
    let text = program.show(function, bodies[function].as_ref().unwrap());
    let header = text.lines().next().unwrap().trim_start_matches("define ").trim_end_matches(" {");
    (0..10).fold(header.to_string(), |header, number| header.replace(&format!(" %v{number}"), ""))
}

#[test]
fn results() {
    for (result, expected) in [
        ("{}", "void @f()"),
        ("{ i8, i8 }", "{ i8, i8 } @f()"),
        ("{ { i32 } }", "i32 @f()"),
        ("i129", "{ i64, i64, i64 } @f()"),
        ("[4 x i8]", "void @f(ptr sret([4 x i8]))"),
        ("[4 x double]", "{ double, double, x86_fp80, x86_fp80 } @f()"),
        ("[5 x double]", "void @f(ptr sret([40 x i8]) align 8)"),
        ("[3 x fp128]", "void @f(ptr sret([48 x i8]) align 16)"),
        ("[3 x half]", "{ float, float, <2 x i64> } @f()"),
        ("<16 x i32>", "{ <4 x i32>, <4 x i32>, <4 x i32>, <4 x i32> } @f()"),
    ] {
        assert_eq!(lowered(result, ""), expected);
    }
}

#[test]
fn parameters() {
    for (params, expected) in [
        ("i128, i65", r#"i64 "pair", i64, i64, i64"#),
        ("{ i128 }, i192", "i64, i64, i64, i64, i64"),
        ("i24, i40, half, ...", "i32, i64, float, ..."),
        ("<2 x float>, <3 x i32>, <16 x i1>, <1 x half>", "<2 x float>, <3 x i32>, <16 x i8>, <1 x i16>"),
        ("<3 x i8>, <1 x i64>, <3 x double>", "i8, i8, i8, i64, double, double, double"),
    ] {
        assert_eq!(lowered("void", params), format!("void @f({expected})"));
    }
}

#[test]
fn refusals() {
    for (features, ty, message) in [
        (x86::AVX512F, "{ <16 x float> }", "passing `<16 x float>` in a `zmm` register is not supported"),
        (x86::AVX, "[1000 x i65536]", "a value with more than 131072 fields, lanes or limbs is not supported"),
    ] {
        let mut program = Program::read(&format!("define void @f({ty} %a) {{ ret void }}"));
        assert_eq!(program.legalized(features).unwrap_err().message(), message);
    }
}

#[test]
fn legal_code_is_untouched() {
    let mut program =
        Program::read("define i8 @f(i8 %a) { %unused = add i8 %a, 0\n ret i8 %a\n dead: br label %dead }");
    let (bodies, function) = (program.legalized(Features::default()).unwrap(), program.find("f"));
    assert_eq!(format!("{:?}", bodies[function]), format!("{:?}", program.bodies[function]));
}

#[test]
fn wide_products_and_quotients_stay_linear() {
    let text = "define void @f(ptr %p) {
          %a = load i65536, ptr %p
          %square = mul i65536 %a, %a
          %quotient = sdiv i65536 %square, %a
          %shifted = shl i65536 %quotient, %a
          store i65536 %shifted, ptr %p
          ret void }";
    let mut program = Program::read(text);
    let bodies = program.legalized(Features::default()).unwrap();
    assert!(bodies[program.find("f")].as_ref().unwrap().value_count() < 100 * 1024);
}

#[test]
fn invokes_and_tail_calls() {
    let text = "
        @type = constant i8 0
        declare i32 @__gxx_personality_v0(...)
        declare ptr @__cxa_allocate_exception(i64)
        declare void @__cxa_throw(ptr, ptr, ptr)
        define [4 x i64] @make(i128 %a) {
          %fails = icmp eq i128 %a, 0
          br i1 %fails, label %throw, label %give
        throw:
          %exception = call ptr @__cxa_allocate_exception(i64 1)
          call void @__cxa_throw(ptr %exception, ptr @type, ptr null)
          unreachable
        give:
          ret [4 x i64] [i64 1, i64 2, i64 3, i64 40] }
        define [4 x i64] @forward(i128 %a) {
          %r = musttail call [4 x i64] @make(i128 %a)
          ret [4 x i64] %r }
        define i128 @clean(i128 %a) personality ptr @__gxx_personality_v0 {
          %r = invoke [4 x i64] @forward(i128 %a) to label %done unwind label %pad
        done:
          %same = phi [4 x i64] [ %r, %0 ]
          %last = extractvalue [4 x i64] %same, 3
          %wide = zext i64 %last to i128
          ret i128 %wide
        pad:
          %exception = landingpad { ptr, i32 } cleanup
          resume { ptr, i32 } %exception }
        define i128 @tail(i128 %a) {
          %r = musttail call i128 @clean(i128 %a)
          ret i128 %r }
        define i32 @main() personality ptr @__gxx_personality_v0 {
          %first = call i128 @tail(i128 1)
          %second = invoke i128 @tail(i128 0) to label %done unwind label %pad
        pad:
          %exception = landingpad { ptr, i32 } catch ptr null
          %more = add i128 %first, 2
          br label %done
        done:
          %r = phi i128 [ %second, %0 ], [ %more, %pad ]
          %status = trunc i128 %r to i32
          ret i32 %status }";
    let mut program = Program::read(text);
    let bodies = program.legalized(Features::default()).unwrap();
    assert_eq!(Interpreter::new(&program.module, &bodies).unwrap().run_main(&[b"test"]), Ok(42));
}
