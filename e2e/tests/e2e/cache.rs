//! The example `cache` with real Valkey. Its operator runs as a process beside the cluster.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Api, ResourceExt};
use kubewright_test::{Cluster, Result, Sandbox, eventually};
use kubewright_tools::{Supervised, Tool};
use serde_json::{Value, json};

use crate::{kubectl, run, xtask};

const IMAGE: &str = "valkey:e2e";

/// Appends numbers to a list through the Service, and prints each that was acknowledged, until it is told to stop.
const WRITE: &str = r#"n=0; until [ -e /dev/shm/stop ]; do
n=$((n + 1)); valkey-cli -e -t 1 -h shop rpush numbers $n >/dev/null 2>&1 && echo $n; done"#;

/// One test, as each part needs the data of the one before, and a Cache takes a while to start.
#[tokio::test]
#[ignore = "needs `cargo xtask e2e`"]
async fn valkey_keeps_its_data_through_a_kill_an_update_a_restore_and_a_release() -> Result<()> {
    let cluster = Cluster::e2e().await?;
    load_image(&cluster).await?;
    let sandbox = cluster.sandbox().await?;
    let program = install_operator(&cluster).await?;
    let operator = start_operator(&program, &cluster, &sandbox)?;
    make_volumes(&sandbox).await?;
    let caches = Caches::new(&cluster, &sandbox);
    sandbox
        .apply_yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: tuning}, data: {conf: 'hz 20'}}")
        .await?;
    // With a shared process namespace Valkey is not process 1, which nothing in its container could kill.
    let pod = json!({"spec": {"shareProcessNamespace": true}});
    let settings = json!({"name": "tuning", "key": "conf"});
    caches
        .set("shop", json!({"replicas": 3, "pod": pod, "settings": settings}))
        .await?;
    let first = caches.primary_once_ready("shop").await?;
    assert_eq!(caches.valkey(&first, "config get hz").await?, ["hz", "20"]);

    caches.valkey(&first, "set greeting hello").await?;
    eventually(async || {
        for pod in ["shop-0", "shop-1", "shop-2"] {
            ensure!(
                caches.valkey(pod, "get greeting").await? == ["hello"],
                "{pod} is behind"
            );
        }
        Ok(())
    })
    .await?;
    let info = caches.valkey(&first, "info server").await?;
    let process = info
        .iter()
        .find_map(|line| line.strip_prefix("process_id:"))
        .context("no process id")?;
    // The command dies with its container, so it may not report success.
    let _ = caches.shell(&first, &format!("kill -9 {process}")).await;
    let second = eventually(async || {
        let primary = caches.primary_once_ready("shop").await?;
        ensure!(primary != first, "{first} is still the primary");
        Ok(primary)
    });
    assert_eq!(caches.valkey(&second.await?, "get greeting").await?, ["hello"]);

    let acknowledged = update_under_writes(&caches, &sandbox).await?;
    let primary = caches.primary_once_ready("shop").await?;
    let stored = BTreeSet::from_iter(caches.valkey(&primary, "lrange numbers 0 -1").await?);
    let lost = Vec::from_iter(acknowledged.difference(&stored));
    ensure!(lost.is_empty(), "these acknowledged writes are lost: {lost:?}");
    println!("all {} acknowledged writes are there", acknowledged.len());

    let backup = json!({"claim": "backups", "schedule": {"cron": "* * * * *"}});
    caches.set("shop", json!({"backup": backup})).await?;
    let file = slowly(async || caches.shell("shell", "cd /node/backups && ls shop_*.rdb").await).await?;
    let restore = json!({"claim": "backups", "file": file.lines().next()});
    caches.set("copy", json!({"replicas": 2, "restore": restore})).await?;
    caches.primary_once_ready("copy").await?;
    for pod in ["copy-0", "copy-1"] {
        assert_eq!(
            BTreeSet::from_iter(caches.valkey(pod, "lrange numbers 0 -1").await?),
            stored
        );
    }
    drop(operator);
    release(&program, &cluster, &sandbox, &caches).await?;
    for pod in ["shop-0", "copy-0"] {
        assert_eq!(
            BTreeSet::from_iter(caches.valkey(pod, "lrange numbers 0 -1").await?),
            stored
        );
    }
    // The other tests share this cluster, and one of them expects to find no CRD in it.
    kubectl("delete crd caches.example.com").await.map(drop)
}

