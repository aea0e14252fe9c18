//! Finds out whether a change to a child is a restart that a new build causes, and if so, whether it is the Target's turn.

use std::sync::Arc;

use kubewright_internal::json::{Difference, differences, drop_nulls};
use kubewright_internal::restarts::restarts_pods;
use serde_json::{Value, json};

use super::desired::{ApplyMode, Desired};
use super::marks::Marks;
use super::ownership;
use crate::assignment::restarts::{Health, Pacer, Rank, Waiter};
use crate::model::{ApiError, Object, READY, Readiness, Result, StatusSchema, stable_hash};
use crate::pass::decide::drift::Drift;
use crate::pass::decide::restart_cause::{self, NewerInputs};
use crate::pass::state::{ChildKind, HeldChild, HeldUpdate, PassContext};
use crate::pass::writes;

/// A child of ours that is declared otherwise than it was last applied.
pub(super) struct Update<'a> {
    marks: Marks<'a>,
    desired: &'a Desired,
    pub(super) live: Arc<Object>,
    pacer: &'a Pacer,
}

impl<'a> Update<'a> {
    /// `None` for nearly every apply: one that creates or repairs a child, or that changes what this very process has applied.
    pub(super) fn of(marks: Marks<'a>, desired: &'a Desired) -> Option<Self> {
        let Marks { pass, handle, .. } = marks;
        let kind = handle.kind();
        let pacer = pass.controller.pacer.as_deref()?;
        let may_restart = kind.may_run_pods() || kind.is_secret() || kind.is("", "ConfigMap");
        if !may_restart || matches!(desired.mode, ApplyMode::CreateOnce | ApplyMode::Repair) || pass.target.terminating
        {
            return None;
        }
        let live = ownership::find(pass, handle, &desired.key).ok()??;
        let applied = live.meta().annotations.remove(&pass.cluster().identity.hash_annotation);
        let applied = applied.and_then(|hash| u64::from_str_radix(&hash, 16).ok());
        let is_this_builds = applied.is_some() && live.last_apply().map(|it| it.hashes.body) == applied;
        let is_an_update = applied != Some(desired.hashes.body) && !is_this_builds && !live.terminating;
        is_an_update.then_some(Self {
            marks,
            desired,
            live,
            pacer,
        })
    }

    /// What the child is to stay like, if it has to wait.
    pub(super) async fn hold(&self) -> Result<Option<Arc<Object>>, ApiError> {
        let Self {
            marks: Marks { pass, handle, .. },
            pacer,
            ..
        } = *self;
        let (id, wanted) = (handle.kind().id(&self.desired.key), self.wanted());
        let spec = restart_cause::spec_of(&pass.target);
        let update = pass.controller.memory.of(pass.key(), |it| it.held_update.clone());
        let update = update.unwrap_or(HeldUpdate {
            spec: spec.clone(),
            ..HeldUpdate::default()
        });
        let held = update.children.get(&id).filter(|it| it.was.uid == self.live.uid);
        if update.is_carried || update.spec != spec || held.is_some_and(|it| it.wanted != wanted) {
            carry(pass);
            return Ok(None);
        }
        let Some(workload) = self.workload().filter(|(handle, it)| ready_pods(handle, it) > 0) else {
            return Ok(None);
        };
        if held.is_none()
            && !self
                .is_the_builds_restart(&workload.1, !update.children.is_empty())
                .await?
        {
            return Ok(None);
        }
        let token = format!(
            "{:08x}",
            update.children.values().next().map_or(wanted, |it| it.wanted) >> 32
        );
        let waiter = self.waiter(&workload, &token);
        if pass.cluster().is_dry_run() {
            pass.pacing.lock().would_wait.get_or_insert(waiter.rank);
            return Ok(None);
        }
        let Some(obstacle) = pacer.ask(&pass.controller.id_of(pass.key()), waiter).await? else {
            pass.pacing.lock().has_restarted = true;
            return Ok(None);
        };
        pass.pacing.lock().held = Some((obstacle, token));
        let was = held.map_or(&self.live, |it| &it.was).clone();
        pass.controller.memory.of(pass.key(), |it| {
            let children = &mut it.held_update.get_or_insert(update).children;
            children.insert(
                id,
                HeldChild {
                    was: was.clone(),
                    wanted,
                },
            );
        });
        Ok(Some(was))
    }

