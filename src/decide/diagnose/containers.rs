//! Why a pod that has a node doesn't run, and why it died. Container states come first, and events add the words.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::cause::Place;
use super::clock::{MOMENT, SLOW};
use super::errors::ErrorKind;
use super::logs::{LogName, SUBMITTER, span_of};
use super::pod_state::{Container, Step};
use super::{Cause, Event, PodState, Snapshot, Stage, evictions::eviction, evidence};
use crate::model::{Role, text::as_name};

const IMAGE_FAULTS: [&str; 7] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "ErrImageNeverPull",
    "ImageInspectError",
    "RegistryUnavailable",
    "SignatureValidationFailed",
];
/// KubeRay's init container on each worker.
const WAITS_FOR_HEAD: &str = "wait-gcs-ready";
const NO_HEAD_AT: &str = "Failed to connect to GCS at address ";
/// A busy head misses some calls. Ray 2.61 tries every 41 s.
const LONGEST_BUSY_HEAD: SignedDuration = SignedDuration::from_secs(30);

#[derive(PartialEq)]
pub struct Death {
    pub cause: Cause,
    /// Of the run that died.
    pub started: Option<Timestamp>,
    pub time: Option<Timestamp>,
    /// Whether the container is ready again.
    pub is_over: bool,
}

impl Death {
    /// A container shows its last death in two ways, before and after it has started again.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.time == other.time && self.cause.reason() == other.cause.reason()
    }
}

/// It needs nothing but the pod, so the leader can tell it before KubeRay deletes that.
pub fn death(pod: &PodState) -> Option<Death> {
    let evicted = |(eviction, time)| Death {
        cause: Cause::Evicted { pod: pod.name.clone(), eviction },
        started: None,
        time,
        is_over: false,
    };
    // A pod that is being deleted has its containers killed, and that is no death.
    if pod.is_deleting {
        return eviction(pod).map(evicted);
    }
    let of_containers = pod.status.containers().filter_map(|container| exit_of(pod, container));
    eviction(pod).map(evicted).or_else(|| {
        of_containers.min_by_key(|death| (death.is_over, !matches!(death.cause, Cause::OutOfMemory { .. })))
    })
}

fn exit_of(pod: &PodState, container: &Container) -> Option<Death> {
    let has_restarted = container.state.terminated.is_none();
    let Step { reason, message, exit_code, started_at, finished_at } =
        container.state.terminated.as_ref().or(container.last_state.terminated.as_ref())?;
    // Beside the head, it only passes on how the job ended.
    if pod.role == Role::Head && container.name == SUBMITTER && reason != "OOMKilled" {
        return None;
    }
    // An idle worker that the autoscaler stops exits cleanly, and so does a submitter.
    let must_run_on =
        container.is_main && !pod.may_end && (pod.role == Role::Head || (pod.role == Role::Worker && has_restarted));
    let is_looping = container.state.waiting.as_ref().is_some_and(|step| step.reason == "CrashLoopBackOff");
    if *exit_code == 0 && reason != "OOMKilled" && !must_run_on && !is_looping {
        return None;
    }
    let place = place(pod, container);
    let cause = match &**reason {
        "OOMKilled" => Cause::OutOfMemory { place, limit: container.memory_limit.clone() },
        "StartError" | "ContainerCannotRun" => Cause::StartFailed { place, said: message.text.clone() },
        _ => {
            // The kubelet serves the last run's log for as long as the next has not begun.
            let is_previous = container.state.running.is_some();
            let log = Some(LogName { pod: pod.name.clone(), container: container.name.clone(), is_previous });
            Cause::Crash { place, code: *exit_code, said: message.clone(), log, is_gone: pod.is_single_use }
        }
    };
    Some(Death { cause, started: *started_at, time: *finished_at, is_over: container.ready })
}

/// Gives a crash the error in its log. A signal leaves none there.
pub fn with_log(mut cause: Cause, snapshot: &Snapshot) -> Cause {
    if let Cause::Crash { code, said, log: Some(name), .. } = &mut cause
        && !matches!(code, 137 | 143)
        && let Some(error) = snapshot.logs.get(name).and_then(|log| log.last_error())
    {
        said.error = Some(Box::new(error));
    }
    cause
}

/// The logs that could tell why this pod died, or why it waits.
pub fn log_names(pod: &PodState) -> Vec<LogName> {
    let of_wait = wait_for_head(pod).or_else(|| joining(pod)).map(|container| LogName {
        pod: pod.name.clone(),
        container: container.name.clone(),
        is_previous: false,
    });
    match death(pod) {
        Some(Death { cause: Cause::Crash { log, .. }, .. }) => log.into_iter().collect(),
        _ => of_wait.into_iter().collect(),
    }
}

/// KubeRay's init container shows why `ray health-check` fails, once it has waited for two minutes.
pub fn refused_by_head(pod: &PodState, snapshot: &Snapshot) -> Option<Cause> {
    let container = wait_for_head(pod)?;
    let error = snapshot.logs.get(log_names(pod).first()?)?.last_error()?;
    (error.kind == ErrorKind::VersionMismatch).then(|| Cause::VersionMismatch { place: place(pod, container), error })
}

