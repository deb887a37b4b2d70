//! Who took a pod off its node.

use k8s_openapi::jiff::Timestamp;

use super::{Cause, Event, PodState, cause::Eviction};

pub fn eviction(pod: &PodState) -> Option<(Eviction, Option<Timestamp>)> {
    let status = &pod.status;
    let unready = status.conditions.get("Ready", "False");
    let disruption = status.conditions.get("DisruptionTarget", "True");
    let said = [&status.message]
        .into_iter()
        .chain(disruption.map(|condition| &condition.message))
        .find(|said| !said.is_empty())
        .cloned();
    let eviction = match (&*status.reason, disruption.map(|condition| &*condition.reason)) {
        ("Evicted", _) => Eviction::ByKubelet(said.unwrap_or_default()),
        ("Preempting", _) => Eviction::Preempted,
        ("NodeLost" | "NodeShutdown" | "Shutdown" | "Terminated", _) => Eviction::NodeLost(said),
        (_, Some("PreemptionByScheduler")) => by_scheduler(&said.unwrap_or_default()),
        (_, Some("EvictionByEvictionAPI")) => Eviction::Drained,
        (_, Some("TerminationByKubelet")) if !said.as_ref().is_some_and(|said| said.contains("shutdown")) => {
            Eviction::ByKubelet(said.unwrap_or_default())
        }
        (_, Some(_)) => Eviction::NodeLost(said),
        _ if status.phase == "Failed" && status.message.starts_with("Pod was rejected") => {
            Eviction::Rejected(status.message.clone())
        }
        // Only the node controller marks a pod unready and leaves the rest of its status as it was.
        _ if status.conditions.holds("ContainersReady")
            && unready.is_some_and(|condition| condition.reason.is_empty()) =>
        {
            Eviction::NodeLost(None)
        }
        _ => return None,
    };
    Some((eviction, disruption.or(unready).and_then(|condition| condition.last_transition_time)))
}

fn by_scheduler(said: &str) -> Eviction {
    if said.contains("minimum") || said.contains("stale") { Eviction::ShortGang } else { Eviction::Preempted }
}

/// For a pod that is gone, from its own event or its PodGroup's.
pub fn eviction_in(event: &Event) -> Option<Cause> {
    let eviction = match &*event.reason {
        "Evicted" if event.message.contains("low on resource") || event.message.contains("exceeds") => {
            Eviction::ByKubelet(event.message.clone())
        }
        "Evicted" => Eviction::Drained,
        "Evict" | "Preempted" | "Preempting" => by_scheduler(&event.message),
        "TaintManagerEviction" if !event.message.starts_with("Cancelling") => Eviction::NodeLost(None),
        _ => return None,
    };
    // KAI's event on a PodGroup starts with "Pod NAMESPACE/NAME".
    let named = event
        .message
        .strip_prefix("Pod ")
        .and_then(|rest| rest.split(' ').find_map(|word| Some(word.split_once('/')?.1)));
    let pod = if event.kind == "Pod" { &event.name } else { named.unwrap_or("(one of the gang)") };
    Some(Cause::Evicted { pod: pod.to_owned(), eviction })
}
