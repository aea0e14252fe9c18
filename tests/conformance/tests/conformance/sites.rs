//! Children in other clusters. The shared control plane plays the other cluster too, under another account. The
//! example `fleet` has the tests that need several.

use std::time::Duration;

use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret, ServiceAccount};
use kube::{Api, ResourceExt};
use kubewright::kit::SecretName;
use kubewright::{Operator, Outcome, Owned, Pass, Setup, Site};
use kubewright_test::{Result, Running};
use serde_json::{Value, json};

use crate::bench::*;
use crate::signs::wait_for_metric;

const RECORD: &str = "test.example.com/note.places.widget";

/// The handle at home is there to show that it leaves the site's children alone.
type Handles = (Usual, Site, Owned<ConfigMap>);

async fn clean_up(script: &Script<Handles>, widget: &Widget, pass: &Pass<Widget>) -> kubewright::Result<Outcome> {
    script
        .handles
        .1
        .connect(pass, &SecretName::new(&widget.spec.mode))
        .await?;
    Ok(Outcome::done())
}

/// `spec.mode` names the Secret, if there is one.
fn operator(bench: &Bench) -> Operator {
    let declare = |setup: &mut Setup<Script<Handles>>| {
        let site = setup.remote_cluster("member");
        let maps = setup.at(&site, Setup::owns);
        setup.finalizer("remote", clean_up).allow_plan();
        (usual(setup), site, maps)
    };
    bench.scripted(declare, |(_, site, maps), widget, pass| {
        Box::pin(async move {
            if !widget.spec.mode.is_empty() {
                site.connect(pass, &SecretName::new(&widget.spec.mode)).await?;
            }
            for name in &widget.spec.children {
                maps.apply(pass, config_map(name, widget.spec.n)).await?;
            }
            Ok(Outcome::done())
        })
    })
}

async fn kubeconfig(bench: &Bench) -> Result<Value> {
    Ok(bench
        .cluster
        .remote_kubeconfig(&operator(bench), "member")
        .await?
        .parse()?)
}

async fn store(bench: &Bench, name: &str, kubeconfig: &Value) -> Result<()> {
    let secret = json!({"metadata": {"name": name}, "stringData": {"value": kubeconfig.to_string()}});
    bench.apply::<Secret>(&from(secret)).await.map(drop)
}

fn spec(secret: &str, child: &str, n: u32) -> Value {
    json!({"mode": secret, "children": [child], "n": n})
}

/// Starts the operator, with the Widget `a` and its child `c` by the Secret `k`.
async fn start(bench: &Bench) -> Result<Running> {
    store(bench, "k", &kubeconfig(bench).await?).await?;
    let running = bench.launch(operator(bench)).start().await?;
    bench.reach("a", spec("k", "c", 1), "True").await?;
    Ok(running)
}

#[tokio::test]
async fn a_kubeconfig_is_refused_by_name_and_nothing_is_pruned() -> Result<()> {
    let bench = Bench::new().await?;
    let good = kubeconfig(&bench).await?;
    let server = good["clusters"][0]["cluster"]["server"].as_str().unwrap();
    let launch = bench.launch(operator(&bench));
    let _operator = launch.flag(format!("--remote-server={server}")).start().await?;
    bench.reach("a", spec("k", "c", 1), "NoKubeconfig").await?;
    store(&bench, "k", &good).await?;
    bench.wait_ready::<Widget>("a").await?;
    for (section, change, words) in [
        ("/users/0/user", json!({"exec": {"command": "true"}}), "`exec`"),
        ("/users/0/user", json!({"tokenFile": "token"}), "`tokenFile`"),
        (
            "/clusters/0/cluster",
            json!({"server": "https://127.0.0.1:1"}),
            "--remote-server",
        ),
        (
            "/users/0/user",
            json!({"token": "wrong"}),
            "does not accept the credentials",
        ),
    ] {
        let mut bad = good.clone();
        json_patch::merge(bad.pointer_mut(section).unwrap(), &change);
        store(&bench, "k", &bad).await?;
        bench
            .wait_for("a", |it: &Widget| message(it, "Ready").contains(words))
            .await?;
    }
    store(&bench, "k", &good).await?;
    bench.reach("a", spec("default/k", "d", 1), "Misconfigured").await?;
    bench.reach("a", spec("", "d", 1), "Misconfigured").await?;
    assert!(bench.has_map("c").await?);
    bench.reach("a", json!({}), "True").await?;
    bench.wait_gone::<ConfigMap>("c").await
}

