//! Makes a cluster's group: for a pod that names it, or ahead of the pods when the cluster asks for one. Volcano 1.11 and
//! earlier refuse a pod whose group is missing.

use std::sync::Arc;

use serde_json::Value;
use tokio::time::Instant;

use super::reconcile::{RETRY_AFTER, Reconciler};
use super::update::GroupState;
use crate::admit::Admitter;
use crate::decide::gang::{choice, placement};
use crate::decide::{GangRequest, GroupSpec, Peer, PodFacts, PolicySet};
use crate::model::{
    ClusterSpec, Manager, Parent, ParentKind, PodGroup, RayOwner, Role, Schedule, Scheduler, StringMapExt, pod_group,
};
use crate::sources::{GroupError, Inventory, ObjectRef, Record, Search, kube::registration};

/// Whether a label or a policy may send its pods to this scheduler, or, for a cluster that `may_be_there` by itself,
/// choose their queue. This costs no read of the cluster's spec.
pub fn may_be_sent_to(
    scheduler: Scheduler,
    inventory: &Inventory,
    chain: &[Arc<Parent>],
    policies: &PolicySet,
    may_be_there: bool,
) -> bool {
    let Some(cluster) = chain.first() else { return false };
    let namespace = inventory.namespaces.cached(ObjectRef::named("", &cluster.namespace));
    if cluster.is_cut() || namespace.as_ref().is_some_and(|namespace| namespace.is_cut()) {
        return true;
    }
    let subject = PodFacts { role: Role::Head, group: None, parent: Some(cluster), namespace: namespace.as_deref() };
    choice::asked_for(chain, &inventory.settings).is_some_and(|(asked, _)| asked == scheduler)
        || policies.for_cluster(subject).any(|policy| {
            policy.schedule(scheduler) == Some(Schedule::Always) || (may_be_there && policy.queue(scheduler).is_some())
        })
}

impl Reconciler<'_> {
    fn is_our_scheduler(&self, name: &str) -> bool {
        choice::named(name, &self.admitter.inventory.settings).is_some_and(|(named, _)| named == self.format.scheduler)
    }

    pub fn is_on_scheduler(&self, peer: &Peer<'_>) -> bool {
        peer.pod.scheduler().is_some_and(|name| self.is_our_scheduler(name))
    }

    pub fn names_scheduler(&self, spec: &ClusterSpec) -> bool {
        spec.templates.iter().flatten().any(|template| self.is_our_scheduler(&template.scheduler))
    }

    /// Whether new pods will join a group of KubeRay's or of the scheduler's grouper, or the one that the cluster names.
    pub fn has_other_group(&self, chain: &[Arc<Parent>], peers: &[Peer<'_>]) -> bool {
        let Some(cluster) = chain.first() else { return false };
        let is_of_chain = |owner: &Option<RayOwner>| matches!(owner, Some(owner) if chain.iter().any(|parent| parent.uid == owner.uid));
        let is_kuberays = |name: String| {
            let wanted = ObjectRef::named(&cluster.namespace, &name);
            let is_usable = |group: Arc<PodGroup>| !group.is_deleting && group.owners.iter().all(is_of_chain);
            self.groups.is_left_out(wanted) || self.groups.cached(wanted).is_some_and(is_usable)
        };
        let is_groupers =
            |peer: &Peer<'_>| self.is_on_scheduler(peer) && placement::is_left_to_grouper(self.format, peer.pod, chain);
        cluster.annotations.filled(self.format.group_key).is_some()
            || peers.iter().any(is_groupers)
            || placement::kuberay_groups(self.format, Some(cluster), Some(&cluster.name)).into_iter().any(is_kuberays)
    }

    /// Whether KubeRay says that a pod was refused for want of our group, as Volcano 1.11 and earlier do.
    async fn misses_group(&self, cluster: &Parent) -> Result<bool, GroupError> {
        let stored: Option<Value> =
            self.api.read(ParentKind::CLUSTER.resource, &cluster.namespace, &cluster.name).await?;
        let status = stored.as_ref().and_then(|stored| stored.get("status"));
        Ok(status.is_some_and(|status| status.to_string().contains(&pod_group::name_for(&cluster.uid))))
    }

    /// Whether the API server sends us this namespace's pods. No others will ever name the group.
    async fn is_in_scope(&self, search: Search<'_>) -> Result<bool, GroupError> {
        let scope = registration::own_scope(self.api, self.configuration).await?;
        Ok(self.admitter.inventory.is_in_scope(scope.as_ref(), search).await != Some(false))
    }

    /// `existing` is a group that the scheduler made. Returns when to come back, if nothing changes before.
    pub async fn make_group(
        &self,
        cluster: &Parent,
        existing: Option<Arc<PodGroup>>,
        request: GangRequest<'_>,
        state: &mut GroupState,
    ) -> Result<Option<Instant>, GroupError> {
        let Admitter { inventory, groupers, .. } = self.admitter;
        let search = Search::patient(&cluster.namespace);
        let is_ahead = existing.is_none() && !request.peers.iter().any(|peer| peer.is_member);
        if request.spec.at_rest.is_some() || (is_ahead && self.has_other_group(request.chain, request.peers)) {
            return Ok(None);
        }
        if is_ahead && state.idle_generation == Some(cluster.generation) && !self.misses_group(cluster).await? {
            return Ok(Some(Instant::now() + self.idle_limit.clamp(RETRY_AFTER, RETRY_AFTER * 6)));
        }
        let wanted = self.admitter.plan_group(request, search).await?;
        if is_ahead {
            let is_awaited = wanted.awaits_pods && self.is_in_scope(search).await?;
            if !is_awaited || groupers.is_too_old(self.format, inventory, search).await? {
                return Ok(None);
            }
        }
        self.establish(cluster, &wanted, existing, search).await?;
        state.asked.queue = Some(wanted.fields.queue_name().to_owned());
        state.asked.write = self.outcome(&cluster.namespace, &wanted.name, &wanted.fields).await;
        Ok(None)
    }

    /// Makes the group, or takes over the one that the scheduler made unless that has started.
    async fn establish(
        &self,
        cluster: &Parent,
        spec: &GroupSpec,
        mut existing: Option<Arc<PodGroup>>,
        search: Search<'_>,
    ) -> Result<(), GroupError> {
        let usable = self.admitter.inventory.check_queue(self.format.scheduler, spec.fields.queue_name(), search).await;
        if existing.is_none() {
            usable.clone()?;
            existing = self.writer.create(cluster, spec).await?;
        }
        let Some(group) = existing.filter(|group| matches!(group.manager, Manager::Scheduler(_))) else {
            return Ok(());
        };
        if group.status.has_started || self.writer.has_scheduled_pod(&group).await? {
            return Ok(());
        }
        match usable {
            Ok(()) if group.fields.queue_name() == spec.fields.queue_name() => {
                Ok(self.writer.adopt(cluster, &group, spec).await?)
            }
            Err(error @ GroupError::Api(_)) => Err(error),
            // Its pods must not start in the wrong queue meanwhile.
            usable => {
                self.writer.release(Some(cluster), &group, "it is not in the gang's queue").await?;
                usable?;
                self.writer.create(cluster, spec).await.map(drop)
            }
        }
    }
}
