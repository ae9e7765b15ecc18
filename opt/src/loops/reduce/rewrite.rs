//! Builds the chosen counters, and computes each use from them.
//!
//! A counter steps at the end of the latch, or where its next value is first needed. Later uses take that next value, so
//! the two never hold a register each.

use hardie_ir::{Block, Builder, Function, IntPredicate, Location, Node, Opcode, Predecessor, Type, Value};
use smallvec::SmallVec;

use super::choice::{Choice, Formula};
use super::uses::{Needs, Site, Use};
use crate::analysis::evolution::{Evolution, Expander, Expr};
use crate::analysis::nest::Outline;

#[derive(Clone, Copy)]
struct Counter {
    phi: Value,
    step: Expr,
    next: Option<Value>,
}

struct Rewriter<'a, 'e> {
    function: &'a mut Function,
    evolution: &'a mut Evolution<'e>,
    expander: &'a mut Expander,
    outline: &'a Outline,
    counters: Vec<Option<Counter>>,
    block: Block,
    location: Location,
    /// Addresses that have been built: the counter's value, the base, the factor and the result.
    addresses: SmallVec<[(Value, Expr, Expr, Value); 4]>,
}

pub fn apply(
    function: &mut Function,
    evolution: &mut Evolution,
    expander: &mut Expander,
    outline: &Outline,
    needs: &Needs,
    choice: &Choice,
) {
    let location = function.location(function.terminator(outline.latch));
    expander.location = function.location(function.terminator(outline.preheader));
    let counters = vec![None; choice.counters.len()];
    let mut rewriter = Rewriter {
        function,
        evolution,
        expander,
        outline,
        counters,
        block: outline.header,
        location,
        addresses: SmallVec::new(),
    };
    for formula in &choice.formulas {
        if let Formula::Linear { counter, .. } | Formula::Reaches { counter, .. } = *formula {
            rewriter.add_counter(counter, choice.counters[counter].start, choice.counters[counter].step);
        }
    }
    let all = || needs.uses.iter().zip(choice.formulas.iter().copied());
    let mut replacements = rewriter.rebuild_body(all());
    (rewriter.block, rewriter.location) = (outline.latch, location);
    (0..choice.counters.len()).for_each(|counter| _ = rewriter.step(counter));
    for (each, formula) in all() {
        match each.site {
            Site::Test { exit, index, .. } => rewriter.retest(exit, index, formula),
            Site::After { phi, .. } => replacements.push((phi, rewriter.after(phi, formula))),
            _ => {}
        }
    }
    replacements.into_iter().for_each(|(old, new)| function.replace(old, new));
    for &member in &needs.members {
        if !function.is_gone(member) {
            function.remove(member);
        }
    }
}

