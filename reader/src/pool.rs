//! Scratch memory that threads borrow for the length of one job.

use std::sync::{Mutex, PoisonError};

/// Holds as many `T`s as were ever in use at once. Unlike a thread-local, they may borrow the input and go with it.
#[derive(Default)]
pub struct Pool<T>(Mutex<Vec<Box<T>>>);

impl<T: Default> Pool<T> {
    /// Lends a `T`, in whatever state its last job left it.
    pub fn lend<R>(&self, job: impl FnOnce(&mut T) -> R) -> R {
        let idle = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut scratch = idle().pop().unwrap_or_default();
        let result = job(&mut scratch);
        idle().push(scratch);
        result
    }
}
