//! Whether the nodes are too few or too busy, or a pod fits none of them.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Taint, Toleration};

use super::cause::{Misfit, NoRoom};
use super::snapshot::{Node, amount_in};
use super::{Cause, PodState, ReasonCode, Snapshot, Waiting, clock::SLOW, kueue, scale_up};
use crate::model::{Quantity, Read, fingerprint};

// Schedulers give their reasons only in words. These are those of Kubernetes' own filters, which Volcano and KAI reuse.
const OF_NODES: [&str; 3] = ["nodes are unavailable", "nodes are available", "no nodes with enough resources"];
const OF_ROOM: [&str; 6] =
    ["Insufficient", "Too many pods", "pod number exceeded", "0/0 nodes", "didn't have enough", "resource fit failed"];
const OF_VOLUMES: [&str; 7] = [
    "persistentvolumeclaim",
    "PersistentVolumeClaim",
    "volume node affinity",
    "PersistentVolume's node affinity",
    "persistent volumes",
    "volume count",
    "volume zone",
];
/// These rule out a node for as long as the pod stays as it is, and so hide nothing about the nodes that are left.
const OF_LABELS: [&str; 3] = ["affinity/selector", "taint", "were unschedulable"];
const OF_OTHER_PODS: [&str; 4] = ["free ports", "anti-affinity", "pod affinity", "topology spread"];
const TOO_LARGE: [&str; 2] = ["is topped at", "No node in the"];

/// A pod that fits nowhere keeps the gang out however many nodes are added for the others.
pub fn worst_fit(waiting: &Waiting<'_>) -> Option<Cause> {
    // One pod of each worker group stands for the rest, so that the work doesn't grow with pods times nodes.
    let is_failing = |pod: &PodState| {
        waiting.snapshot.complaint_of(pod).is_some_and(|said| {
            is_own(said)
                && !said.contains("can possibly be assigned")
                && OF_NODES.iter().any(|sign| said.contains(sign))
        })
    };
    let mut pods: Vec<&PodState> = waiting.unscheduled().collect();
    // A scheduler that tries a gang on some of the nodes leaves messages on pods that would have fitted.
    let is_blamed = |pod: &&PodState| {
        let of_pod = waiting.snapshot.complaint_of(pod).map(|said| said.trim_end_matches('.'));
        waiting.complaint_of_gang().zip(of_pod).is_some_and(|(of_gang, of_pod)| of_gang.contains(of_pod))
    };
    if pods.iter().any(is_blamed) {
        pods.retain(|pod| is_blamed(pod) || misfit(pod, "", waiting.snapshot).is_some());
    }
    pods.sort_by_key(|pod| is_failing(pod));
    let samples: BTreeMap<_, _> = pods.into_iter().map(|pod| (pod.worker_group(), pod)).collect();
    let rank = |cause: &Cause| [ReasonCode::Unknown, ReasonCode::ClusterFull].map(|reason| cause.reason() == reason);
    let mut found: Vec<(&PodState, Cause)> =
        samples.into_values().filter_map(|pod| Some((pod, find(pod, waiting)?))).collect();
    found.sort_by_key(|(pod, cause)| (rank(cause), !waiting.snapshot.complaint_of(pod).is_none_or(is_own)));
    found.into_iter().next().map(|(_, cause)| cause)
}

/// KAI also puts the reason of a whole gang on each pod that would have fitted.
fn is_own(said: &str) -> bool {
    !said.contains("Resources were")
}

