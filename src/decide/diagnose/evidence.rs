//! The conditions and events that are quoted below an answer, or as its likely cause.

use std::collections::BTreeMap;

use super::{Event, EventKind, PodState, Snapshot};
use crate::model::text::excerpt;

/// So that an answer fits one screen.
const QUOTE_LIMIT: usize = 6;
const QUOTE_BYTES: usize = 300;
/// Schedulers say these of any gang that waits, and KAI's grouper says the last two whenever two pods race.
const SAYS_NOTHING: [&str; 5] = [
    "pod group is not ready",
    "tasks in gang unschedulable",
    "Unable to schedule pod",
    "already exists",
    "has been modified",
];

pub fn says_something(message: &str) -> bool {
    !message.is_empty() && (!SAYS_NOTHING.iter().any(|sign| message.contains(sign)) || message.contains("due to"))
}

/// The newest warning on any of these objects that no later success has cancelled.
pub fn likely_cause<'a>(snapshot: &Snapshot, uids: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let events: Vec<&Event> = uids.into_iter().flat_map(|uid| snapshot.events_of(uid)).collect();
    let is_cancelled = |warning: &Event| {
        let is_success = |other: &&Event| !other.is_warning && !other.is_ours && other.uid == warning.uid;
        events.iter().copied().filter(is_success).any(|other| other.last_seen > warning.last_seen)
    };
    let is_past = |event: &Event| {
        matches!(&*event.reason, "FailedScheduling" | "Unschedulable") || super::evictions::eviction_in(event).is_some()
    };
    let warnings = events.iter().filter(|event| {
        event.is_warning
            && event.answer.is_none()
            && !is_past(event)
            && !is_cancelled(event)
            && says_something(&event.message)
    });
    Some(warnings.max_by_key(|event| event.last_seen)?.message.clone())
}

/// The pod's conditions, and the newest complaint of each kind.
pub fn quotes(snapshot: &Snapshot, pod: Option<&PodState>) -> Vec<String> {
    let mut quotes = Vec::new();
    if let Some(pod) = pod {
        let of_pod = if pod.needs_node() {
            snapshot.complaint_of(pod)
        } else {
            pod.status.conditions.message("DisruptionTarget", "True")
        };
        quotes.extend(of_pod.map(|said| format!("Pod/{}: {said}", pod.name)));
        let restarted = pod.status.containers().filter(|container| container.restart_count > 0);
        quotes.extend(restarted.map(|container| {
            format!(
                "Pod/{}: the container {} has restarted {} time(s)",
                pod.name, container.name, container.restart_count
            )
        }));
    }
    let groups = snapshot.groups.values().filter_map(|group| Some(&*group.stored.found()?.uid));
    let objects = snapshot.objects().chain(&snapshot.appwrapper).map(|object| &*object.uid);
    let is_complaint = |event: &&Event| {
        let is_of_scheduling = event.kind == "Pod" && matches!(&*event.reason, "FailedScheduling" | "Unschedulable");
        let is_notable =
            matches!(&*event.reason, "Unschedulable" | "Evict" | "StaleJob" | "TriggeredScaleUp" | "NotTriggerScaleUp");
        // Every start has some probes that fail, and Volcano calls a gang unschedulable while it binds it.
        let is_routine = event.message.contains("pod group is ready")
            || (event.reason == "Unhealthy" && pod.is_some_and(|pod| pod.status.is_ready()));
        let is_outdated = if event.is_of_serve_call() {
            // KubeRay's first calls to Serve often fail, and a later one then works.
            snapshot.latest_event(&event.uid, Event::is_of_serve_call).is_some_and(|last| !last.is_warning)
        } else {
            event.reason == "Unschedulable" && !snapshot.is_of_present_wait(event)
        };
        (event.is_warning || is_notable)
            && event.answer.is_none()
            && !event.is(EventKind::NotStarting)
            && !event.is(EventKind::PodDied)
            && !is_of_scheduling
            && !is_routine
            && !is_outdated
    };
    let uids = pod.map(|pod| &*pod.uid).into_iter().chain(groups).chain(objects);
    let mut events: Vec<&Event> = uids.flat_map(|uid| snapshot.events_of(uid)).filter(is_complaint).collect();
    events.sort_by_key(|event| event.last_seen);
    let newest: BTreeMap<_, _> =
        events.into_iter().map(|event| ((&event.kind, event.is_warning, &event.reason), event)).collect();
    let mut newest: Vec<&Event> = newest.into_values().collect();
    newest.sort_by_key(|event| std::cmp::Reverse(event.last_seen));
    quotes.extend(newest.into_iter().map(|event| {
        let time = event.last_seen.map_or_else(|| "undated".to_owned(), |time| format!("{time:.0}"));
        format!("event on the {}, {time}: {}", event.kind, event.message)
    }));
    quotes.iter().take(QUOTE_LIMIT).map(|quote| excerpt(quote, QUOTE_BYTES)).collect()
}
