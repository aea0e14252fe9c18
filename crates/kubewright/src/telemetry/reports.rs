//! Errors and panics go to Sentry from a thread of its own.

use sentry::integrations::tracing::{ErrorLayer, SpanLayer};
use tracing::Level;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::filter_fn;

use super::exporter::Exporter;

pub(super) fn exporter(dsn: &str) -> Exporter {
    // The DSN holds a key, so it is not quoted.
    dsn.parse::<sentry::types::Dsn>()
        .map_err(|error| format!("SENTRY_DSN is not a DSN ({error}); no errors are reported"))?;
    let guard = sentry::init(sentry::ClientOptions::new().dsn(dsn));
    // Sentry's own hook reports a panic, with its stack.
    let errors =
        filter_fn(|metadata| metadata.is_span() || (*metadata.level() == Level::ERROR && metadata.target() != "panic"));
    // Spans only lend their fields to an error. With no sample rate, none is sent.
    let layer = SpanLayer::new()
        .and_then(ErrorLayer::new().enable_span_attributes())
        .with_filter(errors);
    Ok(Some((layer.boxed(), Box::new(guard))))
}
