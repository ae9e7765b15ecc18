//! The code that counts, and the calls that report values.

use hardie_ir::{
    Align, Attributes, Block, Builder, Flags, Function, Global, GlobalData, GlobalKind, Initializer, Module, Node,
    Opcode, ParamFlags, Signature, SignatureId, TlsModel, Type, Value, Variable,
};

use super::Modes;
use super::tables::Tables;
use crate::instrument::{Subject, is_call};

const LOWEST_STACK: &str = "__sancov_lowest_stack";

type Callback = Option<(Global, SignatureId)>;

/// What the chosen modes need of the run-time library. The lists go by the logarithm of a size in bytes.
pub struct Runtime {
    pc: Callback,
    guard: Callback,
    indirect_call: Callback,
    switch: Callback,
    index: Callback,
    compares: [Callback; 4],
    constant_compares: [Callback; 4],
    divisions: [Callback; 4],
    loads: [Callback; 5],
    stores: [Callback; 5],
    lowest_stack: Option<Global>,
}

impl Runtime {
    pub fn import(module: &mut Module, modes: Modes) -> Self {
        use std::array::from_fn;
        let lowest_stack = modes.contains(Modes::STACK_DEPTH).then(|| import_lowest_stack(module));
        let mut import = |mode, name: &str, params: &[Type]| {
            modes.contains(mode).then(|| import_callback(module, &format!("__sanitizer_cov_{name}"), params))
        };
        let int = |size: usize| Type::int(8 << size);
        let sized = |name: &str, size: usize| format!("{name}{}", 1 << size);
        Self {
            pc: import(Modes::PC, "trace_pc", &[]),
            guard: import(Modes::GUARDS, "trace_pc_guard", &[Type::PTR]),
            indirect_call: import(Modes::INDIRECT_CALLS, "trace_pc_indir", &[Type::PTR]),
            switch: import(Modes::COMPARES, "trace_switch", &[Type::I64, Type::PTR]),
            index: import(Modes::INDICES, "trace_gep", &[Type::I64]),
            compares: from_fn(|size| import(Modes::COMPARES, &sized("trace_cmp", size), &[int(size); 2])),
            constant_compares: from_fn(|size| {
                import(Modes::COMPARES, &sized("trace_const_cmp", size), &[int(size); 2])
            }),
            divisions: from_fn(|size| {
                (size >= 2).then(|| import(Modes::DIVISIONS, &sized("trace_div", size), &[int(size)]))?
            }),
            loads: from_fn(|size| import(Modes::LOADS, &sized("load", size), &[Type::PTR])),
            stores: from_fn(|size| import(Modes::STORES, &sized("store", size), &[Type::PTR])),
            lowest_stack,
        }
    }
}

fn import_callback(module: &mut Module, name: &str, params: &[Type]) -> (Global, SignatureId) {
    let mut signature = Signature { attributes: Attributes::NO_UNWIND, ..Signature::new(Type::VOID, params) };
    for param in signature.params.iter_mut().filter(|param| matches!(param.ty, Type::I8 | Type::I16)) {
        param.flags = ParamFlags::ZERO_EXTEND;
    }
    let declared = module.context.intern_signature(&signature);
    // A callback finds its place by its return address.
    signature.attributes |= Attributes::NO_INLINE;
    (module.import_function(name, declared), module.context.intern_signature(&signature))
}

/// Where the module defines it, it starts above every stack, as under clang.
fn import_lowest_stack(module: &mut Module) -> Global {
    let global = module.global_named(LOWEST_STACK).unwrap_or_else(|| {
        let data = GlobalData::new(LOWEST_STACK, GlobalKind::Variable(Variable { size: 8, ..Variable::default() }));
        module.globals.add(GlobalData { tls: Some(TlsModel::InitialExec), align: Align::of(8), ..data })
    });
    if let GlobalKind::Variable(Variable { size: 8, initializer: Some(start), .. }) = &mut module.globals[global].kind {
        *start = Initializer { bytes: vec![u8::MAX; 8], relocations: Vec::new() };
    }
    global
}

pub fn add(function: &mut Function, subject: Subject, tables: &Tables, runtime: &Runtime, modes: Modes) {
    let measures_stack = modes.contains(Modes::STACK_DEPTH) && function.values().any(|value| is_call(function, value));
    let (mut body, mut points) = (Vec::new(), tables.blocks.iter().zip(0..).peekable());
    for block in function.block_ids() {
        if !function.is_terminated(block) {
            continue;
        }
        function.take_body(block, &mut body);
        let terminator = function.terminator(block);
        let mut prober = Prober { code: Builder::new(function, block), subject, tables, runtime };
        let pads = body.iter().take_while(|&&first| prober.code.opcode(first) == Opcode::LandingPad).count();
        body.drain(..pads).for_each(|pad| prober.code.append(block, pad));
        prober.code.location = prober.code.location(*body.first().unwrap_or(&terminator));
        if let Some((&(_, label), index)) = points.next_if(|(point, _)| point.0 == block) {
            label.into_iter().for_each(|label| prober.place(label));
            prober.mark(index);
        }
        if measures_stack && block == Block::ENTRY {
            prober.measure_stack();
        }
        let block = prober.code.block;
        for &instruction in &body {
            prober.trace(instruction);
            prober.code.append(block, instruction);
        }
        prober.trace(terminator);
    }
}

