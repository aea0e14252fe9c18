//! `cargo xtask remove`.

use anyhow::{Context, Result, ensure};

use super::Named;
use super::import::{Import, MODULES, PREAMBLE};
use super::kinds::{self, Kind, Origin};
use super::parts::{self, File, Part, Subject, parent_module};
use crate::edit::Edits;
use crate::edit::modules::undeclare;
use crate::project::Project;
use crate::shell::step;
use crate::shipped;

#[derive(clap::Args)]
pub(crate) struct Remove {
    #[command(subcommand)]
    what: Removal,
    /// Show what would change, and change nothing
    #[arg(long, global = true)]
    dry_run: bool,
    /// Delete files even if you have edited them
    #[arg(long, global = true)]
    force: bool,
}

#[derive(clap::Subcommand)]
enum Removal {
    /// Remove a kind, with its versions, reconciler, webhooks, sample and tests
    #[command(after_help = "Example: cargo xtask remove api Backup")]
    Api(Named),
    /// Remove a kind's reconciler and its tests
    #[command(after_help = "Example: cargo xtask remove controller Namespace")]
    Controller(Named),
    /// Remove a kind's validator and mutator
    #[command(after_help = "Example: cargo xtask remove webhook Backup --force")]
    Webhook(Named),
    /// Remove what `cargo xtask crd import` wrote, with the reconcilers and webhooks of those kinds
    #[command(after_help = "Example: cargo xtask remove import Certificate Issuer")]
    Import {
        /// The kinds
        #[arg(required = true, value_name = "KIND")]
        kinds: Vec<String>,
        /// Their API group, where two groups have a kind
        #[arg(long)]
        group: Option<String>,
    },
    /// Remove a version that is not the storage version
    #[command(after_help = "Example: cargo xtask remove version Backup v1alpha1")]
    Version {
        #[command(flatten)]
        named: Named,
        /// The version to remove
        version: String,
    },
}

pub(crate) fn run(project: &Project, args: &Remove) -> Result<()> {
    let mut edits = Edits::new(project);
    let declared = kinds::declared(project)?;
    let mut parts = Vec::new();
    let mut advice = Vec::new();
    for named in args.what.named() {
        let versions = kinds::find(project, &declared, &named)?;
        let subject = Subject::new(&edits, &declared, parts::stored(&edits, &versions)?);
        let found = parts_of(&args.what, &edits, &declared, &subject, &versions)?;
        advice.extend(in_clusters(&args.what, &subject.kind, &found));
        parts.extend(found);
    }
    let edited = edited(&edits, &parts);
    ensure!(
        args.force || edited.is_empty(),
        "nothing was changed, as these differ from what `cargo xtask {}` writes. --force deletes them anyway:\n{}",
        if matches!(args.what, Removal::Import { .. }) {
            "crd import"
        } else {
            "new"
        },
        edited.join("\n")
    );
    let mut removed = Vec::new();
    for part in &parts {
        for registration in part.registrations.iter().filter(|it| !removed.contains(&&it.call)) {
            registration.remove(&mut edits);
            forget_controller(&mut edits, &registration.call);
        }
        removed.extend(part.registrations.iter().map(|it| &it.call));
        for file in part.files.iter() {
            unlink(&mut edits, &file.path, file.style.is_some());
        }
    }
    edits.finish(args.dry_run)?;
    advice.iter().for_each(step);
    Ok(())
}

/// Takes the controller that `call` registers, if it registers one, out of the record of what was shipped.
fn forget_controller(edits: &mut Edits<'_>, call: &str) {
    let name = call
        .strip_prefix(".controller(\"")
        .and_then(|rest| rest.split('"').next());
    if let Some((name, record)) = name.zip(edits.read(shipped::FILE)) {
        edits.write(shipped::FILE, shipped::without(&record, name));
    }
}

impl Removal {
    fn named(&self) -> Vec<Named> {
        match self {
            Self::Api(named) | Self::Controller(named) | Self::Webhook(named) | Self::Version { named, .. } => {
                vec![named.clone()]
            }
            Self::Import { kinds, group } => {
                let each = kinds.iter().map(|kind| Named {
                    kind: kind.clone(),
                    group: group.clone(),
                });
                each.collect()
            }
        }
    }
}

