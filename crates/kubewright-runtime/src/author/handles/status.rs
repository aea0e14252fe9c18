use std::marker::PhantomData;
use std::sync::Arc;

use kubewright_internal::json::drop_nulls;
use kubewright_internal::shape::Shape;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::author::Pass;
use crate::model::{ApiError, ErrorClass};
use crate::pass::decide::conditions::ConditionEdit;
use crate::pass::decide::status_draft::EditedFields;
use crate::pass::target::status;

/// The Target's status. It is written once, at the end of the pass, even a failed one, and only if it differs.
///
/// While the Target is on its way to being ready, a change to nothing but numbers and conditions' messages is mere progress. That is
/// stored within 10 seconds, together with what follows it. The next pass sees it in any case.
///
/// ```
/// # use kubewright_runtime::{Pass, Status};
/// # #[derive(Default, serde::Deserialize, serde::Serialize)]
/// # struct BackupStatus { bytes: u64 }
/// fn report<T>(status: &Status<BackupStatus>, pass: &Pass<T>, bytes: u64) {
///     status.update(pass, |status| status.bytes = bytes);
///     status.set_condition(pass, "Uploaded", bytes > 0, "Measured", "");
/// }
/// ```
pub struct Status<S>(PhantomData<fn() -> S>);

impl<S: Default + Serialize + DeserializeOwned> Status<S> {
    pub(in crate::author) fn new() -> Self {
        Self(PhantomData)
    }

    /// Changes fields of the status, starting from what is stored. Fields that `S` lacks are left alone, also in the
    /// items of a list.
    pub fn update<T>(&self, pass: &Pass<T>, change: impl FnOnce(&mut S)) {
        let context = &pass.context;
        let shape = context.definition().handles.status_shape.clone();
        match edit(
            status::edited_fields(context),
            || status::stored(context),
            shape,
            change,
        ) {
            Ok(fields) => status::set_edited_fields(context, fields),
            Err(error) => {
                let message = format!("the status does not fit {}: {error}", std::any::type_name::<S>());
                context.ledger.fail(ApiError::new(ErrorClass::Unreadable, message));
            }
        }
    }

    /// Sets a condition of your own to `true`, `false`, or with `None`, to `Unknown`. `Ready`, `Reconciling`, `Stalled`
    /// and `Paused` follow from the pass's outcome, and setting one gets a warning: see [`Outcome::not_ready`](crate::Outcome::not_ready).
    pub fn set_condition<T>(
        &self,
        pass: &Pass<T>,
        type_: &str,
        holds: impl Into<Option<bool>>,
        reason: &str,
        message: &str,
    ) {
        let [reason, message] = [reason, message].map(|text| pass.context.secret_values.mask(text));
        status::edit_condition(
            &pass.context,
            ConditionEdit::set(type_, holds.into(), &reason, &message),
        );
    }

    /// Removes a condition of your own.
    pub fn remove_condition<T>(&self, pass: &Pass<T>, type_: &str) {
        status::edit_condition(&pass.context, ConditionEdit::Remove(type_.to_owned()));
    }

    /// Stores the changes so far now. Call it as soon as you learn something that a crash must not lose, such as the ID
    /// of an outside resource. It fails if the Target has gone, or if the API server has dropped a field.
    pub async fn checkpoint<T>(&self, pass: &Pass<T>) -> Result<(), ApiError> {
        status::checkpoint(&pass.context).await
    }
}

/// Runs `change` on the status as this pass has edited it so far, which is `known`, or else as it is stored.
fn edit<S: Default + Serialize + DeserializeOwned>(
    known: Option<EditedFields>,
    stored: impl FnOnce() -> Value,
    shape: Option<Arc<Shape>>,
    change: impl FnOnce(&mut S),
) -> serde_json::Result<EditedFields> {
    let encode = |status: &S| {
        let mut value = serde_json::to_value(status)?;
        drop_nulls(&mut value);
        Ok::<_, serde_json::Error>(value)
    };
    let (stored, before, mut status) = match known {
        Some(fields) => (fields.stored, fields.before, S::deserialize(&fields.after)?),
        None => {
            let stored = stored();
            let status = Option::<S>::deserialize(&stored)?.unwrap_or_default();
            (stored, encode(&status)?, status)
        }
    };
    change(&mut status);
    Ok(EditedFields {
        stored,
        before,
        after: encode(&status)?,
        shape,
    })
}
