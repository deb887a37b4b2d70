//! Workers that never last. Each new one looks as if it were only starting, so the proof is in the events of those before.

use k8s_openapi::jiff::SignedDuration;

use super::deaths::{self, PastDeath};
use super::event::name_stem;
use super::snapshot::Cluster;
use super::{Cause, Event, Finding, PodState, ReasonCode, Snapshot, Stage, State};
use crate::model::Role;

/// KubeRay's recorder writes the count of a repeated event only twice an hour.
const SERIES_LAG: SignedDuration = SignedDuration::from_mins(35);
/// Between a deletion and the pod that takes its place.
const AT_ONCE: SignedDuration = SignedDuration::from_secs(15);
const IN_A_ROW: u32 = 3;
const TOO_SLOW: &str = "they take longer to start than Ray's autoscaler waits for one";

pub fn find<'a>(cluster: &'a Cluster, snapshot: &'a Snapshot) -> Option<Finding<'a>> {
    let object = cluster.stored()?;
    let workers_like = |name: &'a str| cluster.live_nodes().filter(move |pod| name_stem(&pod.name) == name_stem(name));
    let is_in_vain = |event: &'a Event| {
        let Some(name) = event.pod().filter(|name| name.starts_with(&cluster.name)) else { return false };
        let has_none_up = !workers_like(name).any(|pod| pod.status.is_ready());
        // With no pod left, the cluster may only have stopped asking for one.
        let is_wanted = workers_like(name).next().is_some()
            || !snapshot.now.is_older(event.last_seen, SignedDuration::from_mins(1));
        has_none_up && is_wanted && !snapshot.now.is_older(event.last_seen, SERIES_LAG)
    };
    let mut dead: Vec<PastDeath<'a>> = deaths::all(snapshot);
    dead.retain(|death| {
        death.role == Role::Worker && death.cause.reason() != ReasonCode::Evicted && death.event.is_some_and(is_in_vain)
    });
    if dead.iter().filter_map(|death| death.event).any(|event| event.count > 1 && !event.is_ours) {
        // Our own event names the container, and has its last line if the pod kept that.
        let death = dead.into_iter().max_by_key(|death| death.event.is_some_and(|event| event.is_ours))?;
        let last = death.cause.summary(snapshot.audience());
        return Some(Finding::new(State::Failing, Cause::WorkersKeepDying { last }));
    }
    let is_by_autoscaler =
        |event: &Event| event.reason == "DeletedWorkerPod" && event.message.starts_with("Deleted pod");
    let deleted = snapshot.latest_event(&object.uid, is_by_autoscaler).filter(|event| is_in_vain(event))?;
    let (first, last) = deleted.first_seen.zip(deleted.last_seen)?;
    let is_successor =
        |pod: &&PodState| pod.created.is_some_and(|created| created.duration_since(last).abs() <= AT_ONCE);
    let successor = workers_like(deleted.pod()?).find(is_successor)?;
    // The workers of one scale-down go together.
    (deleted.count >= IN_A_ROW && last.duration_since(first) > SignedDuration::from_mins(2)).then(|| Finding {
        pod: Some((successor, &cluster.pods)),
        ..Finding::new(
            State::Starting,
            Cause::Unknown { stage: Stage::WorkersDeleted(deleted.count), likely: Some(TOO_SLOW.to_owned()) },
        )
    })
}
