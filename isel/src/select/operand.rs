//! Builds one instruction from its row, turning each argument into the kind of operand that the row wants there.

use hardie_ir::{Opcode, Value, x86};
use hardie_mir::{Address, Base, Class, Condition, Inst, Op, Operand, Place, Reg, Width};

use super::Lowering;
use crate::abi::class_of;

/// The most instructions in a loop that keeps its constant vectors in registers.
const TIGHT_LOOP: usize = 96;

/// An input of an instruction.
#[derive(Clone, Copy, Debug)]
pub(super) enum Arg {
    /// In a register, or in memory if it is a load or a literal that can be folded. For a memory operand: its address.
    Value(Value),
    Reg(Reg),
    Memory(Address),
    /// Comes after the operands.
    Immediate(i64),
    /// Comes after the operands.
    When(Condition),
}

macro_rules! conversions {
    ($($from:ty => $variant:ident),*) => {$(
        impl From<$from> for Arg {
            #[inline]
            fn from(inner: $from) -> Arg {
                Arg::$variant(inner)
            }
        }
    )*};
}

conversions!(Value => Value, Reg => Reg, Address => Memory, i64 => Immediate, Condition => When);

impl Lowering<'_> {
    /// Emits `op`, and gives the first register that it defines, or [`Reg::NONE`].
    #[inline]
    pub(super) fn op(&mut self, op: Op, width: Width, args: &[Arg]) -> Reg {
        self.op_with_results(op, width, args)[0]
    }

    /// Emits `op`, and gives the first two registers that it defines.
    pub(super) fn op_with_results(&mut self, op: Op, width: Width, args: &[Arg]) -> [Reg; 2] {
        let (op, width) = if width == Width::Ymm { (op.ymm().unwrap_or(op), Width::Quad) } else { (op, width) };
        let (regs, address) = ([Reg::NONE; 6], Address::NONE);
        let mut inst = Inst {
            op,
            width,
            condition: Condition::Overflow,
            regs,
            address,
            immediate: 0,
            origin: hardie_mir::Origin::NONE,
        };
        let mut results = [Reg::NONE; 2];
        let mut args = args.iter();
        for (position, operand) in op.row().operands().iter().enumerate() {
            inst.regs[position] = if operand.defines_register() {
                let reg = self.new_reg(operand.class);
                results[usize::from(results[0] != Reg::NONE)] = reg;
                reg
            } else {
                let arg = *args.next().expect("an argument for each input");
                match self.place(arg, operand, width) {
                    Arg::Reg(reg) => reg,
                    Arg::Memory(address) if self.is_worth_a_register(address, operand, width) => {
                        let load = if operand.bytes(width) == 32 { Op::LoadVectorYmm } else { Op::LoadVector };
                        self.op(load, Width::Quad, &[address.into()])
                    }
                    Arg::Memory(address) => {
                        inst.address = address;
                        Reg::MEMORY
                    }
                    other => unreachable!("{other:?} as an operand of {op:?}"),
                }
            };
        }
        for &arg in args {
            match arg {
                Arg::Immediate(immediate) => inst.immediate = immediate,
                Arg::When(condition) => inst.condition = condition,
                other => unreachable!("{other:?} after the operands of {op:?}"),
            }
        }
        self.emit(inst);
        results
    }

    /// Whether an operand is a constant vector in a tight loop, where loads are scarcer than registers.
    fn is_worth_a_register(&self, address: Address, operand: &Operand, width: Width) -> bool {
        matches!(address.base, Base::Constant(_))
            && matches!(operand.place, Place::RegOrMemory)
            && operand.bytes(width) >= 16
            && self.optimize
            && self.function.ty(self.root).is_vector()
            && self.function.stored_body(self.dag.block).len() <= TIGHT_LOOP
            && self.function.successors(self.dag.block).iter().any(|edge| edge.block == self.dag.block)
    }

    #[inline]
    fn place(&mut self, arg: Arg, operand: &Operand, width: Width) -> Arg {
        let Arg::Value(value) = arg else { return arg };
        match operand.place {
            Place::Memory if self.function.opcode(self.root) == Opcode::Store => self.accessed_address(value).into(),
            Place::Memory => self.address(value).into(),
            Place::RegOrMemory => self.reg_or_memory(value, operand.class, operand.bytes(width)),
            _ => self.reg(value).into(),
        }
    }

    /// The register of an argument that is a value or a register.
    pub(super) fn in_register(&mut self, arg: Arg) -> Reg {
        match arg {
            Arg::Value(value) => self.reg(value),
            Arg::Reg(reg) => reg,
            other => unreachable!("{other:?} has no register"),
        }
    }

    /// `value` as an operand of which `bytes` bytes are read.
    #[inline]
    pub(super) fn reg_or_memory(&mut self, value: Value, class: Class, bytes: u8) -> Arg {
        if self.can_fold(value, bytes) {
            return self.accessed_address(self.function.operand(value, 0)).into();
        }
        if class == Class::Vector && self.function.ty(value).is_vector() {
            return self.vector_or_memory(value, bytes);
        }
        let is_literal = matches!(self.function.opcode(value), Opcode::Const | Opcode::WideConst);
        if class == Class::Vector && is_literal && !self.function.is_zero(value) {
            return self.literal(self.constant_bits(value), bytes).into();
        }
        self.reg(value).into()
    }

    /// Whether `value` is a load whose first `bytes` bytes the current root can read itself.
    #[inline]
    pub(super) fn can_fold(&self, value: Value, bytes: u8) -> bool {
        self.dag.can_fold_load(value, self.root)
            && self.function.ty(value).bits() >= u32::from(bytes) * 8
            && (bytes < 16 || self.has(x86::AVX) || self.function.stored(value).align().bytes() >= 16)
    }

    /// Orders the operands of a commutative two-address instruction: the first is overwritten, the second may be memory.
    pub(super) fn commute(&self, left: Value, right: Value) -> [Arg; 2] {
        if self.eagerness_to_die(right) > self.eagerness_to_die(left) {
            [right.into(), left.into()]
        } else {
            [left.into(), right.into()]
        }
    }

    /// How good it is to overwrite `value` here. No later user has asked for a value that dies.
    pub(super) fn eagerness_to_die(&self, value: Value) -> u8 {
        let opcode = self.function.opcode(value);
        if self.can_fold(value, self.width(value).bytes())
            || (opcode.is_constant() && class_of(self.function.ty(value)) == Class::Vector)
        {
            0
        } else if opcode.is_constant() {
            2
        } else if self.is_wanted(value) || self.dag.is_outside_loop(value) {
            1
        } else {
            // The result may flow back into the phi.
            3 + u8::from(opcode == Opcode::Phi)
        }
    }
}
