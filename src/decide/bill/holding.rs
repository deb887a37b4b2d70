//! What one pod holds of its node. The pods of a worker group have the same.

use internment::ArcIntern;
use serde::Deserialize;

use crate::decide::{gang, keys::record::Record};
use crate::model::requests::{self, PodSpec};
use crate::model::text::as_name;
use crate::model::{Field, Link, Object, Pod, Quantity, Resources, Settings, StringMapExt, metadata::part, names};

/// Of one pod. The API server allows any number.
const LIST_LIMIT: usize = 32;

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Holding {
    /// First, so that a device which several pods share is counted for a Ray pod.
    pub is_other: bool,
    pub namespace: String,
    /// For each key that was asked for.
    pub labels: Vec<Option<Label>>,
    /// Many clusters ask for the same, and a map takes room for eleven entries at once.
    pub requests: ArcIntern<Resources>,
    /// Whole cards and fractions, without those of its claims.
    pub gpus: Quantity,
    pub claims: Vec<String>,
    /// Why some of what it holds is in no count.
    pub doubt: Option<&'static str>,
}

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Label {
    pub value: String,
    pub is_protected: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimLists {
    /// In the spec.
    resource_claims: Option<Vec<ClaimName>>,
    /// In the status, for those that were made from a template.
    resource_claim_statuses: Option<Vec<ClaimName>>,
    phase: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaimName {
    resource_claim_name: Option<String>,
}

impl Holding {
    /// `None` for a pod that has no node, or has finished.
    pub fn of(object: &Object, keys: &[String], settings: &Settings) -> Option<Self> {
        let pod = Pod::read(object);
        let [of_spec, of_status] =
            [&object.spec, &object.status].map(|json| part::<ClaimLists>(json).unwrap_or_default());
        if !pod.is_scheduled || matches!(&*of_status.phase, "Succeeded" | "Failed") || gang::only_reserves_gpu(&pod) {
            return None;
        }
        // Any Job's pod has a link, which only a look-up could confirm. A pod that has dropped its links keeps its record.
        let is_ray = pod.links(settings).any(|link| !matches!(link, Link::Job { .. }) || pod.claims_to_be_submitter())
            || pod.metadata.labels.contains_key(names::PROTECTED);
        let record = Record::read(&pod.metadata);
        let label = |key: &String| {
            let value = if is_ray { pod.metadata.labels.value(key)? } else { return None };
            Some(Label { value: value.to_owned(), is_protected: record.covers(Field::Label, key) })
        };
        let requests = part(&object.spec).ok().and_then(|spec: PodSpec| requests::effective_request(&spec, &[]).ok());
        let cards = requests.iter().flatten().filter(|(name, _)| name.ends_with("/gpu")).map(|(_, amount)| *amount);
        let fraction = gang::gpu_fraction(&pod);
        let claims = of_spec.resource_claims.into_iter().chain(of_status.resource_claim_statuses).flatten();
        Some(Self {
            is_other: !is_ray,
            namespace: pod.metadata.namespace.clone(),
            labels: keys.iter().map(label).collect(),
            gpus: cards.fold(fraction.unwrap_or_default(), Quantity::saturating_plus),
            claims: claims
                .filter_map(|claim| claim.resource_claim_name)
                .map(|name| as_name(&name))
                .take(LIST_LIMIT)
                .collect(),
            doubt: fraction.err().or(requests.is_none().then_some("ask for amounts that are too large to count")),
            requests: requests.unwrap_or_default().into(),
        })
    }

    /// Whether it is worth asking if its work is idle.
    pub fn has_accelerator(&self) -> bool {
        let has =
            |(name, amount): (&String, &Quantity)| requests::is_accelerator(name) && *amount > Quantity::default();
        self.gpus > Quantity::default()
            || !self.claims.is_empty()
            || self.doubt.is_some()
            || self.requests.iter().any(has)
    }
}
