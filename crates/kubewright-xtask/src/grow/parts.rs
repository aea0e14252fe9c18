//! What each piece of a project consists of. `new` writes a [`Part`], and `remove` takes the same one away.

use anyhow::{Context, Result, ensure};
use kubewright_internal::json::{entries, items};
use kubewright_schema::{least, node};
use serde_json::json;

use super::kinds::{API, Kind, Origin};
use super::scaffold::{self, render};
use crate::edit::chain::Registration;
use crate::edit::modules::Style;
use crate::edit::{Edits, names};
use crate::upgrade::Record;

pub(super) struct File {
    pub(super) path: String,
    pub(super) text: String,
    /// How its parent module declares it, if it has one.
    pub(super) style: Option<Style>,
}

/// The first file is the one by which the part is known to be there.
pub(super) struct Part {
    pub(super) files: Vec<File>,
    pub(super) registrations: Vec<Registration>,
}

/// A kind, and what its files and types are called.
pub(super) struct Subject {
    pub(super) kind: Kind,
    stem: String,
    name: String,
    controller: String,
    /// That of the operator, which is the group that the project was generated with.
    domain: String,
}

impl Subject {
    /// `kind` is the storage version. A kind whose name may be another's too has its group's in front.
    pub(super) fn new(edits: &Edits<'_>, declared: &[Kind], kind: Kind) -> Self {
        let label = kind
            .group
            .split('.')
            .next()
            .filter(|label| !label.is_empty())
            .unwrap_or("core");
        let label = kind
            .group_module()
            .map_or_else(|| group_module(label), |module| module.replace("::", "_"));
        let stem = names::module(&format!("{label}_{}", kind.name));
        // Whether the reconciler and the webhook of this name, where they exist, are about this kind.
        let found = |stem: &str| -> Vec<bool> {
            let files = ["", "_webhook"].map(|suffix| edits.read(&format!("crates/controller/src/{stem}{suffix}.rs")));
            files.iter().flatten().map(|text| text.contains(&kind.module)).collect()
        };
        let plain = found(&names::module(&kind.name));
        let is_shared = declared.iter().any(|it| it.name == kind.name && it.group != kind.group);
        let prefixed = match kind.origin {
            Origin::Own => kind.group_module().is_some(),
            _ => !plain.contains(&true) && (is_shared || !plain.is_empty() || found(&stem).contains(&true)),
        };
        let singular = kind.name.to_lowercase();
        let domain = Record::read(&edits.project.root).map_or_else(|_| kind.group.clone(), |record| record.group);
        if prefixed {
            let controller = format!("{}-{singular}", label.replace('_', "-"));
            Self {
                stem,
                name: names::capitalize(&format!("{label}_{}", kind.name)),
                controller,
                domain,
                kind,
            }
        } else {
            Self {
                stem: names::module(&kind.name),
                name: names::capitalize(&kind.name),
                controller: singular,
                domain,
                kind,
            }
        }
    }

    fn sample_name(&self) -> String {
        format!("{}-sample", format!("{:.56}", self.controller).trim_end_matches('-'))
    }

    fn sample_path(&self) -> String {
        format!("deploy/samples/{}.yaml", self.stem)
    }

    fn render(&self, source: &str, more: &[(&str, String)]) -> String {
        let kind = &self.kind;
        let path = format!(
            "{}::{}",
            kind.module.rsplit("::").next().unwrap_or_default(),
            kind.type_name
        );
        let short = |other: &str| {
            if kind.name.len() <= 12 {
                path.clone()
            } else {
                other.to_owned()
            }
        };
        let variables = [
            ("Kind", kind.name.clone()),
            ("api_group", kind.group.clone()),
            ("version", kind.version.clone()),
            ("resource", kind.plural.clone()),
            ("singular", kind.name.to_lowercase()),
            ("import", kind.module.clone()),
            ("Type", path.clone()),
            ("Target", short("Self::Target")),
            ("Object", short("Self::Object")),
            ("Name", self.name.clone()),
            ("stem", self.stem.clone()),
            ("sample", self.sample_name()),
        ];
        render(source, kind.namespaced, &[more, &variables].concat())
    }

    fn file(&self, path: String, source: &str, style: Option<Style>) -> File {
        File {
            path,
            text: self.render(source, &[]),
            style,
        }
    }

