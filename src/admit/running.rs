//! Compares a running pod with what it would get now.

use std::sync::Arc;

use super::admitter::Admitter;
use crate::{
    decide::{
        context::Obstacle,
        keys::drift::{Drift, unstamped},
        policy::selection::Selectable,
    },
    model::{names, parent::Parent, pod::Pod, policy::Scheduler},
    sources::{inventory::search::Search, pod_groups::writer::Writes},
};

pub struct Comparison {
    pub chain: Vec<Arc<Parent>>,
    pub drift: Drift,
    /// Whether a policy wants this pod kept up to date.
    pub syncs: bool,
}

impl Admitter {
    /// `None` if it is not a Ray pod.
    pub async fn compare(&self, pod: &Pod<'_>, search: Search<'_>) -> Option<Result<Comparison, Obstacle>> {
        let bare = unstamped(pod, &self.inventory.settings);
        let admitted = self.admit(&bare, None, search, Writes::None).await?;
        let context = &admitted.context;
        // After a failed look-up there is no telling, and above all nothing may be removed.
        if let Some(obstacle) = context.failed_look_ups().last() {
            return Some(Err(obstacle.clone()));
        }
        let plan = admitted.plan();
        let mut drift = Drift::new(
            pod,
            context.settings,
            &plan.edits,
            plan.gang.move_to.and(plan.gang.scheduler).map(Scheduler::name),
        );
        let waits = pod.metadata.annotations.filled(names::GROUP_NAME).is_some();
        let advice = if waits { "it is made once that is mended" } else { "mend that, then delete the pod" };
        drift.cannot_mend.extend(context.obstacles.iter().map(|obstacle| format!("the group: {obstacle}; {advice}")));
        let unapplied = admitted.unapplied(&plan).map(|unapplied| format!("the gang: {unapplied}"));
        drift.cannot_mend.extend(unapplied.or_else(|| Some(format!("the queue: {}", admitted.queue_difference()?))));
        // A slip in a policy must not strip running pods of its keys, or give them those that it withholds.
        for policy in admitted.policies.all.faulty_for(Selectable::of(&bare, context)) {
            let cause = format!("the policy {} is invalid, and may be meant for this pod", policy.name);
            match policy.faults.in_selection() {
                Some(_) if !drift.changes.is_empty() => drift.give_up(cause),
                _ => drift.keep_keys(cause),
            }
        }
        Some(Ok(Comparison {
            chain: context.chain.clone(),
            drift,
            syncs: admitted.policies.enforced.applied.iter().any(|policy| policy.sync),
        }))
    }
}
