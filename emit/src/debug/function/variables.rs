//! Finds where each variable is at each point of the code.
//!
//! One walk follows both the state of the source and the places of values. A variable is looked at again only when its
//! term changes, or the place of a value that was consulted for it. The fragments of a variable are joined afterwards.

use hardie_ir::debug::{Cursor, DebugNode, Fragment, Key, Kind, Local, StaleBytes, State, Term};
use hardie_ir::{IdVec, Location};
use hardie_mir::{Block, FrameShape, Op, Span};
use hashbrown::HashMap;
use smallvec::SmallVec;

use super::expression::{Program, Translator};
use super::scopes::{Scope, Scopes};
use super::values::Values;
use super::{Description, Event, Expression, GlobalAddress, Item, Mark, Point, Stay};
use crate::Job;

/// The most fragments of a variable that are shown.
const MOST_FRAGMENTS: usize = 32;

/// A source variable or label, in one inlined call.
struct Variable {
    node: DebugNode,
    scope: Scope,
    is_inlined: bool,
}

/// A whole variable or a fragment, which has one place at a time.
struct Part {
    variable: u32,
    fragment: Option<Fragment>,
    local: Local,
    /// From the start of its scope's code to the end.
    extent: (Point, Point),
    /// If it lives in memory: an address, and its distance from that.
    home: Option<(Term, u32)>,
    /// Since when it has been where it is now.
    open: Option<(Point, Expression)>,
}

/// Expressions, in the way that a [`Description`] keeps them.
#[derive(Default)]
struct Store {
    bytes: Vec<u8>,
    addresses: Vec<GlobalAddress>,
}

impl Store {
    fn add(&mut self, program: &Program) -> Expression {
        let (bytes, addresses) = (self.bytes.len(), self.addresses.len());
        self.bytes.extend_from_slice(&program.bytes);
        self.addresses.extend_from_slice(&program.addresses);
        Expression { bytes: Span::new(bytes, self.bytes.len()), addresses: Span::new(addresses, self.addresses.len()) }
    }

    fn holds(&self, expression: Expression, program: &Program) -> bool {
        self.bytes[expression.bytes.range()] == program.bytes
            && self.addresses[expression.addresses.range()] == program.addresses
    }

    fn append_to(&self, expression: Expression, program: &mut Program) {
        let start = program.bytes.len() as u32;
        let addresses = self.addresses[expression.addresses.range()].iter();
        program.addresses.extend(addresses.map(|&(at, global, offset)| (start + at, global, offset)));
        program.bytes.extend_from_slice(&self.bytes[expression.bytes.range()]);
    }
}

struct Finder<'a> {
    job: Job<'a>,
    frame: &'a FrameShape,
    variables: Vec<Variable>,
    parts: Vec<Part>,
    /// The part of each local that states give values.
    part_of: IdVec<Local, Option<u32>>,
    store: Store,
    program: Program,
    /// Each with the number of its part.
    stays: Vec<(u32, Stay)>,
}

/// Adds the function's variables and labels to their scopes.
pub fn describe(job: Job, marks: &[Mark], scopes: &mut Scopes, out: &mut Description) {
    let Some(frame) = &job.function.debug.frame else { return };
    let part_of = IdVec::filled(job.function.debug.source.locals.len(), None);
    let (variables, parts, store, program, stays) = Default::default();
    let mut finder = Finder { job, frame, variables, parts, part_of, store, program, stays };
    finder.gather(scopes);
    let moving = finder.place_settled_homes();
    if !moving.is_empty() || !job.function.debug.source.states.is_empty() {
        finder.walk(marks, moving);
    }
    (0..finder.parts.len() as u32).for_each(|part| finder.close(part, out.end));
    finder.finish(scopes, out);
}

