//! How a resource differs from its spec.

use std::fmt::Debug;

use crate::digest;

/// What [`Provider::compare`](crate::Provider::compare) fills in.
#[derive(Debug, Default)]
pub struct Diff {
    pub(crate) changes: Vec<String>,
    pub(crate) immutable: Vec<String>,
    /// The name of each secret, and a digest of its version and its fingerprint.
    secrets: Vec<(String, String)>,
}

impl Diff {
    /// A field that `update` can change. Give both values in the same case, order and unit.
    pub fn field<V: PartialEq + Debug>(&mut self, name: &str, wanted: V, found: V) -> &mut Self {
        self.changes.extend(line(name, &wanted, &found));
        self
    }

    /// A field that cannot be changed. If it differs, the Target stalls, and the resource stays as it is.
    pub fn immutable<V: PartialEq + Debug>(&mut self, name: &str, wanted: V, found: V) -> &mut Self {
        self.immutable.extend(line(name, &wanted, &found));
        self
    }

    /// A value that cannot be read back. It is sent again when its `version` changes, or the `fingerprint` that the system shows of
    /// it, which may be empty. Neither must be the value itself.
    pub fn secret(&mut self, name: &str, version: &str, fingerprint: &str) -> &mut Self {
        let digest = digest::short(format!("{version}\n{fingerprint}"));
        self.secrets.push((name.to_owned(), digest));
        self
    }

    /// Each difference, as `name: found -> wanted`. Secrets are not among them.
    pub fn lines(&self) -> Vec<String> {
        [&self.changes[..], &self.immutable].concat()
    }

    /// What is noted once the secrets have been sent.
    pub(crate) fn secrets_digest(&self) -> Option<String> {
        let all = Vec::from_iter(self.secrets.iter().map(|(_, digest)| digest.as_str()));
        (!all.is_empty()).then(|| digest::short(all.concat()))
    }

    /// Adds the secrets to the changes, unless `sent` shows that the resource has them.
    pub(crate) fn with_secrets_since(mut self, sent: Option<&str>) -> Self {
        if self.secrets_digest().as_deref() != sent {
            let lines = self.secrets.iter().map(|(name, _)| format!("{name}: is to be set"));
            self.changes.extend(lines);
        }
        self
    }
}

fn line<V: PartialEq + Debug>(name: &str, wanted: &V, found: &V) -> Option<String> {
    (wanted != found).then(|| format!("{name}: {found:?} -> {wanted:?}"))
}
