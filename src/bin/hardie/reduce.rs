//! `hardie reduce`: shrinks a module while a command fails in the same way, then bisects the optimizer.

use std::ffi::OsString;
use std::fs;
use std::io::{self, IsTerminal, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use hardie::check::{self, Behavior};
use hardie::reduce::{self, Progress, Reducer};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open};

use crate::arguments::{FUEL, Reduce};
use crate::check::{STATUS_NATIVE, STATUS_OPTIMIZER};
use crate::{Failure, files};

const FILE: &str = "{}";
const BISECT: &str = "{bisect}";

/// The command, and the failure that it must keep showing.
struct Test<'a> {
    words: Vec<OsString>,
    folder: tempfile::TempDir,
    matching: Option<&'a str>,
    /// `None` before the first run.
    expected: Option<(ExitStatus, Duration)>,
}

pub fn run(arguments: &Reduce) -> Result<ExitCode, Failure> {
    let (path, mut test) = (&arguments.input, Test::new(arguments)?);
    let input = files::load(path)?;
    let status = test.calibrate(path, &input)?;
    let mut smallest = input.to_vec();
    if !arguments.bisect_only {
        let is_miscompile = [STATUS_OPTIMIZER, STATUS_NATIVE].iter().any(|&code| status.code() == Some(code.into()));
        let keeps_meaning = arguments.keep_defined || (arguments.command.is_empty() && is_miscompile);
        smallest = shrink(arguments, &input, &test, keeps_meaning)?.into();
    }
    if test.words.iter().any(|word| word == BISECT) {
        let blame = reduce::blame(|setting| test.failure(&smallest, Some(setting)))?;
        let verdict = blame.map_or("it does not fail under `--bisect`".into(), |blame| blame.to_string());
        _ = writeln!(io::stderr(), "{verdict}");
    } else if arguments.bisect_only {
        return Err(Failure::usage(format_args!("to be bisected, the command must pass `{BISECT}` on to hardie")));
    }
    Ok(ExitCode::SUCCESS)
}

fn shrink(arguments: &Reduce, input: &[u8], test: &Test, keeps_meaning: bool) -> Result<String, Failure> {
    let refuse = |error| Failure::in_input(&error, &arguments.input, input);
    let (module, bodies) = hardie::read(input, &Default::default()).map_err(refuse)?;
    let bodies = check::load_all(&module, &bodies).map_err(refuse)?;
    let behavior = keeps_meaning.then(|| Behavior::of(&module, &bodies, FUEL)).transpose().map_err(refuse)?;
    let destination = arguments.output.clone().unwrap_or_else(|| match arguments.input == *files::STANDARD {
        true => "reduced.ll".into(),
        false => arguments.input.with_extension("reduced.ll"),
    });
    // Each version is saved, so that an interrupted run is not lost.
    let saves_each = destination != *files::STANDARD && !fs::metadata(&destination).is_ok_and(|file| !file.is_file());
    let save = |text: &str| files::save(&destination, text.as_bytes());
    let (mut smallest, mut shown) = (String::new(), Report { started: Instant::now(), instructions: usize::MAX });
    let reducer = Reducer {
        fuel: behavior.map(|behavior| 2 * behavior.steps + 1000),
        fails: &mut |text| Ok(test.failure(text.as_bytes(), None)?.is_some()),
        progress: &mut |progress| {
            shown.update(&progress);
            progress.text.clone_into(&mut smallest);
            if saves_each { save(progress.text) } else { Ok(()) }
        },
    };
    if !reducer.run(module, bodies)? {
        return Err(Failure::new("the failure disappears when the module is read and printed again"));
    }
    save(&smallest)?;
    shown.finish(&destination);
    Ok(smallest)
}

/// The progress on standard error: one changing line on a terminal, else a line for each smaller version.
struct Report {
    started: Instant,
    instructions: usize,
}

