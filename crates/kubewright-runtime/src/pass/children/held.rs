//! Keeps a child whose update waits as it was, whatever others do to it.

use std::sync::Arc;

use serde_json::{Value, json};

use super::desired::Desired;
use super::marks::Marks;
use crate::cluster::{Live, Mutation, Write};
use crate::model::{ApiError, ApplyHashes, Object, Result, stable_hash};
use crate::pass::decide::unchanged;
use crate::pass::writes;

/// Returns what is there afterwards.
pub(super) async fn repair(
    marks: Marks<'_>,
    desired: &Desired,
    live: Arc<Object>,
    was: &Object,
) -> Result<Live, ApiError> {
    let Marks { pass, handle, .. } = marks;
    let live = Marks {
        is_applied: false,
        ..marks
    }
    .put_on(live)
    .await?;
    // Nothing says what the last build declared if a restore has dropped our fields, or if others may have taken some.
    let was = unchanged::owned_values(was, &pass.definition().field_manager);
    let Some(was) = was.filter(|_| handle.options.handed_over.is_empty()) else {
        return Ok(live);
    };
    let mut writer = writes::writer(pass, handle.kind(), &desired.key)?;
    Ok(writer.mutate(&mut AsItWas { marks, desired, was }, live).await?.live)
}

struct AsItWas<'a> {
    marks: Marks<'a>,
    desired: &'a Desired,
    /// The fields that we had applied.
    was: Value,
}

impl Mutation for AsItWas<'_> {
    const VERB: &'static str = "repair";

    async fn decide(&mut self, live: Option<&Object>) -> Result<Option<Write>, ApiError> {
        let (pass, declared) = (self.marks.pass, &self.desired.body);
        let manager = &pass.definition().field_manager;
        let Some(live) = live else { return Ok(None) };
        let now = unchanged::owned_values(live, manager).unwrap_or_default();
        let mut body = self.was.clone();
        // Scaling restarts nothing, so it is not held. The marks may have been mended since.
        let replicas = [declared, &now].into_iter().find_map(|it| it["spec"].get("replicas"));
        if replicas != body["spec"].get("replicas") {
            let hash = &pass.cluster().identity.hash_annotation;
            json_patch::merge(&mut body, &json!({"spec": {"replicas": replicas}}));
            body["metadata"] = now["metadata"].clone();
            body["metadata"]["annotations"][hash] = "held".into();
        } else if now["metadata"].is_object() {
            body["metadata"] = now["metadata"].clone();
        }
        let hash = stable_hash(&mut body);
        if unchanged::owns_exactly(&body, hash, live, manager) {
            return Ok(None);
        }
        let name = json!({"apiVersion": declared["apiVersion"], "kind": declared["kind"], "metadata": {"name": live.key.name()}});
        json_patch::merge(&mut body, &name);
        let hashes = ApplyHashes {
            body: hash,
            input: hash,
        };
        Ok(Some(Write::Apply {
            body,
            force: true,
            is_once: false,
            hashes,
        }))
    }
}
