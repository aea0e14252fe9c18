//! The upgrade itself, on a local control plane.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use kube::api::DeleteParams;
use kubewright_internal::outside::policy_annotation;
use kubewright_plane::Running;
use kubewright_plane::connection::Connection;
use kubewright_plane::launch::{self, Prepared, Settings};
use serde_json::{Value, json};

use super::builds::Build;
use super::findings::{self, State};
use super::leftovers;
use crate::dev::simulated_cluster;
use crate::session::{Destination, Session, Timeout, reference, title};
use crate::shell::step;

/// How long nothing may happen before a build counts as done.
const QUIET: Duration = Duration::from_secs(2);
/// These may get their pods restarted by `Fields`, so they count even if they are no children.
const WORKLOADS: [&str; 3] = ["daemonsets.apps", "deployments.apps", "statefulsets.apps"];

/// The cluster as `old` leaves its own samples, which are what its users have, and as `new` then does.
pub(super) async fn run(old: &Build, new: &Build, flags: &[String], timeout: Timeout) -> Result<(State, State)> {
    step("Starting a local control plane");
    let cluster = simulated_cluster().await?;
    let session = Session::open(&Destination::at(&cluster.kubeconfig)).await?;
    let stage = Stage {
        cluster,
        session,
        old,
        flags,
        timeout,
    };

    step("Running the earlier operator, with its samples");
    let mut running = Some(stage.start(old).await.context("the earlier operator does not start")?);
    let states = stage.upgrade(&mut running, new).await;
    // What the samples have made outside this cluster would be in the way of the next run.
    if let Err(error) = stage.clean_up(running).await {
        eprintln!("warning: what the samples made outside the cluster may be left: {error:#}");
    }
    states
}

struct Stage<'a> {
    cluster: Connection,
    session: Session,
    old: &'a Build,
    flags: &'a [String],
    timeout: Timeout,
}

