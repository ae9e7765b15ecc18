//! Mutable variables, kept in SSA form.
//!
//! A read that follows a write in its block is answered at once. Any other gets a stand-in, which is replaced when the
//! body is finished and all edges are known, so nobody has to seal a block.

use hardie_ir::{self as ir, Dominators, Error, IdVec, Node, Opcode, define_id};
use hardie_opt::Ssa;

use super::body::{Body, Fallback};
use super::{Access, Builder, Checked, Operand, Owner, Type, Value, require};

define_id! {
    /// A variable of one body.
    Index, "variable"
}

/// A local variable that has no address, and may be assigned any number of times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variable {
    index: Index,
    owner: Owner,
    ty: Type,
}

impl Variable {
    /// The type of its values.
    pub fn ty(self) -> Type {
        self.ty
    }
}

impl Fallback for Variable {
    const FAILED: Variable = Variable { index: Index::NONE, owner: Owner::NOBODY, ty: Type::VOID };
}

struct State {
    ty: Type,
    /// The slot of one that lives in memory.
    slot: Option<ir::Value>,
    /// The block that made it.
    home: ir::Block,
    /// The last block that knew its value, and that value.
    known: (ir::Block, ir::Value),
}

#[derive(Default)]
pub(super) struct Variables {
    states: IdVec<Index, State>,
    writes: Vec<(Index, ir::Block, ir::Value)>,
    /// The stand-in for each value that a variable has on entry to a block.
    reads: Vec<(Index, ir::Block, ir::Value)>,
}

impl Variables {
    pub fn has_open_reads(&self) -> bool {
        !self.reads.is_empty()
    }
}

/// Variables.
impl Builder {
    /// A new variable, which is set to `initial` here. On a path that misses this call and every [`set`](Self::set),
    /// it holds some value of no meaning.
    #[track_caller]
    pub fn variable(&self, initial: Value) -> Variable {
        self.attempt("variable", |body| body.add_variable(initial, initial.ty.is_aggregate()))
    }

    /// The present value of `variable`.
    #[track_caller]
    pub fn get(&self, variable: Variable) -> Value {
        self.attempt("get", |body| body.get(variable))
    }

    /// Assigns to `variable`.
    #[track_caller]
    pub fn set(&self, variable: Variable, value: impl Into<Operand>) {
        let value = value.into();
        self.attempt("set", |body| body.set(variable, value))
    }
}

impl Body {
    pub fn add_variable(&mut self, initial: Value, in_memory: bool) -> Checked<Variable> {
        self.own(initial)?;
        let (ty, home) = (initial.ty, self.here());
        let slot = in_memory.then(|| self.slot(ty)).transpose()?;
        let index = self.variables.states.add(State { ty, slot, home, known: (ir::Block::NONE, ir::Value::NONE) });
        let variable = Variable { index, owner: self.owner, ty };
        self.set(variable, initial.into()).map(|()| variable)
    }

    pub fn slot_of(&self, variable: Variable) -> Checked<Option<ir::Value>> {
        require!(variable.owner == self.owner, "the variable belongs to another function");
        Ok(self.variables.states[variable.index].slot)
    }

    pub fn get(&mut self, variable: Variable) -> Checked<Value> {
        if let Some(slot) = self.slot_of(variable)? {
            return self.load(variable.ty, slot, Access::new());
        }
        let block = self.here();
        let known = &mut self.variables.states[variable.index].known;
        if known.0 != block {
            let nothing = self.function.undef(variable.ty.held());
            *known = (block, self.function.create(Node::new(Opcode::Freeze, &[nothing]), variable.ty.held()));
            self.variables.reads.push((variable.index, block, known.1));
        }
        let id = known.1;
        Ok(self.value(id, variable.ty))
    }

    pub fn set(&mut self, variable: Variable, value: Operand) -> Checked<()> {
        let (slot, id) = (self.slot_of(variable)?, self.operand(value, variable.ty)?);
        if let Some(slot) = slot {
            return self.store(slot, self.value(id, variable.ty), Access::new());
        }
        let block = self.here();
        self.variables.states[variable.index].known = (block, id);
        self.variables.writes.push((variable.index, block, id));
        Ok(())
    }

    /// Replaces the stand-ins.
    pub fn finish_variables(&mut self, dominators: &Dominators) -> Result<(), Error> {
        let Variables { states, mut writes, mut reads } = std::mem::take(&mut self.variables);
        for &(_, _, stand_in) in reads.iter().filter(|read| !dominators.is_reachable(read.1)) {
            self.function.remove(stand_in);
        }
        for accesses in [&mut writes, &mut reads] {
            accesses.retain(|access| dominators.is_reachable(access.1));
            accesses.sort_by_key(|access| access.0);
        }
        let mut ssa = Ssa::new(&self.function, dominators);
        for reads in reads.chunk_by(|one, other| one.0 == other.0) {
            let (index, State { ty, home, .. }) = (reads[0].0, &states[reads[0].0]);
            let is_inside = |block| dominators.is_reachable(*home) && dominators.dominates(*home, block);
            let scope = if reads.iter().all(|read| is_inside(read.1)) { *home } else { ir::Block::ENTRY };
            let own = writes[writes.partition_point(|write| write.0 < index)..].iter();
            let own = own.take_while(|write| write.0 == index).map(|&(_, block, value)| (block, value));
            ssa.start(&self.function, ty.held(), scope, own);
            let values: Vec<ir::Value> = reads.iter().map(|read| ssa.on_entry(&mut self.function, read.1)).collect();
            ssa.finish(&mut self.function);
            for (&(_, _, stand_in), value) in reads.iter().zip(values) {
                if self.function.resolve(value) == stand_in {
                    return Err(self.blame_maker(stand_in, "its result is used before it is defined"));
                }
                self.function.replace(stand_in, value);
            }
        }
        self.function.sweep();
        Ok(())
    }
}
