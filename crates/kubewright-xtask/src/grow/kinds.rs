//! The kinds that a project can name: its own and imported ones from its source, and built-in ones from k8s-openapi's.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use proc_macro2::TokenTree;

use super::Named;
use crate::edit::names;
use crate::edit::syntax::{parse, range};
use crate::project::Project;

pub(super) const API: &str = "crates/api/src";

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Origin {
    #[default]
    Own,
    Imported,
    BuiltIn,
}

/// One version of a kind.
#[derive(Clone, Default)]
pub(super) struct Kind {
    pub(super) origin: Origin,
    pub(super) name: String,
    pub(super) group: String,
    pub(super) version: String,
    pub(super) plural: String,
    pub(super) namespaced: bool,
    pub(super) has_status: bool,
    /// The path of the module that exports it, and the name of its type.
    pub(super) module: String,
    pub(super) type_name: String,
    /// The file that defines it, and the place of the version's literal there.
    pub(super) file: String,
    pub(super) version_at: Range<usize>,
}

impl Kind {
    pub(super) fn path(&self) -> String {
        format!("{}::{}", self.module, self.type_name)
    }

    pub(super) fn is_version_of(&self, other: &Self) -> bool {
        self.name == other.name && self.group == other.group
    }

    /// The module of its group. The project's first group has none.
    pub(super) fn group_module(&self) -> Option<&str> {
        if self.origin != Origin::Own {
            return None;
        }
        let (group, _version) = self.module.strip_prefix("api::")?.rsplit_once("::")?;
        Some(group)
    }
}

fn sources(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let mut files: Vec<_> = paths
        .flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] })
        .collect();
    files.retain(|path| path.extension().is_some_and(|it| it == "rs"));
    files.sort();
    files
}

/// Every struct in the API crate that has `#[resource(..)]` or `#[kube(..)]`, or that an import has made a `Resource`.
pub(super) fn declared(project: &Project) -> Result<Vec<Kind>> {
    let root = project.root.join(API);
    let mut kinds = Vec::new();
    anyhow::ensure!(
        root.is_dir(),
        "{API} does not exist, and this command needs the template's layout"
    );
    for path in sources(&root) {
        let relative = path.strip_prefix(&root)?.to_string_lossy();
        let file = format!("{API}/{relative}");
        let text = fs::read_to_string(&path)?.replace("\r\n", "\n");
        let syntax = parse(&text).with_context(|| format!("{file} does not parse; `cargo check` says where"))?;
        let mut module: Vec<&str> = relative.trim_end_matches(".rs").split('/').collect();
        let origin = if module.first() == Some(&"imported") {
            Origin::Imported
        } else {
            Origin::Own
        };
        let found = syntax.items.iter().filter_map(|item| match item {
            syn::Item::Struct(item) => from_attributes(item),
            syn::Item::Impl(item) if origin == Origin::Imported => from_constants(item),
            _ => None,
        });
        for kind in found {
            // The template's files are flattened into their directory's module.
            if origin == Origin::Own && module.last() != Some(&&*kind.version) {
                module.pop();
            }
            let module = ["api"].iter().chain(&module).copied().collect::<Vec<_>>().join("::");
            kinds.push(Kind {
                origin,
                module,
                file: file.clone(),
                ..kind
            });
        }
    }
    Ok(kinds)
}

fn from_attributes(spec: &syn::ItemStruct) -> Option<Kind> {
    let is_called = |it: &syn::Attribute, name: &str| it.path().segments.last().is_some_and(|last| last.ident == name);
    let is_a_resource = spec.attrs.iter().any(|it| is_called(it, "resource"));
    let lists = spec
        .attrs
        .iter()
        .filter(|it| is_called(it, "kube") || is_called(it, "resource"))
        .filter_map(|it| it.meta.require_list().ok());
    let tokens: Vec<TokenTree> = lists.flat_map(|list| list.tokens.clone()).collect();
    let position = |key: &str| {
        tokens
            .iter()
            .position(|token| matches!(token, TokenTree::Ident(it) if it == key))
    };
    let literal = |key: &str| syn::parse2::<syn::LitStr>(tokens.get(position(key)? + 2)?.clone().into()).ok();
    let text = |key: &str| literal(key).map(|it| it.value());
    let from_its_name = || Some(spec.ident.to_string().strip_suffix("Spec")?.to_owned());
    let name = text("kind").or_else(from_its_name)?;
    Some(Kind {
        group: text("group")?,
        version: text("version")?,
        plural: text("plural").or_else(|| names::plural(None, &name).ok())?,
        namespaced: if is_a_resource {
            position("cluster_scoped").is_none()
        } else {
            position("namespaced").is_some()
        },
        has_status: if is_a_resource {
            position("no_status").is_none()
        } else {
            position("status").is_some()
        },
        type_name: text("root").unwrap_or_else(|| name.clone()),
        version_at: range(&literal("version")?),
        name,
        ..Kind::default()
    })
}

