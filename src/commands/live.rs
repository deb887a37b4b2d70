//! A cluster, read once for one command.

use serde::Deserialize;
use serde_json::Value;

use crate::{
    admit::admitter::Admitter,
    decide::context::{Obstacle, Settings},
    model::{
        pod::{Incoming, Link, Pod},
        selector::Selector,
    },
    sources::{
        inventory::{Inventory, ray_pods::UNFINISHED, search::Search},
        kube::{
            api_server::{ApiError, ApiServer, Query},
            registration,
            resources::{JOBS, NAMESPACES, PODS, Resource},
        },
    },
};

#[derive(Debug, thiserror::Error)]
pub enum InspectError {
    #[error("cannot read {0}: {1}")]
    Read(String, #[source] ApiError),
    #[error("{0}")]
    LookUp(Obstacle),
    #[error("there is no {0} in the namespace {1}; check the name, -n and --context")]
    NotFound(String, String),
    #[error("{0} is not a Ray pod: it has no RayCluster owner, no parent label, and no Job of a RayJob")]
    NotRay(String),
}

pub struct Live {
    pub api: ApiServer,
    pub admitter: Admitter,
    /// The webhook's namespaceSelector, if it is registered.
    pub scope: Result<Option<Selector>, ApiError>,
}

impl Live {
    /// The unfinished pods that may be Ray's in `namespace`, or in all if that is empty, and what they depend on.
    pub async fn load(
        api: ApiServer,
        settings: Settings,
        namespace: &str,
    ) -> Result<(Self, Vec<Pod<'static>>), InspectError> {
        let mut pods = Vec::new();
        let keep = |json: &str| {
            let pod = serde_json::from_str::<Incoming<'_>>(json)?.into_pod();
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
        let scope = registration::scope(&api, None).await;
        Ok((Self { admitter: Admitter::new(Some(&api), inventory, false), api, scope }, pods))
    }

    /// Admission takes a Job that it can't read for someone else's. A command must not guess that.
    pub async fn confirm_not_ray(&self, pod: &Pod<'_>) -> Result<(), InspectError> {
        let inventory = &self.admitter.inventory;
        let Some(Link::Job { name, uid }) = pod.link(&inventory.settings.parent_labels) else { return Ok(()) };
        let job = inventory.job_is_readable(name, uid, Search::patient(&pod.metadata.namespace)).await;
        job.map_err(|error| InspectError::Read(format!("{}/{name}", JOBS.name), error))
    }

    /// Whether the API server is known to send raystamp nothing from this namespace.
    pub async fn is_out_of_scope(&self, namespace: &str) -> bool {
        let scope = self.scope.as_ref().ok().and_then(Option::as_ref);
        self.admitter.inventory.is_in_scope(scope, Search::patient(namespace)).await == Some(false)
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
    Incoming::deserialize(object)
        .map(Incoming::into_pod)
        .map_err(|error| InspectError::Read("the pod".to_owned(), error.into()))
}
