//! Integer operations: promotion to a wider type, and expansions that hold at any width.

use hardie_ir::IntPredicate::{Ne, Sgt, Slt, Ugt, Ult};
use hardie_ir::Opcode::*;
use hardie_ir::{Flags, Node, Opcode, Type, Value};

use super::Legalizer;
use super::rules::{Class, class, container};

impl Legalizer<'_> {
    pub fn lower_integer(&mut self, node: Node, ty: Type) -> Value {
        let operands = node.operands();
        let source = self.ty(operands[0]);
        match node.opcode {
            UAddSat | SAddSat | USubSat | SSubSat => self.saturate(node.opcode, operands[0], operands[1]),
            UAddOverflow | SAddOverflow | USubOverflow | SSubOverflow | UMulOverflow | SMulOverflow => {
                self.overflows(node.opcode, operands[0], operands[1])
            }
            Fshl | Fshr => self.funnel(node.opcode, operands[0], operands[1], operands[2]),
            Bswap if source == Type::I16 => {
                let byte = self.int_like(operands[0], 8);
                self.apply(Fshl, &[operands[0], operands[0], byte])
            }
            _ if source != container(source.bits()) => self.promote(node, ty),
            _ if class(source) == Class::Wide => self.split_wide(node, ty),
            Ctpop => self.count_set_lanes(operands[0]).unwrap_or_else(|| self.count_ones(operands[0])),
            BitReverse => self.reverse_bits(operands[0]),
            opcode => unreachable!("{opcode:?} is legal on {source:?}"),
        }
    }

    /// Extends an integer to its container.
    pub fn widen(&mut self, value: Value, extension: Opcode) -> Value {
        self.cast(extension, value, container(self.ty(value).bits()))
    }

    /// Truncates an integer whose upper bits are known to be zero.
    pub fn narrow_exactly(&mut self, value: Value, ty: Type) -> Value {
        if class(ty) != Class::Odd {
            return self.cast(Trunc, value, ty);
        }
        let held = self.cast(Trunc, value, container(ty.bits()));
        self.join(ty, &[held])
    }

    /// Lowers `Trunc`, `ZExt` or `SExt`.
    pub fn change_width(&mut self, opcode: Opcode, value: Value, ty: Type) -> Value {
        let source = self.ty(value);
        if class(source) == Class::Odd {
            let mut held = self.part(value, 0);
            if opcode == SExt {
                let spare = self.ty(held).bits() - source.bits();
                held = self.apply_int(Shl, held, spare);
                held = self.apply_int(AShr, held, spare);
            } else if opcode == ZExt && ty.bits() < self.ty(held).bits() {
                return self.narrow_exactly(held, ty);
            }
            return self.resize(held, ty, opcode);
        }
        if class(ty) == Class::Odd {
            let mut held = self.resize(value, container(ty.bits()), if opcode == SExt { SExt } else { ZExt });
            if opcode != ZExt {
                let container = self.ty(held);
                let kept = self.code.low_ones(container, ty.bits());
                held = self.apply(And, &[held, kept]);
            }
            return self.join(ty, &[held]);
        }
        let mut limbs = match class(source) {
            Class::Wide => self.parts(value),
            _ => [self.cast(opcode, value, Type::I64)].into_iter().collect(),
        };
        if class(ty) != Class::Wide {
            return self.cast(Trunc, limbs[0], ty);
        }
        self.resize_limbs(&mut limbs, ty.bits() as usize / 64, opcode == SExt);
        self.join(ty, &limbs)
    }

    /// Does an operation in the container of its operands.
    pub fn promote(&mut self, node: Node, ty: Type) -> Value {
        let (opcode, bits) = (node.opcode, self.ty(node.operands()[0]).bits());
        let (wide, spare) = (container(bits), container(bits).bits() - bits);
        let is_signed = matches!(opcode, AShr | SDiv | SRem | SMin | SMax | Abs | SMulHigh)
            || (opcode == ICmp && node.int_predicate().is_signed());
        let mut own = node.with_flags(node.flags & Flags::NON_ZERO);
        for (position, operand) in own.operands_mut().iter_mut().enumerate() {
            *operand = self.widen(*operand, if is_signed && (opcode, position) != (AShr, 1) { SExt } else { ZExt });
        }
        let first = own.operands()[0];
        match opcode {
            ICmp => return self.emit(own, ty),
            UMulHigh | SMulHigh => own.operands_mut()[0] = self.apply_int(Shl, first, spare),
            Cttz if own.flags.is_empty() => {
                let stop = self.single_bit(wide, bits);
                own = Node::new(Cttz, &[self.apply(Or, &[first, stop])]).with_flags(Flags::NON_ZERO);
            }
            _ => {}
        }
        let result = self.emit(own, wide);
        let result = match opcode {
            Ctlz => self.apply_int(Sub, result, spare),
            Bswap | BitReverse => self.apply_int(LShr, result, spare),
            _ => result,
        };
        let may_spill = is_signed || matches!(opcode, Add | Sub | Mul | Shl | Freeze);
        if may_spill { self.cast(Trunc, result, ty) } else { self.narrow_exactly(result, ty) }
    }

    fn saturate(&mut self, opcode: Opcode, left: Value, right: Value) -> Value {
        let (operation, test) = match opcode {
            UAddSat => (Add, UAddOverflow),
            SAddSat => (Add, SAddOverflow),
            USubSat => (Sub, USubOverflow),
            _ => (Sub, SSubOverflow),
        };
        let limit = match opcode {
            UAddSat => self.int_like(left, -1),
            USubSat => self.int_like(left, 0),
            // A signed result overflows toward the sign of its left operand.
            _ => {
                let held = self.ty(left);
                let (sign, greatest) = (self.sign_mask(left), self.code.low_ones(held, held.element().bits() - 1));
                self.apply(Xor, &[sign, greatest])
            }
        };
        let (wrapped, overflows) = (self.apply(operation, &[left, right]), self.apply(test, &[left, right]));
        self.select(overflows, limit, wrapped)
    }

    fn overflows(&mut self, opcode: Opcode, left: Value, right: Value) -> Value {
        match opcode {
            USubOverflow => self.icmp(Ugt, right, left),
            UAddOverflow => {
                let sum = self.apply(Add, &[left, right]);
                self.icmp(Ult, sum, left)
            }
            // The result must lie below `left` exactly if a negative number was added or a positive one subtracted.
            SAddOverflow | SSubOverflow => {
                let (operation, lowers) = if opcode == SAddOverflow { (Add, Slt) } else { (Sub, Sgt) };
                let result = self.apply(operation, &[left, right]);
                let (fell, should_fall) = (self.icmp(Slt, result, left), self.icmp_int(lowers, right, 0));
                self.apply(Xor, &[fell, should_fall])
            }
            UMulOverflow => {
                let high = self.apply(UMulHigh, &[left, right]);
                self.icmp_int(Ne, high, 0)
            }
            _ => {
                let (high, low) = (self.apply(SMulHigh, &[left, right]), self.apply(Mul, &[left, right]));
                let sign = self.sign_mask(low);
                self.icmp(Ne, high, sign)
            }
        }
    }

    fn funnel(&mut self, opcode: Opcode, high: Value, low: Value, amount: Value) -> Value {
        let bits = self.ty(high).element().bits();
        let ((kept, forward), (entering, backward)) =
            if opcode == Fshl { ((high, Shl), (low, LShr)) } else { ((low, LShr), (high, Shl)) };
        if bits == 1 {
            return kept;
        }
        let amount = if bits.is_power_of_two() {
            self.apply_int(And, amount, bits - 1)
        } else {
            self.apply_int(URem, amount, bits)
        };
        if let Some(known) = crate::splat::constant(&self.code, amount).filter(|&known| known > 0) {
            let sides = [self.apply(forward, &[kept, amount]), self.apply_int(backward, entering, bits - known as u32)];
            return self.apply(Or, &sides);
        }
        // Two steps, since one shift by the whole width would be poison.
        let (entering, rest) = (self.apply_int(backward, entering, 1), self.subtract_from(bits - 1, amount));
        let (kept, entering) = (self.apply(forward, &[kept, amount]), self.apply(backward, &[entering, rest]));
        self.apply(Or, &[kept, entering])
    }

    /// The bits of `value >> distance` that are set in the byte `pattern`, repeated.
    fn pick_bits(&mut self, value: Value, distance: u32, pattern: u8) -> Value {
        let shifted = self.apply_int(LShr, value, distance);
        self.apply_int(And, shifted, i64::from_le_bytes([pattern; 8]))
    }

    /// The number of ones in each byte: sums of pairs of bits, then of pairs, then of nibbles.
    pub fn count_byte_ones(&mut self, value: Value) -> Value {
        let odd = self.pick_bits(value, 1, 0x55);
        let pairs = self.apply(Sub, &[value, odd]);
        let halves = [self.pick_bits(pairs, 0, 0x33), self.pick_bits(pairs, 2, 0x33)];
        let nibbles = self.apply(Add, &halves);
        let upper = self.apply_int(LShr, nibbles, 4);
        let bytes = self.apply(Add, &[nibbles, upper]);
        self.pick_bits(bytes, 0, 0x0f)
    }

    fn count_ones(&mut self, value: Value) -> Value {
        let bytes = self.count_byte_ones(value);
        let total = self.apply_int(Mul, bytes, i64::from_le_bytes([1; 8]));
        self.apply_int(LShr, total, self.ty(value).bits() - 8)
    }

    pub fn reverse_bits(&mut self, value: Value) -> Value {
        let swapped = if self.ty(value).element() == Type::I8 { value } else { self.apply(Bswap, &[value]) };
        [(4, 0x0f), (2, 0x33), (1, 0x55)].into_iter().fold(swapped, |value, (distance, pattern)| {
            let (upper, lower) = (self.pick_bits(value, distance, pattern), self.pick_bits(value, 0, pattern));
            let raised = self.apply_int(Shl, lower, distance);
            self.apply(Or, &[upper, raised])
        })
    }
}
