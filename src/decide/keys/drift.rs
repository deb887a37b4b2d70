//! How a running pod differs from what it would get now, and which part of that can be fixed.

use std::{collections::BTreeSet, fmt::Display};

use serde::Serialize;
use serde_json::{Value, json};

use super::held_back::{self, injectors, table::Class};
use super::hold::{Hold, Holds};
use super::{Limits, Record, markers::marked, record};
use crate::decide::plan::Plan;
use crate::model::{Field, Metadata, Pod, Scheduler, Settings, StringMapExt, names, syntax::ANNOTATIONS_LIMIT};

const NO_GROUP: &str = "the group: a pod can join a gang only before it is scheduled; delete the pod";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Drift {
    pub changes: Vec<Change>,
    #[serde(rename = "cannotMend")]
    pub cannot_fix: Vec<String>,
    /// Each `require` or `allow` that it would break even after the changes.
    pub unmet: Vec<String>,
    /// To the pod's record. They are patched along with the others, and not shown.
    #[serde(skip)]
    pub record_changes: Vec<Change>,
    #[serde(skip)]
    frees_keys: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Change {
    pub field: Field,
    pub key: String,
    pub from: Option<String>,
    pub to: Option<String>,
}

impl Change {
    fn of(pod: &Metadata, field: Field, key: &str, to: Option<&str>) -> Option<Self> {
        let from = pod.field(field).value(key);
        (from != to).then(|| Self {
            field,
            key: key.to_owned(),
            from: from.map(str::to_owned),
            to: to.map(str::to_owned),
        })
    }
}

/// The keys that raystamp may take back from a pod, going by its marker.
pub fn written<'a>(pod: &'a Metadata, field: Field, settings: &Settings) -> BTreeSet<&'a str> {
    let mut keys = marked(pod, field);
    keys.retain(|key| held_back::installed(settings, field, key).is_none_or(|rule| rule.class == Class::ByName));
    keys
}

/// The pod as it came to the webhook, as far as can be told. Planning for this gives what it would get now.
pub fn unstamped(pod: &Pod, settings: &Settings) -> Pod {
    let mut bare = pod.clone();
    for field in Field::BOTH {
        let ours = written(&pod.metadata, field, settings);
        field.pick(&mut bare.metadata.annotations, &mut bare.metadata.labels).retain(|key, _| !ours.contains(&**key));
        bare.metadata.annotations.remove(field.marker());
    }
    bare
}

impl Drift {
    /// `plan` is for the pod's `unstamped` form.
    pub fn new(pod: &Pod, settings: &Settings, plan: &Plan<'_>, limits: &Limits<'_>) -> Self {
        let pod = &pod.metadata;
        let edits = &plan.edits;
        let mut drift = Self::default();
        let has_parent = limits.orphaned.is_none();
        if let Some(scheduler) = plan.gang.move_to.and(plan.gang.scheduler).map(Scheduler::name)
            && has_parent
        {
            drift
                .cannot_fix
                .push(format!("the scheduler: it should be {scheduler}, and can't be changed; delete the pod"));
        } else if plan.names_group() && has_parent {
            drift.cannot_fix.push(NO_GROUP.to_owned());
        }
        let stored = Record::read(pod);
        let mut record = plan.record.clone();
        record.stamped_as = record.stamped_as.or(stored.stamped_as.clone());
        let holds = Holds::new(plan, &stored, limits);
        for field in Field::BOTH {
            let written = written(pod, field, settings);
            let marker = edits.get(Field::Annotation, field.marker()).and_then(|edit| edit.value.as_deref());
            let mut listed: BTreeSet<&str> = marker.into_iter().flat_map(|list| list.split(',')).collect();
            let edited = edits.iter().filter(|edit| edit.field == field).map(|edit| edit.key);
            let known = written.iter().copied().chain(stored.keys(field)).chain(plan.record.keys(field));
            let unedited: BTreeSet<&str> = known.filter(|key| edits.get(field, key).is_none()).collect();
            for key in edited.chain(unedited).filter(|key| !names::is_bookkeeping(key)) {
                let has = pod.field(field).value(key);
                let wanted = match edits.get(field, key) {
                    Some(edit) => edit.value.as_deref(),
                    None if written.contains(key) => None,
                    None => has,
                };
                let Some(Hold { reason, keeps_record }) = holds.of(field, key, has, wanted) else {
                    drift.note(pod, field, key, wanted);
                    continue;
                };
                drift.cannot_fix.extend(reason.map(|reason| format!("the {field} {key}: {reason}")));
                listed.remove(key);
                listed.extend(written.get(key));
                if keeps_record {
                    record.restore(&stored, field, key);
                }
                // Without its source, the key of a policy that is deleted later would look like a built-in copy.
                if let Some(policy) = holds.claimant(field, key)
                    && written.contains(key)
                    && has_parent
                {
                    record.sources.entry((field, key)).or_insert(policy);
                }
            }
            let list = listed.into_iter().collect::<Vec<_>>().join(",");
            drift.note(pod, Field::Annotation, field.marker(), Some(&*list).filter(|list| !list.is_empty()));
        }
        if limits.no_removal.is_some() || !has_parent {
            record.protected.extend(&stored.protected);
        }
        drift.frees_keys = !stored.protected.is_subset(&record.protected);
        // The plan didn't count the keys that have to stay.
        match ANNOTATIONS_LIMIT.checked_sub(drift.size_without_record(pod)) {
            Some(room) => {
                let changes = record.entries(room).map(|(field, key, to)| Change::of(pod, field, key, to.as_deref()));
                drift.record_changes.extend(changes.into_iter().flatten());
            }
            None => drift.give_up("the pod's annotations would exceed 256 KiB"),
        }
        drift
    }

