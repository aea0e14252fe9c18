//! Keeps one reflector going. Each has its own backoff, so a failing one delays no other.

use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use kubewright_internal::LogOnce;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::reflector::Reflector;
use crate::cluster::Cluster;
use crate::model::{ApiError, Backoff, ErrorClass};
use crate::store::{Cache, Partition, WatchStore};

/// A thousand namespaces that are listed together would be throttled.
const LISTS_AT_ONCE: usize = 8;
/// This many failures in a row are no accident.
const PERSISTENT: u32 = 3;

/// What the reflectors of one cache share.
pub(super) struct Siblings {
    pub(super) list_permits: Semaphore,
    /// They tend to fail together, and then one line is enough.
    log: Mutex<Failures>,
}

#[derive(Default)]
struct Failures {
    log: LogOnce<ErrorClass>,
    failing_reflectors: usize,
}

impl Default for Siblings {
    fn default() -> Self {
        Self {
            list_permits: Semaphore::new(LISTS_AT_ONCE),
            log: Mutex::default(),
        }
    }
}

pub(super) async fn keep_watching(
    cluster: Arc<Cluster>,
    cache: Arc<Cache>,
    partition: Partition,
    siblings: Arc<Siblings>,
) {
    let mut streak = FailureStreak {
        cache: &cache,
        partition: &partition,
        siblings: &siblings,
        failures: 0,
    };
    let mut offline = cluster.transport.health.offline();
    let mut relists_needed = cluster.relist_signals.relists_needed();
    let mut slots = cache.slot_filter.as_ref().map(|slot_filter| slot_filter.slots.clone());
    let mut list_wanted = cache.list_wanted.subscribe();
    let mut reflector = Reflector::new(&cluster, &cache, &partition, &siblings.list_permits);
    loop {
        let followed = tokio::select! {
            biased;
            _ = relists_needed.changed() => {
                reflector.forget_position();
                continue;
            }
            Some(Ok(())) = OptionFuture::from(slots.as_mut().map(|slots| slots.changed())) => None,
            () = cache.needs_a_list(&partition, &mut list_wanted) => None,
            result = reflector.follow(|| streak.end()) => Some(result),
        };
        let error = match followed {
            Some(Ok(())) => continue,
            Some(Err(error)) => error,
            None => {
                reflector.list_again();
                continue;
            }
        };
        let was_offline = *offline.borrow_and_update();
        streak.add(&error, was_offline);
        // While the watch keeps failing, lists keep the store nearly current. A throttled server is spared those.
        if streak.failures >= PERSISTENT && error.code() != Some(429) && !was_offline {
            reflector.forget_position();
        }
        let backoff = Backoff::exponential(Duration::from_millis(100), longest_pause(&error));
        let pause = backoff.delay(streak.failures, &cluster.environment.random);
        // Whichever request first finds the API server back ends everyone's pause.
        tokio::select! {
            () = tokio::time::sleep(pause.max(error.retry_after.unwrap_or_default())) => {}
            _ = offline.changed(), if was_offline => {}
            () = cache.now_served.notified() => {}
        }
    }
}

fn longest_pause(error: &ApiError) -> Duration {
    Duration::from_secs(match error.class {
        ErrorClass::Unreachable => 1,
        // The kind's CRD may be about to arrive.
        ErrorClass::Refused(404) => 5,
        _ => 15,
    })
}

/// The failures of one reflector since it last worked.
struct FailureStreak<'a> {
    cache: &'a Cache,
    partition: &'a Partition,
    siblings: &'a Siblings,
    failures: u32,
}

impl FailureStreak<'_> {
    fn add(&mut self, error: &ApiError, is_outage: bool) {
        let Self { cache, partition, .. } = *self;
        if self.failures == 0 {
            self.siblings.log.lock().failing_reflectors += 1;
        }
        self.failures = self.failures.saturating_add(1);
        let is_absent = error.code() == Some(404) && cache.source.optional;
        if is_absent {
            cache.set_served(false);
            cache.update(partition, WatchStore::clear);
        }
        cache.edit_watch_status(partition, |watch_status| {
            watch_status.last_error = (!is_absent).then(|| error.clone());
            if matches!(error.code(), Some(401 | 403 | 404)) {
                // No list will come to make it current, and a cleanup must not wait for ever for a kind that has gone.
                watch_status.may_be_stale = false;
            } else if self.failures == 1 || is_outage {
                watch_status.may_be_stale = true;
            }
        });
        // A watch that expires or breaks now and then is routine, and the transport reports an outage once for everyone.
        let is_routine = matches!(
            error.class,
            ErrorClass::Refused(410 | 429) | ErrorClass::Unanswered | ErrorClass::Outdated
        ) && self.failures < PERSISTENT;
        if is_absent || is_routine || error.class == ErrorClass::Unreachable {
            tracing::debug!("{error}");
        } else if self.siblings.log.lock().log.is_new(error.class) {
            tracing::error!("{error}. Retrying until it works");
        }
    }

    fn end(&mut self) {
        if self.failures > 0 {
            self.cache
                .edit_watch_status(self.partition, |watch_status| watch_status.last_error = None);
        }
        if self.leave() {
            tracing::info!("watching {} again", self.cache.kind());
        }
    }

    /// Returns whether this was the last of the failing reflectors, and their failure was logged.
    fn leave(&mut self) -> bool {
        if std::mem::take(&mut self.failures) == 0 {
            return false;
        }
        let mut failures = self.siblings.log.lock();
        failures.failing_reflectors -= 1;
        failures.failing_reflectors == 0 && failures.log.recover()
    }
}

/// The reflector's namespace is no longer watched.
impl Drop for FailureStreak<'_> {
    fn drop(&mut self) {
        self.leave();
    }
}
