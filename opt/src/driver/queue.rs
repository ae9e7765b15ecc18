//! Runs tasks on the rayon pool, the most urgent first, so that no large one is left for the end.

use std::collections::BinaryHeap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::Options;

/// A panic elsewhere is already on its way to the user, so a poisoned lock is no news.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Adds a task while others run.
pub type Submit<'a, Task> = &'a dyn Fn(Task);

struct Queue<'a, Task> {
    waiting: Mutex<BinaryHeap<Task>>,
    work: &'a (dyn Fn(Task, Submit<Task>) + Sync),
}

impl<Task: Ord + Send> Queue<'_, Task> {
    /// Each submission spawns one job, which takes whatever is most urgent when it starts.
    fn submit<'scope>(&'scope self, scope: &rayon::Scope<'scope>, task: Task) {
        lock(&self.waiting).push(task);
        scope.spawn(|scope| {
            let task = lock(&self.waiting).pop().expect("there is a task for each job");
            (self.work)(task, &|next| self.submit(scope, next));
        });
    }
}

/// Runs `work` on every task that `start` or another task submits, the greatest first.
pub fn run<Task: Ord + Send>(
    options: &Options,
    start: impl FnOnce(Submit<Task>) + Send,
    work: impl Fn(Task, Submit<Task>) + Sync,
) {
    let queue = Queue { waiting: Mutex::default(), work: &work };
    if !options.single_thread {
        return rayon::scope(|scope| start(&|task| queue.submit(scope, task)));
    }
    let submit = |task| lock(&queue.waiting).push(task);
    start(&submit);
    std::iter::from_fn(|| lock(&queue.waiting).pop()).for_each(|task| work(task, &submit));
}
