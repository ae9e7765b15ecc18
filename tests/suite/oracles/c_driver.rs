//! `hardie cc` and `hardie c++`.

use std::net::{TcpListener, TcpStream};
use std::process::Child;
use std::time::Duration;

use crate::sandbox::{Sandbox, assert_contains};

const MAIN: &str = r#"
#include <stdio.h>
#include "twice.h"
int seed = 21;
int main(void) { printf("%d\n", twice(seed)); }
"#;

fn project() -> Sandbox {
    Sandbox::new(&[
        ("main.c", MAIN),
        ("twice.h", "int twice(int);"),
        ("sub/twice.c", "int twice(int x) { return 2 * x; }"),
        (
            "twice.S",
            "#define NAME twice\n.globl NAME\nNAME: lea (%rdi,%rdi), %eax\nret\n.section .note.GNU-stack,\"\"\n",
        ),
    ])
}

#[test]
fn programs_are_built_in_every_usual_way() {
    let sandbox = project();
    sandbox.write("words", "\u{feff}-O2 'main.c'\r\n-o \"a\".out @more");
    sandbox.write("more", "sub/twi\\ce.c");
    let hardening = "-g -O2 -ffile-prefix-map=/a=. -fstack-protector-strong -fstack-clash-protection -Wformat \
                     -Werror=format-security -fcf-protection -Wdate-time -D_FORTIFY_SOURCE=2 -Wl,-z,relro -Wl,-z,now";
    for script in [
        "hardie cc -Werror main.c sub/twice.c -lm",
        "hardie-cc -Werror -Os -c main.c sub/twice.c; hardie-cc main.o twice.o",
        "hardie cc -O2 -S main.c; hardie cc -c twice.S; hardie cc main.s twice.o",
        "hardie cc -march=x86-64-v2 main.c twice.S",
        "hardie cc -E main.c -o main.i; hardie cc -xc - -x none main.i < sub/twice.c",
        "hardie cc -O2 -fno-pic -no-pie -static main.c sub/twice.c",
        "hardie cc -O3 -fPIC -shared sub/twice.c -o libtwice.so; hardie cc main.c -L . -l twice -Wl,-rpath,.",
        "hardie cc -O2 -S -emit-llvm main.c; clang-22 -c -flto sub/twice.c; hardie cc main.ll twice.o",
        "hardie cc -x c-header twice.h -o twice.pch; hardie cc -include-pch twice.pch main.c sub/twice.c",
        "hardie cc @words",
        "hardie cc -c -- main.c; cp sub/twice.c ./-t.c; hardie cc -- main.o -t.c",
        "hardie cc -O2 -flto main.c twice.S",
        &format!("hardie cc -Werror {hardening} main.c sub/twice.c"),
    ] {
        assert_eq!(sandbox.run(&format!("rm -f a.out; {script}; ./a.out")), "42\n", "{script}");
    }
}

#[test]
fn the_code_is_that_of_the_plain_command() {
    project().run(
        "hardie cc -O2 -ffunction-sections -c main.c
         clang-22 -O2 -Xclang -disable-llvm-passes -emit-llvm -c main.c
         hardie --function-sections main.bc -o plain.o; cmp main.o plain.o",
    );
}

#[test]
fn cpp_gets_its_library() {
    let source = "#include <cstdio>\nint main() { try { throw 7; } catch (int n) { std::printf(\"%d\", n); } }";
    let sandbox = Sandbox::new(&[("a.cpp", source)]);
    for compiler in ["hardie c++", "hardie-cxx -O1", "hardie links .; ./hardie-c++ -O2"] {
        assert_eq!(sandbox.run(&format!("{compiler} a.cpp; ./a.out")), "7");
    }
}

#[test]
fn dependency_files_are_those_of_clang() {
    let sandbox = project();
    for words in [
        "-MMD -c main.c",
        "-MD -MP -c main.c -o 'sub/a $b.obj'",
        "-MMD -MT all -MF list.d -S main.c",
        "-MMD -c main.c sub/twice.c",
        "-Wp,-MMD,list.d -c main.c -o sub/x.o",
        "-MMD main.c twice.o -o sub/program",
    ] {
        let lists = |compiler| {
            sandbox.run(&format!("{compiler} {words}; find . -name '*.d' -print -exec cat {{}} ';' -delete"))
        };
        let expected = lists("clang-22");
        assert_contains(&expected, "twice.h");
        assert_eq!(lists("hardie cc"), expected, "{words}");
    }
}

