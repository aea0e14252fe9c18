use std::error::Error as StdError;
use std::fmt;
use std::time::Duration;

use super::{CRD_OUTDATED, Outcome, text};

type BoxError = Box<dyn StdError + Send + Sync>;

/// What a reconciler returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a pass failed, and what happens next.
///
/// `?` makes one from any error, and so does `.into()` from a string. By default the object is retried with backoff.
/// The text is shown in `Ready`, in a Warning Event and in the log, with the values of the pass's Secrets masked.
pub struct Error {
    source: BoxError,
    /// What was being done, to go before the source's text.
    context: String,
    reason: Option<String>,
    pub(crate) retry: Retry,
    is_a_wait: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Retry {
    Backoff,
    After(Duration),
    Never,
}

impl Error {
    /// A failure that retrying cannot fix. The object is `Stalled` until it changes, or something that it read does.
    pub fn terminal(source: impl Into<BoxError>) -> Self {
        Self {
            retry: Retry::Never,
            ..Self::from(source)
        }
    }

    /// No failure, but [`Outcome::waiting`] in a form that `?` can carry out of a function that returns something else.
    /// With [`retry_after`](Self::retry_after), it has that recheck.
    pub fn waiting(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            is_a_wait: true,
            ..Self::from(message.into()).reason(reason)
        }
    }

    /// The outcome that it stands for, if it was made by `waiting`.
    pub(crate) fn into_wait(self) -> Result<Outcome> {
        if !self.is_a_wait {
            return Err(self);
        }
        let outcome = Outcome::waiting(self.reason_text(), self.to_string());
        Ok(match self.retry {
            Retry::After(delay) => outcome.recheck_after(delay),
            Retry::Backoff | Retry::Never => outcome,
        })
    }

    /// Retries after `delay` in place of the backoff, as a `Retry-After` header asks.
    #[must_use]
    pub fn retry_after(mut self, delay: Duration) -> Self {
        self.retry = Retry::After(delay);
        self
    }

    /// Sets the CamelCase reason of the condition and the Event, in place of `ReconcileError`.
    #[must_use]
    pub fn reason(mut self, reason: impl Into<String>) -> Self {
        self.reason = Some(reason.into());
        self
    }

    /// The same failure, with what was being done before its text. Its reason and its retry stay as they are.
    #[must_use]
    pub fn context(mut self, doing: impl fmt::Display) -> Self {
        self.context = format!("{doing}: {}", self.context);
        self
    }

    /// The same failure, with a remark after its text, such as what to do about it.
    #[must_use]
    pub fn adding(self, remark: impl fmt::Display) -> Self {
        self.reworded(|text| format!("{text}; {remark}"))
    }

    /// The underlying error.
    pub fn source(&self) -> &(dyn StdError + Send + Sync + 'static) {
        &*self.source
    }

    /// The same failure, in other words.
    pub(crate) fn reworded(self, reword: impl FnOnce(&Self) -> String) -> Self {
        let message = reword(&self);
        let source = match self.api() {
            Some(error) => ApiError {
                message,
                ..error.clone()
            }
            .into(),
            None => message.into(),
        };
        Self {
            source,
            context: String::new(),
            ..self
        }
    }

    /// Whether retrying cannot fix it.
    pub fn is_terminal(&self) -> bool {
        self.retry == Retry::Never
    }

    /// Whether it takes a person, or the return of a cluster, to end this failure.
    pub(crate) fn is_lasting(&self) -> bool {
        let is_refused = |error: &ApiError| matches!(error.code(), Some(401 | 403 | 404));
        self.is_a_wait || self.is_terminal() || self.api().is_some_and(is_refused)
    }

