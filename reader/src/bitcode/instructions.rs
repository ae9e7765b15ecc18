//! The record of each instruction but the calls.

use hardie_ir::{Access, Align, Error, Flags, FloatPredicate, Node, Opcode, Ordering, RmwOperation, Type, Value};
use smallvec::SmallVec;

use super::body::{BodyDecoder, PHI_SITE, VALUE_SITE};
use super::constants::{Slot, binary_opcode, cast_opcode, int_predicate};
use super::globals::optional_alignment;
use super::stream::{Fields, damaged, signed};
use crate::Result;
use crate::translate::attributes::refuse_attribute;
use crate::translate::{Update, check_address_space, mismatch, refuse_instruction};

const BINARY: u64 = 2;
const CAST: u64 = 3;
const EXTRACT_ELEMENT: u64 = 6;
const INSERT_ELEMENT: u64 = 7;
const SHUFFLE: u64 = 8;
const RETURN: u64 = 10;
const BRANCH: u64 = 11;
const SWITCH: u64 = 12;
const INVOKE: u64 = 13;
const UNREACHABLE: u64 = 15;
const PHI: u64 = 16;
const ALLOCA: u64 = 19;
const LOAD: u64 = 20;
const VA_ARG: u64 = 23;
const EXTRACT_VALUE: u64 = 26;
const INSERT_VALUE: u64 = 27;
const COMPARE: u64 = 28;
const SELECT: u64 = 29;
const INDIRECT_BRANCH: u64 = 31;
const CALL: u64 = 34;
const FENCE: u64 = 36;
const RESUME: u64 = 39;
const ATOMIC_LOAD: u64 = 41;
const ADDRESS: u64 = 43;
const STORE: u64 = 44;
const ATOMIC_STORE: u64 = 45;
const COMPARE_EXCHANGE: u64 = 46;
const LANDING_PAD: u64 = 47;
const NEGATE: u64 = 56;
const CALL_AND_BRANCH: u64 = 57;
const FREEZE: u64 = 58;
const UPDATE: u64 = 59;

const REFUSED: &[(u64, &str)] =
    &[(48, "cleanupret"), (49, "catchret"), (50, "catchpad"), (51, "cleanuppad"), (52, "catchswitch")];

/// The lowest bit is an old spelling of all the others.
pub fn fast_math(field: u64) -> Flags {
    if field & 1 == 0 { Flags::from_bits_retain((field >> 1) as u8) & Flags::FAST } else { Flags::FAST }
}

/// The flags that `field` stands for on `opcode`.
#[inline]
fn flags(opcode: Opcode, field: u64) -> Flags {
    let allowed = opcode.allowed_flags();
    match opcode {
        _ if field == 0 => Flags::empty(),
        _ if allowed == Flags::FAST => fast_math(field),
        Opcode::Add | Opcode::Sub | Opcode::Mul | Opcode::Shl | Opcode::Trunc => Flags::from_bits_retain(field as u8),
        // The others have one flag at most.
        _ if field & 1 != 0 => allowed,
        _ => Flags::empty(),
    }
}

#[inline]
fn ordering(field: u64) -> Result<Ordering> {
    Ordering::ALL.get(field as usize).copied().ok_or_else(|| damaged("an ordering is unknown"))
}

