//! Volcano's PodGroup.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    metadata::{Field, Object, part},
    names,
    parent::{ParentKind, RayOwner},
    requests::{self, Resources},
    string_map::StringMapExt,
};

/// Our value for `app.kubernetes.io/managed-by`.
pub const MANAGER: &str = "raystamp";
pub const DEFAULT_QUEUE: &str = "default";
/// The keys that Volcano moves from a pod to its group. Only the first two count as labels too.
pub const VOLCANO_KEYS: [&str; 5] =
    [names::PREEMPTABLE, names::COOLDOWN, names::REVOCABLE_ZONE, names::MIN_AVAILABLE, names::MAX_UNAVAILABLE];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GangSize {
    pub members: u32,
    pub resources: Resources,
    /// The minimum for each `volcano.sh/task-spec`.
    pub tasks: BTreeMap<String, u32>,
    pub sub_groups: Vec<SubGroup>,
}

/// Selected pods that agree on `match_label_keys` are placed together.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SubGroup {
    pub name: String,
    pub label_selector: MatchLabels,
    pub match_label_keys: Vec<String>,
    pub sub_group_size: u32,
    pub min_sub_groups: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MatchLabels {
    pub match_labels: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Topology {
    pub mode: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub highest_tier_allowed: Option<u32>,
}

/// All that raystamp keeps true of a group.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GroupFields {
    pub size: GangSize,
    /// `None` leaves the choice to Volcano.
    pub queue: Option<String>,
    pub priority_class: Option<String>,
    pub topology: Option<Topology>,
    /// Those of `VOLCANO_KEYS`.
    pub keys: BTreeMap<(Field, &'static str), String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StoredSpec {
    min_member: u32,
    min_resources: Option<BTreeMap<String, Value>>,
    min_task_member: Option<BTreeMap<String, u32>>,
    sub_group_policy: Option<Vec<SubGroup>>,
    queue: Option<String>,
    priority_class_name: Option<String>,
    network_topology: Option<Topology>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredStatus {
    phase: String,
    running: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodGroup {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub manager: Manager,
    pub owners: Vec<GroupOwner>,
    pub is_deleting: bool,
    /// Whether Volcano says that some of its pods are placed. It may say so late.
    pub has_started: bool,
    pub fields: GroupFields,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GroupOwner {
    Ray(RayOwner),
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Manager {
    /// For this cluster.
    Us(RayOwner),
    /// Volcano made it for a pod of this cluster that named no group, and will never resize it.
    Nobody(RayOwner),
    /// KubeRay, or whoever else made it.
    Other,
}

/// The name that Volcano itself picks for the pods that a cluster owns.
pub fn name_for(cluster_uid: &str) -> String {
    format!("podgroup-{cluster_uid}")
}

impl PodGroup {
    pub fn new(object: Object) -> Self {
        let metadata = &object.metadata;
        let cluster = RayOwner::find(metadata, |kind| kind == ParentKind::Cluster);
        let cluster = cluster.filter(|cluster| *metadata.name == name_for(&cluster.uid));
        let manager = match (cluster, metadata.labels.value(names::MANAGED_BY)) {
            (Some(cluster), Some(MANAGER)) => Manager::Us(cluster),
            (Some(cluster), None) => Manager::Nobody(cluster),
            _ => Manager::Other,
        };
        let status: StoredStatus = part(&object.status).unwrap_or_default();
        let owner = |owner| RayOwner::of(owner).map_or(GroupOwner::Other, GroupOwner::Ray);
        Self {
            namespace: metadata.namespace.clone(),
            name: metadata.name.clone(),
            uid: metadata.uid.clone(),
            manager,
            owners: metadata.owner_references.iter().map(owner).collect(),
            is_deleting: metadata.is_deleting(),
            has_started: status.running > 0 || matches!(&*status.phase, "Running" | "Unknown"),
            fields: GroupFields::stored(&object),
        }
    }

    /// The cluster that it is named for, unless someone else manages it.
    pub fn cluster(&self) -> Option<&RayOwner> {
        match &self.manager {
            Manager::Us(cluster) | Manager::Nobody(cluster) => Some(cluster),
            Manager::Other => None,
        }
    }
}

impl GroupFields {
    /// Amounts are kept by value, since Volcano rewrites them in its own spelling.
    fn stored(group: &Object) -> Self {
        let spec: StoredSpec = part(&group.spec).unwrap_or_default();
        let keys = Field::BOTH.into_iter().flat_map(|field| VOLCANO_KEYS.map(|key| (field, key)));
        Self {
            size: GangSize {
                members: spec.min_member,
                resources: requests::lenient(&spec.min_resources.unwrap_or_default()),
                tasks: spec.min_task_member.unwrap_or_default(),
                sub_groups: spec.sub_group_policy.unwrap_or_default(),
            },
            queue: spec.queue.filter(|name| !name.is_empty()),
            priority_class: spec.priority_class_name.filter(|name| !name.is_empty()),
            topology: spec.network_topology,
            keys: keys
                .filter_map(|(field, key)| Some(((field, key), group.metadata.field(field).value(key)?.to_owned())))
                .collect(),
        }
    }

    pub fn queue_name(&self) -> &str {
        self.queue.as_deref().unwrap_or(DEFAULT_QUEUE)
    }

    /// These fields where they stand in a PodGroup, with null for each that is left out.
    pub fn to_json(&self) -> Value {
        let keys = |wanted: Field| -> Value {
            self.keys
                .iter()
                .filter(|((field, _), _)| *field == wanted)
                .map(|((_, key), value)| (*key, value.as_str()))
                .collect()
        };
        let GangSize { members, resources, tasks, sub_groups } = &self.size;
        json!({
            "metadata": {"labels": keys(Field::Label), "annotations": keys(Field::Annotation)},
            "spec": {
                "minMember": members,
                "minResources": requests::spelled(resources),
                "minTaskMember": Some(tasks).filter(|tasks| !tasks.is_empty()),
                "subGroupPolicy": Some(sub_groups).filter(|groups| !groups.is_empty()),
                "queue": self.queue,
                "priorityClassName": self.priority_class,
                "networkTopology": self.topology,
            },
        })
    }

    /// The merge patch that gives a group these fields. It never moves a group to another queue.
    pub fn patch_from(&self, stored: &Self) -> Value {
        let mut patch = Self { queue: stored.queue.clone(), ..self.clone() }.to_json();
        remove_the_rest(&mut patch, &stored.to_json());
        patch
    }
}

/// Adds a null for each key of `old`, at any depth, that `patch` lacks.
fn remove_the_rest(patch: &mut Value, old: &Value) {
    if let (Value::Object(patch), Value::Object(old)) = (patch, old) {
        old.iter().for_each(|(key, old)| remove_the_rest(patch.entry(key).or_insert(Value::Null), old));
    }
}
