//! The Cargo workspace that a command runs in.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use kubewright_internal::description::{Description, FORMAT};
use kubewright_tools::cargo;
use serde::Deserialize;
use serde_json::Value;

use crate::shell::Run;

pub(crate) struct Project {
    pub(crate) root: PathBuf,
    pub(crate) target: PathBuf,
    /// The operator's package, and its executable.
    pub(crate) operator: String,
    /// Its entry in `cargo metadata`.
    pub(crate) package: Value,
    pub(crate) quick: QuickTests,
    /// All of `[workspace.metadata.kubewright]`.
    pub(crate) settings: Value,
}

/// Which tests `cargo xtask test --quick` runs.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct QuickTests {
    /// The integration test targets to run beside the unit tests. The default is all of them.
    pub(crate) targets: Option<Vec<String>>,
    /// A test whose name contains one of these is left out.
    pub(crate) skip: Vec<String>,
}

impl Project {
    pub(crate) fn find() -> Result<Self> {
        let metadata: Value =
            serde_json::from_str(&cargo().args(["metadata", "--no-deps", "--format-version=1"]).read()?)?;
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let operator = text(&metadata["metadata"]["kubewright"]["operator"]).context(
            "name the operator's package in Cargo.toml: `[workspace.metadata.kubewright] operator = \"...\"`",
        )?;
        let package = metadata["packages"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|package| package["name"] == operator);
        let package =
            package.with_context(|| format!("`workspace.metadata.kubewright` names {operator}, which is no member"))?;
        let quick = Option::<QuickTests>::deserialize(&metadata["metadata"]["kubewright"]["quick"]).context(
            "correct `workspace.metadata.kubewright.quick` in Cargo.toml; its `targets` and `skip` are lists of names",
        )?;
        Ok(Self {
            quick: quick.unwrap_or_default(),
            root: text(&metadata["workspace_root"])
                .context("cargo names no workspace")?
                .into(),
            target: text(&metadata["target_directory"])
                .context("cargo names no target directory")?
                .into(),
            package: package.clone(),
            settings: metadata["metadata"]["kubewright"].clone(),
            operator,
        })
    }

    /// The package's name as a DNS label, by the rule that the template names the operator with.
    pub(crate) fn label(&self) -> String {
        self.operator.replace('_', "-").to_lowercase()
    }

    pub(crate) fn version(&self) -> &str {
        self.package["version"].as_str().unwrap_or("0.0.0")
    }

    pub(crate) fn cargo(&self) -> Command {
        let mut command = cargo();
        command.current_dir(&self.root);
        command
    }

    pub(crate) fn git(&self, arguments: &[&str]) -> Option<String> {
        Command::new("git")
            .current_dir(&self.root)
            .args(arguments)
            .read()
            .ok()
            .map(|output| output.trim().to_owned())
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
        let output = Command::new(self.build()?).arg("describe").output()?;
        ensure!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
                .trim()
                .trim_start_matches("error: ")
        );
        let output: Value = serde_json::from_slice(&output.stdout).with_context(|| {
            format!(
                "`{} describe` must print nothing but what `Operator::main` does",
                self.operator
            )
        })?;
        ensure!(
            output["format"] == FORMAT,
            "the operator and the xtask use different versions of Kubewright; use one"
        );
        Ok(serde_json::from_value(output)?)
    }
}

/// Compiler errors that do not say what to do: two words of the message, and the fix.
const HINTS: [(&str, &str, &str); 1] = [(
    "ByteString",
    "JsonSchema",
    r#"mark the ByteString field `#[schemars(with = "String")]`, or `"Option<String>"`"#,
)];

/// Finishes a `cargo build` that ends in `--bin` or `--example`, and returns the executable.
fn built(build: &mut Command, name: &str) -> Result<PathBuf> {
    let format = if crate::shell::colour() {
        "json-diagnostic-rendered-ansi"
    } else {
        "json"
    };
    build.args([name, "--message-format", format]);
    let output = build.stderr(Stdio::inherit()).output().context("cannot run cargo")?;
    let mut executable = None;
    let mut hints = std::collections::BTreeSet::new();
    for message in serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<Value>()
        .map_while(Result::ok)
    {
        let summary = message["message"]["message"].as_str();
        let rendered = message["message"]["rendered"].as_str();
        eprint!("{}", rendered.unwrap_or_default());
        let apt = HINTS
            .iter()
            .filter(|(a, b, _)| summary.is_some_and(|text| text.contains(a) && text.contains(b)));
        hints.extend(apt.map(|(.., fix)| format!("; {fix}")));
        if message["target"]["name"] == name {
            executable = message["executable"].as_str().map(PathBuf::from).or(executable);
        }
    }
    ensure!(
        output.status.success(),
        "{name} does not build{}",
        String::from_iter(hints)
    );
    executable.context("cargo built no executable")
}
