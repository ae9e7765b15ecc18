//! Counts of loops that use up the bits of a number.
//!
//! ```text
//! while (x) x >>= 1;     goes round width - ctlz(x) times
//! while (x) x &= x - 1;  goes round ctpop(x) times
//! ```

use hardie_ir::{Function, IntPredicate, Opcode, Type, Value, mask};

use super::{Evolution, Expr, Form, Outline};

impl Evolution<'_> {
    /// The first iteration in which `subject predicate bound` fails, if `subject` loses a bit in each.
    pub(super) fn count_bits(
        &mut self,
        function: &Function,
        outline: &Outline,
        predicate: IntPredicate,
        [subject, bound]: [Value; 2],
    ) -> Option<Expr> {
        let (bound, ty) =
            (function.as_bits(bound)?, Some(function.ty(subject)).filter(|ty| ty.is_int() && ty.bits() > 1)?);
        let is_own =
            |&value: &Value| function.opcode(value) == Opcode::Phi && function.block_of(value) == outline.header;
        let phi = [subject].into_iter().chain(function.operands(subject).take(2)).find(is_own)?;
        let next = outline.next(function, phi);
        // The loop goes on while the subject is at least this.
        let least = match predicate {
            IntPredicate::Ne if bound == 0 => 1,
            IntPredicate::Ugt => bound.checked_add(1)?,
            IntPredicate::Uge => bound,
            _ => return None,
        };
        if !least.is_power_of_two() || least > mask(ty.bits()) || (subject != phi && subject != next) {
            return None;
        }
        let is_applied = |value: Value, opcode: Opcode, number: i64| {
            function.opcode(value) == opcode
                && function.operand(value, 0) == phi
                && function.as_signed(function.operand(value, 1)) == Some(number)
        };
        let clears = |index: usize| {
            function.operand(next, index) == phi && is_applied(function.operand(next, 1 - index), Opcode::Add, -1)
        };
        let initial = outline.initial(function, phi);
        let count = if is_applied(next, Opcode::LShr, 1) {
            let start = self.of(function, initial);
            let stepped = self.divide(start, Expr::int(ty, 1 + i64::from(subject == next)));
            let spare = self.divide(stepped, Expr::int(ty, least as i64));
            let zeros = self.count_of_bits(Opcode::Ctlz, spare);
            self.scale(zeros, -1).plus(ty.bits().into())
        } else if least == 1 && function.opcode(next) == Opcode::And && (clears(0) || clears(1)) {
            let start = self.of(function, initial);
            let (ones, spent) = (self.count_of_bits(Opcode::Ctpop, start), i64::from(subject == next));
            self.extreme(Opcode::UMax, ones, Expr::int(Type::I64, spent)).plus(-spent)
        } else {
            return None;
        };
        Some(count)
    }

    /// The `Ctlz` or `Ctpop` of an integer, as an `i64`.
    pub(super) fn count_of_bits(&mut self, opcode: Opcode, expr: Expr) -> Expr {
        let count = match expr.as_bits() {
            Some(bits) if opcode == Opcode::Ctpop => Expr::int(expr.ty, bits.count_ones().into()),
            Some(bits) => Expr::int(expr.ty, (bits.leading_zeros() + expr.ty.bits() - 64).into()),
            None => self.intern(Form::Unary(opcode, expr), expr.ty),
        };
        self.extend_opaquely(count, false)
    }
}
