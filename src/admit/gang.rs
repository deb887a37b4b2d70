//! Looks up all that decides a pod's gang.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use tokio::time::timeout_at;

use super::Admitter;
use crate::decide::gang::{self, choice, home, placement};
use crate::decide::policy::{EnforcedPolicies, MatchedPolicies};
use crate::decide::{Choice, Context, GroupFormat, GroupLookup, Home, Installed, Membership, Obstacle};
use crate::model::{Parent, Pod, PodGroup, Role, names, syntax};
use crate::sources::pod_groups::occupancy::{has_member, live_pods};
use crate::sources::{ApiError, GroupError, Search};

/// By a group's name, whether the cluster has a head or a worker in it. Each answer has cost a list of pods.
pub(super) type Occupancy = Mutex<BTreeMap<String, bool>>;

impl Admitter {
    pub(super) async fn look_up_gang(
        &self,
        pod: &Pod,
        context: &mut Context<'_>,
        policies: &MatchedPolicies,
        occupancy: &Occupancy,
        search: Search<'_>,
    ) {
        self.look_up_home(pod, context, policies, Some(occupancy), search).await;
        let policies = &policies.enforced;
        if context.role == Role::Submitter {
            context.replaces_group = self.is_alone_in_kuberays_group(pod, context, search).await;
        }
        let Choice::Gang(scheduler, move_to) = choice::for_pod(pod, context, policies) else { return };
        let format = &gang::backend(scheduler).groups;
        context.restored_group = placement::restored_group(format, pod, context, search.namespace);
        context.replaces_group =
            context.restored_group.is_some() || self.replaces_group(format, pod, context, search).await;

        // A pod that is on the scheduler and in a group of its own choice stays there, whatever a read would say.
        let is_settled = move_to.is_none() && placement::own_group(format, pod, context).is_some();
        let is_wanted = (format.grouping.wants_our_group)(context, policies);
        let needs_reads = if is_settled { policies.queue(scheduler).is_some() } else { is_wanted };
        self.inventory
            .find_group(format, pod, context, if needs_reads { search } else { search.without_reads() })
            .await;
        if is_settled || !is_wanted || matches!(context.group, GroupLookup::Found(_)) {
            return;
        }
        if format.grouping.is_fallback || placement::our_group(context).is_ok() {
            self.inventory.look_up_scheduler(scheduler, context, search).await;
        }
        if context.installed == Installed::No {
            context.obstacles.push(Obstacle::NoGroup { cause: GroupError::NotInstalled(scheduler).to_string() });
        }
    }

    /// For a pod that the scheduler will group itself. It holds one whose queue is unusable, so that is only a warning.
    pub(super) async fn check_left_queue(
        &self,
        pod: &Pod,
        context: &Context<'_>,
        policies: &EnforcedPolicies,
        search: Search<'_>,
    ) -> Option<String> {
        let Choice::Gang(scheduler, move_to) = choice::for_pod(pod, context, policies) else { return None };
        let Membership::LeftToScheduler(Some(queue)) =
            placement::membership(scheduler, pod, context, policies, move_to.is_some())
        else {
            return None;
        };
        let Err(GroupError::Queue(fault)) = self.inventory.check_queue(scheduler, queue, search).await else {
            return None;
        };
        Some(format!("{} will not start it: {fault}", scheduler.name()))
    }

    /// A pod that missed its gang would stay out for good, so a failed read is an obstacle. But most pods have no gang, so
    /// groups that could never be read delay them only briefly, and refuse none.
    async fn possible_group(
        &self,
        format: &GroupFormat,
        name: &str,
        context: &mut Context<'_>,
        search: Search<'_>,
    ) -> Option<Arc<PodGroup>> {
        let was_served = self.inventory.of(format.scheduler).groups.was_served() == Some(true);
        let found = self.inventory.listed_group(format, name, if was_served { search } else { search.briefly() }).await;
        found.unwrap_or_else(|error| {
            context.obstacles.extend(was_served.then(|| Obstacle::read_failed("its PodGroup", &error)));
            None
        })
    }

