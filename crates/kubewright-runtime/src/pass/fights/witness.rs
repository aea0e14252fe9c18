//! Counts a pass's writes towards a fight, and names the field and the other manager of one.

use kubewright_internal::json::differences;
use serde_json::Value;
use tokio::time::Instant;

use super::{Dispute, Rewrite};
use crate::cluster::events::Severity;
use crate::cluster::{Attempt, Witness, Write};
use crate::model::{Cause, Identity, ManagerEntry, Object, stable_hash, text};
use crate::pass::PassContext;

const FIELD_LIMIT: usize = 120;

impl Witness for PassContext {
    fn wants_managers(&self, attempt: &Attempt<'_>) -> bool {
        let Some(rewrite) = as_rewrite(self, attempt) else {
            return false;
        };
        self.runner
            .fights
            .lock()
            .would_fight(self.key(), self.target.generation, &rewrite, Instant::now())
    }

    fn changed(&self, attempt: &Attempt<'_>, after: &Object, managers: Option<&[ManagerEntry]>) {
        let Some(rewrite) = as_rewrite(self, attempt) else {
            return;
        };
        self.runner
            .fights
            .lock()
            .count(self.key(), self.target.generation, rewrite, Instant::now());
        if let Some(managers) = managers {
            report(self, attempt, after, managers);
        }
    }
}

/// A write counts only if a change to a child, or to the written object itself, caused the pass. Anything else is new
/// input, which explains the write.
fn as_rewrite(pass: &PassContext, attempt: &Attempt<'_>) -> Option<Rewrite> {
    let counts = match &pass.cause {
        Cause::Child(..) | Cause::Held => true,
        Cause::Changed => attempt.key == pass.key() && attempt.kind == pass.runner.kind(),
        Cause::Read(kind, key) => attempt.key == key && attempt.kind.name == *kind,
        _ => false,
    };
    if !counts {
        return None;
    }
    let content = match attempt.write {
        Write::Patch(patch) | Write::PatchStatus(patch) => stable_hash(&mut without_times(patch.clone())),
        Write::Apply { .. } | Write::Delete(_) => 0,
    };
    Some(Rewrite {
        object: attempt.kind.id(attempt.key),
        content,
    })
}

/// Two patches that flip a condition the same way differ in its time, and must still count as equal.
fn without_times(mut patch: Value) -> Value {
    let conditions = patch
        .pointer_mut("/status/conditions")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten();
    for condition in conditions.filter_map(Value::as_object_mut) {
        condition.remove("lastTransitionTime");
    }
    patch
}

fn report(pass: &PassContext, attempt: &Attempt<'_>, after: &Object, managers: &[ManagerEntry]) {
    let Attempt {
        kind,
        key,
        before,
        field_manager,
        ..
    } = *attempt;
    let identity = &pass.cluster().identity;
    let field = changed_field(before, after, identity);
    let applied_hash = |object: &Object| object.meta().annotations.remove(&identity.hash_annotation);
    let our_value_changed = before.is_some_and(|before| applied_hash(before) != applied_hash(after));
    let rival = if our_value_changed {
        None
    } else {
        rival(managers, field_manager, &field)
    };
    let cause = if before.is_none() {
        "something keeps deleting it".to_owned()
    } else if let Some(rival) = rival {
        format!("the manager {rival} keeps changing {field}; leave that field to one of the two")
    } else if our_value_changed {
        format!("each pass gives {field} a new value; leave out times and random values")
    } else {
        format!("something keeps changing {field}")
    };
    let note = format!("{kind} {key} is rewritten again and again, so passes are slowed down: {cause}");
    tracing::warn!("{note}");
    pass.event(Severity::Warning, "RewriteLoop", &note);
    pass.runner.fights.lock().count_dispute(Dispute {
        kind: kind.qualified.to_string(),
        field: text::truncate(&field, FIELD_LIMIT),
        manager: rival.unwrap_or_default().to_owned(),
    });
}

/// The first field that a write changed, leaving out those that every write changes.
fn changed_field(before: Option<&Object>, after: &Object, identity: &Identity) -> String {
    let old: Value = before.and_then(Object::part).unwrap_or_default();
    let new: Value = after.part().unwrap_or_default();
    let incidental = [
        "metadata.generation",
        "metadata.resourceVersion",
        "lastTransitionTime",
        &identity.hash_annotation,
    ];
    let mut paths = differences(&old, &new).into_iter().map(|difference| difference.path);
    paths
        .find(|path| !incidental.iter().any(|end| path.ends_with(end)))
        .unwrap_or_default()
}

/// The other manager that owns `field`, or else the one that wrote last, as it may have removed the field.
fn rival<'a>(managers: &'a [ManagerEntry], us: &str, field: &str) -> Option<&'a str> {
    let is_in_status = field.starts_with("status");
    let path = format!(".{field}");
    let others = managers
        .iter()
        .filter(|entry| entry.manager != us && (entry.subresource == "status") == is_in_status);
    others
        .max_by_key(|entry| (entry.fields_v1.owns_path(&path), &entry.time))
        .map(|entry| entry.manager.as_str())
}
