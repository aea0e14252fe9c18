//! Hooks, called by the real API server.

use std::time::Duration;

use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::{Api, ObjectMeta, PostParams};
use kube::{Resource, ResourceExt};
use kubewright::{Cached, Denial, HookOptions, Mutator, Operation, Review, Validator, WatchOptions};
use kubewright_test::{Result, Running, Sandbox};
use kubewright_tools::Tool;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use crate::bench::*;
use crate::certificates::{connect, https};
use crate::signs::skip;

pub(crate) fn only_in(sandbox: &Sandbox) -> HookOptions {
    HookOptions::default().namespace_selector(&format!("kubernetes.io/metadata.name={}", sandbox.name()))
}

type Check = for<'a> fn(&'a ConfigMap, &'a Review<ConfigMap>) -> BoxFuture<'a, Result<(), Denial>>;

pub(crate) struct Rule(pub(crate) HookOptions, pub(crate) Check);

impl Validator for Rule {
    type Object = ConfigMap;

    fn options(&self) -> HookOptions {
        self.0.clone()
    }

    async fn validate(&self, map: &ConfigMap, review: &Review<ConfigMap>) -> Result<(), Denial> {
        if map.name_any() == "kube-root-ca.crt" {
            Ok(())
        } else {
            (self.1)(map, review).await
        }
    }
}

pub(crate) const REFUSE: Check = |_, _| Box::pin(async { Err(Denial::new("never")) });

async fn refusal(bench: &Bench, name: &str) -> String {
    bench.apply(&config_map(name, 0)).await.unwrap_err().to_string()
}

#[tokio::test]
async fn kubectl_prints_field_errors_and_warnings_like_built_in_ones() -> Result<()> {
    let bench = Bench::new().await?;
    let first: Check = |map, review| {
        Box::pin(async move {
            review.warn("this is\ndeprecated");
            Denial::all([
                Denial::invalid("data.n", &map.data.as_ref().unwrap()["n"], "must be odd"),
                Denial::required("data.m", "say why"),
            ])
        })
    };
    let second: Check = |_, _| Box::pin(async { Err(Denial::forbidden("immutable", "not here")) });
    let operator = bench
        .operator()
        .validator(Rule(only_in(&bench), first))
        .validator(Rule(only_in(&bench), second));
    let _operator = bench.launch(operator).start().await?;
    refusal(&bench, "warm-up").await;
    let mut kubectl = tokio::process::Command::new(Tool::KUBECTL.path().await?);
    kubectl.env("KUBECONFIG", bench.cluster.kubeconfig()).args([
        "create",
        "configmap",
        "c",
        "--from-literal=n=2",
        "-o=yaml",
        "--dry-run=client",
    ]);
    let file = bench.cluster.kubeconfig().with_file_name(bench.name());
    std::fs::write(&file, kubectl.output().await?.stdout)?;
    let mut kubectl = tokio::process::Command::new(Tool::KUBECTL.path().await?);
    kubectl
        .env("KUBECONFIG", bench.cluster.kubeconfig())
        .env("KUBECACHEDIR", file.with_extension("cache"));
    let output = kubectl
        .args(["apply", "-n", bench.name(), "-f"])
        .arg(file)
        .output()
        .await?;
    let expected = "Warning: this is deprecated\nThe ConfigMap \"c\" is invalid: \n* data.n: Invalid value: \"2\": must be odd\n\
                    * data.m: Required value: say why\n* immutable: Forbidden: not here\n";
    assert_eq!(String::from_utf8(output.stderr)?, expected);
    Ok(())
}

