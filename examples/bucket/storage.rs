//! A client for the outside system: `GET /buckets?mark=START`, `POST /buckets`, and `PUT` and `DELETE /buckets/ID`.

use std::time::Duration;

use kubewright::outside::{Client, Diff, Found, FoundBy, Provider, Which, throttled, unavailable};
use kubewright::{Result, Shared};
use reqwest::{Method, Response, StatusCode, Url, header};
use serde::{Deserialize, Serialize};

use crate::BucketSpec;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// The storage service
    #[arg(long, value_name = "URL")]
    pub(crate) storage_url: Url,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Remote {
    pub(crate) id: String,
    pub(crate) public: bool,
    /// Others' buckets have none.
    pub(crate) mark: Option<String>,
}

pub(crate) struct Storage {
    client: reqwest::Client,
    url: Url,
}

impl Storage {
    pub(crate) async fn connect(flags: Shared<Flags>) -> Result<Self> {
        Self::at(flags.get().await.storage_url.clone())
    }

    pub(crate) fn at(url: Url) -> Result<Self> {
        let client = reqwest::Client::builder().build()?;
        Ok(Self { client, url })
    }

    async fn call(&self, method: Method, url: Url, body: Option<Remote>) -> Result<Response> {
        let body = body.as_ref().map(serde_json::to_vec).transpose()?.unwrap_or_default();
        let response = self
            .client
            .request(method, url)
            .body(body)
            .send()
            .await
            .map_err(unavailable)?;
        let wait = response.headers().get(header::RETRY_AFTER);
        match wait.and_then(|value| value.to_str().ok()?.parse().ok()) {
            Some(seconds) if response.status() == StatusCode::TOO_MANY_REQUESTS => {
                Err(throttled(Duration::from_secs(seconds)))
            }
            _ => Ok(response),
        }
    }

    fn url_of(&self, found: &Found<Remote>) -> Result<Url> {
        Ok(self.url.join(&format!("/buckets/{}", found.id))?)
    }
}

fn wanted(spec: &BucketSpec, which: &Which) -> Remote {
    Remote {
        id: which.id.clone().unwrap_or_default(),
        public: spec.public,
        mark: Some(which.mark.clone()),
    }
}

impl Client for Storage {
    fn account(&self) -> &str {
        self.url.as_str()
    }
}

impl Provider<BucketSpec> for Storage {
    type State = Remote;
    const FOUND_BY: FoundBy = FoundBy::Mark;
    const HOLDS_DATA: bool = true;

    async fn find(&self, which: &Which) -> Result<Vec<Found<Remote>>> {
        let mut url = self.url.join("/buckets")?;
        url.query_pairs_mut()
            .append_pair("mark", &format!("{}@", which.owner()));
        let response = self.call(Method::GET, url, None).await?.error_for_status()?;
        let all: Vec<Remote> = serde_json::from_slice(&response.bytes().await?)?;
        Ok(all
            .into_iter()
            .map(|it| Found::new(it.id.clone(), it.mark.clone(), it))
            .collect())
    }

    fn compare(spec: &BucketSpec, remote: &Remote, diff: &mut Diff) {
        diff.field("public", spec.public, remote.public);
    }

    async fn create(&self, spec: &BucketSpec, which: &Which) -> Result<String> {
        let response = self
            .call(Method::POST, self.url.join("/buckets")?, Some(wanted(spec, which)))
            .await?;
        Ok(serde_json::from_slice::<Remote>(&response.error_for_status()?.bytes().await?)?.id)
    }

    async fn update(&self, found: &Found<Remote>, spec: &BucketSpec, which: &Which) -> Result<()> {
        let response = self
            .call(Method::PUT, self.url_of(found)?, Some(wanted(spec, which)))
            .await?;
        Ok(response.error_for_status().map(drop)?)
    }

    async fn delete(&self, found: &Found<Remote>) -> Result<()> {
        let response = self.call(Method::DELETE, self.url_of(found)?, None).await?;
        if response.status() != StatusCode::NOT_FOUND {
            response.error_for_status()?;
        }
        Ok(())
    }
}
