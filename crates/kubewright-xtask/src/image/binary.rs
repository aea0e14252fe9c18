//! The static Linux executable that goes into the image.

use std::fs;
use std::process::Command;

use anyhow::Result;
use kubewright_tools::{Tool, built_program};

use super::platform::{Platform, Toolchain};
use crate::project::Project;
use crate::shell::{Run, step};

const ZIGBUILD_VERSION: &str = "0.24.1";

/// `profile` is Cargo's.
pub(super) async fn build(project: &Project, platform: Platform, profile: &str) -> Result<Vec<u8>> {
    let (mut cargo, target) = match platform.toolchain(project)? {
        Toolchain::Glibc { target, compiler } => {
            let mut cargo = project.cargo();
            let linker = format!("CARGO_TARGET_{}_LINKER", target.to_uppercase().replace('-', "_"));
            if compiler != "cc" && std::env::var_os(&linker).is_none() {
                cargo.env(linker, compiler);
            }
            cargo.arg("build");
            (cargo, target)
        }
        Toolchain::Musl { target } => (zigbuild(project).await?, target),
    };
    step(format!("Building a static {} for {target}", project.operator));
    let home = std::env::var("CARGO_HOME")
        .ok()
        .or_else(|| Some(std::env::home_dir()?.join(".cargo").display().to_string()));
    let inherited = std::env::var("RUSTFLAGS").unwrap_or_default();
    let mut flags: Vec<String> = inherited.split_whitespace().map(str::to_owned).collect();
    flags.push("-Ctarget-feature=+crt-static".to_owned());
    flags.extend((profile != "release").then(|| "-Cstrip=debuginfo".to_owned()));
    // Panic messages hold the paths of dependencies, which would differ between machines.
    flags.extend(home.map(|home| format!("--remap-path-prefix={home}=/cargo")));
    // Naming the target keeps the flags away from procedural macros, which cannot be static.
    cargo.args([
        "--profile",
        profile,
        "--target",
        &target,
        "--package",
        &project.operator,
    ]);
    Ok(fs::read(project.executable(
        cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f")),
    )?)?)
}

/// `cargo build`, with zig as the C compiler and the linker.
async fn zigbuild(project: &Project) -> Result<Command> {
    let zig = Tool::ZIG.path().await?;
    let program = match Command::new("cargo-zigbuild").arg("--version").read() {
        Ok(_) => "cargo-zigbuild".into(),
        Err(_) => built_program("cargo-zigbuild", ZIGBUILD_VERSION)?,
    };
    let mut command = Command::new(program);
    command
        .current_dir(&project.root)
        .env("CARGO_ZIGBUILD_ZIG_PATH", zig)
        .arg("zigbuild");
    Ok(command)
}

/// It is always a release build. Docker emulates another platform than its own, which is slow.
pub(super) fn build_in_docker(project: &Project, platform: Platform) -> Result<Vec<u8>> {
    step(format!("Building {} by the Dockerfile", project.operator));
    let tag = format!("{}:build", project.label());
    let scratch = tempfile::tempdir()?;
    let docker = || Command::new("docker");
    let copy = scratch.path().join("operator");
    // With no value, Docker takes the argument from the environment if it is set there.
    docker()
        .args([
            "build",
            "--build-arg=RUST_IMAGE",
            "--tag",
            &tag,
            "--platform",
            &platform.to_string(),
        ])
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
