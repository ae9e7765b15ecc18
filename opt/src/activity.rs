//! What each thread is working on, so that a panic hook can name the function and the stage.

use std::cell::{Cell, RefCell};
use std::fmt;

thread_local! {
    static FUNCTION: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    static STAGE: Cell<Option<&'static str>> = const { Cell::new(None) };
}

/// Runs a closure when dropped, which is after the panic hook has run.
struct Restore<F: FnMut()>(F);

impl<F: FnMut()> Drop for Restore<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

/// Runs `work`, which concerns the function called `name`.
pub fn in_function<T>(name: &[u8], work: impl FnOnce() -> T) -> T {
    let mut outer = FUNCTION.replace(name.to_vec());
    let _restore = Restore(|| FUNCTION.set(std::mem::take(&mut outer)));
    work()
}

/// Runs `work`, which is the pass or stage called `name`.
pub fn in_stage<T>(name: &'static str, work: impl FnOnce() -> T) -> T {
    let outer = STAGE.replace(Some(name));
    let _restore = Restore(|| STAGE.set(outer));
    work()
}

/// The innermost [`in_function`] and [`in_stage`] of a thread. It prints as "in `@main`, during `sroa`".
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Activity {
    /// The function's name.
    pub function: Option<String>,
    /// The name of the pass or stage.
    pub stage: Option<&'static str>,
}

impl Activity {
    /// That of this thread. A panic hook runs on the thread that panicked.
    pub fn current() -> Self {
        let function = FUNCTION.with_borrow(|name| (!name.is_empty()).then(|| String::from_utf8_lossy(name).into()));
        Self { function, stage: STAGE.get() }
    }
}

impl fmt::Display for Activity {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.function {
            Some(function) => write!(out, "in `@{function}`")?,
            None => out.write_str("outside any function")?,
        }
        self.stage.map_or(Ok(()), |stage| write!(out, ", during `{stage}`"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_activity_counts_until_it_ends() {
        let inner = in_function(b"main", || in_stage("compile", || in_stage("select", Activity::current)));
        assert_eq!(inner.to_string(), "in `@main`, during `select`");
        assert_eq!(Activity::current(), Activity::default());
    }
}
