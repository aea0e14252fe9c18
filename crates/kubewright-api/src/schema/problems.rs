//! What is wrong with a type, as it is found.

use std::fmt;

/// The keyword by which an author accepts that a field may be unreadable. kube's CRD type has no such field, so it is not shipped.
pub(super) const UNCHECKED: &str = "x-kubewright-unchecked";

#[derive(Default)]
pub(super) struct Problems(pub(super) Vec<String>);

impl Problems {
    pub(super) fn add(&mut self, path: &str, problem: impl fmt::Display) {
        let line = format!("{}: {problem}", path.trim_start_matches('.'));
        if !self.0.contains(&line) {
            self.0.push(line);
        }
    }
}
