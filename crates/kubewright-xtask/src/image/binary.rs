//! The static Linux executable that goes into the image.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::project::Project;
use crate::shell::{Run, step};

/// `profile` is Cargo's. A build in Docker is always a release build.
pub(super) fn build(project: &Project, profile: &str, in_docker: bool) -> Result<Vec<u8>> {
    if in_docker || !cfg!(target_os = "linux") {
        return build_in_docker(project).context("this system builds Linux executables with Docker");
    }
    step(format!("Building a static {}", project.operator));
    let home = std::env::var("CARGO_HOME")
        .ok()
        .or_else(|| Some(std::env::home_dir()?.join(".cargo").display().to_string()));
    let inherited = std::env::var("RUSTFLAGS").unwrap_or_default();
    let mut flags: Vec<String> = inherited.split_whitespace().map(str::to_owned).collect();
    flags.push("-Ctarget-feature=+crt-static".to_owned());
    flags.extend((profile != "release").then(|| "-Cstrip=debuginfo".to_owned()));
    // Panic messages hold the paths of dependencies, which would differ between machines.
    flags.extend(home.map(|home| format!("--remap-path-prefix={home}=/cargo")));
    let mut cargo = project.cargo();
    // Naming the target keeps the flags away from procedural macros, which cannot be static.
    cargo.args([
        "build",
        "--profile",
        profile,
        "--target=host-tuple",
        "--package",
        &project.operator,
    ]);
    let executable = project.executable(cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f")));
    Ok(fs::read(executable.context(
        "if the linker lacks libc.a, install it (glibc-static on Fedora) or pass --docker",
    )?)?)
}

fn build_in_docker(project: &Project) -> Result<Vec<u8>> {
    step(format!("Building {} by the Dockerfile", project.operator));
    let tag = format!("{}:build", project.label());
    let scratch = tempfile::tempdir()?;
    let docker = || Command::new("docker");
    let copy = scratch.path().join("operator");
    // With no value, Docker takes the argument from the environment if it is set there.
    docker()
        .args(["build", "--build-arg=RUST_IMAGE", "--tag", &tag])
        .arg(&project.root)
        .stdout(std::io::stderr())
        .run()?;
    let container = docker().args(["create", &tag]).read()?;
    let copied = docker()
        .args(["cp", &format!("{}:/operator", container.trim())])
        .arg(&copy)
        .read();
    docker().args(["rm", container.trim()]).read().and(copied)?;
    Ok(fs::read(copy)?)
}

/// The OCI name of an executable's architecture. It must be static, since the image has no loader.
pub(super) fn architecture(binary: &[u8]) -> Result<&'static str> {
    const INTERPRETER: usize = 3;
    ensure!(
        binary.starts_with(b"\x7fELF\x02\x01"),
        "the operator is not a 64-bit little-endian Linux executable"
    );
    let number = |at: usize, size: usize| {
        let bytes = binary
            .get(at..at.saturating_add(size))
            .context("the executable is cut short")?;
        anyhow::Ok(
            bytes
                .iter()
                .rev()
                .fold(0, |number, byte| number << 8 | usize::from(*byte)),
        )
    };
    let headers = number(0x20, 8)?;
    let size = number(0x36, 2)?;
    let count = number(0x38, 2)?;
    for index in 0..count {
        let dynamic = number(headers.saturating_add(index * size), 4)? == INTERPRETER;
        ensure!(
            !dynamic,
            "the executable is dynamically linked; build it with `-C target-feature=+crt-static`, or for musl"
        );
    }
    Ok(match number(0x12, 2)? {
        21 => "ppc64le",
        62 => "amd64",
        183 => "arm64",
        243 => "riscv64",
        other => bail!("the executable is for ELF machine {other}, which Kubernetes does not run on"),
    })
}
