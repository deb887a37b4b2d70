//! Tells from an object's own status whether its workload needs a closer look. This costs no request.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use crate::decide::diagnose::snapshot::ObjectState;
use crate::model::{ParentKind, fingerprint};

/// A job that failed before this has had its event, or has been seen by its owner.
const NEWS_FOR: SignedDuration = SignedDuration::from_mins(10);

/// A fingerprint of what is wrong, which changes when the answer may have.
pub fn of(object: &ObjectState) -> Option<u64> {
    let status = &object.status;
    let conditions: Vec<_> =
        status.conditions.0.iter().map(|condition| (&condition.r#type, &condition.status)).collect();
    let applications = [&status.active_service_status, &status.pending_service_status]
        .map(|status| status.application.as_ref().map(|application| &application.status));
    let of_job = (&status.job_deployment_status, &status.job_status);
    is_suspect(object)
        .then(|| fingerprint((&object.uid, &object.finalizers, object.is_suspended, conditions, applications, of_job)))
}

fn is_suspect(object: &ObjectState) -> bool {
    let status = &object.status;
    if object.finalizers.is_some() {
        return true;
    }
    if status.has_job_ended() {
        return status.has_job_failed()
            && status.end_time.is_some_and(|end| Timestamp::now().duration_since(end) < NEWS_FOR);
    }
    if object.is_suspended {
        return object.kueue_queue.is_some();
    }
    if object.delegate.is_some() {
        return false;
    }
    if object.is(ParentKind::JOB) {
        return status.job_status != "RUNNING" || status.job_status_check_failure_start_time.is_some();
    }
    if object.is(ParentKind::SERVICE) {
        return !status.is_serving()
            || status.active_service_status.application.is_some()
            || !status.pending_service_status.ray_cluster_name.is_empty();
    }
    // KubeRay has written conditions since 1.3, and leaves out a count of 0.
    let conditions = &status.conditions;
    let ready_workers = status.ready_worker_replicas.unwrap_or(if conditions.0.is_empty() {
        status.available_worker_replicas
    } else {
        0
    });
    !status.is_provisioned()
        || conditions.get("HeadPodReady", "False").is_some()
        || conditions.holds("ReplicaFailure")
        || ready_workers < status.desired_worker_replicas
}
