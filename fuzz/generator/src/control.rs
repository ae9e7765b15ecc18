//! Control flow: branches and switches, counted loops, and webs of blocks that may be irreducible.

use hardie_ir::IntPredicate::{Eq, Ne, Sge, Sgt, Sle, Slt, Uge, Ugt, Ule, Ult};
use hardie_ir::Opcode::*;
use hardie_ir::{Block, Case, Flags, GlobalData, GlobalKind, Linkage, Node, Type, Value, mask};

use crate::body::{Body, Known};
use crate::constant;
use crate::memory::Region;
use crate::palette::NATIVE_INTS;

const DEEPEST: u32 = 5;
/// The most that a statement may run in one call.
const HEAVIEST: u64 = 100;

/// A block whose phis take clean values.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Target {
    pub block: Block,
    /// Whether its first phi is special, such as a counter: each jump gives its value.
    counts: bool,
}

/// A target with values for its phis.
#[derive(Clone)]
pub(crate) struct Edge {
    block: Block,
    arguments: Vec<Value>,
}

/// Targets and edges.
impl Body<'_> {
    pub fn add_target(&self, counter: Option<Type>, types: &[Type]) -> Target {
        let block = self.edit().add_block();
        counter.iter().chain(types).for_each(|&ty| _ = self.edit().add_phi(block, ty));
        Target { block, counts: counter.is_some() }
    }

    /// A target without phis.
    pub fn plain_target(&self) -> Target {
        self.add_target(None, &[])
    }

    /// Few types, so that phis can take each other's values.
    fn carried_types(&self) -> Vec<Type> {
        let types = [self.any_type(), self.type_where(|_| true).unwrap_or(Type::I32)];
        self.some(self.pick(&[2, 2, 4, 10]), || self.pick(&types))
    }

    pub fn any_target(&self) -> Target {
        self.add_target(None, &self.carried_types())
    }

    /// Continues in `target`, and gives its counter.
    pub fn enter(&self, target: Target) -> Option<Value> {
        self.block.set(target.block);
        let phis = self.edit().stored_phis(target.block).to_vec();
        phis.iter().skip(target.counts.into()).for_each(|&phi| _ = self.keep(phi));
        target.counts.then(|| phis[0])
    }

    pub fn edge(&self, target: Target, counter: Option<Value>) -> Edge {
        let phis = self.edit().stored_phis(target.block).to_vec();
        let others = phis.iter().skip(target.counts.into()).map(|&phi| self.operand(self.ty(phi)));
        Edge { block: target.block, arguments: counter.filter(|_| target.counts).into_iter().chain(others).collect() }
    }

    pub fn terminate(&self, node: Node, ty: Type, edges: &[Edge]) -> Value {
        let blocks: Vec<_> = edges.iter().map(|edge| edge.block).collect();
        let terminator = self.build(|builder| builder.terminate(node, ty, &blocks));
        let has_weights = matches!(node.opcode, Branch | Switch) && self.one_in(4);
        let (mut function, from) = (self.edit(), self.block.get());
        for (index, edge) in edges.iter().enumerate() {
            let position = function.successors(from)[index].index as usize;
            for (phi, &argument) in function.stored_phis(edge.block).to_vec().into_iter().zip(&edge.arguments) {
                function.set_operand(phi, position, argument);
            }
            if has_weights {
                function.set_weight(from, index, self.pick(&[1, 1, 20, 2000]));
            }
        }
        terminator
    }

    /// Chooses the values for `targets`, and observes the others from `start` on.
    fn leave(&self, start: usize, targets: &[Target], counter: Option<Value>) -> Vec<Edge> {
        let edges: Vec<_> = targets.iter().map(|&target| self.edge(target, counter)).collect();
        self.settle(start, &edges.iter().flat_map(|edge| edge.arguments.clone()).collect::<Vec<_>>());
        edges
    }

    pub fn jump(&self, start: usize, target: Target, counter: Option<Value>) {
        self.terminate(Node::new(Jump, &[]), Type::VOID, &self.leave(start, &[target], counter));
    }

    /// Branches to `edges[0]` if `condition` holds, in either of the two ways to say so.
    fn branch(&self, condition: Value, edges: &[Edge]) {
        if self.one_in(8) {
            let inverse = self.apply_int(Xor, condition, 1);
            self.terminate(Node::new(Branch, &[inverse]), Type::VOID, &[edges[1].clone(), edges[0].clone()]);
        } else {
            self.terminate(Node::new(Branch, &[condition]), Type::VOID, edges);
        }
    }

    /// Builds `arm`, which must end its block, for when `condition` holds, and continues with the other case.
    pub fn divert(&self, condition: Value, arm: impl FnOnce(usize)) {
        let (taken, rest) = (self.plain_target(), self.plain_target());
        self.branch(condition, &[taken, rest].map(|target| self.edge(target, None)));
        self.enter(taken);
        self.scoped(arm);
        self.enter(rest);
    }

    /// Ends the block with a choice among `targets`, which are distinct.
    fn dispatch(&self, start: usize, targets: &[Target], counter: Option<Value>) {
        let edges = self.leave(start, targets, counter);
        match targets.len() {
            1 => _ = self.terminate(Node::new(Jump, &[]), Type::VOID, &edges),
            2 if !self.one_in(8) => self.branch(self.condition(), &edges),
            _ if self.one_in(8) => self.indirect_branch(&edges),
            ..=5 if self.one_in(5) => self.switch_with_dead_edges(&edges),
            _ => self.switch(&edges),
        }
    }

    /// A switch that never takes its default: on two bits, or on the order of two numbers, which never gives 2 either.
    fn switch_with_dead_edges(&self, edges: &[Edge]) {
        let ty = self.pick(&NATIVE_INTS);
        let (left, right) = (self.value(ty), self.value(ty));
        let bit = |predicate| self.cast(ZExt, self.icmp(predicate, left, right), Type::I8);
        let subject =
            if self.one_in(2) { self.cast(Trunc, left, Type::int(2)) } else { self.apply(Sub, &[bit(Sgt), bit(Slt)]) };
        let (ones, turn) = (mask(self.ty(subject).bits()), self.below(4) as u32);
        let case = |(value, index): (u64, u32)| Case { value, successor: 1 + index % (edges.len() as u32 - 1) };
        let cases = [0, 1, 2, ones].into_iter().zip(turn..).map(case).collect();
        let node = self.edit().switch_node(subject, cases);
        self.terminate(node, Type::VOID, edges);
    }

    fn switch(&self, edges: &[Edge]) {
        let ty = self.type_where(|ty| ty.is_int() && (8..=64).contains(&ty.bits())).unwrap_or(Type::I32);
        let count = edges.len() as u64 - 1 + self.pick(&[0, 0, 1, 3, 8, 24]);
        let (first, stride) =
            (if self.one_in(2) { 0 } else { constant::integer(self, ty.bits()) }, self.pick(&[1, 1, 1, 2, 7, 1000]));
        let is_sparse = self.one_in(4);
        let dense = |index: u64| first.wrapping_add((index * stride + u64::from(self.one_in(8))) as i64);
        let case = |index: u64| Case {
            value: (if is_sparse { constant::integer(self, ty.bits()) } else { dense(index) }) as u64 & mask(ty.bits()),
            successor: if index + 1 < edges.len() as u64 { index + 1 } else { self.below(edges.len() as u64) } as u32,
        };
        let mut cases: Vec<_> = (0..count).map(case).collect();
        cases.sort_by_key(|case| case.value);
        cases.dedup_by_key(|case| case.value);
        // An edge that lost its case gets another.
        for successor in 1..edges.len() as u32 {
            if cases.iter().all(|case| case.successor != successor) {
                let free = (0..).find(|&value| cases.iter().all(|case| case.value != value)).unwrap_or_default();
                cases.push(Case { value: free, successor });
            }
        }
        let mut subject = self.value(ty);
        if !is_sparse && !self.one_in(6) {
            let step = self.apply_int(Mul, self.apply_int(URem, subject, count as i64 + 2), stride as i64);
            subject = self.apply_int(Add, step, first.wrapping_sub(self.pick(&[0, stride as i64])));
        } else if self.one_in(2) {
            let hit = || self.int(ty, self.pick(&cases).value.wrapping_add(self.one_in(4).into()) as i64);
            subject = self.select(self.condition(), self.select(self.condition(), hit(), hit()), subject);
        }
        let node = self.edit().switch_node(subject, cases);
        self.terminate(node, Type::VOID, edges);
    }

    fn indirect_branch(&self, edges: &[Edge]) {
        let data = GlobalData {
            linkage: Linkage::Private,
            ..GlobalData::new("", GlobalKind::Label { function: self.global })
        };
        let labels: Vec<_> = edges.iter().map(|_| self.world.add_global(data.clone())).collect();
        self.world.update_function(self.global, |info| info.labels.extend(&labels));
        let mut operands: Vec<_> = labels.iter().map(|&label| self.address(label, 0)).collect();
        let address = if self.one_in(2) {
            let table = self.address(self.world.add_table(&labels), 0);
            self.load(Type::PTR, self.push(Node::index(table, self.index(labels.len() as u64 - 1).0, 8), Type::PTR), 8)
        } else {
            operands[1..].iter().fold(operands[0], |other, &label| self.select(self.condition(), label, other))
        };
        operands.insert(0, address);
        let node = self.edit().list_node(IndirectBranch, &operands);
        self.terminate(node, Type::VOID, edges);
    }

    /// Builds code that runs up to `times` times as often.
    pub fn repeated(&self, times: u64, build: impl FnOnce()) {
        let outer = self.weight.replace(self.weight.get() * times);
        build();
        self.weight.set(outer);
    }

    /// How many iterations a loop here may have; `None` if there is no room for one.
    pub fn iterations(&self) -> Option<u64> {
        let most = (HEAVIEST / self.weight.get()).min(self.pick(&[3, 4, 7, 8, 15, 31]));
        (most >= 3 && self.depth.get() < DEEPEST).then_some(most)
    }
}

