//! Keeps running pods up to date, where a policy says `sync: true`.
//!
//! The leader has only a fingerprint of a pod's keys. So it reads a pod when its keys or their sources are new, and
//! remembers the cases that need no write. Pods with the same keys and sources are one case.

use std::collections::{HashMap, HashSet};
use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::conflicts::{CONFLICT_PAUSE, WriteConflicts};
use super::work_queue::{Requeue, WorkQueue};
use crate::admit::{Admitter, Comparison, Purpose};
use crate::decide::Obstacle;
use crate::model::{Object, PODS, Parent, Pod, PolicyMode, fingerprint};
use crate::sources::inventory::ray_pods::keys_of;
use crate::sources::kube::access;
use crate::sources::{ApiError, ApiServer, Events, FairThrottle, METRICS, Query, RayPod, RayPods, Search, Throttle};

/// Evenly spread, since a burst of writes delays the pods that are being created meanwhile.
const WRITES_PER_SECOND: u32 = 30;
const READS_PER_SECOND: u32 = 100;
/// In one namespace.
const CONCURRENCY: usize = 4;
/// Nothing is watched that would tell of a new right, or of a change to the webhook's scope.
const RESYNC: Duration = Duration::from_secs(300);
const RETRY_AFTER: Duration = Duration::from_secs(15);

pub struct SyncController<'a> {
    admitter: &'a Admitter,
    api: &'a ApiServer,
    events: Events,
    reads: FairThrottle,
    writes: FairThrottle,
}

/// What is carried from one pass over a namespace to the next.
#[derive(Default)]
struct NamespaceState {
    /// The cases that need no write.
    settled: HashSet<u64>,
    /// By the fingerprint of a pod's name and case, or of owners that could not be read: when it was last tried in vain.
    failed: HashMap<u64, Instant>,
    conflicts: WriteConflicts,
}

/// One pass over a namespace.
struct Pass<'a> {
    namespace: &'a str,
    /// Of the policies, when the pass began.
    version: u64,
    state: Mutex<NamespaceState>,
    are_policies_current: OnceCell<bool>,
    /// The sources that have been read live.
    refreshed: tokio::sync::Mutex<HashSet<String>>,
}

impl Pass<'_> {
    fn case(&self, pod: &RayPod, sources: u64) -> u64 {
        fingerprint((pod.keys, sources, self.version))
    }
}

impl<'a> SyncController<'a> {
    pub fn new(admitter: &'a Admitter, api: &'a ApiServer) -> Self {
        let [reads, writes] = [READS_PER_SECOND, WRITES_PER_SECOND].map(Throttle::steady).map(FairThrottle::new);
        Self { admitter, api, events: Events::new(api), reads, writes }
    }

    /// Runs until dropped.
    pub async fn run(&self, pods: &RayPods) {
        let inventory = &self.admitter.inventory;
        // An empty key stands for every namespace.
        let (mut queue, keys) = WorkQueue::new(String::as_str);
        let mut subscriptions = vec![
            keys.follow(&inventory.policies.stored, String::new(), |_| [String::new()]),
            keys.follow(&inventory.namespaces, String::new(), |namespace| [namespace.name.clone()]),
        ];
        for store in inventory.settings.kinds().map(|kind| inventory.parents(kind)) {
            subscriptions.push(keys.follow(store, String::new(), |parent| [parent.namespace.clone()]));
        }
        for store in &inventory.appwrappers {
            subscriptions.push(keys.follow(store, String::new(), |wrapper| [wrapper.namespace.clone()]));
        }
        for store in &pods.0 {
            subscriptions.push(keys.follow(store, String::new(), |pod| [pod.traits.namespace.clone()]));
        }
        let states: Mutex<HashMap<String, NamespaceState>> = Mutex::default();
        let work = async |namespace: String| {
            let Some(own) = self.is_wanted().then(|| pods.snapshot(&namespace)).flatten() else {
                return Requeue::Never;
            };
            if namespace.is_empty() {
                let namespaces: HashSet<&String> = own.iter().map(|pod| &pod.traits.namespace).collect();
                namespaces.into_iter().for_each(|namespace| keys.add(namespace.clone()));
                return Requeue::Never;
            }
            let state = states.lock().remove(&namespace).unwrap_or_default();
            let (state, requeue) = self.sync_namespace(&namespace, &own, state).await;
            if requeue != Requeue::Never {
                states.lock().insert(namespace, state);
            }
            requeue
        };
        queue.run(work).await;
    }

