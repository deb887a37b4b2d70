//! Every write to a PodGroup, each with its event and metric. Admission and the controller share it.

use std::sync::Arc;

use kube::api::Patch;
use serde::de::IgnoredAny;
use serde_json::{Value, json, value::RawValue};
use tokio::time::{Instant, timeout_at};
use tracing::{info, warn};

use super::{
    api::{Api, ApiError, Query},
    cache::{Cache, Wanted},
    events::Events,
    flights::Flights,
    metrics::METRICS,
    resources::{POD_GROUPS, QUEUES, RAY_CLUSTERS},
    throttle::Throttle,
};
use crate::{
    decide::{
        blueprint::{self, Blueprint, Unfit},
        demand::Outsider,
        policy::Selection,
    },
    model::{
        metadata::Object,
        parent::Parent,
        pod_group::{self, GangSize, Keeper, PodGroup},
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
    Unfit(#[from] Unfit),
    #[error(transparent)]
    Api(ApiError),
}

impl From<ApiError> for GroupError {
    fn from(error: ApiError) -> Self {
        if error == ApiError::NotServed { Self::NoVolcano } else { Self::Api(error) }
    }
}

impl GroupError {
    fn code(&self) -> &'static str {
        match self {
            Self::NoVolcano => "no_volcano",
            Self::NoQueue(_) | Self::QueueNotOpen(..) => "queue",
            Self::NoCluster | Self::Unfit(_) => "cluster",
            Self::Api(error) if error.has_code(403) => "forbidden",
            Self::Api(_) => "api",
        }
    }
}

/// A group to make or adopt.
#[derive(Clone)]
pub struct Order {
    pub namespace: String,
    pub cluster: Arc<Parent>,
    /// Of the pod that needs the group.
    pub policies: Selection,
    pub dry_run: bool,
}

pub struct GroupWriter {
    api: Api,
    groups: Cache<PodGroup>,
    events: Events,
    orders: Flights<Result<(), GroupError>>,
    throttle: Throttle,
}

impl GroupWriter {
    pub fn new(api: Api, groups: Cache<PodGroup>) -> Self {
        Self {
            events: Events::new(api.clone()),
            api,
            groups,
            orders: Flights::default(),
            throttle: Throttle::default(),
        }
    }

    /// `ensure`, once for a whole burst of pods.
    pub async fn ensure_shared(self: &Arc<Self>, order: Order, deadline: Instant) -> Result<(), GroupError> {
        let (writer, own) = (Arc::clone(self), order.clone());
        let flight = self
            .orders
            .join(&format!("{}/{}", order.cluster.uid, order.dry_run), async move { writer.ensure(&own, &[]).await });
        timeout_at(deadline, flight).await.unwrap_or_else(|_| Err(self.failed(&order, ApiError::Timeout.into())))
    }

    /// On success the cluster's group exists, unless this is a dry run.
    pub async fn ensure(&self, order: &Order, outsiders: &[Outsider<'_>]) -> Result<(), GroupError> {
        self.create_or_adopt(order, outsiders).await.map_err(|error| self.failed(order, error))
    }

    /// What would surely keep the group from being made, as far as reads can tell.
    pub async fn obstacle(&self, order: &Order) -> Option<GroupError> {
        if !self.api.serves(&POD_GROUPS, &order.namespace).await {
            return Some(GroupError::NoVolcano);
        }
        self.draw_up(order, &[]).await.err().filter(|error| !matches!(error, GroupError::Api(_)))
    }

    async fn draw_up(&self, order: &Order, outsiders: &[Outsider<'_>]) -> Result<Blueprint, GroupError> {
        let draw = |cluster: &Object<'_>| Blueprint::new(cluster, &order.policies, outsiders);
        let blueprint = self.read_cluster(&order.namespace, &order.cluster, draw).await??;
        self.check_queue(blueprint.queue.as_deref()).await?;
        Ok(blueprint)
    }

    async fn create_or_adopt(&self, order: &Order, outsiders: &[Outsider<'_>]) -> Result<(), GroupError> {
        let (namespace, name) = (&*order.namespace, pod_group::name_for(&order.cluster.uid));
        let wanted = Wanted::named(namespace, &name);
        let known = self.groups.cached(wanted);
        if known.as_ref().is_some_and(|group| group.keeper != Keeper::Nobody) {
            return Ok(());
        }
        let blueprint = self.draw_up(order, outsiders).await?;
        if known.is_none() {
            let created = if order.dry_run {
                self.api.create::<IgnoredAny>(&POD_GROUPS, namespace, &blueprint.manifest, true).await.map(drop)
            } else {
                let create = self.api.create::<Box<RawValue>>(&POD_GROUPS, namespace, &blueprint.manifest, false);
                self.groups
                    .remember(wanted, create)
                    .await
                    .map(|_| self.report(namespace, &order.cluster, Done::Created, &blueprint.size))
            };
            match created {
                // Another replica, or Volcano, was quicker.
                Err(error) if error.has_code(409) => {}
                created => return Ok(created?),
            }
        }
        if !order.dry_run
            && let Err(error) = self.adopt(order, wanted, &blueprint).await
        {
            // The group exists, so the pod can still join it, and the next pod tries again.
            self.failed(order, error.into());
        }
        Ok(())
    }

    async fn adopt(&self, order: &Order, wanted: Wanted<'_>, blueprint: &Blueprint) -> Result<(), ApiError> {
        let Some(json) = self.api.get(&Query::whole(&POD_GROUPS), wanted.namespace, wanted.name).await? else {
            return Ok(());
        };
        let object: Object<'_> = serde_json::from_str(&json)?;
        let mut patch = blueprint::resize(&GangSize::of(&object.spec), &blueprint.size);
        let group = PodGroup::new(object);
        if group.keeper == Keeper::Nobody {
            json_patch::merge(&mut patch, &blueprint.manifest);
            json_patch::merge(&mut patch, &json!({"metadata": {"ownerReferences": null}, "status": null}));
            self.patch(&group, patch).await?;
            self.report(&order.namespace, &order.cluster, Done::Adopted, &blueprint.size);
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
        self.patch(group, blueprint::resize(from, to)).await?;
        self.report(&group.namespace, cluster, Done::Resized, to);
        Ok(())
    }

    pub async fn release(&self, cluster: Option<&Parent>, group: &PodGroup, why: &str) -> Result<(), GroupError> {
        if self.api.delete(&POD_GROUPS, &group.namespace, &group.name, &group.uid).await? {
            METRICS.pod_group_write("released");
            info!(namespace = &*group.namespace, group = &*group.name, why, "released a PodGroup");
            if let Some(cluster) = cluster {
                self.events.normal(
                    &group.namespace,
                    cluster,
                    "PodGroupReleased",
                    format!("Deleted the PodGroup {}: {why}", group.name),
                );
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
        self.throttle.turn().await;
        let json =
            self.api.get(&Query::whole(&RAY_CLUSTERS), namespace, &cluster.name).await?.ok_or(GroupError::NoCluster)?;
        let object: Object<'_> = serde_json::from_str(&json).map_err(ApiError::from)?;
        if *object.metadata.uid == *cluster.uid { Ok(take(&object)) } else { Err(GroupError::NoCluster) }
    }

    pub fn report_failure(&self, namespace: &str, cluster: &Parent, error: &GroupError) {
        METRICS.pod_group_failure(error.code());
        warn!(namespace, cluster = &*cluster.name, error = error.to_string(), "cannot make or update the PodGroup");
        self.events.warning(
            namespace,
            cluster,
            "PodGroupFailed",
            format!("Cannot make or update the PodGroup: {error}"),
        );
    }

    /// Volcano's own webhook checks this too, where it is on; elsewhere the gang would wait for ever.
    async fn check_queue(&self, named: Option<&str>) -> Result<(), GroupError> {
        let name = named.unwrap_or("default");
        match self.api.read::<Value>(&QUEUES, "", name).await {
            Ok(Some(queue)) => match queue.pointer("/status/state").and_then(Value::as_str) {
                Some(state @ ("Closed" | "Closing")) => {
                    Err(GroupError::QueueNotOpen(name.to_owned(), state.to_owned()))
                }
                _ => Ok(()),
            },
            // Volcano makes `default` itself. And with no Queue CRD, the create will tell us more.
            Ok(None) if name != "default" && self.api.serves(&QUEUES, "").await => {
                Err(GroupError::NoQueue(name.to_owned()))
            }
            _ => Ok(()),
        }
    }

    /// Volcano rewrites a group's status all the time, so the precondition is the uid, not the version.
    async fn patch(&self, group: &PodGroup, mut patch: Value) -> Result<(), ApiError> {
        json_patch::merge(&mut patch, &json!({"metadata": {"uid": group.uid}}));
        let write = self.api.patch::<Box<RawValue>>(&POD_GROUPS, &group.namespace, &group.name, Patch::Merge(patch));
        self.groups.remember(Wanted::named(&group.namespace, &group.name), write).await.map(drop)
    }

    fn failed(&self, order: &Order, error: GroupError) -> GroupError {
        if !order.dry_run {
            self.report_failure(&order.namespace, &order.cluster, &error);
        }
        error
    }

    fn report(&self, namespace: &str, cluster: &Parent, done: Done, size: &GangSize) {
        let (action, reason) = match done {
            Done::Created => ("created", "PodGroupCreated"),
            Done::Adopted => ("adopted", "PodGroupAdopted"),
            Done::Resized => ("resized", "PodGroupResized"),
        };
        let (group, members) = (pod_group::name_for(&cluster.uid), size.members);
        METRICS.pod_group_write(action);
        info!(namespace, cluster = &*cluster.name, group, members, "{action} a PodGroup");
        self.events.normal(
            namespace,
            cluster,
            reason,
            format!("The PodGroup {group} was {action}, with minMember {members}"),
        );
    }
}

#[derive(Clone, Copy)]
enum Done {
    Created,
    Adopted,
    Resized,
}
