//! Metrics about the Targets themselves, read from the cache.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::gauge::ConstGauge;

use super::export::{count, family, labels};
use crate::controller::{Controller, StatusRole};

/// Fixed, so that no object can add a label value.
const CONDITIONS: [(&str, &str); 5] =
    [("Ready", "True"), ("Ready", "False"), ("Reconciling", "True"), ("Stalled", "True"), ("Paused", "True")];

pub(super) fn encode(encoder: &mut DescriptorEncoder<'_>, controllers: &[&Controller]) -> fmt::Result {
    let (mut conditions, mut deletions, mut created, mut deleted) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let now = Timestamp::now().as_second();
    for controller in controllers {
        let (settings, mut counts, mut oldest) = (&controller.settings, [0; CONDITIONS.len()], 0);
        let stand_in = settings.record.as_ref().map(|(cache, key)| cache.peek(key).into_iter().collect());
        for target in stand_in.unwrap_or_else(|| controller.targets.all()) {
            if settings.status == StatusRole::Owner {
                for found in target.status()["conditions"].as_array().into_iter().flatten() {
                    let known =
                        CONDITIONS.iter().position(|known| found["type"] == known.0 && found["status"] == known.1);
                    known.into_iter().for_each(|index| counts[index] += 1);
                }
            }
            if !target.terminating && !settings.timestamp_metrics {
                continue;
            }
            let meta = target.meta();
            oldest = oldest.max(meta.deletion_timestamp.as_ref().map_or(0, |time| now - time.0.as_second()));
            if settings.timestamp_metrics {
                let names = [("namespace", target.key.namespace().unwrap_or_default()), ("name", target.key.name())];
                let series = |time: Time| (labels(controller, &names), ConstGauge::new(time.0.as_second()));
                created.extend(meta.creation_timestamp.map(series));
                deleted.extend(meta.deletion_timestamp.map(series));
            }
        }
        if settings.status == StatusRole::Owner {
            conditions.extend(CONDITIONS.iter().zip(counts).map(|((condition, status), objects)| {
                (labels(controller, &[("condition", condition), ("status", status)]), count(objects))
            }));
        }
        deletions.push((labels(controller, &[]), ConstGauge::new(oldest)));
    }
    family(encoder, "kubewright_objects", "Targets, by condition.", conditions)?;
    family(
        encoder,
        "kubewright_oldest_deletion_age_seconds",
        "The longest that a Target has been terminating.",
        deletions,
    )?;
    family(encoder, "kubewright_object_creation_timestamp_seconds", "When a Target was created.", created)?;
    family(encoder, "kubewright_object_deletion_timestamp_seconds", "When a Target was deleted.", deleted)
}
