//! The PodGroup that a RayCluster should have.

use serde_json::{Value, json};

use super::group_size::{Outsider, PodCounts, SizeError};
use crate::{
    decide::{context::Settings, keys::held_back, policy::selection::Selection},
    model::{
        cluster_spec::ClusterSpec,
        metadata::{Field, Object},
        names,
        pairs::Pairs,
        pod_group::{self, GangSize},
        syntax,
    },
};

const KUBERAY_OPERATOR: &str = "ray.io/kuberay-operator";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoGroup {
    #[error("the cluster is suspended")]
    Suspended,
    #[error("the cluster is being deleted")]
    Deleting,
    #[error("the cluster runs elsewhere (spec.managedBy)")]
    ManagedElsewhere,
    #[error("the cluster's spec.{0} has the wrong type")]
    Unreadable(String),
    #[error("the cluster cannot be sized: {0}")]
    Size(#[from] SizeError),
    #[error("the cluster's {0} must be {1}")]
    Setting(&'static str, &'static str),
}

impl NoGroup {
    /// Whether the cluster has no use for a group, as opposed to a fault in its spec.
    pub fn is_at_rest(&self) -> bool {
        matches!(self, Self::Suspended | Self::Deleting | Self::ManagedElsewhere)
    }
}

pub fn pod_counts(cluster: &Object<'_>, settings: &Settings) -> Result<PodCounts, NoGroup> {
    let spec: Option<ClusterSpec> = serde_path_to_error::deserialize(&cluster.spec)
        .map_err(|error| NoGroup::Unreadable(error.path().to_string()))?;
    let spec = spec.unwrap_or_default();
    if cluster.metadata.is_deleting() {
        Err(NoGroup::Deleting)
    } else if spec.suspend == Some(true) {
        Err(NoGroup::Suspended)
    } else if spec.managed_by.as_deref().is_some_and(|manager| manager != KUBERAY_OPERATOR) {
        Err(NoGroup::ManagedElsewhere)
    } else {
        Ok(PodCounts::of(&spec, &settings.volcano_schedulers)?)
    }
}

#[derive(Debug)]
pub struct GroupSpec {
    pub size: GangSize,
    /// `None` leaves the choice to Volcano.
    pub queue: Option<String>,
    pub manifest: Value,
}

impl GroupSpec {
    pub fn new(
        cluster: &Object<'_>,
        settings: &Settings,
        policies: &Selection,
        outsiders: &[Outsider<'_>],
    ) -> Result<Self, NoGroup> {
        let metadata = &cluster.metadata;
        let size = pod_counts(cluster, settings)?.size(outsiders)?;
        let queue = policies
            .queue()
            .or(metadata.labels.filled(names::QUEUE_LABEL))
            .or(metadata.annotations.filled(names::QUEUE_ANNOTATION));
        if queue.is_some_and(|queue| !syntax::is_object_name(queue)) {
            return Err(NoGroup::Setting("queue", "the name of a Queue"));
        }
        let is_copyable = |key: &str| held_back::rule(Field::Annotation, key).is_none() && policies.lets_through(key);
        let annotations = metadata.annotations.iter().filter(|(key, _)| is_copyable(key));
        let cluster_label = Some(&*metadata.name).filter(|name| syntax::is_label_value(name));
        let fields = json!({
            "apiVersion": "scheduling.volcano.sh/v1beta1",
            "kind": "PodGroup",
            "metadata": {
                "name": pod_group::name_for(&metadata.uid),
                "labels": {names::RAY_CLUSTER: cluster_label, names::MANAGED_BY: pod_group::MANAGER},
                "annotations": annotations.collect::<Value>(),
                // blockOwnerDeletion would need the right to update clusters' finalizers.
                "ownerReferences": [{
                    "apiVersion": *cluster.api_version, "kind": "RayCluster", "name": *metadata.name, "uid": *metadata.uid, "controller": true,
                }],
            },
            "spec": {
                "minMember": size.members,
                "minResources": size.spelled_resources(),
                "queue": queue,
                "priorityClassName": metadata.labels.filled(names::PRIORITY_CLASS),
                "networkTopology": topology(&metadata.labels)?,
            },
            "status": {"phase": "Pending"},
        });
        // A merge drops the nulls.
        let mut manifest = Value::Null;
        json_patch::merge(&mut manifest, &fields);
        Ok(Self { size, queue: queue.map(str::to_owned), manifest })
    }
}

fn topology(labels: &Pairs<'_>) -> Result<Value, NoGroup> {
    let Some(mode) = labels.get(names::TOPOLOGY_MODE) else { return Ok(Value::Null) };
    if !matches!(mode, "hard" | "soft") {
        return Err(NoGroup::Setting(names::TOPOLOGY_MODE, "hard or soft"));
    }
    let tier = labels.get(names::TOPOLOGY_TIER).map(str::parse::<u32>).transpose();
    Ok(
        json!({"mode": mode, "highestTierAllowed": tier.map_err(|_| NoGroup::Setting(names::TOPOLOGY_TIER, "a whole number"))?}),
    )
}

/// The merge patch that takes a group from one size to another.
pub fn resize(from: &GangSize, to: &GangSize) -> Value {
    let spelled = to.spelled_resources();
    let resources = from.resources.keys().chain(spelled.keys()).map(|name| (name.clone(), json!(spelled.get(name))));
    json!({"spec": {"minMember": to.members, "minResources": resources.collect::<Value>()}})
}
