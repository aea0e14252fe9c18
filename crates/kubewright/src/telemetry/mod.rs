//! Logs, and with their cargo features, traces and error reports.

mod exporter;
mod masked;
#[cfg(feature = "otlp")]
mod otlp;
#[cfg(feature = "sentry")]
mod reports;
mod stderr;

use std::io::IsTerminal;
use std::sync::mpsc;
use std::time::Duration;

use kubewright_runtime::internal::mask;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Layer, Registry, fmt};

use self::exporter::{Exporter, variable};
use self::masked::MaskedLines;
use crate::cli::{Flags, Format};

/// Flushes the log and the exporters when it is dropped, but does not wait long: a dead receiver must not hold up the exit.
pub(crate) struct Flush(Vec<Box<dyn Send>>);

impl Drop for Flush {
    fn drop(&mut self) {
        let (unfinished, finished) = mpsc::channel::<()>();
        for guard in self.0.drain(..) {
            let in_order = (guard, unfinished.clone());
            std::thread::spawn(move || drop(in_order));
        }
        drop(unfinished);
        let _ = finished.recv_timeout(Duration::from_secs(2));
    }
}

pub(crate) fn install(name: &str, flags: &Flags, metrics: &mut prometheus_client::registry::Registry) -> Flush {
    let colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let (writer, unwritten) = stderr::writer(metrics);
    let format = flags.log_format;
    let log = fmt::layer()
        .with_writer(move || MaskedLines(writer.clone(), format))
        .with_target(false);
    let log = match flags.log_format {
        Format::Text => log.with_ansi(colour).boxed(),
        Format::Json => log.json().flatten_event(true).boxed(),
    };
    // This comes before Sentry's hook, which calls it.
    log_panics();

    // A request's span is for traces. It would be formatted for every request, though no line is logged in it.
    let filter = quiet(flags.log_level.clone()).with_target("kubewright_requests", LevelFilter::OFF);
    let mut layers = vec![log.with_filter(filter).boxed()];
    let mut guards: Vec<Box<dyn Send>> = vec![Box::new(unwritten)];
    let mut problems = Vec::new();
    for exporter in [traces(name), reports()] {
        match exporter {
            Ok(Some((layer, guard))) => {
                layers.push(
                    layer
                        .with_filter(quiet(Targets::new().with_default(LevelFilter::INFO)))
                        .boxed(),
                );
                guards.push(guard);
            }
            Ok(None) => {}
            Err(problem) => problems.push(problem),
        }
    }
    // If the author has installed a subscriber, theirs stays.
    let _ = tracing::subscriber::set_global_default(Registry::default().with(layers));
    for problem in problems.iter() {
        tracing::warn!("{problem}");
    }
    Flush(guards)
}

/// Rust's own hook would print the message as it is.
fn log_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let backtrace = std::backtrace::Backtrace::capture();
        let captured = backtrace.status() == std::backtrace::BacktraceStatus::Captured;
        let message = mask(&panic.to_string()).replace('\n', " ");
        tracing::error!(target: "panic", backtrace = captured.then(|| backtrace.to_string()), "{message}");
    }));
}

/// For a command, whose result is not a log.
pub(crate) fn warnings_only() {
    log_panics();
    let log = fmt::layer()
        .with_writer(|| MaskedLines(std::io::stderr(), Format::Text))
        .with_target(false)
        .with_ansi(false)
        .without_time();
    let filter = quiet(Targets::new().with_default(LevelFilter::WARN));
    let _ = tracing::subscriber::set_global_default(Registry::default().with(log.with_filter(filter)));
}

/// kube logs each failure again for every object and retry, and logs whole responses, Secrets too, that it cannot read.
fn quiet(filter: Targets) -> Targets {
    filter
        .with_target("kube_client", LevelFilter::OFF)
        .with_target("kube_runtime", LevelFilter::OFF)
}

fn traces(name: &str) -> Exporter {
    let disabled = variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let endpoint = variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").or_else(|| variable("OTEL_EXPORTER_OTLP_ENDPOINT"));
    let wanted = variable("OTEL_TRACES_EXPORTER").map_or(endpoint.is_some(), |list| list.contains("otlp"));
    if disabled || !wanted {
        return Ok(None);
    }
    #[cfg(feature = "otlp")]
    return otlp::exporter(name);
    #[cfg(not(feature = "otlp"))]
    Err(format!(
        "OTEL_* asks for traces, but {name} was built without kubewright's cargo feature `otlp`"
    ))
}

fn reports() -> Exporter {
    match variable("SENTRY_DSN") {
        None => Ok(None),
        #[cfg(feature = "sentry")]
        Some(dsn) => reports::exporter(&dsn),
        #[cfg(not(feature = "sentry"))]
        Some(_) => Err("SENTRY_DSN is set, but this build lacks kubewright's cargo feature `sentry`".to_owned()),
    }
}
