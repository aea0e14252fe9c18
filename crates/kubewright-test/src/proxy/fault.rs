//! The faults that the proxy can inject.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The names are those of a history's text, which authors keep in their tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Fault {
    CrashBefore,
    CrashAfter,
    LostReply,
    Conflict,
    Throttled,
    ServerError,
    DelayedWatches,
    CoalescedWatches,
    ExpiredWatches,
}

impl Fault {
    pub(crate) const ALL: [Self; 9] = [
        Self::CrashBefore,
        Self::CrashAfter,
        Self::LostReply,
        Self::Conflict,
        Self::Throttled,
        Self::ServerError,
        Self::DelayedWatches,
        Self::CoalescedWatches,
        Self::ExpiredWatches,
    ];

    /// The HTTP status that the write gets in place of being sent.
    pub(super) fn refusal(self) -> Option<u16> {
        match self {
            Self::Conflict => Some(409),
            Self::Throttled => Some(429),
            Self::ServerError => Some(500),
            _ => None,
        }
    }

    pub(super) fn holds_watches_back(self) -> bool {
        matches!(
            self,
            Self::DelayedWatches | Self::CoalescedWatches | Self::ExpiredWatches
        )
    }
}

/// The words that go before the name of a write.
impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::CrashBefore => "a crash before",
            Self::CrashAfter => "a crash after",
            Self::LostReply => "a lost reply to",
            Self::Conflict => "a 409 for",
            Self::Throttled => "a 429 for",
            Self::ServerError => "a 500 for",
            Self::DelayedWatches => "delayed watch events from",
            Self::CoalescedWatches => "coalesced watch events from",
            Self::ExpiredWatches => "expired watches from",
        })
    }
}
