use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration as Configuration;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Api, DeleteParams, Patch, PostParams};
use kubewright_test::{Launch, Result, Running, eventually};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::json;
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;

use crate::admission::{REFUSE, Rule, only_in};
use crate::bench::*;

const EXPIRY: &str = "kubewright_webhook_certificate_expiry_timestamp_seconds";

async fn bundle(bench: &Bench) -> Result<Vec<u8>> {
    let mut webhooks = bench
        .get::<Configuration>(bench.name())
        .await?
        .unwrap()
        .webhooks
        .unwrap();
    Ok(webhooks.remove(0).client_config.ca_bundle.unwrap_or_default().0)
}

/// A client that trusts what the API server does.
pub(crate) async fn https(bench: &Bench) -> Result<reqwest::Client> {
    Ok(kubewright_tools::http_client()
        .no_proxy()
        .tls_certs_only(reqwest::Certificate::from_pem_bundle(&bundle(bench).await?)?)
        .build()?)
}

pub(crate) async fn connect(bench: &Bench, operator: &Running) -> Result<TlsStream<TcpStream>> {
    handshake(
        &bundle(bench).await?,
        operator,
        &format!("{0}-webhook.{0}-system.svc", bench.name()),
    )
    .await
}

async fn handshake(trusted: &[u8], operator: &Running, host: &str) -> Result<TlsStream<TcpStream>> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(trusted).flatten());
    let config =
        rustls::ClientConfig::builder_with_provider(rustls::crypto::CryptoProvider::get_default().unwrap().clone());
    let config = config
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    let stream = TcpStream::connect(&operator.webhook_url()["https://".len()..]).await?;
    Ok(tokio_rustls::TlsConnector::from(Arc::new(config))
        .connect(host.to_owned().try_into()?, stream)
        .await?)
}

async fn served(bench: &Bench, operator: &Running) -> Result<Vec<u8>> {
    Ok(connect(bench, operator).await?.get_ref().1.peer_certificates().unwrap()[0].to_vec())
}

fn replica(bench: &Bench) -> Launch {
    bench.launch(bench.operator().validator(Rule(only_in(bench), REFUSE)))
}

#[tokio::test]
async fn replicas_share_one_certificate_and_repair_the_secret_and_the_bundle() -> Result<()> {
    let bench = Bench::new().await?;
    let (a, b, c) = tokio::try_join!(
        replica(&bench).start(),
        replica(&bench).start(),
        replica(&bench).start()
    )?;
    let first = served(&bench, &a).await?;
    assert!(served(&bench, &b).await? == first && served(&bench, &c).await? == first);

    let secrets = Api::<Secret>::namespaced(bench.cluster.client(), &format!("{}-system", bench.name()));
    let name = format!("{}-webhook-certificate", bench.name());
    let trusted = bundle(&bench).await?;
    let data = secrets.get(&name).await?.data;
    secrets.delete(&name, &DeleteParams::default()).await?;
    eventually(async || Ok(ensure!(secrets.get(&name).await?.data == data))).await?;

    let mut webhooks = bench
        .get::<Configuration>(bench.name())
        .await?
        .unwrap()
        .webhooks
        .unwrap();
    webhooks[0].client_config.ca_bundle = None;
    bench
        .patch::<Configuration>(bench.name(), json!({"webhooks": webhooks}))
        .await?;
    eventually(async || Ok(ensure!(bundle(&bench).await? == trusted))).await?;

    // Its rights go no further than those names.
    let config = kube::Config::from_custom_kubeconfig(
        kube::config::Kubeconfig::read_from(a.kubeconfig())?,
        &Default::default(),
    )
    .await?;
    let own = Api::<Secret>::default_namespaced(config.try_into()?);
    let refused = own
        .create(&PostParams::default(), &from(json!({"metadata": {"name": "other"}})))
        .await
        .unwrap_err();
    assert!(refused.to_string().contains("forbidden") && own.list(&Default::default()).await.is_err());
    Ok(())
}

/// This takes real time, as the API server judges a certificate by its own clock.
#[tokio::test]
async fn rotation_fails_no_call_on_any_replica() -> Result<()> {
    let bench = Bench::new().await?;
    let short = || replica(&bench).flag("--webhook-cert-validity=24s").start();
    let a = short().await?;
    let b = short().await?;
    assert!(bench.apply(&config_map("c", 0)).await.is_err());
    let api = Api::namespaced(bench.cluster.client(), bench.name());
    let first_expiry = a.metric(EXPIRY, &[]).await?;
    let mut seen = BTreeSet::new();
    // Until the first certificate has expired.
    while (k8s_openapi::jiff::Timestamp::now().as_second() as f64) < first_expiry + 1.0 {
        seen.extend([served(&bench, &a).await?, served(&bench, &b).await?]);
        let answer = api
            .create(&PostParams::default(), &config_map("c", 0))
            .await
            .unwrap_err()
            .to_string();
        assert!(answer.contains("denied the request: never"), "{answer}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    assert_eq!(seen.len(), 2);
    assert!(b.metric(EXPIRY, &[]).await? > first_expiry);
    Ok(())
}

#[tokio::test]
async fn files_are_reloaded_with_no_request() -> Result<()> {
    let bench = Bench::new().await?;
    let directory = tempfile::tempdir()?;
    let [first, second] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap());
    let write = |name: &str, text: &str| std::fs::write(directory.path().join(name), text);
    write("tls.crt", &first.cert.pem())?;
    write("tls.key", &first.signing_key.serialize_pem())?;
    let operator = replica(&bench)
        .flag(format!("--webhook-cert-path={}", directory.path().display()))
        .flag("--allow-other-instances")
        .start()
        .await?;
    handshake(first.cert.pem().as_bytes(), &operator, "localhost").await?;
    write("tls.crt", &second.cert.pem())?;
    write("tls.key", &second.signing_key.serialize_pem())?;
    eventually(async || handshake(second.cert.pem().as_bytes(), &operator, "localhost").await).await?;
    assert!(operator.requests()?.is_empty() && bundle(&bench).await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_secret_that_is_wrong_in_any_way_is_replaced() -> Result<()> {
    let bench = Bench::new().await?;
    let mut operator = replica(&bench).start().await?;
    let secrets = Api::<Secret>::namespaced(bench.cluster.client(), &format!("{}-system", bench.name()));
    let name = format!("{}-webhook-certificate", bench.name());
    let stranger = rcgen::generate_simple_self_signed(["stranger".to_owned()])?;
    let (certificate, key) = (stranger.cert.pem(), stranger.signing_key.serialize_pem());
    let damage = async |patch| secrets.patch(&name, &Default::default(), &Patch::Merge(patch)).await;
    let good = secrets.get(&name).await?.data;
    for patch in [
        json!({"stringData": {"ca.crt": certificate}}),
        json!({"stringData": {"tls.crt": certificate, "tls.key": key}}),
        json!({"stringData": {"next.crt": certificate, "next.key": key}}),
        json!({"data": {"tls.key": "/w=="}}),
        json!({"data": {"ca.crt": null}, "immutable": true}),
    ] {
        damage(patch).await?;
        eventually(async || Ok(ensure!(secrets.get(&name).await?.data == good))).await?;
        connect(&bench, &operator).await?;
    }

    // With no replica to remember the good one, a new certificate is made.
    operator.stop().await?;
    damage(json!({"stringData": {"ca.crt": certificate}})).await?;
    let operator = replica(&bench).start().await?;
    connect(&bench, &operator).await.map(drop)
}
