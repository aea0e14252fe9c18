//! Exports the runtime's metrics, under controller-runtime's names where it has one.

mod cluster;
mod objects;
mod passes;
mod queues;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::gauge::ConstGauge;

use super::Monitor;
use crate::controller::Controller;

type Labels = Vec<(&'static str, String)>;

/// Reads the runtime's state at each scrape, so that every series exists from the start and none outlives its object.
#[derive(Debug)]
pub(super) struct Exporter(pub(super) Monitor);

impl Collector for Exporter {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let Some(started) = self.0.started.get() else {
            return Ok(());
        };
        let mut scrape = Scrape {
            encoder,
            controllers: &started.controllers,
        };
        passes::encode(&mut scrape)?;
        queues::encode(&mut scrape)?;
        passes::encode_steps_and_actions(&mut scrape)?;
        objects::encode(&mut scrape, started.cluster.environment.clock.now())?;
        cluster::encode(&mut scrape, &started, self.0.is_leader())
    }
}

struct Scrape<'a, 'e> {
    encoder: DescriptorEncoder<'e>,
    controllers: &'a [Arc<Controller>],
}

impl Scrape<'_, '_> {
    /// A family with no series is left out.
    fn family<M: EncodeMetric>(&mut self, name: &str, help: &str, series: Vec<(Labels, M)>) -> fmt::Result {
        let Some((_, first)) = series.first() else {
            return Ok(());
        };
        let mut family = self.encoder.encode_descriptor(name, help, None, first.metric_type())?;
        for (labels, metric) in &series {
            metric.encode(family.encode_family(labels)?)?;
        }
        Ok(())
    }

    /// A family with one series for each controller.
    fn per_controller<M: EncodeMetric>(
        &mut self,
        name: &str,
        help: &str,
        metric: impl Fn(&Controller) -> M,
    ) -> fmt::Result {
        let series = self
            .controllers
            .iter()
            .map(|controller| (labels(controller, &[]), metric(controller)));
        self.family(name, help, series.collect())
    }
}

/// The label `controller`, and `more`.
fn labels(controller: &Controller, more: &[(&'static str, &str)]) -> Labels {
    let mut labels = vec![("controller", controller.name().to_owned())];
    labels.extend(more.iter().map(|(name, value)| (*name, (*value).to_owned())));
    labels
}

fn count(count: usize) -> ConstGauge<f64> {
    ConstGauge::new(count as f64)
}

fn seconds(duration: Duration) -> ConstGauge<f64> {
    ConstGauge::new(duration.as_secs_f64())
}

/// The age of each running pass.
fn running(controller: &Controller) -> Vec<Duration> {
    controller.queue.with(|schedule, now| schedule.running(now))
}
