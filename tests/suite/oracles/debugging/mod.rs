//! Debug information, as gdb, lldb, addr2line, valgrind and LLVM's tools read it.

mod debuggers;
mod stepping;
mod tables;

use std::fs;
use std::path::{Path, PathBuf};

use hardie::{Emit, Level, Options};
use tempfile::TempDir;

use super::run;

const LEVELS: [Level; 2] = [Level::O0, Level::O2];

/// A program with debug information, in a folder of its own.
struct Subject {
    scratch: TempDir,
    source: PathBuf,
    level: Level,
}

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/debug").join(name)
}

impl Subject {
    /// Makes `program.bc` from the C, C++ or Rust in `source`. `flags` are the front end's.
    fn translate(source: &Path, level: Level, flags: &[&str]) -> Self {
        let (scratch, path) = (tempfile::tempdir().unwrap(), source.to_str().unwrap());
        let number = if level == Level::O0 { "0" } else { "2" };
        if path.ends_with(".rs") {
            let own = [
                "--edition=2024",
                "--emit=llvm-bc",
                "-Cno-prepopulate-passes",
                "-Cprefer-dynamic",
                "-g",
                "-o",
                "program.bc",
            ];
            run(
                scratch.path(),
                "rustc",
                &[&own[..], &["-Ccodegen-units=1", &format!("-Copt-level={number}"), path], flags].concat(),
            );
        } else {
            let own = ["-g", "-c", "-emit-llvm", "-Xclang", "-disable-llvm-passes", "-w", "-o", "program.bc"];
            run(scratch.path(), "clang-22", &[&own[..], &[&format!("-O{number}"), path], flags].concat());
        }
        Self { scratch, source: source.into(), level }
    }

    /// The same, compiled to `program.o` and linked as `program`.
    fn build(source: &Path, level: Level, flags: &[&str]) -> Self {
        let subject = Self::translate(source, level, flags);
        subject.compile("program.bc", Emit::Object, "program.o");
        subject.run("llvm-dwarfdump-22", &["--verify", "program.o"]);
        subject.link("program.o");
        subject
    }

    fn run(&self, program: &str, arguments: &[&str]) -> String {
        run(self.scratch.path(), program, arguments)
    }

    fn compile(&self, input: &str, emit: Emit, output: &str) -> Vec<u8> {
        let input = fs::read(self.scratch.path().join(input)).unwrap();
        let bytes = hardie::compile(&input, &Options { emit, ..Options::at(self.level) }).unwrap().bytes;
        fs::write(self.scratch.path().join(output), &bytes).unwrap();
        bytes
    }

    fn link(&self, object: &str) {
        let mut arguments = vec![object.to_string(), "-o".into(), "program".into()];
        if self.source.extension().unwrap() == "rs" {
            let folder = self.run("rustc", &["--print=target-libdir"]).trim().to_string();
            let files = fs::read_dir(&folder).unwrap().map(|file| file.unwrap().path().to_string_lossy().into_owned());
            arguments.extend(files.filter(|file| file.contains("/libstd-") && file.ends_with(".so")));
            arguments.push(format!("-Wl,-rpath,{folder}"));
        }
        self.run("g++", &arguments.iter().map(String::as_str).collect::<Vec<_>>());
    }

    /// `file:line` of the line that ends in the comment `name`.
    fn place(&self, name: &str) -> String {
        let text = fs::read_to_string(&self.source).unwrap();
        let index = text.lines().position(|line| line.ends_with(&format!("// {name}"))).unwrap();
        format!("{}:{}", self.source.file_name().unwrap().display(), index + 1)
    }

    fn debug(&self, debugger: &str, commands: &[&str]) -> String {
        let (start, each) = if debugger.contains("gdb") { (["-nx", "-batch"], "-ex") } else { (["-x", "-b"], "-o") };
        let commands = commands.iter().flat_map(|command| [each, command]);
        self.run(debugger, &start.into_iter().chain(commands).chain(["./program"]).collect::<Vec<_>>())
    }
}

/// Checks that `text` has all of `expected`, in that order.
#[track_caller]
fn shows(text: &str, expected: &[&str]) {
    expected.iter().fold(text, |rest, piece| {
        rest.split_once(piece).unwrap_or_else(|| panic!("`{piece}` is missing, or too early, in:\n{text}")).1
    });
}
