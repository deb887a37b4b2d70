//! The state of one workload, as far as it could be read. Every rule reads this and nothing else.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Taint, Toleration};
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;

use crate::model::{ParentKind, PodGroup, Quantity, QueueFault, RayObject, Resources, StringMap};

#[derive(Default)]
pub struct Snapshot {
    /// The Ray objects, nearest first.
    pub objects: Vec<RayState>,
    /// Kueue's, for those objects. `None` if they could not be read.
    pub workloads: Option<Vec<KueueWorkload>>,
    pub has_pods: bool,
    /// The pod to explain, if one waits.
    pub pod: Option<Arc<WaitingPod>>,
    pub group_name: Option<String>,
    /// `None` if it could not be read, and `Some(None)` if it doesn't exist.
    pub group: Option<Option<PodGroup>>,
    /// The live pods of the gang.
    pub members: Vec<Member>,
    pub queue_name: Option<String>,
    /// That queue and those above it, as far as they could be read.
    pub queues: Vec<QueueUsage>,
    pub queue_fault: Option<QueueFault>,
    /// Whether the queue is raystamp's to choose, and it could not be told whether that one is sound.
    pub is_queue_unchecked: bool,
    /// On the objects, the group and the pod.
    pub events: Vec<Event>,
    pub nodes: Option<Vec<Node>>,
}

pub struct RayState {
    pub kind: ParentKind,
    pub object: RayObject,
    pub status: Status,
}

pub struct Member {
    pub worker_group: Option<String>,
    pub task: Option<String>,
    /// `None` if it has a node.
    pub waiting: Option<Arc<WaitingPod>>,
}

pub struct WaitingPod {
    pub name: String,
    pub uid: String,
    pub worker_group: Option<String>,
    pub request: Resources,
    pub gates: Vec<String>,
    pub node_selector: StringMap,
    pub tolerations: Vec<Toleration>,
    pub needs_node_affinity: bool,
    pub status: Status,
}

pub struct QueueUsage {
    pub name: String,
    pub parent: Option<String>,
    pub state: Option<String>,
    /// Has no entry for a resource that it doesn't limit.
    pub capability: Resources,
    pub allocated: Resources,
    /// Whether it holds room for groups that have not started.
    pub has_waiting_groups: bool,
}

pub struct Node {
    pub labels: StringMap,
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
}

pub struct KueueWorkload {
    pub name: String,
    pub is_active: bool,
    pub status: Status,
}

/// The status of a Ray object, a pod or a Workload. They share no field but the conditions.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    conditions: Vec<Condition>,
    pub job_deployment_status: String,
    pub admission_checks: Vec<AdmissionCheck>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Condition {
    r#type: String,
    status: String,
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct AdmissionCheck {
    pub name: String,
    pub state: String,
    pub message: String,
}

pub struct Event {
    pub is_warning: bool,
    pub reason: String,
    pub message: String,
    /// The kind and the uid of the object that it is about.
    pub kind: String,
    pub uid: String,
    pub last_seen: Option<Timestamp>,
    /// On an event of raystamp's own.
    pub queue_fault: Option<QueueFault>,
}

impl Status {
    pub fn condition(&self, kind: &str, status: &str) -> Option<&Condition> {
        self.conditions.iter().rfind(|condition| condition.r#type == kind).filter(|latest| latest.status == status)
    }

    /// The condition's message, if it has one.
    pub fn message(&self, kind: &str, status: &str) -> Option<&str> {
        Some(self.condition(kind, status)?.message.as_str()).filter(|message| !message.is_empty())
    }
}

impl Snapshot {
    pub fn stored_group(&self) -> Option<&PodGroup> {
        self.group.as_ref()?.as_ref()
    }

    pub fn latest_event(&self, is_wanted: impl Fn(&Event) -> bool) -> Option<&Event> {
        self.events.iter().filter(|event| is_wanted(event)).max_by_key(|event| event.last_seen)
    }

    /// What its scheduler last said of a pod.
    pub fn complaint_of<'a>(&'a self, pod: &'a WaitingPod) -> Option<&'a str> {
        let from_event =
            || Some(&*self.latest_event(|event| event.reason == "FailedScheduling" && event.uid == pod.uid)?.message);
        pod.status.message("PodScheduled", "False").or_else(from_event)
    }
}

pub fn amount_in(resources: &Resources, name: &str) -> Quantity {
    resources.get(name).copied().unwrap_or_default()
}
