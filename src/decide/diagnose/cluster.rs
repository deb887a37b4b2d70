//! The state of one cluster, from its pods. The head's trouble comes first, since the workers' mostly follows from it.

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::clock::SLOW;
use super::containers::{self, Trouble};
use super::snapshot::{Cluster, ObjectState, WorkerCounts};
use super::{Cause, Finding, PodState, ReasonCode, Snapshot, Stage, State, Waiting};
use super::{churn, deaths, evidence, kuberay, scheduling};
use crate::model::{ParentKind, Role, fingerprint};

/// KubeRay's init container says why it fails once it has waited for this long.
const HEAD_ALLOWANCE: SignedDuration = SignedDuration::from_secs(150);

pub fn examine<'a>(cluster: &'a Cluster, snapshot: &'a Snapshot) -> Finding<'a> {
    let object = cluster.stored();
    if let Some(object) = object
        && let Some(cause) = kuberay::deleting(object, snapshot)
    {
        return Finding::new(State::Waiting, cause).patiently(
            object.deleted,
            "its last cluster is being deleted",
            snapshot,
        );
    }
    if let Some(object) = object.filter(|object| object.is_declared()) {
        return of_declared(object, cluster, snapshot);
    }
    let was_provisioned = object.is_some_and(|object| object.status.is_provisioned());
    if snapshot.are_pods_unread {
        let unready = object.and_then(|object| object.status.conditions.get("HeadPodReady", "False"));
        let of_head = object.and_then(|object| object.status.conditions.message("HeadPodReady", "False"));
        // With no pod anywhere in a file, there may well be none.
        let has_head = unready.map_or(was_provisioned, |ready| ready.reason != "HeadPodNotFound");
        let unread = || match unready {
            Some(_) if !has_head => no_pod(snapshot),
            _ => Cause::Unread { what: "pods", said: of_head.map(str::to_owned) },
        };
        let state = if was_provisioned && of_head.is_some() { State::Failing } else { State::Waiting };
        return match lacks_pods(cluster, !has_head, snapshot).unwrap_or_else(unread) {
            cause @ Cause::Unknown { .. } => without_pods(cause, snapshot),
            cause => Finding::new(state, cause),
        };
    }
    let has = |is_counted: &dyn Fn(&PodState) -> bool, wanted: fn(&WorkerCounts) -> u32| {
        let mut counts: HashMap<u64, u32> = HashMap::new();
        for pod in cluster.live_nodes().filter(|pod| pod.role == Role::Worker && is_counted(pod)) {
            *counts.entry(fingerprint(pod.worker_group().unwrap_or_default())).or_default() += pod.count;
        }
        let mut groups = object.into_iter().flat_map(|object| &object.workers);
        cluster.has_more_pods || groups.all(|(group, all)| counts.get(group).copied().unwrap_or(0) >= wanted(all))
    };
    let head = cluster.live_nodes().find(|pod| pod.role == Role::Head);
    let lacks_head = head.is_none() && object.is_some();
    let required: fn(&WorkerCounts) -> u32 = if was_provisioned { |all| all.fewest } else { |all| all.at_start };
    let is_running = head.map_or(
        !lacks_head && cluster.live_nodes().next().is_some() && cluster.live_nodes().all(|pod| pod.status.is_ready()),
        |head| head.status.is_ready(),
    ) && has(&|pod| is_up(pod, snapshot), required);
    let is_short = lacks_head || !has(&|_| true, |all| all.made) || cluster.live_nodes().next().is_none();

    let mut findings: Vec<Finding<'a>> = Vec::new();
    // Pods that are alike have the same answer.
    let samples: BTreeMap<_, _> = cluster
        .pods
        .iter()
        .rev()
        .filter(|pod| pod.role.is_node())
        .map(|pod| ((pod.role, pod.worker_group(), pod.likeness()), pod))
        .collect();
    let (heads, workers): (Vec<&PodState>, Vec<&PodState>) =
        samples.into_values().partition(|pod| pod.role == Role::Head);
    findings.extend(heads.iter().filter(|pod| !pod.needs_node()).filter_map(|pod| of_pod(pod, cluster, snapshot)));
    if is_short {
        findings.extend(lacks_pods(cluster, lacks_head, snapshot).map(|cause| Finding::new(State::Waiting, cause)));
    }
    let of_rest =
        heads.iter().filter(|pod| pod.needs_node()).chain(&workers).filter_map(|pod| of_pod(pod, cluster, snapshot));
    // A gang lacks members for as long as KubeRay is making them.
    findings.extend(of_rest.filter(|finding| {
        !is_short
            || !matches!(finding.cause, Some(Cause::MembersMissing { outsider: None, .. }))
            || has_stopped_making_pods(snapshot)
    }));
    if let Some(finding) = churn::find(cluster, snapshot) {
        // A pod that is still there has a log, which may say more.
        findings.retain(
            |finding| !matches!(&finding.cause, Some(Cause::Crash { said, is_gone: true, .. }) if said.error.is_none()),
        );
        findings.push(finding);
    }
    if is_short {
        let has_none = cluster.live_nodes().next().is_none();
        let cause = if has_none { no_pod(snapshot) } else { Cause::Unknown { stage: Stage::FewPods, likely: None } };
        findings.push(without_pods(cause, snapshot));
    }
    let Some(mut finding) = findings.into_iter().min_by_key(rank) else {
        return Finding::plain(if is_running { State::Running } else { State::Starting });
    };
    if finding.state != State::Failing && is_running {
        finding.state = State::Running;
        finding.cause.take_if(|cause| matches!(cause, Cause::Unknown { stage: Stage::FewPods, .. }));
    } else if was_provisioned && matches!(finding.cause, Some(Cause::NotReady { .. })) {
        finding.state = State::Failing;
    }
    finding
}

