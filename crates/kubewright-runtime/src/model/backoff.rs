use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::{Random, panics};

type Curve = dyn Fn(u32, &Random) -> Duration + Send + Sync;

/// The most that is added to the delay of a recheck, so that Targets which began together drift apart. It is small, since a
/// recheck may be meant for a time of day.
pub(crate) fn longest_jitter(delay: Duration) -> Duration {
    (delay / 10).min(Duration::from_secs(5))
}

/// How long an object waits after a failed pass. A change still runs it at once, and a success resets the count.
///
/// The default doubles from 100 ms to 5 minutes.
#[derive(Clone)]
pub struct Backoff(Arc<Curve>);

impl Backoff {
    /// Doubles from `first` up to `cap`. Each delay is shortened by up to a quarter at random, so that objects which
    /// failed together do not retry together.
    pub fn exponential(first: Duration, cap: Duration) -> Self {
        Self(Arc::new(move |failures, random| {
            let factor = 2_u32.saturating_pow(failures.saturating_sub(1));
            let full = first.saturating_mul(factor).min(cap);
            full - (full / 4).mul_f64(random.fraction())
        }))
    }

    /// Any policy: a function of the number of failures in a row, which starts at 1. If it panics, the default is used.
    pub fn custom(delay: impl Fn(u32) -> Duration + Send + Sync + 'static) -> Self {
        Self(Arc::new(move |failures, random| {
            panics::catch(|| delay(failures)).unwrap_or_else(|_| Self::default().delay(failures, random))
        }))
    }

    pub(crate) fn delay(&self, failures: u32, random: &Random) -> Duration {
        (self.0)(failures, random)
    }
}

impl Default for Backoff {
    fn default() -> Self {
        Self::exponential(Duration::from_millis(100), Duration::from_secs(300))
    }
}

impl fmt::Debug for Backoff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Backoff").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_the_cap_with_jitter() {
        let random = Random::seeded(1);
        for (failures, full_ms) in [(1, 100), (2, 200), (5, 1600), (13, 300_000), (u32::MAX, 300_000)] {
            let full = Duration::from_millis(full_ms);
            let delays = [(); 20].map(|()| Backoff::default().delay(failures, &random));
            assert!(
                delays.iter().all(|delay| (full * 3 / 4..=full).contains(delay)),
                "{failures}: {delays:?}"
            );
            assert!(delays.iter().any(|delay| *delay != delays[0]));
        }
    }
}
