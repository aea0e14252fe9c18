use anyhow::Result;
use kubewright_test::Cluster;
use xtask::checkout::repository;

use crate::{our_xtask, output};

#[tokio::test]
async fn doctor_reports_what_works_and_how_to_fix_the_rest() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let cluster = Cluster::start().await?;
    let doctor = |kubeconfig: &std::path::Path| {
        let mut command = our_xtask();
        command.current_dir(repository());
        command.env(
            "DOCKER_HOST",
            format!("unix://{}/absent.sock", scratch.path().display()),
        );
        command.args(["doctor", "--kubeconfig"]).arg(kubeconfig);
        command
    };
    let report = output(&mut doctor(cluster.kubeconfig()))?;
    assert!(
        report.contains("you can create CRDs there") && report.contains("warning  Docker: start a Docker"),
        "{report}"
    );
    assert!(!report.contains('\x1b'));

    std::fs::write(scratch.path().join("etcd"), "damaged")?;
    let mut broken = doctor(&scratch.path().join("absent"));
    let report = output(
        broken
            .env_remove("KUBEWRIGHT_ETCD")
            .env("KUBEBUILDER_ASSETS", scratch.path()),
    )
    .unwrap_err()
    .to_string();
    assert!(
        report.contains("PROBLEM  etcd: delete ") && report.contains("choose it with --context"),
        "{report}"
    );
    Ok(())
}
