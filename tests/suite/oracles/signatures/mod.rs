//! Random C signatures, called from our code to gcc's and from gcc's to ours.
//!
//! Each callee checks every scalar in its arguments, and each caller every scalar in the result. Our side comes from
//! clang-22, or from the builder. For clang, the types on which it disagrees with gcc are left out.

mod built;

use std::fmt::Write;
use std::fs;

use hardie::{Level, Options, Type};

use super::run;
use crate::random::{picker, seeds};

const FUNCTIONS: usize = 60;

const PRELUDE: &str = "#include <stdarg.h>
#include <stdio.h>
typedef float floats2 __attribute__((vector_size(8)));
typedef float floats4 __attribute__((vector_size(16)));
typedef short shorts8 __attribute__((vector_size(16)));
#define CHECK(value, expected) if ((value) != (expected)) printf(\"%s: %s is wrong\\n\", __func__, #value)
";

/// Types that a variadic call does not promote come first.
const SCALARS: &[Scalar] = &[
    ("int", Type::I32),
    ("long", Type::I64),
    ("double", Type::F64),
    ("void *", Type::PTR),
    ("long double", Type::F80),
    ("unsigned", Type::U32),
    ("float", Type::F32),
    ("_Bool", Type::BOOL),
    ("signed char", Type::I8),
    ("unsigned char", Type::U8),
    ("short", Type::I16),
    ("unsigned short", Type::U16),
    ("__int128", Type::I128),
    ("__float128", Type::F128),
];
const UNPROMOTED: usize = 6;
const VECTORS: &[(&str, Scalar, u32)] =
    &[("floats2", SCALARS[6], 2), ("floats4", SCALARS[6], 4), ("shorts8", SCALARS[10], 8)];

