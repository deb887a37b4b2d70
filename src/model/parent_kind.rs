//! The one table of Ray's kinds that can be above a pod. The chain, the watches, the file loader and the commands all
//! read it, so a new kind is one row of `ParentKind::ALL`. `Settings::kinds` adds those that are declared.

use super::{Declaration, Resource, resources::V1};

/// KubeRay serves only v1alpha1 before 1.0.
const KUBERAY: &[&str] = &["v1", "v1alpha1"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ParentKind {
    pub resource: &'static Resource,
    /// Whether `--record-creator` covers it. On any other kind, those annotations are the tenant's own.
    pub has_records: bool,
    /// What its operator makes for it. A cluster has only pods.
    pub child: Option<&'static Child>,
    /// For a kind of another operator.
    pub declaration: Option<&'static Declaration>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Child {
    pub kind: ParentKind,
    /// Where the child's spec is, below the owner's `spec`.
    pub spec_path: &'static [&'static str],
    /// Whether the operator copies the owner's labels and annotations to it.
    pub gets_keys: bool,
    /// Whether children come and go on a schedule, so that an owner with no child is healthy.
    pub is_periodic: bool,
}

impl ParentKind {
    pub const CLUSTER: Self = Self {
        resource: &Resource::namespaced("RayCluster", "rayclusters.ray.io", KUBERAY),
        has_records: true,
        declaration: None,
        child: None,
    };
    /// The RayCluster of Ray 1.x.
    pub const LEGACY_CLUSTER: Self = Self {
        resource: &Resource::namespaced("RayCluster", "rayclusters.cluster.ray.io", V1),
        has_records: false,
        declaration: None,
        child: None,
    };
    pub const JOB: Self = Self {
        resource: &Resource::namespaced("RayJob", "rayjobs.ray.io", KUBERAY),
        has_records: true,
        declaration: None,
        child: Some(&Child {
            kind: Self::CLUSTER,
            spec_path: &["rayClusterSpec"],
            gets_keys: true,
            is_periodic: false,
        }),
    };

    pub const SERVICE: Self = Self {
        resource: &Resource::namespaced("RayService", "rayservices.ray.io", KUBERAY),
        has_records: true,
        declaration: None,
        child: Some(&Child {
            kind: Self::CLUSTER,
            spec_path: &["rayClusterConfig"],
            gets_keys: true,
            is_periodic: false,
        }),
    };
    /// Each kind comes after its child.
    pub const ALL: &[Self] = &[
        Self::CLUSTER,
        Self::LEGACY_CLUSTER,
        Self::JOB,
        Self::SERVICE,
        Self {
            resource: &Resource::namespaced("RayCronJob", "raycronjobs.ray.io", V1),
            has_records: true,
            declaration: None,
            child: Some(&Child { kind: Self::JOB, spec_path: &["jobTemplate"], gets_keys: false, is_periodic: true }),
        },
    ];

    pub fn all() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied()
    }

    pub fn of(group: &str, kind: &str) -> Option<Self> {
        Self::all().find(|known| known.as_str() == kind && known.resource.group_and_kind() == (group, kind))
    }

    pub fn as_str(self) -> &'static str {
        self.resource.kind
    }

    pub fn is_cluster(self) -> bool {
        self.child.is_none() && self.is_rays()
    }

    pub fn is_rays(self) -> bool {
        self.declaration.is_none()
    }

    pub fn declared_name(self) -> Option<&'static str> {
        Some(&self.declaration?.name)
    }

    pub fn is_periodic(self) -> bool {
        self.child.is_some_and(|child| child.is_periodic)
    }

    /// Any kind may be owned by a declared one, so whoever follows owners must stop at a kind that comes again.
    pub fn may_be_owned_by(self, owner: Self) -> bool {
        owner.child.is_some_and(|child| child.kind == self) || (!owner.is_rays() && owner != self)
    }
}
