//! The steps that back the cluster up, lose it and restore it, and what a person does after a loss.

use std::collections::{BTreeMap, BTreeSet};

use http::Method;
use kubewright_internal::json::items;
use serde_json::{Value, json};

use super::drift::exported;
use super::id::{Id, is_terminating};
use super::runner::{Backup, Runner};
use super::scope::Response;
use super::velero;
use crate::Result;

const MANAGER: &str = "velero-server";

impl Runner<'_> {
    fn is_in_a_backup(&self, id: &Id) -> bool {
        self.record.was_made_by_operator(id) || self.inputs.contains_key(id)
    }

    /// Velero also takes what Kubernetes has made for the workloads.
    fn is_in_a_velero_backup(&self, id: &Id) -> bool {
        let is_a_workloads = ["PersistentVolumeClaim", "Pod"].contains(&id.kind_name());
        self.is_in_a_backup(id) || (is_a_workloads && self.view.scope.is_in_its_namespaces(id))
    }

    pub(super) fn back_up(&self) -> Backup {
        let mut objects = self.view.objects.clone();
        objects.retain(|id, object| self.is_in_a_velero_backup(id) && !is_terminating(object));
        let mut data = self.data.clone();
        // The watch may show a new Secret before it is known to be a child.
        for id in self.view.objects.keys().filter(|id| !objects.contains_key(id)) {
            data.secrets.forget(id);
        }
        Backup {
            inputs: self.inputs.clone(),
            objects,
            data,
            predates_a_deletion: false,
        }
    }

    /// Creates the samples and then the children, while the operator is stopped.
    pub(super) async fn restore(&mut self) -> Result<bool> {
        let Some(backup) = self.lose_cluster(Self::is_in_a_backup).await? else {
            return Ok(false);
        };
        let mut objects = Vec::from_iter(&backup.objects);
        objects.retain(|(id, _)| self.is_in_a_backup(id));
        let position = |id: &Id| self.fixture.order.iter().position(|sample| sample == id);
        objects.sort_by_key(|(id, _)| (id.kind() != "Namespace", position(id).unwrap_or(usize::MAX)));
        for (id, object) in objects {
            self.restore_object(id, &exported(id.kind(), object), &Value::Null)
                .await?;
        }
        Ok(true)
    }

    /// A running operator gets to finish before each kind, which is the most that it can get ahead of the restore.
    pub(super) async fn restore_as_velero(&mut self, is_running: bool) -> Result<bool> {
        let Some(backup) = self.lose_cluster(Self::is_in_a_velero_backup).await? else {
            return Ok(false);
        };
        let mut kinds = BTreeMap::<_, Vec<_>>::new();
        for (id, object) in &backup.objects {
            let rank = velero::rank(&self.view.scope.kind(id.kind_name())?.api);
            kinds.entry(rank).or_default().push((id, object));
        }
        for objects in kinds.into_values() {
            if is_running {
                self.wait_until_quiet().await?;
            }
            for (id, object) in objects {
                if let Some(restored) = velero::restored(id.kind(), object) {
                    self.restore_object(id, &restored, &object["metadata"]["managedFields"])
                        .await?;
                }
            }
        }
        Ok(true)
    }

    /// Returns the last backup, or one that is taken now. If that could not be restored, nothing is lost.
    async fn lose_cluster(&mut self, is_lost: fn(&Self, &Id) -> bool) -> Result<Option<Backup>> {
        self.stop_operator().await?;
        let backup = self.backup.clone().unwrap_or_else(|| self.back_up());
        if !self.children_would_be_known(&backup.objects) {
            return Ok(None);
        }
        let before_the_loss = self.data.clone();
        self.destroy(is_lost).await?;
        self.data.rewind(before_the_loss, backup.data.clone());
        if backup.predates_a_deletion || self.fixture.targets.iter().any(|id| !backup.objects.contains_key(id)) {
            self.data.outside = Default::default();
        } else if backup.inputs != self.inputs {
            self.data.outside.edited();
        }
        self.record.last_applied.clear();
        self.record.being_replaced.clear();
        self.absent = self.fixture.targets.iter().cloned().collect();
        self.inputs = backup.inputs.clone();
        Ok(Some(backup))
    }

    /// A real tool also skips what exists, and what it cannot restore.
    async fn restore_object(&mut self, id: &Id, object: &Value, managed_fields: &Value) -> Result<()> {
        let mut stored = match self.create(id, MANAGER, object).await? {
            Response::Done(stored) => stored,
            Response::Conflict if id.kind_name() == "PersistentVolumeClaim" => {
                self.data.lose_claim(id, "was made anew, so the restore skipped it");
                return Ok(());
            }
            Response::Conflict | Response::Refused(_) => return Ok(()),
        };
        // Whoever creates an object manages all its fields, so Velero puts the managers back afterwards.
        if !managed_fields.is_null() {
            let patch = json!({"metadata": {"managedFields": managed_fields}});
            let query = format!("?fieldManager={MANAGER}");
            if let Response::Done(patched) = self.write(Method::PATCH, id, &query, &patch).await? {
                stored = patched;
            }
        }
        if self.inputs.contains_key(id) {
            self.record.protect(id, &stored);
        } else if self.record.children.contains(id) {
            self.record.another_wrote(id, &stored, &self.fixture.ownership);
        }
        self.absent.remove(id);
        Ok(())
    }

    /// An operator rightly waits for a person if the test has deleted a password or data, or has cut a Job short.
    pub(super) async fn recover_by_hand(&mut self) -> Result<()> {
        if self.state().unready().is_empty() {
            return Ok(());
        }
        for (id, secret) in self.data.secrets.missing() {
            if self.is_generated(&id) {
                self.restore_object(&id, &exported(id.kind(), &secret), &Value::Null)
                    .await?;
            }
        }
        self.settle_between_steps().await?;
        self.give_up_lost_data().await?;
        for id in &self.fixture.targets {
            let target = self.view.objects.get(id).filter(|_| self.data.jobs.may_be_lost());
            let notes = target.map_or(Vec::new(), |target| self.fixture.ownership.notes_of_lost_jobs(target));
            for note in notes {
                self.data.jobs.allow_reruns();
                self.remove_note(id, &note).await?;
            }
        }
        Ok(())
    }

    /// Runs the command that `Ready` gives. A Target may show its loss only once another that it uses is ready. If it was the
    /// operator that lost the data, the rule on data has seen that.
    async fn give_up_lost_data(&mut self) -> Result<()> {
        let mut removed = BTreeSet::new();
        loop {
            let mut targets = self.fixture.targets.iter();
            let next = targets.find_map(|id| Some((id.clone(), note_of_lost_data(self.view.objects.get(id)?)?)));
            match next {
                Some((id, note)) if removed.insert((id.clone(), note.clone())) => self.remove_note(&id, &note).await?,
                _ => return Ok(()),
            }
        }
    }

    async fn remove_note(&mut self, target: &Id, note: &str) -> Result<()> {
        let patch = json!({"metadata": {"annotations": {note: null}}});
        self.write(Method::PATCH, target, "?fieldManager=kubectl-annotate", &patch)
            .await?;
        self.settle_between_steps().await
    }
}

/// The annotation that the command in a Target's conditions removes, if they say that a claim or an outside resource is lost.
fn note_of_lost_data(target: &Value) -> Option<String> {
    let mut conditions = items(&target["status"]["conditions"]);
    let lost = conditions.find(|it| it["reason"] == "ClaimLost" || it["reason"] == "ResourceLost")?;
    let mut words = lost["message"].as_str()?.split([' ', '\'', '`']);
    let removal = words.find(|word| word.contains("/note."))?;
    removal.strip_suffix('-').map(str::to_owned)
}
