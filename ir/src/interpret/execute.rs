//! The main loop, and the instructions that touch memory or choose a successor.

use std::rc::Rc;

use super::evaluate::Evaluator;
use super::limb::{self, Limb, Limbs, State};
use super::memory::Region;
use super::routine::{Place, Routine, Step};
use super::{Cause, Interpreter, Outcome, undefined};
use crate::{Align, Flags, IntPredicate, Intrinsic, Node, Opcode, RmwOperation, Type};

/// Any value will do: an overrun is caught before it reaches the guard.
const STACK_GUARD: u64 = 0x5afe_6a2d_0000_0100;

impl Interpreter<'_> {
    /// Runs until no frame is left.
    pub(super) fn execute(&mut self) -> Outcome<()> {
        while let Some(frame) = self.frames.last() {
            let (routine, base) = (Rc::clone(&frame.routine), frame.base);
            let mut position = frame.position;
            let outcome = self.run_to_transfer(&routine, base, &mut position);
            self.frame().position = position;
            outcome?;
            self.transfer(&routine, &routine.steps[position])?;
        }
        Ok(())
    }

    /// Runs up to the next instruction that changes frames.
    fn run_to_transfer(&mut self, routine: &Routine, base: usize, position: &mut usize) -> Outcome<()> {
        loop {
            let step = &routine.steps[*position];
            self.spend(1)?;
            let [first, second, third] = step.operands;
            let frame = &self.registers[base..];
            let operands = [routine.read(frame, first), routine.read(frame, second), routine.read(frame, third)];
            let result = match step.node.opcode {
                Opcode::Call | Opcode::Invoke | Opcode::Return | Opcode::Resume => return Ok(()),
                opcode if opcode.is_terminator() => {
                    let successor = self.choose(routine, step, frame)?;
                    *position = self.follow(routine, base, step, successor);
                    continue;
                }
                Opcode::Load => self.load(routine, step, operands[0][0])?,
                Opcode::Store => {
                    self.memory.store(operands[0][0], step.source, step.node.align(), operands[1])?;
                    Limbs::new()
                }
                Opcode::TypeId => Limbs::from_slice(&[self.selector(operands[0][0])]),
                _ if let Some(intrinsic) = Intrinsic::of(&step.node) => {
                    self.intrinsic(intrinsic, routine, step, base)?
                }
                opcode if opcode.is_pure() => self.evaluator().evaluate(&step.node, step.source, step.ty, operands)?,
                _ => {
                    let [first, second, third] = operands.map(Limbs::from_slice);
                    self.perform(step, [&first, &second, &third])?
                }
            };
            self.set(base, step.result, &result);
            *position += 1;
        }
    }

    pub(super) fn evaluator(&self) -> Evaluator<'_> {
        Evaluator { context: &self.module.context, memory: &self.memory }
    }

    pub(super) fn spend(&mut self, fuel: u64) -> Outcome<()> {
        match self.fuel.checked_sub(fuel) {
            Some(rest) => self.fuel = rest,
            None => return Err(Cause::Exhausted("fuel")),
        }
        Ok(())
    }

    #[inline]
    pub(super) fn set(&mut self, base: usize, place: Place, limbs: &[Limb]) {
        match limbs {
            [] => {}
            &[limb] => self.registers[base + place.start as usize] = limb,
            _ => self.registers[base + place.start as usize..][..limbs.len()].copy_from_slice(limbs),
        }
    }

    /// The successor that a terminator takes.
    fn choose(&self, routine: &Routine, step: &Step, frame: &[Limb]) -> Outcome<usize> {
        let subject = || routine.read(frame, step.operands[0])[0];
        match step.node.opcode {
            Opcode::Jump => Ok(0),
            Opcode::Branch => Ok(usize::from(self.memory.observe_number(subject(), "a branch on")? == 0)),
            Opcode::Switch => {
                let (value, cases) =
                    (self.memory.observe_number(subject(), "a switch on")?, routine.function.cases(step.value));
                Ok(cases.binary_search_by_key(&value, |case| case.value).map_or(0, |at| cases[at].successor as usize))
            }
            Opcode::IndirectBranch => {
                let address = self.memory.observe(subject(), "an indirect branch to")?;
                let mut labels = routine.function.operands(step.value).skip(1);
                let found = labels.position(|label| routine.read(frame, routine.places[label])[0].bits == address);
                found.map_or_else(|| undefined("an indirect branch to an address that it does not list"), Ok)
            }
            _ => undefined("reaching `unreachable`"),
        }
    }

    /// Sets the phis across an edge, all at once, and gives the position of the next step.
    pub(super) fn follow(&mut self, routine: &Routine, base: usize, terminator: &Step, successor: usize) -> usize {
        let function = &routine.function;
        let edge = function.successors(function.block_of(terminator.value))[successor];
        if let Some(watcher) = &mut self.on_block {
            watcher(routine.global, Some(function.block_of(terminator.value)), edge.block);
        }
        let mut incoming = smallvec::SmallVec::<[Limb; 16]>::new();
        for phi in function.phis(edge.block) {
            let place = routine.places[function.operand(phi, edge.index as usize)];
            incoming.extend(routine.read(&self.registers[base..], place).iter().copied());
        }
        let mut rest = &incoming[..];
        for place in function.phis(edge.block).map(|phi| routine.places[phi]) {
            let (own, others) = rest.split_at(place.size as usize);
            self.set(base, place, own);
            rest = others;
        }
        routine.starts[edge.block]
    }

    fn load(&self, routine: &Routine, step: &Step, pointer: Limb) -> Outcome<Limbs> {
        let mut limbs = match step.node.flags.contains(Flags::BYTEWISE) {
            true => self.memory.load_bytewise(pointer, step.ty, step.node.align())?,
            false => self.memory.load(pointer, step.ty, step.node.align())?,
        };
        let range = routine.function.facts(step.value).range;
        if let Some((start, end)) = range.or(step.node.flags.contains(Flags::NON_NULL).then_some((1, 0))) {
            for limb in &mut limbs {
                let inside = start == end || limb.bits.wrapping_sub(start) < end.wrapping_sub(start);
                *limb = if inside { limb.doubted_if(!limb.is_certain()) } else { Limb::POISON };
            }
        }
        if step.node.flags.contains(Flags::NO_UNDEF) {
            self.require_defined(&limbs, "a `!noundef` load gives")?;
        }
        Ok(limbs)
    }

    /// Checks the promise of `noundef`.
    pub(super) fn require_defined(&self, limbs: &[Limb], action: &str) -> Outcome<()> {
        let mut suspects = limbs.iter().filter(|limb| limb.state >= State::Doubtful);
        suspects.try_for_each(|&limb| self.memory.observe(limb, action).map(drop))
    }

    /// Runs one of the rarer instructions with an effect.
    fn perform(&mut self, step: &Step, operands: [&[Limb]; 3]) -> Outcome<Limbs> {
        let (node, one) = (&step.node, |limb| Ok(Limbs::from_slice(&[limb])));
        let [first, second, third] = operands.map(|limbs| limbs.first().copied().unwrap_or(Limb::POISON));
        let opaque = |bits| one(Limb { unknown: u64::MAX, ..Limb::known(bits) });
        match node.opcode {
            Opcode::AtomicRmw => return self.modify(node.rmw_operation(), first, step.ty, node.align(), operands[1]),
            Opcode::CmpXchg => return Ok(self.exchange_if_equal(step.ty, node.align(), operands)?.0),
            Opcode::Memcpy | Opcode::Memmove | Opcode::Memset => {
                let size = self.memory.observe_number(third, "a length of")?;
                self.memory.write(first, size, node.align())?;
                if node.opcode != Opcode::Memset {
                    self.memory.read(second, size, node.source_align())?;
                }
                self.bulk(node.opcode, first, second, size)?;
            }
            Opcode::LifetimeStart => self.memory.set_lifetime(first.bits, true),
            Opcode::LifetimeEnd => self.memory.set_lifetime(first.bits, false),
            Opcode::DynamicAlloca => {
                let size = self.memory.observe_number(first, "allocating a size of")?;
                return one(self.allocate_on_stack(size, node.align())?);
            }
            Opcode::StackGuard => return opaque(STACK_GUARD),
            Opcode::StackSave => return opaque(self.stack.len() as u64 + 1),
            Opcode::StackRestore => {
                let height = (first.bits as usize).wrapping_sub(1);
                if first.unknown == 0 || !(self.frame().dynamic_start..=self.stack.len()).contains(&height) {
                    return undefined("restoring a stack pointer that this frame did not save");
                }
                self.release_stack(height)?;
            }
            Opcode::FrameAddress | Opcode::ReturnAddress => {
                let depth = (self.frames.len() as u64).wrapping_sub(node.immediate().into());
                return opaque((1u64 << 63).wrapping_sub(depth << 8));
            }
            Opcode::VaStart => self.start_variadic(first)?,
            Opcode::Assume if self.memory.observe_number(first, "assuming")? == 0 => {
                return undefined("an assumption is false");
            }
            Opcode::Trap | Opcode::DebugTrap => return Err(Cause::Trap),
            Opcode::LandingPad => return Ok(Limbs::from_slice(&self.exceptions.landed)),
            Opcode::Assume | Opcode::Fence | Opcode::Prefetch | Opcode::ScopeStart => {}
            opcode => unreachable!("{opcode:?} is not in the body of a verified function"),
        }
        Ok(Limbs::new())
    }

    /// Does a `Memcpy`, `Memmove` or `Memset`.
    pub(super) fn bulk(&mut self, opcode: Opcode, destination: Limb, source: Limb, size: u64) -> Outcome<()> {
        match opcode {
            Opcode::Memcpy => self.memory.copy_disjoint(destination, source, size)?,
            Opcode::Memmove => self.memory.copy(destination, source, size)?,
            _ => self.memory.fill(destination, size, source)?,
        }
        self.spend(size / 64)
    }

    pub(super) fn allocate_on_stack(&mut self, size: u64, align: Align) -> Outcome<Limb> {
        let address = self.memory.allocate(size, align, Region::Stack)?;
        self.stack.push(address.bits);
        Ok(address)
    }

    /// Ends the stack objects above `height`.
    pub(super) fn release_stack(&mut self, height: usize) -> Outcome<()> {
        let height = height.min(self.stack.len());
        self.stack.drain(height..).try_for_each(|address| self.memory.free(address, Region::Stack))
    }

    /// An atomic read-modify-write; gives the old value.
    pub(super) fn modify(
        &mut self,
        operation: RmwOperation,
        pointer: Limb,
        ty: Type,
        align: Align,
        operand: &[Limb],
    ) -> Outcome<Limbs> {
        let old = self.memory.load(pointer, ty, align)?;
        let apply = |opcode, left: &[Limb], right: &[Limb]| {
            self.evaluator().evaluate(&bare(opcode), ty, ty, [left, right, &[]])
        };
        let with = |opcode| apply(opcode, &old, operand);
        let new = match operation {
            RmwOperation::Xchg => Limbs::from_slice(operand),
            RmwOperation::Add => with(Opcode::Add)?,
            RmwOperation::Sub => with(Opcode::Sub)?,
            RmwOperation::And => with(Opcode::And)?,
            RmwOperation::Nand => {
                let ones = limb::filled(&self.module.context, ty, Limb::known(u64::MAX));
                apply(Opcode::Xor, &with(Opcode::And)?, &ones)?
            }
            RmwOperation::Or => with(Opcode::Or)?,
            RmwOperation::Xor => with(Opcode::Xor)?,
            RmwOperation::Max => with(Opcode::SMax)?,
            RmwOperation::Min => with(Opcode::SMin)?,
            RmwOperation::UMax => with(Opcode::UMax)?,
            RmwOperation::UMin => with(Opcode::UMin)?,
            RmwOperation::FAdd => with(Opcode::FAdd)?,
            RmwOperation::FSub => with(Opcode::FSub)?,
            RmwOperation::FMax => with(Opcode::MaxNum)?,
            RmwOperation::FMin => with(Opcode::MinNum)?,
        };
        self.memory.store(pointer, ty, align, &new)?;
        Ok(old)
    }

    /// A compare-and-exchange; gives the old value, and whether it was the expected one.
    pub(super) fn exchange_if_equal(
        &mut self,
        ty: Type,
        align: Align,
        [pointer, expected, new]: [&[Limb]; 3],
    ) -> Outcome<(Limbs, bool)> {
        let old = self.memory.load(pointer[0], ty, align)?;
        let compare = Node::icmp(IntPredicate::Eq, crate::Value::NONE, crate::Value::NONE);
        // A legalized exchange of sixteen bytes holds them in a float.
        let bits = if ty.is_float() { Type::int(ty.bits()) } else { ty };
        let equal = self.evaluator().lane(&compare, bits, Type::I1, [&old, expected, &[]])?[0];
        let equal = self.memory.observe(equal, "a `cmpxchg` compares")? == 1;
        self.memory.store(pointer[0], ty, align, if equal { new } else { &old })?;
        Ok((old, equal))
    }
}

/// A node without flags, for evaluating on operands that are given apart.
pub(super) fn bare(opcode: Opcode) -> Node {
    Node::raw(opcode, [0; 3])
}
