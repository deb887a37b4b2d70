//! The state of a whole workload: its Ray objects from the top down, then its clusters, then the job or the service.

use super::snapshot::{Focus, ObjectState};
use super::status::Application;
use super::{Cause, Finding, PodState, ReasonCode, Snapshot, Stage, State, cluster, deaths, kuberay, kueue};
use crate::model::{ParentKind, Read, Role};

pub fn examine(snapshot: &Snapshot) -> Finding<'_> {
    if let Focus::Pod(name) = &snapshot.focus {
        return of_pod(name, snapshot);
    }
    let owner = if snapshot.focus == Focus::Workload { snapshot.owner() } else { None };
    let subject = owner.or(snapshot.objects().next()).or(snapshot.appwrapper.as_ref());
    if let Some(cause) = subject.and_then(|subject| kuberay::deleting(subject, snapshot)) {
        return Finding::new(State::Deleting, cause);
    }
    if let Some(finding) = owner.and_then(|owner| ended(owner, snapshot)) {
        return finding;
    }
    if let Some(cause) = kueue::held(snapshot) {
        // KubeRay would refuse it if it were resumed.
        let invalid = subject.and_then(|subject| kuberay::invalid_by_event(subject, snapshot));
        return Finding::new(State::Waiting, invalid.unwrap_or(cause));
    }
    if let Some(delegate) = subject.and_then(|subject| subject.delegate.as_ref()) {
        return Finding::noted(State::Elsewhere, format!("{delegate} manages it, and may run it in another cluster"));
    }
    let stored = snapshot.clusters.iter().filter(|cluster| cluster.stored().is_some() || !cluster.pods.is_empty());
    let findings: Vec<Finding<'_>> = stored.map(|cluster| cluster::examine(cluster, snapshot)).collect();
    let is_any_running = findings.iter().any(|finding| finding.state == State::Running);
    let Some(of_cluster) =
        findings.into_iter().min_by_key(|finding| (finding.cause.is_none(), finding.state == State::Running))
    else {
        return without_cluster(snapshot);
    };
    match owner {
        Some(job) if job.is(ParentKind::JOB) => of_job(job, of_cluster, snapshot),
        Some(service) if service.is(ParentKind::SERVICE) => of_service(service, of_cluster, is_any_running, snapshot),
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
    if !status.has_job_failed() {
        return status.has_job_ended().then(|| Finding::plain(State::Succeeded));
    }
    let filled = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    let death = if status.reason != "DeadlineExceeded" || status.job_status != "RUNNING" {
        deaths::before(status.end_time, snapshot)
    } else {
        None
    };
    // A job that ran out of time before it began still shows what held it up.
    let has_begun = !status.job_status.is_empty() || !status.reason.ends_with("DeadlineExceeded");
    let (clusters, submitters) =
        if has_begun { (&[][..], &[][..]) } else { (&*snapshot.clusters, &*snapshot.submitters) };
    let blocked = clusters.iter().find_map(|cluster| cluster::examine(cluster, snapshot).cause);
    let of_submitter =
        submitters.iter().find_map(|pod| cluster::of_pod_among(pod, &snapshot.submitters, snapshot)?.cause);
    let pod = death.as_ref().and_then(|death| death.pod).or(newest_submitter(snapshot));
    let root = death
        .map(|death| death.cause)
        .or(blocked)
        .or(of_submitter)
        .filter(|cause| cause.reason() != ReasonCode::Unknown);
    let head = snapshot.pods().find(|pod| pod.role == Role::Head);
    let sidecar = head.filter(|head| head.status.containers().any(|container| container.name == "ray-job-submitter"));
    let log = newest_submitter(snapshot)
        .map(|pod| pod.name.clone())
        .or(sidecar.map(|head| format!("{} -c ray-job-submitter", head.name)));
    let cause = Cause::JobFailed {
        object: owner.title(),
        why: filled(&status.reason).or_else(|| filled(&status.job_status)),
        said: filled(&status.message).map(|said| said.trim_end_matches('.').to_owned()),
        log,
        root: root.map(|cause| cause.summary(snapshot.audience())),
    };
    Some(Finding { pod: pod.map(|pod| (pod, &[][..])), ..Finding::new(State::Failed, cause) })
}

fn newest_submitter(snapshot: &Snapshot) -> Option<&PodState> {
    snapshot.submitters.iter().max_by_key(|pod| pod.created)
}

fn without_cluster(snapshot: &Snapshot) -> Finding<'_> {
    let no_pod = || cluster::no_pod(snapshot);
    if let Some(owner) = snapshot.owner() {
        let is_unread = snapshot.clusters.iter().any(|cluster| matches!(cluster.object, Read::Failed));
        let unread = is_unread.then_some(Cause::Unread { what: "RayCluster", said: None });
        return Finding::new(
            State::Waiting,
            kuberay::no_cluster(owner, !is_unread, snapshot).or(unread).unwrap_or_else(no_pod),
        );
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
            Finding::new(
                if phase == "Failed" { State::Failed } else { State::Waiting },
                Cause::Wrapped { object: wrapper.title(), phase, said },
            )
        }
        (None, None) => Finding::new(State::Waiting, no_pod()),
    }
}

