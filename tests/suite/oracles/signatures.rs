//! Random C signatures, called from our code to gcc's and from gcc's to ours.
//!
//! Each callee checks every scalar in its arguments, and each caller every scalar in the result. clang-22 is the front
//! end of our side. Types on which clang and gcc disagree are left out.

use std::fmt::Write;
use std::fs;

use hardie::{Level, Options};
use quickcheck::{Arbitrary, Gen};

use super::run;
use crate::properties::setting;

const FUNCTIONS: usize = 60;

const PRELUDE: &str = "#include <stdarg.h>
#include <stdio.h>
typedef float floats2 __attribute__((vector_size(8)));
typedef float floats4 __attribute__((vector_size(16)));
typedef short shorts8 __attribute__((vector_size(16)));
#define CHECK(value, expected) if ((value) != (expected)) printf(\"%s: %s is wrong\\n\", __func__, #value)
";

/// Types that a variadic call does not promote come first.
const SCALARS: &[&str] = &[
    "int",
    "long",
    "double",
    "void *",
    "long double",
    "unsigned",
    "float",
    "_Bool",
    "signed char",
    "unsigned char",
    "short",
    "unsigned short",
    "__int128",
    "__float128",
];
const UNPROMOTED: usize = 6;
const VECTORS: &[(&str, &str, usize)] = &[("floats2", "float", 2), ("floats4", "float", 4), ("shorts8", "short", 8)];

/// A type, and for each scalar in it its type and the expression that reaches it, with `$` for the whole.
#[derive(Clone)]
struct CType {
    name: String,
    scalars: Vec<(&'static str, String)>,
}

/// A variable, and the constant that each of its scalars holds.
struct Object {
    declaration: String,
    name: String,
    contents: Vec<(String, String)>,
}

impl Object {
    fn define(&self) -> String {
        let assignments = self.contents.iter().map(|(scalar, constant)| format!(" {scalar} = {constant};"));
        format!("  {};{}\n", self.declaration, assignments.collect::<String>())
    }

    fn check(&self) -> String {
        self.contents.iter().map(|(scalar, constant)| format!("  CHECK({scalar}, {constant});\n")).collect()
    }
}

struct Sources {
    random: Gen,
    header: String,
    callees: String,
    callers: String,
    records: usize,
}

impl Sources {
    fn below(&mut self, limit: usize) -> usize {
        (u16::arbitrary(&mut self.random) ^ u16::arbitrary(&mut self.random)) as usize % limit
    }

    fn scalar(&mut self, choices: usize) -> CType {
        let name = SCALARS[self.below(choices)];
        CType { name: name.into(), scalars: vec![(name, "$".into())] }
    }

    fn any_type(&mut self, depth: u32) -> CType {
        match self.below(12) {
            0..=2 if depth < 2 => self.record(depth + 1),
            3 => {
                let (name, lane, count) = VECTORS[self.below(VECTORS.len())];
                CType { name: name.into(), scalars: (0..count).map(|index| (lane, format!("$[{index}]"))).collect() }
            }
            4 => {
                let part = ["float", "double", "long double"][self.below(3)];
                CType {
                    name: format!("_Complex {part}"),
                    scalars: vec![(part, "__real__ $".into()), (part, "__imag__ $".into())],
                }
            }
            5..=7 => self.scalar(3),
            _ => self.scalar(SCALARS.len()),
        }
    }

    /// A struct, or a union of which only the first member is used.
    fn record(&mut self, depth: u32) -> CType {
        let (is_union, mut members, mut scalars) = (self.below(8) == 0, String::new(), Vec::new());
        for index in 0..=self.below(4) {
            let member = if is_union { self.scalar(4) } else { self.any_type(depth) };
            let length = [1, 1, 1, 2, 3][self.below(5)];
            write!(members, " {} m{index}[{length}];", member.name).unwrap();
            for element in (0..length).filter(|_| index == 0 || !is_union) {
                let whole = format!("$.m{index}[{element}]");
                scalars.extend(member.scalars.iter().map(|(ty, path)| (*ty, path.replace('$', &whole))));
            }
        }
        self.records += 1;
        let name = format!("{} r{}", if is_union { "union" } else { "struct" }, self.records);
        let attribute = if self.below(16) == 0 { " __attribute__((aligned(32)))" } else { "" };
        writeln!(self.header, "{name} {{{members} }}{attribute};").unwrap();
        CType { name, scalars }
    }

