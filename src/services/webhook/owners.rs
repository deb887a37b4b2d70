//! Tells whether a new Ray object is part of its owner's workload. Anyone can name any owner, or any creator.

use std::sync::Arc;

use k8s_openapi::api::authentication::v1::UserInfo;
use tokio::time::timeout_at;
use tracing::warn;

use crate::admit::Admitter;
use crate::decide::{Obstacle, Reply};
use crate::model::{Metadata, Parent, WORKLOADS, Workload};
use crate::sources::{ApiError, METRICS, Search, kube::access};

const MULTIKUEUE_ORIGIN: &str = "kueue.x-k8s.io/multikueue-origin";

/// Gives back `owners`, or none of them if `user` is not their operator. `None` if the top is unknown, because of the
/// failed read that `cut_short` names.
pub async fn confirm<'a>(
    admitter: &Admitter,
    user: &UserInfo,
    owners: &'a [Arc<Parent>],
    cut_short: Option<Obstacle>,
    search: Search<'_>,
    reply: &mut Reply,
) -> Option<&'a [Arc<Parent>]> {
    let unknown_top = if Workload::recorded(owners).is_none() { cut_short } else { None };
    let mut unchecked = None;
    if let (Some(api), Some(owner)) = (&admitter.api, owners.first()) {
        let question = access::is_operator(api, user, owner.kind.resource, search.namespace, &owner.name);
        let answer = timeout_at(search.deadline, question).await;
        match answer.unwrap_or(Err(ApiError::Timeout)) {
            Ok(true) => {}
            Ok(false) => {
                reply.warn(format_args!(
                    "it does not count as part of the workload of {owner}, since you are not that object's operator"
                ));
                return Some(&[]);
            }
            // It is nearly always the operator, so if the object is admitted, its owner reference is trusted.
            Err(error) => {
                let obstacle = Obstacle::read_failed(format_args!("its creator's rights on {owner}"), &error);
                warn!(namespace = search.namespace, cause = obstacle.to_string(), "cannot confirm its owner");
                reply.warn(&obstacle);
                unchecked = Some(obstacle);
            }
        }
    }
    if let Some(obstacle) = unknown_top.as_ref().or(unchecked.as_ref()) {
        METRICS.unconfirmed_owners.inc();
        reply.denial = admitter.denies.then(|| format!("raystamp {obstacle}"));
    }
    unknown_top.is_none().then_some(owners)
}

/// Whether the records that `user` gave a new object are believed.
pub async fn may_give_records(
    admitter: &Admitter,
    user: &UserInfo,
    object: &Metadata,
    search: Search<'_>,
    reply: &mut Reply,
) -> bool {
    let Some(api) = &admitter.api else { return false };
    let question = async {
        // MultiKueue copies a job to a worker cluster, with the records that it got on the manager.
        let is_multikueue = object.labels.contains_key(MULTIKUEUE_ORIGIN)
            && access::is_operator(api, user, &WORKLOADS, search.namespace, "").await?;
        Ok(is_multikueue || access::is_administrator(api, user, search.namespace).await?)
    };
    let answer = timeout_at(search.deadline, question).await;
    answer.unwrap_or(Err(ApiError::Timeout)).unwrap_or_else(|error| {
        let obstacle = Obstacle::read_failed("its creator's rights on RayPodPolicies", &error);
        warn!(
            namespace = search.namespace,
            cause = obstacle.to_string(),
            "cannot confirm the records that it was given"
        );
        reply.warn(&obstacle);
        reply.denial = admitter.denies.then(|| format!("raystamp {obstacle}"));
        false
    })
}
