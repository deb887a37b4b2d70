//! The state of a RayService, given that of its clusters. KubeRay's verdict on it beats that of any pod.

use k8s_openapi::jiff::SignedDuration;

use super::clock::SLOW;
use super::snapshot::ObjectState;
use super::status::Application;
use super::{Cause, Event, Finding, ReasonCode, Snapshot, Stage, State, inside_ray};
use crate::model::Read;

/// Serve counts the cluster's resources for its message every 30 s, and KubeRay then has to copy that.
const STALE_MESSAGE: SignedDuration = SignedDuration::from_secs(90);

pub fn examine<'a>(
    service: &'a ObjectState,
    of_cluster: Finding<'a>,
    has_running_cluster: bool,
    snapshot: &'a Snapshot,
) -> Finding<'a> {
    let status = &service.status;
    let is_serving = status.is_serving() && has_running_cluster;
    if of_cluster.cause.is_none()
        && let Some(finding) = of_applications(service, is_serving, of_cluster.detail.is_some(), snapshot)
    {
        return finding;
    }
    let is_upgrading = status.clusters().nth(1).is_some();
    if is_serving && (of_cluster.state != State::Failing || is_upgrading) {
        let is_unread =
            snapshot.clusters.iter().any(|cluster| matches!(cluster.object, Read::Failed) && cluster.pods.is_empty());
        let unread = is_unread.then_some(Cause::Unread { what: "new RayCluster", said: None });
        let cause = of_cluster.cause.map(|cause| beside_old_cluster(cause, service, snapshot)).or(unread);
        let upgrade = is_upgrading.then(|| "its new cluster does not serve yet".to_owned());
        return Finding { state: State::Running, cause, detail: of_cluster.detail.or(upgrade), ..of_cluster };
    }
    if of_cluster.cause.is_some() || of_cluster.state != State::Running {
        let is_short_of_pods = of_cluster.state == State::Running;
        return Finding { state: if is_short_of_pods { State::Waiting } else { of_cluster.state }, ..of_cluster };
    }
    let deploying = status.applications().next().map(|Application { name, status, message, .. }| {
        format!("the application {name} is {status}. {}", message.text).trim_end_matches([' ', '.']).to_owned()
    });
    let stage = if deploying.is_some() { Stage::Deploying } else { Stage::NotServing };
    if snapshot.now.is_older(snapshot.last_progress(), SLOW) {
        return Finding::new(State::Starting, Cause::Unknown { stage, likely: deploying });
    }
    Finding::noted(State::Starting, deploying.map_or_else(|| stage.to_string(), |said| format!("{stage}: {said}")))
}

fn of_applications<'a>(
    service: &ObjectState,
    is_serving: bool,
    is_worker_coming: bool,
    snapshot: &'a Snapshot,
) -> Option<Finding<'a>> {
    let status = &service.status;
    // During an upgrade, the old cluster goes on serving whatever becomes of the new one.
    let old = if is_serving { status.clusters().nth(1) } else { None };
    if let Some(application) = status.applications().find(|application| application.has_failed()) {
        let is_active_well = !status.active_service_status.application.as_ref().is_some_and(Application::has_failed);
        let old = if is_active_well { old.map(str::to_owned) } else { None };
        let state = if old.is_some() { State::Running } else { State::Failing };
        return Some(Finding::new(state, Cause::ServeFailed { application: application.clone(), old }));
    }
    for application in status.applications() {
        let Some((resource, asks)) = application.lacking_resource() else { continue };
        let lack = inside_ray::lack_of(&asks, snapshot.ray_nodes());
        let can_grow = snapshot.ray_nodes().is_some_and(|nodes| {
            nodes.is_autoscaled
                && nodes.groups.iter().any(|group| group.name.is_some() && group.replicas < group.max_replicas)
        });
        let allowance = if can_grow { SLOW } else { STALE_MESSAGE };
        if !lack.may_pass() || !(is_worker_coming || snapshot.now.is_younger(snapshot.last_progress(), allowance)) {
            let state = if is_serving { State::Running } else { State::Waiting };
            return Some(Finding::new(
                state,
                Cause::ServeUnscheduled { application: application.clone(), resource, lack },
            ));
        }
    }
    if !is_serving && status.applications().next().is_none() && snapshot.has_no_dashboard() {
        return Some(Finding::new(State::Waiting, Cause::NoDashboard));
    }
    let is_deployed = is_serving && status.pending_service_status.ray_cluster_name.is_empty();
    let call = snapshot.latest_event(&service.uid, Event::is_of_serve_call)?;
    // An application that Serve reports on shows that a later call has worked.
    let has_worked = !call.is_warning || is_deployed || status.applications().next().is_some();
    if has_worked || (!is_rejection(call) && !snapshot.now.is_older(snapshot.last_progress(), SLOW)) {
        return None;
    }
    let state = if old.is_some() { State::Running } else { State::Failing };
    Some(Finding::new(state, Cause::ServeRefused { said: call.message.clone() }))
}

/// KubeRay's first calls often get no answer, since Serve starts only when it is first asked.
fn is_rejection(call: &Event) -> bool {
    !["Put \"http", "deadline exceeded", "Timeout", "connection re", "503 Service"]
        .iter()
        .any(|sign| call.message.contains(sign))
}

/// An upgrade needs room for two clusters, so the work that holds the room may be the service's own.
fn beside_old_cluster(cause: Cause, service: &ObjectState, snapshot: &Snapshot) -> Cause {
    let lacks_room = matches!(cause.reason(), ReasonCode::ClusterFull | ReasonCode::QueueQuota);
    match service.status.clusters().nth(1) {
        Some(old) if lacks_room => Cause::Upgrading { old: old.to_owned(), root: cause.summary(snapshot.audience()) },
        _ => cause,
    }
}
