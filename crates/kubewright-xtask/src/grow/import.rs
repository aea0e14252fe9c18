//! The files of an imported CRD: a module of types for a version, and the CRD itself.

use anyhow::{Context, Result};
use kubewright_install::IMPORTED_CRDS;
use kubewright_internal::json::entries;
use kubewright_schema::node::{text, versions};
use serde::Serialize;
use serde_json::{Value, json};

use super::add::write;
use super::kinds::{self, API, Kind, Origin};
use super::parts::{File, Part, Subject};
use crate::edit::chain::Registration;
use crate::edit::modules::{Style, declare};
use crate::edit::{Edits, dependencies, names};
use crate::imported::{self, DIRECTORY, header};

pub(super) const MODULES: &str = "crates/api/src/imported/mod.rs";
/// The descriptions are not ours to tidy.
pub(super) const PREAMBLE: &str =
    "//! Other projects' kinds, from `cargo xtask crd import`.\n\n#![allow(clippy::all, rustdoc::all)]\n";

pub(crate) struct Import {
    /// As it will be installed.
    crd: Value,
    /// Whether the operator ships it.
    is_owned: bool,
    /// The lines of the file that it came from, where those can be shipped.
    original: Option<String>,
}

/// A type that was written, as `--format json` prints it.
#[derive(Serialize)]
pub(crate) struct Imported {
    crd: String,
    version: String,
    file: String,
    pub(crate) r#type: String,
}

impl Import {
    /// `file` is what `crd` was read from. A CRD that the project owns already stays its own.
    pub(crate) fn new(edits: &Edits<'_>, crd: &Value, file: &[u8], own: bool) -> Self {
        let is_owned = own || module_name(edits, crd).is_ok_and(|module| edits.read(&yaml_path(&module)).is_some());
        let is_from_cluster = ["uid", "resourceVersion"]
            .iter()
            .any(|field| !crd["metadata"][field].is_null());
        Self {
            crd: if is_owned { as_written(crd) } else { for_tests(crd) },
            original: (is_owned && !is_from_cluster)
                .then(|| kubewright_crd::original_text(file, crd))
                .flatten(),
            is_owned,
        }
    }

    /// What an earlier import of this kind left in the project.
    pub(super) fn saved(edits: &Edits<'_>, kind: &Kind) -> Result<Self> {
        let paths = [
            kind.file.replace(".rs", ".yaml"),
            json_path(&format!("{}.{}", kind.plural, kind.group)),
        ];
        let file = paths.iter().find_map(|path| edits.read(path)).unwrap_or_default();
        let crd = kubewright_crd::crds(file.as_bytes())
            .ok()
            .and_then(|mut crds| crds.pop());
        let crd = crd.with_context(|| format!("neither {} has the CRD of {}", paths.join(" nor "), kind.name))?;
        Ok(Self::new(edits, &crd, file.as_bytes(), false))
    }

    pub(crate) fn crd(&self) -> &Value {
        &self.crd
    }

    /// The part as the import of `kind` wrote it.
    pub(super) fn written(&self, edits: &Edits<'_>, kind: &Kind) -> Result<Part> {
        let is_served = versions(&self.crd).any(|it| it["name"] == kind.version && it["served"] == true);
        let (mut part, _) = self.part(edits, is_served.then_some(&kind.version))?;
        // The CRD is what the types are compared with, so it cannot itself be told to be edited.
        for file in part.files.iter_mut().filter(|file| file.style.is_none()) {
            file.text = edits.read(&file.path).unwrap_or_default();
        }
        Ok(part)
    }

    /// Importing a CRD again replaces its files.
    pub(crate) fn add(&self, edits: &mut Edits<'_>, version: Option<&str>) -> Result<Vec<Imported>> {
        let (part, kinds) = self.part(edits, version)?;
        if edits.read(MODULES).is_none() {
            edits.write(MODULES, PREAMBLE.to_owned());
        }
        declare(edits, &format!("{API}/lib.rs"), "imported", Style::Public);
        let mut crates = vec!["k8s-openapi", "kube", "serde", "serde_json"];
        crates.extend(self.is_owned.then_some("schemars"));
        dependencies::require(edits, "crates/api/Cargo.toml", "dependencies", &crates);
        let name = text(&self.crd["metadata"]["name"]);
        let was_owned = kinds
            .iter()
            .any(|kind| edits.read(&kind.file.replace(".rs", ".yaml")).is_some());
        edits.remove(&json_path(name));
        for file in &part.files {
            edits.remove(&file.path);
        }
        write(edits, &part)?;
        if let Some(kind) = kinds.first().filter(|_| self.is_owned && !was_owned) {
            add_controller(edits, kind)?;
        }
        if self.is_owned && self.crd["spec"]["conversion"]["strategy"] == "Webhook" && !was_owned {
            edits.leave_to_author(format!(
                "{name} has a conversion webhook, which this operator now has to serve; see vendor/kubewright/docs/migrating.md"
            ));
        }
        let each = kinds.into_iter().map(|kind| Imported {
            crd: name.to_owned(),
            r#type: kind.path(),
            version: kind.version,
            file: kind.file,
        });
        Ok(each.collect())
    }

