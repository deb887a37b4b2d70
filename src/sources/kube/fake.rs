//! An API server that is only a function, for tests that need none, or need to stop the clock.

use std::{convert::Infallible, sync::Arc, time::Duration};

use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame};
use hyper::{Request, Response};
use kube::client::Body;
use serde_json::{Value, json};

use super::ApiServer;

pub struct Answer {
    pub code: u16,
    pub body: String,
    /// How long the body stays open after its text, as a watch's does.
    pub lingers: Duration,
    /// How long it takes for the answer to begin.
    pub delay: Duration,
}

impl Answer {
    pub fn ok(body: Value) -> Self {
        Self { code: 200, body: format!("{body}\n"), lingers: Duration::ZERO, delay: Duration::ZERO }
    }

    pub fn status(code: u16) -> Self {
        Self { code, ..Self::ok(json!({"kind": "Status", "status": "Failure", "code": code})) }
    }

    pub fn lasting(self, seconds: u64) -> Self {
        Self { lingers: Duration::from_secs(seconds), ..self }
    }

    pub fn after(self, seconds: u64) -> Self {
        Self { delay: Duration::from_secs(seconds), ..self }
    }
}

/// The seconds that a watch asks to last. `None` for any other request.
pub fn term_of(line: &str) -> Option<u64> {
    line.split('&').find_map(|pair| pair.strip_prefix("timeoutSeconds=")?.parse().ok())
}

/// `answer` gets a request's method and URI as one line, and its body.
pub fn api(answer: impl Fn(&str, Value) -> Answer + Send + Sync + 'static) -> ApiServer {
    let answer = Arc::new(answer);
    let service = tower::service_fn(move |request: Request<Body>| {
        let answer = Arc::clone(&answer);
        async move {
            let line = format!("{} {}", request.method(), request.uri());
            let sent = serde_json::from_slice(&request.into_body().collect().await.unwrap().to_bytes());
            let Answer { code, body, lingers, delay } = answer(&line, sent.unwrap_or_default());
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            let chunks = futures::StreamExt::then(
                futures::stream::iter([(Duration::ZERO, body), (lingers, String::new())]),
                |(wait, text)| async move {
                    tokio::time::sleep(wait).await;
                    Ok::<_, Infallible>(Frame::data(Bytes::from(text)))
                },
            );
            Response::builder()
                .status(code)
                .header("retry-after", if code == 429 { "7" } else { "" })
                .body(StreamBody::new(chunks))
        }
    });
    ApiServer::new(kube::Client::new(service, "default"))
}
