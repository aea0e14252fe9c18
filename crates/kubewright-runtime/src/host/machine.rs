//! The real clock, random numbers and host name. No other file of the runtime reads them.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use crate::model::{Clock, Environment, Random};

#[allow(clippy::disallowed_methods, reason = "this is where they are passed in from")]
pub(super) fn environment() -> Environment {
    Environment {
        clock: Clock::new(Timestamp::now),
        random: Random::seeded(fastrand::u64(..)),
        replica: host_name(),
        // With its write, that makes 10 seconds at most.
        progress_delay: Duration::from_millis(9700),
    }
}

/// In a pod, this is its name.
fn host_name() -> String {
    let name = std::env::var("HOSTNAME").or_else(|_| std::fs::read_to_string("/proc/sys/kernel/hostname"));
    match name.as_deref().map(str::trim) {
        Ok("") | Err(_) => "localhost".to_owned(),
        Ok(name) => name.to_owned(),
    }
}
