//! Keeps running pods up to date, where a policy says `sync: true`.

use std::collections::{HashMap, HashSet};
use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::conflicts::{CONFLICT_PAUSE, WriteConflicts};
use crate::admit::{Admitter, Comparison, Purpose};
use crate::model::{Parent, Pod, PolicyMode, Selector};
use crate::sources::kube::{access, registration};
use crate::sources::{ApiServer, Events, METRICS, RayPods, Search, Throttle};

/// Evenly spread, since a burst of writes delays the pods that are being created meanwhile.
const WRITES_PER_SECOND: u32 = 30;
const CONCURRENCY: usize = 8;
const RETRY_AFTER: Duration = Duration::from_secs(15);

pub struct SyncController<'a> {
    admitter: &'a Admitter,
    api: &'a ApiServer,
    /// The name of our webhook configuration, if the server was told it.
    configuration: Option<&'a str>,
    events: Events,
    throttle: Throttle,
}

struct Stale {
    pod: Arc<Pod>,
    chain: Vec<Arc<Parent>>,
    loses_keys: bool,
}

impl<'a> SyncController<'a> {
    pub fn new(admitter: &'a Admitter, api: &'a ApiServer, configuration: Option<&'a str>) -> Self {
        Self { admitter, api, configuration, events: Events::new(api), throttle: Throttle::steady(WRITES_PER_SECOND) }
    }

    /// Runs until dropped.
    pub async fn run(&self, pods: &RayPods) {
        let mut changes = pods.changes().and(self.admitter.inventory.changes());
        // By uid and resourceVersion: our watch may still show a pod as it was before our write.
        let mut tried: HashMap<(String, String), Instant> = HashMap::new();
        let version = |pod: &Pod| (pod.metadata.uid.clone(), pod.metadata.resource_version.clone());
        let conflicts = Mutex::new(WriteConflicts::default());
        loop {
            conflicts.lock().forget_old();
            tried.retain(|_, at| at.elapsed() < RETRY_AFTER);
            let started = Instant::now();
            let mut stale = if self.is_wanted() {
                self.find_stale(pods.snapshot().unwrap_or_default(), &conflicts).await
            } else {
                Vec::new()
            };
            // However many pods there are, looking at them takes at most a fifth of one core.
            let rest = started.elapsed() * 4;
            stale.retain(|Stale { pod, .. }| !tried.contains_key(&version(pod)));
            if !stale.is_empty()
                && access::may_patch_pods(self.api).await
                && let Ok(scope) = registration::own_scope(self.api, self.configuration).await
            {
                let confirmed = self.confirm(&stale).await;
                let fixes: Vec<_> =
                    confirmed.into_iter().map(|stale| self.fix(stale, scope.as_ref(), &conflicts)).collect();
                futures::stream::iter(fixes).buffer_unordered(CONCURRENCY).collect::<()>().await;
            }
            tried.extend(stale.iter().map(|Stale { pod, .. }| (version(pod), Instant::now())));
            sleep(rest).await;
            changes.next(RETRY_AFTER).await;
        }
    }

    fn is_wanted(&self) -> bool {
        let stored = self.admitter.inventory.policies.stored.snapshot().unwrap_or_default();
        stored.iter().map(|policy| &policy.compiled).any(|policy| policy.sync && policy.mode == PolicyMode::Enforce)
    }

    async fn find_stale(&self, pods: Vec<Arc<Pod>>, conflicts: &Mutex<WriteConflicts>) -> Vec<Stale> {
        let mut stale = Vec::new();
        for pod in pods {
            tokio::task::consume_budget().await;
            if let Some(Comparison { chain, drift, .. }) =
                self.compare(&pod, Search::in_memory(&pod.metadata.namespace)).await
                && !conflicts.lock().is_paused(&pod.metadata.uid, &drift)
            {
                stale.push(Stale { pod, chain, loses_keys: drift.takes_away() });
            }
        }
        stale
    }

    /// A pod may be newer than our caches, so none loses a key until its sources have been read live.
    async fn confirm<'s>(&self, stale: &'s [Stale]) -> Vec<&'s Stale> {
        let inventory = &self.admitter.inventory;
        let mut may_remove = stale.iter().any(|stale| stale.loses_keys) && inventory.policies.are_current().await;
        let mut read = HashSet::new();
        let mut confirmed = Vec::new();
        for stale in stale {
            if stale.loses_keys && may_remove {
                may_remove = inventory.refresh(&stale.pod.metadata.namespace, &stale.chain, &mut read).await.is_ok();
            }
            confirmed.extend((!stale.loses_keys || may_remove).then_some(stale));
        }
        confirmed
    }

    async fn compare(&self, pod: &Pod, search: Search<'_>) -> Option<Comparison> {
        let comparison = self.admitter.compare(pod, Purpose::Sync, search).await?.ok()?;
        (comparison.syncs && comparison.drift.needs_patch()).then_some(comparison)
    }

    async fn fix(&self, stale: &Stale, scope: Option<&Selector>, conflicts: &Mutex<WriteConflicts>) {
        let Stale { pod, chain, loses_keys } = stale;
        let namespace = &*pod.metadata.namespace;
        let name = &*pod.metadata.name;
        if self.admitter.inventory.is_in_scope(scope, Search::patient(namespace)).await != Some(true) {
            return;
        }
        self.throttle.turn().await;
        // Again, now with live reads: an owner that memory lacks may only be late, and its keys must stay.
        let comparison = self.compare(pod, Search::patient(namespace)).await;
        let Some(Comparison { drift, .. }) = comparison.filter(|now| *loses_keys || !now.drift.takes_away()) else {
            return;
        };
        match self.api.patch_pod(namespace, name, drift.patch(&pod.metadata), false).await {
            Ok(()) => {
                METRICS.synced_pods.count("patched");
                info!(namespace, pod = name, keys = drift.changes.len(), "synced");
                if conflicts.lock().note_write(&pod.metadata.uid, &drift) {
                    METRICS.synced_pods.count("contested");
                    let keys: Vec<&str> = drift.changes.iter().map(|change| change.key.as_str()).collect();
                    let message = format!(
                        "Something else keeps changing {} on its pods; sync waits {} s before it writes again",
                        keys.join(", "),
                        CONFLICT_PAUSE.as_secs()
                    );
                    if self.events.warning(namespace, chain, "SyncContested", message.clone()) {
                        warn!(namespace, pod = name, cause = message, "sync backs off");
                    }
                }
            }
            // The watch will bring the newer pod, or its deletion.
            Err(error) if error.has_code(409) || error.has_code(404) => METRICS.synced_pods.count("conflict"),
            Err(error) => {
                METRICS.synced_pods.count("error");
                warn!(namespace, pod = name, %error, "cannot sync the pod");
            }
        }
    }
}
