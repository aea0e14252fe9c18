//! The fault that the README shows `Explore` catching.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kubewright::prelude::*;
use kubewright_test::{Cluster, Explore};

const README: &str = include_str!("../../../../../README.md");
const SAMPLE: &str = "{apiVersion: example.com/v1, kind: WebSite, metadata: {name: shop}, spec: {image: 'web:1'}}";

#[resource(group = "example.com", version = "v1")]
struct WebSiteSpec {
    image: String,
}

#[derive(Handles)]
struct WebSites {
    secrets: Owned<Secret>,
}

impl Reconciler for WebSites {
    type Target = WebSite;

    async fn reconcile(&self, site: &WebSite, pass: &Pass<WebSite>) -> Result<Outcome> {
        let web = Component::new(site, "web");
        let stored = self.secrets.get(pass, web.name())?.map(|it| it.object()).transpose()?;
        let random_password = || [("password".to_owned(), ByteString(fastrand::u64(..).to_string().into()))].into();
        let data = Some(stored.and_then(|it| it.data).unwrap_or_else(random_password));
        self.secrets
            .apply(
                pass,
                Secret {
                    metadata: web.metadata(),
                    data,
                    ..Secret::default()
                },
            )
            .await?;
        Ok(Outcome::done())
    }
}

#[tokio::test]
async fn the_readme_quotes_what_explore_says() -> kubewright_test::Result<()> {
    let operator = || {
        Operator::new("site-operator", "example.com")
            .crd::<WebSite>()
            .controller("site", WebSites::new)
    };
    let cluster = Cluster::start().await?;
    let explored = Explore::new(&cluster, operator).sample(SAMPLE).seeds(0..8).run().await;
    let report = format!("{:#}", explored.unwrap_err());
    let quoted = README
        .split("```text\n")
        .find(|block| block.starts_with("the history"))
        .unwrap();
    // The histories run side by side, so any of the seeds that find it may be the first.
    for line in quoted.lines().take_while(|line| *line != "```") {
        let line = line.split_once(" breaks ").map_or(line, |(_, rule)| rule);
        assert!(report.contains(line.trim()), "{line}\n{report}");
    }
    Ok(())
}
