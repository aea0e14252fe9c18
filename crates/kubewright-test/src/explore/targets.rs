//! The steps that delete, create, replace and copy a Target.

use std::collections::BTreeSet;

use http::Method;
use k8s_openapi::jiff::Timestamp;
use kubewright_internal::json::merge_patch;
use serde_json::Value;
use tokio::time::Instant;

use super::drift::exported;
use super::id::{Id, meta};
use super::ownership;
use super::rules::{self, problem};
use super::runner::Runner;
use super::scope::Response;
use crate::Result;

impl Runner<'_> {
    /// Returns false if it is not there.
    pub(super) async fn delete_target(&mut self, id: &Id, policy: &str) -> Result<bool> {
        self.absent.insert(id.clone());
        self.record.being_replaced.clear();
        let was_there = self.delete(id, policy).await?;
        self.data.target_deleted(id);
        if let Some(backup) = &mut self.backup {
            backup.predates_a_deletion = true;
        }
        Ok(was_there)
    }

    /// Waits for a deleted Target to go. If it stays, its spec is reverted, and then the other Targets are deleted, since either
    /// may hold it on purpose.
    pub(super) async fn wait_for_deletion(&mut self, id: &Id) -> Result<()> {
        if self.view.objects.contains_key(id) {
            self.settle().await?;
        }
        if self.view.objects.contains_key(id) && self.revert(id).await? {
            self.settle().await?;
        }
        self.run_newer_cleanups(id).await?;
        for other in self
            .fixture
            .order
            .iter()
            .rev()
            .filter(|it| self.fixture.targets.contains(it))
        {
            if self.view.objects.contains_key(id) && !self.absent.contains(other) {
                self.delete_target(other, "Background").await?;
                self.settle().await?;
            }
        }
        self.require_gone(id).await
    }

    async fn require_gone(&mut self, id: &Id) -> Result<()> {
        self.run_newer_cleanups(id).await?;
        let left = |runner: &Self| {
            let finalizers = runner.view.objects.get(id).map(|it| &it["metadata"]["finalizers"]);
            Vec::from_iter(finalizers.map(|names| problem(id, format!("is held by {names}"))))
        };
        self.require(rules::NOTHING_LEFT, left).await
    }

    pub(super) async fn create_again(&mut self, id: &Id) -> Result<()> {
        self.wait_for_deletion(id).await?;
        // The API server keeps times to the second, and no claim with data on it is as young as a new Target.
        let claims = self
            .view
            .objects
            .iter()
            .filter(|(id, _)| id.kind_name() == "PersistentVolumeClaim");
        let made = claims.filter_map(|(_, claim)| meta(claim, "creationTimestamp").parse::<Timestamp>().ok());
        let newest = made.map(Timestamp::as_second).max();
        self.wait_for("the claims are a second old", |_| {
            Some(Timestamp::now().as_second()) > newest
        })
        .await?;
        self.create_input(id).await
    }

    pub(super) async fn orphan(&mut self, id: &Id) -> Result<bool> {
        self.settle().await?;
        let state = self.state();
        let Some(target) = state.objects.get(id).filter(|_| !self.absent.contains(id)) else {
            return Ok(false);
        };
        if !self.children_would_be_known(&state.objects) {
            return Ok(false);
        }
        let children = Vec::from_iter(state.children_of(target));
        // An operator that misses the deletion can tell its kind only by the references that the children have lost.
        if children.iter().all(|(_, child)| ownership::controller(child).is_none()) {
            self.replicas.proxy.traffic.lock().armed = None;
            let lag_ends = self.replicas.proxy.traffic.lock().busy_until;
            self.wait_for("the watches are prompt again", |_| Some(Instant::now()) > lag_ends)
                .await?;
            self.settle().await?;
        }
        let protected = self.record.protected.clone();
        for (id, child) in children {
            self.record.protect(id, child);
        }
        self.delete_target(id, "Orphan").await?;
        self.wait_for_deletion(id).await?;
        self.record.protected = protected;
        Ok(true)
    }

    /// `kubectl replace -f`, which drops the annotations and finalizers that the file does not have.
    pub(super) async fn replace_target(&mut self, id: &Id, force: bool) -> Result<bool> {
        if self.absent.contains(id) {
            return Ok(false);
        }
        if force {
            self.delete_target(id, "Background").await?;
            self.create_again(id).await?;
            return Ok(true);
        }
        self.record.last_applied.remove(id);
        let file = self.inputs[id].clone();
        self.overwrite(id, &file).await
    }

    /// Creates a copy as `kubectl get -o yaml` prints the Target, under another name. Once it has settled, it is deleted again.
    pub(super) async fn copy_target(&mut self, id: &Id, to: &Id) -> Result<bool> {
        self.settle().await?;
        let Some(original) = self.view.objects.get(id).filter(|_| !self.absent.contains(id)) else {
            return Ok(false);
        };
        let file = exported(id.kind(), original);
        let before: BTreeSet<Id> = self.view.objects.keys().cloned().collect();
        // An author's invariants are about the samples alone, as in "there is one primary".
        self.checks_invariants = false;
        let created = self.create(to, "kubectl-client-side-apply", &file).await?;
        if let Response::Done(copy) = &created {
            self.settle().await?;
            self.check(rules::FRESH, self.skipped_jobs(id, to))?;
            self.delete_copy(id, to).await?;
            self.destroy_what_it_retained(copy, &before).await?;
        }
        self.checks_invariants = true;
        Ok(matches!(created, Response::Done(_)))
    }

    /// The copy has the original's annotations, which must not tell it that its own work is done.
    fn skipped_jobs(&self, original: &Id, copy: &Id) -> Vec<rules::Problem> {
        let expected = self.jobs_of_an_install.get(original).copied().unwrap_or(0);
        let found = self.data.jobs.count_of(copy.name());
        let is_comparable = self.inputs == self.fixture.samples && self.state().unready().is_empty();
        let what = format!("has run {found} Jobs, and {original} ran {expected} when it was new");
        Vec::from_iter((is_comparable && found < expected).then(|| problem(copy, what)))
    }

    async fn delete_copy(&mut self, original: &Id, copy: &Id) -> Result<()> {
        self.delete(copy, "Background").await?;
        self.data.jobs.forget_those_of(copy.name());
        self.settle().await?;
        if self.view.objects.contains_key(copy) {
            // Its spec may hold it on purpose.
            let revert = merge_patch(&self.inputs[original], &self.fixture.samples[original]);
            self.write(Method::PATCH, copy, "", &revert).await?;
            self.settle().await?;
        }
        self.require_gone(copy).await
    }

    /// Its claims would otherwise count as the samples' data.
    async fn destroy_what_it_retained(&mut self, copy: &Value, before: &BTreeSet<Id>) -> Result<()> {
        let is_retained = |runner: &Self, id: &Id| {
            let is_a_claim = id.kind_name() == "PersistentVolumeClaim";
            !before.contains(id) && (is_a_claim || runner.fixture.ownership.retain(&runner.view.objects[id], copy))
        };
        for id in self.destroy(is_retained).await? {
            self.data.secrets.forget(&id);
        }
        self.settle().await
    }
}
