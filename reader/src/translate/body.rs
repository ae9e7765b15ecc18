//! A function under construction: its named values, forward references and blocks.
//!
//! Blocks are made in the order of their definitions and values in the order of the text, and edges and phi operands
//! are added at the end, so the result does not depend on how the input numbers things.
//!
//! Many instructions need no node of their own: a cast of a pointer, a zero offset, a static `alloca`. The verifier
//! cannot see where their results were defined, so the uses that could break SSA form are noted and checked here.

use std::ops::Range;

use hardie_ir::{
    Block, Builder, Context, Dominators, Error, Fault, Function, Global, IdVec, Module, Node, Opcode, SignatureId,
    Type, Value, define_id,
};

use super::calls::SignatureCache;
use super::control::{Exit, Incoming, PendingPhi, Target};
use super::{TypeCache, mismatch, require};
use crate::Result;

define_id! {
    /// A block of the input. It may become several blocks of the IR.
    Label, "label"
}

define_id! {
    /// A value of the input. The reader picks the numbers, which should be dense.
    Local, "local"
}

/// A place in the input, whose meaning is the reader's.
pub type Site = u32;

/// Words an error about the value or block that is named at a site: the reader puts its name before `predicate`.
pub type Blame<'a> = &'a dyn Fn(Site, &str) -> Error;

#[derive(Clone, Copy)]
struct Binding {
    value: Value,
    /// Where it is defined, if the verifier cannot tell; or one of the marks below.
    home: Label,
}

const PLAIN: Label = Label::NONE;
/// The value is a stand-in, or `NONE` if it has not been used yet either.
const UNDEFINED: Label = Label(u32::MAX - 1);

/// A use whose definition may not dominate it.
struct DoubtfulUse {
    local: Local,
    /// For a phi, the predecessor.
    user: Label,
    /// Whether the definition must not be in the user's block, because it comes later.
    early: bool,
    site: Site,
}

pub(super) struct SourceBlock {
    /// `NONE` until it is defined.
    pub first: Block,
    pub last: Block,
    pub exit: Exit,
    pub targets: Range<u32>,
    /// How many terminators of the input name it, counting repeats.
    pub entries: u32,
    /// Its `blockaddress`.
    pub address: Global,
    /// Its first mention.
    pub site: Site,
}

pub(super) const RECENT_INTS: usize = 32;

/// The memory that building a body needs, to be used again for the next.
#[derive(Default)]
pub struct Tables {
    bindings: IdVec<Local, Binding>,
    doubts: Vec<DoubtfulUse>,
    pub(super) blocks: IdVec<Label, SourceBlock>,
    /// The labels in the order of their definitions.
    pub(super) order: Vec<Label>,
    pub(super) origins: IdVec<Block, Label>,
    pub(super) targets: Vec<Target>,
    pub(super) cases: Vec<Value>,
    pub(super) phis: Vec<PendingPhi>,
    pub(super) incoming: Vec<Incoming>,
    /// The aggregates made for instructions with two results, which are rarely used whole.
    pub(super) pairs: Vec<Value>,
    /// A cache in front of the function's table of constants.
    pub(super) recent_ints: Vec<(Type, i64, Value)>,
    /// The instructions that name lists of alias scopes.
    pub(super) scope_uses: Vec<(Value, super::scopes::ScopeUse, super::metadata::NodeId)>,
    pub(super) notes: super::debug::Notes,
    pub(super) signatures: SignatureCache,
    pub(super) types: TypeCache,
    pub(super) names: super::assembly::NameIndex,
}

/// A function under construction.
pub struct Body<'a> {
    pub module: &'a Module,
    pub function: Function,
    pub(super) tables: &'a mut Tables,
    /// Where instructions go.
    pub(super) block: Block,
    pub(super) label: Label,
    pub(super) entry: Label,
    /// Whether the block has had nothing but phis.
    pub(super) at_start: bool,
    /// Whether a lifetime marker could not be tied to a slot, so that the others tell half the story.
    pub(super) lost_lifetime: bool,
    /// Whether any value has been replaced or removed.
    pub(super) needs_sweep: bool,
}

impl<'a> Body<'a> {
    /// Starts the body of `global`, which was read with `signature`. It has no blocks yet.
    pub fn new(module: &'a Module, global: Global, signature: SignatureId, tables: &'a mut Tables) -> Self {
        let Tables { bindings, doubts, blocks, order, origins, targets, cases, phis, incoming, pairs, .. } = tables;
        bindings.clear();
        doubts.clear();
        blocks.clear();
        order.clear();
        origins.clear();
        targets.clear();
        cases.clear();
        phis.clear();
        incoming.clear();
        pairs.clear();
        tables.scope_uses.clear();
        tables.notes.clear();
        tables.recent_ints.clear();
        tables.recent_ints.resize(RECENT_INTS, (Type::VOID, 0, Value::NONE));
        let function = Function::new(&module.context, current_signature(module, global, signature));
        let (block, label) = (Block::NONE, Label::NONE);
        Self {
            module,
            function,
            tables,
            block,
            label,
            entry: label,
            at_start: true,
            lost_lifetime: false,
            needs_sweep: false,
        }
    }

