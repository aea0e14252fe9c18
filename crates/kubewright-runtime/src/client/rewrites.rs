//! Counts a pass's writes towards a fight, and names the field and the other manager of one.

use kubewright_internal::json::{differences, entries, items};
use serde_json::Value;
use tokio::time::Instant;

use super::Objects;
use crate::Key;
use crate::cache::Object;
use crate::controller::fights::Subject;
use crate::controller::schedule::Cause;

/// A write that is about to be sent, and that no new input explains.
pub(super) struct Rewrite {
    subject: Subject,
    generation: Option<i64>,
    /// Set in a fight. They are read first, since our write takes the field from its manager.
    managed_fields: Option<Value>,
}

impl Objects<'_> {
    pub(super) async fn begin_rewrite(&self, key: &Key, hash: impl FnOnce() -> u64) -> Option<Rewrite> {
        let pass = self.pass;
        let provoked = match &pass.cause {
            Cause::Child(..) | Cause::Held => true,
            Cause::Changed => *key == pass.me.key && self.kind == pass.controller.kind(),
            Cause::Read(kind, read) => read == key && **kind == self.kind.api.kind,
            _ => false,
        };
        let (subject, generation) =
            provoked.then(|| ((self.kind.qualified(), key.clone(), hash()), pass.target.generation))?;
        let near = pass.controller.fights.lock().is_near(&pass.me.key, generation, &subject, Instant::now());
        let managed_fields = match near {
            true => Some(
                self.get(key).await.ok().and_then(|body| serde_json::from_str::<Value>(&body).ok()).unwrap_or_default(),
            ),
            false => None,
        };
        Some(Rewrite {
            subject,
            generation,
            managed_fields: managed_fields.map(|live| live["metadata"]["managedFields"].clone()),
        })
    }

    pub(super) fn end_rewrite(&self, rewrite: Option<Rewrite>, before: Option<&Object>, after: &Object) {
        let Some(rewrite) = rewrite.filter(|_| before.is_none_or(|before| before.version != after.version)) else {
            return;
        };
        let (pass, kind, key) = (self.pass, self.kind, &after.key);
        pass.controller.fights.lock().count(&pass.me.key, rewrite.generation, rewrite.subject, Instant::now());
        let Some(managed_fields) = rewrite.managed_fields else { return };
        let identity = &pass.core.identity;
        let [old, new] = [before, Some(after)].map(|object| object.and_then(Object::part::<Value>).unwrap_or_default());
        let incidental =
            ["metadata.generation", "metadata.resourceVersion", "lastTransitionTime", &identity.hash_annotation];
        let changed = differences(&old, &new).into_iter().map(|difference| difference.path);
        let field =
            changed.into_iter().find(|path| !incidental.iter().any(|end| path.ends_with(end))).unwrap_or_default();
        let ours_changed = before.is_some_and(|before| {
            before.meta().annotations.get(&identity.hash_annotation)
                != after.meta().annotations.get(&identity.hash_annotation)
        });
        let other = rival(&managed_fields, self.manager, &field).filter(|_| !ours_changed);
        let cause = match other {
            _ if before.is_none() => "something keeps deleting it".to_owned(),
            Some(other) => format!("the manager {other} keeps changing {field}; leave that field to one of the two"),
            None if ours_changed => format!("each pass gives {field} a new value; leave out times and random values"),
            None => format!("something keeps changing {field}"),
        };
        let note = format!("{kind} {key} is rewritten again and again, so passes are slowed down: {cause}");
        tracing::warn!("{note}");
        pass.event(true, "RewriteLoop", &note);
        pass.controller.fights.lock().name(
            kind.qualified(),
            &crate::text::truncate(&field, 120),
            other.unwrap_or_default(),
        );
    }
}

/// The other manager that owns `path`, or else the one that wrote last, as it may have removed the field.
fn rival<'a>(managed_fields: &'a Value, us: &str, path: &str) -> Option<&'a str> {
    let others = items(managed_fields).filter(|entry| entry["manager"] != us);
    let apt = others.filter(|entry| (entry["subresource"] == "status") == path.starts_with("status"));
    apt.max_by_key(|entry| (owns(&entry["fieldsV1"], &format!(".{path}")), entry["time"].as_str()))?["manager"].as_str()
}

fn owns(fields: &Value, path: &str) -> bool {
    let mut parts = entries(fields).filter(|(key, _)| *key != ".").peekable();
    path.is_empty()
        || parts.peek().is_none()
        || parts.any(|(key, inner)| match (key.strip_prefix("f:"), path.split_once(']')) {
            (Some(name), _) => path
                .strip_prefix(&format!(".{name}"))
                .is_some_and(|rest| (rest.is_empty() || rest.starts_with(['.', '['])) && owns(inner, rest)),
            (None, Some((_, rest))) => path.starts_with('[') && owns(inner, rest),
            (None, None) => false,
        })
}
