//! The ways through one iteration. Edges that leave the loop do not count, since the vector loop takes none.

use hardie_ir::{Block, Function, Value};

/// The blocks of an innermost loop, each after its predecessors. A set of them has a bit for each position.
#[derive(Clone, Copy)]
pub struct Paths<'a> {
    pub blocks: &'a [Block],
}

impl Paths<'_> {
    pub fn position(self, block: Block) -> Option<usize> {
        self.blocks.iter().position(|&own| own == block)
    }

    /// The set of the blocks of `instructions`.
    pub fn blocks_of(self, function: &Function, instructions: impl IntoIterator<Item = Value>) -> u64 {
        let positions = instructions.into_iter().filter_map(|value| self.position(function.block_of(value)));
        positions.fold(0, |set, position| set | 1 << position)
    }

    /// Whether every iteration passes one of the blocks of `set`.
    pub fn always_meet(self, function: &Function, set: u64) -> bool {
        let mut reached = 1;
        for (position, &block) in self.blocks.iter().enumerate() {
            if (reached & !set) >> position & 1 == 0 {
                continue;
            }
            for next in function.successors(block).iter().filter_map(|edge| self.position(edge.block)) {
                if next == 0 {
                    return false;
                }
                reached |= 1 << next;
            }
        }
        true
    }
}
