//! The standard process metrics, from Linux's `/proc`. Elsewhere there are none.

use std::{fmt, fs};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use rustix::param::{clock_ticks_per_second, page_size};
use rustix::process::{Resource, getrlimit};

#[derive(Debug)]
pub(super) struct Process;

impl Collector for Process {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let stat = fs::read_to_string("/proc/self/stat").unwrap_or_default();
        // The second field is the program's name, which can hold spaces. The rest are numbered as in proc(5).
        let Some((_, rest)) = stat.rsplit_once(") ") else {
            return Ok(());
        };
        let field = |number: usize| rest.split(' ').nth(number - 3)?.parse::<f64>().ok();
        let ticks = clock_ticks_per_second() as f64;
        if let Some((user, system)) = field(14).zip(field(15)) {
            let descriptor =
                encoder.encode_descriptor("process_cpu_seconds", "CPU time.", None, MetricType::Counter)?;
            ConstCounter::new((user + system) / ticks).encode(descriptor)?;
        }
        let system = fs::read_to_string("/proc/stat").unwrap_or_default();
        let boot = system
            .lines()
            .find_map(|line| line.strip_prefix("btime ")?.parse::<f64>().ok());
        let gauges = [
            (
                "process_resident_memory_bytes",
                "Resident memory.",
                field(24).map(|pages| pages * page_size() as f64),
            ),
            ("process_virtual_memory_bytes", "Virtual memory.", field(23)),
            (
                "process_start_time_seconds",
                "When the process started.",
                boot.zip(field(22)).map(|(b, t)| b + t / ticks),
            ),
            ("process_threads", "Threads.", field(20)),
            (
                "process_open_fds",
                "Open files.",
                fs::read_dir("/proc/self/fd").ok().map(|open| open.count() as f64),
            ),
            (
                "process_max_fds",
                "The limit on open files.",
                getrlimit(Resource::Nofile).current.map(|limit| limit as f64),
            ),
        ];
        for (name, help, value) in gauges {
            if let Some(value) = value {
                ConstGauge::new(value).encode(encoder.encode_descriptor(name, help, None, MetricType::Gauge)?)?;
            }
        }
        Ok(())
    }
}
