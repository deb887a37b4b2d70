//! Tells a cluster's owner, in events, what a stored pod didn't get for its gang. The pod's creator is an operator, so
//! no person reads the warnings of its review.

use internment::ArcIntern;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use tracing::warn;

use super::work_queue::{Requeue, WorkQueue};
use crate::admit::Admitter;
use crate::decide::Installed;
use crate::sources::inventory::pod_traits::PodTraits;
use crate::sources::{ApiServer, Change, Events, GroupError, RayPods, Search, pod_groups::writer::report_failure};

/// An earlier leader has told of a pod that is older than this and has a node.
const NEW_FOR: SignedDuration = SignedDuration::from_mins(10);

/// Runs until dropped.
pub async fn run(admitter: &Admitter, api: &ApiServer, pods: &RayPods) {
    let events = &Events::new(api);
    let (mut queue, keys) = WorkQueue::new(|traits: &ArcIntern<PodTraits>| &traits.namespace);
    let _subscriptions = pods.on_change(move |change| {
        let Change::Put { old: None, new: pod, is_listed } = change else { return };
        let is_new = pod.created.is_none_or(|time| Timestamp::now().duration_since(time) < NEW_FOR);
        if !pod.has_ended && !is_listed {
            keys.add(pod.traits.clone());
        } else if !pod.has_ended && (is_new || !pod.traits.is_scheduled) {
            keys.add_to_backlog(pod.traits.clone());
        }
    });
    queue.run(async |traits| report(admitter, events, &traits).await).await;
}

async fn report(admitter: &Admitter, events: &Events, traits: &PodTraits) -> Requeue {
    let (pod, namespace) = (traits.pod(), &*traits.namespace);
    match admitter.inventory.may_write_in(namespace).await {
        Ok(true) => {}
        Ok(false) => return Requeue::Never,
        Err(_) => return Requeue::WithBackoff,
    }
    // Only the pods of a RayCluster are in a gang, or would be.
    let admitted = match traits.cluster {
        Some(_) => admitter.admit(&pod, None, Search::patient(namespace)).await,
        None => None,
    };
    let Some(admitted) = admitted.filter(|admitted| !admitted.context.chain.is_empty()) else { return Requeue::Never };
    let chain = &admitted.context.chain;
    if admitted.context.installed == Installed::No
        && let Some(format) = admitted.plan().gang.format()
    {
        report_failure(events, namespace, chain, &GroupError::NotInstalled(format.scheduler));
    }
    let mut findings: Vec<_> =
        admitted.warnings.iter().map(|warning| ("GangSettingIgnored", warning.clone())).collect();
    if admitted.policies.enforced.speaks_of_gangs() {
        findings
            .extend(admitted.unapplied(&admitted.plan()).map(|unapplied| ("PolicyNotApplied", unapplied.to_string())));
    }
    for (reason, message) in findings {
        if events.warning(namespace, chain, reason, message.clone()) {
            let parent = chain.first().map(ToString::to_string);
            warn!(namespace, parent, cause = message, "the gang lacks a setting");
        }
    }
    Requeue::Never
}
