//! Decides whether a loop is vectorized, and how. It adds no instruction that stays.

use hardie_ir::{Align, Function, IdVec, IntPredicate, Location, Opcode, Type, Value};
use smallvec::SmallVec;

use super::body::Stage;
use super::dependence::Dependences;
use super::import::Importer;
use super::memory::{Cell, Group, Memory};
use super::paths::Paths;
use super::{Verdict, require};
use crate::analysis::alias::Aliases;
use crate::analysis::evolution::{Affine, Evolution, Expr, Outline, Relation};
use crate::analysis::nest::target;
use crate::analysis::touches::root_of;
use crate::analysis::values::is_dereferenceable;
use crate::loops::is_brief;
use crate::unit::Unit;
use crate::vectorize::bundle::Leaves;
use crate::vectorize::graph::{Form, Graph, Term, Terms};
use crate::vectorize::range::Range;
use crate::vectorize::reduce::{Operation, Part};

pub const UNCOUNTED: &str = "the number of its iterations is not known when it starts";
const TANGLED: &str = "a variable depends on its earlier value, and is no reduction";
const MAX_ASSUMPTIONS: usize = 6;
const MAX_FOCUSED_BLOCKS: usize = 48;

/// A scalar that the vector loop takes or leaves.
#[derive(Clone)]
pub struct Carry {
    pub ty: Type,
    pub kind: CarryKind,
}

#[derive(Clone)]
pub enum CarryKind {
    /// A term in the last iteration. With a phi, that sees it in the following one.
    Last { term: Term, phi: Option<Term> },
    /// The parts are made from the terms once those are narrowed.
    Reduce { operation: Operation, terms: Vec<(Term, bool)>, parts: Vec<Part>, choice: Option<Choice> },
}

/// A phi that keeps its value until a condition holds.
#[derive(Clone, Copy)]
pub enum Choice {
    /// It becomes this shared term. The reduction says whether the condition ever held.
    Fixed(Term),
    /// It becomes this counter. The reduction gives the last iteration in which the condition held.
    Counter(usize),
}

/// Where a value comes from once the vector loop is done.
#[derive(Clone, Copy)]
pub enum Origin {
    Carry(usize),
    Counter(usize),
    /// The exit's phi has an operand from before the loop.
    Unchanged,
}

#[derive(Clone)]
pub struct Store {
    pub group: usize,
    pub value: Term,
    pub mask: Option<Term>,
    pub location: Location,
}

/// How many iterations there are, as `i64`s.
#[derive(Clone, Copy)]
pub struct Counts {
    /// Those that run to their end.
    pub whole: Expr,
    /// After so many, the latch leaves the loop.
    pub total: Option<Expr>,
}

/// Choices that only a trial can judge.
#[derive(Clone, Copy)]
pub struct Style {
    /// What ends up in lanes this wide is computed in them throughout.
    pub least_bits: u32,
    /// Whether small records are put together as integers, and not by shuffles.
    pub merges_fields: bool,
}

pub struct Plan {
    pub outline: Outline,
    pub graph: Graph,
    pub groups: Vec<Group>,
    pub stores: Vec<Store>,
    pub counters: Vec<Affine>,
    pub carries: Vec<Carry>,
    /// For each phi of the header, and for each of the latch's exit if the vector loop can lead there.
    pub entering: Vec<Origin>,
    pub leaving: Vec<Origin>,
    pub counts: Counts,
    pub reads_ahead: bool,
    /// Whether the first lane has the last iteration of a round.
    pub is_backwards: bool,
    /// Whether it is one of many things that its function does. It then gets less code.
    pub is_incidental: bool,
    pub tests: Vec<Relation>,
    /// The vector loops, the widest first.
    pub stages: SmallVec<[Stage; 2]>,
    /// The fewest iterations for which they run.
    pub least: u32,
}

pub struct Planner<'a> {
    pub function: &'a mut Function,
    pub unit: &'a Unit<'a>,
    pub aliases: Aliases<'a>,
    pub evolution: Evolution<'a>,
    pub terms: IdVec<Value, Term>,
}

