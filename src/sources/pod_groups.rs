//! Every write to a PodGroup, each with its event and metric. Admission and the controller share it.

use std::{collections::HashMap, sync::Arc};

use kube::api::Patch;
use parking_lot::Mutex;
use serde_json::{Value, json, value::RawValue};
use tokio::time::{Instant, timeout_at};
use tracing::{info, warn};

use super::{
    health::metrics::METRICS,
    inventory::Inventory,
    kube::{
        api_server::{ApiError, ApiServer, Query},
        cache::{Cache, ObjectRef},
        events::Events,
        resources::{POD_GROUPS, QUEUES, RAY_CLUSTERS},
        shared_calls::SharedCalls,
        throttle::Throttle,
    },
};
use crate::{
    decide::{
        context::Settings,
        gang::{
            group_size::Outsider,
            group_spec::{self, GroupSpec, NoGroup},
        },
        policy::selection::Selection,
    },
    model::{
        metadata::{Metadata, Object},
        parent::Parent,
        pod_group::{self, GangSize, Manager, PodGroup},
    },
};

#[derive(Clone, Debug, thiserror::Error)]
pub enum GroupError {
    #[error("Volcano is not installed (there is no PodGroup CRD)")]
    NoVolcano,
    #[error("the queue {0} does not exist")]
    NoQueue(String),
    #[error("the queue {0} is {1}")]
    QueueNotOpen(String, String),
    #[error("the cluster is gone")]
    NoCluster,
    #[error(transparent)]
    NoGroup(#[from] NoGroup),
    #[error(transparent)]
    Api(ApiError),
}

impl From<ApiError> for GroupError {
    fn from(error: ApiError) -> Self {
        if error.is_not_served() { Self::NoVolcano } else { Self::Api(error) }
    }
}

impl GroupError {
    fn code(&self) -> &'static str {
        match self {
            Self::NoVolcano => "no_volcano",
            Self::NoQueue(_) | Self::QueueNotOpen(..) => "queue",
            Self::NoCluster | Self::NoGroup(_) => "cluster",
            Self::Api(error) if error.has_code(403) => "forbidden",
            Self::Api(_) => "api",
        }
    }
}

// Each as a metric's label and an event's reason.
const CREATED: (&str, &str) = ("created", "PodGroupCreated");
const ADOPTED: (&str, &str) = ("adopted", "PodGroupAdopted");
const RESIZED: (&str, &str) = ("resized", "PodGroupResized");

/// The only way in which the callers of admission differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writes {
    Real,
    /// The API server checks each write, and stores nothing.
    DryRun,
    None,
}

/// `None` if the group was there already.
type Ensured = Result<Option<Arc<GroupSpec>>, GroupError>;

/// A group to make or adopt.
#[derive(Clone)]
pub struct GroupRequest {
    pub namespace: String,
    pub cluster: Arc<Parent>,
    /// Of the pod that needs the group.
    pub policies: Selection,
    pub writes: Writes,
}

pub struct PodGroups {
    /// `None` with no cluster, where each cluster brings its spec and nothing is written.
    api: Option<ApiServer>,
    settings: Settings,
    groups: Cache<PodGroup>,
    events: Events,
    under_way: SharedCalls<Ensured>,
    /// By cluster uid, so that a command that writes nothing reads each cluster once.
    drawn_up: Mutex<HashMap<Box<str>, Ensured>>,
    throttle: Throttle,
}

impl PodGroups {
    pub fn new(api: Option<&ApiServer>, inventory: &Inventory) -> Self {
        Self {
            api: api.cloned(),
            settings: inventory.settings.clone(),
            groups: inventory.groups.clone(),
            events: Events::new(api.cloned()),
            under_way: SharedCalls::default(),
            drawn_up: Mutex::default(),
            throttle: Throttle::default(),
        }
    }