    fn object(&mut self, ty: &CType, name: String) -> Object {
        let mut constant = |scalar: &str| {
            let (high, low) = (self.below(1 << 16) as i64 - (1 << 15), self.below(1 << 16));
            match scalar {
                "_Bool" => (low & 1).to_string(),
                "float" | "double" | "long double" | "__float128" => format!("({scalar}){high}.25"),
                "__int128" => format!("(__int128){high} * 0x123456789abcdef * 0x10001 + {low}"),
                _ => format!("({scalar})({high}L * 0x100010001 + {low})"),
            }
        };
        let contents = ty.scalars.iter().map(|(scalar, path)| (path.replace('$', &name), constant(scalar))).collect();
        Object { declaration: format!("{} {name}", ty.name), name, contents }
    }

    fn add_function(&mut self, index: usize) {
        let (favorite, most) = (self.any_type(0), [4, 8, 16][self.below(3)]);
        let (fixed, extra) = (1 + self.below(most), if self.below(4) == 0 { 1 + self.below(12) } else { 0 });
        let mut arguments = Vec::new();
        for position in 0..fixed + extra {
            let ty = match self.below(3) {
                0 if position >= fixed => self.record(2),
                // `va_start` needs a last fixed parameter that is not promoted.
                _ if extra > 0 && position + 1 >= fixed => self.scalar(UNPROMOTED),
                0 => favorite.clone(),
                _ => self.any_type(0),
            };
            arguments.push((self.object(&ty, format!("a{position}")), ty.name));
        }
        let result_type = self.any_type(0);
        let result = self.object(&result_type, "result".into());
        let params: Vec<_> = arguments[..fixed].iter().map(|(object, _)| &*object.declaration).collect();
        let head =
            format!("{} f{index}({}{})", result_type.name, params.join(", "), if extra > 0 { ", ..." } else { "" });
        writeln!(self.header, "{head};").unwrap();

        writeln!(self.callees, "{head} {{").unwrap();
        if extra > 0 {
            writeln!(self.callees, "  va_list list; va_start(list, a{});", fixed - 1).unwrap();
        }
        for (object, ty) in &arguments[fixed..] {
            writeln!(self.callees, "  {} = va_arg(list, {ty});", object.declaration).unwrap();
        }
        self.callees.extend(arguments.iter().map(|(object, _)| object.check()));
        writeln!(self.callees, "{}  return result;\n}}", result.define()).unwrap();

        let names: Vec<_> = arguments.iter().map(|(object, _)| &*object.name).collect();
        writeln!(self.callers, "__attribute__((noinline)) static void call{index}(void) {{").unwrap();
        self.callers.extend(arguments.iter().map(|(object, _)| object.define()));
        writeln!(self.callers, "  {} = f{index}({});\n{}}}", result.declaration, names.join(", "), result.check())
            .unwrap();
    }

    fn new(seed: u64) -> Self {
        let (random, empty) = (Gen::from_size_and_seed(1, seed), String::new);
        let mut sources = Self { random, header: PRELUDE.into(), callees: empty(), callers: empty(), records: 0 };
        (0..FUNCTIONS).for_each(|index| sources.add_function(index));
        let calls: String = (0..FUNCTIONS).map(|index| format!("  call{index}();\n")).collect();
        writeln!(sources.callers, "int main(void) {{\n{calls}  puts(\"done\");\n}}").unwrap();
        sources
    }
}

#[test]
fn calls_cross_between_our_code_and_gccs() {
    for seed in (setting("HARDIE_SEED", 1) << 32..).take(setting("HARDIE_CASES", 2) as usize) {
        let (sources, mut scratch) = (Sources::new(seed), tempfile::tempdir().unwrap());
        // The files stay if the test fails.
        scratch.disable_cleanup(true);
        let folder = scratch.path();
        for (side, text) in [("callees", &sources.callees), ("callers", &sources.callers)] {
            let source = format!("{side}.c");
            fs::write(folder.join(&source), format!("{}{text}", sources.header)).unwrap();
            run(folder, "gcc", &["-O1", "-w", "-Wno-psabi", "-c", &source]);
            run(folder, "clang-22", &["-O2", "-Xclang", "-disable-llvm-passes", "-w", "-S", "-emit-llvm", &source]);
        }
        for (ours, theirs) in [("callees.ll", "callers.o"), ("callers.ll", "callees.o")] {
            for level in [Level::O0, Level::O2] {
                let object = hardie::compile(&fs::read(folder.join(ours)).unwrap(), &Options::at(level)).unwrap();
                fs::write(folder.join("ours.o"), object.bytes).unwrap();
                run(folder, "gcc", &["ours.o", theirs, "-o", "program"]);
                let printed = run(folder, &folder.join("program").to_string_lossy(), &[]);
                assert_eq!(printed, "done\n", "with our {ours} at {level:?}, in {folder:?}");
            }
        }
        scratch.disable_cleanup(false);
    }
}
