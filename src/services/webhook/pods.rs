//! Admits one pod.

use tokio::time::Instant;
use tracing::warn;

use super::{OnError, Webhook, record};
use crate::{
    decide::{
        patch,
        plan::plan,
        review::{Reply, Request, Subject},
    },
    model::pod::{Pod, Role},
    sources::{inventory::Search, metrics::METRICS},
};

pub async fn admit<'a>(
    webhook: &Webhook,
    review: &Request<'a, Subject<'a>>,
    subject: Option<Subject<'a>>,
    deadline: Instant,
) -> Reply {
    let mut reply = Reply::default();
    let Some(Subject { metadata, spec }) = subject else {
        // It may not be a Ray pod at all, so it is never refused.
        METRICS.missed_pod("unreadable");
        warn!(uid = &*review.uid, "the review's object is not a readable pod");
        reply.warn("the review's object is not a readable pod, and was left unchanged");
        return reply;
    };
    let pod = Pod { metadata: metadata.unwrap_or_default(), scheduler: spec.map(|spec| spec.scheduler_name) };
    let namespace =
        [&*review.namespace, &*pod.metadata.namespace].into_iter().find(|name| !name.is_empty()).unwrap_or("default");
    let Some(context) = webhook.inventory.context(&pod, Search { namespace, deadline }).await else {
        return reply;
    };
    let plan = plan(&pod, &context);

    // A cleanup pod that can't start leaves its cluster stuck in deletion.
    let may_deny = webhook.on_error == OnError::Deny && context.role != Role::Cleanup;
    match context.gaps.iter().find(|gap| may_deny && gap.is_error()) {
        Some(gap) => reply.denial = Some(format!("raystamp {gap}")),
        None => reply.patch = patch::for_pod(&pod.metadata, &plan),
    }
    let occasion =
        record::Occasion { uid: &review.uid, namespace, dry_run: review.dry_run == Some(true), mode: webhook.mode };
    record::pod(occasion, &pod, &context, &plan, &mut reply);
    reply
}
