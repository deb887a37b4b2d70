//! The state of a whole workload: its Ray objects from the top down, then its clusters, then the job or the service.

use super::snapshot::{Focus, ObjectState};
use super::{Cause, Finding, Snapshot, State, cluster, job, kuberay, kueue, service};
use crate::model::{ParentKind, Read};

pub fn examine(snapshot: &Snapshot) -> Finding<'_> {
    if let Focus::Pod(name) = &snapshot.focus {
        return of_pod(name, snapshot);
    }
    let owner = if snapshot.focus == Focus::Workload { snapshot.owner() } else { None };
    let subject = owner.or(snapshot.objects().next()).or(snapshot.appwrapper.as_ref());
    if let Some(subject) = subject
        && let Some(cause) = kuberay::deleting(subject, snapshot)
    {
        let doing = cause.to_string();
        return Finding::new(State::Deleting, cause).patiently(subject.deleted, doing, snapshot);
    }
    if let Some(finding) = owner.and_then(|owner| ended(owner, snapshot)) {
        return finding;
    }
    if let Some(cause) = kueue::held(snapshot) {
        // KubeRay would refuse it if it were resumed.
        let invalid = subject.and_then(|subject| kuberay::invalid_by_event(subject, snapshot));
        return match invalid.unwrap_or(cause) {
            cause @ (Cause::Suspended { .. } | Cause::Invalid { .. }) => Finding::new(State::Waiting, cause),
            cause => {
                let since = kueue::since(snapshot).or(snapshot.last_progress());
                Finding::new(State::Waiting, cause).patiently(since, "it waits for Kueue", snapshot)
            }
        };
    }
    if let Some(delegate) = subject.and_then(|subject| subject.delegate.as_ref()) {
        return Finding::noted(State::Elsewhere, format!("{delegate} manages it, and may run it in another cluster"));
    }
    let stored = snapshot.clusters.iter().filter(|cluster| cluster.stored().is_some() || !cluster.pods.is_empty());
    let findings: Vec<Finding<'_>> = stored.map(|cluster| cluster::examine(cluster, snapshot)).collect();
    let is_any_running = findings.iter().any(|finding| finding.state == State::Running);
    let Some(of_cluster) = findings
        .into_iter()
        .min_by_key(|finding| (finding.cause.is_none(), finding.state == State::Running, finding.detail.is_none()))
    else {
        return without_cluster(snapshot);
    };
    match owner {
        Some(job) if job.is(ParentKind::JOB) => job::examine(job, of_cluster, snapshot),
        Some(service) if service.is(ParentKind::SERVICE) => {
            service::examine(service, of_cluster, is_any_running, snapshot)
        }
        _ => of_cluster,
    }
}

fn of_pod<'a>(name: &str, snapshot: &'a Snapshot) -> Finding<'a> {
    let Some(pod) = snapshot.pods().find(|pod| pod.name == name) else {
        return Finding::new(State::Waiting, Cause::Unread { what: "status", said: None });
    };
    let home = snapshot.clusters.iter().find(|cluster| cluster.pods.iter().any(|other| other.name == name));
    let own = match home {
        Some(home) if super::containers::wait_for_head(pod).is_some() => {
            Some(cluster::examine(home, snapshot)).map(|finding| Finding { state: State::Starting, ..finding })
        }
        Some(home) => cluster::of_pod(pod, home, snapshot),
        None => cluster::of_pod_among(pod, &snapshot.submitters, snapshot),
    };
    match (own, &*pod.status.phase) {
        (_, "Succeeded") => Finding::plain(State::Succeeded),
        (own, "Failed") => {
            Finding { state: State::Failed, ..own.unwrap_or(Finding::noted(State::Failed, &pod.status.message)) }
        }
        (own, _) if pod.is_deleting => {
            Finding { state: State::Deleting, ..own.unwrap_or(Finding::plain(State::Deleting)) }
        }
        (own, _) => own.unwrap_or(Finding::plain(State::Running)),
    }
}

/// A RayJob or a RayService that KubeRay is done with.
fn ended<'a>(owner: &'a ObjectState, snapshot: &'a Snapshot) -> Option<Finding<'a>> {
    let status = &owner.status;
    if let Some(cause) = kuberay::invalid_by_status(owner) {
        return Some(Finding::new(if owner.is(ParentKind::JOB) { State::Failed } else { State::Waiting }, cause));
    }
    if let Some(ready) = status.conditions.get("Ready", "False").filter(|ready| ready.reason == "InitializingTimeout") {
        return Some(Finding::new(State::Failed, Cause::ServeTimedOut { said: ready.message.clone() }));
    }
    job::ended(owner, snapshot)
}

fn without_cluster(snapshot: &Snapshot) -> Finding<'_> {
    let no_pod = || cluster::no_pod(snapshot);
    if let Some(owner) = snapshot.owner() {
        let is_unread = snapshot.clusters.iter().any(|cluster| matches!(cluster.object, Read::Failed));
        let unread = is_unread.then_some(Cause::Unread { what: "RayCluster", said: None });
        return match kuberay::no_cluster(owner, !is_unread, snapshot).or(unread) {
            // The two objects may be in one file that is being applied.
            Some(cause @ Cause::ClusterMissing { .. }) => cluster::without_pods(cause, snapshot),
            Some(cause) => Finding::new(State::Waiting, cause),
            None => cluster::without_pods(no_pod(), snapshot),
        };
    }
    match (snapshot.owners.first(), &snapshot.appwrapper) {
        (Some(periodic), _) => match kuberay::invalid_by_event(periodic, snapshot) {
            Some(cause) => Finding::new(State::Waiting, cause),
            None => {
                Finding::noted(State::Waiting, "it has no job now. If one was due, check its spec and KubeRay's log")
            }
        },
        (None, Some(wrapper)) if wrapper.status.phase == "Succeeded" => Finding::plain(State::Succeeded),
        (None, Some(wrapper)) => {
            let said = wrapper
                .status
                .conditions
                .get("Unhealthy", "True")
                .map(|unhealthy| format!("{} {}", unhealthy.reason, unhealthy.message));
            let phase = if wrapper.status.phase.is_empty() { "New" } else { &wrapper.status.phase }.to_owned();
            match (Cause::Wrapped { object: wrapper.title(), phase, said }, &*wrapper.status.phase) {
                (cause, "Failed") => Finding::new(State::Failed, cause),
                (cause, _) => cluster::without_pods(cause, snapshot),
            }
        }
        (None, None) => Finding::new(State::Waiting, no_pod()),
    }
}
