//! The builder's state, its handles, and the end of a body.
//!
//! A scalar or a vector is one value of the IR. An aggregate is the address of a copy that nothing writes to again,
//! which lets unions and arrays of any size be values; the optimizer takes such copies apart. That address is always an
//! instruction, so that the verifier knows from where on the aggregate exists.
//!
//! Code is added to each block of the IR in one stretch. A user's block may be a chain of them.

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

use hardie_ir::{self as ir, Culprit, Dominators, Error, Fault, Id, IdVec, Node, Opcode};

use super::abi::Lowered;
use super::control::Joins;
use super::debug::Cursor;
use super::variables::Variables;
use super::{Call, Checked, Module, Operand, Owner, Signature, Type, require};

/// Builds the body of one function, starting in its entry block.
///
/// All methods take `&self`, so calls nest: `b.ret(b.add(b.mul(x, x), 1))`. None panics. After a mistake the builder
/// does nothing more, and [`Builder::finish`] tells which call made it.
///
/// Code that follows a terminator is checked and then dropped, as is any block that nothing leads to.
#[must_use = "a body must be finished"]
pub struct Builder {
    module: Module,
    body: RefCell<Result<Body, Error>>,
}

/// The result of an instruction, a parameter or a constant. It may be used wherever it has surely been computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value {
    pub(super) id: ir::Value,
    owner: Owner,
    pub(super) ty: Type,
}

impl Value {
    /// Its type.
    pub fn ty(self) -> Type {
        self.ty
    }
}

/// A sequence of instructions that ends in a terminator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Block {
    id: ir::Block,
    owner: Owner,
}

impl fmt::Debug for Builder {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Builder").field("mistake", &self.body.borrow().as_ref().err()).finish_non_exhaustive()
    }
}

/// What a failed call gives.
pub(super) trait Fallback {
    const FAILED: Self;
}

impl Fallback for Value {
    const FAILED: Value = Value { id: ir::Value::NONE, owner: Owner::NOBODY, ty: Type::VOID };
}

impl Fallback for Block {
    const FAILED: Block = Block { id: ir::Block::NONE, owner: Owner::NOBODY };
}

impl Fallback for () {
    const FAILED: () = ();
}

#[derive(Clone, Copy)]
pub(super) struct BlockState {
    /// The first block of its chain.
    pub head: ir::Block,
    /// In a head: the last block of the chain.
    tail: ir::Block,
    pub is_cold: bool,
    is_visited: bool,
    pub made_by: Call,
}

pub(super) struct Body {
    pub module: Module,
    pub owner: Owner,
    pub global: ir::Global,
    pub lowered: Arc<Lowered>,
    pub function: ir::Function,
    pub params: Vec<Value>,
    /// The block that grows, or has just been ended.
    current: ir::Block,
    pub blocks: IdVec<ir::Block, BlockState>,
    /// The calls that made values, each with its first, and the latest call.
    calls: Vec<(ir::Value, Call)>,
    pub location: ir::Location,
    /// Set if it has debug information.
    pub cursor: Option<Cursor>,
    pub variables: Variables,
    pub joins: Joins,
    /// Where calls unwind to.
    pub landing: Option<ir::Block>,
    pub has_landing_pads: bool,
    pub catches: bool,
}

impl Builder {
    pub(super) fn new(
        module: Module,
        call: Call,
        begun: Result<(ir::Global, ir::Function, Arc<Lowered>), Error>,
    ) -> Self {
        let entry = ir::Block::ENTRY;
        let first = BlockState { head: entry, tail: entry, is_cold: false, is_visited: true, made_by: call };
        let body = begun.map(|(global, mut function, lowered)| {
            function.reserve(64, 0);
            Body {
                module: module.share(),
                owner: Owner::new(),
                global,
                lowered,
                function,
                params: Vec::new(),
                current: entry,
                blocks: vec![first].into(),
                calls: Vec::with_capacity(64),
                location: ir::Location::NONE,
                cursor: None,
                variables: Variables::default(),
                joins: Joins::default(),
                landing: None,
                has_landing_pads: false,
                catches: false,
            }
        });
        let builder = Builder { module, body: body.into() };
        builder.run(call, Body::receive_params);
        builder
    }

