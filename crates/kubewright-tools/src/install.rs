//! Programs that are published only as Rust source.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::cache_directory;

/// Cargo, without the variables by which `cargo run` describes the xtask. Some build scripts watch them.
pub fn cargo() -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    let describes = |name: &std::ffi::OsString| {
        ["CARGO_PKG_", "CARGO_MANIFEST_"]
            .iter()
            .any(|it| name.to_string_lossy().starts_with(it))
    };
    for name in std::env::vars_os().map(|(name, _)| name).filter(describes) {
        command.env_remove(name);
    }
    command
}

/// The program of a crate on crates.io. The first call builds it into the cache, unoptimised, which is quicker.
pub fn built_program(name: &str, version: &str) -> Result<PathBuf> {
    let root = cache_directory()?.join(format!("{name}-{version}"));
    let program = root.join("bin").join(name);
    fs::create_dir_all(&root).with_context(|| format!("cannot create {}; set KUBEWRIGHT_CACHE", root.display()))?;
    let lock = fs::File::create(root.join("lock"))?;
    lock.lock()?;
    if !program.exists() {
        eprintln!("==> Building {name} into {}, once", root.display());
        let mut install = cargo();
        install
            .current_dir(&root)
            .env_remove("CARGO_TARGET_DIR")
            .env("CARGO_PROFILE_DEV_DEBUG", "false");
        install.args(["install", name, "--version", version, "--locked", "--debug", "--root=."]);
        ensure!(
            install.status().context("cannot run cargo")?.success(),
            "cannot build {name} {version}"
        );
    }
    Ok(program)
}

/// `cargo generate`, from PATH or else from the cache. It asks no questions.
pub fn cargo_generate() -> Result<Command> {
    /// The newest that builds with the oldest Rust that we support.
    const VERSION: &str = "0.23.14";
    let on_path = Command::new("cargo-generate").arg("--version").output().is_ok();
    let mut command = Command::new(if on_path {
        "cargo-generate".into()
    } else {
        built_program("cargo-generate", VERSION)?
    });
    // It insists on knowing an author, whom the template does not use.
    command
        .arg("generate")
        .env("CARGO_NAME", "author")
        .env("RUST_BACKTRACE", "0")
        .stdin(std::process::Stdio::null());
    Ok(command)
}