/// A worker's Ray container, while it runs and is not ready.
fn joining(pod: &PodState) -> Option<&Container> {
    let is_joining = |own: &&Container| own.is_main && own.state.running.is_some() && !own.ready;
    if pod.role == Role::Worker { pod.status.containers().find(is_joining) } else { None }
}

/// The init container has reached the head, but `ray start` may be given another address.
pub fn wrong_head(pod: &PodState, snapshot: &Snapshot) -> Option<Cause> {
    let container = joining(pod)?;
    let log = snapshot.logs.get(log_names(pod).first()?)?;
    let tries = log.lines.iter().filter(|line| line.text.contains(NO_HEAD_AT));
    let last = tries.clone().next_back()?;
    let address = as_name(last.text.split_once(NO_HEAD_AT)?.1.split(' ').next()?);
    let goes_on = span_of(tries) >= LONGEST_BUSY_HEAD && !snapshot.now.is_older(last.time, LONGEST_BUSY_HEAD * 2);
    goes_on.then(|| Cause::WrongHead { place: place(pod, container), address })
}

fn place(pod: &PodState, container: &Container) -> Place {
    Place { pod: pod.name.clone(), container: container.name.clone() }
}

/// What keeps a live pod on its node from being ready.
pub enum Trouble {
    /// It died, and doesn't run again yet.
    Dead(Cause),
    Blocked(Cause),
    /// It runs, and has had its time to get ready.
    Unready(Cause),
    /// Nothing is wrong so far.
    Starting(Stage),
}

pub fn trouble(pod: &PodState, snapshot: &Snapshot) -> Option<Trouble> {
    let death = death(pod).filter(|death| !death.is_over).map(|death| death.cause);
    if let Some(cause @ Cause::Evicted { .. }) = death {
        return Some(Trouble::Dead(cause));
    }
    if pod.is_live()
        && let Some(cause) = pod.status.containers().find_map(|container| blocked(pod, container, snapshot))
    {
        return Some(Trouble::Blocked(cause));
    }
    if let Some(cause) = death {
        return Some(Trouble::Dead(
            killed_by_probe(pod, &cause, snapshot).unwrap_or_else(|| with_log(cause, snapshot)),
        ));
    }
    if !pod.is_live() || pod.status.is_ready() {
        return None;
    }
    // A first try at a mount or a sandbox often fails.
    let has_had_a_moment = !snapshot.now.is_younger(pod.status.last_step().or(pod.created), MOMENT);
    if has_had_a_moment && let Some(cause) = mount_failure(pod, snapshot) {
        return Some(Trouble::Blocked(cause));
    }
    let running = pod
        .status
        .containers()
        .find(|container| container.state.running.is_some() && (container.is_init || !container.ready));
    let doing = match running {
        Some(container) if container.is_init => format!("its init container {} has not ended", container.name),
        Some(container) => match not_ready(pod, container, snapshot) {
            Some(cause) if is_overdue(pod, container, &cause, snapshot) => return Some(Trouble::Unready(cause)),
            _ => format!("its container {} is not ready yet", container.name),
        },
        None if pod.status.conditions.holds("ContainersReady") => {
            format!("is not ready: {}", pod.status.conditions.message("Ready", "False").unwrap_or_default())
        }
        None => match snapshot.latest_event(&pod.uid, |event| matches!(&*event.reason, "Pulling" | "Pulled")) {
            Some(event) if event.reason == "Pulling" => {
                format!("is {}", event.message.replacen("Pulling", "pulling the", 1))
            }
            _ => "its containers have not started".to_owned(),
        },
    };
    let stage = Stage::OnNode { pod: pod.name.clone(), doing };
    // Once a container runs, a warning about its sandbox is history.
    if running.is_none()
        && has_had_a_moment
        && let Some(said) = evidence::likely_cause(snapshot, [&*pod.uid])
    {
        return Some(Trouble::Blocked(Cause::Unknown { stage, likely: Some(said) }));
    }
    Some(Trouble::Starting(stage))
}

/// How long the pod may take for its present step.
pub fn allowance(pod: &PodState) -> SignedDuration {
    pod.status.containers().map(|container| container.startup_allowance).fold(SLOW, SignedDuration::max)
}

fn is_overdue(pod: &PodState, container: &Container, cause: &Cause, snapshot: &Snapshot) -> bool {
    let started = container.state.running.as_ref().and_then(|step| step.started_at);
    let unready = pod.status.conditions.get("Ready", "False").and_then(|condition| condition.last_transition_time);
    if started.zip(unready).is_some_and(|(started, unready)| unready.duration_since(started) > MOMENT) {
        // It has been ready, so the probe's own threshold has passed.
        return !snapshot.now.is_younger(unready, MOMENT);
    }
    cause.lacks_probe_command() || started.is_none() || snapshot.now.is_older(started, allowance(pod))
}

