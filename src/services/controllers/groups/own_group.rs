//! One group of ours: makes it when a stored pod names it, and then keeps it in step with its cluster and its pods.

use std::sync::Arc;

use tokio::time::Instant;

use super::reconciler::{Gang, GangState, GroupState, NextLook, RETRY_AFTER, Reconciler};
use crate::decide::gang::upkeep::{Standstill, must_wait_again, upkeep};
use crate::decide::{GangRequest, GroupSpec, Progress, Stage, Upkeep};
use crate::model::{GroupFields, Manager, Parent, PodGroup, QueueFault, fingerprint, pod_group};
use crate::sources::{GroupError, ObjectRef, Search};

impl Reconciler<'_> {
    /// `kuberays` is the group that KubeRay has made for the same cluster.
    pub async fn keep_group(
        &self,
        gang: &Gang<'_>,
        name: &str,
        kuberays: Option<&PodGroup>,
        state: &mut GangState,
    ) -> NextLook {
        let Gang { cluster, spec, chain, policies, .. } = *gang;
        let peers = &self.peers(gang, name);
        let Progress { scheduled, waiting } = Progress::of(peers);
        let stored = self.stored_group(&cluster.namespace, name).await?;
        let is_ours_to_write = match stored.as_deref() {
            None => scheduled + waiting > 0,
            Some(group) if group.cluster_name() != Some(&cluster.name) => false,
            // It is made again when it has gone.
            Some(group) if group.is_deleting && waiting > 0 => return Err(GroupError::Terminating),
            Some(group) if group.is_deleting => false,
            Some(group) if group.is_ours() => true,
            // The scheduler made it for a pod that missed the webhook. It is taken over for one that didn't.
            Some(_) => scheduled == 0 && peers.iter().any(|peer| peer.is_member && peer.task.is_some()),
        };
        if !is_ours_to_write {
            return Ok(None);
        }
        let state = state.groups.entry(name.to_owned()).or_default();
        let ours = stored.as_deref().filter(|group| group.is_ours());
        let request = GangRequest {
            format: self.format,
            chain,
            spec,
            policies,
            peers,
            stage: Stage::of(ours.map(|group| &group.fields), peers),
            may_evict: false,
            restored_name: (name != pod_group::name_for(&cluster.uid)).then_some(name),
        };
        match (ours, spec.at_rest) {
            (Some(group), None) => return self.update(cluster, group, kuberays, request, state).await,
            (Some(group), Some(why)) => {
                // It may have been resumed since. The watch then brings it back here.
                let wanted = ObjectRef::named(&cluster.namespace, &cluster.name);
                let now =
                    self.admitter.inventory.clusters().read_live(wanted, Search::patient(wanted.namespace)).await?;
                if now.is_none_or(|now| now.generation == cluster.generation) {
                    self.writer.release(Some(cluster), group, why).await?;
                }
            }
            (None, None) => self.make(cluster, stored.clone(), request, state).await?,
            (None, Some(_)) => {}
        }
        state.standstill.stop();
        Ok(None)
    }

    /// `existing` is a group that the scheduler made. It is taken over, unless it has started.
    async fn make(
        &self,
        cluster: &Parent,
        mut existing: Option<Arc<PodGroup>>,
        request: GangRequest<'_>,
        state: &mut GroupState,
    ) -> Result<(), GroupError> {
        let search = Search::patient(&cluster.namespace);
        let wanted = &self.admitter.plan_group(request, search).await?;
        if let Some(policy) = &wanted.forbidden_by {
            return Err(GroupError::Forbidden(policy.clone()));
        }
        let queue = wanted.fields.queue_name();
        let usable = self.admitter.inventory.check_queue(self.format.scheduler, queue, search).await;
        if existing.is_none() {
            usable.clone()?;
            existing = self.writer.create(cluster, wanted).await?;
        }
        if let Some(group) = existing.filter(|group| matches!(group.manager, Manager::Scheduler(_)))
            && !group.status.has_started
            && !self.writer.has_scheduled_pod(&group.namespace, &group.name).await?
        {
            match usable {
                Ok(()) if group.fields.queue_name() == queue => self.writer.adopt(cluster, &group, wanted).await?,
                Err(error @ GroupError::Api(_)) => return Err(error),
                // Its pods must not start in the wrong queue meanwhile.
                usable => {
                    self.writer.release(Some(cluster), &group, "it is not in the gang's queue").await?;
                    usable?;
                    self.writer.create(cluster, wanted).await?;
                }
            }
        }
        state.asked.queue = Some(queue.to_owned());
        state.asked.write = self.what_was_kept(&cluster.namespace, &wanted.name, &wanted.fields).await;
        Ok(())
    }

    async fn update(
        &self,
        cluster: &Parent,
        group: &PodGroup,
        kuberays: Option<&PodGroup>,
        request: GangRequest<'_>,
        state: &mut GroupState,
    ) -> NextLook {
        let (mut overdue, mut next_look) = (None, None);
        let standstill = Standstill::of(self.format, group, request.peers);
        match standstill.map(|it| state.standstill.since(it) + it.patience(self.idle_limit)) {
            Some(deadline) if deadline <= Instant::now() => overdue = standstill,
            Some(deadline) => next_look = Some(deadline),
            None => state.standstill.stop(),
        }
        let search = Search::patient(&group.namespace);
        if standstill == Some(Standstill::Empty) && overdue.is_none() {
            return Ok(next_look);
        }
        let request = GangRequest { may_evict: overdue == Some(Standstill::Stranded), ..request };
        let planned = self.admitter.plan_group(request, search).await;
        if overdue == Some(Standstill::Empty) {
            let new = self.admitter.plan_group(GangRequest { stage: Stage::NEW, ..request }, search).await;
            if !remembers_floor(&planned, &new)? {
                return self.release_empty(cluster, group).await;
            }
        }

        let mut wanted = planned?;
        // KubeRay's empty group reserves the cluster's room already, and twice that may be more than the queue has.
        let is_reserved = kuberays
            .is_some_and(|other| other.status.is_enqueued && other.fields.queue_name() == group.fields.queue_name());
        if is_reserved || matches!(overdue, Some(Standstill::Empty | Standstill::Dequeued(_))) {
            wanted.fields.size.resources.clear();
        }
        for warning in &wanted.warnings {
            self.writer.events.warning(&group.namespace, request.chain, "GangSettingIgnored", warning.clone());
        }

        let progress = Progress::of(request.peers);
        let queue = self.admitter.inventory.check_queue(self.format.scheduler, group.fields.queue_name(), search).await;
        let stops_scheduler =
            progress.scheduled == 0 && matches!(queue, Err(GroupError::Queue(QueueFault::NotLeaf(_))));
        // The scheduler may say nothing of a queue that was closed on a waiting gang.
        if let Err(GroupError::Queue(
            fault @ (QueueFault::NotOpen(..) | QueueFault::Missing(_) | QueueFault::Orphan(..)),
        )) = queue
            && progress.waiting > 0
        {
            self.writer.events.warning(
                &group.namespace,
                request.chain,
                "QueueUnusable",
                format!("Its pods wait: {fault}"),
            );
        }
        match upkeep(&group.fields, &wanted.fields, progress, &state.asked) {
            step if stops_scheduler || step == Upkeep::Requeue => {
                if !self.writer.has_scheduled_pod(&group.namespace, &group.name).await? {
                    let why = if stops_scheduler { "its queue has children" } else { "its queue has changed" };
                    // The next reconcile makes it anew, once the new queue can take it.
                    self.writer.release(Some(cluster), group, why).await?;
                }
            }
            Upkeep::Update(fields) => {
                let status = must_wait_again(&group.fields, &fields, progress).then(self.format.initial_status);
                self.writer.update(cluster, group, &fields, status).await?;
                state.asked.write = self.what_was_kept(&group.namespace, &group.name, &fields).await;
            }
            Upkeep::Keep | Upkeep::Requeue => {}
        }
        Ok(next_look)
    }

    /// Fingerprints of the fields that were just written, and of those that the API server kept, if they differ.
    async fn what_was_kept(&self, namespace: &str, name: &str, written: &GroupFields) -> Option<[u64; 2]> {
        let group = self.stored_group(namespace, name).await.ok()??;
        (group.fields != *written).then(|| [written, &group.fields].map(fingerprint))
    }

    async fn release_empty(&self, cluster: &Parent, group: &PodGroup) -> NextLook {
        // Our watch may not show a member yet.
        if self.writer.has_member(group).await? {
            return Ok(Some(Instant::now() + self.idle_limit.max(RETRY_AFTER)));
        }
        self.writer.release(Some(cluster), group, "it has no member").await?;
        Ok(None)
    }
}

/// Whether a new group would ask for more pods than the kept one, and so might never start.
fn remembers_floor(
    kept: &Result<GroupSpec, GroupError>,
    new: &Result<GroupSpec, GroupError>,
) -> Result<bool, GroupError> {
    match (kept, new) {
        (Ok(kept), Ok(new)) => Ok(kept.fields.size.members < new.fields.size.members),
        (Err(error @ GroupError::Api(_)), _) | (_, Err(error @ GroupError::Api(_))) => Err(error.clone()),
        // A cluster that can't be sized has no floor.
        _ => Ok(false),
    }
}
