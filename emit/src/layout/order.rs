//! Orders blocks so that hot edges fall through, loops are contiguous, and cold blocks come last.
//!
//! One trace runs through the warm blocks. It follows the heaviest edge, but enters a join only after the join's other
//! predecessors, unless they are rare: estimated frequencies are often wrong, and that order has short jumps whichever
//! way the branches go. It leaves a loop only when the loop is complete, and then rotates it.
//!
//! The blocks' own numbers, in reverse postorder, tell which edges go backward. Any numbering gives a valid order.

use hardie_ir::IdVec;
use hardie_mir::{Block, Function, Op};

use super::graph::{ENTRY, Edge, Graph};

/// An edge falls through to a join at once if it outweighs the join's other edges by this factor.
const DOMINANCE: f32 = 3.0;
/// What executing a jump instruction costs, where taking any jump costs 1.
const JUMP_COST: f32 = 0.5;
/// Longer loops are not rotated, which keeps deep nests linear.
const ROTATION_LIMIT: usize = 256;

const NO_LINK: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct State {
    /// Whether warm edges lead here from the entry.
    warm: bool,
    placed: bool,
    is_header: bool,
    has_inner_loop: bool,
    starts_hot_loop: bool,
    /// The header of the loop around it, or around the loop that it heads. Outside all loops, the entry.
    region: Block,
    /// A step towards the outermost header that is known so far.
    outer: Block,
    /// The first of its warm predecessors, in [`Order::links`].
    predecessors: u32,
    /// The forward edges from warm blocks that are not placed yet.
    pending: u32,
    pending_weight: f32,
    /// For a header or the entry: the top of the stack of its region's blocks that have nothing pending.
    ready: Block,
    /// The block below it in that stack.
    next_ready: Block,
}

#[derive(Default)]
pub struct Order {
    /// The result.
    pub blocks: Vec<Block>,
    states: IdVec<Block, State>,
    /// Linked lists of predecessors.
    links: Vec<(Block, u32)>,
    work: Vec<Block>,
    /// The header of each loop that the trace is in, and its position in `blocks`.
    open_loops: Vec<(Block, usize)>,
}

impl Order {
    pub fn as_given(&mut self, graph: &Graph) {
        self.blocks.clear();
        self.blocks.extend(graph.nodes.entries().filter(|(_, node)| node.references > 0).map(|(block, _)| block));
    }

    pub fn by_frequency(&mut self, graph: &Graph, function: &Function) {
        self.blocks.clear();
        self.survey(graph, function);
        for header in graph.nodes.ids().rev() {
            if self.states[header].is_header {
                self.collect_loop(header);
            }
        }
        self.trace(graph, function);
        self.place_the_rest(graph);
    }

    /// Only after [`Order::by_frequency`].
    pub fn is_warm(&self, block: Block) -> bool {
        self.states[block].warm
    }

    /// Whether `block` comes first in a hot innermost loop. Only after [`Order::by_frequency`].
    pub fn starts_hot_loop(&self, block: Block) -> bool {
        self.states[block].starts_hot_loop
    }

    fn survey(&mut self, graph: &Graph, function: &Function) {
        let blank = State {
            warm: false,
            placed: false,
            is_header: false,
            has_inner_loop: false,
            starts_hot_loop: false,
            region: ENTRY,
            outer: Block::NONE,
            predecessors: NO_LINK,
            pending: 0,
            pending_weight: 0.0,
            ready: Block::NONE,
            next_ready: Block::NONE,
        };
        self.states.reset(graph.nodes.len(), blank);
        self.links.clear();
        self.states[ENTRY].warm = true;
        for block in graph.nodes.ids() {
            if !self.states[block].warm {
                continue;
            }
            for edge in graph.successors(block) {
                let target = &mut self.states[edge.target];
                self.links.push((block, target.predecessors));
                target.predecessors = self.links.len() as u32 - 1;
                if edge.target > block {
                    target.warm |= !edge.cold && !function.blocks[edge.target].cold;
                    target.pending += 1;
                    target.pending_weight += edge.weight;
                } else {
                    target.is_header |= target.warm && !edge.cold && edge.target != ENTRY;
                }
            }
        }
    }

    /// Walks back from the latches of `header`. Its inner loops are known, and each counts as its own header.
    fn collect_loop(&mut self, header: Block) {
        self.push_predecessors(header);
        while let Some(block) = self.work.pop() {
            let member = self.outermost(block);
            if member > header {
                (self.states[member].region, self.states[member].outer) = (header, header);
                self.states[header].has_inner_loop |= self.states[member].is_header;
                self.push_predecessors(member);
            }
        }
    }

    fn push_predecessors(&mut self, block: Block) {
        let mut link = self.states[block].predecessors;
        while let Some(&(predecessor, next)) = self.links.get(link as usize) {
            self.work.push(predecessor);
            link = next;
        }
    }

