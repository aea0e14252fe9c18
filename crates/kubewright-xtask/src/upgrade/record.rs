//! `.kubewright/template.txt`: the author's files as the template wrote them, and the answers that it was given.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};

pub(super) const PATH: &str = ".kubewright/template.txt";

pub(crate) struct Record {
    pub(super) name: String,
    pub(crate) group: String,
    pub(super) kind: String,
    pub(super) plural: String,
    pub(super) files: BTreeMap<String, String>,
}

impl Record {
    pub(crate) fn read(root: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(root.join(PATH)).map_err(Into::into);
        let record = text.and_then(|text| Self::parse(&text.replace("\r\n", "\n")));
        record.with_context(|| format!("cannot read {PATH}, which the template wrote; restore it from git"))
    }

    /// Whether the template gave the project a copy of the framework, and not a version from the registry.
    pub(super) fn is_vendored(&self) -> bool {
        self.files
            .get("Cargo.toml")
            .is_none_or(|text| text.contains("vendor/kubewright"))
    }

    /// `key: value` lines, and then each file after a line `==> path`.
    fn parse(text: &str) -> Result<Self> {
        let mut head = BTreeMap::new();
        let mut files = Vec::<(String, String)>::new();
        for line in text.lines() {
            match (line.strip_prefix("==> "), files.last_mut()) {
                (Some(path), _) => files.push((path.to_owned(), String::new())),
                (None, Some((_, content))) => content.extend([line, "\n"]),
                (None, None) => head.extend(line.split_once(": ")),
            }
        }
        let get = |key: &str| {
            head.get(key)
                .map(|it| it.to_string())
                .with_context(|| format!("it has no {key}"))
        };
        ensure!(
            get("format")? == "1",
            "it has a format that this Kubewright does not know"
        );
        let is_inside = |path: &str| {
            Path::new(path)
                .components()
                .all(|it| matches!(it, std::path::Component::Normal(_)))
        };
        ensure!(
            files.iter().all(|(path, _)| is_inside(path)),
            "it names a file outside the project"
        );
        let files = files.into_iter().collect();
        Ok(Self {
            name: get("name")?,
            group: get("group")?,
            kind: get("kind")?,
            plural: get("plural")?,
            files,
        })
    }
}
