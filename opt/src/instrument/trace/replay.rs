//! Walks the IR along a log.
//!
//! After each event, the innermost frame goes on up to the next instruction that needs one. A function may be entered
//! at any time, which covers callbacks and signal handlers. The frames of modules that are not at hand are only counted.

use std::ops::ControlFlow;

use hardie_ir::{Block, Error, Function, Global, Module, Opcode, Value};
use hashbrown::HashMap;
use smallvec::SmallVec;

use super::format::{Event, Log, Thread, damaged};
use super::plan::{After, Outline, Plan, Point};
use crate::instrument::Program;

/// The modules whose part of a log can be followed.
#[derive(Default)]
pub struct Replay<'a>(HashMap<u64, (Program<'a>, Outline)>);

/// A place on the path.
#[derive(Clone, Copy)]
pub struct Visit<'a> {
    /// The module.
    pub module: &'a Module,
    /// The function.
    pub global: Global,
    /// Its body.
    pub function: &'a Function,
    /// How many traced frames the thread has, with this one.
    pub depth: usize,
}

/// One step of a replay. All steps of a thread come together.
#[derive(Clone, Copy)]
pub enum Step<'a> {
    /// The steps of this thread begin. Threads count from 1, in the order of their first events.
    Thread {
        /// Its number.
        number: u32,
        /// Whether it is the child of a `fork`. What that does in its parent's frames cannot be followed.
        is_forked: bool,
    },
    /// A function is called.
    Enter(Visit<'a>),
    /// A function is called that belongs to none of the modules, by one that does or by nobody. It has this depth.
    Foreign(usize),
    /// A block is entered, by an edge, by a call or by an exception.
    Block(Visit<'a>, Block),
    /// An instruction other than a phi runs, with what it has logged: its condition, the value of a switch, the
    /// position of an indirect branch's successor, or its addresses and then its length.
    Instruction(Visit<'a>, Value, &'a [u64]),
    /// Control comes to this landing pad, or out of this call that may return twice.
    Landing(Visit<'a>, Value),
    /// The thread's log ends, with this many frames that have not returned.
    End(usize),
}

impl<'a> Replay<'a> {
    /// Adds `program`, as the pass saw it, if it is one of the [`Log::modules`] in `wanted`. Says whether it is.
    pub fn add(&mut self, program: Program<'a>, wanted: &[u64]) -> bool {
        let outline = Outline::new(&program);
        let is_wanted = wanted.contains(&outline.fingerprint);
        if is_wanted {
            self.0.insert(outline.fingerprint, (program, outline));
        }
        is_wanted
    }

    /// Tells `visitor` each step, until it breaks. It is an error if the log does not fit the IR, but not if it
    /// [ends early](Log::early_end).
    pub fn walk(&self, log: &Log, visitor: &mut dyn FnMut(Step) -> ControlFlow<()>) -> Result<(), Error> {
        for (&number, thread) in &log.threads {
            let mut walk = Walk { frames: Vec::new(), module: None, visitor, has_stopped: false };
            walk.tell(Step::Thread { number, is_forked: thread.is_forked });
            walk.follow(self, thread)?;
            if walk.has_stopped {
                break;
            }
        }
        Ok(())
    }
}

struct Frame<'a> {
    visit: Visit<'a>,
    plan: &'a Plan,
    has_addresses: bool,
    /// The point that needs the next event.
    position: usize,
    /// What that has logged so far.
    operands: SmallVec<[u64; 3]>,
}

impl<'a> Frame<'a> {
    fn point(&self) -> &'a Point {
        &self.plan.points[self.position]
    }

    fn lacks_operands(&self) -> bool {
        self.operands.len() < self.point().logged(self.has_addresses).len()
    }
}

struct Walk<'a, 'v> {
    /// `None` stands for a frame of another module.
    frames: Vec<Option<Frame<'a>>>,
    /// The module of the functions that are entered, if it is at hand, and whether it logs addresses.
    module: Option<(&'a (Program<'a>, Outline), bool)>,
    visitor: &'v mut dyn FnMut(Step) -> ControlFlow<()>,
    has_stopped: bool,
}

fn mismatch() -> Error {
    damaged("an event does not fit the IR. Switching stacks, as `swapcontext` does, has the same effect")
}

