//! Waits until the operator has done its work. That is known from its caches and queues, and not from silence.

use std::time::Duration;

use http::Method;
use k8s_openapi::jiff::Timestamp;
use kubewright_internal::json::items;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::config::PATIENCE;
use super::id::{Id, is_terminating};
use super::rules::{self, ClusterState, Problem, QUIET, Violation, problem};
use super::runner::Runner;
use super::scope::name_of;
use crate::Result;
use kubewright_internal::rollouts;

/// No operator needs this many rounds of retries and rollouts, or this many writes to one child, for one step.
const ROUNDS: usize = 40;
const REWRITES: usize = 14;
/// A problem gets this long to pass, for work that no queue shows, such as an action or an outside system's.
const GRACE: Duration = Duration::from_millis(1500);
/// A real rollout may never end, as when its pods are refused.
const LONGEST_ROLLOUT: Duration = Duration::from_secs(15);

impl<'a> Runner<'a> {
    /// Lets the operator and the rollouts run to their end. The rules that hold at any rest are checked on the way.
    pub(super) async fn settle(&mut self) -> Result<()> {
        for _ in 0..ROUNDS {
            self.wait_until_quiet().await?;
            self.check_data(self.data.losses(&self.record, &self.fixture.generated))?;
            let leaks = self.leaks.take();
            self.check(rules::NO_LEAK, leaks)?;
            self.protect_retained();
            self.require(rules::KEPT, |runner| runner.state().foreign_deletions())
                .await?;
            self.require(rules::TRUTH, |runner| runner.state().false_readiness())
                .await?;
            if !self.finish_rollouts().await? {
                return Ok(());
            }
        }
        Err(Violation::of(QUIET, "it starts one rollout after another"))
    }

    /// Fails if there are problems that are not ignored, and that do not pass.
    pub(super) async fn require(&mut self, rule: &str, problems: impl Fn(&Self) -> Vec<Problem>) -> Result<()> {
        if self.check(rule, problems(self)).is_ok() {
            return Ok(());
        }
        let until = Instant::now() + GRACE;
        self.wait_for("the grace has passed", |_| Instant::now() >= until)
            .await?;
        self.wait_until_quiet().await?;
        self.check(rule, problems(self))
    }

    pub(super) fn check(&self, rule: &str, mut problems: Vec<Problem>) -> Result<()> {
        problems.retain(|it| !self.fixture.config.options.ignores(&it.path));
        Violation::unless_empty(rule, &problems)
    }

    /// `ignore` excuses no loss, since a password differs from a fresh install's whether it was lost or not.
    fn check_data(&self, mut losses: Vec<Problem>) -> Result<()> {
        let disposable = &self.fixture.config.disposable;
        losses.retain(|it| !disposable.iter().any(|part| it.path.contains(part)));
        Violation::unless_empty(rules::SURVIVES, &losses)
    }

    /// Settles, and checks the outside system too. If all is ready, no earlier edit excuses a later loss.
    pub(super) async fn settle_between_steps(&mut self) -> Result<()> {
        self.settle().await?;
        let outside = self.outside.clone();
        self.check_data(self.data.outside.losses(&outside, &self.fixture.generated))?;
        if self.absent.is_empty() && self.state().unready().is_empty() {
            self.data.all_is_ready(outside);
        }
        Ok(())
    }

    pub(super) async fn wait_until_quiet(&mut self) -> Result<()> {
        self.exhaust_retries().await?;
        self.look_outside().await
    }

    /// Retries and rechecks are run at once. When they change nothing, the operator has done all that it can.
    async fn exhaust_retries(&mut self) -> Result<()> {
        self.wait_until_idle().await?;
        let is_armed = |runner: &Self| runner.replicas.proxy.traffic.lock().armed.is_some();
        let mut changes = Vec::new();
        for _ in 0..ROUNDS {
            let before = self.view.objects.clone();
            let was_armed = is_armed(self);
            if self.replicas.leader().is_some_and(|leader| !leader.probe.hurry()) {
                return Ok(());
            }
            self.wait_until_idle().await?;
            changes = rules::changes(&before, &self.view.objects);
            changes.retain(|path| !self.fixture.config.options.ignores(path));
            // A retry that met the fault has not had its chance.
            if changes.is_empty() && was_armed == is_armed(self) {
                return Ok(());
            }
        }
        let changing = changes
            .iter()
            .map(|path| problem(path, "changes with each retry or recheck"));
        self.check(QUIET, changing.collect())
    }

