//! The PodGroup that a RayCluster should have.

use serde_json::{Value, json};

use super::{
    demand::{Demand, Outsider, SizeError},
    policy::Selection,
    protected,
};
use crate::model::{
    cluster_spec::ClusterSpec,
    keys,
    metadata::{Field, Object},
    pairs::Pairs,
    pod_group::{self, GangSize},
    syntax,
};

const KUBERAY_OPERATOR: &str = "ray.io/kuberay-operator";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unfit {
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

impl Unfit {
    /// Whether the cluster has no use for a group, as opposed to a fault in its spec.
    pub fn is_at_rest(&self) -> bool {
        matches!(self, Self::Suspended | Self::Deleting | Self::ManagedElsewhere)
    }
}

pub fn demand(cluster: &Object<'_>) -> Result<Demand, Unfit> {
    let spec: Option<ClusterSpec> =
        serde_path_to_error::deserialize(&cluster.spec).map_err(|error| Unfit::Unreadable(error.path().to_string()))?;
    let spec = spec.unwrap_or_default();
    if cluster.metadata.is_deleting() {
        Err(Unfit::Deleting)
    } else if spec.suspend == Some(true) {
        Err(Unfit::Suspended)
    } else if spec.managed_by.as_deref().is_some_and(|manager| manager != KUBERAY_OPERATOR) {
        Err(Unfit::ManagedElsewhere)
    } else {
        Ok(Demand::of(&spec)?)
    }
}

#[derive(Debug)]
pub struct Blueprint {
    pub size: GangSize,
    /// `None` leaves the choice to Volcano.
    pub queue: Option<String>,
    pub manifest: Value,
}

impl Blueprint {
    pub fn new(cluster: &Object<'_>, policies: &Selection, outsiders: &[Outsider<'_>]) -> Result<Self, Unfit> {
        let (metadata, size) = (&cluster.metadata, demand(cluster)?.size(outsiders)?);
        let queue = policies
            .queue()
            .or(metadata.labels.filled(keys::QUEUE_LABEL))
            .or(metadata.annotations.filled(keys::QUEUE_ANNOTATION));
        if queue.is_some_and(|queue| !syntax::is_object_name(queue)) {
            return Err(Unfit::Setting("queue", "the name of a Queue"));
        }
        let is_copyable = |key: &str| protected::rule(Field::Annotation, key).is_none() && policies.lets_through(key);
        let annotations = metadata.annotations.iter().filter(|(key, _)| is_copyable(key));
        let cluster_label = Some(&*metadata.name).filter(|name| syntax::is_label_value(name));
        let fields = json!({
            "apiVersion": "scheduling.volcano.sh/v1beta1",
            "kind": "PodGroup",
            "metadata": {
                "name": pod_group::name_for(&metadata.uid),
                "labels": {keys::RAY_CLUSTER: cluster_label, keys::MANAGED_BY: pod_group::MANAGER},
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
                "priorityClassName": metadata.labels.filled(keys::PRIORITY_CLASS),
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

fn topology(labels: &Pairs<'_>) -> Result<Value, Unfit> {
    let Some(mode) = labels.get(keys::TOPOLOGY_MODE) else { return Ok(Value::Null) };
    if !matches!(mode, "hard" | "soft") {
        return Err(Unfit::Setting(keys::TOPOLOGY_MODE, "hard or soft"));
    }
    let tier = labels.get(keys::TOPOLOGY_TIER).map(str::parse::<u32>).transpose();
    Ok(
        json!({"mode": mode, "highestTierAllowed": tier.map_err(|_| Unfit::Setting(keys::TOPOLOGY_TIER, "a whole number"))?}),
    )
}

/// The merge patch that takes a group from one size to another.
pub fn resize(from: &GangSize, to: &GangSize) -> Value {
    let spelled = to.spelled_resources();
    let resources = from.resources.keys().chain(spelled.keys()).map(|name| (name.clone(), json!(spelled.get(name))));
    json!({"spec": {"minMember": to.members, "minResources": resources.collect::<Value>()}})
}
