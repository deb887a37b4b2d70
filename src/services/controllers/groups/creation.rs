//! Makes a cluster's group: for a pod that names it, or ahead of the pods when the cluster asks for one. Volcano 1.11 and
//! earlier refuse a pod whose group is missing.

use std::sync::Arc;

use serde_json::Value;

use super::reconcile::Reconciler;
use crate::{
    decide::{
        gang::{group_spec::GroupSpec, volcano},
        policy::selection::{PolicySet, Selectable},
    },
    model::{
        chain,
        cluster_spec::ClusterSpec,
        metadata::Field,
        names,
        parent::Parent,
        pod_group::{self, GroupOwner, Manager, PodGroup},
        policy::{Schedule, Scheduler},
        role::Role,
        string_map::StringMapExt,
    },
    sources::{
        inventory::{Inventory, search::Search},
        kube::{cache::ObjectRef, registration, resources::RAY_CLUSTERS},
        pod_groups::error::GroupError,
    },
};

/// Whether a label or a policy may send its pods to Volcano. This costs no read of the cluster's spec.
pub fn may_be_sent_to_volcano(inventory: &Inventory, chain: &[Arc<Parent>], policies: &PolicySet) -> bool {
    let Some(cluster) = chain.first() else { return false };
    let namespace = inventory.namespaces.cached(ObjectRef::named("", &cluster.namespace));
    let subject = Selectable { role: Role::Head, group: None, parent: Some(cluster), namespace: namespace.as_deref() };
    chain::find(chain, Field::Label, names::SCHEDULER_NAME).is_some_and(|(name, _)| name != names::KAI_SCHEDULER)
        || policies.for_cluster(subject).any(|policy| policy.schedule(Scheduler::Volcano) == Some(Schedule::Always))
}

impl Reconciler<'_> {
    pub fn names_volcano(&self, spec: &ClusterSpec) -> bool {
        let schedulers = &self.admitter.inventory.settings.volcano_schedulers;
        spec.templates.iter().flatten().any(|template| schedulers.iter().any(|name| **name == *template.scheduler))
    }

    /// Whether new pods will join a group of KubeRay's, or the one that the cluster names.
    pub fn has_other_group(&self, chain: &[Arc<Parent>]) -> bool {
        let Some(cluster) = chain.first() else { return false };
        let is_of_chain = |owner: &GroupOwner| matches!(owner, GroupOwner::Ray(owner) if chain.iter().any(|parent| parent.uid == owner.uid));
        let is_kuberays = |name: String| {
            let group = self.admitter.inventory.groups.cached(ObjectRef::named(&cluster.namespace, &name));
            group.is_some_and(|group| !group.is_deleting && group.owners.iter().all(is_of_chain))
        };
        cluster.annotations.filled(names::GROUP_NAME).is_some()
            || volcano::kuberay_groups(Some(cluster), Some(&cluster.name)).any(is_kuberays)
    }

    /// Whether KubeRay says that a pod was refused for want of our group, as Volcano 1.11 and earlier do.
    pub async fn misses_group(&self, cluster: &Parent) -> Result<bool, GroupError> {
        let stored: Option<Value> = self.api.read(&RAY_CLUSTERS, &cluster.namespace, &cluster.name).await?;
        let status = stored.as_ref().and_then(|stored| stored.get("status"));
        Ok(status.is_some_and(|status| status.to_string().contains(&pod_group::name_for(&cluster.uid))))
    }

    /// Whether the API server sends us this namespace's pods. No others will ever name the group.
    pub async fn is_in_scope(&self, search: Search<'_>) -> Result<bool, GroupError> {
        let scope = registration::own_scope(self.api, self.configuration).await?;
        Ok(self.admitter.inventory.is_in_scope(scope.as_ref(), search).await != Some(false))
    }

    /// Makes the group, or takes over the one that Volcano made unless that has started.
    pub async fn establish(
        &self,
        cluster: &Parent,
        spec: &GroupSpec,
        mut existing: Option<Arc<PodGroup>>,
        search: Search<'_>,
    ) -> Result<(), GroupError> {
        let usable = self.admitter.inventory.check_queue(Scheduler::Volcano, spec.fields.queue_name(), search).await;
        if existing.is_none() {
            usable.clone()?;
            existing = self.writer.create(cluster, spec).await?;
        }
        let Some(group) = existing.filter(|group| matches!(group.manager, Manager::Nobody(_))) else { return Ok(()) };
        if group.has_started || self.writer.has_placed_pod(&group).await? {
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
