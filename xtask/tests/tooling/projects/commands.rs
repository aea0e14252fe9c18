//! The xtask's commands, in a generated project.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use kubewright_test::{Cluster, eventually};
use kubewright_tools::{Supervised, Tool};
use xtask::checkout::{cargo, target_directory};

use super::project::{Project, generate_from, published_snapshot, refuses, run};
use crate::{edit, git, kubectl, output, printed_kubeconfig, xtask};

#[tokio::test]
#[ignore = "it builds a project; `.ci/run --all` runs this"]
async fn a_project_from_a_git_url_is_small_and_passes_its_own_checks() -> Result<()> {
    let (_source, url) = published_snapshot()?;
    let project = &Project::made_by(|parent| generate_from(&["--git", &url], parent, "my-operator", &[])).await?;
    git(project, "add --all")?;
    let lines = |patterns: &str| {
        let files = git(project, &format!("ls-files -- {patterns} :!vendor"))?;
        anyhow::Ok(
            files
                .lines()
                .map(|file| fs::read_to_string(project.join(file)).unwrap().lines().count())
                .sum::<usize>(),
        )
    };
    println!(
        "The author owns {} lines of Rust and {} of YAML",
        lines("*.rs")?,
        lines("*.yaml *.yml")?
    );
    assert!((100..=400).contains(&lines("*.rs")?) && (50..=200).contains(&lines("*.yaml *.yml")?));
    output(cargo(project).args(["tree", "--locked", "--workspace", "--depth=0"]))?;
    crate::linters::zizmor(project).await?;

    let sweep = "no_crash_or_lost_request_changes_the_result ... ok";
    let report = run(project, "test")?;
    assert!(
        report.contains("4 passed") && report.contains(sweep) && report.contains("==> Permissions"),
        "{report}"
    );
    let report = run(project, "test --quick")?;
    assert!(
        report.contains("2 passed") && !report.contains(sweep) && report.contains("==> Clippy"),
        "{report}"
    );
    let report = run(project, "explore --minutes 1 --seed 100")?;
    assert!(report.contains("histories passed, from seed 100."), "{report}");
    refuses(
        project,
        "explore no_such_test",
        "no test has `no_such_test` in its name",
    )?;
    edit(&project.join("Cargo.toml"), "quick.skip", "quick.skips")?;
    refuses(project, "test --quick", "correct `workspace.metadata.kubewright.quick`")
}

/// The xtask adds this advice when it finds certain words in the compiler's message.
#[tokio::test]
#[ignore = "it builds a project; `.ci/run --all` runs this"]
async fn a_byte_string_in_a_spec_fails_the_build_with_its_fix() -> Result<()> {
    let project = &Project::generate("my-operator", &[]).await?;
    let field = "pub struct AppSpec {\n    pub key: k8s_openapi::ByteString,";
    edit(&project.join("crates/api/src/v1/app.rs"), "pub struct AppSpec {", field)?;
    refuses(
        project,
        "manifests",
        r#"mark the ByteString field `#[schemars(with = "String")]`"#,
    )
}

#[tokio::test]
#[ignore = "it builds a project; `.ci/run --all` runs this"]
async fn drift_fails_the_check() -> Result<()> {
    let project = &Project::new().await?;
    edit(
        &project.join("crates/api/src/v1/app.rs"),
        "How many pods to run.",
        "Pods: {{ .n }} #1, \"on\".",
    )?;
    let report = output(xtask(project).args(["manifests", "--check"]))
        .unwrap_err()
        .to_string();
    assert!(
        report.contains("-                description: How many pods to run.")
            && report.contains("run `cargo xtask manifests`"),
        "{report}"
    );
    output(xtask(project).arg("manifests"))?;
    output(xtask(project).args(["manifests", "--check"]))?;

    let sample = project.join("deploy/samples/app.yaml");
    edit(&sample, "replicas:", "replica:")?;
    refuses(project, "manifests", "deploy/samples/app.yaml")
}