    /// The error and its sources, the outermost first.
    fn chain(&self) -> impl Iterator<Item = &(dyn StdError + 'static)> {
        let outermost: &(dyn StdError + 'static) = &*self.source;
        std::iter::successors(Some(outermost), |&error| error.source())
    }

    /// That of a request through `Direct` is inside kube's error.
    fn api(&self) -> Option<&ApiError> {
        match self.source.downcast_ref() {
            Some(kube::Error::Service(inner)) => inner.downcast_ref(),
            _ => self.source.downcast_ref(),
        }
    }

    /// How long the API server asked us to wait, if the pass failed on such an answer.
    pub(crate) fn asked_delay(&self) -> Option<Duration> {
        self.chain().find_map(|error| match error.downcast_ref() {
            Some(kube::Error::Api(status)) => asked_delay(status),
            _ => error.downcast_ref::<ApiError>()?.retry_after,
        })
    }

    /// Whether the pass failed only because it cannot write at all. That says nothing about the object.
    pub(crate) fn is_offline(&self) -> bool {
        self.api().is_some_and(|error| {
            matches!(
                error.class,
                ErrorClass::Unreachable | ErrorClass::NotLeader | ErrorClass::Outdated
            )
        })
    }

    /// Whether the pass failed on a write that the API server would refuse again.
    pub(crate) fn is_hopeless(&self) -> bool {
        self.api().is_some_and(ApiError::is_hopeless)
    }

    pub(crate) fn reason_text(&self) -> &str {
        self.reason
            .as_deref()
            .or_else(|| self.api().map(ApiError::reason))
            .unwrap_or("ReconcileError")
    }
}

impl<E: Into<BoxError>> From<E> for Error {
    fn from(source: E) -> Self {
        let source = source.into();
        let terminal = source.downcast_ref::<ApiError>().is_some_and(ApiError::is_terminal);
        let retry = if terminal { Retry::Never } else { Retry::Backoff };
        Self {
            source,
            context: String::new(),
            reason: None,
            retry,
            is_a_wait: false,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.context, text::chain(&*self.source))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A failure of a handle: a refused request, an unreadable object, or a child that is someone else's.
#[derive(Clone, Debug)]
pub struct ApiError {
    pub(crate) class: ErrorClass,
    message: String,
    /// The paths that the API server objected to, one for each objection.
    pub(crate) fields: Vec<String>,
    /// How long the API server asked us to wait.
    pub(crate) retry_after: Option<Duration>,
}

/// The `Retry-After` of a refusal.
pub(crate) fn asked_delay(status: &kube::core::Status) -> Option<Duration> {
    let seconds = status.details.as_ref()?.retry_after_seconds;
    (seconds > 0).then(|| Duration::from_secs(seconds.min(3600).into()))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ErrorClass {
    /// The API server answered with this status code.
    Refused(u16),
    /// The API server refused the object's content with this status code, and would again.
    Invalid(u16),
    /// The API server refused to change a field.
    Immutable,
    /// The API server as a whole does not answer, or is still starting.
    Unreachable,
    /// This request got no answer, although the API server is up.
    Unanswered,
    /// The request was held back because this replica does not lead.
    NotLeader,
    /// The Target is going, has gone or has left this shard, and the cache has yet to hear of it. Or the cache
    /// has lost its watch, and is being checked.
    Outdated,
    /// Nothing can be created in the namespace, because that is being deleted.
    NamespaceEnding,
    /// The object, or one of its fields, belongs to someone else.
    NotOwned,
    /// An object or a response does not have the expected shape.
    Unreadable,
    /// A Secret or a Job that was made once has gone, and is not made again. It holds the reason for `Ready`.
    Lost(&'static str),
    /// The cluster's CRD lacks fields that this build has, so the API server drops them.
    CrdOutdated,
    /// There is no telling how a child is doing.
    Unwatched,
    /// The cache cannot answer yet.
    Unsynced,
    /// The author's code asked for something that can never work.
    Misuse,
}

impl ApiError {
    /// A hopeless write is tried again after this long, since a CRD or the API server may have been upgraded meanwhile.
    pub(crate) const SECOND_LOOK: Duration = Duration::from_secs(600);

    pub(crate) fn new(class: ErrorClass, message: impl Into<String>) -> Self {
        Self {
            class,
            message: message.into(),
            fields: Vec::new(),
            retry_after: None,
        }
    }

    /// The same failure, with more to say.
    pub(crate) fn adding(mut self, remark: impl fmt::Display) -> Self {
        self.message = format!("{}; {remark}", self.message);
        self
    }

    /// The HTTP status code, if the API server refused a request.
    pub fn code(&self) -> Option<u16> {
        match self.class {
            ErrorClass::Refused(code) | ErrorClass::Invalid(code) => Some(code),
            ErrorClass::Immutable => Some(422),
            ErrorClass::NamespaceEnding => Some(403),
            _ => None,
        }
    }

    /// Whether the cache was out of date: the object changed, went, or was replaced by another of its name.
    pub(crate) fn is_conflict(&self) -> bool {
        matches!(self.class, ErrorClass::Refused(409))
    }

    /// Whether the request may still be carried out.
    pub(crate) fn is_unanswered(&self) -> bool {
        matches!(
            self.class,
            ErrorClass::Unreachable | ErrorClass::Unanswered | ErrorClass::Refused(500..)
        )
    }

    /// Whether the API server would refuse the same write again.
    pub(crate) fn is_hopeless(&self) -> bool {
        matches!(self.class, ErrorClass::Invalid(_) | ErrorClass::Immutable)
    }

    fn is_terminal(&self) -> bool {
        self.is_hopeless() || self.class == ErrorClass::Misuse
    }

    fn reason(&self) -> &'static str {
        match self.class {
            ErrorClass::Refused(403) | ErrorClass::NamespaceEnding => "Forbidden",
            ErrorClass::Invalid(_) => "Invalid",
            ErrorClass::Immutable => "ImmutableField",
            ErrorClass::NotOwned => "NotOwned",
            ErrorClass::Lost(reason) => reason,
            ErrorClass::Unreadable => "Unreadable",
            ErrorClass::CrdOutdated => CRD_OUTDATED,
            ErrorClass::Unwatched => "ChildNotVisible",
            ErrorClass::Misuse => "Misconfigured",
            ErrorClass::Refused(_)
            | ErrorClass::Unreachable
            | ErrorClass::Unanswered
            | ErrorClass::NotLeader
            | ErrorClass::Outdated
            | ErrorClass::Unsynced => "ApiError",
        }
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl StdError for ApiError {}

/// Why a [`Runtime`](crate::Runtime) cannot start or go on.
#[derive(Clone, Debug)]
pub struct RuntimeError(pub(crate) String);

impl fmt::Display for RuntimeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl StdError for RuntimeError {}