/// Rotates the password, which restarts every server, while a client writes with the old one.
async fn update_under_writes(caches: &Caches, sandbox: &Sandbox) -> Result<BTreeSet<String>> {
    let password = json!({"secretKeyRef": {"name": "shop-password", "key": "password"}});
    let variables = json!([{"name": "VALKEYCLI_AUTH", "valueFrom": password}]);
    let container = json!({"name": "main", "image": IMAGE, "command": ["sh", "-c", WRITE], "env": variables});
    let writer = json!({"metadata": {"name": "writer"}, "spec": {"restartPolicy": "Never", "containers": [container]}});
    sandbox.apply::<Pod>(&serde_json::from_value(writer)?).await?;
    let acknowledged = async || kubectl(&format!("-n {} logs writer", sandbox.name())).await;
    let more_than = async |count: usize| {
        eventually(async || {
            let now = acknowledged().await?.lines().count();
            ensure!(now > count, "only {now} writes were acknowledged");
            Ok(now)
        })
        .await
    };
    more_than(0).await?;
    let old = sandbox.get::<Pod>("shop-0").await?.and_then(|pod| pod.uid());
    caches.set("shop", json!({"passwordRotation": 1})).await?;
    caches.primary_once_ready("shop").await?;
    ensure!(
        sandbox.get::<Pod>("shop-0").await?.and_then(|pod| pod.uid()) != old,
        "nothing restarted"
    );
    more_than(acknowledged().await?.lines().count()).await?;
    let _ = caches.shell("writer", ": >/dev/shm/stop").await;
    sandbox
        .wait_for("writer", |pod: &Pod| json!(pod.status)["phase"] != "Running")
        .await?;
    Ok(acknowledged().await?.lines().map(str::to_owned).collect())
}

/// Releases a build whose pods never become ready, and then one that only words their probe otherwise.
async fn release(program: &Path, cluster: &Cluster, sandbox: &Sandbox, caches: &Caches) -> Result<()> {
    const PROBE: &str = "role:master|master_link_status:up";
    const BAD: &str = "role:broken|broken_link_status:up";
    const GOOD: &str = "master_link_status:up|role:master";
    let builds = tempfile::tempdir()?;
    let start = async |probe: &str| {
        // Text of the same length makes another build without a compiler.
        let build = builds.path().join(&probe[..6]);
        std::fs::copy(program, &build)?;
        let edit = Command::new("sed")
            .args(["-i", &format!("s/{PROBE}/{probe}/")])
            .arg(&build)
            .env("LC_ALL", "C")
            .status()?;
        ensure!(edit.success(), "cannot edit the probe");
        start_operator(&build, cluster, sandbox)
    };
    let pods = Api::<Pod>::namespaced(cluster.client(), sandbox.name());
    let having = async |probe: &str| {
        let all = pods.list(&Default::default()).await?.into_iter();
        let names = all
            .filter(|pod| json!(pod.spec).to_string().contains(probe))
            .map(|pod| pod.name_any());
        anyhow::Ok(names.collect::<Vec<_>>())
    };

    let bad = start(BAD).await?;
    slowly(async || {
        let statuses = json!(caches.api.list(&Default::default()).await?.items).to_string();
        ensure!(
            statuses.contains("which has halted the release"),
            "the release has not halted"
        );
        Ok(())
    })
    .await?;
    assert_eq!(having(BAD).await?.len(), 1);
    drop(bad);

    let _good = start(GOOD).await?;
    slowly(async || {
        let updated = having(GOOD).await?;
        let is_under_way =
            |name: &str, size| (1..size).contains(&updated.iter().filter(|it| it.starts_with(name)).count());
        assert!(!(is_under_way("shop", 3) && is_under_way("copy", 2)), "{updated:?}");
        ensure!(updated.len() == 5, "only {updated:?} are updated");
        Ok(())
    })
    .await?;
    caches.primary_once_ready("shop").await?;
    caches.primary_once_ready("copy").await.map(drop)
}

