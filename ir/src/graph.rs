//! Editing the control-flow graph. Every method keeps each phi's operands in step with its block's predecessors.
//!
//! Removing an edge moves the last predecessor of its target into the gap, so positions among predecessors are not
//! stable. Positions among successors are.

use crate::function::BlockData;
use crate::{Block, Function, IdVec, Node, Opcode, Predecessor, Successor, Type, Value};

impl Function {
    /// Adds an empty block.
    #[inline]
    pub fn add_block(&mut self) -> Block {
        self.blocks.add(BlockData {
            phis: Default::default(),
            body: Default::default(),
            terminator: Value::NONE,
            predecessors: Default::default(),
            successors: Default::default(),
        })
    }

    /// Makes an instruction that is in no block the terminator of `block`, which has none.
    #[inline]
    pub fn set_terminator(&mut self, block: Block, terminator: Value) {
        debug_assert!(!self.is_terminated(block) && self.opcode(terminator).is_terminator());
        self.values[terminator].block = block;
        self.blocks[block].terminator = terminator;
    }

    /// Adds the next successor of `from`, and returns its position among the predecessors of `to`.
    /// Each phi there gets poison for it.
    #[inline]
    pub fn add_edge(&mut self, from: Block, to: Block, weight: u32) -> usize {
        let index = self.link(Predecessor { block: from, index: self.successors(from).len() as u32 }, to);
        self.blocks[from].successors.push(Successor { block: to, index: index as u32, weight });
        index
    }

    /// Gives `blocks`, one for each of `other`'s, its edges in their positions. They have no successors yet, and all but the
    /// first have no predecessors or phis.
    pub fn import_edges(&mut self, other: &Function, blocks: &IdVec<Block, Block>) {
        for (theirs, &block) in other.blocks.iter().zip(blocks.iter()) {
            let own = &mut self.blocks[block];
            theirs
                .predecessors
                .iter()
                .for_each(|&edge| own.predecessors.push(Predecessor { block: blocks[edge.block], ..edge }));
            theirs
                .successors
                .iter()
                .for_each(|&edge| own.successors.push(Successor { block: blocks[edge.block], ..edge }));
        }
    }

    /// Leads successor `index` of `from` to `to`, and returns its position among the predecessors there.
    /// Each phi there gets poison for it.
    pub fn redirect_edge(&mut self, from: Block, index: usize, to: Block) -> usize {
        // A block that is still open will lead to the old target, or is a copy of it.
        if self.is_terminated(to) {
            self.note_bypass(self.successors(from)[index].block);
        }
        self.unlink(self.successors(from)[index]);
        let position = self.link(Predecessor { block: from, index: index as u32 }, to);
        let successor = &mut self.blocks[from].successors[index];
        (successor.block, successor.index) = (to, position as u32);
        position
    }

    /// Sets the weight of successor `index` of `block`.
    pub fn set_weight(&mut self, block: Block, index: usize, weight: u32) {
        self.blocks[block].successors[index].weight = weight;
    }

    /// Exchanges two successors of `block`, with their weights. The caller mends the terminator.
    pub fn swap_successors(&mut self, block: Block, first: usize, second: usize) {
        self.blocks[block].successors.swap(first, second);
        self.point_back(block, first);
        self.point_back(block, second);
    }

    /// Removes the last successor of `block`. The caller mends the terminator.
    pub fn pop_successor(&mut self, block: Block) {
        if let Some(&last) = self.successors(block).last() {
            self.unlink(last);
            self.blocks[block].successors.pop();
        }
    }

    /// Turns the terminator of `block`, whose result must be unused, into a jump along successor `index`.
    pub fn keep_successor(&mut self, block: Block, index: usize) {
        self.swap_successors(block, 0, index);
        while self.successors(block).len() > 1 {
            self.pop_successor(block);
        }
        self.set_weight(block, 0, 0);
        self.set_node(self.terminator(block), Node::new(Opcode::Jump, &[]));
        self.set_type(self.terminator(block), Type::VOID);
    }

    /// Takes the terminator out of `block` and returns it, leaving the edges. Place, replace or remove it.
    pub fn take_terminator(&mut self, block: Block) -> Value {
        std::mem::replace(&mut self.blocks[block].terminator, Value::NONE)
    }

    /// Removes the terminator of `block` and its edges.
    pub fn remove_terminator(&mut self, block: Block) {
        while !self.successors(block).is_empty() {
            self.pop_successor(block);
        }
        if let Some(terminator) = self.take_terminator(block).some() {
            self.remove(terminator);
        }
    }

    /// Removes all that `block` holds. Its predecessors, and the users of its values, must be removed too.
    pub fn remove_block(&mut self, block: Block) {
        self.remove_terminator(block);
        let data = &mut self.blocks[block];
        for value in std::mem::take(&mut data.phis).into_iter().chain(std::mem::take(&mut data.body)) {
            if !self.is_gone(value) {
                self.discard(value);
            }
        }
    }

