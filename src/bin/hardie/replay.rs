//! `hardie replay`: prints the path that a traced program took.

use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;

use hardie::instrument::trace::{Log, Replay, Step, Visit};
use hardie::instrument::{Printable, Program, SourcePlace};
use hardie::ir::{Opcode, Value, sign_extend};

use crate::{Failure, arguments, files, threads};

/// Deeper calls are not indented further, or a deep recursion would print mostly spaces.
const MOST_INDENTED: usize = 40;

pub fn run(arguments: &arguments::Replay) -> Result<(), Failure> {
    let (options, path) = (arguments.common.options(), &arguments.log);
    threads::start(arguments.common.jobs)?;
    let bytes = files::load(path)?;
    let about_log = |cause: &dyn std::fmt::Display| Failure::new(format_args!("`{}`: {cause}", path.display()));
    let log = Log::new(&bytes).map_err(|error| about_log(&error))?;
    let contents = arguments.inputs.iter().map(|input| files::load(input)).collect::<Result<Vec<_>, _>>()?;
    let contents: Vec<&[u8]> = contents.iter().map(|bytes| &bytes[..]).collect();
    let size = if arguments.link { contents.len() } else { 1 };
    let groups: Vec<(&[PathBuf], &[&[u8]])> = arguments.inputs.chunks(size).zip(contents.chunks(size)).collect();

    // Each module is tried as it was read, and then as `variants` sees it.
    let mut modules: Vec<[Option<hardie::ir::Module>; 2]> = groups.iter().map(|_| [None, None]).collect();
    let (mut replay, wanted, mut strangers) = (Replay::default(), log.modules(), Vec::new());
    for (&(paths, inputs), [as_read, inlined]) in groups.iter().zip(&mut modules) {
        let refuse = |error: hardie::Error| {
            let index = error.input().unwrap_or(0);
            Failure::in_input(&error, &paths[index], inputs[index])
        };
        let (module, bodies) = hardie::link(inputs, &options.reader).map_err(refuse)?;
        if replay.add(Program::read(as_read.insert(module), &bodies, &options.optimizer).map_err(refuse)?, &wanted) {
            continue;
        }
        let (mut module, bodies) = hardie::link(inputs, &options.reader).map_err(refuse)?;
        module.target.relocation_model = options.relocation_model;
        if !replay.add(Program::inline(inlined.insert(module), &bodies, &options.optimizer).map_err(refuse)?, &wanted) {
            strangers.push(&paths[0]);
        }
    }
    if strangers.len() == groups.len() && !wanted.is_empty() {
        return Err(about_log(&"the log belongs to another module, or to `variants` built with other options"));
    }
    for stranger in strangers {
        _ = writeln!(io::stderr(), "warning: the log has nothing of `{}`", stranger.display());
    }
    print(&replay, &log)?.map_err(|error| about_log(&error))?;
    log.early_end.map_or(Ok(()), |reason| Err(about_log(&format_args!("the log ends early: {reason}"))))
}

/// Gives the verdict on the log, unless the output has failed.
fn print(replay: &Replay, log: &Log) -> Result<Result<(), hardie::Error>, Failure> {
    let (mut printer, mut written) =
        (Printer { out: BufWriter::new(io::stdout().lock()), line: None, pending: None }, Ok(()));
    let verdict = replay.walk(log, &mut |step| {
        written = printer.step(step);
        if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    match written.and_then(|()| printer.print_pending()).and_then(|()| printer.out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::io("write", files::STANDARD.as_ref(), &error))
        }
        _ => Ok(verdict),
    }
}

struct Printer<W> {
    out: W,
    /// The last source line, by the address of its file's name and its number.
    line: Option<(*const u8, u32)>,
    /// That line's depth and text, if it is held back because the next step may name it anyway.
    pending: Option<(usize, String)>,
}

