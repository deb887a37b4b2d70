//! Makes and reads certificates. Times are Unix seconds, and come from the caller.

use std::{collections::HashSet, ops::Range};

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject};
use rustls::{RootCertStore, crypto::CryptoProvider, server::ParsedCertificate, sign::CertifiedKey};
use time::{Duration, OffsetDateTime};

const DAY: i64 = 24 * 60 * 60;
const CA_LIFE: i64 = 3650 * DAY;
const LEAF_LIFE: i64 = 365 * DAY;
/// Clocks differ between machines.
const BACKDATE: i64 = 60 * 60;

/// A certificate and its key, both PEM.
#[derive(Clone, PartialEq, Eq)]
pub struct PemPair {
    pub certificate: String,
    pub key: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PairError {
    #[error("it has no readable certificate")]
    Certificate,
    #[error("it has no usable private key")]
    Key,
    #[error("the key does not belong to the certificate")]
    Mismatch,
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but it is the lighter build and kube's default")]
pub fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub fn new_ca(now: i64) -> Result<PemPair, rcgen::Error> {
    let key = KeyPair::generate()?;
    // Verifiers find an issuer by its subject, so two CAs in one bundle need different ones.
    let tag: String = key.public_key_raw().iter().rev().take(4).map(|byte| format!("{byte:02x}")).collect();
    let mut params = params(Vec::new(), &format!("raystamp CA {tag}"), now, now + CA_LIFE)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    Ok(PemPair { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
}

/// A pair for `hosts` (names or addresses) that doesn't outlive its CA.
pub fn new_leaf(ca: &PemPair, hosts: &[String], now: i64) -> Result<PemPair, rcgen::Error> {
    let issuer = ca.issuer()?;
    let ca_end = ca.validity().map_or(i64::MAX, |validity| validity.end);
    let mut params = params(hosts.to_vec(), "raystamp", now, ca_end.min(now + LEAF_LIFE))?;
    params.use_authority_key_identifier_extension = true;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
    let key = KeyPair::generate()?;
    Ok(PemPair { certificate: params.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() })
}

fn params(hosts: Vec<String>, subject: &str, now: i64, end: i64) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, subject);
    params.not_before = OffsetDateTime::UNIX_EPOCH.saturating_add(Duration::seconds(now - BACKDATE));
    params.not_after = OffsetDateTime::UNIX_EPOCH.saturating_add(Duration::seconds(end));
    Ok(params)
}

impl PemPair {
    pub fn load(&self) -> Result<CertifiedKey, PairError> {
        key_pair(self.certificate.as_bytes(), self.key.as_bytes())
    }

    /// Whether two thirds of its life are over.
    pub fn is_due(&self, now: i64) -> bool {
        self.validity().is_none_or(|life| now >= life.start + (life.end - life.start) / 3 * 2)
    }

    /// Whether it is a whole, unexpired CA that we can issue from.
    pub fn can_sign(&self, now: i64) -> bool {
        let is_ca = |pair: CertifiedKey| {
            pair.cert
                .first()
                .is_some_and(|der| x509_parser::parse_x509_certificate(der).is_ok_and(|(_, parsed)| parsed.is_ca()))
        };
        self.load().is_ok_and(is_ca) && self.validity().is_some_and(|life| now < life.end) && self.issuer().is_ok()
    }

    fn issuer(&self) -> Result<Issuer<'static, KeyPair>, rcgen::Error> {
        Issuer::from_ca_cert_pem(&self.certificate, KeyPair::from_pem(&self.key)?)
    }

    fn validity(&self) -> Option<Range<i64>> {
        validity(certificates(self.certificate.as_bytes()).first()?)
    }
}

pub fn key_pair(chain: &[u8], key: &[u8]) -> Result<CertifiedKey, PairError> {
    // All or nothing: a chain that is cut short is a file that is still being written.
    let chain: Vec<_> =
        CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>().map_err(|_| PairError::Certificate)?;
    chain.first().and_then(|leaf| validity(leaf)).ok_or(PairError::Certificate)?;
    let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| PairError::Key)?;
    let key = rustls::crypto::ring::sign::any_supported_type(&key).map_err(|_| PairError::Key)?;
    let pair = CertifiedKey::new(chain, key);
    match pair.keys_match() {
        Ok(()) => Ok(pair),
        Err(rustls::Error::InconsistentKeys(_)) => Err(PairError::Mismatch),
        Err(_) => Err(PairError::Certificate),
    }
}

/// The certificates that can be read from a PEM bundle.
pub fn certificates(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).flatten().filter(|der| validity(der).is_some()).collect()
}

/// A bundle's readable certificates, once each, as PEM.
pub fn normalized(bundle: &[u8]) -> String {
    first_certificates(bundle, usize::MAX)
}

pub fn first_certificates(bundle: &[u8], count: usize) -> String {
    let mut seen = HashSet::new();
    let distinct = certificates(bundle).into_iter().filter(|der| seen.insert(der.clone())).take(count);
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    distinct.map(|der| pem::encode_config(&pem::Pem::new("CERTIFICATE", der.to_vec()), config)).collect()
}

pub fn roots(bundle: &[u8]) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(bundle));
    roots
}

/// Checks a serving chain as a client with this bundle would.
pub fn verify(chain: &[CertificateDer<'_>], host: &str, bundle: &[u8], now: i64) -> Result<(), rustls::Error> {
    let (leaf, intermediates) = chain.split_first().ok_or(rustls::Error::NoCertificatesPresented)?;
    let name = ServerName::try_from(host).map_err(|_| rustls::Error::UnsupportedNameType)?;
    let parsed = ParsedCertificate::try_from(leaf)?;
    // Go trusts a certificate that is itself in the bundle, even one that is marked as a CA.
    if !certificates(bundle).iter().any(|trusted| trusted == leaf) {
        let now = UnixTime::since_unix_epoch(std::time::Duration::from_secs(now.unsigned_abs()));
        let algorithms = provider().signature_verification_algorithms.all;
        verify_server_cert_signed_by_trust_anchor(&parsed, &roots(bundle), intermediates, now, algorithms)?;
    }
    verify_server_name(&parsed, &name)
}

pub fn validity(der: &[u8]) -> Option<Range<i64>> {
    let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
    Some(certificate.validity().not_before.timestamp()..certificate.validity().not_after.timestamp())
}
