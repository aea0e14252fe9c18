//! Finds a package in a conda channel, and downloads files.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, IsTerminal, Read, Seek, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use http::Uri;
use serde::Deserialize;

use crate::catalog::Package;
use crate::platform::Platform;

const NAMED_CHANNELS: &str = "https://conda.anaconda.org/";
const ATTEMPTS: u32 = 3;
/// The largest download has 200 MB.
const LONGEST: Duration = Duration::from_secs(1800);

/// One platform's directory in a channel.
pub(crate) struct Source {
    platform: Platform,
    url: String,
}

impl Source {
    /// `channel` is a name, or the URL of a mirror.
    pub(crate) fn new(channel: &str, platform: Platform) -> Self {
        let host = if channel.contains("://") { "" } else { NAMED_CHANNELS };
        let url = format!("{host}{}/{platform}/", channel.trim_end_matches('/'));
        Self { platform, url }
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

    pub(crate) fn url_of(&self, name: &str) -> Result<Uri> {
        let url = format!("{}{name}", self.url).parse();
        url.context("KUBEWRIGHT_CONDA_CHANNEL is not a channel")
    }
}

/// The file that this returns has no name, so an interrupted download leaves nothing behind.
pub(crate) async fn download(url: &Uri, name: &str, scratch: &std::path::Path) -> Result<File> {
    let mut attempt = 1;
    loop {
        let (url, title, file) = (url.clone(), name.to_owned(), tempfile::tempfile_in(scratch)?);
        match tokio::task::spawn_blocking(move || download_once(url, &title, file)).await? {
            Err(error) if attempt < ATTEMPTS && !is_refusal(&error) => progress(&format!("retrying: {error}\n")),
            result => return result.with_context(|| format!("cannot download {name}")),
        }
        tokio::time::sleep(Duration::from_millis(300) * attempt).await;
        attempt += 1;
    }
}

fn is_refusal(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(ureq::Error::StatusCode(400..500)))
}

fn download_once(url: Uri, name: &str, mut file: File) -> Result<File> {
    let client = crate::web::agent().timeout_recv_body(Some(LONGEST)).build().new_agent();
    let body = client.get(url).call().map_err(|error| match error {
        // A mirror's URL can hold a token.
        ureq::Error::BadUri(_) => anyhow!("its address is not a URL"),
        other => other.into(),
    })?;
    let body = body.into_body();
    let total = body.content_length().unwrap_or(0);
    progress(&format!("Downloading {name} ({} MB)\n", total.div_ceil(1_000_000)));
    let mut received = 0;
    let mut shown = Instant::now();
    let (interval, end) = if std::io::stderr().is_terminal() {
        (200, '\r')
    } else {
        (5000, '\n')
    };
    let mut body = body.into_reader();
    while let chunk @ 1.. = std::io::copy(&mut body.by_ref().take(1 << 20), &mut file)? {
        received += chunk;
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
