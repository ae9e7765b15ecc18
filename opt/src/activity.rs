//! What each thread is working on, so that a panic hook can name the function and the stage.

use std::cell::Cell;
use std::fmt;

use hardie_ir::GlobalData;

scoped_tls::scoped_thread_local!(static FUNCTION: GlobalData);

thread_local! {
    static STAGE: Cell<Option<&'static str>> = const { Cell::new(None) };
}

/// Runs a closure when dropped, which is after the panic hook has run.
struct Restore<F: FnMut()>(F);

impl<F: FnMut()> Drop for Restore<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

/// Runs `work`, which concerns `function`.
#[inline]
pub fn in_function<T>(function: &GlobalData, work: impl FnOnce() -> T) -> T {
    FUNCTION.set(function, work)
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
        let function = FUNCTION.is_set().then(|| FUNCTION.with(|function| function.name.to_string()));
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
        let (module, _) = hardie_reader::read(b"declare void @main()", &Default::default()).unwrap();
        let inner = in_function(&module.globals[hardie_ir::Global(0)], || {
            in_stage("compile", || in_stage("select", Activity::current))
        });
        assert_eq!(inner.to_string(), "in `@main`, during `select`");
        assert_eq!(Activity::current(), Activity::default());
    }
}
