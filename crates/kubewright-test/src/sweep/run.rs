//! One run of a scenario: the operator, the scenario, and then the deletion of what the scenario made.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use http::Method;
use kubewright_internal::description::Description;
use kubewright_internal::json::entries;
use kubewright_runtime::internal::Probe;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::creations::Creations;
use super::state;
use crate::installed::{Build, InstalledOperator};
use crate::options::Options;
use crate::proxy::{Fault, Proxy, When};
use crate::{Result, Sandbox};

/// The clean run has nothing to be compared with, so it is over when it has been still for this long.
const CLEAN_QUIET: Duration = Duration::from_millis(1500);
const QUIET: Duration = Duration::from_millis(300);

pub(super) struct Run<'a> {
    pub(super) options: &'a Options,
    pub(super) patience: Duration,
    pub(super) installed: &'a InstalledOperator<'a>,
    /// The fault, and the name of the write that gets it.
    pub(super) fault: Option<(Fault, String)>,
    pub(super) sandbox: Sandbox,
    pub(super) proxy: Arc<Proxy>,
    /// Whether the operator is limited to the sandbox.
    pub(super) scoped: bool,
    /// That of the replica which is running.
    pub(super) probe: Mutex<Option<Arc<Probe>>>,
}

pub(super) struct EndStates {
    after_scenario: Value,
    after_deletion: Value,
    creations: Creations,
}

