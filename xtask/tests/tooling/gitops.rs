//! Argo CD's health check, run by the version of Lua that Argo CD has.

use std::process::Command;

use anyhow::Result;
use serde_json::Value;
use xtask::checkout::repository;

use crate::output;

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
