//! An OCI image of one layer. The same input gives the same bytes.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use k8s_openapi::jiff::Timestamp;
use oci_client::manifest::{IMAGE_CONFIG_MEDIA_TYPE, IMAGE_LAYER_GZIP_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::platform::Platform;

#[derive(Default)]
pub(super) struct Provenance {
    /// In Unix seconds.
    pub(super) created: i64,
    /// Each name follows `org.opencontainers.image.`.
    pub(super) annotations: Vec<(&'static str, String)>,
    /// More labels, with their whole names.
    pub(super) labels: Vec<(String, String)>,
}

impl Provenance {
    pub(super) fn time(&self) -> Result<String> {
        Ok(Timestamp::from_second(self.created)?.to_string())
    }
}

pub(super) struct Image {
    pub(super) platform: Platform,
    pub(super) layer: Vec<u8>,
    pub(super) config: Vec<u8>,
    pub(super) manifest: Vec<u8>,
}

pub(super) fn digest(content: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(content)))
}

pub(super) fn descriptor(media_type: &str, content: &[u8]) -> Value {
    json!({"mediaType": media_type, "digest": digest(content), "size": content.len()})
}

pub(super) fn encode(mut value: Value) -> Vec<u8> {
    value.sort_all_objects();
    value.to_string().into_bytes()
}

impl Image {
    pub(super) fn new(binary: &[u8], platform: Platform, provenance: &Provenance) -> Result<Self> {
        let files = tar(&[
            ("etc/", 0o755, b""),
            ("etc/group", 0o644, b"nonroot:x:65532:\n"),
            ("etc/passwd", 0o644, b"nonroot:x:65532:65532::/:/sbin/nologin\n"),
            ("etc/ssl/", 0o755, b""),
            ("etc/ssl/certs/", 0o755, b""),
            ("etc/ssl/certs/ca-certificates.crt", 0o644, roots().as_bytes()),
            ("operator", 0o755, binary),
        ])?;
        Self::of_layer(&files, json!(["/operator"]), platform, provenance)
    }

    /// An image whose root is this directory. Links are followed, so it needs nothing outside.
    pub(super) fn of_directory(root: &Path, platform: Platform, provenance: &Provenance) -> Result<Self> {
        let mut archive = tar::Builder::new(Vec::new());
        archive.mode(tar::HeaderMode::Deterministic);
        for entry in walkdir::WalkDir::new(root)
            .min_depth(1)
            .follow_links(true)
            .sort_by_file_name()
        {
            let entry = entry?;
            archive.append_path_with_name(entry.path(), entry.path().strip_prefix(root)?)?;
        }
        Self::of_layer(&archive.into_inner()?, json!([]), platform, provenance)
    }

    fn of_layer(files: &[u8], entrypoint: Value, platform: Platform, provenance: &Provenance) -> Result<Self> {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
        gzip.write_all(files)?;
        let layer = gzip.finish()?;
        let created = provenance.time()?;
        let annotations = provenance
            .annotations
            .iter()
            .cloned()
            .chain([("created", created.clone())]);
        let annotations: Value = annotations
            .map(|(name, value)| (format!("org.opencontainers.image.{name}"), value))
            .chain(provenance.labels.iter().cloned())
            .collect();
        let config = encode(json!({
            "os": "linux",
            "architecture": platform.architecture,
            "created": created,
            "config": {"Entrypoint": entrypoint, "User": "65532:65532", "WorkingDir": "/", "Labels": annotations},
            "rootfs": {"type": "layers", "diff_ids": [digest(files)]},
        }));
        let manifest = encode(json!({
            "schemaVersion": 2,
            "mediaType": OCI_IMAGE_MEDIA_TYPE,
            "config": descriptor(IMAGE_CONFIG_MEDIA_TYPE, &config),
            "layers": [descriptor(IMAGE_LAYER_GZIP_MEDIA_TYPE, &layer)],
            "annotations": annotations,
        }));
        Ok(Self {
            platform,
            layer,
            config,
            manifest,
        })
    }

    pub(super) fn digest(&self) -> String {
        digest(&self.manifest)
    }
}

/// Mozilla's roots, pinned by the lock file. The build machine's own would differ, and may hold private CAs.
fn roots() -> String {
    let pem = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().map(|certificate| {
        let lines: String = certificate
            .chunks(48)
            .map(|chunk| STANDARD.encode(chunk) + "\n")
            .collect();
        format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
    });
    pem.collect()
}

/// Entries are a path, a mode and content. They belong to root, and date from 1970.
pub(super) fn tar(entries: &[(&str, u32, &[u8])]) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, mode, content) in entries {
        let mut header = tar::Header::new_ustar();
        header.set_entry_type(if path.ends_with('/') {
            tar::EntryType::Directory
        } else {
            tar::EntryType::Regular
        });
        header.set_mode(*mode);
        header.set_size(content.len() as u64);
        header.set_uid(0);
        header.set_gid(0);
        archive.append_data(&mut header, path, *content)?;
    }
    Ok(archive.into_inner()?)
}