/// From the nodes themselves, or else from what the scheduler says of this pod, if that is about nodes.
pub fn find(pod: &PodState, waiting: &Waiting<'_>) -> Option<Cause> {
    let snapshot = waiting.snapshot;
    let no_node_fits = |misfit: Misfit| Cause::NoNodeFits { pod: pod.name.clone(), misfit };
    let said = snapshot.complaint_of(pod).unwrap_or_default();
    // The default scheduler goes on to say the same of preemption.
    let said = said
        .split(" preemption:")
        .next()
        .unwrap_or(said)
        .trim_end_matches(" no new claims to deallocate,")
        .trim_end_matches(" still not schedulable,");
    let says = |signs: &[&str]| signs.iter().any(|sign| said.contains(sign));
    if says(&["Missing required configmaps"]) {
        return Some(Cause::Config { object: format!("Pod/{}", pod.name), said: said.to_owned() });
    }
    if says(&OF_VOLUMES) {
        return Some(Cause::Volume { pod: pod.name.clone(), said: said.to_owned() });
    }
    if let Some(misfit) = misfit(pod, said, snapshot) {
        return Some(new_node(pod, snapshot).unwrap_or_else(|| no_node_fits(misfit)));
    }
    if says(&["allocate all claims"]) {
        return Some(Cause::DevicesBusy { pod: pod.name.clone(), said: said.to_owned() });
    }
    if says(&["GPU memory"]) {
        return Some(Cause::NoGpuMemory { pod: pod.name.clone(), said: said.to_owned() });
    }
    if says(&["taint"]) && !says(&OF_ROOM) && scale_up::is_passing(said) {
        return Some(no_node_fits(Misfit::NodesDown));
    }
    if says(&TOO_LARGE) || says(&OF_OTHER_PODS) || (says(&OF_NODES) && says(&OF_LABELS) && !says(&OF_ROOM)) {
        return Some(no_node_fits(Misfit::Quoted(said.to_owned())));
    }
    if !says(&OF_NODES) || !says(&OF_ROOM) {
        return None;
    }
    let mut asks = pod.request.clone();
    asks.retain(|name, _| {
        said.contains(&format!("Insufficient {name}")) || (name.ends_with("/gpu") && says(&["GPUs"]))
    });
    let no_room = NoRoom { pod: pod.name.clone(), asks, said: said.to_owned() };
    let would_fit_an_empty_node = snapshot.surroundings.nodes.is_some()
        && !(pod.needs_node_affinity && says(&["affinity/selector"]) && !fits_every_open_node(pod, snapshot));
    Some(if would_fit_an_empty_node || has_a_twin_that_fits(pod, waiting) {
        Cause::NodesBusy(no_room)
    } else {
        Cause::NodesBusyOrSmall(no_room)
    })
}

fn selected<'a>(pod: &'a PodState, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a Node> + Clone {
    snapshot
        .surroundings
        .nodes
        .iter()
        .flatten()
        .filter(|node| pod.node_selector.iter().all(|label| node.labels.contains(&fingerprint(label))))
}

/// For a pod that no node takes now, and that a node which is starting would suit.
fn new_node(pod: &PodState, snapshot: &Snapshot) -> Option<Cause> {
    let is_starting = |node: &&Node| {
        // A node lists its accelerators only once their plugin runs.
        let may_fit =
            pod.request.iter().all(|(name, amount)| node.allocatable.get(name).is_none_or(|has| amount <= has));
        let is_new = node.taints.iter().any(|taint| scale_up::is_of_start(&taint.key))
            || (node.created.is_some() && !snapshot.now.is_older(node.created, SLOW));
        may_fit && is_new && blocking_taint(node, pod).is_some_and(|taint| scale_up::is_passing(&taint.key))
    };
    let node = selected(pod, snapshot).filter(is_starting).max_by_key(|node| node.created)?;
    let pod = pod.name.clone();
    Some(if snapshot.now.is_older(node.created, SLOW) {
        Cause::NodeNeverJoins { pod, said: "a node that would suit it has kept its start-up taint".to_owned() }
    } else {
        Cause::ScalingUp { pod, said: "a node that suits it is starting".to_owned() }
    })
}

fn fits_every_open_node(pod: &PodState, snapshot: &Snapshot) -> bool {
    let mut open = selected(pod, snapshot).filter(|node| blocking_taint(node, pod).is_none());
    open.all(|node| pod.request.iter().all(|(name, amount)| *amount <= amount_in(&node.allocatable, name)))
}

