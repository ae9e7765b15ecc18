//! Turns like phis of a loop of one block into the lanes of one phi.
//!
//! ```text
//! s0 += a[i]; s1 += a[i + 1]; s2 += a[i + 2]; s3 += a[i + 3]     =>     s += a[i..i + 4]
//! ```
//!
//! Programmers write sums of floats this way, as no compiler may split one sum by itself.

use hardie_ir::{Block, Builder, Function, Opcode, Value};
use smallvec::SmallVec;

use super::region::Region;
use super::tree::Tree;
use crate::vectorize::widen::discard;

const MAX_PHIS: usize = 32;

/// The positions of the way in and of the way around, among the predecessors of a loop of one block.
pub fn edges(function: &Function, block: Block) -> Option<[usize; 2]> {
    let (&[first, second], 3..=MAX_PHIS) = (function.predecessors(block), function.stored_phis(block).len()) else {
        return None;
    };
    let (entry, source) = if first.block == block { (1, second.block) } else { (0, first.block) };
    let is_plain = |block| matches!(function.opcode(function.terminator(block)), Opcode::Jump | Opcode::Branch);
    let is_loop = (first.block == block) != (second.block == block) && function.successors(block).len() == 2;
    (is_loop && is_plain(source) && is_plain(block)).then_some([entry, 1 - entry])
}

impl Region<'_> {
    pub fn accumulate(&mut self, [entry, around]: [usize; 2]) -> bool {
        let function = &*self.function;
        let next = |phi: Value| function.operand(phi, around);
        let is_accumulator = |&phi: &Value| {
            function.ty(phi) != hardie_ir::Type::PTR
                && self.vectors.has_lanes(function.ty(phi))
                && self.position(next(phi)).is_some()
                && !function.operands(next(phi)).any(|operand| function.opcode(operand).is_constant())
        };
        let kind = |phi: Value| (function.ty(phi).bits(), function.opcode(next(phi)), function.ty(phi).is_int());
        let mut phis: SmallVec<[Value; 8]> = function.phis(self.block).filter(is_accumulator).collect();
        phis.sort_by_key(|&phi| (kind(phi), self.position(next(phi))));
        let like = phis.chunk_by(|&first, &second| kind(first) == kind(second));
        let Some(longest) = like.max_by_key(|own| own.len()) else { return false };
        let ty = function.ty(longest[0]);
        let lanes = (1 << longest.len().ilog2()).min((self.vectors.register_bits(ty) / ty.bits()) as usize);
        let chosen = &longest[..longest.len() / lanes * lanes];
        lanes >= if ty.is_float() { 2 } else { 4 } && self.join_phis(chosen, lanes, [entry, around]).is_some()
    }

    fn join_phis(&mut self, phis: &[Value], lanes: usize, [entry, around]: [usize; 2]) -> Option<()> {
        let nexts: Vec<Value> = phis.iter().map(|&phi| self.function.operand(phi, around)).collect();
        let positions: Vec<usize> = nexts.iter().map(|&next| self.position(next)).collect::<Option<_>>()?;
        positions.is_sorted_by(|first, second| first < second).then_some(())?;
        let end = positions[positions.len() - 1];
        let tree = Tree::grow_around(self, &nexts, phis, lanes, end)?;
        let (ty, first_phi) = (self.function.ty(phis[0]).vector(lanes as u32), self.function.value_count());
        let joined: Vec<Value> = tree.roots.iter().map(|_| self.function.add_phi(self.block, ty)).collect();
        let first = self.function.value_count();
        let mut widener = tree.widener(self.function, self.block);
        tree.carried.iter().zip(&joined).for_each(|(&term, &phi)| widener.define(term, phi));
        let results: Vec<Value> = tree.roots.iter().map(|&root| widener.vector(root)).collect();
        let dead = self.dying(end, &nexts);
        if self.still_uses(&dead, phis, &nexts) || self.settle(first, end, &dead).is_none() {
            discard(self.function, first_phi);
            return None;
        }
        self.unit.remark(self.function, nexts[0], || format!("{} accumulators vectorized", phis.len()));
        let (block, source) = (self.block, self.function.predecessors(self.block)[entry].block);
        let exit = usize::from(self.function.successors(block)[0].block == block);
        let after = self.function.split_edge(block, exit);
        let code = &mut Builder::new(self.function, source);
        code.location = code.location(code.terminator(source));
        for ((&phi, &result), group) in joined.iter().zip(&results).zip(phis.chunks(lanes)) {
            let insert = |code: &mut Builder, vector, (&old, lane)| code.insert(vector, lane, code.operand(old, entry));
            let blank = code.poison(ty);
            let start = group.iter().zip(0..).fold(blank, |vector, lane| insert(code, vector, lane));
            code.set_operand(phi, entry, start);
            code.set_operand(phi, around, result);
        }
        (code.block, code.location) = (after, code.location(code.terminator(block)));
        for (scalars, vectors) in [(phis, &joined), (&nexts[..], &results)] {
            for (index, &scalar) in scalars.iter().enumerate() {
                let lane = code.extract(vectors[index / lanes], (index % lanes) as u32);
                code.replace(scalar, lane);
            }
        }
        dead[nexts.len()..].iter().for_each(|&value| code.remove(value));
        Some(())
    }

    /// Whether anything that stays in the loop needs one of the scalars.
    fn still_uses(&self, dead: &[Value], phis: &[Value], nexts: &[Value]) -> bool {
        let is_joined = |value: Value| phis.contains(&value) || nexts.contains(&value);
        let mut users =
            self.function.instructions(self.block).filter(|&user| self.function.operands(user).any(is_joined));
        users.any(|user| !phis.contains(&user) && !dead.contains(&user))
    }
}