    /// Removes the blocks that the entry does not reach, and says whether there were any.
    pub fn remove_unreachable_blocks(&mut self) -> bool {
        let mut reached = IdVec::filled(self.block_count(), false);
        let (mut queue, mut done, mut queued) = (vec![Block::ENTRY; self.block_count() + 1], 0, 1);
        reached[Block::ENTRY] = true;
        while done < queued {
            for edge in self.successors(queue[done]) {
                queue[queued] = edge.block;
                queued += usize::from(!std::mem::replace(&mut reached[edge.block], true));
            }
            done += 1;
        }
        let mut changed = false;
        for block in self.block_ids() {
            if !reached[block] & self.is_terminated(block) {
                self.remove_block(block);
                changed = true;
            }
        }
        changed
    }

    /// Moves the terminator and successors of `from` to `to`, which has none. Phis in the successors keep their operands.
    pub fn move_terminator(&mut self, from: Block, to: Block) {
        debug_assert!(self.successors(to).is_empty());
        let terminator = self.take_terminator(from);
        self.set_terminator(to, terminator);
        self.blocks[to].successors = std::mem::take(&mut self.blocks[from].successors);
        for index in 0..self.successors(to).len() {
            self.point_back(to, index);
        }
    }

    /// Moves `first` and everything after it to a new block, which the old one jumps to.
    pub fn split_block(&mut self, first: Value) -> Block {
        let (block, tail) = (self.block_of(first), self.add_block());
        let body = &mut self.blocks[block].body;
        let position = body.iter().rposition(|&value| value == first).unwrap_or(body.len());
        for value in body.drain(position..).collect::<Vec<_>>() {
            self.append(tail, value);
        }
        self.move_terminator(block, tail);
        self.add_jump(block, first);
        self.add_edge(block, tail, 0);
        tail
    }

    /// Puts a new block on successor `index` of `from`. Phis keep their operands. Not for an unwind edge.
    pub fn split_edge(&mut self, from: Block, index: usize) -> Block {
        let (middle, edge) = (self.add_block(), self.successors(from)[index]);
        self.add_jump(middle, self.terminator(from));
        self.blocks[middle].predecessors.push(Predecessor { block: from, index: index as u32 });
        self.blocks[middle].successors.push(Successor { weight: 0, ..edge });
        self.point_back(middle, 0);
        self.blocks[from].successors[index] = Successor { block: middle, index: 0, ..edge };
        middle
    }

    /// Joins to `block` the block that it jumps to, which has no other predecessor.
    pub fn merge_successor(&mut self, block: Block) {
        let next = self.successors(block)[0].block;
        debug_assert!(next != block && self.predecessors(next).len() == 1);
        for phi in std::mem::take(&mut self.blocks[next].phis) {
            if !self.is_gone(phi) {
                self.replace(phi, self.operand(phi, 0));
            }
        }
        self.remove_terminator(block);
        for value in std::mem::take(&mut self.blocks[next].body) {
            self.append(block, value);
        }
        self.move_terminator(next, block);
    }

    fn add_jump(&mut self, block: Block, located_like: Value) {
        let jump = self.create(Node::new(Opcode::Jump, &[]), Type::VOID);
        self.set_location(jump, self.location(located_like));
        self.set_terminator(block, jump);
    }

    /// Tells the target of successor `index` of `block` where that edge now comes from.
    fn point_back(&mut self, block: Block, index: usize) {
        let edge = self.successors(block)[index];
        self.blocks[edge.block].predecessors[edge.index as usize] = Predecessor { block, index: index as u32 };
    }

    #[inline]
    fn link(&mut self, source: Predecessor, to: Block) -> usize {
        for position in 0..self.blocks[to].phis.len() {
            let phi = self.blocks[to].phis[position];
            if !self.is_gone(phi) {
                self.grow_phi(phi);
            }
        }
        self.blocks[to].predecessors.push(source);
        self.predecessors(to).len() - 1
    }

    fn grow_phi(&mut self, phi: Value) {
        let poison = self.poison(self.ty(phi));
        let [mut start, len, mut capacity] = self.stored(phi).words.map(|word| word.0 as usize);
        if len == capacity {
            let old = std::mem::replace(&mut start, self.pool.len());
            capacity = (2 * len).max(2);
            self.pool.extend_from_within(old..old + len);
            self.pool.resize(start + capacity, poison);
        }
        self.pool[start + len] = poison;
        self.count_use(poison, 1);
        self.values[phi].node.words = [start, len + 1, capacity].map(|word| Value(word as u32));
    }

    /// Removes an edge from its target's side only.
    fn unlink(&mut self, edge: Successor) {
        let index = edge.index as usize;
        for position in 0..self.blocks[edge.block].phis.len() {
            let phi = self.blocks[edge.block].phis[position];
            if !self.is_gone(phi) {
                let [start, len, _] = self.stored(phi).words.map(|word| word.0 as usize);
                self.count_use(self.pool[start + index], -1);
                self.pool[start + index] = self.pool[start + len - 1];
                self.values[phi].node.words[1].0 -= 1;
            }
        }
        self.blocks[edge.block].predecessors.swap_remove(index);
        if let Some(&moved) = self.predecessors(edge.block).get(index) {
            self.blocks[moved.block].successors[moved.index as usize].index = edge.index;
        }
    }
}
