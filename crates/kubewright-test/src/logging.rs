use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

/// Sends the operator's log to where the test harness shows it if the test fails. `RUST_LOG` sets the level.
pub(crate) fn to_test_output() {
    let filter = std::env::var("RUST_LOG").ok().and_then(|filter| filter.parse().ok());
    let filter = filter.unwrap_or_else(|| Targets::new().with_default(LevelFilter::INFO));
    let filter = filter.with_targets([("kube_client", LevelFilter::OFF), ("kube_runtime", LevelFilter::OFF)]);
    let layer = tracing_subscriber::fmt::layer()
        .with_test_writer()
        .with_target(false)
        .with_ansi(false);
    let _ = tracing_subscriber::registry().with(layer).with(filter).try_init();
}
