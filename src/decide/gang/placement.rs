//! Puts a pod in its gang: which PodGroup it joins, and the keys that say so.

use std::borrow::Cow;

use super::{Choice, Gang, GroupFormat, Membership, NoGang, backend, choice, formats, interface::Grouping};
use crate::decide::context::{Context, GroupLookup, Installed, Obstacle};
use crate::decide::keys::{Edit, Source, label_value::short_hash};
use crate::decide::policy::EnforcedPolicies;
use crate::model::{
    Field, Link, Manager, Parent, ParentKind, Pod, PodGroup, RayOwner, Scheduler, StringMapExt, UNKNOWN_UID, chain,
    names, pod_group,
};

/// The name of the group that raystamp would make for this pod's cluster, or why it makes none.
pub fn our_group(context: &Context<'_>) -> Result<String, NoGang> {
    if let Some(name) = &context.restored_group {
        return Ok(name.clone());
    }
    let owner_uid = match context.link {
        Link::Owner { kind: ParentKind::CLUSTER, uid, .. } if !uid.is_empty() => Some(uid),
        _ => None,
    };
    let is_unread = context.failed_look_ups().any(Obstacle::is_error);
    let uid = match context.cluster() {
        None if is_unread => owner_uid.ok_or(NoGang::ClusterNotFound),
        None => Err(NoGang::ClusterNotFound),
        Some(cluster) if cluster.kind == ParentKind::LEGACY_CLUSTER => Err(NoGang::LegacyCluster),
        // A cluster from a file may have no uid.
        Some(cluster) if cluster.uid.is_empty() => owner_uid.ok_or(NoGang::NoUid),
        Some(cluster) => Ok(&*cluster.uid),
    }?;
    context.settings.pod_groups.then(|| pod_group::name_for(uid)).ok_or(NoGang::PodGroupsOff)
}

/// A name of this namespace's own, for the group of a pod that is restored before its cluster. KAI tells groups apart by
/// their names alone, and the original may still run in another namespace. A second pass gives the same name.
pub fn restored_group(format: &GroupFormat, pod: &Pod, context: &Context<'_>, namespace: &str) -> Option<String> {
    if pod.is_stored() || !context.is_lookalike() || !context.settings.pod_groups {
        return None;
    }
    let (uid, hash) = (pod_group::uid_in(format.group_of(pod)?)?, short_hash(namespace));
    Some(pod_group::name_for(&[uid.get(..uid.len() - hash.len())?, &hash].concat()))
}

pub fn is_our_group(name: &str, context: &Context<'_>) -> bool {
    our_group(context).is_ok_and(|ours| ours == name)
}

/// The group of the pod's own choice. One that names our group is our own output.
pub fn own_group<'a>(format: &GroupFormat, pod: &'a Pod, context: &Context<'_>) -> Option<&'a str> {
    let has_owner = !pod.metadata.owner_references.is_empty();
    if context.replaces_group || (format.grouping.regroups)(&pod.metadata.annotations, &context.chain, has_owner) {
        return None;
    }
    format.group_of(pod).filter(|name| !is_our_group(name, context))
}

/// The PodGroups to look for, best first.
pub fn candidates(format: &GroupFormat, pod: &Pod, context: &Context<'_>) -> Vec<String> {
    let is_assigned = pod.is_stored() && pod.scheduler() != Some(names::DEFAULT_SCHEDULER);
    let given = || format.group_of(pod).filter(|name| is_assigned || is_our_group(name, context));
    if let Some(named) = own_group(format, pod, context).or_else(given) {
        return vec![named.to_owned()];
    }
    let cluster = context.cluster();
    let named = cluster.and_then(|cluster| cluster.annotations.filled(format.group_key));
    let kuberay_groups = kuberay_groups(format, cluster, context.link.cluster_name());
    // Ours exists only once a pod has named it, and KubeRay may have made an empty one since.
    named.map(str::to_owned).into_iter().chain(our_group(context)).chain(kuberay_groups).collect()
}

/// The names that KubeRay would give to a group for this cluster. Its name is known even where it wasn't found.
pub fn kuberay_groups(format: &GroupFormat, cluster: Option<&Parent>, name: Option<&str>) -> Vec<String> {
    if format.kuberay_queue_label.is_none() {
        return Vec::new();
    }
    let ray_job = cluster.and_then(|cluster| cluster.owner.as_ref()).filter(|owner| owner.kind == ParentKind::JOB);
    ray_job.map(|job| &*job.name).into_iter().chain(name).map(kuberay_group).collect()
}

pub fn is_kuberay_name(format: &GroupFormat, name: &str, context: &Context<'_>) -> bool {
    kuberay_groups(format, context.cluster(), context.link.cluster_name()).iter().any(|known| known == name)
}

pub fn kuberay_group(owner: &str) -> String {
    format!("ray-{owner}-pg")
}

