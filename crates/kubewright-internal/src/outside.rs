//! The names that outside resources leave on a Target. `compare` reads them too.

/// How the note of each resource begins. The name of its sort follows.
pub const NOTE_PREFIX: &str = "outside.";

/// It stands between the two kinds in the name of the finalizer of a `Uses`.
pub const USES: &str = "-uses-";

pub fn policy_annotation(domain: &str) -> String {
    format!("{domain}/outside-policy")
}

pub fn adopt_annotation(domain: &str) -> String {
    format!("{domain}/adopt")
}
