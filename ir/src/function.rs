//! A function's body, and how to read it. `edit`, `graph` and `constant` hold the ways to change it.
//!
//! Invariants, which every editing method keeps:
//!
//! - Each value counts its uses; nobody lists them. A replaced value becomes a `Forward` to its replacement, and every
//!   accessor looks through it, so replacing takes constant time.
//! - A removed or replaced instruction stays in its block's list until [`Function::sweep`]. The iterators skip it.
//! - An edge knows its position at both ends, so that it is found and removed in constant time. Two edges may join the
//!   same blocks, and a phi may have different operands for them.

use hashbrown::HashTable;
use smallvec::SmallVec;

use crate::debug::Source;
use crate::opcode::{LIST, OpcodeSet};
use crate::{AliasType, Context, Flags, Global, IdVec, Location, Node, Opcode, SignatureId, Type, define_id};

define_id! {
    /// An instruction and its result, a constant, a parameter or a stack slot.
    Value, "%v"
}

define_id! {
    /// A basic block.
    Block, "%b"
}

impl Block {
    /// Where a function starts. It has no predecessors.
    pub const ENTRY: Block = Block(0);
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ValueData {
    pub node: Node,
    pub ty: Type,
    pub uses: u32,
    pub block: Block,
    pub location: Location,
}

const _: () = assert!(size_of::<ValueData>() == 32);

/// An edge, seen from its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Predecessor {
    /// Where it comes from.
    pub block: Block,
    /// Its position among that block's successors.
    pub index: u32,
}

/// An edge, seen from its source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Successor {
    /// Where it leads.
    pub block: Block,
    /// Its position among that block's predecessors, and so among the operands of its phis.
    pub index: u32,
    /// How often it is taken, relative to its siblings. All zero means unknown.
    pub weight: u32,
}

#[derive(Clone, Debug)]
pub(crate) struct BlockData {
    pub phis: SmallVec<[Value; 4]>,
    pub body: SmallVec<[Value; 8]>,
    /// `NONE` while the block is being built, and once it is removed.
    pub terminator: Value,
    pub predecessors: SmallVec<[Predecessor; 2]>,
    pub successors: SmallVec<[Successor; 2]>,
}

impl Default for BlockData {
    fn default() -> Self {
        let (phis, body, predecessors, successors) = Default::default();
        Self { phis, body, terminator: Value::NONE, predecessors, successors }
    }
}

/// One case of a switch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Case {
    /// The value, zero-extended.
    pub value: u64,
    /// The position of its edge among the block's successors. Cases may share one.
    pub successor: u32,
}

/// What a load or store is known to access and to give, beyond its flags. Any of it may be dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Facts {
    /// The access type.
    pub alias_type: Option<AliasType>,
    /// A load of at most 64 bits gives poison outside this half-open range, which may wrap.
    pub range: Option<(u64, u64)>,
}

/// A node's facts word is `NONE`, an alias type, or with this bit an index into `Function::facts`.
const FACTS_IN_TABLE: u32 = 1 << 31;

/// The body of a function.
#[derive(Clone, Debug)]
pub struct Function {
    /// Its type and attributes.
    pub signature: SignatureId,
    /// Its debug information.
    pub source: Source,
    pub(crate) values: IdVec<Value, ValueData>,
    pub(crate) blocks: IdVec<Block, BlockData>,
    pub(crate) params: Vec<Value>,
    pub(crate) slots: Vec<Value>,
    /// Operand lists, and the elements of compound constants.
    pub(crate) pool: Vec<Value>,
    /// The words of wide constants.
    pub(crate) words: Vec<u64>,
    pub(crate) switches: Vec<Vec<Case>>,
    pub(crate) facts: Vec<Facts>,
    pub(crate) constants: HashTable<Value>,
    /// Every opcode that a value has had since the function was compacted.
    pub(crate) opcodes: OpcodeSet,
}

impl Function {
    /// A body with its parameters and an empty entry block.
    pub fn new(context: &Context, signature: SignatureId) -> Self {
        let mut function = Self::empty(signature);
        function.add_block();
        for param in &context.signature(signature).params {
            function.add_param(param.ty);
        }
        function
    }

    pub(crate) fn empty(signature: SignatureId) -> Self {
        Self {
            signature,
            source: Source::default(),
            values: IdVec::default(),
            blocks: IdVec::default(),
            params: Vec::new(),
            slots: Vec::new(),
            pool: Vec::new(),
            words: Vec::new(),
            switches: Vec::new(),
            facts: Vec::new(),
            constants: HashTable::new(),
            opcodes: OpcodeSet::default(),
        }
    }

