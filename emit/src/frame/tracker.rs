//! Turns `Cfi` pseudo-instructions into DWARF's, whatever the order of the blocks.
//!
//! Those pseudo-instructions speak along the control flow: the frame at the start of a block is the one at the end of its
//! predecessors, which must agree. DWARF speaks along the addresses, so each block starts with the difference from what
//! the block before it left. A prologue or an epilogue may thus be in any block.

use gimli::write::CallFrameInstruction;
use hardie_ir::{Id, IdVec};
use hardie_mir::{Block, Class, Function, Inst, Op, Reg};

use super::dwarf_register;

/// Where the caller's frame and registers are.
#[derive(Clone, Copy, PartialEq)]
struct Rules {
    /// The canonical frame address is this register plus this offset.
    frame: (Reg, i32),
    /// The offset from that address at which each general register is saved, or 0.
    saved: [i16; 16],
}

impl Default for Rules {
    fn default() -> Self {
        Rules { frame: (Reg::RSP, 8), saved: [0; 16] }
    }
}

impl Rules {
    /// Runs `inst`, and gives what it has changed.
    #[inline]
    fn apply(&mut self, inst: &Inst) -> Option<CallFrameInstruction> {
        match inst.op {
            Op::CfiFrame => self.set_frame((inst.regs[0], inst.immediate as i32)),
            Op::CfiSaved => self.set_saved(inst.regs[0], inst.immediate as i16),
            Op::CfiRestored => self.set_saved(inst.regs[0], 0),
            _ => None,
        }
    }

    fn set_frame(&mut self, frame: (Reg, i32)) -> Option<CallFrameInstruction> {
        match std::mem::replace(&mut self.frame, frame) {
            old if old == frame => None,
            (register, _) if register == frame.0 => Some(CallFrameInstruction::CfaOffset(frame.1)),
            _ => Some(CallFrameInstruction::Cfa(dwarf_register(frame.0), frame.1)),
        }
    }

    fn set_saved(&mut self, register: Reg, offset: i16) -> Option<CallFrameInstruction> {
        debug_assert_eq!(register.class(), Class::Int);
        match std::mem::replace(&mut self.saved[usize::from(register.number())], offset) {
            old if old == offset => None,
            _ if offset == 0 => Some(CallFrameInstruction::Restore(dwarf_register(register))),
            _ => Some(CallFrameInstruction::Offset(dwarf_register(register), offset.into())),
        }
    }
}

const UNREACHED: u32 = u32::MAX;

/// Follows one function's code in the order of its addresses.
#[derive(Default)]
pub struct Tracker {
    /// Where the rules at the start of each block are in `rules`.
    starts: IdVec<Block, u32>,
    rules: Vec<Rules>,
    pending: Vec<Block>,
    current: Rules,
}

impl Tracker {
    /// Finds the frame at the start of each block of `function`.
    pub fn start(&mut self, function: &Function) {
        self.current = Rules::default();
        self.rules.clear();
        self.rules.push(self.current);
        self.starts.reset(function.blocks.len(), UNREACHED);
        self.starts[Block::new(0)] = 0;
        self.pending.push(Block::new(0));
        while let Some(block) = self.pending.pop() {
            if function.successors(block).is_empty() {
                continue;
            }
            let (mut end, mut rules) = (self.starts[block], self.rules[self.starts[block] as usize]);
            if function.insts_of(block).iter().filter_map(|inst| rules.apply(inst)).count() > 0 {
                end = self.rules.len() as u32;
                self.rules.push(rules);
            }
            for &next in function.successors(block) {
                if self.starts[next] == UNREACHED {
                    self.starts[next] = end;
                    self.pending.push(next);
                }
                debug_assert!(self.rules[self.starts[next] as usize] == rules, "two frames meet in {next:?}");
            }
        }
    }

    /// Shows `change` what must be said where `block` starts.
    #[inline]
    pub fn enter(&mut self, block: Block, change: impl FnMut(CallFrameInstruction)) {
        if let Some(&wanted) = self.rules.get(self.starts[block] as usize).filter(|&&rules| rules != self.current) {
            let frame = self.current.set_frame(wanted.frame);
            let saved = (0..).zip(wanted.saved).filter_map(|(number, at)| self.current.set_saved(Reg::gpr(number), at));
            frame.into_iter().chain(saved).for_each(change);
        }
    }

    /// What `inst` changes, once it has run.
    #[inline]
    pub fn after(&mut self, inst: &Inst) -> Option<CallFrameInstruction> {
        self.current.apply(inst)
    }
}
