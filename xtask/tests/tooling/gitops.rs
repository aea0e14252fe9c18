//! Argo CD's health check in the version of Lua that it has, and Flux's library for readiness, which Helm has too.

use std::process::Command;

use anyhow::Result;
use kubewright_test::Cluster;
use serde_json::{Value, json};
use xtask::checkout::{repository, target_directory};

use crate::chart::{chart, helm};
use crate::manifests::objects;
use crate::{get, output};

#[test]
#[ignore = "needs Debian's lua5.1; .ci/run fetches it and runs this"]
fn the_health_check_follows_the_conditions() -> Result<()> {
    let patch: Value = serde_saphyr::from_str(&std::fs::read_to_string(
        repository().join("deploy/argocd/health.yaml"),
    )?)?;
    let check = patch["data"]["resource.customizations.health.demo.example.com_WebApp"]
        .as_str()
        .unwrap();
    let condition = |name: &str, status: &str, generation: u8| {
        format!("{{type = '{name}', status = '{status}', observedGeneration = {generation}}}")
    };
    let not_ready = condition("Ready", "False", 2);
    for (conditions, health) in [
        (String::new(), "Progressing"),
        (condition("Ready", "True", 2), "Healthy"),
        (condition("Ready", "True", 1), "Progressing"),
        (format!("{not_ready}, {}", condition("Stalled", "True", 2)), "Degraded"),
        (format!("{not_ready}, {}", condition("Paused", "True", 2)), "Suspended"),
        (not_ready, "Progressing"),
    ] {
        let object = format!("obj = {{metadata = {{generation = 2}}, status = {{conditions = {{{conditions}}}}}}}");
        let program = format!("{object}; io.write((function() {check} end)().status)");
        assert_eq!(
            output(Command::new("lua5.1").args(["-e", &program]))?,
            health,
            "{conditions}"
        );
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn kstatus_waits_for_a_target_until_it_is_ready() -> Result<()> {
    let cluster = Cluster::start().await?;
    let _operator = cluster
        .launch_program(target_directory().join("debug/webapp-operator"))
        .start()
        .await?;
    let apps = tempfile::tempdir()?;
    std::fs::create_dir(apps.path().join("templates"))?;
    std::fs::write(
        apps.path().join("Chart.yaml"),
        "{apiVersion: v2, name: apps, version: 1.0.0}",
    )?;
    let deliver = async |image: &str, timeout: &str| {
        let app = json!({"apiVersion": "demo.example.com/v1", "kind": "WebApp", "metadata": {"name": "a"}, "spec": {"image": image}});
        std::fs::write(apps.path().join("templates/app.yaml"), app.to_string())?;
        let line = format!("upgrade --install it --wait=watcher --timeout={timeout}");
        output(&mut helm(cluster.kubeconfig(), &line, apps.path()).await?)
    };
    // No pod can start yet.
    let said = deliver("web:1", "5s").await.unwrap_err().to_string();
    assert!(said.contains("WebApp") && said.contains("InProgress"), "{said}");
    cluster.simulate_pods().await?;
    for (image, generation) in [("web:2", 2), ("web:3", 3)] {
        deliver(image, "60s").await?;
        let app = get(&cluster, "webapp/a").await?;
        let conditions = app["status"]["conditions"].as_array().unwrap();
        let ready = conditions.iter().find(|it| it["type"] == "Ready").unwrap();
        assert_eq!(
            (&ready["status"], &ready["observedGeneration"]),
            (&json!("True"), &json!(generation))
        );
    }
    Ok(())
}

#[tokio::test]
async fn the_chart_has_no_hook_that_argo_cd_waits_on_for_ever_and_nothing_that_flux_substitutes() -> Result<()> {
    let line = "template it --set=monitoring=true,certManager=true,uninstall.releaseFinalizers=true";
    let all = objects(&mut helm("/dev/null".as_ref(), line, &chart()).await?)?;
    let hooks = all
        .iter()
        .filter(|it| it["metadata"]["annotations"]["helm.sh/hook"].is_string());
    assert_eq!(Vec::from_iter(hooks.map(|it| &it["kind"])), ["Job"]);
    assert!(!json!(all).to_string().contains("${"));
    Ok(())
}