    /// KubeRay makes a submitter once its cluster runs. So a group that hasn't started then is not the cluster's, as when
    /// KubeRay's flag was turned on while the job waited.
    async fn is_alone_in_kuberays_group(&self, pod: &Pod, context: &mut Context<'_>, search: Search<'_>) -> bool {
        let Some(name) = context.chain.first().map(|job| placement::kuberay_group(&job.name)) else { return false };
        let Some(format) = gang::formats().find(|format| !pod.is_stored() && format.group_of(pod) == Some(&name))
        else {
            return false;
        };
        let group = self.possible_group(format, &name, context, search).await;
        group.is_some_and(|group| !group.status.has_started)
    }

    /// Notes the gang that the cluster runs in, if the pod would join it. Without `occupancy`, it lists no pods.
    pub(super) async fn look_up_home(
        &self,
        pod: &Pod,
        context: &mut Context<'_>,
        policies: &MatchedPolicies,
        occupancy: Option<&Occupancy>,
        search: Search<'_>,
    ) {
        if !home::may_follow(pod, context) {
            return;
        }
        for format in gang::formats() {
            if let Ok(name) = placement::our_group(context)
                && let Some(group) = self.possible_group(format, &name, context, search).await
                && home::is_in_ours(format, &group, pod, context, policies)
            {
                context.home = Some(Home { scheduler: format.scheduler, is_ours: true });
                return;
            }
        }
        for format in gang::formats() {
            for name in home::other_groups(format, pod, context, &policies.enforced) {
                let group = self.possible_group(format, &name, context, search).await;
                let (Some(group), Some(cluster)) = (group, context.cluster()) else { continue };
                let runs_there = match occupancy {
                    _ if home::surely_runs_in(&group, context) => Ok(true),
                    Some(occupancy) => self.has_node_in(format, &name, cluster, occupancy, search).await,
                    None => Ok(false),
                };
                match runs_there {
                    Ok(false) => continue,
                    Ok(true) => context.home = Some(Home { scheduler: format.scheduler, is_ours: false }),
                    Err(error) => context.obstacles.push(Obstacle::read_failed("the cluster's other pods", &error)),
                }
                return;
            }
        }
    }

    /// Only the leader watches pods, so a review has to ask the API server.
    async fn has_node_in(
        &self,
        format: &GroupFormat,
        group: &str,
        cluster: &Parent,
        occupancy: &Occupancy,
        search: Search<'_>,
    ) -> Result<bool, ApiError> {
        if let Some(known) = occupancy.lock().get(group) {
            return Ok(*known);
        }
        // An object that is not stored has no pods.
        let (Some(api), Some(_), true) = (&self.api, cluster.created, syntax::is_label_value(&cluster.name)) else {
            return Ok(false);
        };
        let labels = format!("{}={},{} in (head,worker)", names::RAY_CLUSTER, cluster.name, names::RAY_NODE_TYPE);
        let nodes = live_pods(search.namespace).labelled(labels);
        let list = self.pod_lists.paced(search.namespace, has_member(api, format, group, &nodes));
        let has_node = timeout_at(search.deadline, list).await.map_err(|_| ApiError::Timeout)??;
        occupancy.lock().insert(group.to_owned(), has_node);
        Ok(has_node)
    }

    async fn replaces_group(
        &self,
        format: &GroupFormat,
        pod: &Pod,
        context: &mut Context<'_>,
        search: Search<'_>,
    ) -> bool {
        let (Some(cluster), Some(named)) = (context.cluster(), placement::own_group(format, pod, context)) else {
            return false;
        };
        if pod.is_stored() {
            return false;
        }
        if !placement::is_kuberay_name(format, named, context) {
            let is_stale = self.inventory.is_stale_group(format, cluster, named, search).await;
            context.obstacles.extend(is_stale.as_ref().err().map(|error| Obstacle::read_failed("its PodGroup", error)));
            return is_stale.unwrap_or(false);
        }
        let Ok(ours) = placement::our_group(context) else { return false };
        let found = self.possible_group(format, &ours, context, search).await;
        found.is_some_and(|group| group.is_ours() && !group.is_deleting)
    }
}
