//! Holds request bodies and replies within bounds on size, time and memory. A large body counts against its sender while
//! it arrives, and against its namespace from then on.

use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use http_body_util::BodyExt;
use serde_json::json;
use tokio::time::timeout;
use tracing::warn;

use crate::decide::ParseError;
use crate::sources::METRICS;
use crate::sources::kube::memory::{MIB, Pool, REQUEST_MEMORY, Share};
use crate::sources::kube::shares::report_limited;

/// An ordinary review. The connection limit bounds these, so they never wait.
const SMALL: usize = 64 * 1024;
/// An UPDATE carries two objects of up to 3 MiB.
const LIMIT: usize = 8 * MIB;
/// What reading one JSON map or key may cost in memory, at worst.
const TOKEN_COST: usize = 128;
const PARSED_LIMIT: usize = 32 * MIB;
/// For what large bodies are parsed into, which can be many times their size.
static PARSED_MEMORY: Pool = Pool::new(PARSED_LIMIT + PARSED_LIMIT / 2);
const READ_TIMEOUT: Duration = Duration::from_secs(10);
const ROOM_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    #[error("the Content-Type must be application/json")]
    ContentType,
    #[error("the body is larger than 8 MiB")]
    TooLarge,
    #[error("too many large bodies are being read; try again")]
    NoRoom,
    #[error("the namespace {0} is over its share of raystamp's memory for large objects; try again")]
    OverShare(String),
    #[error("the body did not arrive within 10 s")]
    Timeout,
    #[error("the body was cut short")]
    Incomplete,
    #[error(
        "raystamp answers only the API server, and this address belongs to a pod in the namespace {0}. If that pod is the \
         control plane's tunnel, add its namespace to the chart's webhook.trustedNamespaces"
    )]
    Tenant(String),
    #[error("raystamp cannot tell yet whether this address is the API server's or a tenant's: {0}")]
    UnknownCaller(String),
    #[error(transparent)]
    Malformed(#[from] ParseError),
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let (status, reason) = match self {
            Self::ContentType => (StatusCode::UNSUPPORTED_MEDIA_TYPE, "content_type"),
            Self::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "too_large"),
            Self::NoRoom => (StatusCode::TOO_MANY_REQUESTS, "no_room"),
            Self::OverShare(_) => (StatusCode::TOO_MANY_REQUESTS, "over_share"),
            Self::Timeout => (StatusCode::REQUEST_TIMEOUT, "body_timeout"),
            Self::Tenant(_) => (StatusCode::FORBIDDEN, "tenant"),
            Self::UnknownCaller(_) => (StatusCode::SERVICE_UNAVAILABLE, "unknown_caller"),
            Self::Incomplete | Self::Malformed(_) => (StatusCode::BAD_REQUEST, "malformed"),
        };
        METRICS.rejected_requests.count(reason);
        warn!(cause = %self, "request rejected");
        if matches!(self, Self::OverShare(_)) {
            // The API server passes on the words of a Status, and no others.
            let body = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": status.as_u16(), "message": self.to_string()});
            return (status, [(CONTENT_TYPE, "application/json")], body.to_string()).into_response();
        }
        let mut response = (status, format!("{self}\n")).into_response();
        if status == StatusCode::TOO_MANY_REQUESTS {
            // With this header the API server tries again.
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}

pub fn may_be_large(request: &Request) -> bool {
    request.body().size_hint().upper().is_none_or(|size| size > SMALL as u64)
}

/// It holds memory for the bytes that have arrived, whatever length was announced.
pub async fn read(request: Request, sender: &str) -> Result<Vec<u8>, Rejection> {
    let content_type = request.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let media_type = content_type.and_then(|value| value.split(';').next()).unwrap_or_default();
    if !media_type.trim().eq_ignore_ascii_case("application/json") {
        return Err(Rejection::ContentType);
    }
    timeout(READ_TIMEOUT, collect(request.into_body(), sender)).await.map_err(|_| Rejection::Timeout)?
}

async fn collect(mut body: Body, sender: &str) -> Result<Vec<u8>, Rejection> {
    if body.size_hint().lower() > LIMIT as u64 {
        return Err(Rejection::TooLarge);
    }
    let mut share = REQUEST_MEMORY.share_of(("arriving from", sender));
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let data = frame.map_err(|_| Rejection::Incomplete)?.into_data().unwrap_or_default();
        let size = bytes.len() + data.len();
        if size > LIMIT {
            return Err(Rejection::TooLarge);
        }
        if size > SMALL {
            timeout(ROOM_TIMEOUT, share.grow_to(size)).await.map_err(|_| Rejection::NoRoom)?;
        }
        bytes.extend_from_slice(&data);
    }
    Ok(bytes)
}

fn take(namespace: &str, size: usize) -> Result<Option<Share>, Rejection> {
    if size <= SMALL {
        return Ok(None);
    }
    REQUEST_MEMORY.take(namespace, size).map(Some).ok_or_else(|| {
        report_limited(namespace, "requests");
        Rejection::OverShare(namespace.to_owned())
    })
}

/// Room for a body, and for what it is parsed into. A large one waits for the second behind its own namespace's.
pub async fn hold(body: &[u8], namespace: &str) -> Result<Option<[Share; 2]>, Rejection> {
    let Some(share) = take(namespace, body.len())? else { return Ok(None) };
    let tokens = body.windows(2).filter(|pair| matches!(*pair, b"{\"" | b"{}" | b"\":")).count();
    let mut parsed = PARSED_MEMORY.share_of(namespace);
    parsed.grow_to((body.len() + tokens * TOKEN_COST).min(PARSED_LIMIT)).await;
    Ok(Some([share, parsed]))
}

/// A large reply holds its room until it has been sent, since a caller may never read it.
pub fn hold_reply(json: Vec<u8>, namespace: &str) -> Result<Bytes, Rejection> {
    struct Held(Vec<u8>, #[expect(dead_code, reason = "it is only dropped")] Share);
    impl AsRef<[u8]> for Held {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }
    Ok(match take(namespace, json.len())? {
        Some(share) => Bytes::from_owner(Held(json, share)),
        None => json.into(),
    })
}

/// Parsing a large body takes long enough to hold up the other requests of its thread, so those move to another.
pub fn parse_aside<T>(size: usize, parse: impl FnOnce() -> T) -> T {
    if size > MIB { tokio::task::block_in_place(parse) } else { parse() }
}
