//! The state of one history while it runs, and its own writes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, bail};
use http::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use super::config::{Config, PATIENCE};
use super::data::{Data, Generated};
use super::id::{Id, Objects, meta};
use super::leaks::Leaks;
use super::ownership::Ownership;
use super::record::Record;
use super::replicas::Replicas;
use super::rules::{ClusterState, Violation};
use super::scope::{ObservedKind, Response};
use super::snapshot::Snapshot;
use super::view::{Change, Expectation, View};
use crate::Result;
use crate::installed::{Build, InstalledOperator};

/// How often the operator is looked at while nothing changes.
const TICK: Duration = Duration::from_millis(10);

/// The samples, as the user would have them in files.
pub(super) type Inputs = BTreeMap<Id, Value>;

/// What all histories share.
pub(super) struct Fixture<'a> {
    pub(super) config: &'a Config,
    pub(super) installed: InstalledOperator<'a>,
    pub(super) ownership: Ownership,
    pub(super) kinds: Vec<ObservedKind>,
    pub(super) samples: Inputs,
    /// The samples in the order in which they were given, since one may need another.
    pub(super) order: Vec<Id>,
    /// The schema of each kind that has a CRD.
    pub(super) schemas: BTreeMap<String, Value>,
    /// The samples that a controller is responsible for.
    pub(super) targets: Vec<Id>,
    /// Whether Kubernetes' controllers roll workloads out.
    pub(super) has_real_rollouts: bool,
    pub(super) generated: Generated,
    /// The kinds that the current release writes, and the earlier one does not.
    pub(super) newer_kinds: BTreeSet<String>,
}

#[derive(Clone)]
pub(super) struct Backup {
    pub(super) inputs: Inputs,
    pub(super) objects: Objects,
    pub(super) data: Data,
    /// Whether a Target has been deleted since, and with it what it had outside.
    pub(super) predates_a_deletion: bool,
}

pub(super) struct Runner<'a> {
    pub(super) fixture: &'a Fixture<'a>,
    pub(super) view: &'a mut View,
    pub(super) replicas: Replicas<'a>,
    pub(super) record: Record,
    pub(super) data: Data,
    pub(super) leaks: Leaks,
    /// What the outside system held at the last moment of rest.
    pub(super) outside: Value,
    /// How many Jobs each Target ran when it was installed.
    pub(super) jobs_of_an_install: BTreeMap<Id, usize>,
    pub(super) inputs: Inputs,
    /// The Targets that have been deleted, and not created again.
    pub(super) absent: BTreeSet<Id>,
    pub(super) backup: Option<Backup>,
    /// The objects that the history itself has created.
    pub(super) created: BTreeSet<Id>,
    /// The operator's writes that the view does not show yet.
    pub(super) expectations: Vec<Expectation>,
    /// The objects that the operator has written since this was last cleared. A status is `Kind name.status`.
    pub(super) recent_writes: Vec<String>,
    pub(super) checks_invariants: bool,
    pub(super) has_upgraded: bool,
    /// Set while a step keeps a rollout from ending, so that it is not waited for.
    pub(super) has_a_stuck_rollout: bool,
}

impl<'a> Runner<'a> {
    pub(super) fn new(fixture: &'a Fixture<'a>, view: &'a mut View) -> Self {
        Self {
            replicas: Replicas::new(&fixture.installed, fixture.config.options.cluster.clock(), &view.scope),
            fixture,
            view,
            record: Record::default(),
            data: Data::default(),
            leaks: Leaks::default(),
            outside: Value::Null,
            jobs_of_an_install: BTreeMap::new(),
            inputs: Inputs::new(),
            absent: BTreeSet::new(),
            backup: None,
            created: BTreeSet::new(),
            expectations: Vec::new(),
            recent_writes: Vec::new(),
            checks_invariants: true,
            has_upgraded: false,
            has_a_stuck_rollout: false,
        }
    }

