//! What becomes of one of our groups as its cluster and its pods change.

use std::time::Duration;

use super::{GroupFormat, Peer};
use crate::model::{GangSize, GroupFields, PodGroup, fingerprint};

/// KAI's own default, so that a replacement has as long to find room as it would have without raystamp.
pub const REPLACEMENT_TIME: Duration = Duration::from_secs(60);
/// Several rounds of a scheduler, whose word on a group comes late.
const STATUS_DELAY: Duration = Duration::from_secs(5);

/// How far a group's members have got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub scheduled: usize,
    pub waiting: usize,
}

impl Progress {
    pub fn of(peers: &[Peer<'_>]) -> Self {
        let members = peers.iter().filter(|peer| peer.is_member);
        let scheduled = members.clone().filter(|peer| peer.pod.is_scheduled).count();
        Self { scheduled, waiting: members.count() - scheduled }
    }
}

/// A state of a gang that the leader ends if it lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standstill {
    /// It has no member, and must hold no quota. The group is deleted, or reserves nothing if its floor is worth keeping.
    Empty,
    /// It holds nodes and is below its floor, and its replacements exist and have no node. The scheduler may evict it.
    Stranded,
    /// It has that many pods on nodes, and none has begun to run, so the scheduler has taken it out of its queue. To get
    /// back in, it would need room for those pods a second time. It reserves nothing until it is back.
    Dequeued(usize),
}

impl Standstill {
    pub fn of(format: &GroupFormat, group: &PodGroup, peers: &[Peer<'_>]) -> Option<Self> {
        let Progress { scheduled, waiting } = Progress::of(peers);
        let size = &group.fields.size;
        if scheduled == 0 {
            (waiting == 0).then_some(Self::Empty)
        } else if !is_short(size, peers.iter().filter(|peer| peer.pod.is_scheduled)) {
            None
        } else if !group.status.is_enqueued {
            Some(Self::Dequeued(scheduled))
        } else {
            (format.evicts_short_gangs && !is_short(size, peers.iter())).then_some(Self::Stranded)
        }
    }

    pub fn patience(self, idle_limit: Duration) -> Duration {
        match self {
            Self::Empty => idle_limit,
            Self::Stranded => REPLACEMENT_TIME,
            Self::Dequeued(_) => STATUS_DELAY,
        }
    }
}

/// What was last asked of the API server for a group. A CRD may lack a field, and another webhook may pick another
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

/// Whether the group asks for more than the members among these pods.
fn is_short<'a>(size: &GangSize, peers: impl Iterator<Item = &'a Peer<'a>>) -> bool {
    let (mut members, mut tasks) = (size.members, size.tasks.clone());
    for peer in peers.filter(|peer| peer.is_member) {
        let task = peer.task.and_then(|task| tasks.get_mut(task));
        task.into_iter().chain([&mut members]).for_each(|count| *count = count.saturating_sub(1));
    }
    members > 0 || tasks.values().any(|count| *count > 0)
}

pub fn upkeep(stored: &GroupFields, wanted: &GroupFields, progress: Progress, asked: &Asked) -> Upkeep {
    let follows_settings = progress.scheduled == 0;
    if follows_settings
        && stored.queue_name() != wanted.queue_name()
        && asked.queue.as_deref() != Some(wanted.queue_name())
    {
        return Upkeep::Requeue;
    }
    let settings = if follows_settings { wanted } else { stored }.settings.clone();
    let target = GroupFields { settings, queue: stored.queue.clone(), ..wanted.clone() };

    if target == *stored || asked.write == Some([&target, stored].map(fingerprint)) {
        Upkeep::Keep
    } else {
        Upkeep::Update(Box::new(target))
    }
}

/// The scheduler lets a group that reserves nothing into a full queue. If it then began to reserve, it would keep out
/// gangs that fit.
pub fn must_wait_again(stored: &GroupFields, wanted: &GroupFields, progress: Progress) -> bool {
    progress.scheduled == 0 && stored.size.resources.is_empty() && !wanted.size.resources.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::SubGroup;

    const WAITING: Progress = Progress { scheduled: 0, waiting: 3 };
    const RUNNING: Progress = Progress { scheduled: 3, waiting: 0 };
    const PARTIAL: Progress = Progress { scheduled: 3, waiting: 2 };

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
