//! One function as assembly.

use std::fmt::{self, Display, Formatter};

use gimli::constants::{DW_EH_PE_omit, DW_EH_PE_uleb128};
use gimli::write::CallFrameInstruction;
use hardie_ir::Global;
use hardie_mir::{Address, Base, Block, Fragment, Inst, Op, Reference, print};

use super::names::{self, Spelling};
use crate::debug::{self, Description, Event, Point};
use crate::exceptions::{self, Actions, CallSite};
use crate::layout::{CODE_ALIGN, Layout, Step};
use crate::plan::Needs;
use crate::{Job, frame};

/// The assembly of one function, with its tables, ready to be placed.
#[derive(Clone, Debug)]
pub struct Text {
    pub(crate) instructions: Box<str>,
    pub(crate) jump_tables: Box<str>,
    pub(crate) exceptions: Box<str>,
    /// The globals that the instructions name.
    pub(crate) references: Box<[Global]>,
    pub(crate) needs: Needs,
    pub(crate) description: Option<Box<Description>>,
}

impl Text {
    /// Its instructions, without the tables.
    pub fn instructions(&self) -> &str {
        &self.instructions
    }

    pub(crate) fn new(job: Job, layout: &Layout) -> Text {
        let mut writer = Writer {
            job,
            needs: Needs::new(job, layout),
            has_frame: frame::is_needed(job),
            out: String::new(),
            tracker: frame::Tracker::default(),
            references: Vec::new(),
            calls: Vec::new(),
            call_count: 0,
            events: Vec::new(),
            point: 0,
        };
        writer.tracker.start(job.function);
        writer.write_instructions(layout);
        writer.references.sort_unstable();
        writer.references.dedup();
        Text {
            description: debug::describe(job, writer.events.iter().copied(), writer.point),
            jump_tables: writer.jump_tables(layout).into(),
            exceptions: writer.needs.personality.map(|_| writer.exceptions()).unwrap_or_default().into(),
            instructions: writer.out.into(),
            references: writer.references.into(),
            needs: writer.needs,
        }
    }
}

struct Writer<'a> {
    job: Job<'a>,
    needs: Needs,
    has_frame: bool,
    out: String,
    tracker: frame::Tracker,
    references: Vec<Global>,
    /// Their places are the numbers of calls.
    calls: Vec<CallSite<u32>>,
    call_count: u32,
    events: Vec<(Point, Event)>,
    /// The number of the label at the present place.
    point: Point,
}

/// The label of the thing called `name` in the function of `job`.
fn label(job: Job, name: impl Display) -> impl Display {
    let function = job.global.0;
    fmt::from_fn(move |out| write!(out, ".L{function}_{name}"))
}

fn spell(job: Job, out: &mut Formatter, base: Base) -> fmt::Result {
    match base {
        Base::Global(global, Reference::Direct) => Spelling::of_address(job.module, global).fmt(out),
        Base::Global(global, _) => Spelling::of_symbol(job.module, global).fmt(out),
        Base::Constant(constant) => names::literal(job.function.constants[constant]).fmt(out),
        Base::JumpTable(table) => label(job, format_args!("{table:?}")).fmt(out),
        _ => unreachable!("the frame is not laid out"),
    }
}

fn write_frame_change(out: &mut String, has_frame: bool, change: CallFrameInstruction) {
    match change {
        _ if !has_frame => {}
        CallFrameInstruction::Cfa(register, offset) => line!(out, "\t.cfi_def_cfa {}, {offset}", register.0),
        CallFrameInstruction::CfaOffset(offset) => line!(out, "\t.cfi_def_cfa_offset {offset}"),
        CallFrameInstruction::Offset(register, offset) => line!(out, "\t.cfi_offset {}, {offset}", register.0),
        CallFrameInstruction::Restore(register) => line!(out, "\t.cfi_restore {}", register.0),
        _ => unreachable!("compiled code has no {change:?}"),
    }
}

