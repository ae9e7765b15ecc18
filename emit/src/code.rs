//! One function as bytes: its instructions, jump tables, exception table and unwind entry.

mod inline;

use gimli::write::CallFrameInstruction;
use hardie_ir::{Error, Global, IdVec};
use hardie_mir::{Base, Block, Inst, JumpTable, Op, Reference, Reg, Width};

use crate::assembler::Program;
use crate::debug::{self, Description, Event};
use crate::encode::{Encoded, Form, ROOM, TRAP, nop};
use crate::exceptions::{self, CallSite};
use crate::layout::{Layout, Step};
use crate::plan::Needs;
use crate::relax::{Position, Relaxation};
use crate::relocation::{Kind, Part, Relocation, Target};
use crate::{Job, frame};

const END_BRANCH: &[u8] = b"\xf3\x0f\x1e\xfa";
const NO_TRACK: u8 = 0x3e;

/// The machine code of one function, with its tables, ready to be placed.
#[derive(Clone, Debug)]
pub struct Code {
    /// All parts, in order.
    bytes: Box<[u8]>,
    relocations: Box<[Relocation]>,
    /// Where each part starts in `bytes` and in `relocations`, and where the last ends.
    bounds: [(u32, u32); 5],
    pub(crate) labels: Box<[(Global, u32)]>,
    pub(crate) needs: Needs,
    pub(crate) description: Option<Box<Description>>,
    /// Its inline assembly, until that is linked.
    pub(crate) assembly: Option<Box<Result<Program, Error>>>,
}

impl Code {
    /// Its instructions. The fields that refer to other code and to data are zero.
    pub fn instructions(&self) -> &[u8] {
        self.part(Part::Instructions).0
    }

    pub(crate) fn relocation_count(&self) -> usize {
        self.relocations.len()
    }

    #[inline]
    pub(crate) fn part(&self, part: Part) -> (&[u8], &[Relocation]) {
        let (start, end) = (self.bounds[part as usize], self.bounds[part as usize + 1]);
        (&self.bytes[start.0 as usize..end.0 as usize], &self.relocations[start.1 as usize..end.1 as usize])
    }
}

/// The memory in which functions are encoded.
#[derive(Default)]
pub struct Encoder {
    /// The instructions without the jumps between blocks, in the first `length` bytes.
    fixed: Vec<u8>,
    length: usize,
    relaxation: Relaxation,
    /// Where the last `Mark` is in `fixed`.
    mark: usize,
    table_offsets: IdVec<JumpTable, u32>,
    fields: Vec<(Position, Kind, Target, i64)>,
    labels: Vec<(Global, Position)>,
    calls: Vec<CallSite<Position>>,
    inline: Option<Box<inline::Inline>>,
    tracker: frame::Tracker,
    /// Kept only for debug information.
    events: Vec<(Position, Event)>,
    frame_changes: Vec<(Position, CallFrameInstruction)>,
    bytes: Vec<u8>,
    relocations: Vec<Relocation>,
}

impl Encoder {
    pub fn encode_function(&mut self, job: Job, layout: &Layout) -> Code {
        self.reset(job);
        let is_described = job.has_debug_info();
        for &step in layout.steps() {
            match step {
                Step::Block(block) if is_described => self.events.push((self.here(), Event::Block(block))),
                Step::Shared if is_described => self.events.push((self.here(), Event::Shared)),
                Step::Jump(..) if is_described => self.events.push((self.here(), Event::Jump)),
                _ => {}
            }
            match step {
                Step::Run(span) if is_described => span.range().for_each(|index| self.add_described(job, index, None)),
                Step::Invoke { inst, pad, handler } if is_described => {
                    self.add_described(job, inst as usize, Some((pad, handler)))
                }
                Step::Shared => {}
                Step::Align => self.relaxation.add_padding(self.length),
                Step::Block(block) => {
                    self.relaxation.start_block(self.length, block);
                    let here = self.here();
                    self.tracker.enter(block, |change| self.frame_changes.push((here, change)));
                }
                Step::Label(label) => self.labels.push((label, self.here())),
                Step::Run(span) => {
                    for inst in &job.function.insts[span.range()] {
                        match Form::of(inst) {
                            Some(form) => self.encode_in_line(form, inst),
                            None => self.expand(job, inst),
                        }
                    }
                }
                Step::Invoke { inst, pad, handler } => {
                    self.call(job, &job.function.insts[inst as usize], Some((pad, handler)));
                }
                Step::Jump(condition, target) => self.relaxation.add_jump(self.length, condition, target),
                Step::EndBranch => self.put(END_BRANCH),
                Step::Nop => self.put(nop(1)),
                Step::Trap => self.put(&[TRAP]),
            }
        }
        self.relaxation.settle();
        self.finish(job, layout)
    }

