//! Finds the function and the pass whose optimization makes a failure appear.

use std::collections::BTreeSet;
use std::fmt;

/// Where a failure comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Blame {
    /// It appears without any optional pass.
    Unoptimized,
    /// It appears with one step of the optimizer, and not before.
    Steps {
        /// The value of `--bisect` that shows it.
        setting: String,
        /// The quoted name of each function that must be optimized, with the last pass that runs on it. A crash leaves
        /// this empty, but names them itself.
        last: Vec<(String, String)>,
    },
}

impl fmt::Display for Blame {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self::Steps { setting, last } = self else {
            return out.write_str("it fails without any optimization pass: look at the reader or the back end");
        };
        write!(out, "it first fails with --bisect={setting}")?;
        last.iter().try_for_each(|(function, pass)| write!(out, "\n  whose last step is `{pass}` on {function}"))
    }
}

/// The number, function and pass of each step that the optimizer has reported.
fn steps(printed: &str) -> impl Iterator<Item = (usize, &str, &str)> {
    printed.lines().filter_map(|line| {
        let (number, rest) = line.strip_prefix("; step ")?.split_once(" on ")?;
        let (function, pass) = rest.rsplit_once(": ")?;
        Some((number.parse().ok()?, function, pass))
    })
}

/// Bisects a failure; `None` if there is none. `run` compiles with the given value of `--bisect`, and if that fails,
/// gives what the optimizer printed.
pub fn blame<E>(mut run: impl FnMut(&str) -> Result<Option<String>, E>) -> Result<Option<Blame>, E> {
    let Some(mut printed) = run("")? else { return Ok(None) };
    if run(":0")?.is_some() {
        return Ok(Some(Blame::Unoptimized));
    }
    let mut bits = String::new();
    let functions = |printed: &str| steps(printed).map(|step| step.1).collect::<BTreeSet<_>>().len();
    // A crash prints nothing, so then only the length ends the search.
    'halving: while functions(&printed) != 1 && bits.len() < 32 {
        for half in ["0", "1"].map(|bit| format!("{bit}{bits}")) {
            if let Some(fewer) = run(&half)? {
                (bits, printed) = (half, fewer);
                continue 'halving;
            }
        }
        break;
    }
    let (mut passing, mut failing) = (0, steps(&printed).map(|step| step.0).max().unwrap_or(1 << 10));
    while failing - passing > 1 {
        let middle = passing.midpoint(failing);
        match run(&format!("{bits}:{middle}"))? {
            Some(shorter) => (failing, printed) = (middle, shorter),
            None => passing = middle,
        }
    }
    let last =
        steps(&printed).filter(|step| step.0 == failing).map(|(_, function, pass)| (function.into(), pass.into()));
    Ok(Some(Blame::Steps { setting: format!("{bits}:{failing}"), last: last.collect() }))
}
