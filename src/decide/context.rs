//! Everything that has been looked up for a pod.

use std::{fmt, sync::Arc};

use crate::model::{
    Field, KeySource, Link, Parent, Pod, PodGroup, Role, Scheduler, Settings, StringMapExt, Switches, fingerprint,
};

#[derive(Clone, Debug)]
pub struct Context<'a> {
    pub settings: &'a Settings,
    pub link: Link<'a>,
    pub role: Role,
    /// The parent and the Ray objects above it, nearest first.
    pub chain: Vec<Arc<Parent>>,
    /// Looked up only if a policy needs it.
    pub namespace: Option<Arc<KeySource>>,
    /// Looked up only if a policy needs it.
    pub appwrapper: Option<Arc<KeySource>>,
    pub switches: Switches,
    pub group: GroupLookup,
    /// Whether the pod, which is new, names a group that it is not to join: ours for a cluster that is gone, or KubeRay's
    /// where its cluster runs in another.
    pub replaces_group: bool,
    /// For a new pod from a backup whose cluster is not back yet, the group that it waits for.
    pub restored_group: Option<String>,
    /// Looked up only for a new pod.
    pub home: Option<Home>,
    /// Of the gang scheduler that the pod asks for. It is looked up only where the answer matters.
    pub installed: Installed,
    pub obstacles: Vec<Obstacle>,
}

impl<'a> Context<'a> {
    /// With nothing but the chain looked up yet.
    pub fn new(settings: &'a Settings, pod: &Pod, link: Link<'a>, chain: Vec<Arc<Parent>>) -> Self {
        Self {
            settings,
            link,
            role: pod.role(link),
            switches: Switches::of(&chain),
            chain,
            namespace: None,
            appwrapper: None,
            group: GroupLookup::None,
            replaces_group: false,
            restored_group: None,
            home: None,
            installed: Installed::Yes,
            obstacles: Vec::new(),
        }
    }

    /// Whether it only has labels like a Ray pod's, as other tools' pods do.
    pub fn is_lookalike(&self) -> bool {
        matches!(self.link, Link::Label { .. }) && matches!(*self.obstacles, [Obstacle::ParentNotFound { .. }, ..])
    }

    pub fn failed_look_ups(&self) -> impl Iterator<Item = &Obstacle> {
        self.obstacles.iter().filter(|obstacle| !matches!(obstacle, Obstacle::NoGroup { .. }))
    }

    /// A fingerprint of all the objects that the pod's keys can come from.
    pub fn sources(&self) -> u64 {
        let chain = self
            .chain
            .iter()
            .map(|parent| (&parent.uid, &parent.labels, &parent.annotations, &parent.copied, &parent.appwrapper));
        let others = [&self.namespace, &self.appwrapper]
            .map(|found| found.as_ref().map(|source| Field::BOTH.map(|field| source.field(field))));
        fingerprint((chain.collect::<Vec<_>>(), others))
    }

    /// The pod's worker group, or the head's.
    pub fn worker_group<'p>(&self, pod: &'p Pod) -> Option<&'p str> {
        let declared = self.link.declaration().and_then(|kind| pod.metadata.labels.filled(kind.group_label.as_ref()?));
        declared.or_else(|| pod.group(self.role))
    }

    /// Such as `head`, or `worker gpu`.
    pub fn place(&self, pod: &Pod) -> String {
        match self.worker_group(pod) {
            Some(group) if self.role == Role::Worker => format!("worker {group}"),
            _ => self.role.name().to_owned(),
        }
    }

    pub fn cluster(&self) -> Option<&Parent> {
        self.chain.first().map(|parent| &**parent).filter(|parent| parent.kind.is_cluster())
    }
}

/// The gang that a cluster runs in.
#[derive(Clone, Copy, Debug)]
pub struct Home {
    pub scheduler: Scheduler,
    /// Whether raystamp made its group, and not KubeRay or the scheduler.
    pub is_ours: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Installed {
    Yes,
    No,
    /// An obstacle has the cause.
    Unknown,
}

/// The result of looking for the PodGroups that the pod may join.
#[derive(Clone, Debug)]
pub enum GroupLookup {
    None,
    Found(Arc<PodGroup>),
    /// It can't be read or made now; an obstacle has the cause.
    Unavailable,
}

/// Why a pod gets less than it should.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("parent {kind}/{name} not found")]
    ParentNotFound { kind: &'static str, name: String },
    #[error("could not read {what}: {}", failure.cause)]
    ReadFailed { what: String, failure: FailedRead },
    /// The policies stay in force as they were last known.
    #[error("could not read the RayPodPolicies: {}", .0.cause)]
    PoliciesUnread(FailedRead),
    #[error("could not make the PodGroup: {cause}")]
    NoGroup { cause: String },
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FailedRead {
    pub cause: String,
    pub is_forbidden: bool,
    /// The namespace has brought this on itself.
    pub is_over_share: bool,
}

impl Obstacle {
    pub fn read_failed(what: impl fmt::Display, error: impl Into<FailedRead>) -> Self {
        Self::ReadFailed { what: what.to_string(), failure: error.into() }
    }

    pub fn code(&self) -> &'static str {
        match self {
            Self::ParentNotFound { .. } => "parent_not_found",
            Self::ReadFailed { .. } | Self::PoliciesUnread(_) => "read_failed",
            Self::NoGroup { .. } => "no_group",
        }
    }

    pub fn failed_read(&self) -> Option<&FailedRead> {
        match self {
            Self::ReadFailed { failure, .. } | Self::PoliciesUnread(failure) => Some(failure),
            Self::ParentNotFound { .. } | Self::NoGroup { .. } => None,
        }
    }

    /// Whether `--on-error deny` refuses the pod for it. A pod whose group isn't usable yet can wait instead.
    pub fn is_error(&self) -> bool {
        self.failed_read().is_some()
    }
}
