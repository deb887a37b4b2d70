//! A key pair in files, reloaded when they change.

use std::{path::PathBuf, sync::Arc, time::Duration};

use rustls::sign::CertifiedKey;
use tracing::{info, warn};

use super::serving::{Serving, TlsError};
use crate::decide::certs::pki::{self, PairError};
use crate::sources::METRICS;

/// Polling sees the symlink swap of a mounted Secret, which watching the file would miss.
const POLL: Duration = Duration::from_secs(1);

pub struct PairFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

type Contents = (Vec<u8>, Vec<u8>);

impl PairFiles {
    /// Loads the pair now, and returns the task that reloads it.
    pub fn start(self, serving: Arc<Serving>) -> Result<impl Future<Output = ()>, TlsError> {
        let contents = self.read()?;
        serving.replace(self.parse(&contents)?);
        Ok(self.reload(serving, contents))
    }

    async fn reload(self, serving: Arc<Serving>, contents: Contents) {
        let mut seen = Some(contents);
        loop {
            tokio::time::sleep(POLL).await;
            let contents = self.read();
            if contents.as_ref().ok() == seen.as_ref() {
                continue;
            }
            seen = contents.as_ref().ok().cloned();
            match contents.and_then(|contents| self.parse(&contents)) {
                Ok(pair) => {
                    serving.replace(pair);
                    info!("serving the new certificate");
                }
                Err(error) => {
                    METRICS.certificate_errors.inc();
                    warn!(%error, "keeping the last good certificate");
                }
            }
        }
    }

    fn read(&self) -> Result<Contents, TlsError> {
        let read = |flag: &str, path: &PathBuf| {
            std::fs::read(path).map_err(|cause| {
                TlsError::file(flag, path, cause, "check the path, or make a pair with `raystamp certs`")
            })
        };
        Ok((read("--tls-cert", &self.certificate)?, read("--tls-key", &self.key)?))
    }

    fn parse(&self, (certificate, key): &Contents) -> Result<CertifiedKey, TlsError> {
        pki::key_pair(certificate, key).map_err(|cause| match cause {
            PairError::Certificate => {
                TlsError::file("--tls-cert", &self.certificate, cause, "give the PEM chain, leaf first")
            }
            PairError::Key => {
                TlsError::file("--tls-key", &self.key, cause, "give an unencrypted PKCS#1, SEC1 or PKCS#8 key in PEM")
            }
            PairError::Mismatch => {
                TlsError::file("--tls-key", &self.key, cause, "give the key of the first certificate in --tls-cert")
            }
        })
    }
}
