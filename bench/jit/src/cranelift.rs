//! The function through Cranelift, set up for speed: its verifier is off, and its contexts are reused.

use cranelift_codegen::Context;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, InstBuilder, MemFlagsData};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Linkage, Module, default_libcall_names};

use crate::program::{CELLS, Compiler, Operation, Program, Step, VARIABLES};

pub struct Cranelift {
    module: JITModule,
    context: Context,
    builder_context: FunctionBuilderContext,
}

impl Cranelift {
    pub fn new(level: &str, allocator: &str) -> Self {
        let flags = [("opt_level", level), ("regalloc_algorithm", allocator), ("enable_verifier", "false")];
        let module = JITModule::new(JITBuilder::with_flags(&flags, default_libcall_names()).unwrap());
        Self { context: module.make_context(), module, builder_context: FunctionBuilderContext::new() }
    }
}

fn build(b: &mut FunctionBuilder, program: &Program) {
    let entry = b.create_block();
    b.append_block_params_for_function_params(entry);
    b.switch_to_block(entry);
    b.seal_block(entry);
    let (cells, seed) = (b.block_params(entry)[0], b.block_params(entry)[1]);
    let variables: [_; VARIABLES] = std::array::from_fn(|index| {
        let (variable, addend) = (b.declare_var(I64), b.ins().iconst(I64, 1 + index as i64));
        let first = b.ins().iadd(seed, addend);
        b.def_var(variable, first);
        variable
    });
    for &(target, step) in program {
        let own = b.use_var(variables[target]);
        let value = match step {
            Step::Combine(operation, other) => match (operation, b.use_var(variables[other])) {
                (Operation::Add, other) => b.ins().iadd(own, other),
                (Operation::Sub, other) => b.ins().isub(own, other),
                (Operation::Mul, other) => b.ins().imul(own, other),
                (Operation::Xor, other) => b.ins().bxor(own, other),
            },
            Step::Rotate { bits } => {
                let bits = b.ins().iconst(I64, bits);
                b.ins().rotl(own, bits)
            }
            Step::AddCell { cell } => {
                let addend = b.ins().load(I64, MemFlagsData::trusted(), cells, 8 * cell as i32);
                b.ins().iadd(own, addend)
            }
            Step::Store { cell } => {
                b.ins().store(MemFlagsData::trusted(), own, cells, 8 * cell as i32);
                continue;
            }
            Step::Branch(other) => {
                let (other, [less, rest, end]) = (b.use_var(variables[other]), [(); 3].map(|()| b.create_block()));
                let is_less = b.ins().icmp(IntCC::SignedLessThan, other, own);
                b.ins().brif(is_less, less, &[], rest, &[]);
                for block in [less, rest] {
                    b.switch_to_block(block);
                    b.seal_block(block);
                    let value = if block == less { b.ins().isub(own, other) } else { b.ins().iadd(own, other) };
                    b.def_var(variables[target], value);
                    b.ins().jump(end, &[]);
                }
                b.switch_to_block(end);
                b.seal_block(end);
                continue;
            }
        };
        b.def_var(variables[target], value);
    }
    let values = variables.map(|variable| b.use_var(variable));
    let all = values[1..].iter().fold(values[0], |all, &value| b.ins().bxor(all, value));
    b.ins().return_(&[all]);
}

impl Compiler for Cranelift {
    fn run(&mut self, name: &str, program: &Program, cells: &mut [i64; CELLS], seed: i64) -> i64 {
        let signature = &mut self.context.func.signature;
        signature.params.extend([AbiParam::new(I64); 2]);
        signature.returns.push(AbiParam::new(I64));
        let id = self.module.declare_function(name, Linkage::Export, signature).unwrap();
        let mut builder = FunctionBuilder::new(&mut self.context.func, &mut self.builder_context);
        build(&mut builder, program);
        builder.finalize(self.module.target_config());
        self.module.define_function(id, &mut self.context).unwrap();
        self.module.clear_context(&mut self.context);
        self.module.finalize_definitions().unwrap();
        // SAFETY: the function has this type, and touches only the cells.
        let function: extern "C" fn(*mut i64, i64) -> i64 =
            unsafe { std::mem::transmute(self.module.get_finalized_function(id)) };
        function(cells.as_mut_ptr(), seed)
    }
}
