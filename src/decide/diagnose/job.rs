//! The state of a RayJob, given that of its cluster.

use k8s_openapi::jiff::SignedDuration;

use super::clock::SLOW;
use super::errors::{ErrorKind, LastError};
use super::logs::{LogName, SUBMITTER};
use super::snapshot::{ObjectState, amount_in};
use super::{Cause, Finding, PodState, ReasonCode, Snapshot, Stage, State};
use super::{cluster, deaths, evidence, fix, inside_ray, kuberay};
use crate::model::requests::{is_accelerator, spell};
use crate::model::{Resources, Role, syntax};

/// A busy head misses some of KubeRay's calls.
const DASHBOARD_ALLOWANCE: SignedDuration = SignedDuration::from_mins(1);

/// KubeRay calls a job complete only once its submitter has ended too.
pub fn ended<'a>(job: &'a ObjectState, snapshot: &'a Snapshot) -> Option<Finding<'a>> {
    let status = &job.status;
    if status.has_job_failed() {
        return Some(Finding { detail: leftovers(job, snapshot), ..failed(State::Failed, job, snapshot) });
    }
    let detail = if status.has_job_ended() { leftovers(job, snapshot) } else { None };
    (status.has_job_ended() || status.job_status == "SUCCEEDED")
        .then(|| Finding { detail, ..Finding::plain(State::Succeeded) })
}

/// The accelerators that the job's own cluster goes on holding.
fn leftovers(job: &ObjectState, snapshot: &Snapshot) -> Option<String> {
    let cluster = snapshot.clusters.first()?;
    let mut held = Resources::new();
    for pod in cluster.live_nodes().filter(|pod| !pod.needs_node()) {
        for (name, amount) in pod.request.iter().filter(|(name, _)| is_accelerator(name)) {
            held.insert(name.clone(), amount.times(pod.count).ok()?.plus(amount_in(&held, name)).ok()?);
        }
    }
    let amounts: Vec<String> = held.iter().map(|(name, amount)| format!("{} {name}", spell(name, *amount))).collect();
    (job.selected_cluster.is_none() && !amounts.is_empty()).then(|| {
        format!(
            "RayCluster/{} still holds {}. To free that, delete the RayJob, and set shutdownAfterJobFinishes next time",
            cluster.name,
            amounts.join(", ")
        )
    })
}

fn failed<'a>(state: State, job: &'a ObjectState, snapshot: &'a Snapshot) -> Finding<'a> {
    let status = &job.status;
    let filled = |text: &String| (!text.is_empty()).then(|| text.clone());
    let is_timed_out = status.reason.ends_with("DeadlineExceeded");
    let end = if status.has_job_ended() { status.end_time } else { status.end_time.or(snapshot.now.earliest) };
    let death = if !is_timed_out || status.job_status != "RUNNING" { deaths::before(end, snapshot) } else { None };
    let pod = death.as_ref().and_then(|death| death.pod).or(newest_submitter(snapshot));
    let mut root = death.map(|death| death.cause);
    // A job that ran out of time before it began still shows what held it up.
    if is_timed_out && status.job_status.is_empty() {
        let of_submitter = |pod: &'a PodState| cluster::of_pod_among(pod, &snapshot.submitters, snapshot)?.cause;
        root = root
            .or_else(|| snapshot.clusters.iter().find_map(|cluster| cluster::examine(cluster, snapshot).cause))
            .or_else(|| snapshot.submitters.iter().find_map(of_submitter));
    }
    if status.job_status == "PENDING" || status.message.text.starts_with("Job supervisor actor failed to start") {
        root = root.or_else(|| inside_ray::of_entrypoint(job, snapshot));
    }
    let mut root = root.filter(|cause| cause.reason() != ReasonCode::Unknown);
    if status.job_status.is_empty() && snapshot.has_no_dashboard() {
        root = Some(Cause::NoDashboard);
    }
    let signal = exit_code(&status.message.text).filter(|code| *code > 128 || *code < 0);
    // What it printed before a deadline, a signal or a stop did not end it.
    let has_own_end = !is_timed_out && signal.is_none() && status.job_status != "STOPPED";
    let cause = Cause::JobFailed {
        object: job.title(),
        why: filled(&status.reason).or_else(|| filled(&status.job_status)),
        said: status.message.filled(),
        error: last_error(job, snapshot).filter(|error| has_own_end || error.kind == ErrorKind::MemoryMonitor),
        signal,
        log: log_command(job, snapshot),
        root: root.map(|cause| cause.summary(snapshot.audience())),
    };
    Finding { pod: pod.map(|pod| (pod, &[][..])), ..Finding::new(state, cause) }
}

fn exit_code(message: &str) -> Option<i32> {
    message.strip_prefix("Job entrypoint command failed with exit code ")?.split([',', '.']).next()?.parse().ok()
}

/// The status has only the last ten lines, but also the errors from before the entrypoint ran.
fn last_error(job: &ObjectState, snapshot: &Snapshot) -> Option<LastError> {
    let from_log = log_name(snapshot).and_then(|name| snapshot.logs.get(&name)?.last_error());
    let of_submitter = newest_submitter(snapshot)
        .and_then(|pod| pod.status.containers().find_map(|own| own.state.terminated.as_ref()?.message.error.clone()));
    from_log.or(job.status.message.error.clone().or(of_submitter).map(|error| *error))
}