    /// The hash of the declaration, without what may change while the child is held.
    fn wanted(&self) -> u64 {
        let mut body = self.desired.body.clone();
        json_patch::merge(
            &mut body,
            &json!({"metadata": null, "spec": {"replicas": null, "updateStrategy": null}}),
        );
        stable_hash(&mut body)
    }

    /// The child itself, or the workload that has a checksum of it. New settings must not reach old pods ahead of their turn.
    fn workload(&self) -> Option<(Arc<ChildKind>, Arc<Object>)> {
        let (key, is_itself) = (&self.desired.key, self.marks.handle.kind().may_run_pods());
        workloads(self.marks.pass).into_iter().find(|(handle, workload)| {
            let is_beside_it =
                handle.kind().site == self.marks.handle.kind().site && workload.key.namespace() == key.namespace();
            match is_itself {
                true => workload.uid == self.live.uid,
                false => {
                    is_beside_it && restart_cause::is_summed_up_in(&workload.part().unwrap_or_default(), key.name())
                }
            }
        })
    }

    async fn is_the_builds_restart(&self, workload: &Object, is_already_held: bool) -> Result<bool, ApiError> {
        let pass = self.marks.pass;
        let annotations = workload.meta().annotations;
        let applied_for = annotations.get(&pass.cluster().identity.spec_annotation);
        if !is_already_held && restart_cause::has_a_pending_edit(&pass.target, applied_for) {
            return Ok(false);
        }
        let changes = self.restarting_changes().await?;
        let newer = self.newer_inputs();
        if !self.marks.handle.kind().may_run_pods() {
            // Settings can be made of anything that the pass has read.
            return Ok(!changes.is_empty() && !newer.secret && !newer.config_map);
        }
        let has_a_secrets_value = |text: &str| pass.secret_values.mask(text) != text;
        if restart_cause::follows_from_an_input(&changes, newer, &pass.target.meta(), has_a_secrets_value) {
            carry(pass);
            return Ok(false);
        }
        Ok(!changes.is_empty())
    }

    /// The API server fills in defaults and webhooks rewrite values, so only a dry run shows what would really change.
    async fn restarting_changes(&self) -> Result<Vec<Difference>, ApiError> {
        let Self {
            marks, desired, live, ..
        } = self;
        let (pass, kind) = (marks.pass, marks.handle.kind());
        let drift = Drift::of(
            live,
            &live.meta(),
            &pass.cluster().identity,
            &pass.definition().field_manager,
        );
        let restarts = |it: &Difference| match kind.may_run_pods() {
            true => restarts_pods(&kind.api.group, &kind.api.kind, &it.path),
            false => it.path.starts_with("data") || it.path.starts_with("binaryData"),
        };
        let changes_to = |after: &Value| Vec::from_iter(differences(&drift.live, after).into_iter().filter(restarts));
        let mut to_keep = marks.complete(&desired.key, &desired.body);
        desired.first_values.put_into(&mut to_keep, Some(&drift));
        for field in &marks.handle.options.handed_over {
            drift.carry(field, &mut to_keep);
        }
        let tidied = drift.tidied(&to_keep);
        let declared = changes_to(&tidied);
        if declared.is_empty() || !kind.may_run_pods() {
            return Ok(declared);
        }
        let writer = writes::writer(pass, kind, &desired.key)?;
        match writer.try_patch(&drift.patch_to(&tidied), live).await {
            Ok(json) => {
                let mut after = serde_json::from_str(&json).unwrap_or(tidied);
                drop_nulls(&mut after);
                Ok(changes_to(&after))
            }
            Err(error) if error.code().is_some() => Ok(declared),
            Err(error) => Err(error),
        }
    }

