//! The certificate in use, and the acceptor that offers it.

use std::{path::Path, sync::Arc};

use parking_lot::RwLock;
use rustls::server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier};
use rustls::{ServerConfig, sign::CertifiedKey};
use tokio_rustls::TlsAcceptor;

use crate::decide::certs::pki;
use crate::sources::METRICS;

type Cause = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
#[error("cannot use {subject}: {source}; {fix}")]
pub struct TlsError {
    subject: String,
    source: Cause,
    fix: &'static str,
}

impl TlsError {
    pub fn file(flag: &str, path: &Path, cause: impl Into<Cause>, fix: &'static str) -> Self {
        Self { subject: format!("{flag} {}", path.display()), source: cause.into(), fix }
    }
}

/// The certificate that new connections get.
#[derive(Debug, Default)]
pub struct Serving(RwLock<Option<Arc<CertifiedKey>>>);

impl Serving {
    pub fn replace(&self, pair: CertifiedKey) {
        let validity = pair.cert.first().and_then(|leaf| pki::validity(leaf));
        METRICS.certificate_expiry.set(validity.map_or(0, |validity| validity.end));
        *self.0.write() = Some(Arc::new(pair));
    }

    pub fn current(&self) -> Option<Arc<CertifiedKey>> {
        self.0.read().clone()
    }
}

impl ResolvesServerCert for Serving {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.current()
    }
}

pub fn acceptor(serving: Arc<Serving>, client_ca: Option<&Path>) -> Result<TlsAcceptor, TlsError> {
    let provider = Arc::new(pki::provider());
    let verifier = match client_ca {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(path) => {
            let error = |cause: Cause| TlsError::file("--client-ca", path, cause, "give a PEM file of CA certificates");
            let pem = std::fs::read(path).map_err(|cause| error(cause.into()))?;

            WebPkiClientVerifier::builder_with_provider(Arc::new(pki::roots(&pem)), Arc::clone(&provider))
                .build()
                .map_err(|cause| error(cause.into()))?
        }
    };
    let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder =
        builder.map_err(|cause| TlsError { subject: "TLS".to_owned(), source: cause.into(), fix: "report this" })?;
    let mut config = builder.with_client_cert_verifier(verifier).with_cert_resolver(serving);
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(TlsAcceptor::from(Arc::new(config)))
}