#[test]
fn lost_effects_are_refused_by_name() {
    let sandbox = project();
    let refused = "-fsanitize=address -fsanitize=kcfi -fsanitize-coverage-allowlist=x --coverage -pg \
                   -fprofile-generate -fprofile-use -gsplit-dwarf -fno-zero-initialized-in-bss -Wa,-adhln -emit-llvm";
    for option in refused.split(' ') {
        assert_contains(
            &sandbox.fail(&format!("hardie cc -c main.c {option}")),
            &format!("`{option}` is not supported"),
        );
    }
    assert_contains(&sandbox.fail("hardie cc -c main.c -fsanitize=undefined"), "add `-fno-sanitize=function`");
    assert_contains(&sandbox.fail("hardie cc -c main.c -Xclang -ffunction-sections"), "is not supported");
    assert!(!sandbox.path("main.o").exists());
    sandbox.run("hardie cc -c main.c -fsanitize=address -fno-sanitize=all -gsplit-dwarf -gno-split-dwarf");
    let checked = "hardie cc -O2 -fsanitize=undefined -fno-sanitize=function main.c sub/twice.c";
    sandbox.write("main.c", "int twice(int); int main(void) { twice(1 << 30); }");
    assert_contains(&sandbox.run(&format!("{checked}; ./a.out")), "signed integer overflow");
}

#[test]
fn a_failure_leaves_an_older_output() {
    let sandbox = Sandbox::new(&[("bad.c", "int x = ;"), ("good.c", "int x;"), ("old.o", "old"), ("loop", "@loop")]);
    assert_contains(&sandbox.fail("hardie cc -c bad.c -o old.o"), "bad.c:1:9");
    assert_contains(&sandbox.fail("hardie cc -m32 -c good.c -o old.o"), "hardie compiles for x86-64");
    for words in ["-c good.c -o good.c", "-c good.c -o ./good.c", "-shared good.c -o good.c"] {
        assert_contains(&sandbox.fail(&format!("hardie cc {words}")), "would replace `good.c`");
    }
    assert_contains(&sandbox.fail("hardie cc -c good.c other.s -o old.o"), "several sources");
    assert_contains(&sandbox.fail("hardie cc @loop"), "includes itself");
    assert_eq!(sandbox.run("cat old.o"), "old");
    sandbox.write("worse.s", "nonsense");
    let printed = sandbox.fail("hardie cc -c worse.s bad.c good.c");
    assert!(printed.contains("worse.s:1") && printed.contains("bad.c:1") && sandbox.path("good.o").exists());
}

#[test]
fn link_time_optimization_inlines_from_objects_and_archives() {
    let sandbox = project();
    sandbox.write("unused.c", "int missing(void); int unused(void) { return missing(); }");
    sandbox.run("hardie cc -O2 -flto -c main.c sub/twice.c unused.c; ar rc libtwice.a unused.o twice.o");
    for (words, calls) in [
        ("main.o twice.o", true),
        ("-flto main.o twice.o", false),
        ("-flto=auto main.o -L. -ltwice", false),
        ("-flto=thin -fuse-ld=lld main.o libtwice.a", false),
        ("-flto -O2 main.c sub/twice.c", false),
    ] {
        assert_eq!(sandbox.run(&format!("hardie cc {words}; ./a.out")), "42\n");
        assert_eq!(sandbox.run("objdump --disassemble=main a.out").contains("<twice>"), calls, "{words}");
    }
}

