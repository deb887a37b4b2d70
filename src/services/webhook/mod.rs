//! The admission endpoints. A `body` is read within bounds and parsed as a review. Its kind picks `pods`, `objects`,
//! `policies` or `validate`, which fills a reply; `record` adds the warnings, logs and metrics. `objects` asks `owners`
//! whose workload a new Ray object is.

mod body;
mod objects;
mod owners;
mod pods;
mod policies;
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
use tracing::{Instrument, Span};

use self::body::{Bodies, Rejection};
use crate::{
    admit::admitter::Admitter,
    decide::{
        admission::review::{self, Reply},
        context::Mode,
    },
    model::policy::POLICY_KIND,
    sources::health::metrics::METRICS,
};

struct Webhook {
    admitter: Arc<Admitter>,
    mode: Mode,
    bodies: Bodies,
}

pub fn router(admitter: Arc<Admitter>, mode: Mode) -> Router {
    Router::new()
        .route("/mutate", post(on_mutate))
        .route("/validate", post(on_validate))
        .fallback(|| async { (StatusCode::NOT_FOUND, "raystamp answers POST /mutate and POST /validate\n") })
        .with_state(Arc::new(Webhook { admitter, mode, bodies: Bodies::default() }))
}

async fn on_mutate(State(webhook): State<Arc<Webhook>>, request: Request) -> Result<Response, Rejection> {
    let deadline = Instant::now() + lookup_time(request.uri());
    let body = webhook.bodies.read(request).await?;
    let started = Instant::now();
    let mut review = review::mutation(&body.bytes)?;
    let span = span_of(&review);
    let Webhook { admitter, mode, .. } = &*webhook;
    let answer = async {
        let object = review.object.take();
        let (hook, reply) = match (&*review.kind.group, &*review.kind.kind, &*review.operation) {
            _ if !review.sub_resource.is_empty() => ("other", Reply::default()),
            ("", "Pod", "CREATE") => ("pod", pods::admit(admitter, *mode, &review, object, deadline).await),
            ("batch", "Job", "CREATE") => ("job", objects::label_job(object)),
            (_, "RayCluster", "CREATE" | "UPDATE") => {
                ("cluster", objects::mark(admitter, &review, object, deadline).await)
            }
            ("ray.io", _, "CREATE" | "UPDATE") if admitter.inventory.settings.record_creator => {
                ("creator", objects::mark(admitter, &review, object, deadline).await)
            }
            _ => ("other", Reply::default()),
        };
        webhook.answer(hook, &review, reply, started)
    };
    Ok(answer.instrument(span).await)
}

async fn on_validate(State(webhook): State<Arc<Webhook>>, request: Request) -> Result<Response, Rejection> {
    let deadline = Instant::now() + lookup_time(request.uri());
    let body = webhook.bodies.read(request).await?;
    let started = Instant::now();
    let review = review::validation(&body.bytes)?;
    let Webhook { admitter, mode, .. } = &*webhook;
    let answer = async {
        let (hook, reply) = match (&*review.kind.group, &*review.kind.kind) {
            POLICY_KIND => ("policy", policies::admit(&admitter.inventory.policies, &review)),
            _ => ("validate", validate::admit(admitter, *mode, &review, deadline).await),
        };
        webhook.answer(hook, &review, reply, started)
    };
    Ok(answer.instrument(span_of(&review)).await)
}

fn span_of<O>(review: &review::Request<'_, O>) -> Span {
    tracing::warn_span!("review", uid = &*review.uid, namespace = &*review.namespace, object_name = &*review.name)
}

impl Webhook {
    fn answer<O>(
        &self,
        hook: &'static str,
        review: &review::Request<'_, O>,
        mut reply: Reply,
        started: Instant,
    ) -> Response {
        let outcome = match (self.mode, reply.denial.is_some(), reply.patch.is_empty()) {
            (_, false, true) => "unchanged",
            (Mode::Enforce, true, _) => "denied",
            (Mode::Enforce, false, false) => "patched",
            (Mode::Audit, true, _) => "would_deny",
            (Mode::Audit, false, false) => "would_patch",
        };
        if self.mode == Mode::Audit && !reply.is_echo {
            record::withhold(review, &mut reply);
        }
        let encoded = reply.encode(&review.uid);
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
