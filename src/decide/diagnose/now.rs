//! The time of a snapshot.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

/// Files that kubectl saved show only that they were saved after the latest time in them.
#[derive(Clone, Copy, Default)]
pub struct Now {
    pub earliest: Option<Timestamp>,
    pub latest: Option<Timestamp>,
}

impl Now {
    pub fn exactly(time: Timestamp) -> Self {
        Self { earliest: Some(time), latest: Some(time) }
    }

    pub fn is_exact(self) -> bool {
        self.earliest == self.latest
    }

    /// False if it can't be told.
    pub fn is_older(self, time: Option<Timestamp>, age: SignedDuration) -> bool {
        self.earliest.zip(time).is_some_and(|(now, time)| now.duration_since(time) > age)
    }

    /// False if it can't be told.
    pub fn is_younger(self, time: Option<Timestamp>, age: SignedDuration) -> bool {
        self.latest.zip(time).is_some_and(|(now, time)| now.duration_since(time) <= age)
    }
}
