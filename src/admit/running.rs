//! Compares a running pod with what it would get now.

use std::sync::Arc;

use super::{Admitted, Admitter};
use crate::decide::admission::audit_mode::try_audited;
use crate::decide::keys::creator;
use crate::decide::keys::{Edits, drift::unstamped, record};
use crate::decide::{Drift, Limits, Obstacle, Plan, PodFacts, Policy, Shortfalls, gang};
use crate::model::{Parent, Pod, StringMapExt, names};
use crate::sources::Search;

pub struct Comparison {
    pub chain: Vec<Arc<Parent>>,
    pub drift: Drift,
    /// Whether a policy wants this pod kept up to date.
    pub syncs: bool,
    /// What `Context::sources` gave.
    pub sources: u64,
    /// What each policy in Audit mode would change or find lacking, unless this is for `sync`.
    pub trials: Vec<String>,
    /// Whether it has a key that its replacement would lack, since no creator was recorded.
    pub loses_creator: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Sync,
    Audit,
    /// With other settings than the server's, a key that it rightly wrote can look unwanted.
    AuditWithoutSettings,
}

impl Admitter {
    /// `None` if it is not a Ray pod.
    pub async fn compare(
        &self,
        pod: &Pod,
        purpose: Purpose,
        search: Search<'_>,
    ) -> Option<Result<Comparison, Obstacle>> {
        let mut bare = unstamped(pod, &self.inventory.settings);
        if purpose == Purpose::Sync {
            // A pod with no scheduler has no gang, so sync leaves that alone.
            bare.scheduler = None;
        }
        let admitted = self.inspect(&bare, None, search).await?;
        let context = &admitted.context;
        // After a failed look-up there is no telling, and above all nothing may be removed.
        if let Some(obstacle) =
            context.failed_look_ups().filter(|obstacle| obstacle.is_error() || purpose == Purpose::Sync).last()
        {
            return Some(Err(obstacle.clone()));
        }
        let is_orphan = context.chain.is_empty();
        // A slip in a policy must not strip running pods of its keys, or give them those that it withholds.
        let faulty: Vec<_> = admitted.policies.all.faulty_for(PodFacts::of(&bare, context)).collect();
        let blame = |policy: &Policy| format!("the policy {} is invalid, and may be meant for this pod", policy.name);
        let unknown_settings =
            (purpose == Purpose::AuditWithoutSettings).then(|| "the server's settings could not be read".to_owned());
        let unrecorded = if context.settings.record_creator { creator::unrecorded_top(&context.chain) } else { None };
        let limits = Limits {
            unknown_fact: unrecorded.map(|top| {
                format!("no creator was recorded for {top}, so a pod that is replaced loses this key. To record one, run raystamp audit --fix --creator-from KEY")
            }),
            no_removal: faulty.first().map(|policy| blame(policy)).or(unknown_settings),
            synced: (purpose == Purpose::Sync).then_some(&admitted.policies.all),
            orphaned: is_orphan.then_some(&admitted.policies.enforced),
        };
        let plan = admitted.plan();
        let mut drift = Drift::new(pod, context.settings, &plan, &limits);
        if !is_orphan {
            drift.cannot_fix.extend(gang_faults(pod, &admitted, &plan));
        }
        if let Some(policy) = faulty.iter().find(|policy| policy.faults.in_selection().is_some())
            && drift.needs_patch()
        {
            drift.give_up(blame(policy));
        }
        // Otherwise a tenant could have a pod given another cluster's labels, or taken out of a policy.
        let identity = record::identity(&bare, context);
        if let Some(stamped_as) = pod.metadata.labels.value(names::STAMPED_AS)
            && stamped_as != identity
            && !(is_orphan && stamped_as.starts_with(&identity))
        {
            drift.give_up(format_args!(
                "it was stamped as {stamped_as}, and its labels or owners now make it {identity}; undo that, or delete the pod"
            ));
        }
        let mut trials = Vec::new();
        if purpose != Purpose::Sync {
            let [mut unmet, mut would_be_unmet] = [Shortfalls::default(), Shortfalls::default()];
            // Only the plan knows where a value comes from, and it is of no use without the parent.
            if is_orphan {
                unmet.add(&drift.applied_to(pod), context, &admitted.policies.enforced, &Edits::default(), None);
            } else {
                unmet.add(&bare, context, &admitted.policies.enforced, &plan.edits, None);
                trials.extend(
                    try_audited(&bare, context, &admitted.policies, &plan, &mut would_be_unmet)
                        .iter()
                        .map(ToString::to_string),
                );
            }
            drift.unmet.extend(unmet.iter().map(|shortfall| shortfall.to_string()));
            trials.extend(would_be_unmet.iter().map(|shortfall| format!("once enforced, {shortfall}")));
        }
        Some(Ok(Comparison {
            loses_creator: unrecorded.is_some()
                && plan
                    .claims
                    .iter()
                    .any(|claim| claim.is_unknown_fact && pod.metadata.field(claim.field).contains_key(claim.key)),
            trials,
            chain: context.chain.clone(),
            drift,
            syncs: admitted.policies.enforced.syncs(),
            sources: context.sources(),
        }))
    }
}

fn gang_faults(pod: &Pod, admitted: &Admitted<'_>, plan: &Plan<'_>) -> Vec<String> {
    let waits = gang::named_group(&pod.metadata.annotations).is_some();
    let advice = if waits { "raystamp makes the PodGroup once that is fixed" } else { "fix that, then delete the pod" };
    let of_group = admitted.context.obstacles.iter().map(|obstacle| format!("the group: {obstacle}; {advice}"));
    let unapplied = admitted.unapplied(plan).map(|unapplied| format!("the gang: {unapplied}"));
    of_group.chain(unapplied.or_else(|| Some(format!("the queue: {}", admitted.queue_difference()?)))).collect()
}
