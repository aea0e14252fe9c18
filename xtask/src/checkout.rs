//! This checkout, and running programs in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// The root of this checkout.
pub fn repository() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

/// Cargo in `directory`, building into this checkout's build directory, where the dependencies already are.
pub fn cargo(directory: &Path) -> Command {
    let mut command = Command::new(env!("CARGO"));
    // With these, `cargo run` describes the xtask. Some build scripts watch them, and would run again.
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    for name in names.filter(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
        command.env_remove(name);
    }
    command
        .current_dir(directory)
        .env("CARGO_TARGET_DIR", target_directory());
    command
}

/// The build directory that this program was built in.
pub fn target_directory() -> PathBuf {
    let program = std::env::current_exe().unwrap_or_default();
    let tagged = program
        .ancestors()
        .find(|directory| directory.join("CACHEDIR.TAG").exists());
    tagged.map_or_else(|| repository().join("target"), Path::to_owned)
}

/// Runs `command` with our own output.
pub fn run(command: &mut Command) -> Result<()> {
    let words: Vec<_> = [command.get_program()]
        .into_iter()
        .chain(command.get_args())
        .map(|word| word.to_string_lossy())
        .collect();
    let line = words.join(" ");
    ensure!(
        command
            .status()
            .with_context(|| format!("cannot run `{line}`"))?
            .success(),
        "`{line}` failed"
    );
    Ok(())
}

/// The files at or below `path`, in order, as paths from `root`.
pub fn files(root: &Path, path: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
    let path = path.as_ref();
    if !root.join(path).is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut found = Vec::new();
    for entry in fs::read_dir(root.join(path))? {
        found.extend(files(root, path.join(entry?.file_name()))?);
    }
    found.sort();
    Ok(found)
}
