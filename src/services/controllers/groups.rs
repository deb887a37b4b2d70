//! Keeps our PodGroups true. Each pass looks at everything afresh, so no event can be missed.
//!
//! Admission may name a group just as it is released here. That pod then shows up naming a group
//! that is gone, and the next pass makes it again.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures::StreamExt;
use tokio::time::Instant;
use tracing::warn;

use crate::{
    admit::pod::Admitter,
    decide::gang::{
        group_size::{Outsider, PodCounts},
        group_spec::{self, NoGroup},
        upkeep::{Upkeep, upkeep},
    },
    model::{
        names,
        parent::{Parent, ParentKind},
        pod::{Link, Pod},
        pod_group::{self, GangSize, Manager, PodGroup},
    },
    sources::{
        inventory::{Search, ray_pods::RayPods},
        kube::cache::ObjectRef,
        pod_groups::{GroupError, GroupRequest, Writes},
    },
};

const CONCURRENCY: usize = 8;
const RETRY_AFTER: Duration = Duration::from_secs(5);

pub struct GroupController {
    pub admitter: Arc<Admitter>,
    /// How long a group may have no member.
    pub idle_limit: Duration,
}

/// What is carried from one pass to the next, for one group.
#[derive(Default)]
struct GroupState {
    /// With the cluster generation that it was read at.
    pod_counts: Option<(i64, Result<PodCounts, NoGroup>)>,
    empty_since: Option<Instant>,
    retry_at: Option<Instant>,
}

/// Each by namespace and name.
#[derive(Default)]
struct PodsByCluster<'a> {
    by_cluster: HashMap<(&'a str, &'a str), Vec<(&'a Pod<'a>, Link<'a>)>>,
    named_groups: HashSet<(&'a str, &'a str)>,
}

