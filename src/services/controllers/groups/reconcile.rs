//! Reconciles one cluster: looks up its chain, and then takes each group that its pods name.
//!
//! Admission may name a group just as it is released. That pod then shows up naming a group that is gone, and the next
//! reconcile makes it again.

use std::collections::{BTreeSet, HashMap};
use std::{cmp::Reverse, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::reconciler::{Gang, GangState, NextLook, RETRY_AFTER, Reconciler};
use super::triggers::{ClusterKey, Owners, Task};
use crate::decide::gang::{choice, placement};
use crate::model::{Parent, Pod, PodGroup, chain, pod_group};
use crate::services::controllers::work_queue::{Keys, Requeue};
use crate::sources::{GroupError, ObjectRef, RayPod, Search, pod_groups::writer::report_failure};

/// A backup's pods name one. A tenant's can name any number, and each would be a write.
const RESTORED_LIMIT: usize = 4;

/// Between two looks at a gang that waits, whose warnings would otherwise expire.
const REMIND_AFTER: Duration = Duration::from_secs(300);

/// What memory has of one cluster.
struct Members {
    pods: Vec<Arc<Pod>>,
    groups: Vec<Arc<str>>,
    /// False while a list is still being read.
    is_whole: bool,
    has_gang: bool,
    is_waiting: bool,
}

impl Reconciler<'_> {
    pub async fn reconcile(&self, key: ClusterKey, keys: &Keys<Task>) -> Requeue {
        let (cluster, members) = (ObjectRef::from_key(&key), self.members(&key));
        // The end of the list brings every cluster back. Only a gang that may still lack its group can't wait for that.
        if !members.is_whole && !members.is_waiting {
            return Requeue::Never;
        }
        let mut state = self.states.lock().remove(&key).unwrap_or_default();
        let mut chain = Vec::new();
        let next_look = self.keep_up(cluster, &members, &mut chain, &mut state).await;

        let names = chain.iter().map(|parent| &*parent.name).chain(chain::appwrapper(&chain));
        let owners: Vec<u64> = names.map(|name| Owners::key(cluster.namespace, name)).collect();
        self.owners.replace(&key, &state.owners, &owners);
        // An owner may have changed before it was known to be this cluster's.
        if owners.len() > 1 && owners != state.owners {
            keys.add_to_backlog(Task::Cluster(Arc::clone(&key)));
        }
        if !chain.is_empty() || !matches!(next_look, Ok(None)) {
            self.states.lock().insert(Arc::clone(&key), GangState { owners, ..state });
        }
        match next_look {
            Ok(time) => {
                let reminder = members.is_waiting.then(|| Instant::now() + REMIND_AFTER);
                time.into_iter().chain(reminder).min().map_or(Requeue::Never, Requeue::At)
            }
            Err(error) => {
                if members.has_gang {
                    report_failure(&self.writer.events, cluster.namespace, &chain, &error);
                }
                // Only the API server's faults hold back the next try: a queue that is fixed is followed at once.
                if matches!(error, GroupError::Api(_)) {
                    Requeue::WithBackoff
                } else {
                    Requeue::At(Instant::now() + RETRY_AFTER * 6)
                }
            }
        }
    }

    fn members(&self, key: &str) -> Members {
        let is_whole = || self.pods.is_whole() && self.groups.is_whole();
        let was_whole = is_whole();
        let (pods, groups) = (outlines_of(self.pods.of_cluster(key)), self.groups.of_cluster(key));
        let mut in_gang = pods.iter().filter(|pod| self.format.group_of(pod).is_some());
        let has_gang = !groups.is_empty() || in_gang.clone().next().is_some();
        let is_waiting = in_gang.any(|pod| !pod.is_scheduled);
        Members { pods, groups, is_whole: was_whole && is_whole(), has_gang, is_waiting }
    }

    /// Leaves in `chain` as much of that as it could read.
    async fn keep_up(
        &self,
        wanted: ObjectRef<'_>,
        Members { pods, groups, is_whole, has_gang, .. }: &Members,
        chain: &mut Vec<Arc<Parent>>,
        state: &mut GangState,
    ) -> NextLook {
        if pods.is_empty() && groups.is_empty() && state.kuberays.is_none() {
            return Ok(None);
        }
        let (inventory, search) = (&self.admitter.inventory, Search::patient(wanted.namespace));
        let cluster = inventory.clusters().find(wanted, search).await?;
        let mut times = Vec::new();
        if *is_whole {
            times.push(self.release_orphans(cluster.as_deref(), pods, groups).await?);
        }
        let Some((cluster, spec)) = cluster.as_ref().and_then(|cluster| Some((cluster, cluster.spec.as_ref()?))) else {
            times.push(self.release_kuberays(wanted.namespace, pods, &mut state.kuberays).await?);
            return Ok(times.into_iter().flatten().min());
        };
        let obstacle;
        (*chain, obstacle) = inventory.chain(Arc::clone(cluster), search).await;
        // No group is planned on a guess.
        let ((policies, None), None) = (inventory.policies.current(search).await, obstacle) else {
            return Ok(Some(Instant::now() + RETRY_AFTER));
        };
        if state.cluster_uid != cluster.uid {
            let owners = std::mem::take(&mut state.owners);
            *state = GangState { cluster_uid: cluster.uid.clone(), owners, ..GangState::default() };
        }
        let gang = &Gang { cluster, spec, chain, pods, policies: &policies };
        let own = pod_group::name_for(&cluster.uid);
        if !is_whole {
            // A gang that runs gets its floor from its pods, and so needs them all.
            if self.stored_group(wanted.namespace, &own).await?.is_none()
                && !self.writer.has_scheduled_pod(wanted.namespace, &own).await?
            {
                times.push(self.keep_group(gang, &own, None, state).await?);
            }
        } else if *has_gang || state.kuberays.is_some() || self.may_be_asked_for(chain, &policies) {
            times.push(self.keep_gang(gang, &own, state).await?);
        } else {
            state.split = None;
        }
        Ok(times.into_iter().flatten().min())
    }

    async fn keep_gang(&self, gang: &Gang<'_>, own: &str, state: &mut GangState) -> NextLook {
        let names = [vec![own], self.restored_names(gang).await?].concat();
        self.report_outsiders(gang, &names, &mut state.split).await;
        state.groups.retain(|name, _| names.contains(&name.as_str()));
        let kuberays = self.kuberays_group(gang).await?;
        let mut times = Vec::new();
        for name in &names {
            times.push(self.keep_group(gang, name, kuberays.as_deref(), state).await?);
        }
        times.push(self.keep_kuberays(gang, kuberays.as_deref(), state).await?);
        times.push(self.keep_schedulers(gang, &mut state.short).await?);
        Ok(times.into_iter().flatten().min())
    }

    /// A backup tool may bring pods back before their cluster, and they then go on naming the old cluster's group.
    /// raystamp may not edit a pod, so it makes that group again, for those pods alone.
    async fn restored_names<'p>(&self, gang: &Gang<'p>) -> Result<Vec<&'p str>, GroupError> {
        let inventory = &self.admitter.inventory;
        let is_on_scheduler = |pod: &&Pod| {
            let named = pod.scheduler().and_then(|name| choice::named(name, &inventory.settings));
            named.is_some_and(|(scheduler, _)| scheduler == self.format.scheduler)
        };
        let pods = self.peers(gang, "").into_iter().map(|peer| peer.pod).filter(is_on_scheduler);
        let named: BTreeSet<&str> = pods.filter_map(|pod| self.format.group_of(pod)).collect();
        let mut stale = Vec::new();
        for name in named {
            let search = Search::patient(&gang.cluster.namespace);
            if stale.len() < RESTORED_LIMIT && inventory.is_stale_group(self.format, gang.cluster, name, search).await?
            {
                stale.push(name);
            }
        }
        Ok(stale)
    }

    async fn kuberays_group(&self, gang: &Gang<'_>) -> Result<Option<Arc<PodGroup>>, GroupError> {
        for name in placement::kuberay_groups(self.format, Some(gang.cluster), Some(&gang.cluster.name)) {
            let stored = self.stored_group(&gang.cluster.namespace, &name).await?;
            if let Some(group) = stored.filter(|group| !group.is_deleting && group.is_owned_by(gang.chain)) {
                return Ok(Some(group));
            }
        }
        Ok(None)
    }
}

/// The newest of the pods that are alike stands for each of them.
fn outlines_of(mut pods: Vec<Arc<RayPod>>) -> Vec<Arc<Pod>> {
    pods.sort_by(|a, b| (Reverse(a.created), &a.name).cmp(&(Reverse(b.created), &b.name)));
    let mut outlines = HashMap::new();
    pods.iter().map(|pod| Arc::clone(outlines.entry(&pod.traits).or_insert_with(|| Arc::new(pod.outline())))).collect()
}
