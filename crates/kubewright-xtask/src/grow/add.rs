//! `cargo xtask new`.

use anyhow::{Context, Result, bail, ensure};

use super::Named;
use super::kinds::{self, API, Kind, Origin};
use super::parts::{self, Part, Subject, parent_module};
use crate::edit::modules::{Style, declare};
use crate::edit::{Edits, dependencies, names};
use crate::project::Project;
use crate::upgrade::{Record, set_aside};

#[derive(clap::Args)]
pub(crate) struct New {
    #[command(subcommand)]
    what: Addition,
    /// Show what would change, and change nothing
    #[arg(long, global = true)]
    dry_run: bool,
}

#[derive(clap::Subcommand)]
enum Addition {
    /// Add a kind, with its reconciler, sample and tests
    #[command(after_help = "Example: cargo xtask new api Backup --group storage.example.com --cluster-scoped")]
    Api(Api),
    /// Add a reconciler for a built-in or imported kind, or for one of yours that has none
    #[command(after_help = "Example: cargo xtask new controller Namespace")]
    Controller(Named),
    /// Add a validator and a mutator for any kind
    #[command(after_help = "Example: cargo xtask new webhook Backup")]
    Webhook(Named),
    /// Serve another version of a kind, with its conversion and a round-trip test
    #[command(after_help = "Example: cargo xtask new version Backup v2")]
    Version {
        #[command(flatten)]
        named: Named,
        /// The new version, such as v2 or v1beta1
        version: String,
    },
}

#[derive(clap::Args)]
struct Api {
    /// The kind, such as Backup
    kind: String,
    /// The API group. The default is the project's first
    #[arg(long)]
    group: Option<String>,
    /// The first version
    #[arg(long, default_value = "v1")]
    version: String,
    /// The plural, if English's rules do not give it
    #[arg(long)]
    plural: Option<String>,
    /// Its objects have no namespace
    #[arg(long)]
    cluster_scoped: bool,
    /// Add no reconciler
    #[arg(long)]
    no_controller: bool,
    /// Its reconciler keeps a resource outside the cluster, such as a bucket, and not a Deployment
    #[arg(long, conflicts_with = "no_controller")]
    outside: bool,
}

pub(crate) fn run(project: &Project, args: &New) -> Result<()> {
    if !args.dry_run {
        set_aside::put_back(project)?;
    }
    let mut edits = Edits::new(project);
    let declared = kinds::declared(project)?;
    let subject = |named: &Named| {
        let stored = parts::stored(&edits, &kinds::find(project, &declared, named)?)?;
        anyhow::Ok(Subject::new(&edits, &declared, stored))
    };
    let parts = match &args.what {
        Addition::Api(api) => {
            let subject = Subject::new(&edits, &declared, new_kind(project, &declared, api)?);
            match (api.outside, api.no_controller) {
                (true, _) => vec![subject.outside_api(), subject.outside_reconciler()],
                (false, true) => vec![subject.api(true)],
                (false, false) => vec![subject.api(false), subject.reconciler()],
            }
        }
        Addition::Controller(named) => vec![subject(named)?.controller(&edits)],
        Addition::Webhook(named) => {
            let subject = subject(named)?;
            let mut part = subject.webhook();
            part.files.truncate(if subject.has_sample(&edits) { 2 } else { 1 });
            vec![part]
        }
        Addition::Version { named, version } => {
            let subject = subject(named)?;
            let version = names::version(version)?;
            let Kind { name, file, origin, .. } = &subject.kind;
            ensure!(
                *origin == Origin::Own,
                "{name} is another project's kind, so its versions are theirs to add"
            );
            let exists = declared
                .iter()
                .any(|it| it.is_version_of(&subject.kind) && it.version == version);
            ensure!(!exists, "{name} has the version {version} already");
            let neighbours = declared.iter().filter(|it| it.file == *file).count();
            ensure!(
                neighbours == 1,
                "{file} has several kinds; give {name} a file of its own first"
            );
            vec![subject.version(&edits, &version)?]
        }
    };
    for part in parts.iter() {
        write(&mut edits, part)?;
    }
    edits.finish(args.dry_run)
}

