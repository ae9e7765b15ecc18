//! The arrays of each function, and the constructors that hand them to the run-time library.
//!
//! The linker joins all arrays of one kind into one section, and the library finds its ends by `__start_` and `__stop_`.
//! Element `n` of each kind must mean the same point, so a function and its arrays form a group: the linker keeps or
//! drops them together, be it as a duplicate or as garbage.

use hardie_ir::{
    Align, Block, Builder, Comdat, Error, Function, Global, GlobalData, GlobalKind, Initializer, Linkage, Module,
    Opcode, Structor, Type, Value, Variable, Visibility,
};

use super::Modes;
use super::points::Points;
use crate::instrument::support::{pointer, procedure};
use crate::instrument::{Program, Stage};

/// Before the program's own constructors, and after those of the sanitizers.
const PRIORITY: u32 = 2;
const WORD: Align = Align::of(8);
/// In the second word of an entry of the PC table.
const FUNCTION_ENTRY: u8 = 1;

/// An array with an element for each point.
pub struct Kind {
    pub mode: Modes,
    pub element: u64,
    section: &'static str,
    /// clang's name for it, so that one copy serves the objects of both compilers.
    constructor: &'static str,
    callback: &'static str,
}

const KINDS: [Kind; 3] = [
    Kind {
        mode: Modes::GUARDS,
        element: 4,
        section: "__sancov_guards",
        constructor: "sancov.module_ctor_trace_pc_guard",
        callback: "__sanitizer_cov_trace_pc_guard_init",
    },
    Kind {
        mode: Modes::COUNTERS,
        element: 1,
        section: "__sancov_cntrs",
        constructor: "sancov.module_ctor_8bit_counters",
        callback: "__sanitizer_cov_8bit_counters_init",
    },
    Kind {
        mode: Modes::FLAGS,
        element: 1,
        section: "__sancov_bools",
        constructor: "sancov.module_ctor_bool_flag",
        callback: "__sanitizer_cov_bool_flag_init",
    },
];
const PC_SECTION: &str = "__sancov_pcs";

fn kinds(modes: Modes) -> impl Iterator<Item = &'static Kind> {
    KINDS.iter().filter(move |kind| modes.contains(kind.mode))
}