#[tokio::test]
async fn credentials_of_one_user_share_caches_and_those_of_another_do_not() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = start(&bench).await?;
    let reads = async || {
        operator
            .metric("rest_client_requests_total", &["site/member", "GET"])
            .await
    };
    assert_eq!(reads().await?, 2.0, "a list and a watch");
    store(&bench, "k", &kubeconfig(&bench).await?).await?;
    store(&bench, "second", &kubeconfig(&bench).await?).await?;
    bench.reach("b", spec("second", "d", 1), "True").await?;
    bench.reach("a", spec("k", "c", 2), "True").await?;
    wait_for_metric(&operator, "kubewright_site_connections", &[], |all| all == 2.0).await?;
    assert_eq!(reads().await?, 2.0);

    // This account may find out which cluster it is in, and nothing more.
    let name = bench.name();
    let weak = format!(
        "{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: weak}}}}\n---\n\
         {{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {{name: {name}-weak}},
           roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {name}-remote-member-cluster}},
           subjects: [{{kind: ServiceAccount, name: weak, namespace: {name}}}]}}"
    );
    bench.apply_yaml(&weak).await?;
    let accounts = Api::<ServiceAccount>::namespaced(bench.cluster.client(), name);
    let issued = accounts
        .create_token_request("weak", &Default::default(), &TokenRequest::default())
        .await?;
    let mut weak = kubeconfig(&bench).await?;
    weak["users"][0]["user"]["token"] = issued.status.unwrap().token.into();
    store(&bench, "weak", &weak).await?;
    let said = message(&bench.reach("b", spec("weak", "d", 1), "Forbidden").await?, "Ready");
    assert!(said.contains(":weak\" cannot list"), "{said}");
    bench.reach("a", spec("k", "c", 3), "True").await.map(drop)
}

#[tokio::test]
async fn plan_and_explain_say_where_a_child_is() -> Result<()> {
    let bench = Bench::new().await?;
    let mut running = start(&bench).await?;
    let url = format!(
        "{}/debug/explain?kind=Widget&namespace={}&name=a",
        running.metrics_url(),
        bench.name()
    );
    let explained = get(url).await?;
    assert!(explained.contains("/c in the cluster `member`"), "{explained}");
    running.stop().await?;
    bench.set("a", spec("k", "d", 1)).await?;
    let namespace = format!("--namespace={}", bench.name());
    let plan = kubewright::internal::plan(
        operator(&bench),
        &[&namespace, "--remote-server=*"],
        bench.cluster.client(),
    )
    .await;
    let plan = plan.unwrap().replace(bench.name(), "NS");
    for line in [
        "+ ConfigMap NS/d in the cluster `member`",
        "- ConfigMap NS/c in the cluster `member`",
    ] {
        assert!(plan.contains(line), "{plan}");
    }
    assert!(bench.has_map("c").await? && !bench.has_map("d").await?);
    Ok(())
}

#[tokio::test]
async fn a_restored_target_takes_its_children_back_and_another_hubs_does_not() -> Result<()> {
    let bench = Bench::new().await?;
    let mut running = start(&bench).await?;
    let child = bench.get::<ConfigMap>("c").await?.unwrap();
    assert!(child.owner_references().is_empty());
    let record: Value = bench.get::<Widget>("a").await?.unwrap().annotations()[RECORD].parse()?;
    // Later releases know the child by this text, so it can never change.
    let hub = Api::<Namespace>::all(bench.cluster.client()).get("kube-system").await?;
    let stamp: Value = child.annotations()["test.example.com/owner"].parse()?;
    assert_eq!(stamp["origin"], format!("{}/member", hub.uid().unwrap()));
    let mut foreign = record.clone();
    foreign["home"] = "another-hub".into();
    for (record, reason) in [(foreign, "NotOwned"), (record, "True")] {
        running.stop().await?;
        bench
            .patch::<Widget>("a", json!({"metadata": {"finalizers": null}}))
            .await?;
        bench.delete::<Widget>("a").await?;
        let metadata = json!({"name": "a", "annotations": {RECORD: record.to_string()}});
        bench
            .apply::<Widget>(&from(json!({"metadata": metadata, "spec": spec("k", "c", 2)})))
            .await?;
        running = bench.launch(operator(&bench)).start().await?;
        bench.wait_condition::<Widget>("a", "Ready", reason).await?;
    }
    assert_eq!(bench.get::<ConfigMap>("c").await?.unwrap().uid(), child.uid());
    Ok(())
}

