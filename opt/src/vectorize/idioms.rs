//! Finds the operations that C can only spell in wide arithmetic: saturation, averages, distances and high products.
//!
//! Each becomes a narrow term between casts. [Narrowing](super::narrow) then removes the casts.

use Opcode::*;
use hardie_ir::{Idiom, IntPredicate, Opcode, Type};

use super::graph::{Form, Graph, Term, Terms};
use super::range::Range;

impl Graph {
    /// Rewrites all that `roots` reach.
    pub fn find_idioms(&mut self, roots: &mut [&mut Term]) {
        let mut new = self.table(Term::NONE);
        for old in self.live(roots.iter().map(|root| **root)) {
            let data = self[old].clone();
            self.location = data.location;
            let operands: Terms = data.operands.iter().map(|&operand| new[operand]).collect();
            let plain = self.fold(data.form, &operands, data.ty);
            new[old] = self.clamp_of_select(plain).unwrap_or(plain);
        }
        // A clamp is only known once both its bounds are, so the second walk starts from the results.
        let mut done = self.table(Term::NONE);
        roots.iter_mut().for_each(|root| **root = self.with_idioms(new[**root], &mut done));
    }

    fn with_idioms(&mut self, term: Term, done: &mut Vec<Term>) -> Term {
        if let Some(known) = done.get(term.0 as usize).and_then(|known| known.some()) {
            return known;
        }
        let data = self[term].clone();
        self.location = data.location;
        let idiom = (data.varies && data.ty.element().is_int()).then(|| self.idiom(term)).flatten();
        let result = match idiom {
            Some(idiom) => self.with_idioms(idiom, done),
            None => {
                let operands: Terms = data.operands.iter().map(|&operand| self.with_idioms(operand, done)).collect();
                self.location = data.location;
                self.fold(data.form, &operands, data.ty)
            }
        };
        if data.ty.element().is_int() {
            self.refine(result, data.range);
        }
        done.resize(done.len().max(term.0 as usize + 1), Term::NONE);
        done[term.0 as usize] = result;
        result
    }

    fn idiom(&mut self, term: Term) -> Option<Term> {
        match self.opcode(term)? {
            SMin | SMax | UMin => self.saturation(term),
            LShr | AShr => self.average(term).or_else(|| self.high_product(term)),
            Abs => self.distance(self.split(self[term].operands[0], Sub)?, term),
            Select => self.distance_by_select(term).or_else(|| self.conditional_addition(term)),
            Add => {
                let [left, right] = self.split(term, Add)?;
                let is_flag = |side: Term| self.split(side, ZExt).filter(|&[flag]| self.bits(flag) == 1);
                let ([flag], other) =
                    is_flag(right).map(|flag| (flag, left)).or(is_flag(left).map(|flag| (flag, right)))?;
                let ones = self.resize(flag, self.bits(term), SExt);
                Some(self.apply(Sub, &[other, ones]))
            }
            _ => None,
        }
    }

    /// `x > k ? k : y`, where `y` is `x` or a bound of it on the other side, and all but `x` may be truncated.
    fn clamp_of_select(&mut self, term: Term) -> Option<Term> {
        let [condition, yes, no] = self.split(term, Select)?;
        let ([subject, limit], predicate) = (self.split(condition, ICmp)?, self.node(condition)?.int_predicate());
        let (predicate, bound, other) = match self.as_bits(yes) {
            Some(_) => (predicate, yes, no),
            None => (predicate.inverse(), no, yes),
        };
        self.as_bits(limit).and(self.as_bits(bound)).filter(|_| self[subject].ty.element().is_int())?;
        let (signed, limit) = (predicate.is_signed(), self.numbers(limit, predicate.is_signed()).low);
        // Either of two neighbours may be the bound.
        let (is_upper, candidates) = match predicate.unsigned() {
            IntPredicate::Ugt => (true, [limit, limit + 1]),
            IntPredicate::Uge => (true, [limit - 1, limit]),
            IntPredicate::Ult => (false, [limit - 1, limit]),
            IntPredicate::Ule => (false, [limit, limit + 1]),
            _ => return None,
        };
        let (bits, all) = (self.bits(term), Range::all(self.bits(subject), signed));
        let is_bound = |&number: &i128| Range::exactly(number).read(bits, false) == self.numbers(bound, false);
        let bound = candidates.into_iter().filter(|&number| Range::exactly(number).is_within(all)).find(is_bound)?;
        let other = self.split(other, Trunc).map_or(other, |[wide]| wide);
        let [own, opposite] =
            [is_upper, !is_upper].map(|upper| [[UMax, UMin], [SMax, SMin]][usize::from(signed)][usize::from(upper)]);
        let inner = match (self.opcode(other), &self[other].operands[..]) {
            _ if other == subject => subject,
            (Some(opcode), &[inner, far]) if inner == subject && self.as_bits(far).is_some() => {
                // Where negative numbers have gone the other way, an unsigned minimum is a signed one.
                let is_opposite = opcode == opposite || (opcode == UMin && opposite == SMin && bound >= 0);
                let far = self.numbers(far, signed).low;
                (is_opposite && if is_upper { far <= bound } else { far >= bound }).then_some(())?;
                self.apply_int(opposite, subject, far)
            }
            _ => return None,
        };
        let clamped = self.apply_int(own, inner, bound);
        Some(self.resize(clamped, bits, ZExt))
    }

