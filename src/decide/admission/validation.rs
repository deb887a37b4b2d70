//! Whether a Ray object may be stored, judged by the pods that it will have.

use std::{collections::BTreeSet, sync::Arc};

use super::audit_mode::{audit_cost, key_work, try_audited};
use crate::decide::gang::escape::{self, KnownGroups};
use crate::decide::keys::held_back;
use crate::decide::keys::held_back::table::{Class, Rule};
use crate::decide::keys::{Reason, Source};
use crate::decide::policy::{MatchedPolicies, PodFacts, Shortfall, Shortfalls};
use crate::decide::{context::Context, plan::plan};
use crate::model::{
    ExpectedPod, Field, GROUP_LIMIT, Parent, Pod, RayObject, Scheduler, StringMap, StringMapExt, Switches,
};

/// On groups times keys. A tenant chooses both, so running out of time must not be a way round `require`.
const WORK_LIMIT: usize = 250_000;

/// What one version of an object's pods would get.
#[derive(Debug, Default)]
pub struct Assessment {
    /// Whether the object has no pod template. Its operator may add what is lacking, so it is only warned.
    pub is_guess: bool,
    /// Another workload that a pod template's labels name.
    pub rival: Option<Arc<Parent>>,
    work: usize,
    unread_groups: usize,
    /// What policies in Audit mode may still cost. `None` once that has run out.
    audit_budget: Option<usize>,
    /// A policy whose `require` wasn't checked, because the work is past the limit.
    unchecked: Option<String>,
    /// A policy whose gang some pod would escape, since it has no room for the annotations.
    escaped: Option<String>,
    /// The gang scheduler of the first pod that has one.
    scheduler: Option<Scheduler>,
    pods: BTreeSet<String>,
    enforced: Shortfalls,
    audited: Shortfalls,
    /// The object's annotations that are plainly meant for pods, and that no pod ends up with.
    undelivered: Vec<(String, &'static Rule)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consequence {
    Refused,
    /// By a policy in Audit mode.
    WouldRefuse,
    /// It was so before, or refusing would only stop an operator where no person reads the reason.
    Warned,
}

impl Assessment {
    pub fn new(object: &RayObject, expected_pods: &[ExpectedPod], audit_budget: usize) -> Self {
        let annotations = &object.metadata.annotations;
        let globs = expected_pods.first().map(|first| Switches::of(&first.chain));
        let globs = globs.map_or(0, |switches| switches.exclude.entries().len() + switches.copy_labels.entries().len());
        let each = expected_pods.first().map_or(0, |first| key_work(&first.chain));
        let work = each.saturating_mul(expected_pods.len()).saturating_mul(1 + globs / 8);
        let meant_for_pods = |(key, _): (&str, &str)| {
            let rule = held_back::rule(Field::Annotation, key).filter(|rule| rule.meant_for_pods)?;
            Some((key.to_owned(), rule))
        };
        let undelivered = if work <= WORK_LIMIT {
            annotations.pairs().filter_map(meant_for_pods).collect()
        } else {
            Default::default()
        };
        Self {
            work,
            undelivered,
            unread_groups: object.spec.unread_groups(),
            audit_budget: Some(audit_budget),
            ..Self::default()
        }
    }

    pub fn is_oversize(&self) -> bool {
        self.work > WORK_LIMIT || self.unread_groups > 0
    }

    pub fn was_audited(&self) -> bool {
        self.audit_budget.is_some()
    }

    pub fn add(&mut self, pod: &Pod, context: &Context<'_>, selected: &MatchedPolicies, groups: &KnownGroups) {
        let policies = &selected.enforced;
        if self.is_oversize() {
            self.audit_budget.take_if(|_| !selected.audited.is_empty());
            // Any group may be among those that are not looked at.
            let requiring =
                || selected.all.for_cluster(PodFacts::of(pod, context)).find(|policy| policy.checks_objects());
            self.unchecked = self.unchecked.take().or_else(|| Some(requiring()?.name.clone()));
            return;
        }
        let plan = plan(pod, context, policies);
        let is_crowded = plan.skips.iter().any(|skip| skip.source == Source::Gang && skip.reason == Reason::TooLarge);
        if is_crowded && self.escaped.is_none() {
            let with_queue = || Some(policies.queue(plan.gang.scheduler?)?.1);
            self.escaped = policies.forced().map(|(_, policy)| policy).or_else(with_queue).map(str::to_owned);
        }
        self.pods.insert(context.place(pod));
        self.enforced.add(pod, context, policies, &plan.edits, None);
        // The head comes first, and shows the submitter which scheduler the cluster is on.
        self.scheduler = self.scheduler.or(plan.gang.scheduler);
        let scheduler = self.scheduler;
        for escape in escape::of_expected(pod, context, policies, groups, scheduler) {
            self.enforced.add_one(pod, context, escape.requirement(), escape.fix);
        }
        self.audit_budget = self.audit_budget.and_then(|left| left.checked_sub(audit_cost(pod, context, selected)));
        if self.was_audited() {
            try_audited(pod, context, selected, &plan, &mut self.audited);
            for policy in selected.audited.iter().filter(|policy| policy.limits_gangs()) {
                let trial = policies.with(policy);
                let escapes = escape::of_expected(pod, context, &trial, groups, scheduler);
                for escape in escapes.into_iter().filter(|escape| escape.policy.name == policy.name) {
                    self.audited.add_one(pod, context, escape.requirement(), escape.fix);
                }
            }
        }
        self.undelivered.retain(|(key, _)| plan.edits.value(&pod.metadata, Field::Annotation, key).is_none());
    }

