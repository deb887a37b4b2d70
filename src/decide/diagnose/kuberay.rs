//! What KubeRay's statuses and events say: that it refuses an object, can't create something, or waits to finalize.

use super::cause::Finalizing;
use super::clock::SLOW;
use super::containers::{self, Trouble};
use super::snapshot::{Cluster, ObjectState};
use super::{Cause, Event, Snapshot, scheduling};
use crate::model::{ParentKind, Role};

const REDIS_FINALIZER: &str = "ray.io/gcs-ft-redis-cleanup-finalizer";

/// A status outlives its event, but only a RayJob and a RayService have it there.
pub fn invalid_by_status(object: &ObjectState) -> Option<Cause> {
    let status = &object.status;
    let said = if status.job_deployment_status == "ValidationFailed" {
        &status.message.text
    } else {
        &status.conditions.get("Ready", "False").filter(|ready| ready.reason == "ValidationFailed")?.message
    };
    Some(Cause::Invalid { object: object.title(), said: said.clone(), is_final: object.is(ParentKind::JOB) })
}

/// An event may be from before a correction, so ask this only of an object that lacks what KubeRay should have made.
pub fn invalid_by_event(object: &ObjectState, snapshot: &Snapshot) -> Option<Cause> {
    let latest = snapshot.latest_event(&object.uid, |event| {
        ["InvalidRay", "Created", "FailedToCreate"].iter().any(|lead| event.reason.starts_with(lead))
    })?;
    latest.reason.starts_with("InvalidRay").then(|| Cause::Invalid {
        object: object.title(),
        said: latest.message.clone(),
        is_final: false,
    })
}

/// Why `what` could not be created, from the API server's words.
pub fn refused(what: &'static str, said: &str) -> Cause {
    if let Some((_, rest)) = said.split_once("failed calling webhook \"") {
        return Cause::WebhookDown { what, webhook: rest.split('"').next().unwrap_or(rest).to_owned() };
    }
    if said.to_lowercase().contains("serviceaccount") && (said.contains("not found") || said.contains("not exist")) {
        return Cause::Config { object: what.to_owned(), said: said.to_owned() };
    }
    Cause::Refused { what, said: said.to_owned() }
}

/// Whether something other than raystamp refuses the cluster's pods. An error that may pass doesn't count, since the
/// condition stays until KubeRay's next try, which is minutes away after an outage.
pub fn is_refused_by_others(cluster: &ObjectState) -> bool {
    let Some(said) = cluster.status.conditions.message("ReplicaFailure", "True") else { return false };
    let is_refusal = ["is forbidden", "is invalid", "denied the request"].iter().any(|words| said.contains(words));
    is_refusal && !said.contains("raystamp")
}

/// Why a cluster lacks its head or some workers.
pub fn pods_refused(cluster: &ObjectState, lacks_head: bool, snapshot: &Snapshot) -> Option<Cause> {
    // This condition is cleared once pods can be made again.
    if let Some(said) = cluster.status.conditions.message("ReplicaFailure", "True") {
        return Some(refused("its pods", said));
    }
    let is_failure = |event: &Event| match &*event.reason {
        "FailedToCreateWorkerPod" => true,
        "FailedToCreateRedisCleanupJob" => false,
        // KubeRay makes a cluster's Services and accounts before its head.
        reason => lacks_head && (reason.starts_with("FailedToCreate") || reason == "AutoscalerServiceAccountNotFound"),
    };
    let event = snapshot.latest_event(&cluster.uid, is_failure)?;
    let success = event.reason.replace("FailedToCreate", "Created");
    if snapshot
        .latest_event(&cluster.uid, |other| other.reason == success && other.last_seen > event.last_seen)
        .is_some()
    {
        return None;
    }
    if event.reason == "AutoscalerServiceAccountNotFound" {
        return Some(Cause::Config { object: cluster.title(), said: event.message.clone() });
    }
    Some(refused(if event.reason.ends_with("Pod") { "its pods" } else { "what its pods need" }, &event.message))
}

/// Why a RayJob or a RayService has no cluster.
pub fn no_cluster(owner: &ObjectState, is_surely_absent: bool, snapshot: &Snapshot) -> Option<Cause> {
    if let Some(name) = &owner.selected_cluster {
        let is_reported = snapshot.latest_event(&owner.uid, |event| event.reason == "RayClusterNotFound").is_some();
        return (is_surely_absent || is_reported).then(|| Cause::ClusterMissing { name: name.clone() });
    }
    let failure = snapshot.latest_event(&owner.uid, |event| event.reason == "FailedToCreateRayCluster");
    invalid_by_event(owner, snapshot).or(failure.map(|event| refused("its RayCluster", &event.message)))
}

/// For a RayJob whose cluster is ready, and that has no submitter pod.
pub fn submitter_refused(job: &ObjectState, snapshot: &Snapshot) -> Option<Cause> {
    let has_job = snapshot.submitter_job.is_some();
    let is_failure =
        |event: &Event| event.reason == "FailedCreate" || (event.reason == "FailedToCreateRayJobSubmitter" && !has_job);
    let said = &snapshot.latest_event(&job.uid, is_failure)?.message;
    Some(match refused("the submitter", said) {
        cause @ Cause::WebhookDown { .. } => cause,
        _ => Cause::SubmitterRefused { said: said.clone() },
    })
}

pub fn deleting(object: &ObjectState, snapshot: &Snapshot) -> Option<Cause> {
    let own = object.finalizers.as_ref()?;
    // An owner that is deleted in the foreground waits for its cluster.
    let below = snapshot.objects().filter_map(|object| object.finalizers.as_ref()).flatten();
    let wait = match own.first().map(String::as_str) {
        _ if below.chain(own).any(|finalizer| finalizer == REDIS_FINALIZER) => {
            Finalizing::RedisCleanup(snapshot.clusters.iter().find_map(|cluster| cleanup_trouble(cluster, snapshot)))
        }
        Some("foregroundDeletion") => Finalizing::Dependents,
        Some(name) if name.starts_with("ray.io/") => Finalizing::KubeRay(name.to_owned()),
        Some(name) => Finalizing::Other(name.to_owned()),
        None => Finalizing::Nothing,
    };
    Some(Cause::Deleting { object: object.title(), wait })
}

fn cleanup_trouble(cluster: &Cluster, snapshot: &Snapshot) -> Option<String> {
    if let Some(pod) = cluster.pods.iter().find(|pod| pod.role == Role::Cleanup) {
        if pod.needs_node() {
            return Some(scheduling::find(&super::Waiting::new(pod, &cluster.pods, snapshot)).to_string());
        }
        return match containers::trouble(pod, snapshot) {
            Some(Trouble::Dead(cause) | Trouble::Blocked(cause)) => Some(cause.to_string()),
            _ if snapshot.now.is_younger(pod.created, SLOW) => None,
            _ => Some(format!("Pod/{} has not ended, so it may not reach Redis", pod.name)),
        };
    }
    let is_failure = |event: &Event| matches!(&*event.reason, "FailedToCreateRedisCleanupJob" | "FailedCreate");
    let refused = snapshot.latest_event(&cluster.stored()?.uid, is_failure).map(|event| event.message.clone());
    refused.or_else(|| {
        let head = cluster.pods.iter().find(|pod| pod.role == Role::Head)?;
        let is_slow = !snapshot.now.is_younger(cluster.stored()?.deleted, SLOW);
        is_slow.then(|| format!("KubeRay makes that once Pod/{} is gone", head.name))
    })
}
