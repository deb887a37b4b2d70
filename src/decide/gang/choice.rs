//! Which gang scheduler a pod is for.

use std::sync::Arc;

use super::{NoGang, backend};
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

/// `current` is the pod's `schedulerName`, and `home` the scheduler on which its cluster's gang runs. A policy's `Always`
/// wins over that, and that over the chain's label. Only the home takes a pod from the other gang scheduler, where
/// KubeRay's flag may have put it.
pub fn choose<'a>(
    role: Role,
    current: Option<&str>,
    home: Option<Scheduler>,
    chain: &[Arc<Parent>],
    settings: &'a Settings,
    policies: &EnforcedPolicies,
) -> Choice<'a> {
    if !role.is_node() {
        return Choice::Neither(NoGang::NotANode);
    }
    let asked = asked_for(chain, settings);
    let move_to = |scheduler: Scheduler| match asked {
        Some((asked, name)) if asked == scheduler => Some((scheduler, Some(name))),
        _ => Some((scheduler, Some(usual_name(scheduler, settings)?))),
    };
    let forced = policies.forced().map(|(forced, _)| forced);
    let home = home.filter(|home| !policies.forbids(*home) && forced.is_none_or(|forced| forced == *home));
    let wanted = if current == Some(DEFAULT_SCHEDULER) {
        forced.or(home).or(asked.map(|(asked, _)| asked)).and_then(move_to).ok_or(NoGang::NothingAsks)
    } else {
        match (current.and_then(|name| named(name, settings)), home) {
            (Some((own, _)), Some(home)) if own != home => move_to(home).ok_or(NoGang::OtherScheduler),
            (Some((own, _)), _) => Ok((own, None)),
            (None, _) => Err(NoGang::OtherScheduler),
        }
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
    choose(
        context.role,
        pod.scheduler(),
        context.home.map(|home| home.scheduler),
        &context.chain,
        context.settings,
        policies,
    )
}
