//! Errors and panics go to Sentry from a thread of its own.

use sentry::integrations::tracing::{EventFilter, layer};
use tracing::Level;
use tracing_subscriber::Layer;

use super::Exporter;

pub(super) fn exporter(dsn: &str) -> Exporter {
    // The DSN holds a key, so it is not quoted.
    dsn.parse::<sentry::types::Dsn>().map_err(|error| format!("SENTRY_DSN is not a DSN ({error}); no errors are reported"))?;
    let guard = sentry::init(sentry::ClientOptions::new().dsn(dsn));
    // Sentry's own hook reports a panic, with its stack.
    let layer = layer().enable_span_attributes().event_filter(|metadata| match *metadata.level() {
        Level::ERROR if metadata.target() != "panic" => EventFilter::Event,
        _ => EventFilter::Ignore,
    });
    Ok(Some((layer.boxed(), Box::new(guard))))
}
