//! Probes and metrics, on their own plain port.

use axum::http::{StatusCode, header::CONTENT_TYPE};
use axum::{Router, extract::State, response::IntoResponse, routing::get};

use crate::sources::{FORBIDDEN_HEADER, METRICS, Readiness};

pub fn router(readiness: Readiness) -> Router {
    Router::new()
        .route("/healthz", get(|| async { "ok\n" }))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .with_state(readiness)
}

async fn ready(State(readiness): State<Readiness>) -> impl IntoResponse {
    let forbidden = readiness.lacks_a_right().then_some([(FORBIDDEN_HEADER, "true")]);
    match readiness.obstacles().as_slice() {
        [] => (StatusCode::OK, forbidden, "ok\n".to_owned()),
        obstacles => (StatusCode::SERVICE_UNAVAILABLE, forbidden, obstacles.join("\n") + "\n"),
    }
}

async fn metrics() -> Result<impl IntoResponse, StatusCode> {
    let text = METRICS.render().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
