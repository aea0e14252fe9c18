//! `cargo xtask image`.

mod binary;
mod oci;
mod registry;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use oci_client::Reference;

use self::oci::{Image, Provenance};
use crate::kind;
use crate::project::Project;
use crate::shell::step;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The image's name. The default is <operator>:dev, as in deploy/base
    #[arg(long, value_name = "REFERENCE")]
    tag: Option<String>,
    /// Where to write the archive, which is both an OCI layout and what `docker load` takes
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Load the image into this kind cluster
    #[arg(long, value_name = "CLUSTER", num_args = 0..=1, default_missing_value = "kind")]
    kind: Option<String>,
    /// Push the image, with the credentials of `docker login`
    #[arg(long, requires = "tag")]
    push: bool,
    /// Pack this static Linux executable, such as one from a cross compiler, and build nothing
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// Compile in Docker, by the Dockerfile. This is the default on systems other than Linux
    #[arg(long, conflicts_with = "binary")]
    docker: bool,
    /// Pack this directory in place of the operator, as the root of an image for this machine's processor
    #[arg(long, value_name = "DIRECTORY", requires_all = ["tag", "output"], conflicts_with_all = ["binary", "docker"])]
    files: Option<PathBuf>,
}

pub(crate) async fn run(project: &Project, args: &Args) -> Result<()> {
    let tag = args.tag.clone().unwrap_or_else(|| format!("{}:dev", project.label()));
    let reference = reference(&tag)?;
    let image = match (&args.files, &args.binary) {
        (Some(root), _) => pack_directory(root)?,
        (None, Some(path)) => pack(
            project,
            &fs::read(path).with_context(|| format!("cannot read {}", path.display()))?,
        )?,
        (None, None) => pack(project, &binary::build(project, "release", args.docker)?)?,
    };
    let archive = args
        .output
        .clone()
        .unwrap_or_else(|| project.target.join(format!("image/{}.tar", project.operator)));
    save(&image, &reference, &archive)?;
    if let Some(cluster) = &args.kind {
        step(format!("Loading {tag} into the kind cluster {cluster}"));
        kind::load(cluster, &archive).await?;
    }
    if args.push {
        step(format!("Pushing {reference}"));
        registry::push(&image, &reference).await?;
    }
    println!("{tag}@{}", image.digest());
    Ok(())
}

/// Builds the image into `archive`, and returns its name, whose tag changes with its content.
pub(crate) fn build_for_tests(project: &Project, release: bool, archive: &Path) -> Result<String> {
    let image = pack(
        project,
        &binary::build(project, if release { "release" } else { "dev" }, false)?,
    )?;
    let tag = format!("{}:e2e-{}", project.label(), &image.digest()["sha256:".len()..][..12]);
    save(&image, &reference(&tag)?, archive).map(|()| tag)
}

fn reference(tag: &str) -> Result<Reference> {
    let help =
        || format!("`{tag}` is not an image name; write it in lowercase, like registry.example.com/team/operator:1.0");
    let reference: Reference = tag.parse().with_context(help)?;
    ensure!(
        reference.digest().is_none(),
        "`{tag}` has a digest, which is known only after the build; give a tag"
    );
    Ok(reference)
}

fn pack(project: &Project, binary: &[u8]) -> Result<Image> {
    let field = |name: &str| project.package[name].as_str().map(str::to_owned);
    let time = std::env::var("SOURCE_DATE_EPOCH")
        .ok()
        .or_else(|| project.git(&["log", "-1", "--format=%ct"]));
    let annotations = [
        ("title", Some(project.operator.clone())),
        ("description", field("description")),
        ("version", field("version")),
        ("licenses", field("license")),
        ("source", field("repository")),
        ("revision", project.git(&["rev-parse", "--verify", "HEAD"])),
    ];
    let provenance = Provenance {
        created: time
            .map_or(Ok(0), |time| time.parse())
            .context("SOURCE_DATE_EPOCH must be a number of seconds")?,
        annotations: annotations
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
            .collect(),
    };
    Image::new(binary, binary::architecture(binary)?, &provenance)
}

fn pack_directory(root: &Path) -> Result<Image> {
    ensure!(
        root.is_dir(),
        "{} is no directory; --files takes the image's root",
        root.display()
    );
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    // The project's name, version and licence are not those of these files.
    let provenance = Provenance {
        created: 0,
        annotations: Vec::new(),
    };
    Image::of_directory(root, architecture, &provenance).with_context(|| format!("cannot pack {}", root.display()))
}

fn save(image: &Image, reference: &Reference, archive: &Path) -> Result<()> {
    let content = image.archive(reference)?;
    let written = fs::create_dir_all(archive.parent().unwrap_or(archive)).and_then(|()| fs::write(archive, content));
    written.with_context(|| format!("cannot write {}", archive.display()))?;
    step(format!(
        "Wrote {} ({:.1} MB compressed)",
        archive.display(),
        image.layer.len() as f64 / 1e6
    ));
    Ok(())
}
