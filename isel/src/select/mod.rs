//! Covers each block's DAG with machine instructions, from the roots.
//!
//! The whole function is walked backwards, so users come before what they use. A pure node is selected only if some
//! user has asked for its register; one that every user has folded into itself is never emitted.
//!
//! In a register, the bits above a value's width are garbage, and an `i1` is a low byte of 0 or 1. Constants and the
//! addresses of slots and globals are made anew beside each use, since the allocator cannot make them again.

mod address;
mod assembly;
mod branch;
mod bulk;
mod call;
mod carry;
mod condition;
mod debug;
mod early;
mod entry;
mod float;
mod integer;
mod intrinsic;
mod long_jump;
mod memory;
mod operand;
mod patterns;
mod permute;
mod shuffle;
mod siblings;
mod stack;
mod switch;
mod value;
mod vector;
mod x87;

use bumpalo::Bump;
use hardie_ir::{
    Attributes, Block, Dominators, Error, Features, Function, Global, IdVec, Loops, Module, Opcode, Signature, Type,
    Value, reverse_postorder, x86,
};
use hardie_mir::{self as mir, Class, Inst, Op, Reg, Slot};

use crate::dag::Dag;
use crate::extension::Extensions;
use crate::frequency::{Frequencies, Heat};
use crate::stream::Stream;

/// The instruction selector. It holds scratch memory, so keep one for each thread.
#[derive(Default)]
pub struct Selector {
    /// For lists that live no longer than one function's selection.
    arena: Bump,
    stream: Stream,
    frequencies: Frequencies,
    extensions: Extensions,
    compares: Vec<Option<u32>>,
    chain: IdVec<Value, Value>,
    regs: IdVec<Value, Reg>,
    slots: IdVec<Value, Slot>,
    literals: hashbrown::HashMap<mir::Literal, mir::Constant>,
}

impl Selector {
    /// The virtual register that holds `value` of the function that was selected last, if one does.
    pub fn register(&mut self, value: Value) -> Option<Reg> {
        self.regs.get(value.0 as usize).filter(|&&own| own != Reg::NONE).map(|&own| self.stream.current_name(own))
    }

    /// Selects instructions for `function`, the legal body of `global`, into `out`.
    pub fn select(
        &mut self,
        module: &Module,
        global: Global,
        function: &Function,
        optimize: bool,
        out: &mut mir::Function,
    ) -> Result<(), Error> {
        self.attempt(module, global, function, Mode { optimize, keeps_edges: false }, out)?;
        if !self.stream.is_in_order() {
            self.attempt(module, global, function, Mode { optimize, keeps_edges: true }, out)?;
        }
        if optimize {
            crate::flags::drop_repeated_compares(out, &mut self.compares);
        }
        Ok(())
    }

    fn attempt(
        &mut self,
        module: &Module,
        global: Global,
        function: &Function,
        Mode { optimize, keeps_edges }: Mode,
        out: &mut mir::Function,
    ) -> Result<(), Error> {
        let signature = module.context.signature(function.signature);
        let loops = optimize.then(|| Loops::new(function, &Dominators::new(function)));
        let plain_order = if optimize { Vec::new() } else { reverse_postorder(function) };
        if let Some(loops) = &loops {
            self.frequencies.estimate(module, function, loops);
            self.extensions.compute(function, loops.order());
        } else {
            self.frequencies.forget();
            self.extensions.forget();
        }
        out.clear();
        self.arena.reset();
        self.stream.reset(function.block_count());
        self.regs.reset(function.value_count(), Reg::NONE);
        self.slots.reset(function.value_count(), Slot::NONE);
        self.literals.clear();
        let mut lowering = Lowering {
            module,
            function,
            signature,
            features: module.globals[global].function().map(|info| info.features).unwrap_or_default(),
            optimize,
            keeps_edges,
            dag: Dag::new(function, loops.as_ref(), &mut self.chain),
            frequencies: &self.frequencies,
            extensions: &self.extensions,
            light: &[],
            arena: &self.arena,
            stream: &mut self.stream,
            out,
            regs: &mut self.regs,
            slots: &mut self.slots,
            literals: &mut self.literals,
            handlers: Default::default(),
            caught_types: Default::default(),
            root: Value::NONE,
            position: 0,
            dominates_rest: true,
            paired: Vec::new(),
            heat: Heat::NORMAL,
            stack: stack::Stack::default(),
            refusal: None,
        };
        let order = loops.as_ref().map_or(&plain_order[..], Loops::order);
        lowering.survey(order);
        lowering.find_light_blocks(order);
        for &block in order.iter().rev() {
            lowering.select_block(block);
        }
        lowering.finish()
    }
}

