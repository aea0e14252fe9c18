//! What every family of metrics is written with.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::gauge::ConstGauge;

use crate::controller::Controller;

pub(super) type Labels = Vec<(&'static str, String)>;

pub(super) struct Scrape<'a, 'e> {
    pub(super) encoder: DescriptorEncoder<'e>,
    pub(super) controllers: &'a [Arc<Controller>],
}

impl Scrape<'_, '_> {
    /// A family with no series is left out.
    pub(super) fn family<M: EncodeMetric>(&mut self, name: &str, help: &str, series: Vec<(Labels, M)>) -> fmt::Result {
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
    pub(super) fn per_controller<M: EncodeMetric>(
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
pub(super) fn labels(controller: &Controller, more: &[(&'static str, &str)]) -> Labels {
    let mut labels = vec![("controller", controller.name().to_owned())];
    labels.extend(more.iter().map(|(name, value)| (*name, (*value).to_owned())));
    labels
}

pub(super) fn count(count: usize) -> ConstGauge<f64> {
    ConstGauge::new(count as f64)
}

pub(super) fn seconds(duration: Duration) -> ConstGauge<f64> {
    ConstGauge::new(duration.as_secs_f64())
}

/// The age of each running pass.
pub(super) fn running(controller: &Controller) -> Vec<Duration> {
    controller.queue.with(|schedule, now| schedule.running(now))
}
