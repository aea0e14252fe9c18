//! One action's life: run, check, again, and the final step.

use std::time::Duration;

use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::model::{Result, masking, panics};

const FINISH_TIMEOUT: Duration = Duration::from_secs(30);

/// Long work that a pass hands to the background. After a restart or a failover it starts again, so it must be safe to
/// repeat.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an action",
    note = "add `impl Action for {Self}` with an `async fn run`"
)]
pub trait Action: Send + Sync + 'static {
    /// Does the work. After an error or a panic it is run again.
    fn run(&self) -> impl Future<Output = Result<()>> + Send;

    /// Whether the work has had its effect. Until it has, it is run again every retry period. By default one run that
    /// succeeds is enough.
    fn check(&self) -> impl Future<Output = Result<bool>> + Send {
        async { Ok(true) }
    }

    /// The final step. It runs however the action ended, for at most 30 seconds, or at shutdown for the shutdown timeout.
    fn finish(&self, ending: &ActionState) -> impl Future<Output = ()> + Send {
        let _ = ending;
        async {}
    }
}

/// How far an action is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ActionState {
    /// It has not ended, or its final step has not.
    Running,
    /// Its check holds.
    Succeeded,
    /// Its check did not hold in time. The log has each attempt's error.
    TimedOut,
    /// Its Target went or was paused, a pass no longer declared it, or this replica stopped leading.
    Cancelled,
}

/// The pace of [`Actions`](crate::Actions).
#[derive(Clone, Debug)]
#[must_use]
pub struct ActionOptions {
    pub(crate) retry_period: Duration,
    pub(crate) timeout: Duration,
}

impl Default for ActionOptions {
    fn default() -> Self {
        Self {
            retry_period: Duration::from_secs(5),
            timeout: Duration::from_secs(600),
        }
    }
}

impl ActionOptions {
    /// The pause between attempts, and before a daemon starts again. The default is 5 seconds.
    pub fn retry_period(self, retry_period: Duration) -> Self {
        Self { retry_period, ..self }
    }

    /// How long an action may take in all. Timers and daemons have no limit. The default is 10 minutes.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }
}

/// Runs the action until its check holds, its time is up or it is cancelled, and then runs its final step.
pub(crate) async fn run_to_its_end(
    action: impl Action,
    options: ActionOptions,
    cancel: CancellationToken,
) -> ActionState {
    let attempts = async {
        loop {
            let ran = guarded("run", async { action.run().await }).await.is_some();
            let holds = async || guarded("check", async { action.check().await }).await == Some(true);
            if ran && holds().await {
                return;
            }
            sleep(options.retry_period).await;
            // The work may have taken effect during the pause, and need not be done again then.
            if ran && holds().await {
                return;
            }
        }
    };
    let ending = match cancel.run_until_cancelled(timeout(options.timeout, attempts)).await {
        Some(Ok(())) => ActionState::Succeeded,
        Some(Err(_)) => ActionState::TimedOut,
        None => ActionState::Cancelled,
    };
    guarded("finish", async {
        Ok(timeout(FINISH_TIMEOUT, action.finish(&ending)).await?)
    })
    .await;
    tracing::info!(?ending, "the action ended");
    ending
}

/// Logs an error or a panic of the author's code, and gives `None` for it.
async fn guarded<T>(what: &str, work: impl Future<Output = Result<T>>) -> Option<T> {
    let worded = async { work.await.map_err(|error| error.to_string()) };
    let result = panics::catch_async(worded).await;
    result
        .unwrap_or_else(|panic| Err(format!("it {panic}")))
        .map_err(|error| tracing::warn!("the action's {what} failed: {}", masking::mask(&error)))
        .ok()
}

/// An action that never holds, so it runs again and again.
pub(crate) struct Repeat<F>(pub(crate) F);

impl<F: Fn() -> Work + Send + Sync + 'static, Work: Future<Output = Result<()>> + Send> Action for Repeat<F> {
    async fn run(&self) -> Result<()> {
        self.0().await
    }

    async fn check(&self) -> Result<bool> {
        Ok(false)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use futures::FutureExt;
    use parking_lot::Mutex;

    use super::*;

    /// Panics on its first run, and holds from its `needed`th.
    struct Scripted(Arc<Mutex<Vec<String>>>, usize);

    impl Action for Scripted {
        async fn run(&self) -> Result<()> {
            self.0.lock().push("run".into());
            assert!(self.0.lock().len() > 1, "on purpose");
            Ok(())
        }

        async fn check(&self) -> Result<bool> {
            Ok(self.0.lock().len() >= self.1)
        }

        async fn finish(&self, ending: &ActionState) {
            self.0.lock().push(format!("{ending:?}"));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn an_action_repeats_until_it_holds_and_always_finishes() {
        let options = ActionOptions::default().timeout(Duration::from_secs(17));
        for (needed, cancel_at, expected) in [
            (3, 99, "run run run Succeeded"),
            (9, 99, "run run run run TimedOut"),
            (9, 7, "run run Cancelled"),
        ] {
            let log = Arc::default();
            let cancel = CancellationToken::new();
            let canceller = sleep(Duration::from_secs(cancel_at)).map(|()| cancel.cancel());
            tokio::join!(
                run_to_its_end(Scripted(Arc::clone(&log), needed), options.clone(), cancel.clone()),
                canceller
            );
            assert_eq!(log.lock().join(" "), expected);
        }
    }
}
