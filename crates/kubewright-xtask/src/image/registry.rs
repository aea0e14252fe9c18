//! Talks to a registry, with the credentials of `docker login`.

use anyhow::{Context, Result, bail};
use docker_credential::CredentialRetrievalError::{CredentialDecodingError, CredentialMismatchError};
use docker_credential::DockerCredential;
use http::HeaderValue;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::OciDistributionError;
use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciManifest};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};
use serde_json::{Value, json};

use super::artifact::Artifact;
use super::oci::digest;

fn client(reference: &Reference) -> Result<(Client, RegistryAuth)> {
    kubewright_tools::install_crypto_provider();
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
    Ok((client, credentials(reference)?))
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
                match client.push_blob(reference, blob.clone(), &digest(blob)).await {
                    // ECR does not say where it has put something. If the blob is missing, its manifest is refused.
                    Ok(_) | Err(OciDistributionError::RegistryNoLocationError) => {}
                    Err(error) => return Err(error),
                }
            }
            let media_type = HeaderValue::from_static(OCI_IMAGE_MEDIA_TYPE);
            // With the digest as a digest, oci-client panics at such an answer. As a tag it gives the same URL.
            let by_digest = Reference::with_tag(
                reference.registry().to_owned(),
                reference.repository().to_owned(),
                part.digest(),
            );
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
        let registry = reference.registry();
        let sent = match credentials {
            RegistryAuth::Anonymous => " (Docker's config.json has no login for it, or cannot be read)",
            _ => "",
        };
        format!("cannot push {reference}; check the name, and `docker login {registry}`{sent}")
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

fn credentials(reference: &Reference) -> Result<RegistryAuth> {
    let registry = reference.resolve_registry();
    // Only Docker's default registry has a second name, and its login is stored under a URL.
    let server = match registry == reference.registry() {
        true => registry.to_owned(),
        false => format!("https://{registry}/v1/"),
    };
    match docker_credential::get_credential(&server) {
        Ok(DockerCredential::UsernamePassword(user, password)) => Ok(RegistryAuth::Basic(user, password)),
        Ok(DockerCredential::IdentityToken(_)) => bail!(
            "the login to {registry} is an identity token, which is not supported; log in with a password or an access token"
        ),
        Err(CredentialDecodingError | CredentialMismatchError) => {
            bail!("Docker's config.json has a damaged entry for {registry}; log in again")
        }
        // A helper fails when it has nothing for a registry, and its output is not for printing.
        Err(_) => Ok(RegistryAuth::Anonymous),
    }
}
