//! The dominator tree, by the semi-NCA algorithm. Nothing recurses, and a query takes constant time.

use crate::{Block, Function, IdVec};

const UNREACHED: u32 = u32::MAX;

/// Walks depth-first from the entry, last successor first, so that the reverse postorder puts first successors first.
fn depth_first(function: &Function, mut enter: impl FnMut(Block, Block)) -> Vec<Block> {
    let mut seen = IdVec::filled(function.block_count(), false);
    let mut order = Vec::with_capacity(function.block_count());
    let mut path = Vec::with_capacity(function.block_count());
    path.push((Block::ENTRY, function.successors(Block::ENTRY)));
    seen[Block::ENTRY] = true;
    enter(Block::ENTRY, Block::ENTRY);
    while let Some((block, remaining)) = path.last_mut() {
        let Some(edge) = remaining.split_off_last() else {
            order.push(*block);
            path.pop();
            continue;
        };
        if !std::mem::replace(&mut seen[edge.block], true) {
            enter(edge.block, *block);
            path.push((edge.block, function.successors(edge.block)));
        }
    }
    order.reverse();
    order
}

/// The reachable blocks, each before its successors except along back edges.
pub fn reverse_postorder(function: &Function) -> Vec<Block> {
    depth_first(function, |_, _| {})
}

#[derive(Clone, Copy)]
struct Place {
    parent: Block,
    /// A skew-binary jump up the tree, with which a search among its ancestors takes logarithmic time.
    jump: Block,
    /// Its position in the tree's preorder, where its subtree takes `size` places.
    first: u32,
    size: u32,
    depth: u32,
}

/// The dominator tree of the reachable blocks. It goes stale when edges are added.
pub struct Dominators {
    places: IdVec<Block, Place>,
    reverse_postorder: Vec<Block>,
    preorder: Vec<Block>,
}

/// A block in depth-first preorder; all fields but `block` are positions in that order.
#[derive(Clone, Copy)]
struct Vertex {
    block: Block,
    parent: u32,
    ancestor: u32,
    semi: u32,
    /// The least semidominator on the compressed path up to `ancestor`.
    least: u32,
}

impl Dominators {
    /// Computes the tree.
    pub fn new(function: &Function) -> Self {
        let mut numbers = IdVec::filled(function.block_count(), UNREACHED);
        let mut vertices: Vec<Vertex> = Vec::with_capacity(function.block_count());
        let reverse_postorder = depth_first(function, |block, from| {
            let own = vertices.len() as u32;
            numbers[block] = own;
            vertices.push(Vertex { block, parent: numbers[from], ancestor: numbers[from], semi: own, least: own });
        });
        let mut path = Vec::with_capacity(vertices.len());
        for current in (1..vertices.len()).rev() {
            let mut semi = vertices[current].parent;
            for edge in function.predecessors(vertices[current].block) {
                if numbers[edge.block] != UNREACHED {
                    semi = semi.min(least_semi(&mut vertices, numbers[edge.block], current as u32, &mut path));
                }
            }
            (vertices[current].semi, vertices[current].least) = (semi, semi);
        }
        let unreached = Place { parent: Block::NONE, jump: Block::ENTRY, first: UNREACHED, size: 1, depth: 0 };
        let mut places = IdVec::filled(numbers.len(), unreached);
        // From here on `parent` is the immediate dominator, and `ancestor` the jump.
        for current in 1..vertices.len() {
            let Vertex { mut parent, semi, block, .. } = vertices[current];
            while parent > semi {
                let above = &vertices[parent as usize];
                parent = if above.ancestor > semi { above.ancestor } else { above.parent };
            }
            let depth = |vertex: u32| places[vertices[vertex as usize].block].depth;
            let jump = vertices[parent as usize].ancestor;
            let further = vertices[jump as usize].ancestor;
            let ancestor = if depth(parent) - depth(jump) == depth(jump) - depth(further) { further } else { parent };
            (places[block].depth, places[block].parent) = (depth(parent) + 1, vertices[parent as usize].block);
            places[block].jump = vertices[ancestor as usize].block;
            (vertices[current].parent, vertices[current].ancestor) = (parent, ancestor);
        }
        let preorder = number_tree(&mut places, &reverse_postorder, numbers);
        Self { places, reverse_postorder, preorder }
    }

