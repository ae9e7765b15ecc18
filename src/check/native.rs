//! Runs compiled code in a child process, where a crash or an endless loop is only a result.

#![allow(unsafe_code, reason = "forking, and running the compiled code")]

use std::ffi::{CString, c_int, c_void};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Mutex, PoisonError};
use std::{ptr, slice};

use hardie_ir::interpret::Data;
use hardie_ir::{Bodies, Error, Module};

use super::{Behavior, End, PROGRAM_NAME};
use crate::{Options, jit};

/// The processor time that any program gets, and what it gets more for each instruction that the interpreter ran.
const BASE_MICROSECONDS: u64 = 500_000;
const STEPS_PER_MICROSECOND: u64 = 10;
/// A program that only waits uses no processor time.
const MOST_SECONDS: u32 = 600;

/// The child has only the thread that forked, so no other may be inside the dynamic linker or the unwinder just then.
static FORK: Mutex<()> = Mutex::new(());

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    fn setitimer(which: c_int, new: *const libc::itimerval, old: *mut libc::itimerval) -> c_int;
}

/// The address and size of each variable, and the file that gets their contents.
struct Report<'a> {
    variables: Vec<(*const u8, usize)>,
    file: &'a File,
}

/// Compiles and runs the module, and reads the variables that `expected` has.
pub(super) fn run(
    module: Module,
    bodies: &dyn Bodies,
    options: &Options,
    expected: &Behavior,
) -> Result<Behavior, Error> {
    let failed = |error: io::Error| Error::new(format!("cannot run the compiled code: {error}"));
    let (output, contents) = (tempfile::tempfile().map_err(failed)?, tempfile::tempfile().map_err(failed)?);
    let child = {
        let _alone = FORK.lock().unwrap_or_else(PoisonError::into_inner);
        let program = jit::load_module(module, bodies, options, jit::host_symbol)?;
        let locate = |(name, data): &(Vec<u8>, Data)| {
            let missing = || Error::new(format!("the compiled code lacks `@{}`", name.escape_ascii()));
            Ok((program.symbol(name).ok_or_else(missing)?.cast(), data.bytes().len()))
        };
        let variables = expected.variables.iter().map(locate).collect::<Result<_, Error>>()?;
        start(program, Report { variables, file: &contents }, &output, expected.steps).map_err(failed)?
    };
    let (end, output, contents) = (wait(child), read(&output), read(&contents));
    let contents = contents.map_err(failed)?;
    let mut rest = &contents[..];
    let take = |(name, data): &(Vec<u8>, Data)| {
        (name.clone(), Data::from_bytes(rest.split_off(..data.bytes().len()).unwrap_or_default()))
    };
    let variables = expected.variables.iter().map(take).collect();
    Ok(Behavior { end: end.map_err(failed)?, output: output.map_err(failed)?, variables, steps: 0 })
}

fn read(mut file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).map(|_| bytes)
}

fn start(mut program: jit::Program, mut report: Report, output: &File, steps: u64) -> io::Result<libc::pid_t> {
    let (arguments, nowhere) = (vec![CString::new(PROGRAM_NAME)?], File::options().write(true).open("/dev/null")?);
    let microseconds = BASE_MICROSECONDS + steps / STEPS_PER_MICROSECOND;
    let limit = libc::itimerval {
        it_interval: libc::timeval { tv_sec: 0, tv_usec: 0 },
        it_value: libc::timeval { tv_sec: (microseconds / 1_000_000) as _, tv_usec: (microseconds % 1_000_000) as _ },
    };
    // SAFETY: the child never returns, so whatever the code does stays in it. `report` lives until it exits.
    unsafe {
        libc::fflush(ptr::null_mut());
        let alone = jit::UNLOADING.write().unwrap_or_else(PoisonError::into_inner);
        let forked = libc::fork();
        drop(alone);
        match forked {
            -1 => return Err(io::Error::last_os_error()),
            0 => {}
            child => return Ok(child),
        }
        // A fuzzer's handlers would take the child's crash for their own.
        (1..32).for_each(|signal| _ = libc::signal(signal, libc::SIG_DFL));
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        libc::dup2(output.as_raw_fd(), libc::STDOUT_FILENO);
        libc::dup2(nowhere.as_raw_fd(), libc::STDERR_FILENO);
        setitimer(libc::ITIMER_PROF, &limit, ptr::null_mut());
        libc::alarm(MOST_SECONDS);
        on_exit(finish, ptr::from_mut(&mut report).cast());
        libc::exit(program.run_main(arguments).unwrap_or(libc::EXIT_FAILURE))
    }
}

/// Runs after the program's own exit handlers, and keeps the parent's from running.
extern "C" fn finish(status: c_int, report: *mut c_void) {
    // SAFETY: `start` passed a report whose variables are still mapped.
    unsafe {
        let Report { variables, file } = &mut *report.cast::<Report>();
        for &(address, size) in variables.iter() {
            // The parent notices a short file.
            _ = file.write_all(slice::from_raw_parts(address, size));
        }
        libc::fflush(ptr::null_mut());
        libc::_exit(status)
    }
}

fn wait(child: libc::pid_t) -> io::Result<End> {
    let mut status = 0;
    // SAFETY: `status` is valid to write to.
    while unsafe { libc::waitpid(child, &mut status, 0) } == -1 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    let status = ExitStatus::from_raw(status);
    Ok(match (status.code(), status.signal()) {
        (Some(code), _) => End::Status(code as u8),
        (_, Some(libc::SIGABRT)) => End::Abort,
        (_, Some(libc::SIGILL | libc::SIGTRAP)) => End::Trap,
        (_, Some(libc::SIGPROF | libc::SIGALRM)) => End::Fault("a timeout".into()),
        _ => End::Fault(status.to_string()),
    })
}
