//! Reconciles one cluster's PodGroup: makes, updates, moves or releases it.
//!
//! Admission may name a group just as it is released here. That pod then shows up naming a group that is gone, and the
//! next reconcile makes it again.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::creation::may_be_sent_to;
use super::members::{ClusterKey, ClusterObjects, outlines_of};

use super::update::GroupState;
use crate::admit::Admitter;
use crate::decide::{GangRequest, GroupFormat, Peer};
use crate::model::{ClusterSpec, Link, Manager, Parent, ParentKind, Pod, PodGroup, pod_group};
use crate::services::controllers::work_queue::Requeue;
use crate::sources::{
    ApiServer, Cache, GroupError, GroupWriter, ObjectRef, RayPods, Search,
    health::metrics::Counted,
    kube::Found,
    pod_groups::{cluster_specs::may_be_kept, writer::report_failure},
};

pub const RETRY_AFTER: Duration = Duration::from_secs(5);

/// What is carried from one reconcile of a cluster's gang to the next.
#[derive(Default)]
pub struct GangState {
    cluster_uid: String,
    spec: Option<Arc<ClusterSpec>>,
    group: GroupState,
    /// By the group's name.
    restored: HashMap<String, GroupState>,
    split: Option<Counted>,
}

pub struct ReconcileResult {
    pub key: ClusterKey,
    pub state: GangState,
    /// The uids of the objects whose changes concern it.
    pub chain: Vec<String>,
    /// `Never` if the cluster has no gang of ours.
    pub requeue: Requeue,
}

pub struct Reconciler<'a> {
    pub admitter: &'a Admitter,
    pub api: &'a ApiServer,
    pub format: &'static GroupFormat,
    pub pods: &'a RayPods,
    pub groups: &'a Cache<PodGroup>,
    pub writer: GroupWriter,
    /// The name of our webhook configuration, if the server was told it.
    pub configuration: Option<&'a str>,
    pub idle_limit: Duration,
}

