//! Where CRDs are read from: files, directories, standard input and git.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, bail, ensure};
use kubewright_crd::SIZE_LIMIT;
use serde_json::Value;

use crate::shell::Run;

fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|found| {
        ["json", "yaml", "yml"]
            .iter()
            .any(|known| found.eq_ignore_ascii_case(known))
    })
}

/// The manifests in a directory and below it, in order.
pub(crate) fn manifests(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(directory).with_context(|| format!("cannot read {}", directory.display()))? {
        let entry = entry?;
        match entry.file_type()?.is_dir() {
            _ if entry.file_name().to_string_lossy().starts_with('.') => {}
            true => found.extend(manifests(&entry.path())?),
            false => found.extend(Some(entry.path()).filter(|path| is_manifest(path))),
        }
    }
    found.sort();
    Ok(found)
}

/// These files, and the manifests in these directories.
pub(crate) fn files(arguments: &[impl AsRef<Path>]) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for argument in arguments.iter().map(AsRef::as_ref) {
        if argument.is_dir() {
            found.extend(manifests(argument)?);
        } else {
            found.push(argument.to_owned());
        }
    }
    Ok(found)
}

pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let source: std::io::Result<Box<dyn Read>> = if path == "-" {
        Ok(Box::new(std::io::stdin()))
    } else {
        File::open(path).map(|file| Box::new(file) as _)
    };
    let read = source.and_then(|source| source.take(SIZE_LIMIT as u64 + 1).read_to_end(&mut bytes));
    read.map(|_| bytes)
        .with_context(|| format!("cannot read {}", path.display()))
}

fn parse(name: &str, bytes: &[u8]) -> Result<Vec<Value>> {
    kubewright_crd::crds(bytes).map_err(|problem| anyhow!("cannot read {name}: {problem}"))
}

/// One file that was read.
pub(crate) struct CrdFile {
    /// What messages call it.
    pub(crate) name: String,
    pub(crate) bytes: Vec<u8>,
    pub(crate) crds: Vec<Value>,
}

/// Reads one file at a time, as a directory may not fit in memory. It is an error if there is no CRD at all.
pub(crate) fn each_file(arguments: &[String], mut take: impl FnMut(CrdFile)) -> Result<()> {
    let mut has_any = false;
    for path in files(arguments)? {
        let name = if path == *"-" {
            "standard input".to_owned()
        } else {
            path.display().to_string()
        };
        let bytes = read(&path)?;
        let crds = parse(&name, &bytes)?;
        has_any |= !crds.is_empty();
        take(CrdFile { name, bytes, crds });
    }
    ensure!(
        has_any,
        "there is no CustomResourceDefinition in {}",
        arguments.join(" or ")
    );
    Ok(())
}

/// One side of a diff. A revision without a path means the path of the `other` side, or else `crds`.
pub(crate) fn side(argument: &str, other: &str) -> Result<Vec<Value>> {
    let crds = if argument == "-" || Path::new(argument).exists() {
        let mut crds = Vec::new();
        each_file(&[argument.to_owned()], |file| crds.extend(file.crds))?;
        crds
    } else {
        let implied = if Path::new(other).exists() {
            other
        } else {
            other.split_once(':').map_or("crds", |(_, path)| path)
        };
        let (revision, path) = argument.split_once(':').unwrap_or((argument, implied));
        from_git(revision, path, !argument.contains(':'))?
    };
    for (index, crd) in crds.iter().enumerate() {
        let name = &crd["metadata"]["name"];
        let differs = |earlier: &Value| earlier["metadata"]["name"] == *name && earlier["spec"] != crd["spec"];
        ensure!(
            !crds[..index].iter().any(differs),
            "{argument} has two different CRDs named {name}; give one of the files"
        );
        ensure!(
            crd["spec"]["versions"][0].is_object(),
            "the CRD {name} in {argument} has no versions; run `cargo xtask crd lint`"
        );
    }
    let mut crds: Vec<Value> = crds;
    crds.sort_by_key(|crd| crd["metadata"]["name"].to_string());
    crds.dedup_by_key(|crd| crd["metadata"]["name"].clone());
    Ok(crds)
}

/// With `may_be_new`, a path that the revision lacks holds no CRDs.
fn from_git(revision: &str, path: &str, may_be_new: bool) -> Result<Vec<Value>> {
    let git = |arguments: &[&str]| Command::new("git").args(arguments).read();
    let Ok(commit) = git(&[
        "rev-parse",
        "--verify",
        "--end-of-options",
        &format!("{revision}^{{commit}}"),
    ]) else {
        bail!("{revision} is no file, directory or git revision; in a shallow clone, fetch it first");
    };
    let listing = git(&["ls-tree", "-r", "-z", "--name-only", commit.trim(), "--", path])?;
    let files: Vec<&str> = listing
        .split_terminator('\0')
        .filter(|file| *file == path || is_manifest(file.as_ref()))
        .collect();
    ensure!(may_be_new || !files.is_empty(), "{revision} has no {path}");
    let each = files.into_iter().map(|file| {
        let output = Command::new("git")
            .args(["show", &format!("{}:./{file}", commit.trim())])
            .output()?;
        ensure!(output.status.success(), "cannot read {revision}:{file}");
        parse(&format!("{revision}:{file}"), &output.stdout)
    });
    Ok(each.collect::<Result<Vec<_>>>()?.concat())
}