impl<'a> Walk<'a, '_> {
    fn tell(&mut self, step: Step) {
        self.has_stopped = self.has_stopped || (self.visitor)(step).is_break();
    }

    fn follow(&mut self, replay: &'a Replay<'a>, thread: &Thread) -> Result<(), Error> {
        for event in thread.events() {
            match event? {
                _ if self.has_stopped => return Ok(()),
                Event::Module { fingerprint, has_addresses } => {
                    self.module = replay.0.get(&fingerprint).map(|module| (module, has_addresses));
                }
                Event::Enter { function } => self.enter(function)?,
                event => {
                    if let Event::Back { abandoned } | Event::Land { abandoned, .. } = event {
                        self.frames
                            .truncate(self.frames.len().saturating_sub(abandoned.try_into().unwrap_or(usize::MAX)));
                    }
                    match self.frames.pop() {
                        Some(Some(frame)) => self.resume(frame, event)?,
                        Some(None) if !matches!(event, Event::Leave) => self.frames.push(None),
                        None if !thread.is_forked => return Err(mismatch()),
                        _ => {}
                    }
                }
            }
        }
        self.tell(Step::End(self.frames.len()));
        Ok(())
    }

    fn enter(&mut self, number: u64) -> Result<(), Error> {
        let depth = self.frames.len() + 1;
        let Some(((program, outline), has_addresses)) = self.module else {
            if !matches!(self.frames.last(), Some(None)) {
                self.tell(Step::Foreign(depth));
            }
            self.frames.push(None);
            return Ok(());
        };
        let global = *outline.functions.get(number as usize).ok_or_else(mismatch)?;
        let (function, (_, plan)) = program.body(global).zip(outline.plans[global].as_ref()).expect("it is traced");
        let visit = Visit { module: program.module, global, function, depth };
        self.tell(Step::Enter(visit));
        self.tell(Step::Block(visit, Block::ENTRY));
        self.advance(Frame { visit, plan, has_addresses, position: 0, operands: SmallVec::new() });
        Ok(())
    }

    /// Gives `event` to the innermost frame, which has been taken off the stack.
    fn resume(&mut self, mut frame: Frame<'a>, event: Event) -> Result<(), Error> {
        let (function, point) = (frame.visit.function, frame.point());
        match event {
            Event::Operand(operand) if frame.lacks_operands() => {
                frame.operands.push(operand);
                let is_position = matches!(function.opcode(point.instruction), Opcode::Branch | Opcode::IndirectBranch);
                if is_position && operand >= function.successors(function.block_of(point.instruction)).len() as u64 {
                    return Err(mismatch());
                }
            }
            Event::Leave if point.after == After::Leave && !frame.lacks_operands() => return Ok(()),
            Event::Back { .. } if point.after == After::Back && !frame.lacks_operands() => self.step(&mut frame),
            Event::Land { landing, .. } => {
                frame.position = *frame.plan.landings.get(landing as usize).ok_or_else(mismatch)?;
                let instruction = frame.point().instruction;
                if function.opcode(instruction) == Opcode::LandingPad {
                    self.tell(Step::Block(frame.visit, function.block_of(instruction)));
                }
                self.tell(Step::Landing(frame.visit, instruction));
                self.step(&mut frame);
            }
            _ => return Err(mismatch()),
        }
        self.advance(frame);
        Ok(())
    }

    /// Runs `frame` until it needs an event, and puts it on the stack.
    fn advance(&mut self, mut frame: Frame<'a>) {
        // A cycle that logs nothing never ends, so going round it once says all.
        for _ in 0..=frame.plan.points.len() {
            if frame.lacks_operands() {
                break;
            }
            let point = frame.point();
            self.tell(Step::Instruction(frame.visit, point.instruction, &frame.operands));
            let opcode = frame.visit.function.opcode(point.instruction);
            if point.after != After::Nothing || matches!(opcode, Opcode::Resume | Opcode::Unreachable | Opcode::Trap) {
                break;
            }
            self.step(&mut frame);
        }
        self.frames.push(Some(frame));
    }

    /// Moves `frame` past an instruction that has all its events.
    fn step(&mut self, frame: &mut Frame) {
        let (function, instruction) = (frame.visit.function, frame.point().instruction);
        let choice = std::mem::take(&mut frame.operands).first().copied().unwrap_or(0);
        let successor = match function.opcode(instruction) {
            Opcode::Jump | Opcode::Invoke => 0,
            Opcode::Branch => usize::from(choice == 0),
            Opcode::IndirectBranch => choice as usize,
            Opcode::Switch => {
                let cases = function.cases(instruction);
                cases
                    .binary_search_by_key(&choice, |case| case.value)
                    .map_or(0, |found| cases[found].successor as usize)
            }
            _ => return frame.position += 1,
        };
        let block = function.successors(function.block_of(instruction))[successor].block;
        frame.position = frame.plan.starts[block];
        self.tell(Step::Block(frame.visit, block));
    }
}
