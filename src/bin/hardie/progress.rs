//! A line on the terminal that shows that a long compilation is alive.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(2);
const INTERVAL: Duration = Duration::from_millis(250);
const ERASE_LINE: &str = "\r\x1b[K";

/// How many functions this process has compiled.
pub static COMPILED: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

/// Runs `work`, and leaves no trace of the line.
pub fn during<T>(work: impl FnOnce() -> T) -> T {
    if !io::stderr().is_terminal() || std::env::var_os("TERM").is_some_and(|terminal| terminal == "dumb") {
        return work();
    }
    let (running, ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let (start, mut pause) = (Instant::now(), PATIENCE);
            while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                let (seconds, count) = (start.elapsed().as_secs(), COMPILED.load(Ordering::Relaxed));
                // The cursor waits at the left, so that any other message covers this one.
                _ = write!(io::stderr(), "{ERASE_LINE}hardie: {seconds} s, {count} functions compiled\r");
                pause = INTERVAL;
            }
            if pause == INTERVAL {
                _ = write!(io::stderr(), "{ERASE_LINE}");
            }
        });
        let _running = running;
        work()
    })
}