impl Rewriter<'_, '_> {
    /// Serves the addresses and values inside the loop, and gives each old value with its new one.
    fn rebuild_body<'u>(&mut self, served: impl Iterator<Item = (&'u Use, Formula)>) -> Vec<(Value, Value)> {
        // The instructions before which something is built, with the use and a distance from it.
        let mut sites: Vec<(Value, &Use, Formula, i64)> = Vec::new();
        for (each, formula) in served {
            match &each.site {
                Site::Addresses(accesses) => {
                    sites.extend(accesses.iter().map(|&(access, distance)| (access, each, formula, distance)))
                }
                &Site::Value(member) => sites.push((member, each, formula, 0)),
                _ => {}
            }
        }
        sites.sort_by_key(|site| site.0);
        let (mut body, mut replacements) = (Vec::new(), Vec::new());
        for block in self.evolution.nest.own_blocks(self.outline.of) {
            self.block = block;
            self.function.take_body(block, &mut body);
            let phis: SmallVec<[Value; 4]> = self.function.phis(block).collect();
            for (position, &value) in phis.iter().chain(&body).enumerate() {
                if let Ok(found) = sites.binary_search_by_key(&value, |site| site.0) {
                    let (_, each, formula, distance) = sites[found];
                    self.location = self.function.location(value);
                    match each.site {
                        Site::Value(_) => replacements.push((value, self.value(formula))),
                        _ => self.readdress(value, formula, distance),
                    }
                }
                if position >= phis.len() {
                    self.function.append(block, value);
                }
            }
        }
        replacements
    }

    fn builder(&mut self) -> Builder<'_> {
        let mut builder = Builder::new(self.function, self.block);
        builder.location = self.location;
        builder
    }

    fn invariant(&mut self, expr: Expr) -> Value {
        self.expander.expand(self.function, self.evolution, expr, self.outline.preheader)
    }

    fn add_counter(&mut self, counter: usize, start: Expr, step: Expr) {
        if self.counters[counter].is_none() {
            let (initial, phi) = (self.invariant(start), self.function.add_phi(self.outline.header, start.ty()));
            self.function.set_operand(phi, self.outline.entry_position(self.function), initial);
            self.counters[counter] = Some(Counter { phi, step, next: None });
        }
    }

    /// The counter's next value, which is computed here unless it has been.
    fn step(&mut self, counter: usize) -> Option<Value> {
        let own = self.counters[counter]?;
        own.next.or_else(|| {
            let next = self.add(own.phi, own.step);
            self.function.set_operand(own.phi, 1 - self.outline.entry_position(self.function), next);
            self.counters[counter] = Some(Counter { next: Some(next), ..own });
            Some(next)
        })
    }

    /// The counter's next value, if it has been computed by the end of the present block.
    fn stepped(&self, counter: usize) -> Option<Value> {
        let next = self.counters[counter]?.next?;
        self.evolution.nest.dominators.dominates(self.function.block_of(next), self.block).then_some(next)
    }

    /// An integer or an address plus an invariant of the other kind, or the sum of two integers.
    fn add(&mut self, value: Value, addend: Expr) -> Value {
        let is_address = self.function.ty(value) == Type::PTR;
        match addend.as_signed() {
            Some(0) => value,
            Some(offset) if is_address => self.builder().offset(value, offset),
            _ => {
                let addend = self.invariant(addend);
                match is_address {
                    true => self.builder().push(Node::index(value, addend, 1), Type::PTR),
                    false => self.builder().apply(Opcode::Add, &[value, addend]),
                }
            }
        }
    }

    /// The counter's most recent value, and the formula's base for that.
    fn latest(&mut self, counter: usize, base: Expr, factor: Expr) -> (Value, Expr) {
        let own = self.counters[counter].expect("each formula's counter has been made");
        let step = self.evolution.truncate(own.step, factor.ty());
        let stride = self.evolution.multiply(step, factor);
        match self.stepped(counter) {
            Some(next) if stride.as_bits().is_some() || stride == base => (next, self.evolution.subtract(base, stride)),
            _ => (own.phi, base),
        }
    }

    fn combine(&mut self, counter: Value, base: Expr, factor: Expr) -> Value {
        if self.function.ty(counter) == Type::PTR {
            return self.add(counter, base);
        }
        let mut index = self.builder().resize(counter, factor.ty(), Opcode::ZExt);
        let scale = factor
            .as_bits()
            .and_then(|bits| u32::try_from(bits).ok())
            .filter(|&scale| scale == 1 || base.ty() == Type::PTR);
        match factor.as_signed() {
            _ if scale.is_some() => {}
            Some(-1) if base.ty() != Type::PTR => {
                let base = self.invariant(base);
                return self.builder().apply(Opcode::Sub, &[base, index]);
            }
            Some(power) if power > 0 && power.count_ones() == 1 => {
                index = self.builder().apply_int(Opcode::Shl, index, power.ilog2().into())
            }
            _ => {
                let factor = self.invariant(factor);
                index = self.builder().apply(Opcode::Mul, &[index, factor]);
            }
        }
        if base.ty() != Type::PTR {
            return self.add(index, base);
        }
        let base = self.invariant(base);
        self.builder().push(Node::index(base, index, scale.unwrap_or(1)), Type::PTR)
    }

    /// The formula's value, with its constant term added last, so that neighbours share the rest.
    fn linear(&mut self, formula: Formula, distance: i64) -> Value {
        let Formula::Linear { counter, base, factor } = formula else { unreachable!("only exits have other formulas") };
        let (latest, base) = self.latest(counter, base.plus(distance), factor);
        let (variable, nest) = (base.without_offset(), self.evolution.nest);
        let earlier = self.addresses.iter().rev().take(16).find(|earlier| {
            (earlier.0, earlier.1, earlier.2) == (latest, variable, factor)
                && nest.dominators.dominates(self.function.block_of(earlier.3), self.block)
        });
        let shared = earlier.map(|earlier| earlier.3).unwrap_or_else(|| self.combine(latest, variable, factor));
        self.addresses.push((latest, variable, factor, shared));
        self.add(shared, Expr::int(factor.ty(), base.offset()))
    }

    fn value(&mut self, formula: Formula) -> Value {
        if let Formula::Linear { counter, base, factor } = formula
            && let Some(own) = self.counters[counter]
            && factor.as_bits() == Some(1)
            && base == self.evolution.truncate(own.step, factor.ty())
            && self.evolution.nest.always_passes(self.outline, self.block)
        {
            self.step(counter);
        }
        self.linear(formula, 0)
    }

    fn readdress(&mut self, access: Value, formula: Formula, distance: i64) {
        let address = self.linear(formula, distance);
        self.function.set_operand(access, 0, address);
    }

    fn retest(&mut self, exit: Predecessor, index: usize, formula: Formula) {
        let branch = self.function.terminator(exit.block);
        let old = self.function.operand(branch, 0);
        (self.block, self.location) = (exit.block, self.function.location(old));
        let mut node = self.function.node(old);
        if let Formula::Reaches { counter, mut end } = formula {
            let own = self.counters[counter].expect("each formula's counter has been made");
            let next = self.stepped(counter);
            if next.is_some() && exit.block != self.outline.latch {
                end = self.evolution.add(end, own.step);
            }
            let predicate = if exit.index == 0 { IntPredicate::Eq } else { IntPredicate::Ne };
            node = Node::icmp(predicate, next.unwrap_or(own.phi), self.invariant(end));
        } else {
            node.operands_mut()[index] = self.linear(formula, 0);
        }
        let new = self.builder().push(node, Type::I1);
        self.function.replace(old, new);
    }

    /// Computes the value of an exit's phi at the top of its block.
    fn after(&mut self, phi: Value, formula: Formula) -> Value {
        self.block = self.function.block_of(phi);
        self.location = self.function.location(self.function.terminator(self.block));
        let mut body = Vec::new();
        self.function.take_body(self.block, &mut body);
        // What was built for another phi is among the instructions that have just been taken out.
        self.addresses.clear();
        let value = match formula {
            Formula::Known(known) => self.invariant(known),
            _ => self.linear(formula, 0),
        };
        body.into_iter().for_each(|instruction| self.function.append(self.block, instruction));
        value
    }
}
