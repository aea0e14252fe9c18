//! Carries the steps out. One that does not fit the cluster as it is, or that the API server refuses, does nothing.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use http::Method;
use kubewright_internal::json::merge_patch;
use serde_json::{Value, json};

use super::drift::exported;
use super::id::{Id, NEIGHBOUR, Objects};
use super::replicas::new_lease_name;
use super::runner::Runner;
use super::scope::Response;
use super::step::{Action, Addition};
use crate::Result;
use crate::installed::Build;
use crate::proxy::When;

/// A write by hand is tried this often while the operator keeps changing the same child.
const ATTEMPTS: usize = 10;

impl Runner<'_> {
    /// Returns whether the action had an effect.
    pub(super) async fn perform(&mut self, action: &Action) -> Result<bool> {
        let is_a_target = |id: &Id| self.fixture.targets.contains(id);
        match action {
            Action::Edit { object, patch } => return self.edit(object, patch).await,
            Action::Delete { object } if self.inputs.contains_key(object) && !is_a_target(object) => {
                bail!("{object} is neither a Target nor a child")
            }
            Action::Delete { object } if is_a_target(object) => return self.delete_target(object, "Background").await,
            Action::Delete { object } => return self.delete(object, "Background").await,
            Action::Orphan { object } if !is_a_target(object) => bail!("{object} is no Target"),
            Action::Orphan { object } => return self.orphan(object).await,
            Action::Create { object } if self.absent.contains(object) => self.create_again(object).await?,
            Action::Create { .. } => return Ok(false),
            Action::Backup => self.backup = Some(self.back_up()),
            Action::Restore => return self.restore().await,
            Action::VeleroRestore { running } => return self.restore_as_velero(*running).await,
            Action::Change { object, field, to } => {
                let change = |child: &mut Value| field.get_mut(child).map(|value| *value = to.clone());
                return self.update(object, "kubectl-edit", change).await;
            }
            Action::Remove { object, field } => {
                return self
                    .update(object, "kubectl-edit", |it| field.remove(it).map(drop))
                    .await;
            }
            Action::Add { object, what } => return self.update(object, "injector", |it| what.add_to(it)).await,
            Action::Strip { object, what } => {
                let strip = |child: &mut Value| {
                    what.strip_from(child);
                    Some(())
                };
                return self.update(object, "kubectl-patch", strip).await;
            }
            Action::Replace { object, force } if is_a_target(object) => {
                return self.replace_target(object, *force).await;
            }
            Action::Copy { object, to } if is_a_target(object) => return self.copy_target(object, to).await,
            Action::Replace { object, force } => return self.replace(object, *force).await,
            Action::Copy { object, to } => return self.copy(object, to).await,
            Action::RolloutRestart { object } => {
                return self
                    .update(object, "kubectl-rollout", |it| Addition::RestartedAt.add_to(it))
                    .await;
            }
            Action::RefusePods { object } => return self.refuse_pods(object).await,
            Action::AdvanceClock { minutes } => {
                self.record.has_moved_the_clock = true;
                self.replicas
                    .advance_clock(Duration::from_secs(u64::from(*minutes) * 60));
            }
            Action::Own { name } => return self.take_own_step(name).await,
            Action::Crash => {
                let Some(leader) = self.replicas.leader() else {
                    return Ok(false);
                };
                leader.crash.happen();
                self.replicas.remove_exited(&self.view.scope).await?;
            }
            Action::Restart => return self.shut_leader_down().await,
            Action::Upgrade => return self.switch_to(Build::Current).await,
            Action::RollBack => return self.switch_to(Build::Earlier).await,
            Action::ChangeLeader => {
                if self.replicas.lease.is_none() {
                    self.stop_operator().await?;
                    self.replicas.lease = Some(new_lease_name());
                    self.settle().await?;
                }
                return self.shut_leader_down().await;
            }
            Action::Inject { fault, after } => {
                self.replicas.proxy.traffic.lock().armed = Some((*fault, When::After(*after)));
            }
        }
        Ok(true)
    }

    /// It starts from rest, so that it finds what the samples ask for. What it removes or changes is no loss of the operator's.
    async fn take_own_step(&mut self, name: &str) -> Result<bool> {
        let Some(step) = self.fixture.config.own_steps.get(name) else {
            bail!("there is no step `{name}`; give it to `Explore::step`")
        };
        self.settle_between_steps().await?;
        if !self.absent.is_empty() || !self.state().unready().is_empty() {
            return Ok(false);
        }
        step(&self.view.scope.sandbox)
            .await
            .with_context(|| format!("the step `{name}` failed"))?;
        self.look_outside().await?;
        self.data.outside.keep_only_what_is_in(&self.outside);
        Ok(true)
    }

    async fn edit(&mut self, id: &Id, patch: &Value) -> Result<bool> {
        let Some(old) = self.inputs.get(id) else {
            bail!("{id} is no sample")
        };
        let mut input = old.clone();
        json_patch::merge(&mut input, patch);
        if input == *old {
            return Ok(false);
        }
        // The spec must do for a fresh install too, which a rule for updates alone would not show.
        let trial = self.view.scope.send(Method::POST, id, "?dryRun=All", &input).await?;
        if matches!(trial, Response::Refused(_)) {
            return Ok(false);
        }
        // The operator may act on the edit before the watch shows it.
        self.data.edited();
        if !self.absent.contains(id) {
            let answer = self
                .write(Method::PATCH, id, "?fieldManager=kubectl-patch", patch)
                .await?;
            if !matches!(answer, Response::Done(_)) {
                return Ok(false);
            }
        }
        self.inputs.insert(id.clone(), input);
        Ok(true)
    }

    /// Gives a Target its sample's spec again. Returns false if it has that, or if admission does not let it go back.
    pub(super) async fn revert(&mut self, id: &Id) -> Result<bool> {
        let patch = merge_patch(&self.inputs[id], &self.fixture.samples[id]);
        let was_absent = self.absent.remove(id);
        let reverted = self.edit(id, &patch).await;
        self.absent.extend(was_absent.then(|| id.clone()));
        reverted
    }

    /// Whether each child has an annotation that outlasts its references. What `Direct` has created never had one.
    pub(super) fn children_would_be_known(&self, objects: &Objects) -> bool {
        let record = &self.record;
        let declared = |id: &&Id| record.ever_declared.contains_key(id) || record.ensured.contains(id);
        let mut children = record.children.iter().filter(declared).filter_map(|id| objects.get(id));
        children.all(|child| self.fixture.ownership.has_an_annotation(child))
    }

    /// Reads an object, changes it and writes it back, as `kubectl edit` does.
    pub(super) async fn update(
        &mut self,
        id: &Id,
        manager: &str,
        change: impl Fn(&mut Value) -> Option<()>,
    ) -> Result<bool> {
        for _ in 0..ATTEMPTS {
            let Some(old) = self.view.objects.get(id).cloned() else {
                break;
            };
            let mut new = Value::clone(&old);
            let is_changed = change(&mut new).is_some() && new != *old;
            if !is_changed || !(self.fixture.targets.contains(id) || self.fixture.ownership.has_any(&new)) {
                break;
            }
            match self
                .write(Method::PUT, id, &format!("?fieldManager={manager}"), &new)
                .await?
            {
                Response::Done(stored) => {
                    self.record.another_wrote(id, &stored, &self.fixture.ownership);
                    return Ok(true);
                }
                Response::Conflict => {
                    let has_moved_on = |it: &Self| it.view.objects.get(id).is_none_or(|now| !Arc::ptr_eq(now, &old));
                    self.wait_for("the watch shows the other write", has_moved_on).await?;
                }
                Response::Refused(_) => break,
            }
        }
        Ok(false)
    }

    /// What `kubectl replace` does without `--force`.
    pub(super) async fn overwrite(&mut self, id: &Id, file: &Value) -> Result<bool> {
        let overwrite = |object: &mut Value| {
            let version = object["metadata"]["resourceVersion"].take();
            *object = file.clone();
            object["metadata"]["resourceVersion"] = version;
            Some(())
        };
        self.update(id, "kubectl-replace", overwrite).await
    }

    async fn replace(&mut self, id: &Id, force: bool) -> Result<bool> {
        let Some(live) = self.view.objects.get(id).cloned() else {
            return Ok(false);
        };
        let saved = self.backup.as_ref().and_then(|backup| backup.objects.get(id));
        let mut file = exported(id.kind(), saved.unwrap_or(&live));
        let references = &live["metadata"]["ownerReferences"];
        json_patch::merge(&mut file, &json!({"metadata": {"ownerReferences": references}}));
        if !self.fixture.ownership.has_any(&file) {
            return Ok(false);
        }
        // What comes back may be just what an earlier spec declared, and then it needs no apply.
        self.record.last_applied.remove(id);
        if !force {
            return self.overwrite(id, &file).await;
        }
        self.delete(id, "Background").await?;
        if let Response::Done(stored) = self.create(id, "kubectl-replace", &file).await? {
            self.record.another_wrote(id, &stored, &self.fixture.ownership);
        }
        Ok(true)
    }

    async fn copy(&mut self, id: &Id, to: &Id) -> Result<bool> {
        let Some(original) = self.view.objects.get(id).cloned() else {
            return Ok(false);
        };
        // The operator watches that namespace only in the histories that use it.
        if to.namespace() == Some(NEIGHBOUR) && !self.replicas.watch_neighbour {
            self.stop_operator().await?;
            self.replicas.watch_neighbour = true;
        }
        let Response::Done(copy) = self.create(to, "replicator", &exported(id.kind(), &original)).await? else {
            return Ok(false);
        };
        self.record.forget(to);
        self.record.protect(to, &copy);
        Ok(true)
    }

    async fn shut_leader_down(&mut self) -> Result<bool> {
        let Some(leader) = self.replicas.leader() else {
            return Ok(false);
        };
        leader.terminate();
        self.wait_for("the operator has shut down", |it| !it.replicas.any_is_terminating())
            .await?;
        Ok(true)
    }
}
