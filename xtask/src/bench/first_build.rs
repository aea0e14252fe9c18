//! The CPU time from empty caches to a sample that is ready, beside that of 0.2.0.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};

use crate::checkout::{cargo, repository, run};
use crate::demo::show_sample;

const EARLIER: &str = "d2250fd";
/// The unit of `/proc/stat`.
const TICKS_A_SECOND: f64 = 100.0;

struct Cost {
    cpu: f64,
    wall: f64,
}

/// Prints a table. It measures the last commit, and not the working tree.
pub(super) fn measure() -> Result<()> {
    let mut rows = Vec::new();
    let ways = [("The demo", demo as fn(&Path) -> _), ("A new project", new_project)];
    for (name, way) in ways {
        let [earlier, now] = [EARLIER, "HEAD"].map(|revision| way(checkout_of(revision)?.path()));
        let (earlier, now) = (earlier?, now?);
        rows.push(format!(
            "| {name} | {:.0} s | {:.0} s | {:.2} | {:.0} s | {:.0} s |",
            earlier.cpu,
            now.cpu,
            now.cpu / earlier.cpu,
            earlier.wall,
            now.wall
        ));
    }
    println!("| | CPU, 0.2.0 | CPU | Ratio | Wall time, 0.2.0 | Wall time |\n|---|--:|--:|--:|--:|--:|");
    println!("{}", rows.join("\n"));
    Ok(())
}

/// A directory with that revision in `source`.
fn checkout_of(revision: &str) -> Result<tempfile::TempDir> {
    let scratch = tempfile::tempdir()?;
    let source = scratch.path().join("source");
    run(Command::new("git")
        .args(["clone", "--quiet"])
        .arg(repository())
        .arg(&source))?;
    run(Command::new("git")
        .current_dir(source)
        .args(["checkout", "--quiet", revision]))?;
    // The machine's settings may say where its registry is.
    let home = std::env::var_os("CARGO_HOME").context("run this with `cargo xtask`")?;
    let settings = Path::new(&home).join("config.toml");
    fs::create_dir(scratch.path().join("cargo"))?;
    if settings.exists() {
        fs::copy(settings, scratch.path().join("cargo/config.toml"))?;
    }
    Ok(scratch)
}

/// `cargo xtask` with caches of its own, in a directory of `scratch`.
fn xtask(scratch: &Path, directory: &str, command: &str) -> Command {
    let mut cargo = cargo(&scratch.join(directory));
    cargo.env_remove("CARGO_TARGET_DIR").env_remove("CARGO_INCREMENTAL");
    cargo
        .env("CARGO_HOME", scratch.join("cargo"))
        .env("KUBEWRIGHT_CACHE", scratch.join("tools"));
    cargo.args(["xtask", command]);
    cargo
}

fn demo(scratch: &Path) -> Result<Cost> {
    cost_of(|| run(&mut xtask(scratch, "source", "demo")))
}

fn new_project(scratch: &Path) -> Result<Cost> {
    let answers = ["--path=source", "--name=my-operator", "--define=kind=WebSite"];
    run(kubewright_tools::cargo_generate()?.current_dir(scratch).args(answers))?;
    cost_of(|| {
        run(&mut xtask(scratch, "my-operator", "manifests"))?;
        show_sample(xtask(scratch, "my-operator", "dev"), &scratch.join("my-operator"))
    })
}

/// It counts the whole machine, since the control plane's processes are not waited for by ours.
fn cost_of(work: impl FnOnce() -> Result<()>) -> Result<Cost> {
    let (before, started) = (busy_seconds()?, Instant::now());
    work()?;
    Ok(Cost {
        cpu: busy_seconds()? - before,
        wall: started.elapsed().as_secs_f64(),
    })
}

/// The first three numbers are the time in programs, in those with a low priority, and in the kernel.
fn busy_seconds() -> Result<f64> {
    let text = fs::read_to_string("/proc/stat").context("this benchmark needs Linux")?;
    let ticks = text.split_whitespace().skip(1).take(3).map(str::parse::<f64>);
    Ok(ticks.sum::<Result<f64, _>>()? / TICKS_A_SECOND)
}
