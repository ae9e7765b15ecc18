//! Small inputs that ask for much, under a cap of 1 GB of memory.

use std::fs;

use crate::sandbox::{Sandbox, assert_contains};

const CAPPED: &str = "ulimit -v 1000000; hardie -j2 input -o out.o";

#[track_caller]
fn assert_refused(input: impl AsRef<[u8]>, cause: &str) {
    let sandbox = Sandbox::new(&[]);
    sandbox.write("input", input);
    let printed = sandbox.run(&format!("{CAPPED} || echo status $?; ls"));
    assert!(printed.starts_with("status 1\ninput\nerror: "), "{cause}: {printed}");
    assert_contains(&printed, cause);
}

fn copy_of(ty: &str, times: usize) -> String {
    let copy = |index| format!("%v{index} = load volatile {ty}, ptr %p\nstore volatile {ty} %v{index}, ptr %q\n");
    format!("define void @f(ptr %p, ptr %q) {{\n{}ret void\n}}", (0..times).map(copy).collect::<String>())
}

/// A variable with `gap` bytes before its only 1.
fn late_one(name: &str, gap: u64) -> String {
    format!("@{name} = global {{ [{gap} x i8], i8 }} {{ [{gap} x i8] zeroinitializer, i8 1 }}\n")
}

#[test]
fn text_past_a_limit_is_refused() {
    let nested = format!("{}i8{}", "{".repeat(100_000), "}".repeat(100_000));
    let doubled: String =
        (0..100).map(|level| format!("%t{} = type {{ %t{level}, %t{level} }}\n", level + 1)).collect();
    let insert = |index| format!("%v{} = insertvalue [20000 x i8] %v{index}, i8 1, {index}\n", index + 1);
    let inserts: String = (0..20_000).map(insert).collect();
    let filled = format!(
        "define void @f(ptr %p) {{\n%v0 = load [20000 x i8], ptr %p\n{inserts}store [20000 x i8] %v20000, ptr %p\nret void\n}}"
    );
    let cases = [
        (filled, "splitting wide values"),
        (copy_of(&nested, 1), "256 levels of nesting"),
        (copy_of("i8388608", 1), "65536 bits in an integer"),
        (copy_of("<4000000000 x i8>", 1), "8192 lanes in a vector"),
        (copy_of("<8192 x i256>", 1), "1048576 bits in a vector"),
        (copy_of("[4000000000 x i8]", 1), "65534 scalars in a value"),
        (format!("%t0 = type {{}}\n{doubled}{}", copy_of("%t100", 1)), "65534 scalars in a value"),
        (copy_of("[65000 x i65536]", 1), "131072 fields, lanes or limbs"),
        (copy_of("i65536", 5000), "more than 2097152 instructions"),
        (late_one("x", 4_000_000_000), "bytes of initialized data"),
        (late_one("x", 400_000_000) + &late_one("y", 400_000_000), "bytes of initialized data"),
        ("@x = global { i8, [4000000000 x i8] } { i8 1, [4000000000 x i8] undef }".into(), "2 GiB of initialized data"),
        ("@x = global [1000000000000000 x i8] zeroinitializer".into(), "of zeroed data"),
        ("define ptr @f() {\n%a = alloca [4000000000 x i8]\nret ptr %a\n}".into(), "a stack frame of 1 GiB"),
    ];
    cases.iter().for_each(|(text, cause)| assert_refused(text, cause));
}

#[test]
fn running_out_of_memory_is_an_error() {
    assert_refused("@x = global { i8, [1500000000 x i8] } { i8 1, [1500000000 x i8] undef }", "out of memory");
}

#[test]
fn values_at_the_limits_are_compiled() {
    let nested = format!("{}i8{}", "{".repeat(250), "}".repeat(250));
    for ty in [&nested, "i65536", "<8192 x i8>"] {
        Sandbox::new(&[("input", &copy_of(ty, 1))]).run(CAPPED);
    }
}

