//! The objects that a handle has lately decoded more than once, so that an unchanged one is not decoded again.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use crate::model::{ApiError, ErrorClass, Key, KindInfo, Object};
use crate::store::Source;

/// A Rust value takes many times the memory of its packed text. So one goes when it has not been read for a whole period.
const PERIOD: Duration = Duration::from_secs(30);

pub(super) struct Decoded<K>(Arc<Mutex<Shelf<K>>>);

struct Shelf<K> {
    by_key: HashMap<Key, DecodedObject<K>>,
    /// Whether a task is running that removes the unread ones.
    is_tended: bool,
}

struct DecodedObject<K> {
    /// Its address tells this version from any other.
    object: Weak<Object>,
    /// `None` after the first read, since most objects are read only once.
    value: Option<Arc<K>>,
    was_read: bool,
}

impl<K> Clone for Decoded<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K> Default for Decoded<K> {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Shelf {
            by_key: HashMap::new(),
            is_tended: false,
        })))
    }
}

impl<K: DeserializeOwned + Send + Sync + 'static> Decoded<K> {
    /// Fails if any object is unreadable, since leaving it out would make it look absent.
    pub(super) fn all(&self, source: &Source, objects: &[Arc<Object>]) -> Result<Vec<Arc<K>>, ApiError> {
        if source.metadata_only {
            let fix = "use `fetch` or `metadata`, or give the handle the option `whole_objects`";
            let message = format!("only the metadata of each {} is cached; {fix}", source.kind);
            return Err(ApiError::new(ErrorClass::Misuse, message));
        }
        objects.iter().map(|object| self.one(&source.kind, object)).collect()
    }

    pub(super) fn one(&self, kind: &KindInfo, object: &Arc<Object>) -> Result<Arc<K>, ApiError> {
        // It is by decoding a Secret that each pass learns which values to mask.
        if kind.is_secret() {
            return object.decode(kind).map(Arc::new);
        }
        let mut is_second_read = false;
        if let Some(known) = self.0.lock().by_key.get_mut(&object.key)
            && known.object.as_ptr() == Arc::as_ptr(object)
        {
            (known.was_read, is_second_read) = (true, true);
            if let Some(value) = &known.value {
                return Ok(value.clone());
            }
        }
        let value: Arc<K> = Arc::new(object.decode(kind)?);
        let decoded = DecodedObject {
            object: Arc::downgrade(object),
            value: is_second_read.then(|| value.clone()),
            was_read: true,
        };
        let mut shelf = self.0.lock();
        shelf.by_key.insert(object.key.clone(), decoded);
        if !std::mem::replace(&mut shelf.is_tended, true) {
            tokio::spawn(remove_unread(Arc::downgrade(&self.0)));
        }
        Ok(value)
    }
}

/// Runs until none is left.
async fn remove_unread<K>(shelf: Weak<Mutex<Shelf<K>>>) {
    loop {
        tokio::time::sleep(PERIOD).await;
        let Some(shelf) = shelf.upgrade() else { return };
        let mut shelf = shelf.lock();
        shelf.by_key.retain(|_, it| std::mem::take(&mut it.was_read));
        shelf.by_key.shrink_to_fit();
        if shelf.by_key.is_empty() {
            shelf.is_tended = false;
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;

    use super::*;
    use crate::model::Identity;

    #[tokio::test(start_paused = true)]
    async fn a_value_is_let_go_once_nobody_reads_it() {
        let object = Object::parse(r#"{"metadata": {"name": "a"}}"#, &Identity::new("op", "a.b"));
        let (object, decoded) = (Arc::new(object.unwrap()), Decoded::<ConfigMap>::default());
        let read = || Arc::downgrade(&decoded.one(&KindInfo::of::<ConfigMap>(), &object).unwrap());
        let [first, second] = [read(), read()];
        assert_eq!([first.strong_count(), second.strong_count()], [0, 1]);
        tokio::time::sleep(3 * PERIOD).await;
        assert_eq!(second.strong_count(), 0);
    }
}
