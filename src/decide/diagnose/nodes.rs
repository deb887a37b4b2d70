//! Whether the nodes are too few or too busy, or a pod fits none of them.

use k8s_openapi::api::core::v1::{Taint, Toleration};

use super::cause::{Misfit, NoRoom};
use super::snapshot::{Node, amount_in};
use super::{Cause, Snapshot, WaitingPod};
use crate::model::{Quantity, Resources};

/// From the nodes themselves, or else from what the scheduler says of this pod, if that is about nodes.
pub fn find(pod: &WaitingPod, snapshot: &Snapshot) -> Option<Cause> {
    let no_node_fits = |misfit: Misfit| Cause::NoNodeFits { pod: pod.name.clone(), misfit };
    if let Some(misfit) = misfit(pod, snapshot) {
        return Some(no_node_fits(misfit));
    }
    let said = snapshot.complaint_of(pod)?;
    // The default scheduler goes on to say the same of preemption.
    let said = said.split(" preemption:").next().unwrap_or(said);
    let says = |signs: &[&str]| signs.iter().any(|sign| said.contains(sign));
    if !says(&["nodes are unavailable", "nodes are available"]) {
        return None;
    }
    if !says(&["Insufficient", "Too many pods", "pod number exceeded", "0/0 nodes"]) {
        // Volumes, ports and device claims stop a pod too, and have other fixes.
        return says(&["affinity/selector", "taint", "were unschedulable"])
            .then(|| no_node_fits(Misfit::Quoted(said.to_owned())));
    }
    let mut asks = pod.request.clone();
    asks.retain(|name, _| said.contains(&format!("Insufficient {name}")));
    let no_room = NoRoom { pod: pod.name.clone(), asks, said: said.to_owned() };
    if (snapshot.nodes.is_some() && !pod.needs_node_affinity) || has_a_twin_that_fits(pod, snapshot) {
        Some(Cause::NodesBusy(no_room))
    } else {
        Some(Cause::NodesBusyOrSmall(no_room))
    }
}

/// Why no node could take the pod even if it were empty.
fn misfit(pod: &WaitingPod, snapshot: &Snapshot) -> Option<Misfit> {
    let nodes = snapshot.nodes.as_ref().filter(|nodes| !nodes.is_empty())?;
    let open: Vec<&Resources> =
        nodes.iter().filter(|node| is_open_to(node, pod)).map(|node| &node.allocatable).collect();
    if open.is_empty() {
        let said = snapshot.complaint_of(pod).filter(|said| said.starts_with("0/") && !said.contains("Insufficient"));
        return Some(said.map_or(Misfit::NoNodeIsOpen, |said| Misfit::Quoted(said.to_owned())));
    }
    if open.iter().any(|node| pod.request.iter().all(|(name, amount)| *amount <= amount_in(node, name))) {
        return None;
    }
    let too_large = pod.request.iter().find_map(|(resource, &needs)| {
        let largest = open.iter().map(|node| amount_in(node, resource)).max()?;
        (largest < needs).then(|| Misfit::TooLarge { resource: resource.clone(), needs, largest })
    });
    Some(too_large.unwrap_or(Misfit::NoNodeHasAll))
}

/// What all nodes have of a resource, if they could be read.
pub fn total(snapshot: &Snapshot, resource: &str) -> Option<Quantity> {
    let each = snapshot.nodes.as_ref()?.iter().map(|node| amount_in(&node.allocatable, resource));
    Some(each.fold(Quantity::default(), |sum, amount| sum.plus(amount).unwrap_or(sum)))
}

/// Affinity is left out, so a node may be less open than this says, and never more.
fn is_open_to(node: &Node, pod: &WaitingPod) -> bool {
    let mut taints = node.taints.iter().filter(|taint| taint.effect != "PreferNoSchedule");
    pod.node_selector.iter().all(|(key, value)| node.labels.get(key) == Some(value))
        && taints.all(|taint| pod.tolerations.iter().any(|toleration| tolerates(toleration, taint)))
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
fn has_a_twin_that_fits(pod: &WaitingPod, snapshot: &Snapshot) -> bool {
    let would_fit =
        |twin: &WaitingPod| snapshot.complaint_of(twin).is_some_and(|said| said.contains("can possibly be assigned"));
    let mut twins = snapshot.members.iter().filter(|member| member.worker_group == pod.worker_group);
    pod.worker_group.is_some() && twins.any(|twin| twin.waiting.as_deref().is_none_or(would_fit))
}
