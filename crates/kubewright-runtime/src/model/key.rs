use std::fmt;
use std::sync::Arc;

/// The namespace and name of a Target. Keys sort by namespace first, and are cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key(Arc<str>);

impl Key {
    /// The namespace is `None` for a cluster-scoped kind, and for an [`External`](crate::External) Target.
    pub fn new(namespace: Option<&str>, name: &str) -> Self {
        Self([namespace.unwrap_or_default(), "/", name].concat().into())
    }

    /// A key that sorts before every real one, for the start of a range.
    pub(crate) fn least() -> Self {
        Self(Arc::default())
    }

    /// The namespace.
    pub fn namespace(&self) -> Option<&str> {
        self.0
            .split_once('/')
            .map(|(namespace, _)| namespace)
            .filter(|namespace| !namespace.is_empty())
    }

    /// The name.
    pub fn name(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(_, name)| name)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.strip_prefix('/').unwrap_or(&self.0))
    }
}
