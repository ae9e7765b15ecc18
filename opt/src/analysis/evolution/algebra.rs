//! Arithmetic on expressions, which keeps them in normal form.

use std::ops::Range;

use hardie_ir::{Loop, Opcode, Type, mask};
use smallvec::{SmallVec, smallvec};

use super::{Affine, Core, Evolution, Expr, Form, List, Terms};

/// The type in which `ty` is added to.
pub(super) fn numeric(ty: Type) -> Type {
    if ty == Type::PTR { Type::I64 } else { ty }
}

impl Evolution<'_> {
    /// Where its terms are in `listed`, and stay.
    #[inline]
    pub(super) fn terms(&self, expr: Expr) -> Range<usize> {
        expr.core.some().map_or(0..0, |core| self.cores[core].terms.range())
    }

    /// The sum of `terms`, which may repeat and come in any order. It is an address if one of them is.
    pub(super) fn sum(&mut self, ty: Type, terms: &[(Core, u64)], offset: u64) -> Expr {
        let start = self.listed.len();
        self.listed.extend_from_slice(terms);
        self.sum_from(ty, start, offset)
    }

    /// The same for the terms that have been listed from `start` on.
    fn sum_from(&mut self, ty: Type, start: usize, offset: u64) -> Expr {
        let terms = &mut self.listed[start..];
        terms.sort_unstable_by_key(|&(atom, _)| atom);
        let (mut count, mut total, mut is_address) = (0, 0u64, false);
        for position in 0..terms.len() {
            let (atom, coefficient) = terms[position];
            total = total.wrapping_add(coefficient) & mask(ty.bits());
            if total != 0 && terms.get(position + 1).is_none_or(|next| next.0 != atom) {
                terms[count] = (atom, std::mem::take(&mut total));
                count += 1;
                is_address |= self.cores[atom].ty == Type::PTR;
            }
        }
        let ty = if is_address { Type::PTR } else { numeric(ty) };
        let core = match terms[..count] {
            [] => Core::NONE,
            [(atom, 1)] => atom,
            _ => {
                self.listed.truncate(start + count);
                return self.intern(Form::Sum(List(start as u32, (start + count) as u32)), ty).plus(offset as i64);
            }
        };
        self.listed.truncate(start);
        Expr { core, ty, offset: 0 }.plus(offset as i64)
    }

    /// The sum of two integers of one type, or of an address and an `i64`.
    pub fn add(&mut self, left: Expr, right: Expr) -> Expr {
        self.add_scaled(left, right, 1)
    }

    /// The difference of two integers, of an address and an `i64`, or of two addresses, which is an `i64`.
    pub fn subtract(&mut self, left: Expr, right: Expr) -> Expr {
        if let Some(distance) = right.distance_to(left) {
            return Expr::int(numeric(left.ty), distance);
        }
        let left = if right.ty == Type::PTR { self.integer(left) } else { left };
        let right = self.integer(right);
        self.add_scaled(left, right, -1)
    }

    /// An integer times a constant.
    pub fn scale(&mut self, expr: Expr, factor: i64) -> Expr {
        self.add_scaled(Expr::int(expr.ty, 0), expr, factor)
    }

    pub(super) fn add_scaled(&mut self, left: Expr, right: Expr, factor: i64) -> Expr {
        debug_assert!(numeric(left.ty) == numeric(right.ty));
        let left = left.plus(right.offset().wrapping_mul(factor));
        if right.core == Core::NONE || factor == 0 {
            return left;
        }
        if left.core == Core::NONE && factor == 1 {
            return Expr { offset: left.offset, ..right };
        }
        let start = self.listed.len();
        for (side, factor) in [(left, 1), (right, factor as u64)] {
            for at in self.terms(side) {
                let (atom, own) = self.listed[at];
                self.listed.push((atom, own.wrapping_mul(factor)));
            }
        }
        self.sum_from(left.ty, start, left.offset)
    }

    /// The product of two integers of one type.
    pub fn multiply(&mut self, left: Expr, right: Expr) -> Expr {
        match (left.as_signed(), right.as_signed()) {
            (_, Some(factor)) => return self.scale(left, factor),
            (Some(factor), _) => return self.scale(right, factor),
            _ => {}
        }
        let mut terms = Terms::new();
        for first in self.terms(left) {
            for second in self.terms(right) {
                let [(first, first_coefficient), (second, second_coefficient)] =
                    [first, second].map(|at| self.listed[at]);
                let mut factors = self.factors(first);
                factors.extend(self.factors(second));
                terms.push((self.product(left.ty, factors).core, first_coefficient.wrapping_mul(second_coefficient)));
            }
        }
        let products = self.sum(left.ty, &terms, 0);
        let partial = self.add_scaled(products, left.without_offset(), right.offset());
        self.add_scaled(partial, right, left.offset())
    }

    pub(super) fn factors(&self, atom: Core) -> SmallVec<[Core; 4]> {
        let Form::Product(factors) = self.cores[atom].form else { return smallvec![atom] };
        self.list(factors).iter().map(|&(factor, _)| factor).collect()
    }

    fn product(&mut self, ty: Type, mut factors: SmallVec<[Core; 4]>) -> Expr {
        factors.sort_unstable();
        match factors[..] {
            [] => Expr::int(ty, 1),
            [only] => self.whole(only),
            _ => {
                let factors = self.add_list(factors.iter().map(|&factor| (factor, 1)));
                self.intern(Form::Product(factors), ty)
            }
        }
    }

    /// The unsigned quotient. A divisor of zero counts as one.
    pub fn divide(&mut self, dividend: Expr, divisor: Expr) -> Expr {
        match (dividend.as_bits(), divisor.as_bits()) {
            (Some(0), _) | (_, Some(0 | 1)) => dividend,
            (Some(left), Some(right)) => Expr::int(dividend.ty, (left / right) as i64),
            _ => self.intern(Form::Binary(Opcode::UDiv, dividend, divisor), dividend.ty),
        }
    }

    /// The `UMin`, `UMax`, `SMin` or `SMax` of two integers.
    pub fn extreme(&mut self, opcode: Opcode, left: Expr, right: Expr) -> Expr {
        let bias = u64::from(matches!(opcode, Opcode::SMin | Opcode::SMax)) << (left.ty.bits() - 1);
        let [first, second] = if (left.core, left.offset ^ bias) <= (right.core, right.offset ^ bias) {
            [left, right]
        } else {
            [right, left]
        };
        let is_least = matches!(opcode, Opcode::UMin | Opcode::SMin);
        match (first.as_bits(), second.as_bits()) {
            _ if first == second => first,
            (Some(_), _) => [second, first][usize::from(is_least)],
            (_, Some(bits)) if bits == bias => [first, second][usize::from(is_least)],
            _ => self.intern(Form::Binary(opcode, first, second), left.ty),
        }
    }

    /// The same where it is not poison, and else any number.
    pub fn freeze(&mut self, expr: Expr) -> Expr {
        if expr.core == Core::NONE || matches!(self.cores[expr.core].form, Form::Unary(Opcode::Freeze, _)) {
            return expr;
        }
        self.intern(Form::Unary(Opcode::Freeze, expr.without_offset()), expr.ty).plus(expr.offset())
    }

    /// The pointer that `expr` is derived from, if it is an address.
    pub fn pointer(&self, expr: Expr) -> Option<Expr> {
        let terms = (expr.ty == Type::PTR).then(|| &self.listed[self.terms(expr)])?;
        terms.iter().map(|&(atom, _)| self.whole(atom)).find(|atom| atom.ty == Type::PTR)
    }

    /// An address as the pointer that it is derived from, and an `i64` to add to that.
    pub fn split_address(&mut self, address: Expr) -> (Expr, Expr) {
        if !matches!(self.cores[address.core].form, Form::Sum(_)) {
            return (address.without_offset(), Expr::int(Type::I64, address.offset as i64));
        }
        let mut terms = Terms::from_slice(&self.listed[self.terms(address)]);
        let position = terms.iter().position(|&(atom, _)| self.cores[atom].ty == Type::PTR);
        let (base, _) = terms.remove(position.expect("an address has a pointer among its terms"));
        (self.whole(base), self.sum(Type::I64, &terms, address.offset))
    }

    /// An address as an `i64`; an integer itself.
    pub fn integer(&mut self, expr: Expr) -> Expr {
        if expr.ty != Type::PTR {
            return expr;
        }
        let (base, rest) = self.split_address(expr);
        let base = self.intern(Form::Unary(Opcode::PtrToInt, base), Type::I64);
        self.add(rest, base)
    }

    /// The low bits of an integer.
    pub fn truncate(&mut self, expr: Expr, ty: Type) -> Expr {
        if expr.ty == ty {
            return expr;
        }
        let mut result = Expr::int(ty, expr.offset as i64);
        for at in self.terms(expr) {
            let (atom, coefficient) = self.listed[at];
            let narrow = self.truncate_atom(atom, ty);
            result = self.add_scaled(result, narrow, coefficient as i64);
        }
        result
    }

    fn truncate_atom(&mut self, atom: Core, ty: Type) -> Expr {
        use Opcode::*;
        match self.cores[atom].form {
            form @ (Form::Iteration(_) | Form::Triangle(_)) => self.intern(form, ty),
            Form::Product(_) => self.factors(atom).into_iter().fold(Expr::int(ty, 1), |product, factor| {
                let narrow = self.truncate_atom(factor, ty);
                self.multiply(product, narrow)
            }),
            Form::Unary(Trunc | ZExt | SExt, inner) if inner.ty.bits() >= ty.bits() => self.truncate(inner, ty),
            Form::Unary(opcode @ (ZExt | SExt), inner) => self.intern(Form::Unary(opcode, inner), ty),
            _ => self.intern(Form::Unary(Trunc, self.whole(atom)), ty),
        }
    }

    /// The number of the loop's present iteration, from 0, truncated to `ty`.
    pub fn iteration(&mut self, of: Loop, ty: Type) -> Expr {
        self.intern(Form::Iteration(of), ty)
    }

    /// `start + step·k` for the loop's iteration `k`.
    pub fn recurrence(&mut self, affine: Affine, of: Loop) -> Expr {
        let iteration = self.iteration(of, affine.step.ty);
        let distance = self.multiply(affine.step, iteration);
        self.add(affine.start, distance)
    }

    /// `expr` as a linear function of the loop's iteration, if it is one.
    pub fn affine(&mut self, expr: Expr, of: Loop) -> Option<Affine> {
        let ty = numeric(expr.ty);
        if self.is_invariant(expr, of) {
            return Some(Affine { start: expr, step: Expr::int(ty, 0) });
        }
        let (mut start, mut step) = (Terms::new(), Expr::int(ty, 0));
        for at in self.terms(expr) {
            let (atom, coefficient) = self.listed[at];
            if self.is_invariant_core(atom, of) {
                start.push((atom, coefficient));
                continue;
            }
            if matches!(self.cores[atom].form, Form::Iteration(own) if own == of) {
                step = step.plus(coefficient as i64);
                continue;
            }
            let mut factors = self.factors(atom);
            factors.remove(factors.iter().position(|&factor| self.cores[factor].form == Form::Iteration(of))?);
            if !factors.iter().all(|&factor| self.is_invariant_core(factor, of)) {
                return None;
            }
            let rate = self.product(ty, factors);
            step = self.add_scaled(step, rate, coefficient as i64);
        }
        Some(Affine { start: self.sum(ty, &start, expr.offset), step })
    }

    /// What `expr` is in the iteration whose number is the `i64` `iteration`, unless it depends on an opaque value of
    /// the loop.
    pub fn at_iteration(&mut self, expr: Expr, of: Loop, iteration: Expr) -> Option<Expr> {
        self.rewrite(expr, of, &mut |evolution, atom| {
            let wide = match *evolution.form(atom)? {
                Form::Iteration(own) if own == of => iteration,
                Form::Triangle(own) if own == of => {
                    // One of `k` and `k - 1` is even, and is halved before the product can wrap.
                    let half = evolution.divide(iteration, Expr::int(Type::I64, 2));
                    let odd = evolution.subtract(iteration, half);
                    let odd = evolution.scale(odd, 2).plus(-1);
                    evolution.multiply(half, odd)
                }
                _ => return None,
            };
            Some(evolution.truncate(wide, atom.ty))
        })
    }

    /// Replaces the atoms that change in the loop: by what `replace` gives, or else by rewriting their operands.
    pub(super) fn rewrite(
        &mut self,
        expr: Expr,
        of: Loop,
        replace: &mut dyn FnMut(&mut Self, Expr) -> Option<Expr>,
    ) -> Option<Expr> {
        if self.is_invariant(expr, of) {
            return Some(expr);
        }
        let mut result = Expr::int(numeric(expr.ty), expr.offset as i64);
        for at in self.terms(expr) {
            let (atom, coefficient) = self.listed[at];
            let atom = self.whole(atom);
            let new = match self.is_invariant(atom, of) {
                true => atom,
                false => replace(self, atom).or_else(|| self.rewrite_operands(atom, of, replace))?,
            };
            result = self.add_scaled(result, new, coefficient as i64);
        }
        Some(result)
    }

    fn rewrite_operands(
        &mut self,
        atom: Expr,
        of: Loop,
        replace: &mut dyn FnMut(&mut Self, Expr) -> Option<Expr>,
    ) -> Option<Expr> {
        Some(match *self.form(atom)? {
            Form::Product(_) => {
                let mut product = Expr::int(atom.ty, 1);
                for factor in self.factors(atom.core) {
                    let factor = self.whole(factor);
                    let new = self.rewrite(factor, of, replace)?;
                    // A step that is poison does not harm the first iteration.
                    let new = if new == factor && self.size(new) > 0 { self.freeze(new) } else { new };
                    product = self.multiply(product, new);
                }
                product
            }
            Form::Unary(opcode, operand) => {
                let operand = self.rewrite(operand, of, replace)?;
                match opcode {
                    Opcode::Trunc => self.truncate(operand, atom.ty),
                    Opcode::PtrToInt => self.integer(operand),
                    Opcode::Freeze => self.freeze(operand),
                    Opcode::Ctlz | Opcode::Ctpop => {
                        let wide = self.count_of_bits(opcode, operand);
                        self.truncate(wide, atom.ty)
                    }
                    _ => {
                        let wide = self.extend_opaquely(operand, opcode == Opcode::SExt);
                        self.truncate(wide, atom.ty)
                    }
                }
            }
            Form::Binary(opcode, left, right) => {
                let (left, right) = (self.rewrite(left, of, replace)?, self.rewrite(right, of, replace)?);
                if opcode == Opcode::UDiv { self.divide(left, right) } else { self.extreme(opcode, left, right) }
            }
            Form::Iteration(own) | Form::Triangle(own) if own == of => atom,
            _ => return None,
        })
    }

    /// The extension to 64 bits, without looking into a sum.
    pub(super) fn extend_opaquely(&mut self, expr: Expr, signed: bool) -> Expr {
        let opcode = if signed { Opcode::SExt } else { Opcode::ZExt };
        match self.form(expr) {
            _ if expr.ty.bits() == 64 => expr,
            _ if expr.core == Core::NONE => {
                Expr::int(Type::I64, if signed { expr.offset() } else { expr.offset as i64 })
            }
            Some(&Form::Unary(own, inner)) if own == opcode || own == Opcode::ZExt => {
                self.intern(Form::Unary(own, inner), Type::I64)
            }
            _ => self.intern(Form::Unary(opcode, expr), Type::I64),
        }
    }

    /// How many of the lowest bits are zero, as far as the coefficients tell.
    pub fn trailing_zeros(&self, expr: Expr) -> u32 {
        let bits = self.listed[self.terms(expr)].iter().fold(expr.offset, |bits, &(_, coefficient)| bits | coefficient);
        bits.trailing_zeros().min(expr.ty.bits())
    }
}
