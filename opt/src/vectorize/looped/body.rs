//! Builds one vector loop.

use Opcode::*;
use hardie_ir::{Block, Builder, Function, IntPredicate, Node, Opcode, Type, Value};

use super::plan::{CarryKind, Choice, Plan};
use crate::vectorize::graph::{Form, Term};
use crate::vectorize::reduce::{Finish, Part};
use crate::vectorize::widen::{Layout, Stream, Widener};

/// The size of a vector loop's round: so many copies of the body, one after another, with so many lanes each.
#[derive(Clone, Copy)]
pub struct Stage {
    pub lanes: u32,
    pub copies: u32,
}

/// The start and the step of each group, without its constant offset, and of each counter.
pub struct Bases {
    pub groups: Vec<[Value; 2]>,
    pub counters: Vec<[Value; 2]>,
}

/// The blocks of a vector loop. `after` is left open.
#[derive(Clone, Copy)]
pub struct Blocks {
    pub before: Block,
    pub body: Block,
    pub after: Block,
}

/// What a phi of the vector loop stands for.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Counter(Term),
    Pointer([Value; 2]),
    /// The vector of a carry in the copy before.
    Previous(usize),
    /// Of a carry. Copies may have their own, so that they need not wait for each other.
    Partial {
        carry: usize,
        finish: Finish,
        ty: Type,
        way: u32,
    },
}

struct Variable {
    role: Role,
    phi: Value,
    current: Value,
}

struct Round<'a> {
    widener: Widener<'a>,
    plan: &'a Plan,
    bases: &'a Bases,
    stage: Stage,
    /// The number of the first iteration of the loop, and of the round.
    first: Value,
    index: Value,
    variables: Vec<Variable>,
}

/// At most so many registers hold partial results.
const MAX_PARTIALS: u32 = 8;

impl Stage {
    pub fn step(self) -> u32 {
        self.lanes * self.copies
    }
}

/// What starts at `start` and moves by `step`, in the iteration whose number is the integer `iteration`.
pub fn advanced(code: &mut Builder, [start, step]: [Value; 2], iteration: Value) -> Value {
    if code.is_zero(iteration) || code.is_zero(step) {
        return start;
    }
    let iteration = code.resize(iteration, code.ty(step), ZExt);
    let scale = code.as_bits(step).and_then(|step| u32::try_from(step).ok());
    match (code.ty(start), scale) {
        (Type::PTR, Some(scale)) => code.push(Node::index(start, iteration, scale), Type::PTR),
        (ty, _) => {
            let distance = code.apply(Mul, &[iteration, step]);
            let node =
                if ty == Type::PTR { Node::index(start, distance, 1) } else { Node::new(Add, &[start, distance]) };
            code.push(node, ty)
        }
    }
}

impl Plan {
    /// Builds a loop over the iterations `range`, of which there is a multiple of its step, and updates `carried`.
    pub fn build_stage(
        &self,
        code: &mut Builder,
        bases: &Bases,
        stage: Stage,
        range: [Value; 2],
        carried: &mut [Value],
    ) -> Blocks {
        let blocks = Blocks { before: code.block, body: code.add_block(), after: code.add_block() };
        let (location, unknown) = (code.location, code.poison(Type::I1));
        code.jump(blocks.body);
        code.block = blocks.body;
        let branch = code.branch(unknown, blocks.body, blocks.after);
        let index = code.add_phi(blocks.body, Type::I64);
        let mut inner = Builder::new(code, blocks.body);
        inner.location = location;
        let widener = Widener::new(inner, &self.graph, stage.lanes, blocks.before);
        let mut round = Round { widener, plan: self, bases, stage, first: range[0], index, variables: Vec::new() };
        (0..stage.copies).for_each(|copy| round.copy(copy, carried));
        round.widener.code.location = location;
        round.close();
        round.widener.code.block = blocks.after;
        carried.iter_mut().enumerate().for_each(|(index, scalar)| *scalar = round.result(index, *scalar));
        let next = code.apply_int(Add, index, stage.step().into());
        let is_single = code
            .as_bits(range[0])
            .zip(code.as_bits(range[1]))
            .is_some_and(|(first, end)| end - first == stage.step().into());
        let again = if is_single { code.constant(Type::I1, 0) } else { code.icmp(IntPredicate::Ne, next, range[1]) };
        set_operands(code, index, [range[0], next]);
        code.set_operand(branch, 0, again);
        code.block = blocks.after;
        blocks
    }
}

