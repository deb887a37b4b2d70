//! What this process has learnt of each kind of object. A load balancer, or an API server that is still starting, can
//! answer 404 or send an empty list for a kind that is there, so absence is believed only with proof.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::model::Resource;

/// Longer than an API server takes to restart.
pub const DOUBT_TIME: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Presence(Mutex<HashMap<&'static str, KindState>>);

#[derive(Default)]
struct KindState {
    was_served: bool,
    /// Since when discovery has lacked it.
    missing_since: Option<Instant>,
    /// The namespace and name of an object that existed when the watch was last trusted.
    witness: Option<(String, String)>,
    /// The namespaces of a pilot in which a list was forbidden.
    unseen: BTreeSet<String>,
}

impl Presence {
    fn with<T>(&self, resource: &Resource, change: impl FnOnce(&mut KindState) -> T) -> T {
        change(self.0.lock().entry(resource.name).or_default())
    }

    pub fn note_served(&self, resource: &Resource) {
        self.with(resource, |kind| (kind.was_served, kind.missing_since) = (true, None));
    }

    /// Discovery lacks the kind. Returns whether that is to be believed yet.
    pub fn note_missing(&self, resource: &Resource) -> bool {
        self.with(resource, |kind| {
            kind.was_served &= kind.missing_since.get_or_insert_with(Instant::now).elapsed() < DOUBT_TIME;
            !kind.was_served
        })
    }

    pub fn note_unseen(&self, resource: &Resource, namespace: &str) {
        self.with(resource, |kind| kind.unseen.insert(namespace.to_owned()));
    }

    pub fn unseen(&self, resource: &Resource) -> Vec<String> {
        self.with(resource, |kind| kind.unseen.iter().cloned().collect())
    }

    pub fn set_witness(&self, resource: &Resource, witness: Option<(String, String)>) {
        self.with(resource, |kind| kind.witness = witness);
    }

    pub fn witness(&self, resource: &Resource) -> Option<(String, String)> {
        self.with(resource, |kind| kind.witness.clone())
    }
}
