//! A Kubernetes Event, or several alike ones.

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Summary, errors::MESSAGE_LIMIT};
use crate::model::text::{as_name, excerpt};
use crate::model::{QueueFault, Role, StringMapExt, names};

#[derive(Clone)]
pub struct Event {
    pub is_warning: bool,
    pub is_ours: bool,
    pub reason: String,
    pub message: String,
    /// Of the object that it is about.
    pub kind: String,
    pub name: String,
    pub uid: String,
    /// Such as `spec.containers{ray}`.
    pub field_path: String,
    pub first_seen: Option<Timestamp>,
    pub last_seen: Option<Timestamp>,
    pub count: u32,
    /// How many Events about one object this stands for, each with other words.
    pub variants: u32,
    /// These are on events of raystamp's own.
    pub queue_fault: Option<QueueFault>,
    pub answer: Option<StoredAnswer>,
}

/// What raystamp's events keep in an annotation, for `explain` and for the next leader.
#[derive(Clone, Serialize, Deserialize)]
pub struct StoredAnswer {
    #[serde(flatten)]
    pub summary: Summary,
    /// Of the pod that it is about.
    pub role: Option<Role>,
    pub pod: Option<String>,
}

/// The events that raystamp writes about a workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EventKind {
    NotStarting,
    PodDied,
    WorkloadFailed,
    Recovered,
}

impl EventKind {
    pub fn reason(self) -> &'static str {
        match self {
            Self::NotStarting => "NotStarting",
            Self::PodDied => "PodDied",
            Self::WorkloadFailed => "WorkloadFailed",
            Self::Recovered => "Recovered",
        }
    }
}

impl Event {
    pub fn read(event: core::Event) -> Self {
        let (repeats, repeated) = event.series.map_or((None, None), |all| (all.count, all.last_observed_time));
        let made = event.event_time.map(|time| time.0);
        let last_seen = repeated.map(|time| time.0).or(event.last_timestamp.map(|time| time.0)).or(made);
        let annotations = event.metadata.annotations.unwrap_or_default();
        let small = |key: &str| annotations.value(key).filter(|json| json.len() < 8 * MESSAGE_LIMIT);
        let about = event.involved_object;
        let [reason, kind, name, uid, field_path] = [event.reason, about.kind, about.name, about.uid, about.field_path]
            .map(|text| as_name(&text.unwrap_or_default()));
        Self {
            is_warning: event.type_.as_deref() == Some("Warning"),
            is_ours: small(names::ANSWER).is_some()
                || event.source.is_some_and(|source| source.component.as_deref() == Some("raystamp")),
            message: excerpt(&event.message.unwrap_or_default(), MESSAGE_LIMIT),
            first_seen: event.first_timestamp.map(|time| time.0).or(made).or(last_seen),
            last_seen,
            count: repeats.or(event.count).and_then(|count| count.try_into().ok()).unwrap_or(1).max(1),
            variants: 1,
            queue_fault: small(names::QUEUE_FAULT).and_then(|json| serde_json::from_str(json).ok()),
            answer: small(names::ANSWER).and_then(|json| serde_json::from_str(json).ok()),
            reason,
            kind,
            name,
            uid,
            field_path,
        }
    }

    /// Makes one of two alike events, with the newer one's words.
    pub fn absorb(&mut self, other: Self) {
        let first_seen = self.first_seen.into_iter().chain(other.first_seen).min();
        let count = self.count.saturating_add(other.count);
        let variants = self.variants.saturating_add(u32::from(other.name == self.name));
        if other.last_seen >= self.last_seen {
            *self = other;
        }
        (self.first_seen, self.count, self.variants) = (first_seen, count, variants);
    }

    /// Whether it may be about an object that was made at that time, and not about an earlier one.
    pub fn is_since(&self, created: Option<Timestamp>) -> bool {
        self.last_seen.is_none_or(|time| Some(time) >= created)
    }

    pub fn is(&self, kind: EventKind) -> bool {
        self.is_ours && self.reason == kind.reason()
    }

    /// Whether it is KubeRay's report of a call that deploys a RayService's applications, failed or not.
    pub fn is_of_serve_call(&self) -> bool {
        self.reason.ends_with("ServeApplications")
    }

    /// The pod that it is about. KubeRay and KAI name it as `Pod NAMESPACE/NAME` in the events of other objects.
    pub fn pod(&self) -> Option<&str> {
        if self.kind == "Pod" {
            return Some(&self.name);
        }
        if self.is_ours {
            return self.answer.as_ref()?.pod.as_deref();
        }
        let (_, rest) = self.message.split_once("Pod ").or(self.message.split_once("pod "))?;
        Some(rest.split([' ', ';', ',']).next()?.split_once('/')?.1)
    }
}

/// KubeRay gives the pods of one group the same name, up to a random end.
pub fn name_stem(pod: &str) -> &str {
    if pod.ends_with("-head") { pod } else { pod.rsplit_once('-').map_or(pod, |(stem, _)| stem) }
}

pub fn role_by_name(pod: &str) -> Role {
    if name_stem(pod).ends_with("-head") { Role::Head } else { Role::Worker }
}
