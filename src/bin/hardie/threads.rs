//! The pool of threads. Under make or Cargo, each thread but the first waits for a token of their jobserver.

use std::num::NonZeroUsize;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use jobserver::{Acquired, Client, FromEnvErrorKind, HelperThread};
use rayon::{ThreadBuilder, ThreadPool, ThreadPoolBuilder};

use crate::Failure;

enum Jobserver {
    Absent,
    /// make runs jobs in parallel, but gave this recipe no access to its tokens.
    Closed,
    Open(Client),
}

static JOBSERVER: OnceLock<Jobserver> = OnceLock::new();
static POOL: Mutex<Option<ThreadPool>> = Mutex::new(None);
static HELPER: Mutex<Option<HelperThread>> = Mutex::new(None);
static TOKENS: Mutex<Vec<Acquired>> = Mutex::new(Vec::new());

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Must be called before any file is opened.
pub fn find_jobserver() {
    // SAFETY: this process has opened nothing yet, so descriptors that the environment names were inherited.
    #[allow(unsafe_code)]
    let found = unsafe { Client::from_env_ext(true) };
    JOBSERVER.get_or_init(|| match found.client {
        Ok(client) => Jobserver::Open(client),
        Err(error) if matches!(error.kind(), FromEnvErrorKind::NoEnvVar | FromEnvErrorKind::NoJobserver) => {
            Jobserver::Absent
        }
        Err(_) => Jobserver::Closed,
    });
}

/// Makes this thread the first of a pool of at most `jobs`, unless it is that already.
pub fn start(jobs: Option<NonZeroUsize>) -> Result<(), Failure> {
    if rayon::current_thread_index().is_some() {
        return Ok(());
    }
    let jobserver = JOBSERVER.get().unwrap_or(&Jobserver::Absent);
    let count = jobs.map_or(usize::from(matches!(jobserver, Jobserver::Closed)), NonZeroUsize::get);
    let mut waiting = Vec::new();
    let enlist = |thread| {
        waiting.push(thread);
        Ok(())
    };
    let pool = ThreadPoolBuilder::new().num_threads(count).use_current_thread().spawn_handler(enlist).build();
    *lock(&POOL) = Some(pool.map_err(cannot_start)?);
    match jobserver {
        Jobserver::Open(client) if !waiting.is_empty() => spawn_with_tokens(client, waiting),
        _ => waiting.into_iter().try_for_each(spawn),
    }
    .map_err(cannot_start)
}

fn cannot_start(error: impl std::error::Error) -> Failure {
    Failure::new(format_args!("cannot start threads: {error}"))
}

fn spawn(thread: ThreadBuilder) -> std::io::Result<()> {
    std::thread::Builder::new().spawn(|| thread.run()).map(drop)
}

fn spawn_with_tokens(client: &Client, mut waiting: Vec<ThreadBuilder>) -> std::io::Result<()> {
    let wanted = waiting.len();
    let helper = client.clone().into_helper_thread(move |token| {
        if let (Ok(token), Some(thread)) = (token, waiting.pop())
            && spawn(thread).is_ok()
        {
            lock(&TOKENS).push(token);
        }
    })?;
    (0..wanted).for_each(|_| helper.request_token());
    *lock(&HELPER) = Some(helper);
    Ok(())
}

/// Gives the tokens back. The pool must get no more work.
pub fn release() {
    drop(lock(&HELPER).take());
    lock(&TOKENS).clear();
}

/// Like [`release`], and ends the other threads, which would keep the process alive after this one's `pthread_exit`.
pub fn stop() {
    release();
    drop(lock(&POOL).take());
}

/// Like [`release`], for a process that is about to end and can wait for nothing.
pub fn give_back_tokens() {
    if let Ok(mut tokens) = TOKENS.try_lock() {
        tokens.clear();
    }
}
