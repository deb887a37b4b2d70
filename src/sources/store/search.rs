//! How a look-up may use memory and the API server.

use std::time::Duration;

use tokio::time::Instant;

/// Where to look, and for how long.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub namespace: &'a str,
    pub deadline: Instant,
    started: Instant,
    /// Whether an object that is not known to exist is worth a read from the API server.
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
}
