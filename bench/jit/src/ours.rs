//! The function through hardie. Unlike Cranelift's, it is verified, and registered with the unwinder.

use hardie::jit::FunctionType;
use hardie::{Builder, Jit, Module, Type};

use crate::program::{CELLS, Compiler, Operation, Program, Step, VARIABLES};

type Function = fn(*mut i64, i64) -> i64;

fn build(b: &Builder, program: &Program) {
    let variables: [_; VARIABLES] = std::array::from_fn(|index| b.variable(b.add(b.param(1), 1 + index)));
    let address = |cell: usize| b.element_address(Type::I64, b.param(0), cell);
    for &(target, step) in program {
        let (own, set) = (b.get(variables[target]), |value| b.set(variables[target], value));
        match step {
            Step::Combine(Operation::Add, other) => set(b.add(own, b.get(variables[other]))),
            Step::Combine(Operation::Sub, other) => set(b.sub(own, b.get(variables[other]))),
            Step::Combine(Operation::Mul, other) => set(b.mul(own, b.get(variables[other]))),
            Step::Combine(Operation::Xor, other) => set(b.xor(own, b.get(variables[other]))),
            Step::Rotate { bits } => set(b.funnel_shl(own, own, bits)),
            Step::AddCell { cell } => set(b.add(own, b.load(Type::I64, address(cell)))),
            Step::Store { cell } => b.store(address(cell), own),
            Step::Branch(other) => {
                let (other, [less, rest, end]) = (b.get(variables[other]), [b.block(), b.block(), b.block()]);
                b.branch(b.lt(other, own), less, rest);
                b.switch_to(less);
                set(b.sub(own, other));
                b.jump(end);
                b.switch_to(rest);
                set(b.add(own, other));
                b.jump(end);
                b.switch_to(end);
            }
        }
    }
    b.ret(variables[1..].iter().fold(b.get(variables[0]), |all, &variable| b.xor(all, b.get(variable))));
}

impl Compiler for Jit {
    fn run(&mut self, name: &str, program: &Program, cells: &mut [i64; CELLS], seed: i64) -> i64 {
        let module = Module::new("latency");
        let b = module.define(module.function(name, &Function::signature()));
        build(&b, program);
        b.finish().unwrap();
        self.add(module).unwrap();
        // SAFETY: the function touches only the cells.
        unsafe { self.function::<Function>(name).unwrap().call(cells.as_mut_ptr(), seed) }
    }
}
