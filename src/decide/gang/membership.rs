//! A pod's place in a gang.

use std::fmt;

use super::{GroupFormat, backend};
use crate::decide::context::{Context, GroupLookup, Installed};
use crate::decide::policy::EnforcedPolicies;
use crate::model::{Manager, Pod, Scheduler, StringMapExt, names::DEFAULT_SCHEDULER};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gang<'a> {
    /// The one that the pod is meant for.
    pub scheduler: Option<Scheduler>,
    pub membership: Membership<'a>,
    /// The `schedulerName` to give the pod.
    pub move_to: Option<&'a str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Membership<'a> {
    /// No gang scheduler is meant to schedule this pod.
    NotRequested(NoGang),
    /// One should, but the pod gets no group.
    NoGroup(NoGang),
    /// It names a group itself.
    Own(&'a str),
    Join(&'a str),
    /// Joins the group that the scheduler made for the cluster, which raystamp takes over.
    Adopt(&'a str),
    /// Names a group that the leader makes, if it hasn't yet.
    Create(String),
    /// Names a group that raystamp can't make yet. The scheduler leaves the pod Pending until it does.
    Wait(String),
    /// The scheduler makes the group, in this queue if one is known.
    LeftToScheduler(Option<&'a str>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoGang {
    #[error("it is not a head or a worker")]
    NotANode,
    #[error("nothing asks for {}", Scheduler::all().map(Scheduler::name).collect::<Vec<_>>().join(" or "))]
    NothingAsks,
    #[error("raystamp makes gangs only for RayClusters")]
    OtherOperator,
    #[error("it has another scheduler")]
    OtherScheduler,
    #[error("it has a schedulingGroup, which is a gang of Kubernetes' own")]
    SchedulingGroup,
    #[error("a policy says Never")]
    Forbidden,
    #[error("{} is not installed", .0.name())]
    NotInstalled(Scheduler),
    #[error("it is not known whether its scheduler is installed")]
    InstallationUnknown,
    #[error("its cluster was not found")]
    ClusterNotFound,
    #[error("Ray 1.x starts workers only once the head runs")]
    LegacyCluster,
    #[error("its cluster has no uid to name a PodGroup by")]
    NoUid,
    #[error("its cluster has no PodGroup, and --pod-groups is off")]
    PodGroupsOff,
    #[error("the PodGroup that it names does not exist in its namespace")]
    NamedGroupMissing,
    #[error("the {} keys don't fit in the pod's annotations", .0.name())]
    KeysDontFit(Scheduler),
}

impl fmt::Display for Gang<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheduler = self.scheduler.map_or("", Scheduler::name);
        match self.membership {
            Membership::NotRequested(reason) | Membership::NoGroup(reason) => reason.fmt(formatter),
            Membership::Own(_) => write!(formatter, "the pod names this group"),
            Membership::Join(_) => write!(formatter, "the group exists already"),
            Membership::Adopt(_) => write!(formatter, "raystamp adopts this group from {scheduler}"),
            Membership::Create(_) => write!(formatter, "raystamp makes this group"),
            Membership::Wait(_) => write!(formatter, "the pod waits until raystamp can make this group"),
            Membership::LeftToScheduler(_) => write!(formatter, "{scheduler} makes its group"),
        }
    }
}

/// A policy's scheduler or queue that doesn't hold for a pod.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("RayPodPolicy {policy} is not applied: it says {wanted}, but {cause}")]
pub struct Unapplied {
    pub policy: String,
    pub wanted: String,
    pub cause: String,
}

impl Gang<'_> {
    pub fn without_group(scheduler: Scheduler, reason: NoGang) -> Self {
        Self { scheduler: Some(scheduler), membership: Membership::NoGroup(reason), move_to: None }
    }

    pub fn format(&self) -> Option<&'static GroupFormat> {
        Some(&backend(self.scheduler?).groups)
    }

    /// The group that the cluster names, if the pod was given another.
    pub fn skipped_group<'c>(&self, context: &'c Context<'_>) -> Option<&'c str> {
        let was_looked_for = context.installed != Installed::No && !matches!(context.group, GroupLookup::Unavailable);
        if !was_looked_for || matches!(self.membership, Membership::Own(_) | Membership::LeftToScheduler(_)) {
            return None;
        }
        context.cluster()?.annotations.filled(self.format()?.group_key).filter(|named| self.group() != Some(named))
    }

    pub fn group(&self) -> Option<&str> {
        match &self.membership {
            Membership::NotRequested(_) | Membership::NoGroup(_) | Membership::LeftToScheduler(_) => None,
            Membership::Own(name) | Membership::Join(name) | Membership::Adopt(name) => Some(name),
            Membership::Create(name) | Membership::Wait(name) => Some(name),
        }
    }

    /// What the policies ask of this pod's scheduler or queue, and don't get.
    pub fn unapplied(&self, pod: &Pod, context: &Context<'_>, policies: &EnforcedPolicies) -> Option<Unapplied> {
        let unapplied =
            |policy: &str, wanted: String, cause: String| Some(Unapplied { policy: policy.to_owned(), wanted, cause });
        if !context.role.is_node() || context.link.declaration().is_some() {
            return None;
        }
        let current = pod.scheduler()?;
        let is_left_behind = current == DEFAULT_SCHEDULER && self.move_to.is_none();
        if let Some((forced, policy)) = policies.forced()
            && (self.scheduler != Some(forced) || is_left_behind)
        {
            let cause =
                if is_left_behind { self.to_string() } else { format!("the pod names the scheduler {current}") };
            return unapplied(policy, forced.name().to_owned(), cause);
        }
        if is_left_behind {
            return None;
        }
        let scheduler = self.scheduler?;
        let (queue, policy) = policies.queue(scheduler)?;
        let cause = match (&self.membership, &context.group) {
            (Membership::LeftToScheduler(Some(winner)), _) if *winner != queue => {
                format!("{} makes its group, in the queue {winner}", scheduler.name())
            }
            (Membership::NoGroup(reason), _) => reason.to_string(),
            (_, GroupLookup::Found(group)) if group.fields.queue_name() == queue => return None,
            (Membership::Own(_), _) => "the pod names a group of its own".to_owned(),
            (Membership::Join(_), GroupLookup::Found(group)) if group.manager == Manager::Other => {
                format!("KubeRay or someone else manages the PodGroup {}", group.name)
            }
            (Membership::Join(_), GroupLookup::Found(group)) if group.status.has_started || pod.is_scheduled => {
                format!("the gang has started in the queue {}, and stays there", group.fields.queue_name())
            }
            _ => return None,
        };
        unapplied(policy, format!("the queue {queue}"), cause)
    }
}

pub fn unusable_group(name: &str) -> String {
    format!(
        "the cluster names the PodGroup {name}, which is not in its namespace; a group in another namespace is never used"
    )
}
