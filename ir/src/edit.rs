//! Making, placing, changing and removing instructions.
//!
//! A pass that inserts many instructions takes a block's body with [`Function::take_body`] and appends old and new ones
//! in order, which is linear. [`Function::insert_before`] searches the block, and suits a single edit.

use smallvec::SmallVec;

use crate::function::ValueData;
use crate::scan::pack;
use crate::{Align, Block, Case, Flags, Function, IdVec, Location, Node, Opcode, SignatureId, Type, Value};

/// A buffer for bodies starts at this size, so that it seldom grows.
const USUAL_BODY: usize = 64;

impl Function {
    #[inline]
    pub(crate) fn add_value(&mut self, node: Node, ty: Type) -> Value {
        self.opcodes.insert(node.opcode);
        self.values.add(ValueData { node, ty, uses: 0, block: Block::NONE, location: Location::NONE })
    }

    #[inline]
    pub(crate) fn list(&mut self, opcode: Opcode, operands: &[Value], immediate: u32) -> Node {
        let start = self.pool.len() as u32;
        self.pool.extend_from_slice(operands);
        Node::raw(opcode, [start, operands.len() as u32, immediate])
    }

    /// The node of an `IndirectBranch`, `Return`, `LandingPad` or `Phi`, to be used once.
    #[inline]
    pub fn list_node(&mut self, opcode: Opcode, operands: &[Value]) -> Node {
        // A phi's immediate is its capacity in the pool.
        self.list(opcode, operands, operands.len() as u32)
    }

    /// A node that is like `node`, which has a list, in all but its operands. It is to be used once.
    #[inline]
    pub fn with_list(&mut self, node: Node, operands: &[Value]) -> Node {
        let immediate = if node.opcode == Opcode::Phi { operands.len() as u32 } else { node.immediate() };
        Node { words: self.list(node.opcode, operands, immediate).words, ..node }
    }

    /// The node of a `Call` or `Invoke`, to be used once.
    #[inline]
    pub fn call_node(&mut self, opcode: Opcode, signature: SignatureId, callee: Value, arguments: &[Value]) -> Node {
        let start = self.pool.len() as u32;
        self.pool.push(callee);
        self.pool.extend_from_slice(arguments);
        Node::raw(opcode, [start, arguments.len() as u32 + 1, signature.0])
    }

    /// The node of a `Switch`, to be used once. The cases may come in any order.
    pub fn switch_node(&mut self, value: Value, mut cases: Vec<Case>) -> Node {
        cases.sort_unstable_by_key(|case| case.value);
        self.switches.push(cases);
        Node::raw(Opcode::Switch, [value.0, Value::NONE.0, self.switches.len() as u32 - 1])
    }

    /// Makes an instruction that is in no block yet.
    #[inline]
    pub fn create(&mut self, node: Node, ty: Type) -> Value {
        let value = self.add_value(node, ty);
        self.count_operands_of(&node, value, 1);
        value
    }

    /// Makes a copy, in no block yet, of the instruction `original` of `other`, with operands passed through `map`.
    /// The copy has no location. To copy a phi before its operands exist, use [`Self::add_phi`].
    #[inline]
    pub fn import(
        &mut self,
        other: &Function,
        original: Value,
        mut map: impl FnMut(&mut Self, Value) -> Value,
    ) -> Value {
        let mut node = *other.stored(original);
        if node.has_list() {
            let operands: SmallVec<[Value; 8]> = other.operands(original).map(|operand| map(self, operand)).collect();
            node = self.with_list(node, &operands);
        } else {
            for operand in node.operands_mut() {
                *operand = map(self, other.resolve(*operand));
            }
        }
        if node.opcode == Opcode::Switch {
            node = self.switch_node(node.words[0], other.cases(original).to_vec());
        }
        let copy = self.create(node, other.ty(original));
        if matches!(node.opcode, Opcode::Load | Opcode::Store) {
            self.set_facts(copy, other.facts(original));
        }
        copy
    }

    /// Adds a parameter. The caller keeps [`Self::signature`] in step.
    pub fn add_param(&mut self, ty: Type) -> Value {
        let param = self.add_value(Node::raw(Opcode::Param, [0, 0, self.params.len() as u32]), ty);
        self.params.push(param);
        param
    }

