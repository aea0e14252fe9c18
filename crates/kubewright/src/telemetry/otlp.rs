//! Spans go to a bounded queue that a thread of its own exports, so a dead collector costs spans and never time.

use std::time::Duration;

use kubewright_runtime::internal::mask;
use opentelemetry::trace::{Status, TracerProvider};
use opentelemetry::{KeyValue, Value};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::dynamic_filter_fn;

use super::exporter::{Exporter, variable};

struct Shutdown(SdkTracerProvider);

impl Drop for Shutdown {
    fn drop(&mut self) {
        let _ = self.0.shutdown();
    }
}

pub(super) fn exporter(name: &str) -> Exporter {
    let protocol = variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL").or_else(|| variable("OTEL_EXPORTER_OTLP_PROTOCOL"));
    let protocol = match protocol.as_deref() {
        None | Some("http/protobuf") => opentelemetry_otlp::Protocol::HttpBinary,
        Some("http/json") => opentelemetry_otlp::Protocol::HttpJson,
        Some(other) => {
            return Err(format!(
                "cannot export traces by {other}; use http/protobuf, usually on port 4318"
            ));
        }
    };
    let exporter = opentelemetry_otlp::WithExportConfig::with_protocol(
        opentelemetry_otlp::SpanExporter::builder().with_http(),
        protocol,
    );
    let exporter = exporter
        .build()
        .map_err(|error| format!("cannot export traces: {error}"))?;
    let named = variable("OTEL_SERVICE_NAME").is_some()
        || variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|attributes| attributes.contains("service.name="));
    let resource = if named {
        Resource::builder()
    } else {
        Resource::builder().with_service_name(name.to_owned())
    };
    let provider = SdkTracerProvider::builder()
        .with_batch_exporter(MaskedSpans(exporter))
        .with_resource(resource.build())
        .build();
    // Watches and Lease renewals would each be a trace of their own.
    let in_a_trace =
        dynamic_filter_fn(|metadata, context| metadata.name() != "request" || context.lookup_current().is_some());
    let layer = tracing_opentelemetry::layer()
        .with_tracer(provider.tracer("kubewright"))
        .with_filter(in_a_trace);
    Ok(Some((layer.boxed(), Box::new(Shutdown(provider)))))
}

#[derive(Debug)]
struct MaskedSpans<E>(E);

impl<E: SpanExporter> SpanExporter for MaskedSpans<E> {
    fn export(&self, mut batch: Vec<SpanData>) -> impl Future<Output = OTelSdkResult> + Send {
        batch.iter_mut().for_each(mask_span);
        self.0.export(batch)
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.0.shutdown_with_timeout(timeout)
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.0.force_flush()
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}

fn mask_span(span: &mut SpanData) {
    span.name = mask(&span.name).into_owned().into();
    mask_attributes(&mut span.attributes);
    if let Status::Error { description } = &mut span.status {
        *description = mask(description).into_owned().into();
    }
    for event in &mut span.events.events {
        event.name = mask(&event.name).into_owned().into();
        mask_attributes(&mut event.attributes);
    }
}

fn mask_attributes(attributes: &mut [KeyValue]) {
    for KeyValue { value, .. } in attributes {
        let text = value.to_string();
        let masked = mask(&text);
        if masked != text {
            *value = Value::from(masked.into_owned());
        }
    }
}
