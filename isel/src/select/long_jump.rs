//! `__builtin_setjmp` and `__builtin_longjmp`. Their buffer holds `rbp`, the address to go on at, and `rsp`.
//!
//! The front end stores the first and the last. No other register survives the jump.

use hardie_ir::{DeclaredIntrinsic, Type, Value};
use hardie_mir::{Binding, Inst, Op, Reg, RegSet};

use super::Lowering;

impl Lowering<'_> {
    /// The pseudo-instruction that `call` stands for, if it is one of the two.
    #[inline]
    pub(super) fn long_jump_op(&self, call: Value) -> Option<Op> {
        match DeclaredIntrinsic::named(&self.module.globals[self.function.direct_callee(call)?].name)? {
            DeclaredIntrinsic::SetJump => Some(Op::SetJump),
            DeclaredIntrinsic::LongJump => Some(Op::LongJump),
            _ => None,
        }
    }

    pub(super) fn select_long_jump(&mut self, op: Op, call: Value) {
        let function = self.function;
        let result = if op == Op::SetJump { Type::I32 } else { Type::VOID };
        if !function.operands(call).map(|operand| function.ty(operand)).eq([Type::PTR; 2])
            || function.ty(call) != result
        {
            return self.refuse("a call of `llvm.eh.sjlj.*` with other types than its own");
        } else if self.module.hardening.shadow_stack {
            return self.refuse("`llvm.eh.sjlj.*` together with a shadow stack");
        }
        self.out.frame.calls = true;
        self.out.frame.frame_pointer |= op == Op::SetJump;
        let buffer = Binding { value: self.reg(function.operand(call, 1)), physical: Reg::RDI };
        let defs = self.bind_results([Reg::RAX].into_iter());
        let site = self.site(&[buffer], &defs, RegSet::CALLER_SAVED.union(RegSet::CALLEE_SAVED).without(Reg::RBP));
        self.emit(Inst::bare(op).with(site));
        self.define(call, 0, defs[0].value);
    }
}