/// Whether a candidate that exists is one for this pod. KubeRay gives the same name to the groups of a RayJob and of a
/// RayCluster that share a name, and to those of an object and of its successor.
pub fn may_join(format: &GroupFormat, pod: &Pod, context: &Context<'_>, group: &PodGroup) -> bool {
    let mut holders =
        std::iter::once(&pod.metadata.annotations).chain(context.cluster().map(|cluster| &cluster.annotations));
    let is_named = holders.any(|annotations| annotations.value(format.group_key) == Some(&group.name));
    let is_of_chain = |owner: &Option<RayOwner>| {
        let Some(owner) = owner else { return false };
        // Objects from files may have no uid.
        let is = |kind: ParentKind, name: &str, uid: &str| {
            kind == owner.kind && name == owner.name && (uid == owner.uid || matches!(uid, "" | UNKNOWN_UID))
        };
        matches!(context.link, Link::Owner { kind, name, uid } if is(kind, name, uid))
            || context
                .chain
                .iter()
                .any(|parent| is(parent.kind, &parent.name, &parent.uid) || parent.owner.as_ref() == Some(owner))
    };
    !group.is_deleting && (is_named || is_our_group(&group.name, context) || group.owners.iter().all(is_of_chain))
}

/// The pod's gang, and the edits that put it there. They stand or fall together.
pub fn place<'a>(pod: &'a Pod, context: &'a Context<'a>, policies: &'a EnforcedPolicies) -> (Gang<'a>, Vec<Edit<'a>>) {
    let (scheduler, move_to) = match choice::for_pod(pod, context, policies) {
        Choice::Gang(scheduler, move_to) => (scheduler, move_to),
        Choice::Neither(reason) => {
            // A submitter that would wait alone in KubeRay's group goes where it would without one.
            let move_to = context.replaces_group.then_some(names::DEFAULT_SCHEDULER);
            let left = formats().filter(|format| context.replaces_group && format.group_of(pod).is_some());
            let edits = left.map(|format| Edit::of(Field::Annotation, format.group_key, None, Source::Gang)).collect();
            return (Gang { scheduler: None, membership: Membership::NotRequested(reason), move_to }, edits);
        }
    };
    let format = &backend(scheduler).groups;
    let queue = queue_label(scheduler, pod, context, policies);
    let changed = queue.filter(|(key, queue)| pod.metadata.labels.filled(key) != Some(queue));
    let mut edits = Vec::from_iter(changed.map(|(key, queue)| Edit::new(Field::Label, key, queue, Source::Gang)));
    let membership = membership(scheduler, pod, context, policies, move_to.is_some());
    let mut gang = Gang { scheduler: Some(scheduler), membership, move_to };
    if matches!(gang.membership, Membership::NoGroup(_)) {
        edits.clear();
        if gang.move_to.take().is_some() {
            return (gang, edits);
        }
    }
    edits.extend(member_keys(format, pod, context, gang.group()));
    if matches!(gang.membership, Membership::LeftToScheduler(_)) {
        edits.extend(eviction_pause(format, pod, context));
    }
    // A pod that KubeRay meant for the other scheduler names a group there.
    if move_to.is_some() && pod.scheduler() != Some(names::DEFAULT_SCHEDULER) {
        let left = formats().filter(|other| other.scheduler != scheduler && other.group_of(pod).is_some());
        edits.extend(left.map(|other| Edit::of(Field::Annotation, other.group_key, None, Source::Gang)));
    }
    (gang, edits)
}

/// In an outage no replacement is admitted, so the scheduler would evict a gang that loses a pod. Only a leader that may
/// write groups can end the pause for a gang that is really stranded.
fn eviction_pause<'a>(format: &GroupFormat, pod: &Pod, context: &Context<'_>) -> Option<Edit<'a>> {
    let pause = format.grouping.eviction_pause?;
    if pod.is_stored() || pod.metadata.annotations.filled(pause.key).is_some() || our_group(context).is_err() {
        return None;
    }
    Some(Edit::new(Field::Annotation, pause.key, pause.grace_period, Source::Gang))
}

/// The label from which the scheduler takes a pod's queue, with the value that it should have.
fn queue_label<'a>(
    scheduler: Scheduler,
    pod: &'a Pod,
    context: &'a Context<'a>,
    policies: &'a EnforcedPolicies,
) -> Option<(&'static str, &'a str)> {
    let key = backend(scheduler).queue_label?;
    let from_chain = || Some(chain::find(&context.chain, Field::Label, key)?.0);
    Some((
        key,
        policies.queue(scheduler).map(|(queue, _)| queue).or(pod.metadata.labels.filled(key)).or_else(from_chain)?,
    ))
}