    async fn wait_until_idle(&mut self) -> Result<()> {
        let started = Instant::now();
        let earlier = self.recent_writes.len();
        loop {
            self.replicas.start_missing(&self.view.scope);
            self.tick().await?;
            let writes = &self.recent_writes[earlier..];
            if let Some(last) = writes.last().filter(|last| !last.ends_with(".status"))
                && writes.iter().filter(|other| *other == last).count() >= REWRITES
            {
                return Err(Violation::of(QUIET, format!("{last} is written again and again")));
            }
            match self.unfinished(started.elapsed()) {
                None => return Ok(()),
                Some(why) if started.elapsed() > PATIENCE => return Err(Violation::of(QUIET, why)),
                Some(_) => {}
            }
        }
    }

    /// What is still going on.
    fn unfinished(&mut self, waited: Duration) -> Option<String> {
        let Some(probe) = self.replicas.leader().map(|leader| leader.probe.clone()) else {
            return Some("no replica leads".to_owned());
        };
        let is_working = |runner: &mut Self| {
            let is_working = !probe.is_idle() || runner.replicas.proxy.traffic.lock().underway > 0;
            runner.record_writes();
            is_working || !runner.expectations.is_empty() || runner.replicas.any_is_terminating()
        };
        let working = |runner: &Self| {
            let last = runner.recent_writes.last().map_or("nothing", String::as_str);
            Some(format!("it is still at work, and last wrote {last}"))
        };
        if is_working(self) {
            return working(self);
        }
        let Some(caches) = probe.caches() else {
            return Some("a cache is not current".to_owned());
        };
        let mut observed = caches
            .iter()
            .filter(|it| !name_of(&self.view.scope.kinds, &it.kind).is_empty());
        if let Some(cache) = observed.find(|cache| !self.view.agrees_with(cache)) {
            return Some(format!("its cache of {} differs from the cluster", cache.kind.kind));
        }
        // A change may have reached a cache, and so a queue, since the queues were looked at.
        if is_working(self) {
            return working(self);
        }
        let waits_for_rollouts =
            self.fixture.has_real_rollouts && !self.has_a_stuck_rollout && waited < LONGEST_ROLLOUT;
        let mut objects = self.view.objects.iter();
        let busy = objects.find(|(id, object)| {
            self.is_being_collected(object) || (waits_for_rollouts && self.is_rolling_out(id, object))
        });
        busy.map(|(id, _)| format!("Kubernetes has not finished with {id}"))
    }

    /// Whether Kubernetes is about to remove the object, with no help from the operator.
    fn is_being_collected(&self, object: &Value) -> bool {
        let metadata = &object["metadata"];
        if is_terminating(object) {
            let is_its_own = |name: &str| !name.contains('/') || name.contains("kubernetes.io/");
            let mut finalizers = items(&metadata["finalizers"]).filter_map(Value::as_str);
            return metadata["finalizers"].is_null() || finalizers.any(is_its_own);
        }
        if rollouts::has_outlived_its_ttl(object, Timestamp::now()) {
            return true;
        }
        let mut owners = items(&metadata["ownerReferences"]).filter_map(|reference| reference["uid"].as_str());
        owners.any(|uid| self.view.deleted.contains(uid))
    }

    fn is_rolling_out(&self, id: &Id, object: &Value) -> bool {
        self.record.children.contains(id) && !is_terminating(object) && !rollouts::is_finished(id.kind(), object)
    }

    /// Returns false if there was none to finish.
    async fn finish_rollouts(&mut self) -> Result<bool> {
        let mut rolling = self.view.objects.clone();
        rolling.retain(|id, object| !self.fixture.has_real_rollouts && self.is_rolling_out(id, object));
        for (id, object) in &rolling {
            let patch = json!({"status": rollouts::finish(id.kind(), object)});
            self.write(
                Method::PATCH,
                id,
                "/status?fieldManager=kube-controller-manager",
                &patch,
            )
            .await?;
        }
        Ok(!rolling.is_empty())
    }

    fn protect_retained(&mut self) {
        let ClusterState { objects, record, .. } = self.state();
        let targets = Vec::from_iter(self.fixture.targets.iter().filter_map(|id| objects.get(id)));
        for (id, child) in record.children.iter().filter_map(|id| objects.get_key_value(id)) {
            if targets
                .iter()
                .any(|target| self.fixture.ownership.retain(child, target))
            {
                self.record.protect(id, child);
            }
        }
    }
}