    /// Empties the list of parameters, so that a new one can be built. Replace or remove each old one.
    pub fn take_params(&mut self) -> Vec<Value> {
        std::mem::take(&mut self.params)
    }

    /// Adds a stack slot, and returns its address.
    #[inline]
    pub fn add_slot(&mut self, size: u64, align: Align) -> Value {
        let slot = self.add_value(Node::wide(Opcode::Slot, 0, size).with_detail(align.log2() as u16), Type::PTR);
        self.slots.push(slot);
        slot
    }

    /// Adds a slot like `slot` of `other`.
    #[inline]
    pub fn import_slot(&mut self, other: &Function, slot: Value) -> Value {
        let copy = self.add_value(*other.stored(slot), Type::PTR);
        self.slots.push(copy);
        copy
    }

    /// Adds a phi whose operand for every present predecessor is poison.
    pub fn add_phi(&mut self, block: Block, ty: Type) -> Value {
        let (count, start, poison) = (self.predecessors(block).len(), self.pool.len(), self.poison(ty));
        self.pool.resize(start + count, poison);
        let phi = self.create(Node::raw(Opcode::Phi, [start as u32, count as u32, count as u32]), ty);
        self.append_phi(block, phi);
        phi
    }

    /// Puts a phi that is in no list at the end of `block`'s phis.
    pub fn append_phi(&mut self, block: Block, phi: Value) {
        self.values[phi].block = block;
        self.blocks[block].phis.push(phi);
    }

    /// Puts an instruction that is in no list just before `block`'s terminator.
    #[inline]
    pub fn append(&mut self, block: Block, instruction: Value) {
        self.values[instruction].block = block;
        self.blocks[block].body.push(instruction);
    }

    /// Puts an instruction that is in no list before `next`, which is in a body or a terminator.
    pub fn insert_before(&mut self, next: Value, instruction: Value) {
        let block = self.block_of(next);
        self.values[instruction].block = block;
        let body = &mut self.blocks[block].body;
        body.insert(body.iter().rposition(|&other| other == next).unwrap_or(body.len()), instruction);
    }

    /// Moves `block`'s body, without the values that are gone, into `body`. Append or remove each of them.
    #[inline]
    pub fn take_body(&mut self, block: Block, body: &mut Vec<Value>) {
        let (old, mut count) = (&self.blocks[block].body[..], 0);
        body.clear();
        body.reserve(old.len().max(USUAL_BODY));
        // The copy and the test share a loop, whose end is hard to predict.
        for &value in old {
            body.push(value);
            count += usize::from(!self.is_gone(value));
            body.truncate(count);
        }
        self.blocks[block].body.clear();
    }

    /// Takes the instructions that `keep` rejects out of `block`'s body. Append or remove each of them.
    pub fn retain_body(&mut self, block: Block, mut keep: impl FnMut(&Self, Value) -> bool) {
        let mut body = std::mem::take(&mut self.blocks[block].body);
        body.retain(|&mut value| !self.is_gone(value) && keep(self, value));
        self.blocks[block].body = body;
    }

    /// Changes operand `index` of `instruction`.
    #[inline]
    pub fn set_operand(&mut self, instruction: Value, index: usize, operand: Value) {
        let (old, new) = (self.operand(instruction, index), self.resolve(operand));
        self.values[old].uses -= 1;
        self.values[new].uses += 1;
        let node = &mut self.values[instruction].node;
        if node.has_list() {
            self.pool[node.words[0].0 as usize + index] = new;
        } else {
            node.words[index] = new;
        }
    }

    /// Makes `instruction` compute `node` instead, in its place and with its type and users.
    #[inline]
    pub fn set_node(&mut self, instruction: Value, node: Node) {
        self.count_operands(instruction, -1);
        self.values[instruction].node = node;
        self.opcodes.insert(node.opcode);
        self.count_operands(instruction, 1);
    }

    /// Changes the flags of `instruction`.
    #[inline]
    pub fn set_flags(&mut self, instruction: Value, flags: Flags) {
        self.values[instruction].node.flags = flags;
    }

    /// Changes what a `Call` or `Invoke` says of itself.
    pub fn set_signature(&mut self, call: Value, signature: SignatureId) {
        self.values[call].node.words[2] = Value(signature.0);
    }

