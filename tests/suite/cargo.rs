//! `cargo hardie`, on a workspace with every kind of crate.

use crate::sandbox::{Sandbox, assert_contains};

const MANIFEST: &str = r#"
[package]
name = "app"
version = "0.1.0"
edition = "2024"

[dependencies]
seven.path = "seven"

[profile.whole]
inherits = "release"
lto = true

[workspace]
members = ["native"]
"#;

const LIBRARY: &str = r#"
pub mod other;

/// ```
/// assert_eq!(app::answer(), 42);
/// ```
pub fn answer() -> u32 {
    other::factor() * seven::seven!()
}

#[test]
fn unwinds() {
    assert!(std::panic::catch_unwind(|| panic!("{}", answer())).is_err());
}
"#;

const MACRO: &str = r#"
#[proc_macro]
pub fn seven(_: proc_macro::TokenStream) -> proc_macro::TokenStream {
    "7".parse().unwrap()
}
"#;

fn workspace() -> Sandbox {
    let member = |name: &str, rest: &str| format!("[package]\nname = \"{name}\"\nedition = \"2024\"\n[lib]\n{rest}");
    Sandbox::new(&[
        ("Cargo.toml", MANIFEST),
        ("build.rs", r#"fn main() { println!("cargo::rerun-if-changed=build.rs\ncargo::rustc-env=WORD=built"); }"#),
        ("src/lib.rs", LIBRARY),
        ("src/other.rs", "pub fn factor() -> u32 { 6 }"),
        (
            "src/main.rs",
            r#"fn main() { println!("{} {} {:?}", env!("WORD"), app::answer(), std::env::args().nth(1)); }"#,
        ),
        ("seven/Cargo.toml", &member("seven", "proc-macro = true")),
        ("seven/src/lib.rs", MACRO),
        ("native/Cargo.toml", &member("native", "crate-type = [\"staticlib\", \"cdylib\"]")),
        ("native/src/lib.rs", "#[unsafe(no_mangle)] pub extern \"C\" fn five() -> usize { 12345.to_string().len() }"),
        ("use.c", "long five(void); int main(void) { return five() != 5; }"),
    ])
}

#[test]
fn a_workspace_is_built_tested_and_rebuilt() {
    let sandbox = workspace();
    assert_contains(&sandbox.run("cargo-hardie hardie run -q -- --target-dir"), "built 42 Some(\"--target-dir\")");
    assert_eq!(sandbox.run("ls target"), "hardie\n");
    assert_eq!(sandbox.run("cargo-hardie test").matches("ok. 1 passed").count(), 2);
    assert!(!sandbox.run("cargo-hardie build").contains("Compiling"));

    // Of the library's units, only the edited one is compiled again, and its old object goes.
    let objects =
        || sandbox.run("ls target/hardie/.hardie/objects/app-*/*.o").lines().map(String::from).collect::<Vec<_>>();
    let before = objects();
    sandbox.write("src/other.rs", "pub fn factor() -> u32 { 5 }");
    assert_contains(&sandbox.run("cargo-hardie run -q"), "built 35");
    let after = objects();
    assert_eq!((after.len(), after.iter().filter(|object| !before.contains(object)).count()), (before.len(), 1));

    // New options rebuild the build script, the macro, the library and the program, all with hardie.
    let printed = sandbox.run(
        "HARDIE_FLAGS=--print-after=inline cargo-hardie build --config profile.dev.opt-level=2 \
                               --config profile.dev.build-override.opt-level=2",
    );
    ["build_script_build4main", "5seven5seven", "3app6answer", "3app4main"]
        .iter()
        .for_each(|name| assert_contains(&printed, name));
    assert_contains(&sandbox.run("HARDIE_FLAGS=-j1 cargo-hardie build"), "Compiling seven");
}

#[test]
fn optimized_programs_and_native_libraries_work() {
    let sandbox = workspace();
    sandbox.run("cargo-hardie build --release -p native --target-dir out");
    sandbox.run("cd out/hardie/release; for library in ./libnative.a ./libnative.so; do cc ../../../use.c $library; ./a.out; done");
    assert_contains(
        &sandbox.run("cargo-hardie install --path . --root root --profile whole; root/bin/app"),
        "built 42",
    );
    assert!(!sandbox.run("nm root/bin/app").contains("3app6answer"));
}

#[test]
fn two_static_libraries_share_one_allocator() {
    let sandbox = Sandbox::new(&[("use.c", "long a(void), b(void); int main(void) { return a() + b() != 10; }")]);
    for name in ["a", "b"] {
        sandbox.run(&format!("cargo new -q --vcs none --lib {name}"));
        let source = format!("#[unsafe(no_mangle)] extern \"C\" fn {name}() -> usize {{ 12345.to_string().len() }}");
        sandbox.write(&format!("{name}/src/lib.rs"), &source);
        sandbox.run(&format!("cd {name}; cargo-hardie rustc --release --crate-type staticlib"));
    }
    sandbox.run("cc use.c a/target/hardie/release/liba.a b/target/hardie/release/libb.a; ./a.out");
}

#[test]
fn crates_without_builtins_are_compiled_too() {
    let sandbox = Sandbox::new(&[
        ("Cargo.toml", "[package]\nname = \"bare\"\nedition = \"2024\""),
        ("src/lib.rs", "#![no_builtins]\n#[inline(never)] pub fn clear(bytes: &mut [u8]) { bytes.fill(0) }"),
        ("src/main.rs", "#![no_builtins]\nfn main() { bare::clear(&mut [1]) }"),
    ]);
    for lto in ["false", "true"] {
        let build = format!("cargo-hardie run --release --config profile.release.lto={lto}");
        let printed = sandbox.run(&format!("HARDIE_FLAGS=--print-after=inline {build}"));
        ["4bare5clear", "4bare4main"].iter().for_each(|name| assert_contains(&printed, name));
    }
}

#[test]
fn a_named_compiler_chooses_its_own_linker() {
    let sandbox = Sandbox::new(&[("Cargo.toml", "[package]\nname = \"tiny\""), ("src/main.rs", "fn main() {}")]);
    let linked = "RUSTFLAGS=-Clinker=gcc cargo-hardie build; readelf -p .comment target/hardie/debug/tiny";
    assert!(!sandbox.run(linked).contains("LLD"));
}

#[test]
fn what_only_llvm_could_do_is_refused() {
    let manifest = "[package]\nname = \"tiny\"\nedition = \"2024\"";
    let sandbox = Sandbox::new(&[("Cargo.toml", manifest), ("src/main.rs", "fn main() {}")]);
    assert_contains(&sandbox.fail("cargo-hardie rustc -- -Cprofile-generate"), "`profile-generate` is not supported");
    for words in ["-- --emit=obj=x.o", "-- --emit asm=x.s", "--profile check -- --emit=asm"] {
        assert_contains(&sandbox.fail(&format!("cargo-hardie rustc {words}")), "` is not supported by hardie");
    }
    assert_contains(&sandbox.fail("HARDIE_FLAGS=--nonsense cargo-hardie build"), "in HARDIE_FLAGS");
    sandbox.run(r"printf 'BC\300\336' > foreign.o; ar rcS libforeign.a foreign.o");
    assert_contains(&sandbox.fail("cargo-hardie rustc -- -L. -lforeign"), "holds LLVM bitcode");
    sandbox.run("ar rcST thin.a foreign.o");
    for argument in ["thin.a", "-Wl,thin.a"] {
        assert_contains(&sandbox.fail(&format!("cargo-hardie rustc -- -Clink-arg={argument}")), "holds LLVM bitcode");
    }
}

#[test]
fn other_programs_get_their_own_arguments_and_folders() {
    let script = r#"fn main() {
        // With this, the Cargo below would wait for ever.
        assert_eq!(option_env!("CARGO_BUILD_BUILD_DIR"), None);
        let mut cargo = std::process::Command::new(env!("CARGO"));
        cargo.args(["rustc", "--target-dir", &(std::env::var("OUT_DIR").unwrap() + "/nested"), "--", "--emit=obj"]);
        assert!(cargo.current_dir("../inner").status().unwrap().success());
    }"#;
    let program = r#"fn main() {
        let leaked = ["CARGO_TARGET_DIR", "RUSTC_WRAPPER"].iter().filter_map(std::env::var_os).count();
        print!("{leaked} {:?}", std::env::args().skip(1).collect::<Vec<_>>());
    }"#;
    let sandbox = Sandbox::new(&[]);
    assert_contains(&sandbox.run("cargo-hardie build --help"), "--release");
    sandbox.run("cargo-hardie new --vcs none outer; cargo-hardie new --vcs none --lib inner");
    sandbox.write("outer/build.rs", script);
    sandbox.write("outer/src/main.rs", program);
    let printed = sandbox.run("cd outer; cargo-hardie run --config build.jobs=1 -qp outer a --target-dir b --help");
    assert_eq!(printed, r#"0 ["a", "--target-dir", "b", "--help"]"#);
    assert_eq!(sandbox.run("ls outer/target"), "hardie\n");
}