impl Planner<'_> {
    pub fn plan(&mut self, outline: &Outline) -> Verdict<Plan> {
        let (nest, vectors, mut tests) = (self.evolution.nest, crate::vectorize::vector_unit(self.unit), Vec::new());
        let paths = Paths { blocks: nest.loops.blocks(outline.of) };
        let backedges = self.evolution.backedges_assuming(self.function, outline.of, &mut tests).ok_or(UNCOUNTED)?;
        let most = self.evolution.max_backedges(self.function, outline.of).saturating_add(1);
        require(most > 1 && !is_brief(self.function, outline), "it has too few iterations")?;
        let mut memory = self.find_accesses(outline, paths, backedges, &mut tests)?;
        memory.form_groups(self.function, paths, vectors)?;
        require(tests.len() <= MAX_ASSUMPTIONS, "too many of its counters may wrap")?;
        let mut counts = self.counts(outline, backedges);
        counts.total = counts.total.filter(|_| !memory.reads_ahead);
        let mut plan = Plan {
            outline: outline.clone(),
            graph: Graph::new(vectors),
            groups: Vec::new(),
            stores: Vec::new(),
            counters: Vec::new(),
            carries: Vec::new(),
            entering: Vec::new(),
            leaving: Vec::new(),
            counts,
            reads_ahead: memory.reads_ahead,
            is_backwards: false,
            is_incidental: nest.loops.order().len() > MAX_FOCUSED_BLOCKS,
            tests,
            stages: SmallVec::new(),
            least: 0,
        };
        plan.graph.record_sizes = memory.groups.iter().map(|group| group.record_size().unwrap_or(0)).collect();
        self.import(&mut plan, paths, &memory, backedges)?;
        plan.groups = std::mem::take(&mut memory.groups);
        let dependences =
            Dependences::find(self.function, self.unit, &self.aliases.in_loop(&nest.loops, outline.of), &memory)?;
        plan.choose_direction();
        // Such a loop is written out, and no `memcpy`, because its ranges are short or overlap.
        let is_hopeless = plan.is_incidental && dependences.test_count() > 0 && plan.only_copies();
        require(!is_hopeless, "it only copies, between ranges that may overlap")?;
        let instructions = nest.instructions(self.function, outline.of);
        let scalar_cost = instructions.map(|value| vectors.cost(self.function, value)).sum::<u32>();
        plan.choose_stages(self.function, scalar_cost, dependences.most_lanes, most, dependences.test_count())?;
        plan.tests.extend(dependences.tests(&mut self.evolution, plan.stages[0].lanes, backedges));
        let mut proves = |test: Relation| self.evolution.proves(self.function, test, outline.preheader);
        require(!plan.tests.iter().any(|&test| proves(test.inverse())), "its accesses overlap")?;
        plan.tests.retain(|&test| !proves(test));
        Ok(plan)
    }

    fn counts(&mut self, outline: &Outline, backedges: Expr) -> Counts {
        let Some(last) = outline.exits.iter().position(|exit| exit.block == outline.latch) else {
            return Counts { whole: backedges, total: None };
        };
        if outline.exits.len() == 1 {
            return Counts { whole: backedges.plus(1), total: Some(backedges.plus(1)) };
        }
        let count = |exit: usize| {
            let count = self.evolution.exit_count(self.function, outline.of, exit)?;
            Some(self.evolution.freeze(count).plus((exit == last).into()))
        };
        let counts: Option<Vec<Expr>> = (0..outline.exits.len()).map(count).collect();
        let Some(counts) = counts.filter(|_| self.function.successors(outline.latch).len() == 2) else {
            return Counts { whole: backedges, total: None };
        };
        let whole = counts.iter().fold(counts[0], |least, &count| self.evolution.extreme(Opcode::UMin, least, count));
        Counts { whole, total: Some(counts[last]) }
    }

    fn find_accesses(
        &mut self,
        outline: &Outline,
        paths: Paths,
        backedges: Expr,
        tests: &mut Vec<Relation>,
    ) -> Verdict<Memory> {
        let (function, mut memory) = (&*self.function, Memory::default());
        for (position, access) in self.evolution.nest.instructions(function, outline.of).enumerate() {
            if matches!(function.opcode(access), Opcode::Load | Opcode::Store) {
                let address = self.evolution.of(function, function.operand(access, 0));
                let address = self.evolution.affine_assuming(address, outline.of, backedges, tests);
                memory.add(function, access, position, address.ok_or("an address does not move in equal steps")?)?;
            }
        }
        for cell in &mut memory.cells {
            cell.is_readable =
                cell.is_always_accessed(self.function, paths) || self.stays_in_object(outline, cell).is_some();
        }
        Ok(memory)
    }

    /// Whether all places of `cell` lie in an object of known size.
    fn stays_in_object(&mut self, outline: &Outline, cell: &Cell) -> Option<()> {
        let root = root_of(self.function, self.function.operand(cell.accesses[0].0, 0));
        let offset = self.evolution.of(self.function, root).distance_to(cell.address.start)?;
        let (offset, step) = (u64::try_from(offset).ok()?, cell.address.step.as_bits()?);
        let last = self.evolution.max_backedges(self.function, outline.of).checked_mul(step)?.checked_add(offset)?;
        is_dereferenceable(self.function, self.unit, root, last.checked_add(cell.size() as u64)?, Align::ONE)
            .then_some(())
    }

    /// Makes the terms of all that the loop stores, carries and leaves behind.
    fn import(&mut self, plan: &mut Plan, paths: Paths, memory: &Memory, backedges: Expr) -> Verdict<()> {
        let (function, outline) = (&*self.function, plan.outline.clone());
        self.terms.resize(function.value_count(), Term::NONE);
        let mut carried = Vec::new();
        for phi in function.phis(outline.header) {
            let (ty, affine) = (function.ty(phi), self.evolution.affine_of(function, phi, outline.of));
            let origin = affine.map_or(Origin::Carry(carried.len()), |affine| Origin::Counter(plan.counter(affine)));
            plan.entering.push(origin);
            match origin {
                Origin::Counter(index) if ty != Type::PTR => {
                    self.terms[phi] = plan.graph.push(Form::Counter(index), &[], ty);
                    plan.graph.refine(self.terms[phi], counter_range(&mut self.evolution, function, phi));
                }
                Origin::Carry(index) => {
                    self.terms[phi] = plan.graph.push(Form::Carried(index), &[], ty);
                    carried.push((self.terms[phi], outline.next(function, phi)));
                }
                _ => {}
            }
        }
        let nest = self.evolution.nest;
        let mut importer = Importer { function, nest, paths, memory, graph: &mut plan.graph, terms: &mut self.terms };
        let nexts: Terms = carried.iter().map(|&(_, next)| importer.term(next)).collect::<Verdict<_>>()?;
        for (index, group) in memory.groups.iter().enumerate().filter(|(_, group)| !group.stored.is_empty()) {
            plan.stores.push(import_store(&mut importer, index, group)?);
        }
        let exit =
            outline.exits.iter().find(|exit| exit.block == outline.latch).filter(|_| plan.counts.total.is_some());
        let mut lasts = Vec::new();
        for value in
            exit.into_iter().flat_map(|&exit| function.phis(target(function, exit))).map(|phi| function.operand(phi, 0))
        {
            plan.leaving.push(if !nest.defines(function, outline.of, value) {
                Origin::Unchanged
            } else if let Some(affine) = self.evolution.affine_of(function, value, outline.of) {
                plan.counters.push(affine);
                Origin::Counter(plan.counters.len() - 1)
            } else {
                let term = importer.term(value)?;
                Origin::Carry(nexts.iter().position(|&next| next == term).unwrap_or_else(|| {
                    lasts.push(term);
                    nexts.len() + lasts.len() - 1
                }))
            });
        }
        for (&(phi, _), next) in carried.iter().zip(nexts) {
            let kind = plan.classify(phi, next, backedges)?;
            plan.carries.push(Carry { ty: plan.graph[phi].ty, kind });
        }
        plan.carries.extend(
            lasts.into_iter().map(|term| Carry { ty: plan.graph[term].ty, kind: CarryKind::Last { term, phi: None } }),
        );
        plan.check_carries()
    }
}

