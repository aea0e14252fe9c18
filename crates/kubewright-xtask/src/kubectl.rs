use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kubewright_tools::Tool;
use serde_json::Value;

use crate::shell::Run;

#[derive(clap::Args)]
pub(crate) struct Destination {
    /// The kubeconfig context to act on. The default is the current one
    #[arg(long)]
    context: Option<String>,
    /// The kubeconfig. The default is KUBECONFIG, or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

impl Destination {
    pub(crate) fn at(kubeconfig: &Path) -> Self {
        Self {
            context: None,
            kubeconfig: Some(kubeconfig.to_owned()),
        }
    }

    /// The same cluster, for kube's client.
    pub(crate) async fn config(&self) -> Result<kube::Config> {
        let file = self
            .kubeconfig
            .as_ref()
            .map_or_else(Kubeconfig::read, Kubeconfig::read_from)?;
        let mut options = KubeConfigOptions::default();
        options.context.clone_from(&self.context);
        Ok(kube::Config::from_custom_kubeconfig(file, &options).await?)
    }
}

/// kubectl, held to one context even if the current one changes meanwhile.
pub(crate) struct Kubectl {
    program: PathBuf,
    kubeconfig: Option<PathBuf>,
    context: Option<String>,
    server: String,
}

impl Kubectl {
    pub(crate) async fn new(Destination { context, kubeconfig }: &Destination) -> Result<Self> {
        let program = Tool::KUBECTL.path().await?;
        let kubeconfig = kubeconfig.clone();
        let kubectl = Self {
            program,
            kubeconfig,
            context: context.clone(),
            server: String::new(),
        };
        let view = kubectl
            .json(&["config", "view", "--minify"])
            .context("choose a cluster with --context or --kubeconfig")?;
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let server = text(&view["clusters"][0]["cluster"]["server"]).unwrap_or_default();
        Ok(Self {
            context: text(&view["contexts"][0]["name"]),
            server,
            ..kubectl
        })
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command
            .args(arguments)
            .args(self.context.iter().map(|context| format!("--context={context}")));
        command.envs(self.kubeconfig.iter().map(|path| ("KUBECONFIG", path)));
        command
    }

    /// Null if kubectl prints nothing.
    pub(crate) fn json(&self, arguments: &[&str]) -> Result<Value> {
        let output = self.command(arguments).arg("--output=json").read()?;
        Ok(if output.trim().is_empty() {
            Value::Null
        } else {
            serde_json::from_str(&output)?
        })
    }
}

impl std::fmt::Display for Kubectl {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "the context {} ({})",
            self.context.as_deref().unwrap_or_default(),
            self.server
        )
    }
}
