//! What the steps of a reconcile share.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::triggers::{ClusterKey, Owners};
use crate::admit::Admitter;
use crate::decide::gang::upkeep::Standstill;
use crate::decide::{Asked, GroupFormat, Peer, PolicySet};
use crate::model::{ClusterSpec, Link, Parent, ParentKind, Pod, PodGroup};
use crate::sources::{Found, GroupError, GroupWriter, ObjectRef, RayPods, Search, Store, health::metrics::Counted};

pub const RETRY_AFTER: Duration = Duration::from_secs(5);

/// When to come back, if nothing changes before.
pub type NextLook = Result<Option<Instant>, GroupError>;

pub struct Reconciler<'a> {
    pub admitter: &'a Admitter,
    pub format: &'static GroupFormat,
    pub groups: &'a Store<PodGroup>,
    pub pods: &'a RayPods,
    pub writer: GroupWriter,
    pub idle_limit: Duration,
    /// Of the clusters that have a pod or a group, and are not being reconciled.
    pub states: Mutex<HashMap<ClusterKey, GangState>>,
    pub owners: Owners,
}

/// A cluster that exists, with all that its groups are planned from.
pub struct Gang<'a> {
    pub cluster: &'a Parent,
    pub spec: &'a ClusterSpec,
    /// The cluster first.
    pub chain: &'a [Arc<Parent>],
    pub pods: &'a [Arc<Pod>],
    pub policies: &'a Arc<PolicySet>,
}

/// What one reconcile leaves for the next. A new leader starts without it, and only waits or reads once more.
#[derive(Default)]
pub struct GangState {
    pub cluster_uid: String,
    /// Its keys in `Owners`.
    pub owners: Vec<u64>,
    /// By the group's name.
    pub groups: HashMap<String, Box<GroupState>>,
    pub kuberays: Option<Box<KubeRayState>>,
    /// Since when its replacements have been refused, or have had no node, in a group that the scheduler made.
    pub short: Clock<bool>,
    pub split: Option<Counted>,
}

#[derive(Default)]
pub struct GroupState {
    pub standstill: Clock<Standstill>,
    pub asked: Asked,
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
    pub async fn stored_group(&self, namespace: &str, name: &str) -> Found<PodGroup> {
        self.groups.find_listed(ObjectRef::named(namespace, name), Search::patient(namespace)).await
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
