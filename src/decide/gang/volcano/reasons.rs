//! Why Volcano hasn't scheduled a pod. A group is first let into its queue (`Pending` to `Inqueue`), and only then are
//! nodes tried. Its conditions are never cleared and name one reason for every cause, so they are not read.

use std::collections::BTreeMap;

use crate::decide::diagnose::{
    Asker, Cause, Lack, QueueUsage, Shortage, Snapshot, Stage, WaitReason, WaitingPod, group, kueue, nodes,
    snapshot::amount_in, unknown,
};
use crate::model::{GangSize, Quantity, QueueFault, Resources, Scheduler};

const VOLCANO: Scheduler = Scheduler::Volcano;
const QUOTA_SIGN: &str = "queue resource quota insufficient";
const OVERUSED_SIGN: &str = "resource in cluster is overused";
const NAMESPACE_QUOTA_SIGN: &str = "resource quota insufficient, requested";

pub fn find(pod: &WaitingPod, snapshot: &Snapshot) -> Cause {
    let Some(name) = &snapshot.group_name else { return Cause::NoGroupNamed(VOLCANO) };
    let waiting = || std::iter::once(pod).chain(snapshot.members.iter().filter_map(|member| member.waiting.as_deref()));
    let Some(group) = &snapshot.group else {
        return waiting()
            .find_map(|pod| nodes::find(pod, snapshot))
            .unwrap_or_else(|| unknown(Stage::GroupUnread, snapshot));
    };
    if let Some(fault) = queue_fault(snapshot) {
        return Cause::Queue(fault.clone());
    }
    let Some(group) = group else { return group::missing_group(name.clone(), snapshot) };
    let size = &group.fields.size;
    if let Some(cause) = group::missing_members(size, snapshot) {
        return cause;
    }
    let minimum = size.members as usize;
    let ungated =
        snapshot.members.iter().filter(|member| member.waiting.as_ref().is_none_or(|pod| pod.gates.is_empty()));
    if ungated.count() < minimum
        && let Some(cause) = waiting().find_map(|pod| kueue::gated(pod, snapshot))
    {
        return cause;
    }
    if !group.status.is_enqueued {
        return not_enqueued(size, snapshot);
    }
    let over_queue = || over_capability(&pod.request, Asker::Pod, snapshot);
    let (found, stage) = if snapshot.members.iter().filter(|member| member.waiting.is_none()).count() >= minimum {
        (over_queue().or_else(|| nodes::find(pod, snapshot)), Stage::GangRuns)
    } else {
        (worst_fit(waiting(), snapshot).or_else(over_queue), Stage::Enqueued)
    };
    found.or_else(|| over_nodes(pod, snapshot)).unwrap_or_else(|| unknown(stage, snapshot))
}

/// A pod that fits nowhere keeps the gang out however many nodes are added for the others.
fn worst_fit<'a>(pods: impl Iterator<Item = &'a WaitingPod>, snapshot: &Snapshot) -> Option<Cause> {
    // One pod of each worker group stands for the rest, so that the work doesn't grow with pods times nodes.
    let is_failing = |pod: &WaitingPod| {
        snapshot.complaint_of(pod).is_some_and(|said| said.starts_with("0/") || said.contains("nodes are unavailable"))
    };
    let mut pods: Vec<&WaitingPod> = pods.collect();
    pods.sort_by_key(|pod| is_failing(pod));
    let samples: BTreeMap<_, _> = pods.into_iter().map(|pod| (&pod.worker_group, pod)).collect();
    let rank = |cause: &Cause| [WaitReason::NoNodeFits, WaitReason::ClusterFull].map(|reason| cause.reason() != reason);
    samples.into_values().filter_map(|pod| nodes::find(pod, snapshot)).min_by_key(rank)
}

fn queue_fault(snapshot: &Snapshot) -> Option<&QueueFault> {
    let group = snapshot.stored_group();
    // Without the capacity plugin, Volcano does take a group in a queue that has children.
    let was_considered = group.is_some_and(|group| group.status.is_enqueued || last_refusal(snapshot).is_some());
    group::queue_fault(snapshot).filter(|fault| !(was_considered && matches!(fault, QueueFault::NotLeaf(_))))
}

