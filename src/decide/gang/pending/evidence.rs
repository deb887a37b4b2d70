//! What a diagnosis is made from, and what comes of it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::{
    pod::Pod,
    quantity::Quantity,
    queue::QueueFault,
    requests::{self, Resources},
};

const CREATION_FAILURES: [&str; 4] =
    ["FailedToCreateHeadPod", "FailedToCreateWorkerPod", "FailedToCreateRayCluster", "FailedCreate"];

pub const MEMBERS_FIX: &str =
    "remove what stops the operator from creating the pods, such as a ResourceQuota, or lower the gang's minimum";

#[derive(Default)]
pub struct Evidence<'a> {
    /// The Ray objects, nearest first.
    pub objects: &'a [Value],
    /// Kueue's, for those objects. `None` if they could not be read.
    pub workloads: Option<&'a [Value]>,
    pub has_pods: bool,
    /// The pod that waits, if one does.
    pub pod: Option<&'a Value>,
    pub is_on_volcano: bool,
    /// Null if it doesn't exist, and `None` if it could not be read.
    pub group: Option<&'a Value>,
    /// The live pods that name the group. One that has no node comes with its whole object.
    pub members: Vec<(&'a Pod, Option<&'a Value>)>,
    pub queue_name: Option<&'a str>,
    /// That queue and those above it, as far as they could be read.
    pub queues: &'a [Value],
    pub queue_fault: Option<QueueFault>,
    /// Whether the queue is raystamp's to choose, and it could not be told whether that one is sound.
    pub is_queue_unchecked: bool,
    /// On the objects, the group and the pod.
    pub events: &'a [Value],
    pub nodes: Option<&'a [Value]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WaitReason {
    Kueue,
    Suspended,
    Gated,
    GroupMissing,
    QueueMissing,
    QueueClosed,
    QueueNotLeaf,
    QueueQuota,
    ClusterFull,
    NoNodeFits,
    MembersMissing,
    Unknown,
}

pub struct Finding {
    pub reason: WaitReason,
    pub cause: String,
    pub fix: &'static str,
}

impl Finding {
    pub fn new(reason: WaitReason, cause: impl Into<String>, fix: &'static str) -> Self {
        Self { reason, cause: cause.into(), fix }
    }
}

pub fn text_at<'a>(object: &'a Value, pointer: &str) -> Option<&'a str> {
    object.pointer(pointer).and_then(Value::as_str).filter(|text| !text.is_empty())
}

pub fn items_at<'a>(object: &'a Value, pointer: &str) -> impl DoubleEndedIterator<Item = &'a Value> + use<'a> {
    object.pointer(pointer).and_then(Value::as_array).into_iter().flatten()
}

pub fn amounts_at(object: &Value, pointer: &str) -> Resources {
    requests::lenient(
        &object.pointer(pointer).and_then(|amounts| BTreeMap::deserialize(amounts).ok()).unwrap_or_default(),
    )
}

pub fn amount_in(resources: &Resources, name: &str) -> Quantity {
    resources.get(name).copied().unwrap_or_default()
}

pub fn spell(name: &str, amount: Quantity) -> String {
    requests::spelled(&[(name.to_owned(), amount)].into()).into_values().collect()
}

pub fn condition_of<'a>(object: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    let latest = items_at(object, "/status/conditions").rfind(|condition| text_at(condition, "/type") == Some(kind));
    latest.filter(|condition| text_at(condition, "/status") == Some(status))
}

pub fn group_name(pod: &Value) -> Option<&str> {
    text_at(pod, "/metadata/annotations/scheduling.k8s.io~1group-name")
}

pub fn gates(pod: &Value) -> Vec<String> {
    items_at(pod, "/spec/schedulingGates").filter_map(|gate| text_at(gate, "/name")).map(str::to_owned).collect()
}

pub fn title_of(object: &Value) -> String {
    format!("{}/{}", text_at(object, "/kind").unwrap_or("Pod"), text_at(object, "/metadata/name").unwrap_or_default())
}

fn last_seen(event: &Value) -> Option<&str> {
    ["/series/lastObservedTime", "/lastTimestamp", "/eventTime"].into_iter().find_map(|pointer| text_at(event, pointer))
}

impl<'a> Evidence<'a> {
    pub fn phase(&self) -> Option<&'a str> {
        self.group.filter(|group| !group.is_null()).map(|group| text_at(group, "/status/phase").unwrap_or("Pending"))
    }

    /// The message of the newest event that `is_wanted` picks.
    pub fn latest_event(&self, is_wanted: impl Fn(&Value) -> bool) -> Option<&'a str> {
        text_at(self.events.iter().filter(|event| is_wanted(event)).max_by_key(|event| last_seen(event))?, "/message")
    }

    /// Why KubeRay last failed to create something.
    pub fn creation_failure(&self) -> Option<&'a str> {
        self.latest_event(|event| text_at(event, "/reason").is_some_and(|reason| CREATION_FAILURES.contains(&reason)))
    }

    /// What its scheduler last said of a pod.
    pub fn complaint_of(&self, pod: &'a Value) -> Option<&'a str> {
        let is_about_it = |event: &Value| {
            text_at(event, "/reason") == Some("FailedScheduling")
                && event.pointer("/involvedObject/uid") == pod.pointer("/metadata/uid")
        };
        condition_of(pod, "PodScheduled", "False")
            .and_then(|found| text_at(found, "/message"))
            .or_else(|| self.latest_event(is_about_it))
    }

    pub fn unknown(&self, known: &str) -> Finding {
        let fix = if self.quotes().is_empty() {
            "check that its scheduler runs, and read that scheduler's log"
        } else {
            "read the evidence below, and then the scheduler's log"
        };
        Finding::new(WaitReason::Unknown, format!("{known}, and the evidence doesn't say why"), fix)
    }

    /// The pod's condition, and the newest complaint of each kind.
    pub fn quotes(&self) -> Vec<String> {
        let mut events: Vec<&Value> = self.events.iter().collect();
        events.sort_by_key(|event| last_seen(event));
        let complaints: BTreeMap<_, _> = events
            .into_iter()
            .filter(|event| {
                text_at(event, "/type") == Some("Warning") || text_at(event, "/reason") == Some("Unschedulable")
            })
            .filter_map(|event| {
                let about = text_at(event, "/involvedObject/kind").filter(|kind| *kind != "Pod")?;
                let quote = format!(
                    "event on the {about}, {}: {}",
                    last_seen(event).unwrap_or("undated"),
                    text_at(event, "/message")?
                );
                Some(((about, text_at(event, "/type"), text_at(event, "/reason")), quote))
            })
            .collect();
        let of_pod = self.pod.and_then(|pod| Some(format!("{}: {}", title_of(pod), self.complaint_of(pod)?)));
        of_pod.into_iter().chain(complaints.into_values()).collect()
    }
}
