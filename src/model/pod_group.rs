//! A gang's PodGroup, in no scheduler's words.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use super::{Metadata, Parent, ParentKind, Quantity, RayOwner, Resources, StringMap, StringMapExt, names};

/// Our value for `app.kubernetes.io/managed-by`.
pub const MANAGER: &str = "raystamp";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct GangSize {
    pub members: u32,
    pub resources: Resources,
    /// The minimum for each task: the head, or a worker group.
    pub tasks: BTreeMap<String, u32>,
    pub sub_groups: Vec<SubGroup>,
    /// Where a task's pods must be, in the scheduler's words. These come and go with the tasks.
    pub placements: BTreeMap<String, Value>,
}

/// Pods with these `labels` are split by the values of the `split_by` labels, and each part is scheduled as a whole.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct SubGroup {
    pub name: String,
    pub labels: StringMap,
    pub split_by: Vec<String>,
    /// The pods in one part.
    pub size: u32,
    /// The parts that the gang can't start without.
    pub required: u32,
}

/// All that raystamp reconciles of a PodGroup.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct GroupFields {
    pub size: GangSize,
    /// `None` leaves the group in the `default_queue`.
    pub queue: Option<String>,
    pub default_queue: &'static str,
    /// How long the scheduler lets the gang be short before it evicts the rest. `None` leaves that to the scheduler.
    pub grace_period: Option<String>,
    /// `None` for a group that is not ours, or that a release before 0.4.0 made.
    pub start: Option<StartRecord>,
    /// The rest, such as the priority class, as part of the scheduler's own object. It has no null.
    pub settings: Value,
}

/// Whether a gang has started. From then on, the size of its group is its floor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StartRecord {
    /// With the smallest size that it has asked for.
    Pending(u32),
    Done,
}

impl StartRecord {
    /// A gang whose record is damaged counts as started, and so never asks for more than it does now.
    pub fn read(text: &str) -> Self {
        let smallest = text.strip_prefix("pending:").and_then(|size| size.parse().ok());
        smallest.filter(|size| *size > 0).map_or(Self::Done, Self::Pending)
    }

    pub fn text(self) -> String {
        match self {
            Self::Pending(smallest) => format!("pending:{smallest}"),
            Self::Done => "done".to_owned(),
        }
    }
}

impl GroupFields {
    pub fn queue_name(&self) -> &str {
        self.queue.as_deref().unwrap_or(self.default_queue)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GroupStatus {
    /// In the scheduler's words.
    pub phase: String,
    /// Whether the scheduler has let the group into its queue.
    pub is_enqueued: bool,
    /// Whether the scheduler says that some of its pods have a node. It may say so late.
    pub has_started: bool,
    /// Whether the scheduler says that it holds nodes and is below its minimum.
    pub is_short: bool,
    /// Why its queue holds it back now, where the scheduler says so in typed fields.
    pub refusal: Option<Box<QueueRefusal>>,
    /// Why it can't be scheduled now, where the scheduler keeps that current.
    pub complaint: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueueRefusal {
    /// The group's own queue, or one above it.
    pub queue: String,
    /// Whether the limit is one that only groups which can't be preempted are held to.
    pub is_non_preemptible: bool,
    pub lack: Option<Lack>,
}

/// What is needed of one resource, beside what is used of a limit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lack {
    pub resource: String,
    pub needs: Quantity,
    pub used: Quantity,
    pub limit: Quantity,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodGroup {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub manager: Manager,
    /// `None` is an owner that is no Ray object.
    pub owners: Vec<Option<RayOwner>>,
    pub is_deleting: bool,
    pub status: GroupStatus,
    pub fields: GroupFields,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Manager {
    /// For this cluster.
    Us(RayOwner),
    /// Ours, but named for a cluster that is gone. Pods from a backup name it, and they are of the cluster with this name.
    Restored(String),
    /// The scheduler made it for a pod of this cluster that named no group, and will never resize it.
    Scheduler(RayOwner),
    /// KubeRay, or whoever else made it.
    Other,
}

/// The name of our group for a cluster. Volcano picks the same for the pods that a cluster owns.
pub fn name_for(cluster_uid: &str) -> String {
    format!("podgroup-{cluster_uid}")
}

/// The uid in a name that `name_for` gave.
pub fn uid_in(name: &str) -> Option<&str> {
    let is_uid = |uid: &&str| uid.len() == 36 && uid.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    name.strip_prefix("podgroup-").filter(is_uid)
}

impl PodGroup {
    pub fn new(metadata: &Metadata, fields: GroupFields, status: GroupStatus) -> Self {
        let owner = RayOwner::find(metadata, |kind| kind == ParentKind::CLUSTER);
        let cluster = owner.clone().filter(|cluster| metadata.name == name_for(&cluster.uid));
        let manager = match (cluster, metadata.labels.value(names::MANAGED_BY)) {
            (Some(cluster), Some(MANAGER)) => Manager::Us(cluster),
            (Some(cluster), None) => Manager::Scheduler(cluster),
            (None, Some(MANAGER)) if uid_in(&metadata.name).is_some() => {
                let labelled = metadata.labels.get(names::RAY_CLUSTER).cloned();
                Manager::Restored(owner.map(|owner| owner.name).or(labelled).unwrap_or_default())
            }
            _ => Manager::Other,
        };
        Self {
            namespace: metadata.namespace.clone(),
            name: metadata.name.clone(),
            uid: metadata.uid.clone(),
            manager,
            owners: metadata.owner_references.iter().map(RayOwner::of).collect(),
            is_deleting: metadata.is_deleting(),
            status,
            fields,
        }
    }

    pub fn is_ours(&self) -> bool {
        matches!(self.manager, Manager::Us(_) | Manager::Restored(_))
    }

    /// Whether objects of this chain are its only owners.
    pub fn is_owned_by(&self, chain: &[Arc<Parent>]) -> bool {
        let is_of_chain = |owner: &RayOwner| chain.iter().any(|parent| parent.uid == owner.uid);
        !self.owners.is_empty() && self.owners.iter().all(|owner| owner.as_ref().is_some_and(is_of_chain))
    }

    /// The name of its cluster, unless someone else manages it.
    pub fn cluster_name(&self) -> Option<&str> {
        match &self.manager {
            Manager::Us(cluster) | Manager::Scheduler(cluster) => Some(&cluster.name),
            Manager::Restored(cluster) => Some(cluster),
            Manager::Other => None,
        }
    }
}
