//! From the instructions of a loop to terms. Branches become selects, and a load sees the stores before it.
//!
//! Only what is asked for is imported, so addresses and the tests of exits never become terms. The recursion is as deep as
//! the loop is long at most, and that is limited.

use hardie_ir::{Block, Function, IdVec, IntPredicate, Opcode, Successor, Type, Value};
use smallvec::{SmallVec, smallvec};

use super::Verdict;
use super::memory::{Cell, Memory};
use super::paths::Paths;
use crate::analysis::evolution::Nest;
use crate::vectorize::graph::{Form, Graph, Term, Terms};

pub struct Importer<'a> {
    pub function: &'a Function,
    pub nest: &'a Nest,
    pub paths: Paths<'a>,
    pub memory: &'a Memory,
    pub graph: &'a mut Graph,
    /// The terms of the loop's values so far, which include those of the header's phis.
    pub terms: &'a mut IdVec<Value, Term>,
}

impl Importer<'_> {
    pub fn term(&mut self, value: Value) -> Verdict<Term> {
        let function = self.function;
        let Some(position) = self.paths.position(function.block_of(value)) else {
            return Ok(self.graph.uniform(function, value));
        };
        if let Some(known) = self.terms[value].some() {
            return Ok(known);
        }
        self.terms[value] = match function.opcode(value) {
            Opcode::Phi if position == 0 => return Err("it uses a moving pointer as a value"),
            Opcode::Phi => self.phi(value, position)?,
            Opcode::Load => self.load(value)?,
            _ => {
                let operands: Terms =
                    function.operands(value).map(|operand| self.term(operand)).collect::<Verdict<_>>()?;
                self.graph.location = function.location(value);
                self.graph.fold(Graph::form_of(function, value), &operands, function.ty(value))
            }
        };
        Ok(self.terms[value])
    }

    fn phi(&mut self, phi: Value, position: usize) -> Verdict<Term> {
        let block = self.paths.blocks[position];
        self.decide(position, &mut |this, edge| {
            (edge.block == block).then(|| this.term(this.function.operand(phi, edge.index as usize))).transpose()
        })
    }

    /// Whether an iteration passes the block of one of `instructions`.
    pub fn passes(&mut self, instructions: impl IntoIterator<Item = Value>) -> Verdict<Term> {
        let set = self.paths.blocks_of(self.function, instructions);
        if self.paths.always_meet(self.function, set) {
            return Ok(self.graph.int(Type::I1, 1));
        }
        self.decide(self.paths.blocks.len(), &mut |this, edge| {
            let position =
                this.paths.position(edge.block).filter(|&position| position == 0 || set >> position & 1 != 0);
            Ok(position.map(|position| this.graph.int(Type::I1, (position != 0).into())))
        })
    }

    /// The outcome of an iteration. `along` gives that of an edge, unless it is the outcome of the edge's target. The
    /// blocks from position `end` on have none, and neither have those outside the loop.
    fn decide(
        &mut self,
        end: usize,
        along: &mut dyn FnMut(&mut Self, Successor) -> Verdict<Option<Term>>,
    ) -> Verdict<Term> {
        let mut outcomes: SmallVec<[Option<Term>; 16]> = smallvec![None; self.paths.blocks.len()];
        for (position, &block) in self.paths.blocks[..end].iter().enumerate().rev() {
            let mut arms: SmallVec<[Option<Term>; 2]> = SmallVec::new();
            for &edge in self.function.successors(block) {
                arms.push(along(self, edge)?.or_else(|| outcomes[self.paths.position(edge.block)?]));
            }
            outcomes[position] = self.choose(block, &arms)?;
        }
        Ok(outcomes[0].expect("the header leads to every block"))
    }

    /// The one of `arms` whose edge `block` takes.
    fn choose(&mut self, block: Block, arms: &[Option<Term>]) -> Verdict<Option<Term>> {
        let Some(&first) = arms.iter().flatten().next() else { return Ok(None) };
        if arms.iter().flatten().all(|&arm| arm == first) {
            return Ok(Some(first));
        }
        let terminator = self.function.terminator(block);
        let subject = self.term(self.function.operand(terminator, 0))?;
        self.graph.location = self.function.location(terminator);
        if let (Opcode::Branch, &[_, Some(second)]) = (self.function.opcode(terminator), arms) {
            return Ok(Some(self.graph.apply(Opcode::Select, &[subject, first, second])));
        }
        let cases = self
            .function
            .cases(terminator)
            .iter()
            .filter_map(|case| Some((arms[case.successor as usize]?, case.value)));
        let mut cases: Vec<(Term, u64)> = cases.filter(|&(arm, _)| arm != first).collect();
        cases.sort_unstable();
        let choice = cases.chunk_by(|own, other| own.0 == other.0).fold(first, |rest, alike| {
            let test = |&(_, number): &(Term, u64)| {
                let number = self.graph.int(self.graph[subject].ty, number.into());
                self.graph.compare(IntPredicate::Eq, subject, number)
            };
            let tests: Terms = alike.iter().map(test).collect();
            let any = tests[1..].iter().fold(tests[0], |any, &test| self.graph.apply(Opcode::Or, &[any, test]));
            self.graph.apply(Opcode::Select, &[any, alike[0].0, rest])
        });
        Ok(Some(choice))
    }

    fn load(&mut self, load: Value) -> Verdict<Term> {
        let (function, cell) = (self.function, self.memory.cell_of(load));
        let earlier = cell.accesses.iter().map(|access| access.0).take_while(|&access| access != load);
        let stores: SmallVec<[Value; 2]> = earlier.filter(|&access| function.opcode(access) == Opcode::Store).collect();
        let dominates =
            |&store: &Value| self.nest.dominators.dominates(function.block_of(store), function.block_of(load));
        if let Some(last) = stores.iter().rposition(dominates) {
            return self.stored(&stores[last..]);
        }
        let (group, offset) = cell.source.expect("a cell that is loaded has a group");
        let mask = if cell.is_readable { None } else { Some(self.passes([load])?) };
        let form = match cell.address.step.as_bits() {
            Some(0) => Form::UniformLoad(group),
            _ => Form::Load(group, smallvec![offset]),
        };
        self.graph.location = function.location(load);
        let loaded = self.graph.push(form, mask.as_slice(), cell.ty);
        self.overwritten(loaded, &stores)
    }

    /// What `cell` holds after an iteration that stores to it, and whether an iteration does.
    pub fn result(&mut self, cell: &Cell) -> Verdict<[Term; 2]> {
        let stores: SmallVec<[Value; 2]> = cell.all(self.function, Opcode::Store).map(|store| store.0).collect();
        Ok([self.stored(&stores)?, self.passes(stores)?])
    }

    /// What the last of `stores` that runs leaves behind.
    fn stored(&mut self, stores: &[Value]) -> Verdict<Term> {
        let first = self.term(self.function.operand(stores[0], 1))?;
        self.overwritten(first, &stores[1..])
    }

    fn overwritten(&mut self, before: Term, stores: &[Value]) -> Verdict<Term> {
        stores.iter().try_fold(before, |before, &store| {
            let operands = [self.passes([store])?, self.term(self.function.operand(store, 1))?, before];
            Ok(self.graph.apply(Opcode::Select, &operands))
        })
    }
}
