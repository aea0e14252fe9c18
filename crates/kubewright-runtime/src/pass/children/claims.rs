//! Keeps the garbage collector from taking a PersistentVolumeClaim along with a child that the runtime deletes.

use kube::api::PropagationPolicy;
use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::core::params::ListParams;
use serde_json::Value;

use super::ownership;
use crate::cluster::events::Severity;
use crate::model::{ApiError, KindInfo, Meta, Object, Result, SiteName};
use crate::pass::state::{ChildKind, PassContext};
use crate::transport::Pager;

/// The claims that have an owner, by site and namespace. Each namespace is listed once for all the children that go together.
#[derive(Default)]
pub(crate) struct Claims(HashMap<SiteAndNamespace, Vec<Arc<Object>>>);

type SiteAndNamespace = (Option<SiteName>, Option<String>);

/// What a claim is to a child.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Relation {
    Unrelated,
    /// Its owner is of a kind that we may not read, and the child may own that.
    MayOwn,
    Owns,
}

impl Claims {
    /// How `child` can be deleted without a claim going with it, or why it cannot.
    pub(crate) async fn allow_deleting(
        &mut self,
        pass: &PassContext,
        handle: &ChildKind,
        child: &Object,
    ) -> Result<Result<PropagationPolicy, String>, ApiError> {
        let kind = handle.kind();
        if handle.options.retain == Some(false) || child.terminating {
            return Ok(Ok(PropagationPolicy::Background));
        }
        if kind.is("apps", "StatefulSet") && deletes_its_claims(&child.part().unwrap_or_default()) {
            return Ok(Err("its retention policy would delete its claims".to_owned()));
        }
        if !kind.is_custom() {
            return Ok(Ok(PropagationPolicy::Background));
        }
        let doubt = match self.closest(pass, kind, child).await {
            Ok(Some((Relation::Owns, claim))) => return Ok(Err(format!("it owns the claim {claim}"))),
            Ok(Some((Relation::MayOwn, claim))) => format!("the claim {claim} may be among them"),
            Ok(_) => return Ok(Ok(PropagationPolicy::Background)),
            // A tenant's account may lack the right.
            Err(error) if error.code() == Some(403) => format!("a claim may be among them: {error}"),
            Err(error) => return Err(error),
        };
        let note = format!("deleting {kind} {} without its dependents, as {doubt}", child.key);
        pass.event(Severity::Warning, "DependentsKept", &note);
        Ok(Ok(PropagationPolicy::Orphan))
    }

    /// The claim that is most nearly the child's, with its name.
    async fn closest(
        &mut self,
        pass: &PassContext,
        kind: &KindInfo,
        child: &Object,
    ) -> Result<Option<(Relation, String)>, ApiError> {
        let place = (kind.site.clone(), child.key.namespace().map(str::to_owned));
        if !self.0.contains_key(&place) {
            self.0
                .insert(place.clone(), list(pass, kind, child.key.namespace()).await?);
        }
        if self.0.get(&place).is_none_or(Vec::is_empty) {
            return Ok(None);
        }
        let mut ours = vec![pass.target.uid.clone()];
        for handle in pass.child_handles() {
            ours.extend(
                ownership::candidates(pass, &handle)?
                    .iter()
                    .map(|sibling| sibling.uid.clone()),
            );
        }
        let meta = child.meta();
        let claims = self.0.get(&place).into_iter().flatten();
        let related = claims.map(|claim| {
            (
                relation(&claim.meta(), kind, child, &meta, &ours),
                claim.key.to_string(),
            )
        });
        Ok(related.max())
    }
}

fn deletes_its_claims(set: &Value) -> bool {
    let spec = &set["spec"];
    spec["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
        && !spec["volumeClaimTemplates"][0].is_null()
}

/// `ours` has the uids of the Target and its children, which the child is known not to own.
fn relation(claim: &Meta, kind: &KindInfo, child: &Object, meta: &Meta, ours: &[Box<str>]) -> Relation {
    // A restore makes the claims before their owners.
    let is_from_before = claim.creation_timestamp < meta.creation_timestamp && claim.restore().is_none();
    let each = claim.owner_references.iter().map(|owner| {
        // A pod's own claim is scratch space.
        let is_known = owner.kind == "Pod" || owner.kind == kind.api.kind || ours.iter().any(|uid| **uid == *owner.uid);
        if *owner.uid == *child.uid {
            Relation::Owns
        } else if is_known || is_from_before {
            Relation::Unrelated
        } else {
            Relation::MayOwn
        }
    });
    each.max().unwrap_or(Relation::Unrelated)
}

async fn list(pass: &PassContext, beside: &KindInfo, namespace: Option<&str>) -> Result<Vec<Arc<Object>>, ApiError> {
    let cluster = pass.cluster_of(beside)?;
    let kind = KindInfo::of::<PersistentVolumeClaim>().at(beside.site.clone());
    let mut pager = Pager::new(ListParams::default());
    let mut owned = Vec::new();
    loop {
        let (page, has_more) = cluster.list_metadata(&kind, namespace, &mut pager).await?;
        owned.extend(
            page.into_iter()
                .filter(|claim| !claim.meta().owner_references.is_empty()),
        );
        if !has_more {
            return Ok(owned);
        }
    }
}
