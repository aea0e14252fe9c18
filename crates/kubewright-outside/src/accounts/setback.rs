//! Failures that are the whole account's.

use std::fmt;
use std::time::Duration;

use kubewright_runtime::Error;

const SHORTEST_THROTTLE: Duration = Duration::from_secs(1);
/// No answer holds an account for longer.
const LONGEST_THROTTLE: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug)]
pub(super) enum Setback {
    Throttled(Duration),
    Unavailable(String),
}

/// The system has refused a call, and asks to be left alone for `delay`, as with a 429. The account gets no call until then, which is
/// between a second and an hour away.
pub fn throttled(delay: Duration) -> Error {
    Setback::Throttled(delay.clamp(SHORTEST_THROTTLE, LONGEST_THROTTLE)).into()
}

/// The system cannot be reached, or refuses the credentials. The account gets no call for a while, and then a new client.
pub fn unavailable(cause: impl Into<Error>) -> Error {
    Setback::Unavailable(cause.into().to_string()).into()
}

/// Whether a write that failed in this way was certainly not made.
pub(crate) fn was_refused(error: &Error) -> bool {
    error.is_terminal() || matches!(Setback::of(error), Some(Setback::Throttled(_)))
}

impl Setback {
    pub(super) fn of(error: &Error) -> Option<&Self> {
        error.source().downcast_ref()
    }

    pub(super) fn reason(&self) -> &'static str {
        match self {
            Self::Throttled(_) => "Throttled",
            Self::Unavailable(_) => "AccountUnavailable",
        }
    }
}

impl fmt::Display for Setback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Throttled(_) => f.write_str("the outside system is throttling the account"),
            Self::Unavailable(cause) => write!(f, "the account cannot be used: {cause}"),
        }
    }
}

impl std::error::Error for Setback {}
