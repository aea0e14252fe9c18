//! What follows from how a pass ended: the log, Events, metrics, and when the object runs again.

use std::time::Duration;

use super::pass::PassState;
use super::schedule::Next;
use super::steps::Ending;
use crate::error::Retry;
use crate::readiness::Readiness;

/// A waiting cleanup blocks a deletion, so it is polled at least this often.
const CLEANUP_POLL: Duration = Duration::from_secs(30);

/// `failures` counts those in a row before this pass.
pub(super) fn conclude(pass: &PassState, ending: &Ending, failures: u32) -> Next {
    let (settings, stats) = (&pass.controller.settings, &pass.controller.stats);
    let backoff = || settings.backoff.delay(failures.saturating_add(1));
    let next = match ending {
        Ending::Paused(_) | Ending::Released => Next::Idle,
        Ending::Reconciled(outcome, _) => outcome.recheck.map_or(Next::Idle, Next::Recheck),
        Ending::Cleaning(outcome) => {
            outcome.recheck.map_or_else(|| Next::Retry(backoff().min(CLEANUP_POLL)), Next::Recheck)
        }
        Ending::Failed(error) if error.is_offline() => Next::Offline(backoff()),
        Ending::Failed(error) => match error.retry {
            Retry::Backoff => Next::Retry(backoff()),
            Retry::After(delay) => Next::Retry(delay),
            Retry::Never => Next::Stalled,
        },
    };
    // A cleanup that may be abandoned has to come round again, and to count as having failed.
    let next = match (settings.abandon_after.map(|after| after.clamp(Duration::from_secs(1), CLEANUP_POLL)), next) {
        (Some(poll), Next::Retry(delay) | Next::Recheck(delay)) if pass.target.terminating => {
            Next::Retry(delay.min(poll))
        }
        (Some(_), Next::Stalled) if pass.target.terminating => Next::Retry(backoff().min(CLEANUP_POLL)),
        (_, next) => next,
    };
    match (ending, &next) {
        (Ending::Failed(error), Next::Offline(_)) => tracing::debug!("{error}"),
        (Ending::Failed(error), next) => {
            match next {
                Next::Retry(delay) => tracing::error!(retry_in = ?delay, "pass failed: {error}"),
                _ => tracing::error!("stalled until something changes: {error}"),
            }
            pass.event(true, error.reason_text(), &error.to_string());
        }
        (Ending::Reconciled(_, Readiness::Failed(why)), _) => {
            tracing::warn!("{why}");
            pass.event(true, "ChildFailed", why);
        }
        (Ending::Reconciled(outcome, _) | Ending::Cleaning(outcome), _)
            if let Some((reason, message)) = &outcome.waiting =>
        {
            tracing::info!(reason, "waiting: {message}");
        }
        (Ending::Reconciled(_, Readiness::Progressing(why)), _) => tracing::debug!("waiting for {why}"),
        (Ending::Paused(annotation), _) => tracing::debug!(annotation, "paused"),
        _ => tracing::debug!("reconciled"),
    }
    stats.count(matches!(ending, Ending::Failed(_)), &next);
    next
}
