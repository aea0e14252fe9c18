//! `cargo xtask image`, on a tiny static program. The e2e tests run the real image.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use base64::Engine;
use kubewright_tools::Supervised;
use serde_json::{Value, json};

use crate::{AMD64, ARM64, executable, our_xtask, output};

fn program(directory: &Path, linking: &str) -> Result<PathBuf> {
    std::fs::write(directory.join("main.rs"), "fn main() {}")?;
    output(Command::new("rustc").current_dir(directory).args([
        "main.rs",
        "-Cstrip=symbols",
        &format!("-Ctarget-feature={linking}"),
    ]))?;
    Ok(directory.join("main"))
}

/// Not through cargo, which would build ring and all that depends on it again for another `SOURCE_DATE_EPOCH`.
fn image(binary: &Path, archive: &Path) -> Command {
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

#[tokio::test]
#[ignore = "needs Debian's docker-registry; .ci/run fetches it and runs this"]
async fn a_push_uses_the_credentials_of_docker_login() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let scratch = scratch.path();
    let address = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
    // The password is "pass:word".
    std::fs::write(
        scratch.join("users"),
        "user:$2b$04$3tXsXGr.Pb1MKdHTUCm1i.J9N0KfK4tHE4Ols7HT3TzfwLid1qsKe\n",
    )?;
    let config = json!({"version": "0.1", "storage": {"inmemory": {}}, "http": {"addr": address}, "auth": {"htpasswd": {"realm": "r", "path": "users"}}});
    std::fs::write(scratch.join("registry.yml"), config.to_string())?;
    let _registry = Supervised::spawn("docker-registry", |command| {
        command
            .current_dir(scratch)
            .args(["serve", "registry.yml"])
            .stdout(std::process::Stdio::null())
            .stderr(std::process::Stdio::null())
    })?;
    kubewright_test::eventually(async || Ok(std::net::TcpStream::connect(&address)?)).await?;

    let binary = program(scratch, "+crt-static")?;
    let helper = scratch.join("docker-credential-test");
    std::fs::write(
        &helper,
        "#!/bin/sh\necho '{\"Username\": \"user\", \"Secret\": \"pass:word\"}'\n",
    )?;
    std::fs::set_permissions(&helper, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    let push = |tag: &str, config: Value| {
        std::fs::write(scratch.join("config.json"), config.to_string())?;
        let mut push = image(&binary, &scratch.join("image.tar"));
        push.env("DOCKER_CONFIG", scratch)
            .env("PATH", format!("{}:{}", scratch.display(), std::env::var("PATH")?));
        output(push.args(["--push", "--tag", &format!("{address}/team/operator:{tag}")]))
    };
    let login = |password: &str| json!({"auths": {&address: {"auth": base64::engine::general_purpose::STANDARD.encode(format!("user:{password}"))}}});
    let refusal = push("v0", login("hunter2")).unwrap_err().to_string();
    assert!(
        refusal.contains(&format!("docker login {address}")) && !refusal.contains("hunter2"),
        "{refusal}"
    );
    let refusal = push("v0", json!({"auths": {&address: {"identitytoken": "hunter2"}}}))
        .unwrap_err()
        .to_string();
    assert!(
        refusal.contains("identity token") && !refusal.contains("hunter2"),
        "{refusal}"
    );
    for (tag, config) in [
        ("v1", login("pass:word")),
        ("v2", json!({"credHelpers": {&address: "test"}})),
    ] {
        let printed = push(tag, config)?;
        let get = kubewright_tools::http_client()
            .no_proxy()
            .build()?
            .get(format!("http://{address}/v2/team/operator/manifests/{tag}"));
        let stored = get
            .basic_auth("user", Some("pass:word"))
            .header("accept", "application/vnd.oci.image.manifest.v1+json")
            .send()
            .await?;
        assert!(
            printed.contains(&format!(
                ":{tag}@{}\n",
                stored.headers()["docker-content-digest"].to_str()?
            )),
            "{printed}"
        );
    }

    let mut index = image(&binary, &scratch.join("image.tar"));
    index.arg("--binary").arg(executable(
        scratch,
        if cfg!(target_arch = "aarch64") { AMD64 } else { ARM64 },
    )?);
    std::fs::write(scratch.join("config.json"), login("pass:word").to_string())?;
    output(
        index
            .env("DOCKER_CONFIG", scratch)
            .args(["--push", "--tag", &format!("{address}/team/operator:both")]),
    )?;
    let project = crate::sets::project("", &[("deploy/icon.svg", "<svg/>")])?;
    let package = std::fs::read_to_string(xtask::checkout::repository().join("deploy/package.yaml"))?;
    std::fs::write(
        project.path().join("deploy/package.yaml"),
        package.replace("registry.example.com", &address),
    )?;
    let mut bundle = our_xtask();
    bundle
        .current_dir(project.path())
        .env_remove("CARGO_TARGET_DIR")
        .env("DOCKER_CONFIG", scratch);
    output(bundle.args(["bundle", "--image=op:1", "--version=1.0.0", "--push"]))?;
    for (path, kind, list, length) in [
        ("operator/manifests/both", "index", "manifests", 4),
        ("webapp-operator-bundle/manifests/v1.0.0", "manifest", "layers", 1),
    ] {
        let get = kubewright_tools::http_client()
            .no_proxy()
            .build()?
            .get(format!("http://{address}/v2/team/{path}"));
        let get = get.header("accept", format!("application/vnd.oci.image.{kind}.v1+json"));
        let stored: Value =
            serde_json::from_str(&get.basic_auth("user", Some("pass:word")).send().await?.text().await?)?;
        assert_eq!(stored[list].as_array().map(Vec::len), Some(length), "{stored}");
    }
    Ok(())
}
