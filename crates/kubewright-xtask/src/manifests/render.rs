//! Renders kustomizations and Helm charts into the files that an operator embeds.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use kubewright_internal::helm;
use kubewright_internal::yaml::values;
use kubewright_tools::{KUBERNETES_VERSION, Tool};
use serde::Deserialize;
use serde_json::Value;

use super::Files;
use crate::change::Change;
use crate::project::Project;
use crate::shell::Run;
use crate::yaml;

/// One `[[workspace.metadata.kubewright.render]]`. Its paths start at the workspace's root.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RenderSetting {
    output: PathBuf,
    kustomize: Option<PathBuf>,
    /// A chart's directory or archive.
    helm: Option<PathBuf>,
    #[serde(default)]
    values: Vec<PathBuf>,
    release: Option<String>,
    namespace: Option<String>,
}

pub(super) async fn changes(project: &Project) -> Result<Vec<Change>> {
    let renderings = Option::<Vec<RenderSetting>>::deserialize(&project.settings["render"]).context(
        "correct `[[workspace.metadata.kubewright.render]]` in Cargo.toml; each has `output`, and `kustomize` or `helm`",
    )?;
    let mut files = Files::default();
    for rendering in renderings.unwrap_or_default() {
        let text = rendering.text(project).await;
        let text = text.with_context(|| format!("cannot render {}", rendering.output.display()))?;
        files.add(&rendering.output, &text);
    }
    files.compare_with(&project.root, Vec::new())
}

impl RenderSetting {
    async fn text(&self, project: &Project) -> Result<String> {
        let mut command = self.command(project).await?;
        // Nothing is to depend on the cluster that happens to be the current one.
        command.current_dir(&project.root).env("KUBECONFIG", "/dev/null");
        let mut objects = values(command.read()?.as_bytes())?;
        let again = values(command.read()?.as_bytes())?;
        if let Some((unstable, _)) = objects.iter().zip(&again).find(|(first, second)| first != second) {
            bail!(
                "{} differs each time, as a generated password or certificate does, and would be built into the \
                 operator; set a value that leaves it out, and make it in the reconciler",
                name(unstable)
            );
        }
        for hook in objects.extract_if(.., |it| helm::is_not_installed(it)) {
            eprintln!(
                "warning: {} is a Helm hook that no install runs, and is left out",
                name(&hook)
            );
        }
        yaml::write(&objects)
    }

    async fn command(&self, project: &Project) -> Result<Command> {
        let within = |path: &Path| project.root.join(path);
        match (&self.kustomize, &self.helm) {
            (Some(directory), None) => {
                let is_for_helm = !self.values.is_empty() || self.release.is_some() || self.namespace.is_some();
                ensure!(
                    !is_for_helm,
                    "`values`, `release` and `namespace` are for Helm; take them out"
                );
                let mut command = Command::new(Tool::KUSTOMIZE.path().await?);
                command.arg("build").arg(within(directory));
                Ok(command)
            }
            (None, Some(chart)) => {
                let mut command = Command::new(Tool::HELM.path().await?);
                command.args([
                    "template",
                    "--include-crds",
                    "--skip-tests",
                    "--kube-version",
                    KUBERNETES_VERSION,
                ]);
                command.arg(format!(
                    "--namespace={}",
                    self.namespace.as_deref().unwrap_or("default")
                ));
                for values in &self.values {
                    command.arg("--values").arg(within(values));
                }
                let release = self.release.clone().unwrap_or_else(|| project.label());
                command.arg("--").arg(release).arg(within(chart));
                Ok(command)
            }
            _ => bail!("give it either `kustomize` or `helm`"),
        }
    }
}

fn name(object: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    format!("the {} {}", text(&object["kind"]), text(&object["metadata"]["name"]))
}
