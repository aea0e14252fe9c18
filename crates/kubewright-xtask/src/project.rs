//! The Cargo workspace that a command runs in.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use cargo_metadata::{Message, Metadata, MetadataCommand, Package};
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
    pub(crate) package: Package,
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
        Self::at(Path::new("."))
    }

    pub(crate) fn at(directory: &Path) -> Result<Self> {
        let metadata = read_metadata(cargo().current_dir(directory).args(["metadata", "--no-deps"]))?;
        let settings = metadata.workspace_metadata["kubewright"].clone();
        let operator = settings["operator"].as_str().context(
            "name the operator's package in Cargo.toml: `[workspace.metadata.kubewright] operator = \"...\"`",
        )?;
        let package = metadata.packages.into_iter().find(|package| package.name == operator);
        let package =
            package.with_context(|| format!("`workspace.metadata.kubewright` names {operator}, which is no member"))?;
        let quick = Option::<QuickTests>::deserialize(&settings["quick"]).context(
            "correct `workspace.metadata.kubewright.quick` in Cargo.toml; its `targets` and `skip` are lists of names",
        )?;
        Ok(Self {
            root: metadata.workspace_root.into(),
            target: metadata.target_directory.into(),
            operator: operator.to_owned(),
            package,
            quick: quick.unwrap_or_default(),
            settings,
        })
    }

    /// The workspace's packages and all their dependencies on this machine.
    pub(crate) fn all_packages(&self) -> Result<Vec<Package>> {
        Ok(read_metadata(self.cargo().args(["metadata", "--filter-platform=host-tuple"]))?.packages)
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

    /// Another executable of the workspace, with a feature of one of its dependencies.
    pub(crate) fn build_with(&self, name: &str, feature: &str) -> Result<PathBuf> {
        built(
            self.cargo()
                .args(["build", "--workspace", "--features", feature, "--bin"]),
            name,
        )
    }

    pub(crate) fn build_example(&self, name: &str) -> Result<PathBuf> {
        built(self.cargo().args(["build", "--workspace", "--example"]), name)
    }

    /// Runs a `cargo build`, and returns the operator's executable.
    pub(crate) fn executable(&self, build: &mut Command) -> Result<PathBuf> {
        built(build.arg("--bin"), &self.operator)
    }

    pub(crate) fn describe(&self) -> Result<Description> {
        self.description_of(&self.build()?)
    }

    pub(crate) fn description_of(&self, executable: &Path) -> Result<Description> {
        let output = Command::new(executable).arg("describe").output()?;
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

fn read_metadata(command: &mut Command) -> Result<Metadata> {
    Ok(MetadataCommand::parse(command.arg("--format-version=1").read()?)?)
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
    for message in Message::parse_stream(&output.stdout[..]) {
        match message? {
            Message::CompilerMessage(said) => {
                eprint!("{}", said.message.rendered.unwrap_or_default());
                let summary = said.message.message;
                let apt = HINTS
                    .iter()
                    .filter(|(a, b, _)| summary.contains(a) && summary.contains(b));
                hints.extend(apt.map(|(.., fix)| format!("; {fix}")));
            }
            Message::CompilerArtifact(artifact) if artifact.target.name == name => {
                executable = artifact.executable.map(PathBuf::from).or(executable);
            }
            _ => {}
        }
    }
    ensure!(
        output.status.success(),
        "{name} does not build{}",
        String::from_iter(hints)
    );
    executable.context("cargo built no executable")
}
