//! How often a loop goes round.
//!
//! A count is an `i64`, and is the number of the iteration in which the loop is left: one less than the number of times
//! that its header runs. It speaks of a loop that has been entered, and may use the branches above the header.

use hardie_ir::{Function, IntPredicate, Loop, Opcode, Predecessor, Type, Value, mask};
use smallvec::{SmallVec, smallvec};

use super::range::{Facts, split_condition};
use super::values::MAX_DEPTH;
use super::{Affine, Evolution, Expr, Form, Outline, Relation};
use crate::fold::integer::inverse;

/// How many exits of a loop, and how many cases of a switch, are looked at.
const MAX_EXITS: usize = 12;
const MAX_CASES: usize = 4;

pub(super) enum Progress {
    Unasked,
    Busy,
    Known(Box<Counts>),
}

#[derive(Default)]
pub(super) struct Counts {
    /// For each of the outline's exits, the first iteration that would take it.
    exits: SmallVec<[Option<Expr>; 2]>,
    /// Counts that the loop does not exceed, each with its greatest number.
    limits: SmallVec<[(Expr, u64); 2]>,
}

/// The search for the counts of one loop.
struct Search<'s> {
    outline: &'s Outline,
    facts: Facts,
    /// Whether the test at hand is the only way for the loop to end.
    is_sole: bool,
    /// Where assumptions go, if any may be made.
    assumptions: Option<&'s mut Vec<Relation>>,
}

