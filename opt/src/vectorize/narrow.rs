//! Computes each integer in the narrowest lanes that will do.
//!
//! ```text
//! trunc ((zext a + zext b) >> 1)      in lanes of 16 bits, though C says 32
//! ```
//!
//! A term can be narrow because its users need only its low bits, or because its range is small. The invariant: a narrow
//! term is right in as many low bits as are needed, and if more are needed than it has, it extends to the old one.
//!
//! Casts cost shuffles, so a term is not made narrower than both its operands and its users.

use Opcode::*;
use hardie_ir::{IdVec, Idiom, IntPredicate, Opcode, Type};
use smallvec::smallvec;

use super::graph::{Form, Graph, Term, Terms};
use super::range::Range;

/// How one term is computed.
#[derive(Clone, Copy, Default)]
struct Choice {
    /// How many low bits its users need.
    needed: u32,
    /// The width of the widest place that it ends up in.
    wanted: u32,
    /// The width at which its operands arrive.
    offered: u32,
    /// Of its lanes, or for a compare of those that it compares. It is 0 for a term that stays as it is.
    width: u32,
}

struct Narrower<'a> {
    graph: &'a mut Graph,
    choices: IdVec<Term, Choice>,
    new: IdVec<Term, Term>,
}

fn lane_for(bits: u32) -> u32 {
    bits.next_power_of_two().max(8)
}

impl Graph {
    /// Rewrites all that `roots` reach. They keep their types. Operands count as at least `least_bits` wide.
    pub fn narrow(&mut self, roots: &mut [&mut Term], least_bits: u32) {
        let live = self.live(roots.iter().map(|root| **root));
        let mut narrower =
            Narrower { choices: self.table(Choice::default()), new: self.table(Term::NONE), graph: self };
        for root in roots.iter() {
            let bits = narrower.graph.bits(**root);
            narrower.demand(**root, bits, bits);
        }
        live.iter().rev().for_each(|&term| narrower.choose(term));
        live.iter().for_each(|&term| narrower.offer(term, least_bits));
        live.iter().rev().for_each(|&term| narrower.choose(term));
        live.iter().for_each(|&term| narrower.rebuild(term));
        roots.iter_mut().for_each(|root| **root = narrower.resized(**root, narrower.graph.bits(**root)));
    }

    /// Whether `term` is an integer cast, which narrowing looks through.
    fn is_resizing(&self, term: Term) -> bool {
        matches!(self.opcode(term), Some(Trunc | ZExt | SExt)) && self.bits(term) > 1
    }

    /// The most bits that any operand needs as a signed or an unsigned number.
    fn operand_size(&self, term: Term, signed: bool) -> u32 {
        self[term].operands.iter().map(|&operand| self.size(operand, signed)).fold(1, u32::max)
    }

    /// A right shift of what is not negative is a logical one.
    fn shift_kind(&self, term: Term) -> Opcode {
        let is_positive = self.numbers(self[term].operands[0], true).low >= 0;
        if is_positive || self.opcode(term) == Some(LShr) { LShr } else { AShr }
    }

    /// The record's size in bits, if `term` loads a small field that is best cut from wider lanes.
    fn packed_bits(&self, term: Term) -> Option<u32> {
        let Form::Load(stream, offsets) = &self[term].form else { return None };
        let unit = (1 << (8 * self.record_sizes[*stream]).trailing_zeros().min(5)).min(8 * self.record_sizes[*stream]);
        (offsets.len() == 1 && self[term].ty.is_int() && unit > self.bits(term)).then_some(unit)
    }
}