/// A worker of a RayService is ready only while Serve has a replica on it, so a spare one never is.
fn is_up(pod: &PodState, snapshot: &Snapshot) -> bool {
    let is_spare = pod.role == Role::Worker
        && snapshot.owner().is_some_and(|owner| owner.is(ParentKind::SERVICE))
        && pod.status.containers().any(|container| container.is_main && container.state.running.is_some())
        && pod.status.containers().all(|container| container.is_main || container.is_init || container.ready);
    pod.status.is_ready() || is_spare
}

fn has_stopped_making_pods(snapshot: &Snapshot) -> bool {
    !snapshot.now.is_younger(snapshot.last_progress(), SLOW)
}

/// For pods that the operator has yet to make.
pub fn without_pods<'a>(cause: Cause, snapshot: &Snapshot) -> Finding<'a> {
    Finding::new(State::Waiting, cause).patiently(snapshot.last_progress(), "its pods are being made", snapshot)
}

pub fn no_pod(snapshot: &Snapshot) -> Cause {
    let likely = evidence::likely_cause(snapshot, snapshot.objects().map(|object| &*object.uid));
    Cause::Unknown { stage: Stage::NoPod, likely }
}

/// Lowest first: a cause that will not pass by itself, then one that may, then none.
pub fn rank(finding: &Finding<'_>) -> u8 {
    match &finding.cause {
        Some(Cause::NotReady { is_killed: false, .. }) => 2,
        Some(Cause::ScalingUp { .. }) => 4,
        Some(Cause::Unknown { stage: Stage::NoPod | Stage::FewPods, .. }) => 4,
        Some(Cause::Unknown { likely: None, .. }) => 3,
        Some(cause) if cause.reason() == ReasonCode::Unknown => 1,
        Some(_) => 0,
        None => 5,
    }
}

fn lacks_pods(cluster: &Cluster, lacks_head: bool, snapshot: &Snapshot) -> Option<Cause> {
    let object = cluster.stored()?;
    kuberay::invalid_by_event(object, snapshot).or_else(|| kuberay::pods_refused(object, lacks_head, snapshot))
}

/// `None` for a pod that is ready, or that has ended well.
pub fn of_pod<'a>(pod: &'a PodState, cluster: &'a Cluster, snapshot: &'a Snapshot) -> Option<Finding<'a>> {
    let mut finding = of_pod_among(pod, &cluster.pods, snapshot)?;
    let is_only_unready =
        matches!(finding.cause, None | Some(Cause::NotReady { is_killed: false, .. } | Cause::Unknown { .. }));
    if is_up(pod, snapshot) && is_only_unready {
        return None;
    }
    if finding.state == State::Failing && deaths::has_followed_head(pod, snapshot) {
        return Some(Finding::noted(State::Starting, format!("Pod/{} starts again, after its head", pod.name)));
    }
    if let Some(container) = containers::wait_for_head(pod) {
        let head = cluster.live_nodes().find(|head| head.role == Role::Head);
        let ready = head.and_then(|head| head.status.conditions.get("Ready", "True"));
        let since =
            ready.and_then(|ready| ready.last_transition_time.max(container.state.running.as_ref()?.started_at));
        let is_overdue = snapshot.now.is_older(since, HEAD_ALLOWANCE)
            || (ready.is_some() && !snapshot.now.is_exact() && !snapshot.now.is_younger(since, HEAD_ALLOWANCE));
        let unreached = || Cause::HeadUnreached { pod: pod.name.clone(), container: container.name.clone() };
        finding.cause = containers::refused_by_head(pod, snapshot).or_else(|| is_overdue.then(unreached));
        finding.detail = finding.cause.is_none().then(|| format!("Pod/{} waits for its head", pod.name));
    } else if finding.cause.is_none()
        && let Some(cause) = containers::wrong_head(pod, snapshot)
    {
        (finding.cause, finding.detail) = (Some(cause), None);
    }
    Some(finding)
}