impl Finder<'_> {
    fn gather(&mut self, scopes: &Scopes) {
        let (source, metadata) = (&self.job.function.debug.source, &self.job.module.context.metadata);
        let mut numbers = HashMap::with_capacity(source.locals.len());
        let mut number_of = |node: DebugNode, call: Location| {
            *numbers.entry((node, call)).or_insert_with(|| {
                let is_local = matches!(metadata.get(node).kind, Kind::LocalVariable | Kind::Label);
                let scope = scopes.around(node, call).filter(|_| is_local)?;
                self.variables.push(Variable { node, scope, is_inlined: call != Location::NONE });
                Some((self.variables.len() as u32 - 1, scope))
            })
        };
        self.parts.reserve(source.locals.len());
        let stale = StaleBytes::new(source);
        for (local, data) in source.locals.entries() {
            let Some((variable, scope)) = number_of(data.node, data.inlined_at) else { continue };
            let extent = scopes.extent(scope);
            let whole = Part { variable, fragment: data.fragment, local, extent, home: None, open: None };
            if data.home == Term::NONE {
                self.part_of[local] = Some(self.parts.len() as u32);
                self.parts.push(whole);
                continue;
            }
            let size = if stale.is_empty() { u32::MAX } else { data.bits(metadata) } / 8;
            for range in stale.intact(source, data.home, size.max(1)) {
                let offset = data.fragment.map_or(0, |outer| outer.offset).saturating_add(8 * range.start);
                let fragment = match range.end - range.start {
                    length if length >= size => data.fragment,
                    _ if size == u32::MAX / 8 => continue,
                    length => Some(Fragment { offset, size: 8 * length }),
                };
                self.parts.push(Part { fragment, home: Some((data.home, range.start)), ..whole });
            }
        }
        let retained = metadata.get(metadata.get(source.subprogram).node(Key::RetainedNodes));
        retained.nodes().for_each(|node| _ = number_of(node, Location::NONE));
    }

    /// Places the parts that are in the frame throughout, and returns the others that live in memory.
    fn place_settled_homes(&mut self) -> Vec<u32> {
        let mut moving = Vec::new();
        for index in 0..self.parts.len() as u32 {
            if self.parts[index as usize].home.is_some() && !self.update(index, 0, Term::NONE, None) {
                moving.push(index);
            }
        }
        moving
    }

    /// Looks for a part from `point` on, and says whether it was found. `term` is its value, unless it has a home.
    fn update(&mut self, index: u32, point: Point, term: Term, values: Option<&Values>) -> bool {
        self.program.clear();
        let (debug, part) = (&self.job.function.debug, &self.parts[index as usize]);
        let mut translator = Translator { debug, top: self.frame.top, values, out: &mut self.program };
        let is_found = match part.home {
            Some((address, offset)) => translator.locate_at(address, offset).is_some(),
            None => term != Term::NONE && translator.locate(term).is_some(),
        };
        if !(is_found && part.open.is_some_and(|(_, known)| self.store.holds(known, &self.program))) {
            self.close(index, point);
            self.parts[index as usize].open = is_found.then(|| (point, self.store.add(&self.program)));
        }
        is_found
    }

    #[inline]
    fn close(&mut self, index: u32, end: Point) {
        let part = &mut self.parts[index as usize];
        if let Some((start, expression)) = part.open.take() {
            let stay = Stay { start: start.max(part.extent.0), end: end.min(part.extent.1), expression };
            self.stays.extend((stay.start < stay.end).then_some((index, stay)));
        }
    }

    fn walk(&mut self, marks: &[Mark], mut due: Vec<u32>) {
        let function = self.job.function;
        let (source, mut values) = (&function.debug.source, Values::new(function, self.frame));
        let (mut cursor, mut changed) = (Cursor::new(source), Vec::new());
        // For each label, a linked list of the parts that have consulted it since it last changed.
        let (mut first, mut links) = (vec![u32::MAX; values.label_count()], Vec::<(u32, u32)>::new());
        let mut starts: Vec<(u32, Block)> =
            function.blocks.entries().map(|(block, data)| (data.insts.start, block)).collect();
        starts.sort_unstable();
        let (mut running, mut expected, mut seen) = (None, 0, vec![usize::MAX; self.parts.len()]);
        let mut is_shared = false;
        for (step, mark) in marks.iter().enumerate() {
            match (mark.event, running) {
                (Event::Callee, Some(call)) => values.call(call),
                _ => running.take().into_iter().for_each(|inst| values.run(inst)),
            }
            match mark.event {
                Event::Block(block) => {
                    values.enter(block);
                    (expected, is_shared) = (function.blocks[block].insts.start, false);
                    continue;
                }
                Event::Inst(index) => {
                    let skipped = function.insts.as_slice().get(expected as usize..index as usize);
                    if skipped.is_none_or(|skipped| skipped.iter().any(|inst| inst.op.is_terminator())) {
                        // This is a copy of another block.
                        values.enter(starts[starts.partition_point(|start| start.0 <= index) - 1].1);
                    }
                    let inst = &function.insts[index as usize];
                    if inst.op == Op::Assembly {
                        values.call(inst);
                    }
                    (running, expected) = (Some(inst), index + 1);
                }
                Event::Shared => is_shared = true,
                Event::Callee | Event::Jump => {}
            }
            if is_shared {
                values.forget_all();
            }
            let state = mark.location.some().map_or(source.entry, |location| source.locations[location].state);
            cursor.move_to(source, if is_shared { State::NONE } else { state }, &mut changed);
            due.extend(changed.drain(..).filter_map(|local| self.part_of[local]));
            for label in values.changed.drain(..) {
                let link = |at: u32| links.get(at as usize);
                let head = link(std::mem::replace(&mut first[label as usize], u32::MAX));
                due.extend(std::iter::successors(head, |own| link(own.1)).map(|own| own.0));
            }
            for part in due.drain(..).filter(|&part| std::mem::replace(&mut seen[part as usize], step) != step) {
                let Part { local, home, open, extent, .. } = self.parts[part as usize];
                let term = cursor.value(local);
                if mark.point >= extent.1 || (term == Term::NONE && home.is_none() && open.is_none()) {
                    continue;
                }
                self.update(part, mark.point, term, Some(&values));
                for &label in &self.program.consulted {
                    links.push((part, std::mem::replace(&mut first[label as usize], links.len() as u32)));
                }
            }
        }
    }

    fn finish(mut self, scopes: &mut Scopes, out: &mut Description) {
        let (mut stays, counts) = self.stays_by_variable();
        let (mut rest, mut joined) = (&mut stays[..], Store::default());
        for (number, count) in counts.into_iter().enumerate() {
            let own = rest.split_off_mut(..count as usize).unwrap_or_default();
            own.sort_by_key(|stay| stay.1.start);
            let Variable { node, scope, is_inlined } = self.variables[number];
            // In an inlined call, a debugger finds a variable that has no place in the abstract subprogram.
            if own.is_empty() && is_inlined {
                continue;
            }
            let entry = self.job.module.context.metadata.get(node);
            if entry.kind == Kind::Label {
                // A label is assigned where it stands, but the code that it dominates may be placed before it.
                let rows = |stay: Stay| &out.rows[out.rows.partition_point(|row| row.point < stay.start)..];
                let is_there =
                    |stay: &Stay| rows(*stay).first().is_none_or(|row| u64::from(row.line) >= entry.number(Key::Line));
                let point = own.iter().map(|stay| stay.1).find(is_there).map(|stay| stay.start);
                scopes.add_member(scope, node, Item::Label(node, point));
                continue;
            }
            let first = out.stays.len();
            self.join(own, node, &mut joined, &mut out.stays);
            let item = match keep_within(&mut out.stays, first, scopes.ranges(scope), &joined) {
                Some(expression) => Item::Settled(node, expression),
                None if first == out.stays.len() && is_inlined => continue,
                None => Item::Variable(node, Span::new(first, out.stays.len())),
            };
            scopes.add_member(scope, node, item);
        }
        (out.bytes, out.addresses) = (joined.bytes, joined.addresses);
    }

    /// The stays in the order of their variables, and how many each has.
    fn stays_by_variable(&mut self) -> (Vec<(u32, Stay)>, Vec<u32>) {
        let (stays, mut counts) = (std::mem::take(&mut self.stays), vec![0u32; self.variables.len()]);
        let variable = |part: u32| self.parts[part as usize].variable as usize;
        stays.iter().for_each(|stay| counts[variable(stay.0)] += 1);
        let mut next: Vec<u32> =
            counts.iter().scan(0, |sum, count| Some(std::mem::replace(sum, *sum + count))).collect();
        let mut sorted = stays.clone();
        for stay in stays {
            let position = &mut next[variable(stay.0)];
            sorted[*position as usize] = stay;
            *position += 1;
        }
        (sorted, counts)
    }

    /// Appends the stays of a whole variable, given those of its parts in the order of their starts.
    fn join(&mut self, mut own: &[(u32, Stay)], node: DebugNode, joined: &mut Store, out: &mut Vec<Stay>) {
        let mut active: SmallVec<[(Option<Fragment>, Stay); 8]> = SmallVec::new();
        let (mut start, first) = (0, out.len());
        loop {
            active.retain(|(_, stay)| stay.end > start);
            while let Some(&(part, stay)) = own.first().filter(|next| next.1.start <= start) {
                let fragment = self.parts[part as usize].fragment;
                if active.len() < MOST_FRAGMENTS {
                    active.insert(active.partition_point(|other| other.0 <= fragment), (fragment, stay));
                }
                own = &own[1..];
            }
            let bounds = active.iter().map(|(_, stay)| stay.end).chain(own.first().map(|next| next.1.start));
            let Some(end) = bounds.min() else { return };
            if !active.is_empty() {
                self.compose(&active, node);
                match out[first..].last_mut().filter(|last| joined.holds(last.expression, &self.program)) {
                    Some(last) if last.end == start => last.end = end,
                    same => {
                        let expression = same.map_or_else(|| joined.add(&self.program), |last| last.expression);
                        out.push(Stay { start, end, expression });
                    }
                }
            }
            start = end;
        }
    }

    /// Writes the expression of a variable whose known parts, in order, are `active`.
    fn compose(&mut self, active: &[(Option<Fragment>, Stay)], node: DebugNode) {
        self.program.clear();
        let mut covered = 0;
        for &(fragment, stay) in active {
            let Some(Fragment { offset, size }) = fragment else {
                return self.store.append_to(stay.expression, &mut self.program);
            };
            if offset >= covered {
                self.program.put_piece(offset - covered);
                self.store.append_to(stay.expression, &mut self.program);
                self.program.put_piece(size);
                covered = offset.saturating_add(size);
            }
        }
        // gdb would show zeros for what no piece covers.
        let size = self.job.module.context.metadata.size_of(node).map_or(0, |bits| bits.min(u32::MAX.into()) as u32);
        if size > covered {
            self.program.put_piece(size - covered);
        }
    }
}

