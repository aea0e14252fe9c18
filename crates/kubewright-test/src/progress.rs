//! Signs of life from a test that runs for long.

use std::fmt::Display;
use std::io::Write;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const INTERVAL: Duration = Duration::from_secs(10);

pub(crate) struct Progress {
    last: Mutex<Instant>,
}

impl Progress {
    pub(crate) fn new() -> Self {
        let last = Mutex::new(Instant::now());
        Self { last }
    }

    /// Shows the text, unless something has been shown lately.
    pub(crate) fn tick(&self, text: impl Display) {
        let mut last = self.last.lock();
        if last.elapsed() >= INTERVAL {
            *last = Instant::now();
            show(text);
        }
    }
}

/// `eprintln!` would be held back by the test harness until the test has ended.
pub(crate) fn show(text: impl Display) {
    let thread = std::thread::current();
    let _ = writeln!(std::io::stderr(), "{}: {text}", thread.name().unwrap_or("test"));
}
