//! What a tag names: one image, or an index of an image and an SBOM for each platform.

use anyhow::Result;
use oci_client::Reference;
use oci_client::manifest::{IMAGE_CONFIG_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE};
use serde_json::{Value, json};

use super::oci::{Image, descriptor, digest, encode, tar};
use super::platform::Platform;

const SPDX: &str = "https://spdx.dev/Document";

pub(super) struct Artifact {
    pub(super) images: Vec<Image>,
    /// They have the form of an image, so that every registry takes them.
    pub(super) attestations: Vec<Image>,
    pub(super) index: Option<Vec<u8>>,
}

impl Artifact {
    pub(super) fn single(image: Image) -> Self {
        Self {
            images: vec![image],
            attestations: Vec::new(),
            index: None,
        }
    }

    /// Each SBOM is attached as BuildKit attaches one, which scanners and `docker buildx imagetools` read.
    pub(super) fn index(parts: Vec<(Image, Value)>) -> Self {
        let (mut images, mut attestations, mut entries) = (Vec::new(), Vec::new(), Vec::new());
        for (image, sbom) in parts {
            let attestation = attestation(&image, sbom);
            let mut entry = descriptor(OCI_IMAGE_MEDIA_TYPE, &image.manifest);
            entry["platform"] = json!({"os": "linux", "architecture": image.platform.architecture});
            entries.push(entry);
            let mut entry = descriptor(OCI_IMAGE_MEDIA_TYPE, &attestation.manifest);
            entry["platform"] = json!({"os": "unknown", "architecture": "unknown"});
            entry["annotations"] = json!({
                "vnd.docker.reference.type": "attestation-manifest",
                "vnd.docker.reference.digest": image.digest(),
            });
            entries.push(entry);
            images.push(image);
            attestations.push(attestation);
        }
        Self {
            images,
            attestations,
            index: Some(index_of(&entries)),
        }
    }

    /// Its media type and its content.
    pub(super) fn root(&self) -> (&'static str, &[u8]) {
        match (&self.index, self.images.first()) {
            (None, Some(image)) => (OCI_IMAGE_MEDIA_TYPE, &image.manifest),
            (index, _) => (OCI_IMAGE_INDEX_MEDIA_TYPE, index.as_deref().unwrap_or_default()),
        }
    }

    pub(super) fn digest(&self) -> String {
        digest(self.root().1)
    }

    pub(super) fn parts(&self) -> impl Iterator<Item = &Image> {
        self.images.iter().chain(&self.attestations)
    }

    pub(super) fn platforms(&self) -> Vec<String> {
        self.images.iter().map(|image| image.platform.to_string()).collect()
    }

    /// An OCI layout. It also has the `manifest.json` that an older Docker wants, with this machine's image if there is one.
    pub(super) fn archive(&self, reference: &Reference) -> Result<Vec<u8>> {
        let path = |blob: &[u8]| format!("blobs/{}", digest(blob).replace(':', "/"));
        let blobs = self
            .parts()
            .flat_map(|part| [&part.layer, &part.config, &part.manifest]);
        let blobs: Vec<(String, &Vec<u8>)> = blobs.chain(&self.index).map(|blob| (path(blob), blob)).collect();
        let (media_type, root) = self.root();
        let mut entry = descriptor(media_type, root);
        entry["annotations"] = json!({"io.containerd.image.name": reference.whole(), "org.opencontainers.image.ref.name": reference.tag()});
        let index = index_of(&[entry]);
        let native = Platform::of_this_machine().ok();
        let chosen = self.images.iter().max_by_key(|image| Some(image.platform) == native);
        let for_docker = chosen.map(
            |it| json!({"Config": path(&it.config), "Layers": [path(&it.layer)], "RepoTags": [reference.whole()]}),
        );
        let for_docker = encode(for_docker.into_iter().collect());

        let mut entries: Vec<(&str, u32, &[u8])> = vec![("blobs/", 0o755, b""), ("blobs/sha256/", 0o755, b"")];
        entries.extend(blobs.iter().map(|(path, blob)| (path.as_str(), 0o644, blob.as_slice())));
        entries.push(("index.json", 0o644, &index));
        entries.push(("manifest.json", 0o644, &for_docker));
        entries.push(("oci-layout", 0o644, br#"{"imageLayoutVersion":"1.0.0"}"#));
        tar(&entries)
    }
}

fn index_of(entries: &[Value]) -> Vec<u8> {
    encode(json!({"schemaVersion": 2, "mediaType": OCI_IMAGE_INDEX_MEDIA_TYPE, "manifests": entries}))
}

fn attestation(image: &Image, sbom: Value) -> Image {
    let subject = json!({"name": "_", "digest": {"sha256": image.digest().trim_start_matches("sha256:")}});
    let layer = encode(json!({
        "_type": "https://in-toto.io/Statement/v0.1",
        "subject": [subject],
        "predicateType": SPDX,
        "predicate": sbom,
    }));
    let files = json!({"type": "layers", "diff_ids": [digest(&layer)]});
    let config = encode(json!({"os": "unknown", "architecture": "unknown", "config": {}, "rootfs": files}));
    let mut statement = descriptor("application/vnd.in-toto+json", &layer);
    statement["annotations"] = json!({"in-toto.io/predicate-type": SPDX});
    let manifest = encode(json!({
        "schemaVersion": 2,
        "mediaType": OCI_IMAGE_MEDIA_TYPE,
        "config": descriptor(IMAGE_CONFIG_MEDIA_TYPE, &config),
        "layers": [statement],
    }));
    Image {
        platform: image.platform,
        layer,
        config,
        manifest,
    }
}
