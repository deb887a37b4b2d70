//! What a gang asks for once it has started. It never asks for pods that it hasn't yet had, since growth that doesn't
//! fit would keep out every replacement. Nor does it go below its floor, or two gangs would split the room that is free.
//!
//! The floor is what the stored group asks for. It rises when the gang runs whole, and falls only with the cluster's
//! spec. So the leader has nothing to remember, and the size is right while there is no leader.

use super::batch::{Batch, Peer, Strays, take};
use crate::model::{GangSize, GroupFields, Role, StartRecord};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage<'a> {
    /// With the smallest size that it has asked for so far.
    Unstarted(u32),
    /// With its floor.
    Started(&'a GangSize),
    /// An earlier release made its group, with this size, and none of its pods has a node. It may have lost them all.
    Unrecorded(&'a GangSize),
    /// It has started at a size that is not known, so its floor is what runs now.
    Running,
    /// For a report, which sees only one pod: it has this size.
    Stored(&'a GangSize),
}

impl<'a> Stage<'a> {
    pub const NEW: Self = Self::Unstarted(u32::MAX);

    pub fn of(stored: Option<&'a GroupFields>, peers: &[Peer<'_>]) -> Self {
        let mut scheduled = peers.iter().filter(|peer| peer.is_member && peer.pod.is_scheduled);
        let Some(stored) = stored else {
            // A head may have named its node itself.
            return if scheduled.any(|peer| peer.role == Role::Worker) { Self::Running } else { Self::NEW };
        };
        let scheduled = scheduled.count();
        let smallest = match stored.start {
            Some(StartRecord::Pending(smallest)) if smallest <= stored.size.members => smallest,
            None if scheduled == 0 => return Self::Unrecorded(&stored.size),
            _ => return Self::Started(&stored.size),
        };
        // A gang that grew while it waited may have been scheduled at an earlier size, just as the new one was written.
        let has_grown = smallest < stored.size.members;
        if scheduled == 0 || (has_grown && scheduled < smallest as usize) {
            Self::Unstarted(smallest)
        } else if has_grown {
            Self::Running
        } else {
            Self::Started(&stored.size)
        }
    }

    /// For a group that now asks for `members`, of the `whole` that a new one would.
    pub fn record(self, members: u32, whole: u32) -> StartRecord {
        match self {
            Self::Unstarted(smallest) => StartRecord::Pending(smallest.min(members)),
            Self::Unrecorded(_) if members >= whole => StartRecord::Pending(members),
            _ => StartRecord::Done,
        }
    }
}

/// Lowers each batch's `required` from what a whole gang needs to the floor. `others` are the further pods, of any worker
/// group, that a whole gang needs. Returns how many of those it still asks for.
pub(super) fn lower(
    stage: Stage<'_>,
    is_elastic: bool,
    batches: &mut [Batch<'_>],
    strays: &Strays<'_>,
    others: u32,
) -> u32 {
    let floor = match stage {
        Stage::Unstarted(_) | Stage::Stored(_) => return others,
        Stage::Started(floor) | Stage::Unrecorded(floor) => Some(floor),
        Stage::Running => None,
    };
    let required = |batches: &[Batch<'_>]| batches.iter().map(|batch| batch.required).sum::<u32>();
    let scheduled = strays.nameless_scheduled + batches.iter().map(|batch| batch.seen.scheduled).sum::<u32>();
    if is_elastic && scheduled > 0 {
        batches.iter_mut().for_each(|batch| batch.required = batch.required.min(batch.template.fewest));
    }
    let mut nameless = strays.nameless_scheduled;
    let running: Vec<u32> = batches
        .iter()
        .map(|batch| batch.seen.scheduled + take(&mut nameless, batch.required.saturating_sub(batch.seen.scheduled)))
        .collect();
    let has_each = batches.iter().zip(&running).all(|(batch, running)| *running >= batch.required);
    if has_each && scheduled >= required(batches) + others {
        return others;
    }
    let shares = floor.map_or(running, |floor| shares(floor, batches, strays));
    for (batch, share) in batches.iter_mut().zip(shares).filter(|(batch, _)| batch.template.role == Role::Worker) {
        batch.required = batch.required.min(share - share % batch.template.hosts.max(1));
    }
    others.min(floor.map_or(scheduled, |floor| floor.members).saturating_sub(required(batches)))
}

/// How much of the floor is each batch's.
fn shares(floor: &GangSize, batches: &[Batch<'_>], strays: &Strays<'_>) -> Vec<u32> {
    let mut tasks = floor.tasks.clone();
    let share_of = |batch: &Batch<'_>| tasks.get_mut(&*batch.task).map_or(0, |task| take(task, batch.required));
    let mut shares: Vec<u32> = batches.iter().map(share_of).collect();
    let mut unassigned = floor.members.saturating_sub(shares.iter().sum());
    for (batch, share) in batches.iter().zip(&mut shares) {
        // A task's minimum leaves out the members that lack the task, and a group from before tasks has none.
        if batch.seen.off_task > 0 || strays.nameless > 0 || floor.tasks.is_empty() {
            *share += take(&mut unassigned, batch.required - *share);
        }
    }
    shares
}
