//! Whether any node of a cluster can run the operator's image.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use kubewright_install::CONTAINER;
use kubewright_internal::json::{entries, items};
use serde_json::Value;

use super::overlay::{Rendered, runs_operator};
use crate::image;
use crate::project::Project;
use crate::session::Session;

/// Fails only if the nodes' and the image's platforms are both known, and none matches.
pub(super) async fn refuse_an_image_for_others(
    session: &Session,
    project: &Project,
    rendered: &Rendered,
) -> Result<()> {
    let nodes = session.list("nodes", None, "").await.unwrap_or_default();
    for deployment in rendered.objects.iter().filter(|object| runs_operator(object)) {
        let pod = &deployment["spec"]["template"]["spec"];
        let is_selected = |labels: &&Value| entries(&pod["nodeSelector"]).all(|(key, value)| labels[key] == *value);
        let platform = |labels: &Value| {
            let [system, processor] = ["kubernetes.io/os", "kubernetes.io/arch"].map(|key| labels[key].as_str());
            Some(format!("{}/{}", system?, processor?))
        };
        let labels = nodes.iter().map(|node| &node["metadata"]["labels"]);
        let offered: BTreeSet<String> = labels.filter(is_selected).filter_map(platform).collect();
        if offered.is_empty() {
            continue;
        }
        let container = items(&pod["containers"]).find(|container| container["name"] == CONTAINER);
        let Some(name) = container.and_then(|it| it["image"].as_str()) else {
            continue;
        };
        let Some(built) = image::platforms_of(project, name).await else {
            eprintln!("warning: cannot tell which platforms {name} is for");
            continue;
        };
        let offered = Vec::from_iter(offered);
        ensure!(
            built.iter().any(|platform| offered.contains(platform)),
            "nothing was deployed: {name} is for {}, and the nodes are {}. Build it with `cargo xtask image --platform {}`, \
             or pass --any-platform",
            built.join(" and "),
            offered.join(" and "),
            offered.join(","),
        );
    }
    Ok(())
}
