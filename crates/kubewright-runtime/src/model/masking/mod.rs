//! Keeps the values of Secrets out of what the operator says.
//!
//! A Target's status and Events are masked with the values of its own pass. With those of others, a tenant could try out
//! guesses at them. The log, traces and reports are masked with those of the whole process, since a library may quote a
//! value from any task and at any time.

mod parts;
mod patterns;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kubewright_internal::json::{edit_strings, entries, items};
use parking_lot::{Mutex, RwLock};
use serde_json::Value;

use self::parts::Part;
pub use self::parts::is_descriptive;
pub use self::patterns::MASK;
use self::patterns::{Patterns, masked};
use super::Key;

/// The process remembers between this many patterns and twice as many, which takes about 10 MiB at most.
const GENERATION: usize = 50_000;

/// The newer patterns, and the older. Each pass that is given a value makes it a new one again.
static OF_THE_PROCESS: RwLock<[Patterns; 2]> = RwLock::new([Patterns::NONE; 2]);

tokio::task_local! {
    static OF_THE_PASS: Arc<SecretValues>;
}

/// The values that one pass has been given, or has written.
pub(crate) struct SecretValues {
    target: Key,
    all: Mutex<Patterns>,
    /// Those that are not [descriptive](Part::is_descriptive).
    credentials: Mutex<Patterns>,
}

impl SecretValues {
    pub(crate) fn new(target: Key) -> Arc<Self> {
        Arc::new(Self {
            target,
            all: Mutex::default(),
            credentials: Mutex::default(),
        })
    }

    /// Runs `pass`, and keeps what is [remembered](remember) in it.
    pub(crate) fn collect<F: Future>(self: &Arc<Self>, pass: F) -> impl Future<Output = F::Output> + use<F> {
        OF_THE_PASS.scope(self.clone(), pass)
    }

    pub(crate) fn mask<'a>(&self, message: &'a str) -> Cow<'a, str> {
        masked(message, self.all.lock().find(message))
    }

    /// Masks the fields of a status, and says whether that changed any. Programs read those, so only credentials are masked,
    /// and none that the same object shows in its `spec`.
    pub(crate) fn mask_fields(&self, status: &mut Value, spec: impl Fn() -> String) -> bool {
        let credentials = self.credentials.lock();
        edit_strings(status, &mut |text| {
            let mut found = credentials.find(text);
            if !found.is_empty() {
                let spec = spec();
                found.retain(|range| text.get(range.clone()).is_none_or(|quoted| !spec.contains(quoted)));
            }
            masked(text, found)
        })
    }

    /// A value may be the Target's own name, which is no secret and is in every line about it.
    fn keep(&self, parts: &mut Vec<Part>) {
        let name = self.target.to_string();
        parts.retain(|part| !str::from_utf8(&part.bytes).is_ok_and(|text| name.contains(text)));
        self.all.lock().0.extend(parts.iter().map(|it| it.bytes.clone()));
        let credentials = parts.iter().filter(|it| !it.is_descriptive);
        self.credentials.lock().0.extend(credentials.map(|it| it.bytes.clone()));
    }
}

/// Has the values of a Secret, or of a list of them, masked from now on.
pub(crate) fn remember_secret(secret: &Value) {
    for (key, encoded) in entries(&secret["data"]) {
        let value = STANDARD.decode(encoded.as_str().unwrap_or_default());
        remember(key, &value.unwrap_or_default());
    }
    for (key, text) in entries(&secret["stringData"]) {
        remember(key, text.as_str().unwrap_or_default().as_bytes());
    }
    items(&secret["items"]).for_each(remember_secret);
}

pub(crate) fn remember(key: &str, value: &[u8]) {
    let mut parts = parts::of(key, value);
    // Outside a pass, as in a webhook, there is only the log to mask.
    let _ = OF_THE_PASS.try_with(|values| values.keep(&mut parts));
    let [newer, older] = &mut *OF_THE_PROCESS.write();
    if newer.0.len() >= GENERATION {
        *older = std::mem::take(newer);
    }
    newer.0.extend(parts.into_iter().map(|part| part.bytes));
}

/// `text` without any value that this process has lately handed out or written.
pub fn mask(text: &str) -> Cow<'_, str> {
    let found = OF_THE_PROCESS.read().iter().flat_map(|it| it.find(text)).collect();
    masked(text, found)
}

/// Masks each string in `value`, and says whether that changed any.
pub fn mask_json(value: &mut Value) -> bool {
    edit_strings(value, &mut mask)
}
