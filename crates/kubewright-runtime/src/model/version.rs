use std::cmp::Ordering;

use super::stable_hash;

const MADE_UP: &str = "content-";

/// A `resourceVersion`. Versions of one resource type are ordered if both are numbers; otherwise they can only be equal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Version(Box<str>);

impl Version {
    pub(crate) fn new(text: &str) -> Self {
        Self(text.into())
    }

    /// For an object that the server gives no version. It changes whenever the object does.
    pub(crate) fn of_content(json: &str) -> Self {
        Self(format!("{MADE_UP}{:016x}", stable_hash(&mut json.into())).into())
    }

    /// What a write sends so that it succeeds only on this version. An empty text guards nothing.
    pub(crate) fn as_guard(&self) -> &str {
        if self.0.starts_with(MADE_UP) { "" } else { &self.0 }
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        let numeric = |version: &Self| !version.0.is_empty() && version.0.bytes().all(|byte| byte.is_ascii_digit());
        if numeric(self) && numeric(other) {
            Some((self.0.len(), &self.0).cmp(&(other.0.len(), &other.0)))
        } else {
            (self == other).then_some(Ordering::Equal)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_ordered_and_other_versions_are_not() {
        let compare = |a, b| Version::new(a).partial_cmp(&Version::new(b));
        assert_eq!(compare("9", "10"), Some(Ordering::Less));
        assert_eq!(
            compare("100000000000000000000001", "100000000000000000000000"),
            Some(Ordering::Greater)
        );
        assert_eq!(compare("a9", "a10"), None);
        assert_eq!(compare("a9", "a9"), Some(Ordering::Equal));
    }
}
