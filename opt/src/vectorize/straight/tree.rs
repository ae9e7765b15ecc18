//! From some scalars of a region to one term that has a field for each.

use hardie_ir::{Block, Builder, Function, IdVec, Opcode, Value};
use smallvec::smallvec;

use super::region::Region;
use super::seeds::Field;
use crate::analysis::alias::Place;
use crate::vectorize::bundle::Leaves;
use crate::vectorize::graph::{Form, Graph, Term, Terms};
use crate::vectorize::widen::{Layout, Stream, Widener};

const MAX_DEPTH: u32 = 16;
/// How many instructions are looked into, for each field.
const MAX_TERMS: usize = 48;
const MAX_OFFSET: u64 = 1 << 20;

pub struct Tree {
    pub graph: Graph,
    pub roots: Terms,
    /// The term of each row of phis.
    pub carried: Terms,
    streams: Vec<Stream>,
}

struct Grower<'a> {
    region: &'a Region<'a>,
    /// Where the vectors will be computed, and the stores that go there.
    end: usize,
    moving: &'a [Field],
    /// The phis that become vectors, in rows of `lanes`.
    phis: &'a [Value],
    lanes: usize,
    /// The place and the stream of the first load from each object.
    streams: Vec<(Place, Stream)>,
    /// The value of each term, and the term of each position.
    values: IdVec<Term, Value>,
    terms: Vec<Term>,
    budget: usize,
}

impl Tree {
    pub fn grow(region: &Region, scalars: &[Value], end: usize, moving: &[Field]) -> Option<Self> {
        Grower::new(region, scalars.len(), end, moving, &[]).grow(scalars)
    }

    /// One root for each row of `nexts`, which are what `phis` become in the next iteration.
    pub fn grow_around(region: &Region, nexts: &[Value], phis: &[Value], lanes: usize, end: usize) -> Option<Self> {
        Grower::new(region, lanes, end, &[], phis).grow(nexts)
    }

    pub fn widener<'a>(&'a self, function: &'a mut Function, block: Block) -> Widener<'a> {
        let mut code = Builder::new(function, block);
        code.location = self.graph[self.roots[0]].location;
        let mut widener = Widener::new(code, &self.graph, 1, block);
        widener.begin(self.streams.clone());
        widener
    }
}

impl<'a> Grower<'a> {
    fn new(region: &'a Region<'a>, lanes: usize, end: usize, moving: &'a [Field], phis: &'a [Value]) -> Self {
        let (streams, values, terms) = (Vec::new(), IdVec::default(), vec![Term::NONE; end + 1]);
        Self { region, end, moving, phis, lanes, streams, values, terms, budget: 0 }
    }

    fn grow(mut self, scalars: &[Value]) -> Option<Tree> {
        let mut graph = Graph::new(self.region.vectors);
        let import = |&scalar: &Value| {
            self.budget = MAX_TERMS;
            self.import(&mut graph, scalar, 0)
        };
        let members: Terms = scalars.iter().map(import).collect();
        let mut roots: Terms =
            members.chunks(self.lanes).map(|row| graph.bundle(row, &mut self)).collect::<Option<_>>()?;
        let carried = (0..self.phis.len() / self.lanes).map(|row| self.carried(&mut graph, row)).collect();
        graph.record_sizes = vec![0; self.streams.len()];
        graph.find_idioms(&mut roots.iter_mut().collect::<Vec<_>>());
        graph.narrow(&mut roots.iter_mut().collect::<Vec<_>>(), 8);
        Some(Tree { graph, roots, carried, streams: self.streams.into_iter().map(|own| own.1).collect() })
    }

    fn carried(&self, graph: &mut Graph, row: usize) -> Term {
        graph.push(Form::Carried(row), &[], self.region.function.ty(self.phis[0]).vector(self.lanes as u32))
    }

