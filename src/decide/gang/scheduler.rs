//! Which gang scheduler a pod is for.

use std::sync::Arc;

use crate::{
    decide::{context::Context, policy::selection::Selection},
    model::{
        chain,
        metadata::Field,
        names::{self, DEFAULT_SCHEDULER, KAI_SCHEDULER},
        parent::Parent,
        pod::Pod,
        policy::Scheduler,
        role::Role,
        settings::Settings,
    },
};

pub enum Choice<'a> {
    /// For this reason.
    Neither(&'static str),
    /// With the name to move the pod to, unless it is there already.
    Gang(Scheduler, Option<&'a str>),
}

/// `current` is the pod's `schedulerName`. A policy's `Always` wins over the chain's label, and neither takes a pod
/// from a scheduler that it names itself.
pub fn choose<'a>(
    role: Role,
    current: Option<&str>,
    chain: &[Arc<Parent>],
    settings: &'a Settings,
    policies: &Selection,
) -> Choice<'a> {
    let volcanos = &settings.volcano_schedulers;
    let known = |name: &str| match volcanos.iter().find(|known| *known == name) {
        Some(name) => Some((Scheduler::Volcano, name.as_str())),
        None => (name == KAI_SCHEDULER).then_some((Scheduler::Kai, KAI_SCHEDULER)),
    };
    let usual = |scheduler: Scheduler| Some((scheduler, scheduler.pick(volcanos.first()?.as_str(), KAI_SCHEDULER)));
    if !role.is_node() {
        return Choice::Neither("it is not a head or a worker");
    }
    let wanted = if current == Some(DEFAULT_SCHEDULER) {
        let label = chain::find(chain, Field::Label, names::SCHEDULER_NAME).map(|(name, _)| name);
        let asked = label.and_then(|name| known(name).or(usual(Scheduler::Volcano).filter(|_| name == "volcano")));
        let forced = policies.forced().map(|(scheduler, _)| scheduler);
        let found =
            asked.filter(|(scheduler, _)| forced.is_none_or(|forced| forced == *scheduler)).or(forced.and_then(usual));
        found.map(|(scheduler, name)| (scheduler, Some(name))).ok_or("nothing asks for Volcano or KAI")
    } else {
        current.and_then(known).map(|(scheduler, _)| (scheduler, None)).ok_or("it has another scheduler")
    };
    match wanted {
        Ok((scheduler, _)) if policies.forbids(scheduler) => Choice::Neither("a policy says Never"),
        Ok((scheduler, move_to)) => Choice::Gang(scheduler, move_to),
        Err(reason) => Choice::Neither(reason),
    }
}

pub fn for_pod<'a>(pod: &Pod, context: &Context<'a>, policies: &Selection) -> Choice<'a> {
    choose(context.role, pod.scheduler(), &context.chain, context.settings, policies)
}
