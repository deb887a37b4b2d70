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
    decide::{
        blueprint::{self, Unfit},
        demand::{Demand, Outsider},
    },
    model::{
        keys,
        parent::{Parent, ParentKind},
        pod::{Link, Pod},
        pod_group::{self, GangSize, Keeper, PodGroup},
    },
    sources::{
        cache::Wanted,
        group_writer::{GroupError, GroupWriter, Order},
        inventory::{Inventory, Search},
        ray_pods::RayPods,
    },
};

const CONCURRENCY: usize = 8;
const RETRY_AFTER: Duration = Duration::from_secs(5);

pub struct GroupController {
    pub inventory: Arc<Inventory>,
    pub writer: Arc<GroupWriter>,
    /// How long a group may have no member.
    pub idle_limit: Duration,
}

/// What is carried from one pass to the next, for one group.
#[derive(Default)]
struct Notes {
    /// With the cluster generation that it was read at.
    demand: Option<(i64, Result<Demand, Unfit>)>,
    empty_since: Option<Instant>,
    retry_at: Option<Instant>,
}

/// Each by namespace and name.
#[derive(Default)]
struct Census<'a> {
    by_cluster: HashMap<(&'a str, &'a str), Vec<(&'a Pod<'a>, Link<'a>)>>,
    named_groups: HashSet<(&'a str, &'a str)>,
}

