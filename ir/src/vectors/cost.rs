//! What an instruction costs in a loop that is limited by throughput. A simple operation on one register costs 1.

use Opcode::*;
use smallvec::SmallVec;

use super::{VectorUnit, Weave};
use crate::{Flags, Function, IntPredicate, MathFunction, Node, Opcode, Type, Value, x86};

/// The cost of a lane that is computed by itself, with its way out of a register and back.
const ALONE: u32 = 6;

impl VectorUnit {
    /// The cost of `instruction`, which works on scalars or on vectors.
    pub fn cost(self, function: &Function, instruction: Value) -> u32 {
        let (node, ty) = (function.node(instruction), function.ty(instruction));
        match node.opcode {
            Phi | Jump | Freeze | Bitcast | PtrToInt | IntToPtr => 0,
            // A masked store is microcoded on some CPUs.
            OpaqueIntrinsic => 2 + 6 * u32::from(ty == Type::VOID),
            _ if node.has_list() => 4,
            Load => self.access_cost(ty),
            Store => self.access_cost(function.ty(node.operands()[1])) + 1,
            ExtractElement => 1 + u32::from(!function.is_zero(node.operands()[1])),
            InsertElement if function.is_zero(node.operands()[2]) => u32::from(!ty.element().is_float()),
            InsertElement if self.has(x86::SSE41) || ty.element().bits() == 64 => 1 + u32::from(ty.element().is_int()),
            InsertElement => 2 + 3 * u32::from(ty.element() == Type::I8),
            Shuffle => self.shuffle_cost(function, instruction),
            _ if ty.is_vector() => self.vector_cost(function, &node, ty),
            _ => self.scalar_cost(function, &node, ty),
        }
    }

    fn access_cost(self, ty: Type) -> u32 {
        let rest = ty.bits() % self.register_bits(ty.element());
        ty.bits() / self.register_bits(ty.element()) + (2 * rest.count_ones()).saturating_sub(1)
    }

    fn scalar_cost(self, function: &Function, node: &Node, ty: Type) -> u32 {
        match node.opcode {
            Offset | Index | Trunc => 0,
            ZExt | SExt => u32::from(function.opcode(node.operands()[0]) != Load),
            UMin | UMax | SMin | SMax | Abs | SiToFp | UiToFp | FpToSi | FpToUi | Switch => 2,
            UAddSat | USubSat | MinNum | MaxNum | CopySign => 3,
            SAddSat | SSubSat | UDiv | SDiv | FDiv | Sqrt => 4,
            URem | SRem => 6,
            Select if ty.is_float() => 2,
            FMulAdd if !self.has(x86::FMA) => 2,
            _ => 1,
        }
    }

    fn vector_cost(self, function: &Function, node: &Node, ty: Type) -> u32 {
        let source = function.ty(node.operands()[0]);
        let (from, bits) = (source.element().bits(), ty.element().bits());
        let registers = self.registers(ty).max(self.registers(source));
        let by = |feature, with: u32, without: u32| if self.has(feature) { with } else { without };
        let alone = ALONE * ty.lanes().div_ceil(registers);
        let greater = if from == 64 { by(x86::SSE42, 1, 7) } else { 1 };
        let each = match node.opcode {
            Add | Sub | And | Or | Xor | Offset | FAdd | FSub | FMul | FNeg | FAbs | FCmp | BinaryIntrinsic => 1,
            Mul => self.product_cost(function, node, bits),
            UMulHigh | SMulHigh if bits == 16 => 1,
            UDiv | SDiv | URem | SRem if is_uniform(function, node.operands()[1]) => {
                [10, 4, 10, 2 * alone][bits.ilog2() as usize - 3]
            }
            Shl | LShr | AShr => self.shift_cost(function, node, bits).unwrap_or(alone),
            ICmp if node.int_predicate().is_equality() => 1 + 2 * u32::from(from == 64 && !self.has(x86::SSE41)),
            ICmp => greater + u32::from(!matches!(node.int_predicate(), IntPredicate::Sgt | IntPredicate::Slt)),
            UMin | UMax | SMin | SMax | Abs if bits == 64 => greater + by(x86::SSE41, 2, 5),
            UMin | UMax if bits == 8 => 1,
            SMin | SMax if bits == 16 => 1,
            UMin | UMax if bits == 16 => by(x86::SSE41, 1, 2),
            UMin | UMax | SMin | SMax => by(x86::SSE41, 1, 5),
            Abs => by(x86::SSSE3, 1, 3),
            UAddSat | SAddSat | USubSat | SSubSat => [1, 1, 8, 12][bits.ilog2() as usize - 3],
            Fshl | Fshr if is_uniform(function, node.operands()[2]) => 3 + 2 * u32::from(bits == 8),
            Bswap => by(x86::SSSE3, 1, 5),
            Ctpop => 10 + bits / 4,
            Select if bits == 1 || node.operands().iter().any(|&arm| function.is_zero(arm)) => 1,
            Select => by(x86::SSE41, 2, 3),
            Index | CopySign => 3,
            FDiv | Sqrt => 5,
            FMulAdd => by(x86::FMA, 1, 2),
            Fma => by(x86::FMA, 1, alone),
            MinNum | MaxNum if node.flags.contains(Flags::NO_NANS) => 1,
            MinNum | MaxNum => by(x86::SSE41, 3, 5),
            UnaryMath if node.math_function() <= MathFunction::NearbyInt => by(x86::SSE41, 1, alone),
            ZExt | SExt if from == 1 => u32::from(node.opcode == ZExt),
            // Moving lanes between the halves of a register is slow.
            ZExt | SExt if ty.bits() > 128 && self.has(x86::AVX2) => {
                1 + u32::from(function.opcode(node.operands()[0]) != Load)
            }
            ZExt | SExt => by(x86::SSE41, 1, 1 + u32::from(node.opcode == SExt)) + u32::from(bits > 2 * from),
            Trunc => by(x86::AVX2, 2, 1) + u32::from(node.flags.is_empty()) + u32::from(from > 2 * bits),
            FpExt | FpTrunc => 2,
            SiToFp if from <= 32 => 1 + u32::from(bits == 64),
            UiToFp if from <= 32 => 6,
            FpToSi if bits == 32 => 1,
            FpToSi | FpToUi if bits < 32 => 2,
            UDiv | SDiv | URem | SRem => 4 * alone,
            _ => alone,
        };
        each * registers
    }

