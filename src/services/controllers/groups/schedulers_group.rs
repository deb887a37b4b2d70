//! Lets the scheduler evict a stranded gang whose group it has made. Admission paused that, for the sake of outages.
//!
//! The scheduler copies the pause back from the gang's pods whenever one of them changes, so nothing here restores it.

use tokio::time::Instant;

use super::reconciler::{Clock, Gang, NextLook, Reconciler};
use crate::decide::gang::upkeep::Standstill;

impl Reconciler<'_> {
    pub async fn keep_schedulers(&self, gang: &Gang<'_>, clock: &mut Clock<()>) -> NextLook {
        let Some(pause) = self.format.grouping.eviction_pause else { return Ok(None) };
        let mut waiting =
            gang.pods.iter().filter(|pod| !pod.is_scheduled && pod.metadata.annotations.contains_key(pause.key));
        let group = match waiting.find_map(|pod| self.format.group_of(pod)) {
            Some(name) => self.stored_group(&gang.cluster.namespace, name).await?,
            None => None,
        };
        let stranded = group.filter(|group| {
            Standstill::of(self.format, group, &self.peers(gang, &group.name)) == Some(Standstill::Stranded)
        });
        let Some(group) = stranded else {
            clock.stop();
            return Ok(None);
        };
        let deadline = clock.since(()) + Standstill::Stranded.patience(self.idle_limit);
        if deadline > Instant::now() {
            return Ok(Some(deadline));
        }
        if group.fields.grace_period.as_deref() == Some(pause.grace_period) {
            self.writer.allow_eviction(gang.cluster, &group, (pause.end)()).await?;
        }
        Ok(None)
    }
}