    fn test(&self, suffix: &str, source: &str, more: &[(&str, String)]) -> File {
        let path = format!("crates/operator/tests/{}{suffix}_test.rs", self.stem);
        File {
            path,
            text: self.render(source, more),
            style: None,
        }
    }

    pub(super) fn api(&self, with_test: bool) -> Part {
        let mut files = vec![
            self.file(self.kind.file.clone(), scaffold::TYPE, Some(Style::Flattened)),
            self.file(self.sample_path(), scaffold::SAMPLE, None),
        ];
        files.extend(with_test.then(|| self.test("_api", scaffold::TYPE_TEST, &[])));
        Part {
            files,
            registrations: vec![storage(&self.kind)],
        }
    }

    /// A type for a resource outside the cluster.
    pub(super) fn outside_api(&self) -> Part {
        Part {
            files: vec![
                self.file(self.kind.file.clone(), scaffold::OUTSIDE_TYPE, Some(Style::Flattened)),
                self.file(self.sample_path(), scaffold::OUTSIDE_SAMPLE, None),
            ],
            registrations: vec![storage(&self.kind)],
        }
    }

    pub(super) fn outside_reconciler(&self) -> Part {
        self.controller_of(
            scaffold::OUTSIDE_RECONCILER,
            [self.test("", scaffold::OUTSIDE_TEST, &[("domain", self.domain.clone())])],
        )
    }

    /// The reconciler that goes with a new type.
    pub(super) fn reconciler(&self) -> Part {
        let e2e = self.file(
            format!("e2e/tests/e2e/{}.rs", self.stem),
            scaffold::E2E_TEST,
            Some(Style::Private),
        );
        self.controller_of(
            scaffold::RECONCILER,
            [self.test("", scaffold::RECONCILER_TEST, &[]), e2e],
        )
    }

    /// A reconciler for a kind whose fields are not known.
    pub(super) fn controller(&self, edits: &Edits<'_>) -> Part {
        let kind = &self.kind;
        let crd = format!("{}.{}", kind.plural, kind.group);
        let files = [
            kind.file.replace(".rs", ".yaml"),
            format!("crds/{crd}.yaml"),
            format!("{}/{crd}.json", kubewright_install::IMPORTED_CRDS),
        ];
        let crd = files
            .iter()
            .find_map(|path| kubewright_crd::crds(edits.read(path)?.as_bytes()).ok()?.pop());
        let crd = crd.unwrap_or_default();
        let version = items(&crd["spec"]["versions"]).find(|version| version["name"] == kind.version);
        let mut object = json!({
            "apiVersion": format!("{}/{}", kind.group, kind.version).trim_start_matches('/'),
            "kind": kind.name,
            "metadata": {"name": "sample"},
        });
        if let Some(version) = version {
            let schema = node::root(version);
            for (name, field) in entries(&schema["properties"]) {
                if object.get(name).is_none() && (name == "spec" || node::is_required(schema, name)) {
                    object[name] = least(field);
                }
            }
        }
        let yaml = crate::yaml::write(&[object.clone()]).unwrap_or_else(|_| object.to_string());
        // Enough hashes that nothing in the text can end the literal.
        let hashes = "#".repeat(yaml.matches('#').count() + 1);
        let literal = format!("r{hashes}\"\n{yaml}\"{hashes}");
        self.controller_of(
            scaffold::CONTROLLER,
            [self.test("", scaffold::CONTROLLER_TEST, &[("object", literal)])],
        )
    }

    fn controller_of(&self, source: &str, tests: impl IntoIterator<Item = File>) -> Part {
        let main = self.file(
            format!("crates/controller/src/{}.rs", self.stem),
            source,
            Some(Style::Flattened),
        );
        let mark = format!("{}Reconciler", self.name);
        let call = format!(".controller({:?}, controller::{mark}::new)", self.controller);
        let registrations = vec![Registration {
            call,
            mark,
            methods: &["controller"],
        }];
        Part {
            files: [main].into_iter().chain(tests).collect(),
            registrations,
        }
    }

