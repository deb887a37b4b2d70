//! Tells from an object's own status whether its workload needs a closer look. This costs no request.

use super::snapshot::ObjectState;
use super::{clock::NEWS, now::Now};
use crate::model::{ParentKind, fingerprint};

/// A fingerprint of what is wrong, which changes when the answer may have.
pub fn of(object: &ObjectState, now: Now) -> Option<u64> {
    let status = &object.status;
    let conditions: Vec<_> =
        status.conditions.0.iter().map(|condition| (&condition.r#type, &condition.status)).collect();
    let applications = [&status.active_service_status, &status.pending_service_status]
        .map(|status| status.application.as_ref().map(|application| &application.status));
    let of_job = (&status.job_deployment_status, &status.job_status);
    is_suspect(object, now)
        .then(|| fingerprint((&object.uid, &object.finalizers, object.is_suspended, conditions, applications, of_job)))
}

fn is_suspect(object: &ObjectState, now: Now) -> bool {
    let status = &object.status;
    if object.finalizers.is_some() {
        return true;
    }
    if status.has_job_ended() {
        return status.has_job_failed() && status.end_time.is_some() && !now.is_older(status.end_time, NEWS);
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
    let conditions = &status.conditions;
    !status.is_provisioned()
        || conditions.get("HeadPodReady", "False").is_some()
        || conditions.holds("ReplicaFailure")
        || status.ready_worker_replicas < status.desired_worker_replicas
}
