//! The credentials with which each Target last reached a site.
//!
//! The deletion of a namespace takes the Secret away just when the Target needs it for its cleanup. These outlast the
//! connections, which a replica closes when it stops leading or loses a slot.

use std::collections::HashMap;

use parking_lot::Mutex;

use crate::cluster::sites::Credentials;
use crate::model::{Key, Object};
use crate::store::Cache;

#[derive(Default)]
pub(crate) struct LastCredentials(Mutex<Remembered>);

#[derive(Default)]
struct Remembered {
    /// By the Target's uid and the Secret's name.
    entries: HashMap<(Box<str>, String), (Key, Credentials)>,
    /// Nothing tells of a Target that went while it was another replica's, so those are dropped when there are this many.
    limit: usize,
}

impl LastCredentials {
    pub(crate) fn remember(&self, targets: &Cache, target: &Object, via: &str, credentials: &Credentials) {
        let mut all = self.0.lock();
        if all.entries.len() >= all.limit {
            let is_here = |uid: &str, key: &Key| targets.peek(key).is_some_and(|it| *it.uid == *uid);
            all.entries.retain(|(uid, _), (key, _)| is_here(uid, key));
            all.limit = 2 * all.entries.len() + 64;
        }
        let name = (target.uid.clone(), via.to_owned());
        all.entries.insert(name, (target.key.clone(), credentials.clone()));
    }

    pub(crate) fn recall(&self, target: &Object, via: &str) -> Option<Credentials> {
        let all = self.0.lock();
        Some(all.entries.get(&(target.uid.clone(), via.to_owned()))?.1.clone())
    }
}
