//! Why KAI hasn't scheduled a pod.

use crate::decide::diagnose::{Cause, Snapshot, Stage, WaitingPod, group, nodes, unknown};

pub fn find(pod: &WaitingPod, snapshot: &Snapshot) -> Cause {
    of_group(snapshot).or_else(|| nodes::find(pod, snapshot)).unwrap_or_else(|| unknown(Stage::Unscheduled, snapshot))
}

fn of_group(snapshot: &Snapshot) -> Option<Cause> {
    if let Some(fault) = group::queue_fault(snapshot) {
        return Some(Cause::Queue(fault.clone()));
    }
    match snapshot.group.as_ref()? {
        Some(stored) => group::missing_members(&stored.fields.size, snapshot),
        None => Some(group::missing_group(snapshot.group_name.clone()?, snapshot)),
    }
}
