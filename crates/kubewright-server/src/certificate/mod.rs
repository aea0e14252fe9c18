//! Serving certificates: made by us, or read from files.

mod issue;
pub(crate) mod managed;
mod pair;
mod rotation;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use self::pair::{Pair, provider};

const FILE_POLL: Duration = Duration::from_secs(1);

/// The certificate that a [`Listener`](crate::Listener) serves. It starts empty, and can be replaced at any time.
#[derive(Clone, Default)]
pub struct Certificate {
    current: Arc<RwLock<Option<Arc<CertifiedKey>>>>,
    expiry: Gauge,
}

impl Certificate {
    /// One that lives only in this process, for callers that do not verify it.
    pub fn self_signed() -> std::io::Result<Self> {
        let validity = Duration::from_secs(10 * 365 * 24 * 3600);
        let (_, pair) = issue::issue("localhost", issue::now(), validity).map_err(std::io::Error::other)?;
        let certificate = Self::default();
        certificate.load(&pair).map_err(std::io::Error::other)?;
        Ok(certificate)
    }

    /// Whether there is anything to serve yet.
    pub fn is_loaded(&self) -> bool {
        self.current.read().is_some()
    }

    /// Adds `kubewright_<listener>_certificate_expiry_timestamp_seconds` to `registry`. It is 0 until one is loaded.
    pub fn register_metrics(&self, registry: &mut Registry, listener: &str) {
        let name = format!("kubewright_{listener}_certificate_expiry_timestamp_seconds");
        registry.register(name, "When the serving certificate expires", self.expiry.clone());
    }

    /// Serves `tls.crt` and `tls.key` from `directory`, and reloads them when they change. While they are missing, half
    /// written or do not match, the last good pair stays. This never completes.
    pub async fn follow_files(self, directory: PathBuf) {
        let mut last = None;
        loop {
            let read = async |name: &str| {
                tokio::fs::read_to_string(directory.join(name))
                    .await
                    .map_err(|error| format!("{name}: {error}"))
            };
            let found = async {
                Ok(Pair {
                    certificate: read("tls.crt").await?,
                    key: read("tls.key").await?,
                })
            }
            .await;
            if last.as_ref() != Some(&found) {
                let directory = directory.display();
                match found.clone().and_then(|pair| self.load(&pair)) {
                    Ok(()) => tracing::info!("serving the certificate in {directory}"),
                    Err(why) if self.is_loaded() => {
                        tracing::warn!("keeping the last good certificate: {directory}: {why}")
                    }
                    Err(why) => tracing::error!("waiting for a tls.crt and a tls.key in {directory}: {why}"),
                }
                last = Some(found);
            }
            tokio::time::sleep(FILE_POLL).await;
        }
    }

    fn load(&self, pair: &Pair) -> Result<(), String> {
        let key = pair.certified()?;
        self.expiry
            .set(issue::expiry(&pair.certificate).ok_or("the certificate is not X.509")?);
        *self.current.write() = Some(Arc::new(key));
        Ok(())
    }

    pub(crate) fn server_config(&self) -> Result<rustls::ServerConfig, rustls::Error> {
        let builder = rustls::ServerConfig::builder_with_provider(provider().into());
        let resolver = Arc::new(Resolver(self.clone()));
        Ok(builder
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(resolver))
    }
}

impl fmt::Debug for Certificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Certificate")
            .field("expiry", &self.expiry.get())
            .finish_non_exhaustive()
    }
}

#[derive(Debug)]
struct Resolver(Certificate);

impl ResolvesServerCert for Resolver {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.current.read().clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_half_written_pair_of_files_is_not_served() {
        let directory = tempfile::tempdir().unwrap();
        let [first, second] = [1000, 2000].map(|time| issue::issue("localhost", time, FILE_POLL).unwrap().1);
        let certificate = Certificate::default();
        tokio::spawn(certificate.clone().follow_files(directory.path().to_owned()));
        // Returns the expiry of what is served afterwards. On a paused clock, the sleep is certain to outlast a poll.
        let write = async |name: &str, text: &str| {
            std::fs::write(directory.path().join(name), text).unwrap();
            tokio::time::sleep(FILE_POLL * 2).await;
            certificate.expiry.get()
        };
        assert_eq!(write("tls.crt", &first.certificate).await, 0);
        assert_eq!(write("tls.key", &first.key).await, 1001);
        assert_eq!(write("tls.crt", &second.certificate[..200]).await, 1001);
        assert_eq!(write("tls.crt", &second.certificate).await, 1001);
        assert_eq!(write("tls.key", &second.key).await, 2001);
    }
}
