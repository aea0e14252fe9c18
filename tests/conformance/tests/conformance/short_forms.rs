//! `#[resource]`, `#[derive(Handles)]` and what goes with them, as the first page uses them.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::CustomResourceExt;
use kubewright::prelude::*;
use kubewright::{Direct, Fields, FieldsOptions, Grant, ManifestOptions, OwnedOptions, WatchOptions};
use kubewright_test::{Cluster, Harness};
use serde_json::{Value, json};

/// Runs a web site.
#[resource(group = "short.example.com", version = "v1", status = WebSiteStatus)]
#[resource(printcolumn(name = "Pods", type_ = "integer", json_path = ".status.readyPods"))]
#[rule("self.replicas <= self.scalingLimits.mostPods", message = "over the limit")]
#[object_rule("self.metadata.name != 'admin'", message = "that name is taken")]
pub(crate) struct WebSiteSpec {
    #[default("nginx:1")]
    image: String,
    #[default(1)]
    replicas: u16,
    #[immutable]
    zone: Option<String>,
    #[default(Limits { most_pods: 3 })]
    scaling_limits: Limits,
    content_source: Option<Source>,
}

#[part]
struct Limits {
    #[rule("self % 2 == 1", message = "it must be odd")]
    most_pods: u8,
}

#[part]
enum Source {
    ConfigMap { object_name: String },
    GitBranch(Branch),
}

#[part]
enum Branch {
    Main,
    NextRelease,
}

#[status]
pub(crate) struct WebSiteStatus {
    ready_pods: i32,
    #[default("unknown")]
    last_address: String,
}

/// It has no handle for the status.
#[derive(Handles)]
struct WebSites {
    deployments: Owned<Deployment>,
}

impl Reconciler for WebSites {
    type Target = WebSite;

    async fn reconcile(&self, site: &WebSite, pass: &Pass<WebSite>) -> Result<Outcome> {
        let web = Component::new(site, "web");
        let pod = web.pod([container("web", &site.spec.image)]);
        self.deployments
            .apply(pass, web.deployment(site.spec.replicas, pod))
            .await?;
        Ok(Outcome::done())
    }
}

/// A controller with these handles, which does nothing.
struct Idle<H>(#[allow(dead_code, reason = "declaring them is the point")] H);

impl<H: Send + Sync + 'static> Reconciler for Idle<H> {
    type Target = WebSite;

    async fn reconcile(&self, _: &WebSite, _: &Pass<WebSite>) -> Result<Outcome> {
        Ok(Outcome::waiting("Idle", "it does nothing"))
    }
}

fn operator() -> Operator {
    Operator::new("short", "short.example.com")
}

fn site(name: &str, spec: Value) -> String {
    json!({"apiVersion": "short.example.com/v1", "kind": "WebSite", "metadata": {"name": name}, "spec": spec})
        .to_string()
}

#[tokio::test]
async fn the_api_server_enforces_each_rule_and_default_and_the_target_becomes_ready() -> anyhow::Result<()> {
    let cluster = Cluster::start().await?;
    cluster.simulate_pods().await?;
    // The controller comes first here, and the kind first in the test below.
    let _operator = cluster
        .run(operator().controller("site", WebSites::new).crd::<WebSite>())
        .await?;
    let sandbox = cluster.sandbox().await?;
    sandbox
        .apply_yaml(&site(
            "a",
            json!({"zone": "z", "contentSource": {"gitBranch": "NextRelease"}}),
        ))
        .await?;
    let ready = sandbox.wait_ready::<WebSite>("a").await?;
    assert_eq!((&*ready.spec.image, ready.spec.replicas), ("nginx:1", 1));
    let status = ready.status.unwrap();
    assert!(status.standard.is_ready_at(Some(1)) && !status.standard.is_ready_at(Some(2)));
    assert_eq!(
        [status.last_address, WebSiteStatus::default().last_address],
        ["unknown"; 2]
    );
    sandbox
        .apply_yaml(&site("b", json!({"contentSource": {"configMap": {"objectName": "b"}}})))
        .await?;

    for (name, spec, words) in [
        ("c", json!({"replicas": 4}), "over the limit"),
        ("c", json!({"scalingLimits": {"mostPods": 2}}), "it must be odd"),
        ("admin", json!({}), "that name is taken"),
        ("a", json!({"zone": "other"}), "it is immutable"),
        ("a", json!({}), "cannot be removed"),
    ] {
        let refusal = format!("{:#}", sandbox.apply_yaml(&site(name, spec)).await.unwrap_err());
        assert!(refusal.contains(words), "{refusal}");
    }
    sandbox.assert_storable::<WebSite>().await
}

