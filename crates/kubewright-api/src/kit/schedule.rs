use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// When a Job runs, and how many past runs are kept.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Schedule {
    /// Minute, hour, day, month and weekday, as in `30 2 * * *`, or anything else that a CronJob takes.
    #[schemars(length(min = 1, max = 200))]
    cron: String,
    /// A name such as `Europe/Berlin`. The default is UTC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    time_zone: Option<String>,
    /// A run that cannot start within this many seconds of its time is skipped. By default it starts however late.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 10))]
    starting_deadline_seconds: Option<u32>,
    /// How many runs are kept, with the latest.
    #[serde(default = "three")]
    #[schemars(range(min = 1))]
    keep: u16,
}

fn three() -> u16 {
    3
}

impl Schedule {
    /// A schedule in UTC, with no deadline, that keeps three runs.
    pub fn new(cron: impl Into<String>) -> Self {
        Self {
            cron: cron.into(),
            time_zone: None,
            starting_deadline_seconds: None,
            keep: three(),
        }
    }

    /// The cron expression.
    pub fn cron(&self) -> &str {
        &self.cron
    }

    /// The name of the time zone.
    pub fn time_zone(&self) -> &str {
        self.time_zone.as_deref().unwrap_or("UTC")
    }

    /// How late a run may start.
    pub fn starting_deadline(&self) -> Option<Duration> {
        self.starting_deadline_seconds
            .map(|seconds| Duration::from_secs(seconds.into()))
    }

    /// How many runs are kept. It is at least one.
    pub fn keep(&self) -> usize {
        self.keep.max(1).into()
    }
}
