//! The least that any webhook on this stack must do: read the body, and send a constant.

use std::{fs, path::Path, process::Command, sync::Arc};

use axum::{Router, body::Bytes, http::header::CONTENT_TYPE, routing::post};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio_rustls::TlsAcceptor;

use crate::testbed::{process::Daemon, until};

/// Stands for the request's uid in reply.json.
pub const UID: &str = "the-uid";

/// Returns it, and its address.
pub fn start(folder: &Path) -> (Daemon, String) {
    let daemon = Daemon::start(Command::new(std::env::current_exe().unwrap()).arg("floor").arg(folder));
    until("the floor to listen", || daemon.log().ends_with('\n'));
    let address = daemon.log().trim().to_owned();
    (daemon, address)
}

/// `folder` has the key pair and reply.json. Prints its address, and serves until it is killed.
pub fn serve(folder: &Path) {
    #[allow(deprecated)]
    let builder = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let chain = vec![CertificateDer::from_pem_file(folder.join("tls.crt")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(folder.join("tls.key")).unwrap();
    let config = builder
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .unwrap();
    let acceptor = TlsAcceptor::from(Arc::new(config));
    let reply = fs::read_to_string(folder.join("reply.json")).unwrap();
    // An API server wants its own uid back.
    let answer = move |review: Bytes| {
        let start = String::from_utf8_lossy(&review[..review.len().min(200)]).into_owned();
        let uid = start.split_once(r#""request":{"uid":""#).and_then(|(_, rest)| rest.split('"').next());
        std::future::ready(([(CONTENT_TYPE, "application/json")], reply.replacen(UID, uid.unwrap_or(UID), 1)))
    };
    let router = Router::new().route("/mutate", post(answer));

    // As many threads as raystamp takes.
    let threads = std::thread::available_parallelism().unwrap().get().min(4);
    tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build().unwrap().block_on(async {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        println!("{}", listener.local_addr().unwrap());
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).unwrap();
            let acceptor = acceptor.clone();
            let service = TowerToHyperService::new(router.clone());
            tokio::spawn(async move {
                let stream = TokioIo::new(acceptor.accept(stream).await.ok()?);
                hyper::server::conn::http1::Builder::new().serve_connection(stream, service).await.ok()
            });
        }
    });
}
