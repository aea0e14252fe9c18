//! `deploy/package.yaml`, in which the author says what the chart and the bundle cannot take from the code.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result};
use kubewright_internal::yaml;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub(crate) const FILE: &str = "deploy/package.yaml";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Package {
    /// Fields of Chart.yaml.
    pub(crate) chart: Map<String, Value>,
    /// Other defaults for the chart's values, and values of the author's own.
    pub(crate) values: Map<String, Value>,
    pub(crate) bundle: Bundle,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Bundle {
    /// The name of the bundles' images, without a tag.
    pub(crate) image: String,
    pub(crate) display_name: String,
    pub(crate) description: String,
    pub(crate) provider: String,
    /// A file, from the project's root.
    pub(crate) icon: String,
    pub(crate) maintainers: Vec<Maintainer>,
    pub(crate) links: Vec<Link>,
    pub(crate) keywords: Vec<String>,
    pub(crate) categories: Vec<String>,
    pub(crate) capabilities: Option<String>,
    /// The first is the default.
    pub(crate) channels: Vec<String>,
    /// Versions that no cluster is to pass through on its way to this one.
    pub(crate) skips: Vec<String>,
    /// The versions that may upgrade straight to this one, such as `>=1.0.0 <1.4.0`.
    pub(crate) skip_range: Option<String>,
    /// Operands' images, by a name.
    pub(crate) related_images: BTreeMap<String, String>,
    pub(crate) min_kube_version: Option<String>,
    pub(crate) annotations: BTreeMap<String, String>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Maintainer {
    pub(crate) name: String,
    pub(crate) email: String,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Link {
    pub(crate) name: String,
    pub(crate) url: String,
}

impl Package {
    /// A project need not have the file.
    pub(crate) fn read(root: &Path) -> Result<Self> {
        let bytes = match std::fs::read(root.join(FILE)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            read => read.with_context(|| format!("cannot read {FILE}"))?,
        };
        let parsed: Option<Self> = yaml::settings(&bytes).with_context(|| format!("correct {FILE}"))?;
        Ok(parsed.unwrap_or_default())
    }
}
