//! Talks to a registry, with the credentials of `docker login`.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::HeaderValue;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciManifest};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};
use serde_json::{Value, json};

use super::artifact::Artifact;
use super::oci::digest;
use crate::shell::Run;

fn client(reference: &Reference) -> Result<(Client, RegistryAuth)> {
    // This installs a rustls provider.
    drop(kubewright_tools::http_client());
    let registry = reference.resolve_registry();
    // As in Docker, only a registry on this machine may do without TLS.
    let local = ["localhost", "127.0.0.1"].contains(&registry.split(':').next().unwrap_or_default());
    let protocol = if local {
        ClientProtocol::Http
    } else {
        ClientProtocol::Https
    };
    let client = Client::try_from(ClientConfig {
        protocol,
        use_monolithic_push: true,
        ..ClientConfig::default()
    })?;
    Ok((client, credentials(registry)?))
}

pub(super) async fn push(artifact: &Artifact, reference: &Reference) -> Result<()> {
    let (client, credentials) = client(reference)?;
    let pushed = async {
        client
            .store_auth_if_needed(reference.resolve_registry(), &credentials)
            .await;
        client.auth(reference, &credentials, RegistryOperation::Push).await?;
        for part in artifact.parts() {
            for blob in [&part.layer, &part.config] {
                client.push_blob(reference, blob.clone(), &digest(blob)).await?;
            }
            let media_type = HeaderValue::from_static(OCI_IMAGE_MEDIA_TYPE);
            let by_digest = reference.clone_with_digest(part.digest());
            client
                .push_manifest_raw(&by_digest, part.manifest.clone(), media_type)
                .await?;
        }
        // The tag comes last, so that it never names something incomplete.
        let (media_type, root) = artifact.root();
        client
            .push_manifest_raw(reference, root.to_vec(), HeaderValue::from_static(media_type))
            .await
    };
    let fix = || {
        format!(
            "cannot push {reference}; check the name, and `docker login {}`",
            reference.registry()
        )
    };
    pushed.await.map(drop).with_context(fix)
}

/// As in `linux/arm64`.
pub(super) async fn platforms(reference: &Reference) -> Result<Vec<String>> {
    let (client, credentials) = client(reference)?;
    let described = match client.pull_manifest(reference, &credentials).await?.0 {
        OciManifest::ImageIndex(index) => index.manifests.iter().map(|entry| json!(entry.platform)).collect(),
        OciManifest::Image(_) => vec![
            client
                .pull_manifest_and_config(reference, &credentials)
                .await?
                .2
                .parse()?,
        ],
    };
    let name = |it: &Value| Some(format!("{}/{}", it["os"].as_str()?, it["architecture"].as_str()?));
    Ok(described
        .iter()
        .filter_map(name)
        .filter(|name| name != "unknown/unknown")
        .collect())
}

fn credentials(registry: &str) -> Result<RegistryAuth> {
    let directory = std::env::var_os("DOCKER_CONFIG")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".docker")));
    let Some((text, path)) = directory
        .map(|path| path.join("config.json"))
        .and_then(|path| Some((std::fs::read_to_string(&path).ok()?, path)))
    else {
        return Ok(RegistryAuth::Anonymous);
    };
    let config: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .with_context(|| format!("{} is not JSON", path.display()))?;
    // A key is a host, or a URL on it.
    let entry = |section: &str| {
        let mut entries = config[section].as_object()?.iter();
        entries.find(|(key, _)| key.rsplit("://").next().and_then(|rest| rest.split('/').next()) == Some(registry))
    };
    let no_token = format!(
        "the login to {registry} is an identity token, which is not supported; log in with a password or an access token"
    );
    let token = entry("auths").and_then(|(_, entry)| entry["identitytoken"].as_str());
    ensure!(token.is_none_or(str::is_empty), no_token);
    let helper = entry("credHelpers").map_or(&config["credsStore"], |(_, helper)| helper);
    if let Some(helper) = helper.as_str().filter(|helper| !helper.is_empty()) {
        let server = entry("credHelpers")
            .or_else(|| entry("auths"))
            .map_or(registry, |(key, _)| key);
        // A helper fails when it has nothing for a registry.
        let answer = Command::new(format!("docker-credential-{helper}"))
            .arg("get")
            .feed(server)
            .unwrap_or_default();
        let answer: Value = serde_json::from_str(&answer).unwrap_or_default();
        if let (Some(user), Some(secret)) = (answer["Username"].as_str(), answer["Secret"].as_str()) {
            ensure!(user != "<token>", no_token);
            return Ok(RegistryAuth::Basic(user.to_owned(), secret.to_owned()));
        }
    }
    let Some(encoded) = entry("auths").and_then(|(_, entry)| entry["auth"].as_str()) else {
        return Ok(RegistryAuth::Anonymous);
    };
    let decoded = STANDARD
        .decode(encoded)
        .ok()
        .and_then(|bytes| String::from_utf8(bytes).ok())
        .unwrap_or_default();
    let (user, secret) = decoded
        .split_once(':')
        .with_context(|| format!("{} has a damaged entry for {registry}; log in again", path.display()))?;
    Ok(RegistryAuth::Basic(user.to_owned(), secret.to_owned()))
}