impl Evolution<'_> {
    /// How often the loop goes round before it takes one of its exits. A call in it may still end it sooner.
    pub fn backedges(&mut self, function: &Function, of: Loop) -> Option<Expr> {
        let exits = self.counts(function, of)?.exits.clone();
        self.earliest(exits)
    }

    /// The first iteration that would take the exit at `position` in the loop's outline, if no other were taken before.
    /// It may be poison if that exit's test is never reached.
    pub fn exit_count(&mut self, function: &Function, of: Loop, position: usize) -> Option<Expr> {
        *self.counts(function, of)?.exits.get(position)?
    }

    /// A number of rounds that the loop does not exceed.
    pub fn max_backedges(&mut self, function: &Function, of: Loop) -> u64 {
        let limits = self.counts(function, of).map_or(&[][..], |counts| &counts.limits);
        limits.iter().map(|&(_, most)| most).min().unwrap_or(u64::MAX)
    }

    /// Like [`Self::backedges`], but true only if what it adds to `assumptions` holds: that a narrow or unsigned counter
    /// does not wrap, that a step is positive or that it divides the distance.
    pub fn backedges_assuming(
        &mut self,
        function: &Function,
        of: Loop,
        assumptions: &mut Vec<Relation>,
    ) -> Option<Expr> {
        self.backedges(function, of).or_else(|| {
            let exits = self.search(function, self.nest.outline(of)?, Some(assumptions)).exits;
            self.earliest(exits)
        })
    }

    /// Like [`Self::affine`], but it also takes extensions into narrow recurrences. The result is true up to iteration
    /// `backedges` if what it adds to `assumptions` holds.
    pub fn affine_assuming(
        &mut self,
        expr: Expr,
        of: Loop,
        backedges: Expr,
        assumptions: &mut Vec<Relation>,
    ) -> Option<Affine> {
        let (affine, narrow) = self.unwrapped(expr, of)?;
        narrow.into_iter().for_each(|(own, signed)| self.assume_no_wrap(own, signed, backedges, assumptions));
        Some(affine)
    }

    /// What must hold for an ordering `test` to be `holds` in all iterations up to and including the `i64` `last`.
    pub fn stays_until(
        &mut self,
        function: &Function,
        test: Value,
        holds: bool,
        of: Loop,
        last: Expr,
    ) -> Option<SmallVec<[Relation; 4]>> {
        let node = Some(function.node(test))
            .filter(|node| node.opcode == Opcode::ICmp && !node.int_predicate().is_equality())?;
        let [left, right] = [0, 1].map(|index| self.affine_of(function, node.operands()[index], of));
        let (left, right) = (left?, right?);
        let predicate = if holds { node.int_predicate() } else { node.int_predicate().inverse() };
        let first = Relation { predicate, left: self.integer(left.start), right: self.integer(right.start) };
        let (first, step) = match (left.step.as_bits(), right.step.as_bits()) {
            (_, Some(0)) => (first, left.step),
            (Some(0), _) => (first.swapped(), right.step),
            _ => return None,
        };
        let is_below = matches!(first.predicate.unsigned(), IntPredicate::Ult | IntPredicate::Ule);
        let is_strict = matches!(first.predicate.unsigned(), IntPredicate::Ult | IntPredicate::Ugt);
        let gap = self.subtract(first.right, first.left);
        let room = self.scale(gap, if is_below { 1 } else { -1 }).plus(-i64::from(is_strict));
        Some(match step.as_signed() {
            Some(0) => smallvec![first],
            Some(step) if is_below == (step > 0) => smallvec![first, self.fits(last, step, room)],
            Some(_) => smallvec![first, self.no_wrap(Affine { start: first.left, step }, predicate.is_signed(), last)],
            None if is_below && step.ty == Type::I64 => {
                // Two halves of a word multiply without overflow, which spares a division.
                let half = Expr::int(Type::I64, u32::MAX.into());
                let limits = [(last, half), (step, half), (self.multiply(last, step), room)];
                [first].into_iter().chain(limits.map(|(left, right)| Relation::at_most(left, right, false))).collect()
            }
            None => return None,
        })
    }

    /// That `count` steps cover at most the unsigned `room`.
    fn fits(&mut self, count: Expr, step: i64, room: Expr) -> Relation {
        let room = self.extend_opaquely(room, false);
        Relation::at_most(count, self.divide(room, Expr::int(Type::I64, step.wrapping_abs())), false)
    }

    /// That a recurrence with a constant step does not wrap up to iteration `last`.
    fn no_wrap(&mut self, moving: Affine, signed: bool, last: Expr) -> Relation {
        let above_least = moving.start.plus(i64::from(signed) << (moving.start.ty.bits() - 1));
        let room = if moving.step.offset() < 0 { above_least } else { self.scale(above_least, -1).plus(-1) };
        self.fits(last, moving.step.offset(), room)
    }

    /// `expr` as it would be if the narrow recurrences in it did not wrap, and those recurrences.
    fn unwrapped(&mut self, expr: Expr, of: Loop) -> Option<(Affine, Vec<(Affine, bool)>)> {
        let mut narrow = Vec::new();
        if let Some(affine) = self.affine(expr, of) {
            return Some((affine, narrow));
        }
        let wide = self.rewrite(expr, of, &mut |evolution, atom| {
            let &Form::Unary(opcode @ (Opcode::ZExt | Opcode::SExt), operand) = evolution.form(atom)? else {
                return None;
            };
            let (own, signed) = (evolution.affine(operand, of)?, opcode == Opcode::SExt);
            let step = Expr::int(Type::I64, own.step.as_signed()?);
            let start = evolution.extend_opaquely(own.start, signed);
            narrow.push((own, signed));
            let wide = evolution.recurrence(Affine { start, step }, of);
            Some(evolution.truncate(wide, atom.ty))
        })?;
        Some((self.affine(wide, of)?, narrow))
    }

    fn assume_no_wrap(&mut self, narrow: Affine, signed: bool, backedges: Expr, assumptions: &mut Vec<Relation>) {
        let assumption = self.no_wrap(narrow, signed, backedges);
        if !assumptions.contains(&assumption) {
            assumptions.push(assumption);
        }
    }

    pub(super) fn count_limits(&mut self, function: &Function, of: Loop) -> SmallVec<[(Expr, u64); 2]> {
        self.counts(function, of).map(|counts| counts.limits.clone()).unwrap_or_default()
    }

    /// The least of counts in the order of their tests. A later one may be poison where an earlier one is zero.
    fn earliest(&mut self, counts: impl IntoIterator<Item = Option<Expr>>) -> Option<Expr> {
        let mut counts = counts.into_iter();
        let first = counts.next()??;
        counts.try_fold(first, |least, count| {
            let count = if count? == least { least } else { self.freeze(count?) };
            Some(self.extreme(Opcode::UMin, least, count))
        })
    }

    fn counts(&mut self, function: &Function, of: Loop) -> Option<&Counts> {
        if matches!(self.counts[of], Progress::Unasked) && self.depth < MAX_DEPTH / 2 {
            let outline = self.nest.outline(of)?;
            self.counts[of] = Progress::Busy;
            let mark = self.views.trail.len();
            self.depth += 2;
            self.counts[of] = Progress::Known(self.search(function, outline, None).into());
            self.depth -= 2;
            // What was learned of the loop's values meanwhile did without its count.
            for value in self.views.trail.split_off(mark) {
                if self.nest.defines(function, of, value) {
                    self.views.forget(value);
                }
            }
        }
        if let Progress::Known(counts) = &self.counts[of] { Some(counts) } else { None }
    }

    fn search(&mut self, function: &Function, outline: &Outline, assumptions: Option<&mut Vec<Relation>>) -> Counts {
        let is_sole = outline.exits.len() == 1 && outline.is_innermost && self.nest.runs_through(function, outline.of);
        let mut search = Search { outline, facts: Facts::new(), is_sole, assumptions };
        let mut counts = Counts::default();
        for (position, &exit) in outline.exits.iter().enumerate() {
            let is_tested = position < MAX_EXITS && self.nest.always_passes(outline, exit.block);
            let tests = if is_tested { self.count_exit(function, exit, &mut search) } else { SmallVec::new() };
            for &count in tests.iter().flatten() {
                counts.limits.push((count, self.bounds_under(function, count, false, &search.facts).1 as u64));
            }
            counts.exits.push(self.earliest(tests));
        }
        counts
    }

    /// A count for each test that leads along `exit`.
    fn count_exit(
        &mut self,
        function: &Function,
        exit: Predecessor,
        search: &mut Search,
    ) -> SmallVec<[Option<Expr>; 2]> {
        let terminator = function.terminator(exit.block);
        match function.opcode(terminator) {
            Opcode::Branch => {
                let mut tests = SmallVec::<[(Value, bool); 4]>::new();
                let each = &mut |test, stays| tests.push((test, stays));
                split_condition(function, function.operand(terminator, 0), exit.index != 0, 2, each);
                search.is_sole &= tests.len() == 1;
                tests.into_iter().map(|(test, stays)| self.count_test(function, test, stays, search)).collect()
            }
            Opcode::Switch => {
                let subject = self.of(function, function.operand(terminator, 0));
                let Some(Affine { start, step }) = self.affine(subject, search.outline.of) else {
                    return SmallVec::new();
                };
                let cases = function
                    .cases(terminator)
                    .iter()
                    .filter(|case| (case.successor == exit.index) != (exit.index == 0));
                let cases: SmallVec<[u64; 4]> = cases.map(|case| case.value).take(MAX_CASES + 1).collect();
                if cases.len() > MAX_CASES || (exit.index == 0 && cases.len() > 1) {
                    return SmallVec::new();
                }
                search.is_sole = false;
                let count = |case: u64| {
                    let gap = Affine { start: start.plus(case.wrapping_neg() as i64), step };
                    if exit.index == 0 {
                        self.count_while_zero(gap)
                    } else {
                        self.count_until_zero(function, gap, false, search)
                    }
                };
                cases.into_iter().map(count).collect()
            }
            _ => SmallVec::new(),
        }
    }

    /// The first iteration in which `test` is not `stays`.
    fn count_test(&mut self, function: &Function, test: Value, stays: bool, search: &mut Search) -> Option<Expr> {
        let (node, of) = (function.node(test), search.outline.of);
        if node.opcode != Opcode::ICmp || !Self::describes(function.ty(node.operands()[0])) {
            return None;
        }
        let predicate = if stays { node.int_predicate() } else { node.int_predicate().inverse() };
        let values = [node.operands()[0], node.operands()[1]];
        if let Some(count) = self.count_bits(function, search.outline, predicate, values) {
            return Some(count);
        }
        let plain = values.map(|value| {
            let expr = self.of(function, value);
            self.integer(expr)
        });
        let mut narrow = Vec::new();
        let mut sides = SmallVec::<[Affine; 2]>::new();
        for side in plain {
            let (affine, own) = if search.assumptions.is_some() {
                self.unwrapped(side, of)?
            } else {
                (self.affine(side, of)?, Vec::new())
            };
            narrow.extend(own);
            sides.push(affine);
        }
        if sides[0].step == sides[1].step {
            return None;
        }
        if search.facts.is_empty() {
            search.facts = self.facts(function, search.outline.preheader, Type::I64);
        }
        let count = self.count_compare(function, predicate, values, [sides[0], sides[1]], search)?;
        if let Some(assumptions) = &mut search.assumptions {
            narrow.into_iter().for_each(|(own, signed)| self.assume_no_wrap(own, signed, count, assumptions));
        }
        Some(count)
    }

    fn count_compare(
        &mut self,
        function: &Function,
        predicate: IntPredicate,
        values: [Value; 2],
        sides: [Affine; 2],
        search: &mut Search,
    ) -> Option<Expr> {
        let of = search.outline.of;
        let is_steady = |evolution: &mut Self, index: usize, signed: bool| {
            sides[index].step.as_bits() == Some(0) || evolution.never_wraps(function, values[index], of, signed)
        };
        if predicate.is_equality() {
            let gap = Affine {
                start: self.subtract(sides[0].start, sides[1].start),
                step: self.subtract(sides[0].step, sides[1].step),
            };
            let must_meet = search.is_sole
                && [true, false].into_iter().any(|signed| is_steady(self, 0, signed) && is_steady(self, 1, signed));
            return match predicate {
                IntPredicate::Eq => self.count_while_zero(gap),
                _ => self.count_until_zero(function, gap, must_meet, search),
            };
        }
        let signed = predicate.is_signed();
        // Narrow counters that extend to wide ones have room to spare.
        if sides[0].step.ty.bits() < 64 {
            let [left, right] = values.map(|value| {
                let wide = self.of_extended(function, value, signed);
                self.affine(wide, of)
            });
            let order = IntPredicate::ALL[predicate.unsigned() as usize + 4];
            if let (Some(left), Some(right)) = (left, right)
                && let Some(count) = self.count_order(function, order, [left, right], false, search)
            {
                return Some(count);
            }
        }
        let is_steady = is_steady(self, 0, signed) && is_steady(self, 1, signed);
        self.count_order(function, predicate, sides, is_steady, search)
    }

    fn count_while_zero(&mut self, gap: Affine) -> Option<Expr> {
        gap.step.as_bits().filter(|&step| step != 0)?;
        let start = self.extend_opaquely(gap.start, false);
        let differs = self.extreme(Opcode::UMin, start, Expr::int(Type::I64, 1));
        Some(self.scale(differs, -1).plus(1))
    }

    /// Solves `start + step·k = 0` modulo the width. With `must_meet`, there is a solution.
    fn count_until_zero(
        &mut self,
        function: &Function,
        gap: Affine,
        must_meet: bool,
        search: &mut Search,
    ) -> Option<Expr> {
        let (ty, step) = (gap.step.ty, gap.step.as_signed().filter(|&step| step != 0)?);
        let (twos, distance) = (step.trailing_zeros(), self.scale(gap.start, -step.signum()));
        let unit = Expr::int(ty, 1 << twos);
        if !must_meet && self.trailing_zeros(distance) < twos {
            let low = self.truncate(distance, Type::int(twos));
            self.require(
                function,
                Relation { predicate: IntPredicate::Eq, left: low, right: Expr::int(low.ty, 0) },
                search,
            )?;
        }
        let multiple = self.scale(distance, inverse(step.unsigned_abs() >> twos) as i64);
        let count = self.divide(multiple, unit);
        Some(self.extend_under(function, count, false, &search.facts))
    }

    /// Proves or assumes.
    fn require(&mut self, function: &Function, relation: Relation, search: &mut Search) -> Option<()> {
        if !self.proves_under(function, relation, &search.facts) {
            search.assumptions.as_mut()?.push(relation);
        }
        Some(())
    }

    /// The first iteration in which an ordering of two recurrences fails. With `is_steady`, neither wraps before.
    fn count_order(
        &mut self,
        function: &Function,
        predicate: IntPredicate,
        sides: [Affine; 2],
        is_steady: bool,
        search: &mut Search,
    ) -> Option<Expr> {
        use IntPredicate::*;
        let [low, high] = if matches!(predicate.unsigned(), Ult | Ule) { sides } else { [sides[1], sides[0]] };
        let (ty, signed) = (low.step.ty, predicate.is_signed());
        let greatest = Expr::int(ty, (mask(ty.bits()) >> u32::from(signed)) as i64);
        let (one, least) = (Expr::int(ty, 1), greatest.plus(1));
        let rises = low.step.as_bits() != Some(0);
        let speed = self.subtract(low.step, high.step);
        // One bit holds no positive speed.
        if ty.bits() == 1 || speed.as_signed().is_some_and(|speed| speed <= 0) {
            return None;
        }
        let both_move = rises && high.step.as_bits() != Some(0);
        if both_move {
            // Two sides that approach each other in small steps meet long before either could wrap.
            let is_small = |step: Expr| step.as_signed().is_some_and(|step| step.unsigned_abs() < 1 << (ty.bits() / 4));
            let has_room = |evolution: &mut Self, side: Affine| {
                let (lowest, highest) = evolution.bounds_under(function, side.start, true, &search.facts);
                ty.bits() == 64 && signed && lowest > -(1 << 40) && highest < 1 << 40
            };
            let approach = low.step.offset() > 0 && high.step.offset() < 0 && is_small(low.step) && is_small(high.step);
            if !approach || !(is_steady || (has_room(self, low) && has_room(self, high))) {
                return None;
            }
        }
        self.require(function, Relation::at_most(one, speed, true), search)?;
        let is_inclusive = matches!(predicate.unsigned(), Ule | Uge);
        // The side that moves passes the other by less than this.
        let overshoot = speed.plus(i64::from(is_inclusive) - 1);
        let mut has_room = overshoot.as_bits() == Some(0);
        if !has_room {
            let room = match rises {
                true => Relation::at_most(high.start, self.subtract(greatest, overshoot), signed),
                false => Relation::at_most(self.add(least, overshoot), low.start, signed),
            };
            has_room = self.proves_under(function, room, &search.facts)
                || self.is_far_from_ends(function, [low.start, high.start, speed], signed, &search.facts);
            // Flags promise nothing of an end that the loop never comes to.
            if !has_room && !(is_steady && speed.as_bits().is_some() && (search.is_sole || !is_inclusive)) {
                has_room = self.require(function, room, search).is_some();
                has_room.then_some(())?;
            }
        }
        let (from, to) = match (is_inclusive, rises) {
            (false, _) => (low.start, high.start),
            (true, true) if both_move && !has_room => return None,
            (true, true) => (low.start, high.start.plus(1)),
            (true, false) => (low.start.plus(-1), high.start),
        };
        let is_tight = has_room || (search.is_sole && !both_move && speed.offset.is_power_of_two());
        let count = self.count_steps(function, [from, to], speed, signed, is_tight.then_some(rises), &search.facts);
        Some(self.extend_under(function, count, false, &search.facts))
    }

    fn is_far_from_ends(&mut self, function: &Function, parts: [Expr; 3], signed: bool, facts: &[Relation]) -> bool {
        let is_far = |(least, greatest): (i128, i128)| least > -(1 << 60) && greatest < 1 << 60;
        signed
            && parts
                .into_iter()
                .all(|part| part.ty.bits() == 64 && is_far(self.bounds_under(function, part, true, facts)))
    }

    /// How many steps of `speed` cover the distance between two numbers; none if they are in the wrong order. If the
    /// last step does not wrap, `rises` says whether the lower number is the one that moves.
    fn count_steps(
        &mut self,
        function: &Function,
        [from, to]: [Expr; 2],
        speed: Expr,
        signed: bool,
        rises: Option<bool>,
        facts: &[Relation],
    ) -> Expr {
        // The guard of a rotated loop compares the counter as it was one step before.
        if let Some(rises) = rises {
            let [left, right] = if rises { [self.subtract(from, speed), to] } else { [from, self.add(to, speed)] };
            let predicate = if signed { IntPredicate::Slt } else { IntPredicate::Ult };
            if self.proves_under(function, Relation { predicate, left, right }, facts) {
                let distance = self.subtract(right, left).plus(-1);
                return self.divide(distance, speed);
            }
        }
        let end = match self.proves_under(function, Relation::at_most(from, to, signed), facts) {
            true => to,
            false => self.extreme(if signed { Opcode::SMax } else { Opcode::UMax }, from, to),
        };
        let distance = self.subtract(end, from);
        if speed.as_bits() == Some(1) {
            return distance;
        }
        let first = self.extreme(Opcode::UMin, distance, Expr::int(distance.ty, 1));
        let rest = self.subtract(distance, first);
        let others = self.divide(rest, speed);
        self.add(first, others)
    }
}
