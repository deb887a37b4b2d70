//! The current set of policies: always a whole one, compiled when a policy changes.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use parking_lot::RwLock;
use tokio::time::{Instant, timeout_at};

use crate::decide::{Faults, Policy, PolicySet};
use crate::model::{
    Object, POLICIES, PolicyMode, RayPodPolicySpec, RayPodPolicyStatus, managed_fields::spec_written, metadata::part,
};
use crate::sources::health::METRICS;
use crate::sources::kube::{ApiError, Query, SharedCalls};
use crate::sources::manifests::{Manifest, ManifestError};
use crate::sources::store::{Holding, ObjectRef, ObjectSource, Record, Search, Store};

/// While the watch is broken, one live list serves every request for this long.
const LIST_LIFE: Duration = Duration::from_millis(500);

pub struct StoredPolicy {
    pub name: String,
    pub uid: String,
    pub generation: i64,
    pub status: RayPodPolicyStatus,
    pub compiled: Arc<Policy>,
}

impl Record for StoredPolicy {}

impl PartialEq for StoredPolicy {
    fn eq(&self, other: &Self) -> bool {
        (&self.uid, self.generation, &self.status) == (&other.uid, other.generation, &other.status)
    }
}

impl StoredPolicy {
    fn new(object: Object) -> Self {
        let Object { metadata, spec, status, .. } = object;
        let mut compiled = Policy::stored(&metadata.name, part(&spec).unwrap_or_default());
        compiled.written = spec_written(&metadata.managed_fields).or(metadata.creation_timestamp);
        Self {
            name: metadata.name.clone(),
            uid: metadata.uid.clone(),
            generation: metadata.generation,
            status: part(&status).unwrap_or_default(),
            compiled: Arc::new(compiled),
        }
    }
}

/// The policies of these files, each in Enforce mode: one in Audit mode would show nothing, and its effect is the point.
pub async fn trial_policies(manifests: &[Manifest]) -> Result<Vec<Arc<StoredPolicy>>, ManifestError> {
    let enforced = |object: Object| {
        let mut policy = StoredPolicy::new(object);
        Arc::get_mut(&mut policy.compiled).into_iter().for_each(|compiled| compiled.mode = PolicyMode::Enforce);
        policy
    };
    Ok(read(ObjectSource::Files(manifests), enforced).await?.snapshot("").unwrap_or_default())
}

async fn read(
    source: ObjectSource<'_>,
    keep: fn(Object) -> StoredPolicy,
) -> Result<Store<StoredPolicy>, ManifestError> {
    if let ObjectSource::Files(manifests) = source {
        manifests
            .iter()
            .filter(|manifest| manifest.group_and_kind() == POLICIES.group_and_kind())
            .try_for_each(check)?;
    }
    source.store(Query::whole(&POLICIES), &Holding::All, keep).await
}

/// Checks a policy from a file, where there is no status to say what is wrong with it.
fn check(manifest: &Manifest) -> Result<(), ManifestError> {
    let known = ["apiVersion", "kind", "metadata", "spec", "status"];
    if let Some(key) = manifest.keys().find(|key| !known.contains(key)) {
        return Err(manifest.error(format!("unknown field `{key}`; a policy's fields go under spec")));
    }
    if manifest.text("apiVersion") != POLICIES.api_version() {
        return Err(manifest.error(format!("a RayPodPolicy's apiVersion is {}", POLICIES.api_version())));
    }
    let spec: Option<RayPodPolicySpec> = manifest.child("spec").typed()?;
    let Policy { faults, .. } = Policy::compile("", spec.unwrap_or_default(), Faults::default());
    faults.0.first().map_or(Ok(()), |fault| Err(manifest.error(fault)))
}

#[derive(Clone)]
pub struct Policies {
    pub stored: Store<StoredPolicy>,
    latest: Arc<RwLock<Latest>>,
    lists: Arc<SharedCalls<()>>,
}

#[derive(Clone)]
struct Latest {
    set: Arc<PolicySet>,
    basis: Basis,
}

#[derive(Clone)]
enum Basis {
    None,
    /// The store, at this version.
    Watch(u64),
    /// A live list that ended then. If it failed, the set is the one from before.
    List(Instant, Option<ApiError>),
}

impl Policies {
    pub async fn load(source: ObjectSource<'_>) -> Result<Self, ManifestError> {
        let stored = read(source, StoredPolicy::new).await?;
        let latest = Latest { set: Arc::new(PolicySet::unknown()), basis: Basis::None };
        Ok(Self { stored, latest: Arc::new(RwLock::new(latest)), lists: Arc::default() })
    }

    /// Applies `trials` to a command's policies, before their first use.
    pub fn add(&self, trials: Vec<Arc<StoredPolicy>>) {
        trials.into_iter().for_each(|policy| self.stored.insert(&ObjectRef::named("", &policy.name).key(), policy));
    }

    /// Keeps the last known set fresh even when no pod comes. Runs until dropped.
    pub async fn keep_fresh(self) {
        let mut version = self.stored.version();
        while version.changed().await.is_ok() {
            self.watched();
        }
    }

    /// With an error, the set is the last one known.
    pub async fn current(&self, search: Search<'_>) -> (Arc<PolicySet>, Option<ApiError>) {
        if let Some(set) = self.watched() {
            return (set, None);
        }
        let is_fresh = matches!(self.latest.read().basis, Basis::List(ended, _) if ended.elapsed() < LIST_LIFE);
        let in_time = is_fresh || timeout_at(search.deadline, self.lists.join("", self.clone().list())).await.is_ok();
        match self.latest.read().clone() {
            Latest { set, .. } if !in_time => (set, Some(ApiError::Timeout)),
            Latest { set, basis: Basis::List(_, error) } => (set, error),
            Latest { set, .. } => (set, None),
        }
    }

    /// Whether the API server has the very policies that the watch has delivered.
    pub async fn are_current(&self) -> bool {
        let versions = |stored: Vec<Arc<StoredPolicy>>| -> BTreeSet<_> {
            stored.iter().map(|policy| (policy.uid.clone(), policy.generation)).collect()
        };
        let live = self.stored.list_live().await.ok().map(versions);
        live.is_some() && live == self.stored.snapshot("").map(versions)
    }

    fn watched(&self) -> Option<Arc<PolicySet>> {
        let version = *self.stored.version().borrow();
        if let Latest { set, basis: Basis::Watch(built) } = &*self.latest.read()
            && *built == version
            && self.stored.is_whole()
        {
            return Some(Arc::clone(set));
        }
        let set = assemble(&self.stored.snapshot("")?);
        *self.latest.write() = Latest { set: Arc::clone(&set), basis: Basis::Watch(version) };
        Some(set)
    }

    async fn list(self) {
        let listed = self.stored.all(Search::patient("").deadline).await.map(|stored| assemble(&stored));
        let mut latest = self.latest.write();
        latest.basis = Basis::List(Instant::now(), listed.as_ref().err().cloned());
        if let Ok(set) = listed {
            latest.set = set;
        }
    }
}

fn assemble(stored: &[Arc<StoredPolicy>]) -> Arc<PolicySet> {
    let set = PolicySet::new(stored.iter().map(|policy| Arc::clone(&policy.compiled)).collect());
    METRICS.invalid_policies.set(set.faulty().count().try_into().unwrap_or(i64::MAX));
    Arc::new(set)
}
