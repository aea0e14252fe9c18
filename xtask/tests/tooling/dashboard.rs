//! Prometheus scrapes three installs of the reference operator, as the ServiceMonitor says, and answers each panel's query.

use std::fs;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, bail, ensure};
use kubewright_test::{Cluster, Running, Sandbox, eventually};
use kubewright_tools::Supervised;
use serde_json::{Value, json};
use xtask::checkout::target_directory;

use crate::manifests::helm;
use crate::{free_address, get, kubectl, output};

const APPS: usize = 6;
/// The range of each `rate`.
const WINDOW: f64 = 300.0;

struct Install {
    sandbox: Sandbox,
    /// With their shards.
    replicas: Vec<(Running, &'static str)>,
    leaders: f64,
    slots: Option<f64>,
}

impl Install {
    async fn start(cluster: &Cluster, flags: &[&'static str]) -> Result<Self> {
        let sandbox = cluster.sandbox().await?;
        let mut replicas = Vec::new();
        for flag in flags {
            let launch = cluster.launch_program(target_directory().join("debug/webapp-operator"));
            let launch = launch.flag("--leader-elect").flag("--metrics-secure").flag(*flag);
            let launch = launch.flag(format!("--namespace={}", sandbox.name()));
            let launch = launch.flag(format!("--leader-election-id={}", sandbox.name()));
            replicas.push((launch.start().await?, flag.strip_prefix("--shard=").unwrap_or_default()));
        }
        Ok(Self {
            sandbox,
            replicas,
            leaders: if flags.contains(&"--sharded") { 2.0 } else { 1.0 },
            slots: flags.contains(&"--auto-shard").then_some(64.0),
        })
    }

    /// Every other app has no pod, and so is ready. With shards, a third are in the shard a.
    async fn apply(&self, cluster: &Cluster, version: usize) -> Result<()> {
        for n in 0..APPS {
            let labels = if self.leaders > 1.0 && n % 3 == 0 {
                json!({"demo.example.com/shard": "a"})
            } else {
                json!({})
            };
            let spec = json!({"image": format!("web:{version}"), "replicas": n % 2});
            let app = json!({"apiVersion": "demo.example.com/v1", "kind": "WebApp", "metadata": {"name": format!("a{n}"), "labels": labels}, "spec": spec});
            eventually(async || self.sandbox.apply_yaml(&app.to_string()).await).await?;
        }
        eventually(async || {
            let apps = get(cluster, &format!("-n={} webapps", self.sandbox.name())).await?;
            let is_seen = |app: &Value| app["status"]["observedGeneration"] == version;
            Ok(ensure!(apps["items"].as_array().unwrap().iter().all(is_seen)))
        })
        .await
    }
}

struct Prometheus {
    address: String,
    _process: Supervised,
    _directory: tempfile::TempDir,
}

impl Prometheus {
    /// The targets have the labels that the Prometheus operator would give them.
    fn start(monitor: &Value, token: &str, installs: &[Install]) -> Result<Self> {
        let mut targets = Vec::new();
        for install in installs {
            for (number, (replica, shard)) in install.replicas.iter().enumerate() {
                let labels = json!({"namespace": install.sandbox.name(), "pod": format!("pod-{number}"), "__meta_kubernetes_pod_label_demo_example_com_shard": shard});
                targets
                    .push(json!({"targets": [replica.metrics_url().trim_start_matches("https://")], "labels": labels}));
            }
        }
        let endpoint = &monitor["spec"]["endpoints"][0];
        let relabeling = &endpoint["relabelings"][0];
        let job = json!({
            "job_name": "webapp-operator-metrics",
            "scheme": endpoint["scheme"],
            "tls_config": {"insecure_skip_verify": endpoint["tlsConfig"]["insecureSkipVerify"]},
            "authorization": {"credentials": token},
            "relabel_configs": [{"source_labels": relabeling["sourceLabels"], "target_label": relabeling["targetLabel"]}],
            "static_configs": targets,
        });
        let (directory, address) = (tempfile::tempdir()?, free_address()?);
        let config = json!({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]});
        fs::write(directory.path().join("config.json"), config.to_string())?;
        let process = Supervised::spawn("prometheus", |command| {
            let flags = [
                "--config.file=config.json",
                "--storage.tsdb.path=data",
                "--log.level=error",
            ];
            command
                .current_dir(&directory)
                .args(flags)
                .args(["--web.listen-address", &address])
        })?;
        Ok(Self {
            address,
            _process: process,
            _directory: directory,
        })
    }

