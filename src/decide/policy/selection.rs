//! Which policies apply to a pod, and in what order.

use std::{cmp::Reverse, sync::Arc};

use super::{Policy, key_rules::KeyCopy, label_index::LabelIndex};
use crate::decide::{context::Context, keys::held_back};
use crate::model::{Field, KeySource, Origin, Parent, Pod, PolicyMode, Role, Schedule, Scheduler, Switches};

/// Every policy, strongest first.
#[derive(Debug, Default)]
pub struct PolicySet {
    policies: Vec<Arc<Policy>>,
    index: LabelIndex,
    /// The mode of the strictest policy that needs Namespaces.
    namespace_use: Option<PolicyMode>,
    /// The policies have never been read.
    unknown: bool,
}

/// What selectors look at. `None` is something that couldn't be found.
#[derive(Clone, Copy)]
pub struct PodFacts<'a> {
    pub role: Role,
    pub group: Option<&'a str>,
    pub parent: Option<&'a Parent>,
    pub namespace: Option<&'a KeySource>,
}

impl<'a> PodFacts<'a> {
    pub fn of(pod: &'a Pod, context: &'a Context<'_>) -> Self {
        let parent = context.chain.first().map(|parent| &**parent);
        Self { role: context.role, group: context.worker_group(pod), parent, namespace: context.namespace.as_deref() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Selected,
    /// A selector needs an object that couldn't be found.
    Undecided,
    /// By this field of the policy.
    LeftOut(&'static str),
}

/// The policies that a plan follows, strongest first.
#[derive(Clone, Debug, Default)]
pub struct EnforcedPolicies {
    pub applied: Vec<Arc<Policy>>,
    /// These give nothing, but still withhold: a key that is missing can be added later, and one
    /// that has leaked can't be taken back.
    undecided: Vec<Arc<Policy>>,
    /// The policies that limit the gang of the pod's cluster, each with whether it surely applies. A gang has one queue
    /// and one priority, so `roles` and `groups` don't count, or the first pod to arrive would decide.
    of_gang: Vec<(Arc<Policy>, Verdict)>,
    unknown: bool,
}

#[derive(Clone, Debug, Default)]
pub struct MatchedPolicies {
    pub enforced: EnforcedPolicies,
    pub audited: Vec<Arc<Policy>>,
    /// What they were selected from, for a look at the other pods of the gang.
    pub all: Arc<PolicySet>,
}

impl MatchedPolicies {
    /// In either mode.
    pub fn limits_gangs(&self) -> bool {
        !self.enforced.of_gang.is_empty() || self.audited.iter().any(|policy| policy.limits_gangs())
    }
}

fn strength(policy: &Policy) -> (Reverse<i32>, &str) {
    (Reverse(policy.priority), &policy.name)
}

impl PolicySet {
    pub fn new(mut policies: Vec<Arc<Policy>>) -> Self {
        policies.sort_by(|a, b| strength(a).cmp(&strength(b)));
        let used_by =
            |mode: &PolicyMode| policies.iter().any(|policy| policy.mode == *mode && policy.needs_namespace());
        Self {
            namespace_use: [PolicyMode::Enforce, PolicyMode::Audit].into_iter().find(used_by),
            index: LabelIndex::new(&policies),
            policies,
            unknown: false,
        }
    }

    pub fn unknown() -> Self {
        Self { unknown: true, ..Self::default() }
    }

    pub fn enforced(&self) -> impl Iterator<Item = &Arc<Policy>> {
        self.policies.iter().filter(|policy| policy.mode == PolicyMode::Enforce)
    }

    /// The enforced policies that may select some pod of this one's cluster.
    pub fn for_cluster(&self, subject: PodFacts<'_>) -> impl Iterator<Item = &Arc<Policy>> {
        self.enforced().filter(move |policy| !matches!(policy.cluster_verdict(subject), Verdict::LeftOut(_)))
    }

    pub fn namespace_use(&self) -> Option<PolicyMode> {
        self.namespace_use
    }

    pub fn faulty(&self) -> impl Iterator<Item = &Arc<Policy>> {
        self.policies.iter().filter(|policy| !policy.faults.0.is_empty())
    }

    /// The enforced policies with a fault that may be meant to act on this pod.
    pub fn faulty_for(&self, subject: PodFacts<'_>) -> impl Iterator<Item = &Arc<Policy>> {
        let may_be_meant = move |policy: &&Arc<Policy>| match policy.verdict(subject) {
            Verdict::LeftOut(field) => {
                policy.faults.0.iter().any(|fault| fault.path.first().is_none_or(|first| first == field))
            }
            _ => true,
        };
        self.faulty().filter(|policy| policy.mode == PolicyMode::Enforce).filter(may_be_meant)
    }

    pub fn select(self: &Arc<Self>, subject: PodFacts<'_>) -> MatchedPolicies {
        let places = self.index.candidates(subject.namespace, subject.parent);
        let candidates = || places.iter().filter_map(|place| self.policies.get(*place));
        let limiting = candidates().filter(|policy| policy.mode == PolicyMode::Enforce && policy.limits_gangs());
        let verdicts = limiting.map(|policy| (policy, policy.cluster_verdict(subject)));
        let of_gang = verdicts
            .filter(|(_, verdict)| !matches!(verdict, Verdict::LeftOut(_)))
            .map(|(policy, verdict)| (Arc::clone(policy), verdict));
        let enforced =
            EnforcedPolicies { of_gang: of_gang.collect(), unknown: self.unknown, ..EnforcedPolicies::default() };
        let mut selected = MatchedPolicies { enforced, audited: Vec::new(), all: Arc::clone(self) };
        for policy in candidates() {
            let list = match (policy.verdict(subject), policy.mode) {
                (Verdict::Selected, PolicyMode::Enforce) => &mut selected.enforced.applied,
                (Verdict::Undecided, PolicyMode::Enforce) => &mut selected.enforced.undecided,
                (Verdict::Selected, PolicyMode::Audit) => &mut selected.audited,
                _ => continue,
            };
            list.push(Arc::clone(policy));
        }
        selected
    }
}

impl Policy {
    pub fn verdict(&self, subject: PodFacts<'_>) -> Verdict {
        if self.roles.as_ref().is_some_and(|roles| !roles.contains(&subject.role)) {
            return Verdict::LeftOut("roles");
        }
        match self.cluster_verdict(subject) {
            left_out @ Verdict::LeftOut(_) => left_out,
            _ if self.groups.as_ref().is_some_and(|groups| !groups.matches(subject.group.unwrap_or_default())) => {
                Verdict::LeftOut("groups")
            }
            verdict => verdict,
        }
    }

    fn cluster_verdict(&self, subject: PodFacts<'_>) -> Verdict {
        let mut verdict = Verdict::Selected;
        for (field, selector, labels) in [
            (
                "namespaceSelector",
                &self.namespace_selector,
                subject.namespace.map(|namespace| namespace.field(Field::Label)),
            ),
            ("clusterSelector", &self.cluster_selector, subject.parent.map(|parent| &parent.labels)),
        ] {
            match (selector, labels) {
                (Some(selector), Some(labels)) if !selector.matches(labels) => return Verdict::LeftOut(field),
                (Some(_), None) => verdict = Verdict::Undecided,
                _ => {}
            }
        }
        // A guess could reach pods that the policy was never meant for.
        self.faults.in_selection().map_or(verdict, Verdict::LeftOut)
    }
}

impl EnforcedPolicies {
    /// What the selection would be if `policy` were enforced.
    pub fn with(&self, policy: &Arc<Policy>) -> Self {
        let mut selection = self.clone();
        selection.applied.push(Arc::clone(policy));
        selection.applied.sort_by(|a, b| strength(a).cmp(&strength(b)));
        if policy.limits_gangs() {
            selection.of_gang.push((Arc::clone(policy), Verdict::Selected));
            selection.of_gang.sort_by(|a, b| strength(&a.0).cmp(&strength(&b.0)));
        }
        selection
    }

    pub fn is_undecided(&self, name: &str) -> bool {
        self.undecided.iter().any(|policy| policy.name == name)
    }

    pub fn needs_namespace(&self) -> bool {
        self.of_gang.iter().any(|(_, verdict)| *verdict == Verdict::Undecided)
            || self.withholding().any(Policy::needs_namespace)
    }

    /// The name of the policy that turns off the built-in copy.
    pub fn disinherited_by(&self) -> Option<&str> {
        let strongest = self.applied.iter().find(|policy| policy.inherit.is_some());
        let refusing = strongest.into_iter().chain(&self.undecided).find(|policy| policy.inherit == Some(false));
        refusing.map(|policy| policy.name.as_str()).or(self.unknown.then_some("(unread)"))
    }

    pub fn excluded_by(&self, field: Field, key: &str) -> Option<&str> {
        self.withholding().find(|policy| policy.rules(field).exclude.matches(key)).map(|policy| policy.name.as_str())
    }

    /// Whether a parent's ordinary annotation is copied.
    pub fn lets_through(&self, key: &str, switches: &Switches) -> bool {
        let mut copies = self.applied.iter().flat_map(|policy| &policy.annotations.copy);
        let is_offered = (self.disinherited_by().is_none() && !switches.exclude.matches(key))
            || copies.any(|copy| copy.from == Origin::Parent && copy.original.is_none() && copy.keys.matches(key));
        let is_reserved = self.exclusive(Field::Annotation, key).is_some_and(|(_, copy)| copy.from != Origin::Parent);
        is_offered && !is_reserved && self.excluded_by(Field::Annotation, key).is_none()
    }

    /// The strongest rule that lets one source alone give this key, and its policy's name.
    pub fn exclusive(&self, field: Field, key: &str) -> Option<(&str, &KeyCopy)> {
        let reaches =
            |copy: &KeyCopy| copy.keys.names(key) || (copy.keys.matches(key) && held_back::rule(field, key).is_none());
        self.applied.iter().find_map(|policy| {
            Some((&*policy.name, policy.rules(field).copy.iter().find(|copy| copy.exclusive && reaches(copy))?))
        })
    }

    /// Whether a policy that is no weaker than `claimant` would put the workload's own value of the key over the pod's.
    pub fn overwrites_from_workload(&self, field: Field, key: &str, claimant: &str) -> bool {
        let rank = self.applied.iter().position(|policy| policy.name == claimant).unwrap_or_default();
        let mut copies = self.applied.iter().take(rank + 1).flat_map(|policy| &policy.rules(field).copy);
        copies.any(|copy| copy.from != Origin::Namespace && copy.overwrite && copy.keys.matches(key))
    }

    /// What the strongest policy that speaks of this scheduler says, and that policy's place in `applied`.
    fn schedule_of(&self, scheduler: Scheduler) -> Option<(usize, Schedule)> {
        self.applied.iter().enumerate().find_map(|(rank, policy)| Some((rank, policy.schedule(scheduler)?)))
    }

    pub fn speaks_of_gangs(&self) -> bool {
        !self.of_gang.is_empty() || self.forced().is_some()
    }

    /// Whether one of them wants the running pod kept up to date.
    pub fn syncs(&self) -> bool {
        self.applied.iter().any(|policy| policy.sync)
    }

    pub fn forbids(&self, scheduler: Scheduler) -> bool {
        matches!(self.schedule_of(scheduler), Some((_, Schedule::Never)))
    }

    /// The scheduler that a policy says `Always` for, and that policy's name.
    pub fn forced(&self) -> Option<(Scheduler, &str)> {
        let rank = |scheduler: Scheduler| {
            self.schedule_of(scheduler)
                .filter(|(_, schedule)| *schedule == Schedule::Always)
                .map(|(rank, _)| (rank, scheduler))
        };
        let (rank, scheduler) = Scheduler::all().filter_map(rank).min_by_key(|(rank, _)| *rank)?;
        Some((scheduler, &self.applied.get(rank)?.name))
    }

    /// The queue, and the name of the policy that gives it.
    pub fn queue(&self, scheduler: Scheduler) -> Option<(&str, &str)> {
        let policy = self.with_queue(scheduler)?;
        Some((policy.queue(scheduler)?, &policy.name))
    }

    pub fn with_queue(&self, scheduler: Scheduler) -> Option<&Policy> {
        self.limiting(scheduler).find(|policy| policy.queue(scheduler).is_some())
    }

    /// Those that name a queue or priority classes for this scheduler.
    pub fn limiting(&self, scheduler: Scheduler) -> impl Iterator<Item = &Policy> {
        let sure = self.of_gang.iter().filter(|(_, verdict)| *verdict == Verdict::Selected);
        sure.map(|(policy, _)| &**policy).filter(move |policy| policy.limits(scheduler))
    }

    /// Those that don't let a gang on this scheduler name that priority class.
    pub fn forbidding_class<'s>(&'s self, scheduler: Scheduler, class: &str) -> impl Iterator<Item = &'s Policy> {
        self.limiting(scheduler).filter(move |policy| {
            policy.priority_classes(scheduler).is_some_and(|allowed| allowed.iter().all(|name| name.0 != class))
        })
    }

    pub fn knows_queue(&self, scheduler: Scheduler) -> bool {
        let strongest = self.of_gang.iter().find(|(policy, _)| policy.queue(scheduler).is_some());
        !self.unknown && strongest.is_none_or(|(_, verdict)| *verdict == Verdict::Selected)
    }

    fn withholding(&self) -> impl Iterator<Item = &Policy> {
        self.applied.iter().chain(&self.undecided).map(|policy| &**policy)
    }
}
