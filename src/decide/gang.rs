//! A pod's Volcano scheduler, task and group.

use std::borrow::Cow;

use super::{
    context::{Context, GroupLookup},
    plan::{Edit, Source},
};
use crate::model::{
    keys,
    metadata::Field,
    parent::ParentKind,
    pod::{HEAD_GROUP, Pod, Role},
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Gang<'a> {
    pub membership: Membership<'a>,
    /// The scheduler to move the pod to. Set only together with a group.
    pub move_to: Option<&'a str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Membership<'a> {
    /// Volcano doesn't schedule this pod, for this reason.
    Outside(&'static str),
    /// Volcano should schedule it, but it gets no group, for this reason.
    Without(&'static str),
    /// It names a group itself.
    Own(&'a str),
    Join(&'a str),
}

impl Default for Membership<'_> {
    fn default() -> Self {
        Self::Outside("it is not a head or a worker")
    }
}

impl Gang<'_> {
    pub fn without(reason: &'static str) -> Self {
        Self { membership: Membership::Without(reason), move_to: None }
    }

    pub fn group(&self) -> Option<&str> {
        match &self.membership {
            Membership::Outside(_) | Membership::Without(_) => None,
            Membership::Own(name) | Membership::Join(name) => Some(name),
        }
    }
}

enum Intent {
    Outside(Membership<'static>),
    OnVolcano,
}

fn intent(pod: &Pod<'_>, context: &Context<'_>) -> Intent {
    let schedulers = &context.settings.volcano_schedulers;
    if !context.role.is_node() {
        Intent::Outside(Membership::default())
    } else if schedulers.iter().any(|name| Some(name.as_str()) == pod.scheduler()) {
        Intent::OnVolcano
    } else {
        Intent::Outside(Membership::Outside("it has another scheduler"))
    }
}

/// The PodGroups to look for, best first. Empty when the plan won't need one.
pub fn candidates(pod: &Pod<'_>, context: &Context<'_>) -> Vec<String> {
    let own = pod.metadata.annotations.filled(keys::GROUP_NAME);
    match (intent(pod, context), own) {
        (Intent::Outside(_), _) | (Intent::OnVolcano, Some(_)) => return Vec::new(),
        (_, None) => {}
    }
    let cluster = context.cluster();
    let named = cluster.and_then(|cluster| cluster.annotations.filled(keys::GROUP_NAME));
    let ray_job = cluster.and_then(|cluster| cluster.owner.as_ref()).filter(|owner| owner.kind == ParentKind::Job);
    let kuberay_owners = ray_job.map(|job| &*job.name).into_iter().chain(context.link.cluster_name());
    let kuberay_groups = kuberay_owners.map(|name| format!("ray-{name}-pg"));
    named.map(str::to_owned).into_iter().chain(kuberay_groups).collect()
}

/// The pod's place, and the edits that give it that place. They stand or fall together.
pub fn decide<'a>(pod: &'a Pod<'a>, context: &'a Context<'a>) -> (Gang<'a>, Vec<Edit<'a>>) {
    if let Intent::Outside(membership) = intent(pod, context) {
        return (Gang { membership, move_to: None }, Vec::new());
    }
    let own = pod.metadata.annotations.filled(keys::GROUP_NAME);
    let membership = match (own, &context.group) {
        (Some(name), _) => Membership::Own(name),
        (None, GroupLookup::Found(group)) => Membership::Join(&group.name),
        (None, GroupLookup::Unavailable) => Membership::Without("its PodGroup is unavailable"),
        (None, GroupLookup::None) => Membership::Without("its cluster has no PodGroup"),
    };
    let gang = Gang { membership, move_to: None };
    let edit = |key: &'static str, value: Cow<'a, str>| Edit::new(Field::Annotation, key, value, Source::Volcano);
    let mut edits = Vec::new();
    if let (None, Some(name)) = (own, gang.group()) {
        edits.push(edit(keys::GROUP_NAME, name.to_owned().into()));
    }
    if pod.metadata.annotations.filled(keys::TASK_SPEC).is_none() {
        edits.extend(task_spec(pod, context.role).map(|task| edit(keys::TASK_SPEC, task.into())));
    }
    (gang, edits)
}

/// Volcano applies one pod's placement failure to every pod of the same task, so a shared wrong
/// value is worse than none.
fn task_spec<'a>(pod: &'a Pod<'_>, role: Role) -> Option<&'a str> {
    match pod.group(role)? {
        HEAD_GROUP if role == Role::Worker => Some("headgroup-worker"),
        group => Some(group),
    }
}
