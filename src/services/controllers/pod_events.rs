//! Tells a cluster's owner, in events, what a stored pod didn't get for its gang. The pod's creator is an operator, so
//! no person reads the warnings of its review.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use tracing::warn;

use super::work_queue::{Requeue, WorkQueue};

use crate::admit::Admitter;
use crate::decide::Installed;
use crate::model::Pod;
use crate::sources::{
    ApiServer, Events, GroupError, RayPod, RayPods, Search, inventory::pod_traits::PodTraits,
    pod_groups::writer::report_failure,
};

const LONGEST_SLEEP: Duration = Duration::from_secs(60);

/// Runs until dropped.
pub async fn run(admitter: &Admitter, api: &ApiServer, pods: &RayPods) {
    let events = Events::new(api);
    let mut wake_ups = pods.changes().into_stream(LONGEST_SLEEP);
    let journals = pods.journals();
    let mut queue = WorkQueue::new(|traits: &Arc<PodTraits>| &traits.namespace);
    let mut running = FuturesUnordered::new();
    loop {
        tokio::select! {
            _ = wake_ups.next() => {
                let news: Vec<_> = journals.iter().map(|journal| journal.take()).collect();
                let added: Vec<Arc<RayPod>> = match news.into_iter().collect::<Option<Vec<_>>>() {
                    Some(news) => news.into_iter().flatten().filter_map(|[old, new]| new.filter(|pod| old.is_none() && !pod.has_ended)).collect(),
                    None => pods.snapshot().unwrap_or_default(),
                };
                added.iter().for_each(|pod| queue.add(Arc::clone(&pod.traits)));
            }
            traits = queue.next() => running.push(async {
                report(admitter, &events, &traits.pod()).await;
                traits
            }),
            Some(traits) = running.next() => queue.finish(traits, Requeue::Never),
        }
    }
}

async fn report(admitter: &Admitter, events: &Events, pod: &Pod) {
    let namespace = &*pod.metadata.namespace;
    let Some(admitted) = admitter.admit(pod, None, Search::in_memory(namespace)).await else { return };
    let chain = &admitted.context.chain;
    if chain.is_empty() {
        return;
    }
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
            warn!(
                namespace,
                parent = chain.first().map(ToString::to_string),
                cause = message,
                "the gang lacks a setting"
            );
        }
    }
}