type Scalar = (&'static str, Type);

/// A type, and for each scalar in it its type, its offset and the expression that reaches it, with `$` for the whole.
#[derive(Clone)]
struct CType {
    name: String,
    ty: Type,
    scalars: Vec<(Scalar, u64, String)>,
}

/// A scalar of an [`Object`]. It holds `number`, converted to its type; plus a half if that is floating-point.
struct Cell {
    scalar: Scalar,
    offset: u64,
    path: String,
    number: i128,
}

impl Cell {
    fn constant(&self) -> String {
        match self.scalar {
            (name, ty) if ty.is_float() => format!("({name})({} + 0.5)", self.number),
            (name, _) => format!(
                "({name})((__int128){}L * 0x1000000000000000 + {}L)",
                self.number >> 60,
                self.number & ((1 << 60) - 1)
            ),
        }
    }
}

/// A variable, and the constant that each of its scalars holds.
struct Object {
    declaration: String,
    name: String,
    ty: Type,
    cells: Vec<Cell>,
}

impl Object {
    fn define(&self) -> String {
        let assignments = self.cells.iter().map(|cell| format!(" {} = {};", cell.path, cell.constant()));
        format!("  {};{}\n", self.declaration, assignments.collect::<String>())
    }

    fn check(&self) -> String {
        self.cells.iter().map(|cell| format!("  CHECK({}, {});\n", cell.path, cell.constant())).collect()
    }
}

/// One function, with what it is given and what it returns.
struct Exchange {
    arguments: Vec<Object>,
    fixed: usize,
    result: Object,
}

#[derive(Clone, Copy, PartialEq)]
enum FrontEnd {
    Clang,
    Builder,
}

struct Sources {
    random: Box<dyn FnMut(usize) -> usize>,
    header: String,
    callees: String,
    callers: String,
    records: usize,
    exchanges: Vec<Exchange>,
    front_end: FrontEnd,
}

impl Sources {
    fn below(&mut self, limit: usize) -> usize {
        (self.random)(limit)
    }

    fn scalar(&mut self, choices: usize) -> CType {
        let scalar @ (name, ty) = SCALARS[self.below(choices)];
        CType { name: name.into(), ty, scalars: vec![(scalar, 0, "$".into())] }
    }

    fn any_type(&mut self, depth: u32) -> CType {
        match self.below(12) {
            0..=2 if depth < 2 => self.record(depth + 1),
            5..=9 if depth == 0 && self.front_end == FrontEnd::Builder => self.record(1),
            3 => {
                let (name, lane, count) = VECTORS[self.below(VECTORS.len())];
                let lanes = (0..count.into()).map(|index| (lane, index * lane.1.size(), format!("$[{index}]")));
                CType { name: name.into(), ty: Type::vector(lane.1, count), scalars: lanes.collect() }
            }
            4 => {
                let part @ (name, ty) = SCALARS[[6, 2, 4][self.below(3)]];
                let scalars = vec![(part, 0, "__real__ $".into()), (part, ty.size(), "__imag__ $".into())];
                CType { name: format!("_Complex {name}"), ty: Type::complex(ty), scalars }
            }
            5..=7 => self.scalar(3),
            _ => self.scalar(SCALARS.len()),
        }
    }

    /// A struct, or a union of which only the first member is used. The builder gets more that fit registers.
    fn record(&mut self, depth: u32) -> CType {
        let is_built = self.front_end == FrontEnd::Builder;
        let (is_union, is_packed) = (self.below(8) == 0, is_built && self.below(8) == 0);
        let mut members = Vec::new();
        for _ in 0..=self.below(if is_built { 3 } else { 4 }) {
            let member = if is_union && !is_built { self.scalar(4) } else { self.any_type(depth) };
            let is_long = !is_built || (member.ty.size() < 8 && !is_packed);
            members.push((member, if is_long { [1, 1, 1, 2, 3][self.below(5)] } else { 1 }));
        }
        let fields: Vec<Type> = members.iter().map(|(member, length)| Type::array(member.ty, *length)).collect();
        let (keyword, ty, attribute) = match (is_union, self.below(16)) {
            (true, _) => ("union", Type::union(&fields), ""),
            _ if is_packed => ("struct", Type::packed(&fields), " __attribute__((packed))"),
            (_, 0) => ("struct", Type::structure(&fields).aligned(32), " __attribute__((aligned(32)))"),
            (_, 1) if is_built => ("struct", Type::structure(&fields).aligned(16), " __attribute__((aligned(16)))"),
            _ => ("struct", Type::structure(&fields), ""),
        };
        let (mut declarations, mut scalars) = (String::new(), Vec::new());
        for (index, (member, length)) in members.iter().enumerate() {
            write!(declarations, " {} m{index}[{length}];", member.name).unwrap();
            for element in (0..*length).filter(|_| index == 0 || !is_union) {
                let (start, whole) =
                    (ty.field(index).unwrap().1 + element * member.ty.size(), format!("$.m{index}[{element}]"));
                scalars.extend(
                    member.scalars.iter().map(|(own, offset, path)| (*own, start + offset, path.replace('$', &whole))),
                );
            }
        }
        self.records += 1;
        let name = format!("{keyword} r{}", self.records);
        writeln!(self.header, "{name} {{{declarations} }}{attribute};").unwrap();
        writeln!(
            self.header,
            "_Static_assert(sizeof({name}) == {} && _Alignof({name}) == {}, \"\");",
            ty.size(),
            ty.align()
        )
        .unwrap();
        CType { name, ty, scalars }
    }

    fn object(&mut self, ty: &CType, name: String) -> Object {
        let cell = |&(scalar, offset, ref path): &(Scalar, u64, String)| {
            let (high, low) = (self.below(1 << 16) as i128 - (1 << 15), self.below(1 << 16) as i128);
            let number = match scalar.1 {
                ty if ty == Type::BOOL => low & 1,
                ty if ty.is_float() => high,
                _ => high * 0x1234_5678_9abc_def1 * 0x10001 + low,
            };
            Cell { scalar, offset, path: path.replace('$', &name), number }
        };
        let cells = ty.scalars.iter().map(cell).collect();
        Object { declaration: format!("{} {name}", ty.name), name, ty: ty.ty, cells }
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
        self.exchanges.push(Exchange {
            arguments: arguments.into_iter().map(|(object, _)| object).collect(),
            fixed,
            result,
        });
    }

    fn new(seed: u64, front_end: FrontEnd) -> Self {
        let (random, empty) = (Box::new(picker(seed)), String::new);
        let mut sources = Self {
            random,
            header: PRELUDE.into(),
            callees: empty(),
            callers: empty(),
            records: 0,
            exchanges: Vec::new(),
            front_end,
        };
        (0..FUNCTIONS).for_each(|index| sources.add_function(index));
        let calls: String = (0..FUNCTIONS).map(|index| format!("  call{index}();\n")).collect();
        writeln!(sources.callers, "int main(void) {{\n{calls}  puts(\"done\");\n}}").unwrap();
        sources
    }
}

fn cross(front_end: FrontEnd) {
    for seed in seeds(2) {
        let (sources, mut scratch) = (Sources::new(seed, front_end), tempfile::tempdir().unwrap());
        // The files stay if the test fails.
        scratch.disable_cleanup(true);
        let folder = scratch.path();
        for (side, text) in [("callees", &sources.callees), ("callers", &sources.callers)] {
            let source = format!("{side}.c");
            fs::write(folder.join(&source), format!("{}{text}", sources.header)).unwrap();
            run(
                folder,
                "gcc",
                &[if front_end == FrontEnd::Clang { "-O1" } else { "-O0" }, "-w", "-Wno-psabi", "-c", &source],
            );
            if front_end == FrontEnd::Clang {
                run(folder, "clang-22", &["-O2", "-Xclang", "-disable-llvm-passes", "-w", "-S", "-emit-llvm", &source]);
            }
        }
        for (ours, theirs) in [("callees", "callers.o"), ("callers", "callees.o")] {
            for level in [Level::O0, Level::O2] {
                let options = &Options::at(level);
                let object = match (front_end, ours) {
                    (FrontEnd::Clang, _) => {
                        hardie::compile(&fs::read(folder.join(format!("{ours}.ll"))).unwrap(), options)
                    }
                    (FrontEnd::Builder, "callees") => built::callees(&sources.exchanges).compile(options),
                    (FrontEnd::Builder, _) => built::callers(&sources.exchanges).compile(options),
                };
                fs::write(folder.join("ours.o"), object.unwrap().bytes).unwrap();
                run(folder, "gcc", &["ours.o", theirs, "-o", "program"]);
                let printed = run(folder, "./program", &[]);
                assert_eq!(printed, "done\n", "with our {ours} at {level:?}, in {folder:?}");
            }
        }
        scratch.disable_cleanup(false);
    }
}

#[test]
fn calls_cross_between_our_code_and_gccs() {
    cross(FrontEnd::Clang);
}

#[test]
fn calls_cross_between_built_code_and_gccs() {
    cross(FrontEnd::Builder);
}