    /// What the operator itself applies is no input, unless somebody else has written it too.
    fn newer_inputs(&self) -> NewerInputs {
        let pass = self.marks.pass;
        let mut inputs = pass.pacing.lock().inputs.clone();
        inputs.retain(|(input, _)| input.owner.as_ref() != Some(pass.key()));
        for handle in pass.child_handles().iter().filter(|it| it.kind().is_secret()) {
            let children = ownership::candidates(pass, handle).into_iter().flatten();
            let edited = children.filter(|it| !it.writers_beside(&pass.definition().field_manager).is_empty());
            inputs.extend(edited.map(|it| (it, true)));
        }
        inputs.retain(|(input, _)| input.version > self.live.version);
        NewerInputs {
            secret: inputs.iter().any(|(_, is_secret)| *is_secret),
            config_map: inputs.iter().any(|(_, is_secret)| !is_secret),
        }
    }

    fn waiter(&self, (handle, workload): &(Arc<ChildKind>, Arc<Object>), token: &str) -> Waiter {
        let (pass, policy) = (self.marks.pass, &self.pacer.policy);
        let meta = pass.subject().map_or_else(|| pass.target.meta(), |(_, it)| it.meta());
        let is_well = is_ready(handle, workload);
        let conditions = pass.subject().and_then(|(_, it)| it.conditions()).unwrap_or_default();
        let unready = match conditions.into_iter().find(|it| it.type_ == READY) {
            Some(ready) => (ready.status != "True").then(|| ready.reason.unwrap_or_default()),
            None => (!is_well).then(|| "ChildNotReady".to_owned()),
        };
        Waiter {
            rank: match (policy.is_a_canary(&pass.target.meta().labels), is_well) {
                (true, _) => Rank::Canary,
                (false, false) => Rank::Unwell,
                (false, true) => Rank::Other,
            },
            before: Health {
                ready_pods: all_ready_pods(pass),
                unready,
            },
            is_approved: !policy.needs_approval
                || meta
                    .annotations
                    .get(&approval_annotation(pass))
                    .is_some_and(|it| it == token),
        }
    }
}

/// Lets the whole update go with a user's change. A child that this pass has held already goes in the next.
fn carry(pass: &PassContext) {
    pass.controller.memory.of(pass.key(), |it| {
        it.held_update.get_or_insert_default().is_carried = true
    });
}

pub(crate) fn approval_annotation(pass: &PassContext) -> String {
    format!("{}/approve-restart", pass.cluster().identity.domain)
}

fn workloads(pass: &PassContext) -> Vec<(Arc<ChildKind>, Arc<Object>)> {
    let mut found = Vec::new();
    for handle in pass.child_handles().iter().filter(|it| it.kind().may_run_pods()) {
        let children = ownership::candidates(pass, handle).into_iter().flatten();
        found.extend(children.map(|child| (handle.clone(), child)));
    }
    found.sort_by(|(_, a), (_, b)| a.uid.cmp(&b.uid));
    found.dedup_by(|(_, a), (_, b)| a.uid == b.uid);
    found
}

fn is_ready(handle: &ChildKind, workload: &Object) -> bool {
    handle.readiness_of(workload, StatusSchema::OPEN) == Readiness::Ready
}

fn ready_pods(handle: &ChildKind, workload: &Object) -> i64 {
    let whole: Value = workload.part().unwrap_or_default();
    restart_cause::ready_pods(&whole["status"], is_ready(handle, workload), &whole["spec"])
}

/// Of all the Target's workloads.
pub(crate) fn all_ready_pods(pass: &PassContext) -> i64 {
    workloads(pass)
        .iter()
        .map(|(handle, it)| ready_pods(handle, it))
        .fold(0, i64::saturating_add)
}
