//! `cargo xtask dev`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use kubewright_test::{Cluster, Running};
use kubewright_tools::Tool;

use crate::project::Project;
use crate::shell::step;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Run this cargo example in place of the operator
    #[arg(long, value_name = "NAME")]
    example: Option<String>,
    /// Flags for the operator
    #[arg(last = true)]
    flags: Vec<String>,
}

/// Ctrl-C ends this process, and the cluster and the operator go with it.
pub(crate) async fn run(project: &Project, args: &Args) -> Result<()> {
    step("Starting a local control plane");
    let (cluster, kubectl) = tokio::try_join!(Cluster::start(), Tool::KUBECTL.path())?;
    cluster.simulate_pods().await?;
    let quote = |path: &Path| format!("'{}'", path.display().to_string().replace('\'', r"'\''"));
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
                println!(
                    "export KUBECONFIG={} PATH={}:\"$PATH\"",
                    quote(cluster.kubeconfig()),
                    quote(kubectl.parent().unwrap_or(&kubectl))
                );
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

/// When each Rust and TOML file was last changed.
fn sources(directory: &Path) -> BTreeMap<PathBuf, SystemTime> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        let (path, Ok(metadata)) = (entry.path(), entry.metadata()) else {
            continue;
        };
        if entry.file_name().to_string_lossy().starts_with('.') {
            continue;
        }
        // Cargo tags its build directory, whatever its name.
        if metadata.is_dir() && !path.join("CACHEDIR.TAG").exists() {
            found.append(&mut sources(&path));
        } else if path
            .extension()
            .is_some_and(|extension| extension == "rs" || extension == "toml")
        {
            found.extend(metadata.modified().map(|time| (path, time)));
        }
    }
    found
}
