//! The Ray objects above a pod.

use std::{fmt, sync::Arc};

use k8s_openapi::jiff::Timestamp;

use super::{
    cluster_spec::ClusterSpec,
    managed_fields::written_by_operator,
    metadata::{Field, Metadata, OwnerReference},
    string_map::{StringMap, StringMapExt},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParentKind {
    Cluster,
    /// Ray 1.x's `cluster.ray.io` RayCluster.
    LegacyCluster,
    Job,
    Service,
    CronJob,
}

impl ParentKind {
    pub fn of(group: &str, kind: &str) -> Option<Self> {
        match (group, kind) {
            ("ray.io", "RayCluster") => Some(Self::Cluster),
            ("cluster.ray.io", "RayCluster") => Some(Self::LegacyCluster),
            ("ray.io", "RayJob") => Some(Self::Job),
            ("ray.io", "RayService") => Some(Self::Service),
            ("ray.io", "RayCronJob") => Some(Self::CronJob),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Cluster | Self::LegacyCluster => "RayCluster",
            Self::Job => "RayJob",
            Self::Service => "RayService",
            Self::CronJob => "RayCronJob",
        }
    }

    pub fn is_cluster(self) -> bool {
        matches!(self, Self::Cluster | Self::LegacyCluster)
    }

    /// Whether `--record-creator` covers it. On any other kind, those annotations are the tenant's own.
    pub fn has_records(self) -> bool {
        self != Self::LegacyCluster
    }

    /// Only upward steps count, so no set of owner references can make a chain loop.
    fn may_be_owned_by(self, owner: Self) -> bool {
        matches!((self, owner), (Self::Cluster, Self::Job | Self::Service) | (Self::Job, Self::CronJob))
    }
}

/// An owner reference to a Ray object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RayOwner {
    pub kind: ParentKind,
    pub name: String,
    pub uid: String,
}

impl RayOwner {
    pub fn of(owner: &OwnerReference) -> Option<Self> {
        let kind = ParentKind::of(owner.group(), &owner.kind)?;
        Some(Self { kind, name: owner.name.clone(), uid: owner.uid.clone() })
    }

    pub fn find(metadata: &Metadata, wanted: impl Fn(ParentKind) -> bool) -> Option<Self> {
        metadata.owner_references.iter().filter_map(Self::of).find(|owner| wanted(owner.kind))
    }

    /// The RayJob that owns a Kubernetes Job, which makes that Job's pods submitters.
    pub fn of_job(job: &Metadata) -> Option<Self> {
        Self::find(job, |kind| kind == ParentKind::Job)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parent {
    pub kind: ParentKind,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub generation: i64,
    /// `None` if it is not stored yet.
    pub created: Option<Timestamp>,
    pub labels: StringMap,
    pub annotations: StringMap,
    pub owner: Option<RayOwner>,
    /// The name of the AppWrapper that owns this object directly.
    pub appwrapper: Option<String>,
    /// Its cluster's spec, where that can't be read from the API server: in a file, or yet to be made.
    pub spec: Option<Arc<ClusterSpec>>,
    /// The keys that KubeRay copied down from the object above, which go stale.
    pub copied: Option<Box<CopiedKeys>>,
}

/// For each entry of each map, in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CopiedKeys {
    pub labels: Box<[bool]>,
    pub annotations: Box<[bool]>,
}

impl CopiedKeys {
    fn of(cluster: &Metadata) -> Self {
        let flags = |field: Field| {
            let copied =
                written_by_operator(&cluster.managed_fields, |keys| field.pick(&keys.annotations, &keys.labels));
            cluster.field(field).pairs().map(|(key, _)| copied.contains(key)).collect()
        };
        Self { labels: flags(Field::Label), annotations: flags(Field::Annotation) }
    }
}

impl Parent {
    pub fn new(kind: ParentKind, metadata: Metadata) -> Self {
        let appwrapper = metadata.owner_references.iter().find(|owner| is_appwrapper(owner));
        let owner = RayOwner::find(&metadata, |owner| kind.may_be_owned_by(owner));
        Self {
            kind,
            copied: (kind == ParentKind::Cluster && owner.is_some()).then(|| Box::new(CopiedKeys::of(&metadata))),
            namespace: metadata.namespace.clone(),
            name: metadata.display_name().into(),
            created: metadata.creation_timestamp,
            uid: metadata.uid.clone(),
            generation: metadata.generation,
            owner,
            appwrapper: appwrapper.map(|owner| owner.name.clone()),
            labels: metadata.labels,
            annotations: metadata.annotations,
            spec: None,
        }
    }

    pub fn field(&self, field: Field) -> &StringMap {
        field.pick(&self.annotations, &self.labels)
    }
}

impl fmt::Display for Parent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.kind.name(), self.name)
    }
}

fn is_appwrapper(owner: &OwnerReference) -> bool {
    is_appwrapper_kind(owner.group(), &owner.kind)
}

pub fn is_appwrapper_kind(group: &str, kind: &str) -> bool {
    kind == "AppWrapper" && matches!(group, "workload.codeflare.dev" | "mcad.ibm.com")
}
