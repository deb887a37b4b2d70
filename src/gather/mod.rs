//! Takes the snapshots that `decide::diagnose` reads, for `explain` and for the leader's events alike. It finds each
//! target's `objects`, then adds their `pods`, what their `gangs` wait for, and their `events`, all from one `source`.
//! What can't be read is left out, with a warning.

mod events;
mod gangs;
mod objects;
mod pods;
mod saved;
mod source;

pub use self::{
    saved::{Recording, SavedFiles},
    source::{Origin, Source},
};

use std::{collections::BTreeSet, future::ready};

use futures::{StreamExt, future::join_all, stream};
use k8s_openapi::jiff::Timestamp;

use crate::admit::Admitter;
use crate::decide::{
    Snapshot,
    diagnose::{logs::LogName, wanted_logs},
};
use crate::model::{ParentKind, Scheduler};

/// Each read that is under way holds about 35 KB, even while it waits for its turn.
const TARGETS_AT_ONCE: usize = 8;

/// What a command or an event is about.
#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Pod(String),
    Object(ParentKind, String),
    AppWrapper(String),
}

impl Target {
    /// Such as `RayJob/train`.
    pub fn title(&self) -> String {
        let (kind, name) = self.kind_and_name();
        format!("{kind}/{name}")
    }

    pub fn kind_and_name(&self) -> (&'static str, &str) {
        match self {
            Self::Pod(name) => ("Pod", name),
            Self::Object(kind, name) => (kind.as_str(), name),
            Self::AppWrapper(name) => ("AppWrapper", name),
        }
    }
}

pub struct Gatherer<'a> {
    pub admitter: &'a Admitter,
    pub source: Source<'a>,
    pub reader: Reader,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reader {
    /// `explain` for one target.
    Target,
    /// It reads and keeps as little as it can.
    List,
    /// The same, and its answers tell nothing of other namespaces.
    Leader,
}

impl Gatherer<'_> {
    /// One for each target that is there, with its place in `targets`. They lack their surroundings.
    pub async fn snapshots(&self, targets: &[Target]) -> (Vec<usize>, Vec<Snapshot>) {
        let read = async |place: usize| Some((place, self.objects_of(targets.get(place)?).await?));
        let reads = stream::iter(0..targets.len()).map(read).buffered(TARGETS_AT_ONCE);
        let (places, mut snapshots): (Vec<usize>, Vec<Snapshot>) = reads.filter_map(ready).unzip().await;
        if snapshots.is_empty() {
            return (places, snapshots);
        }
        self.add_pods(&mut snapshots).await;
        self.add_workloads(&mut snapshots).await;
        for snapshot in &mut snapshots {
            self.add_groups(snapshot).await;
        }
        self.add_events(&mut snapshots).await;
        for snapshot in &mut snapshots {
            self.source.namespace.clone_into(&mut snapshot.namespace);
            snapshot.is_discreet = self.reader == Reader::Leader;
            snapshot.now = self.source.now();
            if snapshot.now.earliest.is_none() {
                snapshot.now.earliest = latest_time(snapshot);
            }
        }
        (places, snapshots)
    }

    /// Last, since the rest of the snapshot says which logs can matter.
    pub async fn add_logs(&self, snapshot: &mut Snapshot) {
        let read = async |name: LogName| Some((name.clone(), self.source.log(&name).await?));
        snapshot.logs = join_all(wanted_logs(snapshot).into_iter().map(read)).await.into_iter().flatten().collect();
        snapshot.wants_logs = true;
        if !snapshot.now.is_exact() {
            let lines = snapshot.logs.values().flat_map(|log| &log.lines);
            snapshot.now.earliest = lines.map(|line| line.time).fold(snapshot.now.earliest, Option::max);
        }
    }
}

/// The gang schedulers of the pods that need a node. `None` if no pod does, so that the surroundings don't matter.
pub fn schedulers_in(snapshot: &Snapshot) -> Option<BTreeSet<Scheduler>> {
    let mut unscheduled = snapshot.pods().filter(|pod| pod.needs_node()).peekable();
    unscheduled.peek()?;
    Some(unscheduled.filter_map(|pod| pod.gang).collect())
}

/// Files don't say when they were saved, but it was no earlier than this.
fn latest_time(snapshot: &Snapshot) -> Option<Timestamp> {
    let conditions =
        snapshot.pods().flat_map(|pod| &pod.status.conditions.0).map(|condition| condition.last_transition_time);
    snapshot.events.values().flatten().map(|event| event.last_seen).chain(conditions).max()?
}