    /// Changes the type of an instruction. The caller mends its users.
    pub fn set_type(&mut self, instruction: Value, ty: Type) {
        self.values[instruction].ty = ty;
    }

    /// Removes `old`, which is neither a constant nor a terminator, and gives its uses to `new`.
    #[inline]
    pub fn replace(&mut self, old: Value, new: Value) {
        let new = self.resolve(new);
        debug_assert!(old != new && !self.is_gone(old) && !self.opcode(old).is_constant());
        self.note_replacement(old);
        self.count_operands(old, -1);
        self.values[old].node = Node::raw(Opcode::Forward, [new.0, 0, 0]);
        self.opcodes.insert(Opcode::Forward);
        self.values[new].uses += std::mem::take(&mut self.values[old].uses);
    }

    /// Removes an instruction or a slot. Whatever still uses it must be removed too.
    #[inline]
    pub fn remove(&mut self, value: Value) {
        if self.source.is_present() {
            self.note_removal(value);
        }
        self.discard(value);
    }

    /// Like [`Self::remove`], for an instruction that never runs or whose memory goes with it.
    #[inline]
    pub fn discard(&mut self, value: Value) {
        debug_assert!(!self.is_gone(value) && !self.opcode(value).is_constant());
        // Debug information may still need what it computed, so its opcode waits in its flags.
        self.count_operands(value, -1);
        let node = &mut self.values[value].node;
        (node.flags, node.opcode) = (Flags::from_bits_retain(node.opcode as u8), Opcode::Removed);
    }

    /// Drops what is gone from the lists, and points all operands straight at their values. Linear in the function.
    pub fn sweep(&mut self) {
        if self.has_forgotten_values() {
            self.settle_terms();
        }
        if self.may_have(&[Opcode::Forward]) {
            self.skip_forwards();
        }
        let present = |value: Value| !self.values[value].node.opcode.is_gone();
        self.slots.retain(|&slot| present(slot));
        for block in self.blocks.iter_mut() {
            let (phis, body) = (pack(&mut block.phis, present), pack(&mut block.body, present));
            block.phis.truncate(phis);
            block.body.truncate(body);
        }
    }

    fn skip_forwards(&mut self) {
        let is_forward = |found, operand| found | (self.opcode(operand) == Opcode::Forward);
        let stale = self.values_where(|value, node| {
            node.opcode.is_instruction() & node.padded_operands(value).into_iter().fold(false, is_forward)
        });
        for value in stale {
            let mut node = self.values[value].node;
            node.operands_mut().iter_mut().for_each(|operand| *operand = shorten_forward(&mut self.values, *operand));
            self.values[value].node = node;
        }
        // What no list owns any more still names values, so it does no harm here.
        self.pool.iter_mut().for_each(|operand| *operand = shorten_forward(&mut self.values, *operand));
    }

    #[inline]
    fn count_operands(&mut self, instruction: Value, change: i32) {
        self.count_operands_of(&{ self.values[instruction].node }, instruction, change);
    }

    #[inline(always)]
    fn count_operands_of(&mut self, node: &Node, instruction: Value, change: i32) {
        if node.has_list() {
            for position in node.words[0].0..node.words[0].0 + node.words[1].0 {
                self.count_use(self.pool[position as usize], change);
            }
        } else {
            // A fixed number of operands costs less than a loop whose end is hard to predict.
            for (operand, index) in node.padded_operands(instruction).into_iter().zip(0..) {
                self.count_use(operand, change * i32::from(index < node.opcode.arity()));
            }
        }
    }

    #[inline]
    pub(crate) fn count_use(&mut self, operand: Value, change: i32) {
        let operand = self.resolve(operand);
        let uses = &mut self.values[operand].uses;
        *uses = uses.wrapping_add_signed(change);
    }
}

/// Points every link of the chain from `value` at its end, and gives that.
#[inline]
fn shorten_forward(values: &mut IdVec<Value, ValueData>, mut value: Value) -> Value {
    let mut end = value;
    while values[end].node.opcode == Opcode::Forward {
        end = values[end].node.words[0];
    }
    while value != end {
        value = std::mem::replace(&mut values[value].node.words[0], end);
    }
    end
}
