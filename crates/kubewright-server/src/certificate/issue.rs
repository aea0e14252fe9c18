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
use yasna::tags::TAG_UTCTIME;
use yasna::{ASN1Result, BERReader, Tag};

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
    let certificate = CertificateDer::from_pem_slice(pem.as_bytes()).ok()?;
    // RFC 5280, 4.1. The validity follows the serial number, the algorithm and the issuer, and the version if there is one.
    let signed = parts(parts(&certificate).ok()?.first()?).ok()?;
    let has_a_version = yasna::parse_der(signed.first()?, |it| it.read_tagged_der()).ok()?.tag() == Tag::context(0);
    let validity = parts(signed.get(3 + usize::from(has_a_version))?).ok()?;
    yasna::parse_der(validity.get(1)?, time).ok()
}

/// The members of an ASN.1 sequence, each still encoded.
fn parts(sequence: &[u8]) -> ASN1Result<Vec<Vec<u8>>> {
    yasna::parse_der(sequence, |reader| reader.collect_sequence_of(|part| part.read_der()))
}

/// From 2050 on, a time has another form.
fn time(reader: BERReader<'_, '_>) -> ASN1Result<i64> {
    if reader.lookahead_tag()? == TAG_UTCTIME {
        Ok(reader.read_utctime()?.datetime().unix_timestamp())
    } else {
        Ok(reader.read_generalized_time()?.datetime().unix_timestamp())
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_expiry_is_read_in_both_forms_of_a_time_and_not_from_a_damaged_certificate() {
        for now in [1_800_000_000, 2_800_000_000] {
            let (authority, pair) = issue("a.example.com", now, Duration::from_secs(60)).unwrap();
            assert_eq!([expiry(&authority), expiry(&pair.certificate)], [Some(now + 60); 2]);
            let mut lines = Vec::from_iter(authority.lines());
            lines.remove(2);
            assert_eq!(expiry(&lines.join("\n")), None);
        }
    }
}
