use std::time::Duration;

use tokio::time::Instant;

/// A token bucket, kept as the time at which it will be full again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bucket {
    interval: Duration,
    burst: u32,
    full_at: Instant,
}

impl Bucket {
    pub(crate) fn new(interval: Duration, burst: u32, now: Instant) -> Self {
        Self {
            interval,
            burst,
            full_at: now,
        }
    }

    /// How long until there is a token.
    pub(crate) fn wait(&self, now: Instant) -> Duration {
        let until_full = self.full_at.saturating_duration_since(now);
        let from_one_to_full = self.interval.saturating_mul(self.burst.saturating_sub(1));
        until_full.saturating_sub(from_one_to_full)
    }

    pub(crate) fn is_full(&self, now: Instant) -> bool {
        self.full_at <= now
    }

    pub(crate) fn take(&mut self, now: Instant) {
        self.full_at = self.full_at.max(now) + self.interval;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_free_and_the_rest_is_paced() {
        let now = Instant::now();
        let second = Duration::from_secs(1);
        let mut bucket = Bucket::new(second, 3, now);
        let waits = [(); 5].map(|()| (bucket.wait(now).as_secs(), bucket.take(now)).0);
        assert_eq!(waits, [0, 0, 0, 1, 2]);
        assert_eq!(bucket.wait(now + second * 9), Duration::ZERO);
    }
}
