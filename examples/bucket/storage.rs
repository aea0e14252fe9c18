//! A client for the outside system: `GET` and `POST /buckets`, `GET`, `PUT` and `DELETE /buckets/ID`, and
//! `PUT /buckets/ID/orphaned-since`.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kubewright::{Error, Result};
use reqwest::{Method, StatusCode, header};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Remote {
    pub(crate) id: String,
    pub(crate) public: bool,
    /// The namespace and name of the Bucket that it was made for. Others' buckets have none.
    pub(crate) owner: Option<[String; 2]>,
    /// When the collector first found that Bucket missing.
    pub(crate) orphaned_since: Option<Time>,
}

pub(crate) struct Storage {
    client: reqwest::Client,
    url: String,
}

impl Storage {
    pub(crate) async fn connect(url: &str) -> Result<Self> {
        let storage = Self {
            client: reqwest::Client::builder().timeout(Duration::from_secs(10)).build()?,
            url: url.to_owned(),
        };
        storage.list().await.map(|_| storage)
    }

    pub(crate) async fn list(&self) -> Result<Vec<Remote>> {
        self.call(Method::GET, "", None)
            .await?
            .ok_or_else(|| "there is no /buckets; check --storage-url".into())
    }

    pub(crate) async fn get(&self, id: &str) -> Result<Option<Remote>> {
        self.call(Method::GET, &format!("/{id}"), None).await
    }

    pub(crate) async fn create(&self, bucket: &Remote) -> Result<Remote> {
        self.call(Method::POST, "", Some(bucket))
            .await?
            .ok_or_else(|| "the bucket was not created".into())
    }

    pub(crate) async fn update(&self, bucket: &Remote) -> Result<()> {
        self.call::<Remote>(Method::PUT, &format!("/{}", bucket.id), Some(bucket))
            .await
            .map(drop)
    }

    /// It sets nothing else, so an old listing cannot undo a change to the bucket.
    pub(crate) async fn set_orphaned_since(&self, id: &str, since: Option<Time>) -> Result<()> {
        let body = Remote {
            orphaned_since: since,
            ..Remote::default()
        };
        self.call::<Remote>(Method::PUT, &format!("/{id}/orphaned-since"), Some(&body))
            .await
            .map(drop)
    }

    /// One that has gone already counts as deleted.
    pub(crate) async fn delete(&self, id: &str) -> Result<()> {
        self.call::<Remote>(Method::DELETE, &format!("/{id}"), None)
            .await
            .map(drop)
    }

    /// `None` is a 404.
    async fn call<T: DeserializeOwned>(&self, method: Method, path: &str, body: Option<&Remote>) -> Result<Option<T>> {
        let body = body.map(serde_json::to_vec).transpose()?.unwrap_or_default();
        let response = self
            .client
            .request(method, format!("{}/buckets{path}", self.url))
            .body(body)
            .send()
            .await?;
        let seconds = response
            .headers()
            .get(header::RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse().ok());
        match (response.status(), seconds) {
            (StatusCode::NOT_FOUND, _) => Ok(None),
            (status, Some(seconds)) if !status.is_success() => {
                Err(Error::from(format!("the storage service answers {status}"))
                    .reason("Throttled")
                    .retry_after(Duration::from_secs(seconds)))
            }
            _ => Ok(Some(serde_json::from_slice(
                &response.error_for_status()?.bytes().await?,
            )?)),
        }
    }
}
