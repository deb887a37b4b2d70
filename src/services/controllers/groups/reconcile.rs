//! Reconciles one cluster: looks up its chain, and then takes each group that its pods name.
//!
//! Admission may name a group just as it is released. That pod then shows up naming a group that is gone, and the next
//! reconcile makes it again.

use std::{collections::BTreeSet, sync::Arc};

use tokio::time::Instant;

use super::members::{ClusterKey, ClusterObjects, outlines_of};
use super::reconciler::{Gang, GangState, NextLook, RETRY_AFTER, Reconciler};
use crate::decide::PolicySet;
use crate::decide::gang::{choice, placement};
use crate::model::{Parent, Pod, PodGroup, pod_group};
use crate::services::controllers::work_queue::Requeue;
use crate::sources::{GroupError, ObjectRef, Search, pod_groups::writer::report_failure};

/// A backup's pods name one. A tenant's can name any number, and each would be a write.
const RESTORED_LIMIT: usize = 4;

pub struct ReconcileResult {
    pub key: ClusterKey,
    pub state: GangState,
    /// The uids of the objects whose changes concern it.
    pub chain: Vec<String>,
    /// `Never` if the cluster has no gang on this scheduler.
    pub requeue: Requeue,
}

struct Facts {
    pods: Vec<Arc<Pod>>,
    /// Empty if the cluster is gone, or has nothing to do with this scheduler.
    chain: Vec<Arc<Parent>>,
    /// `None` if they, or a part of the chain, could not be read. No group is planned on a guess.
    policies: Option<Arc<PolicySet>>,
}

impl Reconciler<'_> {
    pub async fn reconcile(&self, objects: ClusterObjects, mut state: GangState) -> ReconcileResult {
        let (key, groups) = (Arc::clone(&objects.key), objects.groups.clone());
        let (chain, next_look) = match self.look_up(objects, &state).await {
            Ok(facts) => {
                let next_look = self.keep_up(&key.0, &facts, &groups, &mut state).await;
                (facts.chain, next_look)
            }
            Err(error) => (Vec::new(), Err(error)),
        };
        let requeue = match next_look {
            Ok(Some(time)) => Requeue::At(time),
            Ok(None) if chain.is_empty() => Requeue::Never,
            Ok(None) => Requeue::AtResync,
            Err(error) => {
                report_failure(&self.writer.events, &key.0, &chain, &error);
                // Only the API server's faults hold back the next try: a queue that is fixed is followed at once.
                if matches!(error, GroupError::Api(_)) {
                    Requeue::WithBackoff
                } else {
                    Requeue::At(Instant::now() + RETRY_AFTER * 6)
                }
            }
        };
        ReconcileResult { key, state, chain: chain.iter().map(|parent| parent.uid.clone()).collect(), requeue }
    }

    async fn look_up(&self, objects: ClusterObjects, state: &GangState) -> Result<Facts, GroupError> {
        let ClusterObjects { key, mut pods, groups } = objects;
        let (namespace, name) = &*key;
        let inventory = &self.admitter.inventory;
        self.pods.add_left_out(&mut pods, namespace, name, &inventory.settings).await?;
        let pods = outlines_of(pods);

        // Most clusters have no gang, and must cost no read.
        let has_gang = !groups.is_empty()
            || state.kuberays.is_some()
            || pods.iter().any(|pod| self.format.group_of(pod).is_some());
        let search = if has_gang { Search::patient(namespace) } else { Search::in_memory(namespace) };
        let wanted = ObjectRef::named(namespace, name);
        let cluster = if has_gang {
            search.find(inventory.clusters(), wanted).await?
        } else {
            inventory.clusters().cached(wanted)
        };
        let Some(cluster) = cluster else { return Ok(Facts { pods, chain: Vec::new(), policies: None }) };
        let (mut chain, obstacle) = inventory.chain(cluster, search).await;
        let (policies, error) = inventory.policies.current(Search::patient(namespace)).await;
        if !has_gang && (pods.is_empty() || !self.may_be_asked_for(&chain, &policies)) {
            chain.clear();
        }
        Ok(Facts { pods, chain, policies: (obstacle.is_none() && error.is_none()).then_some(policies) })
    }

    async fn keep_up(
        &self,
        namespace: &str,
        facts: &Facts,
        groups: &[Arc<PodGroup>],
        state: &mut GangState,
    ) -> NextLook {
        let Facts { pods, chain, policies } = facts;
        let mut times = vec![self.release_orphans(pods, groups).await?];
        match (chain.first(), policies) {
            (None, _) => times.push(self.release_kuberays(namespace, pods, &mut state.kuberays).await?),
            (Some(_), None) => times.push(Some(Instant::now() + RETRY_AFTER)),
            (Some(cluster), Some(policies)) => {
                if state.cluster_uid != cluster.uid {
                    *state = GangState { cluster_uid: cluster.uid.clone(), ..GangState::default() };
                }
                times.push(self.keep_gang(&Gang { cluster, chain, pods, policies }, state).await?);
            }
        }
        Ok(times.into_iter().flatten().min())
    }

    async fn keep_gang(&self, gang: &Gang<'_>, state: &mut GangState) -> NextLook {
        let own = pod_group::name_for(&gang.cluster.uid);
        let names: Vec<&str> = [own.as_str()].into_iter().chain(self.restored_names(gang)).collect();
        self.report_outsiders(gang, &names, &mut state.split).await;
        state.groups.retain(|name, _| names.contains(&name.as_str()));
        let kuberays = self.kuberays_group(gang).await?;
        let mut times = Vec::new();
        for name in &names {
            times.push(self.keep_group(gang, name, kuberays.as_deref(), state).await?);
        }
        times.push(self.keep_kuberays(gang, kuberays.as_deref(), state).await?);
        Ok(times.into_iter().flatten().min())
    }

    /// A backup tool may bring pods back before their cluster, and they then go on naming the old cluster's group.
    /// raystamp may not edit a pod, so it makes that group again, for those pods alone.
    fn restored_names<'p>(&self, gang: &Gang<'p>) -> impl Iterator<Item = &'p str> {
        let inventory = &self.admitter.inventory;
        let is_on_scheduler = |pod: &&Pod| {
            let named = pod.scheduler().and_then(|name| choice::named(name, &inventory.settings));
            named.is_some_and(|(scheduler, _)| scheduler == self.format.scheduler)
        };
        let pods = self.peers(gang, "").into_iter().map(|peer| peer.pod).filter(is_on_scheduler);
        let named: BTreeSet<&str> = pods.filter_map(|pod| self.format.group_of(pod)).collect();
        named.into_iter().filter(|name| inventory.is_stale_group(self.format, gang.cluster, name)).take(RESTORED_LIMIT)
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