#[test]
fn link_time_optimization_links_the_same_definitions() {
    let sandbox = Sandbox::new(&[
        (
            "main.c",
            "int printf(const char*, ...), hook(void), five(void);\nint main() { printf(\"%d%d\", hook(), five()); }",
        ),
        ("strong.c", "int hook(void) { return 1; }"),
        ("early.c", "__attribute__((weak)) int hook(void) { return 2; } int other(void) { return 3; }"),
        ("late.c", "__attribute__((weak)) int hook(void) { return 0; } int five(void) { return 5; }"),
        ("both.c", "int hook(void) { return 4; } int five(void) { return 5; } int other(void) { return 3; }"),
        ("script", "hook = other;"),
    ]);
    sandbox.run(
        "hardie cc -O2 -flto -c main.c late.c both.c; hardie cc -O2 -c strong.c early.c; hardie cc -S early.c
         ar rc libstrong.a strong.o; ar rc liblate.a late.o; ar rcT libthin.a early.o",
    );
    for linker in ["bfd", "gold", "lld"] {
        for (words, expected, warns) in [
            ("libstrong.a liblate.a", "15", true),
            ("early.o late.o", "25", true),
            ("early.s late.o", "25", true),
            ("libthin.a late.o", "25", true),
            ("late.o early.o", "05", false),
            ("strong.o late.o", "15", false),
            ("both.o -Wl,--defsym=hook=other", "35", false),
        ] {
            let words = format!("-flto -fuse-ld={linker} main.o {words}");
            assert_eq!(sandbox.run(&format!("hardie cc {words}")).contains("without `-flto`"), warns, "{words}");
            assert_eq!(sandbox.run("./a.out"), expected, "{words}");
        }
    }
    sandbox.write("idle.c", "int idle;");
    sandbox.run(
        "hardie cc -O2 -flto -c idle.c; hardie cc -shared -fPIC late.c -o late.so; hardie cc -shared -fPIC both.c -o both.so
         hardie cc -flto -fuse-ld=bfd -Wl,--as-needed idle.o ./late.so main.o ./both.so",
    );
    assert_eq!(sandbox.run("./a.out"), "45");
    assert_eq!(sandbox.run("hardie cc -flto main.o both.o script; ./a.out"), "35");
}

#[test]
fn link_time_optimization_keeps_the_linkers_options_and_messages() {
    let sandbox = project();
    sandbox.write("api.c", "int twice(int); int api(int x) { return twice(x); }");
    sandbox.run("hardie cc -O2 -flto -fPIC -c main.c api.c sub/twice.c; ar rc libtwice.a twice.o");
    let exports = sandbox.run("hardie cc -flto -shared api.o libtwice.a -Wl,--exclude-libs,ALL; nm -D a.out");
    assert!(exports.contains("api") && !exports.contains("twice"), "{exports}");
    for (option, text) in [("--version", "GNU ld"), ("--verbose", "SECTIONS"), ("-t", "crti.o"), ("-M", "Memory Map")] {
        let printed = sandbox.run(&format!("hardie cc -flto -fuse-ld=bfd main.o libtwice.a -Wl,{option}"));
        assert!(printed.to_lowercase().contains(&text.to_lowercase()) && !printed.contains("without `"), "{printed}");
    }
    assert_eq!(sandbox.fail("hardie cc -flto main.o api.o").matches("linker command failed").count(), 1);
}

#[test]
fn link_time_optimization_keeps_what_each_object_asked_for() {
    let sandbox = project();
    sandbox.write("local.c", "__thread int count; int next(void) { return ++count; }");
    sandbox.run("hardie cc -O2 -flto -fPIC -c local.c; hardie cc -O2 -flto -fno-pic -c sub/twice.c");
    let link = "hardie cc -flto -shared local.o twice.o -Wl,--dependency-file=list";
    assert_contains(&sandbox.run(&format!("{link}; nm -D a.out")), "__tls_get_addr");
    assert_contains(&sandbox.run("cat list"), "twice.o");
    let adopted = "clang-22 -O2 -flto -c sub/twice.c; hardie cc -shared twice.o; objdump --disassemble=twice a.out";
    assert!(!sandbox.run(adopted).contains("%rsp"));
}

#[test]
fn the_front_end_may_print() {
    let sandbox = Sandbox::new(&[("pair.c", "struct pair { int first, second; } both;")]);
    assert_contains(&sandbox.run("hardie cc -c pair.c -Xclang -fdump-record-layouts"), "int second");
}

