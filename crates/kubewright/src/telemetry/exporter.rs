//! What the exporters of traces and of error reports have in common.

use tracing_subscriber::{Layer, Registry};

type BoxLayer = Box<dyn Layer<Registry> + Send + Sync>;

/// A layer, and a value that flushes it when it is dropped. `None` if the environment does not ask for it.
pub(super) type Exporter = Result<Option<(BoxLayer, Box<dyn Send>)>, String>;

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