/// Why Volcano last declined to let the group into its queue.
fn last_refusal(snapshot: &Snapshot) -> Option<&str> {
    let signs = [QUOTA_SIGN, OVERUSED_SIGN, NAMESPACE_QUOTA_SIGN];
    Some(&snapshot.latest_event(|event| signs.iter().any(|sign| event.message.starts_with(sign)))?.message)
}

/// Numbers come before events, which Volcano repeats only every few minutes and so may be stale.
fn not_enqueued(size: &GangSize, snapshot: &Snapshot) -> Cause {
    // A group that Volcano made also has the names that a ResourceQuota counts, which no node has.
    let mut needs = size.resources.clone();
    needs.retain(|name, _| !["count/", "requests.", "limits."].iter().any(|prefix| name.starts_with(prefix)));
    if let Some(cause) = over_capability(&needs, Asker::Gang, snapshot) {
        return cause;
    }
    let shortage_of = |(resource, needs): (&String, &Quantity)| Shortage::Of {
        resource: resource.clone(),
        needs: *needs,
        nodes: nodes::total(snapshot, resource),
    };
    if let Some(too_large) =
        needs.iter().find(|(name, amount)| nodes::total(snapshot, name).is_some_and(|total| total < **amount))
    {
        return Cause::ClusterTooSmall(shortage_of(too_large));
    }

    let said = last_refusal(snapshot).unwrap_or_default();
    let named = needs.iter().find(|(name, _)| said.split([' ', ',']).any(|word| word == *name));
    let shortage = named.map_or_else(|| Shortage::Quoted { scheduler: VOLCANO, said: said.to_owned() }, shortage_of);
    // With no capability of its own, a queue's quota is the nodes.
    let is_capped =
        |queue: &QueueUsage| queue.capability.keys().any(|name| named.is_none_or(|(short, _)| short == name));
    if said.starts_with(NAMESPACE_QUOTA_SIGN) {
        Cause::NamespaceQuota { scheduler: VOLCANO, said: said.to_owned() }
    } else if snapshot.queues.is_empty()
        && let Some(event) = snapshot.latest_event(|event| event.reason == "QueueUnusable")
    {
        Cause::QueueUnread { said: event.message.clone() }
    } else if said.starts_with(QUOTA_SIGN) && snapshot.queues.is_empty() {
        Cause::QueueOrNodesFull(shortage)
    } else if said.starts_with(QUOTA_SIGN)
        && snapshot.queues.iter().any(|queue| is_capped(queue) && queue.has_waiting_groups)
    {
        Cause::QueueReserved { queue: snapshot.queue_name.clone().unwrap_or_default(), shortage }
    } else if said.is_empty() {
        unknown(Stage::NotEnqueued(VOLCANO), snapshot)
    } else {
        Cause::ClusterBusy(shortage)
    }
}

/// Volcano tries no node for a queue that has its whole share, and says so only in its log.
fn over_nodes(pod: &WaitingPod, snapshot: &Snapshot) -> Option<Cause> {
    let queue = snapshot.queues.first()?;
    let lack = pod
        .request
        .iter()
        .find_map(|(resource, needs)| lack(resource, *needs, queue, nodes::total(snapshot, resource)?));
    lack.map(Cause::QueueFillsNodes)
}

fn over_capability(needs: &Resources, asker: Asker, snapshot: &Snapshot) -> Option<Cause> {
    let none = Quantity::default();
    // The root's capability is the nodes'.
    snapshot.queues.iter().filter(|queue| queue.name != "root").find_map(|queue| {
        let mut limits =
            queue.capability.iter().filter(|(resource, limit)| **limit > none && amount_in(needs, resource) > none);
        let lack = limits.find_map(|(resource, limit)| lack(resource, amount_in(needs, resource), queue, *limit))?;
        Some(Cause::OverCapability { queue: queue.name.clone(), asker, lack })
    })
}

fn lack(resource: &str, needs: Quantity, queue: &QueueUsage, limit: Quantity) -> Option<Lack> {
    let used = amount_in(&queue.allocated, resource);
    (needs.plus(used).ok()? > limit).then(|| Lack { resource: resource.to_owned(), needs, used, limit })
}