    /// Adds the instruction at `index`, and notes its points.
    fn add_described(&mut self, job: Job, index: usize, landing: Option<(Block, u32)>) {
        let inst = &job.function.insts[index];
        self.events.extend(
            debug::has_point(inst).then_some((self.relaxation.position(self.length), Event::Inst(index as u32))),
        );
        match Form::of(inst) {
            _ if landing.is_some() => self.call(job, inst, landing),
            Some(form) => self.encode(form, inst),
            None => self.expand(job, inst),
        }
        if debug::is_call(inst) {
            let after = if job.is_jumped_back_to(inst) { END_BRANCH.len() } else { 0 };
            self.events.push((self.relaxation.position(self.length - after - 1), Event::Callee));
        }
    }

    fn reset(&mut self, job: Job) {
        self.length = 0;
        self.relaxation.reset(job.function.blocks.len());
        self.fields.clear();
        self.labels.clear();
        self.calls.clear();
        self.events.clear();
        self.tracker.start(job.function);
        self.frame_changes.clear();
        self.bytes.clear();
        self.relocations.clear();
        self.table_offsets.clear();
        let mut offset = 0;
        for table in job.function.jump_tables.iter() {
            self.table_offsets.push(offset);
            offset += (4 * table.targets.len() + table.selectors.len()) as u32;
        }
    }

    #[inline]
    fn here(&self) -> Position {
        self.relaxation.position(self.length)
    }

    #[inline]
    fn room(&mut self) -> &mut [u8; ROOM] {
        let room = self.length..self.length + ROOM;
        if self.fixed.len() < room.end {
            self.grow();
        }
        self.fixed[room].first_chunk_mut().expect("the range is as long as the chunk")
    }

