//! Reads request bodies within bounds on size, time and total memory.

use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use http_body_util::BodyExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;
use tracing::warn;

use crate::decide::ParseError;
use crate::sources::METRICS;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;
/// An ordinary review. The connection limit bounds these, so they never wait.
const SMALL: usize = 64 * KIB;
const MEDIUM: usize = MIB;
/// An UPDATE carries two objects of up to 3 MiB.
const LIMIT: usize = 8 * MIB;
/// What reading one JSON map or key may cost in memory, at worst.
const TOKEN_COST: usize = 128;
const PARSED_LIMIT: usize = 32 * MIB;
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
            Self::Timeout => (StatusCode::REQUEST_TIMEOUT, "body_timeout"),
            Self::Tenant(_) => (StatusCode::FORBIDDEN, "tenant"),
            Self::UnknownCaller(_) => (StatusCode::SERVICE_UNAVAILABLE, "unknown_caller"),
            Self::Incomplete | Self::Malformed(_) => (StatusCode::BAD_REQUEST, "malformed"),
        };
        METRICS.rejected_requests.count(reason);
        warn!(cause = %self, "request rejected");
        let mut response = (status, format!("{self}\n")).into_response();
        if status == StatusCode::TOO_MANY_REQUESTS {
            // With this header the API server tries again.
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}

/// Two pools, so that a few huge uploads can't starve pods that merely have large annotations.
pub struct Bodies {
    medium: Semaphore,
    large: Semaphore,
    /// For what those bodies are parsed into, which can be many times their size.
    parsed: Semaphore,
}

impl Default for Bodies {
    fn default() -> Self {
        Self { medium: Semaphore::new(16 * MIB), large: Semaphore::new(32 * MIB), parsed: Semaphore::new(PARSED_LIMIT) }
    }
}

/// A body, and its share of a pool.
pub struct Held<'a> {
    pub bytes: Bytes,
    _shares: [Option<SemaphorePermit<'a>>; 2],
}

impl Bodies {
    pub async fn read(&self, request: Request) -> Result<Held<'_>, Rejection> {
        let content_type = request.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let media_type = content_type.and_then(|value| value.split(';').next()).unwrap_or_default();
        if !media_type.trim().eq_ignore_ascii_case("application/json") {
            return Err(Rejection::ContentType);
        }
        let collected = timeout(READ_TIMEOUT, self.collect(request.into_body())).await;
        let (bytes, share) = collected.map_err(|_| Rejection::Timeout)??;
        let parsed = self.reserve_parsed(&bytes).await;
        Ok(Held { bytes, _shares: [share, parsed] })
    }

    async fn collect(&self, mut body: Body) -> Result<(Bytes, Option<SemaphorePermit<'_>>), Rejection> {
        let mut room = body.size_hint().exact().map_or(SMALL, |size| size.try_into().unwrap_or(usize::MAX));
        let mut share = self.reserve(room).await?;
        let mut bytes = Vec::new();
        while let Some(frame) = body.frame().await {
            let data = frame.map_err(|_| Rejection::Incomplete)?.into_data().unwrap_or_default();
            let size = bytes.len() + data.len();
            // Only a chunked body can outgrow its room.
            if size > room {
                room = [MEDIUM, LIMIT].into_iter().find(|step| *step >= size).ok_or(Rejection::TooLarge)?;
                share = self.reserve(room).await?;
            }
            bytes.reserve_exact(room - bytes.len());
            bytes.extend_from_slice(&data);
        }
        Ok((bytes.into(), share))
    }

    /// This waits its turn, since a refusal under load would let `failurePolicy` decide.
    async fn reserve_parsed(&self, body: &[u8]) -> Option<SemaphorePermit<'_>> {
        let tokens = Some(body)
            .filter(|body| body.len() > SMALL)?
            .windows(2)
            .filter(|pair| matches!(*pair, b"{\"" | b"{}" | b"\":"))
            .count();
        self.parsed.acquire_many(u32::try_from((tokens * TOKEN_COST).min(PARSED_LIMIT)).ok()?).await.ok()
    }

    async fn reserve(&self, size: usize) -> Result<Option<SemaphorePermit<'_>>, Rejection> {
        if size <= SMALL {
            return Ok(None);
        }
        let permits = u32::try_from(size).ok().filter(|_| size <= LIMIT).ok_or(Rejection::TooLarge)?;
        let pool = if size <= MEDIUM { &self.medium } else { &self.large };
        match timeout(ROOM_TIMEOUT, pool.acquire_many(permits)).await {
            Ok(Ok(share)) => Ok(Some(share)),
            _ => Err(Rejection::NoRoom),
        }
    }
}

/// Parsing a large body takes long enough to hold up the other requests of its thread, so those move to another.
pub fn parse_aside<T>(size: usize, parse: impl FnOnce() -> T) -> T {
    if size > MEDIUM { tokio::task::block_in_place(parse) } else { parse() }
}
