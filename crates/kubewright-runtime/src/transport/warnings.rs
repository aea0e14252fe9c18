//! `Warning` headers, by which the API server announces deprecated APIs and dropped fields.

use std::collections::BTreeSet;

use http::HeaderMap;
use parking_lot::Mutex;

/// A warning can name an object, so there is no end to how many there may be. Past this many, new ones are dropped.
const REMEMBERED: usize = 256;

#[derive(Default)]
pub(super) struct Warnings {
    logged: Mutex<BTreeSet<Vec<u8>>>,
}

impl Warnings {
    /// Logs each warning that has not been logged before.
    pub(super) fn log(&self, headers: &HeaderMap) {
        for warning in headers.get_all(http::header::WARNING) {
            if self.is_new(warning.as_bytes()) {
                let text = String::from_utf8_lossy(warning.as_bytes());
                tracing::warn!("the API server warns: {}", text.trim_start_matches("299 - "));
            }
        }
    }

    fn is_new(&self, warning: &[u8]) -> bool {
        let mut logged = self.logged.lock();
        logged.len() < REMEMBERED && logged.insert(warning.to_vec())
    }
}
