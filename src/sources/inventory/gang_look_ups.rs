//! Looks up a pod's gang: whether its scheduler is there, and the PodGroups that it names or may join.

use super::{Inventory, Search};
use crate::decide::gang::escape::{self, KnownGroups};
use crate::decide::gang::{self, placement};
use crate::decide::{Context, GroupFormat, GroupLookup, Installed, Obstacle};
use crate::model::{Parent, Pod, PodGroup, Scheduler, pod_group};
use crate::sources::kube::{ApiError, Found, ObjectRef};

impl Inventory {
    /// Whether the cluster has the scheduler's kinds. If that can't be told now, it is the last definite answer.
    pub async fn is_installed(&self, scheduler: Scheduler, search: Search<'_>) -> Result<bool, ApiError> {
        self.of(scheduler).groups.is_served(search.deadline).await
    }

    pub async fn look_up_scheduler(&self, scheduler: Scheduler, context: &mut Context<'_>, search: Search<'_>) {
        context.installed = match self.is_installed(scheduler, search).await {
            Ok(true) => Installed::Yes,
            Ok(false) => Installed::No,
            Err(error) => {
                context
                    .obstacles
                    .push(Obstacle::read_failed(format_args!("whether {} is installed", scheduler.name()), &error));
                Installed::Unknown
            }
        };
    }

    /// A group that the pod or its cluster names may have been made a moment ago, and is worth a read. For one that only
    /// might exist, a healthy watch has the last word.
    pub async fn find_group(&self, format: &GroupFormat, pod: &Pod, context: &mut Context<'_>, search: Search<'_>) {
        for name in placement::candidates(format, pod, context) {
            let found = if escape::named_group(format, pod, context) == Some(&name) {
                search.find(&self.of(format.scheduler).groups, ObjectRef::named(search.namespace, &name)).await
            } else {
                self.watched_group(format, &name, search).await
            };
            match found {
                Ok(Some(group)) if placement::may_join(format, pod, context, &group) => {
                    context.group = GroupLookup::Found(group);
                    return;
                }
                Ok(_) => {}
                Err(error) => {
                    context.group = GroupLookup::Unavailable;
                    context.obstacles.push(Obstacle::read_failed("its PodGroup", &error));
                    return;
                }
            }
        }
    }

    /// It is read only if the watch is broken, or has had no room for it.
    pub async fn watched_group(&self, format: &GroupFormat, name: &str, search: Search<'_>) -> Found<PodGroup> {
        let (groups, wanted) = (&self.of(format.scheduler).groups, ObjectRef::named(search.namespace, name));
        if groups.version().is_some() && groups.cached(wanted).is_none() && !groups.is_left_out(wanted) {
            return Ok(None);
        }
        search.find(groups, wanted).await
    }

    /// Whether this is the name of our group for an earlier cluster, or for one in another namespace, as the pods of
    /// `cluster` have it if they are from a backup.
    pub fn is_stale_group(&self, format: &GroupFormat, cluster: &Parent, name: &str) -> bool {
        let (groups, named) = (&self.of(format.scheduler).groups, ObjectRef::named(&cluster.namespace, name));
        pod_group::uid_in(name).is_some_and(|uid| uid != cluster.uid)
            && groups.version().is_some()
            && !groups.is_left_out(named)
            && groups.cached(named).is_none_or(|group| group.cluster_name() == Some(&cluster.name))
    }

    /// Whether some PodGroup of the namespace has a name like those that KubeRay gives.
    pub fn has_kuberays_groups(&self, format: &GroupFormat, namespace: &str) -> bool {
        let groups = self.of(format.scheduler).groups.snapshot().unwrap_or_default();
        groups.iter().any(|group| group.namespace == namespace && group.name.starts_with("ray-"))
    }

    /// Adds what shows whether this pod of a Ray object would be in a policy's queue.
    pub async fn note_groups(
        &self,
        pod: &Pod,
        context: &Context<'_>,
        known: &mut KnownGroups,
        search: Search<'_>,
    ) -> Result<(), ApiError> {
        for format in gang::formats() {
            let Some(name) = escape::named_group(format, pod, context) else { continue };
            let key = (format.scheduler, name.to_owned());
            if known.contains_key(&key) {
                continue;
            }
            // One group that is missing settles the verdict, so an object can't cause a read for each of its templates.
            let search = if known.values().any(Option::is_none) { search.without_reads() } else { search };
            let found =
                search.find(&self.of(format.scheduler).groups, ObjectRef::named(search.namespace, name)).await?;
            known.insert(key, found.map(|group| group.fields.queue_name().to_owned()));
        }
        Ok(())
    }
}