impl Writer<'_> {
    fn write_instructions(&mut self, layout: &Layout) {
        let job = self.job;
        if self.has_frame {
            line!(&mut self.out, "\t.cfi_startproc");
        }
        if let Some(personality) = self.needs.personality {
            line!(&mut self.out, "\t.cfi_personality {}, {}", frame::INDIRECT.0, names::pointer(personality));
            line!(&mut self.out, "\t.cfi_lsda {}, {}", frame::RELATIVE.0, label(job, "exceptions"));
        }
        self.add_point("");
        for &step in layout.steps() {
            self.note_step(step);
            let out = &mut self.out;
            match step {
                Step::Align => line!(out, "\t.p2align {}", CODE_ALIGN.ilog2()),
                Step::Shared => {}
                Step::Block(block) => {
                    line!(out, "{}:", label(job, block.0));
                    self.tracker.enter(block, |change| write_frame_change(out, self.has_frame, change));
                }
                Step::Label(global) => line!(out, "{}:", Spelling::Place(global)),
                Step::Run(span) => (span.start..span.end).for_each(|index| self.write_described(index, None)),
                Step::Invoke { inst, pad, handler } => self.write_described(inst, Some((pad, handler))),
                Step::Jump(condition, target) => {
                    line!(
                        out,
                        "\tj{} {}",
                        condition.map_or("mp", |condition| condition.suffix()),
                        label(job, target.0)
                    );
                }
                Step::EndBranch => line!(out, "\tendbr64"),
                Step::Nop => line!(out, "\tnop"),
                Step::Trap => line!(out, "\tint3"),
            }
            if !matches!(step, Step::Block(_) | Step::Shared | Step::Label(_) | Step::Run(_) | Step::Invoke { .. }) {
                self.end_point();
            }
        }
        if self.has_frame {
            line!(&mut self.out, "\t.cfi_endproc");
        }
    }

    /// Defines the label of the present point. `distance` moves it.
    fn add_point(&mut self, distance: &str) {
        if self.job.has_debug_info() {
            line!(&mut self.out, "\t.set {}, .{distance}", names::point(self.job.global, self.point));
        }
    }

    /// Moves on to the next point, after something that has bytes.
    fn end_point(&mut self) {
        self.point += 1;
        self.add_point("");
    }

    fn note_step(&mut self, step: Step) {
        match step {
            Step::Block(block) => self.events.push((self.point, Event::Block(block))),
            Step::Shared => self.events.push((self.point, Event::Shared)),
            Step::Jump(..) => self.events.push((self.point, Event::Jump)),
            _ => {}
        }
    }

    fn write_described(&mut self, index: u32, landing: Option<(Block, u32)>) {
        let inst = &self.job.function.insts[index as usize];
        if landing.is_some() {
            self.write_call(inst, landing)
        } else {
            self.write_inst(inst)
        }
        if debug::has_point(inst) {
            self.events.push((self.point, Event::Inst(index)));
            if debug::is_call(inst) {
                self.point += 1;
                self.events.push((self.point, Event::Callee));
                self.add_point(if self.job.is_jumped_back_to(inst) { "-5" } else { "-1" });
            }
            self.end_point();
        }
    }

    fn write_inst(&mut self, inst: &Inst) {
        match inst.op {
            Op::Call => self.write_call(inst, None),
            op if let Some(idiom) = op.idiom() => self.write_plain(&Inst::new(idiom, inst.width, &[inst.regs[0]; 3])),
            Op::TlsAddress | Op::TlsModule => self.find_thread_local(inst),
            Op::Assembly => self.write_statement(inst),
            Op::Mark => line!(&mut self.out, "1:"),
            Op::BranchToMark => line!(&mut self.out, "\tj{} 1b", inst.condition.suffix()),
            Op::CfiFrame | Op::CfiSaved | Op::CfiRestored => {}
            _ => self.write_plain(inst),
        }
        if let Some(change) = self.tracker.after(inst) {
            write_frame_change(&mut self.out, self.has_frame, change);
        }
    }

    fn write_statement(&mut self, inst: &Inst) {
        let job = self.job;
        let statement = &job.function.statements[job.function.statement_index(inst)];
        for fragment in &statement.fragments {
            if let Fragment::Symbol(global) | Fragment::Memory(Address { base: Base::Global(global, _), .. }, _) =
                fragment
            {
                self.references.push(*global);
            }
        }
        let text = job.function.statement_text(job.global, inst, &|out, base| spell(job, out, base)).to_string();
        super::written::write(&mut self.out, &text, statement.intel, self.has_frame);
    }

    fn write_plain(&mut self, inst: &Inst) {
        let job = self.job;
        if let Base::Global(global, _) = inst.address.base {
            self.references.push(global);
        }
        let prefix = if job.is_untracked(inst) { "notrack " } else { "" };
        line!(&mut self.out, "\t{prefix}{}", print::instruction(inst, &|out, base| spell(job, out, base)));
        if matches!(inst.op, Op::Call | Op::Invoke) && job.is_jumped_back_to(inst) {
            line!(&mut self.out, "\tendbr64");
        }
    }

    fn write_call(&mut self, inst: &Inst, landing: Option<(Block, u32)>) {
        if self.needs.personality.is_none() {
            return self.write_plain(inst);
        }
        let call = self.call_count;
        self.call_count += 1;
        line!(&mut self.out, "{}{call}:", label(self.job, "call"));
        self.write_plain(inst);
        line!(&mut self.out, "{}{call}:", label(self.job, "return"));
        exceptions::add_call(&mut self.calls, CallSite { start: call, end: call, landing });
    }

    fn find_thread_local(&mut self, inst: &Inst) {
        let Job { module, options, .. } = self.job;
        let Base::Global(variable, _) = inst.address.base else { unreachable!("a thread-local is a global") };
        self.references.extend([variable, options.tls_get_addr]);
        let (variable, finder) =
            (Spelling::of_symbol(module, variable), Spelling::of_symbol(module, options.tls_get_addr));
        let out = &mut self.out;
        if inst.op == Op::TlsAddress {
            line!(out, "\t.byte 0x66\n\tleaq {variable}@TLSGD(%rip), %rdi");
            line!(out, "\t.byte {}0x66, 0x48", if module.runtime_calls_use_got { "" } else { "0x66, " });
        } else {
            line!(out, "\tleaq {variable}@TLSLD(%rip), %rdi");
        }
        if module.runtime_calls_use_got {
            line!(out, "\tcall *{finder}@GOTPCREL(%rip)");
        } else {
            line!(out, "\tcall {finder}@PLT");
        }
    }

    fn jump_tables(&self, layout: &Layout) -> String {
        let mut out = String::new();
        for (table, data) in self.job.function.jump_tables.entries() {
            let start = label(self.job, format!("{table:?}"));
            line!(&mut out, "{start}:");
            for &block in &data.targets {
                match layout.destination(block) {
                    Some(block) => line!(&mut out, "\t.long {}-{start}", label(self.job, block.0)),
                    None => line!(&mut out, "\t.long 0"),
                }
            }
            data.selectors.iter().for_each(|selector| line!(&mut out, "\t.byte {selector}"));
        }
        out
    }

    fn exceptions(&self) -> String {
        let job = self.job;
        let table = Actions::new(job.function);
        let [whole, header, calls, actions, types, call, after, entry] =
            ["exceptions", "header", "calls", "actions", "types", "call", "return", "0"].map(|name| label(job, name));
        let mut text = String::new();
        let out = &mut text;
        line!(out, "{whole}:\n\t.byte {}", DW_EH_PE_omit.0);
        if table.has_types() {
            line!(out, "\t.byte {}\n\t.uleb128 {types}-{header}\n{header}:", frame::INDIRECT.0);
        } else {
            line!(out, "\t.byte {}", DW_EH_PE_omit.0);
        }
        line!(out, "\t.byte {}\n\t.uleb128 {actions}-{calls}\n{calls}:", DW_EH_PE_uleb128.0);
        for &CallSite { start, end, landing } in &self.calls {
            let (pad, action) = landing.map_or((0, 0), |(pad, handler)| (pad.0, table.first[handler as usize]));
            let pad = label(job, pad);
            line!(out, "\t.uleb128 {call}{start}-{entry}, {after}{end}-{call}{start}, {pad}-{entry}, {action}");
        }
        line!(out, "{actions}:");
        if table.has_types() {
            line!(out, "\t.ascii {}", names::string(&table.actions));
            for ty in job.function.caught_types.iter().rev() {
                match ty {
                    Some(ty) => line!(out, "\t.long {}-.", names::pointer(*ty)),
                    None => line!(out, "\t.long 0"),
                }
            }
            line!(out, "{types}:\n\t.ascii {}", names::string(&table.filters));
        }
        text
    }
}