struct Mode {
    optimize: bool,
    keeps_edges: bool,
}

/// The state of selecting one function.
struct Lowering<'a> {
    module: &'a Module,
    function: &'a Function,
    signature: &'a Signature,
    features: Features,
    optimize: bool,
    /// Whether a switch keeps the edges that it cannot take. The order of a cycle with two ways in may depend on them.
    keeps_edges: bool,
    dag: Dag<'a>,
    frequencies: &'a Frequencies,
    extensions: &'a Extensions,
    /// For each block, whether it may be reached without a frame. Empty if that is not worth knowing.
    light: &'a [bool],
    arena: &'a Bump,
    stream: &'a mut Stream,
    out: &'a mut mir::Function,
    /// The register of each value that a user has asked for; for a struct, the first of consecutive ones.
    regs: &'a mut IdVec<Value, Reg>,
    /// The frame slot of each `Slot`, and of each value that lives in memory.
    slots: &'a mut IdVec<Value, Slot>,
    literals: &'a mut hashbrown::HashMap<mir::Literal, mir::Constant>,
    /// The positions in the output's lists of each landing pad's handler, and of each type that is caught.
    handlers: hashbrown::HashMap<Value, u32>,
    caught_types: hashbrown::HashMap<Option<Global>, u32>,
    /// The instruction being covered.
    root: Value,
    /// How much of the block's body precedes it.
    position: usize,
    /// Whether what is emitted now runs whenever the root does, which is not so once a branch has been split.
    dominates_rest: bool,
    /// Nodes yet to be reached that share an instruction with a later one: that node if it waits, or `NONE` if it has run.
    paired: Vec<(Value, Value)>,
    /// Of the current block.
    heat: Heat,
    stack: stack::Stack,
    /// The first thing found that cannot be compiled. Selection goes on, and its result is dropped.
    refusal: Option<Error>,
}

