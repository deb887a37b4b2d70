//! Reconciles one cluster's PodGroup: makes, updates, moves or releases it.
//!
//! Admission may name a group just as it is released here. That pod then shows up naming a group that is gone, and the
//! next reconcile makes it again.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::creation::may_be_sent_to;
use super::members::{ClusterKey, ClusterObjects};
use crate::admit::{Admitter, GangRequest};
use crate::decide::{Asked, GroupFormat, OnlyScheduled, PATIENCE, Peer, Progress, Upkeep, gang::upkeep::upkeep};
use crate::model::{ClusterSpec, GroupFields, Link, Manager, Parent, ParentKind, Pod, PodGroup, QueueFault, pod_group};
use crate::services::controllers::work_queue::Requeue;
use crate::sources::{
    ApiError, ApiServer, Cache, GroupError, GroupWriter, ObjectRef, Search, pod_groups::writer::report_failure,
};

const RETRY_AFTER: Duration = Duration::from_secs(5);

/// What is carried from one reconcile of a cluster's gang to the next.
#[derive(Default)]
pub struct GangState {
    cluster_uid: String,
    spec: Option<Arc<ClusterSpec>>,
    /// Since when it has been so.
    progress: Option<(Progress, Instant)>,
    asked: Asked,
    has_had_member: bool,
    /// Those that have been sent as events.
    warnings: Vec<String>,
    /// The cluster's generation when its group was released as idle. It is made again for a new spec or a pod.
    idle_generation: Option<i64>,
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
    pub groups: &'a Cache<PodGroup>,
    pub writer: GroupWriter,
    /// The name of our webhook configuration, if the server was told it.
    pub configuration: Option<&'a str>,
    pub idle_limit: Duration,
}

