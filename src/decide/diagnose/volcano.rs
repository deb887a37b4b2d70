//! Why Volcano hasn't scheduled a pod. A group is first let into its queue (`Pending` to `Inqueue`), and only then are
//! nodes tried. Its conditions are never cleared and name one reason for every cause, so they are not read.

use super::cause::{Asker, QueueLimit, Shortage};
use super::{Cause, Event, ReasonCode, Stage, Waiting, kueue, nodes, snapshot::amount_in};
use crate::model::{GangSize, Lack, PodGroup, Quantity, QueueFault, QueueUsage, Resources, Scheduler, requests::spell};

const VOLCANO: Scheduler = Scheduler::Volcano;
const HARD_TOPOLOGY: &str = "its hard network topology, which keeps the whole gang under one HyperNode";
const QUOTA_SIGN: &str = "queue resource quota insufficient";
const OVERUSED_SIGN: &str = "resource in cluster is overused";
const NAMESPACE_QUOTA_SIGN: &str = "resource quota insufficient, requested";

pub fn find(waiting: &Waiting<'_>) -> Cause {
    let Waiting { pod, snapshot, .. } = *waiting;
    if let Some(cause) = queue_fault(waiting).map(Cause::Queue).or_else(|| nodes::missing_group(waiting)) {
        return cause;
    }
    let Some(group) = waiting.stored_group() else { return Cause::NoGroupNamed { scheduler: VOLCANO, said: None } };
    let size = &group.fields.size;
    if let Some(cause) = waiting.missing_members(size) {
        return cause;
    }
    if waiting.count(|member| member.gates.is_empty()) < size.members
        && let Some(cause) = waiting.unscheduled().find_map(|pod| kueue::gated(pod, snapshot))
    {
        return cause;
    }
    if !group.status.is_enqueued {
        return not_enqueued(size, waiting);
    }
    let (found, needs, stage) = if waiting.count(|member| !member.needs_node()) >= size.members {
        let found = over_capability(&pod.request, Asker::Pod, waiting).or_else(|| nodes::find(pod, waiting));
        (found, pod.request.clone(), Stage::GangRuns)
    } else {
        // Volcano lets a gang in without counting what others use above their minimum, and then fails it with no event.
        let needs = still_needed(size, waiting);
        (nodes::worst_fit(waiting).or_else(|| over_capability(&needs, Asker::Gang, waiting)), needs, Stage::Enqueued)
    };
    match found.or_else(|| over_share(&needs, waiting)).unwrap_or_else(|| waiting.unknown(stage)) {
        // Volcano says nothing of a gang that no HyperNode has room for.
        Cause::Unknown { stage, likely: None } if has_hard_topology(group) && snapshot.complaint_of(pod).is_some() => {
            Cause::Unknown { stage: Stage::HardTopology(Box::new(stage)), likely: Some(HARD_TOPOLOGY.to_owned()) }
        }
        cause => cause,
    }
}

fn has_hard_topology(group: &PodGroup) -> bool {
    let topology = group.fields.settings.pointer("/spec/networkTopology").filter(|topology| topology.is_object());
    topology.is_some_and(|topology| topology.get("mode").is_none_or(|mode| mode == "hard"))
}

fn queue_fault(waiting: &Waiting<'_>) -> Option<QueueFault> {
    // Without the capacity plugin, Volcano does take a group in a queue that has children.
    let was_considered =
        waiting.stored_group().is_some_and(|group| group.status.is_enqueued || last_refusal(waiting).is_some());
    waiting.queue_fault().filter(|fault| !(was_considered && matches!(fault, QueueFault::NotLeaf(_))))
}

/// Why Volcano last declined to let the group into its queue.
fn last_refusal<'a>(waiting: &Waiting<'a>) -> Option<&'a Event> {
    let signs = [QUOTA_SIGN, OVERUSED_SIGN, NAMESPACE_QUOTA_SIGN];
    waiting.group_event(|event| signs.iter().any(|sign| event.message.starts_with(sign)))
}

