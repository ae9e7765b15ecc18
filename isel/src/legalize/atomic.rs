//! Atomic operations that have no instruction.
//!
//! An update becomes a loop around a compare-and-exchange. An access that is too wide for the CPU, or misaligned, goes to libatomic,
//! whose routines take the size and pass values through memory.

use hardie_ir::{Access, Align, Flags, IntPredicate, Node, Opcode, Ordering, RmwOperation, Type, Value, x86};

use super::Legalizer;
use super::rules::is_lock_free;

/// The number of an ordering in C's `memory_order`.
fn memory_order(ordering: Ordering) -> u64 {
    match ordering {
        Ordering::NotAtomic | Ordering::Unordered | Ordering::Monotonic => 0,
        Ordering::Acquire => 2,
        Ordering::Release => 3,
        Ordering::AcqRel => 4,
        Ordering::SeqCst => 5,
    }
}

impl Legalizer<'_> {
    pub fn lower_atomic(&mut self, node: Node, ty: Type) -> Value {
        let accessed = if node.opcode == Opcode::Store { self.ty(node.operands()[1]) } else { ty };
        let word = Type::int(accessed.bits().min(128));
        let is_native = is_lock_free(word, &node);
        if node.opcode == Opcode::AtomicRmw && !(is_native && node.rmw_operation() == RmwOperation::Xchg) {
            return self.update_in_loop(node, ty);
        } else if accessed.bits() == 128 && self.rules.has_double_word(&node) {
            return self.lower_double_word(node, accessed);
        } else if !is_native {
            return self.call_libatomic(node, accessed);
        }
        let mut on_bits = node.with_flags(node.flags & Flags::VOLATILE);
        if let [_, value] = on_bits.operands_mut() {
            *value = self.bits_of(*value);
        }
        if node.opcode == Opcode::Store {
            return self.emit(on_bits, ty);
        }
        let old = self.emit(on_bits, word);
        self.reinterpret(old, ty)
    }

    /// Lowers a load, a store or a compare-and-exchange of sixteen bytes to one on `fp128`, which fills one register.
    fn lower_double_word(&mut self, mut node: Node, ty: Type) -> Value {
        let (address, access) = (node.operands()[0], Access { ordering: Ordering::SeqCst, ..node.access() });
        match node.opcode {
            Opcode::Store => {
                return self
                    .update_in_loop(Node::atomic_rmw(RmwOperation::Xchg, address, node.operands()[1], access), ty);
            }
            Opcode::Load if self.rules.features.includes(x86::AVX) => node = Node::load(address, access),
            Opcode::Load => {
                let zero = self.code.zero(Type::F128);
                node = Node::cmpxchg(address, zero, zero, access);
            }
            _ => node.operands_mut()[1..].iter_mut().for_each(|value| *value = self.reinterpret(*value, Type::F128)),
        }
        let old = self.emit(node, Type::F128);
        self.reinterpret(old, ty)
    }

    fn update_in_loop(&mut self, node: Node, ty: Type) -> Value {
        let (address, access) = (node.operands()[0], node.access());
        let guess = self.load(ty, address, 0, Access { ordering: Ordering::Monotonic, ..access });
        let guess = self.bits_of(guess);
        let [old] = self.repeat([guess], |this, [expected]| {
            let old = this.reinterpret(expected, ty);
            let new = this.update(node.rmw_operation(), old, node.operands()[1]);
            let new = this.bits_of(new);
            let found = this.emit(Node::cmpxchg(address, expected, new, access), this.ty(new));
            ([found], this.icmp(IntPredicate::Ne, found, expected))
        });
        self.reinterpret(old, ty)
    }

    fn update(&mut self, operation: RmwOperation, old: Value, operand: Value) -> Value {
        let opcode = match operation {
            RmwOperation::Xchg => return operand,
            RmwOperation::Add => Opcode::Add,
            RmwOperation::Sub => Opcode::Sub,
            RmwOperation::And | RmwOperation::Nand => Opcode::And,
            RmwOperation::Or => Opcode::Or,
            RmwOperation::Xor => Opcode::Xor,
            RmwOperation::Max => Opcode::SMax,
            RmwOperation::Min => Opcode::SMin,
            RmwOperation::UMax => Opcode::UMax,
            RmwOperation::UMin => Opcode::UMin,
            RmwOperation::FAdd => Opcode::FAdd,
            RmwOperation::FSub => Opcode::FSub,
            RmwOperation::FMax => Opcode::MaxNum,
            RmwOperation::FMin => Opcode::MinNum,
        };
        let new = self.apply(opcode, &[old, operand]);
        if operation == RmwOperation::Nand { self.apply_int(Opcode::Xor, new, -1) } else { new }
    }

    /// Lowers a load, a store or a compare-and-exchange of `ty`.
    fn call_libatomic(&mut self, node: Node, ty: Type) -> Value {
        let (size, align, ordering) = (self.rules.context.store_size(ty), Align::of(16), node.access().ordering);
        let buffer = self.scratch_slot(2 * size, align);
        for (&value, index) in node.operands()[1..].iter().zip(0..) {
            self.store(buffer, index * size, value, align);
        }
        let (length, order) =
            (self.code.constant(Type::I64, size), self.code.constant(Type::I32, memory_order(ordering)));
        let address = node.operands()[0];
        match node.opcode {
            Opcode::Store => return self.call_library("__atomic_store", Type::VOID, &[length, address, buffer, order]),
            Opcode::Load => self.call_library("__atomic_load", Type::VOID, &[length, address, buffer, order]),
            _ => {
                let on_failure = self.code.constant(Type::I32, memory_order(ordering.on_failure()));
                let arguments = [length, address, buffer, self.code.offset(buffer, size as i64), order, on_failure];
                self.call_library("__atomic_compare_exchange", Type::I8, &arguments)
            }
        };
        self.load(ty, buffer, 0, align)
    }
}
