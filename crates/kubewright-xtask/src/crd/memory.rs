//! The limit on the memory of `lint` and `diff`.
//!
//! A small file can ask for much memory in many ways: through aliases, patterns, rules, defaults or long names. Watching
//! the process covers all of them, those in libraries too.

use std::thread::{JoinHandle, sleep};
use std::time::Duration;

use anyhow::{Result, ensure};

/// This leaves room below 1 GiB for what the worker takes between two looks.
const LIMIT: usize = 768 << 20;
const INTERVAL: Duration = Duration::from_millis(5);

/// Waits for `worker`. After an error it is still running, so the process has to end.
pub(super) fn watch<T>(worker: &JoinHandle<T>) -> Result<()> {
    while !worker.is_finished() {
        let used = memory_stats::memory_stats().map_or(0, |stats| stats.physical_mem);
        ensure!(
            used <= LIMIT,
            "the input needs over {} MiB of memory; give fewer or smaller files",
            LIMIT >> 20
        );
        sleep(INTERVAL);
    }
    Ok(())
}