#[tokio::test]
#[ignore = "it builds a project; `.ci/run --all` runs this"]
async fn e2e_says_that_it_needs_docker() -> Result<()> {
    let project = &Project::generate("my-operator", &[]).await?;
    let absent = format!("unix://{}", project.join("no-docker.sock").display());
    let message = output(xtask(project).arg("e2e").env("DOCKER_HOST", absent))
        .unwrap_err()
        .to_string();
    assert!(message.contains("needs a running Docker engine"), "{message}");
    Ok(())
}

#[tokio::test]
#[ignore = "it builds a project; `.ci/run --all` runs this"]
async fn undeploy_strands_no_finalizer() -> Result<()> {
    let project = &Project::new().await?;
    let reconciler = project.join("crates/controller/src/app.rs");
    edit(
        &reconciler,
        "    deployments: Owned",
        "    #[owned(other_namespaces)]\n    deployments: Owned",
    )?;
    output(xtask(project).arg("manifests"))?;
    let cluster = Cluster::start().await?;
    cluster.simulate_pods().await?;
    let on_cluster = async |line: &str| {
        let mut command = xtask(project);
        command
            .args(line.split(' '))
            .arg("--kubeconfig")
            .arg(cluster.kubeconfig())
            .env("KUBECACHEDIR", project.join("target/kube"));
        tokio::task::spawn_blocking(move || output(&mut command)).await?
    };
    let versions = async |stored: &str| {
        let patch = format!(r#"--patch={{"status":{{"storedVersions":[{stored}]}}}}"#);
        let crd = [
            "patch",
            "crd",
            "apps.my-operator.example.com",
            "--type=merge",
            "--subresource=status",
            &patch,
        ];
        output(kubectl(&cluster).await?.args(crd))
    };
    let older = fs::read_to_string(project.join("crds/apps.my-operator.example.com.yaml"))?;
    let mut older: serde_json::Value = serde_saphyr::from_str(&older)?;
    let mut version = older["spec"]["versions"][0].clone();
    version["name"] = "v1alpha1".into();
    version["storage"] = false.into();
    older["spec"]["versions"].as_array_mut().unwrap().push(version);
    cluster.install_crds([serde_json::from_value(older)?]).await?;
    versions(r#""v1alpha1","v1""#).await?;
    let refusal = on_cluster("deploy").await.unwrap_err().to_string();
    assert!(refusal.contains("v1alpha1") && refusal.contains("migrate"), "{refusal}");
    versions(r#""v1""#).await?;
    let line = "apps.my-operator.example.com v1alpha1: the version was removed";
    assert!(on_cluster("deploy").await.unwrap_err().to_string().contains(line));
    fs::write(project.join("deploy/accepted-breaks.txt"), line)?;
    assert!(
        on_cluster("deploy")
            .await?
            .contains("in the context kubewright-local (https://127.0.0.1:")
    );
    // The deployed pod is simulated, so this one does its work, and takes over its webhook.
    output(kubectl(&cluster).await?.args([
        "delete",
        "validatingwebhookconfiguration,mutatingwebhookconfiguration",
        "my-operator",
    ]))?;
    let _operator = cluster
        .launch_program(target_directory().join("debug/my-operator"))
        .start()
        .await?;
    cluster
        .sandbox()
        .await?
        .apply_yaml(&fs::read_to_string(project.join("deploy/samples/app.yaml"))?)
        .await?;
    eventually(async || {
        Ok(ensure!(
            output(kubectl(&cluster).await?.args(["get", "apps", "-A"]))?.contains("True")
        ))
    })
    .await?;

    let refusal = on_cluster("undeploy").await.unwrap_err().to_string();
    assert!(
        refusal.contains("nothing was removed") && refusal.contains("/my-operator-app-children"),
        "{refusal}"
    );
    on_cluster("undeploy --delete-crds --context=kubewright-local").await?;
    assert_eq!(
        output(
            kubectl(&cluster)
                .await?
                .args(["get", "crds,deployments", "-A", "-o=name"])
        )?,
        ""
    );
    Ok(())
}

#[tokio::test]
#[ignore = "it builds a project; `.ci/run --all` runs this"]
async fn dev_restarts_the_operator_and_leaves_no_process() -> Result<()> {
    let project = &Project::new().await?;
    let log = project.join("dev.log");
    let cargo = cargo(project);
    let file = File::create(&log)?;
    let output_file = file.try_clone()?;
    let dev = Supervised::spawn(target_directory().join("debug/xtask"), |command| {
        for (name, value) in cargo.get_envs() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command.arg("dev").current_dir(project).stdout(output_file).stderr(file)
    })?;
    let wait_for_start = async |count| {
        let read = async || {
            Some(fs::read_to_string(&log)?)
                .filter(|log| log.matches("Waiting for the sources").count() == count)
                .context("not yet")
        };
        // A build can outlast one wait.
        if let Ok(log) = eventually(read).await {
            Ok(log)
        } else {
            eventually(read).await
        }
    };
    let first = wait_for_start(1).await?;
    let kubeconfig = printed_kubeconfig(&first)?;
    edit(
        &project.join("crates/controller/src/app_webhook.rs"),
        "name.len() > 63",
        "name.len() > 3",
    )?;
    wait_for_start(2).await?;
    let mut apply = Command::new(Tool::KUBECTL.path().await?);
    apply
        .env("KUBECONFIG", &kubeconfig)
        .env("KUBECACHEDIR", project.join("target/kube"))
        .current_dir(project)
        .args(["apply", "-f", "deploy/samples"]);
    eventually(async || {
        ensure!(output(&mut apply).is_err_and(|error| error.to_string().contains("metadata.name")));
        Ok(())
    })
    .await?;

    // The line from before the restart still leads `explain` to the operator.
    let export = first
        .lines()
        .find(|line| line.starts_with("export "))
        .context("no export line")?;
    let sample = "sed s/app-sample/a/ deploy/samples/app.yaml | kubectl apply --filename=- --cache-dir=target/kube";
    let mut terminal = Command::new("sh");
    terminal
        .current_dir(project)
        .arg("-c")
        .arg(format!("{export} && {sample} && \"$0\" explain App default/a"));
    terminal.arg(target_directory().join("debug/my-operator"));
    eventually(async || {
        let shown = output(&mut terminal)?;
        Ok(ensure!(
            shown.contains("  └─ Deployment default/a: ready\n     ├─ Pod a-"),
            "{shown}"
        ))
    })
    .await?;

    // Each process has the cluster's directory as its own, or its kubeconfig in its environment.
    let directory = Path::new(&kubeconfig).parent().unwrap();
    let survivors = || {
        let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
        let traces = processes.map(|p| {
            format!(
                "{:?}{}",
                fs::read_link(p.path().join("cwd")),
                fs::read_to_string(p.path().join("environ")).unwrap_or_default()
            )
        });
        traces
            .filter(|trace| trace.contains(directory.to_str().unwrap()))
            .count()
    };
    assert!(!cfg!(target_os = "linux") || survivors() >= 4);
    // This is SIGKILL, so nothing in the xtask gets to clean up.
    drop(dev);
    eventually(async || Ok(ensure!(survivors() == 0 && !directory.exists()))).await
}

#[tokio::test]
#[ignore = "it builds a project twice; `.ci/run --all` runs this"]
async fn a_comparison_with_a_revision_finds_a_restart_and_a_stranded_target() -> Result<()> {
    let project = &Project::new().await?;
    assert!(run(project, "compare HEAD")?.contains("restarts, prunes and strands nothing"));
    let reconciler = project.join("crates/controller/src/app.rs");
    edit(&reconciler, "container(\"main\"", "container(\"app\"")?;
    refuses(project, "compare HEAD", "Would restart its pods:\n- Deployment")?;
    run(project, "compare HEAD --allow restarts")?;
    edit(
        &project.join("crates/operator/src/lib.rs"),
        ".controller(\"app\"",
        ".controller(\"apps\"",
    )?;
    refuses(project, "compare HEAD --allow restarts", "setup.renamed_from(\"app\");")
}
