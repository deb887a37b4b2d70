//! What keeps pods from being made or from being considered: Kueue, suspension and scheduling gates.

use k8s_openapi::jiff::Timestamp;

use super::cause::KueueHold;
use super::snapshot::KueueWorkload;
use super::{Cause, PodState, Snapshot};
use crate::model::Read;

pub fn held(snapshot: &Snapshot) -> Option<Cause> {
    // A suspended RayCronJob only makes no more jobs.
    let has_job = snapshot.owner().is_some();
    let objects =
        snapshot.objects().filter(|object| !(has_job && object.parent_kind.is_some_and(|kind| kind.is_periodic())));
    let held = objects.chain(&snapshot.appwrapper).rfind(|object| object.is_suspended)?;
    let object = held.title();
    if let Some(cause) = hold_on(object.clone(), snapshot) {
        return Some(cause);
    }
    Some(match (held.kueue_queue.clone(), snapshot.workloads.as_deref()) {
        (_, Some([KueueWorkload { name, .. }, ..])) => {
            Cause::Kueue { object, workload: name.clone(), hold: KueueHold::NotResumed }
        }
        (Some(queue), Some(_)) => match (held.kueue_priority_class.clone(), &snapshot.priority_class) {
            (Some(class), Read::Missing) => Cause::PriorityClassMissing { object, class, is_sure: true },
            (Some(class), Read::Failed) => Cause::PriorityClassMissing { object, class, is_sure: false },
            _ => Cause::NoWorkload { object, queue },
        },
        (Some(queue), None) => Cause::WorkloadUnread { object, queue },
        (None, _) => Cause::Suspended { object },
    })
}

fn hold_on(object: String, snapshot: &Snapshot) -> Option<Cause> {
    let (workload, hold) =
        snapshot.workloads.iter().flatten().find_map(|workload| Some((workload.name.clone(), hold(workload)?)))?;
    Some(Cause::Kueue { object, workload, hold })
}

fn hold(workload: &KueueWorkload) -> Option<KueueHold> {
    let KueueWorkload { is_active, status, queue, queue_status, queue_fault, .. } = workload;
    let conditions = &status.conditions;
    if let Some(finished) = conditions.get("Finished", "True") {
        return (finished.reason == "FailedToStart").then(|| KueueHold::FailedToStart(finished.message.clone()));
    }
    let evicted = conditions.get("Evicted", "True");
    if !is_active {
        let most = status.scheduling_stats.evictions.iter().max_by_key(|evictions| evictions.count);
        return Some(KueueHold::Deactivated {
            said: evicted.map(|condition| condition.message.clone()),
            evicted_for: most.map(|evictions| evictions.reason.clone()),
        });
    }
    let with_fault =
        |said: &str| queue_fault.as_ref().map_or_else(|| said.to_owned(), |fault| format!("{said}: {fault}"));
    let unreserved = conditions.message("QuotaReserved", "False").map(with_fault);
    if let Some(evicted) = evicted {
        let now = unreserved.filter(|said| *said != evicted.message);
        return Some(KueueHold::Evicted { why: evicted.reason.clone(), said: evicted.message.clone(), now });
    }
    if conditions.holds("Admitted") {
        return None;
    }
    match status.admission_checks.iter().find(|check| check.state != "Ready") {
        Some(check) if conditions.holds("QuotaReserved") => Some(KueueHold::Check(check.clone())),
        _ => Some(match (unreserved, queue_status) {
            (Some(said), _) if !workload.is_in_line() => KueueHold::Unadmitted(said),
            (_, Some(status)) if let Some(said) = status.conditions.message("Active", "False") => {
                KueueHold::Unadmitted(format!("its queue {queue} is inactive: {said}"))
            }
            // Kueue tries only the first of many workloads that are alike.
            (_, status) => KueueHold::InLine {
                queue: queue.clone(),
                counts: status.as_ref().map(|status| (status.pending_workloads, status.admitted_workloads)),
            },
        }),
    }
}

pub fn gated(pod: &PodState, snapshot: &Snapshot) -> Option<Cause> {
    if pod.gates.is_empty() {
        return None;
    }
    let by_kueue = pod.gates.iter().any(|gate| gate.starts_with("kueue.x-k8s.io/"));
    if by_kueue && let Some(cause) = hold_on(format!("Pod/{}", pod.name), snapshot) {
        return Some(cause);
    }
    Some(Cause::Gated { pod: pod.name.clone(), gates: pod.gates.clone(), by_kueue })
}

/// The labels that Kueue has added to the pod's nodeSelector, for the flavors that it was given.
pub fn flavor_labels<'a>(pod: &'a PodState, snapshot: &Snapshot) -> Vec<&'a (String, String)> {
    let mut workloads = snapshot.workloads.iter().flatten();
    let Some(admitted) = workloads.find(|workload| workload.status.conditions.holds("Admitted")) else {
        return Vec::new();
    };
    pod.node_selector.iter().filter(|(key, _)| !admitted.selector_keys.contains(key)).collect()
}

/// When Kueue made the Workload, or admitted it.
pub fn since(snapshot: &Snapshot) -> Option<Timestamp> {
    let workload = snapshot.workloads.as_ref()?.first()?;
    let admitted = workload.status.conditions.get("Admitted", "True");
    admitted.and_then(|condition| condition.last_transition_time).or(workload.created)
}
