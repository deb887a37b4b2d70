//! Which events an answer calls for.

use k8s_openapi::jiff::Timestamp;

use super::clock::NEWS;
use super::event::{EventKind, StoredAnswer};
use super::{Answer, Diagnosis, ReasonCode, Snapshot, State};

pub struct Notice {
    pub kind: EventKind,
    pub answer: StoredAnswer,
}

/// Whether its owner has suspended it.
pub fn is_on_purpose(pending: &Diagnosis, snapshot: &Snapshot) -> bool {
    pending.summary.reason == ReasonCode::Suspended && snapshot.objects().all(|object| object.kueue_queue.is_none())
}

/// The caller leaves out those that it has written already.
pub fn of(answer: &Answer, snapshot: &Snapshot) -> Vec<Notice> {
    let is_fault =
        |pending: &&Diagnosis| !is_on_purpose(pending, snapshot) && pending.summary.reason != ReasonCode::ScalingUp;
    let pending = answer.pending.iter().filter(is_fault);
    // What is over is told once. The watch has told of most deaths at the time.
    let is_untold = |failure: &&Diagnosis| {
        let time: Option<Timestamp> = failure.origin.time;
        let told = snapshot.latest_object_event(|event| event.is(failure.origin.kind));
        let is_told = told.is_some_and(|event| event.last_seen >= time);
        let is_news = answer.state == State::Failed || (time.is_some() && !failure.origin.is_reported);
        is_news && !is_told && !snapshot.now.is_older(time, NEWS)
    };
    let failure = answer.failure.iter().filter(|failure| Some(*failure) != answer.pending.as_ref()).filter(is_untold);
    let notice = |Diagnosis { summary, origin, .. }: &Diagnosis| Notice {
        kind: origin.kind,
        answer: StoredAnswer { summary: summary.clone(), role: origin.role, pod: origin.pod.clone() },
    };
    failure.chain(pending).map(notice).collect()
}