    /// A fault of the object as a whole. It is refused only if the stored version, `before`, didn't have it already.
    pub fn fault(&self, before: Option<&Self>, may_refuse: bool) -> Option<(Consequence, String)> {
        let (is_new, message) =
            self.oversize(before).or_else(|| self.escape(before)).or_else(|| self.rivalry(before))?;
        Some((if may_refuse && is_new { Consequence::Refused } else { Consequence::Warned }, message))
    }

    fn escape(&self, before: Option<&Self>) -> Option<(bool, String)> {
        let policy = self.escaped.as_ref()?;
        let message = format!(
            "RayPodPolicy {policy} puts the pods in a gang, but a pod template's annotations leave no room for its keys: shorten them"
        );
        Some((before.is_none_or(|before| before.escaped.is_none()), message))
    }

    fn rivalry(&self, before: Option<&Self>) -> Option<(bool, String)> {
        let rival = self.rival.as_ref()?;
        let label = rival.kind.declaration?.pod_label.as_ref()?;
        let message = format!(
            "a pod template has the label {label}, so its pods could count as those of {rival}: remove that label"
        );
        Some((before.is_none_or(|before| before.rival.is_none()), message))
    }

    /// Whether the object is too large to check. That counts as new if it has grown.
    fn oversize(&self, before: Option<&Self>) -> Option<(bool, String)> {
        let policy = self.unchecked.as_ref()?;
        let grew = before.is_none_or(|before| (self.unread_groups, self.work) > (before.unread_groups, before.work));
        let cause = if self.unread_groups > 0 {
            format!("the object has more than {GROUP_LIMIT} worker groups: use fewer")
        } else {
            format!(
                "the number of worker groups multiplied by the number of labels and annotations is above {WORK_LIMIT}: use fewer of either"
            )
        };
        Some((grew, format!("what RayPodPolicy {policy} requires cannot be checked, since {cause}")))
    }

    /// `before` is the stored version, on an update.
    pub fn findings<'a>(
        &'a self,
        before: Option<&'a Self>,
        may_refuse: bool,
    ) -> impl Iterator<Item = (Consequence, Shortfall<'a>)> {
        // What an unchecked version lacked is unknown, so nothing counts as new.
        let may_refuse = may_refuse && !self.is_guess && before.is_none_or(|before| before.unchecked.is_none());
        let counts = move |shortfall: &Shortfall<'_>, earlier: fn(&Self) -> &Shortfalls| {
            may_refuse && before.is_none_or(|before| earlier(before).is_outdone_by(shortfall, &before.pods))
        };
        let enforced = self.enforced.iter().map(move |shortfall| {
            let is_refused = counts(&shortfall, |before| &before.enforced);
            (if is_refused { Consequence::Refused } else { Consequence::Warned }, shortfall)
        });
        let audited = self.audited.iter().filter(move |shortfall| {
            before.is_none_or(Self::was_audited) && counts(shortfall, |before| &before.audited)
        });
        enforced.chain(audited.map(|shortfall| (Consequence::WouldRefuse, shortfall)))
    }

    /// Advice on each new annotation that is plainly meant for pods, and won't reach any.
    pub fn held_back(&self, before: Option<&StringMap>) -> Vec<String> {
        let new = self.undelivered.iter().filter(|(key, _)| before.is_none_or(|before| before.value(key).is_none()));
        let advice = |(key, rule): &(String, &Rule)| {
            let by_policy =
                if rule.class == Class::ByName { ", or have a RayPodPolicy name it in annotations.copy" } else { "" };
            format!("{key} will not reach the pods; put it in the pod templates{by_policy} ({})", rule.reason)
        };
        new.map(advice).collect()
    }
}
