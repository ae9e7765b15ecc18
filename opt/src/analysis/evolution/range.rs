//! The numbers that an expression can be, and proofs of compares, from its form, the branches above and trip counts.

use hardie_ir::{Block, Function, IntPredicate, KnownBits, Loop, Opcode, Type, Value, mask, sign_extend};
use smallvec::SmallVec;

use super::values::MAX_DEPTH;
use super::{Affine, Core, Evolution, Expr, Form, Relation};
use crate::analysis::region::Region;

/// How many dominators are searched for conditions, and how many conditions are kept.
const MAX_DOMINATORS: usize = 24;
const MAX_CONDITIONS: usize = 8;
/// How many loops a proof may leave by looking at their first and last iterations.
const MAX_INDUCTIONS: u32 = 2;

/// What is known to hold at some place.
pub(super) type Facts = SmallVec<[Relation; 8]>;

/// The least and the greatest number of a region, as signed or as unsigned ones.
fn bounds(region: Region, width: u32, signed: bool) -> (i128, i128) {
    let bias = u64::from(signed) << (width - 1);
    let (least, greatest) = region.shifted(bias).bounds();
    (i128::from(least) - i128::from(bias), i128::from(greatest) - i128::from(bias))
}

fn limits(width: u32, signed: bool) -> (i128, i128) {
    bounds(Region::all(width), width, signed)
}

fn tightest(region: Region, width: u32) -> (i128, i128) {
    let (unsigned, signed) = (bounds(region, width, false), bounds(region, width, true));
    if unsigned.1 - unsigned.0 <= signed.1 - signed.0 { unsigned } else { signed }
}

/// The region that exact bounds wrap to.
fn wrapped((least, greatest): (i128, i128), width: u32) -> Region {
    let is_narrow = least > i128::MIN / 2 && greatest < i128::MAX / 2 && greatest - least < 1 << width;
    if is_narrow { Region::between(least as u64, greatest as u64, width) } else { Region::all(width) }
}

fn times(left: (i128, i128), right: (i128, i128)) -> (i128, i128) {
    if right == (1, 1) {
        return left;
    }
    let corners = [(left.0, right.0), (left.0, right.1), (left.1, right.0), (left.1, right.1)];
    let corners = corners.map(|(left, right)| left.saturating_mul(right).clamp(-(1 << 100), 1 << 100));
    // A product that was clamped says nothing of its low bits.
    if corners.iter().any(|corner| corner.abs() == 1 << 100) {
        return (-(1 << 100), 1 << 100);
    }
    corners.into_iter().fold((corners[0], corners[0]), |(least, greatest), own| (least.min(own), greatest.max(own)))
}

impl Relation {
    /// The same with its sides exchanged.
    pub fn swapped(self) -> Self {
        Self { predicate: self.predicate.swapped(), left: self.right, right: self.left }
    }

    /// Its opposite.
    pub fn inverse(self) -> Self {
        Self { predicate: self.predicate.inverse(), ..self }
    }

    /// The same with the lesser side on the left.
    fn ascending(self) -> Self {
        if matches!(self.predicate.unsigned(), IntPredicate::Ugt | IntPredicate::Uge) { self.swapped() } else { self }
    }

    pub(super) fn at_most(left: Expr, right: Expr, signed: bool) -> Self {
        Self { predicate: if signed { IntPredicate::Sle } else { IntPredicate::Ule }, left, right }
    }
}

/// Adds the compares that hold when `condition` is `holds`.
pub(super) fn split_condition(
    function: &Function,
    condition: Value,
    holds: bool,
    depth: u32,
    each: &mut dyn FnMut(Value, bool),
) {
    let node = function.node(condition);
    let is = |index: usize, truth: bool| function.as_bits(node.operands()[index]) == Some(truth.into());
    let parts = match node.opcode {
        _ if depth == 0 => return each(condition, holds),
        Opcode::Xor if is(1, true) => return split_condition(function, node.operands()[0], !holds, depth - 1, each),
        Opcode::And if holds => [0, 1],
        Opcode::Or if !holds => [0, 1],
        Opcode::Select if holds && is(2, false) => [0, 1],
        Opcode::Select if !holds && is(1, true) => [0, 2],
        _ => return each(condition, holds),
    };
    parts.into_iter().for_each(|part| split_condition(function, node.operands()[part], holds, depth - 1, each));
}

