//! How a look-up may use the caches and the API server.

use std::time::Duration;

use tokio::time::Instant;

use super::Store;
use crate::sources::kube::{Asker, Found, ObjectRef, Record};

/// Where to look, and for how long.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub namespace: &'a str,
    pub deadline: Instant,
    started: Instant,
    /// Whether a miss may cost a read from the API server.
    pub live: bool,
    /// The namespace whose share a read counts against.
    pub payer: &'a str,
    pub is_review: bool,
}

impl<'a> Search<'a> {
    /// For a review.
    pub fn until(namespace: &'a str, deadline: Instant) -> Self {
        Self { namespace, deadline, started: Instant::now(), live: true, payer: namespace, is_review: true }
    }

    /// For when no request is waiting.
    pub fn patient(namespace: &'a str) -> Self {
        Self { is_review: false, ..Self::until(namespace, Instant::now() + Duration::from_secs(30)) }
    }

    /// A policy on trial must not use up the time that the pod needs for its real look-ups.
    pub fn briefly(self) -> Self {
        Self { deadline: self.deadline.min(self.started + Duration::from_millis(300)), ..self }
    }

    pub fn without_reads(self) -> Self {
        Self { live: false, ..self }
    }

    /// What a cache lacks, or can't vouch for, counts as not there.
    pub fn in_memory(namespace: &'a str) -> Self {
        Self::patient(namespace).without_reads()
    }

    pub fn asker(self) -> Asker<'a> {
        Asker { namespace: self.payer, deadline: self.deadline, is_review: self.is_review }
    }

    /// The whole object. One that is cut, left out or too old for a review, is no miss, so it is always read.
    pub async fn find<T: Record>(self, store: &Store<T>, wanted: ObjectRef<'_>) -> Found<T> {
        if !self.live && !store.is_left_out(wanted) {
            let known = store.cached(wanted);
            let is_old = self.is_review && store.cache().is_some_and(|cache| !cache.is_fresh());
            if known.as_ref().is_none_or(|record| !record.is_cut() && !is_old) {
                return Ok(known);
            }
        }
        store.find(wanted, self.asker()).await
    }
}

/// The first that exists and fits. Memory is tried for all before the API server is asked for any, or every
/// pod would pay a read for each better candidate that will never exist.
pub async fn first_of<T: Record>(
    places: &[(&Store<T>, ObjectRef<'_>)],
    search: Search<'_>,
    fits: impl Fn(&T) -> bool,
) -> Found<T> {
    let is_known = |(store, wanted): &&(&Store<T>, ObjectRef<'_>)| {
        store.is_left_out(*wanted) || store.cached(*wanted).is_some_and(|record| fits(&record))
    };
    for (store, wanted) in places.iter().find(is_known).into_iter().chain(places) {
        if let Some(record) = search.find(store, *wanted).await?.filter(|record| fits(record)) {
            return Ok(Some(record));
        }
    }
    Ok(None)
}
