//! Bad and unsupported input, and what is said about it.

use expect_test::expect;
use hardie_ir::Bodies;
use hardie_reader::{Options, read, render};

use crate::try_load;

#[track_caller]
fn rendered(input: &str) -> String {
    render(&try_load(input).err().expect("the input is refused"), "input.ll", input.as_bytes())
}

/// Each input must fail with a message that holds the text beside it.
#[track_caller]
fn check(frame: impl Fn(&str) -> String, cases: &[(&str, &str)]) {
    for (input, cause) in cases {
        let message = try_load(frame(input)).err().map(|error| error.to_string());
        assert!(message.as_ref().is_some_and(|message| message.contains(cause)), "{input}: {message:?}");
    }
}

fn in_body(code: &str) -> String {
    format!("define void @f(i32 %x, ptr %p, i1 %c) {{\n{code}\nret void\n}}")
}

#[test]
fn a_fault_is_told_with_the_names_of_the_input() {
    let input = "define i32 @parse(i1 %c) {
  br i1 %c, label %work, label %retry
work:
  %sum = add i32 1, 2
  br label %done
retry:
  br label %done
done:
  %total = mul i32 %sum, 2
  ret i32 %total
}";
    expect![[r#"
        error: in `@parse`: `%sum` is used before it is defined on the path through `%retry`
         --> input.ll:9:20
          |
        9 |   %total = mul i32 %sum, 2
          |                    ^^^^"#]]
    .assert_eq(&rendered(input));
}

#[test]
fn a_huge_line_is_trimmed() {
    let elements = "i8 1, ".repeat(5000);
    let input = format!("\n@\"é\" = global [10001 x i8] [{elements}i8 oops, {elements}]");
    expect![[r#"
        error: expected a value of type `i8`, but found `oops`
         --> input.ll:2:30032
          |
        2 | ...i8 1, i8 1, i8 1, i8 1, i8 1, i8 1, i8 1, i8 1, i8 1, i8 1, i8 oops, i8 1, i8 1, i8 1, i8 1, i8 1, i8 1, i8 1, i8 1, i8 1, i8 1, i...
          |                                                                   ^^^^"#]].assert_eq(&rendered(&input));
}

#[test]
fn an_early_end_and_bitcode_have_a_place() {
    expect![[r#"
        error: expected a value of type `i32`, but found the end of the file
         --> input.ll:1:16
          |
        1 | @x = global i32
          |                ^"#]]
    .assert_eq(&rendered("@x = global i32\r\n"));
    let error = try_load(b"BC\xc0\xde").err().unwrap();
    expect![[r#"
        error: the bitcode is damaged: it ends too early
        --> input.bc"#]]
    .assert_eq(&render(&error, "input.bc", b"BC\xc0\xde"));
}

#[test]
fn ill_formed_bodies() {
    check(
        in_body,
        &[
            ("add i64 %x, 1", "`%x` has type `i32`, but `i64` is expected"),
            ("add i64 %later, 1 %later = add i32 1, 1", "has type `i32`, but `i64` is expected"),
            ("load i8, i32 %x", "`load`"),
            ("fadd i32 %x, %x", "`fadd`"),
            ("add exact i32 %x, %x", "`add` cannot have these flags"),
            ("trunc i32 %x to i64", "`trunc` cannot convert `i32` to `i64`"),
            ("bitcast ptr %p to i64", "`bitcast` cannot convert"),
            ("store float 0.1, ptr %p", "not exactly a `float`"),
            ("store i32 1, ptr %p, align 3", "a power of two"),
            ("ret i32 0", "returns a value"),
            ("%y = store i32 1, ptr %p", "cannot have a name"),
            ("%x = add i32 1, 1", "defined twice"),
            ("%5 = add i32 1, 1 %4 = add i32 1, 1", "must be 6 or more"),
            ("add i32 %nowhere, 1", "`%nowhere` is never defined"),
            ("br label %nowhere", "`%nowhere` is not a block"),
            ("call void @nowhere()", "`@nowhere` is never declared"),
            ("store i32 1, ptr %p, !tbaa !7", "`!7` is never defined"),
            ("add i32 1, 1 next:", "expected the terminator"),
            ("br label %0", "entry block"),
            ("getelementptr { i8 }, ptr %p, i32 0, i32 1", "no field 1"),
            ("getelementptr { i8 }, ptr %p, i32 0, i32 %x", "must be a constant"),
            ("extractvalue i32 %x, 0", "`i32` has no field 0"),
            ("switch i32 %x, label %b [i32 1, label %b i32 1, label %b] b:", "same case twice"),
            ("call void (i8, ...) %p(i32 1)", "do not fit the function's type"),
            ("call i32 @llvm.ctpop.i32()", "do not fit this intrinsic"),
            ("call i8 @llvm.expect.i32(i32 1, i32 1)", "result of this intrinsic"),
            ("br label %b b: phi i32 [1, %0], [1, %b]", "one value for each edge"),
            ("br label %b b: phi i32 [1, %b]", "no value for one of"),
            ("br i1 %c, label %b, label %b b: phi i32 [1, %0], [2, %0]", "two values"),
            ("br label %b b: alloca i8 phi i32 [1, %0]", "must come before"),
            ("ret void dead: fadd i32 1, 1", "`fadd`"),
        ],
    );
}

/// These definitions leave no instruction for the verifier to see.
#[test]
fn vanishing_definitions_must_dominate_too() {
    let around = |definition: &str, user: &str| {
        format!("br i1 %c, label %a, label %b a: %v = {definition} br label %b b: {user}")
    };
    let cause = "`%v` is used where it may not have been defined";
    check(
        in_body,
        &[
            (&around("getelementptr i8, ptr %p, i64 0", "load i8, ptr %v"), cause),
            (&around("bitcast ptr %p to ptr", "phi ptr [%v, %0], [%v, %a]"), cause),
            (&around("cmpxchg ptr %p, i8 0, i8 1 seq_cst seq_cst", "extractvalue { i8, i1 } %v, 0"), cause),
            ("load i8, ptr %v %v = alloca i8", cause),
            ("%v = bitcast ptr %v to ptr", cause),
            ("%a = add i32 %x, 1 add i32 %v, 1 %v = bitcast i32 %a to i32", cause),
        ],
    );
}

#[test]
fn ill_formed_modules() {
    check(
        str::to_owned,
        &[
            ("int main() {}", "expected a declaration or a definition, but found `int`"),
            ("define void @f() { ret void", "before this `{` is closed"),
            ("define void @f() {}", "at least one block"),
            ("@s = global [1 x i8] c\"a", "never ends"),
            ("@x = global i8 0 @x = global i8 0", "`x` is defined twice"),
            ("@x = global i8 0 i8 1", "but found `i8`"),
            ("@x = global [2 x i8] [i8 1]", "1 elements do not make a `[2 x i8]`"),
            ("@x = global { i8 } { i16 1 }", "element 0 has type `i16`"),
            ("@x = global %missing zeroinitializer", "`%missing` is never defined"),
            ("%t = type opaque @x = global %t zeroinitializer", "has no size"),
            ("declare void @f() #0", "`#0` are never defined"),
            ("declare void @f() shiny", "but found `shiny`"),
            ("@x = global i8 0, comdat", "`$x` is never defined"),
            ("@a = alias i8, ptr @b @b = alias i8, ptr @a", "leads back to itself"),
            ("@x = global ptr blockaddress(@f, %b) declare void @f()", "has a body"),
            ("@x = global ptr blockaddress(@f, %b) define void @f() { ret void }", "is not a block"),
        ],
    );
}

#[test]
fn refusals_name_the_construct() {
    check(
        in_body,
        &[
            ("call void asm unwind \"\", \"\"()", "inline assembly that may unwind is not supported"),
            ("callbr void null() to label %b [] b:", "a `callbr` of anything but inline assembly is not supported"),
            ("call void @llvm.x86.xend()", "`llvm.x86.xend` is not supported"),
            ("call token @llvm.coro.id(i32 0, ptr null, ptr null, ptr null)", "`llvm.coro.id` is not supported"),
            ("call void @llvm.memcpy.element.unordered.atomic.p0.p0.i32()", "atomic.p0.p0.i32` is not supported"),
            ("load i8, ptr addrspace(256) null", "`addrspace(256)` is not supported"),
            ("call x86_regcallcc void %p()", "`x86_regcallcc` is not supported"),
            ("call cc 10 void %p()", "`ghccc` is not supported"),
            ("call void %p() strictfp", "`strictfp` is not supported"),
            ("call void %p(ptr swiftself %p)", "`swiftself` is not supported"),
            ("call void %p() [\"kcfi\"(i32 1)]", "`kcfi` is not supported"),
            ("alloca <vscale x 2 x i8>", "`vscale` is not supported"),
            ("freeze i64 udiv (i64 1, i64 ptrtoint (ptr @f to i64))", "may trap is not supported"),
            ("alloca ppc_fp128", "`ppc_fp128` is not supported"),
        ],
    );
    check(
        str::to_owned,
        &[
            ("target triple = \"aarch64-linux-gnu\"", "`aarch64-linux-gnu` is not supported"),
            ("target datalayout = \"e-p:32:32\"", "`p:32:32` is not supported"),
            ("$c = comdat largest", "`largest` is not supported"),
            ("define void @f() sanitize_address { ret void }", "`sanitize_address` is not supported"),
            ("define void @f() \"zero-call-used-regs\"=\"all\" { ret void }", "`zero-call-used-regs` is not supported"),
            ("define void @f() prefix { i8 } { i8 1 } { ret void }", "`prefix` on a global is not supported"),
            ("@x = appending global [0 x i8] []", "`appending` linkage is not supported"),
            ("@x = global i8 0, !associated !{}", "`!associated` is not supported"),
            (
                "@x = global i64 add (i64 ptrtoint (ptr @x to i64), i64 ptrtoint (ptr @x to i64))",
                "difference of two is not",
            ),
            ("!llvm.module.flags = !{!0} !0 = !{i32 4, !\"kcfi\", i32 1}", "`kcfi` is not"),
        ],
    );
}

#[test]
fn only_the_bodies_that_are_loaded_are_refused() {
    let text = "declare void @a() sanitize_address define void @b() { call void @a() ret void } define void @c() safestack { ret void }";
    let (module, reader) = read(text.as_bytes(), &Options::default()).unwrap();
    let loads: Vec<bool> = module.globals.ids().map(|global| reader.load(&module, global).is_ok()).collect();
    assert_eq!(loads, [false, true, false]);
}

#[test]
fn limits_stop_small_inputs_that_ask_for_much() {
    let deep =
        |open: &str, middle: &str, close: &str| format!("{}{middle}{}", open.repeat(50_000), close.repeat(50_000));
    let chain: String = (0..50_000).map(|index| format!("%t{index} = type {{ %t{} }}\n", index + 1)).collect();
    check(
        str::to_owned,
        &[
            (&format!("@x = external global {}", deep("[1 x ", "i8", "]")), "levels of nesting"),
            (&format!("@x = external global {}", deep("i8 (", "i8", ")*")), "levels of nesting"),
            (&format!("@x = global i8 {}", deep("add (i8 1, i8 ", "1", ")")), "levels of nesting"),
            (&format!("{chain}%t50000 = type i8"), "levels of nesting"),
            (
                &format!("@x = global i8 0, !dbg {}", deep("!DIDerivedType(baseType: ", "null", ")")),
                "levels of nesting",
            ),
            ("%t = type { %t }", "levels of nesting"),
            ("@x = global i70000 0", "bits in an integer"),
            ("@x = external global <9000 x i1>", "lanes in a vector"),
            ("@x = external global [4000000000 x [4000000000 x i64]]", "bytes in an object"),
            ("@x = global { [4000000000 x i8], i8 } { [4000000000 x i8] undef, i8 1 }", "initialized data"),
            (&in_body("load [70000 x i8], ptr %p"), "scalars in a value"),
        ],
    );
}
