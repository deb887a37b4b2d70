//! Adds the events to some snapshots of one namespace. The API server has no index of events, so one list serves all.

use std::collections::HashMap;

use super::Gatherer;
use crate::decide::diagnose::{
    Event, Snapshot, event::name_stem, evictions::eviction_in, kai, scale_up, snapshot::ObjectState,
};
use crate::model::{EVENTS, ParentKind, fingerprint};
use crate::sources::Query;

/// For one object, each the newest of its kind.
const EVENT_LIMIT: usize = 24;

impl Gatherer<'_> {
    pub(super) async fn add_events(&self, snapshots: &mut [Snapshot]) {
        // By uid, since an earlier object of the same name leaves its events behind.
        let mut concerned: HashMap<String, Vec<usize>> = HashMap::new();
        for (index, snapshot) in snapshots.iter().enumerate() {
            let groups = snapshot.groups.values().filter_map(|group| Some(&group.stored.found()?.uid));
            let objects = snapshot.objects().chain(&snapshot.appwrapper).map(|object| &object.uid);
            for uid in objects.chain(groups).chain(snapshot.pods().map(|pod| &pod.uid)).filter(|uid| !uid.is_empty()) {
                concerned.entry(uid.clone()).or_default().push(index);
            }
        }
        let sort = |json: &str| {
            let event = Event::read(serde_json::from_str(json)?);
            let own = concerned.get(&event.uid);
            for (index, snapshot) in snapshots.iter_mut().enumerate() {
                let uid = match own {
                    Some(own) => own.contains(&index).then(|| event.uid.clone()),
                    None => holder_of(&event, snapshot),
                };
                uid.into_iter().for_each(|uid| keep(event.clone(), snapshot.events.entry(uid).or_default()));
            }
            Ok(())
        };
        self.source.list(&Query::whole(&EVENTS).within(self.source.namespace), sort).await;
    }
}

/// The uid of the Ray object that has the events of a Job, or of a pod that is gone. KubeRay's names tell which.
fn holder_of(event: &Event, snapshot: &Snapshot) -> Option<String> {
    // A LeaderWorkerSet's StatefulSets are called NAME, and NAME with a number.
    if event.kind == "StatefulSet" {
        let stem =
            event.name.rsplit_once('-').filter(|(_, number)| number.parse::<u32>().is_ok()).map(|(stem, _)| stem);
        let is_its =
            |object: &&ObjectState| object.is_declared() && (object.name == event.name || Some(&*object.name) == stem);
        let holder = snapshot.objects().find(is_its)?;
        return event.is_since(holder.created).then(|| holder.uid.clone());
    }
    let is_of_job = event.kind == "Job" && event.is_warning;
    // Each pod's own troubles end with it.
    let is_own_trouble = matches!(&*event.reason, "Unhealthy" | "BackOff" | "Unschedulable" | kai::GROUPER_WARNING)
        || event.reason.starts_with("Failed");
    let outlives_pod =
        eviction_in(event).is_some() || scale_up::is_of_autoscaler(event) || (event.is_warning && !is_own_trouble);
    if !is_of_job && (event.kind != "Pod" || !outlives_pod) {
        return None;
    }
    let holder = snapshot.objects().find(|object| match event.name.strip_prefix(&object.name) {
        Some("") if is_of_job => object.is(ParentKind::JOB),
        Some(rest) if is_of_job => rest == "-redis-cleanup",
        Some(rest) => match rest.strip_prefix('-').and_then(|rest| rest.rsplit_once("-worker-")) {
            Some((group, _)) => object.workers.contains_key(&fingerprint(group)),
            None => {
                object.is(ParentKind::CLUSTER)
                    && (rest == "-head" || rest.strip_prefix("-head-").is_some_and(|end| !end.contains('-')))
            }
        },
        None => false,
    })?;
    event.is_since(holder.created).then(|| holder.uid.clone())
}

fn keep(event: Event, kept: &mut Vec<Event>) {
    // Probes, and a scheduler's refusals, share a reason and differ in their first word.
    let kind = |event: &Event| {
        let first_words: Vec<&str> =
            event.message.split(' ').take(if event.reason.starts_with("Deleted") { 2 } else { 1 }).collect();
        let is_plain = first_words.iter().all(|word| word.chars().all(char::is_alphabetic));
        let group = event.pod().map(name_stem);
        fingerprint((&event.reason, &event.field_path, event.is_warning, is_plain.then_some(first_words), group))
    };
    match kept.iter_mut().find(|other| kind(other) == kind(&event)) {
        Some(other) => other.absorb(event),
        None => kept.push(event),
    }
    if kept.len() > EVENT_LIMIT {
        kept.sort_by_key(|event| (event.is_warning, event.last_seen));
        kept.remove(0);
    }
}