impl BodyDecoder<'_> {
    /// The result if there is one, and whether it is a load or a store.
    #[inline]
    pub fn instruction(&mut self, code: u64, fields: Fields) -> Result<(Value, bool)> {
        let made = match code {
            LOAD | ATOMIC_LOAD => (self.load(fields)?, true),
            STORE | ATOMIC_STORE => (self.store(fields)?, true),
            ADDRESS => (self.address(fields)?, false),
            ALLOCA => (self.alloca(fields)?, false),
            CALL => (self.call(fields)?, false),
            BRANCH => self.branch(fields).map(|()| (Value::NONE, false))?,
            PHI => return self.phi(fields).map(|phi| (phi, false)),
            _ => (self.other_instruction(code, fields)?, false),
        };
        self.body.end_phis();
        Ok(made)
    }

    fn other_instruction(&mut self, code: u64, mut fields: Fields) -> Result<Value> {
        match code {
            BINARY => {
                let operands = self.operand_pair(&mut fields)?;
                let opcode = binary_opcode(fields.take()?, self.body.ty(operands[0]))?;
                Ok(self.body.apply(opcode, &operands, flags(opcode, fields.optional())))
            }
            CAST => {
                let (value, [ty, cast]) = (self.typed_value(&mut fields)?, fields.take_array()?);
                let opcode = cast_opcode(cast)?;
                self.body.cast(opcode, value, self.scope.types.value(ty)?, flags(opcode, fields.optional()))
            }
            COMPARE => self.compare(fields),
            SELECT => {
                let (if_true, if_false) = (self.operand(&mut fields)?, fields.take()?);
                let (condition, if_true) = (self.typed_value(&mut fields)?, self.make(if_true)?);
                let operands = [condition, if_true, self.relative(if_false, self.body.ty(if_true))?];
                Ok(self.body.select(operands, fast_math(fields.optional())))
            }
            NEGATE | FREEZE => {
                let (operand, opcode) =
                    (self.typed_value(&mut fields)?, if code == NEGATE { Opcode::FNeg } else { Opcode::Freeze });
                Ok(self.body.apply(opcode, &[operand], fast_math(fields.0.get(1).copied().unwrap_or(0))))
            }
            EXTRACT_VALUE | INSERT_VALUE => {
                let aggregate = self.typed_value(&mut fields)?;
                let value = (code == INSERT_VALUE).then(|| self.typed_value(&mut fields)).transpose()?;
                let path: SmallVec<[u32; 4]> =
                    fields.0.iter().map(|&field| field.try_into().unwrap_or(u32::MAX)).collect();
                match value {
                    Some(value) => self.body.insert_value(aggregate, value, &path),
                    None => self.body.extract_value(aggregate, &path),
                }
            }
            EXTRACT_ELEMENT | INSERT_ELEMENT | SHUFFLE => self.lane_operation(code, fields),
            CALL_AND_BRANCH => self.call_and_branch(fields),
            INVOKE => self.invoke(fields),
            LANDING_PAD => self.landing_pad(fields),
            COMPARE_EXCHANGE => self.compare_exchange(fields),
            UPDATE => self.update(fields),
            VA_ARG => {
                let [_, list, ty] = fields.take_array()?;
                let list = self.relative(list, Type::PTR)?;
                self.body.next_argument(list, self.scope.types.value(ty)?)
            }
            _ => self.without_result(code, fields).map(|()| Value::NONE),
        }
    }

    fn without_result(&mut self, code: u64, mut fields: Fields) -> Result<()> {
        const SINGLE_THREAD: u64 = 0;
        match code {
            RETURN => (!fields.is_empty())
                .then(|| self.typed_value(&mut fields))
                .transpose()
                .map(|result| self.body.ret(result)),
            SWITCH => self.switch(fields),
            INDIRECT_BRANCH => {
                let [_, address] = fields.take_array()?;
                let address = self.relative(address, Type::PTR)?;
                let targets = fields.0.iter().map(|&target| self.label(target)).collect::<Result<Vec<_>>>()?;
                self.body.indirect_branch(address, &targets)
            }
            UNREACHABLE => {
                self.body.dead_end(Opcode::Unreachable, &[]);
                Ok(())
            }
            RESUME => self.typed_value(&mut fields).map(|exception| self.body.dead_end(Opcode::Resume, &[exception])),
            FENCE => {
                let [order, scope] = fields.take_array()?;
                ordering(order).map(|ordering| self.body.fence(ordering, scope == SINGLE_THREAD))
            }
            _ => Err(match REFUSED.iter().find(|refused| refused.0 == code) {
                Some((_, name)) => refuse_instruction(name),
                None => Error::unsupported(format_args!("the instruction with code {code}")),
            }),
        }
    }

    /// Two operands of one type.
    #[inline]
    fn operand_pair(&mut self, fields: &mut Fields) -> Result<[Value; 2]> {
        let left = self.typed_value(fields)?;
        Ok([left, self.relative(fields.take()?, self.body.ty(left))?])
    }

    fn compare(&mut self, mut fields: Fields) -> Result<Value> {
        let ([left, right], predicate) = (self.operand_pair(&mut fields)?, fields.take()?);
        let node = match (int_predicate(predicate), FloatPredicate::ALL.get(predicate as usize)) {
            (Some(predicate), _) => Node::icmp(predicate, left, right),
            (_, Some(&predicate)) => Node::fcmp(predicate, left, right),
            _ => return Err(damaged("a predicate is unknown")),
        };
        Ok(self.body.compare(node, flags(node.opcode, fields.optional())))
    }

    fn lane_operation(&mut self, code: u64, mut fields: Fields) -> Result<Value> {
        let vector = self.typed_value(&mut fields)?;
        if code == EXTRACT_ELEMENT {
            return self.typed_value(&mut fields).and_then(|index| self.body.extract_element(vector, index));
        }
        let ty = self.body.ty(vector);
        let second = self.relative(fields.take()?, if code == SHUFFLE { ty } else { ty.element() })?;
        let third = self.typed_value(&mut fields)?;
        if code == SHUFFLE {
            self.body.shuffle(vector, second, third)
        } else {
            self.body.insert_element(vector, second, third)
        }
    }

    fn phi(&mut self, mut fields: Fields) -> Result<Value> {
        let ty = self.scope.types.value(fields.take()?)?;
        let phi = self.body.phi(ty, PHI_SITE)?;
        // A last, odd field holds fast-math flags.
        for &[distance, block] in fields.0.as_chunks().0 {
            let (id, predecessor) = (self.next_id.wrapping_sub(signed(distance) as u32), self.label(block)?);
            let found = if self.slot(id).is_some() {
                let constant = self.constant(id)?;
                (constant.ty == ty).then(|| self.body.incoming_constant(&constant, predecessor)).transpose()?;
                constant.ty
            } else {
                let value = self.body.incoming_local(self.local(id)?, ty, predecessor, VALUE_SITE);
                self.body.ty(value)
            };
            if found != ty {
                return Err(mismatch(self.body.context(), "an operand of a `phi`", found, ty));
            }
        }
        Ok(phi)
    }

    fn alloca(&mut self, mut fields: Fields) -> Result<Value> {
        let [ty, count_type, count, packed] = fields.take_array()?;
        check_address_space(fields.optional())?;
        if packed & (1 << 5 | 1 << 7) != 0 {
            return Err(refuse_attribute(if packed & 1 << 5 != 0 { b"inalloca" } else { b"swifterror" }));
        }
        let count = match self.slot(count as u32) {
            Some(Slot::Number(Type::I32, 1)) => None,
            _ => Some(self.absolute(count, self.scope.types.value(count_type)?)?),
        };
        let align = optional_alignment(packed & 31 | (packed >> 8 & 7) << 5)?;
        self.body.alloca(self.scope.types.sized(ty)?, count, align)
    }

    fn address(&mut self, mut fields: Fields) -> Result<Value> {
        let [bits, source] = fields.take_array()?;
        let flag = |bit: u64, flag: Flags| if bits & bit == 0 { Flags::empty() } else { flag };
        let flags = flag(1, Flags::INBOUNDS) | flag(2, Flags::NSW) | flag(4, Flags::NUW);
        let base = self.typed_value(&mut fields)?;
        self.lists.subscripts.clear();
        while !fields.is_empty() {
            let index = self.subscript(&mut fields)?;
            self.lists.subscripts.push(index);
        }
        self.body.address(self.scope.types.sized(source)?, base, &self.lists.subscripts, flags)
    }

    /// The end of a load's or store's record. Only an atomic one has an ordering.
    #[inline(always)]
    fn access(&self, mut fields: Fields, ty: Type) -> Result<Access> {
        let [align, volatile] = fields.take_array()?;
        let align = optional_alignment(align)?.unwrap_or_else(|| self.body.context().align(ty));
        Ok(Access { align, ordering: ordering(fields.optional())?, volatile: volatile != 0 })
    }

    #[inline]
    fn load(&mut self, mut fields: Fields) -> Result<Value> {
        let (address, ty) = (self.typed_value(&mut fields)?, self.scope.types.value(fields.take()?)?);
        Ok(self.body.push(Node::load(address, self.access(fields, ty)?), ty))
    }

    #[inline]
    fn store(&mut self, mut fields: Fields) -> Result<Value> {
        let address = self.operand(&mut fields)?;
        let (value, address) = (self.typed_value(&mut fields)?, self.make(address)?);
        Ok(self.body.push(Node::store(address, value, self.access(fields, self.body.ty(value))?), Type::VOID))
    }

    fn atomic_access(&self, value: Value, [align, order, volatile]: [u64; 3]) -> Result<Access> {
        let natural = Align::of(self.body.context().store_size(self.body.ty(value)));
        Ok(Access {
            align: optional_alignment(align)?.unwrap_or(natural),
            ordering: ordering(order)?,
            volatile: volatile != 0,
        })
    }

    fn compare_exchange(&mut self, mut fields: Fields) -> Result<Value> {
        let (address, [expected, new]) = (self.typed_value(&mut fields)?, self.operand_pair(&mut fields)?);
        let [volatile, success, _scope, failure, _weak, align] = fields.take_array()?;
        let access = self.atomic_access(new, [align, success, volatile])?;
        self.body.compare_exchange([address, expected, new], access, ordering(failure)?)
    }

    fn update(&mut self, mut fields: Fields) -> Result<Value> {
        use Update::*;
        let (address, value) = (self.typed_value(&mut fields)?, self.typed_value(&mut fields)?);
        let [operation, volatile, order, _scope, align] = fields.take_array()?;
        let loops = [IncrementWrapping, DecrementWrapping, SubtractIfAble, SubtractSaturating, Maximum, Minimum];
        let update = RmwOperation::ALL.iter().copied().map(Native).chain(loops).nth(operation as usize);
        let update = update.ok_or_else(|| Error::unsupported(format_args!("the `atomicrmw` with code {operation}")))?;
        self.body.update(update, address, value, self.atomic_access(value, [align, order, volatile])?)
    }

    #[inline]
    fn branch(&mut self, mut fields: Fields) -> Result<()> {
        let first = self.label(fields.take()?)?;
        if fields.is_empty() {
            self.body.jump(first);
            return Ok(());
        }
        let [second, condition] = fields.take_array()?;
        let condition = self.relative(condition, Type::I1)?;
        self.body.branch(condition, [first, self.label(second)?]);
        Ok(())
    }

    fn switch(&mut self, mut fields: Fields) -> Result<()> {
        let [ty, value, default] = fields.take_array()?;
        let (ty, default) = (self.scope.types.value(ty)?, self.label(default)?);
        let value = self.relative(value, ty)?;
        self.lists.values.clear();
        self.lists.labels.splice(.., [default]);
        for &[case, target] in fields.0.as_chunks().0 {
            let (case, target) = (self.absolute(case, ty)?, self.label(target)?);
            self.lists.values.push(case);
            self.lists.labels.push(target);
        }
        self.body.switch(value, &self.lists.values, &self.lists.labels)
    }
}
