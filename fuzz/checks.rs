//! What must hold for any bytes. The fuzz targets and the seeded properties of the test suite both call these.
//!
//! Each panics on a finding. If it concerns a generated program, that is saved, with the command that shows the failure.

#[path = "described.rs"]
mod described;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::Path;
use std::sync::Arc;

use hardie::check::{self, Behavior, Finding};
use hardie::instrument::{self, Instrumentation, Stage};
use hardie::ir::{Block, Builder, Function, verify, verify_definition, verify_structure};
use hardie::{Level, OptimizerOptions, Options, Pass};
use hardie_generator::{Program, generate, generate_constant, generate_kernels};

const FUEL: u64 = 20_000_000;

/// A generated program under test.
struct Case<'a> {
    make: &'a dyn Fn() -> Program,
    /// The options of `hardie check` that repeat the test.
    options: String,
}

/// Saves the program when a test panics, be it by a finding or inside the compiler.
impl Drop for Case<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.save();
        }
    }
}

impl<'a> Case<'a> {
    fn new(make: &'a dyn Fn() -> Program) -> Self {
        Self { make, options: String::new() }
    }

    fn text(&self) -> String {
        let Program { module, bodies } = (self.make)();
        check::text(&module, &bodies, |_| true)
    }

    fn save(&self) {
        let (text, folder) = (self.text(), Path::new("target/findings"));
        let path = folder.join(format!("{:08x}.ll", BuildHasherDefault::<DefaultHasher>::new().hash_one(&text) as u32));
        match std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, text)) {
            Ok(()) => eprintln!("to repeat: hardie check --verify-each {} {}", self.options, path.display()),
            Err(error) => eprintln!("cannot save `{}`: {error}", path.display()),
        }
    }

    fn expected(&self) -> Behavior {
        let Program { module, bodies } = (self.make)();
        Behavior::of(&module, &bodies, FUEL).unwrap_or_else(|error| panic!("the generator is wrong: {error}"))
    }

    /// Gives what the optimizer printed.
    fn optimize(&mut self, expected: &Behavior, options: OptimizerOptions) -> String {
        let (Program { module, bodies }, options) = ((self.make)(), OptimizerOptions { verify_each: true, ..options });
        self.options = spell(&options);
        let mut printed = String::new();
        judge(expected.check_optimized(module, &bodies, &options, &mut printed));
        printed
    }

    fn compile(&mut self, expected: &Behavior, options: &Options) {
        let Program { module, bodies } = (self.make)();
        let flag = |is_set, name| if is_set { name } else { "" };
        let (checked, few) =
            (flag(options.check_allocation, " --check-allocation"), flag(options.few_registers, " --few-registers"));
        self.options = format!("{}{checked}{few}", spell(&options.optimizer));
        judge(expected.check_native(module, &bodies, options));
    }
}

fn judge(verdict: Result<(), Finding>) {
    verdict.unwrap_or_else(|finding| panic!("{finding}"));
}

fn spell(options: &OptimizerOptions) -> String {
    let names = |passes: &[Pass]| passes.iter().map(|pass| pass.name()).collect::<Vec<_>>().join(",");
    match options.passes.as_deref() {
        None => format!("-{:?}", options.level),
        Some([]) => format!("-{:?} --passes=none", options.level),
        Some(passes) => format!("-{:?} --passes={}", options.level, names(passes)),
    }
}

/// The optimizing back end on the program as it is, whose shapes the middle end might have changed.
fn back_end_alone() -> Options {
    Options { optimizer: OptimizerOptions { passes: Some(Vec::new()), ..Default::default() }, ..Default::default() }
}

/// Machine code does what the interpreter does: at `-O0`, at `-O2`, and without the middle end.
pub fn differential(bytes: &[u8]) {
    let make = || generate(bytes);
    let mut case = Case::new(&make);
    let expected = case.expected();
    for options in [Options::at(Level::O0), Options::at(Level::O2), back_end_alone()] {
        case.compile(&expected, &options);
    }
}

/// A program keeps its meaning through a level's pipeline, and through any sequence of passes.
pub fn passes(bytes: &[u8]) {
    let (choices, rest) = bytes.split_at(bytes.len().min(13));
    let Some((&first, choices)) = choices.split_first() else { return };
    let make = || generate(rest);
    let mut case = Case::new(&make);
    let (expected, level) = (case.expected(), [Level::O2, Level::O1, Level::O3, Level::Os][usize::from(first & 3)]);
    let sequence = choices.iter().take(usize::from(first >> 2) % 12 + 1);
    let sequence = sequence.map(|&choice| Pass::ALL[usize::from(choice) % Pass::ALL.len()]).collect();
    for passes in [None, Some(sequence)] {
        case.optimize(&expected, OptimizerOptions { level, passes, ..Default::default() });
    }
}

/// Vectorized IR and its machine code do what the loops and groups did. It gives the remarks of the optimizer.
pub fn vectorizers(bytes: &[u8]) -> String {
    let make = || generate_kernels(bytes);
    let mut case = Case::new(&make);
    let expected = case.expected();
    let remarks = case.optimize(&expected, OptimizerOptions { remarks: true, ..Default::default() });
    case.compile(&expected, &Options::at(Level::O2));
    remarks
}

/// regalloc2's checker accepts each allocation, and the code runs right, also with few registers.
pub fn regalloc(bytes: &[u8]) {
    let Some((&choice, rest)) = bytes.split_first() else { return };
    let make = || generate(rest);
    let mut case = Case::new(&make);
    let expected = case.expected();
    for options in [Options::at(Level::O0), if choice & 1 == 0 { Options::at(Level::O2) } else { back_end_alone() }] {
        case.compile(&expected, &Options { check_allocation: true, few_registers: choice & 6 != 0, ..options });
    }
}

