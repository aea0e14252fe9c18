//! What each release left in a cluster, put back into etcd as a restored backup is.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use k8s_openapi::api::core::v1::{Namespace, PersistentVolume, Pod};
use kube::ResourceExt;
use kubewright_test::{Cluster, Running, eventually};
use serde_json::{Map, Value, json};

use crate::{OPERATOR, api, here, served, wait_ready};

const NAMESPACE: &str = "team";
const OWN_NAMESPACE: &str = "frozen-system";

/// A release, with the operator that was frozen for it.
struct Release {
    version: &'static str,
    operator: &'static str,
    /// One process runs for each of these flags.
    processes: &'static [&'static str],
    /// How many passes each process has to finish.
    passes: f64,
    /// How many pods its workloads have.
    pods: usize,
    /// The resources whose objects get a mark or a note that this release did not write.
    may_be_written: &'static [&'static str],
    /// Lines that `metrics.txt` lacks, as the first operator has no use for their metrics.
    metrics: &'static [&'static str],
}

const FIRST: Release = Release {
    version: "0.1.0",
    operator: OPERATOR,
    processes: &["--sharded", "--shard=a"],
    passes: 2.0,
    pods: 2,
    may_be_written: &["controllerrevisions", "secrets", "serviceaccounts", "sites"],
    metrics: &[],
};

const SECOND: Release = Release {
    version: "0.2.0",
    operator: env!("CARGO_BIN_EXE_frozen-operator-0-2"),
    processes: &["--auto-shard"],
    passes: 3.0,
    pods: 3,
    may_be_written: &[
        "bundles",
        "controllerrevisions",
        "fronts",
        "persistentvolumeclaims",
        "secrets",
        "stores",
    ],
    metrics: &[
        "kubewright_site_connections has the label controller",
        "kubewright_site_connections has the label site",
        "kubewright_site_connections has the label state",
        "kubewright_site_connections is a gauge",
        "kubewright_slots is a gauge",
    ],
};

const THIRD: Release = Release {
    version: "0.3.0",
    operator: env!("CARGO_BIN_EXE_frozen-operator-0-3"),
    processes: &["--restart-budget=1"],
    passes: 3.0,
    pods: 2,
    may_be_written: &[],
    metrics: &[],
};

/// The key in a fixture that has no object, but what an outside system held.
const OUTSIDE: &str = "outside";

/// The file that plays that system.
fn outside(cluster: &Cluster) -> PathBuf {
    cluster.kubeconfig().with_file_name(OUTSIDE)
}

impl Release {
    fn fixture(&self) -> PathBuf {
        here("stored").join(format!("{}.json", self.version))
    }

    async fn start(&self, cluster: &Cluster, validity: &str, build: &str) -> Result<Vec<Running>> {
        let mut processes = Vec::new();
        for flag in self.processes {
            let launch = cluster
                .launch_program(self.operator)
                .env("HOSTNAME", "frozen-0")
                .env("FROZEN_BUILD", build)
                .env("FROZEN_OUTSIDE", outside(cluster).to_string_lossy())
                .flag(*flag)
                .flag(format!("--webhook-cert-validity={validity}"))
                .flag("--leader-elect")
                .flag("--leader-elect-lease-duration=6s")
                .flag("--leader-elect-renew-deadline=5s")
                .flag("--leader-elect-retry-period=1s");
            processes.push(launch.start().await?);
        }
        Ok(processes)
    }
}

async fn cluster() -> Result<Cluster> {
    let cluster = Cluster::start().await?;
    cluster.simulate_pods().await?;
    let sandbox = cluster.sandbox().await?;
    for name in [NAMESPACE, OWN_NAMESPACE] {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        sandbox.apply_yaml(&namespace.to_string()).await?;
    }
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "RoleBinding",
        "metadata": {"namespace": NAMESPACE, "name": "tenant"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "namespace": NAMESPACE, "name": "tenant"}],
    });
    sandbox.apply_yaml(&binding.to_string()).await?;
    Ok(cluster)
}

