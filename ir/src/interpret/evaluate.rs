//! The operations that only compute a value, lane by lane.

use super::data::{self, Byte};
use super::limb::{self, Limb, Limbs, State};
use super::memory::Memory;
use super::{Outcome, float, integer, undefined};
use crate::{Context, Flags, Node, Opcode, Shape, Type};

/// What an operation needs besides its operands.
pub(super) struct Evaluator<'a> {
    pub context: &'a Context,
    pub memory: &'a Memory<'a>,
}

impl Evaluator<'_> {
    /// The result, of type `ty`, of a pure node whose first operand has type `source`.
    pub fn evaluate(&self, node: &Node, source: Type, ty: Type, operands: [&[Limb]; 3]) -> Outcome<Limbs> {
        let [first, second, third] = operands;
        Ok(match node.opcode {
            Opcode::Expect | Opcode::ThreadLocal | Opcode::PtrToInt | Opcode::IntToPtr => Limbs::from_slice(first),
            // The answer depends on how far the program has been optimized.
            Opcode::ObjectSize => Limbs::from_slice(&[second[0].doubted_if(true)]),
            Opcode::IsConstant => Limbs::from_slice(&[Limb { unknown: 1, ..Limb::known(0) }]),
            Opcode::Freeze => self.freeze(ty, first),
            Opcode::TypeTest => return Err(crate::Error::unsupported("interpreting `llvm.type.test`").into()),
            Opcode::Bitcast => {
                let mut bytes = vec![Byte::UNINITIALIZED; self.context.store_size(ty) as usize];
                data::encode(self.context, source, first, &mut bytes);
                data::decode(self.context, ty, &bytes)
            }
            Opcode::ExtractValue => {
                let start = limb::field_start(self.context, source, node.immediate());
                Limbs::from_slice(&first[start..][..limb::count(self.context, ty)])
            }
            Opcode::InsertValue => replaced(first, limb::field_start(self.context, ty, node.immediate()), second),
            Opcode::ExtractElement => at_lane(source, second[0], limb::per_lane(ty), |start| {
                Limbs::from_slice(&first[start..][..limb::per_lane(ty)])
            }),
            Opcode::InsertElement => at_lane(source, third[0], first.len(), |start| replaced(first, start, second)),
            Opcode::Shuffle => shuffle(ty, &[first, second].concat(), third),
            Opcode::Select if !source.is_vector() => select(node, ty, operands),
            _ if !ty.is_vector() => return self.lane(node, source, ty, operands),
            _ => {
                let (lanes, mut result) = (ty.lanes() as usize, Limbs::new());
                for lane in 0..lanes {
                    // An operand with fewer limbs than lanes is a scalar for all of them.
                    let parts = operands.map(|limbs| match limbs.len() / lanes {
                        0 => limbs,
                        size => &limbs[lane * size..][..size],
                    });
                    result.extend(self.lane(node, source.element(), ty.element(), parts)?);
                }
                result
            }
        })
    }

    /// Like [`Self::evaluate`], for an operation that applies to each lane, on scalars.
    pub fn lane(&self, node: &Node, source: Type, ty: Type, operands: [&[Limb]; 3]) -> Outcome<Limbs> {
        if node.opcode == Opcode::Select {
            return Ok(select(node, ty, operands));
        }
        if operands.iter().any(|limbs| limbs.iter().any(|limb| limb.is_poison())) {
            self.check_division(node.opcode, ty, operands[1])?;
            return Ok(limb::poison(ty));
        }
        match node.opcode {
            Opcode::Offset => Ok(self.advance(node.flags, operands[0][0], Limb::known(node.bits()), 1)),
            Opcode::Index => Ok(self.advance(node.flags, operands[0][0], operands[1][0], node.immediate())),
            Opcode::PtrMask => Ok(Limbs::from_slice(&[self.mask_pointer(operands[0][0], operands[1][0])])),
            _ if source.is_float() || ty.is_float() => Ok(float::apply(node, source, ty, operands)),
            _ => integer::apply(self.memory, node, source, ty, operands),
        }
    }

    /// A division with a poison operand is undefined if any value in its place would make it so.
    fn check_division(&self, opcode: Opcode, ty: Type, divisor: &[Limb]) -> Outcome<()> {
        if !matches!(opcode.shape(), Shape::Int(_)) || opcode.is_speculatable() {
            return Ok(());
        }
        self.memory.observe_all(divisor, "a division by")?;
        if divisor.iter().all(|limb| limb.bits == 0) {
            undefined("a division by zero")
        } else if matches!(opcode, Opcode::SDiv | Opcode::SRem) && integer::is_minus_one(divisor, ty) {
            undefined("a signed division of poison by -1")
        } else {
            Ok(())
        }
    }

    fn freeze(&self, ty: Type, limbs: &[Limb]) -> Limbs {
        let frozen = |(&limb, junk): (&Limb, Limb)| match limb.state {
            State::Poison => junk,
            State::Doubtful => Limb { bits: limb.bits, ..junk },
            _ => limb,
        };
        limbs.iter().zip(limb::undef(self.context, ty)).map(frozen).collect()
    }

    fn advance(&self, flags: Flags, base: Limb, index: Limb, scale: u32) -> Limbs {
        let signed = i128::from(index.bits as i64) * i128::from(scale);
        let unsigned = u128::from(index.bits) * u128::from(scale);
        let result = base.plus(signed as u64);
        let object = self.memory.object_at(base.bits).filter(|_| base.state == State::Address);
        let in_bounds = match object {
            Some(object) => object.reaches(base.bits) && object.reaches(result.bits),
            None => base.bits != 0,
        };
        let wraps = i64::try_from(signed).is_err() || u64::try_from(i128::from(base.bits) + signed).is_err();
        let poison = (flags.intersects(Flags::NSW | Flags::INBOUNDS) && wraps)
            || (flags.contains(Flags::NUW) && u64::try_from(u128::from(base.bits) + unsigned).is_err())
            || (flags.contains(Flags::INBOUNDS) && signed != 0 && !in_bounds);
        let certain = index.is_known() && (base.is_known() || self.memory.in_one_object(base.bits, result.bits));
        Limbs::from_slice(&[if poison { Limb::POISON } else { result.doubted_if(!certain || !base.is_certain()) }])
    }

    fn mask_pointer(&self, pointer: Limb, mask: Limb) -> Limb {
        let certain = mask.is_known() && self.memory.as_number(pointer).unknown & !mask.bits == 0;
        Limb { bits: pointer.bits & mask.bits, ..pointer }.doubted_if(!certain)
    }
}

