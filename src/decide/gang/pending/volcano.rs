//! Why Volcano hasn't placed a pod. A group is first let into its queue (`Pending` to `Inqueue`), and only then are
//! nodes tried. Its conditions are never cleared and name one reason for every cause, so they are not read.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    evidence::{
        Evidence, Finding, MEMBERS_FIX, WaitReason, amount_in, amounts_at, gates, group_name, spell, text_at, title_of,
    },
    kueue,
    nodes::{self, FULL_FIX, request_of},
};
use crate::model::{quantity::Quantity, requests::Resources};

const QUOTA_FIX: &str = "raise the queue's capability, wait for its other work to end, or use another queue";
const QUOTA_SIGN: &str = "queue resource quota insufficient";
const OVERUSED_SIGN: &str = "resource in cluster is overused";
const NAMESPACE_QUOTA_SIGN: &str = "resource quota insufficient, requested";

pub fn find(pod: &Value, evidence: &Evidence<'_>) -> Finding {
    let Some(name) = group_name(pod) else {
        let fix = "delete the pod so that its replacement is stamped, and check that Volcano's controller runs";
        return Finding::new(WaitReason::Unknown, "it names no PodGroup", fix);
    };
    let waiting = || std::iter::once(pod).chain(evidence.members.iter().filter_map(|(_, waiting)| *waiting));
    let Some(group) = evidence.group else {
        return waiting()
            .find_map(|pod| nodes::find(pod, evidence))
            .unwrap_or_else(|| evidence.unknown("its PodGroup could not be read"));
    };
    if let Some(finding) = queue_fault(evidence) {
        return finding;
    } else if group.is_null() {
        return missing_group(name, evidence);
    }
    let minimum = group.pointer("/spec/minMember").and_then(Value::as_u64).unwrap_or(0);
    if let Some(finding) = missing_members(group, minimum, evidence) {
        return finding;
    }
    let free =
        evidence.members.iter().filter(|(_, waiting)| waiting.is_none_or(|pod| gates(pod).is_empty())).count() as u64;
    let placed = evidence.members.iter().filter(|(_, waiting)| waiting.is_none()).count() as u64;
    if free < minimum
        && let Some(finding) = waiting().find_map(|pod| kueue::gated(pod, &title_of(pod), evidence))
    {
        finding
    } else if evidence.phase() == Some("Pending") {
        // A group that Volcano made also has the names that a ResourceQuota counts, which no node has.
        let mut needs = amounts_at(group, "/spec/minResources");
        needs.retain(|name, _| !["count/", "requests.", "limits."].iter().any(|prefix| name.starts_with(prefix)));
        not_let_in(&needs, evidence)
    } else if placed >= minimum {
        let found = over_capability(&request_of(pod), "the pod", evidence).or_else(|| nodes::find(pod, evidence));
        found
            .or_else(|| over_nodes(pod, evidence))
            .unwrap_or_else(|| evidence.unknown("the gang runs without this pod"))
    } else {
        // A pod that fits nowhere keeps the gang out however many nodes are added for the others.
        let rank = |finding: &Finding| {
            [WaitReason::NoNodeFits, WaitReason::ClusterFull].map(|reason| finding.reason != reason)
        };
        // One pod of each worker group stands for the rest, so that the work doesn't grow with pods times nodes.
        let failing = waiting().map(|pod| {
            let is_failing = evidence
                .complaint_of(pod)
                .is_some_and(|said| said.starts_with("0/") || said.contains("nodes are unavailable"));
            ((text_at(pod, "/metadata/labels/ray.io~1group"), !is_failing), pod)
        });
        let samples: BTreeMap<_, _> = failing.collect();
        let mut seen = BTreeSet::new();
        let found = samples
            .into_iter()
            .filter(|((group, _), _)| seen.insert(*group))
            .filter_map(|(_, pod)| nodes::find(pod, evidence))
            .min_by_key(rank);
        let found = found
            .or_else(|| over_capability(&request_of(pod), "the pod", evidence))
            .or_else(|| over_nodes(pod, evidence));
        found.unwrap_or_else(|| evidence.unknown("the group is in its queue, but its pods are not placed"))
    }
}

