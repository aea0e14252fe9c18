//! No way round a hook: subresources, and a flood of large requests.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::marker::PhantomData;
use std::time::Duration;

use anyhow::ensure;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::autoscaling::v1::Scale;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use k8s_openapi::api::policy::v1::Eviction;
use kube::CustomResource;
use kube::api::{Api, Patch};
use kubewright::{ConnectOptions, Denial, HookOptions, Operator, Review, Validator};
use kubewright_test::{Result, eventually};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::admission::{Rule, only_in};
use crate::bench::*;
use crate::certificates::connect;
use crate::connections::client_from;

/// Pods have that subresource from Kubernetes 1.33.
async fn has_resize(bench: &Bench) -> Result<bool> {
    let served = bench.cluster.client().list_core_api_resources("v1").await?;
    Ok(served.resources.iter().any(|it| it.name == "pods/resize"))
}

/// Refuses every request for a subresource, and says what it was given.
struct Echo<K>(HookOptions, PhantomData<K>);

fn echo<K>(options: HookOptions) -> Echo<K> {
    Echo(options, PhantomData)
}

impl<K: kube::Resource<DynamicType = ()> + DeserializeOwned + Serialize + Send + Sync + 'static> Validator for Echo<K> {
    type Object = K;

    fn options(&self) -> HookOptions {
        self.0.clone()
    }

    async fn validate(&self, object: &K, review: &Review<K>) -> Result<(), Denial> {
        let Some(subresource) = review.subresource() else {
            return Ok(());
        };
        Err(Denial::new(format!(
            "saw {}/{subresource} {}",
            review.name(),
            json!(object)
        )))
    }
}

async fn assert_refused<T: Debug>(request: impl AsyncFn() -> kube::Result<T>, words: &[&str]) -> Result<()> {
    eventually(async || {
        let answer = request().await.map_err(|error| error.to_string());
        let is_expected = answer
            .as_ref()
            .is_err_and(|text| words.iter().all(|word| text.contains(word)));
        Ok(ensure!(is_expected, "{answer:?}"))
    })
    .await
}

#[tokio::test]
async fn hooks_see_the_subresources_that_they_name() -> Result<()> {
    let bench = Bench::new().await?;
    let template = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c", "image": "i"}]}});
    let spec = json!({"replicas": 0, "selector": {"matchLabels": {"a": "b"}}, "template": template});
    bench
        .apply::<Deployment>(&from(json!({"metadata": {"name": "d"}, "spec": spec})))
        .await?;
    bench
        .apply::<Pod>(&from(json!({"metadata": {"name": "p"}, "spec": template["spec"]})))
        .await?;
    let operator = bench
        .operator()
        .validator(echo::<Scale>(only_in(&bench).subresource_of::<Deployment>("scale")))
        .validator(echo::<Pod>(
            only_in(&bench).subresources(["ephemeralcontainers", "resize"]),
        ))
        .validator(echo::<Eviction>(only_in(&bench).subresource_of::<Pod>("eviction")))
        .validator(echo::<ConnectOptions>(only_in(&bench).subresource_of::<Pod>("exec")));
    let _operator = bench.launch(operator).start().await?;

    let client = bench.cluster.client();
    let deployments = Api::<Deployment>::namespaced(client.clone(), bench.name());
    let pods = Api::<Pod>::namespaced(client.clone(), bench.name());
    let params = kube::api::PatchParams::default().dry_run();
    let scale = Patch::Merge(json!({"spec": {"replicas": 9}}));
    assert_refused(
        async || deployments.patch_scale("d", &params, &scale).await,
        &["saw d/scale", "replicas"],
    )
    .await?;
    let debugger = Patch::Strategic(json!({"spec": {"ephemeralContainers": [{"name": "e", "image": "debugger"}]}}));
    let debug = async || pods.patch_ephemeral_containers("p", &params, &debugger).await;
    assert_refused(debug, &["saw p/ephemeralcontainers", "debugger"]).await?;
    let unchanged = Patch::Merge(json!({}));
    if has_resize(&bench).await? {
        let resize = async || pods.patch_subresource("resize", "p", &params, &unchanged).await;
        assert_refused(resize, &["saw p/resize"]).await?;
    }
    assert_refused(async || pods.evict("p", &Default::default()).await, &["saw p/eviction"]).await?;
    let exec = format!(
        "/api/v1/namespaces/{}/pods/p/exec?command=whoami&stdout=true",
        bench.name()
    );
    let exec = async || {
        client
            .request_text(http::Request::post(&exec).body(Vec::new()).unwrap())
            .await
    };
    assert_refused(exec, &["saw p/exec", "whoami"]).await
}

