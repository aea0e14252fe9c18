//! Generated projects, outside this checkout.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use kubewright_test::{Cluster, eventually};
use kubewright_tools::{Supervised, Tool, cargo_generate};
use xtask::template::{cargo, generate, snapshot, target_directory};

use crate::{BUILD_DIRECTORY, commit, edit, git, grow, kubectl, output, tutorial, upgrade, xtask};

#[test]
fn the_templates_derived_files_are_current() -> Result<()> {
    xtask::template::sync(true)
}

/// One project serves for every step, since each new one compiles the framework again.
#[tokio::test]
async fn a_project_from_a_git_url_passes_its_own_checks_and_every_command_works() -> Result<()> {
    let (_turn, source, scratch) = (BUILD_DIRECTORY.lock().await, snapshot()?, tempfile::tempdir()?);
    git(source.path(), "init --quiet")?;
    commit(source.path())?;
    let url = format!("file://{}", source.path().display());
    output(cargo_generate()?.current_dir(scratch.path()).args(["--git", &url, "--name", "my-operator"]))?;
    let project = &scratch.path().join("my-operator");

    git(project, "add --all")?;
    let lines = |patterns: &str| {
        let files = git(project, &format!("ls-files -- {patterns} :!vendor"))?;
        anyhow::Ok(
            files.lines().map(|file| fs::read_to_string(project.join(file)).unwrap().lines().count()).sum::<usize>(),
        )
    };
    println!("The author owns {} lines of Rust and {} of YAML", lines("*.rs")?, lines("*.yaml *.yml")?);
    assert!((100..=400).contains(&lines("*.rs")?) && (50..=200).contains(&lines("*.yaml *.yml")?));
    output(cargo(project).args(["tree", "--locked", "--workspace", "--depth=0"]))?;
    let report = output(xtask(project).arg("test"))?;
    assert!(report.contains("3 passed") && report.contains("==> Permissions"), "{report}");

    commit(project)?;
    grow::check(project)?;
    upgrade::check(project, source.path())?;
    drift_fails_the_check(project)?;
    e2e_says_that_it_needs_docker(project)?;
    undeploy_strands_no_finalizer(project).await?;
    dev_restarts_the_operator_and_leaves_no_process(project).await?;
    awkward_names_compile_and_install(project).await?;
    tutorial::check(project)?;
    upgrade::the_framework_can_be_a_git_dependency(project, &url)
}

fn drift_fails_the_check(project: &Path) -> Result<()> {
    edit(&project.join("crates/api/src/v1/app.rs"), "How many pods to run.", "Pods: {{ .n }} #1, \"on\".")?;
    let report = output(xtask(project).args(["manifests", "--check"])).unwrap_err().to_string();
    assert!(
        report.contains("-                description: How many pods to run.")
            && report.contains("run `cargo xtask manifests`"),
        "{report}"
    );
    output(xtask(project).arg("manifests"))?;
    output(xtask(project).args(["manifests", "--check"]))?;

    let sample = project.join("deploy/samples/app.yaml");
    edit(&sample, "replicas:", "replica:")?;
    crate::refuses(project, "manifests", "deploy/samples/app.yaml")?;
    edit(&sample, "replica:", "replicas:")
}

fn e2e_says_that_it_needs_docker(project: &Path) -> Result<()> {
    let absent = format!("unix://{}", project.join("no-docker.sock").display());
    let message = output(xtask(project).arg("e2e").env("DOCKER_HOST", absent)).unwrap_err().to_string();
    assert!(message.contains("need a running Docker engine"), "{message}");
    Ok(())
}

