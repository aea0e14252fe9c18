//! Pushes to a real registry, and the programs that read from it.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use axum::body::Body;
use axum::extract::Request;
use axum::http::{Method, Response};
use base64::Engine;
use kubewright_tools::{Supervised, Tool};
use serde_json::{Value, json};

use crate::image::{image, program};
use crate::{AMD64, ARM64, executable, free_address, our_xtask, output};

/// Returns its address too.
async fn registry(scratch: &Path) -> Result<(String, Supervised)> {
    let address = free_address()?;
    // The password is "pass:word".
    std::fs::write(
        scratch.join("users"),
        "user:$2b$04$3tXsXGr.Pb1MKdHTUCm1i.J9N0KfK4tHE4Ols7HT3TzfwLid1qsKe\n",
    )?;
    let config = json!({"version": "0.1", "storage": {"inmemory": {}}, "http": {"addr": address}, "auth": {"htpasswd": {"realm": "r", "path": "users"}}});
    std::fs::write(scratch.join("registry.yml"), config.to_string())?;
    let registry = Supervised::spawn("docker-registry", |command| {
        command
            .current_dir(scratch)
            .args(["serve", "registry.yml"])
            .stdout(std::process::Stdio::null())
            .stderr(std::process::Stdio::null())
    })?;
    kubewright_test::eventually(async || Ok(std::net::TcpStream::connect(&address)?)).await?;

    Ok((address, registry))
}

fn login(address: &str, password: &str) -> Value {
    json!({"auths": {address: {"auth": base64::engine::general_purpose::STANDARD.encode(format!("user:{password}"))}}})
}

#[tokio::test]
#[ignore = "needs Debian's docker-registry; .ci/run fetches it and runs this"]
async fn a_push_uses_the_credentials_of_docker_login() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let scratch = scratch.path();
    let (address, _registry) = registry(scratch).await?;
    let binary = program(scratch, "+crt-static")?;
    let helper = scratch.join("docker-credential-test");
    std::fs::write(
        &helper,
        "#!/bin/sh\ncat >/dev/null\necho '{\"Username\": \"user\", \"Secret\": \"pass:word\"}'\n",
    )?;
    std::fs::set_permissions(&helper, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    let push = |tag: &str, config: Value| {
        std::fs::write(scratch.join("config.json"), config.to_string())?;
        let mut push = image(&binary, &scratch.join("image.tar"));
        push.env("DOCKER_CONFIG", scratch)
            .env("PATH", format!("{}:{}", scratch.display(), std::env::var("PATH")?));
        output(push.args(["--push", "--tag", &format!("{address}/team/operator:{tag}")]))
    };
    let login = |password: &str| login(&address, password);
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

/// Passes a request on, and leaves out of the answer what ECR does.
async fn as_ecr(registry: String, request: Request) -> Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let client = kubewright_tools::http_client().no_proxy().build()?;
    let passed = client.request(head.method.clone(), format!("http://{registry}{}", head.uri));
    let body = axum::body::to_bytes(body, usize::MAX).await?;
    let answer = passed.headers(head.headers).body(body).send().await?;
    let (status, mut headers) = (answer.status(), answer.headers().clone());
    if head.method == Method::PUT {
        headers.remove("location");
    }
    headers.remove("docker-content-digest");
    let mut response = Response::builder().status(status).body(answer.bytes().await?.into())?;
    *response.headers_mut() = headers;
    Ok(response)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Debian's docker-registry, and spdx-tools; .ci/run fetches them and runs this"]
async fn skopeo_cosign_and_spdx_tools_accept_an_index_that_was_pushed_as_to_ecr() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let scratch = scratch.path();
    let (address, _registry) = registry(scratch).await?;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let ecr = listener.local_addr()?.to_string();
    let upstream = address.clone();
    let router = axum::Router::new().fallback(async |request| as_ecr(upstream, request).await.unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());

    let run = |command: &mut Command| {
        output(
            command
                .current_dir(scratch)
                .env("DOCKER_CONFIG", scratch)
                .env("HOME", scratch),
        )
    };
    std::fs::write(scratch.join("config.json"), login(&ecr, "pass:word").to_string())?;
    let mut push = image(&executable(scratch, AMD64)?, &scratch.join("image.tar"));
    push.arg("--binary")
        .arg(executable(scratch, ARM64)?)
        .env("DOCKER_CONFIG", scratch);
    let printed = output(push.args(["--push", "--tag", &format!("{ecr}/team/operator:v1")]))?;
    let digest = printed.lines().next().unwrap().split_once('@').unwrap().1;

    std::fs::write(scratch.join("config.json"), login(&address, "pass:word").to_string())?;
    let pushed = format!("{address}/team/operator@{digest}");
    let mut skopeo = Command::new(Tool::SKOPEO.path().await?);
    skopeo.args([
        "--insecure-policy",
        "copy",
        "--all",
        "--preserve-digests",
        "--src-tls-verify=false",
        "--authfile=config.json",
    ]);
    run(skopeo.args([&format!("docker://{pushed}"), "oci:copy:v1"]))?;

    // With a key of its own and these flags, it asks no service of Sigstore's.
    let cosign = Tool::COSIGN.path().await?;
    let cosign = |line: &str| run(Command::new(&cosign).env("COSIGN_PASSWORD", "").args(line.split(' ')));
    let local = "--allow-http-registry --new-bundle-format=false";
    cosign("generate-key-pair")?;
    cosign(&format!(
        "sign --yes --recursive --key=cosign.key --use-signing-config=false --tlog-upload=false {local} {pushed}"
    ))?;
    let verified = cosign(&format!(
        "verify --key=cosign.pub --insecure-ignore-tlog --offline {local} {pushed}"
    ))?;
    assert!(verified.contains(digest), "{verified}");

    let mut documents = 0;
    for blob in std::fs::read_dir(scratch.join("copy/blobs/sha256"))? {
        let statement: Value = serde_json::from_slice(&std::fs::read(blob?.path())?).unwrap_or_default();
        if statement["predicate"].is_object() {
            std::fs::write(scratch.join("sbom.spdx.json"), statement["predicate"].to_string())?;
            run(Command::new("pyspdxtools").arg("--infile=sbom.spdx.json"))?;
            documents += 1;
        }
    }
    assert_eq!(documents, 2);
    Ok(())
}
