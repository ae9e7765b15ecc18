//! Debug information. A node is decoded when the first body that needs it is loaded, on that body's thread, together with
//! all that it leads to. Locations and expressions belong to their function, and never become nodes.

mod body;
mod expression;

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, PoisonError};

use bstr::ByteSlice;
use hardie_ir::debug::{DebugNode, Draft, Entry, Field, Key};
use hardie_ir::{Context, Error, Global, Module};
use hashbrown::HashMap;
use rayon::prelude::*;

pub use body::{Argument, Notes, Place, Position, RecordKind, Whence};

use super::metadata::NodeId;
use crate::Result;

/// The named list of a module's compile units. Without it, a module has no debug information.
pub const UNITS: &[u8] = b"llvm.dbg.cu";

/// How many nodes make a job that is worth sending to another thread.
const NODES_PER_JOB: usize = 64;

/// The debug metadata of one input.
pub trait Nodes: Sync {
    /// Memory that decoding reuses.
    type Scratch: Default;

    /// The map that `node` is in, and its index there.
    fn home(&self, node: NodeId) -> (&NodeMap, usize);
    /// Decodes `node`, with an empty draft. `claim` gives the number of each node that it refers to.
    fn entry(
        &self,
        context: &Context,
        node: NodeId,
        scratch: (&mut Self::Scratch, &mut Draft),
        claim: &mut impl FnMut(NodeId) -> DebugNode,
    ) -> Result<Entry>;
    /// Decodes a `DILocation`.
    fn place(&self, context: &Context, node: NodeId, scratch: &mut Self::Scratch) -> Result<Place>;
    /// Appends the numbers of a `DIExpression`.
    fn expression(
        &self,
        context: &Context,
        node: NodeId,
        scratch: &mut Self::Scratch,
        out: &mut Vec<u64>,
    ) -> Result<()>;
}

/// The number that each node of the input has got. All threads fill it.
#[derive(Default)]
pub struct NodeMap {
    /// One more than the number, or 0.
    dense: Box<[AtomicU32]>,
    sparse: Mutex<HashMap<usize, u32>>,
}

impl NodeMap {
    /// For nodes that are mostly numbered below `count`.
    pub fn new(count: usize) -> Self {
        Self { dense: (0..count).map(|_| AtomicU32::new(0)).collect(), sparse: Mutex::default() }
    }

    /// The number of node `index`, if it is at hand.
    #[inline]
    pub fn known(&self, index: usize) -> Option<DebugNode> {
        self.dense.get(index)?.load(Ordering::Acquire).checked_sub(1).map(DebugNode)
    }

    /// The number of node `index`, and whether it is the one that `reserve` has just made.
    #[inline]
    fn claim(&self, index: usize, reserve: impl FnOnce() -> DebugNode) -> (DebugNode, bool) {
        let mut own = DebugNode::NONE;
        let make = || {
            own = reserve();
            own.0 + 1
        };
        let code = match self.dense.get(index).map(|slot| (slot, slot.load(Ordering::Acquire))) {
            Some((slot, 0)) => {
                let code = make();
                slot.compare_exchange(0, code, Ordering::AcqRel, Ordering::Acquire).map_or_else(|other| other, |_| code)
            }
            Some((_, code)) => code,
            None => *self.sparse.lock().unwrap_or_else(PoisonError::into_inner).entry(index).or_insert_with(make),
        };
        (DebugNode(code - 1), own.0 == code - 1)
    }
}

/// Decodes nodes, each of which only the first thread to ask for it does.
struct Decoder<'a, N: Nodes> {
    context: &'a Context,
    nodes: &'a N,
    scratch: N::Scratch,
    draft: Draft,
    /// The nodes that this decoder has claimed and not decoded yet.
    pending: Vec<(NodeId, DebugNode)>,
}

impl<'a, N: Nodes> Decoder<'a, N> {
    fn new(context: &'a Context, nodes: &'a N) -> Self {
        Self { context, nodes, scratch: Default::default(), draft: Draft::default(), pending: Vec::new() }
    }

    #[inline]
    fn claim(&mut self, node: NodeId) -> DebugNode {
        claim(self.context, self.nodes, &mut self.pending, node)
    }

    /// Decodes until nothing is pending, or more than `most` nodes are.
    fn drain(&mut self, most: usize) {
        while self.pending.len() <= most
            && let Some((node, number)) = self.pending.pop()
        {
            let mut claim = |node| claim(self.context, self.nodes, &mut self.pending, node);
            self.draft.clear();
            match self.nodes.entry(self.context, node, (&mut self.scratch, &mut self.draft), &mut claim) {
                Ok(entry) => self.context.metadata.define(number, entry),
                Err(error) => self.context.metadata.report(node, error),
            }
        }
    }
}

#[inline]
fn claim(context: &Context, nodes: &impl Nodes, pending: &mut Vec<(NodeId, DebugNode)>, node: NodeId) -> DebugNode {
    let (map, index) = nodes.home(node);
    let (number, is_new) = map.claim(index, || context.metadata.reserve());
    if is_new {
        pending.push((node, number));
    }
    number
}

/// Reads a module's compile `units`, and the nodes that are attached to its `variables`.
pub fn read_module(
    module: &mut Module,
    nodes: &impl Nodes,
    units: &[NodeId],
    variables: impl Iterator<Item = (Global, NodeId)>,
) {
    let mut decoder = Decoder::new(&module.context, nodes);
    module.debug.units = units.iter().map(|&unit| decoder.claim(unit)).collect();
    let variables = variables.filter(|&(global, _)| module.globals[global].variable().is_some());
    module.debug.variables = variables.map(|(global, node)| (global, decoder.claim(node))).collect();
    decoder.drain(4 * NODES_PER_JOB);
    let job = |nodes_of_job: &[_]| Decoder { pending: nodes_of_job.to_vec(), ..Decoder::new(&module.context, nodes) };
    if !decoder.pending.is_empty() {
        decoder.pending.par_chunks(NODES_PER_JOB).for_each(|nodes_of_job| job(nodes_of_job).drain(usize::MAX));
    }
}

/// The error for a kind of node, or a field, that cannot be written as DWARF.
pub fn refuse_node(name: &[u8]) -> Error {
    Error::unsupported(format_args!("`{}` in debug information", name.as_bstr()))
}

/// Gives `draft` a field, unless that says nothing.
#[inline(always)]
pub fn set_field(draft: &mut Draft, key: Key, field: Field) {
    let field = match field {
        Field::Integer(_, number) if !matches!(key, Key::Value | Key::ExtraData) => Field::Number(number as u64),
        other => other,
    };
    match field {
        Field::Text([]) => {}
        Field::Number(0) if !matches!(key, Key::Count | Key::LowerBound | Key::UpperBound) => {}
        _ => draft.set(key, field),
    }
}

/// An integer of `bits` bits with these words, least significant first.
pub fn integer(bits: u64, words: impl Iterator<Item = u64>) -> Field<'static> {
    let number = words.take(2).zip([0, 64]).fold(0u128, |number, (word, shift)| number | u128::from(word) << shift);
    match bits {
        1..=128 => Field::Integer(bits as u8, (number << (128 - bits)) as i128 >> (128 - bits)),
        _ => Field::None,
    }
}
