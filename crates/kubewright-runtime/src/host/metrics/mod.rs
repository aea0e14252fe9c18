//! Exports the runtime's metrics, under controller-runtime's names where it has one.

mod cluster;
mod objects;
mod passes;
mod queues;
mod scrape;

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;

use self::scrape::Scrape;
use super::assemble::Started;
use crate::assignment::Leadership;
use crate::model::Later;
use crate::transport::Fence;

/// Reads the runtime's state at each scrape, so that every series exists from the start and none outlives its object.
pub(super) struct Exporter {
    pub(super) started: Later<Started>,
    pub(super) leadership: Arc<Leadership>,
}

impl fmt::Debug for Exporter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Exporter")
    }
}

impl Collector for Exporter {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let Some(started) = self.started.get() else {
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
        cluster::encode(&mut scrape, &started, self.leadership.may_write())
    }
}
