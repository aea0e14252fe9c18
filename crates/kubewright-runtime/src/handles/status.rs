use std::marker::PhantomData;

use kubewright_internal::json::drop_nulls;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Pass;
use crate::controller::status::{self, Fields};
use crate::error::{ApiError, Class};

/// The Target's status. It is written once, at the end of the pass, even a failed one, and only if it differs.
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
    pub(crate) fn new() -> Self {
        Self(PhantomData)
    }

    /// Changes fields of the status, starting from what is stored. Fields that `S` lacks are left alone.
    pub fn update<T>(&self, pass: &Pass<T>, change: impl FnOnce(&mut S)) {
        let known = pass.state.progress.lock().status.fields.clone();
        match edit(known, || pass.state.record().map(|(_, object)| object.status()).unwrap_or_default(), change) {
            Ok(fields) => pass.state.progress.lock().status.fields = Some(fields),
            Err(error) => {
                let message = format!("the status does not fit {}: {error}", std::any::type_name::<S>());
                pass.state.progress.lock().failures.push(ApiError::new(Class::Unreadable, message));
            }
        }
    }

    /// Sets a condition of your own to `true`, `false`, or with `None`, to `Unknown`. `Ready`, `Reconciling`, `Stalled`
    /// and `Paused` follow from the pass's outcome.
    pub fn set_condition<T>(
        &self,
        pass: &Pass<T>,
        type_: &str,
        holds: impl Into<Option<bool>>,
        reason: &str,
        message: &str,
    ) {
        pass.state.progress.lock().status.set_condition(type_, holds.into(), reason, message);
    }

    /// Removes a condition of your own.
    pub fn remove_condition<T>(&self, pass: &Pass<T>, type_: &str) {
        pass.state.progress.lock().status.remove_condition(type_);
    }

    /// Stores the changes so far now. Call it as soon as you learn something that a crash must not lose, such as the ID
    /// of an outside resource. It fails if the Target has gone.
    pub async fn checkpoint<T>(&self, pass: &Pass<T>) -> Result<(), ApiError> {
        if status::checkpoint(&pass.state).await? {
            return Ok(());
        }
        Err(ApiError::new(Class::Refused(404), format!("cannot store the status: {} has gone", pass.state.me.key)))
    }
}

fn edit<S: Default + Serialize + DeserializeOwned>(
    known: Option<Fields>,
    stored: impl FnOnce() -> Value,
    change: impl FnOnce(&mut S),
) -> serde_json::Result<Fields> {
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
    Ok(Fields { stored, before, after: encode(&status)? })
}