    /// Whether the pod would lose a key, or a key its protection.
    pub fn takes_away(&self) -> bool {
        self.frees_keys || self.changes.iter().any(|change| change.to.is_none())
    }

    pub fn needs_patch(&self) -> bool {
        !self.changes.is_empty() || !self.record_changes.is_empty()
    }

    pub fn give_up(&mut self, cause: impl Display) {
        self.changes.clear();
        self.record_changes.clear();
        self.cannot_fix.push(format!("anything: {cause}"));
    }

    /// Whether there is nothing to show.
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.is_fixable()
    }

    pub fn is_fixable(&self) -> bool {
        self.cannot_fix.is_empty() && self.unmet.is_empty()
    }

    /// The pod after the changes.
    pub fn applied_to(&self, pod: &Pod) -> Pod {
        let mut fixed = pod.clone();
        for Change { field, key, to, .. } in &self.changes {
            let map = field.pick(&mut fixed.metadata.annotations, &mut fixed.metadata.labels);
            map.remove(key);
            map.extend(to.clone().map(|value| (key.clone(), value)));
        }
        fixed
    }

    /// A merge patch that applies only to the version of the pod that was compared.
    pub fn patch(&self, pod: &Metadata) -> Value {
        let map = |field: Field| -> Value {
            self.changes
                .iter()
                .chain(&self.record_changes)
                .filter(|change| change.field == field)
                .map(|change| (change.key.as_str(), json!(change.to)))
                .collect()
        };
        json!({"metadata": {"uid": *pod.uid, "resourceVersion": *pod.resource_version, "annotations": map(Field::Annotation), "labels": map(Field::Label)}})
    }

    fn size_without_record(&self, pod: &Metadata) -> usize {
        let changes = || self.changes.iter().filter(|change| change.field == Field::Annotation);
        let size = |key: &str, value: &Option<String>| value.as_ref().map_or(0, |value| key.len() + value.len());
        let added: usize = changes().map(|change| size(&change.key, &change.to)).sum();
        let others = pod.annotations.pairs().filter(|(key, _)| !record::is_part(key));
        (others.map(|(key, value)| key.len() + value.len()).sum::<usize>() + added)
            .saturating_sub(changes().map(|change| size(&change.key, &change.from)).sum())
    }

    fn note(&mut self, pod: &Metadata, field: Field, key: &str, to: Option<&str>) {
        let Some(change) = Change::of(pod, field, key, to) else { return };
        self.changes.push(change);
        if injectors::is_read_at_creation(key) {
            self.cannot_fix.push(format!("a sidecar or network: the {field} {key} takes effect only in a new pod"));
        }
    }
}
