//! `cargo xtask bundle`. Each version's bundle stays in `deploy/olm/bundles`, and the catalog follows from them all.

mod catalog;
mod csv;
mod operands;
mod rules;
mod upgrades;

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use kubewright_install::{Install, with_reference_webhooks};
use kubewright_internal::preview::Preview;
use semver::Version;
use serde_json::{Value, json};

use self::catalog::{Entry, LABEL_PREFIX};
use self::csv::{LONGEST_NAME, Release};
use crate::change::{self, Change};
use crate::package::{FILE, Package};
use crate::project::Project;
use crate::session::name_of;
use crate::{accepted, image, preview, sources, yaml};

/// OLM keeps a bundle in a ConfigMap.
const SIZE_LIMIT: usize = 1 << 20;

#[derive(clap::Args)]
pub(crate) struct BundleArgs {
    /// The operator's image. For a cluster without internet access, give it by its digest
    #[arg(long, value_name = "REFERENCE")]
    image: String,
    /// Push the bundle's own image, with the credentials of `docker login`
    #[arg(long)]
    push: bool,
    /// Where the bundles and the catalog are kept
    #[arg(long, value_name = "DIRECTORY", default_value = "deploy/olm")]
    output: PathBuf,
    /// The version of the bundle. The default is the operator's
    #[arg(long)]
    version: Option<Version>,
}

pub(crate) async fn run(project: &Project, args: &BundleArgs) -> Result<()> {
    let operator = project.build()?;
    let description = with_reference_webhooks(project.description_of(&operator)?);
    let metadata = Package::read(&project.root)?.bundle;
    let version = args.version.as_ref().unwrap_or(&project.package.version).clone();
    let icon = csv::icon(&project.root, &metadata.icon);
    let parsed = args.image.parse::<oci_client::Reference>();
    parsed.with_context(|| format!("`{}` is not an image name; correct --image", args.image))?;
    let missing = rules::about_metadata(&metadata, icon.is_some());
    ensure!(
        missing.is_empty(),
        "OperatorHub needs these under `bundle` in {FILE}:\n  {}",
        missing.join("\n  ")
    );
    let refused = rules::about_webhooks(&description);
    ensure!(
        refused.is_empty(),
        "OLM cannot install these webhooks safely:\n  {}",
        refused.join("\n  ")
    );
    rules::advice(&metadata)
        .iter()
        .for_each(|advice| eprintln!("warning: {advice}"));

    let root = project.root.join(&args.output);
    let mut entries = catalog::earlier_entries(&root.join("bundles"))?;
    entries.retain(|entry| entry.version != version);
    let channels = if metadata.channels.is_empty() {
        vec!["stable".to_owned()]
    } else {
        metadata.channels.clone()
    };
    let install = Install::new(&description, "placeholder");
    let name = csv::name_of_version(&description.name, &version);
    ensure!(
        name.len() <= LONGEST_NAME,
        "OLM takes {LONGEST_NAME} characters for the bundle's name, and {name} has more; give a shorter --version"
    );
    let crds = install.crds();
    let (samples, children) = samples(&project.root, &operator, &crds)?;
    let skips = upgrades::skipped(&entries, &version, &metadata.skips)?;
    let release = Release {
        install,
        metadata: &metadata,
        version: &version,
        image: &args.image,
        icon: icon.unwrap_or_default(),
        operands: operands::images(&metadata.related_images, &samples, &children),
        samples,
        replaces: catalog::predecessor(&entries, &version, &channels[0], &skips).map(Entry::name),
        skips,
    };
    let entry = Entry {
        version: version.clone(),
        channels,
        csv: release.cluster_service_version(),
        crds,
    };
    refuse_a_blocked_upgrade(project, &entries, &entry)?;
    let labels = labels(&description.name, &entry.channels);
    let directory = PathBuf::from("bundles").join(version.to_string());
    let mut files = BTreeMap::new();
    files.insert(
        directory.join("metadata/annotations.yaml"),
        yaml::write(&[json!({"annotations": labels})])?,
    );
    for object in [vec![entry.csv.clone()], release.other_objects()].concat() {
        let kind = object["kind"].as_str().unwrap_or_default().to_lowercase();
        // OperatorHub finds the ClusterServiceVersion by this ending.
        let file = directory.join(format!("manifests/{}.{kind}.yaml", name_of(&object)));
        files.insert(file, yaml::write(&[object])?);
    }
    check_size(files.values())?;
    entries.push(entry);
    let catalog = catalog::documents(&description.name, &metadata.image, entries);
    files.insert(
        format!("catalog/{}/catalog.yaml", description.name).into(),
        yaml::write(&catalog)?,
    );
    write(&root, &directory, files)?;

    if args.push {
        let tag = catalog::image_of(&metadata.image, &version);
        let labels = labels.into_iter().collect();
        let digest = image::push_directory(&root.join(directory), labels, &image::reference(&tag)?).await?;
        println!("{tag}@{digest}");
    }
    Ok(())
}

