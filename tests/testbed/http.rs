//! HTTP and TLS clients.

use std::{net::TcpStream, path::Path, sync::Arc, time::Duration};

use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned,
    pki_types::{CertificateDer, ServerName, pem::PemObject},
};
use serde_json::Value;
use ureq::{
    Agent,
    tls::{Certificate, ClientCert, RootCerts, TlsConfig},
};

#[derive(Debug)]
pub struct Answer {
    /// 0 if there was no HTTP answer; `text` then has the cause.
    pub code: u16,
    pub text: String,
    pub warnings: Vec<String>,
}

impl Answer {
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!((200..300).contains(&self.code), "{}: {}", self.code, self.text);
        serde_json::from_str(&self.text).unwrap()
    }

    #[track_caller]
    pub fn assert_refused(&self, parts: &[&str]) {
        assert!(self.code >= 400 && parts.iter().all(|part| self.text.contains(part)), "wanted {parts:?} in {self:?}");
    }

    pub fn warns(&self, part: &str) -> bool {
        self.warnings.iter().any(|warning| warning.contains(part))
    }
}

#[derive(Clone)]
pub struct Client(Agent);

impl Client {
    pub fn new(ca: &Path, identity: Option<ClientCert>) -> Self {
        let roots = RootCerts::new_with_certs(&[Certificate::from_pem(&std::fs::read(ca).unwrap()).unwrap()]);
        #[allow(deprecated)]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider);
        let config = Agent::config_builder()
            .tls_config(tls.root_certs(roots).client_cert(identity).build())
            .http_status_as_error(false)
            .proxy(None)
            .max_idle_connections(64)
            .max_idle_connections_per_host(64)
            .timeout_global(Some(Duration::from_secs(60)));
        Self(config.build().into())
    }

    pub fn send(&self, method: &str, url: &str, headers: &[(&str, &str)], body: &[u8]) -> Answer {
        let request = ureq::http::Request::builder().method(method).uri(url);
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let sent = if body.is_empty() {
            self.0.run(request.body(()).unwrap())
        } else {
            self.0.run(request.body(body).unwrap())
        };
        let answered = sent.and_then(|mut response| {
            let warnings = response.headers().get_all("warning").iter();
            let warnings = warnings.map(|line| String::from_utf8_lossy(line.as_bytes()).into_owned()).collect();
            let text = response.body_mut().with_config().limit(1 << 30).read_to_string()?;
            Ok(Answer { code: response.status().as_u16(), text, warnings })
        });
        answered.unwrap_or_else(|error| Answer { code: 0, text: error.to_string(), warnings: vec![] })
    }
}

pub type Tls = StreamOwned<ClientConnection, TcpStream>;

/// Opens raw TLS connections, for requests that an HTTP client won't make.
#[derive(Clone)]
pub struct Dialer(Arc<ClientConfig>);

impl Dialer {
    pub fn new(ca: &Path) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(ca).unwrap()).unwrap();
        #[allow(deprecated)]
        let builder = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap();
        Self(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()))
    }

    pub fn dial(&self, address: &str) -> std::io::Result<Tls> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        let name = ServerName::from(stream.peer_addr()?.ip());
        Ok(StreamOwned::new(ClientConnection::new(self.0.clone(), name).unwrap(), stream))
    }
}
