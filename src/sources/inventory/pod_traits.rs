//! The part of a pod that decides its cluster, its role and its gang. The pods of a worker group have the same, so the
//! leader keeps it once.

use std::collections::BTreeSet;

use internment::ArcIntern;

use crate::decide::gang;
use crate::model::text::{as_name, as_word};
use crate::model::{
    Field, Link, Metadata, OwnerReference, Pod, RayOwner, Resources, Settings, StringMap, StringMapExt, UNKNOWN_UID,
    names,
};

/// For the values of one pod's gang settings together. One that is cut for this is no legal value, and is reported so.
const SETTINGS_BYTES: usize = 1024;
const REQUEST_LIMIT: usize = 16;
const IDENTITY_LABELS: [&str; 6] = [
    names::RAY_NODE_TYPE,
    names::RAY_GROUP,
    names::LEGACY_NODE_TYPE,
    names::LEGACY_GROUP,
    names::RAY_ORIGIN_KIND,
    names::PROTECTED,
];

/// Most of a pod's keys are those of other clusters too, so each is kept once.
type Pairs = Box<[ArcIntern<(String, String)>]>;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct PodTraits {
    pub namespace: String,
    /// `None` for a submitter.
    pub cluster: Option<String>,
    pub is_scheduled: bool,
    has_scheduling_group: bool,
    scheduler: ArcIntern<String>,
    priority_class: ArcIntern<String>,
    labels: Pairs,
    annotations: Pairs,
    owners: ArcIntern<Vec<OwnerReference>>,
    requests: Option<ArcIntern<Resources>>,
}

impl PodTraits {
    pub fn of(pod: &Pod, settings: &Settings) -> Self {
        let pairs = |map: StringMap| map.into_iter().map(ArcIntern::new).collect();
        let [annotations, labels] = kept_keys(pod, settings).map(pairs);
        Self {
            namespace: pod.metadata.namespace.clone(),
            cluster: pod.link(settings).and_then(Link::cluster_name).map(as_name),
            is_scheduled: pod.is_scheduled,
            has_scheduling_group: pod.has_scheduling_group,
            scheduler: pod.scheduler.as_deref().map(as_name).unwrap_or_default().into(),
            priority_class: pod.priority_class.clone().into(),
            labels,
            annotations,
            owners: kept_owners(pod).into(),
            requests: kept_requests(pod).map(ArcIntern::new),
        }
    }

    /// A stored pod with no name, that has these traits and nothing else.
    pub fn pod(&self) -> Pod {
        let map = |pairs: &Pairs| pairs.iter().map(|pair| (**pair).clone()).collect();
        Pod {
            metadata: Metadata {
                namespace: self.namespace.clone(),
                uid: UNKNOWN_UID.to_owned(),
                labels: map(&self.labels),
                annotations: map(&self.annotations),
                owner_references: self.owners.to_vec(),
                ..Metadata::default()
            },
            scheduler: Some(self.scheduler.to_string()),
            priority_class: self.priority_class.to_string(),
            is_scheduled: self.is_scheduled,
            has_scheduling_group: self.has_scheduling_group,
            requests: self.requests.as_deref().cloned(),
            accelerator: None,
        }
    }
}

/// Only a member's count. A pod with very many is sized by its template.
fn kept_requests(pod: &Pod) -> Option<Resources> {
    gang::named_group(&pod.metadata.annotations)?;
    pod.requests.clone().filter(|requests| requests.len() <= REQUEST_LIMIT)
}

