//! Counts a pass's writes towards a fight, and names the field and the other manager of one.

use kubewright_internal::json::differences;
use serde_json::Value;
use tokio::time::Instant;

use crate::cluster::events::Severity;
use crate::cluster::{Write, WriteAttempt, WriteObserver};
use crate::model::{Cause, Identity, ManagerEntry, Object, stable_hash, text};
use crate::pass::decide::fights::{Contest, Dispute, Rewrite};
use crate::pass::state::{PassContext, Postponed};

const FIELD_LIMIT: usize = 120;

impl WriteObserver for PassContext {
    fn postpones(&self, attempt: &WriteAttempt<'_>) -> bool {
        // A fight over the Target itself holds the whole pass back, before it starts.
        let contest = contest(self, attempt);
        if contest.object.is_none() || !counts(self, attempt) {
            return false;
        }
        let hold = self
            .controller
            .fights
            .lock()
            .hold_on(&contest, generation(self, attempt), Instant::now());
        let Some(delay) = hold else { return false };
        let mut first = self.postponed.lock();
        if first.as_ref().is_none_or(|first| delay < first.delay) {
            let object = format!("{} {}", attempt.kind, attempt.key.name());
            *first = Some(Postponed { delay, object });
        }
        true
    }

    fn wants_managers(&self, attempt: &WriteAttempt<'_>) -> bool {
        if !counts(self, attempt) {
            return false;
        }
        let rewrite = rewrite(self, attempt);
        self.controller
            .fights
            .lock()
            .streak_after(&rewrite, Instant::now())
            .is_a_fight()
    }

    fn changed(&self, attempt: &WriteAttempt<'_>, after: Option<&Object>, managers: Option<&[ManagerEntry]>) {
        if !counts(self, attempt) {
            // Most writes end here, and those of a status are not worth a hash.
            if !is_about_target(self, attempt) {
                let rewrite = rewrite(self, attempt);
                self.controller.fights.lock().excuse(&rewrite);
            }
            return;
        }
        let rewrite = rewrite(self, attempt);
        let streak = self.controller.fights.lock().count(rewrite, Instant::now());
        if let Some(managers) = managers {
            let is_a_new_value = streak.repeats == 1 && matches!(attempt.write, Write::Apply { .. });
            report(self, attempt, after, managers, is_a_new_value);
        }
    }
}

/// A repair that gets through only at the second try, as behind a slow webhook, is part of a fight too. A
/// creation or a deletion in such a pass is not, since rebuilding a site's cluster repeats the one, and replacing an
/// immutable child repeats the other.
fn counts(pass: &PassContext, attempt: &WriteAttempt<'_>) -> bool {
    let is_an_update = attempt.before.is_some() && !matches!(attempt.write, Write::Delete(_));
    is_unexplained(pass, attempt) || (is_a_second_try(pass) && is_an_update && !is_about_target(pass, attempt))
}

fn is_a_second_try(pass: &PassContext) -> bool {
    matches!(pass.cause, Cause::Retry | Cause::Reconnected)
}

/// Whether a change to a child, or to the written object itself, caused the pass. Any other change is new input, which
/// explains the write.
fn is_unexplained(pass: &PassContext, attempt: &WriteAttempt<'_>) -> bool {
    match &pass.cause {
        Cause::Child(..) | Cause::Held => true,
        Cause::Changed => attempt.key == pass.key() && attempt.kind == pass.controller.kind(),
        Cause::Read(kind, key) => attempt.key == key && attempt.kind.name == *kind,
        _ => false,
    }
}

/// Whether this is the runtime's own write of a status or of finalizers.
fn is_about_target(pass: &PassContext, attempt: &WriteAttempt<'_>) -> bool {
    match attempt.write {
        Write::PatchStatus(_) => true,
        Write::Patch(_) => attempt.key == pass.key() && attempt.kind == pass.controller.kind(),
        Write::Apply { .. } | Write::Create(_) | Write::Delete(_) => false,
    }
}

fn contest(pass: &PassContext, attempt: &WriteAttempt<'_>) -> Contest {
    Contest {
        target: pass.key().clone(),
        object: (!is_about_target(pass, attempt)).then(|| attempt.kind.id(attempt.key)),
    }
}

/// A new generation of the Target explains a write, unless it is a write to the Target's spec, which makes one itself.
fn generation(pass: &PassContext, attempt: &WriteAttempt<'_>) -> Option<i64> {
    let sets_spec =
        matches!(attempt.write, Write::Apply { body, .. } | Write::Patch(body) if body.get("spec").is_some());
    if sets_spec && attempt.key == pass.key() && attempt.kind == pass.controller.kind() {
        None
    } else {
        pass.target.generation
    }
}

fn rewrite(pass: &PassContext, attempt: &WriteAttempt<'_>) -> Rewrite {
    let content = match attempt.write {
        Write::Apply { hashes, .. } => hashes.body,
        Write::Patch(patch) | Write::PatchStatus(patch) => stable_hash(&mut without_times(patch.clone())),
        Write::Create(_) | Write::Delete(_) => 0,
    };
    Rewrite {
        contest: contest(pass, attempt),
        generation: generation(pass, attempt),
        content,
        is_a_second_try: is_a_second_try(pass),
    }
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

fn report(
    pass: &PassContext,
    attempt: &WriteAttempt<'_>,
    after: Option<&Object>,
    managers: &[ManagerEntry],
    is_a_new_value: bool,
) {
    let WriteAttempt {
        kind,
        key,
        before,
        field_manager,
        write,
    } = *attempt;
    let identity = &pass.cluster().identity;
    let is_a_deletion = matches!(write, Write::Delete(_));
    let change = before.zip(after).filter(|_| !is_a_deletion);
    let field = change
        .map(|(before, after)| changed_field(before, after, identity))
        .unwrap_or_default();
    let rival = rival(managers, field_manager, &field).filter(|_| !is_a_new_value);
    let applied_hash = |object: &Object| object.meta().annotations.remove(&identity.hash_annotation);
    let had_another_hash = change.is_some_and(|(before, after)| applied_hash(before) != applied_hash(after));
    let cause = match rival {
        _ if before.is_none() => "something keeps deleting it".to_owned(),
        Some(rival) if is_a_deletion => format!("the manager {rival} keeps creating it, with the marks of our child"),
        None if is_a_deletion => "something keeps creating it, with the marks of our child".to_owned(),
        Some(rival) => format!("the manager {rival} keeps changing {field}; leave that field to one of the two"),
        None if is_a_new_value => format!("each pass gives {field} a new value; leave out times and random values"),
        None if had_another_hash => format!(
            "another process keeps changing {field} as the manager {field_manager}; stop the second copy of this operator"
        ),
        None => format!("something keeps changing {field}"),
    };
    let note = format!("{kind} {key} is rewritten again and again, which will be slowed down: {cause}");
    tracing::warn!("{note}");
    pass.event(Severity::Warning, "RewriteLoop", &note);
    pass.controller.fights.lock().count_dispute(Dispute {
        kind: kind.qualified.to_string(),
        field: text::truncate(&field, FIELD_LIMIT),
        manager: rival.unwrap_or_default().to_owned(),
    });
}

/// The first field that a write changed, leaving out those that every write changes.
fn changed_field(before: &Object, after: &Object, identity: &Identity) -> String {
    let old: Value = before.part().unwrap_or_default();
    let new: Value = after.part().unwrap_or_default();
    let incidental = [
        "metadata.generation",
        "metadata.resourceVersion",
        "lastTransitionTime",
        &identity.hash_annotation,
        &identity.declared_annotation,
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