    fn is_wanted(&self) -> bool {
        let stored = self.admitter.inventory.policies.stored.snapshot("").unwrap_or_default();
        stored.iter().map(|policy| &policy.compiled).any(|policy| policy.sync && policy.mode == PolicyMode::Enforce)
    }

    async fn sync_namespace(
        &self,
        namespace: &str,
        pods: &[Arc<RayPod>],
        state: NamespaceState,
    ) -> (NamespaceState, Requeue) {
        let pass = Pass {
            namespace,
            version: *self.admitter.inventory.policies.stored.version().borrow(),
            state: Mutex::new(state),
            are_policies_current: OnceCell::new(),
            refreshed: tokio::sync::Mutex::default(),
        };
        let started = Instant::now();
        let open = self.open_cases(&pass, pods).await;
        // However often a namespace changes, looking at its pods takes at most a fifth of the time.
        let rest = started.elapsed() * 4;
        let may_write = if open.is_empty() { Ok(false) } else { self.may_write_in(namespace).await };
        if matches!(may_write, Ok(true)) {
            let tries: Vec<_> = open.into_iter().map(|(pod, case)| self.try_pod(&pass, pod, case)).collect();
            futures::stream::iter(tries).buffer_unordered(CONCURRENCY).collect::<()>().await;
        }
        sleep(rest).await;
        let state = pass.state.into_inner();
        let requeue = if may_write.is_err() || !state.failed.is_empty() {
            Requeue::At(Instant::now() + RETRY_AFTER)
        } else if pods.is_empty() && state.conflicts.is_empty() {
            Requeue::Never
        } else {
            Requeue::At(Instant::now() + RESYNC)
        };
        (state, requeue)
    }