/// Why no node could take the pod even if it were empty. Affinity is left out, so a node may be less open than this
/// finds, and never more.
fn misfit(pod: &PodState, said: &str, snapshot: &Snapshot) -> Option<Misfit> {
    let all = snapshot.surroundings.nodes.as_ref().filter(|nodes| !nodes.is_empty())?;
    let selected = selected(pod, snapshot);
    if selected.clone().next().is_none() {
        let is_nowhere = |label: &&&(String, String)| !all.iter().any(|node| node.labels.contains(&fingerprint(label)));
        let of_flavor = kueue::flavor_labels(pod, snapshot);
        let unmatched = of_flavor.iter().find(is_nowhere);
        return Some(
            unmatched.map_or(Misfit::NoNodeSelected, |(key, value)| Misfit::FlavorLabel(format!("{key}={value}"))),
        );
    }
    // A resource that a device claim serves is in no node's list, so only the scheduler can say that it is missing.
    let is_counted = |name: &str| {
        said.contains(&format!("Insufficient {name}")) || all.iter().any(|node| node.allocatable.contains_key(name))
    };
    let needs: Vec<_> = pod.request.iter().filter(|(name, _)| is_counted(name)).collect();
    let is_large_enough =
        |node: &&Node| needs.iter().all(|(name, amount)| **amount <= amount_in(&node.allocatable, name));
    let taints: Vec<Option<&Taint>> =
        selected.clone().filter(is_large_enough).map(|node| blocking_taint(node, pod)).collect();
    if taints.contains(&None) {
        return None;
    }
    // Nodes that are down would take it once they are back, whatever taints the others have.
    if taints.iter().flatten().any(|taint| scale_up::is_passing(&taint.key)) {
        return Some(Misfit::NodesDown);
    }
    let is_of_control_plane = |taint: &&&Taint| taint.key.starts_with("node-role.kubernetes.io/");
    let open: Vec<&Node> = selected.filter(|node| blocking_taint(node, pod).is_none()).collect();
    if let Some(taint) = taints.iter().flatten().find(|taint| open.is_empty() || !is_of_control_plane(taint)) {
        return Some(Misfit::Tainted((!snapshot.is_discreet || said.contains(&taint.key)).then(|| taint.key.clone())));
    }
    let too_large = needs.iter().find_map(|&(resource, &needs)| {
        let largest = open.iter().map(|node| amount_in(&node.allocatable, resource)).max().unwrap_or_default();
        if largest == Quantity::default() && needs > largest {
            return Some(Misfit::NotOffered(resource.clone()));
        }
        (largest < needs).then(|| Misfit::TooLarge {
            resource: resource.clone(),
            needs,
            largest: (!snapshot.is_discreet).then_some(largest),
        })
    });
    Some(too_large.unwrap_or(Misfit::NoNodeHasAll))
}

/// What all nodes have of a resource, if they could be read.
pub fn total(snapshot: &Snapshot, resource: &str) -> Option<Quantity> {
    let each = snapshot.surroundings.nodes.as_ref()?.iter().map(|node| amount_in(&node.allocatable, resource));
    Some(each.fold(Quantity::default(), Quantity::saturating_plus))
}

/// One that stays on the node comes before one that only says that it is down.
fn blocking_taint<'a>(node: &'a Node, pod: &PodState) -> Option<&'a Taint> {
    let blocks = |taint: &&Taint| {
        taint.effect != "PreferNoSchedule" && !pod.tolerations.iter().any(|toleration| tolerates(toleration, taint))
    };
    node.taints.iter().filter(blocks).min_by_key(|taint| scale_up::is_passing(&taint.key))
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let [key, effect, operator, value, tainted_value] =
        [&toleration.key, &toleration.effect, &toleration.operator, &toleration.value, &taint.value]
            .map(|text| text.as_deref().unwrap_or_default());
    let compares_values = matches!(operator, "" | "Equal");
    (key.is_empty() || key == taint.key)
        && (effect.is_empty() || effect == taint.effect)
        && (!compares_values || value == tainted_value)
}

/// Another pod of its worker group has a node, or would have one if the rest of the gang did.
fn has_a_twin_that_fits(pod: &PodState, waiting: &Waiting<'_>) -> bool {
    let would_fit = |said: &str| said.contains("can possibly be assigned") || said.contains("Resources were found for");
    let mut twins = waiting
        .members
        .iter()
        .filter(|member| member.worker_group() == pod.worker_group() && member.request == pod.request);
    pod.worker_group().is_some()
        && twins.any(|twin| !twin.needs_node() || waiting.snapshot.complaint_of(twin).is_some_and(would_fit))
}

/// For a pod that names a group which is not there. If the group can't be read, the nodes may still tell.
pub fn missing_group(waiting: &Waiting<'_>) -> Option<Cause> {
    let (name, group) = (waiting.group_name?.to_owned(), waiting.group?);
    let said = if group.is_ours { waiting.last_failure().map(|event| event.message.clone()) } else { None };
    match group.stored {
        Read::Found(_) => None,
        Read::Missing if group.is_queue_unchecked && said.is_none() => Some(Cause::GroupOrQueueMissing { name }),
        Read::Missing => Some(Cause::GroupMissing { name, is_ours: group.is_ours, said }),
        Read::Failed => worst_fit(waiting).or(Some(Cause::Unread { what: "PodGroup", said: None })),
    }
}
