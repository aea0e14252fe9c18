//! The names of objects in a history. They do not depend on which sandbox it runs in.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Stands for the sandbox's second namespace, to which children are copied. No real namespace has such a name.
pub(super) const NEIGHBOUR: &str = "(neighbour)";

/// `Kind name` in the sandbox or without a namespace, and `Kind namespace/name` elsewhere.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub(super) struct Id(String);

pub(super) type Objects = BTreeMap<Id, Arc<Value>>;

impl Id {
    pub(super) fn new(kind: &str, namespace: Option<&str>, name: &str) -> Self {
        Self(match namespace {
            Some(namespace) => format!("{kind} {namespace}/{name}"),
            None => format!("{kind} {name}"),
        })
    }

    fn parts(&self) -> (&str, Option<&str>, &str) {
        let (kind, place) = self.0.split_once(' ').unwrap_or((&self.0, ""));
        match place.split_once('/') {
            Some((namespace, name)) => (kind, Some(namespace), name),
            None => (kind, None, place),
        }
    }

    /// With its group, if two kinds have that name.
    pub(super) fn kind_name(&self) -> &str {
        self.parts().0
    }

    pub(super) fn kind(&self) -> &str {
        self.kind_name().split('.').next().unwrap_or_default()
    }

    pub(super) fn namespace(&self) -> Option<&str> {
        self.parts().1
    }

    pub(super) fn name(&self) -> &str {
        self.parts().2
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A string of an object's metadata, or nothing.
pub(super) fn meta<'a>(object: &'a Value, field: &str) -> &'a str {
    object["metadata"][field].as_str().unwrap_or_default()
}

pub(super) fn is_terminating(object: &Value) -> bool {
    !meta(object, "deletionTimestamp").is_empty()
}

pub(super) fn version(object: &Value) -> u64 {
    meta(object, "resourceVersion").parse().unwrap_or(0)
}
