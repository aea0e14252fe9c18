//! Children that must not be made twice: a Secret from `ensure`, a claim, and a Job.
//!
//! A new password would not open the old data, a new claim would be empty, and a new Job would repeat its work. So the Target
//! notes that each was made, and one that has gone since is not created again.

use std::sync::Arc;

use serde_json::{Value, json};

use super::desired::ApplyMode;
use crate::model::{ApiError, ErrorClass, Key, KindInfo, Object, Result, stable_hash};
use crate::pass::state::{ChildKind, PassContext};
use crate::pass::target::notes;

/// The longest name of a note.
const NAME_LIMIT: usize = 58;

/// The value of a Secret's note by which a person asks for a new one.
const ASKED_FOR: &str = "new";

/// The note that a Target has made all its Secrets. Only one that has taken up a claim needs it.
const ALL_MADE: &str = "took-up-claims";

pub(crate) struct Once<'a> {
    pass: &'a PassContext,
    kind: &'a KindInfo,
    key: Key,
    note: String,
    noted: Option<String>,
}

impl<'a> Once<'a> {
    pub(crate) fn may_apply_to(handle: &ChildKind, mode: ApplyMode) -> bool {
        handle.kind().is_job() || handle.guards_claims() || (handle.guards_secrets() && mode == ApplyMode::CreateOnce)
    }

    /// `None` for a child that may be made again. A suspended Job is one, as creating it starts nothing.
    pub(crate) fn of(
        pass: &'a PassContext,
        handle: &'a ChildKind,
        key: &Key,
        mode: ApplyMode,
        body: &Value,
    ) -> Option<Self> {
        if !Self::may_apply_to(handle, mode) || body["spec"]["suspend"] == true {
            return None;
        }
        let note = note_name(pass, handle, key, body);
        // A claim that was not declared for a while was a person's to delete.
        if handle.guards_claims() && notes::is_retired(pass, &note) {
            notes::set_later(pass, &note, None);
        }
        Some(Self {
            pass,
            kind: handle.kind(),
            key: key.clone(),
            noted: notes::declare(pass, &note),
            note,
        })
    }

    pub(crate) fn of_live(pass: &'a PassContext, handle: &'a ChildKind, live: &Object) -> Option<Self> {
        Self::of(
            pass,
            handle,
            &live.key,
            ApplyMode::CreateOnce,
            &live.part().unwrap_or_default(),
        )
    }

    pub(crate) fn was_made(&self) -> bool {
        self.noted.as_deref().is_some_and(|noted| noted != ASKED_FOR)
    }

    /// For a Secret that is about to be created. A Target that was deleted and created again has no note of it, but takes up the
    /// old claims. Once it has had a complete pass, a Secret without a note is one that a later spec or release has added.
    pub(crate) fn require_no_old_claim(&self) -> Result<(), ApiError> {
        let Self { pass, kind, key, .. } = self;
        if !kind.is_secret() || self.noted.is_some() || notes::get(pass, ALL_MADE).is_some() {
            return Ok(());
        }
        let Some(claim) = old_claim(pass) else { return Ok(()) };
        let message = format!(
            "{kind} {key} is not there, and a new one would not open the data on the PersistentVolumeClaim {claim}; restore it, \
             or delete the claim, or ask for a new one with `{}`",
            notes::command(pass, &self.note, Some(ASKED_FOR))
        );
        Err(ApiError::new(ErrorClass::Lost("SecretLost"), message))
    }

    /// For a child that has just been created. Nothing may come to rely on it before it is noted.
    pub(crate) async fn note_now(&self, live: &Object) -> Result<(), ApiError> {
        notes::set(self.pass, &self.note, Some(&self.state_of(live))).await
    }

    pub(crate) fn note_later(&self, live: &Object) {
        notes::set_later(self.pass, &self.note, Some(&self.state_of(live)));
    }

    pub(crate) async fn forget(&self) -> Result<(), ApiError> {
        notes::set(self.pass, &self.note, None).await
    }

