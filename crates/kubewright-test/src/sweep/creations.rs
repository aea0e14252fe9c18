//! How often each object was created. An end state cannot show that a Job ran twice.

use std::collections::BTreeMap;

use crate::options::Options;
use crate::proxy::Written;

/// The counts by path, with the sandbox's name left out.
pub(super) struct Creations(BTreeMap<String, usize>);

impl Creations {
    pub(super) fn of(written: &[Written], sandbox: &str) -> Self {
        let mut counts = BTreeMap::new();
        for write in written.iter().filter(|write| write.has_created) {
            // An object with a generated name is counted with the others of its prefix.
            let prefix = write.response["metadata"]["generateName"].as_str();
            let path = match (write.path.rsplit_once('/'), prefix) {
                (Some((collection, _)), Some(prefix)) => format!("{collection}/{prefix}*"),
                _ => write.path.clone(),
            };
            *counts.entry(path.replace(sandbox, "SANDBOX")).or_default() += 1;
        }
        Self(counts)
    }

    /// One line for each object that was created more often than in the clean run.
    ///
    /// A name that the clean run did not have is no fault by itself, as it may hold a time or a hash. It is one if the
    /// run also made more objects of that kind.
    pub(super) fn beyond(&self, clean: &Self, options: &Options) -> Vec<String> {
        let mut problems = Vec::new();
        for (path, count) in &self.0 {
            let expected = clean.0.get(path).copied().unwrap_or(0);
            let is_too_often = match expected {
                0 => self.of_the_kind_of(path) > clean.of_the_kind_of(path),
                _ => *count > expected,
            };
            if is_too_often && !options.ignores(path) {
                problems.push(format!(
                    "the creations of {path} are {count}, and were {expected} in the clean run"
                ));
            }
        }
        problems
    }

    fn of_the_kind_of(&self, path: &str) -> usize {
        let collection = |path: &str| path.rsplit_once('/').map(|(collection, _)| collection.to_owned());
        let same = self.0.iter().filter(|(other, _)| collection(other) == collection(path));
        same.map(|(_, count)| count).sum()
    }
}
