//! What the kit and `kubewright-outside` need of a pass, and authors do not.

use std::time::Duration;

use super::Pass;
use crate::model::{ApiError, Error, ErrorClass, Outcome, Readiness, Result, stable_hash};
use crate::pass::target::deletion;

/// For handles whose children the runtime does not see.
pub trait PassExtensions {
    /// Keeps `Ready` false if `outcome` would, even if the author's code drops it.
    fn heed(&self, outcome: &Outcome);

    /// Whether the controller has a handle that can evict or delete pods.
    fn may_stop_pods(&self) -> bool;

    /// Like [`Pass::effect`], for a write that `plan` is to count as a deletion.
    fn deleting_effect<V: Default + Send>(
        &self,
        description: &str,
        work: impl Future<Output = Result<V>> + Send,
    ) -> impl Future<Output = Result<V>> + Send;

    /// Has the Target run once in each `period`, to look at what no watch shows. Each Target has its own moment in the period,
    /// which a restart does not change, and such a pass runs behind those for real changes.
    fn poll_every(&self, period: Duration);

    /// Whether nobody is waiting for this pass: it is a poll, a resync, or the first after a start.
    fn is_background(&self) -> bool;

    /// An error that ends the pass with nothing to say of the Target, as when a budget is used up. The status stays as it is, and
    /// the pass is repeated after `delay`.
    fn put_off(&self, delay: Duration, why: &str) -> Error;

    /// Whether the Target is being deleted without its children, as by `kubectl delete --cascade=orphan`.
    fn is_orphaning(&self) -> bool;

    /// Keeps `Ready` false for a child that is no object in a cluster. `why` names the child.
    fn child_is_not_ready(&self, why: impl Into<String>);

    /// Like [`child_is_not_ready`](Self::child_is_not_ready), for one that will not become ready by itself.
    fn child_has_failed(&self, why: impl Into<String>);
}

impl<T> PassExtensions for Pass<T> {
    fn heed(&self, outcome: &Outcome) {
        if let Some(why) = &outcome.unready {
            self.child_is_not_ready(&why.message);
        }
    }

    fn may_stop_pods(&self) -> bool {
        self.context.definition().handles.may_stop_pods
    }

    fn deleting_effect<V: Default + Send>(
        &self,
        description: &str,
        work: impl Future<Output = Result<V>> + Send,
    ) -> impl Future<Output = Result<V>> + Send {
        self.write_outside(description, true, work)
    }

    fn poll_every(&self, period: Duration) {
        let offset = stable_hash(&mut self.key().to_string().into());
        let now = self.now().as_millisecond().unsigned_abs();
        let delay = until_next_poll(period, now, offset);
        let mut poll = self.context.poll.lock();
        *poll = Some(poll.map_or(delay, |earlier| earlier.min(delay)));
    }

    fn is_background(&self) -> bool {
        self.context.cause.is_background() && !self.context.cluster().is_on_demand()
    }

    fn put_off(&self, delay: Duration, why: &str) -> Error {
        let error = match self.context.cluster().is_on_demand() {
            true => Error::waiting("PutOff", why),
            false => ApiError::new(ErrorClass::Outdated, why).into(),
        };
        error.retry_after(delay)
    }

    fn is_orphaning(&self) -> bool {
        deletion::is_orphaning(&self.context)
    }

    fn child_is_not_ready(&self, why: impl Into<String>) {
        judge_child(self, Readiness::Progressing(why.into()));
    }

    fn child_has_failed(&self, why: impl Into<String>) {
        judge_child(self, Readiness::Failed(why.into()));
    }
}

fn judge_child<T>(pass: &Pass<T>, readiness: Readiness) {
    let mut worst = pass.context.outside.lock();
    *worst = worst.clone().or_worse(readiness);
}

/// `now` is in milliseconds. A moment that is very near is passed over, as it may be the one that this pass is for.
fn until_next_poll(period: Duration, now: u64, offset: u64) -> Duration {
    let period = u64::try_from(period.as_millis()).unwrap_or(u64::MAX).max(1);
    let left = period - (now % period).saturating_add(offset % period) % period;
    Duration::from_millis(if left < period / 10 {
        left.saturating_add(period)
    } else {
        left
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_poll_keeps_its_moment_whenever_it_is_asked_for() {
        let minute = Duration::from_secs(60);
        let due = |now: u64, offset| now + until_next_poll(minute, now, offset).as_millis() as u64;
        let moments = [0, 20_000, 49_990, 50_000, 50_010].map(|now| due(now, 10_000));
        assert_eq!(moments, [50_000, 50_000, 110_000, 110_000, 110_000]);
        assert_eq!(due(0, 25_000), 35_000);
    }
}
