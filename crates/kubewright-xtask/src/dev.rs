//! `cargo xtask dev`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use kubewright_test::{Cluster, Containers, Running};
use kubewright_tools::Tool;
use walkdir::{DirEntry, WalkDir};

use crate::project::Project;
use crate::shell::step;

#[derive(clap::Args)]
pub(crate) struct DevArgs {
    /// Run this cargo example in place of the operator
    #[arg(long, value_name = "NAME")]
    example: Option<String>,
    /// Start only the control plane, in order to run operators on it by hand
    #[arg(long, conflicts_with_all = ["example", "flags"])]
    no_operator: bool,
    /// Flags for the operator
    #[arg(last = true)]
    flags: Vec<String>,
}

/// Ctrl-C ends this process, and the cluster and the operator go with it.
pub(crate) async fn run(project: &Project, args: &DevArgs) -> Result<()> {
    step("Starting a local control plane");
    let (cluster, kubectl) = tokio::try_join!(simulated_cluster(), Tool::KUBECTL.path())?;
    let export = export_line(cluster.kubeconfig(), &kubectl);
    if args.no_operator {
        step("It is running, with no operator and no CRD. Ctrl-C removes it. In another terminal:");
        println!("{export}");
        return std::future::pending().await;
    }
    let mut operator: Option<Running> = None;
    loop {
        let built_from = sources(&project.root);
        let restarted = async {
            let program = args
                .example
                .as_deref()
                .map_or_else(|| project.build(), |name| project.build_example(name))?;
            if let Some(mut old) = operator.take() {
                old.stop().await.unwrap_or_else(|error| eprintln!("{error:#}"));
            }
            let launch = cluster
                .launch_program(program)
                .inherit_output()
                .flag("--graceful-shutdown-timeout=1s");
            args.flags
                .iter()
                .fold(launch, |launch, flag| launch.flag(flag))
                .start()
                .await
        };
        match restarted.await {
            Ok(running) => {
                step(format!(
                    "{} is running, with metrics at {}/metrics. In another terminal:",
                    args.example.as_ref().unwrap_or(&project.operator),
                    running.metrics_url()
                ));
                println!("{export}");
                eprintln!("kubectl apply -f deploy/samples");
                operator = Some(running);
            }
            Err(error) => eprintln!("error: {error:#}"),
        }
        step("Waiting for the sources to change. Ctrl-C removes the cluster");
        while sources(&project.root) == built_from {
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
    }
}

/// A control plane with every stand-in, so that a stateful operator gets as far as a stateless one.
pub(crate) async fn simulated_cluster() -> Result<Cluster> {
    let cluster = Cluster::start().await?;
    let containers = Containers::default().exec(|call| {
        // The arguments are left out, as they may hold a password.
        let program = call.command().first().map_or("", String::as_str);
        eprintln!(
            "Pretending to run {program} in the pod {}/{}",
            call.namespace(),
            call.pod()
        );
        Ok(String::new())
    });
    cluster.simulate_containers(containers).await?;
    cluster.simulate_pods().await?;
    cluster.simulate_volumes().await?;
    eprintln!("Volumes are simulated too, and every exec succeeds with no output.");
    Ok(cluster)
}

/// The shell command that gives a terminal this cluster and this kubectl.
fn export_line(kubeconfig: &Path, kubectl: &Path) -> String {
    let quote = |path: &Path| format!("'{}'", path.display().to_string().replace('\'', r"'\''"));
    let programs = kubectl.parent().unwrap_or(kubectl);
    format!(
        "export KUBECONFIG={} PATH={}:\"$PATH\"",
        quote(kubeconfig),
        quote(programs)
    )
}

/// Whether the build reads this file, given its path within the project. YAML beside the code is embedded in it.
fn is_source(path: &Path) -> bool {
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("rs" | "toml") => true,
        Some("json" | "yaml" | "yml") => path.iter().any(|directory| directory == "src"),
        _ => false,
    }
}

/// When each source file of the project was last changed.
fn sources(root: &Path) -> BTreeMap<PathBuf, SystemTime> {
    // Cargo tags its build directory, whatever its name.
    let is_skipped = |entry: &DirEntry| {
        entry.file_name().to_string_lossy().starts_with('.') || entry.path().join("CACHEDIR.TAG").exists()
    };
    let entries = WalkDir::new(root).min_depth(1).into_iter();
    entries
        .filter_entry(|entry| !is_skipped(entry))
        .flatten()
        .filter(|entry| entry.path().strip_prefix(root).is_ok_and(is_source))
        .filter_map(|entry| Some((entry.path().to_owned(), entry.metadata().ok()?.modified().ok()?)))
        .collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn embedded_yaml_is_watched_and_generated_or_hidden_files_are_not() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().join("src/project");
        let files = [
            "crates/api/src/imported/db.yaml",
            "deploy/base/rbac.yaml",
            "out/CACHEDIR.TAG",
            "out/a.rs",
            ".git/a.rs",
        ];
        for file in files.map(|file| root.join(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
        let watched: Vec<PathBuf> = sources(&root).into_keys().collect();
        assert_eq!(watched, [root.join("crates/api/src/imported/db.yaml")]);
    }
}