    fn import(&mut self, graph: &mut Graph, value: Value, depth: u32) -> Term {
        let (function, position) = (&*self.region.function, self.region.position(value));
        if let Some(known) = position.and_then(|position| self.terms[position].some()) {
            return known;
        }
        if let Some(index) = self.phis.iter().position(|&phi| phi == value) {
            let term = graph.push(Form::Carried(index), &[], function.ty(value));
            return self.name(term, value);
        }
        let may_descend = position.is_some() && depth < MAX_DEPTH && self.budget > 0;
        self.budget = self.budget.saturating_sub(1);
        let own = may_descend.then(|| self.look_into(graph, value, depth)).flatten();
        // Two values with one term may still differ, in their flags or in when they were loaded.
        let is_free = |term: &Term| self.values.get(term.0 as usize).is_none_or(|&known| known == Value::NONE);
        let term = own.filter(is_free).unwrap_or_else(|| graph.uniform(function, value));
        position.into_iter().for_each(|position| self.terms[position] = term);
        self.name(term, value)
    }

    fn name(&mut self, term: Term, value: Value) -> Term {
        let count = self.values.len().max(term.0 as usize + 1);
        self.values.resize(count, Value::NONE);
        self.values[term] = value;
        term
    }

    fn look_into(&mut self, graph: &mut Graph, value: Value, depth: u32) -> Option<Term> {
        let (function, ty) = (&*self.region.function, self.region.function.ty(value));
        let (form, operands) = match function.opcode(value) {
            Opcode::Load => (self.load(value, 0)?, Terms::new()),
            Opcode::ExtractElement if function.opcode(function.operand(value, 0)) == Opcode::Load => {
                let (vector, lane) = (function.operand(value, 0), function.as_bits(function.operand(value, 1))?);
                (lane < function.ty(vector).lanes().into()).then_some(())?;
                (self.load(vector, lane as i64 * i64::from(ty.bits() / 8))?, Terms::new())
            }
            Opcode::Offset | Opcode::Index => return None,
            _ => {
                Graph::takes(graph.unit, function, value).then_some(())?;
                (
                    Graph::form_of(function, value),
                    function.operands(value).map(|own| self.import(graph, own, depth + 1)).collect(),
                )
            }
        };
        graph.location = function.location(value);
        Some(graph.push(form, &operands, ty))
    }

    /// What lies `within` bytes into what `load` reads.
    fn load(&mut self, load: Value, within: i64) -> Option<Form> {
        let function = &*self.region.function;
        let (address, element) = (function.operand(load, 0), function.ty(load).element());
        (self.region.vectors.has_lanes(element) && self.region.can_sink(load, self.end, self.moving)).then_some(())?;
        let place = Place::new(function, address, 1);
        let offset = |(base, stream): &(Place, Stream)| {
            base.distance_to(&place)
                .filter(|distance| stream.element == element && distance.unsigned_abs() < MAX_OFFSET)
        };
        let known = self.streams.iter().enumerate().find_map(|(index, own)| Some((index, offset(own)?)));
        let (index, offset) = known.unwrap_or_else(|| {
            self.streams.push((
                place,
                Stream { address, layout: Layout::Single, element, align: function.stored(load).align() },
            ));
            (self.streams.len() - 1, 0)
        });
        Some(Form::Load(index, smallvec![(offset + within) as i32]))
    }
}

impl Leaves for Grower<'_> {
    /// The places must leave no gap, so that nothing new is read.
    fn can_load(&self, _: &Graph, _: usize, offsets: &[i32], size: u32) -> bool {
        let mut places = offsets.to_vec();
        places.sort_unstable();
        places.dedup();
        places.len() > 1
            && places.len().is_power_of_two()
            && places.windows(2).all(|pair| pair[0].abs_diff(pair[1]) == size)
    }

    fn gather(&mut self, graph: &mut Graph, members: &[Term]) -> Option<Term> {
        let is_row = |row: &[Value]| {
            row.iter().zip(members).all(|(phi, member)| self.values.get(member.0 as usize) == Some(phi))
        };
        if let Some(row) = self.phis.chunks(self.lanes).position(is_row) {
            return Some(self.carried(graph, row));
        }
        let scalar = |&member: &Term| match graph[member].form {
            Form::Constant(_) => member,
            _ => graph.uniform(self.region.function, self.values[member]),
        };
        let scalars: Terms = members.iter().map(scalar).collect();
        Some(graph.record(&scalars))
    }
}
