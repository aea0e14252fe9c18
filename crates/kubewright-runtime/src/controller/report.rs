//! What follows from how a pass ended: when the object runs again, the log, and Events.

use std::time::Duration;

use crate::cluster::events::Severity;
use crate::model::{ApiError, Retry, longest_jitter};
use crate::pass::decide::ending::{Ending, TargetState, Verdict};
use crate::pass::state::PassContext;
use crate::queue::Next;

/// A waiting cleanup blocks a deletion, so it is polled at least this often.
const CLEANUP_POLL: Duration = Duration::from_secs(30);

/// What a delay is for. Each is counted apart, so that the others do not lengthen the delay after a real failure.
#[derive(Clone, Copy)]
pub(super) enum Setback {
    Failure,
    /// The API server or a cache was not there.
    Interruption,
    /// A cleanup waits.
    Wait,
}

/// `backoff` gives the delay after a setback. It may be the author's code, so it is called only when it is needed.
pub(super) fn next(pass: &PassContext, ending: &Ending, backoff: impl Fn(Setback) -> Duration) -> Next {
    let next = match ending {
        Ending::Paused { .. } | Ending::Released => Next::Idle,
        Ending::Reconciled(..) | Ending::Cleaning(_) if let Some(delay) = ending.recheck() => {
            let jitter = longest_jitter(delay).mul_f64(pass.cluster().environment.random.fraction());
            Next::Recheck(delay.saturating_add(jitter))
        }
        Ending::Reconciled(..) => Next::Idle,
        Ending::Cleaning(_) => Next::Wait(backoff(Setback::Wait).min(CLEANUP_POLL)),
        Ending::Failed(error) if error.is_offline() => match error.retry {
            Retry::After(delay) => Next::Deferred(delay, pass.cause.clone()),
            Retry::Backoff | Retry::Never => Next::Offline(backoff(Setback::Interruption)),
        },
        Ending::Failed(error) => match error.retry {
            // Whatever went wrong, it may be because the API server is away.
            Retry::Backoff if pass.cluster().transport.health.is_offline() => {
                Next::Offline(backoff(Setback::Interruption))
            }
            Retry::Backoff => {
                // A failure must not make a Target wait longer than it would for its next poll.
                let delay = backoff(Setback::Failure).min(pass.poll.lock().unwrap_or(Duration::MAX));
                Next::Retry(delay.max(error.asked_delay().unwrap_or_default()))
            }
            Retry::After(delay) => Next::Retry(delay),
            Retry::Never if error.is_hopeless() => Next::StalledFor(ApiError::SECOND_LOOK),
            Retry::Never => Next::Stalled,
        },
    };
    let next = match (next, pass.postponed.lock().as_ref()) {
        (Next::Idle | Next::Stalled | Next::StalledFor(_), Some(write)) => Next::Held(write.delay),
        (Next::Recheck(delay) | Next::Retry(delay) | Next::Wait(delay), Some(write)) if write.delay < delay => {
            Next::Held(write.delay)
        }
        (next, _) => next,
    };
    let next = match (next, *pass.recheck.lock()) {
        (Next::Idle | Next::Stalled | Next::StalledFor(_), Some(delay)) => Next::Recheck(delay),
        (Next::Recheck(own), Some(delay)) => Next::Recheck(own.min(delay)),
        (next, _) => next,
    };
    let next = match (next, *pass.poll.lock()) {
        (Next::Idle | Next::Stalled | Next::StalledFor(_), Some(delay)) => Next::Poll(delay),
        (Next::Recheck(own), Some(delay)) if delay < own => Next::Poll(delay),
        (next, _) => next,
    };
    let Some(poll) = pass.controller.definition.rules.abandon_poll() else {
        return next;
    };
    if !pass.target.terminating {
        return next;
    }
    // Only a pass that follows a failure or a wait can abandon a cleanup. So there must be one, and this must count as either.
    match next {
        Next::Wait(delay) | Next::Recheck(delay) | Next::Poll(delay) if matches!(ending, Ending::Cleaning(_)) => {
            Next::Wait(delay.min(poll))
        }
        Next::Retry(delay) | Next::Recheck(delay) | Next::Poll(delay) | Next::Deferred(delay, _) => {
            Next::Retry(delay.min(poll))
        }
        Next::Stalled | Next::StalledFor(_) => Next::Retry(backoff(Setback::Failure).min(CLEANUP_POLL)),
        next => next,
    }
}

/// Logs the verdict, and gives the Target a Warning Event if something is wrong with it.
pub(super) fn announce(pass: &PassContext, Verdict { state, reason, message }: &Verdict, next: &Next) {
    match state {
        // The transport reports an outage once for all objects.
        TargetState::Failed | TargetState::Stalled if matches!(next, Next::Offline(_) | Next::Deferred(..)) => {
            tracing::debug!("{message}")
        }
        TargetState::Failed | TargetState::Stalled => {
            match next {
                Next::Retry(delay) => tracing::error!(retry_in = ?delay, "pass failed: {message}"),
                _ => tracing::error!("stalled until something changes: {message}"),
            }
            pass.event(Severity::Warning, reason, message);
        }
        TargetState::ChildFailed => {
            tracing::warn!("{message}");
            pass.event(Severity::Warning, reason, message);
        }
        TargetState::Waiting => tracing::info!(reason, "waiting: {message}"),
        TargetState::NotReady => tracing::debug!(reason, "not ready: {message}"),
        TargetState::ChildNotReady => tracing::debug!("waiting for {message}"),
        TargetState::Paused => tracing::debug!("paused; {message}"),
        TargetState::Ready | TargetState::Released => tracing::debug!("reconciled"),
    }
}