/// Gives each callback of coverage an empty body.
#[derive(Debug)]
struct IdleCallbacks;

impl Instrumentation for IdleCallbacks {
    fn name(&self) -> &'static str {
        "idle-callbacks"
    }

    fn stage(&self) -> Stage {
        Stage::Optimized
    }

    fn run(&self, program: &mut instrument::Program) -> Result<(), hardie::Error> {
        for global in program.module.globals.ids() {
            let data = &program.module.globals[global];
            if let Some(info) = data.function().filter(|_| data.name.starts_with(b"__sanitizer_cov_")) {
                let mut body = Function::new(&program.module.context, info.signature);
                Builder::new(&mut body, Block::ENTRY).ret(None);
                program.set_body(global, body, None);
            }
        }
        Ok(())
    }
}

/// Machine code with coverage does what the program did without.
pub fn coverage(bytes: &[u8]) {
    const MODES: &str = "coverage:trace-pc-guard,inline-8bit-counters,pc-table,trace-cmp,trace-div,trace-gep,\
                         trace-loads,trace-stores,indirect-calls";
    let make = || generate(bytes);
    let mut case = Case::new(&make);
    let expected = case.expected();
    for mut options in [Options::at(Level::O0), Options::at(Level::O2)] {
        options.optimizer.instrument = vec![instrument::parse(MODES).expect("known modes"), Arc::new(IdleCallbacks)];
        case.compile(&expected, &options);
    }
}

/// Any bytes give an error that can be shown, or a valid module.
pub fn reader(bytes: &[u8]) {
    let show = |error| assert!(hardie::render(&error, "input", bytes).contains("error"));
    let (module, bodies) = match hardie::read(bytes, &Default::default()) {
        Ok(read) => read,
        Err(error) => return show(error),
    };
    for (global, _) in module.globals.entries().filter(|(_, data)| data.function().is_some() && data.is_defined()) {
        match hardie::ir::Bodies::load(&bodies, &module, global) {
            Ok(body) => {
                verify_structure(&body).expect("the reader keeps the invariants of a function");
                verify(&module, &body)
                    .and_then(|()| verify_definition(&module, global, &body))
                    .expect("a body is valid");
            }
            Err(error) => show(error),
        }
    }
}

/// Any text gives an error or an output: as module assembly, and as a statement whose constraints are its first line.
pub fn assembler(bytes: &[u8]) {
    let escaped = |text: &[u8]| text.iter().map(|byte| format!("\\{byte:02X}")).collect::<String>();
    let (constraints, template) = bytes.split_at(bytes.iter().position(|&byte| byte == b'\n').unwrap_or(0));
    let (constraints, template) = (escaped(constraints), escaped(template));
    let statement = |dialect| {
        format!(
            "@counter = internal global i64 0
             define {{ i64, double }} @f(i32 %x, ptr %p, double %real) uwtable {{
               %result = call {{ i64, double }} asm {dialect} \"{template}\", \"{constraints}\"
                   (i32 %x, ptr elementtype(i64) %p, i64 5, double %real, ptr @counter)
               ret {{ i64, double }} %result
             }}"
        )
    };
    let module = format!("module asm \"{template}\"");
    for (text, level) in [
        (statement(""), Level::O0),
        (statement(""), Level::O2),
        (statement("inteldialect"), Level::O2),
        (module, Level::O0),
    ] {
        let options = Options { check_allocation: true, ..Options::at(level) };
        if let Err(error) = hardie::compile(text.as_bytes(), &options) {
            assert!(!error.message().is_empty());
        }
    }
}

/// Debug information changes no instruction, and can always be written.
pub fn debug_info(bytes: &[u8]) {
    let compile = |level, emit, is_described| {
        let mut program = generate(bytes);
        if is_described {
            described::describe(&mut program);
        }
        hardie::compile_module(program.module, &program.bodies, &Options { emit, ..Options::at(level) }).unwrap().bytes
    };
    let make = || generate(bytes);
    let _case = Case::new(&make);
    for level in [Level::O0, Level::O2] {
        let [bare, described] =
            [false, true].map(|own| String::from_utf8(compile(level, hardie::Emit::Assembly, own)).unwrap());
        let code = |text: &str| {
            let lines =
                text.lines().take_while(|line| !line.contains(".debug_info") && !line.contains(".note.GNU-stack"));
            lines
                .filter(|line| !line.contains(".cfi_") && !line.starts_with("\t.set .L"))
                .collect::<Vec<_>>()
                .join("\n")
        };
        assert!(described.contains(".debug_line"));
        assert!(code(&bare) == code(&described), "debug information changes the code at {level:?}");
    }
    compile(Level::O2, hardie::Emit::Object, true);
}

/// A program that is printed and read again does the same.
pub fn round_trip(bytes: &[u8]) {
    let make = || generate(bytes);
    let case = Case::new(&make);
    let text = case.text();
    let explain = |error| hardie::render(&error, "printed", text.as_bytes());
    let (module, bodies) =
        hardie::read(text.as_bytes(), &Default::default()).unwrap_or_else(|error| panic!("{}", explain(error)));
    judge(case.expected().check_optimized(module, &bodies, &back_end_alone().optimizer, &mut String::new()));
}

/// Operations on constants fold to what the interpreter computes.
pub fn folding(bytes: &[u8]) {
    let make = || generate_constant(bytes);
    let mut case = Case::new(&make);
    case.optimize(&case.expected(), OptimizerOptions::default());
}
