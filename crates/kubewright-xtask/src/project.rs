//! The Cargo workspace that a command runs in.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use kubewright_api::description::{Description, FORMAT};
use serde_json::Value;

use crate::shell::Run;

pub(crate) struct Project {
    pub(crate) root: PathBuf,
    pub(crate) target: PathBuf,
    /// The operator's package, and its executable.
    pub(crate) operator: String,
    /// Its entry in `cargo metadata`.
    pub(crate) package: Value,
}

fn cargo() -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // `cargo run` describes the xtask in these. Some build scripts watch them, and would run again.
    let ours = ["CARGO_PKG_", "CARGO_MANIFEST_"];
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| ours.iter().any(|ours| name.to_string_lossy().starts_with(ours)))
    {
        command.env_remove(name);
    }
    command
}

impl Project {
    pub(crate) fn find() -> Result<Self> {
        let metadata: Value =
            serde_json::from_str(&cargo().args(["metadata", "--no-deps", "--format-version=1"]).read()?)?;
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let operator = text(&metadata["metadata"]["kubewright"]["operator"]).context(
            "name the operator's package in Cargo.toml: `[workspace.metadata.kubewright] operator = \"...\"`",
        )?;
        let package = metadata["packages"].as_array().into_iter().flatten().find(|package| package["name"] == operator);
        let package =
            package.with_context(|| format!("`workspace.metadata.kubewright` names {operator}, which is no member"))?;
        Ok(Self {
            root: text(&metadata["workspace_root"]).context("cargo names no workspace")?.into(),
            target: text(&metadata["target_directory"]).context("cargo names no target directory")?.into(),
            package: package.clone(),
            operator,
        })
    }

    /// The package's name as a DNS label, by the rule that the template names the operator with.
    pub(crate) fn label(&self) -> String {
        self.operator.replace('_', "-").to_lowercase()
    }

    pub(crate) fn cargo(&self) -> Command {
        let mut command = cargo();
        command.current_dir(&self.root);
        command
    }

    pub(crate) fn git(&self, arguments: &[&str]) -> Option<String> {
        Command::new("git").current_dir(&self.root).args(arguments).read().ok().map(|output| output.trim().to_owned())
    }

    /// A debug build. Selecting the whole workspace gives the dependencies the features that they already have.
    pub(crate) fn build(&self) -> Result<PathBuf> {
        self.executable(self.cargo().args(["build", "--workspace"]))
    }

    pub(crate) fn build_example(&self, name: &str) -> Result<PathBuf> {
        built(self.cargo().args(["build", "--workspace", "--example"]), name)
    }

    /// Runs a `cargo build`, and returns the operator's executable.
    pub(crate) fn executable(&self, build: &mut Command) -> Result<PathBuf> {
        built(build.arg("--bin"), &self.operator)
    }

    pub(crate) fn describe(&self) -> Result<Description> {
        let output: Value =
            serde_json::from_str(&Command::new(self.build()?).arg("describe").read()?).with_context(|| {
                format!("`{} describe` must print nothing but what `Operator::main` does", self.operator)
            })?;
        ensure!(output["format"] == FORMAT, "the operator and the xtask use different versions of Kubewright; use one");
        Ok(serde_json::from_value(output)?)
    }
}

/// Finishes a `cargo build` that ends in `--bin` or `--example`, and returns the executable.
fn built(build: &mut Command, name: &str) -> Result<PathBuf> {
    build.args([name, "--message-format=json-render-diagnostics"]);
    let output = build.stderr(Stdio::inherit()).output().context("cannot run cargo")?;
    ensure!(output.status.success(), "{name} does not build");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().map_while(Result::ok);
    let built = messages.filter(|message| message["target"]["name"] == name);
    built
        .filter_map(|message| message["executable"].as_str().map(PathBuf::from))
        .last()
        .context("cargo built no executable")
}