    /// The reachable blocks, each before its successors except along back edges.
    pub fn reverse_postorder(&self) -> &[Block] {
        &self.reverse_postorder
    }

    /// The reachable blocks, each followed by those it dominates, with siblings in reverse postorder.
    pub fn preorder(&self) -> &[Block] {
        &self.preorder
    }

    /// Where `block` is in [`Self::preorder`]. One that is unreachable, or newer than the tree, comes after all others.
    #[inline]
    pub fn position(&self, block: Block) -> u32 {
        self.places.get(block.0 as usize).map_or(UNREACHED, |place| place.first)
    }

    /// Whether the entry reaches `block`.
    #[inline]
    pub fn is_reachable(&self, block: Block) -> bool {
        self.places[block].first != UNREACHED
    }

    /// The immediate dominator of a reachable block other than the entry.
    #[inline]
    pub fn parent(&self, block: Block) -> Option<Block> {
        self.places[block].parent.some()
    }

    /// How far `block` is from the root.
    #[inline]
    pub fn depth(&self, block: Block) -> u32 {
        self.places[block].depth
    }

    /// The blocks that the reachable `block` dominates, itself first.
    pub fn subtree(&self, block: Block) -> &[Block] {
        &self.preorder[self.places[block].first as usize..][..self.places[block].size as usize]
    }

    /// The blocks whose immediate dominator is the reachable `block`.
    pub fn children(&self, block: Block) -> impl Iterator<Item = Block> {
        let mut rest = &self.subtree(block)[1..];
        std::iter::from_fn(move || {
            let child = *rest.first()?;
            rest = &rest[self.places[child].size as usize..];
            Some(child)
        })
    }

    /// Whether every path to the reachable `inner` passes through `outer`. A block dominates itself.
    #[inline]
    pub fn dominates(&self, outer: Block, inner: Block) -> bool {
        let outer = &self.places[outer];
        self.places[inner].first.checked_sub(outer.first).is_some_and(|distance| distance < outer.size)
    }

    /// The deepest block that dominates both of two reachable ones.
    pub fn common(&self, mut first: Block, second: Block) -> Block {
        while !self.dominates(first, second) {
            let Place { parent, jump, .. } = self.places[first];
            first = if self.dominates(jump, second) { parent } else { jump };
        }
        first
    }
}

/// The least semidominator from `start` up through the vertices numbered above `current`, compressing that path.
#[inline]
fn least_semi(vertices: &mut [Vertex], start: u32, current: u32, path: &mut Vec<u32>) -> u32 {
    if start <= current {
        return start;
    }
    let mut top = start;
    while vertices[top as usize].ancestor > current {
        path.push(top);
        top = vertices[top as usize].ancestor;
    }
    let Vertex { ancestor, mut least, .. } = vertices[top as usize];
    while let Some(below) = path.pop() {
        let vertex = &mut vertices[below as usize];
        least = least.min(vertex.least);
        (vertex.ancestor, vertex.least) = (ancestor, least);
    }
    least
}

/// Fills in sizes and positions, and returns the preorder. `next_free` is scratch space.
fn number_tree(places: &mut IdVec<Block, Place>, order: &[Block], mut next_free: IdVec<Block, u32>) -> Vec<Block> {
    for &block in order[1..].iter().rev() {
        let Place { parent, size, .. } = places[block];
        places[parent].size += size;
    }
    let mut preorder = vec![Block::ENTRY; order.len()];
    (places[Block::ENTRY].first, next_free[Block::ENTRY]) = (0, 1);
    for &block in &order[1..] {
        let Place { parent, size, .. } = places[block];
        let first = next_free[parent];
        (next_free[parent], next_free[block]) = (first + size, first + 1);
        places[block].first = first;
        preorder[first as usize] = block;
    }
    preorder
}
