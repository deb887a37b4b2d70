//! Keeps one of our groups in step with its cluster and its pods.

use tokio::time::Instant;

use super::reconcile::{RETRY_AFTER, Reconciler};
use crate::admit::Admitter;
use crate::decide::gang::upkeep::{is_short, upkeep};
use crate::decide::{Asked, GangRequest, PATIENCE, Peer, Progress, Started, Upkeep};
use crate::model::{GroupFields, Parent, PodGroup, QueueFault, fingerprint};
use crate::sources::{GroupError, Search};

/// Of one gang, that are remembered. Further ones are sent again, as often as events allow.
const WARNING_LIMIT: usize = 32;

/// What is carried from one update of a group to the next.
#[derive(Default)]
pub struct GroupState {
    /// Since when it has been so.
    progress: Option<(Progress, Instant)>,
    pub asked: Asked,
    pub has_had_member: bool,
    /// Of the last group that was seen to start.
    started_uid: String,
    /// Fingerprints of those that have been sent as events.
    warnings: Vec<u64>,
    /// The cluster's generation when its group was released as idle. It is made again for a new spec or a pod.
    pub idle_generation: Option<i64>,
}

impl GroupState {
    pub fn progress_of(&self, peers: &[Peer<'_>]) -> Progress {
        let count = |is_scheduled: bool| {
            peers.iter().filter(|peer| peer.is_member && peer.pod.is_scheduled == is_scheduled).count()
        };
        Progress { scheduled: count(true), waiting: count(false), is_new: !self.has_had_member }
    }
}

impl Reconciler<'_> {
    /// Returns when to come back, if nothing changes before.
    pub async fn update_group(
        &self,
        cluster: &Parent,
        group: &PodGroup,
        request: GangRequest<'_>,
        state: &mut GroupState,
    ) -> Result<Option<Instant>, GroupError> {
        let Self { admitter: Admitter { inventory, .. }, writer, .. } = self;
        let search = Search::patient(&group.namespace);
        let progress = state.progress_of(request.peers);
        // Neither a new waiting pod nor one loss after another may put off the floor for ever.
        let is_same = |(earlier, since): &(Progress, Instant)| {
            let is_further_loss = progress.scheduled < earlier.scheduled && since.elapsed() < PATIENCE;
            (earlier.scheduled == progress.scheduled || is_further_loss)
                && (earlier.waiting == 0) == (progress.waiting == 0)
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

        let is_stalled = since.elapsed() >= PATIENCE;
        if progress.scheduled > 0 {
            state.started_uid.clone_from(&group.uid);
        }
        let started = (group.status.has_run || state.started_uid == group.uid)
            .then_some(Started { stored: &group.fields.size, is_stalled });
        let chain = request.chain;
        let wanted = self.admitter.plan_group(GangRequest { started, ..request }, search).await?;
        if progress.is_new && (!wanted.awaits_pods || self.has_other_group(chain, request.peers)) {
            return self.release_empty(cluster, group, "no pod will join it", state).await;
        }
        for warning in wanted.warnings.iter().filter(|warning| !state.warnings.contains(&fingerprint(warning))) {
            writer.events.warning(&group.namespace, chain, "GangSettingIgnored", warning.clone());
        }
        state.warnings = wanted.warnings.iter().take(WARNING_LIMIT).map(fingerprint).collect();
        let stored_queue = inventory.check_queue(self.format.scheduler, group.fields.queue_name(), search).await;
        let stops_scheduler =
            progress.scheduled == 0 && matches!(stored_queue, Err(GroupError::Queue(QueueFault::NotLeaf(_))));
        // The scheduler may say nothing of a queue that was closed on a waiting gang.
        if let Err(GroupError::Queue(
            fault @ (QueueFault::NotOpen(..) | QueueFault::Missing(_) | QueueFault::Orphan(..)),
        )) = stored_queue
            && progress.waiting > 0
        {
            writer.events.warning(&group.namespace, chain, "QueueUnusable", format!("Its pods wait: {fault}"));
        }
        match upkeep(&group.fields, &wanted.fields, progress, &state.asked) {
            step if stops_scheduler || step == Upkeep::Requeue => {
                if !writer.has_scheduled_pod(group).await? {
                    let why = if stops_scheduler { "its queue has children" } else { "its queue has changed" };
                    // The next reconcile makes it anew, once the new queue can take it.
                    writer.release(Some(cluster), group, why).await?;
                }
            }
            Upkeep::Update(fields) => {
                writer.update(cluster, group, &fields).await?;
                state.asked.write = self.outcome(&group.namespace, &group.name, &fields).await;
            }
            Upkeep::Keep | Upkeep::Requeue => {}
        }
        if is_empty {
            return Ok(Some(since + self.idle_limit));
        }
        let may_stall = progress.scheduled > 0
            && !is_stalled
            && (progress.waiting > 0 || is_short(&wanted.fields.size, request.peers));
        Ok(may_stall.then(|| since + PATIENCE))
    }

    /// Fingerprints of the fields that were just written, and of those that the API server kept.
    pub async fn outcome(&self, namespace: &str, name: &str, written: &GroupFields) -> Option<[u64; 2]> {
        let group = self.stored_group(namespace, name).await.ok()??;
        (group.fields != *written).then(|| [written, &group.fields].map(fingerprint))
    }

    async fn release_empty(
        &self,
        cluster: &Parent,
        group: &PodGroup,
        why: &str,
        state: &mut GroupState,
    ) -> Result<Option<Instant>, GroupError> {
        state.progress = None;
        // Our watch may not show a member yet.
        if self.writer.has_member(group).await? {
            return Ok(Some(Instant::now() + RETRY_AFTER));
        }
        self.writer.release(Some(cluster), group, why).await?;
        Ok(None)
    }
}
