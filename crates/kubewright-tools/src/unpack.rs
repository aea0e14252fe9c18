use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::releases::Release;

/// Unpacks those directories of a conda package into `directory` that `parts` names.
pub(crate) fn package(name: &str, package: File, directory: &Path, parts: &[&str]) -> Result<()> {
    if name.ends_with(".tar.bz2") {
        return from_tar(bzip2::read::MultiBzDecoder::new(package), directory, parts);
    }
    let mut zip = zip::ZipArchive::new(package)?;
    let inner = zip
        .file_names()
        .find(|name| name.starts_with("pkg-"))
        .context("the package has no files")?
        .to_owned();
    from_tar(zstd::Decoder::new(zip.by_name(&inner)?)?, directory, parts)
}

fn from_tar(reader: impl Read, directory: &Path, parts: &[&str]) -> Result<()> {
    for entry in tar::Archive::new(reader).entries()? {
        let mut entry = entry?;
        let path = entry.path()?;
        if parts.iter().any(|part| path.starts_with(part)) {
            entry.unpack_in(directory)?;
        }
    }
    Ok(())
}

/// Unpacks a release's programs into `bin` in `directory`.
pub(crate) fn release(release: Release, file: File, directory: &Path) -> Result<()> {
    let bin = directory.join("bin");
    fs::create_dir(&bin)?;
    let write = |program: &str, content: &mut dyn Read| {
        let mut target = File::create(bin.join(program))?;
        std::io::copy(content, &mut target)?;
        target.set_permissions(fs::Permissions::from_mode(0o755))
    };
    if release.file.ends_with(".tar.xz") {
        // This is zig, which needs the libraries that lie beside it.
        let mut tar = Command::new("tar");
        tar.args(["-xJf", "-", "--strip-components=1"])
            .current_dir(&bin)
            .stdin(file);
        ensure!(
            tar.status().context("cannot run tar")?.success(),
            "cannot unpack {}; install xz",
            release.file
        );
    } else if release.file.ends_with(".tar.gz") {
        for entry in tar::Archive::new(flate2::read::GzDecoder::new(file)).entries()? {
            let mut entry = entry?;
            let path = entry.path()?.into_owned();
            let is_it = |program: &&&str| path.ends_with(program) && entry.header().entry_type().is_file();
            if let Some(program) = release.programs.iter().find(is_it) {
                write(program, &mut entry)?;
            }
        }
    } else if let [program] = release.programs {
        write(program, &mut &file)?;
    }
    let missing = release.programs.iter().find(|program| !bin.join(program).is_file());
    missing.map_or(Ok(()), |program| anyhow::bail!("{} has no {program}", release.file))
}