impl Lowering<'_> {
    fn select_block(&mut self, block: Block) {
        let function = self.function;
        self.dag.enter(block);
        self.heat = self.frequencies.block(block);
        let tail_call = self.tail_call(block);
        self.root = tail_call.unwrap_or(function.terminator(block));
        let body = function.stored_body(block);
        self.position = tail_call.and_then(|call| body.iter().rposition(|&value| value == call)).unwrap_or(body.len());
        match tail_call {
            Some(call) => self.select_tail_call(call),
            None => self.select_terminator(self.root),
        }
        self.stream.finish_group(function.location(self.root));
        for (position, &value) in body[..self.position].iter().enumerate().rev() {
            let is_needed =
                self.is_wanted(value) || !(function.stored(value).is_removable() || function.is_gone(value));
            if is_needed && !self.take_computed(value) {
                (self.root, self.position) = (value, position);
                self.select(value);
                self.stream.finish_group(function.location(value));
            }
        }
        self.start_block(block);
        self.stream.finish_group(hardie_ir::Location::NONE);
    }

    fn select(&mut self, value: Value) {
        let result = match self.has_lanes(value) {
            true => self.select_lanes(value),
            false => patterns::cover(self, value).unwrap_or_else(|| self.select_by_hand(value)),
        };
        if result != Reg::NONE {
            self.define(value, 0, result);
        }
    }

    /// Gives [`Reg::NONE`] for an instruction that has no result, or defines it itself.
    fn select_by_hand(&mut self, value: Value) -> Reg {
        use Opcode::*;
        let node = self.function.node(value);
        let is_extended = |operand: &Value| self.function.ty(*operand) == Type::F80;
        let touches_x87 = !node.has_list() && node.operands().iter().chain([&value]).any(is_extended);
        match node.opcode {
            Call => match self.function.called_assembly(value) {
                Some(id) => self.select_assembly(value, self.module.context.assembly(id)),
                None => self.select_call(value),
            },
            UnaryIntrinsic | BinaryIntrinsic | TernaryIntrinsic | OpaqueIntrinsic => {
                return self.select_intrinsic(value);
            }
            Load => return self.select_load(value),
            Store => self.select_store(value),
            Select => return self.select_select(value),
            ICmp | FCmp | UAddOverflow | SAddOverflow | USubOverflow | SSubOverflow | UMulOverflow | SMulOverflow => {
                return self.flag_as_value(value);
            }
            Offset | Index => return self.compute_address(value),
            Freeze | PtrToInt | IntToPtr | Trunc | Bitcast => return self.reg(node.operands()[0]),
            ExtractValue => return self.part(node.operands()[0], node.immediate()),
            _ if touches_x87 => return self.select_x87(value),
            Memcpy | Memmove | Memset => self.select_bulk(value),
            AtomicRmw | CmpXchg | Fence | Prefetch => return self.select_memory_effect(value),
            ThreadLocal => return self.select_thread_local(node.operands()[0]),
            DynamicAlloca | StackSave | StackRestore | FrameAddress | ReturnAddress => return self.select_stack(value),
            StackGuard => return self.load_guard(),
            VaStart => self.select_va_start(node.operands()[0]),
            TypeId => return self.select_type_id(node.operands()[0]),
            TypeTest => {
                self.refuse("`llvm.type.test` without `--instrument=cfi`");
                return self.undefined(Class::Int);
            }
            Trap => self.emit(Inst::bare(Op::Ud2)),
            DebugTrap => self.emit(Inst::bare(Op::Int3)),
            // A landing pad's values are its block's parameters.
            LifetimeStart | LifetimeEnd | Assume | ScopeStart | LandingPad => {}
            _ if self.function.ty(value).is_int() => {
                return self.select_integer(value);
            }
            _ => return self.select_float(value),
        }
        Reg::NONE
    }

    fn finish(mut self) -> Result<(), Error> {
        self.finish_frame();
        self.fit_frame_to_assembly();
        if self.has(x86::AVX) {
            self.out.vectors = self.out.vectors.max(mir::Vectors::Vex);
        }
        match self.refusal {
            Some(refusal) => Err(refusal),
            None => {
                self.stream.assemble(self.out);
                if self.function.source.is_present() {
                    self.describe();
                }
                Ok(())
            }
        }
    }

    #[inline]
    fn emit(&mut self, mut inst: Inst) {
        if self.has(x86::AVX) {
            self.use_vex(&mut inst);
        }
        self.stream.push(inst);
    }

    #[inline]
    fn new_reg(&mut self, class: Class) -> Reg {
        self.stream.new_reg(class)
    }

    fn has(&self, feature: Features) -> bool {
        self.features.includes(feature)
    }

    fn is(&self, attributes: Attributes) -> bool {
        self.signature.attributes.intersects(attributes)
    }

    fn refuse(&mut self, construct: &str) {
        self.refusal.get_or_insert_with(|| Error::unsupported(construct));
    }

    fn not_legal(&self, value: Value) -> ! {
        panic!("legalization left `{}` of {:?}", self.function.opcode(value).name(), self.function.ty(value))
    }
}