    #[cold]
    fn grow(&mut self) {
        self.fixed.resize(2 * (self.length + ROOM), 0);
    }

    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        self.room()[..bytes.len()].copy_from_slice(bytes);
        self.length += bytes.len();
    }

    /// Writes `opcode`, and a field for the distance from the instruction's end.
    #[inline]
    fn put_relative(&mut self, opcode: &[u8], kind: Kind, global: Global, offset: i32) {
        self.put(opcode);
        self.fields.push((self.here(), kind, Target::Global(global), i64::from(offset) - 4));
        self.put(&[0; 4]);
    }

    #[inline(never)]
    fn encode(&mut self, form: &Form, inst: &Inst) {
        self.encode_in_line(form, inst);
    }

    /// For the loop over instructions, where a call would add a tenth to the cost.
    #[inline(always)]
    fn encode_in_line(&mut self, form: &Form, inst: &Inst) {
        let Encoded { length, symbol_field } = form.encode(inst, self.room());
        if let Some(field) = symbol_field {
            self.add_address_field(inst, field, length);
        }
        self.length += length;
    }

    /// Notes the field of the address of `inst`, which starts at `field` of its `length` bytes.
    #[inline(never)]
    fn add_address_field(&mut self, inst: &Inst, field: usize, length: usize) {
        let mut addend = i64::from(inst.address.displacement);
        let (kind, target) = match inst.address.base {
            Base::Global(global, reference) => (reference_kind(inst, reference), Target::Global(global)),
            Base::Constant(constant) => (Kind::Relative(4), Target::Literal(constant.0)),
            Base::JumpTable(table) => {
                addend += i64::from(self.table_offsets[table]);
                (Kind::Relative(4), Target::Part(Part::JumpTables))
            }
            base => unreachable!("{base:?} is not a symbol"),
        };
        if !matches!(kind, Kind::ThreadOffset | Kind::ModuleOffset) {
            addend -= (length - field) as i64;
        }
        self.fields.push((self.relaxation.position(self.length + field), kind, target, addend));
    }

    fn expand(&mut self, job: Job, inst: &Inst) {
        match inst.op {
            Op::Call => return self.call(job, inst, None),
            op if let Some(idiom) = op.idiom() => {
                let idiom = Inst::new(idiom, inst.width, &[inst.regs[0]; 3]);
                self.encode(Form::of(&idiom).expect("an idiom has an encoding"), &idiom);
            }
            Op::TlsAddress | Op::TlsModule => self.find_thread_local(job, inst),
            Op::CompareExchange16 => self.put(b"\xf0\x48\x0f\xc7\x0f"),
            Op::Assembly => self.add_statement(job, inst),
            Op::SetJump => {
                let (first_return, second_return) =
                    (b"\x48\x8d\x05\x08\0\0\0\x48\x89\x47\x08\x31\xc0\xeb\x09", b"\xb8\x01\0\0\0");
                [first_return, END_BRANCH, second_return].into_iter().for_each(|bytes| self.put(bytes));
            }
            Op::LongJump => self.put(b"\x48\x8b\x2f\x48\x8b\x67\x10\xff\x67\x08"),
            Op::Mark => self.mark = self.length,
            Op::BranchToMark => self.branch_to_mark(inst),
            Op::TailCall | Op::JumpIndirect => self.transfer(job, inst, 0xe9, &Form::INDIRECT_JUMP),
            Op::Return => self.put(&[0xc3]),
            Op::CfiFrame | Op::CfiSaved | Op::CfiRestored => {}
            _ => unreachable!("{inst:?} has no encoding"),
        }
        if let Some(change) = self.tracker.after(inst) {
            self.frame_changes.push((self.here(), change));
        }
    }

    fn call(&mut self, job: Job, inst: &Inst, landing: Option<(Block, u32)>) {
        let start = self.here();
        self.transfer(job, inst, 0xe8, &Form::INDIRECT_CALL);
        if !job.function.handlers.is_empty() {
            let end = self.here();
            exceptions::add_call(&mut self.calls, CallSite { start, end, landing });
        }
        if job.is_jumped_back_to(inst) {
            self.put(END_BRANCH);
        }
    }

    fn transfer(&mut self, job: Job, inst: &Inst, direct: u8, indirect: &Form) {
        if job.is_untracked(inst) {
            self.put(&[NO_TRACK]);
        }
        match (inst.regs[0], inst.address.base) {
            (Reg::NONE, Base::Global(callee, Reference::Direct)) => {
                self.put_relative(&[direct], Kind::Call, callee, inst.address.displacement);
            }
            (Reg::NONE, base) => unreachable!("{base:?} cannot be called directly"),
            _ => self.encode(indirect, inst),
        }
    }

    /// Linkers rewrite these sequences in place, so they must be the psABI's to the byte, useless prefixes included.
    fn find_thread_local(&mut self, job: Job, inst: &Inst) {
        let Base::Global(variable, _) = inst.address.base else { unreachable!("a thread-local is a global") };
        let is_general = inst.op == Op::TlsAddress;
        if is_general {
            self.put_relative(b"\x66\x48\x8d\x3d", Kind::GeneralDynamic, variable, 0);
        } else {
            self.put_relative(b"\x48\x8d\x3d", Kind::LocalDynamic, variable, 0);
        }
        let (call, kind): (&[u8], _) = match (is_general, job.module.runtime_calls_use_got) {
            (true, false) => (b"\x66\x66\x48\xe8", Kind::Call),
            (true, true) => (b"\x66\x48\xff\x15", Kind::GotRelaxable),
            (false, false) => (b"\xe8", Kind::Call),
            (false, true) => (b"\xff\x15", Kind::GotRelaxable),
        };
        self.put_relative(call, kind, job.options.tls_get_addr, 0);
    }

    fn branch_to_mark(&mut self, inst: &Inst) {
        let back = -((self.length - self.mark) as i32);
        if let Ok(distance) = i8::try_from(back - 2) {
            self.put(&[0x70 + inst.condition as u8, distance as u8]);
        } else {
            self.put(&[0x0f, 0x80 + inst.condition as u8]);
            self.put(&(back - 6).to_le_bytes());
        }
    }

    fn finish(&mut self, job: Job, layout: &Layout) -> Code {
        let mut needs = Needs::new(job, layout);
        let mut bounds = [(0, 0); 5];
        self.write_instructions();
        let assembly = self.inline.take().map(|inline| Box::new(self.finish_statements(*inline, &mut needs.align)));
        bounds[Part::JumpTables as usize] = self.bound();
        self.write_jump_tables(job, layout);
        bounds[Part::Exceptions as usize] = self.bound();
        if needs.personality.is_some() {
            self.write_exceptions(job);
        }
        bounds[Part::Frame as usize] = self.bound();
        if frame::is_needed(job) {
            self.write_frame(needs.personality);
        }
        bounds[Part::Frame as usize + 1] = self.bound();
        let labels = self.labels.iter().map(|&(label, position)| (label, self.relaxation.offset(position))).collect();
        let events = self.events.iter().map(|&(position, event)| (self.relaxation.offset(position), event));
        let description = debug::describe(job, events, bounds[Part::JumpTables as usize].0);
        Code {
            description,
            bytes: self.bytes[..].into(),
            relocations: self.relocations[..].into(),
            bounds,
            labels,
            needs,
            assembly,
        }
    }

    fn bound(&self) -> (u32, u32) {
        (self.bytes.len() as u32, self.relocations.len() as u32)
    }

    fn write_instructions(&mut self) {
        self.relaxation.write(&self.fixed[..self.length], &mut self.bytes);
        self.relocations.extend(self.fields.iter().map(|&(position, kind, target, addend)| Relocation {
            offset: self.relaxation.offset(position),
            kind,
            target,
            addend,
        }));
    }

    fn write_jump_tables(&mut self, job: Job, layout: &Layout) {
        let start = self.bytes.len();
        for table in job.function.jump_tables.iter() {
            for (index, &block) in table.targets.iter().enumerate() {
                let offset = (self.bytes.len() - start) as u32;
                self.relocations.extend(layout.destination(block).map(|block| Relocation {
                    offset,
                    kind: Kind::Relative(4),
                    target: Target::Part(Part::Instructions),
                    addend: i64::from(self.relaxation.block_offset(block)) + 4 * index as i64,
                }));
                self.bytes.extend_from_slice(&[0; 4]);
            }
            self.bytes.extend_from_slice(&table.selectors);
        }
    }

    fn write_exceptions(&mut self, job: Job) {
        let relaxation = &self.relaxation;
        let sites = self.calls.iter().map(|site| CallSite {
            start: relaxation.offset(site.start),
            end: relaxation.offset(site.end),
            landing: site.landing,
        });
        let block_offset = |block| relaxation.block_offset(block);
        exceptions::write(job.function, sites, block_offset, &mut self.bytes, &mut self.relocations);
    }

    fn write_frame(&mut self, personality: Option<Global>) {
        let length = self.relaxation.offset(self.here());
        let changes = self.frame_changes.drain(..).map(|(position, change)| (self.relaxation.offset(position), change));
        let entries = frame::Entries::new(personality, length, changes);
        let (bytes, relocations) = entries.function();
        self.bytes.extend_from_slice(bytes);
        self.relocations.extend(relocations);
    }
}

fn reference_kind(inst: &Inst, reference: Reference) -> Kind {
    match reference {
        Reference::Direct => Kind::Relative(4),
        Reference::GotThreadOffset => Kind::GotThreadOffset,
        Reference::ThreadOffset | Reference::InThread => Kind::ThreadOffset,
        Reference::ModuleOffset => Kind::ModuleOffset,
        Reference::Got if inst.address.displacement != 0 => Kind::Got,
        Reference::Got => match inst.op {
            Op::Call | Op::Invoke | Op::TailCall => Kind::GotRelaxable,
            Op::Mov | Op::Add | Op::Sub | Op::And | Op::Or | Op::Xor | Op::Cmp | Op::Test
                if inst.width == Width::Quad =>
            {
                Kind::GotRelaxableWide
            }
            _ => Kind::Got,
        },
    }
}
