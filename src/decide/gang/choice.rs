//! Which gang scheduler a pod is for.

use std::sync::Arc;

use super::{GroupFormat, NoGang, backend};
use crate::decide::{context::Context, policy::EnforcedPolicies};
use crate::model::names::{self, DEFAULT_SCHEDULER};
use crate::model::{Field, Parent, Pod, Role, Scheduler, Settings, chain};

pub enum Choice<'a> {
    Neither(NoGang),
    /// With the name to move the pod to, unless it is there already.
    Gang(Scheduler, Option<&'a str>),
}

/// The scheduler that a `schedulerName` means.
pub fn named<'a>(name: &str, settings: &'a Settings) -> Option<(Scheduler, &'a str)> {
    Scheduler::all().find_map(|scheduler| {
        Some((scheduler, (backend(scheduler).scheduler_names)(settings).into_iter().find(|known| *known == name)?))
    })
}

pub fn usual_name(scheduler: Scheduler, settings: &Settings) -> Option<&str> {
    (backend(scheduler).scheduler_names)(settings).first().copied()
}

/// The scheduler that the chain's label asks for.
pub fn asked_for<'a>(chain: &[Arc<Parent>], settings: &'a Settings) -> Option<(Scheduler, &'a str)> {
    let (label, _) = chain::find(chain, Field::Label, names::SCHEDULER_NAME)?;
    named(label, settings).or_else(|| {
        let scheduler = Scheduler::all().find(|scheduler| backend(*scheduler).label_value == label)?;
        Some((scheduler, usual_name(scheduler, settings)?))
    })
}

/// `current` is the pod's `schedulerName`. A policy's `Always` wins over the chain's label, and neither takes a pod
/// from a scheduler that it names itself.
pub fn choose<'a>(
    role: Role,
    current: Option<&str>,
    chain: &[Arc<Parent>],
    settings: &'a Settings,
    policies: &EnforcedPolicies,
) -> Choice<'a> {
    if !role.is_node() {
        return Choice::Neither(NoGang::NotANode);
    }
    let wanted = if current == Some(DEFAULT_SCHEDULER) {
        let mut found = asked_for(chain, settings);
        if let Some((forced, _)) = policies.forced()
            && found.is_none_or(|(asked, _)| asked != forced)
        {
            found = usual_name(forced, settings).map(|name| (forced, name));
        }
        found.map(|(scheduler, name)| (scheduler, Some(name))).ok_or(NoGang::NothingAsks)
    } else {
        current
            .and_then(|name| named(name, settings))
            .map(|(scheduler, _)| (scheduler, None))
            .ok_or(NoGang::OtherScheduler)
    };
    match wanted {
        Ok((scheduler, _)) if policies.forbids(scheduler) => Choice::Neither(NoGang::Forbidden),
        Ok((scheduler, move_to)) => Choice::Gang(scheduler, move_to),
        Err(reason) => Choice::Neither(reason),
    }
}

pub fn for_pod<'a>(pod: &Pod, context: &Context<'a>, policies: &EnforcedPolicies) -> Choice<'a> {
    if context.link.declaration().is_some() {
        return Choice::Neither(NoGang::OtherOperator);
    }
    if pod.has_scheduling_group {
        return Choice::Neither(NoGang::SchedulingGroup);
    }
    choose(context.role, pod.scheduler(), &context.chain, context.settings, policies)
}

/// A scheduler with a grouper gets a group of ours only where a label or a policy asks for that scheduler.
pub fn wants_our_group(
    format: &GroupFormat,
    chain: &[Arc<Parent>],
    settings: &Settings,
    policies: &EnforcedPolicies,
) -> bool {
    format.grouper.is_none()
        || asked_for(chain, settings).is_some_and(|(asked, _)| asked == format.scheduler)
        || policies.forced().is_some_and(|(forced, _)| forced == format.scheduler)
        || policies.queue(format.scheduler).is_some()
}
