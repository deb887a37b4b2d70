//! A pod, and what its own fields say of its place in a Ray cluster.

use serde::{Deserialize, de::IgnoredAny};

use super::names::{self, DEFAULT_SCHEDULER};
use super::{
    Declaration, Metadata, Object, ParentKind, Resources, Role, Settings, StringMapExt, metadata::part,
    role::HEAD_GROUP,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub metadata: Metadata,
    /// `None` when the spec wasn't seen.
    pub scheduler: Option<String>,
    pub priority_class: String,
    /// Whether it has a node.
    pub is_scheduled: bool,
    /// Whether it is in a gang of Kubernetes' own.
    pub has_scheduling_group: bool,
    /// What a stored pod asks of a node. Only the leader reads that.
    pub requests: Option<Resources>,
    /// One that it asks for. A review reads that only for a pod that is no head or worker.
    pub accelerator: Option<String>,
}

/// What `/mutate` reads of a Pod, a Job or a RayCluster.
#[derive(Debug, Deserialize)]
pub struct Incoming {
    pub metadata: Option<Metadata>,
    pub spec: Option<IncomingSpec>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a spec")]
pub struct IncomingSpec {
    pub scheduler_name: String,
    pub priority_class_name: String,
    pub node_name: String,
    pub scheduling_group: Option<IgnoredAny>,
    pub template: Option<Box<Incoming>>,
}

impl Incoming {
    pub fn into_pod(self) -> Pod {
        let metadata = self.metadata.unwrap_or_default();
        let Some(spec) = self.spec else { return Pod { metadata, ..Pod::default() } };
        Pod {
            metadata,
            is_scheduled: !spec.node_name.is_empty(),
            has_scheduling_group: spec.scheduling_group.is_some(),
            scheduler: Some(spec.scheduler_name),
            priority_class: spec.priority_class_name,
            requests: None,
            accelerator: None,
        }
    }
}

/// How a pod points at its parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link<'a> {
    Owner {
        kind: ParentKind,
        name: &'a str,
        uid: &'a str,
    },
    Label {
        key: &'a str,
        name: &'a str,
    },
    /// By the `podLabel` of another operator's kind.
    Declared {
        kind: ParentKind,
        name: &'a str,
    },
    /// A Kubernetes Job, which may or may not belong to a RayJob.
    Job {
        name: &'a str,
        uid: &'a str,
    },
}

impl<'a> Link<'a> {
    pub fn cluster_name(self) -> Option<&'a str> {
        match self {
            Self::Owner { name, .. } | Self::Label { name, .. } => Some(name),
            Self::Declared { .. } | Self::Job { .. } => None,
        }
    }

    /// Whether it points at an object of another declared kind than this.
    pub fn strays_from(self, own: ParentKind) -> bool {
        matches!(self, Self::Declared { kind, .. } if kind != own)
    }

    pub fn declaration(self) -> Option<&'static Declaration> {
        if let Self::Declared { kind, .. } = self { kind.declaration } else { None }
    }
}

impl Pod {
    pub fn read(object: &Object) -> Self {
        Incoming { metadata: Some(object.metadata.clone()), spec: part(&object.spec).ok() }.into_pod()
    }

    /// In the order to try them. A submitter's Job comes before its labels, which its template can set to anything.
    pub fn links<'a>(&'a self, settings: &'a Settings) -> impl Iterator<Item = Link<'a>> {
        let owners = || self.metadata.owner_references.iter();
        let by_owner = owners().find_map(|owner| {
            let kind = ParentKind::of(owner.group(), &owner.kind).filter(|kind| kind.is_cluster())?;
            Some(Link::Owner { kind, name: &owner.name, uid: &owner.uid })
        });
        let by_label = settings
            .cluster_labels()
            .find_map(|key| self.metadata.labels.filled(key).map(|name| Link::Label { key, name }));
        let job = owners().find(|owner| owner.group() == "batch" && owner.kind == "Job");
        let by_job = job.map(|job| Link::Job { name: &job.name, uid: &job.uid });
        let by_kind = settings.parent_kinds.iter().filter_map(|&kind| {
            Some(Link::Declared { kind, name: kind.declaration?.parent_of(&self.metadata.labels)? })
        });
        let (early_job, late_job) = if self.claims_to_be_submitter() { (by_job, None) } else { (None, by_job) };
        // An operator forces its own label, while a template can name any cluster.
        by_owner.into_iter().chain(early_job).chain(by_kind).chain(by_label).chain(late_job)
    }

    pub fn link<'a>(&'a self, settings: &'a Settings) -> Option<Link<'a>> {
        self.links(settings).next()
    }

    pub fn role(&self, link: Link<'_>) -> Role {
        if matches!(link, Link::Job { .. }) {
            return Role::Submitter;
        }
        if let Some(kind) = link.declaration() {
            let is_head =
                kind.is_head(&self.metadata.labels) || self.metadata.labels.value(names::RAY_NODE_TYPE) == Some("head");
            return if is_head { Role::Head } else { Role::Worker };
        }
        match self.either_label(names::RAY_NODE_TYPE, names::LEGACY_NODE_TYPE) {
            Some("head") => Role::Head,
            Some("redis-cleanup") => Role::Cleanup,
            Some("submitter") => Role::Submitter,
            _ => Role::Worker,
        }
    }

    /// The pod's worker group, or the head's.
    pub fn group(&self, role: Role) -> Option<&str> {
        let named = self.either_label(names::RAY_GROUP, names::LEGACY_GROUP);
        named.or((role == Role::Head).then_some(HEAD_GROUP))
    }

    /// Whether the pod says that it is a submitter, which its Job alone can confirm.
    pub fn claims_to_be_submitter(&self) -> bool {
        let labels = &self.metadata.labels;
        labels.value(names::SUBMITTER).is_some() || labels.value(names::RAY_ORIGIN_KIND) == Some("RayJob")
    }

    /// The API server gives a pod its uid after admission.
    pub fn is_stored(&self) -> bool {
        !self.metadata.uid.is_empty()
    }

    pub fn scheduler(&self) -> Option<&str> {
        let name = self.scheduler.as_deref()?;
        Some(if name.is_empty() { DEFAULT_SCHEDULER } else { name })
    }

    fn either_label(&self, key: &str, legacy_key: &str) -> Option<&str> {
        let labels = &self.metadata.labels;
        labels.filled(key).or_else(|| labels.filled(legacy_key))
    }
}
