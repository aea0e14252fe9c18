//! The cluster of `cargo xtask dev`. A generated project's tests have the operator that it restarts.

use std::fs::{self, File};
use std::process::Command;

use anyhow::Result;
use kubewright_test::eventually;
use kubewright_tools::{Supervised, Tool};
use xtask::checkout::repository;

use crate::{output, printed_kubeconfig};

const DATABASE: &str = "
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: db}]}}
  volumeClaimTemplates:
  - {metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
";

#[tokio::test]
async fn without_an_operator_it_binds_volumes_and_answers_exec() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let log = scratch.path().join("log");
    let stdout = File::create(&log)?;
    let stderr = stdout.try_clone()?;
    let _dev = Supervised::spawn(env!("CARGO_BIN_EXE_xtask"), |command| {
        command
            .args(["dev", "--no-operator"])
            .current_dir(repository())
            .stdout(stdout)
            .stderr(stderr)
    })?;
    let kubeconfig = eventually(async || printed_kubeconfig(&fs::read_to_string(&log)?)).await?;
    let program = Tool::KUBECTL.path().await?;
    let kubectl = |line: &str| {
        let mut command = Command::new(&program);
        command
            .env("KUBECONFIG", &kubeconfig)
            .env("KUBECACHEDIR", scratch.path());
        output(command.current_dir(scratch.path()).args(line.split(' ')))
    };
    assert_eq!(kubectl("get crds --output=name")?, "");

    fs::write(scratch.path().join("db.yaml"), DATABASE)?;
    kubectl("apply --filename db.yaml")?;
    eventually(async || kubectl("wait pvc/data-db-0 --for=jsonpath={.status.phase}=Bound")).await?;
    eventually(async || kubectl("exec db-0 -- psql hunter2")).await?;
    let printed = fs::read_to_string(&log)?;
    assert!(
        printed.contains("psql in the pod default/db-0") && !printed.contains("hunter2"),
        "{printed}"
    );
    Ok(())
}