fn counter_range(evolution: &mut Evolution, function: &Function, phi: Value) -> Range {
    let expr = evolution.of(function, phi);
    let (low, high) = evolution.bounds(function, expr, true, function.block_of(phi));
    Range { low, high }
}

/// In a loop, a bundle pays only if it takes no record apart.
struct WholeRecords;

impl Leaves for WholeRecords {
    fn can_load(&self, graph: &Graph, stream: usize, offsets: &[i32], size: u32) -> bool {
        graph.record_sizes[stream] == offsets.len() as u32 * size
    }

    fn gather(&mut self, graph: &mut Graph, members: &[Term]) -> Option<Term> {
        let is_simple = |&member: &Term| member == members[0] || !(graph[member].varies || graph[members[0]].varies);
        (members.iter().all(is_simple) && graph.bits(members[0]) > 1).then(|| graph.record(members))
    }
}

fn import_store(importer: &mut Importer, index: usize, group: &Group) -> Verdict<Store> {
    let cells = &importer.memory.cells;
    let results: Vec<[Term; 2]> =
        group.stored.iter().map(|&cell| importer.result(&cells[cell])).collect::<Verdict<_>>()?;
    let (fields, graph): (Terms, _) = (results.iter().map(|result| result[0]).collect(), &mut *importer.graph);
    let value = match fields[..] {
        [only] => only,
        _ => graph.bundle(&fields, &mut WholeRecords).unwrap_or_else(|| graph.record(&fields)),
    };
    let (store, _) = cells[group.stored[0]].all(importer.function, Opcode::Store).next().expect("the cell is stored");
    let mask = Some(results[0][1]).filter(|&mask| graph.as_bits(mask) != Some(1));
    Ok(Store { group: index, value, mask, location: importer.function.location(store) })
}

