use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;

use crate::author::outside;
use crate::model::{Backoff, Later, Random, Result, panics};

const ATTEMPTS: u32 = 5;
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(60);

/// Work that runs on every replica. If it fails, the runtime ends.
pub(crate) type Task = BoxFuture<'static, Result<(), String>>;

/// State of your own, such as a connection pool, that is built once when the operator starts.
///
/// ```
/// # use kubewright_runtime::{Reconciler, Setup, Shared};
/// fn declare<R: Reconciler>(setup: &mut Setup<R>) -> Shared<String> {
///     setup.shared("licence", || async { Ok(std::env::var("LICENCE")?) })
/// }
///
/// async fn is_a_trial(licence: &Shared<String>) -> bool {
///     licence.get().await.starts_with("trial-")
/// }
/// ```
pub struct Shared<T> {
    value: Later<T>,
    /// False for a plain value, such as flags.
    may_reach_outside: bool,
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self {
            value: self.value.clone(),
            may_reach_outside: self.may_reach_outside,
        }
    }
}

impl<T: Send + Sync + 'static> Shared<T> {
    /// A plain value, which whoever holds `value` sets.
    pub(crate) fn plain(value: Later<T>) -> Self {
        Self {
            value,
            may_reach_outside: false,
        }
    }

    /// Also returns the task that builds the state.
    pub(in crate::author) fn built_by<F: Future<Output = Result<T>> + Send>(
        name: &str,
        build: impl Fn() -> F + Send + Sync + 'static,
        random: Random,
    ) -> (Self, Task) {
        let value = Later::default();
        let shared = Self {
            value: value.clone(),
            may_reach_outside: true,
        };
        let name = name.to_owned();
        let building = async move {
            value.set(build_with_retries(&name, build, &random).await?);
            Ok(())
        };
        (shared, Box::pin(building))
    }

    /// The state, once it is built. A controller's passes start after what its own setup declared is built.
    pub async fn get(&self) -> Arc<T> {
        if self.may_reach_outside {
            outside::reach().await;
        }
        self.value.wait().await
    }
}

async fn build_with_retries<T, F: Future<Output = Result<T>>>(
    name: &str,
    build: impl Fn() -> F,
    random: &Random,
) -> Result<T, String> {
    let backoff = Backoff::exponential(Duration::from_millis(500), Duration::from_secs(8));
    let mut attempt = 1;
    loop {
        let building = panics::catch_async(async { build().await });
        let error = match tokio::time::timeout(ATTEMPT_TIMEOUT, building).await {
            Ok(Ok(Ok(value))) => return Ok(value),
            Ok(Ok(Err(error))) => error,
            Ok(Err(panic)) => format!("it {panic}").into(),
            Err(_) => format!("it took over {ATTEMPT_TIMEOUT:?}").into(),
        };
        if attempt == ATTEMPTS || error.is_terminal() {
            return Err(format!(
                "cannot set up {name} (attempt {attempt} of {ATTEMPTS}): {error}"
            ));
        }
        tracing::warn!("cannot set up {name} yet (attempt {attempt} of {ATTEMPTS}): {error}");
        tokio::time::sleep(backoff.delay(attempt, random)).await;
        attempt += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Error;

    #[tokio::test(start_paused = true)]
    async fn building_is_given_up_after_five_attempts_or_one_terminal_error() {
        let random = Random::seeded(1);
        let hung = build_with_retries::<(), _>("the pool", std::future::pending, &random).await;
        assert_eq!(
            hung.unwrap_err(),
            "cannot set up the pool (attempt 5 of 5): it took over 60s"
        );
        let refused = build_with_retries::<(), _>("the pool", async || Err(Error::terminal("no")), &random).await;
        assert_eq!(refused.unwrap_err(), "cannot set up the pool (attempt 1 of 5): no");
    }
}
