//! What each release left in a cluster, put back into etcd as a restored backup is.

use anyhow::{Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kube::ResourceExt;
use kubewright_test::{Cluster, Running, eventually};
use serde_json::{Map, Value, json};

use crate::{OPERATOR, account, api, here, site, wait_ready};

const NAMESPACE: &str = "team";
const OWN_NAMESPACE: &str = "frozen-system";
const SITES: [&str; 2] = ["plain", "sharded"];

async fn cluster() -> Result<Cluster> {
    let cluster = Cluster::start().await?;
    cluster.simulate_pods().await?;
    for name in [NAMESPACE, OWN_NAMESPACE] {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        cluster.sandbox().await?.apply_yaml(&namespace.to_string()).await?;
    }
    Ok(cluster)
}

async fn start(cluster: &Cluster, validity: &str) -> Result<[Running; 2]> {
    let timings = [
        "--leader-elect",
        "--leader-elect-lease-duration=6s",
        "--leader-elect-renew-deadline=5s",
        "--leader-elect-retry-period=1s",
    ];
    let launch = |shard| {
        let launch = cluster
            .launch_program(OPERATOR)
            .flag(format!("--webhook-cert-validity={validity}"))
            .flag(shard);
        timings.iter().fold(launch, |launch, flag| launch.flag(*flag)).start()
    };
    Ok([launch("--sharded").await?, launch("--shard=a").await?])
}

async fn pods(cluster: &Cluster) -> Result<Vec<Option<String>>> {
    Ok(api(cluster, "v1", "Pod", NAMESPACE)
        .list(&Default::default())
        .await?
        .iter()
        .map(|pod| pod.uid())
        .collect())
}

#[tokio::test]
async fn what_a_release_stored_is_taken_up_with_no_write_and_no_restart() -> Result<()> {
    let fixtures: Vec<_> = std::fs::read_dir(here("stored"))?.collect::<Result<_, _>>()?;
    assert!(!fixtures.is_empty());
    for fixture in fixtures {
        let cluster = cluster().await?;
        let client = kubewright_tools::http_client().no_proxy().build()?;
        for (key, object) in serde_json::from_slice::<Map<String, Value>>(&std::fs::read(fixture.path())?)? {
            let put = json!({"key": STANDARD.encode(key), "value": STANDARD.encode(object.to_string())}).to_string();
            client
                .post(std::fs::read_to_string(cluster.kubeconfig().with_file_name("etcd-url"))? + "/v3/kv/put")
                .body(put)
                .send()
                .await?
                .error_for_status()?;
        }
        for name in SITES {
            let deployments = api(&cluster, "apps/v1", "Deployment", NAMESPACE);
            eventually(async || {
                Ok(ensure!(
                    deployments.get(name).await?.data["status"]["availableReplicas"] == 1
                ))
            })
            .await?;
        }
        let before = pods(&cluster).await?;

        let mut operators = start(&cluster, "365days").await?;
        for operator in &mut operators {
            let passes = async || {
                operator
                    .metric("controller_runtime_reconcile_total", &["success"])
                    .await
            };
            eventually(async || Ok(ensure!(passes().await? >= 2.0))).await?;
            operator.stop().await?;
            // The Lease changes hands, and the CA goes into the manifests that have just been installed.
            let expected = |resource: &str| resource == "leases" || resource.ends_with("tions");
            let requests = operator.requests()?;
            let writes: Vec<_> = requests
                .iter()
                .filter(|it| it.is_write() && !expected(it.resource()))
                .collect();
            assert!(writes.is_empty(), "{:?}: {writes:?}", fixture.file_name());
            assert!(
                requests.iter().all(|it| it.to_string() != "create leases 201"),
                "a Lease has another name"
            );
        }
        assert_eq!((before.len(), &before), (2, &pods(&cluster).await?));
    }
    Ok(())
}

#[tokio::test]
#[ignore = "it writes the fixture of a new release"]
async fn record() -> Result<()> {
    let path = here("stored").join(concat!(env!("CARGO_PKG_VERSION"), ".json"));
    ensure!(!path.exists(), "{} is never written again", path.display());
    let cluster = cluster().await?;
    let _operators = start(&cluster, "3650days").await?;
    let sandbox = cluster.sandbox().await?;
    let mut sites = SITES.map(|name| site(NAMESPACE, name, "web:1"));
    sites[1]["metadata"]["labels"] = json!({"frozen.example.com/shard": "a"});
    sandbox.apply_yaml(&account(NAMESPACE)).await?;
    for (name, site) in SITES.iter().zip(sites) {
        sandbox.apply_yaml(&site.to_string()).await?;
        wait_ready(&cluster, NAMESPACE, name).await?;
    }
    let mut stored = Map::new();
    for (api_version, kind, prefix, namespace) in [
        ("frozen.example.com/v1", "Site", "frozen.example.com/sites", NAMESPACE),
        ("apps/v1", "Deployment", "deployments", NAMESPACE),
        ("v1", "Secret", "secrets", NAMESPACE),
        ("v1", "ServiceAccount", "serviceaccounts", NAMESPACE),
        ("v1", "ConfigMap", "configmaps", "default"),
        ("v1", "Secret", "secrets", OWN_NAMESPACE),
        ("coordination.k8s.io/v1", "Lease", "leases", OWN_NAMESPACE),
    ] {
        let objects = api(&cluster, api_version, kind, namespace)
            .list(&Default::default())
            .await?;
        for mut object in objects
            .into_iter()
            .filter(|it| !["default", "kube-root-ca.crt"].contains(&&*it.name_any()))
        {
            let key = format!("/registry/{prefix}/{namespace}/{}", object.name_any());
            object.metadata.resource_version = None;
            let mut object = json!(object);
            object["apiVersion"] = api_version.into();
            object["kind"] = kind.into();
            if kind == "Deployment" {
                // Its pods are not kept.
                object["status"] = json!({});
            }
            // The Lease's holder starts with this machine's name.
            if let Some(holder) = object.pointer_mut("/spec/holderIdentity") {
                *holder = "frozen-0_1".into();
            }
            stored.insert(key, object);
        }
    }
    Ok(std::fs::write(path, format!("{:#}\n", Value::Object(stored)))?)
}
