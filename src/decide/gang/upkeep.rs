//! What becomes of one of our groups as its cluster and its pods change.

use std::time::Duration;

use crate::model::GroupFields;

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

    pub fn is_partial(self) -> bool {
        self.scheduled > 0 && self.waiting > 0
    }
}

/// What was last asked of the API server for a group. An older CRD drops fields, and another webhook may pick another
/// queue; asking again would never end.
#[derive(Default)]
pub struct Asked {
    /// What was written and what was stored, if they differ.
    pub write: Option<(GroupFields, GroupFields)>,
    pub queue: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum Upkeep {
    Keep,
    Update(Box<GroupFields>),
    /// Deletes it and makes it anew, so that the scheduler lets it into the new queue like any other group.
    Requeue,
}

/// `is_stalled` is whether `wanted` asks only for the pods that are scheduled.
pub fn upkeep(
    stored: &GroupFields,
    wanted: &GroupFields,
    progress: Progress,
    is_stalled: bool,
    asked: &Asked,
) -> Upkeep {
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
    let holds_size = progress.is_partial() && !is_stalled && wanted.size.members > stored.size.members;
    let size = if holds_size { &stored.size } else { &wanted.size };
    let target = GroupFields { size: size.clone(), queue: stored.queue.clone(), ..settings.clone() };

    if target == *stored || asked.write.as_ref().is_some_and(|(written, kept)| *written == target && kept == stored) {
        Upkeep::Keep
    } else {
        Upkeep::Update(Box::new(target))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{GangSize, SubGroup};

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
            (group(5, "a", "low"), PARTIAL, Upkeep::Keep),
            (group(2, "a", "low"), PARTIAL, update(group(2, "a", "low"))),
        ] {
            assert_eq!(
                upkeep(&group(3, "a", "low"), &wanted, progress, false, &Asked::default()),
                expected,
                "{progress:?}"
            );
        }
    }

    #[test]
    fn what_the_api_server_does_not_keep_is_asked_for_once() {
        let mut wanted = group(3, "a", "low");
        wanted.size.sub_groups.push(SubGroup::default());
        let asked = Asked { write: Some((wanted.clone(), group(3, "a", "low"))), queue: Some("b".into()) };
        assert_eq!(upkeep(&group(3, "a", "low"), &wanted, WAITING, false, &Asked::default()), update(wanted.clone()));
        assert_eq!(upkeep(&group(3, "a", "low"), &wanted, WAITING, false, &asked), Upkeep::Keep);
        assert_eq!(upkeep(&group(9, "a", "low"), &wanted, WAITING, false, &asked), update(wanted));
        assert_eq!(upkeep(&group(3, "a", "low"), &group(3, "b", "low"), WAITING, false, &asked), Upkeep::Keep);
    }
}