impl<W: Write> Printer<W> {
    fn step(&mut self, step: Step) -> io::Result<()> {
        if !matches!(step, Step::Block(..) | Step::Instruction(..)) {
            self.print_pending()?;
        }
        match step {
            Step::Thread { number, is_forked } => {
                writeln!(self.out, "thread {number}{}", if is_forked { ", after a fork" } else { "" })
            }
            Step::Enter(visit) => {
                self.line = None;
                self.indent(visit.depth - 1)?;
                writeln!(self.out, "{}", Printable(&visit.module.globals[visit.global].name))
            }
            Step::Foreign(depth) => {
                self.indent(depth - 1)?;
                writeln!(self.out, "(another module)")
            }
            Step::Block(..) | Step::End(0) => Ok(()),
            Step::Instruction(visit, instruction, logged) => self.instruction(visit, instruction, logged),
            Step::Landing(visit, instruction) => {
                self.place(visit, instruction)?;
                match visit.function.opcode(instruction) {
                    Opcode::LandingPad => writeln!(self.out, "  exception"),
                    _ => writeln!(self.out, "  back from {}", callee(visit, instruction)),
                }
            }
            Step::End(depth) => writeln!(self.out, "the thread ends at a depth of {depth}"),
        }
    }

    fn indent(&mut self, depth: usize) -> io::Result<()> {
        self.out.write_all(&[b' '; 2 * MOST_INDENTED][..2 * depth.min(MOST_INDENTED)])
    }

    fn print_pending(&mut self) -> io::Result<()> {
        let Some((depth, text)) = self.pending.take() else { return Ok(()) };
        self.indent(depth)?;
        writeln!(self.out, "{text}")
    }

    /// Makes `place` the last source line, and says whether it is another one.
    fn move_to(&mut self, place: Option<SourcePlace>) -> io::Result<bool> {
        let line = place.map(|place| (place.file.as_ptr(), place.line));
        let has_moved = std::mem::replace(&mut self.line, line) != line;
        if has_moved {
            self.print_pending()?;
        }
        Ok(has_moved)
    }

    /// Starts a line with the source line of `instruction`, or else with its block.
    fn place(&mut self, visit: Visit, instruction: Value) -> io::Result<()> {
        let place = SourcePlace::of(visit.module, visit.function, instruction);
        self.move_to(place)?;
        self.pending = None;
        self.indent(visit.depth)?;
        match place {
            Some(place) => write!(self.out, "{}", SourcePlace { column: 0, ..place }),
            None => write!(self.out, "block {}", visit.function.block_of(instruction).0),
        }
    }

    fn instruction(&mut self, visit: Visit, instruction: Value, logged: &[u64]) -> io::Result<()> {
        let (function, opcode) = (visit.function, visit.function.opcode(instruction));
        let is_call =
            matches!(opcode, Opcode::Call | Opcode::Invoke) && function.called_assembly(instruction).is_none();
        if logged.is_empty() && !is_call && !matches!(opcode, Opcode::Return | Opcode::Trap) {
            // These belong to lines that do nothing, such as a closing brace.
            let is_silent = matches!(opcode, Opcode::Jump | Opcode::LifetimeStart | Opcode::LifetimeEnd);
            if let Some(place) = SourcePlace::of(visit.module, function, instruction).filter(|_| !is_silent)
                && self.move_to(Some(place))?
            {
                self.pending = Some((visit.depth, SourcePlace { column: 0, ..place }.to_string()));
            }
            return Ok(());
        }
        self.place(visit, instruction)?;
        let (out, name) = (&mut self.out, opcode.name());
        match (opcode, logged) {
            (Opcode::Return, _) => writeln!(out, "  return"),
            (Opcode::Branch, &[condition]) => writeln!(out, "  branch {}", condition != 0),
            (Opcode::Switch, &[value]) => {
                let is_case = function.cases(instruction).binary_search_by_key(&value, |case| case.value).is_ok();
                let value = sign_extend(value, function.ty(function.operand(instruction, 0)).bits());
                writeln!(out, "  {} {value}", if is_case { "case" } else { "default for" })
            }
            (Opcode::IndirectBranch, [target]) => writeln!(out, "  goto target {target}"),
            (_, []) if is_call => writeln!(out, "  call {}", callee(visit, instruction)),
            (_, [address]) => writeln!(out, "  {} {address:#x}", if is_call { "call" } else { name }),
            (_, [address, length]) => writeln!(out, "  {name} {address:#x}, length {length}"),
            (_, [to, from, length]) => writeln!(out, "  {name} {to:#x} from {from:#x}, length {length}"),
            _ => writeln!(out, "  {name}"),
        }
    }
}

fn callee(visit: Visit<'_>, call: Value) -> Printable<'_> {
    Printable(visit.function.direct_callee(call).map_or(b"a pointer", |callee| &visit.module.globals[callee].name))
}
