//! A pod's place in a gang.

use std::fmt;

use crate::{
    decide::context::{Context, GroupLookup},
    model::names,
};

#[derive(Clone, Debug, PartialEq, Eq)]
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
    pub fn outside(reason: &'static str) -> Self {
        Self { membership: Membership::Outside(reason), move_to: None }
    }

    pub fn without(reason: &'static str) -> Self {
        Self { membership: Membership::Without(reason), move_to: None }
    }

    /// A warning, if the cluster names a group and the pod was given another.
    pub fn passed_over(&self, context: &Context<'_>) -> Option<String> {
        let was_chosen = !matches!(self.membership, Membership::Outside(_) | Membership::Own(_))
            && !matches!(context.group, GroupLookup::Unavailable);
        let named = context.cluster().filter(|_| was_chosen)?.annotations.filled(names::GROUP_NAME)?;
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

pub fn unusable_group(name: &str) -> String {
    format!(
        "the cluster names the PodGroup {name}, which is not in its namespace; a group in another namespace is never used"
    )
}
