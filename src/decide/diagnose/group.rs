//! What a PodGroup and its queue show, on any gang scheduler.

use super::{Cause, Event, Snapshot, kuberay};
use crate::model::{GangSize, QueueFault};

pub fn queue_fault(snapshot: &Snapshot) -> Option<&QueueFault> {
    // Someone who may not read queues still has raystamp's own event on the cluster.
    if snapshot.queue_fault.is_none() && snapshot.is_queue_unchecked && snapshot.stored_group().is_none() {
        return last_failure(snapshot)?.queue_fault.as_ref();
    }
    snapshot.queue_fault.as_ref()
}

fn last_failure(snapshot: &Snapshot) -> Option<&Event> {
    snapshot.latest_event(|event| event.reason == "PodGroupFailed")
}

pub fn missing_group(name: String, snapshot: &Snapshot) -> Cause {
    if snapshot.is_queue_unchecked && last_failure(snapshot).is_none() {
        return Cause::GroupOrQueueMissing { name };
    }
    Cause::GroupMissing { name, is_ours: snapshot.queue_name.is_some() }
}

pub fn missing_members(size: &GangSize, snapshot: &Snapshot) -> Option<Cause> {
    let count = |task: Option<&String>| {
        snapshot.members.iter().filter(|member| task.is_none() || member.task.as_ref() == task).count()
    };
    let mut minimums = vec![(None, size.members)];
    // Volcano ignores the tasks' minimums if their sum is above minMember.
    if size.tasks.values().copied().fold(0, u32::saturating_add) <= size.members {
        minimums.extend(size.tasks.iter().map(|(task, least)| (Some(task), *least)));
    }
    let (task, needs) = minimums.into_iter().find(|(task, least)| count(*task) < *least as usize)?;
    Some(Cause::MembersMissing {
        has: count(task),
        needs,
        task: task.cloned(),
        said: kuberay::creation_failure(snapshot),
        some_lack_tasks: task.is_some() && snapshot.members.iter().any(|member| member.task.is_none()),
    })
}
