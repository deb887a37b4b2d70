//! Looks up a pod's gang: whether its scheduler is there, and the PodGroups that it names or may join.

use super::Inventory;
use crate::decide::gang::escape::{self, KnownGroups};
use crate::decide::gang::{self, placement};
use crate::decide::{Context, GroupFormat, GroupLookup, Installed, Obstacle};
use crate::model::{Parent, Pod, PodGroup, Scheduler, pod_group};
use crate::sources::kube::ApiError;
use crate::sources::store::{Found, ObjectRef, Search};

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
                self.of(format.scheduler).groups.find(ObjectRef::named(search.namespace, &name), search).await
            } else {
                self.listed_group(format, &name, search).await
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

    pub async fn listed_group(&self, format: &GroupFormat, name: &str, search: Search<'_>) -> Found<PodGroup> {
        self.of(format.scheduler).groups.find_listed(ObjectRef::named(search.namespace, name), search).await
    }

    /// Whether this is the name of our group for an earlier cluster, or for one in another namespace, as the pods of
    /// `cluster` have it if they are from a backup.
    pub async fn is_stale_group(
        &self,
        format: &GroupFormat,
        cluster: &Parent,
        name: &str,
        search: Search<'_>,
    ) -> Result<bool, ApiError> {
        if pod_group::uid_in(name).is_none_or(|uid| uid == cluster.uid) {
            return Ok(false);
        }
        let group = self.listed_group(format, name, search).await?;
        Ok(group.is_none_or(|group| group.cluster_name() == Some(&cluster.name)))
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
            let found = self.of(format.scheduler).groups.find(ObjectRef::named(search.namespace, name), search).await?;
            known.insert(key, found.map(|group| group.fields.queue_name().to_owned()));
        }
        Ok(())
    }
}
