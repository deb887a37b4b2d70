//! Makes our PodGroups and reconciles them. The `triggers` add each cluster that a change concerns to the work queue.
//! `reconcile` then keeps the cluster's `own_group` and any `kuberay_group` or `schedulers_group`, deletes `orphans`, and
//! reports `outsiders`.

mod kuberay_group;
mod orphans;
mod outsiders;
mod own_group;
mod reconcile;
mod reconciler;
mod schedulers_group;
mod triggers;

use std::time::Duration;

use self::reconciler::Reconciler;
use self::triggers::Task;
use super::work_queue::{Requeue, WorkQueue};
use crate::admit::Admitter;
use crate::decide::GroupFormat;
use crate::sources::{ApiServer, GroupWriter, ObjectRef, RayPods, Store};

/// Runs until dropped. `idle_limit` is how long a group may have no member.
pub async fn run(
    admitter: &Admitter,
    api: &ApiServer,
    format: &'static GroupFormat,
    idle_limit: Duration,
    pods: &RayPods,
) {
    let groups = &admitter.inventory.of(format.scheduler).groups;
    let writer = GroupWriter::new(api, format, groups.clone());
    let (states, owners) = Default::default();
    let reconciler = &Reconciler { admitter, format, groups, pods, writer, idle_limit, states, owners };
    let (queue, keys) = &mut WorkQueue::new(Task::namespace);
    let _subscriptions = triggers::subscribe(&admitter.inventory, format.scheduler, pods, &reconciler.owners, keys);
    let keys = &*keys;
    let work = async |task: Task| match task {
        // A scheduler that is not installed must cost no read.
        _ if groups.is_whole() && groups.was_served() == Some(false) => Requeue::Never,
        Task::Cluster(key) => match admitter.inventory.may_write_in(ObjectRef::from_key(&key).namespace).await {
            Ok(true) => reconciler.reconcile(key, keys).await,
            Ok(false) => {
                reconciler.states.lock().remove(&key);
                Requeue::Never
            }
            Err(_) => Requeue::WithBackoff,
        },
        Task::EveryCluster(namespace) => {
            let known: Vec<_> = reconciler.states.lock().keys().cloned().collect();
            for key in pods.0.iter().flat_map(Store::clusters).chain(groups.clusters()).chain(known) {
                if namespace.is_empty() || ObjectRef::from_key(&key).namespace == namespace {
                    keys.add_to_backlog(Task::Cluster(key));
                }
            }
            Requeue::Never
        }
    };
    queue.run(work).await;
}
