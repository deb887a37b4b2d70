//! Whether a node is on its way for a pod that has none. The cluster autoscaler and Karpenter say so in events on the
//! pod, and a new node shows it by its taints.

use super::clock::SLOW;
use super::event::name_stem;
use super::{Cause, Event, PodState, ReasonCode, Snapshot};

/// On a node that is not ready for pods yet. Each is removed by a program on the node.
const OF_START: [&str; 7] = [
    "node.cloudprovider.kubernetes.io/uninitialized",
    "karpenter.sh/unregistered",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
    "readiness.k8s.io/",
    "/agent-not-ready",
    "node.kubernetes.io/network-unavailable",
];
/// On a node that is down, unwell or about to be removed.
const OF_ABSENCE: [&str; 7] = [
    "node.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "status-taint.cluster-autoscaler.kubernetes.io/",
    "karpenter.sh/disrupt",
    "cloud.google.com/impending-node-termination",
    "aws-node-termination-handler/",
    "NodeWithImpairedVolumes",
];
/// The autoscaler would add a node, and can't.
const OF_FAILURE: [&str; 5] = [
    "after failed scale-up",
    "scale-up execution failed",
    "not ready for scale-up",
    "max total nodes in cluster reached",
    "required offering",
];
const OF_LIMITS: [&str; 4] =
    ["max node group size reached", "limit reached", "exceed limits for nodepool", "limits have been exhausted"];
/// Karpenter names a NodeClaim and then its node. Any further name is that of another NodeClaim.
const NOMINATIONS_OF_ONE_NODE: u32 = 2;

pub fn is_of_start(taint: &str) -> bool {
    OF_START.iter().any(|sign| taint.contains(sign))
}

/// Such a taint passes by itself, and is never to be tolerated.
pub fn is_passing(taint: &str) -> bool {
    is_of_start(taint) || OF_ABSENCE.iter().any(|sign| taint.contains(sign))
}

fn is_promise(event: &Event) -> bool {
    event.reason == "TriggeredScaleUp" || (event.reason == "Nominated" && event.message.contains("nodeclaim/"))
}

pub fn is_of_autoscaler(event: &Event) -> bool {
    is_promise(event)
        || matches!(&*event.reason, "NotTriggerScaleUp" | "FailedScaleUp")
        || (event.reason == "FailedScheduling" && event.message.starts_with("Failed to schedule pod"))
}

/// `found` is what the nodes of today show.
pub fn find<'a>(found: &Cause, unscheduled: impl Iterator<Item = &'a PodState>, snapshot: &Snapshot) -> Option<Cause> {
    let is_of_nodes = matches!(found.reason(), ReasonCode::NoNodeFits | ReasonCode::ClusterFull)
        || matches!(
            found,
            Cause::ScalingUp { .. } | Cause::NodesBusyOrSmall(_) | Cause::QueueOrNodesFull(_) | Cause::Unknown { .. }
        );
    // A node for one worker group doesn't help another.
    let is_meant = |pod: &&PodState| {
        is_of_nodes && found.unplaced_pod().is_none_or(|name| name_stem(name) == name_stem(&pod.name))
    };
    let causes = unscheduled.filter(is_meant).filter_map(|pod| of_pod(pod, found, snapshot));
    causes.min_by_key(|cause| cause.reason() == ReasonCode::ScalingUp)
}

fn of_pod(pod: &PodState, found: &Cause, snapshot: &Snapshot) -> Option<Cause> {
    // The autoscalers write to only some pods of a large group, and the leader keeps one of those that are alike.
    let of_twins = snapshot.objects().flat_map(|object| snapshot.events_of(&object.uid)).filter(|event| {
        event.kind == "Pod" && name_stem(&event.name) == name_stem(&pod.name) && event.last_seen >= pod.created
    });
    let events: Vec<&Event> = snapshot.events_of(&pod.uid).chain(of_twins).filter(|it| is_of_autoscaler(it)).collect();
    let latest = events.iter().max_by_key(|event| (event.last_seen, !is_promise(event)))?;
    let (name, said) = (pod.name.clone(), latest.message.clone());
    let says = |signs: &[&str]| signs.iter().any(|sign| said.contains(sign));
    if is_promise(latest) {
        let is_late = snapshot.now.is_older(latest.first_seen, SLOW)
            || (latest.variants > NOMINATIONS_OF_ONE_NODE
                && latest.reason == "Nominated"
                && snapshot.now.is_older(pod.created, SLOW));
        return Some(if is_late {
            Cause::NodeNeverJoins { pod: name, said }
        } else {
            Cause::ScalingUp { pod: name, said }
        });
    }
    // The message covers every node group, so one at its limit may be one that would not suit the pod anyway.
    let would_suit = found.reason() == ReasonCode::ClusterFull
        || events.iter().any(|event| is_promise(event))
        || !says(&["didn't match", "incompatible", "taint", "Insufficient"]);
    (latest.reason == "FailedScaleUp" || says(&OF_FAILURE) || (says(&OF_LIMITS) && would_suit))
        .then(|| Cause::ScaleUpRefused { pod: name, said: said.clone() })
}
