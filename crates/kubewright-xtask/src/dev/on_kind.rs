//! The loop on kind, with the operator in a pod as it will be in production.

use anyhow::Result;
use kubewright_tools::{Supervised, Tool};

use super::terminal::export_line;
use super::watching::on_each_change;
use crate::deploy::Rendering;
use crate::manifests;
use crate::project::Project;
use crate::shell::step;
use crate::staging::Staging;

pub(super) async fn run(project: &Project, flags: &[String]) -> Result<()> {
    let staging = Staging::claim(project, "dev")?;
    let kubectl = Tool::KUBECTL.path().await?;
    let cluster = staging.start(None, false).await?;
    let mut log: Option<Supervised> = None;
    let restart = async || {
        manifests::write(project).await?;
        let rendering = Rendering {
            overlay: "default".to_owned(),
            image: None,
            flags: flags.to_vec(),
        };
        let (_, rendered) = staging.build(project, false, rendering).await?;
        log = None;
        cluster.deploy(project, &rendered).await?;
        let operator = format!("deployment/{}", rendered.name);
        let following = Supervised::spawn(&kubectl, |command| {
            let command = command
                .env("KUBECONFIG", cluster.kubeconfig())
                .stdout(std::io::stderr());
            command.args([
                "logs",
                "--follow",
                "--all-pods",
                "--namespace",
                &rendered.namespace,
                &operator,
            ])
        });
        log.replace(following?);
        step(format!("{} is running on kind. In another terminal:", rendered.name));
        println!("{}", export_line(cluster.kubeconfig(), &kubectl));
        eprintln!("kubectl apply -f deploy/samples");
        Ok(())
    };
    match on_each_change(&project.root, restart).await {}
}
