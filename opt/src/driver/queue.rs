//! Runs tasks on the rayon pool, the most urgent first, so that no large one is left for the end.
//!
//! Small tasks are handed out in batches. The compiler's code is several times the size of a core's caches and branch
//! tables, so a pass that runs on one small function after another is much faster than one that starts cold each time.

use std::collections::BinaryHeap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use hardie_ir::Global;

use super::batch::MOST_MEMBERS;
use crate::Options;

/// The bodies of a batch must stay in the core's cache together.
const MOST_VALUES: usize = 12_000;

/// A panic elsewhere is already on its way to the user, so a poisoned lock is no news.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Work on one function. The greatest goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Task {
    /// Whether other tasks wait for it. A batch has only one kind.
    pub is_awaited: bool,
    pub urgency: u64,
    pub global: Global,
    /// About how many values the function has.
    pub values: usize,
}

impl Task {
    /// A task that is as urgent as it is large.
    pub fn by_size(global: Global, values: usize) -> Self {
        Self { is_awaited: false, urgency: values as u64, global, values }
    }
}

/// Adds a task while others run.
pub type Submit<'a> = &'a dyn Fn(Task);

struct Queue<'a> {
    waiting: Mutex<BinaryHeap<Task>>,
    work: &'a (dyn Fn(&[Task], Submit) + Sync),
}

impl Queue<'_> {
    /// Each submission spawns one job, which takes whatever is most urgent when it starts.
    fn submit<'scope>(&'scope self, scope: &rayon::Scope<'scope>, task: Task) {
        lock(&self.waiting).push(task);
        scope.spawn(|scope| _ = self.work_once(rayon::current_num_threads(), &|next| self.submit(scope, next)));
    }

    /// Works on one batch, if any task waits. It leaves the other `threads` their share.
    fn work_once(&self, threads: usize, submit: Submit) -> bool {
        let mut waiting = lock(&self.waiting);
        let most = waiting.len().div_ceil(threads).min(MOST_MEMBERS);
        let Some(first) = waiting.pop() else { return false };
        let (mut batch, mut values) = (vec![first], first.values);
        while let Some(&next) = waiting.peek().filter(|next| next.is_awaited == first.is_awaited) {
            values += next.values;
            if batch.len() == most || values > MOST_VALUES {
                break;
            }
            batch.extend(waiting.pop());
        }
        drop(waiting);
        (self.work)(&batch, submit);
        true
    }
}

/// Runs `work` on every task that `start` or another task submits.
pub fn run(options: &Options, start: impl FnOnce(Submit) + Send, work: impl Fn(&[Task], Submit) + Sync) {
    let queue = Queue { waiting: Mutex::default(), work: &work };
    if !options.single_thread {
        return rayon::scope(|scope| start(&|task| queue.submit(scope, task)));
    }
    let submit = |task| lock(&queue.waiting).push(task);
    start(&submit);
    while queue.work_once(1, &submit) {}
}
