//! What the steps of a reconcile share.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::time::Instant;

use crate::admit::Admitter;
use crate::decide::gang::upkeep::Standstill;
use crate::decide::{Asked, GroupFormat, Peer, PolicySet};
use crate::model::{ClusterSpec, Link, Parent, ParentKind, Pod, PodGroup};
use crate::sources::pod_groups::cluster_specs::may_be_kept;
use crate::sources::{GroupError, GroupWriter, ObjectRef, RayPods, Search, health::metrics::Counted, kube::Found};

pub const RETRY_AFTER: Duration = Duration::from_secs(5);

/// When to come back, if nothing changes before.
pub type NextLook = Result<Option<Instant>, GroupError>;

pub struct Reconciler<'a> {
    pub admitter: &'a Admitter,
    pub format: &'static GroupFormat,
    pub pods: &'a RayPods,
    pub writer: GroupWriter,
    pub idle_limit: Duration,
}

/// A cluster that exists, with all that its groups are planned from but its spec.
pub struct Gang<'a> {
    pub cluster: &'a Parent,
    /// The cluster first.
    pub chain: &'a [Arc<Parent>],
    pub pods: &'a [Arc<Pod>],
    pub policies: &'a Arc<PolicySet>,
}

/// What one reconcile leaves for the next. A new leader starts without it, and only waits or reads once more.
#[derive(Default)]
pub struct GangState {
    pub cluster_uid: String,
    pub spec: Option<Arc<ClusterSpec>>,
    /// By the group's name.
    pub groups: HashMap<String, GroupState>,
    pub kuberays: Option<Box<KubeRayState>>,
    pub split: Option<Counted>,
}

#[derive(Default)]
pub struct GroupState {
    pub standstill: Clock<Standstill>,
    pub asked: Asked,
    /// Fingerprints of those that have been sent as events.
    pub warnings: Vec<u64>,
}

/// For the group that KubeRay has made for the cluster.
#[derive(Default)]
pub struct KubeRayState {
    pub name: String,
    /// Since when the group has not matched this generation of the cluster. A cluster that is gone has `None`.
    pub mismatch: Clock<Option<i64>>,
    /// The generation for which it was last resized.
    pub resized_for: Option<i64>,
}

/// Since when something has been in one state.
pub struct Clock<T>(Option<(T, Instant)>);

impl<T> Default for Clock<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: PartialEq> Clock<T> {
    pub fn since(&mut self, state: T) -> Instant {
        self.0.take_if(|(earlier, _)| *earlier != state);
        self.0.get_or_insert((state, Instant::now())).1
    }

    pub fn stop(&mut self) {
        self.0 = None;
    }
}

impl Reconciler<'_> {
    /// `None` if the cluster has gone since the cache showed it. `kept` spares a read for each generation but the first.
    pub async fn spec(
        &self,
        cluster: &Parent,
        kept: &mut Option<Arc<ClusterSpec>>,
    ) -> Result<Option<Arc<ClusterSpec>>, GroupError> {
        let spec = match self.admitter.specs.get(cluster, kept.take(), Search::patient(&cluster.namespace)).await {
            Err(GroupError::AtRest(_)) => None,
            read => Some(read?),
        };
        *kept = spec.clone().filter(|spec| may_be_kept(spec));
        Ok(spec)
    }

    pub async fn stored_group(&self, namespace: &str, name: &str) -> Found<PodGroup> {
        let groups = &self.admitter.inventory.of(self.format.scheduler).groups;
        Search::in_memory(namespace).find(groups, ObjectRef::named(namespace, name)).await
    }

    /// The cluster's heads and workers, and whether each is in this group.
    pub fn peers<'p>(&self, gang: &Gang<'p>, group: &str) -> Vec<Peer<'p>> {
        let peer = |pod: &'p Arc<Pod>| {
            let link = pod.link(&self.admitter.inventory.settings)?;
            let of_another =
                matches!(link, Link::Owner { kind, uid, .. } if kind != ParentKind::CLUSTER || uid != gang.cluster.uid);
            let is_member = self.format.group_of(pod) == Some(group);
            let peer = Peer { pod, role: pod.role(link), is_member, task: self.format.task_of(pod) };
            (peer.role.is_node() && !of_another).then_some(peer)
        };
        gang.pods.iter().filter_map(peer).collect()
    }
}