    /// The module that the function belongs to.
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// Parameter `index`, from 0.
    #[track_caller]
    pub fn param(&self, index: usize) -> Value {
        self.attempt("param", |body| body.param(index))
    }

    /// The constant `number` of type `ty`, in every lane if that is a vector. An integer must fit as signed or as
    /// unsigned.
    #[track_caller]
    pub fn constant(&self, ty: Type, number: impl Into<Operand>) -> Value {
        let number = number.into();
        self.attempt("constant", |body| body.operand(number, ty).map(|id| body.value(id, ty)))
    }

    /// Checks the body and hands it to the module.
    pub fn finish(self) -> Result<(), Error> {
        let outcome = self.body.into_inner().and_then(Body::finish);
        outcome.inspect_err(|error| _ = self.module.write().error.get_or_insert_with(|| error.clone()))
    }

    #[track_caller]
    #[inline]
    pub(super) fn attempt<T: Fallback>(&self, name: &'static str, work: impl FnOnce(&mut Body) -> Checked<T>) -> T {
        self.run(Call::here(name), work)
    }

    #[inline]
    fn run<T: Fallback>(&self, call: Call, work: impl FnOnce(&mut Body) -> Checked<T>) -> T {
        let state = &mut *self.body.borrow_mut();
        let Ok(body) = state else { return T::FAILED };
        match (ir::Value::new(body.function.value_count()), body.calls.last_mut()) {
            (next, Some(idle)) if idle.0 == next => idle.1 = call,
            (next, _) => body.calls.push((next, call)),
        }
        work(body).unwrap_or_else(|complaint| {
            fail(state, call, &complaint);
            T::FAILED
        })
    }
}

#[cold]
fn fail(state: &mut Result<Body, Error>, call: Call, complaint: &str) {
    let Ok(body) = state else { return };
    let error = body.blame(call, complaint);
    // A failed declaration is the cause of whatever uses it.
    let first = body.module.write().error.get_or_insert_with(|| error.clone()).clone();
    *state = Err(if first.function().is_none() { first } else { error });
}

impl Body {
    pub fn signature(&self) -> &Signature {
        &self.lowered.signature
    }

    pub fn param(&self, index: usize) -> Checked<Value> {
        self.params.get(index).copied().ok_or_else(|| format!("`{}` has no parameter {index}", self.signature()))
    }

    pub fn value(&self, id: ir::Value, ty: Type) -> Value {
        Value { id, owner: self.owner, ty }
    }

    /// The IR's value for one that this builder made.
    #[inline]
    pub fn own(&self, value: Value) -> Checked<ir::Value> {
        require!(value.owner == self.owner, "a value belongs to another function");
        require!(value.ty != Type::VOID, "the result of a `void` function is used");
        Ok(value.id)
    }

    /// The block that the next instruction goes in. After a terminator it is a new one, which nothing leads to.
    #[inline]
    pub fn here(&mut self) -> ir::Block {
        if self.function.is_terminated(self.current) {
            let unreached = self.add_block(false);
            self.enter(unreached);
        }
        self.current
    }

    /// The block that the last instruction went in.
    pub fn last_block(&self) -> ir::Block {
        self.current
    }

