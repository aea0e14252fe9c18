//! What a pass does outside the cluster.

use std::time::Duration;

use super::Pass;
use crate::model::{ApiError, Effect, Error, ErrorClass, Readiness, Result, stable_hash};
use crate::pass::target::deletion;
use crate::pass::writes::progress;

impl<T> Pass<T> {
    /// Makes one write to a system outside the cluster. `description` names it in its first line, and may have details in more.
    ///
    /// `plan` shows it, does not run `work`, and gives the default value. A replica that does not lead is refused. The test kit
    /// lists it, and injects faults before and after it, so give each request or statement a call of its own.
    ///
    /// ```
    /// # use kubewright_runtime::{Pass, Result};
    /// # async fn send(_: &str) -> Result<()> { Ok(()) }
    /// async fn announce<T>(pass: &Pass<T>) -> Result<()> {
    ///     pass.effect("announce the release", send("it is out")).await
    /// }
    /// ```
    pub async fn effect<V: Default>(&self, description: &str, work: impl Future<Output = Result<V>>) -> Result<V> {
        self.write_outside(description, false, work).await
    }

    /// Like [`effect`](Self::effect), for a write that `plan` is to count as a deletion.
    pub async fn deleting_effect<V: Default>(
        &self,
        description: &str,
        work: impl Future<Output = Result<V>>,
    ) -> Result<V> {
        self.write_outside(description, true, work).await
    }

    async fn write_outside<V: Default>(
        &self,
        description: &str,
        deletes: bool,
        work: impl Future<Output = Result<V>>,
    ) -> Result<V> {
        let cluster = self.context.cluster();
        let description = self.context.secret_values.mask(description).into_owned();
        let name = description.lines().next().unwrap_or_default().to_owned();
        if let Some(journal) = &cluster.transport.policy.journal {
            journal.note(Effect::Outside { description, deletes });
        }
        if cluster.is_dry_run() {
            return Ok(V::default());
        }
        if !cluster.transport.policy.fence.may_write() {
            return Err(ApiError::new(ErrorClass::NotLeader, "this replica does not hold the Lease").into());
        }
        Box::pin(progress::store_counts(&self.context)).await?;
        let write = self.context.ledger.begin();
        let written = async {
            let Some(around) = &cluster.dialer.around_effects else {
                return work.await;
            };
            let afterwards = around(format!("{}: {name}", self.key().name())).await?;
            let result = work.await;
            afterwards.await?;
            result
        };
        let subject = format!("`{name}`");
        self.context.headway.begin(&subject);
        let written = written.await;
        self.context.headway.end(&subject, written.is_ok());
        write.succeed();
        match &written {
            Ok(_) => tracing::info!("outside: {name}"),
            // The author's code may go on without what it needed to declare a child.
            Err(_) => self.context.ledger.stop_pruning(),
        }
        written
    }

    /// Has the Target run once in each `period`, to look at what no watch shows. Each Target has its own moment in the period,
    /// which a restart does not change, and such a pass runs behind those for real changes.
    pub fn poll_every(&self, period: Duration) {
        let offset = stable_hash(&mut self.key().to_string().into());
        let now = self.now().as_millisecond().unsigned_abs();
        let delay = until_next_poll(period, now, offset);
        let mut poll = self.context.poll.lock();
        *poll = Some(poll.map_or(delay, |earlier| earlier.min(delay)));
    }

    /// Whether nobody is waiting for this pass: it is a poll, a resync, or the first after a start.
    pub fn is_background(&self) -> bool {
        self.context.cause.is_background() && !self.context.cluster().is_on_demand()
    }

    /// An error that ends the pass with nothing to say of the Target, as when a budget is used up. The status stays as it is, and
    /// the pass is repeated after `delay`.
    pub fn put_off(&self, delay: Duration, why: &str) -> Error {
        let error = match self.context.cluster().is_on_demand() {
            true => Error::waiting("PutOff", why),
            false => ApiError::new(ErrorClass::Outdated, why).into(),
        };
        error.retry_after(delay)
    }

    /// Fails unless the operator's administrator has listed this `HOST:PORT` with `--remote-server`. Call it before you connect to
    /// an address that a user has written.
    pub fn check_server(&self, address: &str) -> Result<()> {
        let uri = format!("https://{address}").parse::<http::Uri>().ok();
        let uri = uri.filter(|uri| {
            uri.authority()
                .is_some_and(|it| it.as_str() == address && it.port().is_some())
        });
        let message = match uri.filter(|_| !address.contains('@')) {
            Some(uri) if self.context.cluster().dialer.allows(&uri) => return Ok(()),
            Some(_) => format!(
                "the server {address} is not allowed; the operator's administrator can add it with --remote-server"
            ),
            None => "the server's address is not a host and a port, such as db.example.com:5432".to_owned(),
        };
        Err(Error::terminal(message).reason("ServerNotAllowed"))
    }

    /// Whether the Target is being deleted without its children, as by `kubectl delete --cascade=orphan`.
    pub fn is_orphaning(&self) -> bool {
        deletion::is_orphaning(&self.context)
    }

    /// Keeps `Ready` false for a child that is no object in a cluster. `why` names the child.
    pub fn child_is_not_ready(&self, why: impl Into<String>) {
        self.judge_child(Readiness::Progressing(why.into()));
    }

    /// Like [`child_is_not_ready`](Self::child_is_not_ready), for one that will not become ready by itself.
    pub fn child_has_failed(&self, why: impl Into<String>) {
        self.judge_child(Readiness::Failed(why.into()));
    }

    fn judge_child(&self, readiness: Readiness) {
        let mut worst = self.context.outside.lock();
        *worst = worst.clone().or_worse(readiness);
    }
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
