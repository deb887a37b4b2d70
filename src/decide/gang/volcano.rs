//! A Volcano pod's task and group.

use std::borrow::Cow;

use super::membership::{Gang, Membership};
use crate::{
    decide::{
        context::{Context, GroupLookup, Obstacle},
        keys::edit::{Edit, Source},
        policy::selection::Selection,
    },
    model::{
        expected_pods::UNKNOWN_UID,
        metadata::Field,
        names,
        parent::{Parent, ParentKind},
        pod::{Link, Pod},
        pod_group::{self, GroupOwner, Manager, PodGroup},
        policy::Scheduler,
        role::{HEAD_GROUP, Role},
        string_map::StringMapExt,
    },
};

/// The name of the group that raystamp would make for this pod's cluster, or why it makes none.
pub fn our_group(context: &Context<'_>) -> Result<String, &'static str> {
    let owner_uid = match context.link {
        Link::Owner { kind: ParentKind::Cluster, uid, .. } if !uid.is_empty() => Some(uid),
        _ => None,
    };
    let is_unread = context.failed_look_ups().any(Obstacle::is_error);
    let uid = match context.cluster() {
        None => owner_uid.filter(|_| is_unread).ok_or("its cluster was not found"),
        Some(cluster) if cluster.kind == ParentKind::LegacyCluster => {
            Err("Ray 1.x starts workers only once the head runs")
        }
        // A cluster from a file may have no uid.
        Some(cluster) if cluster.uid.is_empty() => owner_uid.ok_or("its cluster has no uid to name a PodGroup by"),
        Some(cluster) => Ok(&*cluster.uid),
    }?;
    context
        .settings
        .pod_groups
        .then(|| pod_group::name_for(uid))
        .ok_or("its cluster has no PodGroup, and --pod-groups is off")
}

/// The PodGroups to look for, best first.
pub fn candidates(pod: &Pod, context: &Context<'_>) -> Vec<String> {
    if let Some(own) = pod.metadata.annotations.filled(names::GROUP_NAME) {
        return vec![own.to_owned()];
    }
    let cluster = context.cluster();
    let named = cluster.and_then(|cluster| cluster.annotations.filled(names::GROUP_NAME));
    let kuberay_groups = kuberay_groups(cluster, context.link.cluster_name());
    named.map(str::to_owned).into_iter().chain(kuberay_groups).chain(our_group(context)).collect()
}

/// The names that KubeRay would give to a group for this cluster. Its name is known even where it wasn't found.
pub fn kuberay_groups<'a>(cluster: Option<&'a Parent>, name: Option<&'a str>) -> impl Iterator<Item = String> {
    let ray_job = cluster.and_then(|cluster| cluster.owner.as_ref()).filter(|owner| owner.kind == ParentKind::Job);
    ray_job.map(|job| &*job.name).into_iter().chain(name).map(|name| format!("ray-{name}-pg"))
}

/// Whether a candidate that exists is one for this pod. KubeRay gives the same name to the groups of a RayJob and of a
/// RayCluster that share a name, and to those of an object and of its successor.
pub fn may_join(pod: &Pod, context: &Context<'_>, group: &PodGroup) -> bool {
    let mut holders =
        std::iter::once(&pod.metadata.annotations).chain(context.cluster().map(|cluster| &cluster.annotations));
    let is_named = holders.any(|annotations| annotations.value(names::GROUP_NAME) == Some(&group.name));
    let is_of_chain = |owner: &GroupOwner| {
        let GroupOwner::Ray(owner) = owner else { return false };
        // Objects from files may have no uid.
        let is = |kind: ParentKind, name: &str, uid: &str| {
            kind == owner.kind && *name == *owner.name && (*uid == *owner.uid || matches!(uid, "" | UNKNOWN_UID))
        };
        matches!(context.link, Link::Owner { kind, name, uid } if is(kind, name, uid))
            || context
                .chain
                .iter()
                .any(|parent| is(parent.kind, &parent.name, &parent.uid) || parent.owner.as_ref() == Some(owner))
    };
    !group.is_deleting
        && (is_named || our_group(context).as_deref() == Ok(&group.name) || group.owners.iter().all(is_of_chain))
}

/// The pod's place, and the edits that give it that place. They stand or fall together.
pub fn place<'a>(
    pod: &'a Pod,
    context: &'a Context<'a>,
    policies: &Selection,
    move_to: Option<&'a str>,
) -> (Gang<'a>, Vec<Edit<'a>>) {
    let named = pod.metadata.annotations.filled(names::GROUP_NAME);
    let ours = our_group(context);
    let is_ours = |name: &str| ours.as_deref() == Ok(name);
    // A pod that already names our group is our own output.
    let own = named.filter(|name| !is_ours(name));
    // No group is made, or put in a queue, on a guess.
    let is_guess = context.failed_look_ups().any(Obstacle::is_error) || !policies.knows_queue(Scheduler::Volcano);
    let membership = match (own, &context.group) {
        (Some(name), _) if move_to.is_none() => Membership::Own(name),
        (_, GroupLookup::NoVolcano) => Membership::Without("Volcano is not installed"),
        (Some(name), GroupLookup::Found(_) | GroupLookup::Unavailable) => Membership::Own(name),
        (Some(_), GroupLookup::None) => {
            Membership::Without("the PodGroup that it names does not exist in its namespace")
        }
        (None, GroupLookup::Found(group)) => {
            let is_free = matches!(group.manager, Manager::Nobody(_)) && !group.has_started && !pod.is_placed;
            if is_free && is_ours(&group.name) && !is_guess {
                Membership::Adopt(&group.name)
            } else {
                Membership::Join(&group.name)
            }
        }
        (None, GroupLookup::None) if !is_guess => ours.clone().map_or_else(Membership::Without, Membership::Create),
        (None, _) => ours.clone().map_or_else(Membership::Without, Membership::Wait),
    };
    let gang = Gang { scheduler: Some(Scheduler::Volcano), membership, move_to };
    if gang.group().is_none() && move_to.is_some() {
        return (Gang { move_to: None, ..gang }, Vec::new());
    }

    let edit = |key: &'static str, value: Cow<'a, str>| Edit::new(Field::Annotation, key, value, Source::Gang);
    let mut edits = Vec::new();
    if let (None, Some(name)) = (named, gang.group()) {
        edits.push(edit(names::GROUP_NAME, name.to_owned().into()));
    }
    if pod.task().is_none() {
        edits.extend(pod.group(context.role).map(|group| edit(names::TASK_SPEC, task_of(context.role, group).into())));
    }
    // The controller watches pods by label, and would release a group whose members it can't see.
    let mut watched = context.settings.watched_labels();
    if gang.group().is_some_and(is_ours) && !watched.any(|key| pod.metadata.labels.value(key).is_some()) {
        edits.push(Edit::new(Field::Label, names::GANG_MEMBER, "true", Source::Record));
    }
    (gang, edits)
}

/// Volcano applies one pod's placement failure to every pod of the same task, so a shared wrong value is worse than none.
pub fn task_of(role: Role, group: &str) -> &str {
    if role == Role::Worker && group == HEAD_GROUP { "headgroup-worker" } else { group }
}