impl Plan {
    fn counter(&mut self, affine: Affine) -> usize {
        self.counters.push(affine);
        self.counters.len() - 1
    }

    fn classify(&mut self, phi: Term, next: Term, backedges: Expr) -> Verdict<CarryKind> {
        let reduce = |operation, terms, choice| CarryKind::Reduce { operation, terms, parts: Vec::new(), choice };
        if self.graph[next].carried & self.graph[phi].carried == 0 {
            return Ok(CarryKind::Last { term: next, phi: Some(phi) });
        } else if let Some(reduction) = self.graph.reduction(phi, next) {
            return Ok(reduce(reduction.operation, reduction.terms, None));
        }
        let is_float = self.graph[phi].ty.is_float();
        let reason = if is_float { "it combines floats in an order that no flag lets it change" } else { TANGLED };
        let [condition, chosen] = self.graph.choice(phi, next).ok_or(reason)?;
        if !self.graph[chosen].varies {
            return Ok(reduce(Operation::plain(Opcode::Or), vec![(condition, false)], Some(Choice::Fixed(chosen))));
        }
        let counter = self.graph.split(chosen, Opcode::Trunc).map_or(chosen, |[wide]| wide);
        let Form::Counter(counter) = self.graph[counter].form else { return Err(TANGLED) };
        let number = self.counter(Affine { start: Expr::int(Type::I32, 0), step: Expr::int(Type::I32, 1) });
        let arms = [self.graph.push(Form::Counter(number), &[], Type::I32), self.graph.int(Type::I32, -1)];
        let found = self.graph.apply(Opcode::Select, &[condition, arms[0], arms[1]]);
        let limit = Expr::int(Type::I64, i32::MAX.into());
        self.tests.push(Relation { predicate: IntPredicate::Ult, left: backedges, right: limit });
        Ok(reduce(Operation::plain(Opcode::SMax), vec![(found, false)], Some(Choice::Counter(counter))))
    }

