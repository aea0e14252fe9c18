//! Finds a package in a conda channel, and downloads files.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, IsTerminal, Seek, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use reqwest::Url;
use serde::Deserialize;

use crate::catalog::Package;
use crate::platform::Platform;

const NAMED_CHANNELS: &str = "https://conda.anaconda.org/";
const ATTEMPTS: u32 = 3;

/// A builder that trusts the system's CAs and follows its proxy settings.
pub fn http_client() -> reqwest::ClientBuilder {
    #[allow(deprecated, reason = "ring is kube's provider")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder()
        .connect_timeout(Duration::from_secs(20))
        .read_timeout(Duration::from_secs(60))
}

/// One platform's directory in a channel.
pub(crate) struct Source {
    platform: Platform,
    url: Url,
}

impl Source {
    /// `channel` is a name, or the URL of a mirror.
    pub(crate) fn new(channel: &str, platform: Platform) -> Result<Self> {
        let host = if channel.contains("://") { "" } else { NAMED_CHANNELS };
        let url = Url::parse(&format!("{host}{}/{platform}/", channel.trim_end_matches('/')));
        Ok(Self {
            url: url.context("KUBEWRIGHT_CONDA_CHANNEL is not a channel")?,
            platform,
        })
    }

    /// The package's file name and checksum: pinned for linux-64, and otherwise from the channel's index.
    pub(crate) async fn locate(&self, package: Package) -> Result<(String, String)> {
        #[derive(Deserialize)]
        struct Index {
            #[serde(default)]
            packages: BTreeMap<String, Record>,
            #[serde(default, rename = "packages.conda")]
            conda_packages: BTreeMap<String, Record>,
        }
        #[derive(Deserialize)]
        struct Record {
            #[serde(default)]
            build_number: u64,
            sha256: Option<String>,
        }
        let Package {
            name,
            version,
            build,
            sha256,
        } = package;
        let stem = format!("{name}-{version}-");
        if self.platform == Platform::Linux64 {
            return Ok((format!("{stem}{build}"), sha256.to_owned()));
        }
        let index = "repodata.json.zst";
        let file = download(&self.url_of(index)?, index, &std::env::temp_dir()).await?;
        let index: Index = serde_json::from_reader(BufReader::new(zstd::Decoder::new(file)?))
            .context("cannot read the channel's index")?;
        let builds = index.packages.into_iter().chain(index.conda_packages);
        let newest = builds.filter(|(file, _)| {
            file.strip_prefix(&stem)
                .is_some_and(|build| !build.contains(['-', '/']))
        });
        let newest = newest
            .max_by_key(|(_, record)| record.build_number)
            .and_then(|(file, record)| Some((file, record.sha256?)));
        newest.ok_or_else(|| anyhow!("the channel has no {name} {version} for {}", self.platform))
    }

    pub(crate) fn url_of(&self, name: &str) -> Result<Url> {
        Ok(self.url.join(name)?)
    }
}

/// The file that this returns has no name, so an interrupted download leaves nothing behind.
pub(crate) async fn download(url: &Url, name: &str, scratch: &std::path::Path) -> Result<File> {
    let client = http_client().build()?;
    let mut attempt = 1;
    loop {
        match download_once(&client, url.clone(), name, tempfile::tempfile_in(scratch)?).await {
            Err(error) if attempt < ATTEMPTS && !is_refusal(&error) => progress(&format!("retrying: {error}\n")),
            result => return result.with_context(|| format!("cannot download {name}")),
        }
        tokio::time::sleep(Duration::from_millis(300) * attempt).await;
        attempt += 1;
    }
}

fn is_refusal(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<reqwest::Error>()
        .and_then(reqwest::Error::status)
        .is_some_and(|status| status.is_client_error())
}

async fn download_once(client: &reqwest::Client, url: Url, name: &str, mut file: File) -> Result<File> {
    // A mirror's URL can hold a token.
    let response = client
        .get(url)
        .send()
        .await
        .and_then(reqwest::Response::error_for_status);
    let mut response = response.map_err(reqwest::Error::without_url)?;
    let total = response.content_length().unwrap_or(0);
    progress(&format!("Downloading {name} ({} MB)\n", total.div_ceil(1_000_000)));
    let mut received = 0;
    let mut shown = Instant::now();
    let (interval, end) = if std::io::stderr().is_terminal() {
        (200, '\r')
    } else {
        (5000, '\n')
    };
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        file.write_all(&chunk)?;
        received += chunk.len() as u64;
        if shown.elapsed() > Duration::from_millis(interval) {
            progress(&format!("  {} MB{end}", received / 1_000_000));
            shown = Instant::now();
        }
    }
    file.rewind()?;
    Ok(file)
}

/// Writes past the test harness's capture, so that a first test run does not look hung.
pub(crate) fn progress(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}