    /// The sum of the series that have these words in their labels, and their number.
    async fn query(&self, query: &str, words: &[&str]) -> Result<(f64, usize)> {
        let client = kubewright_tools::http_client().no_proxy().build()?;
        let mut request = client.get(format!("http://{}/api/v1/query", self.address)).build()?;
        request.url_mut().query_pairs_mut().append_pair("query", query);
        let answer: Value = serde_json::from_str(&client.execute(request).await?.text().await?)?;
        let series = answer["data"]["result"]
            .as_array()
            .with_context(|| answer.to_string())?
            .iter();
        let series = series.filter(|it| words.iter().all(|word| it["metric"].to_string().contains(word)));
        let values = Vec::from_iter(series.map(|it| it["value"][1].as_str().unwrap().parse::<f64>().unwrap()));
        Ok((values.iter().sum(), values.len()))
    }
}

/// For a panel: which of its series to add up, and the range in which the truth lies.
/// A rate is extrapolated a little beyond its samples.
fn truth(
    title: &str,
    install: &Install,
    patches: f64,
    webhook_calls: f64,
) -> Result<(&'static [&'static str], RangeInclusive<f64>)> {
    let exactly = |number: f64| number..=number;
    let rate = |least: f64, most: f64| least / WINDOW..=1.5 * most / WINDOW;
    let (apps, replicas) = (APPS as f64, install.replicas.len() as f64);
    // A standby has a copy of its leader's cache, and here each leader has one. Replicas with slots divide theirs.
    let copies = if install.slots.is_some() { 1.0 } else { 2.0 };
    Ok(match title {
        "Objects by condition" => (&["\"Ready\"", "True"], exactly(apps / 2.0)),
        "Passes" => (&[], rate(apps, 8.0 * apps)),
        "Pass time, 99th percentile" => (&[], 0.001..=30.0),
        "Queue depth" => (&["pod-0"], 0.0..=apps),
        "Time since a pass succeeded" => (&[], 0.0..=60.0),
        "Oldest deletion" => (&[], exactly(0.0)),
        "API requests" => (&["PATCH"], rate(0.8 * patches, patches)),
        "API request time, 99th percentile" => (&["PATCH"], 0.001..=30.0),
        "Applies skipped" => (&[], rate(apps, 24.0 * apps)),
        "Webhook calls" => (&["/validate"], rate(webhook_calls, webhook_calls)),
        "Webhook time, 99th percentile" => (&["/validate"], 0.0001..=10.0),
        "Leader" => (&[], exactly(install.leaders)),
        "Slots" => (&[], exactly(install.slots.unwrap_or_default())),
        "Cached objects" => (&["WebApp"], exactly(apps * copies)),
        "Memory" => (&[], 5e6 * replicas..=5e8 * replicas),
        "CPU" => (&[], 1e-6..=2.0),
        _ => bail!("say what the truth is for the panel {title}"),
    })
}

/// The patches to an install's Targets and children, by the API server's log.
fn patches(cluster: &Cluster, install: &Install) -> Result<f64> {
    let log = fs::read_to_string(cluster.kubeconfig().with_file_name("audit.log"))?;
    let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let is_the_operators = |it: &Value| it["user"]["username"].to_string().contains(":webapp-operator");
    let is_one = |it: &Value| it["verb"] == "patch" && it["objectRef"]["namespace"] == install.sandbox.name();
    Ok(events.filter(is_the_operators).filter(is_one).count() as f64)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Debian's prometheus; .ci/run fetches it and runs this"]
async fn each_panel_is_true_of_a_leader_of_slots_and_of_shards() -> Result<()> {
    let cluster = Cluster::start().await?;
    let installs = [
        Install::start(&cluster, &["--log-level=info"; 2]).await?,
        Install::start(&cluster, &["--auto-shard"; 3]).await?,
        Install::start(&cluster, &["--sharded", "--sharded", "--shard=a", "--shard=a"]).await?,
    ];
    let home = &installs[0].sandbox;
    let objects = helm(home.name(), "monitoring=true").await?;
    let is_the_scrapers = |it: &&Value| it["metadata"]["name"].as_str().unwrap().contains("scraper");
    for object in objects.iter().filter(is_the_scrapers) {
        home.apply_yaml(&object.to_string()).await?;
    }
    let token =
        output(
            kubectl(&cluster)
                .await?
                .args(["create", "token", "webapp-operator-scraper", "-n", home.name()]),
        )?;
    // A counter has a rate only once it exists, so each sort of request is made before the first scrape.
    for version in [1, 2] {
        for install in &installs {
            install.apply(&cluster, version).await?;
        }
    }
    let of_kind = |kind: &str| objects.iter().find(|it| it["kind"] == kind).unwrap();
    let prometheus = Prometheus::start(of_kind("ServiceMonitor"), token.trim(), &installs)?;
    eventually(async || Ok(ensure!(prometheus.query("up", &[]).await? == (9.0, 9)))).await?;
    assert_eq!(prometheus.query("up{shard='a'}", &[]).await?.1, 2);
    let mut before = Vec::new();
    for install in &installs {
        before.push(patches(&cluster, install)?);
        install.apply(&cluster, 3).await?;
    }

    let dashboard: Value =
        serde_json::from_str(of_kind("ConfigMap")["data"]["webapp-operator.json"].as_str().unwrap())?;
    for (number, install) in installs.iter().enumerate() {
        // The last replica to start serves the webhooks of all.
        let webhook_calls = if number == 2 { 3 * APPS } else { 0 } as f64;
        for panel in dashboard["panels"].as_array().unwrap() {
            let title = panel["title"].as_str().unwrap();
            if title.starts_with("Webhook time") && webhook_calls == 0.0 {
                continue;
            }
            let query = panel["targets"][0]["expr"]
                .as_str()
                .unwrap()
                .replace("$namespace", install.sandbox.name());
            eventually(async || {
                let (words, truth) = truth(
                    title,
                    install,
                    patches(&cluster, install)? - before[number],
                    webhook_calls,
                )?;
                let (shown, series) = prometheus.query(&query, words).await?;
                let may_be_empty = title == "Slots" || title == "Webhook calls";
                Ok(ensure!(
                    truth.contains(&shown) && (series > 0 || may_be_empty),
                    "{title} of install {number} is {shown}, and not {truth:?}"
                ))
            })
            .await?;
        }
    }
    Ok(())
}