    /// What `term` limits from one side by a constant, as a signed number.
    fn limited(&self, term: Term) -> Option<Term> {
        let (opcode, &[inner, limit]) = (self.opcode(term)?, &self[term].operands[..]) else { return None };
        let is_positive = |side: Term| self.numbers(side, true).low >= 0;
        let is_signed = matches!(opcode, SMin | SMax) || (opcode == UMin && is_positive(inner) && is_positive(limit));
        (is_signed && self.as_bits(limit).is_some()).then_some(inner)
    }

    fn saturation(&mut self, term: Term) -> Option<Term> {
        let once = self.limited(term)?;
        let core = self.limited(once).unwrap_or(once);
        let (bits, given, clamped) = (self.bits(term), self.numbers(core, true), self.numbers(term, true));
        let is_exact = |&(narrow, signed): &(u32, bool)| {
            let all = Range::all(narrow, signed);
            narrow < bits && clamped == Range { low: given.low.max(all.low), high: given.high.min(all.high) }
        };
        let (narrow, signed) = [(8, false), (8, true), (16, true), (16, false)].into_iter().find(is_exact)?;
        let extension = if signed { SExt } else { ZExt };
        let sum = [(Add, [UAddSat, SAddSat]), (Sub, [USubSat, SSubSat])].into_iter().find_map(|(plain, saturating)| {
            let sides = self.split::<2>(core, plain)?;
            sides
                .iter()
                .all(|&side| self.size(side, signed) <= narrow)
                .then_some((saturating[usize::from(signed)], sides))
        });
        let result = match sum {
            Some((opcode, sides)) => {
                let sides = sides.map(|side| self.resize(side, narrow, extension));
                self.apply(opcode, &sides)
            }
            None => self.pack(core, narrow, signed)?,
        };
        Some(self.resize(result, bits, extension))
    }

    /// Clamps a signed number to `bits` bits.
    fn pack(&mut self, number: Term, bits: u32, signed: bool) -> Option<Term> {
        let idiom = if signed { Idiom::ClampSigned } else { Idiom::ClampUnsigned };
        (bits <= 16 && self.unit.has_idiom(idiom, 2 * bits)).then_some(())?;
        let wide = match self.size(number, true) <= 2 * bits {
            true => self.resize(number, 2 * bits, SExt),
            false => self.pack(number, 2 * bits, true)?,
        };
        Some(self.push(Form::Idiom(idiom), &[wide], self[wide].ty.with_element(Type::int(bits))))
    }

    /// `idiom` on the least lanes that hold `sides` as unsigned numbers, with the type of `like`.
    fn on_small_lanes(&mut self, idiom: Idiom, sides: [Term; 2], like: Term) -> Option<Term> {
        let bits = [8, 16].into_iter().find(|&bits| sides.iter().all(|&side| self.size(side, false) <= bits))?;
        (bits <= self.bits(like)).then_some(())?;
        let sides = sides.map(|side| self.resize(side, bits, ZExt));
        let result = self.push(Form::Idiom(idiom), &sides, self[sides[0]].ty);
        Some(self.resize(result, self.bits(like), ZExt))
    }

