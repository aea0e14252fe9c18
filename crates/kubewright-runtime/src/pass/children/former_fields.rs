//! The `Fields` that a Target has set while its controller had another name.

use std::sync::Arc;

use kubewright_internal::description::RETAINED_MANAGER_SUFFIX;
use serde_json::json;

use crate::cluster::{Live, Mutation, Write, Writer};
use crate::model::{ApiError, Estate, Heir, KindInfo, Object, Result};
use crate::pass::decide::predecessor;
use crate::pass::state::PassContext;
use crate::pass::writes;

/// What follows a Target's field manager in the names of those that hold its fields.
fn suffixes() -> [String; 3] {
    let retained = RETAINED_MANAGER_SUFFIX;
    [String::new(), retained.to_owned(), format!("/replicas{retained}")]
}

/// The field managers that the Target had under the names that `renamed_from` was given.
pub(super) fn declared_managers(pass: &PassContext) -> impl Iterator<Item = String> {
    let names = pass.definition().lineage.former_names.iter();
    names.map(|name| pass.cluster().identity.field_manager_for_target(name, pass.key()))
}

/// The Target's former field managers of an object. With `is_wanted`, also those that another controller could inherit.
pub(super) fn managers(pass: &PassContext, kind: &KindInfo, object: &Object, is_wanted: bool) -> Vec<String> {
    let (identity, lineage) = (&pass.cluster().identity, &pass.definition().lineage);
    let estate = Estate::Fields(kind.qualified.clone());
    let mut found = Vec::new();
    for manager in object.managers() {
        let controller = manager.split('/').nth(1).unwrap_or_default();
        let is_inherited = match lineage.heir_of(controller, &estate) {
            Heir::No => false,
            Heir::Possibly => is_wanted || pass.target.terminating,
            Heir::Surely => true,
        };
        let former = is_inherited.then(|| identity.field_manager_for_target(controller, pass.key()));
        found.extend(former.filter(|former| manager.starts_with(former)));
    }
    // A restore leaves only the record, whose name is a hash.
    let is_recorded = |manager: &String| {
        let annotation = identity.fields_annotation(manager);
        object.meta().annotations.contains_key(&annotation)
    };
    found.extend(declared_managers(pass).filter(is_recorded));
    found.sort();
    found.dedup();
    found
}

/// Gives `ours` what the Target's former managers hold. Returns the manager to go on with, and the object as it then is.
pub(super) async fn take_back(
    pass: &PassContext,
    kind: &KindInfo,
    object: Arc<Object>,
    ours: String,
    is_setting: bool,
) -> Result<(String, Live), ApiError> {
    let is_new_to_us = !object.managers().iter().any(|manager| manager.starts_with(&ours));
    let formers = managers(pass, kind, &object, is_setting && is_new_to_us);
    if formers.is_empty() {
        return Ok((ours, Some(object)));
    }
    // After a restore, only its hold on the record shows that the restorer does not want our fields. So that keeps its name.
    let is_restored = |former: &&String| {
        let annotation = pass.cluster().identity.fields_annotation(former);
        let mut others = object.writers_beside(former).into_iter();
        object.meta().annotations.contains_key(&annotation)
            && (object.applied_by(former).is_none() || others.any(|it| it.holds_metadata("annotations", &annotation)))
    };
    if let Some(former) = formers.iter().find(is_restored).filter(|_| is_new_to_us) {
        return Ok((former.clone(), Some(object)));
    }
    let mut mutation = RenameManagers {
        pass,
        kind,
        formers: &formers,
        ours: &ours,
    };
    let mut writer = writes::writer(pass, kind, &object.key)?;
    // Boxing keeps this rare and large future out of every other write of fields.
    let live = Box::pin(writer.mutate(&mut mutation, Some(object.clone()))).await?.live;
    Ok((ours, live.filter(|live| live.uid == object.uid)))
}

/// It changes only `managedFields`, so no pod restarts.
struct RenameManagers<'a> {
    pass: &'a PassContext,
    kind: &'a KindInfo,
    formers: &'a [String],
    ours: &'a str,
}

impl Mutation for RenameManagers<'_> {
    const VERB: &'static str = "take back the fields of";

    async fn decide(&mut self, live: Option<&Object>) -> Result<Option<Write>, ApiError> {
        let is_former = |manager: &String| self.formers.iter().any(|former| manager.starts_with(former));
        let Some(live) = live.filter(|live| live.managers().iter().any(is_former)) else {
            return Ok(None);
        };
        let mut entries = self.pass.cluster().fetch_managed_fields(self.kind, &live.key).await?;
        for suffix in suffixes() {
            let formers = Vec::from_iter(self.formers.iter().map(|former| format!("{former}{suffix}")));
            let ours = format!("{}{suffix}", self.ours);
            entries = predecessor::hand_over(entries.clone(), &formers, &ours).unwrap_or(entries);
        }
        Ok(Some(Write::Patch(json!({"metadata": {"managedFields": entries}}))))
    }

    async fn recover(&mut self, refusal: ApiError, live: Live, writer: &mut Writer<'_>) -> Result<Live, ApiError> {
        if refusal.code() == Some(404) {
            writer.refresh(live.as_deref()).await
        } else {
            Err(refusal)
        }
    }
}