pub fn membership<'a>(
    scheduler: Scheduler,
    pod: &'a Pod,
    context: &'a Context<'a>,
    policies: &'a EnforcedPolicies,
    is_moved: bool,
) -> Membership<'a> {
    let format = &backend(scheduler).groups;
    match context.installed {
        // A pod on a scheduler that isn't there would wait for ever, and can't be moved back.
        Installed::Unknown if is_moved => Membership::NoGroup(NoGang::InstallationUnknown),
        Installed::No => Membership::NoGroup(NoGang::NotInstalled(scheduler)),
        _ if (format.grouping.takes_pod)(format, pod, context, policies, is_moved) => {
            Membership::LeftToScheduler(match &context.group {
                // It never moves a group that it has made.
                GroupLookup::Found(group) if format.group_of(pod) == Some(&group.name) => {
                    Some(group.fields.queue_name())
                }
                _ => (format.grouping.owners_queue)(&context.chain)
                    .or(queue_label(scheduler, pod, context, policies).map(|(_, queue)| queue)),
            })
        }
        _ => among_groups(format, pod, context, policies, is_moved),
    }
}

fn among_groups<'a>(
    format: &GroupFormat,
    pod: &'a Pod,
    context: &'a Context<'a>,
    policies: &EnforcedPolicies,
    is_moved: bool,
) -> Membership<'a> {
    let own = own_group(format, pod, context);
    // No group is made, or put in a queue, on a guess.
    let is_guess = context.failed_look_ups().any(Obstacle::is_error) || !policies.knows_queue(format.scheduler);
    match (own, &context.group) {
        // Under a policy's queue it waits for that group instead, or it would run in no queue at all.
        (Some(_), GroupLookup::None) if is_moved && policies.queue(format.scheduler).is_none() => {
            Membership::NoGroup(NoGang::NamedGroupMissing)
        }
        (Some(name), _) => Membership::Own(name),
        (None, GroupLookup::Found(group)) => {
            let is_free =
                matches!(group.manager, Manager::Scheduler(_)) && !group.status.has_started && !pod.is_scheduled;
            if is_free && is_our_group(&group.name, context) && !is_guess {
                Membership::Adopt(&group.name)
            } else {
                Membership::Join(&group.name)
            }
        }
        (None, GroupLookup::None) if !is_guess => {
            our_group(context).map_or_else(Membership::NoGroup, Membership::Create)
        }
        (None, _) => our_group(context).map_or_else(Membership::NoGroup, Membership::Wait),
    }
}

fn member_keys<'a>(format: &GroupFormat, pod: &'a Pod, context: &Context<'_>, group: Option<&str>) -> Vec<Edit<'a>> {
    let is_ours = group.is_some_and(|name| is_our_group(name, context));
    let Grouping { member_annotations, labels_every_member, replaces_task, .. } = format.grouping;
    let mut keys: Vec<(Field, &'static str, Cow<'a, str>)> = Vec::new();
    if let (Some(name), None) = (group, own_group(format, pod, context)) {
        keys.push((Field::Annotation, format.group_key, name.to_owned().into()));
        keys.extend(member_annotations.iter().map(|&(key, value)| (Field::Annotation, key, value.into())));
    }
    let gets_task = if replaces_task { is_ours } else { format.task_of(pod).is_none() };
    if gets_task {
        keys.extend(derived_task(format, pod, context).map(|task| (format.task_fields.0, format.task_key, task)));
    }
    if is_ours
        && let Some(key) = format.order_label
        && !pod.metadata.labels.contains_key(key)
    {
        keys.extend(replica_order(pod).map(|order| (Field::Label, key, order.to_string().into())));
    }
    let changes = keys.into_iter().filter(|(field, key, value)| pod.metadata.field(*field).value(key) != Some(value));
    let mut edits: Vec<Edit<'a>> =
        changes.map(|(field, key, value)| Edit::new(field, key, value, Source::Gang)).collect();

    // The controller watches pods by label.
    let has = |key: &str| pod.metadata.labels.contains_key(key);
    let is_labelled =
        if labels_every_member { has(names::GANG_MEMBER) } else { context.settings.watched_labels().any(has) };
    if is_ours && !is_labelled {
        edits.push(Edit::new(Field::Label, names::GANG_MEMBER, "true", Source::Record));
    }
    edits
}

pub fn derived_task<'a>(format: &GroupFormat, pod: &'a Pod, context: &Context<'_>) -> Option<Cow<'a, str>> {
    pod.group(context.role).map(|group| format.derived_task(context.role, group))
}

/// Highest for the first multi-host replica, so that each is filled before the next is begun.
fn replica_order(pod: &Pod) -> Option<u16> {
    pod.metadata.labels.filled(names::RAY_REPLICA)?;
    Some(u16::MAX - pod.metadata.labels.value(names::RAY_REPLICA_INDEX)?.parse::<u16>().ok()?)
}