/// The annotations, and the labels.
fn kept_keys(pod: &Pod, settings: &Settings) -> [StringMap; 2] {
    let metadata = &pod.metadata;
    let [mut annotations, mut labels] = [StringMap::new(), StringMap::new()];
    let declared = settings.declarations().flat_map(|kind| kind.identity_labels().chain(kind.pod_selector.keys()));
    for key in settings.watched_labels().chain(IDENTITY_LABELS).chain(declared) {
        labels.extend(metadata.labels.get_key_value(key).map(|(key, value)| (key.clone(), value.clone())));
    }
    // Its value differs for each replica, and only its presence counts.
    if metadata.labels.filled(names::RAY_REPLICA).is_some() {
        labels.insert(names::RAY_REPLICA.to_owned(), "some".to_owned());
    }

    let all = Field::BOTH.into_iter().flat_map(|field| metadata.field(field).pairs().map(move |pair| (field, pair)));
    let mut of_gang: Vec<_> = all.filter(|(_, (key, _))| gang::reads_key(key)).collect();
    of_gang.sort_by_key(|(_, (_, value))| value.len());
    let mut room = SETTINGS_BYTES;
    for (field, (key, value)) in of_gang {
        let value = as_word(value, room);
        room = room.saturating_sub(value.len());
        field.pick(&mut annotations, &mut labels).insert(key.to_owned(), value);
    }

    // These lists tell a pod's own settings from those that raystamp gave it.
    for list in Field::BOTH.into_iter().flat_map(|field| [field.marker(), field.protected_list()]) {
        let entries = metadata.annotations.value(list).unwrap_or_default().split(',');
        let kept: BTreeSet<&str> = entries.filter(|key| gang::reads_key(key)).collect();
        if !kept.is_empty() {
            annotations.insert(list.to_owned(), Vec::from_iter(kept).join(","));
        }
    }
    [annotations, labels]
}

/// Those that link it to a parent. Any other owner only shows that it has one.
fn kept_owners(pod: &Pod) -> Vec<OwnerReference> {
    let owners = &pod.metadata.owner_references;
    let cluster = owners.iter().find(|owner| RayOwner::of(owner).is_some_and(|owner| owner.kind.is_cluster()));
    let job = owners.iter().find(|owner| owner.group() == "batch" && owner.kind == "Job");
    let link = |owner: &OwnerReference| OwnerReference {
        api_version: format!("{}/v1", owner.group()),
        kind: owner.kind.clone(),
        name: as_name(&owner.name),
        uid: as_name(&owner.uid),
    };
    let links: Vec<OwnerReference> = cluster.into_iter().chain(job).map(link).collect();
    if links.is_empty() && !owners.is_empty() { vec![OwnerReference::default()] } else { links }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fuzzing::settings;
    use crate::model::Incoming;

    fn traits(own: Value) -> PodTraits {
        let owner = json!({"apiVersion": "ray.io/v1", "kind": "RayCluster", "name": "c", "uid": "u"});
        let labels = json!({"ray.io/cluster": "c", "ray.io/group": "gpu"});
        let annotations = json!({"scheduling.k8s.io/group-name": "podgroup-u"});
        let mut pod = json!({"metadata": {"labels": labels, "annotations": annotations, "ownerReferences": [owner]}});
        json_patch::merge(&mut pod["metadata"], &own);
        PodTraits::of(&serde_json::from_value::<Incoming>(pod).unwrap().into_pod(), &settings())
    }

    #[test]
    fn keys_that_no_gang_reads_leave_two_pods_alike() {
        let of_a_network = json!({"name": "other", "annotations": {"cni.example.com/address": "10.0.0.7"}});
        assert_eq!(traits(of_a_network), traits(json!({})));
    }

    #[test]
    fn nothing_that_a_tenant_writes_makes_them_large_or_costs_the_pod_its_group() {
        let long = "\u{1}".repeat(100_000);
        let annotations = json!({"volcano.sh/revocable-zone": long, "raystamp.io/annotations": long, "other": long});
        let owners = vec![json!({"apiVersion": format!("batch/{long}"), "kind": "Job", "name": long, "uid": long}); 9];
        let traits = traits(json!({"annotations": annotations, "ownerReferences": owners}));
        assert!(format!("{traits:?}").len() < 4096, "{traits:?}");
        assert_eq!(gang::named_group(&traits.pod().metadata.annotations), Some("podgroup-u"));
    }
}
