//! Rights follow use: what the API server allows an operator that has one handle, and a scraper.

use anyhow::ensure;
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use kube::Api;
use kubewright::kit::{Evictions, PodExec, PodLabels, Pods, Secrets};
use kubewright::{Outcome, Setup};
use kubewright_test::{Result, eventually};
use serde_json::{Value, json};

use crate::bench::{Bench, Script, from};

const RIGHTS: [&str; 10] = [
    "list pods",
    "create pods",
    "patch pods",
    "create pods/exec",
    "get pods/exec",
    "create pods/eviction",
    "get secrets",
    "create secrets",
    "patch secrets",
    "list persistentvolumeclaims",
];

async fn is_allowed(bench: &Bench, spec: Value) -> Result<bool> {
    let (api, review) = (Api::all(bench.cluster.client()), from(json!({"spec": spec})));
    let answer: SubjectAccessReview = api.create(&Default::default(), &review).await?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}

async fn assert_grants<H: Send + Sync + 'static>(
    declare: impl FnOnce(&mut Setup<Script<H>>) -> H,
    expected: &[&str],
) -> Result<()> {
    let bench = Bench::new().await?;
    let idle = bench.scripted(declare, |_, _, _| Box::pin(async { Ok(Outcome::done()) }));
    let _operator = bench.launch(idle).start().await?;
    let user = format!("system:serviceaccount:{0}-system:{0}", bench.name());
    eventually(async || {
        let mut granted = Vec::new();
        for right in RIGHTS {
            let words: Vec<_> = right.split([' ', '/']).collect();
            let asked =
                json!({"namespace": bench.name(), "verb": words[0], "resource": words[1], "subresource": words.get(2)});
            if is_allowed(&bench, json!({"user": user, "resourceAttributes": asked})).await? {
                granted.push(right);
            }
        }
        Ok(ensure!(granted == expected, "{granted:?}"))
    })
    .await
}

#[tokio::test]
async fn a_handle_for_pods_grants_only_what_it_can_do() -> Result<()> {
    assert_grants(|setup| Pods::new(setup, "web"), &["list pods"]).await?;
    assert_grants(|setup| PodLabels::new(setup, "web"), &["list pods", "patch pods"]).await?;
    assert_grants(PodExec::new, &["create pods/exec", "get pods/exec"]).await?;
    assert_grants(Evictions::new, &["list pods", "create pods", "create pods/eviction"]).await
}

#[tokio::test]
async fn reading_secrets_gives_no_right_to_write_them() -> Result<()> {
    assert_grants(Secrets::new, &["get secrets"]).await
}

#[tokio::test]
async fn scraping_and_explaining_are_separate_roles() -> Result<()> {
    let bench = Bench::new().await?;
    let _operator = bench.launch(bench.operator()).start().await?;
    for (role, opens, not) in [
        ("metrics-reader", "/metrics", "/debug/explain"),
        ("explain-reader", "/debug/explain", "/metrics"),
    ] {
        let name = format!("{}-{role}", bench.name());
        let binding = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": name},
            "roleRef": {"kind": "ClusterRole", "name": name}, "subjects": [{"kind": "User", "name": name}],
        });
        bench.apply_yaml(&binding.to_string()).await?;
        let get = |path| json!({"user": name, "nonResourceAttributes": {"verb": "get", "path": path}});
        eventually(async || Ok(ensure!(is_allowed(&bench, get(opens)).await?, "{role} lacks {opens}"))).await?;
        assert!(!is_allowed(&bench, get(not)).await?, "{role} opens {not}");
    }
    Ok(())
}
