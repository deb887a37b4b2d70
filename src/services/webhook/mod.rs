//! The admission endpoints. A `body` is read within bounds and parsed as a review, and `callers` turns tenants away.
//! Its kind picks `pods`, `objects`, `policies` or `validate`, which fills a reply; `record` adds the warnings, logs and
//! metrics. `objects` asks `owners` whose workload a new Ray object is.

mod body;
pub mod callers;
mod memory;
mod objects;
mod owners;
mod pods;
mod policies;
mod record;
mod validate;

use std::{sync::Arc, time::Duration};

use axum::extract::{Request, State};
use axum::http::header::{CONNECTION, CONTENT_TYPE};
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Router, routing::post};
use k8s_openapi::jiff::SignedDuration;
use tokio::time::Instant;
use tracing::Instrument;

use self::body::Rejection;
use self::callers::Callers;
use super::listener::Peer;
use crate::admit::Admitter;
use crate::decide::{Reply, admission::review};
use crate::model::{Incoming, JOBS, Metadata, Mode, PODS, POLICIES};
use crate::sources::{METRICS, Right, Search, kube::shares::STRANGERS};

/// The large bodies of all callers that are still unknown after this have one share together.
const CHECK_BEFORE_BODY: Duration = Duration::from_millis(500);

pub struct Webhook {
    pub admitter: Arc<Admitter>,
    pub mode: Mode,
    /// `None` where every caller is answered: with client certificates, or with no cluster.
    pub callers: Option<Arc<Callers>>,
    /// What the server needs and its watches don't show, for `doctor`.
    pub rights: Vec<Right>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Endpoint {
    Mutate,
    Validate,
}

pub fn router(webhook: Webhook) -> Router {
    let handler = |endpoint: Endpoint| {
        post(move |State(webhook), Extension(peer), request| on_review(endpoint, webhook, peer, request))
    };
    Router::new()
        .route("/mutate", handler(Endpoint::Mutate))
        .route("/validate", handler(Endpoint::Validate))
        .fallback(|| async { (StatusCode::NOT_FOUND, "raystamp answers POST /mutate and POST /validate\n") })
        .with_state(Arc::new(webhook))
}

async fn on_review(
    endpoint: Endpoint,
    webhook: Arc<Webhook>,
    peer: Arc<Peer>,
    request: Request,
) -> Result<Response, Rejection> {
    let deadline = Instant::now() + lookup_time(request.uri());
    let is_stranger = match &webhook.callers {
        Some(callers) if body::may_be_large(&request) && !callers.was_trusted(peer.address) => {
            callers.check(&peer, Instant::now() + CHECK_BEFORE_BODY).await.is_err()
        }
        _ => false,
    };
    let read = body::read(request, is_stranger).await;
    let started = Instant::now();
    let body = match &read {
        // The API server lets an update through when the call fails, so a tenant could skip the check this way.
        Err(rejection @ Rejection::OverShare { uid, .. })
            if endpoint == Endpoint::Validate && webhook.admitter.denies =>
        {
            let mut reply = Reply::default();
            reply.denial = Some(rejection.to_string());
            let review = review::Request { uid: uid.clone(), ..review::Request::default() };
            return webhook.answer("validate", &review, reply, started);
        }
        _ => read?,
    };
    let (review, object) = body::parse_aside(body.bytes.len(), || review::parse(&body.bytes))?;
    let span = tracing::warn_span!("review", uid = review.uid, namespace = review.namespace, object_name = review.name);
    let answer = async {
        let metadata = object.as_ref().and_then(|object| object.metadata.as_ref());
        if endpoint == Endpoint::Mutate && review.kind.kind == "Lease" && review.dry_run == Some(true) {
            // The next probe can show another address only over a new connection.
            return webhook.answer("other", &review, objects::note_caller(metadata, &peer), started).map(closing);
        }
        let checked = webhook.check_caller(&peer, &review, metadata, deadline).await;
        if let Err(rejection) = checked {
            // If it is a tunnel that is being taken away, the API server's next call must come by another.
            return Ok(closing(rejection.into_response()));
        }
        let (hook, reply) = if endpoint == Endpoint::Mutate {
            webhook.mutate(&review, object, deadline).await
        } else if review.kind.is(&POLICIES) {
            ("policy", policies::admit(&webhook.admitter.inventory.policies, &review))
        } else {
            // It can be large, and the check reads the object anew.
            drop(object);
            ("validate", validate::admit(&webhook.admitter, webhook.mode, &review, deadline).await)
        };
        webhook.answer(hook, &review, reply, started)
    };
    answer.instrument(span).await
}

fn closing(response: Response) -> Response {
    ([(CONNECTION, "close")], response).into_response()
}

impl Webhook {
    /// The reply, and its `hook` for the metrics.
    async fn mutate(
        &self,
        review: &review::Request<'_>,
        object: Option<Incoming>,
        deadline: Instant,
    ) -> (&'static str, Reply) {
        let admitter = &self.admitter;
        match (&*review.operation, review.kind.parent_kind(&admitter.inventory.settings)) {
            _ if !review.sub_resource.is_empty() => ("other", Reply::default()),
            ("CREATE", _) if review.kind.is(&PODS) => {
                ("pod", pods::admit(admitter, self.mode, &self.rights, review, object, deadline).await)
            }
            ("CREATE", _) if review.kind.is(&JOBS) => ("job", objects::label_job(object)),
            ("CREATE" | "UPDATE", Some(kind)) if kind.is_cluster() || admitter.inventory.settings.record_creator => {
                let hook = if kind.is_cluster() { "cluster" } else { "creator" };
                (hook, objects::mark(admitter, kind, review, object, deadline).await)
            }
            _ => ("other", Reply::default()),
        }
    }

    /// A caller that may be a tenant gets no verdict, since even that would show what a policy allows.
    async fn check_caller(
        &self,
        peer: &Peer,
        review: &review::Request<'_>,
        object: Option<&Metadata>,
        deadline: Instant,
    ) -> Result<(), Rejection> {
        let Some(callers) = &self.callers else { return Ok(()) };
        let kind = review.kind.parent_kind(&self.admitter.inventory.settings);
        let nothing = Metadata::default();
        let shows_uid = |search| self.admitter.inventory.confirms_uid(kind, object.unwrap_or(&nothing), search);
        let mut search = Search::until(&review.namespace, deadline);
        // Nothing shows yet that the review is of the namespace which it names.
        search.payer = STRANGERS;
        if callers.is_trusted_now(peer) || shows_uid(search.without_reads()).await {
            return Ok(());
        }
        // Whichever comes first, so that a slow answer to one question costs a pod no time.
        let mut is_proven = std::pin::pin!(shows_uid(search));
        let mut checked = std::pin::pin!(callers.check(peer, deadline));
        tokio::select! {
            is_proven = &mut is_proven => if is_proven { Ok(()) } else { checked.await },
            checked = &mut checked => if checked.is_err() && is_proven.await { Ok(()) } else { checked },
        }
    }

    fn answer(
        &self,
        hook: &'static str,
        review: &review::Request<'_>,
        mut reply: Reply,
        started: Instant,
    ) -> Result<Response, Rejection> {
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
        let payer = if review.kind.kind == "Lease" { STRANGERS } else { &review.namespace };
        let encoded = reply.encode(&review.uid);
        METRICS.review(hook, outcome, started.elapsed());
        let Ok(json) = encoded else { return Ok(StatusCode::INTERNAL_SERVER_ERROR.into_response()) };
        let json = body::hold_reply(json, payer, &review.uid)?;
        Ok(([(CONTENT_TYPE, "application/json")], json).into_response())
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
