//! Everything that has been looked up for a pod.

use std::{fmt, sync::Arc};

use crate::model::{
    key_source::KeySource,
    parent::Parent,
    pod::{Link, Pod},
    pod_group::PodGroup,
    role::Role,
    settings::Settings,
    switches::Switches,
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
    /// The same.
    pub appwrapper: Option<Arc<KeySource>>,
    pub switches: Switches,

    pub group: GroupLookup,
    /// Looked up only for a pod that asks for KAI.
    pub has_kai: bool,
    /// It can't be told whether the scheduler that the pod asks for is installed; an obstacle has the cause.
    pub is_scheduler_unknown: bool,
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
            has_kai: true,
            is_scheduler_unknown: false,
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

    pub fn cluster(&self) -> Option<&Parent> {
        self.chain.first().map(|parent| &**parent).filter(|parent| parent.kind.is_cluster())
    }
}

/// The result of looking for the groups that `volcano::candidates` names.
#[derive(Clone, Debug)]
pub enum GroupLookup {
    None,
    Found(Arc<PodGroup>),
    /// It can't be read or made now; an obstacle has the cause.
    Unavailable,
    NoVolcano,
}

/// Why a pod gets less than it should.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    ParentNotFound { kind: &'static str, name: String },
    ReadFailed { what: String, cause: String },
    NoGroup { cause: String },
}

impl Obstacle {
    pub fn read_failed(what: impl fmt::Display, cause: &impl fmt::Display) -> Self {
        Self::ReadFailed { what: what.to_string(), cause: cause.to_string() }
    }

    pub fn code(&self) -> &'static str {
        match self {
            Self::ParentNotFound { .. } => "parent_not_found",
            Self::ReadFailed { .. } => "read_failed",
            Self::NoGroup { .. } => "no_group",
        }
    }

    /// Whether `--on-error deny` refuses the pod for it. A pod whose group isn't usable yet can wait instead.
    pub fn is_error(&self) -> bool {
        matches!(self, Self::ReadFailed { .. })
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ParentNotFound { kind, name } => write!(formatter, "parent {kind}/{name} not found"),
            Self::ReadFailed { what, cause } => write!(formatter, "could not read {what}: {cause}"),
            Self::NoGroup { cause } => write!(formatter, "could not make the PodGroup: {cause}"),
        }
    }
}
