//! Errors and panics go to Sentry from a thread of its own.

use kubewright_runtime::internal::mask_json;
use sentry::integrations::tracing::{ErrorLayer, SpanLayer};
use sentry::protocol::Event;
use tracing::Level;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::filter_fn;

use super::exporter::Exporter;

pub(super) fn exporter(dsn: &str) -> Exporter {
    // The DSN holds a key, so it is not quoted.
    dsn.parse::<sentry::types::Dsn>()
        .map_err(|error| format!("SENTRY_DSN is not a DSN ({error}); no errors are reported"))?;
    let guard = sentry::init(sentry::ClientOptions::new().dsn(dsn).before_send(masked));
    // Sentry's own hook reports a panic, with its stack.
    let errors =
        filter_fn(|metadata| metadata.is_span() || (*metadata.level() == Level::ERROR && metadata.target() != "panic"));
    // Spans only lend their fields to an error. With no sample rate, none is sent.
    let layer = SpanLayer::new()
        .and_then(ErrorLayer::new().enable_span_attributes())
        .with_filter(errors);
    Ok(Some((layer.boxed(), Box::new(guard))))
}

/// A report that cannot be masked is not sent.
fn masked(report: Event<'static>) -> Option<Event<'static>> {
    let mut json = serde_json::to_value(&report).ok()?;
    if !mask_json(&mut json) {
        return Some(report);
    }
    serde_json::from_value(json).ok()
}
