//! Medians of the yardstick's results, and how they compare with the targets.

use serde_json::Value;

use super::{LARGE, LIVES, OURS, PLAIN, REVIEWED, SMALL};

/// What is measured, with how many objects, where a result has it, and the highest ratio to the Go peer that we accept.
type Measure = (&'static str, u64, &'static str, Option<f64>);

#[rustfmt::skip]
pub(super) const ON_LOOPBACK: [Measure; 16] = [
    ("Writes over a life", LIVES, "/life/writes", Some(0.6)),
    ("API server allocations over a life (thousands)", LIVES, "/life/server_allocations_k", Some(0.7)),
    ("API server CPU over a life (ms)", LIVES, "/life/server_cpu_ms", Some(0.7)),
    ("Operator CPU over a life (ms)", LIVES, "/life/cpu_ms", Some(0.5)),
    ("CPU, cold start (s)", SMALL, "/cold/cpu_s", None),
    ("Control plane CPU, cold start (s)", SMALL, "/cold/control_plane_cpu_s", None),
    ("Time to converge (s)", SMALL, "/cold/converge_s", None),
    ("Change latency, p50 (ms)", SMALL, "/latency/p50_ms", Some(1.15)),
    ("RSS with no objects (MiB)", SMALL, "/idle/rss_mib", Some(0.7)),
    ("RSS after a cold start (MiB)", SMALL, "/cold/rss_mib", Some(0.45)),
    ("RSS beside unrelated ConfigMaps (MiB)", SMALL, "/noise/rss_mib", Some(0.6)),
    ("Writes after a restart", SMALL, "/restart/needless_writes", Some(1.0)),
    ("CPU, cold start (s)", LARGE, "/cold/cpu_s", None),
    ("Peak RSS over a cold start (MiB)", LARGE, "/cold/peak_rss_mib", Some(0.25)),
    ("Peak RSS over a restart (MiB)", LARGE, "/restarts/peak_rss_mib", Some(0.25)),
    ("Restart to first change (ms)", LARGE, "/restarts/start_to_change_ms", Some(0.7)),
];

#[rustfmt::skip]
pub(super) const ADMISSION: [Measure; 3] = [
    ("CPU for a review (µs)", REVIEWED, "/reviews/cpu_us", Some(0.5)),
    ("Latency for one caller, p50 (ms)", REVIEWED, "/reviews/p50_ms", None),
    ("Latency for one caller, p99 (ms)", REVIEWED, "/reviews/p99_ms", None),
];

#[rustfmt::skip]
pub(super) const AT_A_DISTANCE: [Measure; 5] = [
    ("CPU, cold start (s)", SMALL, "/cold/cpu_s", None),
    ("Control plane CPU, cold start (s)", SMALL, "/cold/control_plane_cpu_s", None),
    ("Time to converge (s)", SMALL, "/cold/converge_s", None),
    ("Change latency, p50 (ms)", SMALL, "/latency/p50_ms", None),
    ("Restart to first change (ms)", SMALL, "/restarts/start_to_change_ms", None),
];

pub(super) struct Row {
    pub(super) measure: &'static str,
    pub(super) objects: u64,
    pub(super) target: Option<f64>,
    ours: f64,
    rival: f64,
    plain: Option<f64>,
    /// The ratio of each round, whose two runs follow one another.
    rounds: Vec<f64>,
}

fn ratio(ours: f64, rival: f64) -> f64 {
    if ours == rival { 1.0 } else { ours / rival }
}

impl Row {
    pub(super) fn ratio(&self) -> f64 {
        ratio(self.ours, self.rival)
    }

    /// The lowest and the highest ratio of one round. It is empty if there was only one.
    fn spread(&self) -> String {
        let lowest = self.rounds.iter().copied().fold(f64::INFINITY, f64::min);
        let highest = self.rounds.iter().copied().fold(0.0, f64::max);
        match self.rounds.len() {
            0 | 1 => String::new(),
            _ => format!("{lowest:.2} to {highest:.2}"),
        }
    }

