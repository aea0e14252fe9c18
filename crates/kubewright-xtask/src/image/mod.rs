//! `cargo xtask image`.

mod artifact;
mod binary;
mod built;
mod crates;
mod elf;
mod oci;
mod packing;
mod platform;
mod registry;
mod sbom;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use oci_client::Reference;

use self::artifact::Artifact;
pub(crate) use self::built::platforms_of;
use self::oci::Image;
use self::packing::{pack, pack_directory, write};
use self::platform::Platform;
use crate::kind;
use crate::project::Project;
use crate::shell::step;

#[derive(clap::Args)]
pub(crate) struct ImageArgs {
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
    /// Make an index, with an image and an SBOM for each of these: linux/amd64,linux/arm64. The default is a plain
    /// image for this machine's processor
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    platform: Vec<Platform>,
    /// Pack this static Linux executable, such as one from a cross compiler, and build nothing. Repeat it for an index
    #[arg(long, value_name = "FILE")]
    binary: Vec<PathBuf>,
    /// Compile in Docker, by the Dockerfile
    #[arg(long, conflicts_with = "binary")]
    docker: bool,
    /// Pack this directory in place of the operator, as the root of an image for this machine's processor
    #[arg(long, value_name = "DIRECTORY", requires_all = ["tag", "output"], conflicts_with_all = ["binary", "docker", "platform"])]
    files: Option<PathBuf>,
}

pub(crate) async fn run(project: &Project, args: &ImageArgs) -> Result<()> {
    let tag = args.tag.clone().unwrap_or_else(|| format!("{}:dev", project.label()));
    let reference = reference(&tag)?;
    let artifact = match &args.files {
        Some(root) => pack_directory(root, Vec::new())?,
        None => pack(project, &binaries(project, args).await?, !args.platform.is_empty())?,
    };
    let default_archive = || project.target.join(format!("image/{}.tar", project.operator));
    let archive = args.output.clone().unwrap_or_else(default_archive);
    save(&artifact, &reference, &archive)?;
    built::remember(project, &reference, &artifact.platforms())?;
    if let Some(cluster) = &args.kind {
        step(format!("Loading {tag} into the kind cluster {cluster}"));
        kind::load(cluster, &archive).await?;
    }
    if args.push {
        step(format!("Pushing {reference}"));
        registry::push(&artifact, &reference).await?;
    }
    println!("{tag}@{}", artifact.digest());
    Ok(())
}

/// The operator's executable for each platform.
async fn binaries(project: &Project, args: &ImageArgs) -> Result<BTreeMap<Platform, Vec<u8>>> {
    let mut binaries = BTreeMap::new();
    for path in &args.binary {
        let content = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let platform = elf::platform_of(&content)?;
        let is_wanted = args.platform.is_empty() || args.platform.contains(&platform);
        ensure!(
            is_wanted,
            "{} is for {platform}, which --platform does not name",
            path.display()
        );
        ensure!(
            binaries.insert(platform, content).is_none(),
            "two executables are for {platform}; give one"
        );
    }
    let wanted = match args.platform.is_empty() && binaries.is_empty() {
        true => vec![Platform::of_this_machine()?],
        false => args.platform.clone(),
    };
    for platform in wanted {
        if binaries.contains_key(&platform) {
            continue;
        }
        ensure!(
            args.binary.is_empty(),
            "no executable is for {platform}; give one with --binary"
        );
        let content = match args.docker {
            true => binary::build_in_docker(project, platform)?,
            false => binary::build(project, platform, "release").await?,
        };
        binaries.insert(elf::platform_of(&content)?, content);
    }
    Ok(binaries)
}

/// Builds the image into `archive`, and returns its name, whose tag changes with its content.
pub(crate) async fn build_for_tests(project: &Project, release: bool, archive: &Path) -> Result<String> {
    let profile = if release { "release" } else { "dev" };
    let content = binary::build(project, Platform::of_this_machine()?, profile).await?;
    let artifact = pack(project, &[(elf::platform_of(&content)?, content)].into(), false)?;
    let tag = format!(
        "{}:e2e-{}",
        project.label(),
        &artifact.digest()["sha256:".len()..][..12]
    );
    save(&artifact, &reference(&tag)?, archive).map(|()| tag)
}

/// Pushes an image of the files in `root`, with these labels. Returns its digest.
pub(crate) async fn push_directory(
    root: &Path,
    labels: Vec<(String, String)>,
    reference: &Reference,
) -> Result<String> {
    let artifact = pack_directory(root, labels)?;
    step(format!("Pushing {reference}"));
    registry::push(&artifact, reference).await?;
    Ok(artifact.digest())
}

pub(crate) fn reference(tag: &str) -> Result<Reference> {
    let help =
        || format!("`{tag}` is not an image name; write it in lowercase, like registry.example.com/team/operator:1.0");
    let reference: Reference = tag.parse().with_context(help)?;
    ensure!(
        reference.digest().is_none(),
        "`{tag}` has a digest, which is known only after the build; give a tag"
    );
    Ok(reference)
}

fn save(artifact: &Artifact, reference: &Reference, archive: &Path) -> Result<()> {
    write(archive, &artifact.archive(reference)?)?;
    let size = |image: &Image| {
        format!(
            "{} ({:.1} MB compressed)",
            image.platform,
            image.layer.len() as f64 / 1e6
        )
    };
    let sizes: Vec<String> = artifact.images.iter().map(size).collect();
    step(format!("Wrote {} for {}", archive.display(), sizes.join(" and ")));
    Ok(())
}