    /// The files, and the versions that get types. The first is the one to reconcile.
    fn part(&self, edits: &Edits<'_>, version: Option<&str>) -> Result<(Part, Vec<Kind>)> {
        let name = text(&self.crd["metadata"]["name"]);
        let module = module_name(edits, &self.crd)?;
        let chosen = self.choose(version)?;
        let (mut main, kind) = self.types(chosen, &module);
        if !self.is_owned {
            let files = vec![main, data(json_path(name), format!("{:#}\n", self.crd))];
            let registrations = Vec::new();
            return Ok((Part { files, registrations }, vec![kind]));
        }
        main.text += &format!(
            "\n/// The CRD that the operator ships.\npub const CRD: &str = include_str!(\"{module}.yaml\");\n"
        );
        let yaml = match &self.original {
            Some(original) => original.clone(),
            None => crate::yaml::write(std::slice::from_ref(&self.crd))?,
        };
        let registrations = vec![Registration {
            call: format!(".crd_yaml::<{}>({}::CRD)", kind.path(), kind.module),
            mark: kind.path(),
            methods: &["crd_yaml"],
        }];
        let mut files = vec![main, data(yaml_path(&module), yaml)];
        let mut kinds = vec![kind];
        // A conversion needs the types of the other versions.
        for other in versions(&self.crd).filter(|other| other["name"] != chosen["name"]) {
            let (file, kind) = self.types(other, &names::module(&format!("{module}_{}", text(&other["name"]))));
            files.push(file);
            kinds.push(kind);
        }
        Ok((Part { files, registrations }, kinds))
    }

    fn choose(&self, wanted: Option<&str>) -> Result<&Value> {
        let served = || versions(&self.crd).filter(|version| version["served"] == true);
        let chosen = match wanted {
            Some(wanted) => served().find(|version| version["name"] == wanted),
            None => versions(&self.crd).max_by_key(|version| {
                let priority = kube::core::Version::parse(text(&version["name"])).priority();
                (
                    version["served"] == true,
                    self.is_owned && version["storage"] == true,
                    priority,
                )
            }),
        };
        let name = text(&self.crd["metadata"]["name"]);
        chosen.with_context(|| format!("{name} does not serve {}", wanted.unwrap_or("any version")))
    }

    fn types(&self, version: &Value, module: &str) -> (File, Kind) {
        let spec = &self.crd["spec"];
        let types = kubewright_crd::module(&self.crd, version, self.is_owned);
        let fingerprint = if self.is_owned {
            imported::fingerprint(&self.crd)
        } else {
            String::new()
        };
        let file = File {
            path: rust_path(module),
            text: format!(
                "{} Import it again to update it.\n{fingerprint}\n{}",
                header(&self.crd),
                types.source
            ),
            style: Some(Style::Public),
        };
        let kind = Kind {
            origin: Origin::Imported,
            name: text(&spec["names"]["kind"]).to_owned(),
            group: text(&spec["group"]).to_owned(),
            version: text(&version["name"]).to_owned(),
            plural: text(&spec["names"]["plural"]).to_owned(),
            namespaced: spec["scope"] != "Cluster",
            module: format!("api::imported::{module}"),
            type_name: types.root,
            file: file.path.clone(),
            ..Kind::default()
        };
        (file, kind)
    }
}

/// A kind that was imported before it was owned may have one already.
fn add_controller(edits: &mut Edits<'_>, kind: &Kind) -> Result<()> {
    let declared = kinds::declared(edits.project)?;
    let part = Subject::new(edits, &declared, kind.clone()).controller(edits);
    if part.files.iter().any(|file| edits.read(&file.path).is_some()) {
        return Ok(());
    }
    write(edits, &part)
}

fn data(path: String, text: String) -> File {
    File {
        path,
        text,
        style: None,
    }
}

fn rust_path(module: &str) -> String {
    format!("{DIRECTORY}/{module}.rs")
}

fn yaml_path(module: &str) -> String {
    format!("{DIRECTORY}/{module}.yaml")
}

fn json_path(crd_name: &str) -> String {
    format!("{IMPORTED_CRDS}/{crd_name}.json")
}

/// A kind whose name another group has taken gets a longer one.
fn module_name(edits: &Edits<'_>, crd: &Value) -> Result<String> {
    let kind = text(&crd["spec"]["names"]["kind"]);
    let group = text(&crd["spec"]["group"]).replace(['.', '-'], "_");
    let candidates = [names::module(kind), names::module(&format!("{kind}_{group}"))];
    let found = |module: &&String| edits.read(&rust_path(module));
    let earlier = candidates
        .iter()
        .find(|module| found(module).is_some_and(|old| imported::is_from(&old, crd)));
    let module = earlier.or_else(|| candidates.iter().find(|module| found(module).is_none()));
    module
        .cloned()
        .with_context(|| format!("{} is in the way; move it", rust_path(&candidates[0])))
}

/// The CRD without what a cluster added.
fn as_written(crd: &Value) -> Value {
    let mut metadata = json!({"name": crd["metadata"]["name"]});
    for field in ["labels", "annotations"] {
        for (key, value) in entries(&crd["metadata"][field]) {
            if !key.starts_with("kubectl.kubernetes.io/") {
                metadata[field][key] = value.clone();
            }
        }
    }
    json!({"apiVersion": crd["apiVersion"], "kind": crd["kind"], "metadata": metadata, "spec": crd["spec"]})
}

/// No test has the other project's conversion webhook.
fn for_tests(crd: &Value) -> Value {
    let mut crd = as_written(crd);
    if let Some(spec) = crd["spec"].as_object_mut() {
        spec.remove("conversion");
    }
    // Catalogs keep each version in a file of its own, whether or not it is the stored one.
    if let Some(Value::Array(all)) = crd.pointer_mut("/spec/versions")
        && let [Value::Object(only)] = &mut all[..]
    {
        only.insert("storage".to_owned(), true.into());
    }
    crd.sort_all_objects();
    crd
}
