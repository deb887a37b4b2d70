//! Puts one cluster's group right: makes, updates, moves or releases it.
//!
//! Admission may name a group just as it is released here. That pod then shows up naming a group that is gone, and the
//! next look makes it again.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{
    creation::may_be_sent_to_volcano,
    members::{Members, Place},
};
use crate::{
    admit::{admitter::Admitter, group::GangRequest},
    decide::gang::{
        group_size::{OnlyPlaced, Peer},
        upkeep::{Asked, PATIENCE, Progress, Upkeep, upkeep},
    },
    model::{
        cluster_spec::ClusterSpec,
        names,
        parent::{Parent, ParentKind},
        pod::{Link, Pod},
        pod_group::{self, Manager, PodGroup},
        policy::Scheduler,
        queue::QueueFault,
        string_map::StringMapExt,
    },
    sources::{
        inventory::search::Search,
        kube::{api_error::ApiError, api_server::ApiServer, cache::ObjectRef},
        pod_groups::{error::GroupError, writer::GroupWriter},
    },
};

const RETRY_AFTER: Duration = Duration::from_secs(5);

/// What is carried from one look at a cluster's gang to the next.
#[derive(Default)]
pub struct GangState {
    cluster_uid: String,
    spec: Option<Arc<ClusterSpec>>,
    /// Since when it has been so.
    progress: Option<(Progress, Instant)>,
    asked: Asked,
    has_had_member: bool,
    /// The cluster's generation when its group was released as idle. It is made again for a new spec or a pod.
    idle_generation: Option<i64>,
    /// Only the API server's faults hold back the next try: a mended queue is followed at once.
    retry_at: Option<Instant>,
}

pub struct Look {
    pub place: Place,
    /// `None` if the cluster has no gang of ours.
    pub state: Option<GangState>,
    /// The uids of the objects whose changes concern it.
    pub chain: Vec<String>,
    pub again: Option<Instant>,
}

pub struct Reconciler<'a> {
    pub admitter: &'a Admitter,
    pub api: &'a ApiServer,
    pub writer: &'a GroupWriter,
    /// The name of our webhook configuration, if the server was told it.
    pub configuration: Option<&'a str>,
    pub members: &'a Members<'a>,
    pub idle_limit: Duration,
}

