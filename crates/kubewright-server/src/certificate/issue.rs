//! Making and reading certificates. Times are Unix seconds.

use std::time::Duration;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use rustls::RootCertStore;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use time::OffsetDateTime;
use x509_parser::pem::parse_x509_pem;

use super::pair::{Pair, provider};

/// Certificates are valid from this long ago, for an API server whose clock is behind.
const BACKDATE: i64 = 3600;

pub(super) fn now() -> i64 {
    OffsetDateTime::now_utc().unix_timestamp()
}

/// A new CA, and a certificate from it for `host` and for loopback. The CA's key is dropped, so it can sign no other.
pub(super) fn issue(host: &str, now: i64, validity: Duration) -> Result<(String, Pair), rcgen::Error> {
    let at = |seconds| OffsetDateTime::from_unix_timestamp(seconds).map_err(|_| rcgen::Error::Time);
    let from = at(now - BACKDATE)?;
    let to = at(now.saturating_add_unsigned(validity.as_secs()))?;
    let params = |names: Vec<String>, common_name: String| {
        let mut params = CertificateParams::new(names)?;
        params.distinguished_name.push(DnType::CommonName, common_name);
        params.not_before = from;
        params.not_after = to;
        Ok::<_, rcgen::Error>(params)
    };
    let mut authority = params(Vec::new(), format!("Kubewright CA {now}"))?;
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let mut leaf = params(
        [host, "localhost", "127.0.0.1"].map(str::to_owned).into(),
        "Kubewright".to_owned(),
    )?;
    leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    leaf.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;
    Ok((
        authority.pem(),
        Pair {
            certificate: leaf.signed_by(&key, &authority)?.pem(),
            key: key.serialize_pem(),
        },
    ))
}

/// When the first certificate in `pem` expires.
pub(super) fn expiry(pem: &str) -> Option<i64> {
    Some(
        parse_x509_pem(pem.as_bytes())
            .ok()?
            .1
            .parse_x509()
            .ok()?
            .validity()
            .not_after
            .timestamp(),
    )
}

/// Fails, saying why, unless a caller that trusts `bundle` would accept `pair` from `host` at this time.
pub(super) fn verify(bundle: &str, pair: &Pair, host: &str, now: i64) -> Result<(), String> {
    let chain = pair.certified()?.cert;
    let (leaf, intermediates) = chain.split_first().ok_or("there is no certificate")?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(bundle.as_bytes()).flatten());
    let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider().into()).build();
    let verifier = verifier.map_err(|_| "ca.crt holds no CA")?;
    let name = ServerName::try_from(host).map_err(|error| format!("{host}: {error}"))?;
    let now = UnixTime::since_unix_epoch(Duration::from_secs(now.unsigned_abs()));
    let verified = verifier.verify_server_cert(leaf, intermediates, &name, &[], now);
    verified
        .map(drop)
        .map_err(|error| format!("a caller that trusts ca.crt would refuse it ({error})"))
}