fn replaced(whole: &[Limb], start: usize, part: &[Limb]) -> Limbs {
    let mut result = Limbs::from_slice(whole);
    result[start..][..part.len()].copy_from_slice(part);
    result
}

/// A result of `size` limbs that depends on lane `index` of a `vector`, from the position of that lane's first limb.
fn at_lane(vector: Type, index: Limb, size: usize, result: impl FnOnce(usize) -> Limbs) -> Limbs {
    if index.is_poison() || index.bits >= vector.lanes().into() {
        return Limbs::from_elem(Limb::POISON, size);
    }
    result(index.bits as usize * limb::per_lane(vector)).iter().map(|limb| limb.doubted_if(!index.is_known())).collect()
}

fn shuffle(ty: Type, both: &[Limb], mask: &[Limb]) -> Limbs {
    let mut result = Limbs::new();
    for choice in mask {
        match both.chunks(limb::per_lane(ty)).nth(choice.bits as usize).filter(|_| choice.is_known()) {
            Some(lane) => result.extend_from_slice(lane),
            None => result.extend(limb::poison(ty)),
        }
    }
    result
}

fn select(node: &Node, ty: Type, [condition, if_true, if_false]: [&[Limb]; 3]) -> Limbs {
    let (chosen, other) = if condition[0].bits == 1 { (if_true, if_false) } else { (if_false, if_true) };
    let mut result = Limbs::from_slice(chosen);
    if !condition[0].is_known() && (condition[0].state != State::Plain || chosen != other || !limb::all_known(other)) {
        limb::degrade(&mut result, condition[0].state.max(State::Doubtful));
    }
    if !node.flags.is_empty() && ty.element().is_float() {
        for lane in result.chunks_mut(limb::per_lane(ty)).filter(|lane| !lane[0].is_poison()) {
            float::relax(node, ty.element(), ty.element(), &[], lane);
        }
    }
    result
}
