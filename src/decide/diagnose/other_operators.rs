//! The state of a workload of a declared kind. Its status has no known shape, so only its pods can tell.

use super::snapshot::{Cluster, ObjectState};
use super::{Cause, Finding, PodState, Snapshot, Stage, State, cluster, evidence, kuberay};

pub fn examine<'a>(object: &'a ObjectState, own: &'a Cluster, snapshot: &'a Snapshot) -> Finding<'a> {
    let pods: Vec<&PodState> = own.pods.iter().filter(|pod| !pod.is_deleting).collect();
    let is_over = !pods.is_empty() && pods.iter().all(|pod| pod.status.has_finished());
    let newest = pods.iter().map(|pod| pod.created).max();
    let has_succeeded = |pod: &&PodState| pod.status.phase == "Succeeded";
    // A pod that failed may have been tried again.
    if is_over && pods.iter().filter(|pod| Some(pod.created) == newest).all(has_succeeded) {
        return Finding::noted(State::Succeeded, "its last pods have succeeded");
    }
    let mut findings: Vec<Finding<'a>> =
        pods.iter().filter_map(|pod| cluster::of_pod_among(pod, &own.pods, snapshot)).collect();
    let last_create =
        snapshot.latest_event(&object.uid, |event| matches!(&*event.reason, "FailedCreate" | "SuccessfulCreate"));
    if let Some(event) = last_create.filter(|event| event.is_warning && !is_over) {
        findings.push(Finding::new(State::Waiting, kuberay::refused("its pods", &event.message)));
    }
    match findings.into_iter().min_by_key(cluster::rank) {
        Some(finding) if is_over => Finding { state: State::Failed, ..finding },
        Some(finding) => finding,
        None if is_over => Finding::plain(State::Failed),
        None if pods.is_empty() && snapshot.are_pods_unread => {
            Finding::new(State::Waiting, Cause::Unread { what: "pods", said: None })
        }
        None if pods.is_empty() => {
            let likely = evidence::likely_cause(snapshot, [&*object.uid]);
            Finding::new(State::Waiting, Cause::Unknown { stage: Stage::NoSelectedPod, likely })
        }
        None => Finding::noted(State::Running, "each pod that it has is ready"),
    }
}
