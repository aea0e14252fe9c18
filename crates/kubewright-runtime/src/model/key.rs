use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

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

    /// The name as a part of a URL's path. That of a Role may have a space, `#` or `?`.
    pub(crate) fn name_in_a_path(&self) -> Cow<'_, str> {
        const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');
        utf8_percent_encode(self.name(), RESERVED).into()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.strip_prefix('/').unwrap_or(&self.0))
    }
}