    /// The pods that may need a write, each with its case.
    async fn open_cases<'p>(&self, pass: &Pass<'_>, pods: &'p [Arc<RayPod>]) -> Vec<(&'p RayPod, u64)> {
        let mut sources_by_traits = HashMap::new();
        let mut cases = Vec::new();
        for pod in pods {
            tokio::task::consume_budget().await;
            let traits = &pod.traits;
            let sources = match sources_by_traits.get(traits) {
                Some(known) => *known,
                None => self.synced_sources(pass, &pod.traits.pod()).await,
            };
            sources_by_traits.insert(traits, sources);
            cases.extend(sources.map(|sources| (&**pod, pass.case(pod, sources))));
        }
        let NamespaceState { settled, failed, conflicts } = &mut *pass.state.lock();
        conflicts.forget_old();
        failed.retain(|_, time| time.elapsed() < RETRY_AFTER);
        *settled = cases.iter().map(|(_, case)| *case).filter(|case| settled.contains(case)).collect();
        cases.retain(|(pod, case)| !settled.contains(case) && !failed.contains_key(&fingerprint((&pod.name, case))));
        cases
    }

    /// `None` unless a policy wants this pod kept up to date.
    async fn synced_sources(&self, pass: &Pass<'_>, pod: &Pod) -> Option<u64> {
        let search = Search::patient(&pod.metadata.namespace);
        let (context, policies) = self.admitter.inventory.context(pod, None, search).await?;
        if context.obstacles.iter().any(Obstacle::is_error) {
            pass.state.lock().failed.insert(fingerprint(&pod.metadata.owner_references), Instant::now());
        }
        (context.obstacles.is_empty() && policies.enforced.syncs()).then(|| context.sources())
    }

    async fn may_write_in(&self, namespace: &str) -> Result<bool, ApiError> {
        Ok(self.admitter.inventory.may_write_in(namespace).await? && access::may_patch_pods(self.api).await)
    }

    async fn try_pod(&self, pass: &Pass<'_>, pod: &RayPod, case: u64) {
        if !self.sync_pod(pass, pod, case).await {
            pass.state.lock().failed.insert(fingerprint((&pod.name, case)), Instant::now());
        }
    }

    /// False if the pod must be tried again later.
    async fn sync_pod(&self, pass: &Pass<'_>, known: &RayPod, case: u64) -> bool {
        if pass.state.lock().settled.contains(&case) {
            return true;
        }
        // The server's account may list pods, and not get them.
        let query = Query::one(&PODS, pass.namespace, &known.name);
        let stored = match self.reads.paced(pass.namespace, self.api.list_all::<Object>(&query)).await {
            Ok(mut found) => found.pop(),
            Err(error) => {
                METRICS.synced_pods.count("error");
                warn!(namespace = pass.namespace, pod = &*known.name, %error, "cannot read the pod to sync it");
                return false;
            }
        };
        // The watch will bring a pod that has changed since, or its deletion.
        let Some(pod) = stored.as_ref().map(Pod::read).filter(|pod| keys_of(&pod.metadata) == known.keys) else {
            return true;
        };
        let Some(first) = self.compare(&pod).await else { return false };
        if !needs_write(&first) {
            pass.state.lock().settled.insert(pass.case(known, first.sources));
            return true;
        }
        let loses_keys = first.drift.takes_away();
        let is_paused = pass.state.lock().conflicts.is_paused(&pod.metadata.uid, &first.drift);
        if is_paused || (loses_keys && !self.confirm(pass, &first.chain).await) {
            return false;
        }
        let write = async {
            // The sources may have changed while the pod waited for its turn.
            match self.compare(&pod).await {
                Some(now) if needs_write(&now) && (loses_keys || !now.drift.takes_away()) => {
                    self.write(pass, &pod, &now).await
                }
                _ => Ok(()),
            }
        };
        self.writes.paced(pass.namespace, write).await.is_ok()
    }

    /// With live reads: an owner that memory lacks may only be late, and its keys must stay.
    async fn compare(&self, pod: &Pod) -> Option<Comparison> {
        self.admitter.compare(pod, Purpose::Sync, Search::patient(&pod.metadata.namespace)).await?.ok()
    }

    /// A pod may be newer than our caches, so none loses a key until its sources have been read live.
    async fn confirm(&self, pass: &Pass<'_>, chain: &[Arc<Parent>]) -> bool {
        let inventory = &self.admitter.inventory;
        *pass.are_policies_current.get_or_init(|| inventory.policies.are_current()).await
            && inventory.refresh(pass.namespace, chain, &mut *pass.refreshed.lock().await).await.is_ok()
    }

    async fn write(&self, pass: &Pass<'_>, pod: &Pod, comparison: &Comparison) -> Result<(), ApiError> {
        let Comparison { chain, drift, .. } = comparison;
        let (namespace, name) = (pass.namespace, &*pod.metadata.name);
        match self.api.patch_metadata(&PODS, namespace, name, drift.patch(&pod.metadata), false).await {
            Ok(()) => METRICS.synced_pods.count("patched"),
            Err(error) if error.has_code(409) || error.has_code(404) => {
                METRICS.synced_pods.count("conflict");
                return Err(error);
            }
            Err(error) => {
                METRICS.synced_pods.count("error");
                warn!(namespace, pod = name, %error, "cannot sync the pod");
                return Err(error);
            }
        }
        info!(namespace, pod = name, keys = drift.changes.len(), "synced");
        if pass.state.lock().conflicts.note_write(&pod.metadata.uid, drift) {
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
        Ok(())
    }
}

fn needs_write(comparison: &Comparison) -> bool {
    comparison.syncs && comparison.drift.needs_patch()
}