/// For what takes longer than `eventually` waits.
async fn slowly<T>(check: impl AsyncFn() -> Result<T>) -> Result<T> {
    for _ in 0..240 {
        if let Ok(found) = check().await {
            return Ok(found);
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    check().await
}

struct Caches {
    api: Api<DynamicObject>,
    namespace: String,
    kubeconfig: PathBuf,
}

impl Caches {
    fn new(cluster: &Cluster, sandbox: &Sandbox) -> Self {
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("example.com", "v1", "Cache"));
        Self {
            api: Api::namespaced_with(cluster.client(), sandbox.name(), &kind),
            namespace: sandbox.name().to_owned(),
            kubeconfig: cluster.kubeconfig().to_owned(),
        }
    }

    /// Sets these fields of the spec. A Cache that is not there is created.
    async fn set(&self, name: &str, mut spec: Value) -> Result<()> {
        if self.api.get_opt(name).await?.is_some() {
            self.api
                .patch(name, &PatchParams::default(), &Patch::Merge(json!({"spec": spec})))
                .await?;
            return Ok(());
        }
        for (field, value) in [("image", IMAGE), ("memory", "128Mi"), ("storage", "1Gi")] {
            spec[field] = value.into();
        }
        let cache = json!({"apiVersion": "example.com/v1", "kind": "Cache", "metadata": {"name": name}, "spec": spec});
        self.api
            .patch(name, &PatchParams::apply("test"), &Patch::Apply(cache))
            .await?;
        Ok(())
    }

    async fn primary_once_ready(&self, name: &str) -> Result<String> {
        slowly(async || {
            let cache = self.api.get(name).await?;
            let status = &cache.data["status"];
            let mut conditions = status["conditions"].as_array().into_iter().flatten();
            let is_ready = conditions.any(|it| it["type"] == "Ready" && it["status"] == "True");
            ensure!(
                is_ready && status["observedGeneration"] == json!(cache.metadata.generation),
                "{name}: {status}"
            );
            Ok(status["primary"].as_str().context("no primary")?.to_owned())
        })
        .await
    }

    async fn valkey(&self, pod: &str, command: &str) -> Result<Vec<String>> {
        let output = self
            .shell(pod, &format!("valkey-cli -e --user operator {command}"))
            .await?;
        Ok(output.lines().map(str::to_owned).collect())
    }

    async fn shell(&self, pod: &str, script: &str) -> Result<String> {
        let mut command = tokio::process::Command::new(Tool::KUBECTL.path().await?);
        command.env("KUBECONFIG", &self.kubeconfig);
        let output = command
            .args(["-n", &self.namespace, "exec", pod, "--", "sh", "-c", script])
            .output()
            .await?;
        ensure!(
            output.status.success(),
            "{script}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(String::from_utf8(output.stdout)?)
    }
}

/// Packs Valkey with this machine's shell tools, and the libraries that they all need.
async fn load_image(cluster: &Cluster) -> Result<()> {
    let root = tempfile::tempdir()?;
    let copy = |from: &Path, to: &Path| {
        std::fs::create_dir_all(to.parent().unwrap())?;
        std::fs::copy(from, to).with_context(|| format!("cannot copy {}", from.display()))
    };
    let valkey = Tool::VALKEY.package_directory().await?;
    let tools = ["sh", "cp", "date", "grep", "ls", "mkdir", "mv", "rm", "sleep", "tail"]
        .map(|name| Path::new("/bin").join(name));
    for program in tools
        .into_iter()
        .chain(["valkey-server", "valkey-cli"].map(|name| valkey.join(name)))
    {
        copy(&program, &root.path().join("bin").join(program.file_name().unwrap()))?;
        for word in run("ldd", program.to_str().unwrap()).await?.split_whitespace() {
            if let Some(inside) = word.strip_prefix('/') {
                copy(Path::new(word), &root.path().join(inside))?;
            }
        }
    }
    // `cargo xtask e2e` keeps the kubeconfig in a directory that has the cluster's name.
    let directory = cluster.kubeconfig().parent().unwrap();
    let (name, archive) = (directory.file_name().unwrap().display(), directory.join("valkey.tar"));
    let files = root.path().display();
    xtask(&format!(
        "image --files {files} --tag {IMAGE} --kind {name} --output {}",
        archive.display()
    ))
    .await
    .map(drop)
}

/// Builds it, installs its CRD, and returns its path.
async fn install_operator(cluster: &Cluster) -> Result<PathBuf> {
    run(env!("CARGO"), "build --workspace --all-features --example cache").await?;
    let program = std::env::current_exe()?
        .ancestors()
        .nth(2)
        .unwrap()
        .join("examples/cache");
    let description: Value = serde_json::from_slice(&Command::new(&program).arg("describe").output()?.stdout)?;
    cluster
        .install_crds(serde_json::from_value::<Vec<_>>(description["crds"].clone())?)
        .await?;
    Ok(program)
}

fn start_operator(program: &Path, cluster: &Cluster, sandbox: &Sandbox) -> Result<Supervised> {
    let flags = [
        "--namespace",
        sandbox.name(),
        "--health-probe-bind-address=0",
        "--metrics-bind-address=0",
        "--restart-budget=1",
        "--restart-timeout=20s",
    ];
    Ok(Supervised::spawn(program, |command| {
        command.args(flags).env("KUBECONFIG", cluster.kubeconfig())
    })?)
}

/// The node may have no provisioner. So the pod `shell` makes a directory for each volume, and then stays to show the backups.
async fn make_volumes(sandbox: &Sandbox) -> Result<()> {
    let namespace = sandbox.name();
    for claim in [
        "backups",
        "data-shop-0",
        "data-shop-1",
        "data-shop-2",
        "data-copy-0",
        "data-copy-1",
    ] {
        let volume = json!({
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": format!("{namespace}-{claim}")},
            "spec": {
                "storageClassName": "standard",
                "accessModes": ["ReadWriteOnce"],
                "capacity": {"storage": "1Gi"},
                "claimRef": {"namespace": namespace, "name": claim},
                "hostPath": {"path": format!("/var/{namespace}/{claim}")},
            },
        });
        sandbox.apply_yaml(&volume.to_string()).await?;
    }
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim =
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "backups"}, "spec": claim});
    sandbox.apply_yaml(&claim.to_string()).await?;
    let container = |name: &str, script: &str| {
        let mounts = json!([{"name": "node", "mountPath": "/node"}]);
        json!({"name": name, "image": IMAGE, "command": ["sh", "-c", script], "volumeMounts": mounts})
    };
    let make = "cd /node && mkdir -pm 777 backups data-shop-0 data-shop-1 data-shop-2 data-copy-0 data-copy-1";
    let shell = json!({"metadata": {"name": "shell"}, "spec": {
        "securityContext": {"runAsUser": 0},
        "terminationGracePeriodSeconds": 0,
        "initContainers": [container("make", make)],
        "containers": [container("main", "sleep 3600")],
        "volumes": [
            {"name": "node", "hostPath": {"path": format!("/var/{namespace}"), "type": "DirectoryOrCreate"}},
        ],
    }});
    sandbox.apply::<Pod>(&serde_json::from_value(shell)?).await?;
    sandbox
        .wait_for("shell", |pod: &Pod| json!(pod.status)["phase"] == "Running")
        .await
        .map(drop)
}
