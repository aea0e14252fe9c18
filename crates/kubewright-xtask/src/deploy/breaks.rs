//! What the CRDs of a build would break in a cluster that has earlier ones.

use anyhow::{Context, Result, ensure};
use kubewright_crd::Finding;
use kubewright_internal::json::items;

use super::overlay::Rendered;
use crate::accepted;
use crate::project::Project;
use crate::session::{Session, name_of};

pub(super) async fn refuse_unaccepted(session: &Session, project: &Project, rendered: &Rendered) -> Result<()> {
    let findings = compare_with_live(session, rendered)
        .await
        .context("nothing was deployed")?;
    ensure!(
        accepted::are_all_accepted(findings, &project.root)?,
        "nothing was deployed: this build's CRDs would break the objects or the clients in {session}. A field that a CRD \
         lacks is lost from each object at its next write. If a break above is intended, copy its line into {}",
        accepted::FILE
    );
    Ok(())
}

async fn compare_with_live(session: &Session, rendered: &Rendered) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    let objects = rendered.objects.iter().zip(&rendered.documents);
    for (crd, text) in objects.filter(|(object, _)| object["kind"] == "CustomResourceDefinition") {
        let live = session.get(crd).await?;
        if live.is_null() {
            continue;
        }
        // The API server refuses this too, so it cannot be accepted. Its message does not name the fix.
        for stored in items(&live["status"]["storedVersions"]) {
            ensure!(
                items(&crd["spec"]["versions"]).any(|version| version["name"] == *stored),
                "{} may have objects stored as {stored}, which this build drops. With a build that still serves it but \
                 stores another version, deploy and then run `{} migrate`",
                name_of(crd),
                rendered.name,
            );
        }
        // The server fills in defaults, so the live CRD is compared with the one that it would store.
        let next = session.apply_as_dry_run(crd, text).await?;
        findings.extend(kubewright_crd::diff(&[live], &[next]));
    }
    Ok(findings)
}