#[test]
fn side_files_are_named_as_by_clang() {
    let sandbox = project();
    sandbox.write("m.cppm", "export module m; export int one() { return 1; }");
    for words in [
        "-ftime-trace -c main.c -o sub/x.o",
        "-ftime-trace=sub -c main.c",
        "-ftime-trace main.c sub/twice.c -o sub/program",
        "-std=c++20 -fmodule-output -c m.cppm -o sub/x.o",
        "-std=c++20 -c m.cppm",
    ] {
        let find = r"find . '(' -name '*.json' -o -name '*.pcm' ')' -print -delete | sort";
        let [expected, found] =
            ["clang-22", "hardie cc"].map(|compiler| sandbox.run(&format!("{compiler} {words}; {find}")));
        assert!(!expected.is_empty() && found == expected, "{words}: {found} for {expected}");
    }
    let database = sandbox.run("hardie cc -MJ entries -DX -c main.c sub/twice.c; cat entries");
    [r#""output":"main.o""#, r#""file":"sub/twice.c""#, r#""-DX""#]
        .iter()
        .for_each(|part| assert_contains(&database, part));
}

#[test]
fn options_reach_the_back_end() {
    let sandbox = Sandbox::new(&[
        ("loop.c", "void g(int); void f(void) { for (int i = 0; i < 3; i++) g(i); }"),
        ("vector.c", "void f(int *restrict a, int *b, int n) { for (int i = 0; i < n; i++) a[i] += b[i]; }"),
        ("call.c", "static int g(int x) { return x + 1; } int f(int x) { return g(x); }"),
        ("shift.ll", "define i32 @f(i32 %x, i32 %n) {\n  %y = shl i32 %x, %n\n  ret i32 %y\n}"),
    ]);
    let code = |words: &str| sandbox.run(&format!("hardie cc -S -o - {words}"));
    assert_eq!(code("--optimize=2 loop.c"), code("-O2 loop.c"));
    for (words, option) in [
        ("-O2 loop.c", "-fno-unroll-loops"),
        ("-O2 vector.c", "-fno-vectorize -fno-slp-vectorize"),
        ("-O2 call.c", "-fno-inline"),
    ] {
        assert_ne!(code(words), code(&format!("{words} {option}")), "{option}");
    }
    assert_contains(&code("-O2 -march=haswell shift.ll"), "shlx");
    let debug = sandbox.run(
        "hardie cc -gdwarf-4 -gz -fdebug-prefix-map=\"$PWD\"=/mapped -shared -fPIC vector.c; readelf -tW -wi a.out",
    );
    ["Version:       4", "/mapped", "COMPRESSED"].iter().for_each(|part| assert_contains(&debug, part));
}

#[test]
fn ccache_reuses_objects() {
    let statistics = project().run(
        "export CCACHE_DIR=$PWD/cache CCACHE_COMPILERCHECK='%compiler% --version'; hardie-cc -O2 -c main.c -o direct.o
         for round in 1 2; do ccache hardie-cc -O2 -MD -c main.c; cmp main.o direct.o; rm main.o main.d; done
         ccache --print-stats",
    );
    assert_contains(&statistics, "direct_cache_hit\t1");
}

struct Daemon(Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        _ = std::process::Command::new("sh").args(["-c", &format!("kill {}", self.0.id())]).status();
        _ = self.0.wait();
    }
}

#[test]
fn distcc_compiles_remotely() {
    let sandbox = project();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    // As root, the daemon becomes another user, who must be able to run the compiler.
    let start = format!(
        "chmod 755 .; cp \"$(command -v hardie)\" hardie-cc; echo \"$PWD/hardie-cc\" > allowed
         DISTCC_CMDLIST=$PWD/allowed exec distccd --daemon --no-detach --jobs 1 --log-file /dev/null \
         --listen 127.0.0.1 --allow 127.0.0.1 --port {}",
        address.port()
    );
    let _daemon = Daemon(sandbox.command(&start).spawn().unwrap());
    let is_listening = |_| {
        std::thread::sleep(Duration::from_millis(20));
        TcpStream::connect(address).is_ok()
    };
    assert!((0..3000).any(is_listening));
    sandbox.run(&format!(
        "export DISTCC_HOSTS={address} DISTCC_FALLBACK=0 DISTCC_DIR=$PWD
         distcc hardie-cc -O2 -c main.c; hardie-cc -O2 -c main.c -o direct.o; cmp main.o direct.o"
    ));
}
