//! What one cluster has said about the status of other projects' kinds.

use std::collections::HashMap;
use std::time::Duration;

use kube::core::ApiResource;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::model::{KindInfo, StatusSchema};

/// A schema is read again after this long, as a new release of a CRD may give its kind a status.
const KEPT_FOR: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct StatusSchemas {
    known: Mutex<HashMap<ApiResource, (StatusSchema, Instant)>>,
    /// A document can have megabytes, so one pass reads it for all who wait.
    pub(super) reading: tokio::sync::Mutex<()>,
}

impl StatusSchemas {
    pub(super) fn get(&self, kind: &KindInfo) -> StatusSchema {
        self.known
            .lock()
            .get(&kind.api)
            .map_or(StatusSchema::Unknown, |(schema, _)| *schema)
    }

    pub(super) fn is_fresh(&self, kind: &KindInfo) -> bool {
        self.known
            .lock()
            .get(&kind.api)
            .is_some_and(|(_, read_at)| read_at.elapsed() < KEPT_FOR)
    }

    pub(super) fn put(&self, kind: &KindInfo, schema: StatusSchema) {
        self.known.lock().insert(kind.api.clone(), (schema, Instant::now()));
    }
}