async fn restore(cluster: &Cluster, release: &Release) -> Result<()> {
    let client = kubewright_tools::http_client().no_proxy().build()?;
    let url = std::fs::read_to_string(cluster.kubeconfig().with_file_name("etcd-url"))? + "/v3/kv/put";
    let mut stored: Map<String, Value> = serde_json::from_slice(&std::fs::read(release.fixture())?)?;
    std::fs::write(outside(cluster), json!(stored.remove(OUTSIDE)).to_string())?;
    for (key, object) in stored {
        let put = json!({"key": STANDARD.encode(key), "value": STANDARD.encode(object.to_string())});
        client
            .post(&url)
            .body(put.to_string())
            .send()
            .await?
            .error_for_status()?;
    }
    eventually(async || {
        let mut available = 0;
        for kind in ["Deployment", "StatefulSet"] {
            let workloads = api(cluster, "apps/v1", kind, NAMESPACE)
                .list(&Default::default())
                .await?;
            available += workloads
                .iter()
                .filter(|it| it.data["status"]["availableReplicas"] == 1)
                .count();
        }
        Ok(ensure!(
            available == release.pods,
            "{available} workloads are available"
        ))
    })
    .await
}

async fn pods(cluster: &Cluster) -> Result<Vec<Option<String>>> {
    let pods = kube::Api::<Pod>::namespaced(cluster.client(), NAMESPACE);
    Ok(pods.list(&Default::default()).await?.iter().map(Pod::uid).collect())
}

async fn is_taken_up_with_one_write_each_and_no_restart(release: &Release) -> Result<()> {
    let cluster = cluster().await?;
    restore(&cluster, release).await?;
    let before = pods(&cluster).await?;
    let held_outside = std::fs::read(outside(&cluster))?;
    let client = kubewright_tools::http_client().no_proxy().build()?;
    for operator in &mut release.start(&cluster, "365days", "second").await? {
        let ended_in = async |result| operator.metric("controller_runtime_reconcile_total", &[result]).await;
        let passes = async || anyhow::Ok(ended_in("success").await? + ended_in("requeue_after").await?);
        eventually(async || Ok(ensure!(passes().await? >= release.passes))).await?;
        let scrape = client.get(operator.metrics_url() + "/metrics").send().await?;
        let found = served::metrics(&scrape.text().await?);
        for line in release.metrics {
            assert!(found.contains(*line), "it no longer holds that {line}");
        }
        operator.stop().await?;
        // The Leases change hands, and the CA goes into the manifests that have just been installed.
        let expected = |resource: &str| resource == "leases" || resource.ends_with("tions");
        let requests = operator.requests()?;
        let writes = requests.iter().filter(|it| it.is_write() && !expected(it.resource()));
        let mut written = BTreeSet::new();
        for write in writes {
            // The backup of a Target's notes is a new object.
            let is_first =
                written.insert((write.resource(), write.name())) || write.resource() == "controllerrevisions";
            assert!(
                is_first && write.verb() != "delete" && release.may_be_written.contains(&write.resource()),
                "{write:?}"
            );
        }
        // A replica that shares the slots needs a seat of its own beside the restored one.
        let new_seats = usize::from(release.processes.contains(&"--auto-shard"));
        let new_leases = requests.iter().filter(|it| it.to_string() == "create leases 201");
        assert_eq!(new_leases.count(), new_seats, "a Lease has another name");
    }
    assert_eq!((before.len(), &before), (release.pods, &pods(&cluster).await?));
    assert_eq!(std::fs::read(outside(&cluster))?, held_outside);
    Ok(())
}

#[tokio::test]
async fn what_the_first_release_stored_is_taken_up() -> Result<()> {
    is_taken_up_with_one_write_each_and_no_restart(&FIRST).await
}

#[tokio::test]
async fn what_the_second_release_stored_is_taken_up() -> Result<()> {
    is_taken_up_with_one_write_each_and_no_restart(&SECOND).await
}

#[tokio::test]
async fn what_the_third_release_stored_is_taken_up() -> Result<()> {
    is_taken_up_with_one_write_each_and_no_restart(&THIRD).await
}