    /// Makes room for about this many instructions and blocks.
    pub fn reserve(&mut self, instructions: usize, blocks: usize) {
        let instructions = instructions.min(1 << 20);
        self.function.reserve(instructions + 8, blocks.min(1 << 17));
        self.function.reserve_operands(instructions / 3 + 4, instructions.isqrt() + 2, instructions.isqrt() + 4);
    }

    #[inline]
    pub fn context(&self) -> &'a Context {
        &self.module.context
    }

    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.function.ty(value)
    }

    #[inline]
    pub fn build(&mut self) -> Builder<'_> {
        Builder::new(&mut self.function, self.block)
    }

    #[inline]
    pub fn push(&mut self, node: Node, ty: Type) -> Value {
        let value = self.function.create(node, ty);
        self.function.append(self.block, value);
        value
    }

    #[inline]
    pub fn expect_type(&self, subject: &str, value: Value, ty: Type) -> Result<()> {
        if self.ty(value) == ty { Ok(()) } else { Err(mismatch(self.context(), subject, self.ty(value), ty)) }
    }

    /// A block that is first mentioned at `site`.
    #[inline]
    pub fn new_label(&mut self, site: Site) -> Label {
        let (first, last, address) = (Block::NONE, Block::NONE, Global::NONE);
        self.tables.blocks.add(SourceBlock { first, last, exit: Exit::Edges, targets: 0..0, entries: 0, address, site })
    }

    /// Says that `address` is the `blockaddress` of `label`.
    pub fn set_address(&mut self, label: Label, address: Global) {
        self.tables.blocks[label].address = address;
    }

    /// Whether the last block still lacks its terminator.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.block != Block::NONE
    }

    /// The block that is being filled, or else the last one that was.
    pub fn current_label(&self) -> Label {
        self.label
    }

    /// The first block of the IR that `label` became.
    pub fn block_of(&self, label: Label) -> Block {
        self.tables.blocks[label].first
    }

    /// Starts to fill `label`, once the last block is complete.
    #[inline]
    pub fn begin(&mut self, label: Label) -> Result<()> {
        require(self.tables.blocks[label].first == Block::NONE, "the block is defined twice")?;
        self.block = if self.tables.order.is_empty() { Block::ENTRY } else { self.function.add_block() };
        (self.label, self.at_start) = (label, true);
        self.entry = self.entry.some().unwrap_or(label);
        self.tables.blocks[label].first = self.block;
        self.tables.order.push(label);
        self.tables.origins.push(label);
        Ok(())
    }

    /// Another block of the IR for the current label.
    pub(super) fn extra_block(&mut self) -> Block {
        self.tables.origins.push(self.label);
        self.function.add_block()
    }

    /// Notes that an instruction other than a phi has been read.
    #[inline]
    pub fn end_phis(&mut self) {
        self.at_start = false;
    }

    #[inline]
    fn binding(&mut self, local: Local) -> &mut Binding {
        let index = local.0 as usize;
        if index >= self.tables.bindings.len() {
            self.extend_bindings(index);
        }
        &mut self.tables.bindings[local]
    }

    #[cold]
    fn extend_bindings(&mut self, last: usize) {
        self.tables.bindings.resize(last + 32, Binding { value: Value::NONE, home: UNDEFINED });
    }

    /// Names a parameter, or the result of the instruction that has just been added.
    #[inline(always)]
    pub fn define(&mut self, local: Local, value: Value) -> Result<()> {
        let is_visible = match self.function.opcode(value) {
            Opcode::InsertValue => false,
            _ if self.function.block_of(value) == self.block && self.is_open() => true,
            Opcode::Phi if self.at_start => true,
            _ => self.tables.origins.get(self.function.block_of(value).0 as usize) == Some(&self.label),
        };
        let home = if is_visible { PLAIN } else { self.label };
        let old = std::mem::replace(self.binding(local), Binding { value, home });
        if old.value == Value::NONE { Ok(()) } else { self.resolve_forward(local, old, value) }
    }

    #[inline(never)]
    fn resolve_forward(&mut self, local: Local, stand_in: Binding, value: Value) -> Result<()> {
        require(stand_in.home == UNDEFINED, "the value is defined twice")?;
        let ty = self.ty(stand_in.value);
        self.expect_type("the value, which is used earlier,", value, ty)?;
        if value.0 as usize + 1 != self.function.value_count() && !self.at_start {
            self.tables.bindings[local].home = self.label;
        }
        // Only unreachable code may define a value as itself; `check_doubts` finds the rest.
        let is_circular = self.function.resolve(value) == stand_in.value;
        let value = if is_circular { self.function.poison(ty) } else { self.function.resolve(value) };
        self.function.replace(stand_in.value, value);
        self.tables.bindings[local].value = value;
        self.needs_sweep = true;
        Ok(())
    }

    /// The value of `local`, or if it is not defined yet a stand-in of type `ty`. The caller checks the type.
    #[inline(always)]
    pub fn use_local(&mut self, local: Local, ty: Type, site: Site) -> Value {
        match self.tables.bindings.get(local.0 as usize) {
            Some(&Binding { value, home }) if !self.needs_sweep && (home == PLAIN || home == self.entry) => value,
            _ => self.use_in(local, ty, None, site),
        }
    }

    /// The value of `local`, if it has been defined.
    pub(super) fn defined(&self, local: Local) -> Option<Value> {
        self.tables
            .bindings
            .get(local.0 as usize)
            .filter(|binding| binding.home != UNDEFINED)
            .map(|binding| binding.value)
    }

    /// Like [`Self::use_local`], at the end of `predecessor` if there is one.
    #[inline(never)]
    pub(super) fn use_in(&mut self, local: Local, ty: Type, predecessor: Option<Label>, site: Site) -> Value {
        let Binding { mut value, home } = *self.binding(local);
        if value == Value::NONE {
            value = self.function.create(Node::new(Opcode::StackSave, &[]), ty);
            self.tables.bindings[local].value = value;
        }
        let user = predecessor.unwrap_or(self.label);
        if home != PLAIN && home != user && home != self.entry {
            let early = home == UNDEFINED && predecessor.is_none();
            self.tables.doubts.push(DoubtfulUse { local, user, early, site });
        }
        if self.function.opcode(value) == Opcode::Forward {
            value = self.function.resolve(value);
            self.tables.bindings[local].value = value;
        }
        value
    }

    /// Completes the function, which is then ready for the verifier.
    pub fn finish(&mut self, blame: Blame) -> Result<()> {
        require(!self.tables.order.is_empty(), "a body needs at least one block")?;
        require(!self.is_open(), "the last block has no terminator")?;
        if let Some(block) = self.tables.blocks.iter().find(|block| block.first == Block::NONE) {
            return Err(blame(block.site, "is not a block of the function"));
        }
        if let Some(doubt) = self.tables.doubts.iter().find(|doubt| self.tables.bindings[doubt.local].home == UNDEFINED)
        {
            return Err(blame(doubt.site, "is never defined"));
        }
        self.link()?;
        self.fill_phis(blame)?;
        self.check_doubts(blame)?;
        self.assign_locals();
        if self.remove_leftovers() || self.needs_sweep {
            self.function.sweep();
        }
        Ok(())
    }

    /// Verifies the finished body of `global`, and then drops the blocks that cannot be reached.
    pub fn verified(mut self, global: Global) -> std::result::Result<Function, Fault> {
        hardie_ir::verify(self.module, &self.function)?;
        hardie_ir::verify_definition(self.module, global, &self.function)?;
        // Most front ends put a way into each block before the block.
        let function = &self.function;
        if !function.block_ids().skip(1).all(|block| function.predecessors(block).iter().any(|edge| edge.block < block))
        {
            self.function.remove_unreachable_blocks();
        }
        Ok(self.function)
    }

    fn check_doubts(&self, blame: Blame) -> Result<()> {
        let mut dominators = None;
        for doubt in &self.tables.doubts {
            let home = self.tables.bindings[doubt.local].home;
            if home == PLAIN || (home == doubt.user && !doubt.early) {
                continue;
            }
            let dominators = dominators.get_or_insert_with(|| Dominators::new(&self.function));
            let (definition, user) = (self.block_of(home), self.block_of(doubt.user));
            let is_defined = home != doubt.user && dominators.is_reachable(definition);
            if dominators.is_reachable(user) && !(is_defined && dominators.dominates(definition, user)) {
                return Err(blame(doubt.site, "is used where it may not have been defined"));
            }
        }
        Ok(())
    }

    /// Removes unused pairs and untrustworthy lifetime markers, and says whether there were any.
    fn remove_leftovers(&mut self) -> bool {
        let function = &mut self.function;
        for &pair in self.tables.pairs.iter().rev() {
            if !function.is_gone(pair) && function.use_count(pair) == 0 {
                function.remove(pair);
            }
        }
        if self.lost_lifetime {
            for value in function.values() {
                if matches!(function.opcode(value), Opcode::LifetimeStart | Opcode::LifetimeEnd) {
                    function.remove(value);
                }
            }
        }
        self.lost_lifetime || !self.tables.pairs.is_empty()
    }
}

/// The signature that the module now gives to `global`, unless its types are no longer those that were `read`.
pub fn current_signature(module: &Module, global: Global, read: SignatureId) -> SignatureId {
    let types = |id| {
        let signature = module.context.signature(id);
        signature.params.iter().chain([&signature.result]).map(|param| param.ty)
    };
    let current = module.globals[global].function().map(|function| function.signature);
    current.filter(|&current| current == read || types(current).eq(types(read))).unwrap_or(read)
}
