//! How a running pod differs from what it would get now, and which part of that can be mended.

use std::{collections::BTreeSet, fmt::Display};

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    edit::Edits,
    held_back::{self, table::Class},
    markers::marked,
};
use crate::{
    decide::context::Settings,
    model::{
        metadata::{Field, Metadata},
        names,
        pairs::Pairs,
        pod::Pod,
        syntax::ANNOTATIONS_LIMIT,
    },
};

const NO_GROUP: &str = "the group: a pod joins its gang before it is scheduled, or never; delete the pod";
/// Domains whose keys injectors and network plugins read once, as the pod is created.
const READ_AT_CREATION: [&str; 8] = [
    "istio.io",
    "linkerd.io",
    "vault.hashicorp.com",
    "consul.hashicorp.com",
    "dapr.io",
    "kuma.io",
    "instrumentation.opentelemetry.io",
    "cni.cncf.io",
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Drift {
    pub changes: Vec<Change>,
    pub cannot_mend: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Change {
    pub field: Field,
    pub key: String,
    pub from: Option<String>,
    pub to: Option<String>,
}

/// The keys that raystamp may take back from a pod, going by its marker.
pub fn written<'a>(pod: &'a Metadata<'_>, field: Field, settings: &Settings) -> BTreeSet<&'a str> {
    let mut keys = marked(pod, field);
    keys.retain(|key| held_back::installed(settings, field, key).is_none_or(|rule| rule.class == Class::ByName));
    keys
}

/// The pod as it came to the webhook, as far as can be told. Planning for this gives what it would get now.
pub fn unstamped<'a>(pod: &'a Pod<'a>, settings: &Settings) -> Pod<'a> {
    let own = |field: Field| -> Pairs<'a> {
        let mut ours = written(&pod.metadata, field, settings);
        ours.extend(Field::BOTH.map(Field::marker).into_iter().filter(|_| field == Field::Annotation));
        pod.metadata.field(field).iter().filter(|(key, _)| !ours.contains(key)).collect()
    };
    let metadata = Metadata {
        labels: own(Field::Label),
        annotations: own(Field::Annotation),
        owner_references: pod.metadata.owner_references.clone(),
        ..Metadata::default()
    };
    Pod {
        metadata,
        scheduler: pod.scheduler.clone(),
        priority_class: pod.priority_class.clone(),
        is_placed: pod.is_placed,
    }
}

impl Drift {
    /// `edits` are for the pod's `unstamped` form, and `move_to` is the kind of scheduler that it would be moved to.
    pub fn new(pod: &Pod<'_>, settings: &Settings, edits: &Edits<'_>, move_to: Option<&str>) -> Self {
        let pod = &pod.metadata;
        let mut drift = Self::default();
        let lacks_group = edits.get(Field::Annotation, names::GROUP_NAME).is_some();
        let moves = move_to.is_some();
        if let Some(scheduler) = move_to {
            drift
                .cannot_mend
                .push(format!("the scheduler: it should be {scheduler}, and can't be changed; delete the pod"));
        } else if lacks_group {
            drift.cannot_mend.push(NO_GROUP.to_owned());
        }
        let is_mendable = |key: &str| match key {
            names::GROUP_NAME | names::KAI_QUEUE | names::ANNOTATIONS_MARKER | names::LABELS_MARKER => false,
            names::TASK_SPEC => !moves,
            names::GANG_MEMBER => !lacks_group && !moves,
            _ => true,
        };
        for field in Field::BOTH {
            let wanted = edits.iter().filter(|edit| edit.field == field && is_mendable(edit.key));
            wanted.for_each(|edit| drift.note(pod, field, edit.key, edit.value.as_deref()));
            let marker = edits.get(Field::Annotation, field.marker()).and_then(|edit| edit.value.as_deref());
            let mut listed: BTreeSet<&str> =
                marker.into_iter().flat_map(|list| list.split(',')).filter(|key| is_mendable(key)).collect();
            for key in written(pod, field, settings).into_iter().filter(|key| edits.get(field, key).is_none()) {
                // The marker is the tenant's to edit, so it is no licence to remove such a key.
                if held_back::rule(field, key).is_some() {
                    drift.cannot_mend.push(format!(
                        "the {field} {key}: it is no longer wanted, but a held-back key is never removed"
                    ));
                    listed.insert(key);
                } else {
                    drift.note(pod, field, key, None);
                }
            }
            let list = listed.into_iter().collect::<Vec<_>>().join(",");
            drift.note(pod, Field::Annotation, field.marker(), Some(&*list).filter(|list| !list.is_empty()));
        }
        // The plan didn't count the held-back keys that have to stay.
        if drift.annotations_size(pod) > ANNOTATIONS_LIMIT {
            drift.give_up("the pod's annotations would pass 256 KiB");
        }
        drift
    }

    pub fn removes_keys(&self) -> bool {
        self.changes.iter().any(|change| change.to.is_none())
    }

    /// Drops the removals, and keeps those keys in their markers.
    pub fn keep_keys(&mut self, cause: impl Display) {
        let is_marker = |change: &Change| names::is_marker(&change.key);
        let kept: Vec<Change> =
            self.changes.extract_if(.., |change| change.to.is_none() && !is_marker(change)).collect();
        for Change { field, key, .. } in kept {
            self.cannot_mend.push(format!("the {field} {key}: nothing is removed while {cause}"));
            let keys = |list: &Option<String>| -> BTreeSet<String> {
                list.iter().flat_map(|list| list.split(',')).map(str::to_owned).collect()
            };
            if let Some(marker) =
                self.changes.iter_mut().find(|change| change.key == field.marker() && keys(&change.from).contains(&key))
            {
                marker.to = Some(Vec::from_iter(&keys(&marker.to) | &[key].into()).join(","));
            }
        }
        self.changes.retain(|change| change.from != change.to);
    }

    pub fn give_up(&mut self, cause: impl Display) {
        self.changes.clear();
        self.cannot_mend.push(format!("anything: {cause}"));
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.cannot_mend.is_empty()
    }

    /// A merge patch that applies only to the version of the pod that was compared.
    pub fn patch(&self, pod: &Metadata<'_>) -> Value {
        let map = |field: Field| -> Value {
            self.changes
                .iter()
                .filter(|change| change.field == field)
                .map(|change| (change.key.as_str(), json!(change.to)))
                .collect()
        };
        json!({"metadata": {"uid": *pod.uid, "resourceVersion": *pod.resource_version, "annotations": map(Field::Annotation), "labels": map(Field::Label)}})
    }

    fn annotations_size(&self, pod: &Metadata<'_>) -> usize {
        let changes = || self.changes.iter().filter(|change| change.field == Field::Annotation);
        let size = |key: &str, value: &Option<String>| value.as_ref().map_or(0, |value| key.len() + value.len());
        let added: usize = changes().map(|change| size(&change.key, &change.to)).sum();
        (pod.annotations.bytes() + added).saturating_sub(changes().map(|change| size(&change.key, &change.from)).sum())
    }

    fn note(&mut self, pod: &Metadata<'_>, field: Field, key: &str, to: Option<&str>) {
        let from = pod.field(field).get(key);
        if from == to {
            return;
        }
        self.changes.push(Change {
            field,
            key: key.to_owned(),
            from: from.map(str::to_owned),
            to: to.map(str::to_owned),
        });
        if held_back::domains(key).any(|domain| READ_AT_CREATION.contains(&domain)) {
            self.cannot_mend.push(format!("a sidecar or network: the {field} {key} takes effect only in a new pod"));
        }
    }
}
