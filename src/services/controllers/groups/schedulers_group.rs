//! Lets the scheduler evict a stranded gang whose group it has made. Admission paused that, for the sake of outages.
//!
//! The scheduler copies the pause back from the gang's pods whenever one of them changes, so nothing here restores it.

use tokio::time::Instant;

use super::reconciler::{Clock, Gang, NextLook, Reconciler};
use crate::decide::gang::upkeep::REPLACEMENT_TIME;

impl Reconciler<'_> {
    pub async fn keep_schedulers(&self, gang: &Gang<'_>, stranded: &mut Clock<()>) -> NextLook {
        let Some(pause) = self.format.grouping.eviction_pause else { return Ok(None) };
        let waited_in = gang.pods.iter().filter(|pod| !pod.is_scheduled).find_map(|pod| self.format.group_of(pod));
        let group = match waited_in {
            Some(name) => self.stored_group(&gang.cluster.namespace, name).await?,
            None => None,
        };
        // The group may hold other clusters too, as in a RayService's upgrade, so only the scheduler can tell.
        let Some(group) = group.filter(|group| group.status.is_short) else {
            stranded.stop();
            return Ok(None);
        };
        let deadline = stranded.since(()) + REPLACEMENT_TIME;
        if deadline > Instant::now() {
            return Ok(Some(deadline));
        }
        if group.fields.grace_period.as_deref() == Some(pause.grace_period) {
            self.writer.allow_eviction(gang.cluster, &group, (pause.end)()).await?;
        }
        Ok(None)
    }
}
