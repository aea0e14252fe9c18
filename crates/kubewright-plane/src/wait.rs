use std::time::{Duration, Instant};

use crate::Result;

/// Generous, since only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(90);

/// Calls `check` until it succeeds, and returns its last error if it has not after 90 seconds.
pub async fn eventually<T>(mut check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    loop {
        match check().await {
            Ok(value) => return Ok(value),
            Err(error) if started.elapsed() > PATIENCE => {
                return Err(error.context(format!("gave up after {PATIENCE:?}")));
            }
            Err(_) => {
                tokio::time::sleep(
                    (started.elapsed() / 10).clamp(Duration::from_millis(20), Duration::from_millis(250)),
                )
                .await
            }
        }
    }
}
