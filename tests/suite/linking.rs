//! Our objects and assembly link, without a warning, into programs that run.
//!
//! Each case in `tests/linking/` is a module with a peer of the same name, which the system's compiler builds. The peer
//! checks the module from outside and prints `hello`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use hardie::ir::RelocationModel;
use hardie::{Emit, Level, Options};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Pie,
    Fixed,
    SharedLibrary,
}

/// The level, the output, and whether each function and variable has a section that the linker may drop.
const VARIANTS: [(Level, Emit, bool); 3] =
    [(Level::O2, Emit::Object, false), (Level::O0, Emit::Object, true), (Level::O2, Emit::Assembly, true)];

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/linking").join(name)
}

/// Runs `command`, which must succeed without a word on standard error, and returns its output.
fn run(folder: &Path, command: &mut Command) -> String {
    let output = command.current_dir(folder).output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && complaint.is_empty(), "{command:?}: {}\n{complaint}", output.status);
    String::from_utf8_lossy(&output.stdout).into()
}

/// Leaves an object of `case` in `folder`, and returns its name.
fn compile(folder: &Path, case: &str, mode: Mode, (level, emit, sections): (Level, Emit, bool)) -> String {
    let relocation_model = if mode == Mode::Fixed { RelocationModel::Static } else { RelocationModel::Pic };
    let options =
        Options { emit, relocation_model, function_sections: sections, data_sections: sections, ..Options::at(level) };
    let text = fs::read(source(&format!("{case}.ll"))).unwrap();
    let (mut module, bodies) = hardie::read(&text, &options.reader).unwrap();
    module.target.executable = mode != Mode::SharedLibrary;
    module.runtime_calls_use_got = level == Level::O0;
    let bytes = hardie::compile_module(module, &bodies, &options).unwrap().bytes;
    let name = format!("{mode:?}-{level:?}-{emit:?}.o");
    if emit == Emit::Assembly {
        fs::write(folder.join("text.s"), bytes).unwrap();
        run(folder, Command::new("as").args(["text.s", "-o", &name]));
    } else {
        assert!(bytes.len() < 100_000, "zeroed data takes room in the object");
        fs::write(folder.join(&name), bytes).unwrap();
    }
    name
}

/// Builds and runs `peer` with the module of its name, in every mode and variant.
fn check(peer: &str, linkers: &[&str]) {
    let (case, extension) = peer.split_once('.').unwrap();
    let driver = if extension == "cpp" { "c++" } else { "cc" };
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    run(folder, Command::new(driver).args(["-O1", "-fPIC", "-c", "-o", "peer.o"]).arg(source(peer)));
    let mut libraries = vec!["-pthread"];
    let library = source(&format!("{case}.library.c"));
    if library.exists() {
        run(folder, Command::new("cc").args(["-shared", "-fPIC", "-o", "libpeer.so"]).arg(library));
        libraries.push("./libpeer.so");
    }
    for (mode, variant) in [Mode::Pie, Mode::Fixed, Mode::SharedLibrary]
        .into_iter()
        .flat_map(|mode| VARIANTS.map(|variant| (mode, variant)))
    {
        let object = compile(folder, case, mode, variant);
        for linker in linkers {
            let link = |arguments: &[&str]| {
                let mut command = Command::new(driver);
                command.arg(format!("-fuse-ld={linker}")).args(["-Wl,--fatal-warnings,-z,text,-z,now"]);
                run(folder, command.args(variant.2.then_some("-Wl,--gc-sections")).args(arguments).args(&libraries));
            };
            let program = format!("./{object}.{linker}");
            match mode {
                Mode::Pie => link(&["-pie", "peer.o", &object, "-o", &program]),
                Mode::Fixed => link(&["-no-pie", "peer.o", &object, "-o", &program]),
                Mode::SharedLibrary => {
                    link(&["-shared", &object, "-o", "libours.so"]);
                    link(&["peer.o", "./libours.so", "-o", &program]);
                }
            }
            assert_eq!(run(folder, &mut Command::new(folder.join(&program))), "hello\n", "{program}");
        }
    }
}

#[test]
fn symbols_and_sections() {
    check("symbols.c", &["bfd"]);
}

#[test]
fn thread_locals_of_each_model() {
    check("thread_locals.c", &["bfd"]);
}

#[test]
fn unwinding_from_every_instruction() {
    check("unwinding.c", &["bfd"]);
}

#[cfg(feature = "oracles")]
mod oracles {
    use super::check;

    #[test]
    fn gold_and_lld() {
        for peer in ["symbols.c", "thread_locals.c", "unwinding.c"] {
            check(peer, &["gold", "lld"]);
        }
    }

    #[test]
    fn exceptions_through_cpp_frames() {
        check("exceptions.cpp", &["bfd", "gold", "lld"]);
    }
}

#[test]
fn what_an_object_cannot_hold_is_refused() {
    let cases = [
        ("@a = global i32 1, section \".bss.a\"", "holds only zeros"),
        ("@a = global i32 1, section \"s\"\n@b = thread_local global i32 1, section \"s\"", "partly thread-local"),
        ("@a = constant [4000000000 x i8] zeroinitializer, section \"s\"", "2 GiB of initialized data"),
        ("@a = global [100000 x [4000000000 x i8]] zeroinitializer", "GiB of zeroed data"),
        ("@a = thread_local global i32 1\n@b = global ptr @a", "thread-local"),
        (
            "@a = external global i8\n@b = external global i8\n\
             @c = global i64 sub (i64 ptrtoint (ptr @a to i64), i64 ptrtoint (ptr @b to i64))",
            "a difference of addresses",
        ),
    ];
    for (text, cause) in cases {
        for emit in [Emit::Object, Emit::Assembly] {
            let error = hardie::compile(text.as_bytes(), &Options { emit, ..Options::default() }).unwrap_err();
            assert!(error.message().contains(cause), "{text}: {error}");
        }
    }
}

/// ELF keeps section numbers from 65,280 on in a table of their own.
#[test]
fn more_sections_than_fit_sixteen_bits() {
    let mut text: String = (0..66_000).map(|index| format!("@v{index} = global i32 {}\n", index + 1)).collect();
    text += "define i32 @main() {\n  %x = load i32, ptr @v65999\n  %y = sub i32 %x, 66000\n  ret i32 %y\n}";
    let options = Options { data_sections: true, ..Options::at(Level::O0) };
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    fs::write(folder.join("many.o"), hardie::compile(text.as_bytes(), &options).unwrap().bytes).unwrap();
    run(folder, Command::new("cc").args(["many.o", "-Wl,--gc-sections", "-o", "many"]));
    run(folder, &mut Command::new(folder.join("many")));
}