    pub(super) fn is_missed(&self) -> bool {
        self.target.is_some_and(|target| self.ratio() > target)
    }
}

fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
}

/// The measures that both we and `rival` have a result for.
pub(super) fn rows(measures: &[Measure], runs: &[Value], rival: &str) -> Vec<Row> {
    let row = |&(measure, objects, pointer, target): &Measure| {
        let of = |name: &str| -> Vec<f64> {
            let runs = runs.iter().filter(|run| run["name"] == name && run["n"] == objects);
            runs.filter_map(|run| run.pointer(pointer)?.as_f64()).collect()
        };
        Some(Row {
            measure,
            objects,
            target,
            ours: median(of(OURS))?,
            rival: median(of(rival))?,
            plain: median(of(PLAIN)),
            rounds: of(OURS)
                .into_iter()
                .zip(of(rival))
                .map(|(ours, rival)| ratio(ours, rival))
                .collect(),
        })
    };
    measures.iter().filter_map(row).collect()
}

pub(super) fn table(rows: &[Row], rival: &str) -> String {
    let figure = |value: f64| match value {
        _ if value >= 100.0 || value.fract() == 0.0 => format!("{value:.0}"),
        10.0.. => format!("{value:.1}"),
        _ => format!("{value:.2}"),
    };
    let lines = rows.iter().map(|row| {
        let target = row
            .target
            .map(|target| format!("{target}{}", if row.is_missed() { ", **missed**" } else { "" }));
        let [plain, rival, ours] =
            [row.plain, Some(row.rival), Some(row.ours)].map(|it| it.map(figure).unwrap_or_default());
        let measure = row.measure;
        let objects = row.objects;
        let ratio = row.ratio();
        let spread = row.spread();
        let target = target.unwrap_or_default();
        format!("| {measure} | {objects} | {plain} | {rival} | {ours} | {ratio:.2} | {spread} | {target} |\n")
    });
    let head = format!(
        "| Measure | Objects | Plain kube | {rival} | Kubewright | Ratio | Spread | Target |\n|---|--:|--:|--:|--:|--:|--:|--:|\n"
    );
    lines.fold(head, |table, line| table + &line)
}

pub(super) fn shards(run: &Value) -> String {
    let memory = |pointer: &str| run.pointer(pointer).and_then(Value::as_f64).unwrap_or(f64::NAN);
    let idle = memory("/idle/rss_mib");
    let [whole, a, b] = ["/restart/rss_mib", "/shards/a_rss_mib", "/shards/b_rss_mib"].map(|it| memory(it) - idle);
    let shares = format!("{:.2} and {:.2}", a / whole, b / whole);
    format!("MiB above idle: {whole:.1} in one process, and {a:.1} and {b:.1} in two shards, or {shares} of it.")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::bench::RIVAL;

    #[test]
    fn medians_are_compared_and_a_miss_is_marked() {
        let run = |name, memory| json!({"name": name, "n": 1000, "cold": {"rss_mib": memory}, "restart": {"needless_writes": 0}});
        let runs = [
            run(OURS, 9.0),
            run(OURS, 1.0),
            run(OURS, 1.5),
            run(RIVAL, 1.0),
            run(RIVAL, 3.0),
        ];
        let table = table(&rows(&ON_LOOPBACK, &runs, RIVAL), RIVAL);
        let expected = [
            "| RSS after a cold start (MiB) | 1000 |  | 2 | 1.50 | 0.75 | 0.33 to 9.00 | 0.45, **missed** |",
            "| Writes after a restart | 1000 |  | 0 | 0 | 1.00 | 1.00 to 1.00 | 1 |",
        ];
        assert_eq!(table.lines().skip(2).collect::<Vec<_>>(), expected);
    }
}
