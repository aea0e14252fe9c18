//! A certificate with its key.

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

/// A certificate chain and its key, as PEM. It has no `Debug`, so the key cannot reach a log.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Pair {
    pub(super) certificate: String,
    pub(super) key: String,
}

impl Pair {
    /// The messages are our own, as the parser's can quote a line of the key.
    pub(super) fn certified(&self) -> Result<CertifiedKey, String> {
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(self.certificate.as_bytes()).collect();
        let chain = chain
            .ok()
            .filter(|chain| !chain.is_empty())
            .ok_or("the certificate is not complete PEM")?;
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes()).map_err(|_| "the key is not complete PEM")?;
        CertifiedKey::from_der(chain, key, &provider())
            .map_err(|error| format!("the key does not suit the certificate: {error}"))
    }
}

#[allow(
    deprecated,
    reason = "ring is kube's provider, and a second one would double the build and the binary"
)]
pub(super) fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}
