//! Checks `require` on a Ray object, where the person who applied it reads the answer.

use tokio::time::Instant;
use tracing::{info, warn};

use super::{Mode, OnError, Webhook};
use crate::{
    decide::{
        review::{Reply, Request},
        validation::Consequence,
    },
    model::{parent::ParentKind, ray_spec::RayObject},
    sources::{inventory::Search, metrics::METRICS},
};

pub async fn admit(webhook: &Webhook, review: &Request<'_, RayObject<'_>, RayObject<'_>>, deadline: Instant) -> Reply {
    let mut reply = Reply::default();
    let is_write = matches!(&*review.operation, "CREATE" | "UPDATE") && review.sub_resource.is_empty();
    let (Some(kind), Some(object), true) =
        (ParentKind::of(&review.kind.group, &review.kind.kind), &review.object, is_write)
    else {
        return reply;
    };
    if object.metadata.is_deleting() {
        return reply;
    }
    let (uid, namespace, name) = (&*review.uid, review.namespace_of(&object.metadata), object.metadata.display_name());
    let checked =
        webhook.inventory.review(kind, object, review.old_object.as_ref(), Search::until(namespace, deadline)).await;
    if let Some(gap) = &checked.gap {
        warn!(uid, namespace, name, cause = gap.to_string(), "cannot check what policies require");
        // An update goes through even so, or a fault of ours would trap the object.
        if webhook.on_error == OnError::Deny && review.old_object.is_none() {
            reply.denial = Some(format!("raystamp {gap}"));
        }
        reply.warn(gap);
        return reply;
    }

    let (mut refusals, mut audited) = (Vec::from_iter(checked.refusal.clone()), Vec::new());
    if checked.refusal.is_some() {
        warn!(uid, namespace, kind = kind.name(), name, "too large to check what policies require");
    }
    for (consequence, shortfall) in checked.findings() {
        let finding = match consequence {
            Consequence::Refused => {
                refusals.push(shortfall.to_string());
                if webhook.mode == Mode::Enforce { "refused" } else { "would_refuse" }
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
        let (policy, key) = (&shortfall.requirement.policy, &shortfall.requirement.key);
        METRICS.policy_finding(policy, finding);
        info!(uid, namespace, kind = kind.name(), name, policy, key, finding, "a required key is missing");
    }
    reply.note("policy-audit", audited.join("; "));
    reply.denial = (!refusals.is_empty()).then(|| refusals.join("; "));

    checked.advice.iter().for_each(|advice| reply.warn(advice));
    reply
}