impl Run<'_> {
    pub(super) fn paths(&self) -> BTreeSet<String> {
        let mut paths = self.sandbox.applied();
        paths.extend(self.proxy.traffic.lock().written.iter().map(|write| write.path.clone()));
        paths
    }

    pub(super) async fn execute(
        &self,
        prelude: &impl AsyncFn(&Sandbox) -> Result<()>,
        scenario: &impl AsyncFn(&Sandbox) -> Result<()>,
        clean: Option<&EndStates>,
    ) -> Result<EndStates> {
        let script = async {
            prelude(&self.sandbox).await.context("the prelude failed")?;
            self.arm();
            scenario(&self.sandbox).await.context("the scenario failed")?;
            let end = self
                .settle(clean.map(|ends| &ends.after_scenario), false)
                .await
                .context("after the scenario")?;
            if clean.is_none() {
                self.check_restart(&end).await?;
            }
            self.delete(self.sandbox.applied()).await?;
            let rest = self
                .settle(clean.map(|ends| &ends.after_deletion), true)
                .await
                .context("after its objects were deleted")?;
            let creations = Creations::of(&self.proxy.traffic.lock().written, self.sandbox.name());
            if let Some(clean) = clean {
                let problems = creations.beyond(&clean.creations, self.options);
                ensure!(problems.is_empty(), "{}", problems.join("\n"));
            }
            anyhow::Ok(EndStates {
                after_scenario: end,
                after_deletion: rest,
                creations,
            })
        };
        // The script goes first, so that with no prelude the fault is armed before the operator starts.
        let ends = tokio::select! {
            biased;
            ends = script => ends?,
            error = self.run_operator() => return Err(error),
        };
        // Retained children would meet the next run.
        if !self.scoped {
            self.delete(self.paths()).await?;
            crate::eventually(async || {
                let left = state::read(&self.sandbox.client(), &self.paths(), "", "").await?;
                ensure!(
                    entries(&left).count() == 0,
                    "cannot delete {:?}",
                    entries(&left).map(|(name, _)| name).collect::<Vec<_>>()
                );
                Ok(())
            })
            .await?;
        }
        Ok(ends)
    }

    /// Names the writes from here on, and has the fault injected at the one that it is meant for.
    fn arm(&self) {
        let mut traffic = self.proxy.traffic.lock();
        traffic.forget_points();
        traffic.armed = self.fault.clone().map(|(fault, point)| (fault, When::At(point)));
    }

    /// Runs the operator, and starts it afresh after each crash.
    async fn run_operator(&self) -> anyhow::Error {
        let flags = Vec::from_iter(self.scoped.then(|| format!("--namespace={}", self.sandbox.name())));
        loop {
            let mut replica = self
                .installed
                .start(Build::Current, &self.proxy, self.sandbox.clock(), flags.clone());
            *self.probe.lock() = Some(replica.probe.clone());
            tokio::select! {
                unexpected_exit = replica.unexpected_exit() => return unexpected_exit,
                () = self.proxy.crashed.notified() => self.proxy.mark_busy(QUIET),
            }
        }
    }

    async fn delete(&self, paths: BTreeSet<String>) -> Result<()> {
        for path in paths {
            state::request(&self.sandbox.client(), Method::DELETE, &path).await?;
        }
        Ok(())
    }

    async fn state(&self) -> Result<Value> {
        let Description { name, domain, .. } = &self.installed.description;
        let mut state = state::read(&self.sandbox.client(), &self.paths(), name, domain).await?;
        if self.options.outside.is_some() {
            state["outside"] = self.options.outside_state(self.sandbox.name()).await?;
        }
        Ok(state::normalize(&state, self.sandbox.name()))
    }

    /// Waits until the operator is quiet and the state is `expected`. With `emptied`, only retained children may be left.
    async fn settle(&self, expected: Option<&Value>, emptied: bool) -> Result<Value> {
        if expected.is_none() {
            self.wait_until_idle().await;
        }
        let started = Instant::now();
        let quiet = if expected.is_some() { QUIET } else { CLEAN_QUIET };
        self.proxy.mark_busy(Duration::ZERO);
        loop {
            let still_at = self.proxy.traffic.lock().busy_until.unwrap_or(started) + quiet;
            tokio::time::sleep_until(still_at).await;
            let state = self.state().await?;
            let mut problems = match expected {
                Some(expected) => state::compare(expected, &state, self.options),
                None => entries(&state)
                    .filter(|(_, it)| emptied && self.is_leak(it))
                    .map(|(name, _)| format!("{name} is left behind"))
                    .collect(),
            };
            {
                let traffic = self.proxy.traffic.lock();
                if traffic.busy_until.is_some_and(|until| until + quiet > still_at) {
                    problems.push(format!(
                        "the operator does not go quiet; its last write was {:?}",
                        traffic.points.last()
                    ));
                }
            }
            match problems.is_empty() {
                true => return Ok(state),
                false if started.elapsed() > self.patience => bail!("{}", problems.join("\n")),
                false => sleep(Duration::from_millis(100)).await,
            }
        }
    }

    /// A slow start or a slow pass is silent too, so silence alone does not show that the operator is done. One that is
    /// never idle is judged by its silence after all.
    async fn wait_until_idle(&self) {
        let is_idle = |probe: &Arc<Probe>| probe.caches().is_some() && probe.is_idle();
        let started = Instant::now();
        while !self.probe.lock().as_ref().is_some_and(is_idle) && started.elapsed() < self.patience {
            sleep(Duration::from_millis(20)).await;
        }
    }

    fn is_leak(&self, object: &Value) -> bool {
        let owner = object["metadata"]["annotations"][format!("{}/owner", self.installed.description.domain)].as_str();
        // A retained child's owner has no uid, and nor has that of a Singleton, which is never deleted.
        owner.is_some_and(|owner| owner.contains("\"uid\":\"UID\""))
            || object["metadata"]["deletionGracePeriodSeconds"].is_number()
    }

    async fn check_restart(&self, end: &Value) -> Result<()> {
        let before = self.proxy.traffic.lock().points.len();
        *self.probe.lock() = None;
        self.proxy.crashed.notify_one();
        let after = self.settle(None, false).await.context("after a restart")?;
        let mut problems = state::compare(end, &after, self.options);
        // The points of this check are none that a run with a fault would reach.
        self.proxy.traffic.lock().points.truncate(before);
        problems.truncate(10);
        ensure!(
            problems.is_empty(),
            "a restart changes what was settled, as a time or a random name does:\n{}",
            problems.join("\n")
        );
        Ok(())
    }
}
