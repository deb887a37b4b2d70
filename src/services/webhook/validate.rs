//! Checks `require` and the gang of a Ray object, where the person who applied it reads the answer.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};
use tracing::{info, warn};

use super::body::parse_aside;
use crate::admit::Admitter;
use crate::decide::{
    AUDIT_LIMIT, Consequence, Reply, Request, admission::review::Unread, keys::creator::assume_creator,
};
use crate::model::Mode;
use crate::sources::{ApiError, METRICS, Search, kube::access};

const ADVICE_TIME: Duration = Duration::from_secs(1);
const ADVICE_SIZE_LIMIT: usize = 512 * 1024;

pub async fn admit(admitter: &Admitter, mode: Mode, review: &Request<'_>, deadline: Instant) -> Reply {
    let mut reply = Reply::default();
    let is_write = matches!(&*review.operation, "CREATE" | "UPDATE") && review.sub_resource.is_empty();
    let (Some(kind), true) = (review.kind.parent_kind(&admitter.inventory.settings), is_write) else { return reply };
    let read = |json: Unread<'_>| parse_aside(json.size(), || json.ray_object(kind));
    let Some(mut object) = read(review.object) else { return reply };
    if object.metadata.is_deleting() {
        return reply;
    }
    if mode == Mode::Audit && admitter.inventory.settings.record_creator {
        assume_creator(&mut object.metadata, &review.user().username.unwrap_or_default());
    }
    let object = &object;
    let uid = &*review.uid;
    let namespace = &*review.namespace;
    let name = object.metadata.display_name();
    let old = read(review.old_object);
    let mut checked =
        admitter.review(kind, object, old.as_ref(), AUDIT_LIMIT, Search::until(namespace, deadline)).await;
    if let Some(obstacle) = &checked.obstacle {
        warn!(uid, namespace, name, cause = obstacle.to_string(), "cannot check what policies require");
        // An update goes through even so, or a fault of ours would trap the object.
        // A tenant must not skip the check by using up its own share, and its retry will succeed.
        let is_self_made = obstacle.failed_read().is_some_and(|failure| failure.is_over_share);
        if admitter.denies && (old.is_none() || is_self_made) {
            reply.denial = Some(format!("raystamp {obstacle}"));
        }
        reply.warn(obstacle);
        if !checked.is_reliable() {
            return reply;
        }
    }

    // Anyone can name any owner. If the API server can't say who this is, the operator must not be stopped.
    // A tenant can use up its own share of these questions, so that is no excuse.
    if let (Some(api), Some(owner)) = (&admitter.api, checked.sparing_owner())
        && let Ok(Ok(false) | Err(ApiError::OverShare(_))) =
            timeout_at(deadline, access::is_operator(api, &review.user(), owner.kind.resource, namespace, &owner.name))
                .await
    {
        checked.owner = None;
    }

    let mut refusals = Vec::from_iter(checked.refusal());
    let mut audited = Vec::new();
    if !refusals.is_empty() {
        warn!(
            uid,
            namespace,
            kind = kind.as_str(),
            name,
            "the object fails the check of its size or its pod templates"
        );
    }
    for (consequence, shortfall) in checked.findings() {
        let finding = match consequence {
            Consequence::Refused => {
                refusals.push(shortfall.to_string());
                if mode == Mode::Enforce { "refused" } else { "would_refuse" }
            }
            Consequence::WouldRefuse => {
                audited.push(format!("would refuse: {shortfall}"));
                reply.warn(format_args!("audit: would refuse: {shortfall}"));
                "would_refuse"
            }
            Consequence::Warned => {
                reply.warn(&shortfall);
                "unmet"
            }
        };
        let policy = &shortfall.requirement.policy;
        let key = &shortfall.requirement.key;
        METRICS.policy_finding(policy, finding);
        let message = shortfall.requirement.log_message();
        info!(uid, namespace, kind = kind.as_str(), name, policy, key, finding, "{message}");
    }
    reply.note("policy-audit", audited.join("; "));
    reply.denial = (!refusals.is_empty()).then(|| refusals.join("; ")).or(reply.denial.take());

    checked.advice().for_each(|advice| reply.warn(advice));
    if reply.denial.is_none() && checked.obstacle.is_none() && review.object.size() <= ADVICE_SIZE_LIMIT {
        // Advice is never worth a late answer, or the memory that a large object holds meanwhile.
        let deadline = deadline.min(Instant::now() + ADVICE_TIME);
        let advice = timeout_at(deadline, admitter.gang_advice(kind, object, Search::until(namespace, deadline))).await;
        advice.into_iter().flatten().for_each(|advice| reply.warn(advice));
    }
    reply
}