pub fn of_pod_among<'a>(pod: &'a PodState, peers: &'a [PodState], snapshot: &'a Snapshot) -> Option<Finding<'a>> {
    let found = |state: State, cause: Cause| Finding { pod: Some((pod, peers)), ..Finding::new(state, cause) };
    if pod.needs_node() {
        let waiting = Waiting::new(pod, peers, snapshot);
        let since = waiting
            .unscheduled()
            .filter(|other| other.worker_group() == pod.worker_group())
            .filter_map(|pod| pod.created)
            .min();
        return Some(match scheduling::find(&waiting) {
            cause @ Cause::ScalingUp { .. } => found(State::Starting, cause),
            cause => {
                found(State::Waiting, cause).patiently(since, format!("Pod/{} waits for a node", pod.name), snapshot)
            }
        });
    }
    // An evicted pod may stay for long after its replacement has come.
    let has_successor = !pod.is_live()
        && peers
            .iter()
            .any(|other| other.is_live() && other.worker_group() == pod.worker_group() && other.created > pod.created);
    if has_successor {
        return None;
    }
    Some(match containers::trouble(pod, snapshot)? {
        Trouble::Dead(cause) => found(State::Failing, cause),
        Trouble::Blocked(cause) | Trouble::Unready(cause) => found(State::Starting, cause),
        Trouble::Starting(stage) if snapshot.now.is_older(present_step(pod, snapshot), containers::allowance(pod)) => {
            found(State::Starting, Cause::Unknown { stage, likely: None })
        }
        Trouble::Starting(stage) => Finding { pod: Some((pod, peers)), ..Finding::noted(State::Starting, stage) },
    })
}

/// When the pod began what it is doing now.
fn present_step(pod: &PodState, snapshot: &Snapshot) -> Option<Timestamp> {
    let pull = snapshot.latest_event(&pod.uid, |event| matches!(&*event.reason, "Pulling" | "Pulled"));
    pod.status.last_step().max(pod.created).max(pull.and_then(|event| event.first_seen))
}

/// The status of a declared kind has no known shape, so only its pods can tell.
fn of_declared<'a>(object: &'a ObjectState, own: &'a Cluster, snapshot: &'a Snapshot) -> Finding<'a> {
    let pods: Vec<&PodState> = own.pods.iter().filter(|pod| !pod.is_deleting).collect();
    let is_over = !pods.is_empty() && pods.iter().all(|pod| pod.status.has_finished());
    let newest = pods.iter().map(|pod| pod.created).max();
    let has_succeeded = |pod: &&PodState| pod.status.phase == "Succeeded";
    // A pod that failed may have been tried again.
    if is_over && pods.iter().filter(|pod| Some(pod.created) == newest).all(has_succeeded) {
        return Finding::noted(State::Succeeded, "its last pods have succeeded");
    }
    let mut findings: Vec<Finding<'a>> = pods.iter().filter_map(|pod| of_pod_among(pod, &own.pods, snapshot)).collect();
    let last_create =
        snapshot.latest_event(&object.uid, |event| matches!(&*event.reason, "FailedCreate" | "SuccessfulCreate"));
    if let Some(event) = last_create.filter(|event| event.is_warning && !is_over) {
        findings.push(Finding::new(State::Waiting, kuberay::refused("its pods", &event.message)));
    }
    match findings.into_iter().min_by_key(rank) {
        Some(finding) if is_over => Finding { state: State::Failed, ..finding },
        Some(finding) => finding,
        None if is_over => Finding::plain(State::Failed),
        None if pods.is_empty() && snapshot.are_pods_unread => {
            Finding::new(State::Waiting, Cause::Unread { what: "pods", said: None })
        }
        None if pods.is_empty() => {
            let likely = evidence::likely_cause(snapshot, [&*object.uid]);
            without_pods(Cause::Unknown { stage: Stage::NoSelectedPod, likely }, snapshot)
        }
        None => Finding::noted(State::Running, "each pod that it has is ready"),
    }
}