/// Drops the stays from `first` on that lie outside `scope`. If one expression then holds throughout the scope, it drops
/// the others too, and returns that.
fn keep_within(
    stays: &mut Vec<Stay>,
    first: usize,
    scope: impl Iterator<Item = (Point, Point)> + Clone,
    store: &Store,
) -> Option<Expression> {
    let (mut ranges, mut kept) = (scope.clone().peekable(), first);
    for index in first..stays.len() {
        while ranges.next_if(|range| range.1 <= stays[index].start).is_some() {}
        if ranges.peek().is_some_and(|range| range.0 < stays[index].end) {
            stays[kept] = stays[index];
            kept += 1;
        }
    }
    stays.truncate(kept);
    let (only, mut own) = (stays.get(first)?.expression, stays[first..].iter().peekable());
    let is_same = |stay: &Stay| {
        let other = stay.expression;
        store.bytes[other.bytes.range()] == store.bytes[only.bytes.range()]
            && store.addresses[other.addresses.range()] == store.addresses[only.addresses.range()]
    };
    let mut is_covered = |range: (Point, Point)| {
        while own.next_if(|stay| stay.end <= range.0).is_some() {}
        own.peek().is_some_and(|stay| stay.start <= range.0 && range.1 <= stay.end)
    };
    let is_settled = stays[first..].iter().all(is_same) && scope.into_iter().all(&mut is_covered);
    if is_settled {
        stays.truncate(first);
    }
    is_settled.then_some(only)
}