enum Task<'a> {
    Tend { group: &'a PodGroup, cluster: ObjectRef<'a>, size: &'a GangSize },
    Restore { namespace: &'a str, cluster: Arc<Parent> },
}

impl GroupController {
    /// Runs until dropped.
    pub async fn run(&self, pods: &RayPods) {
        let mut changes = pods
            .changes()
            .and(self.admitter.inventory.clusters.changes())
            .and(self.admitter.inventory.groups.changes());
        let mut state = HashMap::new();
        loop {
            if let (Some(pods), Some(groups)) = (pods.snapshot(), self.admitter.inventory.groups.snapshot()) {
                state = self.pass(&pods, &groups, state).await;
            }
            changes.next(RETRY_AFTER).await;
        }
    }

    /// `state` are by cluster uid.
    async fn pass(
        &self,
        pods: &[Arc<Pod<'static>>],
        groups: &[Arc<PodGroup>],
        mut state: HashMap<String, GroupState>,
    ) -> HashMap<String, GroupState> {
        let members = PodsByCluster::new(pods, &self.admitter.inventory.settings.parent_labels);
        let mut tasks = Vec::new();
        for group in groups {
            if let Manager::Us { cluster, size } = &group.manager {
                let wanted = ObjectRef { namespace: &group.namespace, name: &cluster.name, uid: &cluster.uid };
                tasks.push((cluster.uid.to_string(), Task::Tend { group, cluster: wanted, size }));
            }
        }
        let existing: HashSet<(&str, &str)> = groups.iter().map(|group| (&*group.namespace, &*group.name)).collect();
        for &(namespace, name) in members.by_cluster.keys() {
            let Some(cluster) = self.admitter.inventory.clusters.cached(ObjectRef::named(namespace, name)) else {
                continue;
            };
            let group = (namespace, &*pod_group::name_for(&cluster.uid));
            if members.named_groups.contains(&group) && !existing.contains(&group) {
                tasks.push((cluster.uid.to_string(), Task::Restore { namespace, cluster }));
            }
        }
        let attempts: Vec<_> = tasks
            .into_iter()
            .map(|(uid, task)| self.attempt(task, &members, state.remove(&uid).unwrap_or_default(), uid))
            .collect();
        futures::stream::iter(attempts).buffer_unordered(CONCURRENCY).collect().await
    }

    async fn attempt(
        &self,
        task: Task<'_>,
        members: &PodsByCluster<'_>,
        mut state: GroupState,
        uid: String,
    ) -> (String, GroupState) {
        if state.retry_at.is_none_or(|at| at <= Instant::now()) {
            let succeeded = match task {
                Task::Tend { group, cluster, size } => self.tend(group, cluster, size, members, &mut state).await,
                Task::Restore { namespace, cluster } => self.restore(namespace, cluster, members, &mut state).await,
            };
            state.retry_at = (!succeeded).then(|| Instant::now() + RETRY_AFTER);
        }
        (uid, state)
    }

    async fn tend(
        &self,
        group: &PodGroup,
        cluster: ObjectRef<'_>,
        size: &GangSize,
        members: &PodsByCluster<'_>,
        state: &mut GroupState,
    ) -> bool {
        let failed = match Search::patient(&group.namespace).find(&self.admitter.inventory.clusters, cluster).await {
            Ok(Some(cluster)) => {
                let fitted = self.fit(group, &cluster, size, members, state).await;
                return fitted
                    .inspect_err(|error| self.admitter.groups.report_failure(&group.namespace, &cluster, error))
                    .is_ok();
            }
            Ok(None) => self.admitter.groups.release(None, group, "its cluster is gone").await.err(),
            Err(error) => Some(error.into()),
        };
        failed
            .inspect(
                |error| warn!(namespace = &*group.namespace, group = &*group.name, %error, "cannot check the PodGroup"),
            )
            .is_none()
    }

    async fn fit(
        &self,
        group: &PodGroup,
        cluster: &Parent,
        size: &GangSize,
        members: &PodsByCluster<'_>,
        state: &mut GroupState,
    ) -> Result<(), GroupError> {
        if members.named_groups.contains(&(&group.namespace, &group.name)) {
            state.empty_since = None;
        } else {
            state.empty_since.get_or_insert_with(Instant::now);
        }
        let is_idle = state.empty_since.take_if(|since| since.elapsed() >= self.idle_limit).is_some();
        let counts = self.pod_counts(&group.namespace, cluster, state).await?;
        match upkeep(size, counts, &members.outsiders(&group.namespace, cluster), is_idle)? {
            Upkeep::Keep => Ok(()),
            Upkeep::Resize(wanted) => self.admitter.groups.resize(cluster, group, size, &wanted).await,
            Upkeep::Release(why) => self.admitter.groups.release(Some(cluster), group, &why).await,
        }
    }

    async fn restore(
        &self,
        namespace: &str,
        cluster: Arc<Parent>,
        members: &PodsByCluster<'_>,
        state: &mut GroupState,
    ) -> bool {
        if matches!(self.pod_counts(namespace, &cluster, state).await, Ok(Err(cause)) if cause.is_at_rest()) {
            return true;
        }
        let outsiders = members.outsiders(namespace, &cluster);
        // The queue is the one that a policy would give a member now, as at admission.
        let group = pod_group::name_for(&cluster.uid);
        let search = Search::patient(namespace);
        let pods = members
            .pods_of(namespace, &cluster)
            .filter(|(pod, _)| pod.metadata.annotations.get(names::GROUP_NAME) == Some(&group));
        let Some((member, _)) = pods.min_by_key(|(pod, link)| pod.role(*link)) else { return true };
        let found = self.admitter.inventory.context(member, None, search).await;
        let Some((_, policies)) = found.filter(|(context, _)| context.obstacles.is_empty()) else { return false };

        let request = GroupRequest {
            namespace: namespace.to_owned(),
            cluster,
            policies: policies.enforced,
            writes: Writes::Real,
        };
        self.admitter.groups.ensure(&request, &outsiders).await.is_ok()
    }

    /// Reads the cluster's spec only when it has changed.
    async fn pod_counts(
        &self,
        namespace: &str,
        cluster: &Parent,
        state: &mut GroupState,
    ) -> Result<Result<PodCounts, NoGroup>, GroupError> {
        let known = state.pod_counts.take().filter(|(generation, _)| *generation >= cluster.generation);
        let current = match known {
            Some(known) => known,
            None => {
                self.admitter
                    .groups
                    .read_cluster(namespace, cluster, |object| {
                        (object.metadata.generation, group_spec::pod_counts(object, &self.admitter.inventory.settings))
                    })
                    .await?
            }
        };
        Ok(state.pod_counts.insert(current).1.clone())
    }
}

impl<'a> PodsByCluster<'a> {
    fn new(pods: &'a [Arc<Pod<'static>>], parent_labels: &'a [String]) -> Self {
        let mut members = Self::default();
        for pod in pods {
            let namespace = &*pod.metadata.namespace;
            members
                .named_groups
                .extend(pod.metadata.annotations.filled(names::GROUP_NAME).map(|group| (namespace, group)));
            if let Some(link) = pod.link(parent_labels)
                && let Some(cluster) = link.cluster_name()
            {
                members.by_cluster.entry((namespace, cluster)).or_default().push((pod, link));
            }
        }
        members
    }

    fn pods_of(&self, namespace: &str, cluster: &Parent) -> impl Iterator<Item = (&'a Pod<'a>, Link<'a>)> + use<'a> {
        let by_cluster: &HashMap<(&str, &str), Vec<_>> = &self.by_cluster;
        by_cluster.get(&(namespace, &cluster.name)).cloned().into_iter().flatten()
    }

    fn outsiders(&self, namespace: &str, cluster: &Parent) -> Vec<Outsider<'a>> {
        let group = pod_group::name_for(&cluster.uid);
        let outsider = |(pod, link): (&'a Pod<'a>, Link<'a>)| {
            let of_another =
                matches!(link, Link::Owner { kind, uid, .. } if kind != ParentKind::Cluster || *uid != *cluster.uid);
            let role = pod.role(link);
            let outside = pod.metadata.annotations.get(names::GROUP_NAME) != Some(&group);
            (role.is_node() && outside && !of_another).then(|| Outsider { role, group: pod.group(role) })
        };
        self.pods_of(namespace, cluster).filter_map(outsider).collect()
    }
}