fn newest_submitter(snapshot: &Snapshot) -> Option<&PodState> {
    snapshot.submitters.iter().max_by_key(|pod| pod.created)
}

/// Of the container that passes on the driver's output, once that has started.
pub fn log_name(snapshot: &Snapshot) -> Option<LogName> {
    let (pod, container) = match newest_submitter(snapshot) {
        Some(pod) => (pod, pod.status.containers().find(|container| container.is_main)?),
        None => {
            let head = snapshot.pods().find(|pod| pod.role == Role::Head)?;
            (head, head.status.containers().find(|container| container.name == SUBMITTER)?)
        }
    };
    let has_run = container.state.waiting.is_none() || container.last_state.terminated.is_some();
    has_run.then(|| LogName { pod: pod.name.clone(), container: container.name.clone(), is_previous: false })
}

/// A job with no submitter, as in HTTPMode, has its log only inside its head.
fn log_command(job: &ObjectState, snapshot: &Snapshot) -> Option<String> {
    let (namespace, id) = (&snapshot.namespace, &job.status.job_id);
    if let Some(log) = log_name(snapshot) {
        return Some(fix::log_command(&log, namespace));
    }
    // A tenant chooses the id, and an administrator may paste the command into a shell.
    let is_plain = !id.is_empty() && syntax::is_label_value(id);
    if job.has_submitter_job || job.status.job_status.is_empty() || !is_plain {
        return None;
    }
    let head = snapshot.pods().find(|pod| pod.role == Role::Head && pod.is_live() && pod.status.is_ready())?;
    let container = head.status.containers().find(|container| container.is_main)?;
    Some(format!("kubectl exec -n {namespace} {} -c {} -- ray job logs {id}", head.name, container.name))
}

pub fn examine<'a>(job: &'a ObjectState, of_cluster: Finding<'a>, snapshot: &'a Snapshot) -> Finding<'a> {
    let status = &job.status;
    if matches!(&*status.job_status, "FAILED" | "STOPPED") {
        return failed(State::Failing, job, snapshot);
    }
    if of_cluster.state != State::Running {
        return of_cluster;
    }
    if status.job_status.is_empty() && snapshot.has_no_dashboard() {
        return Finding::new(State::Waiting, Cause::NoDashboard);
    }
    if status.job_deployment_status == "Waiting" {
        return Finding::noted(
            State::Waiting,
            "its cluster is ready, and it waits for you to submit a job and set spec.jobId",
        );
    }
    if job.has_submitter_job
        && status.job_status != "RUNNING"
        && !snapshot.are_pods_unread
        && let Some(finding) = of_submitter(job, snapshot)
    {
        return finding;
    }
    if snapshot.now.is_older(status.job_status_check_failure_start_time, DASHBOARD_ALLOWANCE) {
        return Finding::new(State::Failing, Cause::Unknown { stage: Stage::DashboardUnreached, likely: None });
    }
    let log = log_name(snapshot).and_then(|name| snapshot.logs.get(&name));
    // A worker that is on its way, or that can't start, is the better answer to what Ray waits for.
    if of_cluster.cause.is_none()
        && let Some(finding) = inside_ray::examine(job, log, snapshot)
        && (of_cluster.detail.is_none() || finding.cause.as_ref().is_some_and(Cause::outlasts_new_workers))
    {
        return finding;
    }
    if status.job_deployment_status == "Running" && status.job_status == "RUNNING" {
        let unchecked = (snapshot.wants_logs && log.is_none())
            .then(|| "its pods are well. Ray itself was not checked, since the job's log could not be read".to_owned());
        return Finding { detail: of_cluster.detail.or(unchecked), ..of_cluster };
    }
    // KubeRay submits a job only when every pod is ready, and Ray starts one only when it has room.
    if let Some(cause) = &of_cluster.cause {
        let state = if cause.reason() == ReasonCode::ScalingUp { State::Starting } else { State::Waiting };
        return Finding { state, ..of_cluster };
    }
    let said = status.message.filled();
    let likely = evidence::likely_cause(snapshot, [&*job.uid]);
    let is_slow = snapshot.now.is_older(snapshot.last_progress(), SLOW);
    let doing =
        said.as_ref().map_or(Stage::JobNotRunning.to_string(), |said| format!("{}: {said}", Stage::JobNotRunning));
    if likely.is_none() && !is_slow {
        return Finding::noted(State::Starting, of_cluster.detail.unwrap_or(doing));
    }
    Finding::new(State::Starting, Cause::Unknown { stage: Stage::JobNotRunning, likely: likely.or(said) }).patiently(
        snapshot.last_progress(),
        doing,
        snapshot,
    )
}

fn of_submitter<'a>(job: &ObjectState, snapshot: &'a Snapshot) -> Option<Finding<'a>> {
    match (newest_submitter(snapshot), &snapshot.submitter_job) {
        (Some(pod), _) => cluster::of_pod_among(pod, &snapshot.submitters, snapshot),
        (None, Some(submitter)) if submitter.is_suspended => {
            let said = "its Job is suspended, as Kueue does to a Job that it manages by itself".to_owned();
            let finding = Finding::new(State::Waiting, Cause::SubmitterRefused { said });
            Some(finding.patiently(submitter.created, Stage::JobNotRunning, snapshot))
        }
        (None, _) => kuberay::submitter_refused(job, snapshot).map(|cause| Finding::new(State::Waiting, cause)),
    }
}
