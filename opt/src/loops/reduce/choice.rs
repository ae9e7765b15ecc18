//! The cheapest counters for a loop's uses, by a short local search among likely ones.

use hardie_ir::{Function, Opcode, Target, Type, mask};
use smallvec::SmallVec;

use super::uses::{Needs, Site, Use};
use super::{INDEXED, INSTRUCTION, REGISTER, SETUP, SPILL};
use crate::analysis::evolution::{Affine, Evolution, Expr};
use crate::analysis::nest::Outline;

const MAX_CANDIDATES: usize = 24;
const MAX_ROUNDS: usize = 12;
/// The cost of a use that no counter of a set serves.
const UNSERVED: u32 = 1 << 16;

/// How a use is computed.
#[derive(Clone, Copy)]
pub enum Formula {
    /// `base + factor·counter`, with the counter truncated to the use's width.
    Linear { counter: usize, base: Expr, factor: Expr },
    /// For a test: the exit is taken when the counter is `end`.
    Reaches { counter: usize, end: Expr },
    /// For a value after the loop.
    Known(Expr),
}

pub struct Choice {
    /// The candidates, of which the formulas name some.
    pub counters: Vec<Affine>,
    /// One for each use.
    pub formulas: Vec<Formula>,
}

/// One way to serve a use.
#[derive(Clone, Copy)]
struct Offer {
    formula: Formula,
    /// The candidate that it needs, as a bit.
    needs: u32,
    cost: u32,
    /// The invariants that it keeps in registers, as bits.
    registers: u128,
}

struct Chooser<'a, 'e> {
    function: &'a Function,
    target: &'a Target,
    evolution: &'a mut Evolution<'e>,
    outline: &'a Outline,
    needs: &'a Needs,
    candidates: Vec<Affine>,
    invariants: Vec<Expr>,
}

/// `None` unless the best counters beat the present ones.
pub fn choose(
    function: &Function,
    target: &Target,
    evolution: &mut Evolution,
    outline: &Outline,
    needs: &Needs,
) -> Option<Choice> {
    let mut chooser =
        Chooser { function, target, evolution, outline, needs, candidates: Vec::new(), invariants: Vec::new() };
    let tests = needs.uses.iter().filter_map(|each| chooser.present_test(each));
    let (cost, registers) = tests.fold((needs.cost, needs.registers), |sum, own| (sum.0 + own.0, sum.1 + own.1));
    let present = cost + chooser.register_cost(registers);
    // One counter and its test cannot be beaten by enough.
    if !needs.uses.is_empty() && present <= INSTRUCTION * 3 / 2 + 2 * REGISTER + INDEXED {
        return None;
    }
    chooser.find_candidates();
    let offers: Vec<SmallVec<[Offer; 4]>> = needs.uses.iter().map(|each| chooser.offers(each)).collect();
    let (set, best) = chooser.search(&offers);
    if best >= present.min(UNSERVED) {
        return None;
    }
    let formulas = offers.iter().map(|own| cheapest(own, set).map(|offer| offer.formula)).collect::<Option<_>>()?;
    Some(Choice { counters: chooser.candidates, formulas })
}

/// Offers are sorted by cost.
fn cheapest(offers: &[Offer], set: u32) -> Option<&Offer> {
    offers.iter().find(|offer| offer.needs & !set == 0)
}

impl Chooser<'_, '_> {
    fn register_cost(&self, registers: u32) -> u32 {
        registers * REGISTER + registers.saturating_sub(self.needs.spare_registers) * SPILL
    }

    /// What the compare of a test costs as it is, and whether its bound takes a register.
    fn present_test(&self, each: &Use) -> Option<(u32, u32)> {
        let Site::Test { exit, index, .. } = each.site else { return None };
        let compare = self.function.operand(self.function.terminator(exit.block), 0);
        let bound = self.function.operand(compare, 1 - index);
        let is_free = self.function.is_zero(bound) && exit.block == self.outline.latch;
        Some((if is_free { 0 } else { each.weight / 2 }, u32::from(!self.function.opcode(bound).is_constant())))
    }

    fn propose(&mut self, start: Expr, step: Expr) {
        if self.candidates.len() < MAX_CANDIDATES && !self.candidates.contains(&Affine { start, step }) {
            self.candidates.push(Affine { start, step });
        }
    }

