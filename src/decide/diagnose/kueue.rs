//! What keeps pods from being made or from being considered: Kueue, suspension and scheduling gates.

use super::snapshot::{KueueWorkload, RayState};
use super::{Cause, Snapshot, WaitingPod};
use crate::model::{RayObject, StringMapExt};

pub fn held(snapshot: &Snapshot) -> Option<Cause> {
    let is_suspended = |state: &&RayState| {
        let spec = &state.object.spec;
        if state.kind.is_periodic() {
            // A suspended RayCronJob only makes no more jobs.
            return snapshot.objects.len() == 1 && spec.suspend == Some(true);
        }
        spec.suspend == Some(true) || spec.child.as_ref().is_some_and(|cluster| cluster.suspend == Some(true))
    };
    let RayState { kind, object: RayObject { metadata, .. }, .. } = snapshot.objects.iter().rfind(is_suspended)?;
    let object = format!("{}/{}", kind.as_str(), metadata.name);
    let queue = metadata.labels.filled("kueue.x-k8s.io/queue-name").map(str::to_owned);
    Some(match (unadmitted(snapshot), queue, snapshot.workloads.as_deref()) {
        (Some(cause), ..) => cause,
        (None, Some(queue), None) => Cause::WorkloadUnread { object, queue },
        (None, Some(queue), Some([])) => Cause::NoWorkload { object, queue },
        _ => Cause::Suspended { object },
    })
}

fn unadmitted(snapshot: &Snapshot) -> Option<Cause> {
    let is_waiting = |workload: &&KueueWorkload| {
        ["Admitted", "Finished"].iter().all(|kind| workload.status.condition(kind, "True").is_none())
    };
    let KueueWorkload { name, is_active, status } = snapshot.workloads.iter().flatten().find(is_waiting)?;
    let workload = name.clone();
    if !is_active {
        return Some(Cause::Deactivated { workload });
    }
    if status.condition("QuotaReserved", "True").is_some()
        && let Some(check) = status.admission_checks.iter().find(|check| check.state != "Ready")
    {
        return Some(Cause::AdmissionCheck { workload, check: check.clone() });
    }
    let said = status.message("QuotaReserved", "False").or(status.message("Evicted", "True"));
    Some(Cause::Unadmitted { workload, said: said.map(str::to_owned) })
}

pub fn gated(pod: &WaitingPod, snapshot: &Snapshot) -> Option<Cause> {
    if pod.gates.is_empty() {
        return None;
    }
    let by_kueue = pod.gates.iter().any(|gate| gate.starts_with("kueue.x-k8s.io/"));
    if by_kueue && let Some(cause) = unadmitted(snapshot) {
        return Some(cause);
    }
    let is_another = snapshot.pod.as_ref().is_none_or(|explained| explained.name != pod.name);
    Some(Cause::Gated { pod: is_another.then(|| pod.name.clone()), gates: pod.gates.clone(), by_kueue })
}
