//! Changing an object that is not ours, and keeping no record of that.

use serde_json::{Value, json};

use super::fields;
use crate::cluster::{Live, Mutation, Write, Writer};
use crate::model::{ApiError, Key, Object, Result, masking};
use crate::pass::state::{FieldsOf, PassContext};
use crate::pass::writes;

/// From one version of an object to the merge patch that it needs.
pub(crate) type PatchFor<'a> = &'a (dyn Fn(&Object) -> Result<Value, ApiError> + Sync);

/// Returns whether the object that has this key and uid was written.
pub(crate) async fn edit(
    pass: &PassContext,
    handle: &FieldsOf,
    key: &Key,
    uid: Option<&str>,
    patch_for: PatchFor<'_>,
) -> Result<bool, ApiError> {
    let edit = async {
        let Some(live) = fields::find(pass, handle, key, uid)? else {
            return Ok(false);
        };
        let kind = fields::kind_of(pass, handle);
        let mut mutation = EditObject {
            uid: &live.uid,
            is_secret: kind.is_secret(),
            patch_for,
        };
        let mutated = writes::writer(pass, kind, key)?
            .mutate(&mut mutation, Some(live.clone()))
            .await?;
        fields::wake_for_a_new_generation(pass, handle, &live, mutated.live);
        Ok(mutated.was_written)
    };
    edit.await
        .inspect_err(|error: &ApiError| pass.ledger.fail(error.clone()))
}

struct EditObject<'a> {
    uid: &'a str,
    is_secret: bool,
    patch_for: PatchFor<'a>,
}

impl Mutation for EditObject<'_> {
    const VERB: &'static str = "edit";

    async fn decide(&mut self, live: Option<&Object>) -> Result<Option<Write>, ApiError> {
        let Some(live) = live.filter(|live| *live.uid == *self.uid) else {
            return Ok(None);
        };
        let patch = (self.patch_for)(live)?;
        if self.is_secret {
            masking::remember_secret(&patch);
        }
        Ok((patch != json!({})).then_some(Write::Patch(patch)))
    }

    async fn recover(&mut self, refusal: ApiError, live: Live, writer: &mut Writer<'_>) -> Result<Live, ApiError> {
        match refusal.code() {
            Some(404) => writer.refresh(live.as_deref()).await,
            _ => Err(refusal),
        }
    }
}
