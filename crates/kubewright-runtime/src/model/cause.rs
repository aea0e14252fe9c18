use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::Key;

/// Why a pass runs. When several causes coincide, the first real change is kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// The Target came with a first list, or its last pass was cut off.
    Start,
    Resync,
    /// The Target itself changed.
    Changed,
    /// A child of this kind and key changed.
    Child(Arc<str>, Key),
    /// An object of this kind and key changed, which the last pass had read.
    Read(Arc<str>, Key),
    Retry,
    Recheck,
    /// It is time to look at what the Target has outside the cluster.
    Poll,
    /// The last pass could not reach the API server.
    Reconnected,
    /// The pass was put off, to slow a fight down.
    Held,
    /// Its turn to restart has come, or it now waits for something else.
    Pacing,
    Triggered,
    AllTriggered,
    /// The action of this name ended.
    Action(Arc<str>),
}

impl Cause {
    /// Whether the pass can wait behind those for real changes.
    pub(crate) fn is_background(&self) -> bool {
        matches!(
            self,
            Self::Start | Self::Resync | Self::Poll | Self::AllTriggered | Self::Pacing
        )
    }
}

/// How long a wake waits for others, so that one pass serves them all.
#[derive(Clone, Copy)]
pub(crate) struct Patience {
    /// It begins again with each further wake.
    pub(crate) least: Duration,
    pub(crate) most: Duration,
}

impl Patience {
    pub(crate) const fn of(delay: Duration) -> Self {
        Self {
            least: delay,
            most: delay,
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Start => f.write_str("start"),
            Self::Resync => f.write_str("resync"),
            Self::Changed => f.write_str("changed"),
            Self::Child(kind, key) => write!(f, "child:{kind}/{key}"),
            Self::Read(kind, key) => write!(f, "read:{kind}/{key}"),
            Self::Retry => f.write_str("retry"),
            Self::Recheck => f.write_str("recheck"),
            Self::Poll => f.write_str("poll"),
            Self::Reconnected => f.write_str("reconnected"),
            Self::Held => f.write_str("held"),
            Self::Pacing => f.write_str("pacing"),
            Self::Triggered | Self::AllTriggered => f.write_str("trigger"),
            Self::Action(name) => write!(f, "action:{name}"),
        }
    }
}
