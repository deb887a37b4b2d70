//! Keeps up a group that KubeRay made and no longer manages, as after its batch scheduler was turned off.
//!
//! Only a group that stays wrong shows that. raystamp then does what KubeRay would have done, and does it once, so the two
//! never undo each other's writes if KubeRay was only slow, or is turned on again.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::reconciler::{Gang, GangState, KubeRayState, NextLook, Reconciler};
use crate::decide::gang::group_size::for_kuberays_group;
use crate::model::{GroupFields, ParentKind, Pod, PodGroup};

/// KubeRay follows a change within a second or two.
const KUBERAYS_TURN: Duration = Duration::from_secs(10);

impl Reconciler<'_> {
    pub async fn keep_kuberays(&self, gang: &Gang<'_>, group: Option<&PodGroup>, state: &mut GangState) -> NextLook {
        let Some(group) = group else {
            state.kuberays = None;
            return Ok(None);
        };
        let own = state.kuberays.get_or_insert_default();
        own.name.clone_from(&group.name);
        let (peers, generation) = (self.peers(gang, &group.name), Some(gang.cluster.generation));
        if peers.len() == group.fields.size.members as usize || own.resized_for == generation {
            own.mismatch.stop();
            return Ok(None);
        }
        let deadline = own.mismatch.since(generation) + KUBERAYS_TURN;
        if deadline > Instant::now() {
            return Ok(Some(deadline));
        }
        if gang.spec.at_rest.is_none()
            && let Ok(templates) = &gang.spec.templates
            && let Some(size) = for_kuberays_group(self.format, templates, &peers, &group.fields.size)?
        {
            self.writer.update(gang.cluster, group, &GroupFields { size, ..group.fields.clone() }, None).await?;
            own.resized_for = generation;
        }
        Ok(None)
    }

    /// For a cluster that is gone. A RayJob's group outlives it, and would hold its room in the queue for ever.
    pub async fn release_kuberays(
        &self,
        namespace: &str,
        pods: &[Arc<Pod>],
        state: &mut Option<Box<KubeRayState>>,
    ) -> NextLook {
        let Some(own) = state else { return Ok(None) };
        let is_jobs = |group: &Arc<PodGroup>| group.owners.iter().flatten().any(|owner| owner.kind == ParentKind::JOB);
        let stored = self.stored_group(namespace, &own.name).await?;
        if let Some(group) = stored.filter(|group| is_jobs(group) && group.fields.size.members > 0) {
            if !pods.is_empty() {
                own.mismatch.stop();
            }
            let deadline = own.mismatch.since(None) + KUBERAYS_TURN;
            if deadline > Instant::now() {
                return Ok(Some(deadline));
            }
            if !self.writer.has_member(&group).await? {
                self.writer.release(None, &group, "its cluster is gone, and KubeRay no longer manages it").await?;
            }
        }
        *state = None;
        Ok(None)
    }
}
