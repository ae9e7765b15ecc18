//! Copies of single iterations, and the loops whose first iteration is worth setting apart.
//!
//! ```text
//! first = true; loop { if first { a } else { b }; first = false }   =>   a; loop { b }
//! ```
//!
//! Rust's `skip` and `step_by`, and loops that print separators, have this shape.

use hardie_ir::{Block, Function, IntPredicate, Opcode, Predecessor, Value};
use smallvec::SmallVec;

use super::copy::Copier;
use crate::analysis::nest::{Nest, Outline};
use crate::edit::redirect_with;

pub type Operands = SmallVec<[Value; 8]>;

/// The way into the next body, and what the header's phis get along it.
pub struct Thread {
    pub edge: Predecessor,
    pub operands: Operands,
}

/// Copies one iteration of a closed loop after another.
pub struct Peeler<'a> {
    blocks: &'a [Block],
    pub backedge: Predecessor,
    next: Operands,
}

impl<'a> Peeler<'a> {
    /// Also gives the way into the loop.
    pub fn new(function: &Function, nest: &'a Nest, outline: &Outline) -> (Self, Thread) {
        let next = function.phis(outline.header).map(|phi| outline.next(function, phi)).collect();
        let operands = function.phis(outline.header).map(|phi| outline.initial(function, phi)).collect();
        let peeler = Self { blocks: nest.loops.blocks(outline.of), backedge: outline.backedge(function), next };
        (peeler, Thread { edge: Predecessor { block: outline.preheader, index: 0 }, operands })
    }

    /// Leads `thread` into a new copy that does not take the exits `passed`, and gives that copy's way round.
    pub fn peel(
        &self,
        function: &mut Function,
        copier: &mut Copier,
        thread: &Thread,
        passed: &[Predecessor],
    ) -> Thread {
        copier.copy(function, self.blocks);
        redirect_with(function, thread.edge, copier.block(self.blocks[0]), &thread.operands);
        passed.iter().for_each(|&exit| super::never_take(function, copier.edge(exit)));
        let mut edge = copier.edge(self.backedge);
        if function.successors(edge.block).len() == 1 {
            edge.index = 0;
        }
        Thread { edge, operands: self.next.iter().map(|&next| copier.value(next)).collect() }
    }
}

/// A phi that decides a branch and is one constant in all iterations but the first, with that constant.
pub fn find_flag(function: &Function, nest: &Nest, outline: &Outline) -> Option<(Value, Value)> {
    nest.loops.blocks(outline.of).iter().find_map(|&block| {
        let branch = Some(function.terminator(block)).filter(|&branch| function.opcode(branch) == Opcode::Branch)?;
        let test = function.operand(branch, 0);
        let is_test = matches!(function.opcode(test), Opcode::ICmp | Opcode::Trunc)
            && function.operands(test).skip(1).all(|bound| function.opcode(bound).is_constant());
        let phi = if is_test { function.operand(test, 0) } else { test };
        if function.opcode(phi) != Opcode::Phi || function.block_of(phi) != outline.header {
            return None;
        }
        let next = outline.next(function, phi);
        if function.as_bits(next).is_some() {
            return Some((phi, next));
        }
        // The phi may also keep its value where the branch has shown it to be that constant.
        if function.opcode(test) != Opcode::ICmp || function.opcode(next) != Opcode::Phi || next == phi {
            return None;
        }
        let (constant, predicate) = (function.operand(test, 1), function.stored(test).int_predicate());
        let equal = function.successors(block)[usize::from(predicate == IntPredicate::Ne)].block;
        let is_constant = |(operand, edge): (Value, &Predecessor)| {
            operand == constant || (operand == phi && nest.dominators.dominates(equal, edge.block))
        };
        let is_flag = predicate.is_equality()
            && function.ty(phi).is_int()
            && function.as_bits(constant).is_some()
            && function.predecessors(equal).len() == 1
            && nest.defines(function, outline.of, next)
            && function.block_of(next) != outline.header
            && function.operands(next).zip(function.predecessors(function.block_of(next))).all(is_constant);
        is_flag.then_some((phi, constant))
    })
}

/// Runs the first iteration before the loop.
pub fn peel_first(function: &mut Function, nest: &Nest, outline: &Outline, copier: &mut Copier) {
    let (peeler, entry) = Peeler::new(function, nest, outline);
    let thread = peeler.peel(function, copier, &entry, &[]);
    redirect_with(function, thread.edge, outline.header, &thread.operands);
}
