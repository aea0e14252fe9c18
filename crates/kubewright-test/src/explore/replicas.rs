//! The operator's replicas during one history.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use super::rules::{QUIET, Violation};
use super::scope::Scope;
use crate::installed::{Build, InstalledOperator, Replica};
use crate::proxy::Proxy;
use crate::{Clock, Result};

pub(super) struct Replicas<'a> {
    installed: &'a InstalledOperator<'a>,
    clock: Clock,
    pub(super) proxy: Arc<Proxy>,
    running: Vec<Replica>,
    /// What the next one that starts is.
    pub(super) build: Build,
    /// The name of the Lease, once there are two replicas.
    pub(super) lease: Option<String>,
    /// Whether they watch the scope's second namespace too.
    pub(super) watch_neighbour: bool,
}

impl<'a> Replicas<'a> {
    pub(super) fn new(installed: &'a InstalledOperator<'a>, clock: &Clock, scope: &Scope) -> Self {
        Self {
            installed,
            clock: clock.fork(),
            proxy: Proxy::new(&scope.sandbox),
            running: Vec::new(),
            build: installed.builds()[0],
            lease: None,
            watch_neighbour: false,
        }
    }

    pub(super) fn leader(&mut self) -> Option<&mut Replica> {
        self.running.iter_mut().find(|replica| replica.probe.is_leader())
    }

    /// Only this history's clock moves.
    pub(super) fn advance_clock(&self, time: Duration) {
        self.clock.run_ahead(time);
        self.running.iter().for_each(|replica| replica.probe.skip(time));
    }

    /// Starts as many as are missing.
    pub(super) fn start_missing(&mut self, scope: &Scope) {
        while self.running.len() < 1 + usize::from(self.lease.is_some()) {
            let mut flags = Vec::new();
            if !scope.is_cluster_wide {
                flags.push(format!("--namespace={}", scope.sandbox));
                flags.extend(self.watch_neighbour.then(|| format!("--namespace={}", scope.neighbour)));
            }
            if let Some(lease) = &self.lease {
                flags.extend(["--leader-elect".to_owned(), format!("--leader-election-id={lease}")]);
            }
            self.running
                .push(self.installed.start(self.build, &self.proxy, &self.clock, flags));
        }
    }

    /// Removes the replicas that have crashed or were shut down. It fails if one has ended unasked.
    pub(super) async fn remove_exited(&mut self, scope: &Scope) -> Result<()> {
        let has_ended_unasked = |replica: &Replica| replica.has_ended() && !replica.is_terminating();
        if let Some(at) = self.running.iter().position(has_ended_unasked) {
            return Err(Violation::of(QUIET, self.running.remove(at).unexpected_exit().await));
        }
        let any_crashed = self.running.iter().any(|replica| replica.crash.has_happened());
        self.running.retain(|it| !it.has_ended() && !it.crash.has_happened());
        if let Some(lease) = self.lease.as_ref().filter(|_| any_crashed) {
            // This spares the standby the wait for the Lease to run out.
            let free = Patch::Merge(json!({"spec": {"holderIdentity": null}}));
            let leases =
                Api::<Lease>::namespaced(scope.client.clone(), &self.installed.description.names().namespace());
            leases.patch(lease, &PatchParams::default(), &free).await?;
        }
        Ok(())
    }

    pub(super) fn any_is_terminating(&self) -> bool {
        self.running.iter().any(Replica::is_terminating)
    }

    /// Crashes them all. The next ones get a new Lease, since this one is not released.
    pub(super) fn stop(&mut self) {
        self.running.clear();
        self.lease = self.lease.take().map(|_| new_lease_name());
    }
}

pub(super) fn new_lease_name() -> String {
    format!("explore-{:016x}", fastrand::u64(..))
}