/// The parts that are there to be removed.
fn parts_of(
    what: &Removal,
    edits: &Edits<'_>,
    declared: &[Kind],
    subject: &Subject,
    versions: &[Kind],
) -> Result<Vec<Part>> {
    let Kind {
        name,
        origin,
        version: storage,
        ..
    } = &subject.kind;
    let is_own = *origin == Origin::Own;
    // A reconciler of one's own kind may have been written in any of these ways, and another kind's only in the last.
    let controller = || {
        [
            subject.reconciler(),
            subject.outside_reconciler(),
            subject.controller(edits),
        ]
        .into_iter()
        .skip(if is_own { 0 } else { 2 })
    };
    let version_part = |kind: &Kind| {
        let mut part = subject.version(edits, &kind.version)?;
        // If this was once the storage version, the conversion and its test came with the one that is now.
        let reverse = Subject::new(edits, declared, kind.clone())
            .version(edits, storage)?
            .files;
        let path = kind.path().replacen("api", "crate", 1);
        if reverse
            .get(1)
            .and_then(|file| edits.read(&file.path))
            .is_some_and(|text| text.contains(&path))
        {
            part.files.extend(reverse.into_iter().skip(1));
        }
        anyhow::Ok(part)
    };
    let mut parts: Vec<Part> = match what {
        Removal::Controller(_) => controller().collect(),
        Removal::Webhook(_) => vec![subject.webhook()],
        Removal::Import { .. } if *origin != Origin::Imported => anyhow::bail!("{name} was not imported"),
        Removal::Import { .. } => controller().chain([subject.webhook()]).collect(),
        Removal::Api(_) if *origin == Origin::Imported => {
            anyhow::bail!("{name} is not one of this project's kinds; use `cargo xtask remove import`")
        }
        Removal::Api(_) | Removal::Version { .. } if !is_own => {
            anyhow::bail!("{name} is not one of this project's kinds")
        }
        Removal::Version { version, .. } => {
            let found = versions.iter().find(|it| it.version == *version);
            let found = found.with_context(|| format!("{name} has no version {version}"))?;
            ensure!(
                version != storage,
                "{version} is the storage version of {name}; register another with `.crd` first"
            );
            vec![version_part(found)?]
        }
        Removal::Api(_) => {
            let others = versions.iter().filter(|it| it.version != *storage);
            let others: Vec<Part> = others.map(version_part).collect::<Result<_>>()?;
            controller()
                .chain([subject.webhook()])
                .chain(others)
                .chain([subject.api(true), subject.outside_api()])
                .collect()
        }
    };
    // The reconciler of the kind GitWebhook is where the webhook of the kind Git would be.
    let is_its = |file: &File| {
        // With `#[resource]`, the type's own file names only its spec.
        let names_it = |text: String| {
            text.split(|c: char| !c.is_alphanumeric())
                .any(|word| [Some(word), word.strip_suffix("Spec")].contains(&Some(&subject.kind.type_name)))
        };
        edits.read(&file.path).is_some_and(names_it)
    };
    parts.retain(|part| part.files.first().is_some_and(is_its));
    for part in parts.iter_mut() {
        part.files.retain(is_its);
    }
    if let Removal::Import { .. } = what {
        parts.push(Import::saved(edits, &subject.kind)?.written(edits, &subject.kind)?);
    }
    ensure!(
        !parts.is_empty(),
        "{name} has none where `cargo xtask new` would have put it"
    );
    Ok(parts)
}

/// The files that are not as any of the parts would write them, formatting aside.
fn edited<'a>(edits: &Edits<'_>, parts: &'a [Part]) -> Vec<&'a str> {
    let files = || parts.iter().flat_map(|part| &part.files);
    let tidy = |path: &str, text: &str| {
        path.ends_with(".rs")
            .then(|| edits.format(text).ok())
            .flatten()
            .unwrap_or_else(|| text.to_owned())
    };
    let paths: std::collections::BTreeSet<&str> = files().map(|file| &*file.path).collect();
    let is_edited = |path: &&str| {
        let found = edits.read(path).map(|text| tidy(path, &text));
        found.is_some_and(|found| !files().any(|file| file.path == *path && tidy(path, &file.text) == found))
    };
    paths.into_iter().filter(is_edited).collect()
}

/// Removes a file, its declaration, and the directories above it that are left empty.
fn unlink(edits: &mut Edits<'_>, path: &str, is_module: bool) {
    if edits.read(path).is_none() {
        return;
    }
    edits.remove(path);
    if !is_module {
        return;
    }
    let Some((parent, name)) = parent_module(path) else {
        return;
    };
    let beside = parent
        .strip_suffix("/mod.rs")
        .map(|directory| format!("{directory}.rs"));
    undeclare(
        edits,
        &beside
            .filter(|beside| edits.read(beside).is_some())
            .unwrap_or(parent.clone()),
        name,
    );
    let is_bare = |text: String| text.trim().is_empty() || (parent == MODULES && text.trim() == PREAMBLE.trim());
    if parent.ends_with("/mod.rs") && edits.read(&parent).is_some_and(is_bare) {
        unlink(edits, &parent, true);
    }
}

fn in_clusters(
    what: &Removal,
    Kind {
        name, plural, group, ..
    }: &Kind,
    parts: &[Part],
) -> Option<String> {
    let hooks = "If the operator has no webhook left, delete its ValidatingWebhookConfiguration and \
                 MutatingWebhookConfiguration, or they will refuse every change";
    let rest = match what {
        Removal::Api(_) => format!(
            "before you deploy this, run `kubectl delete crd {plural}.{group}`, so that the running operator cleans up. \
             It deletes every {name}, so the cluster may first ask you to remove a label. {hooks}"
        ),
        Removal::Controller(_) => format!(
            "the children of each {name} stay, and so do this controller's finalizers. Delete the objects before you \
             deploy this, or leave a `kubewright::Retired` controller of the same name to release them"
        ),
        // With no reconciler, webhook or shipped CRD, it was only types.
        Removal::Import { .. } if parts.iter().all(|part| part.registrations.is_empty()) => return None,
        Removal::Import { .. } => format!(
            "leave the CRD of {name} installed, as deleting it deletes every {name}. \
             This operator's finalizers stay on the objects until you remove them. {hooks}"
        ),
        Removal::Webhook(_) => format!("deploy this, which takes {name} out of the webhook configurations. {hooks}"),
        Removal::Version { version, .. } => format!(
            "move every client off {version}. If it was ever the storage version, run the operator's `migrate` \
             command before you deploy this"
        ),
    };
    Some(format!("In each cluster that has the operator: {rest}"))
}
