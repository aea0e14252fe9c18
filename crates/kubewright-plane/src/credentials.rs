//! The keys, tokens and kubeconfigs of one control plane.

use std::fs;
use std::path::Path;

use anyhow::Result;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;

/// Writes what the API server needs into `directory`, and returns the administrator's token.
pub(crate) fn create(directory: &Path) -> Result<String> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority
        .distinguished_name
        .push(DnType::CommonName, "Kubewright test CA");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let serving = KeyPair::generate()?;
    let signing = KeyPair::generate()?;
    let certificate = CertificateParams::new(["127.0.0.1".to_owned()])?.signed_by(&serving, &authority)?;
    // A private key is as random as a token needs to be.
    let token: String = KeyPair::generate()?
        .serialize_der()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    for (name, content) in [
        ("ca.crt", authority.pem()),
        ("tls.crt", certificate.pem()),
        ("tls.key", serving.serialize_pem()),
        ("accounts.key", signing.serialize_pem()),
        ("accounts.pub", signing.public_key_pem()),
        ("tokens.csv", format!("{token},admin,admin,system:masters\n")),
    ] {
        fs::write(directory.join(name), content)?;
    }
    Ok(token)
}

pub(crate) fn write_kubeconfig(path: &Path, server: &str, token: &str, namespace: &str) -> Result<()> {
    let cluster =
        json!({"server": format!("https://{server}"), "certificate-authority": path.with_file_name("ca.crt")});
    Ok(fs::write(path, kubeconfig(&cluster, token, namespace))?)
}

/// One that names no file. `directory` is the control plane's.
pub(crate) fn inline_kubeconfig(directory: &Path, server: &str, token: &str) -> Result<String> {
    let authority = k8s_openapi::ByteString(fs::read(directory.join("ca.crt"))?);
    let cluster = json!({"server": format!("https://{server}"), "certificate-authority-data": authority});
    Ok(kubeconfig(&cluster, token, "default"))
}

fn kubeconfig(cluster: &serde_json::Value, token: &str, namespace: &str) -> String {
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "kubewright-local",
        "clusters": [{"name": "local", "cluster": cluster}],
        "users": [{"name": "local", "user": {"token": token}}],
        "contexts": [{"name": "kubewright-local", "context": {"cluster": "local", "user": "local", "namespace": namespace}}],
    });
    kubeconfig.to_string()
}

/// A client for a cluster on this machine, so never through a proxy.
pub(crate) async fn client(kubeconfig: &Path) -> Result<Client> {
    kubewright_tools::install_crypto_provider();
    let mut config =
        Config::from_custom_kubeconfig(Kubeconfig::read_from(kubeconfig)?, &KubeConfigOptions::default()).await?;
    config.proxy_url = None;
    Ok(Client::try_from(config)?)
}
