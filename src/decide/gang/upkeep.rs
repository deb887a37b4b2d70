//! What becomes of one of our groups as its cluster and its pods change.

use std::time::Duration;

use super::Peer;
use crate::model::{GangSize, GroupFields, fingerprint};

/// How long a started gang's other pods wait as a whole, before each that fits may start.
pub const PATIENCE: Duration = Duration::from_secs(10);

/// How far a group's members have got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub scheduled: usize,
    pub waiting: usize,
    /// Whether it has had no member so far.
    pub is_new: bool,
}

impl Progress {
    pub fn is_empty(self) -> bool {
        self.scheduled + self.waiting == 0
    }
}

/// What was last asked of the API server for a group. An older CRD drops fields, and another webhook may pick another
/// queue; asking again would never end.
#[derive(Default)]
pub struct Asked {
    /// Fingerprints of what was written and of what was stored, if they differ.
    pub write: Option<[u64; 2]>,
    pub queue: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum Upkeep {
    Keep,
    Update(Box<GroupFields>),
    /// Deletes it and makes it anew, so that the scheduler lets it into the new queue like any other group.
    Requeue,
}

/// Whether the group asks for pods that have no node.
pub fn is_short(size: &GangSize, peers: &[Peer<'_>]) -> bool {
    let (mut members, mut tasks) = (size.members, size.tasks.clone());
    for peer in peers.iter().filter(|peer| peer.is_member && peer.pod.is_scheduled) {
        let task = peer.task.and_then(|task| tasks.get_mut(task));
        task.into_iter().chain([&mut members]).for_each(|count| *count = count.saturating_sub(1));
    }
    members > 0 || tasks.values().any(|count| *count > 0)
}

pub fn upkeep(stored: &GroupFields, wanted: &GroupFields, progress: Progress, asked: &Asked) -> Upkeep {
    let has_started = progress.scheduled > 0;
    // Once its members have gone there is no telling what they said of themselves.
    let follows_settings = !has_started && (progress.waiting > 0 || progress.is_new);
    if follows_settings
        && stored.queue_name() != wanted.queue_name()
        && asked.queue.as_deref() != Some(wanted.queue_name())
    {
        return Upkeep::Requeue;
    }
    let settings = if follows_settings { wanted } else { stored };
    let target = GroupFields { size: wanted.size.clone(), queue: stored.queue.clone(), ..settings.clone() };

    if target == *stored || asked.write == Some([&target, stored].map(fingerprint)) {
        Upkeep::Keep
    } else {
        Upkeep::Update(Box::new(target))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::SubGroup;

    const WAITING: Progress = Progress { scheduled: 0, waiting: 3, is_new: false };
    const RUNNING: Progress = Progress { scheduled: 3, waiting: 0, is_new: false };
    const PARTIAL: Progress = Progress { scheduled: 3, waiting: 2, is_new: false };

    fn group(members: u32, queue: &str, priority: &str) -> GroupFields {
        let size = GangSize { members, ..GangSize::default() };
        GroupFields { size, queue: Some(queue.into()), settings: priority.into(), ..GroupFields::default() }
    }

    fn update(fields: GroupFields) -> Upkeep {
        Upkeep::Update(Box::new(fields))
    }

    #[test]
    fn a_waiting_group_follows_everything_and_a_started_one_only_its_size() {
        for (wanted, progress, expected) in [
            (group(3, "a", "low"), WAITING, Upkeep::Keep),
            (group(5, "a", "high"), WAITING, update(group(5, "a", "high"))),
            (group(3, "b", "low"), WAITING, Upkeep::Requeue),
            (group(3, "b", "high"), RUNNING, Upkeep::Keep),
            (group(5, "b", "high"), RUNNING, update(group(5, "a", "low"))),
            (group(5, "b", "high"), Progress::default(), update(group(5, "a", "low"))),
            (group(3, "b", "low"), Progress { is_new: true, ..Progress::default() }, Upkeep::Requeue),
            (group(2, "a", "low"), PARTIAL, update(group(2, "a", "low"))),
        ] {
            assert_eq!(upkeep(&group(3, "a", "low"), &wanted, progress, &Asked::default()), expected, "{progress:?}");
        }
    }

    #[test]
    fn what_the_api_server_does_not_keep_is_asked_for_once() {
        let mut wanted = group(3, "a", "low");
        wanted.size.sub_groups.push(SubGroup::default());
        let asked = Asked { write: Some([&wanted, &group(3, "a", "low")].map(fingerprint)), queue: Some("b".into()) };
        assert_eq!(upkeep(&group(3, "a", "low"), &wanted, WAITING, &Asked::default()), update(wanted.clone()));
        assert_eq!(upkeep(&group(3, "a", "low"), &wanted, WAITING, &asked), Upkeep::Keep);
        assert_eq!(upkeep(&group(9, "a", "low"), &wanted, WAITING, &asked), update(wanted));
        assert_eq!(upkeep(&group(3, "a", "low"), &group(3, "b", "low"), WAITING, &asked), Upkeep::Keep);
    }
}
