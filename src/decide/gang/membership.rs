//! A pod's place in a gang.

use std::fmt;

use crate::{
    decide::{
        context::{Context, GroupLookup},
        policy::selection::Selection,
    },
    model::{
        names::{self, DEFAULT_SCHEDULER},
        pod::Pod,
        pod_group::Manager,
        policy::Scheduler,
        string_map::StringMapExt,
    },
};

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
    /// No gang scheduler is meant to schedule this pod, for this reason.
    Outside(&'static str),
    /// One should, but the pod gets no group, for this reason.
    Without(&'static str),
    /// It names a group itself.
    Own(&'a str),
    Join(&'a str),
    /// Joins the group that Volcano made for the cluster, which raystamp takes over.
    Adopt(&'a str),
    /// Names a group that the leader makes, if it hasn't yet.
    Create(String),
    /// Names a group that raystamp can't make yet. Volcano leaves the pod Pending until it does.
    Wait(String),
    /// KAI makes the group, in this queue if one is known.
    Kai(Option<&'a str>),
}

impl fmt::Display for Membership<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Outside(reason) | Self::Without(reason) => reason,
            Self::Own(_) => "the pod names this group",
            Self::Join(_) => "the group exists already",
            Self::Adopt(_) => "raystamp adopts this group from Volcano",
            Self::Create(_) => "raystamp makes this group",
            Self::Wait(_) => "the pod waits until raystamp can make this group",
            Self::Kai(_) => "KAI makes its group",
        })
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
    pub fn outside(reason: &'static str) -> Self {
        Self { scheduler: None, membership: Membership::Outside(reason), move_to: None }
    }

    pub fn without(scheduler: Option<Scheduler>, reason: &'static str) -> Self {
        Self { scheduler, membership: Membership::Without(reason), move_to: None }
    }

    /// A warning, if the cluster names a group and the pod was given another.
    pub fn passed_over(&self, context: &Context<'_>) -> Option<String> {
        let was_chosen = self.scheduler == Some(Scheduler::Volcano)
            && !matches!(self.membership, Membership::Own(_))
            && matches!(context.group, GroupLookup::None | GroupLookup::Found(_));
        let named = context.cluster().filter(|_| was_chosen)?.annotations.filled(names::GROUP_NAME)?;
        (self.group() != Some(named)).then(|| unusable_group(named))
    }

    pub fn group(&self) -> Option<&str> {
        match &self.membership {
            Membership::Outside(_) | Membership::Without(_) | Membership::Kai(_) => None,
            Membership::Own(name) | Membership::Join(name) | Membership::Adopt(name) => Some(name),
            Membership::Create(name) | Membership::Wait(name) => Some(name),
        }
    }

    /// What the policies ask of this pod's scheduler or queue, and don't get.
    pub fn unapplied(&self, pod: &Pod, context: &Context<'_>, policies: &Selection) -> Option<Unapplied> {
        let unapplied =
            |policy: &str, wanted: String, cause: String| Some(Unapplied { policy: policy.to_owned(), wanted, cause });
        let current = pod.scheduler().filter(|_| context.role.is_node())?;
        let is_left_behind = current == DEFAULT_SCHEDULER && self.move_to.is_none();
        if let Some((forced, policy)) = policies.forced()
            && (self.scheduler != Some(forced) || is_left_behind)
        {
            let cause = if is_left_behind {
                self.membership.to_string()
            } else {
                format!("the pod names the scheduler {current}")
            };
            return unapplied(policy, forced.name().to_owned(), cause);
        }
        let (queue, policy) = policies.queue(self.scheduler.filter(|_| !is_left_behind)?)?;
        let cause = match (&self.membership, &context.group) {
            (Membership::Kai(Some(winner)), _) if *winner != queue => {
                format!("KAI takes the queue {winner} from the top Ray object's label")
            }
            (Membership::Without(reason), _) => (*reason).to_owned(),
            (_, GroupLookup::Found(group)) if group.fields.queue_name() == queue => return None,
            (Membership::Own(_), _) => "the pod names a group of its own".to_owned(),
            (Membership::Join(_), GroupLookup::Found(group)) if group.manager == Manager::Other => {
                format!("KubeRay or someone else manages the PodGroup {}", group.name)
            }
            (Membership::Join(_), GroupLookup::Found(group)) if group.has_started || pod.is_placed => {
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
