//! Which [alias scopes](hardie_ir::Scopes) may be believed.
//!
//! A scope says nothing between two of its instances, and a `ScopeStart` lies on every path from one to the next. So the
//! answer comes from where the starts are now, and a pass that copies or moves code has nothing to keep up to date:
//!
//! - Anywhere in the function, only a scope that starts at most once counts: it has one start, which is on no cycle.
//! - Between accesses in one run of a loop, every scope counts that does not start in that loop.

use std::rc::Rc;

use hardie_ir::{Block, Function, IdVec, Loop, Loops, Scopes};

use crate::unit::Unit;

/// The scopes that hold between all accesses in question.
#[derive(Clone, Default)]
pub struct TrustedScopes {
    trusted: u64,
    /// The block and the scopes of each start.
    starts: Option<Rc<[(Block, u64)]>>,
}

impl TrustedScopes {
    pub fn new(function: &Function, unit: &Unit) -> Self {
        let starts: Vec<_> = function.scope_starts().map(|(start, set)| (function.block_of(start), set)).collect();
        if starts.is_empty() {
            return Self::default();
        }
        let repeats = may_repeat(function, &unit.reverse_postorder(function));
        let repeated = starts.iter().filter(|&&(block, _)| repeats[block]).fold(0, |all, (_, set)| all | set);
        Self { trusted: function.uncopied_scopes() & !repeated, starts: Some(starts.into()) }
    }

    /// Those that hold within one run of the loop `of`.
    pub fn in_loop(&self, loops: &Loops, of: Loop) -> Self {
        let (mut all, mut restarted) = (0, 0);
        for &(block, set) in self.starts.as_deref().unwrap_or_default() {
            all |= set;
            restarted |= if loops.contains(of, block) { set } else { 0 };
        }
        Self { trusted: all & !restarted, starts: self.starts.clone() }
    }

    /// Whether accesses with these scopes never conflict.
    #[inline]
    pub fn separate(&self, first: Scopes, second: Scopes) -> bool {
        first.separating(second) & self.trusted != 0
    }
}

/// At least the blocks that lie on cycles, reducible or not: those that some edge leads back across in `order`.
pub fn may_repeat(function: &Function, order: &[Block]) -> IdVec<Block, bool> {
    let mut positions = IdVec::filled(function.block_count(), usize::MAX);
    order.iter().enumerate().for_each(|(position, &block)| positions[block] = position);
    let (mut repeats, mut earliest) = (IdVec::filled(function.block_count(), false), usize::MAX);
    for (position, &block) in order.iter().enumerate().rev() {
        earliest = function.successors(block).iter().map(|edge| positions[edge.block]).fold(earliest, usize::min);
        repeats[block] = earliest <= position;
    }
    repeats
}
