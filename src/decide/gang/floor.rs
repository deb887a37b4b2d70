//! What a gang asks for once it has started. It never asks for pods that it hasn't yet had, since growth that doesn't
//! fit would keep out every replacement. Nor does it go below its floor, or two gangs would split the room that is free.
//!
//! The floor of a worker group is its `minReplicas`, or what it had before a rise of that. The stored group remembers
//! the second, so a new leader knows it too.

use super::GroupFormat;
use super::group_size::{Batch, Strays, take};
use crate::model::{GangSize, Role};

#[derive(Clone, Copy, Debug)]
pub struct Started<'a> {
    /// What the group asks for now.
    pub stored: &'a GangSize,
    /// Whether its missing pods have had their time to start together.
    pub is_stalled: bool,
}

/// Lowers each batch's `required`. `others` are the further pods of any worker group that a whole gang needs, which are
/// part of the floor unless the `minimums_fit`. Returns how many of those it still asks for.
pub(super) fn lower(
    format: &GroupFormat,
    Started { stored, is_stalled }: Started<'_>,
    batches: &mut [Batch<'_>],
    strays: &Strays<'_>,
    others: u32,
    minimums_fit: bool,
) -> u32 {
    let mut tasks = stored.tasks.clone();
    let asked_of = |batch: &Batch<'_>| tasks.get_mut(&*batch.task).map_or(0, |task| take(task, batch.required));
    let asked: Vec<u32> = batches.iter().map(asked_of).collect();
    let mut unassigned = stored.members.saturating_sub(asked.iter().sum());
    let mut nameless = strays.nameless_scheduled;
    let mut spare = 0;
    let has_lost_all = nameless == 0 && batches.iter().all(|batch| batch.seen.scheduled == 0);
    for (batch, mut asked) in batches.iter_mut().zip(asked) {
        // A task's minimum leaves out the members that lack the task, and an old CRD drops it.
        if batch.seen.off_task > 0 || strays.nameless > 0 || stored.tasks.is_empty() {
            asked += take(&mut unassigned, batch.required - asked);
        }
        // With no sub-groups and no order, only the minimum keeps a multi-host replica whole.
        let is_rigid =
            batch.is_multi_host() && asked > 0 && stored.sub_groups.is_empty() && format.order_label.is_none();
        if batch.template.role != Role::Worker || is_rigid {
            continue;
        }
        let scheduled = batch.seen.scheduled + take(&mut nameless, batch.required.saturating_sub(batch.seen.scheduled));
        let whole = scheduled - scheduled % batch.template.hosts.max(1);
        let minimum = batch.required.min(batch.template.fewest);
        batch.required = if has_lost_all {
            // It starts again whole, at the size that it had.
            if asked == 0 { batch.required } else { asked.max(minimum) }
        } else if whole < batch.required && !is_stalled {
            asked
        } else if whole < minimum {
            minimum.min(asked)
        } else if format.evicts_short_gangs {
            // Else a worker that it can spare would cost the whole gang, if it were lost while raystamp is down.
            minimum
        } else {
            whole.min(batch.required)
        };
        spare += scheduled.saturating_sub(batch.required);
    }
    if has_lost_all {
        return others;
    }
    let spare = spare + nameless;
    others.min(if is_stalled && minimums_fit { spare } else { spare.max(unassigned) })
}
