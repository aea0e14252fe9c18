//! The alert rules, judged by `promtool test rules`. Three installs are in one Prometheus: `one` and `other` have a leader and a
//! standby, and `shards` has the shards a and b too.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};
use xtask::checkout::repository;

use crate::manifests::{helm, kustomize, overlay};
use crate::output;

/// A name, the series that differ from those of health, the minute to look at, and the alerts that then fire.
/// A series is `namespace/pod metric{labels} values`, with a value for each minute. `namespace/pod` alone is a pod that has gone.
type Case = (&'static str, &'static [&'static str], u32, &'static [&'static str]);

#[rustfmt::skip]
const CASES: &[Case] = &[
    ("health", &[], 120, &[]),
    ("one of two installs has no pod", &["one/0", "one/1"], 120, &["OperatorHasNoLeader one"]),
    ("a change of leader", &["one/0 leader_election_master_status{} 1x10 0x120", "one/1 leader_election_master_status{} 0x12 1x120"], 16, &[]),
    ("a shard has had no pod for two hours", &["shards/a"], 120, &["OperatorHasNoLeader shards a"]),
    ("the unlabelled shard has no pod", &["shards/0"], 120, &["OperatorHasNoLeader shards"]),
    ("a shard that the manifests lack cannot be scraped", &["shards/c up{} 0x130"], 120, &["OperatorHasNoLeader shards c"]),
    ("no shard has a pod", &["shards/0", "shards/a", "shards/b"], 120, &["OperatorHasNoLeader shards"]),
    ("the API server is out of reach", &[
        "one/0 leader_election_master_status{} 1x10 0x120",
        "one/0 kubewright_caches_unsynced{kind='A'} 0x10 1x120",
        "one/1 kubewright_caches_unsynced{kind='A'} 0x10 1x120",
        "one/0 kubewright_oldest_deletion_age_seconds{controller='c'} 0+60x130",
    ], 120, &["OperatorHasNoLeader one"]),
    ("two kinds cannot be watched in two shards", &[
        "shards/a kubewright_caches_unsynced{kind='A'} 1x130",
        "shards/b kubewright_caches_unsynced{kind='B'} 1x130",
        "shards/a controller_runtime_reconcile_total{controller='c'} 0+1x130",
        "shards/a controller_runtime_reconcile_errors_total{controller='c'} 0+1x130",
    ], 120, &["OperatorCacheNotSynced shards"]),
    ("only a standby cannot watch", &["one/1 kubewright_caches_unsynced{kind='A'} 1x130"], 120, &[]),
    ("a replica that does not lead has slots and cannot watch", &[
        "one/0 kubewright_slots{} 32x130", "one/1 kubewright_slots{} 32x130", "one/1 kubewright_caches_unsynced{kind='A'} 1x130",
    ], 120, &["OperatorCacheNotSynced one"]),
    ("half of the slots have no replica", &["one/0 kubewright_slots{} 32x130", "other/0 kubewright_slots{} 64x130"], 120, &["OperatorSlotsNotHeld one"]),
    ("slots are handed over", &["one/0 kubewright_slots{} 64x10 32x120", "one/1 kubewright_slots{} 0x12 32x120"], 16, &[]),
    ("no replica has the lead or a slot", &["one/0 leader_election_master_status{} 0x130", "one/0 kubewright_slots{} 0x130"], 120, &["OperatorHasNoLeader one"]),
    ("most passes fail beside an install that is busy", &[
        "one/0 controller_runtime_reconcile_total{controller='c'} 0+10x130",
        "one/0 controller_runtime_reconcile_errors_total{controller='c'} 0+6x130",
        "other/0 controller_runtime_reconcile_total{controller='c'} 0+1000x130",
    ], 120, &["OperatorPassesFailing one"]),
    ("some passes fail", &[
        "one/0 controller_runtime_reconcile_total{controller='c'} 0+10x130",
        "one/0 controller_runtime_reconcile_errors_total{controller='c'} 0+4x130",
    ], 120, &[]),
    ("a pass hangs", &["one/0 workqueue_longest_running_processor_seconds{controller='c'} 0+60x130"], 120, &["OperatorPassesHanging one"]),
    ("a pass is long", &["one/0 workqueue_longest_running_processor_seconds{controller='c'} 0+60x130"], 12, &[]),
    ("an object is stalled", &[
        "one/0 kubewright_objects{controller='c',condition='Stalled'} 1x130",
        "one/1 kubewright_objects{controller='c',condition='Stalled'} 1x130",
    ], 120, &["OperatorObjectsStalled one"]),
    ("an object is not ready", &["one/0 kubewright_objects{controller='c',condition='Ready'} 1x130"], 120, &[]),
    ("a release has halted", &["shards/b kubewright_paced_restarts{controller='c',state='failed'} 1x130"], 120, &["OperatorReleaseHalted shards"]),
    ("a release is under way", &["one/0 kubewright_paced_restarts{controller='c',state='waiting'} 9x130"], 120, &[]),
    ("a deletion is stuck", &["other/0 kubewright_oldest_deletion_age_seconds{controller='c'} 0+60x130"], 120, &["OperatorDeletionStuck other"]),
    ("a deletion is slow", &["other/0 kubewright_oldest_deletion_age_seconds{controller='c'} 0+60x130"], 30, &[]),
    ("a webhook panics in each replica", &[
        "one/0 controller_runtime_webhook_panics_total{} 0+1x130", "one/1 controller_runtime_webhook_panics_total{} 0+1x130",
    ], 120, &["OperatorWebhookFailing one"]),
    ("a webhook panicked an hour ago", &["one/0 controller_runtime_webhook_panics_total{} 0x60 1x70"], 120, &[]),
    ("the certificate has six days left", &["one/1 kubewright_webhook_certificate_expiry_timestamp_seconds{} 518400x130"], 120, &["OperatorCertificateExpiring one"]),
    ("the certificate has eight days left", &["one/1 kubewright_webhook_certificate_expiry_timestamp_seconds{} 691200x130"], 120, &[]),
];

fn input(changes: &[&str]) -> Value {
    let pods = [
        "one/0", "one/1", "other/0", "other/1", "shards/0", "shards/a", "shards/b",
    ];
    let healthy = pods.iter().filter(|pod| !changes.contains(pod)).flat_map(|pod| {
        let leads = u8::from(!pod.ends_with('1'));
        [
            format!("{pod} up{{}} 1x130"),
            format!("{pod} leader_election_master_status{{}} {leads}x130"),
        ]
    });
    let mut all = BTreeMap::new();
    for line in healthy.chain(changes.iter().map(|it| (*it).to_owned())) {
        let [pod, metric, values] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            continue;
        };
        let (namespace, name) = pod.split_once('/').unwrap();
        let shard = if name.parse::<u8>().is_ok() {
            String::new()
        } else {
            format!("shard='{name}',")
        };
        let target = format!("{{job='webapp-operator-metrics',namespace='{namespace}',instance='{pod}',{shard}");
        all.insert(metric.replace('{', &target), values.to_owned());
    }
    all.iter()
        .map(|(series, values)| json!({"series": series, "values": values}))
        .collect()
}

fn test((name, changes, minute, firing): &Case) -> Value {
    let sample = |alert: &&str| {
        let labels = ["alertname", "namespace", "shard"].iter().zip(alert.split(' '));
        let labels = Vec::from_iter(labels.map(|(label, value)| format!("{label}='{value}'")));
        json!({"labels": format!("{{{}}}", labels.join(",")), "value": 1})
    };
    let check = json!({
        "expr": "count by (alertname, namespace, shard) (ALERTS{alertstate='firing'})",
        "eval_time": format!("{minute}m"),
        "exp_samples": firing.iter().map(sample).collect::<Value>(),
    });
    json!({"name": name, "interval": "1m", "input_series": input(changes), "promql_expr_test": [check]})
}

fn group(objects: &[Value]) -> Value {
    let rule = objects.iter().find(|it| it["kind"] == "PrometheusRule").unwrap();
    json!({"name": rule["metadata"]["namespace"], "rules": rule["spec"]["groups"][0]["rules"]})
}

#[tokio::test]
#[ignore = "needs Debian's promtool; .ci/run fetches it and runs this"]
async fn one_outage_is_one_alert_in_its_own_namespace_for_as_long_as_it_lasts() -> Result<()> {
    let groups = [
        group(&helm("one", "monitoring=true").await?),
        group(&helm("other", "monitoring=true").await?),
        group(&kustomize(&overlay("shards", &["monitoring", "sharding"])?.path().join("mine")).await?),
    ];
    let scratch = tempfile::tempdir()?;
    fs::write(scratch.path().join("rules.json"), json!({"groups": groups}).to_string())?;
    let tests = json!({"rule_files": ["rules.json"], "evaluation_interval": "1m", "tests": CASES.iter().map(test).collect::<Value>()});
    fs::write(scratch.path().join("tests.json"), tests.to_string())?;
    output(
        Command::new("promtool")
            .current_dir(&scratch)
            .args(["test", "rules", "tests.json"]),
    )
    .map(drop)
}

#[tokio::test]
async fn each_alert_has_a_case_that_fires_and_a_section_in_the_manual() -> Result<()> {
    let fired: BTreeSet<_> = CASES
        .iter()
        .flat_map(|case| case.3)
        .filter_map(|it| it.split(' ').next())
        .collect();
    let group = group(&helm("one", "monitoring=true").await?);
    let alerts = Vec::from_iter(
        group["rules"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["alert"].is_string()),
    );
    assert_eq!(fired, alerts.iter().map(|it| it["alert"].as_str().unwrap()).collect());
    for alert in alerts {
        let (page, section) = alert["annotations"]["runbook_url"]
            .as_str()
            .unwrap()
            .split_once('#')
            .unwrap();
        let page = fs::read_to_string(repository().join(page))?.to_lowercase();
        assert!(page.contains(&format!("\n## {section}\n")), "{alert}");
    }
    Ok(())
}