pub fn queue_fault(evidence: &Evidence<'_>) -> Option<Finding> {
    let checked = evidence.queue_fault.as_ref().map(ToString::to_string);
    // Someone who may not read queues still has raystamp's own word, on the cluster.
    let reported = || failure(evidence).filter(|_| evidence.is_queue_unchecked && evidence.phase().is_none());
    let cause = checked.as_deref().or_else(|| reported()?.split_once("PodGroup: ").map(|(_, cause)| cause))?;
    let (reason, fix) = if cause.ends_with("does not exist") || cause.ends_with("name of a Queue") {
        (WaitReason::QueueMissing, "create the Queue, or name one that exists")
    } else if cause.contains("is not a leaf") {
        // Without the capacity plugin, Volcano does take such a group.
        if evidence.phase().is_some_and(|phase| phase != "Pending" || refusal(evidence).is_some()) {
            return None;
        }
        (WaitReason::QueueNotLeaf, "name a queue that has no children")
    } else if cause.starts_with("the queue ") {
        (WaitReason::QueueClosed, "open the Queue, or name another")
    } else {
        return None;
    };
    Some(Finding::new(reason, cause, fix))
}

fn failure<'a>(evidence: &Evidence<'a>) -> Option<&'a str> {
    evidence.latest_event(|event| text_at(event, "/reason") == Some("PodGroupFailed"))
}

/// Why Volcano last declined to let the group into its queue.
fn refusal<'a>(evidence: &Evidence<'a>) -> Option<&'a str> {
    let signs = [QUOTA_SIGN, OVERUSED_SIGN, NAMESPACE_QUOTA_SIGN];
    evidence.latest_event(|event| {
        text_at(event, "/message").is_some_and(|said| signs.iter().any(|sign| said.starts_with(sign)))
    })
}

fn missing_group(name: &str, evidence: &Evidence<'_>) -> Finding {
    let cause = format!("its PodGroup {name} does not exist in its namespace");
    match failure(evidence) {
        None if evidence.is_queue_unchecked => Finding::new(
            WaitReason::Unknown,
            format!("{cause}, and whether its queue is the cause could not be checked"),
            "ask someone who may read policies and queues to run this",
        ),
        _ if evidence.queue_name.is_some() => Finding::new(
            WaitReason::GroupMissing,
            cause,
            "raystamp makes this group: check that it runs and enforces, and see the cluster's PodGroupFailed events",
        ),
        _ => Finding::new(
            WaitReason::GroupMissing,
            cause,
            "create the group there, or remove the name from the pod template",
        ),
    }
}

fn missing_members(group: &Value, minimum: u64, evidence: &Evidence<'_>) -> Option<Finding> {
    let count = |task: Option<&str>| {
        evidence.members.iter().filter(|(pod, _)| task.is_none() || pod.task() == task).count() as u64
    };
    // Volcano ignores them all if their sum is above minMember.
    let tasks = group.pointer("/spec/minTaskMember").and_then(Value::as_object);
    let tasks = tasks
        .filter(|tasks| tasks.values().filter_map(Value::as_u64).fold(0, u64::saturating_add) <= minimum)
        .into_iter()
        .flatten();
    let mut needs = std::iter::once((None, minimum))
        .chain(tasks.map(|(task, least)| (Some(task.as_str()), least.as_u64().unwrap_or(0))));
    let (task, least) = needs.find(|(task, least)| count(*task) < *least)?;
    let of_task = task.map(|task| format!(" of the task {task}")).unwrap_or_default();
    let refusal = evidence.creation_failure().map(|said| format!("; its operator says: {said}")).unwrap_or_default();
    let cause = format!("the gang has {} of the {least} pods{of_task} that it waits for{refusal}", count(task));
    let has_untasked = task.is_some() && evidence.members.iter().any(|(pod, _)| pod.task().is_none());
    Some(Finding::new(
        WaitReason::MembersMissing,
        cause,
        if has_untasked { "some pods lack their task: run raystamp audit --fix" } else { MEMBERS_FIX },
    ))
}