/// What the newest frozen operator stores: the API version, the kind, its prefix in etcd, and the namespace.
const RECORDED: [(&str, &str, &str, &str); 11] = [
    (
        "frozen.example.com/v1",
        "Member",
        "frozen.example.com/members",
        NAMESPACE,
    ),
    ("frozen.example.com/v1", "Vault", "frozen.example.com/vaults", NAMESPACE),
    ("apps/v1", "ControllerRevision", "controllerrevisions", NAMESPACE),
    ("apps/v1", "Deployment", "deployments", NAMESPACE),
    ("apps/v1", "StatefulSet", "statefulsets", NAMESPACE),
    ("batch/v1", "Job", "jobs", NAMESPACE),
    ("v1", "ConfigMap", "configmaps", NAMESPACE),
    ("v1", "PersistentVolumeClaim", "persistentvolumeclaims", NAMESPACE),
    ("v1", "Secret", "secrets", NAMESPACE),
    ("v1", "ServiceAccount", "serviceaccounts", NAMESPACE),
    ("coordination.k8s.io/v1", "Lease", "leases", OWN_NAMESPACE),
];

/// Has two builds of the newest frozen operator run, one after the other.
async fn use_the_newest(cluster: &Cluster) -> Result<()> {
    std::fs::write(outside(cluster), "{}")?;
    cluster.simulate_volumes().await?;
    let mut operators = THIRD.start(cluster, "3650days", "first").await?;
    let sandbox = cluster.sandbox().await?;
    let named = |name| json!({"namespace": NAMESPACE, "name": name});
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": named("tenant")});
    sandbox.apply_yaml(&account.to_string()).await?;
    // No backup falls due, however old the fixture gets.
    let vault = json!({"image": "vault:1", "size": "1Gi", "backups": {"cron": "@every 876000h"}});
    for (kind, name, spec) in [
        ("Vault", "vault", vault),
        ("Member", "member", json!({"vault": "vault"})),
    ] {
        let target =
            json!({"apiVersion": "frozen.example.com/v1", "kind": kind, "metadata": named(name), "spec": spec});
        sandbox.apply_yaml(&target.to_string()).await?;
        wait_ready(cluster, kind, NAMESPACE, name).await?;
    }
    operators[0].stop().await?;
    let mut operators = THIRD.start(cluster, "3650days", "second").await?;
    eventually(async || {
        let web = api(cluster, "apps/v1", "Deployment", NAMESPACE)
            .get("vault-web")
            .await?;
        let status = &web.data["status"];
        let has_rolled_out =
            status["observedGeneration"] == 2 && status["updatedReplicas"] == 1 && status["replicas"] == 1;
        Ok(ensure!(has_rolled_out, "{status}"))
    })
    .await?;
    wait_ready(cluster, "Vault", NAMESPACE, "vault").await?;
    wait_ready(cluster, "Member", NAMESPACE, "member").await?;
    operators[0].stop().await
}

#[tokio::test]
#[ignore = "it writes the fixture of a new release"]
async fn record() -> Result<()> {
    let path = THIRD.fixture();
    ensure!(!path.exists(), "{} is never written again", path.display());
    let cluster = cluster().await?;
    use_the_newest(&cluster).await?;
    let mut stored = Map::new();
    stored.insert(
        OUTSIDE.to_owned(),
        serde_json::from_slice(&std::fs::read(outside(&cluster))?)?,
    );
    // Its uid is in the marks of outside resources.
    let mut system = kube::Api::<Namespace>::all(cluster.client()).get("kube-system").await?;
    system.metadata.resource_version = None;
    stored.insert("/registry/namespaces/kube-system".to_owned(), json!(system));
    for mut volume in kube::Api::<PersistentVolume>::all(cluster.client())
        .list(&Default::default())
        .await?
    {
        volume.metadata.resource_version = None;
        stored.insert(
            format!("/registry/persistentvolumes/{}", volume.name_any()),
            json!(volume),
        );
    }
    for (api_version, kind, prefix, namespace) in RECORDED {
        let objects = api(&cluster, api_version, kind, namespace)
            .list(&Default::default())
            .await?;
        for mut object in objects {
            if ["default", "kube-root-ca.crt"].contains(&&*object.name_any()) {
                continue;
            }
            let key = format!("/registry/{prefix}/{namespace}/{}", object.name_any());
            object.metadata.resource_version = None;
            let mut object = json!(object);
            object["apiVersion"] = api_version.into();
            object["kind"] = kind.into();
            if ["Deployment", "StatefulSet"].contains(&kind) {
                // Its pods are not kept.
                object["status"] = json!({});
            }
            stored.insert(key, object);
        }
    }
    Ok(std::fs::write(path, format!("{:#}\n", Value::Object(stored)))?)
}
