//! `cargo xtask image`, on a tiny static program. The e2e tests run the real image.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::Value;

use crate::{AMD64, ARM64, executable, our_xtask, output};

pub(crate) fn program(directory: &Path, linking: &str) -> Result<PathBuf> {
    std::fs::write(directory.join("main.rs"), "fn main() {}")?;
    output(Command::new("rustc").current_dir(directory).args([
        "main.rs",
        "-Cstrip=symbols",
        &format!("-Ctarget-feature={linking}"),
    ]))?;
    Ok(directory.join("main"))
}

/// Not through cargo, which would build ring and all that depends on it again for another `SOURCE_DATE_EPOCH`.
pub(crate) fn image(binary: &Path, archive: &Path) -> Command {
    let mut command = our_xtask();
    command
        .arg("image")
        .arg("--binary")
        .arg(binary)
        .arg("--output")
        .arg(archive);
    command
}

#[cfg(target_os = "linux")]
#[test]
fn an_image_is_reproducible_non_root_and_annotated() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let [first, second] = ["first.tar", "second.tar"].map(|name| scratch.path().join(name));
    let refusal = output(&mut image(&program(scratch.path(), "-crt-static")?, &first))
        .unwrap_err()
        .to_string();
    assert!(refusal.contains("dynamically linked") && !first.exists(), "{refusal}");
    for archive in [&first, &second] {
        output(image(&program(scratch.path(), "+crt-static")?, archive).env("SOURCE_DATE_EPOCH", "86400"))?;
    }
    assert!(std::fs::read(&first)? == std::fs::read(&second)?);

    tar::Archive::new(std::fs::File::open(first)?).unpack(scratch.path())?;
    let read = |path: &str| {
        anyhow::Ok(serde_json::from_slice::<Value>(&std::fs::read(
            scratch.path().join(path),
        )?)?)
    };
    let blob = |descriptor: &Value| format!("blobs/{}", descriptor["digest"].as_str().unwrap().replace(':', "/"));
    let manifest = read(&blob(&read("index.json")?["manifests"][0]))?;
    assert_eq!(
        manifest["annotations"]["org.opencontainers.image.created"],
        "1970-01-02T00:00:00Z"
    );
    assert_eq!(
        manifest["annotations"]["org.opencontainers.image.licenses"],
        "Apache-2.0"
    );
    assert_eq!(read(&blob(&manifest["config"]))?["config"]["User"], "65532:65532");
    let files = output(
        Command::new("tar")
            .current_dir(scratch.path())
            .args(["-tzf", &blob(&manifest["layers"][0])]),
    )?;
    assert!(
        files.contains("etc/ssl/certs/ca-certificates.crt\noperator\n"),
        "{files}"
    );
    Ok(())
}

#[test]
fn an_index_has_an_image_and_an_sbom_for_each_platform() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let archive = scratch.path().join("image.tar");
    let mut command = image(&executable(scratch.path(), AMD64)?, &archive);
    let refusal = output(command.arg("--platform=linux/amd64,linux/arm64")).unwrap_err();
    assert!(refusal.to_string().contains("no executable is for linux/arm64"));
    let printed = output(command.arg("--binary").arg(executable(scratch.path(), ARM64)?))?;
    assert!(
        printed.contains("for linux/amd64 (") && printed.contains("and linux/arm64 ("),
        "{printed}"
    );

    tar::Archive::new(std::fs::File::open(archive)?).unpack(scratch.path())?;
    let read =
        |path: &str| serde_json::from_slice::<Value>(&std::fs::read(scratch.path().join(path)).unwrap()).unwrap();
    let blob = |it: &Value| read(&format!("blobs/{}", it["digest"].as_str().unwrap().replace(':', "/")));
    let index = blob(&read("index.json")["manifests"][0]);
    for (entries, architecture) in index["manifests"].as_array().unwrap().chunks(2).zip(["amd64", "arm64"]) {
        assert_eq!(entries[0]["platform"]["architecture"], architecture);
        assert_eq!(blob(&blob(&entries[0])["config"])["architecture"], architecture);
        assert_eq!(
            entries[1]["annotations"]["vnd.docker.reference.digest"],
            entries[0]["digest"]
        );
        let packages = blob(&blob(&entries[1])["layers"][0])["predicate"]["packages"].to_string();
        assert!(packages.contains("pkg:cargo/rustls@") && !packages.contains("kubewright-test"));
    }
    assert_eq!(index["manifests"].as_array().unwrap().len(), 4);
    Ok(())
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[tokio::test]
async fn trivy_finds_the_crates_in_an_executable_that_still_runs() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let archive = scratch.path().join("image.tar");
    output(&mut image(&program(scratch.path(), "+crt-static")?, &archive))?;
    let mut trivy = Command::new(kubewright_tools::Tool::TRIVY.path().await?);
    // With this format it needs no database, and the flags keep it from asking anybody anything.
    trivy.current_dir(&scratch).args([
        "image",
        "--input=image.tar",
        "--format=spdx-json",
        "--output=found.json",
        "--cache-dir=cache",
    ]);
    output(trivy.args([
        "--offline-scan",
        "--skip-db-update",
        "--skip-version-check",
        "--disable-telemetry",
    ]))?;
    let found = std::fs::read_to_string(scratch.path().join("found.json"))?;
    assert!(
        found.contains("pkg:cargo/rustls@") && found.contains("pkg:cargo/webapp-operator@"),
        "{found}"
    );
    assert!(!found.contains("kubewright-test"));

    tar::Archive::new(std::fs::File::open(archive)?).unpack(scratch.path())?;
    let manifest: Value = serde_json::from_slice(&std::fs::read(scratch.path().join("manifest.json"))?)?;
    output(Command::new("tar").current_dir(&scratch).args([
        "-xzf",
        manifest[0]["Layers"][0].as_str().unwrap(),
        "operator",
    ]))?;
    output(&mut Command::new(scratch.path().join("operator"))).map(drop)
}
