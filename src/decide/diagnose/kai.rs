//! Why KAI hasn't scheduled a pod. What it says on the PodGroup comes first, and then its words on the pod.

use super::cause::{Asker, QueueLimit, Shortage};
use super::{Cause, Waiting, evidence, nodes};
use crate::model::{QueueFault, QueueRefusal, Scheduler};

/// The reason of the event on a pod for which KAI could not make a PodGroup.
pub const GROUPER_WARNING: &str = "PodGrouperWarning";

pub fn find(waiting: &Waiting<'_>) -> Cause {
    if waiting.group_name.is_none() {
        let warning = waiting.snapshot.latest_event(&waiting.pod.uid, |event| {
            event.reason == GROUPER_WARNING && evidence::says_something(&event.message)
        });
        return Cause::NoGroupNamed { scheduler: Scheduler::Kai, said: warning.map(|event| event.message.clone()) };
    }
    let members = || waiting.missing_members(&waiting.stored_group()?.fields.size);
    waiting
        .queue_fault()
        .map(Cause::Queue)
        .or_else(members)
        .or_else(|| of_queue(waiting))
        .or_else(|| nodes::missing_group(waiting))
        .or_else(|| of_topology(waiting))
        .or_else(|| nodes::worst_fit(waiting))
        .unwrap_or_else(|| waiting.unknown(waiting.unscheduled_stage()))
}

fn of_queue(waiting: &Waiting<'_>) -> Option<Cause> {
    let holders = waiting.holders(|group| group.has_started());
    let limit_of =
        |is_non_preemptible: bool| if is_non_preemptible { QueueLimit::NonPreemptibleQuota } else { QueueLimit::Limit };
    let refusal = waiting.stored_group().and_then(|group| group.status.refusal.as_deref());
    if let Some(QueueRefusal { queue, is_non_preemptible, lack: Some(lack) }) = refusal.cloned() {
        return Some(Cause::OverCapability {
            queue,
            asker: Asker::Gang,
            lack,
            holders,
            limit: limit_of(is_non_preemptible),
        });
    }
    let said = waiting.snapshot.complaint_of(waiting.pod)?;
    let queue = waiting.queue_name().unwrap_or("of its gang").to_owned();
    if said.starts_with("QueueDoesNotExist") && waiting.queue_name().is_some() {
        return Some(Cause::Queue(QueueFault::Missing(queue)));
    }
    let is_non_preemptible = said.contains("Non-preemptible workload is over quota");
    let shortage = Shortage::Quoted { scheduler: Scheduler::Kai, said: said.to_owned() };
    (is_non_preemptible || said.contains("reached the allowable limit")).then(|| Cause::QueueFull {
        queue,
        shortage,
        holders,
        limit: limit_of(is_non_preemptible),
    })
}

fn of_topology(waiting: &Waiting<'_>) -> Option<Cause> {
    let is_of_topology = |said: &&str| said.contains("topology") && !said.contains("topology spread");
    let mut of_pods = waiting.unscheduled().filter_map(|pod| waiting.snapshot.complaint_of(pod));
    let said = waiting.complaint_of_gang().or_else(|| of_pods.find(is_of_topology)).filter(is_of_topology)?.to_owned();
    Some(if said.contains("does not exist") { Cause::TopologyMissing { said } } else { Cause::TopologyFull { said } })
}
