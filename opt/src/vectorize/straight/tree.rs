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
    pub root: Term,
    streams: Vec<Stream>,
}

struct Grower<'a> {
    region: &'a Region<'a>,
    /// Where the vectors will be computed, and the stores that go there.
    end: usize,
    moving: &'a [Field],
    /// The place and the stream of the first load from each object.
    streams: Vec<(Place, Stream)>,
    /// The value of each term, and the term of each position.
    values: IdVec<Term, Value>,
    terms: Vec<Term>,
    budget: usize,
}

impl Tree {
    pub fn grow(region: &Region, scalars: &[Value], end: usize, moving: &[Field]) -> Option<Self> {
        let (mut graph, terms) = (Graph::new(region.vectors), vec![Term::NONE; end]);
        let mut grower =
            Grower { region, end, moving, streams: Vec::new(), values: IdVec::default(), terms, budget: 0 };
        let import = |&scalar: &Value| {
            grower.budget = MAX_TERMS;
            grower.import(&mut graph, scalar, 0)
        };
        let members: Terms = scalars.iter().map(import).collect();
        let mut root = graph.bundle(&members, &mut grower)?;
        graph.record_sizes = vec![0; grower.streams.len()];
        graph.find_idioms(&mut [&mut root]);
        graph.narrow(&mut [&mut root], 8);
        Some(Self { graph, root, streams: grower.streams.into_iter().map(|own| own.1).collect() })
    }

    pub fn widener<'a>(&'a self, function: &'a mut Function, block: Block) -> Widener<'a> {
        let mut code = Builder::new(function, block);
        code.location = self.graph[self.root].location;
        let mut widener = Widener::new(code, &self.graph, 1, block);
        widener.begin(self.streams.clone());
        widener
    }
}

impl Grower<'_> {
    fn import(&mut self, graph: &mut Graph, value: Value, depth: u32) -> Term {
        let (function, position) = (&*self.region.function, self.region.position(value));
        if let Some(known) = position.and_then(|position| self.terms[position].some()) {
            return known;
        }
        let may_descend = position.is_some() && depth < MAX_DEPTH && self.budget > 0;
        self.budget = self.budget.saturating_sub(1);
        let own = may_descend.then(|| self.look_into(graph, value, depth)).flatten();
        // Two values with one term may still differ, in their flags or in when they were loaded.
        let is_free = |term: &Term| self.values.get(term.0 as usize).is_none_or(|&known| known == Value::NONE);
        let term = own.filter(is_free).unwrap_or_else(|| graph.uniform(function, value));
        let count = self.values.len().max(term.0 as usize + 1);
        self.values.resize(count, Value::NONE);
        self.values[term] = value;
        position.into_iter().for_each(|position| self.terms[position] = term);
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
        let scalar = |&member: &Term| match graph[member].form {
            Form::Constant(_) => member,
            _ => graph.uniform(self.region.function, self.values[member]),
        };
        let scalars: Terms = members.iter().map(scalar).collect();
        Some(graph.record(&scalars))
    }
}