#[test]
fn kubes_own_method_gives_the_crd_that_is_shipped() -> anyhow::Result<()> {
    fn through_the_trait<K: CustomResourceExt>() -> Value {
        json!(K::crd())
    }
    let crd = through_the_trait::<WebSite>();
    assert_eq!(crd, json!(kubewright::crd::<WebSite>()?));
    let version = &crd["spec"]["versions"][0];
    let columns = version["additionalPrinterColumns"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(columns.iter().map(|it| &it["name"])),
        ["Ready", "Reason", "Pods", "Age"]
    );
    assert_eq!(version["schema"]["openAPIV3Schema"]["description"], "Runs a web site.");
    assert_eq!(crd["spec"]["scope"], "Namespaced");
    Ok(())
}

#[tokio::test]
async fn ready_is_kept_by_default_only_on_a_kind_of_ones_own_and_until_a_controller_asks_for_it() -> anyhow::Result<()>
{
    let reason_after_first = async |operator: Operator| {
        let harness = Harness::new(operator).await?;
        harness.given_yaml(&site("a", json!({})))?;
        harness
            .pass_of("first", &kubewright::Key::new(Some("default"), "a"))
            .await?;
        let status = harness.get::<WebSite>("a")?.unwrap().status.unwrap_or_default();
        anyhow::Ok(status.standard.condition("Ready").map(|it| it.reason.clone()))
    };
    let own = || operator().crd::<WebSite>().controller("first", |_| Idle(()));
    assert_eq!(reason_after_first(own()).await?.as_deref(), Some("Idle"));
    assert_eq!(
        reason_after_first(own().controller("second", |_| Idle(())))
            .await?
            .as_deref(),
        Some("Idle")
    );
    assert_eq!(
        reason_after_first(own().controller("second", |setup| Idle(setup.status()))).await?,
        None
    );
    assert_eq!(
        reason_after_first(operator().controller("first", |_| Idle(()))).await?,
        None
    );
    Ok(())
}

#[derive(Handles)]
#[setup(renamed_from = "old", finalizer("dns", Self::reconcile))]
#[allow(dead_code, reason = "declaring them is the point")]
struct Many {
    #[owned(retain, other_namespaces)]
    keys: Owned<Secret>,
    #[watched(labels = selector, all_namespaces)]
    settings: Watched<ConfigMap>,
    #[direct("get", "create/eviction")]
    pods: Direct<Pod>,
    #[fields(optional, force)]
    others: Fields<Deployment>,
    #[given]
    selector: &'static str,
}

impl Reconciler for Many {
    type Target = WebSite;

    async fn reconcile(&self, _: &WebSite, _: &Pass<WebSite>) -> Result<Outcome> {
        Ok(Outcome::done())
    }
}

#[test]
fn the_derive_declares_what_the_plain_calls_do() -> anyhow::Result<()> {
    let plain = |setup: &mut Setup<Many>| {
        setup.renamed_from("old").finalizer("dns", Many::reconcile);
        Many {
            keys: setup.owns_with(OwnedOptions::default().retain(true).other_namespaces()),
            settings: setup.watches_with(WatchOptions::default().labels("a=b").all_namespaces()),
            pods: setup.direct(["get", "create/eviction"]),
            others: setup.fields_with(WatchOptions::default().optional(), FieldsOptions::default().force()),
            selector: "a=b",
        }
    };
    let described = |operator: Operator| kubewright::internal::describe(&operator).map(|it| json!(it));
    let derived = |selector| described(operator().controller("many", |setup| Many::new(setup, selector)));
    assert_eq!(derived("a=b")?, described(operator().controller("many", plain))?);
    assert!(derived("a b c").is_err());
    Ok(())
}

#[test]
fn a_misspelled_verb_subresource_or_field_fails_the_manifests() {
    let files: &[(&str, &[u8])] = &[("a.yaml", b"{apiVersion: v1, kind: Service, metadata: {name: a}}")];
    let mistakes = operator().controller("site", |setup| {
        setup.grant(Grant::of::<Secret>(["lsit"]));
        Idle((
            setup.direct::<Pod>(["create/evicton"]),
            setup.owns_with(
                OwnedOptions::<Deployment>::default()
                    .hand_over("spec.pasued")
                    .first_value("spec.replica"),
            ),
            setup.manifests_with(
                files,
                ManifestOptions::default()
                    .hand_over("spec.clusterIp")
                    .hand_over("spec.clusterIP"),
            ),
        ))
    });
    let said = kubewright::internal::describe(&mistakes).unwrap_err().to_string();
    for words in [
        "write `list`",
        "write `eviction`",
        "write `paused`",
        "write `replicas`",
        "`spec.clusterIp`",
    ] {
        assert!(said.contains(words), "{said}");
    }
    assert_eq!(said.lines().count(), 5, "{said}");
}
