//! Vectors beyond the patterns: constants, casts, masks and single lanes.
//!
//! A vector lies in the low lanes of its register, with garbage above them. A vector of `i1` has the lanes of the compare
//! or the `trunc` that makes it, each with all bits set or none.

use hardie_ir::{Flags, IntPredicate, Opcode, Param, Type, Value, mask, x86};
use hardie_mir::{Address, Class, Inst, Literal, Op, Reg, Vectors, Width};

use super::operand::Arg;
use super::shuffle::ANY;
use super::{Lowering, patterns};
use crate::abi::{class_of, parts};
use crate::splat;

/// The width of the instructions that work on the whole of a vector.
pub(super) fn width_of(ty: Type) -> Width {
    if ty.bits() > 128 { Width::Ymm } else { Width::Quad }
}

fn lane_bytes(ty: Type) -> usize {
    ty.element().bits() as usize / 8
}

impl Lowering<'_> {
    /// Whether [`Self::select_lanes`] must take `value`.
    #[inline]
    pub(super) fn has_lanes(&self, value: Value) -> bool {
        let node = self.function.stored(value);
        let is_vector = |index: usize| self.function.ty(node.operands()[index]).is_vector();
        match node.opcode {
            Opcode::Store => is_vector(1),
            Opcode::Bitcast | Opcode::ExtractElement if is_vector(0) => true,
            _ => self.function.ty(value).is_vector(),
        }
    }

    pub(super) fn select_lanes(&mut self, value: Value) -> Reg {
        use Opcode::*;
        let (node, ty) = (self.function.node(value), self.function.ty(value));
        let source = || self.function.ty(node.operands()[0]);
        match node.opcode {
            SExt if source().element() == Type::I1 => self.reg(node.operands()[0]),
            Trunc if ty.element() != Type::I1 => self.select_truncation(value),
            Select if !source().is_vector() => self.select_select(value),
            Bitcast => self.select_bitcast(node.operands()[0], ty),
            Shuffle => self.select_shuffle(value),
            ExtractElement => self.extract_lane(node.operands()[0], self.position(node.operands()[1])),
            InsertElement => self.select_insertions(value),
            _ => patterns::lanes::cover(self, value).unwrap_or_else(|| self.select_by_hand(value)),
        }
    }

    /// Gives `inst` the form that a function with AVX needs.
    pub(super) fn use_vex(&mut self, inst: &mut Inst) {
        inst.op = inst.op.vex();
        if inst.op.row().operands().iter().any(|operand| operand.bytes(inst.width) == 32) {
            self.out.vectors = Vectors::Ymm;
        }
    }

    /// Notes whether `arguments` or a `result` of 256 bits pass through the site that was made last.
    #[inline]
    pub(super) fn note_ymm(&mut self, arguments: &[Param], result: Type) {
        if self.has(x86::AVX) {
            let is_ymm = |ty: Type| parts(&self.module.context, ty).iter().any(|part| part.bits() > 128);
            let site = self.out.sites.last_mut().expect("a site was made");
            (site.uses_ymm, site.defines_ymm) = (arguments.iter().any(|argument| is_ymm(argument.ty)), is_ymm(result));
            if site.uses_ymm || site.defines_ymm {
                self.out.vectors = Vectors::Ymm;
            }
        }
    }

    fn position(&self, index: Value) -> usize {
        self.function.as_bits(index).expect("legalization leaves constant positions") as usize
    }

    /// The bytes of a constant vector, unless it holds an address.
    pub(super) fn constant_bytes(&self, vector: Value) -> Option<[u8; 32]> {
        let (mut bytes, size) = ([0; 32], lane_bytes(self.function.ty(vector)));
        for (place, &lane) in bytes.chunks_mut(size).zip(self.function.elements(vector)) {
            (self.function.opcode(lane) != Opcode::Global).then_some(())?;
            place.copy_from_slice(&self.function.as_bits(lane).unwrap_or(0).to_le_bytes()[..size]);
        }
        Some(bytes)
    }

    /// The address of a read-only copy of 4, 8, 16 or 32 bytes.
    pub(super) fn bytes_literal(&mut self, bytes: &[u8]) -> Address {
        let number = |half: &[u8]| half.iter().rev().fold(0, |high, &byte| high << 8 | u128::from(byte));
        let (low, high) = bytes.split_at(bytes.len().min(16));
        self.intern_literal(Literal { bits: number(low), upper: number(high), bytes: bytes.len() as u8 })
    }

    /// A literal with `number` in each lane of `bits` bits.
    pub(super) fn repeated(&mut self, width: Width, bits: u32, number: u64) -> Address {
        let bytes: [u8; 32] = std::array::from_fn(|index| number.to_le_bytes()[index % (bits as usize / 8)]);
        self.bytes_literal(&bytes[..if width == Width::Ymm { 32 } else { 16 }])
    }

    /// A register with a constant vector.
    pub(super) fn materialize_lanes(&mut self, vector: Value) -> Reg {
        let ty = self.function.ty(vector);
        let Some(bytes) = self.constant_bytes(vector) else {
            let lanes: Vec<_> = self.function.elements(vector).iter().copied().map(Some).collect();
            return self.insert_lanes(None, ty, &lanes);
        };
        let size = ty.bits() as usize / 8;
        if bytes == [0; 32] {
            self.zero_vector()
        } else if bytes[..size].iter().all(|&byte| byte == 0xff) && (size <= 16 || self.has(x86::AVX2)) {
            self.op(Op::OnesVector, width_of(ty), &[])
        } else {
            let address = self.bytes_literal(&bytes[..size.next_power_of_two().max(4)]);
            self.load(ty, address)
        }
    }

    /// A vector as an operand of which `bytes` bytes are read. A `bitcast` does not keep a load from being folded.
    pub(super) fn vector_or_memory(&mut self, vector: Value, bytes: u8) -> Arg {
        match self.function.opcode(vector) {
            Opcode::Bitcast | Opcode::Freeze
                if self.dag.is_private(vector) && self.can_fold(self.function.operand(vector, 0), bytes) =>
            {
                self.reg_or_memory(self.function.operand(vector, 0), Class::Vector, bytes)
            }
            Opcode::Compound if let Some(constant) = self.constant_bytes(vector) => {
                self.bytes_literal(&constant[..bytes.max(4).into()]).into()
            }
            _ => self.reg(vector).into(),
        }
    }

    /// The instruction that loads a vector, and the one that stores it. They cover a power of two of bytes, at least 4.
    pub(super) fn vector_moves(ty: Type) -> (Op, Op) {
        match ty.bits() {
            ..=32 => (Op::LoadSs, Op::StoreSs),
            33..=64 => (Op::LoadSd, Op::StoreSd),
            65..=128 => (Op::LoadVector, Op::StoreVector),
            _ => (Op::LoadVectorYmm, Op::StoreVectorYmm),
        }
    }

    /// The lanes of `if_true` where `mask` is set, else those of `if_false`. `op` is the legacy row that does this.
    pub(super) fn blend(&mut self, op: Op, width: Width, [if_false, if_true, mask]: [Arg; 3]) -> Reg {
        let has_bytes = op != Op::Pblendvb || width != Width::Ymm || self.has(x86::AVX2);
        if self.has(x86::SSE41) && has_bytes {
            return self.blend_by_signs(op, width, [if_false, if_true, mask]);
        }
        let mask = self.in_register(mask).into();
        let chosen = self.op(Op::Andps, width, &[if_true, mask]);
        let other = self.op(Op::Andnps, width, &[mask, if_false]);
        self.op(Op::Orps, width, &[chosen.into(), other.into()])
    }

    pub(super) fn blend_by_signs(&mut self, op: Op, width: Width, operands: [Arg; 3]) -> Reg {
        let op = match op {
            _ if !self.has(x86::AVX) => op,
            Op::Blendvps => Op::Vblendvps,
            Op::Blendvpd => Op::Vblendvpd,
            _ => Op::Vpblendvb,
        };
        self.op(op, width, &operands)
    }

    fn select_bitcast(&mut self, value: Value, ty: Type) -> Reg {
        let source = self.function.ty(value);
        match (class_of(source), class_of(ty)) {
            (Class::Int, _) => self.in_low_lane(value),
            _ if source.element() == Type::I1 => self.sign_bits(value),
            (_, Class::Int) => {
                let op = if ty == Type::I64 { Op::MovqFromVector } else { Op::MovdFromVector };
                self.op(op, Width::Quad, &[value.into()])
            }
            _ => self.reg(value),
        }
    }

    /// One bit for each lane of `mask`, and zeros above them.
    fn sign_bits(&mut self, mask_vector: Value) -> Reg {
        let first = |value| self.function.operand(value, 0);
        let view = if self.function.opcode(mask_vector) == Opcode::Shuffle { first(mask_vector) } else { mask_vector };
        let carrier = first(view);
        let ty = self.function.ty(carrier);
        let op = match ty.element() {
            Type::I8 => Op::Pmovmskb,
            Type::I32 => Op::Movmskps,
            _ => Op::Movmskpd,
        };
        let bits = self.op(op, width_of(ty), &[self.with_same_signs(carrier).into()]);
        match ty.bits() {
            128 | 256 => bits,
            _ => self.op(Op::AndImm, Width::Long, &[bits.into(), (mask(ty.lanes()) as i64).into()]),
        }
    }

    /// The vector that `carrier` tests for negative lanes, or itself.
    fn with_same_signs(&self, carrier: Value) -> Value {
        if self.function.opcode(carrier) != Opcode::SExt {
            return carrier;
        }
        let test = self.function.node(self.function.operand(carrier, 0));
        let is_sign = test.opcode == Opcode::ICmp
            && test.int_predicate() == IntPredicate::Sgt
            && self.function.is_zero(test.operands()[0]);
        if is_sign { test.operands()[1] } else { carrier }
    }

    fn select_truncation(&mut self, value: Value) -> Reg {
        let (source, flags) = (self.function.operand(value, 0), self.function.flags(value));
        let (from, to, vector) = (self.function.ty(source), self.function.ty(value), self.reg(source));
        if flags.is_empty() && from.bits() <= 128 && self.has(x86::SSSE3) {
            let (wide, narrow) = (lane_bytes(from), lane_bytes(to));
            let low_bytes = (0..to.bits() as usize / 8).map(|byte| (byte / narrow * wide + byte % narrow) as u8);
            return self.shuffle([vector; 2], &low_bytes.collect::<Vec<_>>());
        }
        let upper = if from.bits() > 128 { self.upper_half(vector) } else { vector };
        self.pack(Width::Quad, [vector, upper], from.element().bits(), flags)
    }

    /// The low halves of the `bits`-bit lanes of two registers, within each 128 bits. `flags` are those of a `trunc`.
    pub(super) fn pack(&mut self, width: Width, sources: [Reg; 2], bits: u32, flags: Flags) -> Reg {
        let op = match bits {
            64 => return self.op(Op::Shufps, width, &[sources[0].into(), sources[1].into(), 0x88.into()]),
            16 if flags.contains(Flags::NSW) => Op::Packsswb,
            16 => Op::Packuswb,
            _ if flags.contains(Flags::NSW) || !self.has(x86::SSE41) => Op::Packssdw,
            _ => Op::Packusdw,
        };
        let mut prepare = |source: Reg| match op {
            Op::Packssdw if !flags.contains(Flags::NSW) => {
                let raised = self.op(Op::PslldImm, width, &[source.into(), 16.into()]);
                self.op(Op::PsradImm, width, &[raised.into(), 16.into()])
            }
            Op::Packuswb | Op::Packusdw if !flags.contains(Flags::NUW) => {
                let low = self.repeated(width, bits, mask(bits / 2));
                self.op(Op::Pand, width, &[source.into(), low.into()])
            }
            _ => source,
        };
        let first = prepare(sources[0]);
        let second = if sources[0] == sources[1] { first } else { prepare(sources[1]) };
        self.op(op, width, &[first.into(), second.into()])
    }

    /// A register with the scalar `value` in its low lane.
    pub(super) fn in_low_lane(&mut self, value: Value) -> Reg {
        let ty = self.function.ty(value);
        let op = match ty.bits() {
            _ if ty.is_float() => return self.reg(value),
            64 if self.can_fold(value, 8) => {
                return self.op(Op::LoadSd, Width::Quad, &[self.function.operand(value, 0).into()]);
            }
            32 if self.can_fold(value, 4) => {
                return self.op(Op::LoadSs, Width::Quad, &[self.function.operand(value, 0).into()]);
            }
            64 => Op::MovqToVector,
            _ => Op::MovdToVector,
        };
        self.op(op, Width::Quad, &[value.into()])
    }

    fn extract_lane(&mut self, vector: Value, lane: usize) -> Reg {
        let (ty, whole) = (self.function.ty(vector), self.reg(vector));
        let (size, is_float) = (lane_bytes(ty), ty.element().is_float());
        let (half, start) = (if lane * size < 16 { whole } else { self.upper_half(whole) }, lane * size % 16);
        if is_float || start == 0 || (size >= 4 && !self.has(x86::SSE41)) {
            let low = self.shuffle([half; 2], &(start..start + size).map(|byte| byte as u8).collect::<Vec<_>>());
            let op = if size == 8 { Op::MovqFromVector } else { Op::MovdFromVector };
            return if is_float { low } else { self.op(op, Width::Quad, &[low.into()]) };
        }
        let (op, unit) = match size {
            8 => (Op::Pextrq, 8),
            4 => (Op::Pextrd, 4),
            1 if self.has(x86::SSE41) => (Op::Pextrb, 1),
            _ => (Op::Pextrw, 2),
        };
        let taken = self.op(op, Width::Quad, &[half.into(), ((start / unit) as i64).into()]);
        if start.is_multiple_of(unit) { taken } else { self.op(Op::ShrImm, Width::Long, &[taken.into(), 8.into()]) }
    }

    /// A chain of `InsertElement`s that ends in `last`.
    fn select_insertions(&mut self, last: Value) -> Reg {
        let (ty, mut lanes, mut base) = (self.function.ty(last), [None; 32], last);
        while self.function.opcode(base) == Opcode::InsertElement && (base == last || self.dag.is_private(base)) {
            lanes[self.position(self.function.operand(base, 2))].get_or_insert(self.function.operand(base, 1));
            base = self.function.operand(base, 0);
        }
        let lanes = &lanes[..ty.lanes() as usize];
        if let [Some(scalar), ..] = *lanes
            && self.is_zero_extension(base, lanes)
        {
            return self.in_low_lane(scalar);
        }
        let is_blank = matches!(self.function.opcode(base), Opcode::Poison | Opcode::Undef) || !lanes.contains(&None);
        let base = (!is_blank).then(|| self.reg(base));
        self.insert_lanes(base, ty, lanes)
    }

    /// Whether `lanes` only put into zeros what a move to the low lane clears the rest for.
    fn is_zero_extension(&self, base: Value, lanes: &[Option<Value>]) -> bool {
        let (ty, others) = (self.function.ty(base), self.function.elements(base).get(1..));
        let is_zero = |&lane: &Value| self.function.is_zero(lane);
        matches!(ty.element(), Type::I32 | Type::I64)
            && ty.bits() <= 128
            && lanes[1..].iter().all(Option::is_none)
            && others.map_or(is_zero(&base), |others| others.iter().all(is_zero))
    }

    fn insert_lanes(&mut self, base: Option<Reg>, ty: Type, lanes: &[Option<Value>]) -> Reg {
        let (low, high) = lanes.split_at(lanes.len().min(16 / lane_bytes(ty)));
        let lower = self.insert_into_half(base, low);
        if high.iter().all(Option::is_none) {
            let Some(base) = base.filter(|_| !high.is_empty()) else { return lower };
            return self.op(Op::Blendps, Width::Ymm, &[base.into(), lower.into(), 0x0f.into()]);
        }
        let upper = base.map(|base| self.upper_half(base));
        let upper = self.insert_into_half(upper, high);
        self.join_halves(lower, upper)
    }

    fn insert_into_half(&mut self, mut vector: Option<Reg>, lanes: &[Option<Value>]) -> Reg {
        let is_paired = !self.has(x86::SSE41) && vector.is_none() && lanes.len().is_power_of_two();
        if is_paired && lanes.iter().all(|lane| lane.is_some_and(|value| self.function.ty(value) != Type::I16)) {
            return self.interleave(&lanes.iter().copied().flatten().collect::<Vec<_>>());
        }
        // The bytes that matter so far, as a shuffle that keeps them.
        let mut kept: [u8; 16] = std::array::from_fn(|byte| if vector.is_some() { byte as u8 } else { ANY });
        let given = lanes.iter().enumerate().filter_map(|(lane, value)| Some((lane, (*value)?)));
        for (lane, value) in given.clone() {
            let size = lane_bytes(self.function.ty(value));
            kept[lane * size..][..size].fill(ANY);
        }
        for (lane, value) in given {
            let size = lane_bytes(self.function.ty(value));
            vector = Some(match vector {
                None if lane == 0 => self.in_low_lane(value),
                None => {
                    let anything = self.undefined(Class::Vector);
                    self.insert_lane(anything, kept, lane, value)
                }
                Some(vector) => self.insert_lane(vector, kept, lane, value),
            });
            (lane * size..(lane + 1) * size).for_each(|byte| kept[byte] = byte as u8);
        }
        vector.unwrap_or_else(|| self.undefined(Class::Vector))
    }

    /// Joins a power of two of scalars by unpacking, as SSE2 can insert only words.
    fn interleave(&mut self, scalars: &[Value]) -> Reg {
        if let &[only] = scalars {
            return self.in_low_lane(only);
        }
        let (low, high) = scalars.split_at(scalars.len() / 2);
        let (halves, size) = ([low, high].map(|half| self.interleave(half)), lane_bytes(self.function.ty(low[0])));
        let bytes = 0..(size * low.len()) as u8;
        self.shuffle(halves, &bytes.clone().chain(bytes.map(|byte| 32 + byte)).collect::<Vec<_>>())
    }

    fn insert_lane(&mut self, vector: Reg, mut bytes: [u8; 16], lane: usize, value: Value) -> Reg {
        let ty = self.function.ty(value);
        let (op, from_memory, position) = match ty {
            Type::I16 => (Op::Pinsrw, Op::PinsrwLoad, lane),
            _ if ty == Type::F64 || !self.has(x86::SSE41) => {
                let size = lane_bytes(ty);
                (0..size).for_each(|byte| bytes[lane * size + byte] = 32 + byte as u8);
                let scalar = self.in_low_lane(value);
                return self.shuffle([vector, scalar], &bytes);
            }
            Type::F32 => (Op::Insertps, Op::InsertpsLoad, lane << 4),
            Type::I8 => (Op::Pinsrb, Op::PinsrbLoad, lane),
            Type::I32 => (Op::Pinsrd, Op::Pinsrd, lane),
            _ => (Op::Pinsrq, Op::Pinsrq, lane),
        };
        let (op, source) = match self.can_fold(value, lane_bytes(ty) as u8) {
            true => (from_memory, self.address(self.function.operand(value, 0)).into()),
            false => (op, value.into()),
        };
        self.op(op, Width::Quad, &[vector.into(), source, (position as i64).into()])
    }

    fn select_shuffle(&mut self, value: Value) -> Reg {
        if let Some(result) = self.select_broadcast(value).or_else(|| self.select_double_truncation(value)) {
            return result;
        }
        let sources = [0, 1].map(|index| self.function.operand(value, index));
        let (ty, mut bytes) = (self.function.ty(sources[0]), Vec::with_capacity(32));
        let (count, size) = (ty.lanes() as usize, lane_bytes(ty));
        for choice in self.function.choices(value) {
            let place = choice.map(|choice| (choice as usize / count, choice as usize % count));
            bytes.extend((0..size).map(|byte| match place {
                Some((side, lane)) => self.byte_of(sources, side, lane * size + byte),
                None => ANY,
            }));
        }
        let is_used = |side: usize| bytes.iter().any(|&byte| usize::from(byte) / 32 == side);
        let regs = [0, 1].map(|side| if is_used(side) { self.reg(sources[side]) } else { Reg::NONE });
        self.shuffle(regs, &bytes)
    }

    /// How a shuffle names byte `byte` of operand `side`.
    fn byte_of(&self, sources: [Value; 2], side: usize, byte: usize) -> u8 {
        let lanes = self.function.elements(sources[side]);
        let constant = lanes.get(byte / lane_bytes(self.function.ty(sources[side]))).copied().unwrap_or(sources[side]);
        match self.function.opcode(constant) {
            Opcode::Poison | Opcode::Undef => ANY,
            _ if self.function.is_zero(constant) => super::shuffle::ZERO,
            _ => (byte + 32 * usize::from(sources[side] != sources[0])) as u8,
        }
    }

    fn select_broadcast(&mut self, value: Value) -> Option<Reg> {
        let (ty, insertion) = (self.function.ty(value), self.function.operand(value, 0));
        let scalar =
            splat::scalar(self.function, value).filter(|_| self.function.opcode(insertion) != Opcode::Shuffle)?;
        let size = lane_bytes(ty);
        let from_memory = match size {
            _ if !self.dag.is_private(insertion) || !self.can_fold(scalar, size as u8) => None,
            1 => self.has(x86::AVX2).then_some(Op::Vpbroadcastb),
            2 => self.has(x86::AVX2).then_some(Op::Vpbroadcastw),
            4 => self.has(x86::AVX).then_some(Op::VbroadcastssLoad),
            _ if ty.bits() > 128 => Some(Op::VbroadcastsdLoad),
            _ => self.has(x86::SSE3).then_some(Op::Movddup),
        };
        let op = from_memory?;
        let address = self.address(self.function.operand(scalar, 0));
        Some(self.op(op, width_of(ty), &[address.into()]))
    }

    /// Two truncations of full registers, side by side.
    fn select_double_truncation(&mut self, value: Value) -> Option<Reg> {
        let halves = [0, 1].map(|index| self.function.operand(value, index));
        let is_truncation = |half: &Value| self.function.opcode(*half) == Opcode::Trunc;
        (halves.iter().all(is_truncation) && splat::is_run(self.function, value, 0)).then_some(())?;
        let (ty, sources) = (self.function.ty(value), halves.map(|half| self.function.operand(half, 0)));
        let wide = Type::int(2 * ty.element().bits()).vector(ty.lanes().div_ceil(2));
        let fills_register = ty.bits() == 128 || (ty.bits() == 256 && self.has(x86::AVX2));
        (fills_register && sources.iter().all(|&source| self.function.ty(source) == wide)).then_some(())?;
        let (sources, flags) = (sources.map(|source| self.reg(source)), halves.map(|half| self.function.flags(half)));
        let packed = self.pack(width_of(ty), sources, wide.element().bits(), flags[0] & flags[1]);
        Some(if ty.bits() == 128 { packed } else { self.op(Op::Vpermq, Width::Ymm, &[packed.into(), 0xd8.into()]) })
    }
}