    /// The carries that pass a term on, each after those that its term depends on.
    pub fn recurrences(&self) -> Vec<usize> {
        let (mut order, mut known) = (Vec::new(), 0);
        let is_ready = |index: usize, known: u64| match self.carries[index].kind {
            CarryKind::Last { term, phi: Some(_) } => known >> index & 1 == 0 && self.graph[term].carried & !known == 0,
            _ => false,
        };
        while let Some(index) = (0..self.carries.len()).find(|&index| is_ready(index, known)) {
            order.push(index);
            known |= 1 << index;
        }
        order
    }

    /// Nothing may see the partial result of a reduction, or depend on itself by way of other phis.
    fn check_carries(&mut self) -> Verdict<()> {
        let known = self.recurrences().iter().fold(0, |known, index| known | 1 << index);
        let (graph, roots) = self.roots();
        require(!roots.is_empty(), "it computes nothing")?;
        require(roots.iter().all(|root| graph[**root].carried & !known == 0), TANGLED)
    }

    fn roots(&mut self) -> (&mut Graph, Vec<&mut Term>) {
        let mut roots = Vec::new();
        for store in &mut self.stores {
            roots.extend([&mut store.value].into_iter().chain(&mut store.mask));
        }
        for carry in &mut self.carries {
            match &mut carry.kind {
                CarryKind::Last { term, .. } => roots.push(term),
                CarryKind::Reduce { terms, .. } => roots.extend(terms.iter_mut().map(|(term, _)| term)),
            }
        }
        (&mut self.graph, roots)
    }

    /// All terms that a round computes.
    pub fn live(&self) -> Vec<Term> {
        let stored = self.stores.iter().flat_map(|store| [store.value].into_iter().chain(store.mask));
        let carried = self.carries.iter().flat_map(|carry| match &carry.kind {
            CarryKind::Last { term, .. } => vec![*term],
            CarryKind::Reduce { parts, .. } => parts.iter().flat_map(Part::terms).collect(),
        });
        self.graph.live(stored.chain(carried))
    }

    /// Brings the terms into the form that is widened.
    pub fn improve(&mut self, style: Style) {
        if style.merges_fields {
            for store in &mut self.stores {
                store.value = self.graph.merged(store.value).unwrap_or(store.value);
            }
        }
        let (graph, mut roots) = self.roots();
        graph.find_idioms(&mut roots);
        graph.narrow(&mut roots, style.least_bits);
        for carry in &mut self.carries {
            if let CarryKind::Reduce { operation, terms, parts, .. } = &mut carry.kind {
                let part = |&(term, is_subtracted)| Part::new(&mut self.graph, *operation, term, is_subtracted);
                parts.extend(terms.iter().map(part));
            }
        }
    }

    /// The styles that may differ in their cost.
    pub fn styles(&mut self) -> Vec<Style> {
        let can_merge = self.stores.iter().any(|store| self.graph.merged(store.value).is_some());
        let extends = self.groups.iter().any(|group| group.stored.is_empty() && group.element.bits() < 32);
        let widths = if extends && self.graph.unit.extends_loads() { &[8, 32][..] } else { &[8] };
        let styles = widths
            .iter()
            .flat_map(|&least_bits| [false, true].map(|merges_fields| Style { least_bits, merges_fields }));
        styles.filter(|style| can_merge || !style.merges_fields).collect()
    }

    fn only_copies(&self) -> bool {
        let is_copy = |store: &Store| matches!(self.graph[store.value].form, Form::Load(..));
        self.carries.is_empty() && self.stores.iter().all(is_copy)
    }

    fn choose_direction(&mut self) {
        let moving = self.groups.iter().filter(|group| group.address.step.as_bits() != Some(0));
        self.is_backwards = moving.clone().all(|group| group.is_dense)
            && 2 * moving.clone().filter(|group| group.is_descending()).count() > moving.count()
            && self.recurrences().is_empty();
    }

    pub fn describe(&self) -> String {
        let Stage { lanes, copies } = self.stages[0];
        let tests = match self.tests.len() {
            0 => String::new(),
            1 => ", after 1 test".into(),
            count => format!(", after {count} tests"),
        };
        format!("loop vectorized: {copies} x {lanes} iterations a round{tests}")
    }
}