/// The gang's minimum, less what its pods that have a node ask for.
fn still_needed(size: &GangSize, waiting: &Waiting<'_>) -> Resources {
    // A group that Volcano made also has the names that a ResourceQuota counts, which no node has.
    let mut needs = size.resources.clone();
    needs.retain(|name, _| !["count/", "requests.", "limits."].iter().any(|prefix| name.starts_with(prefix)));
    for member in waiting.members.iter().filter(|member| !member.needs_node()) {
        for (name, amount) in &mut needs {
            *amount = amount.minus(amount_in(&member.request, name).times(member.count).unwrap_or_default());
        }
    }
    needs
}

/// Numbers come before events, which Volcano repeats only every few minutes and so may be stale.
fn not_enqueued(size: &GangSize, waiting: &Waiting<'_>) -> Cause {
    let snapshot = waiting.snapshot;
    let needs = still_needed(size, waiting);
    if let Some(cause) = over_capability(&needs, Asker::Gang, waiting) {
        return cause;
    }
    if let Some(too_large) =
        needs.iter().find(|(name, amount)| nodes::total(snapshot, name).is_some_and(|total| total < **amount))
    {
        // More nodes of the same kind would not help a pod that fits none.
        let misfit = nodes::worst_fit(waiting).filter(|cause| cause.reason() == ReasonCode::NoNodeFits);
        return misfit.unwrap_or_else(|| Cause::ClusterTooSmall(shortage(too_large, waiting)));
    }
    if let Some(cause) = guaranteed_to_others(&needs, waiting) {
        return cause;
    }
    let Some(Event { message: said, .. }) = last_refusal(waiting).filter(|event| snapshot.is_of_present_wait(event))
    else {
        let reported =
            snapshot.latest_object_event(|event| event.reason == "QueueUnusable" && waiting.all_queues().is_none());
        return match reported {
            Some(event) => Cause::Unknown { stage: Stage::NotEnqueued(VOLCANO), likely: Some(event.message.clone()) },
            None => waiting.unknown(Stage::NotEnqueued(VOLCANO)),
        };
    };
    if said.starts_with(NAMESPACE_QUOTA_SIGN) {
        return Cause::NamespaceQuota { scheduler: VOLCANO, said: said.to_owned() };
    }
    let named = needs.iter().find(|(name, _)| said.split([' ', ',']).any(|word| word == *name));
    let shortage = named.map_or_else(
        || Shortage::Quoted { scheduler: VOLCANO, said: said.to_owned() },
        |named| shortage(named, waiting),
    );
    // A queue's quota is the lesser of its capability and the nodes.
    let is_limit = |(name, limit): (&String, &Quantity)| {
        named.is_none_or(|(short, _)| short == name) && nodes::total(snapshot, name).is_none_or(|total| *limit < total)
    };
    let has_all_numbers = snapshot.surroundings.nodes.is_some() && waiting.all_queues().is_some();
    match waiting.queues().find(|queue| queue.name != "root" && queue.capability.iter().any(is_limit)) {
        Some(queue) if said.starts_with(QUOTA_SIGN) && snapshot.surroundings.nodes.is_some() => Cause::QueueFull {
            queue: queue.name.clone(),
            shortage,
            holders: waiting.holders(|_| true),
            limit: QueueLimit::Capability,
        },
        // Volcano asks the nodes first, so that refusal can hide one by the queue.
        _ if has_all_numbers => Cause::ClusterBusy(shortage),
        _ => Cause::QueueOrNodesFull(shortage),
    }
}

fn shortage((resource, needs): (&String, &Quantity), waiting: &Waiting<'_>) -> Shortage {
    let nodes = if !waiting.snapshot.is_discreet { nodes::total(waiting.snapshot, resource) } else { None };
    Shortage::Of { resource: resource.clone(), needs: *needs, nodes }
}