impl Narrower<'_> {
    fn demand(&mut self, term: Term, needed: u32, wanted: u32) {
        let choice = &mut self.choices[term];
        choice.needed = choice.needed.max(needed.clamp(1, self.graph.bits(term)));
        choice.wanted = choice.wanted.max(wanted);
    }

    /// The fewest bits in which `term` can be computed, and how many more or fewer its operands must give than it does.
    /// Without the latter, they must give all.
    fn least_width(&self, term: Term) -> Option<(u32, Option<i32>)> {
        let (graph, needed) = (&*self.graph, self.choices[term].needed);
        let (operands, bits) = (&graph[term].operands, graph.bits(term));
        let low_bits = needed.min(graph.size(term, false)).min(graph.size(term, true));
        let count = operands.get(1).and_then(|&count| graph.as_bits(count)).filter(|&count| count < bits.into());
        let count = count.map(|count| count as u32);
        let subject = operands.last().copied().unwrap_or(term);
        (graph[subject].ty.element().is_int() && graph.bits(subject) > 8).then_some(())?;
        let size = |signed| graph.operand_size(term, signed);
        Some(match graph[term].form {
            Form::Counter(_) | Form::Record | Form::Blend(_) => (low_bits, Some(0)),
            Form::Apply(node) => match node.opcode {
                Add | Sub | And | Or | Xor | Select | Freeze => (low_bits, Some(0)),
                Mul => (low_bits.max(16), Some(0)),
                Shl => (low_bits.max(count? + 1), Some(-(count? as i32))),
                LShr | AShr => {
                    let whole = graph.size(operands[0], graph.shift_kind(term) == AShr);
                    (whole.min(needed + count?).max(count? + 1), Some(count? as i32))
                }
                ICmp => (size(true).min(size(false)).min(self.wrapping_test_width(term).unwrap_or(64)), None),
                UMin | UMax | SMin | SMax => (size(true).min(size(false)), None),
                Abs => (size(true), None),
                UDiv | URem => (size(false).max(16), None),
                SDiv | SRem => (size(true).max(16), None),
                SiToFp => (size(true).max(32).min(graph.bits(subject)), None),
                UiToFp if size(false) < graph.bits(subject) => (size(true).max(32).min(graph.bits(subject)), None),
                _ => return None,
            },
            _ => return None,
        })
    }

    /// In an unsigned test against a constant, negative numbers may wrap as long as they stay above it.
    fn wrapping_test_width(&self, compare: Term) -> Option<u32> {
        let ([subject, limit], graph) = (self.graph.split(compare, ICmp)?, &*self.graph);
        let limit = graph
            .as_bits(limit)
            .filter(|_| !graph.node(compare).is_some_and(|node| node.int_predicate().is_signed()))?;
        let numbers = graph.numbers(subject, true);
        [8, 16, 32]
            .into_iter()
            .find(|&bits| numbers.high < 1 << bits && numbers.low.min(0) + (1 << bits) > limit.into())
    }

    fn choose(&mut self, term: Term) {
        let (Choice { needed, wanted, offered, .. }, operands) =
            (self.choices[term], self.graph[term].operands.clone());
        if self.graph.is_resizing(term) {
            return self.demand(operands[0], needed, wanted);
        }
        let Some((least, extra)) = self.least_width(term) else {
            return operands.iter().for_each(|&operand| self.demand(operand, 64, self.graph.bits(operand)));
        };
        let (opcode, bits) = (self.graph.opcode(term), self.graph.bits(operands.last().copied().unwrap_or(term)));
        let wanted = if opcode == Some(ICmp) { bits } else { wanted };
        let width = lane_for(least).max(offered.min(wanted)).min(bits);
        self.choices[term].width = width;
        let mut passed = extra.map_or(width, |extra| needed.min(width).saturating_add_signed(extra).min(width));
        if let (Some(And), Some(kept)) = (opcode, operands.get(1).and_then(|&kept| self.graph.as_bits(kept))) {
            passed = passed.min(64 - kept.leading_zeros());
        }
        operands.iter().for_each(|&operand| self.demand(operand, passed, wanted.max(width)));
    }

    /// Notes how wide the operands of `term` are anyway.
    fn offer(&mut self, term: Term, least_bits: u32) {
        let graph = &*self.graph;
        let width = |operand: Term| match self.choices[operand] {
            Choice { offered, .. } if graph.is_resizing(operand) => offered,
            Choice { width: 0, .. } => {
                graph.packed_bits(operand).filter(|_| graph.is_resizing(term)).unwrap_or(graph.bits(operand))
            }
            Choice { width, offered, wanted, .. } => width.max(offered.min(wanted)),
        };
        let data = graph[term].operands.iter().filter(|&&operand| graph[operand].varies && graph.bits(operand) > 1);
        self.choices[term].offered = data.map(|&operand| width(operand)).min().unwrap_or(64).max(least_bits);
    }

    /// The new term for `old`, in lanes of `bits` bits, which is no more than it had.
    fn resized(&mut self, old: Term, bits: u32) -> Term {
        if !self.graph.is_resizing(old) {
            let new = self.new[old];
            let is_unsigned = self.graph.size(old, false) <= self.graph.bits(new);
            return self.graph.resize(new, bits, if is_unsigned { ZExt } else { SExt });
        }
        let source = self.graph[old].operands[0];
        let (from, extension) = (self.graph.bits(source), self.graph.opcode(old).expect("it is a cast"));
        let inner = self.resized(source, bits.min(from));
        let (Some(record), Form::Load(stream, offsets)) = (self.graph.packed_bits(inner), &self.graph[inner].form)
        else {
            return self.graph.resize(inner, bits, extension);
        };
        if bits <= from {
            return inner;
        }
        // Shifts and masks of wider lanes do the work of both the shuffle and the extension.
        let (unit, offset) = (record.min(bits), offsets[0]);
        let within = offset % (unit as i32 / 8);
        let whole = self.graph.push(Form::Load(*stream, smallvec![offset - within]), &[], Type::int(unit));
        let field = self.graph.field(whole, 8 * within as u32, from, extension);
        self.graph.resize(field, bits, extension)
    }

    fn rebuild(&mut self, old: Term) {
        let (data, Choice { needed, width, .. }) = (self.graph[old].clone(), self.choices[old]);
        if self.graph.is_resizing(old) {
            return;
        }
        self.graph.location = data.location;
        let operand = |&operand: &Term| {
            let bits = self.graph.bits(operand);
            self.resized(operand, if width == 0 { bits } else { bits.min(width) })
        };
        let operands: Terms = data.operands.iter().map(operand).collect();
        let is_narrowed = width != 0 && data.ty.element().is_int() && self.graph.bits(old) > 1;
        let ty = if is_narrowed { data.ty.with_element(Type::int(width)) } else { data.ty };
        let new = match self.graph.node(old).filter(|_| width != 0) {
            Some(node) if node.opcode == ICmp => {
                let predicate = self.predicate(old, node.int_predicate(), &operands);
                self.graph.compare(predicate, operands[0], operands[1])
            }
            Some(node)
                if node.opcode == Mul
                    && let Some(product) = self.short_product(&operands) =>
            {
                product
            }
            Some(node)
                if node.opcode == And
                    && self.graph.as_bits(operands[1]).is_some_and(|kept| kept.trailing_ones() >= needed) =>
            {
                operands[0]
            }
            Some(mut node) => {
                node.opcode = self.opcode(old, node.opcode, width);
                self.graph.fold(Form::Apply(node), &operands, ty)
            }
            None => self.graph.fold(data.form, &operands, ty),
        };
        let new = self.graph.conditional_addition(new).unwrap_or(new);
        if data.ty.element().is_int() && needed >= self.graph.bits(new) {
            self.graph.refine(new, data.range);
        }
        self.new[old] = new;
    }

    fn predicate(&self, old: Term, predicate: IntPredicate, operands: &[Term]) -> IntPredicate {
        let (graph, width) = (&*self.graph, self.choices[old].width);
        if !predicate.is_equality() && operands.iter().all(|&operand| graph.size(operand, false) < width) {
            return IntPredicate::ALL[predicate.unsigned() as usize + 4];
        }
        if graph.operand_size(old, true) > width { predicate.unsigned() } else { predicate }
    }

    fn opcode(&self, old: Term, opcode: Opcode, width: u32) -> Opcode {
        let size = |signed| self.graph.operand_size(old, signed);
        match opcode {
            AShr => self.graph.shift_kind(old),
            UiToFp => SiToFp,
            SDiv if size(false) < width => UDiv,
            SRem if size(false) < width => URem,
            UMin | UMax | SMin | SMax => {
                let is_unsigned = match size(false) < width {
                    true => self.graph.unit.prefers_unsigned_extremes(width),
                    false => size(true) > width || matches!(opcode, UMin | UMax),
                };
                [[SMax, SMin], [UMax, UMin]][usize::from(is_unsigned)][usize::from(matches!(opcode, UMin | SMin))]
            }
            _ => opcode,
        }
    }

    fn short_product(&mut self, factors: &[Term]) -> Option<Term> {
        let graph = &mut *self.graph;
        let is_short = |&factor: &Term| graph.bits(factor) == 32 && graph.size(factor, true) <= 16;
        (factors.iter().all(is_short) && factors.iter().any(|&factor| graph[factor].varies)).then_some(())?;
        let sides = [graph[factors[0]].range, graph[factors[1]].range];
        let mut halves = [factors[0], factors[1]].map(|factor| match graph.extended(factor) {
            None if graph[factor].varies => factor,
            _ => {
                let half = graph.resize(factor, 16, ZExt);
                graph.resize(half, 32, ZExt)
            }
        });
        halves.sort_by_key(|&half| graph.size(half, false) <= 16);
        halves[1] = graph.apply_int(And, halves[1], 0xffff);
        let product = graph.push(Form::Idiom(Idiom::ShortProduct), &halves, graph[halves[0]].ty);
        graph.refine(product, Range::of_binary(Mul, sides, 32)?);
        Some(product)
    }
}
