//! From expressions back to instructions.
//!
//! The instructions have no wrap flags, and none can trap. Values of the program are used only as the opaque leaves that
//! they are; value numbering later merges what was there already.

use hardie_ir::{Block, Builder, Function, IdVec, Location, Loop, Node, Opcode, Type, Value, sign_extend};
use smallvec::SmallVec;

use super::algebra::numeric;
use super::{Core, Evolution, Expr, Form, Relation, Terms};

/// Builds expressions of one [`Evolution`]. It reuses what it has built, and puts each part before the outermost loop in
/// which it is invariant.
pub struct Expander {
    /// The source location of what is built.
    pub location: Location,
    freezes: bool,
    built: IdVec<Core, Value>,
}

impl Default for Expander {
    fn default() -> Self {
        Self { location: Location::NONE, freezes: false, built: IdVec::default() }
    }
}

impl Expander {
    /// An expander that freezes each opaque value, so that nothing it builds is poison.
    pub fn freezing() -> Self {
        Self { freezes: true, ..Self::default() }
    }

    /// Computes `expr` at the end of `block`'s body, or earlier. Its opaque values must be available there. Each loop
    /// whose iterations it counts gets a counter.
    pub fn expand(&mut self, function: &mut Function, evolution: &mut Evolution, expr: Expr, block: Block) -> Value {
        if expr.core == Core::NONE {
            return function.constant(expr.ty, expr.offset);
        }
        if let Form::Global(global) = evolution.cores[expr.core].form {
            return function.global(global, expr.offset());
        }
        let variable = self.expand_core(function, evolution, expr.core, block);
        if expr.offset == 0 {
            return variable;
        }
        let mut builder = self.builder(function, evolution, expr.core, block);
        match expr.ty {
            Type::PTR => builder.offset(variable, expr.offset()),
            _ => builder.apply_int(Opcode::Add, variable, expr.offset()),
        }
    }

    /// An `i1` that is never poison, and is true only if all of `relations` hold or one of them is poison.
    pub fn test(
        &mut self,
        function: &mut Function,
        evolution: &mut Evolution,
        relations: &[Relation],
        block: Block,
    ) -> Value {
        let mut all = None;
        for relation in relations {
            let [left, right] =
                [relation.left, relation.right].map(|side| self.expand(function, evolution, side, block));
            let mut builder = Builder::new(function, block);
            builder.location = self.location;
            let holds = builder.icmp(relation.predicate, left, right);
            let holds = builder.apply(Opcode::Freeze, &[holds]);
            all = Some(all.map_or(holds, |earlier| builder.apply(Opcode::And, &[earlier, holds])));
        }
        all.unwrap_or_else(|| function.constant(Type::I1, 1))
    }

    /// Gives the loop a counter from 0 in steps of 1, unless it has got one from here already.
    pub fn counter(&mut self, function: &mut Function, evolution: &mut Evolution, of: Loop, ty: Type) -> Value {
        let iteration = evolution.iteration(of, ty);
        self.expand(function, evolution, iteration, evolution.nest.loops.header(of))
    }