impl Report {
    fn update(&mut self, &Progress { instructions, tests, .. }: &Progress) {
        let line =
            format!("{instructions} instructions after {tests} tests, {:.1} s", self.started.elapsed().as_secs_f64());
        if io::stderr().is_terminal() {
            _ = write!(io::stderr(), "\r{line}\x1b[K");
        } else if instructions < self.instructions {
            _ = writeln!(io::stderr(), "{line}");
        }
        self.instructions = instructions;
    }

    fn finish(&self, destination: &Path) {
        let start = if io::stderr().is_terminal() { "\n" } else { "" };
        _ = writeln!(io::stderr(), "{start}wrote {} instructions to `{}`", self.instructions, destination.display());
    }
}

impl<'a> Test<'a> {
    fn new(arguments: &'a Reduce) -> Result<Self, Failure> {
        let mut words = arguments.command.clone();
        if words.is_empty() {
            let program = files::own_program()?;
            let level = format!("-O{}", arguments.level.spelling());
            words =
                vec![program.into(), "check".into(), "-j1".into(), "--verify-each".into(), level.into(), BISECT.into()];
        }
        if !words.iter().any(|word| word == FILE) {
            words.push(FILE.into());
        }
        let folder = files::scratch()?;
        Ok(Self { words, folder, matching: arguments.matching.as_deref(), expected: None })
    }

    /// Learns how the command fails on the input, and how long it takes.
    fn calibrate(&mut self, path: &Path, input: &[u8]) -> Result<ExitStatus, Failure> {
        let started = Instant::now();
        let (status, output) = self.execute(input, None)?;
        let problem = match self.matching {
            _ if status.success() => "succeeds".into(),
            Some(text) if !output.contains(text) => format!("does not print `{text}`"),
            _ => {
                _ = writeln!(io::stderr(), "{output}keeping this failure ({status})");
                self.expected = Some((status, 5 * started.elapsed() + Duration::from_secs(1)));
                return Ok(status);
            }
        };
        Err(Failure::Input(format!(
            "{output}error: the command {problem} on `{}`, so there is nothing to keep",
            path.display()
        )))
    }

    /// What the command prints, if it fails as expected.
    fn failure(&self, module: &[u8], bisection: Option<&str>) -> Result<Option<String>, Failure> {
        let (status, output) = self.execute(module, bisection)?;
        let is_alike = self.expected.is_some_and(|(expected, _)| status == expected);
        Ok((is_alike && self.matching.is_none_or(|text| output.contains(text))).then_some(output))
    }

    fn execute(&self, module: &[u8], bisection: Option<&str>) -> Result<(ExitStatus, String), Failure> {
        let [file, log]: [PathBuf; 2] = ["candidate.ll", "output"].map(|name| self.folder.path().join(name));
        let fill = |word: &OsString| match word.to_str() {
            Some(FILE) => Some(file.clone().into()),
            Some(BISECT) => bisection.map(|setting| format!("--bisect={setting}").into()),
            _ => Some(word.clone()),
        };
        let run = || {
            fs::write(&file, module)?;
            let (output, mut command) = (fs::File::create(&log)?, Command::new(&self.words[0]));
            command
                .args(self.words[1..].iter().filter_map(fill))
                .stdin(Stdio::null())
                .stdout(output.try_clone()?)
                .stderr(output);
            let status = match self.expected {
                Some((_, limit)) => run_within(&mut command, limit)?,
                None => command.status()?,
            };
            Ok((status, String::from_utf8_lossy(&fs::read(&log)?).into_owned()))
        };
        run().map_err(|error: io::Error| Failure::io("run", Path::new(&self.words[0]), &error))
    }
}

/// Runs `command`, and kills it with all that it started if it takes longer than `limit`.
fn run_within(command: &mut Command, limit: Duration) -> io::Result<ExitStatus> {
    let mut child = command.process_group(0).spawn()?;
    let group = Pid::from_child(&child);
    let limit = Timespec::try_from(limit).ok();
    let ended = pidfd_open(group, PidfdFlags::empty())
        .and_then(|end| retry_on_intr(|| poll(&mut [PollFd::new(&end, PollFlags::IN)], limit.as_ref())));
    if ended != Ok(1) {
        kill_process_group(group, Signal::KILL)?;
    }
    ended?;
    child.wait()
}