async fn undeploy_strands_no_finalizer(project: &Path) -> Result<()> {
    let reconciler = project.join("crates/controller/src/app.rs");
    edit(&reconciler, "setup.owns()", "setup.owns_with(kubewright::OwnedOptions::default().other_namespaces())")?;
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
        let crd = ["patch", "crd", "apps.my-operator.example.com", "--type=merge", "--subresource=status", &patch];
        output(kubectl(&cluster).await?.args(crd))
    };
    let older = fs::read_to_string(project.join("crds/apps.my-operator.example.com.yaml"))?;
    let mut older: serde_json::Value = serde_saphyr::from_str(&older)?;
    let mut version = older["spec"]["versions"][0].clone();
    (version["name"], version["storage"]) = ("v1alpha1".into(), false.into());
    older["spec"]["versions"].as_array_mut().unwrap().push(version);
    cluster.install_crds([serde_json::from_value(older)?]).await?;
    versions(r#""v1alpha1","v1""#).await?;
    let refusal = on_cluster("deploy").await.unwrap_err().to_string();
    assert!(refusal.contains("v1alpha1") && refusal.contains("migrate"), "{refusal}");
    versions(r#""v1""#).await?;
    assert!(on_cluster("deploy").await?.contains("in the context kubewright-local (https://127.0.0.1:"));
    // The deployed pod is simulated, so this one does its work, and takes over its webhook.
    output(kubectl(&cluster).await?.args([
        "delete",
        "validatingwebhookconfiguration,mutatingwebhookconfiguration",
        "my-operator",
    ]))?;
    let _operator = cluster.launch_program(target_directory().join("debug/my-operator")).start().await?;
    cluster.sandbox().await?.apply_yaml(&fs::read_to_string(project.join("deploy/samples/app.yaml"))?).await?;
    eventually(async || Ok(ensure!(output(kubectl(&cluster).await?.args(["get", "apps", "-A"]))?.contains("True"))))
        .await?;

    let refusal = on_cluster("undeploy").await.unwrap_err().to_string();
    assert!(refusal.contains("nothing was removed") && refusal.contains("/my-operator-app-children"), "{refusal}");
    on_cluster("undeploy --delete-crds").await?;
    assert_eq!(output(kubectl(&cluster).await?.args(["get", "crds,deployments", "-A", "-o=name"]))?, "");
    Ok(())
}

async fn dev_restarts_the_operator_and_leaves_no_process(project: &Path) -> Result<()> {
    let (log, cargo) = (project.join("dev.log"), cargo(project));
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
        if let Ok(log) = eventually(read).await { Ok(log) } else { eventually(read).await }
    };
    let printed = wait_for_start(1).await?;
    let kubeconfig = printed
        .split("export KUBECONFIG='")
        .nth(1)
        .and_then(|rest| rest.split('\'').next())
        .context(printed.clone())?;
    edit(&project.join("crates/controller/src/app_webhook.rs"), "name.len() > 63", "name.len() > 3")?;
    wait_for_start(2).await?;
    let mut apply = Command::new(Tool::KUBECTL.path().await?);
    apply.env("KUBECONFIG", kubeconfig).env("KUBECACHEDIR", project.join("target/kube")).current_dir(project).args([
        "apply",
        "-f",
        "deploy/samples",
    ]);
    eventually(async || {
        Ok(ensure!(output(&mut apply).is_err_and(|error| error.to_string().contains("metadata.name"))))
    })
    .await?;

    // Each process has the cluster's directory as its own, or its kubeconfig in its environment.
    let directory = Path::new(kubeconfig).parent().unwrap();
    let survivors = || {
        let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
        let traces = processes.map(|p| {
            format!(
                "{:?}{}",
                fs::read_link(p.path().join("cwd")),
                fs::read_to_string(p.path().join("environ")).unwrap_or_default()
            )
        });
        traces.filter(|trace| trace.contains(directory.to_str().unwrap())).count()
    };
    assert!(!cfg!(target_os = "linux") || survivors() >= 4);
    // This is SIGKILL, so nothing in the xtask gets to clean up.
    drop(dev);
    eventually(async || Ok(ensure!(survivors() == 0 && !directory.exists()))).await
}

async fn awkward_names_compile_and_install(project: &Path) -> Result<()> {
    let cluster = Cluster::start().await?;
    let longest = ["a-name-of-forty-characters-is-the-limit1", "kind=AKindOfFortyCharactersIsAsLongAsItCanGet"];
    for (name, definitions, crd) in [
        ("MyOperator", &["kind=Deployment", "group=Apps.Example.COM"][..], "deployments.apps.example.com"),
        ("my_op", &["kind=dns_policy"], "dnspolicies.my-op.example.com"),
        ("type", &["kind=Match"], "matches.type.example.com"),
        ("test", &["kind=Status"], "statuses.test.example.com"),
        ("no", &["kind=SalesPerson", "group=1.2"], "salespeople.1.2"),
        ("api-operator", &["kind=API", "plural=apiz"], "apiz.api-operator.example.com"),
        (
            longest[0],
            &longest[1..],
            "akindoffortycharactersisaslongasitcangets.a-name-of-forty-characters-is-the-limit1.example.com",
        ),
    ] {
        let scratch = tempfile::tempdir()?;
        let other = generate(scratch.path(), name, definitions)?;
        // With the first project's framework, whose files are older than their build, nothing is compiled again.
        fs::remove_dir_all(other.join("vendor"))?;
        fs::rename(project.join("vendor"), other.join("vendor"))?;
        let checked = async {
            output(cargo(&other).args(["fmt", "--check"]))?;
            output(cargo(&other).args([
                "clippy",
                "--locked",
                "--workspace",
                "--all-targets",
                "--",
                "--deny=warnings",
            ]))?;
            output(xtask(&other).arg("manifests"))?;
            output(kubectl(&cluster).await?.args(["apply", "-k"]).arg(other.join("deploy/overlays/default")))?;
            output(kubectl(&cluster).await?.args(["wait", "--for=condition=Established", "crd", crd]))
        };
        checked.await.with_context(|| format!("{name} {definitions:?}"))?;
        fs::rename(other.join("vendor"), project.join("vendor"))?;
    }
    Ok(())
}

#[test]
fn impossible_names_are_refused_before_any_file_is_written() -> Result<()> {
    for (name, definition, expected) in [
        ("3scale", "kind=A", "start it with a letter"),
        ("größe", "kind=A", "ASCII"),
        ("tokio", "kind=A", "Try tokio-operator"),
        ("kubewright", "kind=A", "a dependency has the name"),
        ("ok", "kind=Result", "as in AppResult"),
        ("ok", "kind=A\"b", "only ASCII letters"),
        ("ok", "kind=2Fast", "start it with a letter"),
        ("ok", "group=apps", "such as apps.example.com"),
        ("ok", "group=my_team.example.com", "DNS name"),
        ("ok", "group=net.k8s.io", "belongs to Kubernetes"),
        ("ok", "plural=a b", "plural"),
    ] {
        let scratch = tempfile::tempdir()?;
        let message = generate(scratch.path(), name, &[definition]).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
        // This fails unless the directory is empty.
        assert!(
            name != "ok"
                || (message.contains("Remove the empty directory")
                    && fs::remove_dir(scratch.path().join(name)).is_ok())
        );
        assert_eq!(fs::read_dir(scratch.path())?.count(), 0, "{name}");
    }
    Ok(())
}
