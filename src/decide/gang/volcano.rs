//! A Volcano pod's task and group.

use std::borrow::Cow;

use super::{
    membership::{Gang, Membership},
    scheduler::{self, Choice},
};
use crate::{
    decide::{
        context::{Context, GroupLookup},
        keys::edit::{Edit, Source},
        policy::selection::Selection,
    },
    model::{
        metadata::Field,
        names,
        parent::ParentKind,
        pod::{HEAD_GROUP, Link, Pod, Role},
        pod_group::{self, Manager},
    },
};

/// The name of the group that raystamp would make for this pod's cluster, or why it makes none.
fn our_group(context: &Context<'_>) -> Result<String, &'static str> {
    match context.cluster() {
        None => Err("its cluster was not found"),
        Some(_) if !context.settings.pod_groups => Err("its cluster has no PodGroup, and --pod-groups is off"),
        Some(cluster) if cluster.kind == ParentKind::LegacyCluster => {
            Err("Ray 1.x starts workers only once the head runs")
        }
        // A cluster from a file may have no uid.
        Some(cluster) if cluster.uid.is_empty() => match context.link {
            Link::Owner { uid, .. } if !uid.is_empty() => Ok(pod_group::name_for(uid)),
            _ => Err("its cluster has no uid to name a PodGroup by"),
        },
        Some(cluster) => Ok(pod_group::name_for(&cluster.uid)),
    }
}

/// The PodGroups to look for, best first. Empty when the plan won't need one.
pub fn candidates(pod: &Pod<'_>, context: &Context<'_>, policies: &Selection) -> Vec<String> {
    let Choice::Volcano { move_to } = scheduler::choose(pod, context, policies) else { return Vec::new() };
    if let Some(own) = pod.metadata.annotations.filled(names::GROUP_NAME) {
        return move_to.map(|_| own.to_owned()).into_iter().collect();
    }
    let cluster = context.cluster();
    let named = cluster.and_then(|cluster| cluster.annotations.filled(names::GROUP_NAME));
    let ray_job = cluster.and_then(|cluster| cluster.owner.as_ref()).filter(|owner| owner.kind == ParentKind::Job);
    let kuberay_owners = ray_job.map(|job| &*job.name).into_iter().chain(context.link.cluster_name());
    let kuberay_groups = kuberay_owners.map(|name| format!("ray-{name}-pg"));
    named.map(str::to_owned).into_iter().chain(kuberay_groups).chain(our_group(context)).collect()
}

/// The pod's place, and the edits that give it that place. They stand or fall together.
pub fn place<'a>(
    pod: &'a Pod<'a>,
    context: &'a Context<'a>,
    policies: &Selection,
    move_to: Option<&'a str>,
) -> (Gang<'a>, Vec<Edit<'a>>) {
    let own = pod.metadata.annotations.filled(names::GROUP_NAME);
    let ours = our_group(context);
    let is_ours = |name: &str| ours.as_deref() == Ok(name);
    let membership = match (own, &context.group) {
        (Some(name), lookup) if move_to.is_none() || matches!(lookup, GroupLookup::Found(_)) => Membership::Own(name),
        (_, GroupLookup::Unavailable) => Membership::Without("its PodGroup is unavailable"),
        (Some(_), _) => Membership::Without("the PodGroup that it names does not exist in its namespace"),
        (None, GroupLookup::Found(group)) if group.manager == Manager::Nobody && is_ours(&group.name) => {
            Membership::Adopt(&group.name)
        }
        (None, GroupLookup::Found(group)) => Membership::Join(&group.name),
        // A group keeps its queue for good, so it isn't made on a guess.
        (None, GroupLookup::None) if ours.is_ok() && !policies.knows_queue() => {
            Membership::Without("which queue a policy gives it is unknown")
        }
        (None, GroupLookup::None) => ours.clone().map_or_else(Membership::Without, Membership::Create),
    };
    let gang = Gang { membership, move_to };
    if gang.group().is_none() && move_to.is_some() {
        return (Gang { move_to: None, ..gang }, Vec::new());
    }

    let edit = |key: &'static str, value: Cow<'a, str>| Edit::new(Field::Annotation, key, value, Source::Volcano);
    let mut edits = Vec::new();
    if let (None, Some(name)) = (own, gang.group()) {
        edits.push(edit(names::GROUP_NAME, name.to_owned().into()));
    }
    if pod.metadata.annotations.filled(names::TASK_SPEC).is_none() {
        edits.extend(task_spec(pod, context.role).map(|task| edit(names::TASK_SPEC, task.into())));
    }
    // The controller watches pods by label, and would release a group whose members it can't see.
    let mut watched = context.settings.watched_labels();
    if gang.group().is_some_and(is_ours) && !watched.any(|key| pod.metadata.labels.get(key).is_some()) {
        edits.push(Edit::new(Field::Label, names::GANG_MEMBER, "true", Source::Record));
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
