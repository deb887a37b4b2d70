//! The last death among a workload's pods, even of one that is gone.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::{Cause, PodState, ReasonCode, Snapshot};
use super::{
    containers::{self, Death},
    evictions,
};
use crate::model::Role;

pub const POD_DIED: &str = "PodDied";
/// Workers die soon after their head, and a job fails soon after either.
const AFTERMATH: SignedDuration = SignedDuration::from_mins(10);

pub struct PastDeath<'a> {
    pub cause: Cause,
    pub pod: Option<&'a PodState>,
    time: Option<Timestamp>,
    is_head: bool,
}

fn all(snapshot: &Snapshot) -> Vec<PastDeath<'_>> {
    let of_pods = snapshot.pods().filter_map(|pod| {
        let Death { cause, time, .. } = of_pod(pod)?;
        Some(PastDeath { cause, time, pod: Some(pod), is_head: pod.role == Role::Head })
    });
    let groups = snapshot.groups.values().filter_map(|group| Some(&group.stored.found()?.uid));
    let uids = snapshot.objects().map(|object| &object.uid).chain(groups);
    let of_events = uids.flat_map(|uid| snapshot.events_of(uid)).filter_map(|event| {
        let reported =
            event.answer.clone().filter(|answer| event.reason == POD_DIED && !answer.cause.contains(" has failed"));
        let cause = reported.map(Cause::Reported).or_else(|| evictions::eviction_in(event))?;
        let is_head = cause.to_string().split(' ').any(|word| word.starts_with("Pod/") && word.contains("-head"));
        Some(PastDeath { cause, time: event.last_seen, pod: None, is_head })
    });
    of_pods.chain(of_events).collect()
}

/// A submitter's exit only passes on how its job ended, and a cleanup pod is no part of the work.
pub fn of_pod(pod: &PodState) -> Option<Death> {
    containers::death(pod).filter(|death| {
        pod.role.is_node() || (pod.role == Role::Submitter && death.cause.reason() != ReasonCode::Crash)
    })
}

/// The head's, if that came shortly before the last one. What a pod still shows comes before an event.
fn root_of(deaths: Vec<PastDeath<'_>>) -> Option<PastDeath<'_>> {
    let last = deaths.iter().filter_map(|death| death.time).max();
    let is_recent =
        |death: &PastDeath<'_>| last.zip(death.time).is_none_or(|(last, time)| last.duration_since(time) < AFTERMATH);
    deaths.into_iter().filter(is_recent).max_by_key(|death| (death.is_head, death.pod.is_some(), death.time))
}

pub fn last(snapshot: &Snapshot) -> Option<PastDeath<'_>> {
    root_of(all(snapshot))
}

/// A death that explains why a job failed at `end`. A worker may also exit because the job has.
pub fn before(end: Option<Timestamp>, snapshot: &Snapshot) -> Option<PastDeath<'_>> {
    let is_near = |time: Timestamp| {
        end.is_none_or(|end| {
            end.duration_since(time) < AFTERMATH && time.duration_since(end) < SignedDuration::from_secs(30)
        })
    };
    let mut deaths = all(snapshot);
    deaths
        .retain(|death| death.time.is_none_or(is_near) && (death.is_head || death.cause.reason() != ReasonCode::Crash));
    root_of(deaths)
}
