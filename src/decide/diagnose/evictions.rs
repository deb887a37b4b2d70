//! Who took a pod off its node.

use k8s_openapi::jiff::Timestamp;

use super::{Cause, Event, PodState, Snapshot, cause::Eviction};
use crate::model::Role;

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
    if eviction == Eviction::ShortGang {
        return Some(Cause::GangStopped);
    }
    Some(Cause::Evicted { pod: event.pod().unwrap_or("(one of the gang)").to_owned(), eviction })
}

/// KAI's event for the eviction is often dropped, after its many others. But it has called the gang stale before, and
/// none of the pods that ran then is left.
pub fn stopped_gang(snapshot: &Snapshot) -> Option<(Cause, Option<Timestamp>)> {
    let mut groups = snapshot.groups.values().filter_map(|group| group.stored.found());
    let stale = groups.find_map(|group| snapshot.latest_event(&group.uid, |event| event.reason == "StaleJob"))?;
    let cluster = snapshot.clusters.first()?;
    let conditions = &cluster.stored()?.status.conditions;
    let was_suspended = conditions.0.iter().any(|condition| {
        condition.r#type.starts_with("RayClusterSuspend") && condition.last_transition_time > stale.first_seen
    });
    let head = cluster.live_nodes().find(|pod| pod.role == Role::Head)?;
    let is_new = |pod: &PodState| pod.created >= stale.last_seen;
    // A head that is made at once replaces one whose loss made the gang stale.
    let has_waited =
        head.created.zip(stale.first_seen).is_some_and(|(made, stale)| made.duration_since(stale).as_secs() > 5);
    (has_waited && !was_suspended && is_new(head) && cluster.live_nodes().all(|pod| pod.needs_node() || is_new(pod)))
        .then_some((Cause::GangStopped, head.created))
}