    fn find_candidates(&mut self) {
        let (function, needs, of) = (self.function, self.needs, self.outline.of);
        for &phi in needs.members.iter().take_while(|&&member| function.opcode(member) == Opcode::Phi) {
            let narrow = self.evolution.affine_of(function, phi, of).expect("members are affine");
            let mut widened =
                [true, false].into_iter().filter(|_| narrow.step.ty() != Type::I64).filter_map(|signed| {
                    let wide = self.evolution.of_extended(function, phi, signed);
                    self.evolution.affine(wide, of)
                });
            let wide = widened.next();
            [Some(narrow), wide].into_iter().flatten().for_each(|own| self.propose(own.start, own.step));
        }
        let count = needs.uses.iter().find_map(|each| match each.site {
            Site::Test { exit, count, .. } if exit.block == self.outline.latch => count,
            _ => None,
        });
        let mut steps = SmallVec::<[Expr; 4]>::new();
        for each in needs.uses.iter().filter(|each| matches!(each.site, Site::Addresses(_))) {
            let step = each.affine.step;
            let finer = [2, 4, 8].into_iter().filter_map(|scale| {
                let own = step.as_signed().filter(|step| step % scale == 0 && self.target.is_scale(scale))? / scale;
                let shares = |other: &Use| other.affine.step.as_signed() == Some(own);
                needs.uses.iter().any(shares).then_some(Expr::int(Type::I64, own))
            });
            for step in finer.chain([step]) {
                if !steps.contains(&step) {
                    steps.push(step);
                }
            }
        }
        for &step in &steps {
            self.propose(Expr::int(Type::I64, 0), step);
        }
        for each in needs.uses.iter().filter(|each| matches!(each.site, Site::Addresses(_) | Site::Value(_))) {
            self.propose(each.affine.start, each.affine.step);
        }
        // These end at zero, which their own addition tests.
        for step in steps.iter().filter_map(|step| step.as_signed()).chain([-1]) {
            if let Some(count) = count {
                let start = self.evolution.scale(count.plus(1), step.wrapping_neg());
                self.propose(start, Expr::int(Type::I64, step));
            }
        }
    }

    /// The bit of the register for `expr`, apart from its constant term.
    fn register(&mut self, expr: Expr) -> u128 {
        let expr = expr.without_offset();
        let is_slot = self.evolution.as_value(expr).is_some_and(|value| self.function.opcode(value) == Opcode::Slot);
        if expr.as_bits().is_some() || is_slot {
            return 0;
        }
        let position = self.invariants.iter().position(|&other| other == expr).unwrap_or_else(|| {
            self.invariants.push(expr);
            self.invariants.len() - 1
        });
        1 << position.min(127)
    }

    fn offers(&mut self, each: &Use) -> SmallVec<[Offer; 4]> {
        let mut offers = SmallVec::<[Offer; 4]>::new();
        let most = match each.site {
            Site::Test { count: Some(count), .. } => {
                self.evolution.bounds(self.function, count, false, self.outline.preheader).1 as u64
            }
            _ => 0,
        };
        for counter in 0..self.candidates.len() {
            offers.extend(self.linear(each, counter));
            offers.extend(self.reaching(each, counter, most));
        }
        if let Site::After { known: Some(known), .. } = each.site {
            offers.push(Offer {
                formula: Formula::Known(known),
                needs: 0,
                cost: SETUP,
                registers: self.register(known),
            });
        }
        offers.sort_by_key(|offer| offer.cost + REGISTER * offer.registers.count_ones());
        offers
    }

    fn linear(&mut self, each: &Use, counter: usize) -> Option<Offer> {
        let (own, wanted) = (self.candidates[counter], each.affine);
        let (ty, evolution) = (wanted.step.ty(), &mut *self.evolution);
        if own.step.ty().bits() < ty.bits() {
            return None;
        }
        // An address must stay derived from its own pointer.
        if own.start.ty() == Type::PTR && evolution.pointer(own.start)? != evolution.pointer(wanted.start)? {
            return None;
        }
        let step = evolution.truncate(own.step, ty);
        let factor = match (step.as_signed(), wanted.step.as_signed()) {
            _ if step == wanted.step => Expr::int(ty, 1),
            (Some(own), Some(wanted)) => (wanted.checked_rem(own)? == 0).then(|| Expr::int(ty, wanted / own))?,
            (Some(unit @ (1 | -1)), None) => evolution.scale(wanted.step, unit),
            _ => [2, 4, 8]
                .into_iter()
                .find(|&scale| evolution.scale(step, scale) == wanted.step)
                .map(|scale| Expr::int(ty, scale))?,
        };
        let base = if own.start.ty() == Type::PTR {
            (factor.as_bits() == Some(1)).then(|| evolution.subtract(wanted.start, own.start))?
        } else {
            let start = evolution.truncate(own.start, ty);
            let scaled = evolution.multiply(start, factor);
            evolution.subtract(wanted.start, scaled)
        };
        let is_scale = factor.as_signed().is_some_and(|factor| self.target.is_scale(factor));
        let scaling = if is_scale { 0 } else { each.weight * 3 / 2 };
        let is_same = factor.as_bits() == Some(1) && (base.as_bits() == Some(0) || base == wanted.step);
        let mut registers = if is_same { 0 } else { self.register(base) | self.register(factor) };
        let cost = match &each.site {
            Site::Addresses(_) if base.as_bits().is_some() => 0,
            Site::Addresses(accesses) => scaling + INDEXED * accesses.len() as u32,
            _ if is_same => 0,
            _ => scaling + each.weight,
        };
        let (test, has_bound) = self.present_test(each).unwrap_or_default();
        if let (Site::Test { exit, index, .. }, 1) = (&each.site, has_bound) {
            let compare = self.function.operand(self.function.terminator(exit.block), 0);
            let bound = self.evolution.of(self.function, self.function.operand(compare, 1 - index));
            registers |= self.register(bound);
        }
        Some(Offer {
            formula: Formula::Linear { counter, base, factor },
            needs: 1 << counter,
            cost: cost + test,
            registers,
        })
    }

