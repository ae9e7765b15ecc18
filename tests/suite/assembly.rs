//! Inline and module assembly that needs no front end: what it computes, and what is said of bad text.

#![allow(unsafe_code, reason = "calling the code under test")]

use hardie::{Level, Options, jit};

fn function(body: &str) -> String {
    format!("define i64 @f(i64 %x) {{\n{body}\n}}")
}

fn statement(template: &str, constraints: &str) -> String {
    function(&format!("%y = call i64 asm \"{template}\", \"{constraints}\"(i64 %x)\nret i64 %y"))
}

fn module(text: &str) -> String {
    format!("module asm \"{text}\"")
}

#[test]
fn statements_as_rustc_writes_them_run() {
    let cases = [
        (r#"%y = call i64 asm sideeffect alignstack inteldialect "/*${0:q}*/", "=&r,0,~{memory}"(i64 %x)"#, 20),
        (r#"%y = call i64 asm inteldialect "lea ${0:q}, [${1:q} + ${1:q}*2 + ${2:c}]", "=&r,r,i"(i64 %x, i32 -1)"#, 59),
        (r#"%y = call i64 asm inteldialect "mov $0, qword ptr $1", "=r,*m"(ptr elementtype(i64) @seven)"#, 7),
        (r#"%y = call i64 asm inteldialect "mov $0, [rip + ${1:c}]", "=r,s"(ptr @seven)"#, 7),
        (r#"%y = call i64 asm ".pushsection .text; 1: inc $0; ret; .popsection; call 1b", "=r,0"(i64 %x)"#, 21),
        (r#"%y = call i64 asm "mov $1, $0", "=r,m"(i64 %x)"#, 20),
        (r#"%y = call i64 asm alignstack "call double", "={ax},{di},~{xmm16},~{k1},~{st},~{mm0}"(i64 %x)"#, 40),
        (
            r#"%all = call { i64, i24, <2 x i16>, i1 } asm "lea 1($4), $0; mov $$-1, $1; mov $1, $2; mov $$3, $3",
                 "=&r,=&r,=&r,=&r,r"(i64 %x)
               %first = extractvalue { i64, i24, <2 x i16>, i1 } %all, 0
               %odd = extractvalue { i64, i24, <2 x i16>, i1 } %all, 1
               %wide = zext i24 %odd to i64
               %y = add i64 %first, %wide"#,
            21 + 0xff_ffff,
        ),
    ];
    let common = "module asm \"double: lea (%rdi,%rdi), %rax; ret\"\n@seven = internal global i64 7\n";
    for (body, expected) in cases {
        for level in [Level::O0, Level::O2] {
            let text = common.to_owned() + &function(&format!("{body}\nret i64 %y"));
            let options = Options { check_allocation: true, ..Options::at(level) };
            let program = jit::load(text.as_bytes(), &options).unwrap_or_else(|error| panic!("{body}: {error}"));
            // SAFETY: `f` has this type, and `program` outlives the call.
            let f: extern "C" fn(i64) -> i64 = unsafe { std::mem::transmute(program.symbol("f").unwrap()) };
            assert_eq!(f(20), expected, "{body}");
        }
    }
}

/// As the probes of SystemTap do.
#[test]
fn each_function_may_define_a_symbol_unless_it_is_defined() {
    let body =
        r#"call void asm sideeffect ".ifndef base; .pushsection .rodata; base: .byte 1; .popsection; .endif", ""()"#;
    let text = ["f", "g"].map(|name| format!("define void @{name}() {{\n{body}\n{body}\nret void\n}}\n")).concat();
    assert!(jit::load(text.as_bytes(), &Options::default()).unwrap().symbol("base").is_some());
}

#[test]
fn what_is_not_understood_is_named() {
    let all_but_one = "=&r,r,~{ax},~{bx},~{cx},~{dx},~{si},~{di},~{r8},~{r9},~{r10},~{r11},~{r12},~{r13},~{r14}";
    let cases = [
        (statement("frobnicate $0", "=r,0"), "in `@f`: in the inline assembly `frobnicate %r"),
        (statement("cmovq $0, $0", "=r,0"), "`cmovq` with these operands"),
        (statement(".incbin", "=r,0"), "the directive `.incbin` is not supported"),
        (statement("vpxord %zmm0, %zmm0, %zmm0", "=r,0"), "the register `%zmm0`"),
        (statement("inc ($0)", "=r,0"), "ambiguous"),
        (statement("add $$0x100000000, $0", "=r,0"), "`add` with these operands"),
        (statement("mov %ah, %sil", "=r,0"), "REX prefix"),
        (statement("jmp 1f", "=r,0"), "in `@f`: in inline assembly: the label `1` is not defined"),
        (statement("loop 1f; .skip 128; 1:", "=r,0"), "128 does not fit"),
        (statement(".data", "=r,0"), "must end in the section"),
        (statement("$2", "=r,0"), "no operand `$2`"),
        (statement("${0:t}", "=r,0"), "does not suit its operand"),
        (statement("", "=r,i"), "the constraint `i`"),
        (statement("", "=r,1"), "the constraint `1`"),
        (statement("", "=r,r,r"), "do not match its constraints"),
        (statement("", "=&{ax},{ax}"), "no register is left"),
        (statement("", all_but_one), "no register is left"),
        (statement("f:", "=r,0"), "`f` is defined twice"),
        (function("call void asm unwind \"\", \"\"()\nret i64 0"), "may unwind"),
        (module(".set a, b; .set b, a; .long a"), "defined by itself"),
        (module(".macro again; again; .endm; again"), "32 MiB"),
        (module(".macro strict a:req; .endm; strict"), "needs a value for `a`"),
        (module(".intel_syntax noprefix; mov eax, 8[rax + 1 << 2]"), "`]`"),
        (module(".intel_syntax noprefix; mov eax, K; .set K, 5"), "write `offset K`"),
        (module(".zero 1 << 40"), "64 MiB"),
        (module(".bss; .byte 1"), "holds only zeros"),
        (module(".cfi_startproc"), "no `.cfi_endproc`"),
    ];
    for (text, cause) in cases {
        let error = hardie::compile(text.as_bytes(), &Options::default()).err().map(|error| error.to_string());
        assert!(error.as_ref().is_some_and(|error| error.contains(cause)), "{text}: {error:?}");
    }
}
