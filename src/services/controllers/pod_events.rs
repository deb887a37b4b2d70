//! Tells a cluster's owner, in events, what a stored pod didn't get for its gang. The pod's creator is an operator, so
//! no person reads the warnings of its review.

use std::{sync::Arc, time::Duration};

use tracing::warn;

use crate::admit::Admitter;
use crate::decide::Installed;
use crate::model::Pod;
use crate::sources::{ApiServer, Events, GroupError, RayPods, Search, pod_groups::writer::report_failure};

const LONGEST_SLEEP: Duration = Duration::from_secs(60);

/// Runs until dropped.
pub async fn run(admitter: &Admitter, api: &ApiServer, pods: &RayPods) {
    let events = Events::new(api);
    let mut changes = pods.changes();
    let journals = pods.journals();
    loop {
        let news: Vec<_> = journals.iter().map(|journal| journal.take()).collect();
        let added: Vec<Arc<Pod>> = match news.into_iter().collect::<Option<Vec<_>>>() {
            Some(news) => {
                news.into_iter().flatten().filter(|[old, _]| old.is_none()).filter_map(|[_, new]| new).collect()
            }
            None => pods.snapshot().unwrap_or_default(),
        };
        for pod in added {
            tokio::task::consume_budget().await;
            report(admitter, &events, &pod).await;
        }
        changes.next(LONGEST_SLEEP).await;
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
            warn!(namespace, pod = &*pod.metadata.name, cause = message, "the gang lacks a setting");
        }
    }
}