    /// Builds as far out of the loops around `block` as `core` allows.
    fn builder<'f>(
        &self,
        function: &'f mut Function,
        evolution: &Evolution,
        core: Core,
        mut block: Block,
    ) -> Builder<'f> {
        let nest = evolution.nest;
        while nest.knows(block)
            && let Some(outline) = nest.loops.innermost(block).and_then(|of| nest.outline(of))
            && evolution.is_invariant_core(core, outline.of)
        {
            block = outline.preheader;
        }
        let mut builder = Builder::new(function, block);
        builder.location = self.location;
        builder
    }

    fn expand_core(&mut self, function: &mut Function, evolution: &mut Evolution, core: Core, block: Block) -> Value {
        let nest = evolution.nest;
        if let Some(earlier) = self.built.get(core.0 as usize).and_then(|value| value.some()) {
            let (earlier, home) = (function.resolve(earlier), function.block_of(function.resolve(earlier)));
            let dominates =
                home == block || (nest.knows(home) && nest.knows(block) && nest.dominators.dominates(home, block));
            if dominates && !function.is_gone(earlier) {
                return earlier;
            }
        }
        let ty = evolution.cores[core].ty;
        let value = match evolution.cores[core].form {
            Form::Value(value) => {
                let value = function.resolve(value);
                if !self.freezes || matches!(function.opcode(value), Opcode::Slot | Opcode::Freeze | Opcode::Const) {
                    return value;
                }
                self.builder(function, evolution, core, block).apply(Opcode::Freeze, &[value])
            }
            Form::Global(global) => return function.global(global, 0),
            Form::Iteration(of) => {
                let one = function.constant(ty, 1);
                self.accumulate(function, evolution, of, one)
            }
            Form::Triangle(of) => {
                let counter = self.counter(function, evolution, of, ty);
                self.accumulate(function, evolution, of, counter)
            }
            Form::Sum(_) => self.expand_sum(function, evolution, core, block),
            Form::Product(_) => {
                let mut factors = evolution.factors(core);
                factors.sort_by_key(|&factor| evolution.block_depth(evolution.cores[factor].home));
                let last = factors.pop().expect("a product has factors");
                let rest = factors
                    .into_iter()
                    .fold(Expr::int(ty, 1), |rest, factor| evolution.multiply(rest, evolution.whole(factor)));
                let operands = [rest, evolution.whole(last)].map(|side| self.expand(function, evolution, side, block));
                self.builder(function, evolution, core, block).apply(Opcode::Mul, &operands)
            }
            Form::Unary(opcode, operand) => {
                let operand = self.expand(function, evolution, operand, block);
                self.builder(function, evolution, core, block).cast(opcode, operand, ty)
            }
            Form::Binary(opcode, left, right) => {
                let [left, right] = [left, right].map(|side| self.expand(function, evolution, side, block));
                binary(&mut self.builder(function, evolution, core, block), opcode, left, right)
            }
        };
        self.built.resize(evolution.cores.len(), Value::NONE);
        self.built[core] = value;
        value
    }

    /// A phi that starts at zero and gains `step` in each iteration.
    fn accumulate(&self, function: &mut Function, evolution: &Evolution, of: Loop, step: Value) -> Value {
        let outline = evolution.nest.outline(of).expect("a loop that gets a counter has an outline");
        let (ty, entry) = (function.ty(step), outline.entry_position(function));
        let (phi, zero) = (function.add_phi(outline.header, ty), function.zero(ty));
        let mut builder = Builder::new(function, outline.latch);
        builder.location = self.location;
        let next = builder.apply(Opcode::Add, &[phi, step]);
        function.set_operand(phi, entry, zero);
        function.set_operand(phi, 1 - entry, next);
        phi
    }

    /// Splits off the terms that share the coefficient of the deepest one, so that the rest can leave more loops.
    fn expand_sum(&mut self, function: &mut Function, evolution: &mut Evolution, core: Core, block: Block) -> Value {
        let (ty, terms) = (evolution.cores[core].ty, evolution.list(evolution.cores[core].terms));
        let signed = |coefficient: u64| sign_extend(coefficient, ty.bits());
        let is_pointer = |atom: Core| evolution.cores[atom].ty == Type::PTR;
        // Of terms in the same loops, one that is subtracted goes last, which spares a negation.
        let rank = |&&(atom, coefficient): &&(Core, u64)| {
            let home = evolution.cores[atom].home;
            let depth = if evolution.nest.knows(home) { evolution.nest.loops.depth(home) } else { u32::MAX };
            (!is_pointer(atom), depth, signed(coefficient) < 0)
        };
        let &(last, coefficient) = terms.iter().max_by_key(rank).expect("a sum has terms");
        let factor = signed(coefficient).wrapping_abs();
        let is_alike = |&(atom, own): &(Core, u64)| signed(own).wrapping_abs() == factor && !is_pointer(atom);
        let (mut alike, mut rest): (Terms, Terms) =
            terms.iter().copied().partition(|term| if factor == 1 { term.0 == last } else { is_alike(term) });
        // Addresses are subtracted from each other before anything else is done with them.
        let is_address =
            |&(atom, _): &(Core, u64)| matches!(evolution.cores[atom].form, Form::Unary(Opcode::PtrToInt, _));
        let others: SmallVec<[_; 2]> = rest.iter().copied().filter(|term| is_address(term) && is_alike(term)).collect();
        if is_address(&(last, 0)) && others.len() < rest.len() {
            rest.retain(|term| !others.contains(term));
            alike.extend(others);
        }
        let is_negative = alike.iter().all(|&(_, own)| signed(own) < 0);
        alike.iter_mut().for_each(|(_, own)| *own = if (signed(*own) < 0) == is_negative { 1 } else { u64::MAX });
        let [rest, alike] = [rest, alike].map(|terms| evolution.sum(numeric(ty), &terms, 0));
        let [rest, alike] = [rest, alike].map(|side| self.expand(function, evolution, side, block));
        add_multiple(&mut self.builder(function, evolution, core, block), rest, alike, factor, is_negative)
    }
}

fn binary(builder: &mut Builder, opcode: Opcode, left: Value, right: Value) -> Value {
    match builder.as_bits(right) {
        Some(divisor) if opcode == Opcode::UDiv && divisor.is_power_of_two() => {
            builder.apply_int(Opcode::LShr, left, divisor.ilog2().into())
        }
        None if opcode == Opcode::UDiv => {
            let frozen = builder.apply(Opcode::Freeze, &[right]);
            let divisor = builder.apply_int(Opcode::UMax, frozen, 1);
            builder.apply(opcode, &[left, divisor])
        }
        _ => builder.apply(opcode, &[left, right]),
    }
}

/// `base ± value·factor`.
fn add_multiple(builder: &mut Builder, base: Value, value: Value, factor: i64, is_negative: bool) -> Value {
    let scale = |builder: &mut Builder, value: Value| match factor {
        1 => value,
        _ if factor > 0 && factor.count_ones() == 1 => builder.apply_int(Opcode::Shl, value, factor.ilog2().into()),
        _ => builder.apply_int(Opcode::Mul, value, factor),
    };
    if builder.ty(base) == Type::PTR {
        let zero = builder.zero(Type::I64);
        let index = if is_negative { builder.apply(Opcode::Sub, &[zero, value]) } else { value };
        let (index, scale) =
            u32::try_from(factor).map_or_else(|_| (scale(builder, index), 1), |factor| (index, factor));
        return builder.push(Node::index(base, index, scale), Type::PTR);
    }
    let scaled = scale(builder, value);
    match is_negative {
        true => builder.apply(Opcode::Sub, &[base, scaled]),
        false if builder.is_zero(base) => scaled,
        false => builder.apply(Opcode::Add, &[base, scaled]),
    }
}
