//! Reorders trees of one associative operation.
//!
//! ```text
//! (a + 1) - (a - b)      =>   b + 1                  terms cancel, and constants meet
//! (i + n) + m            =>   i + (n + m)            by rank: what a loop does not change is added before it
//! ((s + a) + b) + c      =>   s + ((a + b) + c)      what a loop carries around comes last
//! ((a + b) + c) + d      =>   (a + b) + (c + d)      the two values that are ready first are combined first
//! ```
//!
//! Inner nodes must have one use, or the old tree would stay alive beside the new one. Wrap flags are dropped: a partial
//! sum may overflow where the original did not. So a tree is rebuilt only if that saves an operation or time.

use hardie_ir::{Block, Dominators, Flags, Function, IdVec, Location, Loop, Loops, Node, Opcode, Type, Value};
use smallvec::SmallVec;

use crate::fold;
use crate::unit::Unit;

/// The most leaves of one tree. A longer chain is rebuilt in parts.
const MAX_LEAVES: usize = 32;
/// How many cycles a balanced tree must save, as it needs more registers.
const MIN_SAVING: u32 = 3;
/// When a value that a loop carries around is taken to be ready.
const CARRIED: u32 = 1 << 20;
const FLOAT_RIGHTS: Flags = Flags::REASSOCIATE.union(Flags::NO_SIGNED_ZEROS);

/// A leaf, or a part of the new tree.
#[derive(Clone, Copy)]
struct Term {
    value: Value,
    is_negated: bool,
    ready: u32,
    /// The position in the block after which it exists; 0 for its top.
    position: u32,
}

struct Tree {
    root: Value,
    opcode: Opcode,
    /// The fast-math flags that all its nodes share.
    flags: Flags,
    /// Each user before its operands.
    nodes: SmallVec<[Value; 8]>,
    terms: SmallVec<[Term; 8]>,
}

/// The operation of the tree that `value` can be a node of.
fn family(function: &Function, value: Value) -> Option<Opcode> {
    match function.opcode(value) {
        Opcode::Sub => Some(Opcode::Add),
        Opcode::Add | Opcode::Mul | Opcode::And | Opcode::Or | Opcode::Xor
            if function.ty(value).element() == Type::I1 =>
        {
            None
        }
        opcode @ (Opcode::Add | Opcode::Mul | Opcode::And | Opcode::Or | Opcode::Xor) => Some(opcode),
        opcode @ (Opcode::FAdd | Opcode::FMul) => function.flags(value).contains(FLOAT_RIGHTS).then_some(opcode),
        _ => None,
    }
}

fn is_inner(function: &Function, user: Value, operand: Value) -> bool {
    function.use_count(operand) == 1
        && function.block_of(operand) == function.block_of(user)
        && family(function, operand) == family(function, user)
}

fn latency(opcode: Opcode) -> u32 {
    match opcode {
        Opcode::Trunc | Opcode::Offset | Opcode::Index | Opcode::PtrToInt | Opcode::IntToPtr | Opcode::Freeze => 0,
        Opcode::Mul | Opcode::FAdd | Opcode::FMul => 3,
        Opcode::Load => 4,
        Opcode::Call => 20,
        _ => 1,
    }
}

pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    let has_inner = |&value: &Value| {
        family(function, value).is_some() && function.operands(value).any(|operand| is_inner(function, value, operand))
    };
    let opcodes = {
        use Opcode::*;
        [Add, Sub, Mul, And, Or, Xor, FAdd, FMul]
    };
    let mut blocks: Vec<Block> =
        function.values_with(opcodes).filter(has_inner).map(|value| function.block_of(value)).collect();
    blocks.sort_unstable();
    blocks.dedup();
    if blocks.is_empty() {
        return false;
    }
    let nest = crate::loops::find(function, unit);
    let mut rebuilder = Rebuilder {
        unit,
        nest: nest.as_ref().map(|(tree, loops)| (&**tree, &**loops)),
        timing: IdVec::default(),
        added: Vec::new(),
    };
    let mut body = Vec::new();
    blocks.into_iter().fold(false, |changed, block| rebuilder.visit(function, block, &mut body) | changed)
}

struct Rebuilder<'a> {
    unit: &'a Unit<'a>,
    nest: Option<(&'a Dominators, &'a Loops)>,
    /// For the block at hand: when each value is ready, its position from 1, and whether it is below a root.
    timing: IdVec<Value, (u32, u32, bool)>,
    /// New instructions, each with the position that it follows.
    added: Vec<(u32, Value)>,
}