    fn average(&mut self, term: Term) -> Option<Term> {
        let &[sum, count] = &self[term].operands[..] else { return None };
        let [left, right] = self.split(sum, Add).filter(|_| self.as_bits(count) == Some(1))?;
        let nested = |inner, other| self.split(inner, Add).map(|[first, second]| [first, second, other]);
        let mut addends = nested(left, right).or_else(|| nested(right, left))?;
        addends.sort_by_key(|&addend| self.as_bits(addend) != Some(1));
        let is_roomy = addends.iter().all(|&addend| self.size(addend, false) + 2 <= self.bits(term));
        (is_roomy && self.as_bits(addends[0]) == Some(1)).then_some(())?;
        self.on_small_lanes(Idiom::Average, [addends[1], addends[2]], term)
    }

    fn distance(&mut self, sides: [Term; 2], like: Term) -> Option<Term> {
        sides.iter().all(|&side| self.size(side, false) < self.bits(like)).then_some(())?;
        self.on_small_lanes(Idiom::Distance, sides, like)
    }

    /// `a > b ? a - b : b - a`.
    fn distance_by_select(&mut self, term: Term) -> Option<Term> {
        let [condition, yes, no] = self.split(term, Select)?;
        let (compared, predicate) = (self.split::<2>(condition, ICmp)?, self.node(condition)?.int_predicate());
        let is_greater = matches!(predicate.unsigned(), IntPredicate::Ugt | IntPredicate::Uge);
        let [more, less] = if is_greater { compared } else { [compared[1], compared[0]] };
        (self[more].ty.element().is_int() && !predicate.is_equality()).then_some(())?;
        let extension = if predicate.is_signed() { SExt } else { ZExt };
        let [minuend, subtrahend] = [more, less].map(|side| self.resize(side, self.bits(term), extension));
        (self.split(yes, Sub)? == [minuend, subtrahend] && self.split(no, Sub)? == [subtrahend, minuend])
            .then_some(())?;
        let is_unsigned = !predicate.is_signed() || compared.iter().all(|&side| self.numbers(side, true).low >= 0);
        is_unsigned.then(|| self.on_small_lanes(Idiom::Distance, compared, term))?
    }

    fn high_product(&mut self, term: Term) -> Option<Term> {
        let (shift, &[product, count]) = (self.opcode(term)?, &self[term].operands[..]) else { return None };
        let (factors, count) = (self.split::<2>(product, Mul)?, self.as_bits(count)?);
        (self.bits(term) == 32 && (16..32).contains(&count)).then_some(())?;
        let signed =
            [true, false].into_iter().find(|&signed| factors.iter().all(|&side| self.size(side, signed) <= 16))?;
        let factors = factors.map(|factor| self.resize(factor, 16, ZExt));
        let high = self.apply(if signed { SMulHigh } else { UMulHigh }, &factors);
        let shifted = self.apply_int(shift, high, count - 16);
        Some(self.resize(shifted, 32, if shift == AShr { SExt } else { ZExt }))
    }

    /// A mask chooses between a number and zero in one step, and between two numbers in up to three.
    pub fn conditional_addition(&mut self, term: Term) -> Option<Term> {
        let [condition, yes, no] = self.split(term, Select).filter(|_| self.bits(term) > 1)?;
        let zero = self.int(self[term].ty, 0);
        let (opcode, base, arms) = [Add, Sub, Or, Xor].into_iter().find_map(|opcode| {
            let [own, other] = [yes, no].map(|arm| self.split::<2>(arm, opcode));
            match (own, other) {
                (Some([base, step]), _) if base == no => Some((opcode, base, [step, zero])),
                (_, Some([base, step])) if base == yes => Some((opcode, base, [zero, step])),
                (Some([base, first]), Some([same, second])) if base == same => Some((opcode, base, [first, second])),
                _ => None,
            }
        })?;
        let step = self.apply(Select, &[condition, arms[0], arms[1]]);
        Some(self.apply(opcode, &[base, step]))
    }
}
