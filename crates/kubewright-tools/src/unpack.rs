use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};

/// Unpacks the programs of a conda package into `directory`. Ours are self-contained, so the rest is left out.
pub(crate) fn programs(name: &str, package: File, directory: &Path) -> Result<()> {
    if name.ends_with(".tar.bz2") {
        return from_tar(bzip2::read::MultiBzDecoder::new(package), directory);
    }
    let mut zip = zip::ZipArchive::new(package)?;
    let inner = zip
        .file_names()
        .find(|name| name.starts_with("pkg-"))
        .context("the package has no files")?
        .to_owned();
    from_tar(zstd::Decoder::new(zip.by_name(&inner)?)?, directory)
}

fn from_tar(reader: impl Read, directory: &Path) -> Result<()> {
    for entry in tar::Archive::new(reader).entries()? {
        let mut entry = entry?;
        if entry.path()?.starts_with("bin") {
            entry.unpack_in(directory)?;
        }
    }
    Ok(())
}
