//! What KubeRay's status and events say of pods that don't exist.

use super::{Cause, Snapshot};

const CREATION_FAILURES: [&str; 4] =
    ["FailedToCreateHeadPod", "FailedToCreateWorkerPod", "FailedToCreateRayCluster", "FailedCreate"];

pub fn has_ended(snapshot: &Snapshot) -> bool {
    snapshot.objects.iter().any(|object| matches!(&*object.status.job_deployment_status, "Complete" | "Failed"))
}

/// Why KubeRay last failed to create something.
pub fn creation_failure(snapshot: &Snapshot) -> Option<String> {
    Some(snapshot.latest_event(|event| CREATION_FAILURES.contains(&&*event.reason))?.message.clone())
}

/// For a Ray object that has no waiting pod.
pub fn lacks_pods(snapshot: &Snapshot) -> Option<Cause> {
    let lowest = snapshot.objects.first()?;
    if snapshot.has_pods || lowest.kind.is_periodic() {
        // An event may be from long ago, and this condition is cleared.
        return Some(Cause::PodsRefused { said: lowest.status.message("ReplicaFailure", "True")?.to_owned() });
    }
    let refused = creation_failure(snapshot).map(|said| Cause::PodsRefused { said });
    Some(snapshot.queue_fault.clone().map(Cause::Queue).or(refused).unwrap_or(Cause::NoPod))
}