fn from_constants(implementation: &syn::ItemImpl) -> Option<Kind> {
    let last_name = |of: &syn::Type| match of {
        syn::Type::Path(path) => Some(path.path.segments.last()?.ident.to_string()),
        _ => None,
    };
    let constant = |name: &str| {
        implementation.items.iter().find_map(|item| match item {
            syn::ImplItem::Const(syn::ImplItemConst {
                ident,
                expr:
                    syn::Expr::Lit(syn::ExprLit {
                        lit: syn::Lit::Str(text),
                        ..
                    }),
                ..
            }) if ident == name => Some(text.value()),
            _ => None,
        })
    };
    let is_namespaced = |item: &syn::ImplItem| matches!(item, syn::ImplItem::Type(scope) if last_name(&scope.ty).is_some_and(|it| it == "NamespaceResourceScope"));
    Some(Kind {
        name: constant("KIND")?,
        group: constant("GROUP")?,
        version: constant("VERSION")?,
        plural: constant("URL_PATH_SEGMENT")?,
        namespaced: implementation.items.iter().any(is_namespaced),
        type_name: last_name(&implementation.self_ty)?,
        ..Kind::default()
    })
}

fn built_in(project: &Project) -> Result<Vec<Kind>> {
    let package = project.all_packages()?.into_iter().find(|it| it.name == "k8s-openapi");
    let manifest = package.context("the project has no k8s-openapi")?.manifest_path;
    let release: Vec<_> = kubewright_tools::KUBERNETES_VERSION.split('.').take(2).collect();
    let root = manifest
        .as_std_path()
        .with_file_name("src")
        .join(format!("v{}", release.join("_")));
    let kind = |path: &PathBuf| {
        let text = fs::read_to_string(path)
            .ok()
            .filter(|text| text.contains("impl crate::ListableResource for"))?;
        let constant = |name: &str| {
            Some(
                text.split_once(&format!("const {name}: "))?
                    .1
                    .split('"')
                    .nth(1)?
                    .to_owned(),
            )
        };
        Some(Kind {
            origin: Origin::BuiltIn,
            name: constant("KIND")?,
            type_name: constant("KIND")?,
            group: constant("GROUP")?,
            version: constant("VERSION")?,
            plural: constant("URL_PATH_SEGMENT")?,
            module: format!(
                "k8s_openapi::{}",
                path.parent()?.strip_prefix(&root).ok()?.to_str()?.replace('/', "::")
            ),
            ..Kind::default()
        })
    };
    Ok(sources(&root).iter().filter_map(kind).collect())
}

/// The versions of the kind that the user means, best first. The project's kinds come before the built-in ones.
pub(super) fn find(project: &Project, declared: &[Kind], named: &Named) -> Result<Vec<Kind>> {
    let name = names::capitalize(&named.kind);
    let group = named.group.as_deref().map(str::to_lowercase);
    let group_of = |kind: &Kind| {
        if kind.group.is_empty() {
            "core".to_owned()
        } else {
            kind.group.clone()
        }
    };
    let fits = |kind: &Kind| {
        names::capitalize(&kind.name).eq_ignore_ascii_case(&name) && group.iter().all(|it| *it == group_of(kind))
    };
    let mut found: Vec<Kind> = declared.iter().filter(|kind| fits(kind)).cloned().collect();
    if found.is_empty() {
        found = built_in(project)?.into_iter().filter(fits).collect();
    }
    found.sort_by_key(|kind| std::cmp::Reverse(kube::core::Version::parse(&kind.version).priority()));
    let groups: std::collections::BTreeSet<String> = found.iter().map(group_of).collect();
    match groups.len() {
        0 => bail!(
            "there is no kind {name}{} here or in Kubernetes; add it with `cargo xtask new api` or `cargo xtask crd import`",
            group.map(|group| format!(" of the group {group}")).unwrap_or_default()
        ),
        1 => Ok(found),
        _ => bail!(
            "several groups have {name}; choose with --group: {}",
            Vec::from_iter(groups).join(", ")
        ),
    }
}
