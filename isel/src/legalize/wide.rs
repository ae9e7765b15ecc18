//! Integers of several `i64` limbs.

use hardie_ir::IntPredicate::{Eq, Ne, Sge, Sgt, Sle, Slt, Uge, Ult};
use hardie_ir::Opcode::*;
use hardie_ir::{Align, Flags, IntPredicate, Node, Opcode, Type, Value};

use super::Legalizer;
use super::parts::Parts;

/// The most limbs in a product that is computed without a loop.
const UNROLLED_LIMBS: usize = 4;
const LIMB: Align = Align::of(8);

impl Legalizer<'_> {
    pub fn split_wide(&mut self, node: Node, ty: Type) -> Value {
        let (opcode, first, last) = (node.opcode, node.operands()[0], node.operands()[node.operands().len() - 1]);
        let (left, right) = (self.parts(first), self.parts(last));
        let limbs = match opcode {
            And | Or | Xor => return self.map_parts(node, ty),
            ICmp => return self.compare(node.int_predicate(), &left, &right),
            UMin | UMax | SMin | SMax => {
                let is_less = self.icmp(if matches!(opcode, UMin | UMax) { Ult } else { Slt }, first, last);
                let (if_less, otherwise) = if matches!(opcode, UMin | SMin) { (first, last) } else { (last, first) };
                return self.select(is_less, if_less, otherwise);
            }
            Abs => {
                let sign = self.sign_mask(first);
                return self.negate_by(first, sign);
            }
            UDiv | URem | SDiv | SRem => return self.divide(opcode, first, last),
            Ctlz | Cttz | Ctpop => {
                let count = self.count_bits(opcode, left);
                return self.cast(ZExt, count, ty);
            }
            Add | Sub => self.add_limbs(opcode, &left, &right),
            Mul => self.multiply(&left, &right),
            UMulHigh | SMulHigh => {
                let (count, mut factors) = (left.len(), [left, right]);
                factors.iter_mut().for_each(|limbs| self.resize_limbs(limbs, 2 * count, opcode == SMulHigh));
                self.multiply(&factors[0], &factors[1])[count..].into()
            }
            Shl | LShr | AShr => self.shift(opcode, &left, right[0]),
            Bswap | BitReverse => left.iter().rev().map(|&limb| self.apply(opcode, &[limb])).collect(),
            _ => unreachable!("{opcode:?} has no form for limbs"),
        };
        self.join(ty, &limbs)
    }

    /// `value` if `sign` is zero, and its negation if `sign` is all ones.
    pub fn negate_by(&mut self, value: Value, sign: Value) -> Value {
        let flipped = self.apply(Xor, &[value, sign]);
        self.apply(Sub, &[flipped, sign])
    }

    /// Truncates or extends to `count` limbs.
    pub fn resize_limbs(&mut self, limbs: &mut Parts, count: usize, is_signed: bool) {
        let filler = self.limb_above(limbs, is_signed);
        limbs.resize(count, filler);
    }

    fn limb_above(&mut self, limbs: &[Value], is_signed: bool) -> Value {
        if is_signed { self.sign_mask(limbs[limbs.len() - 1]) } else { self.code.zero(Type::I64) }
    }

    /// `left` plus or minus `right` and `carry`, and how often that wrapped.
    fn add_with_carry(&mut self, opcode: Opcode, left: Value, right: Value, carry: Value) -> (Value, Value) {
        let test = if opcode == Add { UAddOverflow } else { USubOverflow };
        [right, carry].into_iter().fold((left, self.code.zero(Type::I64)), |(sum, wraps), term| {
            let (next, wrapped) = (self.apply(opcode, &[sum, term]), self.apply(test, &[sum, term]));
            let wrapped = self.cast(ZExt, wrapped, Type::I64);
            (next, self.apply(Add, &[wraps, wrapped]))
        })
    }

    fn add_limbs(&mut self, opcode: Opcode, left: &[Value], right: &[Value]) -> Parts {
        let (mut sums, mut carry) = (Parts::from_slice(left), self.code.zero(Type::I64));
        for (sum, &term) in sums.iter_mut().zip(right) {
            (*sum, carry) = self.add_with_carry(opcode, *sum, term, carry);
        }
        sums
    }

    fn compare(&mut self, predicate: IntPredicate, left: &[Value], right: &[Value]) -> Value {
        let top = left.len() - 1;
        if predicate.is_equality() {
            let differences = left.iter().zip(right).fold(self.code.zero(Type::I64), |earlier, (&left, &right)| {
                let difference = self.apply(Xor, &[left, right]);
                self.apply(Or, &[earlier, difference])
            });
            return self.icmp_int(predicate, differences, 0);
        }
        let is_all = |number| right.iter().all(|&limb| self.code.as_signed(limb) == Some(number));
        if (matches!(predicate, Slt | Sge) && is_all(0)) || (matches!(predicate, Sgt | Sle) && is_all(-1)) {
            return self.icmp(predicate, left[top], right[top]);
        }
        (1..=top).fold(self.icmp(predicate.unsigned(), left[0], right[0]), |lower, index| {
            let own = self.icmp(if index == top { predicate } else { predicate.unsigned() }, left[index], right[index]);
            let is_tie = self.icmp(Eq, left[index], right[index]);
            self.select(is_tie, lower, own)
        })
    }

    fn count_bits(&mut self, opcode: Opcode, mut limbs: Parts) -> Value {
        if opcode == Ctpop {
            return limbs.into_iter().fold(self.code.zero(Type::I64), |total, limb| {
                let ones = self.apply(Ctpop, &[limb]);
                self.apply(Add, &[total, ones])
            });
        }
        if opcode == Ctlz {
            limbs.reverse();
        }
        let all = self.code.constant(Type::I64, 64 * limbs.len() as u64);
        limbs.into_iter().enumerate().rev().fold(all, |further, (index, limb)| {
            let own = self.emit(Node::new(opcode, &[limb]).with_flags(Flags::NON_ZERO), Type::I64);
            let (own, has_ones) = (self.apply_int(Add, own, 64 * index as i64), self.icmp_int(Ne, limb, 0));
            self.select(has_ones, own, further)
        })
    }

    /// Shifts by whole limbs, and then by the remaining bits.
    fn shift(&mut self, opcode: Opcode, limbs: &[Value], amount: Value) -> Parts {
        let (count, filler) = (limbs.len(), self.limb_above(limbs, opcode == AShr));
        // In this order, bits move toward the start.
        let mut line = Parts::from_slice(limbs);
        if opcode == Shl {
            line.reverse();
        }
        let bits = self.apply_int(And, amount, 63);
        let mut shifted = if let Some(known) = self.code.as_bits(amount) {
            let mut shifted = self.shift_bits(opcode, &line[(known as usize / 64).min(count - 1)..], bits);
            shifted.resize(count, filler);
            shifted
        } else if count == 2 {
            let (near, limb_bit) = (self.shift_bits(opcode, &line, bits), self.apply_int(And, amount, 64));
            let is_far = self.icmp_int(Ne, limb_bit, 0);
            [self.select(is_far, near[1], near[0]), self.select(is_far, filler, near[1])].into_iter().collect()
        } else {
            line.resize(2 * count, filler);
            // An excessive amount gives poison, but must not read outside the slot.
            let amount = self.apply(Freeze, &[amount]);
            let skipped = self.apply_int(LShr, amount, 6);
            let skipped = self.apply_int(UMin, skipped, count as i64);
            let slot = self.spill_limbs(&line);
            let start = self.limb_address(slot, skipped);
            let moved = self.load_limbs(start, count);
            self.shift_bits(opcode, &moved, bits)
        };
        if opcode == Shl {
            shifted.reverse();
        }
        shifted
    }

    /// Shifts by fewer than 64 bits. Each limb of `line` takes bits from the next.
    fn shift_bits(&mut self, opcode: Opcode, line: &[Value], bits: Value) -> Parts {
        let shift_limb = |(index, &limb): (usize, &Value)| match line.get(index + 1) {
            _ if self.code.is_zero(bits) => limb,
            None => self.apply(opcode, &[limb, bits]),
            Some(&next) if self.code.is_zero(next) => self.apply(if opcode == Shl { Shl } else { LShr }, &[limb, bits]),
            Some(&next) if opcode == Shl => self.apply(Fshl, &[limb, next, bits]),
            Some(&next) => self.apply(Fshr, &[next, limb, bits]),
        };
        line.iter().enumerate().map(shift_limb).collect()
    }

    fn spill_limbs(&mut self, limbs: &[Value]) -> Value {
        let slot = self.scratch_slot(8 * limbs.len() as u64, LIMB);
        limbs.iter().zip(0..).for_each(|(&limb, index)| self.store(slot, 8 * index, limb, LIMB));
        slot
    }

    fn load_limbs(&mut self, start: Value, count: usize) -> Parts {
        (0..count as u64).map(|index| self.load(Type::I64, start, 8 * index, LIMB)).collect()
    }

    fn limb_address(&mut self, start: Value, index: Value) -> Value {
        self.code.push(Node::index(start, index, 8), Type::PTR)
    }

    /// Whether `limbs` is a sign-extended `i64`.
    fn is_short_signed(&self, limbs: &[Value]) -> bool {
        let &[low, high] = limbs else { return false };
        match (self.code.as_signed(low), self.code.as_signed(high)) {
            (Some(low), Some(high)) => high == low >> 63,
            _ => {
                self.code.opcode(high) == AShr
                    && self.code.operand(high, 0) == low
                    && self.code.as_bits(self.code.operand(high, 1)) == Some(63)
            }
        }
    }

    /// The low and high limbs of `left * right + sum + carry`.
    fn multiply_add(&mut self, factors: [Value; 2], sum: Value, carry: Value) -> (Value, Value) {
        let (low, high) = (self.apply(Mul, &factors), self.apply(UMulHigh, &factors));
        let (low, wraps) = self.add_with_carry(Add, low, sum, carry);
        (low, self.apply(Add, &[high, wraps]))
    }

    /// The truncated product, row by row.
    fn multiply(&mut self, left: &[Value], right: &[Value]) -> Parts {
        let (count, zero) = (left.len(), self.code.zero(Type::I64));
        if self.is_short_signed(left) && self.is_short_signed(right) {
            return [Mul, SMulHigh].into_iter().map(|opcode| self.apply(opcode, &[left[0], right[0]])).collect();
        }
        let mut product = Parts::from_elem(zero, count);
        if count > UNROLLED_LIMBS {
            let slot = self.spill_limbs(&[&product, left, right].concat());
            self.multiply_in_memory(slot, count as u32);
            return self.load_limbs(slot, count);
        }
        for (row, &factor) in left.iter().enumerate() {
            let mut carry = zero;
            for (sum, &other) in product[row..].iter_mut().zip(right) {
                (*sum, carry) = self.multiply_add([factor, other], *sum, carry);
            }
        }
        product
    }

    /// `slot` holds the product, cleared, and then the two factors, each of `count` limbs.
    fn multiply_in_memory(&mut self, slot: Value, count: u32) {
        let (zero, size) = (self.code.zero(Type::I64), 8 * u64::from(count));
        self.repeat([zero], |this, [row]| {
            let address = this.limb_address(slot, row);
            let factor = this.load(Type::I64, address, size, LIMB);
            this.repeat([zero, zero], |this, [column, carry]| {
                let (address, place) = (this.limb_address(slot, column), this.apply(Add, &[row, column]));
                let (other, target) = (this.load(Type::I64, address, 2 * size, LIMB), this.limb_address(slot, place));
                let sum = this.load(Type::I64, target, 0, LIMB);
                let (sum, carry) = this.multiply_add([factor, other], sum, carry);
                this.store(target, 0, sum, LIMB);
                ([this.apply_int(Add, column, 1), carry], this.icmp_int(Ult, place, count - 1))
            });
            ([this.apply_int(Add, row, 1)], this.icmp_int(Ult, row, count - 1))
        });
    }

    fn divide(&mut self, opcode: Opcode, dividend: Value, divisor: Value) -> Value {
        let (ty, left, right) = (self.ty(dividend), self.parts(dividend), self.parts(divisor));
        let unsigned = if matches!(opcode, UDiv | SDiv) { UDiv } else { URem };
        if left[1..].iter().chain(&right[1..]).all(|&limb| self.code.is_zero(limb)) {
            let short = self.apply(unsigned, &[left[0], right[0]]);
            return self.cast(ZExt, short, ty);
        }
        if ty == Type::I128 {
            let name = match opcode {
                UDiv => "__udivti3",
                SDiv => "__divti3",
                URem => "__umodti3",
                _ => "__modti3",
            };
            return self.call_library(name, ty, &[dividend, divisor]);
        }
        if opcode == unsigned {
            return self.long_division(dividend, divisor)[usize::from(opcode == URem)];
        }
        let signs = [self.sign_mask(dividend), self.sign_mask(divisor)];
        let magnitudes = [self.negate_by(dividend, signs[0]), self.negate_by(divisor, signs[1])];
        let sign = if opcode == SDiv { self.apply(Xor, &signs) } else { signs[0] };
        let magnitude = self.apply(unsigned, &magnitudes);
        self.negate_by(magnitude, sign)
    }

    /// The quotient and the remainder, one bit in each round. The quotient's bits enter as the dividend's leave.
    fn long_division(&mut self, dividend: Value, divisor: Value) -> [Value; 2] {
        let ty = self.ty(dividend);
        let initial = [dividend, self.code.zero(ty), self.code.constant(Type::I32, ty.bits().into())];
        let [quotient, remainder, _] = self.repeat(initial, |this, [bits, remainder, rounds]| {
            let (next_bit, remainder) = (this.apply_int(LShr, bits, ty.bits() - 1), this.apply_int(Shl, remainder, 1));
            let remainder = this.apply(Or, &[remainder, next_bit]);
            let (fits, reduced) = (this.icmp(Uge, remainder, divisor), this.apply(Sub, &[remainder, divisor]));
            let (digit, bits) = (this.cast(ZExt, fits, ty), this.apply_int(Shl, bits, 1));
            let rounds = this.apply_int(Sub, rounds, 1);
            let next = [this.apply(Or, &[bits, digit]), this.select(fits, reduced, remainder), rounds];
            (next, this.icmp_int(Ne, rounds, 0))
        });
        [quotient, remainder]
    }
}
