//! Loads, stores and atomic operations. x86 orders every pair of accesses but a store and a later load.

use hardie_ir::{Flags, Opcode, Ordering, RmwOperation, Type, Value};
use hardie_mir::{Address, Binding, Inst, Op, Reg, RegSet, Width};

use super::Lowering;
use super::operand::Arg;

impl Lowering<'_> {
    pub(super) fn select_load(&mut self, load: Value) -> Reg {
        let address = self.accessed_address(self.function.operand(load, 0));
        if self.extensions.is_sign_extended(load) {
            return self.op(Op::MovSxLong, Width::Quad, &[address.into()]);
        }
        self.load(self.function.ty(load), address)
    }

    pub(super) fn select_store(&mut self, store: Value) {
        let node = self.function.node(store);
        let (address, value) = (self.accessed_address(node.operands()[0]), node.operands()[1]);
        if node.access().ordering == Ordering::SeqCst {
            self.op(Op::Xchg, self.exact_width(value), &[address.into(), value.into()]);
        } else {
            self.store(self.function.ty(value), address, value.into());
        }
    }

    /// Loads a `ty`. An integer is zero-extended.
    pub(super) fn load(&mut self, ty: Type, address: Address) -> Reg {
        let (op, width) = match ty {
            Type::I1 | Type::I8 => (Op::MovZxByte, Width::Long),
            Type::I16 => (Op::MovZxWord, Width::Long),
            Type::I32 => (Op::Mov, Width::Long),
            Type::I64 | Type::PTR => (Op::Mov, Width::Quad),
            Type::F32 => (Op::LoadSs, Width::Quad),
            Type::F64 => (Op::LoadSd, Width::Quad),
            Type::F80 => {
                self.op(Op::Fld80, Width::Quad, &[address.into()]);
                return self.x87_pop(ty);
            }
            _ => (Self::vector_moves(ty).0, Width::Quad),
        };
        let result = self.new_reg(crate::abi::class_of(ty));
        self.emit(Inst::new(op, width, &[result, Reg::MEMORY]).at(address));
        result
    }

    /// Stores a value or a register as a `ty`.
    pub(super) fn store(&mut self, ty: Type, address: Address, source: Arg) {
        let width = Width::holding(ty.bits());
        if let Arg::Value(value) = source {
            if let Some(immediate) = self.immediate(value) {
                return self.emit(Inst::new(Op::StoreImm, width, &[Reg::MEMORY]).at(address).with(immediate));
            }
            if ty == Type::F80 {
                self.x87_push(value);
                return self.emit(Inst::new(Op::Fstp80, width, &[Reg::MEMORY]).at(address));
            }
        }
        let op = match ty {
            Type::F32 => Op::StoreSs,
            Type::F64 => Op::StoreSd,
            _ if ty.bits() > 64 || ty.is_vector() => Self::vector_moves(ty).1,
            _ => Op::Store,
        };
        let source = self.in_register(source);
        self.emit(Inst::new(op, width, &[Reg::MEMORY, source]).at(address));
    }

    /// The operands pass through memory into pairs of integer registers, and so does the result.
    fn compare_exchange_double_word(&mut self, address: Value, expected: Value, new: Value) -> Reg {
        let (scratch, mut uses) = (self.scratch(), vec![Binding { value: self.reg(address), physical: Reg::RDI }]);
        for (value, pair) in [(expected, [Reg::RAX, Reg::RDX]), (new, [Reg::RBX, Reg::RCX])] {
            self.store(Type::F128, scratch, value.into());
            for (physical, offset) in pair.into_iter().zip([0, 8]) {
                uses.push(Binding { value: self.load(Type::I64, scratch.plus(offset)), physical });
            }
        }
        let defs = self.bind_results([Reg::RAX, Reg::RDX].into_iter());
        let site = self.site(&uses, &defs, RegSet::default());
        self.emit(Inst::bare(Op::CompareExchange16).with(site));
        for (def, offset) in defs.iter().zip([0, 8]) {
            self.store(Type::I64, scratch.plus(offset), def.value.into());
        }
        self.load(Type::F128, scratch)
    }

    /// Atomic updates, fences and prefetches.
    pub(super) fn select_memory_effect(&mut self, value: Value) -> Reg {
        let node = self.function.node(value);
        let width = self.exact_width(value);
        match (node.opcode, node.operands()) {
            (Opcode::CmpXchg, &[address, expected, new]) if self.function.ty(value) == Type::F128 => {
                self.compare_exchange_double_word(address, expected, new)
            }
            (Opcode::CmpXchg, &[address, expected, new]) => {
                self.op(Op::LockCmpxchg, width, &[expected.into(), address.into(), new.into()])
            }
            (Opcode::AtomicRmw, &[address, operand]) => {
                let (op, operand) = match (node.rmw_operation(), self.is_wanted(value)) {
                    (RmwOperation::Xchg, _) => (Op::Xchg, operand.into()),
                    (RmwOperation::Add, true) => (Op::LockXadd, operand.into()),
                    (RmwOperation::Sub, true) => {
                        (Op::LockXadd, self.op(Op::Neg, self.width(value), &[operand.into()]).into())
                    }
                    (RmwOperation::Add, false) => (Op::LockAdd, operand.into()),
                    (RmwOperation::Sub, false) => (Op::LockSub, operand.into()),
                    (RmwOperation::And, false) => (Op::LockAnd, operand.into()),
                    (RmwOperation::Or, false) => (Op::LockOr, operand.into()),
                    (RmwOperation::Xor, false) => (Op::LockXor, operand.into()),
                    _ => self.not_legal(value),
                };
                self.op(op, width, &[address.into(), operand])
            }
            (Opcode::Prefetch, &[address]) => {
                let op =
                    [Op::PrefetchNta, Op::PrefetchT2, Op::PrefetchT1, Op::PrefetchT0][node.immediate() as usize & 3];
                self.op(op, width, &[address.into()])
            }
            _ if node.access().ordering == Ordering::SeqCst && !node.flags.contains(Flags::SINGLE_THREAD) => {
                self.op(Op::Mfence, width, &[])
            }
            _ => Reg::NONE,
        }
    }
}