    fn outermost(&mut self, mut block: Block) -> Block {
        while let Some(outer) = self.states[block].outer.some() {
            let further = self.states[outer].outer.some().unwrap_or(outer);
            self.states[block].outer = further;
            block = further;
        }
        block
    }

    fn trace(&mut self, graph: &Graph, function: &Function) {
        self.place(graph, ENTRY);
        loop {
            let region = self.open_loops.last().map_or(ENTRY, |&(header, _)| header);
            let last = self.blocks[self.blocks.len() - 1];
            if let Some(next) = self.best_edge(graph, last, region).map(|edge| edge.target).or_else(|| self.pop(region))
            {
                self.place(graph, next);
            } else if let Some((header, start)) = self.open_loops.pop() {
                self.rotate(graph, header, start);
                let is_hot = function.blocks[header].frequency >= function.blocks[ENTRY].frequency;
                let is_innermost = !self.states[header].has_inner_loop;
                self.states[self.blocks[start]].starts_hot_loop |= is_hot && is_innermost;
            } else {
                return;
            }
        }
    }

    fn place(&mut self, graph: &Graph, block: Block) {
        if self.states[block].is_header {
            self.open_loops.push((block, self.blocks.len()));
        }
        self.blocks.push(block);
        self.states[block].placed = true;
        for edge in graph.successors(block).iter().rev().filter(|edge| edge.target > block) {
            let target = &mut self.states[edge.target];
            target.pending -= 1;
            target.pending_weight -= edge.weight;
            if target.pending == 0 && target.warm {
                let region = target.region;
                self.states[edge.target].next_ready = std::mem::replace(&mut self.states[region].ready, edge.target);
            }
        }
    }

    /// The edge that `block` should fall through, among those that stay in `region`.
    fn best_edge(&self, graph: &Graph, block: Block, region: Block) -> Option<Edge> {
        if graph.nodes[block].exit == Op::JumpIndirect {
            return None;
        }
        let is_open = |edge: &Edge| {
            let target = &self.states[edge.target];
            let is_due = target.pending == 0 || edge.weight > DOMINANCE * target.pending_weight;
            target.warm && !target.placed && target.region == region && is_due
        };
        let heavier = |one: Edge, other: Edge| {
            if (other.weight, one.target) > (one.weight, other.target) { other } else { one }
        };
        graph.successors(block).iter().copied().filter(is_open).reduce(heavier)
    }

    /// The block of `region` that became ready last.
    fn pop(&mut self, region: Block) -> Option<Block> {
        loop {
            let block = self.states[region].ready.some()?;
            self.states[region].ready = self.states[block].next_ready;
            if !self.states[block].placed {
                return Some(block);
            }
        }
    }

    /// Cuts the cycle of the loop at `blocks[start..]` where that loses least, which is mostly after its exit test.
    fn rotate(&mut self, graph: &Graph, header: Block, start: usize) {
        let (before, body) = (self.blocks[start - 1], &self.blocks[start..]);
        if body.len() > ROTATION_LIMIT {
            return;
        }
        let outside = self.states[header].region;
        let gain = |bottom: Block, top: Block| {
            let exit = self.best_edge(graph, bottom, outside).map_or(0.0, |edge| saving(graph, bottom, edge.target));
            saving(graph, before, top) + exit - saving(graph, bottom, top)
        };
        let is_own =
            |block: Block| block == header || (self.states[block].region == header && !self.states[block].is_header);
        let mut best = (0, gain(body[body.len() - 1], header));
        for cut in (1..body.len()).filter(|&cut| is_own(body[cut - 1]) || is_own(body[cut])) {
            let gain = gain(body[cut - 1], body[cut]);
            if gain > best.1 {
                best = (cut, gain);
            }
        }
        self.blocks[start..].rotate_left(best.0);
    }

    /// Places the cold blocks, and any that irreducible flow hid from the trace.
    fn place_the_rest(&mut self, graph: &Graph) {
        for (first, _) in graph.nodes.entries().filter(|(_, node)| node.references > 0) {
            let mut next = Some(first).filter(|&first| !self.states[first].placed);
            while let Some(block) = next {
                self.blocks.push(block);
                self.states[block].placed = true;
                let mut targets = graph.successors(block).iter().map(|edge| edge.target);
                next = targets.find(|&target| graph.nodes[target].references == 1 && !self.states[target].placed);
            }
        }
    }
}

/// What is saved on each call of the function if `next` follows `block`.
fn saving(graph: &Graph, block: Block, next: Block) -> f32 {
    match (graph.nodes[block].exit, graph.successors(block)) {
        (Op::Jump | Op::Invoke, [edge, ..]) if edge.target == next => edge.weight * (1.0 + JUMP_COST),
        (Op::Branch, [edge, other] | [other, edge]) if edge.target == next => {
            edge.weight + JUMP_COST * edge.weight.min(other.weight)
        }
        _ => 0.0,
    }
}
