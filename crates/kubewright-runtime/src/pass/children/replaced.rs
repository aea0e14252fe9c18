//! A workload that is deleted to change an immutable field, so that its successor keeps what others have added.
//!
//! A StatefulSet's successor is created by a later pass, perhaps of another process. Meanwhile the old one is kept in a
//! ControllerRevision. A note would not do: whoever may edit the Target could then write any pod into it.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::ControllerRevision;
use kube::api::PropagationPolicy;
use serde_json::{Value, json};

use crate::cluster::{Mutation, Remaining, Write, WriteOptions, Writer};
use crate::model::{ApiError, Key, KindInfo, Object, Result, stable_hash};
use crate::pass::state::{ChildKind, PassContext};
use crate::pass::writes;

pub(super) struct Replaced {
    pub(super) object: Arc<Object>,
    /// Its `managedFields`.
    pub(super) managers: Vec<Value>,
}

/// Whether the replacement of this handle's children outlasts a pass.
pub(crate) fn is_saved_for(handle: &ChildKind) -> bool {
    handle.options.recreate && handle.kind().is("apps", "StatefulSet")
}

impl Replaced {
    /// For a child that is about to be deleted.
    pub(super) async fn save(pass: &PassContext, handle: &ChildKind, child: &Object) -> Result<Self, ApiError> {
        let (kind, cluster) = (handle.kind(), pass.cluster_of(handle.kind())?);
        let mut managers: Vec<Value> = cluster.fetch_managed_fields(kind, &child.key).await?;
        managers.retain(|entry| entry["subresource"] != "status");
        let mut whole: Value = child.part().unwrap_or_default();
        whole["metadata"]["managedFields"] = managers.clone().into();
        let object = cluster.parse(kind, &whole.to_string())?;
        write(pass, handle, &child.key, Some(whole)).await?;
        Ok(Self { object, managers })
    }

    /// For a child that is about to be created.
    pub(super) async fn find(pass: &PassContext, handle: &ChildKind, child: &Key) -> Result<Option<Self>, ApiError> {
        if !is_saved_for(handle) {
            return Ok(None);
        }
        let (kind, key) = place(handle, child);
        let cluster = pass.cluster_of(&kind)?;
        let saved = match cluster.fetch(&kind, &key).await {
            // A tenant's account may lack this right, and has then saved nothing either.
            Err(error) if error.code() == Some(403) && !kind.is_at_home() => None,
            found => found?,
        };
        let Some(mut saved) = saved.and_then(|saved| saved.part::<Value>()) else {
            return Ok(None);
        };
        let object = cluster.parse(handle.kind(), &saved["data"].to_string())?;
        let is_ours = handle
            .ownership(pass.owner_of(handle), &object, &object.meta())
            .holds_by_name();
        let managers = saved.pointer_mut("/data/metadata/managedFields").map(Value::take);
        let managers = managers
            .and_then(|it| serde_json::from_value(it).ok())
            .unwrap_or_default();
        Ok(is_ours.then_some(Self { object, managers }))
    }

    /// For a child whose successor exists.
    pub(super) async fn discard(pass: &PassContext, handle: &ChildKind, child: &Key) -> Result<(), ApiError> {
        write(pass, handle, child, None).await
    }
}

fn place(handle: &ChildKind, child: &Key) -> (KindInfo, Key) {
    let kind = KindInfo::of::<ControllerRevision>().at(handle.kind().site.clone());
    let name = format!("replaced-{:016x}", stable_hash(&mut child.name().into()));
    (kind, Key::new(child.namespace(), &name))
}

async fn write(pass: &PassContext, handle: &ChildKind, child: &Key, data: Option<Value>) -> Result<(), ApiError> {
    // In a plan, the deletion ends at once.
    if !is_saved_for(handle) || pass.cluster().is_dry_run() {
        return Ok(());
    }
    let (kind, key) = place(handle, child);
    let owner = pass.owner_of(handle);
    let mut reference = owner.reference();
    (reference.controller, reference.block_owner_deletion) = (None, None);
    let references = Vec::from_iter(owner.can_be_referenced_by(&key).then_some(reference));
    let revision = data.map(|data| {
        let metadata = json!({"name": key.name(), "ownerReferences": references});
        json!({"apiVersion": "apps/v1", "kind": "ControllerRevision", "metadata": metadata, "revision": 0, "data": data})
    });
    let write_options = WriteOptions {
        observer: None,
        ..writes::write_options(pass)
    };
    let mut writer = Writer::new(pass.cluster_of(&kind)?, &kind, &key, write_options);
    let live = writer.refresh(None).await?;
    let mut mutation = SaveReplaced {
        revision,
        is_deleting: false,
    };
    writer.mutate(&mut mutation, live).await.map(drop)
}

/// The data of a ControllerRevision cannot change, so one that is left from an earlier attempt goes first.
struct SaveReplaced {
    revision: Option<Value>,
    is_deleting: bool,
}

impl Mutation for SaveReplaced {
    const VERB: &'static str = "save a workload in";

    async fn decide(&mut self, live: Option<&Object>) -> Result<Option<Write>, ApiError> {
        self.is_deleting = live.is_some();
        Ok(match live {
            Some(live) if live.terminating => None,
            Some(_) => Some(Write::Delete(PropagationPolicy::Background)),
            None => self.revision.clone().map(Write::Create),
        })
    }

    fn written(&mut self) -> Remaining {
        match self.is_deleting {
            true => Remaining::Changes,
            false => Remaining::Nothing,
        }
    }
}
