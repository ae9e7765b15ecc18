//! The addresses of one type, and the code that tests for them. That code has no branch and is safe for any address.

use std::collections::BTreeMap;

use hardie_ir::{
    Align, Builder, Error, Global, GlobalKind, Initializer, IntPredicate, Linkage, Node, Opcode, Type, TypeKey,
    TypeMember, Value,
};

use super::Places;
use crate::instrument::Program;

/// The most bytes in all bit sets. Types that are scattered over each other's members need quadratically many.
const MOST_BYTES: u64 = 256 << 20;

#[derive(Default)]
pub struct Set {
    /// One in the jump table, or one among the virtual tables, or both.
    ranges: Vec<Range>,
    /// Functions that may be missing.
    weak: Vec<Global>,
}

/// The addresses `base + start + (n << shift)` for `n` up to `last`, without the `gaps`.
struct Range {
    base: Global,
    start: u64,
    shift: u32,
    last: u64,
    gaps: Gaps,
}

/// Bit `n` is set if step `n` is a member.
enum Gaps {
    None,
    Word(u64),
    /// It ends in a clear bit, which stands for all that lies outside the range.
    Memory(Global),
}

/// Puts each of `members` in its set, unless it has no address that the program could know.
pub fn fill(
    program: &mut Program,
    sets: &mut BTreeMap<TypeKey, Set>,
    members: &[TypeMember],
    places: &Places,
) -> Result<(), Error> {
    let mut placed = Vec::new();
    for member in members {
        let data = &program.module.globals[member.global];
        if let Some(&(base, start)) = places.get(&member.global) {
            let size = program.module.globals[base].variable().map_or(start, |joined| joined.size);
            let offset = start.saturating_add(member.offset);
            placed.extend((offset <= size).then_some((member.key, base, offset)));
        } else if data.linkage == Linkage::ExternWeak && data.function().is_some() {
            sets.entry(member.key).or_default().weak.push(member.global);
        }
    }
    placed.sort_unstable();
    placed.dedup();
    let mut bytes_left = MOST_BYTES;
    for group in placed.chunk_by(|first, second| (first.0, first.1) == (second.0, second.1)) {
        let offsets: Vec<u64> = group.iter().map(|member| member.2).collect();
        sets.entry(group[0].0).or_default().ranges.push(Range::new(program, group[0].1, &offsets, &mut bytes_left)?);
    }
    Ok(())
}

impl Set {
    /// Whether `address` is a member.
    pub fn contains(&self, code: &mut Builder, address: Value) -> Value {
        let mut answers: Vec<Value> = self.ranges.iter().map(|range| range.contains(code, address)).collect();
        for &function in &self.weak {
            let (function, null) = (code.global(function, 0), code.zero(Type::PTR));
            let both = [code.icmp(IntPredicate::Eq, address, function), code.icmp(IntPredicate::Ne, address, null)];
            answers.push(code.apply(Opcode::And, &both));
        }
        let any = answers.into_iter().reduce(|first, second| code.apply(Opcode::Or, &[first, second]));
        any.unwrap_or_else(|| code.int(Type::I1, 0))
    }
}

impl Range {
    /// `offsets` ascend.
    fn new(program: &mut Program, base: Global, offsets: &[u64], bytes_left: &mut u64) -> Result<Self, Error> {
        let start = offsets[0];
        let shift = offsets.iter().fold(0, |bits, offset| bits | (offset - start)).trailing_zeros() % u64::BITS;
        let steps = offsets.iter().map(|offset| (offset - start) >> shift);
        let last = (offsets[offsets.len() - 1] - start) >> shift;
        let gaps = if last + 1 == offsets.len() as u64 {
            Gaps::None
        } else if last < u64::from(u64::BITS) - 1 {
            Gaps::Word(steps.fold(0, |word, step| word | 1 << step))
        } else {
            let size = 8 * ((last + 1) / 64 + 1);
            let too_many = || Error::unsupported(format!("more than {} MiB of bit sets for types", MOST_BYTES >> 20));
            *bytes_left = bytes_left.checked_sub(size).ok_or_else(too_many)?;
            let mut bytes = vec![0; size as usize];
            steps.for_each(|step| bytes[step as usize / 8] |= 1 << (step % 8));
            let bits = program.add_variable(size, Align::of(8), Initializer { bytes, relocations: Vec::new() });
            if let GlobalKind::Variable(variable) = &mut program.module.globals[bits].kind {
                variable.constant = true;
            }
            Gaps::Memory(bits)
        };
        Ok(Self { base, start, shift, last, gaps })
    }

    fn contains(&self, code: &mut Builder, address: Value) -> Value {
        let first = code.global(self.base, self.start as i64);
        if self.last == 0 {
            return code.icmp(IntPredicate::Eq, address, first);
        }
        let ends = [address, first].map(|end| code.cast(Opcode::PtrToInt, end, Type::I64));
        let (distance, shift) = (code.apply(Opcode::Sub, &ends), code.int(Type::I64, self.shift.into()));
        // Rotating turns a misaligned address into a huge step, so one compare rejects that too.
        let step = code.apply(Opcode::Fshr, &[distance, distance, shift]);
        let clamped = |code: &mut Builder| code.apply_int(Opcode::UMin, step, self.last as i64 + 1);
        let (word, position) = match self.gaps {
            Gaps::None => return code.icmp_int(IntPredicate::Ule, step, self.last as i64),
            Gaps::Word(word) => (code.constant(Type::I64, word), clamped(code)),
            Gaps::Memory(bits) => {
                let (bits, step) = (code.global(bits, 0), clamped(code));
                let index = code.apply_int(Opcode::LShr, step, 6);
                let entry = code.push(Node::index(bits, index, 8), Type::PTR);
                (code.load(Type::I64, entry, Align::of(8)), code.apply_int(Opcode::And, step, 63))
            }
        };
        let shifted = code.apply(Opcode::LShr, &[word, position]);
        let bit = code.apply_int(Opcode::And, shifted, 1);
        code.icmp_int(IntPredicate::Ne, bit, 0)
    }
}
