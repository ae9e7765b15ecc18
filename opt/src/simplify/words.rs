//! Recognizes a word that is put together from bytes.
//!
//! ```text
//! p[0] | p[1] << 8 | p[2] << 16 | p[3] << 24   =>   one load, swapped if the order is the other
//! x << 24 | (x & 0xff00) << 8 | ...            =>   bswap x
//! ```

use hardie_ir::{Node, Opcode, Type, Value};
use smallvec::SmallVec;

use super::Simplifier;
use crate::analysis::alias::Place;
use crate::analysis::bytes::{self, Byte};

impl Simplifier<'_> {
    /// `value` is an `Or`, `Xor` or `Add`.
    pub(super) fn simplify_word(&mut self, value: Value, node: Node, ty: Type) -> Option<Value> {
        bytes::size_of(self, value)?;
        let [left, right] = [0, 1].map(|index| self.known_bits(node.operands()[index]).zeros);
        if left | right != hardie_ir::mask(ty.bits()) || self.opcode(node.operands()[1]).is_constant() {
            return None;
        }
        let all = bytes::trace(self, value);
        let start = all.iter().position(|&byte| byte != Byte::ZERO)?;
        let used = &all[start..=all.iter().rposition(|&byte| byte != Byte::ZERO)?];
        if used.contains(&Byte::ZERO) || used.len() < 2 || !used.len().is_power_of_two() || used[0].source == value {
            return None;
        }
        let word = Type::int(8 * used.len() as u32);
        let (mut whole, is_swapped) = match used.iter().all(|byte| byte.source == used[0].source) {
            true => self.slice(used, word)?,
            false => self.wide_load(used, word)?,
        };
        if is_swapped {
            whole = self.apply(Opcode::Bswap, &[whole], word);
        }
        if word != ty {
            whole = self.apply(Opcode::ZExt, &[whole], ty);
        }
        let amount = self.function.constant(ty, 8 * start as u64);
        Some(self.apply(Opcode::Shl, &[whole, amount], ty))
    }

    fn slice(&mut self, used: &[Byte], word: Type) -> Option<(Value, bool)> {
        let (is_swapped, first) = bytes::direction(used.iter().map(|byte| byte.index.into()))?;
        let (source, ty) = (used[0].source, self.ty(used[0].source));
        // Half of a swap costs more as a swap.
        if is_swapped && word == Type::I16 && ty != word {
            return None;
        }
        let amount = self.function.constant(ty, 8 * first as u64);
        let shifted = self.apply(Opcode::LShr, &[source, amount], ty);
        Some((if ty == word { shifted } else { self.apply(Opcode::Trunc, &[shifted], word) }, is_swapped))
    }

    /// Every byte feeds the result, so the wide load is poison only where that was.
    fn wide_load(&mut self, used: &[Byte], word: Type) -> Option<(Value, bool)> {
        let is_plain = |load| self.opcode(load) == Opcode::Load && self.stored(load).is_plain_access();
        if !used.iter().all(|byte| is_plain(byte.source) && self.use_count(byte.source) == 1) {
            return None;
        }
        let place = |byte: &Byte| Place::of_access(self, self.unit, byte.source);
        let position = |byte: &Byte| Some(place(&used[0]).distance_to(&place(byte))?.wrapping_add(byte.index.into()));
        let positions: SmallVec<[i64; 8]> = used.iter().map(position).collect::<Option<_>>()?;
        let (is_swapped, _) = bytes::direction(positions.iter().copied())?;
        if !used.iter().all(|byte| self.is_current(byte.source)) {
            return None;
        }
        let Byte { source, index } = if is_swapped { used[used.len() - 1] } else { used[0] };
        let address = self.offset(self.operand(source, 0), index.into());
        let align = self.stored(source).align().at_offset(index.into());
        Some((self.build(Node::load(address, align.into()), word), is_swapped))
    }
}