/// Volcano tries no node for a queue that has its whole share, and says so only in its log.
fn over_share(needs: &Resources, waiting: &Waiting<'_>) -> Option<Cause> {
    let queue = waiting.queues().next()?;
    let passes_nodes = |(resource, amount): &(&String, &Quantity)| {
        let total = nodes::total(waiting.snapshot, resource).filter(|total| *total > Quantity::default());
        total.is_some_and(|total| lack(resource, **amount, amount_in(&queue.allocated, resource), total).is_some())
    };
    needs
        .iter()
        .find(passes_nodes)
        .map(|short| Cause::ClusterBusy(shortage(short, waiting)))
        .or_else(|| guaranteed_to_others(needs, waiting))
}

/// A queue never gets more than the nodes have beyond all other queues' guarantees.
fn guaranteed_to_others(needs: &Resources, waiting: &Waiting<'_>) -> Option<Cause> {
    let queue = waiting.queues().next()?;
    let is_own = |other: &QueueUsage| waiting.queues().any(|own| own.name == other.name);
    needs.iter().find_map(|(resource, &needs)| {
        let guarantees = waiting
            .all_queues()?
            .iter()
            .filter(|other| !is_own(other))
            .map(|other| (&other.name, amount_in(&other.guarantee, resource)));
        let guarantees: Vec<_> = guarantees.filter(|(_, amount)| *amount > Quantity::default()).collect();
        let (total, used) = (nodes::total(waiting.snapshot, resource)?, amount_in(&queue.allocated, resource));
        let left = guarantees.iter().fold(total, |left, (_, amount)| left.minus(*amount));
        if lack(resource, needs, used, left).is_none() || lack(resource, needs, used, total).is_some() {
            return None;
        }
        let each: Vec<String> =
            guarantees.iter().take(3).map(|(name, amount)| format!("{} to {name}", spell(resource, *amount))).collect();
        let others = (!waiting.snapshot.is_discreet).then(|| each.join(", "));
        Some(Cause::Guaranteed { queue: queue.name.clone(), resource: resource.clone(), needs, others })
    })
}

fn over_capability(needs: &Resources, asker: Asker, waiting: &Waiting<'_>) -> Option<Cause> {
    // Only the capacity plugin knows parents, and only its event shows that it is on. The root's capability is the nodes'.
    let depth =
        if last_refusal(waiting).is_some_and(|event| event.message.starts_with(QUOTA_SIGN)) { usize::MAX } else { 1 };
    // Groups that were let in and have not started hold their minimum against those that wait to be let in.
    let is_enqueued = waiting.stored_group().is_some_and(|group| group.status.is_enqueued);
    let over = |(level, queue): (usize, &QueueUsage)| {
        let lack = queue.capability.iter().find_map(|(resource, limit)| {
            let waited_for = waiting.neighbours().filter(|_| !is_enqueued).into_iter().flatten();
            let reserved = waited_for.filter_map(|group| group.reserved.as_ref());
            let used = reserved.fold(amount_in(&queue.allocated, resource), |sum, reserved| {
                sum.plus(amount_in(reserved, resource)).unwrap_or(sum)
            });
            lack(resource, amount_in(needs, resource), used, *limit)
        })?;
        let holders = waiting.holders(|group| group.has_started() || !is_enqueued);
        let (queue, limit) = (queue.name.clone(), QueueLimit::Capability);
        if level > 0 && waiting.snapshot.is_discreet {
            return Some(Cause::QueueFull {
                queue,
                shortage: shortage((&lack.resource, &lack.needs), waiting),
                holders,
                limit,
            });
        }
        Some(Cause::OverCapability { queue, asker, lack, holders, limit })
    };
    waiting.queues().take(depth).enumerate().filter(|(_, queue)| queue.name != "root").find_map(over)
}

fn lack(resource: &str, needs: Quantity, used: Quantity, limit: Quantity) -> Option<Lack> {
    (needs > Quantity::default() && needs.plus(used).ok()? > limit).then(|| Lack {
        resource: resource.to_owned(),
        needs,
        used,
        limit,
    })
}