    pub(super) fn webhook(&self) -> Part {
        let path = format!("crates/controller/src/{}_webhook.rs", self.stem);
        let register = |methods: &'static [&'static str; 1]| {
            let mark = self.name.clone() + &names::capitalize(methods[0]);
            Registration {
                call: format!(".{}(controller::{mark})", methods[0]),
                mark,
                methods,
            }
        };
        let main = self.file(path, scaffold::WEBHOOK, Some(Style::Flattened));
        Part {
            files: vec![main, self.test("_webhook", scaffold::WEBHOOK_TEST, &[])],
            registrations: vec![register(&["mutator"]), register(&["validator"])],
        }
    }

    /// Whether there is an object for the webhook's test to send.
    pub(super) fn has_sample(&self, edits: &Edits<'_>) -> bool {
        edits
            .read(&self.sample_path())
            .is_some_and(|sample| sample.contains(&self.sample_name()))
    }

    /// Another version, which starts as a copy of the storage version.
    pub(super) fn version(&self, edits: &Edits<'_>, version: &str) -> Result<Part> {
        let stored = &self.kind;
        let (directory, file) = stored.file.rsplit_once('/').unwrap_or_default();
        let parent = if file == "mod.rs" {
            None
        } else {
            directory.strip_suffix(&format!("/{}", stored.version))
        };
        let parent = parent.with_context(|| {
            format!(
                "move {} into a file of its own in {API}/{}/ first",
                stored.name, stored.version
            )
        })?;
        ensure!(
            stored.type_name == stored.name,
            "{} has a `root`, so add the version by hand",
            stored.name
        );
        let module = format!("{}{version}", stored.module.trim_end_matches(&stored.version));
        let storage = stored.module.strip_prefix("api::").unwrap_or_default();
        let mut copy = edits
            .read(&stored.file)
            .with_context(|| format!("cannot read {}", stored.file))?;
        copy.replace_range(stored.version_at.clone(), &format!("{version:?}"));
        // What it took from its neighbours, it still takes from them.
        let import = |line: &str| {
            line.strip_prefix("use super::")
                .map(|rest| format!("use crate::{storage}::{rest}"))
        };
        let copy = copy
            .split_inclusive('\n')
            .map(|line| import(line).unwrap_or(line.to_owned()))
            .collect();

        let status = if stored.has_status {
            ", status: same(object.status)?"
        } else {
            ""
        };
        let more = [
            ("storage", storage.to_owned()),
            ("status", status.to_owned()),
            ("import", module.clone()),
        ];
        let path = format!("{parent}/{version}/{file}");
        let conversion = File {
            path: format!("{}_conversion.rs", path.trim_end_matches(".rs")),
            text: self.render(scaffold::CONVERSION, &more),
            style: Some(Style::Private),
        };
        let test = self.test(&format!("_{version}"), scaffold::CONVERSION_TEST, &more);
        let mark = format!("{module}::{}", stored.name);
        let call = format!(".conversion::<{mark}, {}>()", stored.path());
        Ok(Part {
            files: vec![
                File {
                    path,
                    text: copy,
                    style: Some(Style::Flattened),
                },
                conversion,
                test,
            ],
            registrations: vec![Registration {
                call,
                mark,
                methods: &["conversion", "crd_version"],
            }],
        })
    }
}

pub(super) fn storage(kind: &Kind) -> Registration {
    Registration {
        call: format!(".crd::<{}>()", kind.path()),
        mark: kind.path(),
        methods: &["crd", "crd_yaml"],
    }
}

/// A module's name from a group, or its first label.
pub(super) fn group_module(labels: &str) -> String {
    let name = labels.replace(['.', '-'], "_");
    let is_free = names::module(&name) == name && names::version(&name).is_err() && name != "imported";
    if is_free {
        name
    } else {
        format!("group_{}", heck::AsSnakeCase(name))
    }
}

/// The storage version among a kind's versions.
pub(super) fn stored(edits: &Edits<'_>, versions: &[Kind]) -> Result<Kind> {
    let is_unconverted = |kind: &&Kind| edits.read(&kind.file.replace(".rs", "_conversion.rs")).is_none();
    let registered = versions.iter().find(|kind| storage(kind).is_present(edits));
    registered
        .or(versions.iter().find(is_unconverted))
        .cloned()
        .context("no version is registered with `.crd`")
}

/// The file that declares the module in `path`, and the module's name.
pub(super) fn parent_module(path: &str) -> Option<(String, &str)> {
    let (directory, name) = path
        .strip_suffix("/mod.rs")
        .or(path.strip_suffix(".rs"))?
        .rsplit_once('/')?;
    let file = match directory.rsplit('/').next()? {
        "src" => "lib.rs",
        _ if directory.starts_with("e2e/") => "main.rs",
        _ => "mod.rs",
    };
    Some((format!("{directory}/{file}"), name))
}