fn new_kind(project: &Project, declared: &[Kind], api: &Api) -> Result<Kind> {
    let name = names::kind(&api.kind)?;
    let version = names::version(&api.version)?;
    let own = || declared.iter().filter(|kind| kind.origin == Origin::Own);
    let first = own()
        .find(|kind| kind.group_module().is_none())
        .map(|kind| kind.group.clone());
    let first = first.or_else(|| Some(Record::read(&project.root).ok()?.group));
    let group = names::group(
        api.group
            .as_ref()
            .or(first.as_ref())
            .context("give the API group with --group")?,
    )?;
    let plural = names::plural(api.plural.as_deref(), &name)?;
    let in_group = || declared.iter().filter(|kind| kind.group == group);
    if let Some(Kind { name, .. }) = in_group().find(|kind| kind.name.eq_ignore_ascii_case(&name)) {
        bail!(
            "{group} has the kind {name} already; `cargo xtask new version` adds a version to it, and `cargo xtask remove api {name}` makes room for another"
        );
    }
    if let Some(Kind { name, .. }) = in_group().find(|kind| kind.plural == plural) {
        bail!("{name} has the plural {plural} already; choose another with --plural");
    }
    let group_module = match own().find(|kind| kind.group == group) {
        Some(sibling) => sibling.group_module().map(str::to_owned),
        None if first.is_none_or(|first| first == group) => None,
        None => {
            let short = parts::group_module(group.split('.').next().unwrap_or_default());
            let is_taken = [short.clone(), format!("{short}.rs")]
                .iter()
                .any(|it| project.root.join(API).join(it).exists());
            Some(if is_taken { parts::group_module(&group) } else { short })
        }
    };
    let module = group_module.map_or(version.clone(), |group| format!("{group}::{version}"));
    Ok(Kind {
        file: format!("{API}/{}/{}.rs", module.replace("::", "/"), names::module(&name)),
        module: format!("api::{module}"),
        namespaced: !api.cluster_scoped,
        type_name: name.clone(),
        name,
        group,
        version,
        plural,
        ..Kind::default()
    })
}

pub(super) fn write(edits: &mut Edits<'_>, part: &Part) -> Result<()> {
    for file in &part.files {
        ensure!(
            edits.read(&file.path).is_none(),
            "{} exists already, so nothing was changed",
            file.path
        );
        if !file.path.ends_with(".rs") {
            edits.write(&file.path, file.text.clone());
            continue;
        }
        edits.write_rust(&file.path, &file.text)?;
        if let Some(style) = file.style {
            link(edits, &file.path, style);
        }
        let (package, table) = match file.path.split_once("/tests/") {
            Some((package, _)) => (package, "dev-dependencies"),
            None => (file.path.split("/src/").next().unwrap_or_default(), "dependencies"),
        };
        let crates = [
            "api",
            "k8s-openapi",
            "kube",
            "kubewright",
            "kubewright-test",
            "serde_json",
            "tokio",
            "tracing",
        ];
        let is_used = |name: &&str| {
            let path = format!("{}::", name.replace('-', "_"));
            let starts_word = |at: usize| file.text[..at].ends_with([' ', '[', '<']);
            file.text.match_indices(&path).any(|(at, _)| starts_word(at))
        };
        // A CRD's descriptions may name any crate, and the import knows which it needs.
        let is_imported = file.path.starts_with(crate::imported::DIRECTORY);
        let used: Vec<&str> = crates
            .into_iter()
            .filter(|name| !is_imported && is_used(name))
            .collect();
        dependencies::require(edits, &format!("{package}/Cargo.toml"), table, &used);
    }
    for registration in part.registrations.iter() {
        registration.add(edits);
    }
    Ok(())
}

/// Declares a module, and the directories above it that are new.
fn link(edits: &mut Edits<'_>, path: &str, style: Style) {
    let Some((mut parent, name)) = parent_module(path) else {
        return;
    };
    if let Some(beside) = parent
        .strip_suffix("/mod.rs")
        .map(|directory| format!("{directory}.rs"))
    {
        if edits.read(&beside).is_some() {
            parent = beside;
        } else if edits.read(&parent).is_none() {
            edits.write(&parent, String::new());
            link(edits, &parent, Style::Public);
        }
    }
    declare(edits, &parent, name, style);
}