impl Rebuilder<'_> {
    fn visit(&mut self, function: &mut Function, block: Block, body: &mut Vec<Value>) -> bool {
        body.clear();
        body.extend(function.body(block));
        self.timing.resize(function.value_count(), (0, 0, false));
        for (&value, position) in body.iter().zip(1..) {
            let ready = function.operands(value).map(|operand| self.term(function, block, operand).ready).max();
            self.timing[value] =
                (ready.unwrap_or(0).saturating_add(latency(function.opcode(value))).min(CARRIED / 2), position, false);
        }
        let mut trees = Vec::new();
        for &root in body.iter().rev() {
            if !self.timing[root].2
                && let Some(tree) = self.flatten(function, root)
            {
                trees.push(tree);
            }
        }
        let changed = trees.into_iter().rev().fold(false, |changed, tree| self.rebuild(function, tree) | changed);
        if changed {
            function.retain_body(block, |_, _| false);
            // A landing pad stays first.
            let first = u32::from(function.opcode(body[0]) == Opcode::LandingPad);
            let mut all: Vec<(u32, Value)> = (1..).zip(body.iter().copied()).collect();
            all.extend(self.added.drain(..).map(|(position, value)| (position.max(first), value)));
            all.sort_by_key(|&(position, _)| position);
            all.retain(|&(_, value)| !function.is_gone(value));
            all.into_iter().for_each(|(_, value)| function.append(block, value));
        }
        changed
    }

    fn term(&self, function: &Function, block: Block, value: Value) -> Term {
        let is_here = function.block_of(value) == block && function.opcode(value) != Opcode::Phi;
        let (ready, position, _) = if is_here { self.timing[value] } else { (0, 0, false) };
        Term { value, is_negated: false, ready, position }
    }

    fn flatten(&mut self, function: &Function, root: Value) -> Option<Tree> {
        let (opcode, block) = (family(function, root)?, function.block_of(root));
        let mut tree = Tree { root, opcode, flags: Flags::FAST, nodes: SmallVec::new(), terms: SmallVec::new() };
        let mut pending: SmallVec<[(Value, bool); 8]> = SmallVec::from_elem((root, false), 1);
        while let Some((node, is_negated)) = pending.pop() {
            tree.nodes.push(node);
            tree.flags &= if function.ty(node).element().is_float() { function.flags(node) } else { Flags::empty() };
            self.timing[node].2 = true;
            for (index, operand) in function.operands(node).enumerate() {
                let is_negated = is_negated != (index == 1 && function.opcode(node) == Opcode::Sub);
                match is_inner(function, node, operand) && tree.nodes.len() + pending.len() + 1 < MAX_LEAVES {
                    true => pending.push((operand, is_negated)),
                    false => tree.terms.push(Term { is_negated, ..self.term(function, block, operand) }),
                }
            }
        }
        (tree.nodes.len() > 1).then_some(tree)
    }

    fn rebuild(&mut self, function: &mut Function, mut tree: Tree) -> bool {
        let (block, count) = (function.block_of(tree.root), tree.terms.len());
        tree.terms.iter_mut().for_each(|term| term.value = function.resolve(term.value));
        let around = self.nest.and_then(|(_, loops)| loops.innermost(block));
        let old_height = self.mark_carried(function, &mut tree, around);
        let constant = self.gather(function, &mut tree);
        let (mut fixed, mut varying): (SmallVec<[Term; 8]>, SmallVec<[Term; 8]>) = tree
            .terms
            .iter()
            .copied()
            .partition(|term| around.is_some_and(|of| self.is_invariant(function, of, term.value)));
        let saves = tree.terms.len() + usize::from(constant.is_some()) < count || fixed.len() > 1;
        let new_height = height(&tree) + u32::from(constant.is_some());
        let saving = if new_height >= CARRIED { 1 } else { MIN_SAVING };
        if !saves && (self.unit.favors_size() || new_height + saving > old_height) {
            return false;
        }
        let location = function.location(tree.root);
        if let (Some(of), Some((dominators, loops)), true) = (around, self.nest, fixed.len() > 1) {
            let before = dominators.parent(loops.header(of)).expect("the entry is no header");
            let (mark, end) = (self.added.len(), function.terminator(before));
            if fixed.iter().all(|term| term.value != end) {
                let sum = self.combine_all(function, &tree, &mut fixed, location);
                self.added.drain(mark..).for_each(|(_, value)| function.append(before, value));
                fixed = SmallVec::from_elem(Term { ready: 0, ..sum }, 1);
            }
        }
        varying.extend(fixed);
        // A constant goes outermost, where an address can take it, unless it would delay what the loop carries.
        let position = self.timing[tree.root].1;
        varying.extend(constant.map(|value| Term { value, is_negated: false, ready: CARRIED - 8, position: 0 }));
        let mut whole = self.combine_all(function, &tree, &mut varying, location);
        if whole.is_negated {
            let zero = Term { value: function.zero(function.ty(tree.root)), is_negated: false, ready: 0, position };
            whole = self.combine(function, &tree, zero, whole, location);
        }
        function.replace(tree.root, whole.value);
        tree.nodes[1..].iter().for_each(|&node| function.remove(node));
        true
    }

    fn is_invariant(&self, function: &Function, of: Loop, value: Value) -> bool {
        let (_, loops) = self.nest.expect("there is a loop");
        function.block_of(value).some().is_none_or(|home| !loops.contains(of, home)) && self.is_placed(function, value)
    }

    fn is_placed(&self, function: &Function, value: Value) -> bool {
        !function.opcode(value).is_instruction() || function.block_of(value) != Block::NONE
    }

    /// Makes the phi that the root feeds, if it is a leaf, the last to be ready. Returns when the old root is then ready.
    fn mark_carried(&self, function: &Function, tree: &mut Tree, around: Option<Loop>) -> u32 {
        let header = self.nest.zip(around).map(|((_, loops), of)| loops.header(of));
        let is_carried = |term: &&mut Term| {
            function.opcode(term.value) == Opcode::Phi
                && Some(function.block_of(term.value)) == header
                && function.operands(term.value).take(4).any(|next| next == tree.root)
        };
        let Some(term) = tree.terms.iter_mut().find(is_carried) else { return self.timing[tree.root].0 };
        term.ready = CARRIED;
        let user =
            |&value: &Value| tree.nodes.iter().copied().find(|&node| function.operands(node).any(|own| own == value));
        CARRIED + latency(tree.opcode) * std::iter::successors(user(&term.value), user).count() as u32
    }

    /// Cancels and drops repeated terms, and takes out the constants, which it folds into one.
    fn gather(&self, function: &mut Function, tree: &mut Tree) -> Option<Value> {
        let (ty, opcode) = (function.ty(tree.root), tree.opcode);
        let (mut constant, mut kept) = (None, SmallVec::<[Term; 8]>::new());
        for &term in &tree.terms {
            if ty.is_int() && matches!(function.opcode(term.value), Opcode::Const | Opcode::WideConst) {
                let (left, operation) = match constant {
                    None if !term.is_negated => (term.value, None),
                    _ => (
                        constant.unwrap_or_else(|| function.zero(ty)),
                        Some(if term.is_negated { Opcode::Sub } else { opcode }),
                    ),
                };
                let node = operation.map(|operation| Node::new(operation, &[left, term.value]));
                constant =
                    node.map_or(Some(left), |node| fold::constant(function, &self.unit.module.context, &node, ty));
                continue;
            }
            let is_opposite = |other: &Term| {
                other.value == term.value && (opcode != Opcode::Add || other.is_negated != term.is_negated)
            };
            match (kept.iter().position(is_opposite), opcode) {
                (Some(index), Opcode::Add | Opcode::Xor) => _ = kept.remove(index),
                (Some(_), Opcode::And | Opcode::Or) => {}
                _ => kept.push(term),
            }
        }
        tree.terms = kept;
        let is_neutral =
            |&value: &Value| matches!(opcode, Opcode::Add | Opcode::Or | Opcode::Xor) && function.is_zero(value);
        let constant = constant.filter(|value| !is_neutral(value));
        if tree.terms.is_empty() { constant.or_else(|| Some(function.zero(ty))) } else { constant }
    }

    fn combine_all(
        &mut self,
        function: &mut Function,
        tree: &Tree,
        terms: &mut SmallVec<[Term; 8]>,
        location: Location,
    ) -> Term {
        loop {
            terms.sort_by_key(|term| std::cmp::Reverse((term.ready, term.position)));
            let first = terms.pop().expect("a tree has a term");
            let Some(second) = terms.pop() else { return first };
            terms.push(self.combine(function, tree, first, second, location));
        }
    }

    fn combine(&mut self, function: &mut Function, tree: &Tree, first: Term, second: Term, location: Location) -> Term {
        let node = match (first.is_negated, second.is_negated) {
            (false, true) => Node::new(Opcode::Sub, &[first.value, second.value]),
            (true, false) => Node::new(Opcode::Sub, &[second.value, first.value]),
            _ if second.ready == CARRIED => Node::new(tree.opcode, &[second.value, first.value]),
            _ => Node::new(tree.opcode, &[first.value, second.value]),
        };
        let value = function.create(node.with_flags(tree.flags), function.ty(tree.root));
        function.set_location(value, location);
        let (ready, position) =
            (first.ready.max(second.ready) + latency(tree.opcode), first.position.max(second.position));
        self.added.push((position, value));
        Term { value, is_negated: first.is_negated && second.is_negated, ready, position }
    }
}

/// When the root of the best tree over these terms is ready.
fn height(tree: &Tree) -> u32 {
    let mut times: SmallVec<[u32; 8]> = tree.terms.iter().map(|term| term.ready).collect();
    while times.len() > 1 {
        times.sort_unstable_by(|first, second| second.cmp(first));
        times.pop();
        *times.last_mut().expect("two are left") += latency(tree.opcode);
    }
    times.first().copied().unwrap_or(0)
}
