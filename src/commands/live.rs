//! A cluster, read once for one command, one namespace at a time. No read is made twice, so the number of calls doesn't grow with the pods.

use std::collections::{BTreeSet, HashMap};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use super::installation::Installation;
use crate::admit::Admitter;
use crate::decide::Context;
use crate::gather::Target;
use crate::model::{
    APPWRAPPERS, Incoming, JOBS, Link, Mode, NAMESPACES, PODS, ParentKind, Pod, Resource, Settings, chain,
};
use crate::sources::kube::lists::ByNamespace;
use crate::sources::{ApiError, ApiServer, Inventory, ManifestError, ObjectSource, Query, Search, UNFINISHED};

#[derive(Debug, thiserror::Error)]
pub enum InspectError {
    #[error("cannot read {0}: {1}")]
    Read(String, #[source] ApiError),
    #[error("there is no {0} in the namespace {1}; check the name, -n and --context")]
    NotFound(String, String),
    #[error(
        "{0} is not a Ray pod: it has no RayCluster owner, no parent label, no label of a parent kind, and no Job of a RayJob"
    )]
    NotRay(String),
    #[error("the files have no {0}; they hold {1}")]
    NotSaved(String, String),
    #[error("the files have {0} in the namespaces {1}; choose one with -n")]
    Ambiguous(String, String),
    #[error("cannot save in {}: {}", .0.display(), .1)]
    Save(std::path::PathBuf, #[source] std::io::Error),
    #[error(transparent)]
    File(#[from] ManifestError),
}

impl Target {
    /// Whether this is the pod, or an object above it.
    pub fn covers(&self, pod: &Pod, context: &Context<'_>) -> bool {
        match self {
            Self::Pod(name) => *pod.metadata.name == *name,
            Self::Object(kind, name) => {
                context.chain.iter().any(|parent| parent.kind.as_str() == kind.as_str() && *parent.name == *name)
            }
            Self::AppWrapper(name) => chain::appwrapper(&context.chain) == Some(name),
        }
    }
}

pub struct Live {
    pub api: ApiServer,
    pub admitter: Admitter,
    pub installation: Installation,
    pub mode: Mode,
    /// The unfinished pods that may be Ray's, of the namespace that it has turned to.
    pub pods: Vec<Pod>,
    unread_pods: ByNamespace,
    answers: Mutex<HashMap<String, Result<Value, ApiError>>>,
    unread: Mutex<BTreeSet<String>>,
}

impl Live {
    /// `pods` says which to load; its namespace is empty for all.
    pub async fn load(
        api: ApiServer,
        installation: Installation,
        mode: Mode,
        settings: Settings,
        pods: Query,
    ) -> Result<Self, InspectError> {
        let query = Query { fields: Some(UNFINISHED.to_owned()), ..pods };
        let mut unread_pods = ByNamespace::new(&api, &query);
        unread_pods.next_namespace().await.map_err(of_pods)?;

        // A list shows the moment of its first page. So no pod is newer than what we know of its parent.
        let inventory = Inventory::load(ObjectSource::Lists(&api, &query.namespace), settings).await?;
        let admitter = Admitter::new(Some(&api), inventory, false);
        let (pods, answers, unread) = Default::default();
        Ok(Self { api, admitter, installation, mode, pods, unread_pods, answers, unread })
    }

    /// The next that has a pod.
    pub async fn next_namespace(&mut self) -> Result<Option<String>, InspectError> {
        self.unread_pods.next_namespace().await.map_err(of_pods)
    }

    pub async fn turn_to(&mut self, namespace: &str) -> Result<(), InspectError> {
        let inventory = &self.admitter.inventory;
        self.pods.clear();
        while let Some(object) = self.unread_pods.next_in(namespace).await.map_err(of_pods)? {
            let pod = Pod::read(&object);
            if pod.link(&inventory.settings).is_some() && !pod.metadata.is_deleting() {
                self.pods.push(pod);
            }
        }
        inventory.turn_to(namespace).await;
        Ok(())
    }

    /// On what could not be read, so far.
    pub fn warnings(&self) -> Vec<String> {
        self.installation.warning().into_iter().chain(self.unread.lock().iter().cloned()).collect()
    }

    pub fn note_unread(&self, warning: String) {
        self.unread.lock().insert(warning);
    }

    /// Admission takes a Job that it can't read for someone else's. A command must not guess that.
    pub async fn confirm_not_ray(&self, pod: &Pod) -> Result<(), InspectError> {
        let inventory = &self.admitter.inventory;
        let Some(Link::Job { name, uid }) = pod.link(&inventory.settings) else { return Ok(()) };
        let job = inventory.job_is_readable(name, uid, Search::patient(&pod.metadata.namespace)).await;
        job.map_err(|error| InspectError::Read(format!("{}/{name}", JOBS.name), error))
    }

    /// All of them, with no target.
    pub async fn pods_under(&self, target: Option<&Target>) -> Vec<&Pod> {
        let Some(target) = target else { return self.pods.iter().collect() };
        let mut pods = Vec::new();
        for pod in &self.pods {
            let found = self.admitter.inventory.context(pod, None, Search::patient(&pod.metadata.namespace)).await;
            pods.extend(found.is_some_and(|(context, _)| target.covers(pod, &context)).then_some(pod));
        }
        pods
    }

    /// Whether the API server is known to send raystamp nothing from this namespace.
    pub async fn is_out_of_scope(&self, namespace: &str) -> bool {
        let scope = self.installation.scope.as_ref().ok().and_then(Option::as_ref);
        self.admitter.inventory.is_in_scope(scope, Search::patient(namespace)).await == Some(false)
    }

    /// False only if it surely doesn't exist.
    pub async fn has_namespace(&self, name: &str) -> bool {
        !self.read(&NAMESPACES, "", name).await.is_ok_and(|namespace| namespace.is_null())
    }

    /// The object itself, and its exact kind.
    pub async fn find(&self, target: &Target, namespace: &str) -> Result<(Option<ParentKind>, Value), InspectError> {
        let (first, name) = match target {
            Target::Pod(name) => (None, name),
            Target::Object(kind, name) => (Some(*kind), name),
            Target::AppWrapper(name) => {
                for resource in &APPWRAPPERS {
                    if let object @ Value::Object(_) = self.read(resource, namespace, name).await? {
                        return Ok((None, object));
                    }
                }
                return Err(InspectError::NotFound(format!("AppWrapper {name}"), namespace.to_owned()));
            }
        };
        let object = self.read(first.map_or(&PODS, |kind| kind.resource), namespace, name).await?;
        if !object.is_null() {
            return Ok((first, object));
        }
        // Another API group may have a kind of the same name, as Ray 1.x has RayCluster.
        let noun = first.map_or("pod", ParentKind::as_str);
        for kind in ParentKind::all().filter(|kind| kind.as_str() == noun) {
            if let Ok(object @ Value::Object(_)) = self.read(kind.resource, namespace, name).await {
                return Ok((Some(kind), object));
            }
        }
        Err(InspectError::NotFound(format!("{noun} {name}"), namespace.to_owned()))
    }

    /// Null if it doesn't exist.
    pub async fn read(&self, resource: &'static Resource, namespace: &str, name: &str) -> Result<Value, InspectError> {
        let what = format!("{}/{name}", resource.name);
        let key = format!("{namespace}/{what}");
        let known = self.answers.lock().get(&key).cloned();
        let answer = match known {
            Some(answer) => answer,
            None => self.api.read(resource, namespace, name).await.map(Option::unwrap_or_default),
        };
        self.answers.lock().insert(key, answer.clone());
        answer.map_err(|error| InspectError::Read(what, error))
    }

    /// For what an answer can do without. `None`, and a warning, if it can't be read.
    pub async fn try_read(&self, resource: &'static Resource, namespace: &str, name: &str) -> Option<Value> {
        let read = self.read(resource, namespace, name).await;
        if let Err(InspectError::Read(_, error)) = &read {
            self.note_unread(format!("could not read {}: {}", resource.name, error.briefly()));
        }
        read.ok()
    }
}

pub fn of_pods(error: ApiError) -> InspectError {
    InspectError::Read("pods".to_owned(), error)
}

pub fn pod_of(object: &Value) -> Result<Pod, InspectError> {
    Incoming::deserialize(object)
        .map(Incoming::into_pod)
        .map_err(|error| InspectError::Read("the pod".to_owned(), error.into()))
}