enum Task<'a> {
    Tend { group: &'a PodGroup, cluster: Wanted<'a>, size: &'a GangSize },
    Restore { namespace: &'a str, cluster: Arc<Parent> },
}

impl GroupController {
    /// Runs until dropped.
    pub async fn run(&self, pods: &RayPods) {
        let mut changes = pods.changes().and(self.inventory.clusters.changes()).and(self.inventory.groups.changes());
        let mut notes = HashMap::new();
        loop {
            if let (Some(pods), Some(groups)) = (pods.snapshot(), self.inventory.groups.snapshot()) {
                notes = self.pass(&pods, &groups, notes).await;
            }
            changes.next(RETRY_AFTER).await;
        }
    }

    /// `notes` are by cluster uid.
    async fn pass(
        &self,
        pods: &[Arc<Pod<'static>>],
        groups: &[Arc<PodGroup>],
        mut notes: HashMap<String, Notes>,
    ) -> HashMap<String, Notes> {
        let census = Census::new(pods, &self.inventory.settings.parent_labels);
        let mut tasks = Vec::new();
        for group in groups {
            if let Keeper::Us { cluster, size } = &group.keeper {
                let wanted = Wanted { namespace: &group.namespace, name: &cluster.name, uid: &cluster.uid };
                tasks.push((cluster.uid.to_string(), Task::Tend { group, cluster: wanted, size }));
            }
        }
        let existing: HashSet<(&str, &str)> = groups.iter().map(|group| (&*group.namespace, &*group.name)).collect();
        for &(namespace, name) in census.by_cluster.keys() {
            let Some(cluster) = self.inventory.clusters.cached(Wanted::named(namespace, name)) else { continue };
            let group = (namespace, &*pod_group::name_for(&cluster.uid));
            if census.named_groups.contains(&group) && !existing.contains(&group) {
                tasks.push((cluster.uid.to_string(), Task::Restore { namespace, cluster }));
            }
        }
        let attempts: Vec<_> = tasks
            .into_iter()
            .map(|(uid, task)| self.attempt(task, &census, notes.remove(&uid).unwrap_or_default(), uid))
            .collect();
        futures::stream::iter(attempts).buffer_unordered(CONCURRENCY).collect().await
    }

    async fn attempt(&self, task: Task<'_>, census: &Census<'_>, mut notes: Notes, uid: String) -> (String, Notes) {
        if notes.retry_at.is_none_or(|at| at <= Instant::now()) {
            let succeeded = match task {
                Task::Tend { group, cluster, size } => self.tend(group, cluster, size, census, &mut notes).await,
                Task::Restore { namespace, cluster } => self.restore(namespace, cluster, census, &mut notes).await,
            };
            notes.retry_at = (!succeeded).then(|| Instant::now() + RETRY_AFTER);
        }
        (uid, notes)
    }

    async fn tend(
        &self,
        group: &PodGroup,
        cluster: Wanted<'_>,
        size: &GangSize,
        census: &Census<'_>,
        notes: &mut Notes,
    ) -> bool {
        let failed = match Search::patient(&group.namespace).find(&self.inventory.clusters, cluster).await {
            Ok(Some(cluster)) => {
                let fitted = self.fit(group, &cluster, size, census, notes).await;
                return fitted
                    .inspect_err(|error| self.writer.report_failure(&group.namespace, &cluster, error))
                    .is_ok();
            }
            Ok(None) => self.writer.release(None, group, "its cluster is gone").await.err(),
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
        census: &Census<'_>,
        notes: &mut Notes,
    ) -> Result<(), GroupError> {
        if census.named_groups.contains(&(&group.namespace, &group.name)) {
            notes.empty_since = None;
        } else if notes.empty_since.get_or_insert_with(Instant::now).elapsed() >= self.idle_limit {
            notes.empty_since = None;
            return self.writer.release(Some(cluster), group, "it has no member").await;
        }
        match self.demand(&group.namespace, cluster, notes).await? {
            Err(unfit) if unfit.is_at_rest() => self.writer.release(Some(cluster), group, &unfit.to_string()).await,
            demand => {
                let wanted = demand?.size(&census.outsiders(&group.namespace, cluster)).map_err(Unfit::from)?;
                if wanted == *size { Ok(()) } else { self.writer.resize(cluster, group, size, &wanted).await }
            }
        }
    }

    async fn restore(&self, namespace: &str, cluster: Arc<Parent>, census: &Census<'_>, notes: &mut Notes) -> bool {
        if matches!(self.demand(namespace, &cluster, notes).await, Ok(Err(unfit)) if unfit.is_at_rest()) {
            return true;
        }
        let outsiders = census.outsiders(namespace, &cluster);
        // The queue is the one that a policy would give a member now, as at admission.
        let (group, search) = (pod_group::name_for(&cluster.uid), Search::patient(namespace));
        let pods = census
            .pods_of(namespace, &cluster)
            .filter(|(pod, _)| pod.metadata.annotations.get(keys::GROUP_NAME) == Some(&group));
        let Some((member, _)) = pods.min_by_key(|(pod, link)| pod.role(*link)) else { return true };
        let context = self.inventory.context_without_group(member, search).await;
        let Some(context) = context.filter(|context| context.gaps.is_empty()) else { return false };

        let order =
            Order { namespace: namespace.to_owned(), cluster, policies: context.policies.enforced, dry_run: false };
        self.writer.ensure(&order, &outsiders).await.is_ok()
    }

    /// Reads the cluster's spec only when it has changed.
    async fn demand(
        &self,
        namespace: &str,
        cluster: &Parent,
        notes: &mut Notes,
    ) -> Result<Result<Demand, Unfit>, GroupError> {
        let known = notes.demand.take().filter(|(generation, _)| *generation >= cluster.generation);
        let current = match known {
            Some(known) => known,
            None => {
                self.writer
                    .read_cluster(namespace, cluster, |object| (object.metadata.generation, blueprint::demand(object)))
                    .await?
            }
        };
        Ok(notes.demand.insert(current).1.clone())
    }
}

impl<'a> Census<'a> {
    fn new(pods: &'a [Arc<Pod<'static>>], parent_labels: &'a [String]) -> Self {
        let mut census = Self::default();
        for pod in pods {
            let namespace = &*pod.metadata.namespace;
            census
                .named_groups
                .extend(pod.metadata.annotations.filled(keys::GROUP_NAME).map(|group| (namespace, group)));
            if let Some(link) = pod.link(parent_labels)
                && let Some(cluster) = link.cluster_name()
            {
                census.by_cluster.entry((namespace, cluster)).or_default().push((pod, link));
            }
        }
        census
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
            let (role, outside) = (pod.role(link), pod.metadata.annotations.get(keys::GROUP_NAME) != Some(&group));
            (role.is_node() && outside && !of_another).then(|| Outsider { role, group: pod.group(role) })
        };
        self.pods_of(namespace, cluster).filter_map(outsider).collect()
    }
}
