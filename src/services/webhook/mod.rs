//! The admission endpoints: bytes in, a reply out.

mod body;
mod objects;
mod pods;
mod record;
mod validate;

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    extract::{Request, State},
    http::{StatusCode, Uri, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::post,
};
use k8s_openapi::jiff::SignedDuration;
use tokio::time::Instant;

use self::body::{Bodies, Rejection};
use crate::{
    decide::review::{self, Reply},
    sources::{group_writer::GroupWriter, inventory::Inventory, metrics::METRICS},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum OnError {
    /// Admit the pod with what could be derived, and warn
    Allow,
    /// Refuse the pod, and name the cause
    Deny,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Mode {
    /// Change and refuse objects
    Enforce,
    /// Decide and record everything; change and refuse nothing
    Audit,
}

pub struct Webhook {
    pub inventory: Arc<Inventory>,
    /// `None` with no cluster, where every review is a dry run.
    pub groups: Option<Arc<GroupWriter>>,
    pub on_error: OnError,
    pub mode: Mode,
}

struct Shared {
    webhook: Webhook,
    bodies: Bodies,
}

pub fn router(webhook: Webhook) -> Router {
    Router::new()
        .route("/mutate", post(mutate))
        .route("/validate", post(validate))
        .fallback(|| async { (StatusCode::NOT_FOUND, "raystamp answers POST /mutate and POST /validate\n") })
        .with_state(Arc::new(Shared { webhook, bodies: Bodies::default() }))
}

async fn mutate(State(shared): State<Arc<Shared>>, request: Request) -> Result<Response, Rejection> {
    let deadline = Instant::now() + lookup_time(request.uri());
    let body = shared.bodies.read(request).await?;
    let (webhook, started) = (&shared.webhook, Instant::now());
    let mut scratch = Vec::new();
    let mut review = review::parse_subject(&body.bytes, &mut scratch)?;
    let subject = review.object.take();
    let target = (&*review.kind.group, &*review.kind.kind, &*review.operation);
    let (hook, reply) = match target {
        _ if !review.sub_resource.is_empty() => ("other", Reply::default()),
        ("", "Pod", "CREATE") => ("pod", pods::admit(webhook, &review, subject, deadline).await),
        ("batch", "Job", "CREATE") => ("job", objects::label_job(subject)),
        (group, kind @ "RayCluster", "CREATE" | "UPDATE") => (
            "cluster",
            Box::pin(objects::label_cluster(webhook, (group, kind), &review.namespace, subject, deadline)).await,
        ),
        _ => ("other", Reply::default()),
    };
    Ok(webhook.answer(hook, &review.uid, reply, started))
}

async fn validate(State(shared): State<Arc<Shared>>, request: Request) -> Result<Response, Rejection> {
    let deadline = Instant::now() + lookup_time(request.uri());
    let body = shared.bodies.read(request).await?;
    let (webhook, started) = (&shared.webhook, Instant::now());
    let review = review::parse(&body.bytes)?;
    let reply = validate::admit(webhook, &review, deadline).await;
    Ok(webhook.answer("validate", &review.uid, reply, started))
}

impl Webhook {
    fn answer(&self, hook: &'static str, uid: &str, mut reply: Reply, started: Instant) -> Response {
        let outcome = match (self.mode, reply.denial.is_some(), reply.patch.is_empty()) {
            (_, false, true) => "unchanged",
            (Mode::Enforce, true, _) => "denied",
            (Mode::Enforce, false, false) => "patched",
            (Mode::Audit, true, _) => "would_deny",
            (Mode::Audit, false, false) => "would_patch",
        };
        if self.mode == Mode::Audit && !reply.is_echo {
            record::withhold(uid, &mut reply);
        }
        let encoded = reply.encode(uid);
        METRICS.review(hook, outcome, started.elapsed());
        match encoded {
            Ok(json) => ([(CONTENT_TYPE, "application/json")], json).into_response(),
            Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    }
}

/// How long look-ups may take. The API server rounds `?timeout=` up to a whole second, and the reply
/// still has to travel.
fn lookup_time(uri: &Uri) -> Duration {
    let given = uri.query().and_then(|query| query.split('&').find_map(|pair| pair.strip_prefix("timeout=")));
    let parsed = given.and_then(|text| Duration::try_from(text.parse::<SignedDuration>().ok()?).ok());
    let timeout = parsed.unwrap_or(Duration::from_secs(10)).min(Duration::from_secs(30));
    timeout.saturating_sub(Duration::from_millis(1200)).max(timeout / 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn look_ups_end_before_the_api_servers_timeout() {
        for (query, millis) in
            [("timeout=5s", 3800), ("a=b&timeout=1s", 500), ("timeout=1m0s", 28_800), ("timeout=-1s", 8800), ("", 8800)]
        {
            assert_eq!(lookup_time(&format!("/mutate?{query}").parse().unwrap()).as_millis(), millis, "{query}");
        }
    }
}
