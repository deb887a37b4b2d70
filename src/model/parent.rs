//! The Ray objects above a pod.

use std::{fmt, sync::Arc};

use k8s_openapi::jiff::Timestamp;

use super::{
    ClusterSpec, Field, Metadata, OwnerReference, ParentKind, StringMap, StringMapExt,
    managed_fields::written_by_operator, resources::APPWRAPPERS, text::as_name,
};

/// An owner reference to an object of a parent kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RayOwner {
    pub kind: ParentKind,
    pub name: String,
    pub uid: String,
}

impl RayOwner {
    pub fn of(owner: &OwnerReference) -> Option<Self> {
        Self::among(owner, &[])
    }

    /// To one of Ray's kinds, or to one that is `declared`.
    pub fn among(owner: &OwnerReference, declared: &[ParentKind]) -> Option<Self> {
        let mut kinds = ParentKind::all().chain(declared.iter().copied());
        let kind =
            kinds.find(|kind| kind.as_str() == owner.kind && kind.resource.group_and_kind().0 == owner.group())?;
        Some(Self { kind, name: as_name(&owner.name), uid: as_name(&owner.uid) })
    }

    pub fn find(metadata: &Metadata, wanted: impl Fn(ParentKind) -> bool) -> Option<Self> {
        metadata.owner_references.iter().filter_map(Self::of).find(|owner| wanted(owner.kind))
    }

    /// The RayJob that owns a Kubernetes Job, which makes that Job's pods submitters.
    pub fn of_job(job: &Metadata) -> Option<Self> {
        Self::find(job, |kind| kind == ParentKind::JOB)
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
    /// The name and the uid of its owner, if that is of no parent kind.
    pub other_owner: Option<Box<(String, String)>>,
    /// Only for a RayCluster.
    pub spec: Option<Arc<ClusterSpec>>,
    /// The keys that an operator copied down from the object above, which go stale.
    pub copied: Option<Box<CopiedKeys>>,
}

/// For each entry of each map, in order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CopiedKeys {
    pub labels: Box<[bool]>,
    pub annotations: Box<[bool]>,
}

impl CopiedKeys {
    fn of(cluster: &Metadata) -> Self {
        let flags = |field: Field| {
            let copied = written_by_operator(&cluster.managed_fields, field);
            cluster.field(field).pairs().map(|(key, _)| copied.contains(key)).collect()
        };
        Self { labels: flags(Field::Label), annotations: flags(Field::Annotation) }
    }

    /// AIBrix copies all of a fleet's annotations to its replica sets, and never removes one.
    fn of_replica_set(replica_set: &Metadata) -> Self {
        Self { labels: Box::default(), annotations: vec![true; replica_set.annotations.len()].into() }
    }
}

impl Parent {
    /// `declared` are the kinds of other operators that count as its owner.
    pub fn new(kind: ParentKind, metadata: Metadata, declared: &[ParentKind]) -> Self {
        let appwrapper = metadata.owner_references.iter().find(|owner| is_appwrapper_kind(owner.group(), &owner.kind));
        let owners = metadata.owner_references.iter().filter_map(|owner| RayOwner::among(owner, declared));
        let owner = owners.filter(|owner| kind.may_be_owned_by(owner.kind)).min_by_key(|owner| !owner.kind.is_rays());
        let copied = match &owner {
            Some(owner) if owner.kind.child.is_some_and(|child| child.gets_keys) => Some(CopiedKeys::of(&metadata)),
            Some(_) if kind.as_str() == "RayClusterReplicaSet" => Some(CopiedKeys::of_replica_set(&metadata)),
            _ => None,
        };
        let other_owner = if owner.is_none() { metadata.owner_references.first() } else { None };
        Self {
            kind,
            other_owner: other_owner.map(|owner| Box::new((as_name(&owner.name), as_name(&owner.uid)))),
            copied: copied.map(Box::new),
            namespace: metadata.namespace.clone(),
            name: metadata.display_name().into(),
            created: metadata.creation_timestamp,
            uid: metadata.uid.clone(),
            generation: metadata.generation,
            owner,
            appwrapper: appwrapper.map(|owner| as_name(&owner.name)),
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
        write!(formatter, "{}/{}", self.kind.as_str(), self.name)
    }
}

pub fn is_appwrapper_kind(group: &str, kind: &str) -> bool {
    APPWRAPPERS.iter().any(|resource| resource.group_and_kind() == (group, kind))
}
