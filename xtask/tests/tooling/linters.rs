use std::process::Command;

use anyhow::Result;
use kubewright_tools::Tool;
use serde_json::Value;
use xtask::checkout::repository;

use crate::output;

#[tokio::test]
async fn the_scripts_pass_shellcheck() -> Result<()> {
    let scripts =
        std::fs::read_dir(repository().join("crates/kubewright-xtask/assets/kind"))?.map(|entry| entry.unwrap().path());
    output(
        Command::new(Tool::SHELLCHECK.path().await?)
            .current_dir(repository())
            .args([".ci/run", "tests/bench/setup"])
            .args(scripts),
    )
    .map(drop)
}

#[tokio::test]
async fn the_workflows_pass_actionlint() -> Result<()> {
    let workflows = std::fs::read_dir(repository().join(".github/workflows"))?.map(|entry| entry.unwrap().path());
    let mut actionlint = Command::new(Tool::ACTIONLINT.path().await?);
    output(
        actionlint
            .arg("-shellcheck")
            .arg(Tool::SHELLCHECK.path().await?)
            .args(workflows),
    )
    .map(drop)
}

/// conda-forge's prometheus package has no promtool.
#[test]
#[ignore = "needs Debian's promtool; .ci/run fetches it and runs this"]
fn the_alerts_and_the_dashboards_queries_pass_promtool() -> Result<()> {
    let text = std::fs::read_to_string(repository().join("deploy/components/monitoring/resources.yaml"))?;
    let objects: Vec<Value> = serde_saphyr::from_multiple(&text)?;
    let of_kind = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
    let mut rules = of_kind("PrometheusRule")["spec"].clone();
    let dashboard: Value =
        serde_json::from_str(of_kind("ConfigMap")["data"]["webapp-operator.json"].as_str().unwrap())?;
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let queries = panels.map(
        |panel| serde_json::json!({"record": format!("panel{}", panel["id"]), "expr": panel["targets"][0]["expr"]}),
    );
    rules["groups"][0]["rules"].as_array_mut().unwrap().extend(queries);
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, rules.to_string())?;
    let report = output(Command::new("promtool").args(["check", "rules"]).arg(file.path()))?;
    assert!(report.contains("SUCCESS: 23 rules found"), "{report}");
    Ok(())
}
