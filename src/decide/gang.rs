//! A pod's Volcano scheduler, task and group.

use std::{borrow::Cow, fmt};

use super::{
    context::{Context, GroupLookup},
    plan::{Edit, Source},
    policy::Selection,
};
use crate::model::{
    keys,
    metadata::Field,
    parent::ParentKind,
    pod::{DEFAULT_SCHEDULER, HEAD_GROUP, Link, Pod, Role},
    pod_group::{self, Keeper},
    policy::Schedule,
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
    /// Joins the group that Volcano made for the cluster, which raystamp takes over.
    Adopt(&'a str),
    /// Joins a group that raystamp must make before it answers.
    Create(String),
}

impl Default for Membership<'_> {
    fn default() -> Self {
        Self::Outside("it is not a head or a worker")
    }
}

impl fmt::Display for Membership<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Outside(reason) | Self::Without(reason) => reason,
            Self::Own(_) => "the pod names this group",
            Self::Join(_) => "the group exists already",
            Self::Adopt(_) => "raystamp adopts this group from Volcano",
            Self::Create(_) => "raystamp makes this group",
        })
    }
}

impl Gang<'_> {
    pub fn without(reason: &'static str) -> Self {
        Self { membership: Membership::Without(reason), move_to: None }
    }

    /// A warning, if the cluster names a group and the pod was given another.
    pub fn passed_over(&self, context: &Context<'_>) -> Option<String> {
        let was_chosen = !matches!(self.membership, Membership::Outside(_) | Membership::Own(_))
            && !matches!(context.group, GroupLookup::Unavailable);
        let named = context.cluster().filter(|_| was_chosen)?.annotations.filled(keys::GROUP_NAME)?;
        (self.group() != Some(named)).then(|| unusable_group(named))
    }

    pub fn group(&self) -> Option<&str> {
        match &self.membership {
            Membership::Outside(_) | Membership::Without(_) => None,
            Membership::Own(name) | Membership::Join(name) | Membership::Adopt(name) => Some(name),
            Membership::Create(name) => Some(name),
        }
    }
}

enum Intent<'a> {
    Outside(Membership<'static>),
    OnVolcano,
    MoveTo(&'a str),
}

fn intent<'a>(pod: &Pod<'_>, context: &Context<'a>, policies: &Selection) -> Intent<'a> {
    let schedulers = &context.settings.volcano_schedulers;
    let named = |name: Option<&str>| schedulers.iter().find(|known| Some(known.as_str()) == name);
    let outside = |reason: &'static str| Intent::Outside(Membership::Outside(reason));
    if !context.role.is_node() {
        return Intent::Outside(Membership::default());
    } else if policies.schedule() == Schedule::Never {
        return outside("a policy says Never");
    } else if named(pod.scheduler()).is_some() {
        return Intent::OnVolcano;
    } else if pod.scheduler() != Some(DEFAULT_SCHEDULER) {
        return outside("it has another scheduler");
    }
    let asked = context.cluster().and_then(|cluster| cluster.labels.get(keys::SCHEDULER_NAME));
    match named(asked)
        .or(schedulers.first().filter(|_| asked == Some("volcano") || policies.schedule() == Schedule::Always))
    {
        Some(scheduler) => Intent::MoveTo(scheduler),
        None => outside("nothing asks for Volcano"),
    }
}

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
pub fn candidates(pod: &Pod<'_>, context: &Context<'_>) -> Vec<String> {
    match (intent(pod, context, &context.policies.enforced), pod.metadata.annotations.filled(keys::GROUP_NAME)) {
        (Intent::Outside(_), _) | (Intent::OnVolcano, Some(_)) => return Vec::new(),
        (Intent::MoveTo(_), Some(own)) => return vec![own.to_owned()],
        (_, None) => {}
    }
    let cluster = context.cluster();
    let named = cluster.and_then(|cluster| cluster.annotations.filled(keys::GROUP_NAME));
    let ray_job = cluster.and_then(|cluster| cluster.owner.as_ref()).filter(|owner| owner.kind == ParentKind::Job);
    let kuberay_owners = ray_job.map(|job| &*job.name).into_iter().chain(context.link.cluster_name());
    let kuberay_groups = kuberay_owners.map(|name| format!("ray-{name}-pg"));
    named.map(str::to_owned).into_iter().chain(kuberay_groups).chain(our_group(context)).collect()
}

/// The pod's place, and the edits that give it that place. They stand or fall together.
pub fn decide<'a>(pod: &'a Pod<'a>, context: &'a Context<'a>, policies: &Selection) -> (Gang<'a>, Vec<Edit<'a>>) {
    let move_to = match intent(pod, context, policies) {
        Intent::Outside(membership) => return (Gang { membership, move_to: None }, Vec::new()),
        Intent::OnVolcano => None,
        Intent::MoveTo(scheduler) => Some(scheduler),
    };
    let (own, ours) = (pod.metadata.annotations.filled(keys::GROUP_NAME), our_group(context));
    let is_ours = |name: &str| ours.as_deref() == Ok(name);
    let membership = match (own, &context.group) {
        (Some(name), lookup) if move_to.is_none() || matches!(lookup, GroupLookup::Found(_)) => Membership::Own(name),
        (_, GroupLookup::Unavailable) => Membership::Without("its PodGroup is unavailable"),
        (Some(_), _) => Membership::Without("the PodGroup that it names does not exist in its namespace"),
        (None, GroupLookup::Found(group)) if group.keeper == Keeper::Nobody && is_ours(&group.name) => {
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
        edits.push(edit(keys::GROUP_NAME, name.to_owned().into()));
    }
    if pod.metadata.annotations.filled(keys::TASK_SPEC).is_none() {
        edits.extend(task_spec(pod, context.role).map(|task| edit(keys::TASK_SPEC, task.into())));
    }
    // The controller watches pods by label, and would release a group whose members it can't see.
    let mut watched = context.settings.watched_labels();
    if gang.group().is_some_and(is_ours) && !watched.any(|key| pod.metadata.labels.get(key).is_some()) {
        edits.push(Edit::new(Field::Label, keys::GANG_MEMBER, "true", Source::Record));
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

pub fn unusable_group(name: &str) -> String {
    format!(
        "the cluster names the PodGroup {name}, which is not in its namespace; a group in another namespace is never used"
    )
}
