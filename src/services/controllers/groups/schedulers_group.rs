//! Lets the scheduler evict a short gang whose group it has made. Admission paused that, for the sake of outages, so the
//! pause ends on proof that raystamp is not the cause: a replacement has no node, or something else refuses it.
//!
//! The scheduler copies the pause back from the gang's pods whenever one of them changes, so nothing here restores it.

use std::time::Duration;

use tokio::time::Instant;

use super::reconciler::{Clock, Gang, NextLook, Reconciler};
use crate::decide::diagnose::{kuberay::is_refused_by_others, snapshot::ObjectState};
use crate::decide::gang::upkeep::REPLACEMENT_TIME;
use crate::model::{Parent, ParentKind};
use crate::sources::ApiError;

/// No change to a cluster's status brings a reconcile.
const STATUS_POLL: Duration = Duration::from_secs(10);

impl Reconciler<'_> {
    /// `short` starts anew when a replacement comes, so that it has the whole time to find a node.
    pub async fn keep_schedulers(&self, gang: &Gang<'_>, short: &mut Clock<bool>) -> NextLook {
        let Some(pause) = self.format.grouping.eviction_pause else { return Ok(None) };
        let members = gang.pods.iter().filter_map(|pod| Some((pod.is_scheduled, self.format.group_of(pod)?)));
        let Some((are_all_scheduled, name)) = members.min() else { return Ok(None) };
        let group = self.stored_group(&gang.cluster.namespace, name).await?;
        // The group may hold other clusters too, as in a RayService's upgrade, so only the scheduler can tell.
        let Some(group) = group.filter(|group| group.status.is_short) else {
            short.stop();
            return Ok(None);
        };
        if group.fields.grace_period.as_deref() != Some(pause.grace_period) {
            return Ok(None);
        }
        if are_all_scheduled && !self.is_refused_by_others(gang.cluster).await? {
            short.stop();
            return Ok(Some(Instant::now() + STATUS_POLL));
        }
        let deadline = short.since(are_all_scheduled) + REPLACEMENT_TIME;
        if deadline > Instant::now() {
            return Ok(Some(deadline));
        }
        self.writer.allow_eviction(gang.cluster, &group, (pause.end)()).await?;
        Ok(None)
    }

    async fn is_refused_by_others(&self, cluster: &Parent) -> Result<bool, ApiError> {
        let Some(api) = &self.admitter.api else { return Ok(false) };
        let stored = api.read(ParentKind::CLUSTER.resource, &cluster.namespace, &cluster.name).await?;
        Ok(stored.is_some_and(|object| is_refused_by_others(&ObjectState::of_parent(ParentKind::CLUSTER, object))))
    }
}
