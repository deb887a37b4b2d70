//! Looks up a pod's gang: whether its scheduler is there, and the PodGroups that it names or may join.

use super::{Inventory, Search, search::first_of};
use crate::decide::gang::escape::{self, KnownGroups};
use crate::decide::gang::{self, placement};
use crate::decide::{Context, GroupFormat, GroupLookup, Installed, Obstacle};
use crate::model::{Manager, Pod, Scheduler, pod_group};
use crate::sources::kube::{ApiError, ObjectRef};

impl Inventory {
    /// Whether the cluster has the scheduler's kinds. If that can't be told now, it is the last definite answer.
    pub async fn is_installed(&self, scheduler: Scheduler, search: Search<'_>) -> Result<bool, ApiError> {
        match gang::backend(scheduler).groups.grouper {
            None => self.of(scheduler).groups.is_served(search.deadline).await,
            // Its grouper is enough to run pods, whichever kind of PodGroup it has.
            Some(_) => self.of(scheduler).queues.is_served(search.deadline).await,
        }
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

    pub async fn find_group(&self, format: &GroupFormat, pod: &Pod, context: &mut Context<'_>, search: Search<'_>) {
        let candidates = placement::candidates(format, pod, context);
        let groups: Vec<_> = candidates
            .iter()
            .map(|name| (&self.of(format.scheduler).groups, ObjectRef::named(search.namespace, name)))
            .collect();
        match first_of(&groups, search, |group| placement::may_join(format, pod, context, group)).await {
            Ok(Some(group)) => context.group = GroupLookup::Found(group),
            Ok(None) => {}
            Err(error) => {
                context.group = GroupLookup::Unavailable;
                context.obstacles.push(Obstacle::read_failed("its PodGroup", &error));
            }
        }
    }

    /// Whether this is the name of our group for a cluster that is gone, as pods from a backup have it.
    pub fn is_stale_group(&self, format: &GroupFormat, namespace: &str, name: &str) -> bool {
        let Some(uid) = pod_group::uid_in(name) else { return false };
        let groups = &self.of(format.scheduler).groups;
        let named = ObjectRef::named(namespace, name);
        let is_anothers = groups.cached(named).is_some_and(|group| group.manager == Manager::Other);
        if is_anothers
            || groups.version().is_none()
            || groups.is_left_out(named)
            || self.clusters().cache().is_some_and(|clusters| clusters.has_left_out(namespace, uid))
        {
            return false;
        }
        self.clusters().snapshot().is_some_and(|clusters| clusters.iter().all(|cluster| cluster.uid != uid))
    }

    /// Adds what shows whether this pod of a Ray object would be in a policy's queue.
    pub async fn note_groups(
        &self,
        pod: &Pod,
        context: &Context<'_>,
        known: &mut KnownGroups,
        search: Search<'_>,
    ) -> Result<(), ApiError> {
        known.has_kuberays.get_or_insert_with(|| {
            let formats = gang::formats().filter(|format| format.kuberay_queue_label.is_some());
            let mut groups = formats.flat_map(|format| self.of(format.scheduler).groups.snapshot().unwrap_or_default());
            groups.any(|group| group.namespace == search.namespace && escape::is_kuberays(&group))
        });
        for format in gang::formats() {
            let Some(name) = escape::named_group(format, pod, context) else { continue };
            let key = (format.scheduler, name.to_owned());
            if known.queues.contains_key(&key) {
                continue;
            }
            // One group that is missing settles the verdict, so an object can't cause a read for each of its templates.
            let search = if known.queues.values().any(Option::is_none) { search.without_reads() } else { search };
            let found =
                search.find(&self.of(format.scheduler).groups, ObjectRef::named(search.namespace, name)).await?;
            known.queues.insert(key, found.map(|group| group.fields.queue_name().to_owned()));
        }
        Ok(())
    }
}
