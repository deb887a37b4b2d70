//! Makes our PodGroups and keeps them true. `triggers` says which clusters a change concerns, and `members` finds
//! their pods and groups. Each of those clusters is then put right by `reconcile`, which says when it wants another look.

mod creation;
mod members;
mod reconcile;
mod triggers;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use futures::StreamExt;
use tokio::time::Instant;

use self::{
    members::{Members, Place},
    reconcile::{GangState, Look, Reconciler},
    triggers::Triggers,
};
use crate::{
    admit::admitter::Admitter,
    sources::{inventory::ray_pods::RayPods, kube::api_server::ApiServer, pod_groups::writer::GroupWriter},
};

const CONCURRENCY: usize = 8;
/// Of clusters that only a look at everything brought up. More would keep those with news waiting.
const BACKLOG_BATCH: usize = 64;
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

/// The clusters that want a look.
#[derive(Default)]
struct Agenda {
    changed: BTreeSet<Place>,
    backlog: BTreeSet<Place>,
    due: BTreeSet<(Instant, Place)>,
    /// Each cluster is in `due` once at most.
    due_times: HashMap<Place, Instant>,
}

impl Agenda {
    fn next_batch(&mut self) -> BTreeSet<Place> {
        let mut batch = std::mem::take(&mut self.changed);
        while self.due.first().is_some_and(|(time, _)| *time <= Instant::now()) {
            batch.extend(self.due.pop_first().map(|(_, place)| place));
        }
        batch.extend(std::iter::from_fn(|| self.backlog.pop_first()).take(BACKLOG_BATCH));
        batch
    }

    fn set_due(&mut self, place: &Place, time: Option<Instant>) {
        if let Some(earlier) = self.due_times.remove(place) {
            self.due.remove(&(earlier, place.clone()));
        }
        self.due.extend(time.map(|time| (time, place.clone())));
        self.due_times.extend(time.map(|time| (place.clone(), time)));
    }

    fn sleep_time(&self) -> Duration {
        let until_due =
            self.due.first().map_or(LONGEST_SLEEP, |(time, _)| time.saturating_duration_since(Instant::now()));
        if self.backlog.is_empty() { until_due } else { Duration::ZERO }
    }
}

pub struct GroupController<'a> {
    pub admitter: &'a Admitter,
    pub api: &'a ApiServer,
    /// The name of our webhook configuration, if the server was told it.
    pub configuration: Option<&'a str>,
    /// How long a group may have no member.
    pub idle_limit: Duration,
}

/// Runs until dropped.
pub async fn run(controller: GroupController<'_>, pods: &RayPods) {
    let GroupController { admitter, api, configuration, idle_limit } = controller;
    let inventory = &admitter.inventory;
    let writer = GroupWriter::new(api, inventory.groups.clone());
    let gang_sources =
        inventory.groups.changes().and(inventory.queues.changes()).and(inventory.runtime_classes.changes());
    let mut changes = pods.changes().and(inventory.changes()).and(gang_sources);
    let mut members = Members::new(inventory, pods);
    let mut triggers = Triggers::new(inventory);
    let mut agenda = Agenda::default();
    let mut states: BTreeMap<Place, GangState> = BTreeMap::new();
    loop {
        let Some(touched) = members.catch_up() else {
            changes.next(LONGEST_SLEEP).await;
            continue;
        };
        let concerned = triggers.take(touched, &members).await;
        agenda.changed.extend(concerned.changed);
        agenda.backlog.extend(concerned.backlog);
        for place in concerned.unread {
            states.entry(place).or_default();
        }
        if concerned.every_gang {
            agenda.backlog.extend(states.keys().cloned());
        }

        let reconciler = Reconciler { admitter, api, writer: &writer, configuration, members: &members, idle_limit };
        let looks: Vec<_> =
            agenda.next_batch().into_iter().map(|place| reconciler.look_at(states.remove(&place), place)).collect();
        let looked: Vec<_> = futures::stream::iter(looks).buffer_unordered(CONCURRENCY).collect().await;
        for Look { place, state, chain, again } in looked {
            members.set_chain(&place, chain);
            agenda.set_due(&place, again);
            states.extend(state.map(|state| (place, state)));
        }
        changes.next(agenda.sleep_time()).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_cluster_is_due_only_at_the_time_that_its_last_look_asked_for() {
        let mut agenda = Agenda::default();
        (1..=3)
            .for_each(|seconds| agenda.set_due(&Place::default(), Some(Instant::now() + Duration::from_secs(seconds))));
        assert_eq!((agenda.due.len(), agenda.sleep_time().as_secs()), (1, 3));
    }
}
