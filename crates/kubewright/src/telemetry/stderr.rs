//! Log lines go to standard error from a thread of their own, so a reader that stalls costs lines and never time.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::registry::Registry;
use tracing_appender::non_blocking::{ErrorCounter, NonBlocking, NonBlockingBuilder, WorkerGuard};

/// How many lines may wait. It is enough for a burst in which every object logs one.
const BACKLOG: usize = 8192;

/// Dropping the guard writes what is left.
pub(super) fn writer(registry: &mut Registry) -> (NonBlocking, WorkerGuard) {
    let builder = NonBlockingBuilder::default().lossy(true).buffered_lines_limit(BACKLOG);
    let (writer, guard) = builder.thread_name("log").finish(std::io::stderr());
    registry.register_collector(Box::new(Dropped(writer.error_counter())));
    (writer, guard)
}

#[derive(Debug)]
struct Dropped(ErrorCounter);

impl Collector for Dropped {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let lines = ConstCounter::new(self.0.dropped_lines() as u64);
        let help = "Log lines that were dropped, because standard error was not being read.";
        lines.encode(encoder.encode_descriptor("kubewright_log_lines_dropped", help, None, lines.metric_type())?)
    }
}
