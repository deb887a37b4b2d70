//! The groups of clusters that are gone.
//!
//! A backup tool may bring pods back before their cluster, and they then go on naming the old cluster's group. raystamp
//! may not edit a pod, so it makes that group again, for those pods alone.

use std::collections::{BTreeSet, HashMap};
use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::reconcile::{RETRY_AFTER, Reconciler};
use super::update::GroupState;
use crate::decide::{GangRequest, Peer};
use crate::model::{Manager, Parent, Pod, PodGroup, pod_group};
use crate::sources::{ApiError, GroupError, ObjectRef};

/// A backup's pods name one. A tenant's can name any number, and each would be a write.
const RESTORED_LIMIT: usize = 4;
/// For a group whose members are of another cluster, and so wake nothing here when they go.
const RECHECK_AFTER: Duration = Duration::from_secs(60);

impl Reconciler<'_> {
    pub fn restored_names<'p>(&self, peers: &[Peer<'p>], cluster: &Parent) -> Vec<&'p str> {
        let ours = pod_group::name_for(&cluster.uid);
        let on_scheduler = peers.iter().filter(|peer| self.is_on_scheduler(peer));
        let named: BTreeSet<&str> = on_scheduler.filter_map(|peer| self.format.group_of(peer.pod)).collect();
        let is_stale = |name: &&str| {
            *name != ours && self.admitter.inventory.is_stale_group(self.format, &cluster.namespace, name)
        };
        named.into_iter().filter(is_stale).take(RESTORED_LIMIT).collect()
    }

    /// Returns when to come back, if nothing changes before.
    pub async fn keep_restored(
        &self,
        cluster: &Parent,
        pods: &[Arc<Pod>],
        names: &[&str],
        request: GangRequest<'_>,
        states: &mut HashMap<String, GroupState>,
    ) -> Result<Option<Instant>, GroupError> {
        states.retain(|name, _| names.contains(&&**name));
        let mut times = Vec::new();
        for &name in names {
            let peers = self.peers(pods, cluster, name);
            let request = GangRequest { peers: &peers, restored_name: Some(name), ..request };
            let state = states.entry(name.to_owned()).or_default();
            state.has_had_member = true;
            times.extend(match self.stored_group(&cluster.namespace, name).await? {
                None => self.make_group(cluster, None, request, state).await?,
                Some(group) if group.is_ours() && !group.is_deleting => {
                    self.update_group(cluster, &group, request, state).await?
                }
                Some(_) => None,
            });
        }
        Ok(times.into_iter().min())
    }

    /// Deletes the groups that nothing needs any more. Only the API server's own word proves that.
    pub async fn release_orphans(
        &self,
        pods: &[Arc<Pod>],
        groups: &[Arc<PodGroup>],
    ) -> Result<Option<Instant>, ApiError> {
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
