//! Makes a cluster's group: for a pod that names it, or ahead of the pods when the cluster asks for one. Volcano 1.11 and
//! earlier refuse a pod whose group is missing.

use std::sync::Arc;

use serde_json::Value;

use super::reconcile::Reconciler;
use crate::decide::gang::{self, choice, placement};
use crate::decide::{GroupSpec, PodFacts, PolicySet};
use crate::model::{
    ClusterSpec, Manager, Parent, ParentKind, PodGroup, RayOwner, Role, Schedule, Scheduler, StringMapExt, pod_group,
};
use crate::sources::{GroupError, Inventory, ObjectRef, Search, kube::registration};

/// Whether a label or a policy may send its pods to this scheduler. This costs no read of the cluster's spec.
pub fn may_be_sent_to(
    scheduler: Scheduler,
    inventory: &Inventory,
    chain: &[Arc<Parent>],
    policies: &PolicySet,
) -> bool {
    let Some(cluster) = chain.first() else { return false };
    let namespace = inventory.namespaces.cached(ObjectRef::named("", &cluster.namespace));
    let subject = PodFacts { role: Role::Head, group: None, parent: Some(cluster), namespace: namespace.as_deref() };
    choice::asked_for(chain, &inventory.settings).is_some_and(|(asked, _)| asked == scheduler)
        || policies.for_cluster(subject).any(|policy| policy.schedule(scheduler) == Some(Schedule::Always))
}

impl Reconciler<'_> {
    pub fn names_scheduler(&self, spec: &ClusterSpec) -> bool {
        let names = (gang::backend(self.format.scheduler).scheduler_names)(&self.admitter.inventory.settings);
        spec.templates.iter().flatten().any(|template| names.contains(&&*template.scheduler))
    }

    /// Whether new pods will join a group of KubeRay's, or the one that the cluster names.
    pub fn has_other_group(&self, chain: &[Arc<Parent>]) -> bool {
        let Some(cluster) = chain.first() else { return false };
        let is_of_chain = |owner: &Option<RayOwner>| matches!(owner, Some(owner) if chain.iter().any(|parent| parent.uid == owner.uid));
        let is_kuberays = |name: String| {
            let group = self.groups.cached(ObjectRef::named(&cluster.namespace, &name));
            group.is_some_and(|group| !group.is_deleting && group.owners.iter().all(is_of_chain))
        };
        cluster.annotations.filled(self.format.group_key).is_some()
            || placement::kuberay_groups(Some(cluster), Some(&cluster.name)).any(is_kuberays)
    }

    /// Whether KubeRay says that a pod was refused for want of our group, as Volcano 1.11 and earlier do.
    pub async fn misses_group(&self, cluster: &Parent) -> Result<bool, GroupError> {
        let stored: Option<Value> =
            self.api.read(ParentKind::CLUSTER.resource, &cluster.namespace, &cluster.name).await?;
        let status = stored.as_ref().and_then(|stored| stored.get("status"));
        Ok(status.is_some_and(|status| status.to_string().contains(&pod_group::name_for(&cluster.uid))))
    }

    /// Whether the API server sends us this namespace's pods. No others will ever name the group.
    pub async fn is_in_scope(&self, search: Search<'_>) -> Result<bool, GroupError> {
        let scope = registration::own_scope(self.api, self.configuration).await?;
        Ok(self.admitter.inventory.is_in_scope(scope.as_ref(), search).await != Some(false))
    }

    /// Makes the group, or takes over the one that the scheduler made unless that has started.
    pub async fn establish(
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
                self.writer.release(Some(cluster), &group, "it is not in a queue where the gang belongs").await?;
                usable?;
                self.writer.create(cluster, spec).await.map(drop)
            }
        }
    }
}
