//! The current set of policies: always a whole one, compiled when a policy changes.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use parking_lot::RwLock;
use tokio::time::{Instant, timeout_at};

use crate::{
    decide::policy::{faults::Faults, rules::Policy, selection::PolicySet},
    model::{
        metadata::{Object, part},
        policy::{RayPodPolicySpec, RayPodPolicyStatus},
    },
    sources::{
        health::{metrics::METRICS, readiness::Gate},
        kube::{
            api_error::ApiError,
            api_server::{ApiServer, Query},
            cache::{Cache, Record},
            resources::POLICIES,
            shared_calls::SharedCalls,
        },
        manifests::{error::ManifestError, manifest::Manifest},
    },
};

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

        Self {
            name: metadata.name.clone(),
            uid: metadata.uid.clone(),
            generation: metadata.generation,
            status: part(&status).unwrap_or_default(),
            compiled: Arc::new(Policy::stored(&metadata.name, part(&spec).unwrap_or_default())),
        }
    }
}

/// Checks a policy from a file, where there is no status to say what is wrong with it.
pub fn from_manifest(manifest: &Manifest) -> Result<Object, ManifestError> {
    let known = ["apiVersion", "kind", "metadata", "spec", "status"];
    if let Some(key) = manifest.keys().find(|key| !known.contains(key)) {
        return Err(manifest.child(key).error(format!("unknown field `{key}`; a policy's fields go under spec")));
    }
    let object = manifest.cluster_object()?;
    let spec = manifest.child("spec");
    if &*object.api_version != "raystamp.io/v1alpha1" {
        return Err(manifest.child("apiVersion").error("a RayPodPolicy's apiVersion is raystamp.io/v1alpha1"));
    }
    let typed: Option<RayPodPolicySpec> = spec.typed()?;
    let Policy { faults, .. } = Policy::compile(&object.metadata.name, typed.unwrap_or_default(), Faults::default());
    faults.0.into_iter().next().map_or(Ok(object), |fault| Err(spec.descend(&fault.path).error(fault.to_string())))
}

#[derive(Clone)]
pub struct Policies {
    pub stored: Cache<StoredPolicy>,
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
    /// The cache, at this version.
    Watch(u64),
    /// A live list that ended then. If it failed, the set is the one from before.
    List(Instant, Option<ApiError>),
}

impl Policies {
    pub fn new(api: Option<&ApiServer>) -> Self {
        Self {
            stored: Cache::new(api, Query::whole(&POLICIES), StoredPolicy::new),
            latest: Arc::new(RwLock::new(Latest { set: Arc::new(PolicySet::unknown()), basis: Basis::None })),
            lists: Arc::default(),
        }
    }

    /// Runs until dropped. It keeps the last known set fresh even when no pod comes.
    pub async fn follow(self, loaded: Gate) {
        let mut changes = self.stored.changes();
        let refresh = async {
            loop {
                changes.next(Duration::from_secs(60)).await;
                self.watched();
            }
        };
        tokio::select! {
            () = self.stored.clone().follow(loaded) => {}
            () = refresh => {}
        }
    }

    /// With an error, the set is the last one known.
    pub async fn current(&self, deadline: Instant) -> (Arc<PolicySet>, Option<ApiError>) {
        if let Some(set) = self.watched() {
            return (set, None);
        }
        let is_fresh = matches!(self.latest.read().basis, Basis::List(ended, _) if ended.elapsed() < LIST_LIFE);
        let in_time = is_fresh || timeout_at(deadline, self.lists.join("", self.clone().list())).await.is_ok();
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
        let live = self.stored.list_live("").await.ok().map(|stored| versions(stored.into_values().collect()));
        live.is_some() && live == self.stored.snapshot().map(versions)
    }

    fn watched(&self) -> Option<Arc<PolicySet>> {
        let version = self.stored.version()?;
        if let Latest { set, basis: Basis::Watch(built) } = &*self.latest.read()
            && *built == version
        {
            return Some(Arc::clone(set));
        }
        let set = assemble(&self.stored.snapshot()?);
        *self.latest.write() = Latest { set: Arc::clone(&set), basis: Basis::Watch(version) };
        Some(set)
    }

    async fn list(self) {
        let listed = self.stored.list_live("").await.map(|stored| assemble(&stored.into_values().collect::<Vec<_>>()));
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