impl Reconciler<'_> {
    /// Without `reads_spec`, the cluster's spec is read only if something else suggests a gang.
    pub async fn reconcile(&self, objects: ClusterObjects, mut state: GangState, reads_spec: bool) -> ReconcileResult {
        let ClusterObjects { key, mut pods, groups } = objects;
        let mut chain = Vec::new();
        let outcome = async {
            let (namespace, cluster) = &*key;
            let inventory = &self.admitter.inventory;
            // Thousands of objects have changed since any of this cluster's did. Reading for each such cluster would
            // let the queue grow without end.
            let is_left_out = inventory.clusters().is_left_out(ObjectRef::named(namespace, cluster));
            if is_left_out && pods.is_empty() && groups.is_empty() {
                return Ok(None);
            }
            self.pods.add_left_out(&mut pods, namespace, cluster, &inventory.settings).await?;

            let pods = outlines_of(pods);
            let for_orphans = self.release_orphans(&pods, &groups).await?;
            let for_gang =
                self.try_reconcile(&key, &pods, !groups.is_empty(), reads_spec, &mut state, &mut chain).await?;
            Ok(for_orphans.into_iter().chain(for_gang).min())
        };
        let requeue = match outcome.await {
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
        let chain = chain.iter().map(|parent| parent.uid.clone()).collect();
        ReconcileResult { key, state, chain, requeue }
    }

    /// Fills `chain` if the cluster has a gang of ours. Returns when to come back, if nothing changes before.
    async fn try_reconcile(
        &self,
        (namespace, cluster_name): &(String, String),
        pods: &[Arc<Pod>],
        has_group: bool,
        reads_spec: bool,
        state: &mut GangState,
        chain: &mut Vec<Arc<Parent>>,
    ) -> Result<Option<Instant>, GroupError> {
        let inventory = &self.admitter.inventory;
        let search = Search::patient(namespace);
        let names_ours =
            |pod: &Arc<Pod>| self.format.group_of(pod).is_some_and(|name| name.starts_with(&pod_group::name_for("")));
        let has_signs = has_group || pods.iter().any(names_ours);
        // Most clusters have no gang, and must cost no read.
        let first_look = if has_signs { search } else { search.without_reads() };
        let Some(cluster) = first_look.find(inventory.clusters(), ObjectRef::named(namespace, cluster_name)).await?
        else {
            return Ok(None);
        };
        if state.cluster_uid != cluster.uid {
            *state = GangState { cluster_uid: cluster.uid.clone(), ..GangState::default() };
        }
        let name = pod_group::name_for(&cluster.uid);
        let peers = self.peers(pods, &cluster, &name);
        let has_member = peers.iter().any(|peer| peer.is_member);
        state.group.has_had_member |= has_member;
        let group = self.stored_group(namespace, &name).await?;
        let is_ours_to_write = match group.as_ref().map(|group| &group.manager) {
            Some(Manager::Us(_) | Manager::Restored(_)) => true,
            None => self.groups.is_installed(),
            // The scheduler made it for a pod that missed the webhook. It is taken over for one that didn't.
            Some(Manager::Scheduler(_)) => {
                peers.iter().any(|peer| peer.is_member && peer.task.is_some())
                    && state.group.progress_of(&peers).scheduled == 0
            }
            Some(Manager::Other) => false,
        };
        if !is_ours_to_write {
            return Ok(None);
        }
        // One that is being deleted is made again when it has gone.
        if group.as_ref().is_some_and(|group| group.is_deleting) {
            if state.group.progress_of(&peers).waiting == 0 {
                return Ok(None);
            }
            chain.push(cluster);
            return Err(GroupError::Terminating);
        }
        let (whole, obstacle) = inventory.chain(Arc::clone(&cluster), first_look).await;
        let (policies, error) = inventory.policies.current(search).await;
        let is_ahead = group.is_none() && !has_member;
        let restored = self.restored_names(&peers, &cluster);
        let is_there = peers.iter().any(|peer| self.is_on_scheduler(peer));
        if is_ahead
            && restored.is_empty()
            && !may_be_sent_to(self.format.scheduler, inventory, &whole, &policies, is_there)
        {
            let spec = if reads_spec { self.spec(&cluster, state, search).await? } else { None };
            if !spec.is_some_and(|spec| self.names_scheduler(&spec)) {
                return Ok(None);
            }
        }
        // The owner's watch may be behind the cluster's, and the owner may name the queue.
        let (whole, obstacle) =
            if has_signs { (whole, obstacle) } else { inventory.chain(Arc::clone(&cluster), search).await };
        *chain = whole;
        if obstacle.is_some() || error.is_some() {
            return Ok(Some(Instant::now() + RETRY_AFTER));
        }
        let Some(spec) = self.spec(&cluster, state, search).await? else { return Ok(None) };
        let (format, spec, policies, peers) = (self.format, &*spec, &policies, &*peers);
        let request = GangRequest { format, chain, spec, policies, peers, started: None, restored_name: None };
        self.report_outsiders(request, &restored, &mut state.split).await;
        let for_restored = self.keep_restored(&cluster, pods, &restored, request, &mut state.restored).await?;
        let for_group = match group {
            Some(group) if group.is_ours() => self.update_group(&cluster, &group, request, &mut state.group).await?,
            existing => self.make_group(&cluster, existing, request, &mut state.group).await?,
        };
        Ok(for_restored.into_iter().chain(for_group).min())
    }

    /// `None` if the cluster has gone since the cache showed it.
    async fn spec(
        &self,
        cluster: &Parent,
        state: &mut GangState,
        search: Search<'_>,
    ) -> Result<Option<Arc<ClusterSpec>>, GroupError> {
        let spec = match self.admitter.specs.get(cluster, state.spec.take(), search).await {
            Err(GroupError::AtRest(_)) => None,
            read => Some(read?),
        };
        state.spec = spec.clone().filter(|spec| may_be_kept(spec));
        Ok(spec)
    }

    pub async fn stored_group(&self, namespace: &str, name: &str) -> Found<PodGroup> {
        let groups = &self.admitter.inventory.of(self.format.scheduler).groups;
        Search::in_memory(namespace).find(groups, ObjectRef::named(namespace, name)).await
    }

    /// The cluster's heads and workers.
    pub fn peers<'p>(&self, pods: &'p [Arc<Pod>], cluster: &Parent, group: &str) -> Vec<Peer<'p>> {
        let peer = |pod: &'p Arc<Pod>| {
            let link = pod.link(&self.admitter.inventory.settings)?;
            let of_another =
                matches!(link, Link::Owner { kind, uid, .. } if kind != ParentKind::CLUSTER || uid != cluster.uid);
            let is_member = self.format.group_of(pod) == Some(group);
            let peer = Peer { pod, role: pod.role(link), is_member, task: self.format.task_of(pod) };
            (peer.role.is_node() && !of_another).then_some(peer)
        };
        pods.iter().filter_map(peer).collect()
    }
}
