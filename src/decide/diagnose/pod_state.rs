//! What a pod's spec and status show of how far it has got.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Toleration;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::Value;

use super::errors::Message;
use super::status::{Conditions, message, some, word};
use crate::decide::gang::choice;
use crate::model::requests::{self, Requirements};
use crate::model::text::{as_name, excerpt};
use crate::model::{Object, Pod, Resources, Role, Scheduler, Settings, fingerprint, metadata::part};

/// Of each list in a pod. The rest is not looked at.
const LIST_LIMIT: usize = 16;

pub struct PodState {
    pub name: String,
    pub uid: String,
    pub created: Option<Timestamp>,
    pub is_deleting: bool,
    /// With only the keys that decide its role and its gang.
    pub outline: Pod,
    pub role: Role,
    /// Whether it is another operator's, whose heads and workers may well run to an end.
    pub may_end: bool,
    /// The gang scheduler that it is on.
    pub gang: Option<Scheduler>,
    /// How many pods that are like it this one stands for.
    pub count: u32,
    pub request: Resources,
    pub gates: Vec<String>,
    pub node_selector: Vec<(String, String)>,
    /// Whether its containers never start again, so that KubeRay deletes it once one has died.
    pub is_single_use: bool,
    pub tolerations: Vec<Toleration>,
    pub needs_node_affinity: bool,
    pub status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    #[serde(deserialize_with = "word")]
    pub phase: String,
    #[serde(deserialize_with = "word")]
    pub reason: String,
    #[serde(deserialize_with = "message")]
    pub message: String,
    pub start_time: Option<Timestamp>,
    pub conditions: Conditions,
    #[serde(deserialize_with = "some")]
    init_container_statuses: Vec<Container>,
    #[serde(deserialize_with = "some")]
    container_statuses: Vec<Container>,
}