impl Reconciler<'_> {
    /// The spec of a cluster with no `state` is read only if something else suggests a gang.
    pub async fn look_at(&self, state: Option<GangState>, place: Place) -> Look {
        let is_tracked = state.is_some();
        let mut state = state.unwrap_or_default();
        let mut chain = Vec::new();
        let outcome = match state.retry_at.filter(|time| *time > Instant::now()) {
            Some(time) => Ok(Some(time)),
            None => self.reconcile(&place, is_tracked, &mut state, &mut chain).await,
        };
        let again = outcome.unwrap_or_else(|error| {
            self.writer.report_failure(&place.0, &chain, &error);
            let time = Instant::now() + RETRY_AFTER;
            state.retry_at = matches!(error, GroupError::Api(_)).then_some(time);
            // The watches tell of a change to a queue or a spec, unless one of them is broken.
            Some(if state.retry_at.is_some() { time } else { Instant::now() + RETRY_AFTER * 6 })
        });
        let has_gang = !chain.is_empty() || again.is_some();
        Look {
            place,
            state: has_gang.then_some(state),
            chain: chain.iter().map(|parent| parent.uid.clone()).collect(),
            again,
        }
    }

    /// Fills `chain` if the cluster has a gang of ours. Returns when to look again, if nothing changes before.
    async fn reconcile(
        &self,
        place: &Place,
        is_tracked: bool,
        state: &mut GangState,
        chain: &mut Vec<Arc<Parent>>,
    ) -> Result<Option<Instant>, GroupError> {
        let inventory = &self.admitter.inventory;
        let search = Search::patient(&place.0);
        self.release_orphans(place).await?;
        let names_ours = |pod: &Pod| {
            pod.metadata.annotations.value(names::GROUP_NAME).is_some_and(|name| name.starts_with("podgroup-"))
        };
        let has_signs = self.members.groups(place).next().is_some() || self.members.pods(place).any(names_ours);
        // Most clusters have no gang, and must cost no read.
        let first_look = if has_signs { search } else { search.without_reads() };
        let Some(cluster) = first_look.find(&inventory.clusters, ObjectRef::named(&place.0, &place.1)).await? else {
            return Ok(None);
        };
        if state.cluster_uid != cluster.uid {
            *state = GangState { cluster_uid: cluster.uid.clone(), ..GangState::default() };
        }
        let name = pod_group::name_for(&cluster.uid);
        let peers = self.peers(place, &cluster, &name);
        let has_member = peers.iter().any(|peer| peer.is_member);
        state.has_had_member |= has_member;
        let group = inventory.groups.cached(ObjectRef::named(&place.0, &name));
        let is_ours_to_write = match group.as_ref().map(|group| &group.manager) {
            Some(Manager::Us(_)) => true,
            None => inventory.groups.is_installed(),
            // Volcano made it for a pod that missed the webhook. It is taken over for one that didn't.
            Some(Manager::Nobody(_)) => {
                peers.iter().any(|peer| peer.is_member && peer.task.is_some()) && progress_of(&peers, state).placed == 0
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
        if is_ahead && !may_be_sent_to_volcano(inventory, &whole, &policies) {
            let spec = if is_tracked { self.spec(&cluster, state, search).await? } else { None };
            if !spec.is_some_and(|spec| self.names_volcano(&spec)) {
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
        let request = GangRequest { chain, spec: &spec, policies: &policies, peers: &peers, only_placed: None };
        match group {
            Some(group) if matches!(group.manager, Manager::Us(_)) => self.tend(&cluster, &group, request, state).await,
            _ if spec.at_rest.is_some() => Ok(None),
            _ if is_ahead && self.has_other_group(chain) => Ok(None),
            _ if is_ahead
                && state.idle_generation == Some(cluster.generation)
                && !self.misses_group(&cluster).await? =>
            {
                Ok(Some(Instant::now() + self.idle_limit.clamp(RETRY_AFTER, RETRY_AFTER * 6)))
            }
            existing => {
                let wanted = self.admitter.draw_up(request, search).await?;
                if is_ahead && !(wanted.awaits_pods && self.is_in_scope(search).await?) {
                    return Ok(None);
                }
                self.establish(&cluster, &wanted, existing, search).await?;
                state.asked =
                    Asked { fields: Some(wanted.fields.clone()), queue: Some(wanted.fields.queue_name().to_owned()) };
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

    async fn tend(
        &self,
        cluster: &Arc<Parent>,
        group: &PodGroup,
        request: GangRequest<'_>,
        state: &mut GangState,
    ) -> Result<Option<Instant>, GroupError> {
        let Self { admitter: Admitter { inventory, .. }, writer, .. } = self;
        let search = Search::patient(&group.namespace);
        let progress = progress_of(request.peers, state);
        // Only a change in what is placed is progress; a new waiting pod must not put off the others for ever.
        let is_same = |(earlier, _): &(Progress, Instant)| {
            earlier.placed == progress.placed && (earlier.waiting == 0) == (progress.waiting == 0)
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
        let only_placed = is_stalled.then_some(OnlyPlaced { has_sub_groups: !group.fields.size.sub_groups.is_empty() });
        let chain = request.chain;
        let wanted = self.admitter.draw_up(GangRequest { only_placed, ..request }, search).await?;
        if progress.is_new && (!wanted.awaits_pods || self.has_other_group(chain)) {
            return self.release_empty(cluster, group, "no pod will join it", state).await;
        }
        for warning in &wanted.warnings {
            writer.events.warning(&group.namespace, chain, "GangSettingIgnored", warning.clone());
        }
        let stored_queue = inventory.check_queue(Scheduler::Volcano, group.fields.queue_name(), search).await;
        let stops_volcano =
            progress.placed == 0 && matches!(stored_queue, Err(GroupError::Queue(QueueFault::NotLeaf(_))));
        // Volcano says nothing of a queue that was closed on a waiting gang.
        if let Err(GroupError::Queue(fault @ (QueueFault::NotOpen(..) | QueueFault::Missing(_)))) = stored_queue
            && progress.waiting > 0
        {
            writer.events.warning(&group.namespace, chain, "QueueUnusable", format!("Its pods wait: {fault}"));
        }
        match upkeep(&group.fields, &wanted.fields, progress, is_stalled, &state.asked) {
            step if stops_volcano || step == Upkeep::Requeue => {
                if !writer.has_placed_pod(group).await? {
                    let why = if stops_volcano { "its queue has children" } else { "its queue has changed" };
                    // The next look makes it anew, once the new queue can take it.
                    writer.release(Some(cluster), group, why).await?;
                }
            }
            Upkeep::Update(fields) => {
                writer.update(cluster, group, &fields).await?;
                state.asked.fields = Some(*fields);
            }
            Upkeep::Keep | Upkeep::Requeue => {}
        }
        Ok(if is_empty {
            Some(since + self.idle_limit)
        } else {
            (progress.is_partial() && !is_stalled).then(|| since + PATIENCE)
        })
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
    async fn release_orphans(&self, place: &Place) -> Result<(), ApiError> {
        let clusters = &self.admitter.inventory.clusters;
        for group in self.members.groups(place).filter(|group| !group.is_deleting) {
            let Manager::Us(owner) = &group.manager else { continue };
            let owner = ObjectRef { namespace: &place.0, name: &owner.name, uid: &owner.uid };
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
    fn peers(&self, place: &Place, cluster: &Parent, group: &str) -> Vec<Peer<'_>> {
        let peer = |pod| {
            let link = Pod::link(pod, &self.admitter.inventory.settings)?;
            let of_another =
                matches!(link, Link::Owner { kind, uid, .. } if kind != ParentKind::Cluster || *uid != *cluster.uid);
            let is_member = pod.metadata.annotations.value(names::GROUP_NAME) == Some(group);
            let peer = Peer { pod, role: pod.role(link), is_member, task: pod.task() };
            (peer.role.is_node() && !of_another).then_some(peer)
        };
        self.members.pods(place).filter_map(peer).collect()
    }
}

fn progress_of(peers: &[Peer<'_>], state: &GangState) -> Progress {
    let count = |is_placed: bool| peers.iter().filter(|peer| peer.is_member && peer.pod.is_placed == is_placed).count();
    Progress { placed: count(true), waiting: count(false), is_new: !state.has_had_member }
}
