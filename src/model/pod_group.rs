//! Volcano's PodGroup.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    metadata::Object,
    names,
    parent::{ParentKind, RayOwner},
    quantity::Quantity,
};

/// Our value for `app.kubernetes.io/managed-by`.
pub const MANAGER: &str = "raystamp";

pub type Resources = BTreeMap<String, Quantity>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GangSize {
    pub members: u32,
    pub resources: Resources,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodGroup {
    pub namespace: Box<str>,
    pub name: Box<str>,
    pub uid: Box<str>,
    pub manager: Manager,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Manager {
    Us {
        cluster: RayOwner,
        size: GangSize,
    },
    /// Volcano made it for a cluster's pod that named no group, and will never resize it.
    Nobody,
    /// KubeRay, or whoever else made it.
    Other,
}

/// The name that Volcano itself picks for the pods that a cluster owns.
pub fn name_for(cluster_uid: &str) -> String {
    format!("podgroup-{cluster_uid}")
}

impl PodGroup {
    pub fn new(object: Object<'_>) -> Self {
        let Object { metadata, spec, .. } = object;
        let cluster = RayOwner::find(&metadata, |kind| kind == ParentKind::Cluster);
        let cluster = cluster.filter(|cluster| *metadata.name == name_for(&cluster.uid));
        let manager = match (cluster, metadata.labels.get(names::MANAGED_BY)) {
            (Some(cluster), Some(MANAGER)) => Manager::Us { cluster, size: GangSize::of(&spec) },
            (Some(_), None) => Manager::Nobody,
            _ => Manager::Other,
        };
        Self {
            namespace: (*metadata.namespace).into(),
            name: (*metadata.name).into(),
            uid: (*metadata.uid).into(),
            manager,
        }
    }
}

impl GangSize {
    /// Compared by value, since Volcano rewrites quantities in its own spelling.
    pub fn of(spec: &Value) -> Self {
        let members = spec.get("minMember").and_then(Value::as_u64).and_then(|count| count.try_into().ok());
        let resources = spec.get("minResources").and_then(Value::as_object).into_iter().flatten();
        Self {
            members: members.unwrap_or(0),
            resources: resources
                .map(|(name, amount)| (name.clone(), Quantity::from_json(amount).unwrap_or_default()))
                .collect(),
        }
    }

    pub fn spelled_resources(&self) -> BTreeMap<String, String> {
        let counts_bytes = |name: &str| ["memory", "storage", "hugepages"].iter().any(|word| name.contains(word));
        self.resources.iter().map(|(name, amount)| (name.clone(), amount.format(counts_bytes(name)))).collect()
    }
}
