//! A cluster, read once for one command.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    decide::{
        context::{Context, Gap, Settings},
        drift::unstamped,
        gang::Membership,
        plan::plan,
        review::Subject,
    },
    model::{
        pod::{Link, Pod},
        selector::Selector,
    },
    sources::{
        api::{Api, ApiError, Query},
        group_writer::{GroupError, GroupWriter, Order},
        inventory::{Comparison, Inventory, Search},
        ray_pods::UNFINISHED,
        registration,
        resources::{JOBS, NAMESPACES, PODS, Resource},
    },
};

#[derive(Debug, thiserror::Error)]
pub enum InspectError {
    #[error("cannot read {0}: {1}")]
    Read(String, ApiError),
    #[error("{0}")]
    LookUp(Gap),
    #[error("there is no {0} in the namespace {1}; check the name, -n and --context")]
    NotFound(String, String),
    #[error("{0} is not a Ray pod: it has no RayCluster owner, no parent label, and no Job of a RayJob")]
    NotRay(String),
}

pub struct Live {
    pub api: Api,
    pub inventory: Inventory,
    /// The webhook's namespaceSelector, if it is registered.
    pub scope: Result<Option<Selector>, ApiError>,
    groups: GroupWriter,
    /// What keeps each cluster from having a group, by its uid.
    obstacles: Mutex<HashMap<Box<str>, Option<GroupError>>>,
}

impl Live {
    /// The unfinished pods that may be Ray's in `namespace`, or in all if that is empty, and what they depend on.
    pub async fn load(
        api: Api,
        settings: Settings,
        namespace: &str,
    ) -> Result<(Self, Vec<Pod<'static>>), InspectError> {
        let mut pods = Vec::new();
        let keep = |json: &str| {
            let pod = serde_json::from_str::<Subject<'_>>(json)?.into_pod();
            if pod.link(&settings.parent_labels).is_some() && !pod.metadata.is_deleting() {
                pods.push(pod.into_owned());
            }
            Ok(())
        };
        let query = Query { fields: Some(UNFINISHED.to_owned()), ..Query::whole(&PODS).within(namespace) };
        api.list(&query, keep).await.map_err(|error| InspectError::Read("pods".to_owned(), error))?;

        // After the pods, so that no pod is newer than what we know of its parent.
        let inventory = Inventory::new(Some(&api), settings);
        inventory.preload(namespace).await;
        let (scope, groups) =
            (registration::scope(&api, None).await, GroupWriter::new(api.clone(), inventory.groups.clone()));
        Ok((Self { api, inventory, scope, groups, obstacles: Mutex::default() }, pods))
    }

    /// What a new pod like `bare` would meet at admission. `None` if it is not a Ray pod.
    pub async fn context<'a>(
        &'a self,
        bare: &'a Pod<'a>,
        namespace: &str,
    ) -> Result<Option<Context<'a>>, InspectError> {
        let Some(mut context) = self.inventory.context(bare, Search::patient(namespace)).await else {
            // Admission takes a Job that it can't read for someone else's. Here that would be a guess.
            if let Some(Link::Job { name, uid }) = bare.link(&self.inventory.settings.parent_labels) {
                let job = self.inventory.job_is_readable(name, uid, Search::patient(namespace)).await;
                job.map_err(|error| InspectError::Read(format!("{}/{name}", JOBS.name), error))?;
            }
            return Ok(None);
        };
        let creates = matches!(plan(bare, &context, &context.policies.enforced).gang.membership, Membership::Create(_));
        if creates && let Some(obstacle) = self.obstacle(&context, namespace).await {
            context.lose_group(obstacle);
        }
        Ok(Some(context))
    }

    /// `None` if it is not a Ray pod.
    pub async fn compare(&self, pod: &Pod<'_>) -> Result<Option<Result<Comparison, Gap>>, InspectError> {
        let (bare, namespace) = (unstamped(pod, &self.inventory.settings), &*pod.metadata.namespace);
        let Some(context) = self.context(&bare, namespace).await? else { return Ok(None) };
        Ok(Some(self.inventory.compare_in(pod, &bare, &context, Search::patient(namespace)).await))
    }

    async fn obstacle(&self, context: &Context<'_>, namespace: &str) -> Option<GroupError> {
        let cluster = context.chain.first()?;
        if let Some(known) = self.obstacles.lock().get(&cluster.uid) {
            return known.clone();
        }
        let (namespace, policies) = (namespace.to_owned(), context.policies.enforced.clone());
        let found =
            self.groups.obstacle(&Order { namespace, cluster: Arc::clone(cluster), policies, dry_run: true }).await;
        self.obstacles.lock().insert(cluster.uid.clone(), found.clone());
        found
    }

    /// Whether the API server is known to send raystamp nothing from this namespace.
    pub async fn is_out_of_scope(&self, namespace: &str) -> bool {
        let scope = self.scope.as_ref().ok().and_then(Option::as_ref);
        self.inventory.is_outside(scope, Search::patient(namespace)).await == Ok(true)
    }

    /// False only if it surely doesn't exist.
    pub async fn has_namespace(&self, name: &str) -> bool {
        !self.read(&NAMESPACES, "", name).await.is_ok_and(|namespace| namespace.is_null())
    }

    /// Null if it doesn't exist.
    pub async fn read(&self, resource: &'static Resource, namespace: &str, name: &str) -> Result<Value, InspectError> {
        let object = self.api.read(resource, namespace, name).await;
        object
            .map(Option::unwrap_or_default)
            .map_err(|error| InspectError::Read(format!("{}/{name}", resource.name), error))
    }
}

pub fn pod_of(object: &Value) -> Result<Pod<'_>, InspectError> {
    Subject::deserialize(object)
        .map(Subject::into_pod)
        .map_err(|error| InspectError::Read("the pod".to_owned(), error.into()))
}