    pub(super) fn state(&self) -> ClusterState<'a> {
        ClusterState {
            ownership: &self.fixture.ownership,
            objects: self.view.objects.clone(),
            spec_since: self.view.spec_since.clone(),
            targets: self.fixture.targets.clone(),
            record: self.record.clone(),
            ended_jobs: self.data.jobs.ended(),
            newer_kinds: (self.replicas.build == Build::Earlier).then_some(&self.fixture.newer_kinds),
        }
    }

    /// Whether this is a Secret that no spec can bring back.
    pub(super) fn is_generated(&self, id: &Id) -> bool {
        let values = format!("{id}.data.");
        let has_a_generated_value = self.fixture.generated.iter().any(|path| path.starts_with(&values));
        id.kind_name() == "Secret" && (has_a_generated_value || self.record.ensured.contains(id))
    }

    pub(super) async fn look_outside(&mut self) -> Result<()> {
        self.outside = self
            .fixture
            .config
            .options
            .outside_state(&self.view.scope.sandbox)
            .await?;
        Ok(())
    }

    /// Waits a moment, and takes in what has happened.
    pub(super) async fn tick(&mut self) -> Result<()> {
        if let Ok(event) = timeout(TICK, self.view.next()).await {
            if let Some(Change { id, object, is_gone }) = event? {
                self.data
                    .observe(&id, &object, is_gone, &self.record, &self.fixture.ownership);
            }
            for (name, holds) in self.fixture.config.invariants.iter().filter(|_| self.checks_invariants) {
                holds(&Snapshot(self.view)).map_err(|error| Violation::of(name, format!("{error:#}")))?;
            }
        }
        self.record_writes();
        self.replicas.remove_exited(&self.view.scope).await
    }

    pub(super) fn record_writes(&mut self) {
        let writes = std::mem::take(&mut self.replicas.proxy.traffic.lock().written);
        let events = std::mem::take(&mut self.replicas.proxy.traffic.lock().events);
        for object in writes.iter().map(|write| &write.response).chain(&events) {
            self.leaks.written_by_operator(object);
        }
        for write in writes {
            let Some(id) = self.view.scope.id_at(&write.path) else {
                self.recent_writes.push(write.path);
                continue;
            };
            let part = write.subresource.iter().map(|name| format!(".{name}"));
            self.recent_writes.push(format!("{id}{}", String::from_iter(part)));
            let is_a_deletion = write.verb == crate::proxy::Verb::Delete;
            self.expectations
                .push(Expectation::of(&id, is_a_deletion, &write.response));
            self.record.operator_wrote(&id, write, &self.fixture.ownership);
        }
        self.expectations
            .retain(|expectation| !self.view.satisfies(expectation));
    }

    /// For what depends on the cluster alone, so that it is no violation if it does not happen.
    pub(super) async fn wait_for(&mut self, what: &str, holds: impl Fn(&Self) -> bool) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        while !holds(self) {
            anyhow::ensure!(Instant::now() < deadline, "gave up waiting until {what}");
            self.tick().await?;
        }
        Ok(())
    }

    /// Sends a write, and waits until the view shows it.
    pub(super) async fn write(&mut self, method: Method, id: &Id, rest: &str, body: &Value) -> Result<Response> {
        let answer = self.view.scope.send(method.clone(), id, rest, body).await?;
        if let Response::Done(response) = &answer {
            let expectation = Expectation::of(id, method == Method::DELETE, response);
            if let Expectation::Deleted(_, uid) = &expectation {
                self.record.deleted_by_test.insert(uid.clone());
            } else {
                self.data.written_by_test(id, response);
                self.leaks.written_by_test(response, body);
            }
            let what = format!("the watch shows the write to {id}");
            self.wait_for(&what, |runner| runner.view.satisfies(&expectation))
                .await?;
        }
        Ok(answer)
    }

    pub(super) async fn create(&mut self, id: &Id, manager: &str, object: &Value) -> Result<Response> {
        let mut object = object.clone();
        let place = json!({"namespace": self.view.scope.namespace(id)?, "name": id.name()});
        json_patch::merge(&mut object, &json!({"metadata": place}));
        self.created.insert(id.clone());
        let query = format!("?fieldManager={manager}&fieldValidation=Strict");
        self.write(Method::POST, id, &query, &object).await
    }

    /// Creates a sample as it now is.
    pub(super) async fn create_input(&mut self, id: &Id) -> Result<()> {
        let input = self
            .inputs
            .get(id)
            .with_context(|| format!("{id} is no sample"))?
            .clone();
        match self.create(id, "kubectl-create", &input).await? {
            Response::Done(stored) => self.record.protect(id, &stored),
            Response::Conflict => bail!("cannot create {id}, as it exists; give `Explore` a cluster of its own"),
            Response::Refused(why) => bail!("cannot create {id}: {why}"),
        }
        self.absent.remove(id);
        Ok(())
    }

    /// `policy` is what becomes of its dependents. Returns false if there is no such object.
    pub(super) async fn delete(&mut self, id: &Id, policy: &str) -> Result<bool> {
        let options = json!({"propagationPolicy": policy});
        let answer = self.write(Method::DELETE, id, "", &options).await?;
        Ok(matches!(answer, Response::Done(_)))
    }

    /// Stops the operator, and waits for the writes that it had under way.
    pub(super) async fn stop_operator(&mut self) -> Result<()> {
        self.replicas.stop();
        let has_no_write = |runner: &Self| runner.replicas.proxy.traffic.lock().underway == 0;
        self.wait_for("the last write is answered", has_no_write).await?;
        self.record_writes();
        let is_current = |runner: &Self| runner.expectations.is_empty();
        self.wait_for("the watch shows the last write", is_current).await
    }

    /// Removes the chosen objects whatever their finalizers, as the loss of a cluster would, and returns them. The operator must
    /// not want them back.
    pub(super) async fn destroy(&mut self, is_chosen: impl Fn(&Self, &Id) -> bool) -> Result<Vec<Id>> {
        let mut destroyed = Vec::new();
        let deadline = Instant::now() + PATIENCE;
        // A controller of Kubernetes may make another pod or claim before it sees that its workload has gone.
        loop {
            let mut ids = Vec::from_iter(self.view.objects.keys().filter(|id| is_chosen(self, id)).cloned());
            let Some(first) = ids.first() else { return Ok(destroyed) };
            anyhow::ensure!(
                Instant::now() < deadline,
                "cannot delete {first}, as it keeps coming back"
            );
            ids.sort_by_key(|id| {
                ["Pod", "PersistentVolumeClaim"]
                    .iter()
                    .position(|kind| *kind == id.kind_name())
            });
            self.force_delete(&ids).await?;
            destroyed.extend(ids);
        }
    }

    async fn force_delete(&mut self, ids: &[Id]) -> Result<()> {
        for id in ids {
            let Some(object) = self.view.objects.get(id).cloned() else {
                continue;
            };
            self.record.deleted_by_test.insert(meta(&object, "uid").to_owned());
            // Only its finalizers are lost, as a webhook may refuse any other change.
            if !object["metadata"]["finalizers"].is_null() {
                let release = json!({"metadata": {"finalizers": null}});
                self.write(Method::PATCH, id, "", &release).await?;
            }
            self.delete(id, "Background").await?;
        }
        let uids = self.record.deleted_by_test.clone();
        let is_left = |object: &std::sync::Arc<Value>| uids.contains(meta(object, "uid"));
        let have_gone = |runner: &Self| !ids.iter().filter_map(|id| runner.view.objects.get(id)).any(is_left);
        self.wait_for("the deleted objects have gone", have_gone).await
    }
}
