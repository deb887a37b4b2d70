//! Deletes the groups of ours that nothing needs any more. Only the API server's own word proves that.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::reconciler::{NextLook, RETRY_AFTER, Reconciler};
use crate::model::{Manager, Parent, Pod};
use crate::sources::{ObjectRef, Search};

/// For a group whose members are of another cluster, and so wake nothing here when they go.
const RECHECK_AFTER: Duration = Duration::from_secs(60);

impl Reconciler<'_> {
    /// `cluster` is the one that now has the name of theirs. The API server itself has said so if there is none.
    pub async fn release_orphans(&self, cluster: Option<&Parent>, pods: &[Arc<Pod>], keys: &[Arc<str>]) -> NextLook {
        let clusters = self.admitter.inventory.clusters();
        let mut recheck = None;
        for ObjectRef { namespace, name, .. } in keys.iter().map(|key| ObjectRef::from_key(key)) {
            let Some(group) = &self.stored_group(namespace, name).await?.filter(|group| !group.is_deleting) else {
                continue;
            };
            match &group.manager {
                Manager::Us(owner) => {
                    let owner = ObjectRef { namespace, name: &owner.name, uid: &owner.uid };
                    let is_gone = match cluster {
                        Some(cluster) if cluster.uid == owner.uid => false,
                        Some(_) => clusters.read_live(owner, Search::patient(namespace)).await?.is_none(),
                        None => true,
                    };
                    if is_gone && clusters.is_served(Instant::now() + RETRY_AFTER).await? {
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