impl Reconciler<'_> {
    /// Without `reads_spec`, the cluster's spec is read only if something else suggests a gang.
    pub async fn reconcile(&self, objects: ClusterObjects, mut state: GangState, reads_spec: bool) -> ReconcileResult {
        let mut chain = Vec::new();
        let requeue = match self.try_reconcile(&objects, reads_spec, &mut state, &mut chain).await {
            Ok(Some(time)) => Requeue::At(time),
            Ok(None) if chain.is_empty() => Requeue::Never,
            Ok(None) => Requeue::AtResync,
            Err(error) => {
                report_failure(&self.writer.events, &objects.key.0, &chain, &error);
                // Only the API server's faults hold back the next try: a queue that is fixed is followed at once.
                if matches!(error, GroupError::Api(_)) {
                    Requeue::WithBackoff
                } else {
                    Requeue::At(Instant::now() + RETRY_AFTER * 6)
                }
            }
        };
        let chain = chain.iter().map(|parent| parent.uid.clone()).collect();
        ReconcileResult { key: objects.key, state, chain, requeue }
    }

    /// Fills `chain` if the cluster has a gang of ours. Returns when to come back, if nothing changes before.
    async fn try_reconcile(
        &self,
        objects: &ClusterObjects,
        reads_spec: bool,
        state: &mut GangState,
        chain: &mut Vec<Arc<Parent>>,
    ) -> Result<Option<Instant>, GroupError> {
        let (namespace, cluster_name) = &objects.key;
        let inventory = &self.admitter.inventory;
        let search = Search::patient(namespace);
        self.release_orphans(objects).await?;
        let names_ours =
            |pod: &Arc<Pod>| self.format.group_of(pod).is_some_and(|name| name.starts_with(&pod_group::name_for("")));
        let has_signs = !objects.groups.is_empty() || objects.pods.iter().any(names_ours);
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
        let peers = self.peers(&objects.pods, &cluster, &name);
        let has_member = peers.iter().any(|peer| peer.is_member);
        state.has_had_member |= has_member;
        let group = self.groups.cached(ObjectRef::named(namespace, &name));
        let is_ours_to_write = match group.as_ref().map(|group| &group.manager) {
            Some(Manager::Us(_)) => true,
            None => self.groups.is_installed(),
            // The scheduler made it for a pod that missed the webhook. It is taken over for one that didn't.
            Some(Manager::Scheduler(_)) => {
                peers.iter().any(|peer| peer.is_member && peer.task.is_some())
                    && progress_of(&peers, state).scheduled == 0
            }
            Some(Manager::Other) => false,
        };
        if !is_ours_to_write {
            return Ok(None);
        }
        // One that is being deleted is made again when it has gone.
        if group.as_ref().is_some_and(|group| group.is_deleting) {
            if progress_of(&peers, state).waiting == 0 {
                return Ok(None);
            }
            chain.push(cluster);
            return Err(GroupError::Terminating);
        }
        let (whole, obstacle) = inventory.chain(Arc::clone(&cluster), first_look).await;
        let (policies, error) = inventory.policies.current(search.deadline).await;
        let is_ahead = group.is_none() && !has_member;
        if is_ahead && !may_be_sent_to(self.format.scheduler, inventory, &whole, &policies) {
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
        let request = GangRequest { format, chain, spec, policies, peers, only_scheduled: None };
        match group {
            Some(group) if group.is_ours() => self.update_group(&cluster, &group, request, state).await,
            _ if spec.at_rest.is_some() => Ok(None),
            _ if is_ahead && self.has_other_group(chain) => Ok(None),
            _ if is_ahead
                && state.idle_generation == Some(cluster.generation)
                && !self.misses_group(&cluster).await? =>
            {
                Ok(Some(Instant::now() + self.idle_limit.clamp(RETRY_AFTER, RETRY_AFTER * 6)))
            }
            existing => {
                let wanted = self.admitter.plan_group(request, search).await?;
                if is_ahead && !(wanted.awaits_pods && self.is_in_scope(search).await?) {
                    return Ok(None);
                }
                self.establish(&cluster, &wanted, existing, search).await?;
                state.asked.queue = Some(wanted.fields.queue_name().to_owned());
                state.asked.write = self.outcome(&cluster, wanted.fields.clone());
                Ok(None)
            }
        }
    }

    /// `None` if the cluster has gone since the cache showed it.
    async fn spec(
        &self,
        cluster: &Parent,
        state: &mut GangState,
        search: Search<'_>,
    ) -> Result<Option<Arc<ClusterSpec>>, GroupError> {
        state.spec = match self.admitter.specs.get(cluster, state.spec.take(), search).await {
            Err(GroupError::AtRest(_)) => None,
            read => Some(read?),
        };
        Ok(state.spec.clone())
    }

    async fn update_group(
        &self,
        cluster: &Arc<Parent>,
        group: &PodGroup,
        request: GangRequest<'_>,
        state: &mut GangState,
    ) -> Result<Option<Instant>, GroupError> {
        let Self { admitter: Admitter { inventory, .. }, writer, .. } = self;
        let search = Search::patient(&group.namespace);
        let progress = progress_of(request.peers, state);
        // Only a change in what is scheduled is progress; a new waiting pod must not put off the others for ever.
        let is_same = |(earlier, _): &(Progress, Instant)| {
            earlier.scheduled == progress.scheduled && (earlier.waiting == 0) == (progress.waiting == 0)
        };
        let since = state.progress.filter(is_same).map_or_else(Instant::now, |(_, since)| since);
        state.progress = Some((progress, since));
        if let Some(why) = request.spec.at_rest {
            state.progress = None;
            return Ok(writer.release(Some(cluster), group, why).await.map(|()| None)?);
        }
        let is_empty = progress.is_empty();
        if is_empty && since.elapsed() >= self.idle_limit {
            state.idle_generation = Some(cluster.generation);
            return self.release_empty(cluster, group, "it has no member", state).await;
        }

        let is_stalled = progress.is_partial() && since.elapsed() >= PATIENCE;
        let only_scheduled =
            is_stalled.then_some(OnlyScheduled { has_sub_groups: !group.fields.size.sub_groups.is_empty() });
        let chain = request.chain;
        let wanted = self.admitter.plan_group(GangRequest { only_scheduled, ..request }, search).await?;
        if progress.is_new && (!wanted.awaits_pods || self.has_other_group(chain)) {
            return self.release_empty(cluster, group, "no pod will join it", state).await;
        }
        for warning in wanted.warnings.iter().filter(|warning| !state.warnings.contains(warning)) {
            writer.events.warning(&group.namespace, chain, "GangSettingIgnored", warning.clone());
        }
        state.warnings.clone_from(&wanted.warnings);
        let stored_queue = inventory.check_queue(self.format.scheduler, group.fields.queue_name(), search).await;
        let stops_scheduler =
            progress.scheduled == 0 && matches!(stored_queue, Err(GroupError::Queue(QueueFault::NotLeaf(_))));
        // The scheduler may say nothing of a queue that was closed on a waiting gang.
        if let Err(GroupError::Queue(fault @ (QueueFault::NotOpen(..) | QueueFault::Missing(_)))) = stored_queue
            && progress.waiting > 0
        {
            writer.events.warning(&group.namespace, chain, "QueueUnusable", format!("Its pods wait: {fault}"));
        }
        match upkeep(&group.fields, &wanted.fields, progress, is_stalled, &state.asked) {
            step if stops_scheduler || step == Upkeep::Requeue => {
                if !writer.has_scheduled_pod(group).await? {
                    let why = if stops_scheduler { "its queue has children" } else { "its queue has changed" };
                    // The next reconcile makes it anew, once the new queue can take it.
                    writer.release(Some(cluster), group, why).await?;
                }
            }
            Upkeep::Update(fields) => {
                writer.update(cluster, group, &fields).await?;
                state.asked.write = self.outcome(cluster, *fields);
            }
            Upkeep::Keep | Upkeep::Requeue => {}
        }
        Ok(if is_empty {
            Some(since + self.idle_limit)
        } else {
            (progress.is_partial() && !is_stalled).then(|| since + PATIENCE)
        })
    }

    /// The fields that were just written, and those that the API server kept.
    fn outcome(&self, cluster: &Parent, written: GroupFields) -> Option<(GroupFields, GroupFields)> {
        let group = self.groups.cached(ObjectRef::named(&cluster.namespace, &pod_group::name_for(&cluster.uid)))?;
        (group.fields != written).then(|| (written, group.fields.clone()))
    }

    /// Our watch may not show a member yet, so the API server is asked.
    async fn release_empty(
        &self,
        cluster: &Parent,
        group: &PodGroup,
        why: &str,
        state: &mut GangState,
    ) -> Result<Option<Instant>, GroupError> {
        state.progress = None;
        if self.writer.has_member(group).await? {
            return Ok(Some(Instant::now() + RETRY_AFTER));
        }
        self.writer.release(Some(cluster), group, why).await?;
        Ok(None)
    }

    /// Groups whose cluster is gone. Only the API server's own word proves that.
    async fn release_orphans(&self, objects: &ClusterObjects) -> Result<(), ApiError> {
        let clusters = self.admitter.inventory.clusters();
        for group in objects.groups.iter().filter(|group| !group.is_deleting) {
            let Manager::Us(owner) = &group.manager else { continue };
            let owner = ObjectRef { namespace: &group.namespace, name: &owner.name, uid: &owner.uid };
            if clusters.cached(owner).is_none()
                && clusters.read_live(owner).await?.is_none()
                && clusters.is_served(Instant::now() + RETRY_AFTER).await?
            {
                self.writer.release(None, group, "its cluster is gone").await?;
            }
        }
        Ok(())
    }

    /// The cluster's heads and workers.
    fn peers<'p>(&self, pods: &'p [Arc<Pod>], cluster: &Parent, group: &str) -> Vec<Peer<'p>> {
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

fn progress_of(peers: &[Peer<'_>], state: &GangState) -> Progress {
    let count = |is_scheduled: bool| {
        peers.iter().filter(|peer| peer.is_member && peer.pod.is_scheduled == is_scheduled).count()
    };
    Progress { scheduled: count(true), waiting: count(false), is_new: !state.has_had_member }
}
