//! Moves what does not change in a loop to just before it.
//!
//! Each hoisted value holds a register throughout the loop. So only so many leave one loop, and a large loop gives up
//! only what every iteration computes.

use hardie_ir::{Block, Builder, Dominators, Function, Loop, Loops, Opcode, Value};

use crate::analysis::alias::{Aliases, Place, is_write};
use crate::analysis::values::{goes_on, is_place_dereferenceable};
use crate::edit::{gather, set_incoming, strip_promises};
use crate::unit::Unit;

const MAX_HOISTED: usize = 32;
/// A loop with more blocks is large. No load leaves it, nor one with more writes.
const MAX_BLOCKS: usize = 48;
const MAX_WRITES: usize = 48;

pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    let Some(mut found) = super::find(function, unit) else { return false };
    let mut changed = add_preheaders(function, &found.1);
    if changed {
        unit.tree = None;
        found = super::find(function, unit).expect("the loops are still there");
    }
    let (dominators, loops) = &found;
    let aliases = Aliases::lazy(function, unit);
    // An inner loop's preheader is one of the outer loop's own blocks, so a value can move out level by level.
    let mut own_blocks: Vec<Block> = loops.order().iter().copied().filter(|&block| loops.depth(block) > 0).collect();
    own_blocks.sort_by_key(|&block| loops.innermost(block));
    for blocks in own_blocks.chunk_by(|&first, &second| loops.innermost(first) == loops.innermost(second)) {
        let of = loops.innermost(blocks[0]).expect("the block is in a loop");
        if let Some(preheader) = preheader(function, loops, of) {
            let aliases = aliases.in_loop(loops, of);
            let hoister = Hoister::new(function, unit, &aliases, dominators, loops, of);
            changed |= hoister.hoist(function, blocks, preheader);
        }
    }
    changed
}

pub fn preheader(function: &Function, loops: &Loops, of: Loop) -> Option<Block> {
    let &[entry] = &super::entries(function, loops, of, |block| block)?[..] else { return None };
    (function.opcode(function.terminator(entry.block)) == Opcode::Jump).then_some(entry.block)
}

fn add_preheaders(function: &mut Function, loops: &Loops) -> bool {
    let lacking = loops.all().filter(|&each| preheader(function, loops, each).is_none());
    let lacking: Vec<_> = lacking
        .filter_map(|each| Some((loops.header(each), super::entries(function, loops, each, |block| block)?)))
        .collect();
    for (header, entries) in &lacking {
        let block = gather(function, *header, entries);
        Builder::new(function, block).jump(*header);
        let phis: Vec<Value> = function.phis(block).collect();
        set_incoming(function, *header, function.successors(block)[0].index as usize, phis.iter().copied());
        if entries.len() == 1 {
            phis.into_iter().for_each(|phi| function.replace(phi, function.operand(phi, 0)));
        }
    }
    !lacking.is_empty()
}

struct Hoister<'a> {
    unit: &'a Unit<'a>,
    aliases: &'a Aliases<'a>,
    dominators: &'a Dominators,
    loops: &'a Loops,
    of: Loop,
    is_large: bool,
    /// The writes of the whole loop, unless it has too many.
    writes: Option<Vec<Value>>,
    /// The last block that every iteration passes.
    latch: Block,
}

impl<'a> Hoister<'a> {
    fn new(
        function: &Function,
        unit: &'a Unit,
        aliases: &'a Aliases,
        dominators: &'a Dominators,
        loops: &'a Loops,
        of: Loop,
    ) -> Self {
        let blocks = loops.blocks(of);
        let is_large = blocks.len() > MAX_BLOCKS;
        let all_writes =
            blocks.iter().flat_map(|&block| function.instructions(block)).filter(|&value| is_write(function, value));
        let writes = (!is_large)
            .then(|| all_writes.take(MAX_WRITES + 1).collect::<Vec<_>>())
            .filter(|writes| writes.len() <= MAX_WRITES);
        let latches =
            function.predecessors(blocks[0]).iter().map(|edge| edge.block).filter(|&block| loops.contains(of, block));
        let latch = latches.reduce(|first, second| dominators.common(first, second));
        Self { unit, aliases, dominators, loops, of, is_large, writes, latch: latch.expect("a loop has a latch") }
    }

    /// `blocks` are the loop's own, the header first.
    fn hoist(&self, function: &mut Function, blocks: &[Block], preheader: Block) -> bool {
        let (mut left, mut body) = (MAX_HOISTED, Vec::new());
        // The next block that surely runs once the loop is entered.
        let (mut sure_block, has_homes) = (Some(blocks[0]), function.source.has_homes());
        for &block in blocks {
            if self.is_large && !self.dominators.dominates(block, self.latch) {
                continue;
            }
            let mut is_sure = sure_block == Some(block);
            function.take_body(block, &mut body);
            for &instruction in &body {
                let moves = left > 0 && self.can_hoist(function, instruction, is_sure);
                if moves && !is_sure && function.opcode(instruction) == Opcode::Load {
                    strip_promises(function, instruction);
                }
                if moves && has_homes {
                    function.merge_locations(instruction, function.terminator(preheader));
                }
                function.append(if moves { preheader } else { block }, instruction);
                left -= usize::from(moves && !is_free(function.opcode(instruction)));
                is_sure &= goes_on(function, self.unit, instruction);
            }
            if is_sure && let &[edge] = function.successors(block) {
                sure_block = Some(edge.block);
            }
        }
        left < MAX_HOISTED
    }

    fn can_hoist(&self, function: &Function, instruction: Value, is_sure: bool) -> bool {
        let is_outside =
            |operand| function.block_of(operand).some().is_none_or(|home| !self.loops.contains(self.of, home));
        let node = function.stored(instruction);
        let reads = node.opcode == Opcode::Call || (node.opcode == Opcode::Load && node.is_plain_access());
        if !(reads || node.opcode.is_pure()) || !function.operands(instruction).all(is_outside) {
            return false;
        }
        match node.opcode {
            Opcode::Load => {
                let place = Place::of_access(function, self.unit, instruction);
                (is_sure || is_place_dereferenceable(function, self.unit, &place, node.align()))
                    && self.spares(function, &place)
            }
            Opcode::Call => {
                let places = (is_sure && goes_on(function, self.unit, instruction))
                    .then(|| Place::read_by(function, self.unit, instruction));
                places.flatten().is_some_and(|places| places.iter().all(|place| self.spares(function, place)))
            }
            opcode => is_sure || opcode.is_speculatable(),
        }
    }

    /// Whether the loop leaves `place` as it is.
    fn spares(&self, function: &Function, place: &Place) -> bool {
        let is_spared =
            |writes: &Vec<Value>| !writes.iter().any(|&write| self.aliases.may_write(function, write, place));
        !self.is_large && (self.aliases.is_immutable(function, place) || self.writes.as_ref().is_some_and(is_spared))
    }
}

/// The selector recomputes these where they are used, so they take no register.
fn is_free(opcode: Opcode) -> bool {
    matches!(opcode, Opcode::Offset | Opcode::ICmp)
}