struct Prober<'a> {
    code: Builder<'a>,
    subject: Subject<'a>,
    tables: &'a Tables,
    runtime: &'a Runtime,
}

impl Prober<'_> {
    /// Goes on in a new block that `label` stands for. Only an indirect branch gives a block a label; one with a single
    /// target needs no code.
    fn place(&mut self, label: Global) {
        let code = &mut self.code;
        let (head, rest, label) = (code.block, code.add_block(), code.global(label, 0));
        code.move_terminator(head, rest);
        let branch = code.list_node(Opcode::IndirectBranch, &[label, label]);
        code.terminate(branch, Type::VOID, &[rest]);
        code.block = rest;
    }

    /// Notes that the point numbered `index` is reached.
    fn mark(&mut self, index: u64) {
        self.call(self.runtime.pc, &[]);
        for &(kind, array) in &self.tables.arrays {
            let element = self.code.global(array, (index * kind.element) as i64);
            let new = match kind.mode {
                Modes::GUARDS => {
                    self.call(self.runtime.guard, &[element]);
                    continue;
                }
                Modes::COUNTERS => {
                    let count = self.code.load(Type::I8, element, Align::ONE);
                    self.code.apply_int(Opcode::Add, count, 1)
                }
                _ => self.code.int(Type::I8, 1),
            };
            self.code.store(element, new, Align::ONE);
        }
    }

    fn measure_stack(&mut self) {
        let (code, Some(variable)) = (&mut self.code, self.runtime.lowest_stack) else { return };
        let variable = code.global(variable, 0);
        let own = code.apply(Opcode::ThreadLocal, &[variable]);
        let stack = code.push(Node::new(Opcode::StackSave, &[]), Type::PTR);
        let depths = [code.cast(Opcode::PtrToInt, stack, Type::I64), code.load(Type::I64, own, Align::of(8))];
        let lowest = code.apply(Opcode::UMin, &depths);
        code.store(own, lowest, Align::of(8));
    }

    /// Reports what `instruction` is about to work on.
    fn trace(&mut self, instruction: Value) {
        if !self.subject.original.has_value(instruction) {
            return;
        }
        self.code.location = self.code.location(instruction);
        let (code, runtime) = (&self.code, self.runtime);
        let operand = |index| code.operand(instruction, index);
        let varies = |index| !code.opcode(operand(index)).is_constant();
        let sized = |callbacks: &[Callback], ty: Type| {
            let size = self.subject.module.context.store_size(ty);
            *callbacks.get(size.checked_ilog2()? as usize).filter(|_| size.is_power_of_two())?
        };
        let (callback, argument) = match code.opcode(instruction) {
            Opcode::ICmp | Opcode::Switch => return self.trace_test(instruction),
            Opcode::UDiv | Opcode::SDiv if varies(1) && matches!(code.ty(instruction), Type::I32 | Type::I64) => {
                (sized(&runtime.divisions, code.ty(instruction)), operand(1))
            }
            Opcode::Index if varies(1) && code.ty(instruction) == Type::PTR => (runtime.index, operand(1)),
            Opcode::Load => (sized(&runtime.loads, code.ty(instruction)), operand(0)),
            Opcode::Store => (sized(&runtime.stores, code.ty(operand(1))), operand(0)),
            Opcode::Call | Opcode::Invoke if varies(0) => (runtime.indirect_call, operand(0)),
            _ => return,
        };
        self.call(callback, &[argument]);
    }

    fn trace_test(&mut self, test: Value) {
        let Ok(position) = self.tables.tests.binary_search_by_key(&test, |traced| traced.0) else { return };
        let code = &mut self.code;
        let left = code.operand(test, 0);
        if let Some(cases) = self.tables.tests[position].1 {
            let arguments = [code.resize(left, Type::I64, Opcode::ZExt), code.global(cases, 0)];
            return self.call(self.runtime.switch, &arguments);
        }
        let bytes = code.ty(left).bits().div_ceil(8).next_power_of_two();
        let mut operands = [left, code.operand(test, 1)];
        operands.sort_by_key(|&operand| !code.opcode(operand).is_constant());
        let callbacks =
            if code.opcode(operands[0]).is_constant() { self.runtime.constant_compares } else { self.runtime.compares };
        let arguments = operands.map(|operand| code.resize(operand, Type::int(8 * bytes), Opcode::ZExt));
        self.call(callbacks[bytes.ilog2() as usize], &arguments);
    }

    fn call(&mut self, callback: Callback, arguments: &[Value]) {
        if let Some((global, signature)) = callback {
            let callee = self.code.global(global, 0);
            let call = self.code.call(signature, Type::VOID, callee, arguments);
            self.code.set_flags(call, Flags::NO_TAIL);
        }
    }
}
