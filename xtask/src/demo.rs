//! `cargo xtask demo`. It runs what the README of a new project says to.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use anyhow::{Context, Result, bail};

use crate::checkout::{cargo, run as check};
use crate::template;

/// Generates a project in `directory`, or in a temporary one, and shows it at work.
pub fn run(directory: Option<PathBuf>) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let project = std::path::absolute(directory.clone().unwrap_or_else(|| scratch.path().join("my-operator")))?;
    let name = project
        .file_name()
        .and_then(|name| name.to_str())
        .context("give a directory that ends in the project's name")?;
    let parent = project.parent().context("give a directory that has a parent")?;

    eprintln!("==> Generating {}", project.display());
    let project = template::render(parent, name)?;
    // cargo-generate makes a project a repository too. The demo needs none, so it goes on without git.
    let _ = Command::new("git")
        .current_dir(&project)
        .args(["init", "--quiet"])
        .status();
    let xtask = |words: &[&str]| {
        let mut command = cargo(&project);
        // A project that is kept has its own build directory, so that its next command compiles nothing.
        if directory.is_some() && std::env::var_os("CARGO_TARGET_DIR").is_none() {
            command.env_remove("CARGO_TARGET_DIR");
        }
        command.arg("xtask").args(words);
        command
    };
    eprintln!("==> Building it, and writing its manifests");
    check(&mut xtask(&["manifests"]))?;
    show_sample(xtask(&["dev", "--", "--log-level=error"]), &project)?;
    println!("\nThe API server, the webhooks and the reconciler were real. The pods were simulated: no container ran.");
    match directory {
        Some(_) => println!("Next, in {}: cargo xtask dev", project.display()),
        None => println!("To keep the project, give a directory: cargo xtask demo ../my-operator"),
    }
    Ok(())
}

/// Its cluster and its operator go with it.
struct Dev(Child);

impl Drop for Dev {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Starts `dev`, which is a project's `cargo xtask dev`, and shows the project's sample becoming ready.
pub fn show_sample(mut dev: Command, project: &Path) -> Result<()> {
    let (reader, writer) = std::io::pipe()?;
    let _dev = Dev(dev
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .spawn()
        .context("cannot run cargo")?);
    // It holds the pipe open.
    drop(dev);
    let mut lines = BufReader::new(reader).lines();
    let export = loop {
        match lines.next().transpose()? {
            Some(line) if line.starts_with("export ") => break line,
            Some(line) if !line.contains("Waiting for the sources") => {
                eprintln!("{}", line.trim_end_matches(" In another terminal:"))
            }
            _ => bail!("`cargo xtask dev` could not start the operator"),
        }
    };
    let cache = tempfile::tempdir()?;
    for line in [
        "apply --filename deploy/samples",
        "wait websites --all --for=condition=Ready --timeout=90s",
        "get websites,deployments,pods",
    ] {
        println!("\n$ kubectl {line}");
        let mut shell = Command::new("sh");
        shell.env("KUBECACHEDIR", cache.path()).env("NO_PROXY", "127.0.0.1");
        check(
            shell
                .current_dir(project)
                .args(["-c", &format!("{export} && kubectl {line}")]),
        )?;
    }
    Ok(())
}
