//! Deletes the groups of ours that nothing needs any more. Only the API server's own word proves that.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::reconciler::{NextLook, RETRY_AFTER, Reconciler};
use crate::model::{Manager, Pod, PodGroup};
use crate::sources::ObjectRef;

/// For a group whose members are of another cluster, and so wake nothing here when they go.
const RECHECK_AFTER: Duration = Duration::from_secs(60);

impl Reconciler<'_> {
    pub async fn release_orphans(&self, pods: &[Arc<Pod>], groups: &[Arc<PodGroup>]) -> NextLook {
        let clusters = self.admitter.inventory.clusters();
        let mut recheck = None;
        for group in groups.iter().filter(|group| !group.is_deleting) {
            match &group.manager {
                Manager::Us(owner) => {
                    let owner = ObjectRef { namespace: &group.namespace, name: &owner.name, uid: &owner.uid };
                    if clusters.cached(owner).is_none()
                        && !clusters.is_left_out(owner)
                        && clusters.read_live(owner).await?.is_none()
                        && clusters.is_served(Instant::now() + RETRY_AFTER).await?
                    {
                        self.writer.release(None, group, "its cluster is gone").await?;
                    }
                }
                Manager::Restored(_) if !pods.iter().any(|pod| self.format.group_of(pod) == Some(&group.name)) => {
                    if self.writer.has_member(group).await? {
                        recheck = Some(Instant::now() + RECHECK_AFTER);
                    } else {
                        self.writer.release(None, group, "its cluster is gone, and it has no member").await?;
                    }
                }
                _ => {}
            }
        }
        Ok(recheck)
    }
}
