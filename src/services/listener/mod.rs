//! Serves HTTP/1.1 within fixed bounds. Each connection takes a slot from `connections` before its TLS handshake.
//! axum's own server has no timeouts for handshakes or headers, and can't shed a stale connection.

mod connections;

use std::net::{IpAddr, SocketAddr};
use std::{io, sync::Arc, time::Duration};

use axum::Router;
use axum::http::{HeaderValue, header::CONNECTION};
use futures::TryFutureExt;
use hyper::service::{Service, service_fn};
use hyper::{body::Incoming, server::conn::http1};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use socket2::{Domain, Socket, Type};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::{debug, warn};

use self::connections::{Connections, IsTrusted, Slot};
use crate::sources::METRICS;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// hyper's header timeout also runs between requests. The API server keeps an idle connection for
/// 90 s and doesn't retry a POST, so it must be the one that closes first.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const READ_BUFFER_LIMIT: usize = 32 * 1024;
/// The kernel would hold megabytes for each caller that doesn't read, and count them as our memory.
const SEND_BUFFER_LIMIT: usize = 64 * 1024;

/// The two steps of stopping.
#[derive(Clone, Default)]
pub struct Shutdown {
    /// Keep serving, but send each client elsewhere for its next request.
    pub leaving: CancellationToken,
    /// Accept nothing more, and finish what is under way.
    pub draining: CancellationToken,
}

/// The other end of a connection. Each of its requests has this as an extension.
#[derive(Clone, Copy)]
pub struct Peer {
    pub address: IpAddr,
    pub connected: Instant,
}

pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_send_buffer_size(SEND_BUFFER_LIMIT)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(1024)?;
    TcpListener::from_std(socket.into())
}

#[derive(Clone)]
pub struct Server {
    pub router: Router,
    pub tls: Option<TlsAcceptor>,
    pub connection_limit: usize,
    pub is_trusted: IsTrusted,
    pub shutdown: Shutdown,
}

impl Server {
    /// Returns once drained.
    pub async fn run(self, listener: TcpListener) {
        let connections = Arc::new(Connections::new(self.connection_limit, Arc::clone(&self.is_trusted)));
        let tasks = TaskTracker::new();
        while let Some(accepted) = self.shutdown.draining.run_until_cancelled(listener.accept()).await {
            match accepted {
                Ok((stream, peer)) => {
                    let server = self.clone();
                    let slot = connections.admit(peer.ip().to_canonical());
                    tasks.spawn(async move { slot.until_evicted(server.handshake(stream, peer, &slot)).await });
                }
                // Most likely out of file descriptors.
                Err(error) => {
                    warn!(%error, "cannot accept a connection");
                    connections.evict_one();
                    sleep(Duration::from_millis(20)).await;
                }
            }
        }
        drop(listener);
        tasks.close();
        tasks.wait().await;
    }

    async fn handshake(&self, stream: TcpStream, peer: SocketAddr, slot: &Slot) {
        let _ = stream.set_nodelay(true);
        let ends = Arc::new(Peer { address: peer.ip().to_canonical(), connected: Instant::now() });
        let Some(tls) = &self.tls else { return self.serve(stream, &ends, slot).await };
        match timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await {
            Ok(Ok(stream)) => self.serve(stream, &ends, slot).await,
            // A TCP probe.
            Ok(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => {}
            Ok(Err(error)) => {
                METRICS.rejected_requests.count("handshake");
                warn!(%peer, %error, "TLS handshake failed");
            }
            Err(_) => METRICS.rejected_requests.count("handshake"),
        }
    }

    async fn serve(&self, stream: impl AsyncRead + AsyncWrite + Unpin, peer: &Arc<Peer>, slot: &Slot) {
        let router = TowerToHyperService::new(self.router.clone());
        let Shutdown { leaving, draining } = &self.shutdown;
        let service = service_fn(|mut request: hyper::Request<Incoming>| {
            slot.touch();
            request.extensions_mut().insert(Arc::clone(peer));
            router.call(request).map_ok(|mut response| {
                if leaving.is_cancelled() {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                response
            })
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .max_buf_size(READ_BUFFER_LIMIT)
            .serve_connection(TokioIo::new(stream), service);
        let mut connection = std::pin::pin!(connection);
        let ended = tokio::select! {
            biased;
            ended = &mut connection => ended,
            () = draining.cancelled() => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
            () = slot.unused_for(FIRST_REQUEST_TIMEOUT) => return METRICS.rejected_requests.count("header_timeout"),
        };
        if let Err(error) = ended {
            debug!(%error, "connection ended");
        }
    }
}
