//! The last death among a workload's pods, even of one that is gone.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::cause::{JobFate, Place};
use super::containers::{self, Death};
use super::errors::Message;
use super::event::{EventKind, role_by_name};
use super::snapshot::Cluster;
use super::{Cause, Event, PodState, ReasonCode, Snapshot, evictions};
use crate::model::{ParentKind, Role};

/// Workers die soon after their head, and a job fails soon after either.
const AFTERMATH: SignedDuration = SignedDuration::from_mins(10);
/// The codes of a container that was stopped because its pod was deleted.
const OF_DELETION: [i32; 4] = [0, 15, 137, 143];

pub struct PastDeath<'a> {
    pub cause: Cause,
    /// If it is still there.
    pub pod: Option<&'a PodState>,
    /// The event that tells of it.
    pub event: Option<&'a Event>,
    pub time: Option<Timestamp>,
    pub role: Role,
}

pub fn all(snapshot: &Snapshot) -> Vec<PastDeath<'_>> {
    let mut deaths = Vec::new();
    for cluster in &snapshot.clusters {
        deaths.extend(lost_head(cluster, snapshot));
    }
    for pod in snapshot.pods().filter(|pod| !has_followed_head(pod, snapshot)) {
        if let Some(Death { cause, time, .. }) = of_pod(pod) {
            let cause = containers::with_log(cause, snapshot);
            deaths.push(PastDeath { cause, time, pod: Some(pod), event: None, role: pod.role });
        }
    }
    let groups = snapshot.groups.values().filter_map(|group| Some(&group.stored.found()?.uid));
    for event in snapshot.objects().map(|object| &object.uid).chain(groups).flat_map(|uid| snapshot.events_of(uid)) {
        let Some(cause) = reported(event).or_else(|| evictions::eviction_in(event)).or_else(|| deleted_as_dead(event))
        else {
            continue;
        };
        let role = event.answer.as_ref().and_then(|answer| answer.role).or(event.pod().map(role_by_name));
        deaths.push(PastDeath {
            cause,
            time: event.last_seen,
            pod: None,
            event: Some(event),
            role: role.unwrap_or(Role::Worker),
        });
    }
    deaths.extend(evictions::stopped_gang(snapshot).map(|(cause, time)| PastDeath {
        cause,
        time,
        pod: None,
        event: None,
        role: Role::Head,
    }));
    deaths
}

fn reported(event: &Event) -> Option<Cause> {
    use ReasonCode::*;
    let summary = &event.answer.as_ref()?.summary;
    let is_death =
        event.is(EventKind::PodDied) && matches!(summary.reason, Crash | OutOfMemory | Evicted | VersionMismatch);
    is_death.then(|| Cause::Reported(summary.clone()))
}

/// KubeRay says how a pod ended when it deletes it, in the words of Go's printer.
fn deleted_as_dead(event: &Event) -> Option<Cause> {
    let (_, state) = event.message.split_once("Ray container terminated status: &ContainerStateTerminated{")?;
    let field = |name: &str, next: &str| Some(state.split_once(name)?.1.split(next).next()?.to_owned());
    let (pod, code) = (event.pod()?.to_owned(), field("ExitCode:", ",")?.parse().ok()?);
    let place = Place { pod, container: String::new() };
    if field("Reason:", ",")? == "OOMKilled" {
        return Some(Cause::OutOfMemory { place, limit: None });
    }
    let said = Message::read(&field("Message:", ",StartedAt:").unwrap_or_default());
    (!OF_DELETION.contains(&code)).then_some(Cause::Crash { place, code, said, log: None, is_gone: true })
}

/// A submitter's exit only passes on how its job ended, and a cleanup pod is no part of the work.
pub fn of_pod(pod: &PodState) -> Option<Death> {
    containers::death(pod).filter(|death| match pod.role {
        Role::Submitter => matches!(death.cause.reason(), ReasonCode::OutOfMemory | ReasonCode::Evicted),
        role => role.is_node(),
    })
}

/// When the cluster was last without its head: the head is being deleted, or is younger than what needed it.
fn head_loss(cluster: &Cluster, snapshot: &Snapshot) -> Option<Timestamp> {
    let object = cluster.stored().filter(|object| object.finalizers.is_none() && !object.is_suspended)?;
    let head = cluster.pods.iter().filter(|pod| pod.role == Role::Head).max_by_key(|pod| pod.created)?;
    let provisioned = object.status.conditions.get("RayClusterProvisioned", "True")?.last_transition_time;
    if head.is_deleting {
        return snapshot.now.earliest;
    }
    // KubeRay makes a submitter only for a cluster that is ready.
    let submitted =
        snapshot.submitters.iter().filter_map(|pod| pod.created).filter(|time| Some(*time) >= object.created);
    let was_ready = submitted.chain(provisioned).min()?;
    head.created.filter(|created| *created > was_ready)
}

