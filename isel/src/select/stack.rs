//! The frame: slots, dynamic allocation, frame queries, and values that must survive `setjmp`.

use hardie_ir::{Align, Attributes, Block, Dominators, Flags, IdVec, Opcode, ParamFlags, Type, Value};
use hardie_mir::{Address, Base, Class, Inst, Op, Reg, Slot, Width};

use super::Lowering;
use crate::abi::parts;
use crate::convention;
use crate::{pressure, sharing};

pub(super) const STACK_ALIGN: Align = Align::of(16);
/// Frame offsets and folded displacements must add up to less than 2 GiB.
const MOST_FRAME_BYTES: u64 = 1 << 30;

/// Where glibc and musl keep the guard of stack protectors, in the thread's block.
const GUARD_OFFSET: i32 = 0x28;

/// A function of this many instructions trades a few copies for linear time in the allocator.
const HUGE: usize = 24_000;

/// What selection knows of the frame.
#[derive(Default)]
pub(super) struct Stack {
    /// Whether the function calls something like `setjmp`.
    pub returns_twice: bool,
    /// Whether some values live in memory.
    pub has_homes: bool,
    /// Whether it has more than [`HUGE`] instructions.
    pub is_huge: bool,
    /// Whether a callee could be given an address in the frame.
    pub is_addressable: bool,
    /// Where `va_start` finds the argument registers.
    pub register_save_area: Option<Slot>,
    scratch: Option<Slot>,
    bytes: u64,
}