/// Refuses an object that holds this JSON text, and says what the old one had at this place.
struct Without<K>(&'static str, &'static str, HookOptions, PhantomData<K>);

fn without<K>(text: &'static str, pointer: &'static str, options: HookOptions) -> Without<K> {
    Without(text, pointer, options, PhantomData)
}

impl<K: kube::Resource<DynamicType = ()> + DeserializeOwned + Serialize + Send + Sync + 'static> Validator
    for Without<K>
{
    type Object = K;

    fn options(&self) -> HookOptions {
        self.2.clone()
    }

    async fn validate(&self, object: &K, review: &Review<K>) -> Result<(), Denial> {
        if !json!(object).to_string().contains(self.0) {
            return Ok(());
        }
        let old = json!(review.old()).pointer(self.1).cloned().unwrap_or_default();
        Err(Denial::new(format!("refused, and it was {old}")))
    }
}

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "scale.example.com",
    version = "v1",
    kind = "Quorum",
    namespaced,
    status = "QuorumStatus"
)]
#[kube(scale(spec_replicas_path = ".spec.voters.count", status_replicas_path = ".status.replicas"))]
struct QuorumSpec {
    voters: BTreeMap<String, u16>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
struct QuorumStatus {
    replicas: Option<u16>,
}

#[tokio::test]
async fn a_validator_sees_what_scale_would_store() -> Result<()> {
    let bench = Bench::new().await?;
    let template = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c", "image": "i"}]}});
    let spec = json!({"replicas": 1, "selector": {"matchLabels": {"a": "b"}}, "template": template});
    for name in ["checked", "free"] {
        let metadata = json!({"name": name, "labels": {name: "yes"}});
        let deployment = from(json!({"metadata": metadata, "spec": spec}));
        bench.apply::<Deployment>(&deployment).await?;
    }
    let selected = only_in(&bench).object_selector("checked");
    let operator = (bench.operator().crd::<Quorum>())
        .validator(without::<Quorum>(r#""count":0"#, "/spec/voters/count", only_in(&bench)))
        .validator(without::<Quorum>(r#""count":4"#, "", only_in(&bench).allow_scale()))
        .validator(without::<Deployment>(r#""replicas":7"#, "/spec/replicas", selected));
    let operator = bench.launch(operator).start().await?;
    let voters = [("count".to_owned(), 3)].into();
    bench.apply(&Quorum::new("q", QuorumSpec { voters })).await?;

    let params = kube::api::PatchParams::default().dry_run();
    let to = |replicas: u8| Patch::Merge(json!({"spec": {"replicas": replicas}}));
    let quorums = Api::<Quorum>::namespaced(bench.cluster.client(), bench.name());
    let to_zero = async || quorums.patch_scale("q", &params, &to(0)).await;
    assert_refused(to_zero, &["refused, and it was 3"]).await?;
    quorums.patch_scale("q", &params, &to(4)).await?;

    let deployments = Api::<Deployment>::namespaced(bench.cluster.client(), bench.name());
    let to_seven = async || deployments.patch_scale("checked", &params, &to(7)).await;
    assert_refused(to_seven, &["refused, and it was 1"]).await?;
    deployments.patch_scale("checked", &params, &to(2)).await?;
    deployments.patch_scale("free", &params, &to(7)).await?;

    // Whoever calls the listener without knowing the object learns nothing of it.
    let request = json!({
        "uid": "1", "kind": {"group": "autoscaling", "version": "v1", "kind": "Scale"}, "subResource": "scale",
        "operation": "UPDATE", "namespace": bench.name(), "name": "checked",
        "object": {"spec": {"replicas": 7}}, "oldObject": {"metadata": {"uid": "a guess"}},
    });
    let body = json!({"request": request}).to_string();
    let head = format!(
        "POST /validate-apps-v1-deployment HTTP/1.1\r\nHost: x\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    let (mut stream, mut answer) = (connect(&bench, &operator).await?, String::new());
    stream.write_all((head + &body).as_bytes()).await?;
    stream.read_to_string(&mut answer).await?;
    assert!(answer.contains("has gone") && !answer.contains("it was"), "{answer}");
    Ok(())
}

#[tokio::test]
async fn a_validator_of_pods_sees_debug_containers_and_resizes() -> Result<()> {
    let bench = Bench::new().await?;
    let container = |cpu| json!({"name": "c", "image": "i", "resources": {"requests": {"cpu": cpu}}});
    let pod = json!({"metadata": {"name": "p"}, "spec": {"containers": [container("1m")]}});
    bench.apply::<Pod>(&from(pod)).await?;
    let operator = (bench.operator())
        .validator(without::<Pod>("debugger", "/metadata/name", only_in(&bench)))
        .validator(without::<Pod>("777m", "/metadata/name", only_in(&bench)));
    let _operator = bench.launch(operator).start().await?;

    let pods = Api::<Pod>::namespaced(bench.cluster.client(), bench.name());
    let params = kube::api::PatchParams::default().dry_run();
    let debugger = json!({"ephemeralContainers": [{"name": "e", "image": "debugger"}]});
    let larger = json!({"containers": [container("777m")]});
    let resize = has_resize(&bench).await?.then_some(("resize", larger));
    for (subresource, spec) in [("ephemeralcontainers", debugger)].into_iter().chain(resize) {
        let patch = Patch::Strategic(json!({"spec": spec}));
        let request = async || pods.patch_subresource(subresource, "p", &params, &patch).await;
        assert_refused(request, &["refused, and it was"]).await?;
    }
    Ok(())
}

#[test]
fn a_hook_that_could_not_read_its_subresource_fails_the_setup() {
    let mistake = |operator: Operator| kubewright::internal::describe(&operator).unwrap_err().to_string();
    let (operator, options) = (|| Operator::new("op", DOMAIN), HookOptions::default);
    let text = mistake(operator().validator(echo::<Deployment>(options().subresources(["scale"]))));
    assert!(text.contains(r#"subresource_of::<Deployment>("scale")"#), "{text}");
    let selected = options().subresource_of::<Deployment>("scale").object_selector("a=b");
    assert!(mistake(operator().validator(echo::<Scale>(selected))).contains("object_selector"));
    assert!(mistake(operator().validator(echo::<ConnectOptions>(options()))).contains("name its subresource"));
}

#[tokio::test]
async fn without_memory_a_large_request_is_told_to_try_again_even_if_the_hook_fails_open() -> Result<()> {
    let bench = Bench::new().await?;
    let options = only_in(&bench).fail_open().timeout(Duration::from_secs(2));
    let admit_all = Rule(options, |_, _| Box::pin(async { Ok(()) }));
    let operator = bench.launch(bench.operator().validator(admit_all)).start().await?;
    let mut hog = connect(&bench, &operator).await?;
    let head = format!(
        "POST /validate--v1-configmap HTTP/1.1\r\nHost: x\r\nContent-Length: {}\r\n\r\n",
        32 << 20
    );
    hog.write_all(head.as_bytes()).await?;
    hog.flush().await?;

    // Unlike the usual client, this one does not retry.
    let maps = Api::<ConfigMap>::namespaced(client_from(bench.cluster.kubeconfig()).await?, bench.name());
    let params = kube::api::PostParams {
        dry_run: true,
        field_manager: None,
    };
    let large = from(json!({"metadata": {"name": "large"}, "data": {"a": "x".repeat(900_000)}}));
    let create_large = async || maps.create(&params, &large).await.map(drop);
    assert_refused(create_large, &["busy", "try again", "TooManyRequests"]).await?;
    maps.create(&params, &config_map("small", 0)).await?;
    drop(hog);
    eventually(async || Ok(create_large().await?)).await
}
