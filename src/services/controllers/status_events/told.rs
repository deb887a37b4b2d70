//! What a workload's owner has been told, and whether another event would be news.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

use crate::decide::{Summary, diagnose::EventKind};
use crate::model::{Role, fingerprint};

/// An event expires after an hour.
const RENEW_AFTER: Duration = Duration::from_secs(35 * 60);
/// For the same cause with other pods or numbers.
const REWORD_AFTER: Duration = Duration::from_secs(300);
/// Of different events that are remembered for one workload.
const LIMIT: usize = 8;

#[derive(Default)]
pub struct Told {
    all: Vec<Said>,
}

struct Said {
    kind: EventKind,
    words: u64,
    likeness: u64,
    is_of_head: bool,
    time: Instant,
}

/// The numbers of a queue or a scheduler change all the time. An exit code tells two deaths apart.
fn likeness(kind: EventKind, summary: &Summary) -> u64 {
    let is_count = |word: &str| kind == EventKind::NotStarting && word.starts_with(|c: char| c.is_ascii_digit());
    let words = summary.cause.split([' ', '(']).filter(|word| !word.starts_with("Pod/") && !is_count(word));
    fingerprint((summary.reason, Vec::from_iter(words)))
}

pub fn age_of(time: Option<Timestamp>) -> Duration {
    time.and_then(|time| Timestamp::now().duration_since(time).try_into().ok()).unwrap_or_default()
}

impl Told {
    pub fn add(&mut self, kind: EventKind, summary: &Summary, role: Option<Role>, age: Duration) {
        let likeness = likeness(kind, summary);
        // A workload waits for one reason at a time.
        self.all.retain(|said| said.kind != kind || (kind != EventKind::NotStarting && said.likeness != likeness));
        let time = Instant::now().checked_sub(age).unwrap_or_else(Instant::now);
        let is_of_head = kind != EventKind::NotStarting && role == Some(Role::Head);
        self.all.push(Said { kind, words: fingerprint(summary), likeness, is_of_head, time });
        self.all.drain(..self.all.len().saturating_sub(LIMIT));
    }

    pub fn recover(&mut self) {
        self.all.retain(|said| said.kind != EventKind::NotStarting);
    }

    pub fn covers(&self, kind: EventKind, summary: &Summary) -> bool {
        let (words, likeness) = (fingerprint(summary), likeness(kind, summary));
        self.all.iter().filter(|said| said.kind == kind).any(|said| {
            let age = said.time.elapsed();
            (said.words == words && age < RENEW_AFTER) || (said.likeness == likeness && age < REWORD_AFTER)
        })
    }

    /// Whether the head's death was told of shortly before a worker's death of this age, or after it.
    pub fn has_head_near(&self, age: Duration) -> bool {
        self.all.iter().any(|said| said.is_of_head && said.time.elapsed() < age + REWORD_AFTER)
    }

    pub fn has(&self, kind: EventKind) -> bool {
        self.all.iter().any(|said| said.kind == kind)
    }

    pub fn is_current(&self) -> bool {
        self.all.iter().any(|said| said.time.elapsed() < RENEW_AFTER)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::ReasonCode;

    #[tokio::test(start_paused = true)]
    async fn a_new_cause_is_never_held_back_by_an_old_one_with_the_same_reason() {
        let summary = |cause: &str| Summary { reason: ReasonCode::Crash, cause: cause.into(), fix: "f".into() };
        for (kind, told, alike, new) in [
            (EventKind::PodDied, "Pod/a exited with 1", "Pod/b exited with 1", "Pod/a exited with 2"),
            (EventKind::NotStarting, "0/3 nodes for ray:1", "0/4 nodes for ray:1", "0/3 nodes for ray:2"),
            (EventKind::WorkloadFailed, "a timeout", "a timeout", "ImportError"),
        ] {
            let mut all = Told::default();
            all.add(kind, &summary(told), None, Duration::ZERO);
            assert_eq!([alike, new].map(|cause| all.covers(kind, &summary(cause))), [true, false], "{told}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_heads_death_covers_the_workers_that_followed_it_however_late_they_are_replayed() {
        let summary = Summary { reason: ReasonCode::Crash, cause: "c".into(), fix: "f".into() };
        let mut all = Told::default();
        all.add(EventKind::PodDied, &summary, Some(Role::Head), Duration::ZERO);
        tokio::time::advance(Duration::from_mins(20)).await;
        assert_eq!([19, 1].map(|minutes| all.has_head_near(Duration::from_mins(minutes))), [true, false]);
    }
}