#[tokio::test]
async fn a_deletion_uses_the_last_credentials_and_otherwise_waits_until_a_person_gives_up() -> Result<()> {
    let bench = Bench::new().await?;
    let mut running = start(&bench).await?;
    bench.reach("b", spec("k", "d", 1), "True").await?;
    bench.delete::<Secret>("k").await?;
    bench.wait_condition::<Widget>("a", "Ready", "NoKubeconfig").await?;
    bench.delete::<Widget>("a").await?;
    bench.wait_gone::<Widget>("a").await?;
    assert!(!bench.has_map("c").await?, "the connection was still there");

    running.stop().await?;
    bench.delete::<Widget>("b").await?;
    let running = bench.launch(operator(&bench)).start().await?;
    bench.wait_condition::<Widget>("b", "Ready", "NoKubeconfig").await?;
    bench.clock().advance(Duration::from_secs(3600));
    let touch = |annotations| json!({"metadata": {"annotations": annotations}});
    bench.patch::<Widget>("b", touch(json!({"an-hour": "later"}))).await?;
    bench.wait_until_idle(&running).await?;
    let waiting = bench.get::<Widget>("b").await?.expect("it is waited for");
    assert!(message(&waiting, "Ready").contains("test.example.com/abandon-sites=member"));

    bench
        .patch::<Widget>("b", touch(json!({"test.example.com/abandon-sites": "member"})))
        .await?;
    bench.wait_gone::<Widget>("b").await?;
    bench.wait_event("b", "abandoning the cleanup").await?;
    bench.wait_event("b", "children may be left").await?;
    assert!(bench.has_map("d").await?);
    Ok(())
}

#[tokio::test]
async fn a_site_that_is_out_of_reach_does_not_hold_a_namespace_for_ever() -> Result<()> {
    let bench = Bench::new().await?;
    start(&bench).await?.stop().await?;
    let namespaces = Api::<Namespace>::all(bench.cluster.client());
    namespaces.delete(bench.name(), &Default::default()).await?;
    bench.wait_gone::<Secret>("k").await?;
    bench
        .wait_for("a", |it: &Widget| it.metadata.deletion_timestamp.is_some())
        .await?;
    bench.clock().advance(Duration::from_secs(601));
    let _running = bench.launch(operator(&bench)).start().await?;
    bench.wait_gone::<Widget>("a").await
}

#[tokio::test]
async fn the_last_credentials_outlast_a_loss_of_the_lead() -> Result<()> {
    let bench = Bench::new().await?;
    store(&bench, "k", &kubeconfig(&bench).await?).await?;
    let running = elect(bench.launch(operator(&bench))).start().await?;
    bench.reach("a", spec("k", "c", 1), "True").await?;
    let leads =
        async |leads: f64| wait_for_metric(&running, "leader_election_master_status", &[], |it| it == leads).await;
    bench.faults.stall("leases");
    leads(0.0).await?;
    wait_for_metric(&running, "kubewright_site_connections", &[], |open| open == 0.0).await?;
    bench.delete::<Secret>("k").await?;
    bench.delete::<Widget>("a").await?;
    bench.faults.resume("leases");
    bench.wait_gone::<Widget>("a").await?;
    assert!(!bench.has_map("c").await?);
    Ok(())
}

#[tokio::test]
async fn no_server_is_dialled_until_the_administrator_lists_it() -> Result<()> {
    let bench = Bench::new().await?;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let mut config = kubeconfig(&bench).await?;
    config["clusters"][0]["cluster"]["server"] = format!("https://{}", listener.local_addr()?).into();
    store(&bench, "k", &config).await?;
    let mut unlisted = bench.launch(operator(&bench)).start().await?;
    tokio::select! {
        _ = listener.accept() => panic!("it was dialled"),
        refused = bench.reach("a", spec("k", "c", 1), "KubeconfigRefused") => {
            assert!(message(&refused?, "Ready").contains("--remote-server"));
        }
    }
    unlisted.stop().await?;
    let _any = bench.launch(operator(&bench)).flag("--remote-server=*").start().await?;
    tokio::time::timeout(std::time::Duration::from_secs(60), listener.accept()).await??;
    Ok(())
}