    /// The count of the test is at most `most`.
    fn reaching(&mut self, each: &Use, counter: usize, most: u64) -> Option<Offer> {
        let Site::Test { exit, count: Some(count), .. } = each.site else { return None };
        let own = self.candidates[counter];
        let (ty, step) = (own.step.ty(), own.step.as_signed()?);
        if most > mask(ty.bits()) >> step.trailing_zeros() && !(ty == Type::I64 && self.walks_memory(step)) {
            return None;
        }
        let is_last = exit.block == self.outline.latch;
        let steps = self.evolution.truncate(count.plus(is_last.into()), ty);
        let distance = self.evolution.scale(steps, step);
        let end = self.evolution.add(own.start, distance);
        let cost = if is_last && end.as_bits() == Some(0) { 0 } else { each.weight / 2 };
        Some(Offer {
            formula: Formula::Reaches { counter, end },
            needs: 1 << counter,
            cost,
            registers: self.register(end),
        })
    }

    /// Whether the loop runs to its end through memory in steps at least this long, so that a counter cannot come round.
    fn walks_memory(&self, step: i64) -> bool {
        let is_faster =
            |each: &Use| each.affine.step.as_signed().is_some_and(|own| own.unsigned_abs() >= step.unsigned_abs());
        let is_access = |site: &Site| matches!(site, Site::Addresses(accesses) if accesses.iter().all(|&(access, _)| self.function.opcode(access) != Opcode::Prefetch));
        self.needs.uses.iter().any(|each| is_access(&each.site) && each.weight == INSTRUCTION && is_faster(each))
            && self.outline.exits.len() == 1
            && self.outline.is_innermost
            && self.evolution.nest.runs_through(self.function, self.outline.of)
    }

    /// Adds, drops or exchanges one candidate at a time, for as long as that helps.
    fn search(&self, offers: &[SmallVec<[Offer; 4]>]) -> (u32, u32) {
        let setups: SmallVec<[u32; 16]> =
            self.invariants.iter().map(|&expr| SETUP * self.evolution.cost(expr)).collect();
        let own_cost = |own: &Affine| INSTRUCTION + SETUP * self.evolution.cost(own.start);
        let counters: SmallVec<[(u32, u32); 16]> =
            self.candidates.iter().map(|own| (own_cost(own), 1 + u32::from(own.step.as_bits().is_none()))).collect();
        let cost_of = |set: u32| {
            let (mut cost, mut invariants) = (0, 0);
            for offer in offers.iter().map(|own| cheapest(own, set)) {
                cost += offer.map_or(UNSERVED, |offer| offer.cost);
                invariants |= offer.map_or(0, |offer| offer.registers);
            }
            let mut registers = invariants.count_ones();
            for counter in bits(set.into()) {
                (cost, registers) = (cost + counters[counter].0, registers + counters[counter].1);
            }
            cost + bits(invariants).map(|bit| setups[bit]).sum::<u32>() + self.register_cost(registers)
        };
        let mut best = (0, cost_of(0));
        for _ in 0..MAX_ROUNDS {
            let (set, all) = (best.0, 0..self.candidates.len());
            let kept = bits(set.into()).map(|dropped| set & !(1 << dropped)).chain([set]);
            let neighbours = kept.flat_map(|kept| all.clone().map(move |added| kept | 1 << added).chain([kept]));
            match neighbours.map(|set| (set, cost_of(set))).min_by_key(|&(_, cost)| cost) {
                Some(better) if better.1 < best.1 => best = better,
                _ => break,
            }
        }
        best
    }
}

fn bits(mut set: u128) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(bit)
    })
}