    /// Makes room for this many more values and blocks.
    pub fn reserve(&mut self, values: usize, blocks: usize) {
        self.values.reserve(values);
        self.blocks.reserve(blocks);
    }

    /// Makes room for this many more operands in lists, slots and constants.
    pub fn reserve_operands(&mut self, listed: usize, slots: usize, constants: usize) {
        self.pool.reserve(listed);
        self.slots.reserve(slots);
        if self.constants.is_empty() {
            self.constants = HashTable::with_capacity(constants);
        }
    }

    /// The size of a table indexed by [`Value`].
    #[inline]
    pub fn value_count(&self) -> usize {
        self.values.len()
    }

    /// The size of a table indexed by [`Block`].
    #[inline]
    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// All values ever made, removed ones too. The iterator does not borrow the function.
    pub fn values(&self) -> impl DoubleEndedIterator<Item = Value> + use<> {
        self.values.ids()
    }

    /// False only if no value has any of these opcodes. It takes constant time, and so spares most passes their scan.
    #[inline]
    pub fn may_have(&self, opcodes: &[Opcode]) -> bool {
        opcodes.iter().any(|&opcode| self.opcodes.contains(opcode))
    }

    /// All block ids, removed ones too. The iterator does not borrow the function.
    pub fn block_ids(&self) -> impl DoubleEndedIterator<Item = Block> + use<> {
        self.blocks.ids()
    }

    /// The blocks that have a terminator, which is all but the removed ones.
    pub fn blocks(&self) -> impl DoubleEndedIterator<Item = Block> {
        self.blocks.ids().filter(|&block| self.is_terminated(block))
    }

    /// The parameters.
    pub fn params(&self) -> &[Value] {
        &self.params
    }

    /// The static stack slots.
    pub fn slots(&self) -> impl Iterator<Item = Value> {
        self.present(&self.slots)
    }

    /// What `value` has been replaced by, or itself.
    #[inline]
    pub fn resolve(&self, mut value: Value) -> Value {
        while self.values[value].node.opcode == Opcode::Forward {
            value = self.values[value].node.words[0];
        }
        value
    }

    /// Whether `value` has been removed or replaced.
    #[inline]
    pub fn is_gone(&self, value: Value) -> bool {
        self.opcode(value).is_gone()
    }

    /// What `value` computes.
    #[inline]
    pub fn opcode(&self, value: Value) -> Opcode {
        self.values[value].node.opcode
    }

    /// The flags of `value`.
    #[inline]
    pub fn flags(&self, value: Value) -> Flags {
        self.values[value].node.flags
    }

