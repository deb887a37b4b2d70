//! Why Volcano hasn't placed a pod.

use serde::Serialize;
use serde_json::Value;

use crate::model::names;

/// Whole objects. One that doesn't exist is null.
pub struct Evidence<'a> {
    pub pod: &'a Value,
    pub group: &'a Value,
    pub queue: &'a Value,
    /// Live pods that name the group.
    pub members: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnosis {
    pub gates: Vec<String>,
    pub pod_group: Option<String>,
    /// `None` if the group doesn't exist.
    pub phase: Option<String>,
    pub members: u64,
    pub min_member: Option<u64>,
    pub queue: Option<String>,
    /// `None` if the queue doesn't exist.
    pub queue_state: Option<String>,
    pub cause: String,
    pub fix: &'static str,
}

fn text<'a>(object: &'a Value, pointer: &str) -> Option<&'a str> {
    object.pointer(pointer).and_then(Value::as_str).filter(|text| !text.is_empty())
}

fn items<'a>(object: &'a Value, pointer: &str) -> impl DoubleEndedIterator<Item = &'a Value> + use<'a> {
    object.pointer(pointer).and_then(Value::as_array).into_iter().flatten()
}

fn annotation<'a>(pod: &'a Value, key: &str) -> Option<&'a str> {
    text(pod, &format!("/metadata/annotations/{}", key.replace('/', "~1")))
}

pub fn is_unplaced(pod: &Value) -> bool {
    text(pod, "/status/phase") == Some("Pending") && text(pod, "/spec/nodeName").is_none()
}

pub fn gates(pod: &Value) -> Vec<String> {
    items(pod, "/spec/schedulingGates").filter_map(|gate| text(gate, "/name")).map(str::to_owned).collect()
}

pub fn queue_of(group: &Value) -> Option<&str> {
    (!group.is_null()).then(|| text(group, "/spec/queue").unwrap_or("default"))
}

pub fn diagnose(evidence: &Evidence<'_>) -> Diagnosis {
    let Evidence { pod, group, queue, members } = *evidence;
    let gates = gates(pod);
    let name = annotation(pod, names::GROUP_NAME);
    let min_member = group.pointer("/spec/minMember").and_then(Value::as_u64);
    let phase = (!group.is_null()).then(|| text(group, "/status/phase").unwrap_or("Pending"));
    let queue_name = queue_of(group);
    let queue_state = (!queue.is_null()).then(|| text(queue, "/status/state").unwrap_or("Unknown"));
    // A running group keeps its complaint from before it started.
    let (speaker, kind) = if phase == Some("Running") { (pod, "PodScheduled") } else { (group, "Unschedulable") };
    let complaint = items(speaker, "/status/conditions").rev().find(|condition| text(condition, "/type") == Some(kind));
    let quoted = complaint
        .and_then(|condition| text(condition, "/message"))
        .map(|message| format!(" (Volcano says: {message})"))
        .unwrap_or_default();

    let (cause, fix) = match (name, queue_name, queue_state) {
        _ if !gates.is_empty() => (
            format!("it is held by the scheduling gates {}", gates.join(", ")),
            "whatever set them, often Kueue, must admit it first",
        ),
        (None, ..) => (
            "it names no PodGroup".to_owned(),
            "delete the pod so that its replacement is stamped, and check that Volcano's controller runs",
        ),
        (Some(name), None, _) => (
            format!("its PodGroup {name} does not exist in its namespace"),
            "create the group there, or remove the name from the pod template",
        ),
        (_, Some(queue), None) => {
            (format!("its queue {queue} does not exist"), "create the Queue, and check that Volcano runs")
        }
        (_, Some(queue), Some(state @ ("Closed" | "Closing"))) => {
            (format!("its queue {queue} is {state}"), "open the Queue, or move the cluster to another")
        }
        _ if phase == Some("Running") && members >= min_member.unwrap_or(0) => (
            format!("the gang runs, and this pod doesn't fit beside it{quoted}"),
            "add nodes or raise the queue's capacity, and check the pod's selectors and tolerations",
        ),
        _ if members < min_member.unwrap_or(0) => (
            format!("the gang has {members} of the {} pods that it waits for", min_member.unwrap_or(0)),
            "see the cluster's events for why the rest aren't created, such as a ResourceQuota",
        ),
        _ if phase == Some("Pending") => (
            format!("Volcano has not admitted the group to its queue{quoted}"),
            "free or raise the queue's capacity for the group's minResources, and check that Volcano's scheduler runs",
        ),
        _ if annotation(pod, names::TASK_SPEC).is_none() => (
            format!("the gang doesn't fit, or this pod's missing {} blocks it{quoted}", names::TASK_SPEC),
            "run raystamp audit --fix, then add nodes if it still waits",
        ),
        _ => (
            format!("the whole gang doesn't fit on the nodes{quoted}"),
            "add nodes or shrink the cluster, and check its selectors and tolerations",
        ),
    };
    let owned = |text: Option<&str>| text.map(str::to_owned);
    Diagnosis {
        gates,
        pod_group: owned(name),
        phase: owned(phase),
        members,
        min_member,
        queue: owned(queue_name),
        queue_state: owned(queue_state),
        cause,
        fix,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_first_obstacle_is_the_cause() {
        let mut world = json!({
            "pod": {"metadata": {"annotations": {names::GROUP_NAME: "g", names::TASK_SPEC: "a"}}},
            "group": {"spec": {"minMember": 2, "queue": "q"}, "status": {"phase": "Inqueue", "conditions": [{"type": "Unschedulable", "message": "0/3 nodes"}]}},
            "queue": {"status": {"state": "Open"}},
        });
        for (change, cause) in [
            (json!({}), "doesn't fit on the nodes (Volcano says: 0/3 nodes)"),
            (
                json!({"group": {"status": {"phase": "Running"}}, "pod": {"status": {"conditions": [{"type": "PodScheduled", "message": "no GPU"}]}}}),
                "the gang runs, and this pod doesn't fit beside it (Volcano says: no GPU)",
            ),
            (
                json!({"group": {"status": {"phase": "Inqueue"}}, "pod": {"metadata": {"annotations": {names::TASK_SPEC: ""}}}}),
                "missing volcano.sh/task-spec",
            ),
            (json!({"group": {"status": {"phase": "Pending"}}}), "not admitted the group"),
            (json!({"group": {"spec": {"minMember": 3}}}), "2 of the 3 pods"),
            (json!({"queue": {"status": {"state": "Closed"}}}), "queue q is Closed"),
            (json!({"queue": null}), "queue q does not exist"),
            (json!({"group": null}), "PodGroup g does not exist"),
            (json!({"pod": {"metadata": null}}), "names no PodGroup"),
            (
                json!({"pod": {"spec": {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}}}),
                "gates kueue.x-k8s.io/admission",
            ),
        ] {
            json_patch::merge(&mut world, &change);
            let found =
                diagnose(&Evidence { pod: &world["pod"], group: &world["group"], queue: &world["queue"], members: 2 })
                    .cause;
            assert!(found.contains(cause), "{found}");
        }
    }
}