fn set_operands(function: &mut Function, phi: Value, operands: [Value; 2]) {
    operands.into_iter().enumerate().for_each(|(index, operand)| function.set_operand(phi, index, operand));
}

/// The position of the variable with this role. `initial` makes its first value, outside the loop.
fn variable(
    variables: &mut Vec<Variable>,
    widener: &mut Widener,
    role: Role,
    initial: impl FnOnce(&mut Widener) -> Value,
) -> usize {
    variables.iter().position(|known| known.role == role).unwrap_or_else(|| {
        let (initial, body) = (widener.beforehand(initial), widener.code.block);
        let ty = widener.code.ty(initial);
        let phi = widener.code.add_phi(body, ty);
        widener.code.set_operand(phi, 0, initial);
        variables.push(Variable { role, phi, current: phi });
        variables.len() - 1
    })
}

impl Round<'_> {
    fn copy(&mut self, copy: u32, carried: &[Value]) {
        let plan = self.plan;
        let streams = (0..plan.groups.len()).map(|group| self.stream(group, copy)).collect();
        self.widener.begin(streams);
        for term in plan.live() {
            if let Form::Counter(counter) = plan.graph[term].form {
                self.count(term, self.bases.counters[counter]);
            }
        }
        plan.recurrences().into_iter().for_each(|carry| self.pass_on(carry, carried[carry]));
        for (index, carry) in plan.carries.iter().enumerate() {
            match &carry.kind {
                &CarryKind::Last { term, .. } if copy + 1 == self.stage.copies => _ = self.widener.vector(term),
                CarryKind::Reduce { parts, .. } => parts.iter().for_each(|part| self.accumulate(index, part, copy)),
                CarryKind::Last { .. } => {}
            }
        }
        let vectors = |store: &super::plan::Store| {
            (self.widener.vector(store.value), store.mask.map(|mask| self.widener.vector(mask)))
        };
        for (store, (vector, mask)) in plan.stores.iter().zip(plan.stores.iter().map(vectors).collect::<Vec<_>>()) {
            self.widener.code.location = store.location;
            self.widener.store(store.group, vector, mask);
        }
    }

    fn stream(&mut self, index: usize, copy: u32) -> Stream {
        let (group, base, lanes) = (&self.plan.groups[index], self.bases.groups[index], self.stage.lanes);
        let mut address = match group.address.step.as_signed() {
            Some(0) => {
                let address = self.widener.beforehand(|this| this.code.offset(base[0], group.address.start.offset()));
                return Stream { address, layout: Layout::Single, element: group.element, align: group.align };
            }
            Some(1 | 2 | 4 | 8) => advanced(&mut self.widener.code, base, self.index),
            _ => {
                let initial = |widener: &mut Widener| advanced(&mut widener.code, base, self.first);
                let pointer = variable(&mut self.variables, &mut self.widener, Role::Pointer(base), initial);
                self.variables[pointer].phi
            }
        };
        let lowest = copy * lanes + if group.is_descending() { lanes - 1 } else { 0 };
        address = self.moved(address, base[1], lowest);
        address = self.widener.code.offset(address, group.address.start.offset());
        let is_reversed = group.is_descending() != self.plan.is_backwards;
        let layout = group.record_size().map_or(Layout::Apart(base[1]), |size| Layout::Records { size, is_reversed });
        Stream { address, layout, element: group.element, align: group.align }
    }

    /// `address`, after so many steps.
    fn moved(&mut self, address: Value, step: Value, steps: u32) -> Value {
        let code = &mut self.widener.code;
        match code.as_signed(step) {
            Some(step) => code.offset(address, step * i64::from(steps)),
            None if steps == 0 => address,
            None => code.push(Node::index(address, step, steps), Type::PTR),
        }
    }

    fn count(&mut self, term: Term, base: [Value; 2]) {
        let (ty, lanes, first) = (self.plan.graph[term].ty, self.stage.lanes, self.first);
        let scaled = |widener: &mut Widener, factor: &dyn Fn(u32) -> u32| {
            let (known, code) = (widener.code.as_bits(base[1]), &mut widener.code);
            let factors: Vec<Value> = (0..lanes)
                .map(|lane| code.constant(ty, known.unwrap_or(1).wrapping_mul(factor(lane).into())))
                .collect();
            let factors = code.compound(ty.vector(lanes), &factors);
            if known.is_some() {
                return factors;
            }
            let step = code.resize(base[1], ty, ZExt);
            let steps = code.broadcast(step, lanes);
            code.apply(Mul, &[steps, factors])
        };
        let initial = |widener: &mut Widener| {
            let ahead = scaled(widener, &|lane| if self.plan.is_backwards { lanes - 1 - lane } else { lane });
            let start = advanced(&mut widener.code, base, first);
            let start = widener.code.resize(start, ty, ZExt);
            let starts = widener.code.broadcast(start, lanes);
            widener.code.apply(Add, &[starts, ahead])
        };
        let counter = variable(&mut self.variables, &mut self.widener, Role::Counter(term), initial);
        let (current, stride) =
            (self.variables[counter].current, self.widener.beforehand(|widener| scaled(widener, &|_| lanes)));
        self.widener.define(term, current);
        self.variables[counter].current = self.widener.code.apply(Add, &[current, stride]);
    }

    /// Each lane gets the term from the lane before it.
    fn pass_on(&mut self, carry: usize, start: Value) {
        let CarryKind::Last { term, phi: Some(phi) } = self.plan.carries[carry].kind else { return };
        let (lanes, vector) = (self.stage.lanes, self.widener.vector(term));
        let previous = variable(&mut self.variables, &mut self.widener, Role::Previous(carry), |widener| {
            widener.code.broadcast(start, lanes)
        });
        let previous = std::mem::replace(&mut self.variables[previous].current, vector);
        let shifted = self.widener.code.shuffle([previous, vector], (lanes - 1..2 * lanes - 1).map(Some));
        self.widener.define(phi, shifted);
    }

    fn accumulate(&mut self, carry: usize, part: &Part, copy: u32) {
        let (finish, mut position) = (part.finish, 0);
        let reductions =
            self.plan.carries.iter().filter(|carry| matches!(carry.kind, CarryKind::Reduce { .. })).count() as u32;
        let partial = part.accumulate(&mut self.widener, |widener, ty| {
            let ways = MAX_PARTIALS / (reductions * widener.graph.unit.registers(ty));
            let way = copy % ways.clamp(1, if ty.element().is_float() { MAX_PARTIALS } else { 2 });
            position = variable(&mut self.variables, widener, Role::Partial { carry, finish, ty, way }, |widener| {
                let identity = widener.code.constant(ty.element(), finish.operation.identity(ty.element()));
                widener.code.splat(ty, identity)
            });
            Some(self.variables[position].current)
        });
        self.variables[position].current = partial;
    }

    /// Gives the phis their next values.
    fn close(&mut self) {
        for position in 0..self.variables.len() {
            let Variable { role, phi, mut current } = self.variables[position];
            if let Role::Pointer([_, step]) = role {
                current = self.moved(phi, step, self.stage.step());
            }
            self.widener.code.set_operand(phi, 1, current);
        }
    }

    /// A carry after the loop, which was `start` before it.
    fn result(&mut self, index: usize, start: Value) -> Value {
        let carry = &self.plan.carries[index];
        let (operation, choice) = match carry.kind {
            CarryKind::Reduce { operation, choice, .. } => (operation, choice),
            CarryKind::Last { term, .. } => {
                let vector = self.widener.vector(term);
                return self
                    .widener
                    .code
                    .extract(vector, if self.plan.is_backwards { 0 } else { self.stage.lanes - 1 });
            }
        };
        let (code, mut partials) = (&mut self.widener.code, Vec::<(Finish, Value)>::new());
        for variable in &self.variables {
            if let Role::Partial { carry, finish, ty, .. } = variable.role
                && carry == index
            {
                match partials.iter_mut().find(|known| known.0 == finish && code.ty(known.1) == ty) {
                    Some((_, sum)) => *sum = finish.operation.apply(code, *sum, variable.current),
                    None => partials.push((finish, variable.current)),
                }
            }
        }
        let (ty, first) = match choice {
            None => (carry.ty, Some(start)),
            Some(Choice::Fixed(_)) => (Type::I1, None),
            Some(Choice::Counter(_)) => (Type::I32, None),
        };
        let total = partials
            .into_iter()
            .fold(first, |total, (finish, partial)| Some(finish.apply(code, partial, operation, total, ty)));
        let total = total.expect("a reduction has a part");
        let (is_chosen, chosen) = match choice {
            None => return total,
            Some(Choice::Fixed(term)) => (total, self.widener.scalar(term)),
            Some(Choice::Counter(counter)) => {
                let chosen = advanced(code, self.bases.counters[counter], total);
                (code.icmp_int(IntPredicate::Sge, total, 0), code.resize(chosen, carry.ty, ZExt))
            }
        };
        self.widener.code.select(is_chosen, chosen, start)
    }
}