fn of_job<'a>(job: &'a ObjectState, of_cluster: Finding<'a>, snapshot: &'a Snapshot) -> Finding<'a> {
    let status = &job.status;
    if of_cluster.state != State::Running {
        return of_cluster;
    }
    if status.job_deployment_status == "Waiting" {
        return Finding::noted(
            State::Waiting,
            "its cluster is ready, and it waits for you to submit a job and set spec.jobId",
        );
    }
    if job.has_submitter_job && status.job_status != "RUNNING" && !snapshot.are_pods_unread {
        let own = match (newest_submitter(snapshot), &snapshot.submitter_job) {
            (Some(pod), _) => cluster::of_pod_among(pod, &snapshot.submitters, snapshot),
            (None, Some(submitter)) if submitter.is_suspended => {
                let said = "its Job is suspended, as Kueue does to a Job that it manages by itself".to_owned();
                Some(Finding::new(State::Waiting, Cause::SubmitterRefused { said }))
            }
            (None, _) => kuberay::submitter_refused(job, snapshot).map(|cause| Finding::new(State::Waiting, cause)),
        };
        if let Some(finding) = own {
            return finding;
        }
    }
    if status.job_status_check_failure_start_time.is_some()
        && snapshot.is_older(status.job_status_check_failure_start_time, 1)
    {
        return Finding::new(State::Failing, Cause::Unknown { stage: Stage::DashboardUnreached, likely: None });
    }
    if status.job_deployment_status == "Running" && matches!(&*status.job_status, "RUNNING" | "SUCCEEDED") {
        return of_cluster;
    }
    let said = Some(status.message.clone()).filter(|said| !said.is_empty());
    if matches!(&*status.job_status, "FAILED" | "STOPPED") {
        let log = newest_submitter(snapshot).map(|pod| pod.name.clone());
        return Finding::new(
            State::Failing,
            Cause::JobFailed { object: job.title(), why: Some(status.job_status.clone()), said, log, root: None },
        );
    }
    // KubeRay submits a job only when every pod is ready, and Ray starts one only when it has room.
    if of_cluster.cause.is_some() {
        return Finding { state: State::Waiting, ..of_cluster };
    }
    not_yet(Stage::JobNotRunning, said, job, snapshot)
}

/// For a workload whose cluster is ready. It may only need more time, unless a warning says otherwise.
fn not_yet<'a>(stage: Stage, said: Option<String>, owner: &ObjectState, snapshot: &'a Snapshot) -> Finding<'a> {
    let ready_since =
        snapshot.pods().filter_map(|pod| pod.status.conditions.get("Ready", "True")?.last_transition_time).max();
    let warning = snapshot
        .latest_event(&owner.uid, |event| event.is_warning && event.answer.is_none() && event.last_seen >= ready_since);
    if warning.is_some() || snapshot.is_older(ready_since, cluster::SLOW_AFTER_MINUTES) {
        return Finding::new(
            State::Starting,
            Cause::Unknown { stage, likely: warning.map(|event| event.message.clone()).or(said) },
        );
    }
    Finding::noted(State::Starting, said.map_or_else(|| stage.to_string(), |said| format!("{stage}: {said}")))
}

fn of_service<'a>(
    service: &'a ObjectState,
    of_cluster: Finding<'a>,
    has_running_cluster: bool,
    snapshot: &'a Snapshot,
) -> Finding<'a> {
    let status = &service.status;
    let is_serving = status.is_serving() && has_running_cluster;
    // A worker of a RayService is ready only once Serve runs on it.
    let is_only_unready = |(pod, _): (&PodState, _)| {
        pod.role == Role::Worker && matches!(of_cluster.cause, Some(Cause::NotReady { is_killed: false, .. }))
    };
    let has_own_cause = of_cluster.cause.is_some() && !of_cluster.pod.is_some_and(is_only_unready);
    let applications = || {
        [&status.pending_service_status, &status.active_service_status]
            .into_iter()
            .filter_map(|status| status.application.as_ref())
    };
    let is_deployed = is_serving && status.pending_service_status.ray_cluster_name.is_empty();
    let refusal = snapshot
        .latest_event(&service.uid, |event| event.reason.ends_with("ServeApplications"))
        .filter(|event| event.is_warning && !is_deployed);
    if !has_own_cause {
        if let Some(application) = applications().find(|application| application.has_failed()) {
            return Finding::new(State::Failing, Cause::ServeFailed { application: application.clone() });
        }
        if let Some((resource, application)) =
            applications().find_map(|own| Some((own.lacking_resource()?, own.clone())))
        {
            let state = if is_serving { State::Running } else { State::Waiting };
            return Finding::new(state, Cause::ServeUnscheduled { application, resource });
        }
        if let Some(event) = refusal {
            return Finding::new(State::Failing, Cause::ServeRefused { said: event.message.clone() });
        }
    }
    if is_serving && of_cluster.state != State::Failing {
        let is_unread =
            snapshot.clusters.iter().any(|cluster| matches!(cluster.object, Read::Failed) && cluster.pods.is_empty());
        let unread = is_unread.then_some(Cause::Unread { what: "new RayCluster", said: None });
        let cause = of_cluster.cause.map(|cause| beside_old_cluster(cause, service, snapshot)).or(unread);
        return Finding { state: State::Running, cause, ..of_cluster };
    }
    let deploying = applications()
        .next()
        .map(|Application { name, status, message, .. }| format!("the application {name} is {status}. {message}"));
    if has_own_cause || (of_cluster.state != State::Running && deploying.is_none()) {
        return Finding {
            state: if of_cluster.state == State::Running { State::Waiting } else { of_cluster.state },
            ..of_cluster
        };
    }
    not_yet(if deploying.is_some() { Stage::Deploying } else { Stage::NotServing }, deploying, service, snapshot)
}

/// An upgrade needs room for two clusters, so the work that holds the room may be the service's own.
fn beside_old_cluster(cause: Cause, service: &ObjectState, snapshot: &Snapshot) -> Cause {
    let lacks_room = matches!(cause.reason(), ReasonCode::ClusterFull | ReasonCode::QueueQuota);
    match service.status.clusters().nth(1) {
        Some(old) if lacks_room => Cause::Upgrading { old: old.to_owned(), root: cause.summary(snapshot.audience()) },
        _ => cause,
    }
}
