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
    assert_eq!(sandbox.run("hardie c++ a.cpp; ./a.out; hardie links .; ./hardie-c++ -O2 a.cpp; ./a.out"), "77");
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
    let refused = "-fsanitize=address -fsanitize=fuzzer -fsanitize=cfi -fsanitize-coverage=edge --coverage -pg \
                   -fprofile-generate -gsplit-dwarf -fno-zero-initialized-in-bss -Wa,-adhln -emit-llvm";
    for option in refused.split(' ') {
        assert_contains(
            &sandbox.fail(&format!("hardie cc -c main.c {option}")),
            &format!("`{option}` is not supported"),
        );
    }
    assert_contains(&sandbox.fail("hardie cc -c main.c -fsanitize=undefined"), "add `-fno-sanitize=function`");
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
    assert_contains(&sandbox.fail("hardie cc -c good.c -o good.c"), "would replace");
    assert_contains(&sandbox.fail("hardie cc -c good.c other.s -o old.o"), "several sources");
    assert_contains(&sandbox.fail("hardie cc @loop"), "includes itself");
    assert_eq!(sandbox.run("cat old.o"), "old");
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
