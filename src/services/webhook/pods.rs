//! Admits one pod.

use std::sync::Arc;

use serde_json::json;
use tokio::time::Instant;
use tracing::warn;

use super::{Mode, OnError, Webhook, record};
use crate::{
    decide::{
        context::{Context, Gap},
        gang::Membership,
        patch,
        plan::{Edit, Plan, Source, plan},
        probe::{self, Echo},
        review::{Reply, Request, Subject},
    },
    model::{keys, metadata::Field, pod::Pod},
    sources::{
        group_writer::{GroupError, Order},
        inventory::Search,
        metrics::METRICS,
    },
};

pub async fn admit<'a>(
    webhook: &Webhook,
    review: &Request<'a, Box<Subject<'a>>>,
    subject: Option<Box<Subject<'a>>>,
    deadline: Instant,
) -> Reply {
    let mut reply = Reply::default();
    let Some(pod) = subject.map(|subject| subject.into_pod()) else {
        // It may not be a Ray pod at all, so it is never refused.
        METRICS.missed_pod("unreadable");
        warn!(uid = &*review.uid, "the review's object is not a readable pod");
        reply.warn("the review's object is not a readable pod, and was left unchanged");
        return reply;
    };
    let namespace = review.namespace_of(&pod.metadata);
    let Some(mut context) = webhook.inventory.context(&pod, Search::until(namespace, deadline)).await else {
        return reply;
    };
    let dry_run = review.dry_run == Some(true);
    if dry_run && pod.metadata.annotations.get(keys::PROBE).is_some() {
        return echo(webhook, &pod, &context);
    }
    let mut plan = plan(&pod, &context, &context.policies.enforced);
    if let Err(error) = ensure_group(webhook, &context, &plan, namespace, dry_run, deadline).await {
        context.lose_group(error);
        plan = self::plan(&pod, &context, &context.policies.enforced);
    }

    match refusal(webhook, &context) {
        Some(gap) => reply.denial = Some(format!("raystamp {gap}")),
        None => reply.patch = patch::for_pod(&pod.metadata, &plan),
    }
    let occasion = record::Occasion { uid: &review.uid, namespace, dry_run, mode: webhook.mode };
    record::pod(occasion, &pod, &context, &plan, &mut reply);
    record::policies(occasion, &pod, &context, &plan, &mut reply);
    reply
}

fn refusal<'a>(webhook: &Webhook, context: &'a Context<'_>) -> Option<&'a Gap> {
    context.refusal().filter(|_| webhook.on_error == OnError::Deny)
}

/// Makes or adopts the group that the plan counts on.
async fn ensure_group(
    webhook: &Webhook,
    context: &Context<'_>,
    plan: &Plan<'_>,
    namespace: &str,
    dry_run: bool,
    deadline: Instant,
) -> Result<(), GroupError> {
    let adopting = match plan.gang.membership {
        Membership::Create(_) => false,
        Membership::Adopt(_) => true,
        _ => return Ok(()),
    };
    let (Some(writer), Some(cluster), None) = (&webhook.groups, context.chain.first(), refusal(webhook, context))
    else {
        return Ok(());
    };
    let order = Order {
        namespace: namespace.to_owned(),
        cluster: Arc::clone(cluster),
        policies: context.policies.enforced.clone(),
        dry_run: dry_run || webhook.mode == Mode::Audit,
    };
    let ensured = Box::pin(writer.ensure_shared(order, deadline)).await;
    // A group that exists can be joined, even if it couldn't be taken over.
    if adopting { Ok(()) } else { ensured }
}

/// Answers `raystamp doctor`.
fn echo(webhook: &Webhook, pod: &Pod<'_>, context: &Context<'_>) -> Reply {
    let mut reply = Reply::default();
    reply.is_echo = true;
    let echo = Echo {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        enforcing: webhook.mode == Mode::Enforce,
        problem: context.gaps.iter().find(|gap| gap.is_error()).map(ToString::to_string),
    };
    if pod.metadata.annotations.get(keys::PROBE) == Some(probe::QUESTION) {
        let edit = Edit::new(Field::Annotation, keys::PROBE, json!(echo).to_string(), Source::Record);
        reply.patch = patch::for_metadata("metadata", Some(&pod.metadata), &[edit]);
    }
    reply
}
