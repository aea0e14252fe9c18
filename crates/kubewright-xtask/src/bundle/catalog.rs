//! The file-based catalog. In each channel, a version replaces the last before it that it does not skip.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use kubewright_internal::json::{drop_nulls, items};
use kubewright_internal::yaml;
use semver::Version;
use serde_json::{Value, json};

use super::csv::{SKIP_RANGE, group_of};
use crate::session::name_of;
use crate::sources;

pub(super) const LABEL_PREFIX: &str = "operators.operatorframework.io.bundle";

/// One version's bundle.
pub(super) struct Entry {
    pub(super) version: Version,
    /// The first is the default.
    pub(super) channels: Vec<String>,
    pub(super) csv: Value,
    pub(super) crds: Vec<Value>,
}

impl Entry {
    pub(super) fn name(&self) -> String {
        name_of(&self.csv).to_owned()
    }

    pub(super) fn skips(&self) -> Vec<String> {
        let names = items(&self.csv["spec"]["skips"]).filter_map(Value::as_str);
        names.map(str::to_owned).collect()
    }

    pub(super) fn skip_range(&self) -> Option<&str> {
        self.csv["metadata"]["annotations"][SKIP_RANGE].as_str()
    }

    fn read(directory: &Path) -> Result<Self> {
        let document = |path: &Path| Ok::<_, anyhow::Error>(yaml::values(&fs::read(path)?)?.pop().unwrap_or_default());
        let manifests = sources::manifests(&directory.join("manifests"))?;
        let mut objects = manifests
            .iter()
            .map(|path| document(path))
            .collect::<Result<Vec<Value>>>()?;
        let csv = objects
            .extract_if(.., |it| it["kind"] == "ClusterServiceVersion")
            .next();
        let csv = csv.context("it has no ClusterServiceVersion")?;
        objects.retain(|it| it["kind"] == "CustomResourceDefinition");
        let labels = document(&directory.join("metadata/annotations.yaml"))?;
        let channels = labels["annotations"][format!("{LABEL_PREFIX}.channels.v1")].as_str();
        Ok(Self {
            version: csv["spec"]["version"].as_str().unwrap_or_default().parse()?,
            channels: channels
                .context("it names no channel")?
                .split(',')
                .map(|it| it.trim().to_owned())
                .collect(),
            csv,
            crds: objects,
        })
    }
}

pub(super) fn image_of(repository: &str, version: &Version) -> String {
    format!("{repository}:v{version}").replace('+', "_")
}

pub(super) fn earlier_entries(bundles: &Path) -> Result<Vec<Entry>> {
    let directories = fs::read_dir(bundles)
        .into_iter()
        .flatten()
        .flatten()
        .map(|it| it.path());
    let read = |path: std::path::PathBuf| {
        Entry::read(&path)
            .with_context(|| format!("cannot read the bundle {}; restore it, or remove it", path.display()))
    };
    directories.filter(|path| path.is_dir()).map(read).collect()
}

pub(super) fn predecessor<'a>(
    entries: &'a [Entry],
    version: &Version,
    channel: &String,
    skips: &[String],
) -> Option<&'a Entry> {
    let earlier = entries
        .iter()
        .filter(|it| it.version < *version && it.channels.contains(channel) && !skips.contains(&it.name()));
    earlier.max_by_key(|entry| &entry.version)
}

/// The package takes its description, icon and default channel from the newest version.
pub(super) fn documents(package: &str, repository: &str, mut entries: Vec<Entry>) -> Vec<Value> {
    entries.sort_by(|a, b| a.version.cmp(&b.version));
    let mut documents = Vec::from_iter(entries.last().map(|newest| {
        let spec = &newest.csv["spec"];
        json!({"schema": "olm.package", "name": package, "defaultChannel": newest.channels.first(), "description": spec["description"], "icon": spec["icon"][0]})
    }));
    let channels: BTreeSet<&String> = entries.iter().flat_map(|entry| &entry.channels).collect();
    for channel in channels {
        let step = |entry: &Entry| {
            json!({
                "name": entry.name(),
                "replaces": predecessor(&entries, &entry.version, channel, &entry.skips()).map(Entry::name),
                "skips": entry.csv["spec"]["skips"],
                "skipRange": entry.skip_range(),
            })
        };
        let steps: Value = entries
            .iter()
            .filter(|it| it.channels.contains(channel))
            .map(step)
            .collect();
        documents.push(json!({"schema": "olm.channel", "package": package, "name": channel, "entries": steps}));
    }
    documents.extend(entries.iter().map(|entry| bundle(package, repository, entry)));
    documents.iter_mut().for_each(drop_nulls);
    documents
}

fn bundle(package: &str, repository: &str, entry: &Entry) -> Value {
    let spec = &entry.csv["spec"];
    let property = |kind: &str, value: Value| json!({"type": kind, "value": value});
    let kinds = items(&spec["customresourcedefinitions"]["owned"]);
    let kinds = kinds.map(|it| {
        property(
            "olm.gvk",
            json!({"group": group_of(it), "version": it["version"], "kind": it["kind"]}),
        )
    });
    let mut shown = json!({"annotations": entry.csv["metadata"]["annotations"], "crdDescriptions": spec["customresourcedefinitions"]});
    for field in [
        "description",
        "displayName",
        "installModes",
        "keywords",
        "links",
        "maintainers",
        "minKubeVersion",
        "provider",
    ] {
        shown[field] = spec[field].clone();
    }
    let identity = property(
        "olm.package",
        json!({"packageName": package, "version": entry.version.to_string()}),
    );
    let properties: Value = kinds.chain([identity, property("olm.csv.metadata", shown)]).collect();
    let image = image_of(repository, &entry.version);
    let images: Value = items(&spec["relatedImages"])
        .cloned()
        .chain([json!({"name": "", "image": image})])
        .collect();
    json!({"schema": "olm.bundle", "package": package, "name": entry.name(), "image": image, "properties": properties, "relatedImages": images})
}
