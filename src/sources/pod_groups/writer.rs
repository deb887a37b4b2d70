//! Every write to a PodGroup, each with its event and metric. Only the leader has a writer.

use std::sync::Arc;

use kube::api::Patch;
use serde_json::{Value, json, value::RawValue};
use tracing::{info, warn};

use super::GroupError;
use super::occupancy::{has_member, live_pods};
use crate::decide::{GroupFormat, GroupSpec};
use crate::model::{GroupFields, Parent, PodGroup, names};
use crate::sources::kube::events::Draft;
use crate::sources::kube::{ApiError, ApiServer, Events, Query, Throttle};
use crate::sources::store::{Found, ObjectRef, Search, Store};
use crate::sources::{health::METRICS, inventory::ray_pods::UNFINISHED};

pub struct GroupWriter {
    api: ApiServer,
    format: &'static GroupFormat,
    groups: Store<PodGroup>,
    pub events: Events,
    throttle: Throttle,
}

impl GroupWriter {
    pub fn new(api: &ApiServer, format: &'static GroupFormat, groups: Store<PodGroup>) -> Self {
        Self { api: api.clone(), format, groups, events: Events::new(api), throttle: Throttle::default() }
    }

    /// Returns the group, if the scheduler or an earlier leader was quicker.
    pub async fn create(&self, cluster: &Parent, spec: &GroupSpec) -> Result<Option<Arc<PodGroup>>, GroupError> {
        let namespace = &*cluster.namespace;
        let group = ObjectRef::named(namespace, &spec.name);
        let post = self.api.create::<Box<RawValue>>(self.format.resource, namespace, &spec.manifest, false);
        match self.throttle.paced(self.groups.remember(group, post)).await {
            Ok(_) => {
                self.report(cluster, &spec.name, "created", "PodGroupCreated", &spec.fields);
                Ok(None)
            }
            Err(error) if error.has_code(409) => {
                let existing = self.groups.read_live(group, Search::patient(namespace)).await?.ok_or(error)?;
                if existing.is_deleting { Err(GroupError::Terminating) } else { Ok(Some(existing)) }
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Asks the API server, since the scheduler's word and our watch both come late.
    pub async fn has_scheduled_pod(&self, namespace: &str, group: &str) -> Result<bool, ApiError> {
        let pods = Query { fields: Some(format!("spec.nodeName!=,{UNFINISHED}")), ..live_pods(namespace) };
        self.throttle.paced(has_member(&self.api, self.format, group, &pods)).await
    }

    pub async fn has_member(&self, group: &PodGroup) -> Result<bool, ApiError> {
        self.throttle.paced(has_member(&self.api, self.format, &group.name, &live_pods(&group.namespace))).await
    }

    /// Takes over a group that the scheduler made, in the queue that it has.
    pub async fn adopt(&self, cluster: &Parent, group: &PodGroup, spec: &GroupSpec) -> Result<(), ApiError> {
        let mut patch = self.format.patch(&group.fields, &spec.fields);
        let [labels, annotations] = ["/metadata/labels", "/metadata/annotations"].map(|map| spec.manifest.pointer(map));
        json_patch::merge(&mut patch, &json!({"metadata": {"labels": labels, "annotations": annotations}}));
        self.patch(group, patch).await?;
        self.report(cluster, &group.name, "adopted", "PodGroupAdopted", &spec.fields);
        Ok(())
    }

    /// Volcano's CRD has no subresource, so the `status` changes in the same write as the fields.
    pub async fn update(
        &self,
        cluster: &Parent,
        group: &PodGroup,
        fields: &GroupFields,
        status: Option<Value>,
    ) -> Result<(), ApiError> {
        let mut patch = self.format.patch(&group.fields, fields);
        if let Some(status) = status {
            json_patch::merge(&mut patch, &json!({"status": status}));
        }
        match self.patch(group, patch).await? {
            Some(stored) if stored.fields.size != group.fields.size => {
                self.report(cluster, &group.name, "resized", "PodGroupResized", fields)
            }
            // Every gang starts, so that is worth no event.
            Some(stored) if stored.fields != group.fields && is_only_start(&group.fields, &stored.fields) => {
                METRICS.pod_group_writes.count("updated");
            }
            Some(stored) if stored.fields != group.fields => {
                self.report(cluster, &group.name, "updated", "PodGroupUpdated", fields)
            }
            _ => {}
        }
        Ok(())
    }

    pub async fn allow_eviction(&self, cluster: &Parent, group: &PodGroup, patch: Value) -> Result<(), ApiError> {
        self.patch(group, patch).await?;
        METRICS.pod_group_writes.count("updated");
        let (scheduler, name) = (self.format.scheduler.name(), &group.name);
        let message = format!(
            "{scheduler} may now evict the PodGroup {name}: it is short, and a pod finds no node or is refused"
        );
        self.events.normal(&group.namespace, cluster, "PodGroupUpdated", &message);
        Ok(())
    }

    pub async fn release(&self, cluster: Option<&Parent>, group: &PodGroup, why: &str) -> Result<(), ApiError> {
        if self.api.delete(self.format.resource, &group.namespace, &group.name, &group.uid).await? {
            METRICS.pod_group_writes.count("released");
            info!(namespace = &*group.namespace, group = &*group.name, why, "released a PodGroup");
            let message = format!("Deleted the PodGroup {}: {why}", group.name);
            cluster.inspect(|cluster| self.events.normal(&group.namespace, cluster, "PodGroupReleased", &message));
        }
        // A finalizer may keep it, and it must not be taken for a live group until the watch catches up.
        self.groups
            .read_live(ObjectRef::named(&group.namespace, &group.name), Search::patient(&group.namespace))
            .await
            .map(drop)
    }

    /// A scheduler rewrites a group's status all the time, so the precondition is the uid, not the version.
    async fn patch(&self, group: &PodGroup, mut patch: Value) -> Found<PodGroup> {
        json_patch::merge(&mut patch, &json!({"metadata": {"uid": group.uid}}));
        let write =
            self.api.patch::<Box<RawValue>>(self.format.resource, &group.namespace, &group.name, Patch::Merge(patch));
        self.throttle.paced(self.groups.remember(ObjectRef::named(&group.namespace, &group.name), write)).await
    }

    fn report(&self, cluster: &Parent, group: &str, action: &'static str, reason: &'static str, fields: &GroupFields) {
        let namespace = &*cluster.namespace;
        let members = fields.size.members;
        METRICS.pod_group_writes.count(action);
        info!(namespace, cluster = &*cluster.name, group, members, "{action} a PodGroup");
        let message = format!("The PodGroup {group} was {action}, with minMember {members}");
        self.events.normal(namespace, cluster, reason, &message);
    }
}

fn is_only_start(before: &GroupFields, after: &GroupFields) -> bool {
    GroupFields { start: after.start, ..before.clone() } == *after
}

pub fn report_failure(events: &Events, namespace: &str, chain: &[Arc<Parent>], error: &GroupError) {
    METRICS.pod_group_failures.count(&error.code());
    let fault = if let GroupError::Queue(fault) = error {
        Some(json!({names::QUEUE_FAULT: json!(fault).to_string()}))
    } else {
        None
    };
    let message = format!("Cannot make or update the PodGroup: {error}");
    if events.warning_with(
        namespace,
        chain,
        &Draft { data: fault.as_ref(), ..Draft::warning("PodGroupFailed", &message) },
    ) {
        let cluster = chain.first().map(|cluster| &*cluster.name);
        warn!(namespace, cluster, error = error.to_string(), "cannot make or update the PodGroup");
    }
}