fn labels(package: &str, channels: &[String]) -> BTreeMap<String, String> {
    let values = [
        ("mediatype", "registry+v1"),
        ("manifests", "manifests/"),
        ("metadata", "metadata/"),
        ("package", package),
        ("channels", &channels.join(",")),
        ("channel.default", &channels[0]),
    ];
    values
        .map(|(name, value)| (format!("{LABEL_PREFIX}.{name}.v1"), value.to_owned()))
        .into()
}

fn refuse_a_blocked_upgrade(project: &Project, entries: &[Entry], new: &Entry) -> Result<()> {
    let mut blocked = Vec::new();
    for (version, findings) in upgrades::obstacles(entries, new)? {
        if !accepted::are_all_accepted(findings, &project.root)? {
            blocked.push(version.to_string());
        }
    }
    ensure!(
        blocked.is_empty(),
        "nothing was written: OLM would not upgrade from {} to {}. Make such a change in a new version of the kind. Or copy its line \
         into {}, and tell users of OLM v1 to set spec.install.preflight.crdUpgradeSafety.enforcement to None",
        blocked.join(" or "),
        new.version,
        accepted::FILE
    );
    Ok(())
}

/// The samples as they are written, and the children that they would get.
fn samples(root: &Path, operator: &Path, crds: &[Value]) -> Result<(Vec<Value>, Vec<Value>)> {
    let directory = root.join("deploy/samples");
    if !directory.is_dir() {
        return Ok(Default::default());
    }
    let files = sources::manifests(&directory)?;
    let mut samples = Vec::new();
    for path in &files {
        let objects = kubewright_crd::documents(&sources::read(path)?);
        samples.extend(objects.map_err(|problem| anyhow::anyhow!("{}: {problem}", path.display()))?);
    }
    // An operator may need a flag or a file in order to run at all.
    let preview = preview::of_files(operator, &files, crds, &[]).unwrap_or_else(|error| Preview {
        gaps: vec![format!("the samples have no preview: {error:#}")],
        ..Preview::default()
    });
    for gap in &preview.gaps {
        eprintln!("warning: {gap}; list the images that it would start under bundle.relatedImages in {FILE}");
    }
    Ok((samples, preview.children))
}

fn check_size<'a>(texts: impl Iterator<Item = &'a String>) -> Result<()> {
    let mut size = 0;
    for text in texts {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
        gzip.write_all(text.as_bytes())?;
        size += gzip.finish()?.len();
    }
    ensure!(
        size <= SIZE_LIMIT,
        "the bundle compresses to {size} bytes, and OLM takes {SIZE_LIMIT}; shorten the CRDs' descriptions, or the icon"
    );
    Ok(())
}

/// A manifest that this version's bundle had and no longer has is removed.
fn write(root: &Path, bundle: &Path, mut files: BTreeMap<PathBuf, String>) -> Result<()> {
    let present = fs::read_dir(root.join(bundle).join("manifests"))
        .into_iter()
        .flatten()
        .flatten();
    let mut paths: Vec<PathBuf> = present
        .map(|entry| bundle.join("manifests").join(entry.file_name()))
        .collect();
    paths.extend(files.keys().cloned());
    paths.sort();
    paths.dedup();
    let change = |path: PathBuf| Change {
        old: fs::read_to_string(root.join(&path)).ok(),
        new: files.remove(&path),
        path,
    };
    let changes: Vec<Change> = paths.into_iter().map(change).filter(|it| it.old != it.new).collect();
    change::apply(root, &changes)?;
    changes.iter().for_each(Change::announce);
    Ok(())
}
