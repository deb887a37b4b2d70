//! Whether a Ray object may be stored, judged by the pods that it will have.

use std::collections::BTreeSet;

use super::{
    context::Context,
    plan::plan,
    protected::{self, Class, Rule},
    rehearsal::rehearse,
    require::{Shortfall, Shortfalls},
};
use crate::model::{metadata::Field, pairs::Pairs, pod::Pod};

/// What one version of an object's pods would get.
#[derive(Debug, Default)]
pub struct Assessment {
    pods: BTreeSet<String>,
    enforced: Shortfalls,
    audited: Shortfalls,
    /// The object's held-back annotations that some pod ends up with.
    delivered: BTreeSet<String>,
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
    pub fn add(&mut self, annotations: &Pairs<'_>, pod: &Pod<'_>, context: &Context<'_>) {
        let policies = &context.policies.enforced;
        let plan = plan(pod, context, policies);
        self.pods.insert(pod.place(context.role));
        self.enforced.add(pod, context, policies, &plan, None);
        rehearse(pod, context, &plan, &mut self.audited);
        let held_back = annotations.iter().filter(|(key, _)| meant_for_pods(key).is_some());
        let delivered = held_back.filter(|(key, _)| plan.value(&pod.metadata, Field::Annotation, key).is_some());
        self.delivered.extend(delivered.map(|(key, _)| key.to_owned()));
    }

    /// `before` is the stored version, on an update.
    pub fn findings<'a>(
        &'a self,
        before: Option<&'a Self>,
        may_refuse: bool,
    ) -> impl Iterator<Item = (Consequence, Shortfall<'a>)> {
        let counts = move |shortfall: &Shortfall<'_>, earlier: fn(&Self) -> &Shortfalls| {
            may_refuse && before.is_none_or(|before| earlier(before).is_outdone_by(shortfall, &before.pods))
        };
        let enforced = self.enforced.iter().map(move |shortfall| {
            (
                if counts(&shortfall, |before| &before.enforced) { Consequence::Refused } else { Consequence::Warned },
                shortfall,
            )
        });
        let audited = self.audited.iter().filter(move |shortfall| counts(shortfall, |before| &before.audited));
        enforced.chain(audited.map(|shortfall| (Consequence::WouldRefuse, shortfall)))
    }

    /// Advice on each new annotation that is plainly meant for pods, and won't reach any.
    pub fn held_back(&self, annotations: &Pairs<'_>, before: Option<&Pairs<'_>>) -> Vec<String> {
        let undelivered = annotations.iter().filter(|(key, _)| !self.delivered.contains(*key));
        let new = undelivered.filter(|(key, _)| before.is_none_or(|before| before.get(key).is_none()));
        let advice = |(key, _): (&str, &str)| {
            let rule = meant_for_pods(key)?;
            let by_policy =
                if rule.class == Class::ByName { ", or have a RayPodPolicy name it in annotations.copy" } else { "" };
            Some(format!("{key} will not reach the pods; put it in the pod templates{by_policy} ({})", rule.reason))
        };
        new.filter_map(advice).collect()
    }
}

fn meant_for_pods(key: &str) -> Option<&'static Rule> {
    protected::rule(Field::Annotation, key).filter(|rule| rule.meant_for_pods)
}