/// Numbers come before events, which Volcano repeats only every few minutes and so may be stale.
fn not_let_in(needs: &Resources, evidence: &Evidence<'_>) -> Finding {
    let said = refusal(evidence).unwrap_or_default();
    let total = |name: &str| evidence.nodes.map(|all| nodes::total(all, name));
    let too_large = needs.iter().find(|(name, amount)| total(name).is_some_and(|total| total < **amount));
    let named = needs.iter().find(|(name, _)| said.split([' ', ',']).any(|word| word == *name));
    let short = too_large.or(named).map(|(name, amount)| {
        let nodes =
            total(name).map(|total| format!(", and the nodes have {} in all", spell(name, total))).unwrap_or_default();
        format!("the gang needs {name} {}{nodes}", spell(name, *amount))
    });
    let short = short.unwrap_or_else(|| format!("Volcano says \"{said}\""));
    let full = |how: &str| Finding::new(WaitReason::ClusterFull, format!("the cluster is {how}: {short}"), FULL_FIX);
    // With no capability of its own, a queue's quota is the nodes.
    let is_capped = |queue: &Value| {
        amounts_at(queue, "/spec/capability").keys().any(|name| named.is_none_or(|(short, _)| short == name))
    };
    let has_reserved = |queue: &Value| queue.pointer("/status/inqueue").and_then(Value::as_u64) > Some(0);
    let closed = evidence.latest_event(|event| text_at(event, "/reason") == Some("QueueUnusable"));
    let ask = "ask someone who may read queues and nodes to run this";
    let may_be_quota = evidence.queues.iter().any(|queue| is_capped(queue) && has_reserved(queue));
    if let Some(finding) = over_capability(needs, "the gang", evidence) {
        finding
    } else if too_large.is_some() {
        Finding { fix: "add nodes, or make the workload smaller", ..full("too small") }
    } else if said.starts_with(NAMESPACE_QUOTA_SIGN) {
        Finding::new(
            WaitReason::QueueQuota,
            format!("Volcano counts the namespace's quota too: {said}"),
            "raise the namespace's ResourceQuota",
        )
    } else if let Some(closed) = closed.filter(|_| evidence.queues.is_empty()) {
        Finding::new(
            WaitReason::Unknown,
            format!("its queue could not be read, and raystamp has lately said \"{closed}\""),
            ask,
        )
    } else if said.starts_with(QUOTA_SIGN) && evidence.queues.is_empty() {
        let cause = format!(
            "either its queue's capability or the nodes have too little room, and the queue could not be read: {short}"
        );
        Finding::new(WaitReason::Unknown, cause, ask)
    } else if said.starts_with(QUOTA_SIGN) && may_be_quota {
        let cause = format!("the queue {} has too little room left: {short}", evidence.queue_name.unwrap_or_default());
        Finding::new(WaitReason::QueueQuota, cause, QUOTA_FIX)
    } else if said.is_empty() {
        evidence.unknown("Volcano has not let the group into its queue")
    } else {
        full("too small or too busy")
    }
}

/// Volcano tries no node for a queue that has its whole share, and says so only in its log.
fn over_nodes(pod: &Value, evidence: &Evidence<'_>) -> Option<Finding> {
    let used = amounts_at(evidence.queues.first()?, "/status/allocated");
    request_of(pod).into_iter().find_map(|(name, need)| {
        let amounts = [need, amount_in(&used, &name), nodes::total(evidence.nodes?, &name)];
        let [need_text, used_text, total_text] = amounts.map(|amount| spell(&name, amount));
        let [_, used, total] = amounts;
        let cause = format!("the cluster is full: the pod needs {name} {need_text}, and its queue uses {used_text} of the nodes' {total_text}");
        (need.plus(used).ok()? > total).then(|| Finding::new(WaitReason::ClusterFull, cause, FULL_FIX))
    })
}

fn over_capability(needs: &Resources, who: &str, evidence: &Evidence<'_>) -> Option<Finding> {
    // The root's capability is the nodes'.
    evidence.queues.iter().filter(|queue| text_at(queue, "/metadata/name") != Some("root")).find_map(|queue| {
        let used = amounts_at(queue, "/status/allocated");
        let is_short = |(name, most): &(String, Quantity)| {
            let need = amount_in(needs, name);
            *most > Quantity::default()
                && need > Quantity::default()
                && need.plus(amount_in(&used, name)).is_ok_and(|sum| sum > *most)
        };
        let (name, most) = amounts_at(queue, "/spec/capability").into_iter().find(is_short)?;
        let fix = if amount_in(needs, &name) > most {
            "raise the queue's capability, or use another queue"
        } else {
            QUOTA_FIX
        };
        let [need, used, most] =
            [amount_in(needs, &name), amount_in(&used, &name), most].map(|amount| spell(&name, amount));
        let queue = text_at(queue, "/metadata/name")?;
        let cause = format!(
            "the queue {queue} is short of {name}: {who} needs {need}, and {used} of the queue's {most} is in use"
        );
        Some(Finding::new(WaitReason::QueueQuota, cause, fix))
    })
}
