//! kubectl, for the kind cluster of the e2e tests.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use kubewright_tools::Tool;

pub(crate) struct Kubectl {
    program: PathBuf,
    kubeconfig: PathBuf,
}

impl Kubectl {
    pub(crate) async fn new(kubeconfig: &Path) -> Result<Self> {
        Ok(Self {
            program: Tool::KUBECTL.path().await?,
            kubeconfig: kubeconfig.to_owned(),
        })
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.args(arguments).env("KUBECONFIG", &self.kubeconfig);
        command
    }
}