    fn product_cost(self, function: &Function, node: &Node, bits: u32) -> u32 {
        let all_are = |opcode| {
            node.operands().iter().all(|&side| function.opcode(side) == opcode || function.opcode(side) == Compound)
        };
        match bits {
            16 => 1,
            32 if self.has(x86::SSE41) => 2,
            64 if all_are(ZExt) || (all_are(SExt) && self.has(x86::SSE41)) => 1,
            64 => 10,
            _ => 7,
        }
    }

    fn shift_cost(self, function: &Function, node: &Node, bits: u32) -> Option<u32> {
        let count = node.operands()[1];
        let is_missing = node.opcode == AShr && matches!(bits, 8 | 64);
        let each = match is_uniform(function, count) {
            true if bits == 8 => 2 + 4 * u32::from(function.opcode(count) != Compound),
            true => 1,
            false if self.has(x86::AVX2) => [16, 7, 1, 1][bits.ilog2() as usize - 3],
            false => return None,
        };
        Some(each + 2 * u32::from(is_missing))
    }

    fn shuffle_cost(self, function: &Function, shuffle: Value) -> u32 {
        let (ty, source) = (function.ty(shuffle), function.ty(function.operand(shuffle, 0)));
        let choices: SmallVec<[Option<u32>; 32]> = function.choices(shuffle).collect();
        // A mask's lanes are taken to fill one register.
        let bits = if ty.element() == Type::I1 { 32 } else { ty.element().bits() };
        let (size, is_wide) =
            (self.register_bits(ty.element()) / bits, u32::from(ty.bits() > 128 && self.has(x86::AVX)));
        let by_bytes = if self.has(x86::SSSE3) { 5 } else { 10 };
        let each = match Weave::of(&choices) {
            Some(Weave::Records { fields }) if fields.is_power_of_two() => fields.ilog2(),
            Some(Weave::Field { fields: 2, .. }) => 1 + 2 * u32::from(bits < 32),
            Some(Weave::Field { fields: 3, .. } | Weave::Records { fields: 3 }) => {
                [by_bytes, by_bytes, 2, 1][bits.ilog2() as usize - 3]
            }
            Some(Weave::Field { .. }) => (128 / bits).ilog2() + 1,
            Some(Weave::Records { .. }) => 3 * (128 / bits).ilog2(),
            None => return choices.chunks(size as usize).map(|own| self.register_cost(own, source, size, bits)).sum(),
        };
        (each + is_wide) * self.registers(ty)
    }

    /// Of the `choices` for one register of `size` lanes, from two vectors of type `source`.
    fn register_cost(self, choices: &[Option<u32>], source: Type, size: u32, bits: u32) -> u32 {
        let places = choices.iter().zip(0..).filter_map(|(&choice, lane)| {
            let (side, own) = (choice? / source.lanes(), choice? % source.lanes());
            Some(((side, own / size), own % size, lane))
        });
        let mut registers: SmallVec<[(u32, u32); 4]> = SmallVec::new();
        places
            .clone()
            .for_each(|(register, ..)| registers.extend((!registers.contains(&register)).then_some(register)));
        let count = registers.len() as u32;
        if places.clone().all(|(_, from, to)| from == to) && (count <= 1 || bits >= 32) {
            return count.saturating_sub(1) * if self.has(x86::SSE41) { 1 } else { 2 };
        }
        let keeps_words = places.clone().all(|(_, from, to)| from * bits % 32 == to * bits % 32);
        let each = match bits {
            _ if keeps_words || self.has(x86::SSSE3) => 1,
            _ if places.clone().all(|(_, from, _)| from == 0) => 2,
            16 => 3,
            _ => 8,
        };
        let crosses = places.clone().any(|(_, from, to)| from * bits / 128 != to * bits / 128);
        (each + u32::from(crosses && !keeps_words) + 1) * count - 1
    }
}

fn is_uniform(function: &Function, vector: Value) -> bool {
    match function.opcode(vector) {
        Shuffle => function.is_zero(function.operand(vector, 2)),
        Compound => function.elements(vector).windows(2).all(|pair| pair[0] == pair[1]),
        opcode => opcode == Zero,
    }
}
