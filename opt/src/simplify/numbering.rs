//! Value numbering. In a preorder walk a block that has stopped dominating never will again, so one table serves all
//! scopes: an entry that does not dominate is simply overwritten.

use hardie_ir::{Flags, Function, Node, Opcode, Type, Value};
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::Simplifier;

/// Each value with its hash, as its operands may be replaced while it is here.
pub struct Numbering(HashTable<(u32, Value)>);

impl Numbering {
    pub fn new(function: &Function) -> Self {
        Self(HashTable::with_capacity(function.value_count() / 3))
    }
}

/// The same operation with its operands swapped, if it has one.
#[inline]
pub fn commuted(mut node: Node) -> Option<Node> {
    let &[left, right] = node.operands() else { return None };
    match node.opcode {
        Opcode::ICmp => Some(Node::icmp(node.int_predicate().swapped(), right, left).with_flags(node.flags)),
        Opcode::FCmp => Some(Node::fcmp(node.float_predicate().swapped(), right, left).with_flags(node.flags)),
        opcode if opcode.commutes() => {
            node.operands_mut().swap(0, 1);
            Some(node)
        }
        _ => None,
    }
}

/// What all spellings of an operation have in common.
#[inline]
fn key(node: Node) -> Node {
    let is_unordered = matches!(node.operands(), [left, right] if left > right);
    is_unordered.then(|| commuted(node)).flatten().unwrap_or(node).with_flags(Flags::empty())
}

#[inline]
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Simplifier<'_> {
    /// An earlier value that equals `value`. If there is none, later ones will find `value`.
    pub(super) fn find_equal(&mut self, value: Value, node: Node, ty: Type) -> Option<Value> {
        let wanted = key(node);
        let first = wanted.operands().first().map_or(0, |operand| operand.0);
        let mixed = (u64::from(first) << 8 | wanted.opcode as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ wanted.bits();
        let hash = ((mixed ^ mixed >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32;
        let (function, mut gone) = (&mut *self.function, None);
        let is_same = |&(own, other): &(u32, Value)| {
            if own == hash && function.is_gone(other) {
                gone = Some(other);
            }
            own == hash && function.ty(other) == ty && key(function.node(other)) == wanted
        };
        match self.numbering.0.entry(spread(hash), is_same, |&(own, _)| spread(own)) {
            Entry::Occupied(mut entry) => {
                let earlier = entry.get().1;
                if self.dominators.dominates(function.block_of(earlier), self.block) {
                    function.set_flags(earlier, function.flags(earlier) & node.flags);
                    return Some(earlier);
                }
                entry.get_mut().1 = value;
            }
            Entry::Vacant(entry) => match gone {
                None => _ = entry.insert((hash, value)),
                // An operation may be made and removed again and again, and its entries would form one long chain.
                Some(gone) => entry.into_table().find_mut(spread(hash), |&known| known == (hash, gone))?.1 = value,
            },
        }
        None
    }
}
