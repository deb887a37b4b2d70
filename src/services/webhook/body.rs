//! Holds request bodies and replies within bounds on size, time and memory. A large one counts against its
//! namespace's share from its first bytes on.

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

use super::memory::{MIB, Pool, Share};
use crate::decide::ParseError;
use crate::model::text::as_name;
use crate::sources::METRICS;
use crate::sources::kube::shares::{STRANGERS, report_limited};

/// An ordinary review. The connection limit bounds these, so they never wait.
const SMALL: usize = 64 * 1024;
/// An UPDATE carries two objects of up to 3 MiB.
const LIMIT: usize = 8 * MIB;
/// What reading one JSON map or key may cost in memory, at worst.
const TOKEN_COST: usize = 128;
const PARSED_LIMIT: usize = 32 * MIB;
/// For large bodies and replies.
static REQUEST_MEMORY: Pool = Pool::new(64 * MIB);
/// For what large bodies are parsed into, which can be many times their size.
static PARSED_MEMORY: Pool = Pool::new(PARSED_LIMIT + PARSED_LIMIT / 2);
/// The same for callers that are not known to be the API server, so that a tenant can't have two shares of the other.
static STRANGERS_MEMORY: Pool = Pool::new(STRANGERS_LIMIT);
const STRANGERS_LIMIT: usize = 8 * MIB;
const READ_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    #[error("the Content-Type must be application/json")]
    ContentType,
    #[error("the body is larger than 8 MiB")]
    TooLarge,
    #[error("too many large bodies are being read; try again")]
    NoRoom,
    #[error("the namespace {namespace} is over its share of raystamp's memory for large objects; try again")]
    OverShare { namespace: String, uid: String },
    #[error("the body did not arrive within 10 s")]
    Timeout,
    #[error("the body was cut short")]
    Incomplete,
    #[error(
        "raystamp answers only the API server, which does not call from {0}. If that is a pod of the control plane's \
         tunnel, add its namespace to the chart's webhook.trustedNamespaces"
    )]
    Tenant(std::net::IpAddr),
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
            Self::OverShare { .. } => (StatusCode::TOO_MANY_REQUESTS, "over_share"),
            Self::Timeout => (StatusCode::REQUEST_TIMEOUT, "body_timeout"),
            Self::Tenant(_) => (StatusCode::FORBIDDEN, "tenant"),
            Self::UnknownCaller(_) => (StatusCode::FORBIDDEN, "unknown_caller"),
            Self::Incomplete | Self::Malformed(_) => (StatusCode::BAD_REQUEST, "malformed"),
        };
        METRICS.rejected_requests.count(reason);
        let namespace = match &self {
            Self::OverShare { namespace, .. } => Some(namespace),
            _ => None,
        };
        warn!(namespace, cause = %self, "request rejected");
        if matches!(self, Self::OverShare { .. }) {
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
pub async fn read(request: Request, is_stranger: bool) -> Result<Held, Rejection> {
    let content_type = request.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let media_type = content_type.and_then(|value| value.split(';').next()).unwrap_or_default();
    if !media_type.trim().eq_ignore_ascii_case("application/json") {
        return Err(Rejection::ContentType);
    }
    let collected = timeout(READ_TIMEOUT, collect(request.into_body(), is_stranger)).await;
    let mut body = collected.map_err(|_| Rejection::Timeout)??;
    if body.bytes.len() > SMALL {
        let tokens = body.bytes.windows(2).filter(|pair| matches!(*pair, b"{\"" | b"{}" | b"\":")).count();
        let cost = (body.bytes.len() + tokens * TOKEN_COST).min(PARSED_LIMIT);
        if is_stranger && cost > STRANGERS_LIMIT {
            return Err(Rejection::NoRoom);
        }
        let mut parsed = if is_stranger {
            STRANGERS_MEMORY.share_of(STRANGERS)
        } else {
            PARSED_MEMORY.share_of(leading_field(&body.bytes, "namespace"))
        };
        // It waits behind its own namespace's, since a refusal under load would let `failurePolicy` decide.
        parsed.grow_to(cost).await;
        body.shares.push(parsed);
    }
    Ok(body)
}

/// A body or a reply, which holds its room for as long as it lives.
#[derive(Default)]
pub struct Held {
    pub bytes: Vec<u8>,
    shares: Vec<Share>,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

async fn collect(mut incoming: Body, is_stranger: bool) -> Result<Held, Rejection> {
    if incoming.size_hint().lower() > LIMIT as u64 {
        return Err(Rejection::TooLarge);
    }
    let mut bytes = Vec::new();
    let mut share = None;
    while let Some(frame) = incoming.frame().await {
        bytes.extend_from_slice(&frame.map_err(|_| Rejection::Incomplete)?.into_data().unwrap_or_default());
        if bytes.len() > LIMIT {
            return Err(Rejection::TooLarge);
        }
        let payer = || if is_stranger { STRANGERS.to_owned() } else { leading_field(&bytes, "namespace") };
        if bytes.len() <= SMALL || share.get_or_insert_with(|| REQUEST_MEMORY.share_of(payer())).resize(bytes.len()) {
            continue;
        }
        let (namespace, uid) = (payer(), leading_field(&bytes, "uid"));
        drop((bytes, share));
        report_limited(&namespace, "requests");
        if is_stranger || namespace.is_empty() {
            return Err(Rejection::NoRoom);
        }
        // The API server reads no answer until it has sent everything.
        while let Some(Ok(_)) = incoming.frame().await {}
        return Err(Rejection::OverShare { namespace, uid });
    }
    Ok(Held { bytes, shares: share.into_iter().collect() })
}

/// A field of a review that has not all arrived. The API server writes its uid and its namespace before any object.
fn leading_field(start: &[u8], name: &str) -> String {
    let text = String::from_utf8_lossy(start.get(..SMALL).unwrap_or(start));
    let value = text.split_once(&format!("\"{name}\":\"")).and_then(|(_, rest)| rest.split('"').next());
    as_name(value.unwrap_or_default())
}

/// A large reply holds its room until it has been sent, since a caller may never read it.
pub fn hold_reply(json: Vec<u8>, namespace: &str, uid: &str) -> Result<Bytes, Rejection> {
    if json.len() <= SMALL {
        return Ok(json.into());
    }
    let Some(share) = REQUEST_MEMORY.take(namespace, json.len()) else {
        report_limited(namespace, "requests");
        return Err(Rejection::OverShare { namespace: namespace.to_owned(), uid: uid.to_owned() });
    };
    Ok(Bytes::from_owner(Held { bytes: json, shares: vec![share] }))
}

/// Parsing a large body takes long enough to hold up the other requests of its thread, so those move to another.
pub fn parse_aside<T>(size: usize, parse: impl FnOnce() -> T) -> T {
    if size > MIB { tokio::task::block_in_place(parse) } else { parse() }
}