/// The init container in which a worker waits for its head.
pub fn wait_for_head(pod: &PodState) -> Option<&Container> {
    pod.status.containers().find(|container| container.name == WAITS_FOR_HEAD && container.state.running.is_some())
}

fn blocked(pod: &PodState, container: &Container, snapshot: &Snapshot) -> Option<Cause> {
    let Step { reason, message, .. } = container.state.waiting.as_ref()?;
    if IMAGE_FAULTS.contains(&&**reason) {
        let is_of_image = |event: &Event| {
            event.message.starts_with("Failed to pull image") && event.message.contains(&container.image)
        };
        let from_event = snapshot.latest_event(&pod.uid, is_of_image).map(|event| &*event.message);
        // The kubelet goes back and forth between two messages, which end alike.
        let said = [Some(&*message.text), from_event].into_iter().flatten().filter_map(last_of_pull_error).next();
        return Some(Cause::Image {
            place: place(pod, container),
            image: container.image.clone(),
            said: said.map(str::to_owned),
        });
    }
    match &**reason {
        "CreateContainerConfigError" => {
            Some(Cause::Config { object: place(pod, container).to_string(), said: message.text.clone() })
        }
        "CreateContainerError" | "RunContainerError" | "PostStartHookError" => {
            Some(Cause::StartFailed { place: place(pod, container), said: message.text.clone() })
        }
        _ => None,
    }
}

fn last_of_pull_error(message: &str) -> Option<&str> {
    let is_bare = message.is_empty()
        || (message.starts_with("Back-off pulling image") && message.ends_with('"') && !message.contains("\": "));
    (!is_bare).then(|| {
        message
            .rsplit_once("failed to resolve reference ")
            .or(message.split_once("ErrImagePull: "))
            .map_or(message, |(_, end)| end)
    })
}

fn has_pulled_since_warning(pod: &PodState, snapshot: &Snapshot) -> bool {
    let latest =
        snapshot.latest_event(&pod.uid, |event| event.is_warning || matches!(&*event.reason, "Pulling" | "Pulled"));
    latest.is_some_and(|event| !event.is_warning)
}

/// Volumes are mounted before anything else, and no status says that this fails.
fn mount_failure(pod: &PodState, snapshot: &Snapshot) -> Option<Cause> {
    let has_sandbox = pod.status.conditions.holds("PodReadyToStartContainers")
        || pod.status.containers().any(|container| container.state.waiting.is_none());
    if has_sandbox || has_pulled_since_warning(pod, snapshot) {
        return None;
    }
    let is_of_volume =
        |event: &&Event| matches!(&*event.reason, "FailedMount" | "FailedAttachVolume" | "FailedMapVolume");
    // One that only says that time ran out comes after the one with the cause.
    let event = snapshot
        .events_of(&pod.uid)
        .filter(is_of_volume)
        .max_by_key(|event| (!event.message.starts_with("Unable to attach or mount"), event.last_seen))?;
    let said = event.message.clone();
    Some(if ["secret \"", "configmap \"", "non-existent"].iter().any(|sign| said.contains(sign)) {
        Cause::Config { object: format!("Pod/{}", pod.name), said }
    } else {
        Cause::Volume { pod: pod.name.clone(), said }
    })
}

fn probe_event<'a>(pod: &PodState, container: &str, kinds: [&str; 2], snapshot: &'a Snapshot) -> Option<&'a Event> {
    snapshot.latest_event(&pod.uid, |event| {
        let is_its = event.field_path.is_empty() || event.field_path.ends_with(&format!("{{{container}}}"));
        event.reason == "Unhealthy" && is_its && kinds.iter().any(|kind| event.message.starts_with(kind))
    })
}

fn not_ready(pod: &PodState, container: &Container, snapshot: &Snapshot) -> Option<Cause> {
    let said = probe_event(pod, &container.name, ["Readiness", "Startup"], snapshot)
        .map(|event| event.message.trim_end_matches(':'));
    let probe = match (said, &container.probe) {
        (Some(said), Some(action)) => format!("{said} (the probe: {action})"),
        (Some(said), None) => said.to_owned(),
        (None, action) => format!("its probe has not passed ({})", action.as_ref()?),
    };
    Some(Cause::NotReady { place: place(pod, container), probe, is_killed: false })
}

fn killed_by_probe(pod: &PodState, death: &Cause, snapshot: &Snapshot) -> Option<Cause> {
    let Cause::Crash { place, code, .. } = death else { return None };
    let said = probe_event(pod, &place.container, ["Liveness", "Startup"], snapshot)?;
    // A probe also fails when its container has died of something else.
    let was_killed =
        snapshot.latest_event(&pod.uid, |event| event.reason == "Killing" && event.message.contains("probe")).is_some();
    (was_killed || matches!(code, 137 | 143)).then(|| Cause::NotReady {
        place: place.clone(),
        probe: said.message.clone(),
        is_killed: true,
    })
}