impl Lowering<'_> {
    /// Gives each used slot its place, and finds what changes the whole frame.
    pub(super) fn survey(&mut self, order: &[Block]) {
        let function = self.function;
        self.stack.is_addressable =
            self.signature.params.iter().any(|param| param.flags.contains(ParamFlags::BY_VALUE));
        let exposing = [Opcode::DynamicAlloca, Opcode::StackRestore, Opcode::VaStart, Opcode::FrameAddress];
        self.stack.is_addressable |= function.values_with(exposing).next().is_some();
        let returns_twice =
            |&call: &Value| self.module.call_attributes(self.function, call).contains(Attributes::RETURNS_TWICE);
        let calls = function.values_with([Opcode::Call, Opcode::Invoke]);
        let twice: Vec<Block> = calls.filter(returns_twice).map(|call| function.block_of(call)).collect();
        if !twice.is_empty() {
            self.give_homes(&twice);
        }
        pressure::longest_lived(function, order).into_iter().for_each(|value| self.give_home(value));
        self.stack.is_huge = order.iter().map(|&block| function.stored_body(block).len() + 1).sum::<usize>() > HUGE;
        self.place_slots();
        self.order_guarded_slots();
    }

    fn place_slots(&mut self) {
        let function = self.function;
        // After a second return, a slot is alive again with no marker to say so.
        if let Some(loops) = self.dag.loops.filter(|_| !self.stack.returns_twice && function.slots().nth(1).is_some()) {
            for group in sharing::groups(self.arena, function, loops.order(), |slot| !self.is_over_aligned(slot)) {
                let align = group.iter().map(|&slot| function.stored(slot).align()).max().unwrap_or_default();
                let shared = self.new_slot(function.stored(group[0]).bits(), align);
                group.into_iter().for_each(|slot| self.slots[slot] = shared);
            }
        }
        for slot in function.slots().filter(|&slot| function.use_count(slot) > 0) {
            self.stack.is_addressable = true;
            if self.slots[slot] == Slot::NONE {
                let node = function.stored(slot);
                // Room to round the address up, and for its home.
                let padding = if self.is_over_aligned(slot) { node.align().bytes() } else { 0 };
                self.slots[slot] = self.new_slot(node.bits().saturating_add(padding), node.align().min(STACK_ALIGN));
            }
        }
    }

    /// An array that is overrun meets only other arrays, the larger of which are the likelier culprits, and the guard.
    fn order_guarded_slots(&mut self) {
        if !self.is(Attributes::PROTECT_BUFFERS) {
            return;
        }
        let function = self.function;
        let having = |flag| {
            function.slots().filter(move |&slot| function.use_count(slot) > 0 && function.flags(slot).contains(flag))
        };
        let Some(guard) = having(Flags::GUARD).next() else { return };
        let mut slots: Vec<Slot> = having(Flags::ARRAY).map(|slot| self.slots[slot]).collect();
        slots.sort_unstable_by_key(|&slot| (std::cmp::Reverse(self.out.frame.slots[slot].0), slot));
        slots.dedup();
        slots.insert(0, self.slots[guard]);
        self.out.frame.guarded = slots;
    }

    pub(super) fn load_guard(&mut self) -> Reg {
        self.load(
            Type::PTR,
            Address::at(Base::ThreadSegment, self.module.hardening.guard_offset.unwrap_or(GUARD_OFFSET)),
        )
    }

    /// Lowers the stack pointer until the arguments of a call are aligned. It need not go back: once is enough.
    pub(super) fn align_outgoing(&mut self, align: Align) {
        let top = self.op(Op::Mov, Width::Quad, &[Reg::RSP.into()]);
        let top =
            self.op(Op::AndImm, Width::Quad, &[top.into(), (-(align.bytes().min(MOST_FRAME_BYTES) as i64)).into()]);
        if self.is(Attributes::PROBE_STACK) {
            self.op(Op::ProbeDown, Width::Quad, &[top.into()]);
        }
        self.set_stack_pointer(top);
    }

    /// Keeps in a slot of its own each value that may be live where a call returns twice: the allocator would reuse its
    /// spill slot once the first return has passed the last use. Such a value's block dominates that of the call.
    fn give_homes(&mut self, blocks: &[Block]) {
        let function = self.function;
        (self.stack.returns_twice, self.stack.has_homes) = (true, true);
        let dominators = Dominators::new(function);
        let mut seen = IdVec::filled(function.block_count(), false);
        let mut values: Vec<Value> = function.params().to_vec();
        for &start in blocks {
            let ancestors = std::iter::successors(Some(start), |&block| dominators.parent(block));
            for block in ancestors.take_while(|&block| !std::mem::replace(&mut seen[block], true)) {
                values.extend(function.instructions(block));
            }
        }
        let result = self.struct_return();
        for value in values.into_iter().filter(|&value| function.use_count(value) > 0 || Some(value) == result) {
            self.give_home(value);
        }
    }

    /// Makes `value` live in memory: it is stored where it is defined, and loaded at each use.
    fn give_home(&mut self, value: Value) {
        if self.slots[value] == Slot::NONE {
            let count = parts(&self.module.context, self.function.ty(value)).len() as u64;
            self.slots[value] = self.new_slot(count * u64::from(self.home_bytes(value)), STACK_ALIGN);
            self.stack.has_homes = true;
        }
    }

    pub(super) fn new_slot(&mut self, bytes: u64, align: Align) -> Slot {
        // Distinct objects need distinct addresses.
        let bytes = bytes.clamp(1, MOST_FRAME_BYTES);
        self.stack.bytes += align.round_up(bytes);
        self.out.frame.slots.add((bytes as u32, align))
    }

    /// Makes room for the stack arguments of a call.
    pub(super) fn reserve_outgoing(&mut self, bytes: u64) {
        self.out.frame.outgoing_bytes = self.out.frame.outgoing_bytes.max(bytes.min(MOST_FRAME_BYTES) as u32);
    }

    /// Sixteen bytes to use within one IR instruction.
    pub(super) fn scratch(&mut self) -> Address {
        let slot = self.stack.scratch.unwrap_or_else(|| self.new_slot(16, STACK_ALIGN));
        self.stack.scratch = Some(slot);
        Address::at(Base::Slot(slot), 0)
    }

    /// A slot that needs more than the stack's alignment is padded, and its address rounded up on entry.
    pub(super) fn is_over_aligned(&self, slot: Value) -> bool {
        self.function.stored(slot).align() > STACK_ALIGN
    }

    /// The base that `value` is, if it is a slot at a fixed place in the frame.
    #[inline]
    pub(super) fn slot_base(&self, value: Value) -> Option<Base> {
        (self.function.opcode(value) == Opcode::Slot && !self.is_over_aligned(value))
            .then(|| Base::Slot(self.slots[value]))
    }

    /// Computes the addresses of the over-aligned slots.
    pub(super) fn align_slots(&mut self) {
        let function = self.function;
        for slot in function.slots() {
            if self.is_wanted(slot) {
                let address = self.align_up(Base::Slot(self.slots[slot]), function.stored(slot).align());
                self.define(slot, 0, address);
            }
        }
    }

    /// The first address from `start`, which has the stack's alignment, that has `align`.
    fn align_up(&mut self, start: Base, align: Align) -> Reg {
        if align.bytes() >= MOST_FRAME_BYTES {
            self.refuse("a stack alignment of 1 GiB or more");
        }
        let padding = align.bytes().saturating_sub(STACK_ALIGN.bytes());
        let padded = self.lea(Address::at(start, padding as i32));
        if padding == 0 {
            padded
        } else {
            self.op(Op::AndImm, Width::Quad, &[padded.into(), (-(align.bytes() as i64)).into()])
        }
    }

    pub(super) fn select_stack(&mut self, value: Value) -> Reg {
        let node = self.function.node(value);
        match (node.opcode, node.operands()) {
            (Opcode::DynamicAlloca, &[bytes]) => {
                let top = self.op(Op::Mov, Width::Quad, &[Reg::RSP.into()]);
                let mut top = self.op(Op::Sub, Width::Quad, &[top.into(), bytes.into()]);
                if node.align() > STACK_ALIGN {
                    let padding = node.align().bytes() - STACK_ALIGN.bytes();
                    top = self.lea(Address::at(Base::Reg(top), (padding as i32).wrapping_neg()));
                }
                let top = self.op(Op::AndImm, Width::Quad, &[top.into(), (-(STACK_ALIGN.bytes() as i64)).into()]);
                if self.is(Attributes::PROBE_STACK) {
                    self.op(Op::ProbeDown, Width::Quad, &[top.into()]);
                }
                self.set_stack_pointer(top);
                self.align_up(Base::AboveOutgoing, node.align())
            }
            (Opcode::StackRestore, &[saved]) => {
                let saved = self.reg(saved);
                self.set_stack_pointer(saved);
                Reg::NONE
            }
            (Opcode::StackSave, _) => self.op(Op::Mov, Width::Quad, &[Reg::RSP.into()]),
            (Opcode::FrameAddress, _) => self.frame_address(node.immediate()),
            _ if node.immediate() == 0 => self.load(Type::PTR, Address::at(Base::Incoming, -8)),
            _ => {
                let frame = self.frame_address(node.immediate());
                self.load(Type::PTR, Address::at(Base::Reg(frame), 8))
            }
        }
    }

    fn set_stack_pointer(&mut self, to: Reg) {
        debug_assert_eq!(to.class(), Class::Int);
        self.out.frame.dynamic = true;
        self.emit(Inst::new(Op::Mov, Width::Quad, &[Reg::RSP, to]));
    }

    fn frame_address(&mut self, level: u32) -> Reg {
        const MOST_LEVELS: u32 = 1 << 12;
        if level > MOST_LEVELS {
            self.refuse("a frame more than 4096 calls up");
        }
        self.out.frame.frame_pointer = true;
        let own = self.op(Op::Mov, Width::Quad, &[Reg::RBP.into()]);
        (0..level.min(MOST_LEVELS)).fold(own, |frame, _| self.load(Type::PTR, Address::at(Base::Reg(frame), 0)))
    }

    pub(super) fn finish_frame(&mut self) {
        let attributes = self.signature.attributes;
        let frame = &mut self.out.frame;
        frame.preserved = convention::preserved(&self.module.context, self.signature);
        frame.probe = attributes.contains(Attributes::PROBE_STACK);
        frame.realign = attributes.contains(Attributes::REALIGN_STACK);
        frame.red_zone = !attributes.contains(Attributes::NO_RED_ZONE);
        frame.frame_pointer |= frame.dynamic
            || frame.realign
            || attributes.contains(Attributes::FRAME_POINTER)
            || (frame.calls && attributes.contains(Attributes::FRAME_POINTER_NON_LEAF));
        let is_taken = |base: Reg| {
            self.out.bindings.iter().any(|bound| bound.physical == base)
                || self.out.sites.iter().any(|site| site.clobbers.contains(base))
        };
        if frame.base_pointer().is_some_and(is_taken) {
            self.refuse("a use of `r15` in a function with both `stackrealign` and a dynamic `alloca`");
        } else if self.stack.bytes + u64::from(frame.outgoing_bytes) >= MOST_FRAME_BYTES {
            self.refuse("a stack frame of 1 GiB or more");
        }
    }
}
