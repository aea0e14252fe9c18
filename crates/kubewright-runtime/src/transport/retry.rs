//! Whether a request is sent again at once. Pure.
//!
//! A request that waits here holds a worker, so only short waits are sat out. After any other failure the caller gets
//! the error, and backs off for at least as long as the server asked.

use std::time::Duration;

use http::header::RETRY_AFTER;
use http::{Response, StatusCode};

/// The longest that one request waits between its attempts, in all.
const LONGEST_WAIT: Duration = Duration::from_secs(3);
const SHORTEST_WAIT: Duration = Duration::from_secs(1);
/// A longer `Retry-After` is a mistake, and must not stop the operator for good.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// The retries that one request has had.
#[derive(Default)]
pub(super) struct Retries {
    waited: Duration,
    for_credentials: bool,
    for_connection: bool,
    for_start: bool,
}

impl Retries {
    /// The pause before the request is sent again, if it is.
    pub(super) fn after_answer<B>(&mut self, response: &Response<B>) -> Option<Duration> {
        // The client takes a 401 as its cue to get new credentials.
        if response.status() == StatusCode::UNAUTHORIZED {
            return (!std::mem::replace(&mut self.for_credentials, true)).then_some(Duration::ZERO);
        }
        let pause = retry_after(response)?.max(SHORTEST_WAIT);
        self.waited += pause;
        (self.waited <= LONGEST_WAIT).then_some(pause)
    }

    /// Whether to try another connection, after one broke although the server is up.
    pub(super) fn after_break(&mut self) -> bool {
        !std::mem::replace(&mut self.for_connection, true)
    }

    /// Whether to ask again, after a refusal by a server that may have been starting. A 429 means the same from any server.
    pub(super) fn after_start(&mut self, refusal: StatusCode) -> bool {
        refusal != StatusCode::TOO_MANY_REQUESTS && !std::mem::replace(&mut self.for_start, true)
    }
}

/// How long the server asks us to wait, if it has not carried the request out.
pub(super) fn retry_after<B>(response: &Response<B>) -> Option<Duration> {
    let status = response.status();
    if status != StatusCode::TOO_MANY_REQUESTS && !status.is_server_error() {
        return None;
    }
    let seconds = response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds).min(LONGEST_RETRY_AFTER))
}
