//! Admits one pod.

use serde_json::json;
use tokio::time::{Instant, timeout_at};
use tracing::warn;

use super::record;
use crate::admit::{Admitted, Admitter};
use crate::decide::admission::{patch, probe};
use crate::decide::keys;
use crate::decide::{Echo, Edit, Obstacle, Reply, Request, Source};
use crate::model::{Field, Incoming, Mode, StringMapExt, names, ray_spec::PodTemplate};
use crate::sources::{METRICS, Right, Search};

pub async fn admit(
    admitter: &Admitter,
    mode: Mode,
    rights: &[Right],
    review: &Request<'_>,
    object: Option<Incoming>,
    deadline: Instant,
) -> Reply {
    let mut reply = Reply::default();
    let dry_run = review.dry_run == Some(true);
    let Some(mut pod) = object.map(Incoming::into_pod) else {
        // It may not be a Ray pod at all, so it is never refused.
        if !dry_run {
            METRICS.missed_pods.count("unreadable");
        }
        warn!(uid = &*review.uid, namespace = &*review.namespace, "the review's object is not a readable pod");
        reply.warn("the review's object is not a readable pod, and was left unchanged");
        return reply;
    };
    let namespace = &*review.namespace;
    if pod.links(&admitter.inventory.settings).any(|link| !pod.role(link).is_node()) {
        pod.accelerator = review.object.read().and_then(|whole: PodTemplate| whole.spec?.accelerator());
    }

    let Some(admitted) = admitter.admit(&pod, None, Search::until(namespace, deadline)).await else {
        // A bill goes by the labels of the pods that have our record.
        reply.patch = patch::for_metadata(&["metadata"], Some(&pod.metadata), &keys::record::removal(&pod.metadata));
        if !reply.patch.is_empty() {
            reply.warn(format_args!("{} is removed, since this is not a Ray pod", names::PROTECTED));
        }
        return reply;
    };
    if dry_run && pod.metadata.annotations.value(names::PROBE).is_some() {
        return echo(admitter, mode, rights, &admitted, Search::until(namespace, deadline)).await;
    }
    let plan = admitted.plan();
    reply.denial =
        admitted.refusal().map(|obstacle| format!("raystamp {obstacle}")).or_else(|| admitted.policy_refusal(&plan));
    if reply.denial.is_none() {
        reply.patch = patch::for_pod(&pod.metadata, &plan);
    }
    record::pod(review, mode, &admitted, &plan, &mut reply);
    record::gang(&admitted, &plan, &mut reply);
    record::policies(review, mode, &admitted, &plan, &mut reply);
    reply
}

/// Answers `raystamp doctor`.
async fn echo(admitter: &Admitter, mode: Mode, rights: &[Right], admitted: &Admitted<'_>, search: Search<'_>) -> Reply {
    let Admitted { pod, context, policies, .. } = admitted;
    let mut reply = Reply::default();
    reply.is_echo = true;
    let problem = context.obstacles.iter().find(|obstacle| obstacle.is_error());
    let echo = Echo {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        enforcing: mode == Mode::Enforce,
        problem: problem.map(ToString::to_string),
        is_forbidden: problem.and_then(Obstacle::failed_read).is_some_and(|failure| failure.is_forbidden),
        warnings: [admitter.check_policies(&policies.all, search).await, admitter.check_kinds(search).await].concat(),
        missing_rights: timeout_at(search.deadline, missing_rights(admitter, rights, search.namespace))
            .await
            .unwrap_or_default(),
    };
    if pod.metadata.annotations.value(names::PROBE) == Some(probe::QUESTION) {
        let edit = Edit::new(Field::Annotation, names::PROBE, json!(echo).to_string(), Source::Record);
        reply.patch = patch::for_metadata(&["metadata"], Some(&pod.metadata), &[edit]);
    }
    reply
}

async fn missing_rights(admitter: &Admitter, rights: &[Right], asker: &str) -> Vec<String> {
    let Some(api) = &admitter.api else { return Vec::new() };
    let is_held = async |right: &Right| {
        api.access_reviews.paced(asker, async { Ok(right.is_held(api, asker).await) }).await.unwrap_or(true)
    };
    let held = futures::future::join_all(rights.iter().map(is_held)).await;
    let describe = |Right { verb, resource, namespace, purpose, .. }: &Right| {
        let place = if namespace.is_empty() { String::new() } else { format!(" in {namespace}") };
        format!("raystamp's account may not {verb} {}{place}, which it needs to {purpose}", resource.name)
    };
    rights.iter().zip(held).filter(|(_, is_held)| !is_held).map(|(right, _)| describe(right)).collect()
}
