//! What each policy in Audit mode would have done to a pod.

use std::{collections::BTreeSet, fmt, sync::Arc};

use crate::decide::context::Context;
use crate::decide::keys::{Source, held_back};
use crate::decide::plan::{Plan, plan};
use crate::decide::policy::{MatchedPolicies, Shortfalls};
use crate::model::{Parent, Pod, Scheduler, StringMapExt};

/// On the `audit_cost` of one review. A policy on trial must make no one wait for an enforced verdict.
pub const AUDIT_LIMIT: usize = 20_000;
pub const NOT_AUDITED: &str =
    "audit: this is too large for policies in Audit mode to be tried in full; run raystamp audit";

/// Roughly the keys that `try_audited` will look at.
pub fn audit_cost(pod: &Pod, context: &Context<'_>, selected: &MatchedPolicies) -> usize {
    let own = pod.metadata.labels.len() + pod.metadata.annotations.len();
    selected.audited.len() * (10 + own + key_work(&context.chain))
}

/// The chain's keys, with one more for each 256 bytes of a value that a policy might read.
pub fn key_work(chain: &[Arc<Parent>]) -> usize {
    let weight = |(key, value): (&str, &str)| {
        1 + if value.len() < 256 || held_back::is_snapshot(key) { 0 } else { value.len() / 256 }
    };
    chain.iter().map(|parent| parent.labels.len() + parent.annotations.pairs().map(weight).sum::<usize>()).sum()
}

pub struct AuditedChange<'a> {
    pub policy: &'a str,
    /// The keys, or the scheduler or the queue, that would have been different. Never empty.
    pub changes: Vec<String>,
}

impl fmt::Display for AuditedChange<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "RayPodPolicy {} would change {}", self.policy, self.changes.join(", "))
    }
}

/// Also adds to `shortfalls` what those policies require and wouldn't get.
pub fn try_audited<'a>(
    pod: &Pod,
    context: &Context<'_>,
    selected: &'a MatchedPolicies,
    actual: &Plan<'_>,
    shortfalls: &mut Shortfalls,
) -> Vec<AuditedChange<'a>> {
    let enforced = &selected.enforced;
    let mut trials = Vec::new();
    for policy in &selected.audited {
        let policies = enforced.with(policy);
        let trial = plan(pod, context, &policies);
        shortfalls.add(pod, context, &policies, &trial.edits, Some(&policy.name));
        let edits = actual.edits.iter().chain(trial.edits.iter()).filter(|edit| edit.source != Source::Record);
        let touched: BTreeSet<_> = edits.map(|edit| (edit.field, edit.key)).collect();
        let differing = touched.into_iter().filter(|&(field, key)| {
            actual.edits.value(&pod.metadata, field, key) != trial.edits.value(&pod.metadata, field, key)
        });
        let mut changes: Vec<String> = differing.map(|(field, key)| format!("{field} {key}")).collect();
        if actual.gang.move_to != trial.gang.move_to {
            changes.push("the scheduler".to_owned());
        }
        let is_requeued = |scheduler: Scheduler| {
            policies.queue(scheduler).map(|(queue, _)| queue) != enforced.queue(scheduler).map(|(queue, _)| queue)
        };
        if trial.gang.group().is_some() && trial.gang.scheduler.is_some_and(is_requeued) {
            changes.push("the queue".to_owned());
        }
        if !changes.is_empty() {
            trials.push(AuditedChange { policy: &policy.name, changes });
        }
    }
    trials
}