impl Stage<'_> {
    /// `running` has whichever operator runs, also after a failure.
    async fn upgrade(&self, running: &mut Option<Running>, new: &Build) -> Result<(State, State)> {
        let earlier = running.as_mut().context("no operator runs")?;
        self.apply_samples().await?;
        let before = self.settle(earlier).await?;
        if let Some(why) = before.samples.iter().find_map(findings::unready) {
            bail!("with the earlier operator, {why}. Add what it needs to deploy/samples, or give a longer --timeout");
        }
        ensure!(
            !(before.samples.is_empty() && before.objects.is_empty()),
            "the earlier operator has nothing to work on; give deploy/samples an object"
        );
        earlier.stop().await?;
        *running = None;
        self.remove_webhooks().await?;

        step("Running this one in its place");
        let started = self.start(new).await.context("the operator does not start")?;
        let after = self.settle(running.insert(started)).await;
        running.take_if(|_| after.is_err());
        Ok((before, after?))
    }

    async fn clean_up(&self, running: Option<Running>) -> Result<()> {
        let domain = &self.old.description.domain;
        let samples = self.samples().await?;
        let mut running = match running {
            Some(running) => running,
            None if samples.iter().any(|it| leftovers::has_resources(it, domain)) => self.start(self.old).await?,
            None => return Ok(()),
        };
        let (doomed, left) = leftovers::divide(samples, &self.old.description);
        for sample in left {
            eprintln!(
                "warning: the outside resources of the {} are left, as they may not be only its own",
                title(&sample)
            );
        }
        let manage = json!({"annotations": {policy_annotation(domain): "manage"}});
        self.session.patch_metadata(&doomed, manage).await?;
        self.session
            .delete(&doomed, &DeleteParams::background(), self.timeout)
            .await?;
        running.stop().await
    }

    async fn start(&self, build: &Build) -> Result<Running> {
        // Every restart is to show. Unlike a flag, the variable means nothing to a release that has no pacing.
        let settings = Settings {
            flags: self.flags.to_vec(),
            variables: vec![("OPERATOR_RESTART_BUDGET".to_owned(), "off".to_owned())],
            ..Settings::default()
        };
        let description = launch::describe(&build.executable)?;
        Prepared::new(self.cluster.clone(), &description, settings)
            .await?
            .spawn(&build.executable)
            .await
    }

    async fn apply_samples(&self) -> Result<()> {
        let namespaces = self
            .old
            .samples
            .iter()
            .filter_map(|it| it["metadata"]["namespace"].as_str());
        let namespaces = Vec::from_iter(namespaces.map(|name| reference("v1", "Namespace", None, name)));
        for object in namespaces.iter().chain(&self.old.samples) {
            // The API server learns of the webhooks through a watch.
            let apply = async || match self.session.apply(object, &object.to_string()).await {
                Err(error) if format!("{error:#}").contains("failed calling webhook") => Ok(Some(format!("{error:#}"))),
                applied => applied.map(|()| None),
            };
            self.timeout.wait(apply).await?;
        }
        Ok(())
    }

    /// A build that has none would not replace them, and nothing answers them any more.
    async fn remove_webhooks(&self) -> Result<()> {
        let name = self.old.description.names().webhook_configuration();
        let kinds = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];
        let objects = kinds.map(|kind| reference("admissionregistration.k8s.io/v1", kind, None, &name));
        self.session
            .delete(&objects, &DeleteParams::default(), self.timeout)
            .await
    }

    /// Waits until the samples are ready and the operator is idle, or for as long as it may.
    async fn settle(&self, operator: &Running) -> Result<State> {
        let started = Instant::now();
        let (mut last_passes, mut quiet_since) = (None, started);
        loop {
            let metric = async |name| operator.metric(name, &[]).await.ok();
            let passes = metric("controller_runtime_reconcile_total").await;
            let mut is_busy = passes != last_passes;
            for gauge in [
                "kubewright_caches_unsynced",
                "workqueue_depth",
                "controller_runtime_active_workers",
            ] {
                is_busy |= metric(gauge).await.is_some_and(|value| value > 0.0);
            }
            last_passes = passes;
            let samples = self.samples().await?;
            if is_busy || samples.iter().any(|it| findings::unready(it).is_some()) {
                quiet_since = Instant::now();
            }
            let is_overdue = !self.timeout.0.is_zero() && started.elapsed() > self.timeout.0;
            if quiet_since.elapsed() > QUIET || is_overdue {
                // An operator that has died is quiet too.
                let answer = operator.metric("kubewright_caches_unsynced", &[]).await;
                ensure!(
                    answer.is_ok_and(|it| it == 0.0),
                    "the operator does not work:\n{}",
                    operator.log()
                );
                let objects = self.objects().await?;
                return Ok(State { samples, objects });
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    async fn samples(&self) -> Result<Vec<Value>> {
        let mut samples = Vec::new();
        for sample in &self.old.samples {
            samples.push(self.session.get(sample).await?);
        }
        Ok(samples)
    }

    /// What the earlier operator may have made, each with its resource.
    async fn objects(&self) -> Result<Vec<(String, Value)>> {
        let description = &self.old.description;
        let label = format!("{}/managed-by={}", description.domain, description.name);
        let rules = description
            .rules
            .iter()
            .filter(|rule| rule.verbs.contains("create") && rule.verbs.contains("watch"));
        let resources = rules.map(findings::resource_of).filter(|it| !it.contains('*'));
        let mut objects = Vec::new();
        for resource in BTreeSet::from_iter(resources.chain(WORKLOADS.map(String::from))) {
            let labels = if WORKLOADS.contains(&&*resource) { "" } else { &label };
            let listed = self.session.list(&resource, None, labels).await?;
            objects.extend(listed.into_iter().map(|object| (resource.clone(), object)));
        }
        Ok(objects)
    }
}