    /// The type of `value`.
    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.values[value].ty
    }

    /// How many operands name `value`.
    #[inline]
    pub fn use_count(&self, value: Value) -> u32 {
        self.values[value].uses
    }

    /// The block of an instruction; [`Block::NONE`] for any other value.
    #[inline]
    pub fn block_of(&self, value: Value) -> Block {
        self.values[value].block
    }

    /// The node as stored: good for its immediates, but its operands may since have been replaced.
    #[inline]
    pub fn stored(&self, value: Value) -> &Node {
        &self.values[value].node
    }

    /// The node that `value` had before it was removed. Only the opcode of a list is left.
    pub(crate) fn last_node(&self, value: Value) -> Node {
        let node = self.values[value].node;
        match node.opcode {
            // A placeholder is made as removed, and was nothing before.
            Opcode::Removed if !node.flags.is_empty() => {
                Node { opcode: Opcode::ALL[usize::from(node.flags.bits())], ..node }
            }
            _ => node,
        }
    }

    /// A copy of the node, with its inline operands resolved.
    #[inline(always)]
    pub fn node(&self, value: Value) -> Node {
        let node = &self.values[value].node;
        if self.has_inline_operand(value, |opcode| opcode == Opcode::Forward) { self.resolved(*node) } else { *node }
    }

    #[inline(never)]
    fn resolved(&self, mut node: Node) -> Node {
        if !node.has_list() {
            node.operands_mut().iter_mut().for_each(|operand| *operand = self.resolve(*operand));
        }
        node
    }

    /// Like [`Self::node`], and stores that, which makes later calls quicker.
    #[inline]
    pub fn refresh(&mut self, value: Value) -> Node {
        self.values[value].node = self.node(value);
        self.values[value].node
    }

    #[inline]
    pub(crate) fn stored_operands(&self, value: Value) -> &[Value] {
        let node = &self.values[value].node;
        match node.opcode.arity() {
            LIST => &self.pool[node.words[0].0 as usize..][..node.words[1].0 as usize],
            arity => &node.words[..arity.into()],
        }
    }

    /// The operands of `value`.
    #[inline]
    pub fn operands(&self, value: Value) -> Operands<'_> {
        Operands { function: self, stored: self.stored_operands(value).iter() }
    }

    /// Operand `index` of `value`.
    #[inline(always)]
    pub fn operand(&self, value: Value, index: usize) -> Value {
        debug_assert!(index < self.stored_operands(value).len());
        let node = &self.values[value].node;
        self.resolve(if node.has_list() { self.pool[node.words[0].0 as usize + index] } else { node.words[index] })
    }

    /// The global that a `Call` or `Invoke` names directly. Its signature need not match the call's.
    #[inline]
    pub fn direct_callee(&self, call: Value) -> Option<Global> {
        self.as_global(self.operand(call, 0)).and_then(|(global, offset)| (offset == 0).then_some(global))
    }

    /// The cases of a `Switch`, by ascending value.
    pub fn cases(&self, switch: Value) -> &[Case] {
        &self.switches[self.stored(switch).immediate() as usize]
    }

    /// The facts of a `Load` or `Store`.
    #[inline]
    pub fn facts(&self, access: Value) -> Facts {
        debug_assert!(matches!(self.opcode(access), Opcode::Load | Opcode::Store));
        match self.stored(access).words[2] {
            Value::NONE => Facts::default(),
            Value(word) if word & FACTS_IN_TABLE != 0 => self.facts[(word & !FACTS_IN_TABLE) as usize],
            Value(word) => Facts { alias_type: Some(AliasType(word)), range: None },
        }
    }

    /// Replaces the facts of a `Load` or `Store`.
    #[inline]
    pub fn set_facts(&mut self, access: Value, facts: Facts) {
        debug_assert!(matches!(self.opcode(access), Opcode::Load | Opcode::Store));
        self.values[access].node.words[2] = if facts.range.is_none() {
            facts.alias_type.map_or(Value::NONE, |alias_type| Value(alias_type.0))
        } else {
            self.facts.push(facts);
            Value(FACTS_IN_TABLE | (self.facts.len() - 1) as u32)
        };
    }

    #[inline]
    fn present<'a>(&'a self, list: &'a [Value]) -> impl DoubleEndedIterator<Item = Value> + Clone {
        list.iter().copied().filter(|&value| !self.is_gone(value))
    }

    /// The phis of `block`.
    #[inline]
    pub fn phis(&self, block: Block) -> impl DoubleEndedIterator<Item = Value> + Clone {
        self.present(&self.blocks[block].phis)
    }

    /// The instructions of `block` between its phis and its terminator.
    #[inline]
    pub fn body(&self, block: Block) -> impl DoubleEndedIterator<Item = Value> + Clone {
        self.present(&self.blocks[block].body)
    }

    /// The list behind [`Self::phis`], gone values included. Index it to edit while walking.
    #[inline]
    pub fn stored_phis(&self, block: Block) -> &[Value] {
        &self.blocks[block].phis
    }

    /// The list behind [`Self::body`], gone values included. Index it to edit while walking.
    #[inline]
    pub fn stored_body(&self, block: Block) -> &[Value] {
        &self.blocks[block].body
    }

    /// The last instruction of `block`.
    #[inline]
    pub fn terminator(&self, block: Block) -> Value {
        self.blocks[block].terminator
    }

    /// Whether `block` has its terminator.
    #[inline]
    pub fn is_terminated(&self, block: Block) -> bool {
        self.blocks[block].terminator != Value::NONE
    }

    /// All instructions of `block`: phis, body and terminator.
    #[inline]
    pub fn instructions(&self, block: Block) -> impl DoubleEndedIterator<Item = Value> + Clone {
        self.phis(block).chain(self.body(block)).chain(self.terminator(block).some())
    }

    /// The edges into `block`.
    #[inline]
    pub fn predecessors(&self, block: Block) -> &[Predecessor] {
        &self.blocks[block].predecessors
    }

    /// The edges out of `block`.
    #[inline]
    pub fn successors(&self, block: Block) -> &[Successor] {
        &self.blocks[block].successors
    }
}

/// The operands of an instruction, resolved.
#[derive(Clone)]
pub struct Operands<'a> {
    function: &'a Function,
    stored: std::slice::Iter<'a, Value>,
}

impl Iterator for Operands<'_> {
    type Item = Value;

    #[inline]
    fn next(&mut self) -> Option<Value> {
        self.stored.next().map(|&value| self.function.resolve(value))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.stored.size_hint()
    }
}

impl DoubleEndedIterator for Operands<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Value> {
        self.stored.next_back().map(|&value| self.function.resolve(value))
    }
}

impl ExactSizeIterator for Operands<'_> {}