#[test]
fn huge_zeroed_globals_cost_nothing() {
    let text = "@variable = global [1000000000000 x i8] zeroinitializer
        @local = thread_local global [1000000000 x i8] zeroinitializer
        @constant = constant [1000000000000 x i8] zeroinitializer
        @common = common global [1000000000000 x i8] zeroinitializer
        @mixed = global { [1000000000000 x i8], i8 } { [1000000000000 x i8] undef, i8 0 }";
    let sandbox = Sandbox::new(&[("input", text)]);
    for options in ["-O0", "-O2", "--emit=asm", "--emit=llvm"] {
        sandbox.run(&format!("{CAPPED} {options}"));
        assert!(fs::metadata(sandbox.path("out.o")).unwrap().len() < 2000, "{options}");
    }
}

/// A stream of bitcode.
#[derive(Default)]
struct Bits(Vec<bool>);

impl Bits {
    fn fixed(mut self, number: u64, width: u32) -> Self {
        self.0.extend((0..width).map(|bit| number >> bit & 1 != 0));
        self
    }

    fn variable(self, number: u64, width: u32) -> Self {
        match number >> (width - 1) {
            0 => self.fixed(number, width),
            rest => self.fixed(number, width - 1).fixed(1, 1).variable(rest, width),
        }
    }

    fn aligned(mut self) -> Self {
        self.0.resize(self.0.len().next_multiple_of(32), false);
        self
    }

    /// Starts an item in a block.
    fn id(self, id: u64) -> Self {
        self.fixed(id, ID_WIDTH)
    }

    /// A record that says that it has `count` operands.
    fn claiming(self, code: u64, count: u64) -> Self {
        self.id(3).variable(code, 6).variable(count, 6)
    }

    fn record(self, code: u64, operands: &[u64]) -> Self {
        operands.iter().fold(self.claiming(code, operands.len() as u64), |bits, &operand| bits.variable(operand, 6))
    }

    /// Defines the first abbreviation, as the literals `fields` and a blob, and uses it.
    fn blob(self, fields: &[u64], length: u64) -> Self {
        let start = self.id(2).variable(fields.len() as u64 + 1, 5);
        let literals = fields.iter().fold(start, |bits, &field| bits.fixed(1, 1).variable(field, 8));
        literals.fixed(0, 1).fixed(5, 3).id(4).variable(length, 6).aligned().fixed(b'f'.into(), 32)
    }

    fn block(self, outer_width: u32, kind: u64, contents: Bits) -> Self {
        let contents = contents.id(0).aligned().0;
        let header = self.fixed(1, outer_width).variable(kind, 8).variable(ID_WIDTH.into(), 4).aligned();
        Self([header.fixed(contents.len() as u64 / 32, 32).0, contents].concat())
    }
}

const ID_WIDTH: u32 = 3;

/// A module that starts with `first`, and defines `void @f()` with a body that says that it has `blocks` blocks.
fn bitcode(first: Bits, blocks: u64) -> Vec<u8> {
    let new = Bits::default;
    let (types, body) = (new().record(2, &[]).record(21, &[0, 0]), new().record(1, &[blocks]).record(10, &[]));
    let declared = first.record(1, &[2]).block(ID_WIDTH, 17, types).record(8, &[0, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
    let module = new().fixed(0xdec0_4342, 32).block(2, 8, declared.block(ID_WIDTH, 12, body));
    let file = module.block(2, 23, new().blob(&[1], 1)).0;
    file.chunks(8).map(|byte| byte.iter().rfold(0, |bits, &bit| bits << 1 | u8::from(bit))).collect()
}

#[test]
fn counts_that_bitcode_claims_are_not_believed() {
    let (new, sandbox) = (Bits::default, Sandbox::new(&[]));
    sandbox.write("input", bitcode(new(), 1));
    sandbox.run(CAPPED);
    for many in [1 << 31, 1 << 60] {
        assert_refused(bitcode(new(), many), "miscounts its blocks");
        assert_refused(bitcode(new().claiming(16, many), 1), "ends too early");
        assert_refused(bitcode(new().blob(&[16], many), 1), "ends too early");
        assert_refused(bitcode(new().id(2).variable(many, 5), 1), "256 fields in an abbreviation");
        assert_refused(bitcode(new().block(ID_WIDTH, 15, new().blob(&[35, many, 4], 4)), 1), "strings of metadata");
    }
}