    /// The words for a Job are those of the kit's `Jobs`, so a Job can change from the one way to the other.
    fn state_of(&self, live: &Object) -> String {
        if !self.kind.is_job() {
            return "made".to_owned();
        }
        result_of(live).map_or_else(|| format!("started {}", live.uid), str::to_owned)
    }

    /// What the author's code gets for a child that was made and has gone. A Job that ended still has its result.
    pub(crate) fn in_place_of(&self, mut body: Value) -> Result<Arc<Object>, ApiError> {
        let Self { kind, key, .. } = self;
        let again = format!("`{}`", notes::command(self.pass, &self.note, None));
        let child = format!("{kind} {key}{}", kind.site_suffix());
        if kind.is_claim() {
            let message = format!(
                "{child} has gone, and a new one would lack its data; restore it, or ask for a new one with {again}"
            );
            return Err(ApiError::new(ErrorClass::Lost("ClaimLost"), message));
        }
        if kind.is_secret() {
            let message = format!(
                "{child} was made once and has gone, and a new one would not open the data that it guards; \
                 restore it, or ask for a new one with {again}"
            );
            return Err(ApiError::new(ErrorClass::Lost("SecretLost"), message));
        }
        let condition = match self.noted.as_deref() {
            Some("succeeded") => json!({"type": "Complete", "status": "True"}),
            Some("failed") => {
                let message = format!("it failed, and has been deleted; run it again with {again}");
                json!({"type": "Failed", "status": "True", "reason": "JobFailed", "message": message})
            }
            _ => {
                let message = format!("{child} went before its result was seen; run it again with {again}");
                return Err(ApiError::new(ErrorClass::Lost("JobLost"), message));
            }
        };
        body["status"] = json!({"conditions": [condition]});
        self.pass.cluster().parse(kind, &body.to_string())
    }
}

pub(super) fn has_succeeded(job: &Object) -> bool {
    result_of(job) == Some("succeeded")
}

/// `None` while it runs.
fn result_of(job: &Object) -> Option<&'static str> {
    let conditions = job.conditions().unwrap_or_default();
    let has = |type_: &str| conditions.iter().any(|it| it.type_ == type_ && it.status == "True");
    if has("Complete") {
        Some("succeeded")
    } else {
        has("Failed").then_some("failed")
    }
}

/// For a pass that has declared everything.
pub(crate) fn note_that_all_are_made(pass: &PassContext) {
    if notes::has_declared_any(pass, "made.") && old_claim(pass).is_some() {
        notes::set_later(pass, ALL_MADE, Some("true"));
    }
}

/// A claim among the Target's children that is older than the Target itself.
fn old_claim(pass: &PassContext) -> Option<Key> {
    let created = pass.target.meta().creation_timestamp;
    let children = pass.controller.child_caches();
    let caches = children.filter(|(handle, _)| handle.kind().is_claim());
    let mut claims = caches.flat_map(|(_, cache)| cache.children_of(pass.key()));
    let is_old = |claim: &Arc<Object>| !claim.terminating && claim.meta().creation_timestamp < created;
    claims.find(is_old).map(|claim| claim.key.clone())
}

/// The child's name is enough in the Target's own namespace. Elsewhere, a hash says where it is.
fn note_name(pass: &PassContext, handle: &ChildKind, key: &Key, body: &Value) -> String {
    let kind = handle.kind();
    let prefix = match kind {
        _ if kind.is_job() => "job",
        _ if kind.is_claim() => "claim",
        _ => "made",
    };
    let namespace = key.namespace().filter(|it| Some(*it) != pass.key().namespace());
    let cluster = pass.cluster_name(kind);
    // With this option, a changed Job is meant to run again under its old name.
    let version = (kind.is_job() && handle.options.recreate).then(|| &body["spec"]["template"]["spec"]);
    let plain = format!("{prefix}.{}", key.name());
    if plain.len() <= NAME_LIMIT && namespace.is_none() && cluster.is_none() && version.is_none() {
        return plain;
    }
    let hash = stable_hash(&mut json!([key.name(), namespace, cluster, version]));
    format!("{plain:.41}-{hash:016x}")
}
