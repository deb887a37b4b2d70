//! A pod's death is told to the owner of its cluster. If the cluster is left out of the cache, only a read says who
//! that is. The death then waits here for its namespace's turn, so that the read delays no other namespace.

use std::collections::HashMap;

use super::StatusEvents;
use super::watchlist::Workload;
use crate::decide::diagnose::Cause;
use crate::sources::kube::memory::{REQUEST_MEMORY, Share};
use crate::sources::{ObjectRef, Search};

/// For the names and the cause.
const DEATH_BYTES: usize = 2048;

pub struct Death {
    /// Of the workload's own object.
    pub uid: String,
    pub cause: Cause,
    pub is_head: bool,
}

/// One for each cluster, by namespace.
#[derive(Default)]
pub struct WaitingDeaths(HashMap<String, HashMap<Workload, (Death, Share)>>);

impl WaitingDeaths {
    pub fn namespaces(&self) -> impl Iterator<Item = String> {
        self.0.keys().cloned()
    }
}

impl StatusEvents<'_> {
    pub(super) fn note_death(&self, workload: Workload, death: Death) {
        let cluster = ObjectRef::named(&workload.namespace, &workload.name);
        if workload.kind.is_cluster()
            && self.admitter.inventory.clusters().is_left_out(cluster)
            && let Some(room) = REQUEST_MEMORY.take(&workload.namespace, DEATH_BYTES)
        {
            let mut all = self.waiting_deaths.lock();
            let waiting = all.0.entry(workload.namespace.clone()).or_default();
            // The workers' deaths that follow another death are its consequence.
            if death.is_head || !waiting.contains_key(&workload) {
                waiting.insert(workload, (death, room));
            }
        } else {
            self.report_death(&workload, &death);
        }
    }

    pub(super) async fn report_waiting_deaths(&self, namespace: &str) {
        let waiting = self.waiting_deaths.lock().0.remove(namespace).unwrap_or_default();
        for (workload, (death, _room)) in waiting {
            let wanted = ObjectRef { namespace, name: &workload.name, uid: &death.uid };
            match Search::patient(namespace).find(self.admitter.inventory.clusters(), wanted).await {
                Ok(Some(cluster)) => {
                    let (owner, uid) = Workload::of(namespace, &cluster);
                    self.report_death(&owner, &Death { uid, ..death });
                }
                // An event on the cluster is better than none.
                Ok(None) | Err(_) => self.report_death(&workload, &death),
            }
        }
    }
}