    #[inline]
    pub fn code(&mut self) -> ir::Builder<'_> {
        let block = self.here();
        let mut code = ir::Builder::new(&mut self.function, block);
        code.location = self.location;
        code
    }

    #[inline]
    pub fn push(&mut self, node: Node, ty: Type) -> Value {
        let id = self.code().push(node, ty.held());
        self.value(id, ty)
    }

    #[inline]
    pub fn apply(&mut self, opcode: Opcode, operands: &[ir::Value], ty: Type) -> Value {
        self.push(Node::new(opcode, operands), ty)
    }

    pub fn latest_call(&self) -> Call {
        self.calls[self.calls.len() - 1].1
    }

    pub fn add_block(&mut self, is_cold: bool) -> ir::Block {
        let (block, made_by) = (self.function.add_block(), self.latest_call());
        self.blocks.add(BlockState { head: block, tail: block, is_cold, is_visited: false, made_by })
    }

    /// A new last block for the chain of the current one.
    pub fn add_link(&mut self) -> ir::Block {
        let (head, link) = (self.blocks[self.current].head, self.add_block(false));
        (self.blocks[link].head, self.blocks[head].tail) = (head, link);
        link
    }

    pub fn enter(&mut self, block: ir::Block) {
        (self.current, self.blocks[block].is_visited) = (block, true);
    }

    /// Goes on at the end of the chain of `head`.
    pub fn resume_chain(&mut self, head: ir::Block) -> Checked<()> {
        let tail = self.blocks[head].tail;
        require!(!self.function.is_terminated(tail), "the block has its terminator already");
        let is_interrupted = self.blocks[tail].is_visited && tail != self.current;
        self.enter(tail);
        if is_interrupted {
            let link = self.add_link();
            self.code().jump(link);
            self.enter(link);
        }
        Ok(())
    }

    pub fn block_handle(&self, block: ir::Block) -> Block {
        Block { id: self.blocks[block].head, owner: self.owner }
    }

    pub fn own_block(&self, block: Block) -> Checked<ir::Block> {
        require!(block.owner == self.owner, "a block belongs to another function");
        Ok(block.id)
    }

    fn blame(&self, call: Call, complaint: &str) -> Error {
        call.blame(complaint).in_function(&self.module.read().module.globals[self.global].name)
    }

    fn maker(&self, culprit: Culprit) -> Call {
        match culprit {
            Culprit::Value(value) => self.calls[self.calls.partition_point(|call| call.0 <= value).max(1) - 1].1,
            Culprit::Block(block) => self.blocks[self.blocks[block].head].made_by,
        }
    }

    /// Blames the call that made `culprit`.
    pub fn blame_maker(&self, culprit: impl Into<Culprit>, complaint: &str) -> Error {
        self.blame(self.maker(culprit.into()), complaint)
    }

    fn explain(&self, fault: &Fault) -> Error {
        let name = |part| {
            let Call { name, location } = self.maker(part);
            format!("{name} at {location}")
        };
        self.blame_maker(fault.culprit(), &fault.message(name))
    }

    fn finish(mut self) -> Result<(), Error> {
        self.finish_dispatch();
        self.drop_unreached()?;
        self.finish_phis()?;
        if self.variables.has_open_reads() {
            let dominators = Dominators::new(&self.function);
            self.finish_variables(&dominators)?;
        }
        let verdict = ir::verify(&self.module.read().module, &self.function);
        verdict.map_err(|fault| self.explain(&fault))?;
        let (module, global, start) = (self.module.share(), self.global, self.blocks[ir::Block::ENTRY].made_by);
        let mut state = module.write();
        let installed = self.choose_personality(&mut state).and_then(|()| state.install(global, self.function));
        installed.map_err(|complaint| start.blame(&complaint).in_function(&state.module.globals[global].name))
    }

    fn drop_unreached(&mut self) -> Result<(), Error> {
        let is_open = |block: &ir::Block| !self.function.is_terminated(*block);
        if self.blocks.len() == 1 && !is_open(&ir::Block::ENTRY) {
            return Ok(());
        }
        if let Some(open) = ir::reverse_postorder(&self.function).into_iter().find(is_open) {
            return Err(self.blame_maker(open, "the block that it made is reached, but has no terminator"));
        }
        for block in self.function.block_ids() {
            if !self.function.is_terminated(block) {
                ir::Builder::new(&mut self.function, block).unreachable();
            }
        }
        self.function.remove_unreachable_blocks();
        Ok(())
    }
}
