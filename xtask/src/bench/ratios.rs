//! Medians of the yardstick's results, and how they compare with the targets.

use serde_json::Value;

use super::{LARGE, OURS, PLAIN, RIVAL, SMALL};

/// What is measured, with how many objects, where a result has it, and the highest ratio to client-go that we accept.
const MEASURES: [(&str, u64, &str, Option<f64>); 18] = [
    ("CPU, cold start (s)", SMALL, "/cold/cpu_s", Some(0.6)),
    ("CPU per change (ms)", SMALL, "/latency/cpu_ms_per_change", Some(0.6)),
    ("RSS with no objects (MiB)", SMALL, "/idle/rss_mib", Some(0.85)),
    ("RSS after a cold start (MiB)", SMALL, "/cold/rss_mib", Some(0.6)),
    (
        "RSS beside unrelated ConfigMaps (MiB)",
        SMALL,
        "/noise/rss_mib",
        Some(0.6),
    ),
    ("Change latency, p50 (ms)", SMALL, "/latency/p50_ms", Some(1.15)),
    ("Time to converge (s)", SMALL, "/cold/converge_s", Some(1.15)),
    (
        "Control plane CPU, cold start (s)",
        SMALL,
        "/cold/control_plane_cpu_s",
        None,
    ),
    ("Writes per new object", SMALL, "/cold/writes_per_object", Some(1.0)),
    ("Writes per change", SMALL, "/latency/writes_per_change", Some(1.0)),
    ("Writes after a restart", SMALL, "/restart/needless_writes", Some(1.0)),
    ("CPU, cold start (s)", LARGE, "/cold/cpu_s", None),
    ("CPU per change (ms)", LARGE, "/latency/cpu_ms_per_change", None),
    ("RSS after a cold start (MiB)", LARGE, "/cold/rss_mib", Some(0.35)),
    (
        "Peak RSS over a restart (MiB)",
        LARGE,
        "/restart/peak_rss_mib",
        Some(0.4),
    ),
    (
        "Restart to first change (ms)",
        LARGE,
        "/restart/start_to_change_ms",
        Some(0.75),
    ),
    ("Time to converge (s)", LARGE, "/cold/converge_s", None),
    ("Writes after a restart", LARGE, "/restart/needless_writes", Some(1.0)),
];

pub(super) struct Row {
    pub(super) measure: &'static str,
    pub(super) objects: u64,
    pub(super) target: Option<f64>,
    ours: f64,
    rival: f64,
    plain: Option<f64>,
}

impl Row {
    pub(super) fn ratio(&self) -> f64 {
        if self.ours == self.rival {
            1.0
        } else {
            self.ours / self.rival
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

/// The measures that both we and client-go have a result for.
pub(super) fn rows(runs: &[Value]) -> Vec<Row> {
    let row = |(measure, objects, pointer, target)| {
        let of = |name: &str| {
            let runs = runs.iter().filter(|run| run["name"] == name && run["n"] == objects);
            median(runs.filter_map(|run| run.pointer(pointer)?.as_f64()).collect())
        };
        Some(Row {
            measure,
            objects,
            target,
            ours: of(OURS)?,
            rival: of(RIVAL)?,
            plain: of(PLAIN),
        })
    };
    MEASURES.into_iter().filter_map(row).collect()
}

pub(super) fn table(rows: &[Row]) -> String {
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
        let target = target.unwrap_or_default();
        format!("| {measure} | {objects} | {plain} | {rival} | {ours} | {ratio:.2} | {target} |\n")
    });
    let head =
        "| Measure | Objects | Plain kube | client-go | Kubewright | Ratio | Target |\n|---|--:|--:|--:|--:|--:|--:|\n";
    lines.fold(head.to_owned(), |table, line| table + &line)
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

    #[test]
    fn medians_are_compared_and_a_miss_is_marked() {
        let run =
            |name, cpu| json!({"name": name, "n": 1000, "cold": {"cpu_s": cpu}, "restart": {"needless_writes": 0}});
        let runs = [
            run(OURS, 9.0),
            run(OURS, 1.0),
            run(OURS, 1.5),
            run(RIVAL, 1.0),
            run(RIVAL, 3.0),
        ];
        let table = table(&rows(&runs));
        let expected = [
            "| CPU, cold start (s) | 1000 |  | 2 | 1.50 | 0.75 | 0.6, **missed** |",
            "| Writes after a restart | 1000 |  | 0 | 0 | 1.00 | 1 |",
        ];
        assert_eq!(table.lines().skip(2).collect::<Vec<_>>(), expected);
    }
}