/// A container's status, with what its spec adds.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    #[serde(deserialize_with = "word")]
    pub name: String,
    #[serde(deserialize_with = "word")]
    pub image: String,
    pub ready: bool,
    pub started: Option<bool>,
    pub restart_count: u32,
    pub state: ContainerState,
    pub last_state: ContainerState,
    /// Whether it is an init container that must end before the others start. A sidecar is not.
    #[serde(skip)]
    pub is_init: bool,
    #[serde(skip)]
    pub is_main: bool,
    #[serde(skip)]
    pub memory_limit: Option<String>,
    /// What the probe that keeps it from being ready does.
    #[serde(skip)]
    pub probe: Option<String>,
    /// How long its startup probe lets it take.
    #[serde(skip)]
    pub startup_allowance: SignedDuration,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ContainerState {
    pub waiting: Option<Step>,
    pub running: Option<Step>,
    pub terminated: Option<Step>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Step {
    #[serde(deserialize_with = "word")]
    pub reason: String,
    pub message: Message,
    pub exit_code: i32,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    containers: Vec<ContainerSpec>,
    init_containers: Vec<ContainerSpec>,
    #[serde(deserialize_with = "some")]
    scheduling_gates: Vec<ContainerSpec>,
    restart_policy: String,
    node_selector: BTreeMap<String, String>,
    tolerations: Vec<Toleration>,
    affinity: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerSpec {
    #[serde(deserialize_with = "word")]
    name: String,
    #[serde(deserialize_with = "word")]
    image: String,
    restart_policy: String,
    resources: Requirements,
    readiness_probe: Value,
    startup_probe: Value,
}

impl PodState {
    pub fn read(object: &Object, outline: Pod, settings: &Settings) -> Self {
        let link = outline.link(settings);
        let role = link.map_or(Role::Worker, |link| outline.role(link));
        let may_end = link.is_some_and(|link| link.declaration().is_some());
        let gang = outline.scheduler().and_then(|name| choice::named(name, settings)).map(|(scheduler, _)| scheduler);
        let spec: Spec = part(&object.spec).unwrap_or_default();
        let mut status: PodStatus = part(&object.status).unwrap_or_default();
        for container in &mut status.init_container_statuses {
            let own = spec.init_containers.iter().find(|own| own.name == container.name);
            container.is_init = own.is_none_or(|own| own.restart_policy != "Always");
            own.inspect(|own| container.add_spec(own));
        }
        for container in &mut status.container_statuses {
            container.is_main = spec.containers.first().is_none_or(|first| first.name == container.name);
            spec.containers.iter().find(|own| own.name == container.name).inspect(|own| container.add_spec(own));
        }
        let request = part(&object.spec).ok().and_then(|spec| requests::effective_request(&spec, &[]).ok());
        Self {
            name: object.metadata.name.clone(),
            uid: object.metadata.uid.clone(),
            created: object.metadata.creation_timestamp,
            is_deleting: object.metadata.is_deleting(),
            outline,
            role,
            may_end,
            gang,
            count: 1,
            request: request.into_iter().flatten().take(LIST_LIMIT).collect(),
            gates: spec.scheduling_gates.into_iter().map(|gate| gate.name).collect(),
            node_selector: spec.node_selector.into_iter().take(LIST_LIMIT).collect(),
            is_single_use: role.is_node() && !may_end && spec.restart_policy == "Never",
            // With too many to keep, it is taken to tolerate everything.
            tolerations: if spec.tolerations.len() > 4 * LIST_LIMIT {
                vec![Toleration { operator: Some("Exists".to_owned()), ..Toleration::default() }]
            } else {
                spec.tolerations
            },
            needs_node_affinity: spec
                .affinity
                .pointer("/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution")
                .is_some(),
            status,
        }
    }

    pub fn worker_group(&self) -> Option<&str> {
        self.outline.group(self.role)
    }

    /// Whether it still counts as a pod of its cluster.
    pub fn is_live(&self) -> bool {
        !self.is_deleting && !self.status.has_finished()
    }

    pub fn needs_node(&self) -> bool {
        self.is_live() && !self.outline.is_scheduled
    }

    /// Pods with the same likeness have the same part in their workload, and the same trouble.
    pub fn likeness(&self) -> u64 {
        let Pod { metadata, scheduler, is_scheduled, .. } = &self.outline;
        let place = (&metadata.labels, &metadata.annotations, scheduler, is_scheduled);
        fingerprint((place, &self.gates, self.is_deleting, self.status.likeness()))
    }
}

impl Container {
    fn add_spec(&mut self, spec: &ContainerSpec) {
        self.image.clone_from(&spec.image);
        let limit = spec.resources.limits.get("memory");
        self.memory_limit = limit.map(|limit| as_name(limit.as_str().unwrap_or(&limit.to_string())));
        let is_starting = self.started == Some(false) && !spec.startup_probe.is_null();
        if is_starting {
            let number =
                |field: &str, default: i64| spec.startup_probe.get(field).and_then(Value::as_i64).unwrap_or(default);
            let tries = number("periodSeconds", 10).saturating_mul(number("failureThreshold", 3));
            self.startup_allowance = SignedDuration::from_secs(tries.saturating_add(number("initialDelaySeconds", 0)));
        }
        self.probe = describe_probe(if is_starting { &spec.startup_probe } else { &spec.readiness_probe });
    }
}

fn describe_probe(probe: &Value) -> Option<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let action = if let Some(command) = probe.pointer("/exec/command").and_then(Value::as_array) {
        command.iter().map(text).collect::<Vec<_>>().join(" ")
    } else {
        let (kind, target) =
            ["httpGet", "tcpSocket", "grpc"].into_iter().find_map(|kind| Some((kind, probe.get(kind)?)))?;
        format!("{kind} port {} {}", text(target.get("port")?), target.get("path").map(text).unwrap_or_default())
    };
    Some(excerpt(&action, 160))
}

impl PodStatus {
    /// Init containers first.
    pub fn containers(&self) -> impl Iterator<Item = &Container> {
        self.init_container_statuses.iter().chain(&self.container_statuses)
    }

    pub fn is_ready(&self) -> bool {
        self.conditions.holds("Ready")
    }

    /// When it last got a step further: a node, a container's start or end, or readiness.
    pub fn last_step(&self) -> Option<Timestamp> {
        let reached = self.conditions.0.iter().filter(|condition| condition.status == "True");
        let steps = self.containers().flat_map(|own| own.state.running.iter().chain(&own.state.terminated));
        let of_containers = steps.map(|step| step.finished_at.or(step.started_at));
        reached.map(|condition| condition.last_transition_time).chain(of_containers).chain([self.start_time]).max()?
    }

    /// False for a pod of which its kubelet has said nothing yet, and for one that has only ever been well.
    pub fn shows_trouble(&self) -> bool {
        let has_been_well =
            self.is_ready() && self.containers().all(|container| container.last_state.terminated.is_none());
        self.conditions.holds("DisruptionTarget")
            || self.phase == "Failed"
            || (self.containers().next().is_some() && !has_been_well)
    }

    pub fn has_finished(&self) -> bool {
        matches!(&*self.phase, "Succeeded" | "Failed")
    }

    /// It changes with the kind of trouble, and not with each restart or each new count in a scheduler's message.
    pub fn likeness(&self) -> u64 {
        let complaint = self.conditions.message("PodScheduled", "False").unwrap_or_default();
        let plain_words: Vec<&str> =
            complaint.split(' ').filter(|word| word.chars().all(char::is_alphabetic)).collect();
        let of_container = |container: &Container| {
            let death = container.state.terminated.as_ref().or(container.last_state.terminated.as_ref());
            let wait = container.state.waiting.as_ref().map(|step| match &*step.reason {
                "ErrImagePull" => "ImagePullBackOff",
                reason => reason,
            });
            fingerprint((
                container.ready,
                death.map(|step| &step.reason).ok_or((wait, container.state.running.is_some())),
            ))
        };
        let containers: Vec<u64> = self.containers().map(of_container).collect();
        fingerprint((&self.phase, self.is_ready(), self.conditions.holds("DisruptionTarget"), plain_words, containers))
    }
}
