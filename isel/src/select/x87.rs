//! `x86_fp80`. A value waits in a vector register, and visits the x87 stack through memory for each operation.
//!
//! So the allocator needs no class for it, and the x87 stack is empty between any two IR instructions.

use hardie_ir::{Opcode, Type, Value};
use hardie_mir::{Address, Op, Reg, Width};

use super::Lowering;

/// The bits of the control word that make conversions truncate.
const ROUND_TO_ZERO: i64 = 0xc00;

impl Lowering<'_> {
    pub(super) fn select_x87(&mut self, value: Value) -> Reg {
        let node = self.function.node(value);
        node.operands().iter().for_each(|&operand| self.x87_push(operand));
        let op = match node.opcode {
            Opcode::FAdd => Op::Faddp,
            Opcode::FSub => Op::Fsubp,
            Opcode::FMul => Op::Fmulp,
            Opcode::FDiv => Op::Fdivp,
            Opcode::FNeg => Op::Fchs,
            Opcode::FAbs => Op::Fabs,
            Opcode::Sqrt => Op::Fsqrt,
            Opcode::FpExt | Opcode::FpTrunc | Opcode::SiToFp => return self.x87_pop(self.function.ty(value)),
            Opcode::FpToSi => return self.x87_pop_integer(),
            _ => self.not_legal(value),
        };
        self.op(op, Width::Quad, &[]);
        self.x87_pop(Type::F80)
    }

    pub(super) fn compare_x87(&mut self, left: Value, right: Value) {
        self.x87_push(right);
        self.x87_push(left);
        self.op(Op::Fucomip, Width::Quad, &[]);
        self.op(Op::Fpop, Width::Quad, &[]);
    }

    /// Pushes a `float`, `double`, `x86_fp80` or `i64`.
    pub(super) fn x87_push(&mut self, value: Value) {
        let (op, ty) = match self.function.ty(value) {
            Type::F32 => (Op::Fld32, Type::F32),
            Type::F64 => (Op::Fld64, Type::F64),
            Type::F80 => (Op::Fld80, Type::F128),
            integer => (Op::Fild64, integer),
        };
        let address = if self.dag.can_fold_load(value, self.root) {
            self.address(self.function.operand(value, 0))
        } else if self.function.opcode(value).is_constant() {
            self.literal(self.constant_bits(value), (ty.bits() / 8) as u8)
        } else {
            let scratch = self.scratch();
            self.store(ty, scratch, value.into());
            scratch
        };
        self.op(op, Width::Quad, &[address.into()]);
    }

    /// Pops into a vector register, rounding to `ty`.
    pub(super) fn x87_pop(&mut self, ty: Type) -> Reg {
        let (op, ty) = match ty {
            Type::F32 => (Op::Fstp32, ty),
            Type::F64 => (Op::Fstp64, ty),
            _ => (Op::Fstp80, Type::F128),
        };
        let scratch = self.scratch();
        self.op(op, Width::Quad, &[scratch.into()]);
        self.load(ty, scratch)
    }

    fn x87_pop_integer(&mut self) -> Reg {
        let result = self.scratch();
        let (saved, truncating): (Address, Address) = (result.plus(8), result.plus(10));
        self.op(Op::Fnstcw, Width::Word, &[saved.into()]);
        let control = self.load(Type::I16, saved);
        let control = self.op(Op::OrImm, Width::Long, &[control.into(), ROUND_TO_ZERO.into()]);
        self.store(Type::I16, truncating, control.into());
        self.op(Op::Fldcw, Width::Word, &[truncating.into()]);
        self.op(Op::Fistp64, Width::Quad, &[result.into()]);
        self.op(Op::Fldcw, Width::Word, &[saved.into()]);
        self.load(Type::I64, result)
    }
}
