//! `cargo xtask doctor`. It installs and changes nothing.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use kubewright_tools::{KUBERNETES_VERSION, Tool};
use serde_json::json;

use crate::project::Project;
use crate::session::{Destination, Session};
use crate::shell::{Run, print};

#[derive(clap::Args)]
pub(crate) struct DoctorArgs {
    #[command(flatten)]
    destination: Destination,
    /// Read no kubeconfig, and ask no cluster
    #[arg(long)]
    no_cluster: bool,
}

fn program(line: &str, fix: &str) -> Result<String> {
    let mut words = line.split(' ');
    let output = Command::new(words.next().unwrap_or_default())
        .args(words)
        .read()
        .context(fix.to_owned())?;
    Ok(output.lines().next().unwrap_or_default().to_owned())
}

/// The major and minor numbers of the first version in a text.
fn release(text: &str) -> Vec<u32> {
    let numbers = text
        .trim_start_matches(|c: char| !c.is_ascii_digit())
        .split(|c: char| !c.is_ascii_digit());
    numbers.take(2).filter_map(|number| number.parse().ok()).collect()
}

pub(crate) async fn run(project: &Project, args: &DoctorArgs) -> Result<()> {
    let oldest = project.package.rust_version.as_ref();
    let oldest = &oldest.map_or(env!("CARGO_PKG_RUST_VERSION").to_owned(), ToString::to_string);
    let rust = program("rustc --version", "install Rust with rustup").and_then(|found| {
        ensure!(
            release(&found) >= release(oldest),
            "run `rustup update`: {found} is older than {oldest}"
        );
        Ok(found)
    });
    let mut needed = vec![
        ("Rust", rust),
        (
            "rustfmt",
            program("rustfmt --version", "run `rustup component add rustfmt`"),
        ),
        (
            "clippy",
            program("cargo clippy --version", "run `rustup component add clippy`"),
        ),
        (
            "C compiler",
            program("cc --version", "install one, such as Debian's build-essential"),
        ),
        ("cache", cache()),
    ];
    let tools = [
        Tool::API_SERVER,
        Tool::CONTROLLER_MANAGER,
        Tool::ETCD,
        Tool::KUBECTL,
        Tool::KUSTOMIZE,
        Tool::KIND,
    ];
    needed.extend(tools.map(|tool| (tool.program(), cached(tool))));
    let mut optional = vec![
        (
            "git",
            program("git --version", "install it for `upgrade` and `crd diff`"),
        ),
        (
            "Docker",
            program(
                "docker version --format={{.Server.Version}}",
                "start a Docker engine for `e2e`",
            ),
        ),
    ];
    if !args.no_cluster {
        let asked = tokio::time::timeout(Duration::from_secs(10), cluster(&args.destination)).await;
        optional.push((
            "cluster",
            asked.context("check your network or VPN: it did not answer").flatten(),
        ));
    }
    for (checks, failed) in [(&needed, "PROBLEM"), (&optional, "warning")] {
        for (name, result) in checks {
            match result {
                Ok(found) => print(format_args!("ok       {name}: {found}\n"))?,
                Err(error) => print(format_args!("{failed}  {name}: {error:#}\n"))?,
            }
        }
    }
    ensure!(
        needed.iter().all(|(_, result)| result.is_ok()),
        "fix each PROBLEM above"
    );
    Ok(())
}

fn cache() -> Result<String> {
    let directory = kubewright_tools::cache_directory()?;
    let existing = directory.ancestors().find(|it| it.exists()).unwrap_or(&directory);
    let writable = tempfile::tempfile_in(existing);
    writable.with_context(|| format!("set KUBEWRIGHT_CACHE: cannot write to {}", existing.display()))?;
    Ok(directory.display().to_string())
}

fn cached(tool: Tool) -> Result<String> {
    if !tool.is_available() {
        return Ok("there is none, so the tests that need it are skipped".to_owned());
    }
    let Some(path) = tool.installed() else {
        return Ok("downloaded when it is first needed".to_owned());
    };
    let home = if !path.starts_with(kubewright_tools::cache_directory()?) {
        &path
    } else {
        path.ancestors().nth(2).unwrap_or(&path)
    };
    let runs = Command::new(&path)
        .arg("--help")
        .output()
        .map(|output| output.status.success());
    ensure!(
        runs.unwrap_or(false),
        "delete {}, so that it is downloaded again: it does not run",
        home.display()
    );
    Ok(path.display().to_string())
}

async fn cluster(destination: &Destination) -> Result<String> {
    let session = Session::open(destination).await;
    let session = session.context("only `deploy` needs one; choose it with --context or --kubeconfig")?;
    let client = session.client;
    let server = session.server;
    let version = client.apiserver_version().await;
    let version = version
        .with_context(|| format!("check your network and login: cannot ask {server}"))?
        .git_version;
    ensure!(
        release(&version) >= release(KUBERNETES_VERSION),
        "test your operator there before you rely on it: {server} is {version}, and the tests run on {KUBERNETES_VERSION}"
    );
    let wanted = json!({"verb": "create", "group": "apiextensions.k8s.io", "resource": "customresourcedefinitions"});
    let review: SelfSubjectAccessReview = serde_json::from_value(json!({"spec": {"resourceAttributes": wanted}}))?;
    let answer = kube::Api::all(client)
        .create(&kube::api::PostParams::default(), &review)
        .await?;
    ensure!(
        answer.status.is_some_and(|it| it.allowed),
        "ask an administrator to deploy: you cannot create CRDs at {server}"
    );
    Ok(format!("{server} is {version}, and you can create CRDs there"))
}
