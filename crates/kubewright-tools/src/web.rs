//! HTTP clients.

use std::time::Duration;

use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

const CONNECTING: Duration = Duration::from_secs(20);
const ANSWERING: Duration = Duration::from_secs(60);

/// If an author's crates bring a second provider, rustls will not choose by itself.
pub fn install_crypto_provider() {
    #[allow(deprecated, reason = "ring is kube's provider")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// The settings of a blocking client that trusts the system's CAs, and follows its proxy variables.
pub fn agent() -> ureq::config::ConfigBuilder<AgentScope> {
    install_crypto_provider();
    ureq::Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .timeout_connect(Some(CONNECTING))
        .timeout_recv_response(Some(ANSWERING))
}

#[cfg(feature = "reqwest")]
pub fn http_client() -> reqwest::ClientBuilder {
    install_crypto_provider();
    reqwest::Client::builder()
        .connect_timeout(CONNECTING)
        .read_timeout(ANSWERING)
}