/// A head that was replaced on purpose is no loss, unless a job or a worker went with it.
fn lost_head<'a>(cluster: &'a Cluster, snapshot: &'a Snapshot) -> Option<PastDeath<'a>> {
    let time = head_loss(cluster, snapshot)?;
    let is_under_job = snapshot.owner().is_some_and(|job| {
        job.is(ParentKind::JOB)
            && !job.status.job_deployment_status.starts_with("Suspend")
            && job.status.start_time.or(job.created) < Some(time)
    });
    (is_under_job || cluster.pods.iter().any(|pod| has_followed_head(pod, snapshot))).then_some(PastDeath {
        cause: Cause::HeadLost { how: None, fate: JobFate::Unknown },
        pod: None,
        event: None,
        time: Some(time),
        role: Role::Head,
    })
}

/// A worker exits when its head has been away for a minute, or when another head answers.
pub fn has_followed_head(pod: &PodState, snapshot: &Snapshot) -> bool {
    let Some(death @ Death { cause: Cause::Crash { .. }, .. }) = containers::death(pod) else { return false };
    let is_home = |cluster: &&Cluster| cluster.pods.iter().any(|other| other.name == pod.name);
    let (Role::Worker, Some(cluster)) = (pod.role, snapshot.clusters.iter().find(is_home)) else {
        return false;
    };
    let of_head = cluster.pods.iter().filter(|pod| pod.role == Role::Head).filter_map(containers::death);
    let mut losses = of_head.filter_map(|death| death.time).chain(head_loss(cluster, snapshot));
    losses.any(|lost| follows(&death, lost))
}

/// Whether a worker's death fits the loss of its head at this time.
pub fn follows(death: &Death, lost: Timestamp) -> bool {
    death.started.is_some_and(|started| started < lost + SignedDuration::from_secs(30))
        && death.time.is_some_and(|time| time.duration_since(lost).abs() < AFTERMATH)
}

/// The head's, if that came shortly before the last one. Of the accounts of one death, the fullest.
fn root_of(deaths: Vec<PastDeath<'_>>) -> Option<PastDeath<'_>> {
    let last = deaths.iter().filter_map(|death| death.time).max();
    let is_recent =
        |death: &PastDeath<'_>| last.zip(death.time).is_none_or(|(last, time)| last.duration_since(time) < AFTERMATH);
    let fullness = |death: &PastDeath<'_>| match (&death.cause, death.pod) {
        (Cause::GangStopped, _) => 4,
        (_, Some(_)) => 3,
        (Cause::HeadLost { .. }, _) => 0,
        (Cause::Crash { .. } | Cause::OutOfMemory { .. }, _) => 1,
        _ => 2,
    };
    deaths.into_iter().filter(is_recent).max_by_key(|death| (death.role == Role::Head, fullness(death), death.time))
}

/// For a workload that has not ended.
pub fn last(snapshot: &Snapshot) -> Option<PastDeath<'_>> {
    let mut death = root_of(all(snapshot))?;
    let job = snapshot.owner().filter(|job| job.is(ParentKind::JOB) && !job.status.job_status.is_empty());
    if let Some(job) = job
        && death.role == Role::Head
        && death.time > job.status.start_time
        && death.cause != Cause::GangStopped
    {
        let has_begun_again = job.status.ray_job_info.start_time >= death.time
            || snapshot.submitters.iter().any(|pod| pod.created >= death.time && pod.is_live());
        let how = (!matches!(death.cause, Cause::HeadLost { .. })).then(|| death.cause.summary(snapshot.audience()));
        death.cause = Cause::HeadLost { how, fate: if has_begun_again { JobFate::BeganAgain } else { JobFate::Lost } };
    }
    Some(death)
}

/// A death that explains why a job failed at `end`. A worker may also exit because the job has.
pub fn before(end: Option<Timestamp>, snapshot: &Snapshot) -> Option<PastDeath<'_>> {
    let is_near = |time: Timestamp| {
        end.is_none_or(|end| {
            end.duration_since(time) < AFTERMATH && time.duration_since(end) < SignedDuration::from_secs(30)
        })
    };
    let mut deaths = all(snapshot);
    deaths.retain(|death| {
        death.time.is_none_or(is_near) && (death.role == Role::Head || death.cause.reason() != ReasonCode::Crash)
    });
    root_of(deaths)
}