#[tokio::test]
async fn a_hook_sees_the_operation_the_old_object_the_user_and_dry_run() -> Result<()> {
    let bench = Bench::new().await?;
    bench.apply(&config_map("c", 1)).await?;
    let echo: Check = |map, review| {
        Box::pin(async move {
            let n = |map: &ConfigMap| map.data.clone().unwrap()["n"].clone();
            let operation = review.operation();
            let user = review.user().username.clone().unwrap();
            Err(Denial::new(format!(
                "{operation:?} {:?} to {} by {user}, dry {}",
                review.old().map(n),
                n(map),
                review.is_dry_run()
            )))
        })
    };
    let all = only_in(&bench).operations([Operation::Create, Operation::Update, Operation::Delete]);
    let _operator = bench
        .launch(bench.operator().validator(Rule(all, echo)))
        .start()
        .await?;
    assert!(
        refusal(&bench, "c")
            .await
            .contains(r#"Update Some("1") to 0 by admin, dry false"#)
    );
    assert!(
        bench
            .delete::<ConfigMap>("c")
            .await
            .unwrap_err()
            .to_string()
            .contains(r#"Delete Some("1") to 1"#)
    );
    let dry = PostParams {
        dry_run: true,
        field_manager: None,
    };
    let refused = Api::namespaced(bench.cluster.client(), bench.name())
        .create(&dry, &config_map("new", 2))
        .await
        .unwrap_err();
    assert!(refused.to_string().contains("Create None to 2 by admin, dry true"));
    Ok(())
}

#[tokio::test]
async fn a_panic_or_a_timeout_is_a_denial_with_a_message() -> Result<()> {
    let bench = Bench::new().await?;
    let faulty: Check = |map, _| {
        Box::pin(async move {
            match map.name_any().as_str() {
                "panic" => panic!("on purpose"),
                "hang" => std::future::pending().await,
                name => Ok(name.parse::<u8>().map(drop)?),
            }
        })
    };
    let operator = bench
        .launch(
            bench
                .operator()
                .validator(Rule(only_in(&bench).timeout(std::time::Duration::from_secs(5)), faulty)),
        )
        .start()
        .await?;
    assert!(
        refusal(&bench, "panic")
            .await
            .contains("denied the request: the webhook panicked")
    );
    assert!(
        refusal(&bench, "hang")
            .await
            .contains("denied the request: the webhook did not answer within 4.5 s")
    );
    assert!(refusal(&bench, "error").await.contains("invalid digit"));
    bench.apply(&config_map("1", 0)).await?;
    assert_eq!(
        operator.metric("controller_runtime_webhook_panics_total", &[]).await?,
        1.0
    );
    assert!(
        operator
            .metric(
                "controller_runtime_webhook_requests_total",
                &[r#"webhook="/validate--v1-configmap""#, "200"]
            )
            .await?
            >= 4.0
    );
    Ok(())
}

/// A Pod as a program that knows very few of its fields sees it.
#[derive(Clone, Debug, Deserialize, Serialize, Resource)]
#[resource(inherit = Pod)]
struct ThinPod {
    metadata: ObjectMeta,
    spec: ThinSpec,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
struct ThinSpec {
    containers: Vec<ThinContainer>,
    #[serde(default)]
    hostname: String,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
struct ThinContainer {
    name: String,
    image: String,
}

struct Prepend(&'static str, HookOptions);

impl Mutator for Prepend {
    type Object = ThinPod;

    fn options(&self) -> HookOptions {
        self.1.clone().operations([Operation::Create])
    }

    async fn mutate(&self, pod: &mut ThinPod, _: &Review<ThinPod>) -> Result<(), Denial> {
        pod.spec.containers[0].image += "-mirrored";
        pod.spec.containers.insert(
            0,
            ThinContainer {
                name: self.0.into(),
                image: self.0.into(),
            },
        );
        Ok(())
    }
}

#[tokio::test]
async fn mutators_run_in_order_and_keep_the_fields_that_their_type_lacks() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = bench
        .operator()
        .mutator(Prepend("one", only_in(&bench)))
        .mutator(Prepend("two", only_in(&bench)));
    let _operator = bench
        .launch(operator.mutator(Prepend(
            "three",
            only_in(&bench).timeout(std::time::Duration::from_secs(9)),
        )))
        .start()
        .await?;
    let spec = json!({"containers": [{"name": "app", "image": "app", "command": ["run"]}], "priorityClassName": "system-node-critical"});
    let pod: Pod = bench
        .apply(&from(json!({"metadata": {"name": "p"}, "spec": spec})))
        .await?;
    let spec = pod.spec.unwrap();
    let seen: Vec<_> = spec
        .containers
        .into_iter()
        .map(|c| c.image.unwrap() + &c.command.unwrap_or_default().concat())
        .collect();
    assert_eq!(seen, ["three", "two-mirrored", "one-mirrored", "app-mirroredrun"]);
    assert!(spec.priority_class_name.is_some() && spec.hostname.is_none());
    Ok(())
}

struct NeedsWidget(HookOptions, Cached<Widget>);

impl Validator for NeedsWidget {
    type Object = ConfigMap;

    fn options(&self) -> HookOptions {
        self.0.clone()
    }

    async fn validate(&self, map: &ConfigMap, review: &Review<ConfigMap>) -> Result<(), Denial> {
        self.1
            .get(review.namespace(), &map.name_any())
            .await?
            .map(drop)
            .ok_or_else(|| Denial::new("no such Widget"))
    }
}

#[tokio::test]
async fn a_standby_serves_hooks_from_its_cache() -> Result<()> {
    let bench = Bench::new().await?;
    bench.set("known", json!({})).await?;
    let mut replicas = Vec::new();
    for leads in [true, false] {
        let mut operator = bench.operator();
        let widgets = operator.cache(WatchOptions::default());
        let monitor = operator.monitor();
        replicas.push(
            bench
                .launch(operator.validator(NeedsWidget(only_in(&bench), widgets)))
                .flag("--leader-elect")
                .start()
                .await?,
        );
        if leads {
            monitor.leading().await;
        }
    }
    assert_eq!(replicas[1].metric("leader_election_master_status", &[]).await?, 0.0);
    bench.apply(&config_map("known", 0)).await?;
    assert!(refusal(&bench, "unknown").await.contains("no such Widget"));
    assert!(
        replicas[1]
            .metric("controller_runtime_webhook_requests_total", &[])
            .await?
            >= 1.0
    );
    Ok(())
}

#[tokio::test]
async fn a_dead_webhook_blocks_neither_its_own_namespace_nor_kube_system_nor_a_finalizer_removal() -> Result<()> {
    let bench = Bench::new().await?;
    let marked = |namespace: &str, name: &str| {
        let metadata = json!({"namespace": namespace, "name": name, "labels": {bench.name(): ""}, "finalizers": ["a.io/a", "b.io/b"]});
        from::<ConfigMap>(json!({"metadata": metadata}))
    };
    bench.apply(&marked(bench.name(), "going")).await?;
    bench.delete::<ConfigMap>("going").await?;
    let everywhere = HookOptions::default().object_selector(bench.name());
    let operator = bench
        .launch(bench.operator().validator(Rule(everywhere, REFUSE)))
        .start()
        .await?;
    assert!(
        bench
            .apply(&marked(bench.name(), "new"))
            .await
            .unwrap_err()
            .to_string()
            .contains("never")
    );
    let smuggled = json!({"metadata": {"finalizers": ["a.io/a"]}, "data": {"also": "this"}});
    assert!(bench.patch::<ConfigMap>("going", smuggled).await.is_err());

    // The server admits it by itself too, for a configuration that lacks the match condition.
    let old = json!({"metadata": {"name": "c", "deletionTimestamp": "2026-01-01T00:00:00Z", "finalizers": ["a.io/a"]}});
    let mut new = old.clone();
    new["metadata"]["finalizers"] = json!([]);
    let request = json!({"uid": "1", "kind": {"version": "v1", "kind": "ConfigMap"}, "operation": "UPDATE", "object": new, "oldObject": old});
    let answer = post(&bench, &operator, json!({"request": request}).to_string())
        .await?
        .text()
        .await?;
    assert!(answer.contains(r#""allowed":true"#), "{answer}");

    drop(operator);
    for namespace in ["kube-system", &format!("{}-system", bench.name())] {
        bench.apply(&marked(namespace, bench.name())).await?;
    }
    bench
        .patch::<ConfigMap>("going", json!({"metadata": {"finalizers": ["b.io/b"]}}))
        .await?;
    bench
        .patch::<ConfigMap>("going", json!({"metadata": {"finalizers": null}}))
        .await?;
    bench.wait_gone::<ConfigMap>("going").await
}

async fn post(bench: &Bench, operator: &Running, body: String) -> Result<reqwest::Response> {
    Ok(https(bench)
        .await?
        .post(operator.webhook_url() + "/validate--v1-configmap")
        .body(body)
        .send()
        .await?)
}

#[tokio::test]
async fn bad_input_is_refused_and_the_server_goes_on() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = bench
        .launch(bench.operator().validator(Rule(only_in(&bench), REFUSE)))
        .start()
        .await?;
    let review = |kind: &str, object: &str| {
        format!(
            r#"{{"request":{{"uid":"1","operation":"CREATE","kind":{{"version":"v1","kind":"{kind}"}},"object":{object}}}}}"#
        )
    };
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    for body in [
        String::new(),
        "{".into(),
        "[]".into(),
        r#"{"request":7}"#.into(),
        review("Pod", "{}"),
    ] {
        assert_eq!(post(&bench, &operator, body).await?.status(), 400);
    }
    for odd in ["null", "7", r#"{"metadata":[]}"#, r#"{"data":{"k":1}}"#, &deep] {
        assert!(
            post(&bench, &operator, review("ConfigMap", odd))
                .await?
                .text()
                .await?
                .contains(r#""allowed":false"#)
        );
    }

    let head = |length: usize| {
        format!("POST /validate--v1-configmap HTTP/1.1\r\nhost: x\r\ncontent-length: {length}\r\n\r\n{{")
    };
    // The server's patience ends at 10 s, so the clock is moved on while a client waits for it.
    let status = async |stream: &mut (dyn AsyncRead + Unpin)| {
        let mut answer = Vec::new();
        let hurry = async {
            for _ in 0..300 {
                tokio::time::sleep(Duration::from_millis(100)).await;
                skip(Duration::from_secs(10)).await;
            }
        };
        tokio::select! {
            _ = stream.read_to_end(&mut answer) => {}
            () = hurry => panic!("the server holds the connection for ever"),
        }
        String::from_utf8(answer)
            .unwrap()
            .split(' ')
            .nth(1)
            .unwrap_or("closed")
            .to_owned()
    };
    for (sent, expected) in [
        (head(33 << 20), "413"),
        (head(9), "408"),
        ("POST /".to_owned(), "closed"),
    ] {
        let mut stream = connect(&bench, &operator).await?;
        stream.write_all(sent.as_bytes()).await?;
        assert_eq!(status(&mut stream).await, expected);
    }
    let mut silent = tokio::net::TcpStream::connect(&operator.webhook_url()["https://".len()..]).await?;
    assert_eq!(status(&mut silent).await, "closed");
    assert!(refusal(&bench, "c").await.contains("never"));
    Ok(())
}