/// What the probes of one function refer to.
pub struct Tables {
    /// Each counted block, with the label that the PC table knows it by.
    pub blocks: Vec<(Block, Option<Global>)>,
    pub arrays: Vec<(&'static Kind, Global)>,
    /// Each traced compare, or switch with the table of its cases.
    pub tests: Vec<(Value, Option<Global>)>,
}

pub fn add(program: &mut Program, function: Global, points: Points, modes: Modes) -> Tables {
    let tests = points.tests.iter().map(|&test| (test, add_cases(program, function, test))).collect();
    // Before optimization a block has no place of its own yet, and may end up in any caller.
    let is_placed = program.stage() == Stage::Optimized;
    let has_label = |block| is_placed && modes.contains(Modes::PC_TABLE) && block != Block::ENTRY;
    let labelled = |&block: &Block| (block, has_label(block).then(|| add_label(program.module, function)));
    let mut tables = Tables { blocks: points.blocks.iter().map(labelled).collect(), arrays: Vec::new(), tests };
    if !modes.intersects(Modes::ARRAYS) {
        return tables;
    }
    let (group, count) = (group_for(program.module, function, is_placed), tables.blocks.len() as u64);
    let mut add_array = |section: &str, size, align, initializer| {
        let array = program.add_variable(size, align, initializer);
        let data = &mut program.module.globals[array];
        // No code here reads it, so an optimizer would drop it.
        (data.section, data.comdat, data.used) = (Some(section.into()), Some(group), true);
        array
    };
    for kind in kinds(modes) {
        let array = add_array(kind.section, count * kind.element, Align::of(kind.element), Initializer::default());
        tables.arrays.push((kind, array));
    }
    if modes.contains(Modes::PC_TABLE) {
        add_array(PC_SECTION, 16 * count, WORD, pc_table(function, &tables.blocks));
    }
    tables
}

fn add_label(module: &mut Module, function: Global) -> Global {
    let label = GlobalData { linkage: Linkage::Private, ..GlobalData::new("", GlobalKind::Label { function }) };
    let label = module.globals.add(label);
    if let GlobalKind::Function(info) = &mut module.globals[function].kind {
        info.labels.push(label);
    }
    label
}

/// The function's own group, unless callers outside that group may yet inline it.
fn group_for(module: &mut Module, function: Global, is_final: bool) -> Comdat {
    let data = &module.globals[function];
    if let Some(own) = data.comdat.filter(|_| is_final || data.linkage.is_local()) {
        return own;
    }
    let group = module.comdats.add(format!("sancov.group.{}", module.distinct_comdats.len()).into());
    module.distinct_comdats.insert(group);
    module.globals[function].comdat.get_or_insert(group);
    group
}

fn pc_table(function: Global, blocks: &[(Block, Option<Global>)]) -> Initializer {
    let entry = |(offset, &(_, label)): (u64, &(Block, Option<Global>))| pointer(offset, label.unwrap_or(function));
    let bytes = [&[0; 8][..], &[FUNCTION_ENTRY]].concat();
    Initializer { bytes, relocations: (0..).step_by(16).zip(blocks).map(entry).collect() }
}

/// For a switch: the number of its cases, the width of its operand, and the cases in ascending order.
fn add_cases(program: &mut Program, function: Global, test: Value) -> Option<Global> {
    let body = program.body(function).filter(|body| body.opcode(test) == Opcode::Switch)?;
    let header = [body.cases(test).len() as u64, body.ty(body.operand(test, 0)).bits().into()];
    let words = header.into_iter().chain(body.cases(test).iter().map(|case| case.value));
    let bytes: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
    Some(program.add_variable(bytes.len() as u64, WORD, Initializer { bytes, relocations: Vec::new() }))
}

/// One for each kind of array. The last also announces the PC table, which libFuzzer expects after its counters.
pub fn add_constructors(program: &mut Program, modes: Modes) -> Result<(), Error> {
    let (announce, count) = (procedure(program.module, &[Type::PTR; 2]), kinds(modes).count());
    for (index, kind) in kinds(modes).enumerate() {
        if program.module.global_named(kind.constructor).is_some() {
            return Err(Error::new("the module has coverage already"));
        }
        let mut body = Function::new(&program.module.context, procedure(program.module, &[]));
        let mut code = Builder::new(&mut body, Block::ENTRY);
        let has_pcs = modes.contains(Modes::PC_TABLE) && index + 1 == count;
        let pcs = has_pcs.then_some((PC_SECTION, "__sanitizer_cov_pcs_init"));
        for (section, callback) in [(kind.section, kind.callback)].into_iter().chain(pcs) {
            let ends = ["start", "stop"].map(|end| code.global(import_end(program.module, end, section), 0));
            let callee = code.global(program.module.import_function(callback, announce), 0);
            code.call(announce, Type::VOID, callee, &ends);
        }
        code.ret(None);
        let function = program.add_function(kind.constructor, body);
        let comdat = Some(program.module.comdats.add(kind.constructor.into()));
        let data = &mut program.module.globals[function];
        (data.comdat, data.used, data.retained) = (comdat, true, true);
        program.module.constructors.push(Structor { priority: PRIORITY, function, key: Some(function) });
    }
    Ok(())
}

/// Weak, since the linker may drop every array; hidden, since each shared library has its own.
fn import_end(module: &mut Module, end: &str, section: &str) -> Global {
    let name = format!("__{end}_{section}");
    module.global_named(&name).unwrap_or_else(|| {
        let data = GlobalData::new(name, GlobalKind::Variable(Variable::default()));
        module.globals.add(GlobalData { linkage: Linkage::ExternWeak, visibility: Visibility::Hidden, ..data })
    })
}