impl Evolution<'_> {
    /// The least and the greatest number that an integer can be in `block`.
    pub fn bounds(&mut self, function: &Function, expr: Expr, signed: bool, block: Block) -> (i128, i128) {
        let facts = self.facts(function, block, expr.ty);
        self.bounds_under(function, expr, signed, &facts)
    }

    /// Whether `relation` surely holds in `block`.
    pub fn proves(&mut self, function: &Function, relation: Relation, block: Block) -> bool {
        if self.proves_under(function, relation, &[]) {
            return true;
        }
        let facts = self.facts(function, block, relation.left.ty);
        self.proves_inductively(function, relation, &facts, MAX_INDUCTIONS)
    }

    /// The outcome of a scalar `ICmp`, if it is always the same.
    pub fn decide(&mut self, function: &Function, compare: Value) -> Option<bool> {
        let block = function.block_of(compare);
        let mut relations = Facts::new();
        self.add_relations(function, (compare, true), Type::I64, true, &mut relations);
        let facts = self.facts(function, block, Type::I64);
        relations.iter().find_map(|&relation| {
            [(relation, true), (relation.inverse(), false)]
                .into_iter()
                .find(|&(claim, _)| self.proves_inductively(function, claim, &facts, MAX_INDUCTIONS))
                .map(|(_, outcome)| outcome)
        })
    }

    /// Adds the ways to say that `compare` is `holds`: in its own type, and extended if `ty` is wider.
    fn add_relations(
        &mut self,
        function: &Function,
        (compare, holds): (Value, bool),
        ty: Type,
        is_asked: bool,
        relations: &mut Facts,
    ) {
        let node = function.node(compare);
        if node.opcode != Opcode::ICmp || !Self::describes(function.ty(node.operands()[0])) {
            return;
        }
        let own = function.ty(node.operands()[0]);
        if own == Type::PTR && !is_asked && function.opcode(node.operands()[1]).is_constant() {
            return;
        }
        let predicate = if holds { node.int_predicate() } else { node.int_predicate().inverse() };
        let [left, right] = [0, 1].map(|index| {
            let expr = self.of(function, node.operands()[index]);
            self.integer(expr)
        });
        relations.push(Relation { predicate, left, right });
        // Sign extension keeps every order, and zero extension the unsigned one.
        for signed in [true, false] {
            if own.bits() < 64 && ty.bits() == 64 && (signed || !predicate.is_signed()) {
                let [left, right] = [0, 1].map(|index| self.of_extended(function, node.operands()[index], signed));
                relations.push(Relation { predicate, left, right });
            }
        }
    }

    /// What the nearest branches above `block` say, for questions about integers of type `ty`.
    pub(super) fn facts(&mut self, function: &Function, block: Block, ty: Type) -> Facts {
        let mut conditions = SmallVec::<[(Value, bool); 12]>::new();
        let start = Some(block).filter(|&block| self.nest.knows(block) && self.depth < MAX_DEPTH / 2);
        for below in std::iter::successors(start, |&block| self.nest.dominators.parent(block)).take(MAX_DOMINATORS) {
            if let &[edge] = function.predecessors(below)
                && let branch = function.terminator(edge.block)
                && function.opcode(branch) == Opcode::Branch
                && conditions.len() < MAX_CONDITIONS
            {
                let each = &mut |compare, holds| conditions.push((compare, holds));
                split_condition(function, function.operand(branch, 0), edge.index == 0, 2, each);
            }
        }
        // Deep in a question, finding facts must not ask for more of them.
        self.depth += MAX_DEPTH / 4;
        let mut facts = Facts::new();
        for &(compare, holds) in &conditions {
            self.add_relations(function, (compare, holds), ty, false, &mut facts);
        }
        self.depth -= MAX_DEPTH / 4;
        facts
    }

    pub(super) fn bounds_under(
        &mut self,
        function: &Function,
        expr: Expr,
        signed: bool,
        facts: &[Relation],
    ) -> (i128, i128) {
        bounds(self.region(function, expr, facts), expr.ty.bits(), signed)
    }

    fn region(&mut self, function: &Function, expr: Expr, facts: &[Relation]) -> Region {
        let width = expr.ty.bits();
        if let Some(bits) = expr.as_bits() {
            return Region::between(bits, bits, width);
        }
        let mut region = self.region_of_form(function, expr.core, facts);
        // An inequality cuts only at the end of a region, so it goes last.
        let is_relevant = |fact: &&Relation| fact.left.core == expr.core || fact.right.core == expr.core;
        for is_late in [false, true] {
            for fact in facts.iter().filter(is_relevant).filter(|fact| (fact.predicate == IntPredicate::Ne) == is_late)
            {
                let fact = if fact.left.core == expr.core { *fact } else { fact.swapped() };
                let allowed = Region::allowed(fact.predicate, self.region(function, fact.right, &[]));
                region = region.narrowed(allowed.shifted(fact.left.offset.wrapping_neg()));
            }
        }
        region.shifted(expr.offset)
    }

    fn region_of_form(&mut self, function: &Function, core: Core, facts: &[Relation]) -> Region {
        let width = self.cores[core].ty.bits();
        let exact = match self.cores[core].form {
            Form::Value(value) => {
                let known = || {
                    let known = KnownBits::of(function, function.resolve(value));
                    Region::between(known.ones, known.max(width), width)
                };
                return *self.cores[core].region.get_or_insert_with(known);
            }
            Form::Global(_) | Form::Triangle(_) | Form::Unary(Opcode::PtrToInt | Opcode::Freeze, _) => {
                return Region::all(width);
            }
            Form::Iteration(of) => (0, self.max_backedges(function, of).into()),
            Form::Sum(terms) => terms.range().fold((0, 0), |(least, greatest), at| {
                let (atom, coefficient) = self.listed[at];
                let coefficient = sign_extend(coefficient, width).into();
                let own =
                    times(tightest(self.region(function, self.whole(atom), facts), width), (coefficient, coefficient));
                (least + own.0, greatest + own.1)
            }),
            Form::Product(factors) => factors.range().fold((1, 1), |product, at| {
                times(product, tightest(self.region(function, self.whole(self.listed[at].0), facts), width))
            }),
            Form::Unary(Opcode::Ctlz | Opcode::Ctpop, _) => (0, width.into()),
            Form::Unary(Opcode::Trunc, operand) => tightest(self.region(function, operand, facts), operand.ty.bits()),
            Form::Unary(opcode, operand) => self.bounds_under(function, operand, opcode == Opcode::SExt, facts),
            Form::Binary(opcode, left, right) => {
                let signed = matches!(opcode, Opcode::SMin | Opcode::SMax);
                let [left, right] = [left, right].map(|side| self.bounds_under(function, side, signed, facts));
                match opcode {
                    Opcode::UDiv => (left.0 / right.1.max(1), left.1 / right.0.max(1)),
                    Opcode::UMin | Opcode::SMin => (left.0.min(right.0), left.1.min(right.1)),
                    _ => (left.0.max(right.0), left.1.max(right.1)),
                }
            }
        };
        wrapped(exact, width)
    }

    /// The extension of an integer to 64 bits, taken into its terms where they cannot wrap in `block`.
    pub fn extend(&mut self, function: &Function, expr: Expr, signed: bool, block: Block) -> Expr {
        let is_plain = |form: &Form| !matches!(form, Form::Sum(_) | Form::Iteration(_));
        if expr.ty.bits() == 64 || expr.core == Core::NONE || self.form(expr).is_some_and(is_plain) {
            return self.extend_opaquely(expr, signed);
        }
        if let Some(wide) = self.extend_terms(function, expr, signed, &[]) {
            return wide;
        }
        let facts = self.facts(function, block, expr.ty);
        self.extend_under(function, expr, signed, &facts)
    }

    pub(super) fn extend_under(&mut self, function: &Function, expr: Expr, signed: bool, facts: &[Relation]) -> Expr {
        if expr.ty.bits() == 64 {
            return expr;
        }
        if let Some(wide) = self.extend_terms(function, expr, signed, facts) {
            return wide;
        }
        if let Some((of, affine, step)) = self.innermost_recurrence(expr)
            && self.extremes(function, affine.start, step, of, signed, facts).next().is_some()
        {
            let start = self.extend_under(function, affine.start, signed, facts);
            return self.recurrence(Affine { start, step: Expr::int(Type::I64, step) }, of);
        }
        self.extend_opaquely(expr, signed)
    }

    fn extend_terms(&mut self, function: &Function, expr: Expr, signed: bool, facts: &[Relation]) -> Option<Expr> {
        let width = expr.ty.bits();
        let (mut wide, mut least, mut greatest) = (Expr::int(Type::I64, 0), 0, 0);
        for at in self.terms(expr) {
            let (atom, coefficient) = self.listed[at];
            let (own, own_bounds) = match self.cores[atom].form {
                Form::Iteration(of) => (self.iteration(of, Type::I64), (0, self.max_backedges(function, of).into())),
                _ => {
                    let atom = self.whole(atom);
                    (self.extend_opaquely(atom, signed), self.bounds_under(function, atom, signed, facts))
                }
            };
            // A lone atom has the coefficient 1, which one bit would read as -1.
            let coefficient = if coefficient == 1 { 1 } else { sign_extend(coefficient, width) };
            let scaled = times(own_bounds, (coefficient.into(), coefficient.into()));
            (wide, least, greatest) = (self.add_scaled(wide, own, coefficient), least + scaled.0, greatest + scaled.1);
        }
        // The constant term is known up to a multiple of 2^width: the one that fits is the one that is meant.
        let (lowest, highest) = limits(width, signed);
        let offset = (least + i128::from(expr.offset) - lowest).rem_euclid(1 << width) + lowest - least;
        (greatest + offset <= highest).then(|| wide.plus(offset as i64))
    }

    /// `expr` as a recurrence with a constant step, of the deepest loop that it changes in.
    pub(super) fn innermost_recurrence(&mut self, expr: Expr) -> Option<(Loop, Affine, i64)> {
        let (home, loops) = (self.home(expr), &self.nest.loops);
        let of = self.nest.knows(home).then(|| loops.innermost(home))?.filter(|&of| loops.header(of) == home)?;
        let affine = self.affine(expr, of)?;
        Some((of, affine, affine.step.as_signed().filter(|&step| step != 0)?))
    }

    /// Numbers that a recurrence does not pass, and could reach from its start without wrapping.
    fn extremes(
        &mut self,
        function: &Function,
        start: Expr,
        step: i64,
        of: Loop,
        signed: bool,
        facts: &[Relation],
    ) -> smallvec::IntoIter<[Expr; 2]> {
        let mut extremes = SmallVec::new();
        for (count, most) in self.count_limits(function, of) {
            let distance = match self.form(count) {
                Some(&Form::Binary(Opcode::UDiv, dividend, divisor))
                    if divisor.as_bits() == Some(step.unsigned_abs()) && start.ty.bits() == 64 =>
                {
                    dividend
                }
                _ if most.checked_mul(step.unsigned_abs()).is_some_and(|total| total <= mask(start.ty.bits())) => {
                    let total = self.scale(count, step.wrapping_abs());
                    self.truncate(total, start.ty)
                }
                _ => continue,
            };
            let end = self.add_scaled(start, distance, step.signum());
            let [low, high] = if step > 0 { [start, end] } else { [end, start] };
            if self.proves_under(function, Relation::at_most(low, high, signed), facts) {
                extremes.push(end);
            }
        }
        extremes.into_iter()
    }

    /// Proves a compare with a recurrence on one side from its first and last iterations.
    fn proves_inductively(&mut self, function: &Function, claim: Relation, facts: &[Relation], levels: u32) -> bool {
        if self.proves_under(function, claim, facts) {
            return true;
        }
        let is_right_deeper = self.block_depth(self.home(claim.right)) > self.block_depth(self.home(claim.left));
        let claim = if is_right_deeper { claim.swapped() } else { claim };
        let Some((of, affine, step)) = self.innermost_recurrence(claim.left) else { return false };
        if levels == 0 || claim.predicate == IntPredicate::Eq || !self.is_invariant(claim.right, of) {
            return false;
        }
        if claim.predicate == IntPredicate::Ne {
            let orders = [IntPredicate::Ult, IntPredicate::Ugt];
            return orders
                .into_iter()
                .any(|predicate| self.proves_inductively(function, Relation { predicate, ..claim }, facts, levels));
        }
        let is_below = matches!(claim.predicate.unsigned(), IntPredicate::Ult | IntPredicate::Ule);
        self.extremes(function, affine.start, step, of, claim.predicate.is_signed(), facts).any(|end| {
            let left = if is_below == (step > 0) { end } else { affine.start };
            self.proves_inductively(function, Relation { left, ..claim }, facts, levels - 1)
        })
    }

    pub(super) fn proves_under(&mut self, function: &Function, claim: Relation, facts: &[Relation]) -> bool {
        let Relation { predicate, left, right } = claim.ascending();
        if let Some(distance) = left.distance_to(right).filter(|_| predicate.is_equality()) {
            return (distance == 0) == (predicate == IntPredicate::Eq);
        }
        let regions = [left, right].map(|side| self.region(function, side, facts));
        if let Some(outcome) = regions[0].decides(predicate, regions[1]) {
            return outcome;
        }
        if predicate.is_equality() {
            return facts.iter().any(|&fact| fact == claim || fact == claim.swapped());
        }
        let mut orders = Facts::new();
        orders.push(Relation::at_most(left, left, predicate.is_signed()));
        self.add_own_orders(left, &mut orders);
        self.add_own_orders(right, &mut orders);
        let claim = Relation { predicate, left, right };
        facts.iter().map(|fact| fact.ascending()).chain(orders).any(|order| self.follows(function, claim, order, facts))
    }

    /// Adds what the form of `expr` says of its size.
    fn add_own_orders(&self, expr: Expr, orders: &mut Facts) {
        let whole = expr.without_offset();
        let [(atom, coefficient)] = self.listed[self.terms(whole)] else { return };
        let Form::Binary(opcode, left, right) = self.cores[atom].form else { return };
        let signed = matches!(opcode, Opcode::SMin | Opcode::SMax);
        match opcode {
            Opcode::UDiv if coefficient <= right.as_bits().unwrap_or(1) => {
                orders.push(Relation::at_most(whole, left, false))
            }
            Opcode::UMin | Opcode::SMin if coefficient == 1 => {
                orders.extend([left, right].map(|side| Relation::at_most(whole, side, signed)))
            }
            Opcode::UMax | Opcode::SMax if coefficient == 1 => {
                orders.extend([left, right].map(|side| Relation::at_most(side, whole, signed)))
            }
            _ => {}
        }
    }

    /// Whether an ascending `claim` is the ascending `order` with constants added to its sides, harmlessly.
    fn follows(&mut self, function: &Function, claim: Relation, order: Relation, facts: &[Relation]) -> bool {
        let (Some(raised), Some(allowed)) = (order.left.distance_to(claim.left), order.right.distance_to(claim.right))
        else {
            return false;
        };
        let strictness = |relation: Relation| i128::from(relation.predicate.unsigned() == IntPredicate::Ult);
        let (raised, allowed) = (i128::from(raised), i128::from(allowed));
        if order.predicate == IntPredicate::Ne || raised - allowed > strictness(order) - strictness(claim) {
            return false;
        }
        let signed = claim.predicate.is_signed();
        let [low, high] = [order.left, order.right].map(|side| self.bounds_under(function, side, signed, facts));
        let (lowest, highest) = limits(claim.left.ty.bits(), signed);
        // The two orders agree on the numbers below the sign bit.
        let is_same_order = order.predicate == IntPredicate::Eq
            || order.predicate.is_signed() == signed
            || if signed { high.0 >= 0 } else { low.1 <= highest / 2 };
        is_same_order
            && low.0 + raised >= lowest
            && high.1 + allowed <= highest
            && low.1.min(high.1 - strictness(order)) + raised <= highest
            && high.0.max(low.0 + strictness(order)) + allowed >= lowest
    }
}
