//! Makes our PodGroups and reconciles them. `triggers` says which clusters a change concerns, and each of those goes
//! through the work queue to `reconcile`, with the pods and groups that `members` has for it. That keeps the cluster's
//! `own_group` and any `kuberay_group`, deletes `orphans`, and reports `outsiders`.

mod kuberay_group;
mod members;
mod orphans;
mod outsiders;
mod own_group;
mod reconcile;
mod reconciler;
mod triggers;

use std::collections::HashMap;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use self::members::{ClusterKey, Members};
use self::reconcile::ReconcileResult;
use self::reconciler::{GangState, Reconciler};
use self::triggers::Triggers;
use super::work_queue::{Requeue, WorkQueue};
use crate::admit::Admitter;
use crate::decide::GroupFormat;
use crate::sources::{ApiServer, GroupWriter, RayPods};

/// The caches wake the controller. This only bounds how long it takes to notice that one has gone silent.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct GroupController<'a> {
    pub admitter: &'a Admitter,
    pub api: &'a ApiServer,
    pub format: &'static GroupFormat,
    /// How long a group may have no member.
    pub idle_limit: Duration,
}

impl GroupController<'_> {
    /// Runs until dropped.
    pub async fn run(self, pods: &RayPods) {
        let Self { admitter, api, format, idle_limit } = self;
        let inventory = &admitter.inventory;
        let stores = inventory.of(format.scheduler);
        let Some(groups) = stores.groups.cache() else { return };
        let writer = GroupWriter::new(api, format, groups.clone());
        let reconciler = Reconciler { admitter, format, pods, writer, idle_limit };
        let changes = pods
            .changes()
            .and(inventory.changes())
            .and(groups.changes())
            .and(stores.queues.changes())
            .and(inventory.runtime_classes.changes());
        let mut wake_ups = changes.into_stream(LONGEST_SLEEP);
        let mut members = Members::new(pods, groups);
        let mut triggers = Triggers::new(inventory, format.scheduler);
        let mut queue = WorkQueue::new(|key: &ClusterKey| &key.0);
        let mut running = FuturesUnordered::new();
        // Of the clusters that have a gang, and of those that are being reconciled.
        let mut states: HashMap<ClusterKey, GangState> = HashMap::new();
        loop {
            tokio::select! {
                _ = wake_ups.next() => {
                    let Some(touched) = members.catch_up() else { continue };
                    let concerned = triggers.take(touched, &members);
                    concerned.changed.into_iter().for_each(|key| queue.add(key));
                    concerned.backlog.into_iter().for_each(|key| queue.add_to_backlog(key));
                    if concerned.every_gang {
                        states.keys().for_each(|key| queue.add_to_backlog(key.clone()));
                    }
                }
                key = queue.next(), if members.is_whole() => {
                    let state = states.insert(key.clone(), GangState::default());
                    running.push(reconciler.reconcile(members.of(key), state.unwrap_or_default()));
                }
                Some(ReconcileResult { key, state, chain, requeue }) = running.next() => {
                    let has_new_chain = members.set_chain(&key, chain);
                    if requeue == Requeue::Never {
                        states.remove(&key);
                    } else {
                        states.insert(key.clone(), state);
                    }
                    // To read a gang's left-out pods, the API server must search a very large namespace.
                    let skips_resync = requeue == Requeue::AtResync && pods.has_left_out(&key.0, &key.1);
                    queue.finish(key.clone(), if skips_resync { Requeue::Never } else { requeue });
                    // An owner may have changed before it was known to be this cluster's.
                    if has_new_chain {
                        queue.add_to_backlog(key);
                    }
                }
            }
        }
    }
}
