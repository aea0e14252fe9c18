//! The memory that all webhook calls share, so that no mix of them can have the process killed.
//!
//! A call first takes a share for its body, and then one for the work of decoding it. These come from separate pools, so
//! calls that hold the first cannot keep each other from the second.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

const MIB: usize = 1 << 20;
/// Each call that waits holds a connection's buffers.
const MOST_WAITING: usize = 256;

pub(crate) struct Budget {
    bodies: Pool,
    work: Pool,
    waiting: Semaphore,
}

struct Pool {
    /// This is kept for ordinary calls, so that they never queue behind large ones.
    reserve: Arc<Semaphore>,
    /// The most that a call may take of the reserve.
    ordinary: usize,
    rest: Arc<Semaphore>,
    size_of_rest: usize,
}

/// It is given back when this is dropped.
pub(crate) struct Share {
    _permits: Vec<OwnedSemaphorePermit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shortage {
    Busy,
    /// It would not fit even alone.
    TooLarge,
}

impl Shortage {
    pub(crate) fn message(self) -> &'static str {
        match self {
            Self::Busy => "the webhook is busy with other large requests; try again",
            Self::TooLarge => "the object has too many parts for the webhook to decode; make it smaller",
        }
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            bodies: Pool::new(8 * MIB, 32 * MIB),
            work: Pool::new(16 * MIB, 128 * MIB),
            waiting: Semaphore::new(MOST_WAITING),
        }
    }
}

impl Budget {
    /// Only the body of a conversion can be larger than its pool. The rest then comes from the other, which is safe
    /// because there can be just one such call at a time.
    pub(crate) async fn for_body(&self, bytes: usize, deadline: Instant) -> Result<Share, Shortage> {
        let own = bytes.min(self.bodies.size_of_rest);
        let mut permits = vec![self.take(&self.bodies, own, deadline).await?];
        if bytes > own {
            permits.push(self.take(&self.work, bytes - own, deadline).await?);
        }
        Ok(Share { _permits: permits })
    }

    pub(crate) async fn for_work(&self, bytes: usize, deadline: Instant) -> Result<Share, Shortage> {
        let permit = self.take(&self.work, bytes, deadline).await?;
        Ok(Share { _permits: vec![permit] })
    }

    async fn take(&self, pool: &Pool, bytes: usize, deadline: Instant) -> Result<OwnedSemaphorePermit, Shortage> {
        let count = u32::try_from(bytes).ok().filter(|_| bytes <= pool.size_of_rest);
        let count = count.ok_or(Shortage::TooLarge)?;
        let is_ordinary = bytes <= pool.ordinary;
        if is_ordinary && let Ok(permit) = pool.reserve.clone().try_acquire_many_owned(count) {
            return Ok(permit);
        }
        if let Ok(permit) = pool.rest.clone().try_acquire_many_owned(count) {
            return Ok(permit);
        }
        let _place = self.waiting.try_acquire().map_err(|_| Shortage::Busy)?;
        let source = if is_ordinary { &pool.reserve } else { &pool.rest };
        match timeout_at(deadline, source.clone().acquire_many_owned(count)).await {
            Ok(Ok(permit)) => Ok(permit),
            Ok(Err(_)) | Err(_) => Err(Shortage::Busy),
        }
    }
}

impl Pool {
    fn new(reserve: usize, rest: usize) -> Self {
        Self {
            reserve: Arc::new(Semaphore::new(reserve)),
            ordinary: reserve / 16,
            rest: Arc::new(Semaphore::new(rest)),
            size_of_rest: rest,
        }
    }
}

/// About how much memory one decoded copy of `json` takes. That depends on its shape far more than on its length:
/// `{"a":1}` takes a hundred times its size, and a long string just its own.
pub(crate) fn weight(json: &[u8]) -> usize {
    // These are the sizes of a node of serde_json's map, of a large Kubernetes struct, and so on.
    const MAP: usize = 700;
    const EMPTY_ITEM: usize = 1200;
    const LIST: usize = 128;
    const PART: usize = 96;
    const STRING: usize = 16;
    let mut weight = json.len();
    // The last two signs outside strings.
    let mut before = [0, 0];
    let mut bytes = json.iter().copied();
    while let Some(byte) = bytes.next() {
        weight += match (before, byte) {
            _ if byte.is_ascii_whitespace() => continue,
            ([_, b'{'], b'"') => MAP + STRING,
            ([b'[' | b',', b'{'], b'}') => EMPTY_ITEM,
            (_, b'"') => STRING,
            (_, b'[') => LIST,
            (_, b',') => PART,
            _ => 0,
        };
        if byte == b'"' {
            // A backslash hides the byte after it.
            while bytes.find(|it| matches!(it, b'"' | b'\\')) == Some(b'\\') {
                bytes.next();
            }
        }
        before = [before[1], byte];
    }
    weight
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn only_structure_outside_strings_weighs() {
        let extra = |json: &str| weight(json.as_bytes()) - json.len();
        assert_eq!(extra(r#""{\"a\":[{},{}]}\\""#), 16);
        assert_eq!(extra(r#"{ "a": {} }"#), 716);
        assert_eq!(extra("[{},{ }]"), 128 + 1200 + 96 + 1200);
    }

    #[tokio::test(start_paused = true)]
    async fn large_calls_wait_or_are_refused_and_hold_no_ordinary_one_up() {
        let budget = Budget::default();
        let soon = || Instant::now() + Duration::from_secs(5);
        assert_eq!(budget.for_work(129 * MIB, soon()).await.err(), Some(Shortage::TooLarge));
        let huge = budget.for_body(128 * MIB, soon()).await.unwrap();
        assert_eq!(budget.for_body(MIB, soon()).await.err(), Some(Shortage::Busy));
        assert_eq!(budget.for_work(33 * MIB, soon()).await.err(), Some(Shortage::Busy));
        let ordinary = async {
            let shares = (
                budget.for_body(9000, soon()).await,
                budget.for_work(MIB / 2, soon()).await,
            );
            drop(huge);
            shares.0.is_ok() && shares.1.is_ok()
        };
        let (waiting, ordinary) = tokio::join!(biased; budget.for_work(100 * MIB, soon()), ordinary);
        assert!(waiting.is_ok() && ordinary);
    }
}