    /// `ensure`, once for a whole burst of pods.
    pub async fn ensure_shared(self: &Arc<Self>, request: GroupRequest, deadline: Instant) -> Ensured {
        let uid = &request.cluster.uid;
        if let Some(known) = self.drawn_up.lock().get(uid) {
            return known.clone();
        }
        let writer = Arc::clone(self);
        let own = request.clone();
        let call =
            self.under_way.join(&format!("{uid}/{:?}", request.writes), async move { writer.ensure(&own, &[]).await });
        let ensured =
            timeout_at(deadline, call).await.unwrap_or_else(|_| Err(self.failed(&request, ApiError::Timeout.into())));
        if request.writes == Writes::None && request.cluster.spec.is_none() {
            self.drawn_up.lock().insert(uid.clone(), ensured.clone());
        }
        ensured
    }

    /// On success the cluster's group exists, if writes are real.
    pub async fn ensure(&self, request: &GroupRequest, outsiders: &[Outsider<'_>]) -> Ensured {
        self.create_or_adopt(request, outsiders).await.map_err(|error| self.failed(request, error))
    }

    async fn create_or_adopt(&self, request: &GroupRequest, outsiders: &[Outsider<'_>]) -> Ensured {
        let namespace = &*request.namespace;
        let name = pod_group::name_for(&request.cluster.uid);
        let wanted = ObjectRef::named(namespace, &name);
        let known = self.groups.cached(wanted);
        if known.as_ref().is_some_and(|group| group.manager != Manager::Nobody) {
            return Ok(None);
        }
        let draw = |cluster: &Object<'_>| GroupSpec::new(cluster, &self.settings, &request.policies, outsiders);
        let spec = Arc::new(self.read_cluster(namespace, &request.cluster, draw).await??);
        let Some(api) = &self.api else { return Ok(Some(spec)) };
        check_queue(api, spec.queue.as_deref()).await?;
        let create =
            || api.create::<Box<RawValue>>(&POD_GROUPS, namespace, &spec.manifest, request.writes != Writes::Real);
        let created = match request.writes {
            _ if known.is_some() => None,
            Writes::None => Some(api.serves(&POD_GROUPS, namespace).await.then_some(()).ok_or(ApiError::NotServed)),
            Writes::DryRun => Some(create().await.map(drop)),
            Writes::Real => {
                let created = self.groups.remember(wanted, create()).await;
                Some(created.map(|_| self.report(namespace, &request.cluster, CREATED, &spec.size)))
            }
        };
        // On a conflict, another replica, or Volcano, was quicker.
        if let Some(created) = created.filter(|created| !created.as_ref().is_err_and(|error| error.has_code(409))) {
            created?;
        } else if request.writes == Writes::Real
            && let Err(error) = self.adopt(request, wanted, &spec).await
        {
            // The group exists, so the pod can still join it, and the next pod tries again.
            self.failed(request, error.into());
        }
        Ok(Some(spec))
    }

    fn api(&self) -> Result<&ApiServer, ApiError> {
        self.api.as_ref().ok_or(ApiError::NotServed)
    }

    async fn adopt(&self, request: &GroupRequest, wanted: ObjectRef<'_>, spec: &GroupSpec) -> Result<(), ApiError> {
        let Some(json) = self.api()?.get(&Query::whole(&POD_GROUPS), wanted.namespace, wanted.name).await? else {
            return Ok(());
        };
        let object: Object<'_> = serde_json::from_str(&json)?;
        let mut patch = group_spec::resize(&GangSize::of(&object.spec), &spec.size);
        let group = PodGroup::new(object);
        if group.manager == Manager::Nobody {
            json_patch::merge(&mut patch, &spec.manifest);
            json_patch::merge(&mut patch, &json!({"metadata": {"ownerReferences": null}, "status": null}));
            self.patch(&group, patch).await?;
            self.report(&request.namespace, &request.cluster, ADOPTED, &spec.size);
        }
        Ok(())
    }

    pub async fn resize(
        &self,
        cluster: &Parent,
        group: &PodGroup,
        from: &GangSize,
        to: &GangSize,
    ) -> Result<(), GroupError> {
        self.patch(group, group_spec::resize(from, to)).await?;
        self.report(&group.namespace, cluster, RESIZED, to);
        Ok(())
    }

    pub async fn release(&self, cluster: Option<&Parent>, group: &PodGroup, why: &str) -> Result<(), GroupError> {
        if self.api()?.delete(&POD_GROUPS, &group.namespace, &group.name, &group.uid).await? {
            METRICS.pod_group_write("released");
            info!(namespace = &*group.namespace, group = &*group.name, why, "released a PodGroup");
            if let Some(cluster) = cluster {
                let message = format!("Deleted the PodGroup {}: {why}", group.name);
                self.events.normal(&group.namespace, cluster, "PodGroupReleased", message);
            }
        }
        Ok(())
    }

    /// Reads a cluster whole. The caches hold no specs.
    pub async fn read_cluster<T>(
        &self,
        namespace: &str,
        cluster: &Parent,
        take: impl FnOnce(&Object<'_>) -> T,
    ) -> Result<T, GroupError> {
        if let Some(spec) = &cluster.spec {
            let Parent { name, uid, labels, annotations, .. } = cluster.clone();
            let metadata =
                Metadata { name: (*name).into(), uid: (*uid).into(), labels, annotations, ..Metadata::default() };
            return Ok(take(&Object {
                api_version: "ray.io/v1".into(),
                metadata,
                spec: at_work(spec),
                status: Value::Null,
            }));
        }
        self.throttle.turn().await;
        let json = self
            .api()?
            .get(&Query::whole(&RAY_CLUSTERS), namespace, &cluster.name)
            .await?
            .ok_or(GroupError::NoCluster)?;
        let object: Object<'_> = serde_json::from_str(&json).map_err(ApiError::from)?;
        if *object.metadata.uid == *cluster.uid { Ok(take(&object)) } else { Err(GroupError::NoCluster) }
    }

    pub fn report_failure(&self, namespace: &str, cluster: &Parent, error: &GroupError) {
        METRICS.pod_group_failure(error.code());
        warn!(namespace, cluster = &*cluster.name, error = error.to_string(), "cannot make or update the PodGroup");
        let message = format!("Cannot make or update the PodGroup: {error}");
        self.events.warning(namespace, cluster, "PodGroupFailed", message);
    }

    /// Volcano rewrites a group's status all the time, so the precondition is the uid, not the version.
    async fn patch(&self, group: &PodGroup, mut patch: Value) -> Result<(), ApiError> {
        json_patch::merge(&mut patch, &json!({"metadata": {"uid": group.uid}}));
        let write = self.api()?.patch::<Box<RawValue>>(&POD_GROUPS, &group.namespace, &group.name, Patch::Merge(patch));
        self.groups.remember(ObjectRef::named(&group.namespace, &group.name), write).await.map(drop)
    }

    fn failed(&self, request: &GroupRequest, error: GroupError) -> GroupError {
        if request.writes == Writes::Real {
            self.report_failure(&request.namespace, &request.cluster, &error);
        }
        error
    }

    fn report(
        &self,
        namespace: &str,
        cluster: &Parent,
        (action, reason): (&'static str, &'static str),
        size: &GangSize,
    ) {
        let group = pod_group::name_for(&cluster.uid);
        let members = size.members;
        METRICS.pod_group_write(action);
        info!(namespace, cluster = &*cluster.name, group, members, "{action} a PodGroup");
        let message = format!("The PodGroup {group} was {action}, with minMember {members}");
        self.events.normal(namespace, cluster, reason, message);
    }
}

/// Volcano's own webhook checks this too, where it is on; elsewhere the gang would wait for ever.
async fn check_queue(api: &ApiServer, named: Option<&str>) -> Result<(), GroupError> {
    let name = named.unwrap_or("default");
    match api.read::<Value>(&QUEUES, "", name).await {
        Ok(Some(queue)) => match queue.pointer("/status/state").and_then(Value::as_str) {
            Some(state @ ("Closed" | "Closing")) => Err(GroupError::QueueNotOpen(name.to_owned(), state.to_owned())),
            _ => Ok(()),
        },
        // Volcano makes `default` itself. And with no Queue CRD, the create will tell us more.
        Ok(None) if name != "default" && api.serves(&QUEUES, "").await => Err(GroupError::NoQueue(name.to_owned())),
        _ => Ok(()),
    }
}

/// A cluster that is suspended, or runs elsewhere, has no pods here; a preview is about the ones that it will have.
fn at_work(spec: &Value) -> Value {
    let mut spec = spec.clone();
    json_patch::merge(&mut spec, &json!({"suspend": null, "managedBy": null}));
    spec
}