/// Statements.
impl Body<'_> {
    /// An `if` or a `switch`, whose arms may be empty or fall through.
    pub fn fan(&self) {
        if self.depth.get() >= DEEPEST {
            return;
        }
        let join = self.any_target();
        let arms: Vec<_> = (0..self.pick(&[1, 1, 2, 2, 2, 3, 4, 6])).map(|_| self.plain_target()).collect();
        let mut targets = arms.clone();
        if arms.len() == 1 || self.one_in(4) {
            targets.insert(self.pick(&[0, arms.len()]), join);
        }
        self.dispatch(self.scope_size(), &targets, None);
        for (index, &arm) in arms.iter().enumerate() {
            self.scoped(|start| {
                self.enter(arm);
                self.learn(Known::Exit(join));
                self.nested_statements();
                self.jump(start, arms.get(index + 1).copied().filter(|_| self.one_in(6)).unwrap_or(join), None);
            });
        }
        self.enter(join);
        // A test of what the arms gave, to thread jumps through.
        if self.one_in(4) {
            self.early_exit();
        }
    }

    /// A cycle with two ways in, one of them the default of a switch that has a case for every number.
    pub fn dead_way_into_cycle(&self) {
        let ([dead, live], exit) = ([(); 2].map(|()| self.add_target(Some(Type::I64), &[])), self.plain_target());
        let cases = (0..2).map(|value| Case { value, successor: value as u32 + 1 }).collect();
        let (subject, zero) = (self.condition(), self.zero(Type::I64));
        let node = self.edit().switch_node(subject, cases);
        self.terminate(node, Type::VOID, &[dead, live, exit].map(|target| self.edge(target, Some(zero))));
        self.scoped(|start| self.jump(start, live, self.enter(dead)));
        self.scoped(|_| {
            let next = self.apply_int(Add, self.enter(live).expect("it counts"), 1);
            self.observe(next);
            self.branch(self.icmp_int(Ult, next, 3), &[dead, exit].map(|target| self.edge(target, Some(next))));
        });
        self.enter(exit);
    }

    /// Picks constants by the value of one integer, through compares or a switch: what becomes a switch or a table.
    pub fn chain_of_tests(&self) {
        let (ty, result) = (self.pick(&NATIVE_INTS), self.any_type());
        let (subject, join) = (self.apply_int(And, self.value(ty), 15), self.add_target(Some(result), &[]));
        let choose = |start| self.jump(start, join, Some(self.constant(result)));
        if self.one_in(2) {
            for _ in 0..self.between(2, 8) {
                self.divert(self.icmp_int(self.pick(&[Eq, Eq, Eq, Eq, Ult]), subject, self.below(16) as i64), choose);
            }
            choose(self.scope_size());
        } else {
            let arms: Vec<_> = (0..self.between(3, 12)).map(|_| self.plain_target()).collect();
            let first = self.below(4);
            let cases =
                (1..arms.len() as u32).map(|successor| Case { value: first + u64::from(successor) - 1, successor });
            let node = self.edit().switch_node(subject, cases.collect());
            self.terminate(node, Type::VOID, &arms.iter().map(|&arm| self.edge(arm, None)).collect::<Vec<_>>());
            for arm in arms {
                self.enter(arm);
                choose(self.scope_size());
            }
        }
        self.enter(join).map(|chosen| self.keep(chosen));
    }

    /// A `break`, a `continue`, a forward `goto` or a `return`.
    pub fn early_exit(&self) {
        let exit = self.find(|known| if let Known::Exit(target) = known { Some(target) } else { None });
        match exit.filter(|_| !self.one_in(8)) {
            Some(exit) => {
                let rest = self.plain_target();
                let edges = [exit, rest].map(|target| self.edge(target, None));
                self.branch(self.condition(), &edges);
                self.enter(rest);
            }
            // Returning is rare, so that the rest of the function runs too.
            None => {
                let rarely =
                    self.icmp_int(Eq, self.apply_int(And, self.load(Type::I64, self.hash.get(), 8), 0x70), 0x30);
                self.divert(self.apply(And, &[self.condition(), rarely]), |start| self.finish(start));
            }
        }
    }

    /// An operation that would trap, and the branch that keeps it from doing so.
    pub fn guarded_trap(&self) {
        let (ty, kind) = (self.pick(&NATIVE_INTS), self.below(3));
        if kind == 0 {
            return self.divert(self.never(), |_| {
                self.pick(&[None, Some(Trap), Some(DebugTrap)]).into_iter().for_each(|opcode| self.effect(opcode, &[]));
                self.build(|builder| builder.unreachable());
            });
        }
        let risky = match kind {
            1 => self.value(ty),
            _ => self.select(self.condition(), self.value(Type::PTR), self.zero(Type::PTR)),
        };
        let (join, arm) = (self.add_target(Some(ty), &[]), self.plain_target());
        let (edges, dividend) = ([self.edge(arm, None), self.edge(join, Some(self.operand(ty)))], self.value(ty));
        self.branch(self.icmp(Ne, risky, self.zero(self.ty(risky))), &edges);
        self.enter(arm);
        let result =
            if kind == 1 { self.apply(self.pick(&[UDiv, URem]), &[dividend, risky]) } else { self.load(ty, risky, 8) };
        self.jump(self.scope_size(), join, Some(result));
        self.enter(join).map(|result| self.keep(result));
    }

    /// A loop of at least one and at most `most` iterations.
    fn induction(&self, most: u64) -> Induction {
        let ty = self.pick(&NATIVE_INTS);
        let variable = || self.apply_int(Add, self.resize(self.index(most - 1).0, ty), 1);
        let count = if self.one_in(2) { variable() } else { self.int(ty, self.between(1, most) as i64) };
        let (zero, wrap) = (self.zero(ty), self.some_of(Flags::NUW | Flags::NSW));
        let up = Induction { start: zero, step: 1, flags: wrap, end: count, predicate: Ult, known: None };
        match self.below(8) {
            0..=2 => {
                Induction { predicate: self.pick(&[Ult, Slt, Ne]), known: Some(Known::Index(zero, most - 1)), ..up }
            }
            3 => Induction {
                step: self.between(2, 3) as i64,
                predicate: self.pick(&[Slt, Sle, Ule]),
                known: Some(Known::Index(zero, most)),
                ..up
            },
            4 => {
                let (predicate, flags) = (self.pick(&[Sgt, Ugt, Ne, Sge]), wrap & Flags::NSW);
                Induction { start: count, step: -1, flags, end: zero, predicate, known: Some(Known::Index(zero, most)) }
            }
            5 => {
                let (start, step) = (self.operand(ty), constant::integer(self, ty.bits()));
                let end = self.apply(Add, &[start, self.apply_int(Mul, count, step)]);
                Induction { start, step, flags: Flags::empty(), end, predicate: Ne, known: None }
            }
            _ => {
                let stride = self.pick(&[1, 2, 4, 8]);
                let region = self.raw_region(most * stride, true);
                let end = self.push(Node::index(region.base, self.resize(count, Type::I64), stride as u32), Type::PTR);
                let known = Some(Known::Region(Region { size: stride, align: region.align.min(stride), ..region }));
                let flags = self.some_of(Offset.allowed_flags());
                Induction {
                    start: region.base,
                    step: stride as i64,
                    flags,
                    end,
                    predicate: self.pick(&[Ne, Ult]),
                    known,
                }
            }
        }
    }

    pub fn counted_loop(&self) {
        let Some(most) = self.iterations() else { return };
        let induction = self.induction(most);
        let header = self.add_target(Some(self.ty(induction.start)), &self.carried_types());
        let (exit, tests_first, has_jumps) = (self.any_target(), self.one_in(2), self.one_in(2));
        let goes_on = |counter| self.icmp(induction.predicate, counter, induction.end);
        self.jump(self.scope_size(), header, Some(induction.start));
        let iterate = |start| {
            let counter = self.enter(header).unwrap_or(Value::NONE);
            if tests_first {
                let inside = self.plain_target();
                let edges = [inside, exit].map(|target| self.edge(target, None));
                self.branch(goes_on(counter), &edges);
                self.enter(inside);
            }
            self.repeated(most + 1, || self.loop_body(counter, induction.known, has_jumps.then_some(exit)));
            let next = match self.ty(counter) {
                Type::PTR => self.push(Node::offset(counter, induction.step), Type::PTR),
                _ => self.apply_int(Add, counter, induction.step),
            };
            self.with_flags(next, induction.flags);
            if tests_first {
                self.jump(start, header, Some(next));
            } else {
                let edges = self.leave(start, &[header, exit], Some(next));
                self.branch(goes_on(next), &edges);
            }
        };
        // With one way out, at the bottom, the code after the loop can use what it computed.
        if tests_first || has_jumps {
            self.scoped(iterate)
        } else {
            iterate(self.scope_size())
        }
        self.enter(exit);
    }

    fn loop_body(&self, counter: Value, known: Option<Known>, exit: Option<Target>) {
        match known {
            Some(Known::Index(_, bound)) => self.learn(Known::Index(counter, bound)),
            Some(Known::Region(region)) => self.learn(Known::Region(Region { base: counter, ..region })),
            _ => {}
        }
        if self.ty(counter).is_int() {
            self.keep(counter);
        }
        let Some(exit) = exit else { return self.statements(self.between(1, 8)) };
        let latch = self.any_target();
        self.scoped(|start| {
            [latch, exit].into_iter().for_each(|target| self.learn(Known::Exit(target)));
            self.nested_statements();
            self.early_exit();
            self.nested_statements();
            self.jump(start, latch, None);
        });
        self.enter(latch);
    }

    /// Blocks with arbitrary edges among them. A counter bounds the edges that lead back.
    pub fn web(&self) {
        let Some(most) = self.iterations().map(|most| most.min(7)) else { return };
        let types = self.carried_types();
        let mut nodes: Vec<_> = (0..self.between(2, 6)).map(|_| self.add_target(Some(Type::I32), &types)).collect();
        let exit = self.any_target();
        nodes.push(exit);
        // Each node leads to the next, so that all are reached.
        let successors = |next: usize| {
            let mut chosen = vec![next];
            chosen.extend(self.some(self.pick(&[1, 2, 4]), || self.below(nodes.len() as u64) as usize));
            chosen.sort_unstable();
            chosen.dedup();
            (chosen[0] < next, chosen.into_iter().map(|index| nodes[index]).collect::<Vec<_>>())
        };
        self.dispatch(self.scope_size(), &successors(0).1, Some(self.zero(Type::I32)));
        for (index, &node) in nodes[..nodes.len() - 1].iter().enumerate() {
            self.scoped(|start| {
                let (mut counter, (leads_back, targets)) = (self.enter(node), successors(index + 1));
                self.repeated(most + 1, || self.nested_statements());
                if let Some(old) = counter.filter(|_| leads_back) {
                    self.divert(self.icmp_int(Uge, old, most as i64), |start| self.jump(start, exit, None));
                    counter = Some(self.apply_int(Add, old, 1));
                }
                self.dispatch(start, &targets, counter);
            });
        }
        self.enter(exit);
    }
}

/// A loop's counter goes on while `counter predicate end`.
#[derive(Clone, Copy)]
struct Induction {
    start: Value,
    step: i64,
    flags: Flags,
    end: Value,
    predicate: hardie_ir::IntPredicate,
    /// What the counter is good for, with any value in its place.
    known: Option<Known>,
}
