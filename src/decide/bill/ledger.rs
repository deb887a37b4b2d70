//! Adds up holdings, for each value of some labels.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use serde::{Serialize, Serializer};

use super::devices::{Claims, Device};
use super::{holding::Holding, trust::Trust};
use crate::model::requests::{self, is_accelerator};
use crate::model::{Quantity, Resources};

/// In place of a label's key.
pub const BY_NAMESPACE: &str = "namespace";

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Bill {
    /// The largest first.
    pub rows: Vec<Row>,
    pub total: Sum,
    pub other_pods: OtherPods,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Row {
    /// For each key in turn. `None` for pods that lack the label.
    #[serde(serialize_with = "by_key")]
    pub values: Vec<(String, Option<String>)>,
    #[serde(flatten)]
    pub sum: Sum,
}

#[derive(Debug, Default, Serialize)]
pub struct Sum {
    pub pods: usize,
    #[serde(serialize_with = "decimal")]
    pub gpus: Quantity,
    #[serde(serialize_with = "spelled")]
    pub requests: Resources,
}

/// Those that are not Ray's.
#[derive(Debug, Default, Serialize)]
pub struct OtherPods {
    pub pods: usize,
    #[serde(serialize_with = "decimal")]
    pub gpus: Quantity,
}

impl Bill {
    /// `holdings` has the number of pods for each, and the labels of `keys`.
    pub fn count(holdings: &BTreeMap<&Holding, u32>, keys: &[String], claims: &Claims, trust: &Trust) -> Self {
        let mut bill = Self::default();
        let mut sums = BTreeMap::<Vec<Option<String>>, Sum>::new();
        let mut doubts = BTreeMap::<String, u32>::new();
        let mut counted: HashSet<&Device> = HashSet::new();
        for (&holding, &pods) in holdings {
            let mut own_doubts: Vec<String> = holding.doubt.iter().map(ToString::to_string).collect();
            let mut gpus = holding.gpus.times(pods).unwrap_or_default();
            for name in &holding.claims {
                let devices = claims.devices(&holding.namespace, name);
                own_doubts.extend(
                    devices.is_none().then(|| "have a claim that is not allocated, or could not be read".to_owned()),
                );
                for device in devices.into_iter().flatten().filter(|device| counted.insert(device)) {
                    match device.other_kind() {
                        Some(kind) => own_doubts.push(format!("have claims to {kind}, which are not counted as GPUs")),
                        None => gpus = gpus.saturating_plus(Quantity::ONE),
                    }
                }
            }
            if holding.is_other {
                bill.other_pods.pods += pods as usize;
                bill.other_pods.gpus = bill.other_pods.gpus.saturating_plus(gpus);
            } else {
                let values = values_of(holding, keys, trust, &mut own_doubts);
                for sum in [sums.entry(values).or_default(), &mut bill.total] {
                    sum.add(holding, pods, gpus);
                }
            }
            for doubt in HashSet::<String>::from_iter(own_doubts) {
                *doubts.entry(doubt).or_default() += pods;
            }
        }
        let row =
            |(values, sum): (Vec<Option<String>>, Sum)| Row { values: keys.iter().cloned().zip(values).collect(), sum };
        bill.rows = sums.into_iter().map(row).collect();
        bill.rows.sort_by_cached_key(|row| Reverse(row.sum.size()));
        bill.warnings = doubts.into_iter().map(|(doubt, pods)| format!("{pods} pods {doubt}")).collect();
        bill
    }

    /// Accelerators first, since they cost the most.
    pub fn resources(&self) -> Vec<&str> {
        let mut names: Vec<&str> = self.total.requests.keys().map(String::as_str).collect();
        names.sort_by_key(|name| (!is_accelerator(name), !matches!(*name, "cpu" | "memory")));
        names
    }
}

fn values_of(holding: &Holding, keys: &[String], trust: &Trust, doubts: &mut Vec<String>) -> Vec<Option<String>> {
    let mut values = Vec::new();
    for (key, label) in keys.iter().zip(&holding.labels) {
        if key == BY_NAMESPACE {
            values.push(Some(holding.namespace.clone()));
        } else if let Some(doubt) = label.as_ref().and_then(|label| trust.doubt(&holding.namespace, key, label)) {
            doubts.push(doubt);
            values.push(None);
        } else {
            values.push(label.as_ref().map(|label| label.value.clone()));
        }
    }
    values
}

impl Sum {
    fn add(&mut self, holding: &Holding, pods: u32, gpus: Quantity) {
        self.pods += pods as usize;
        self.gpus = self.gpus.saturating_plus(gpus);
        for (name, amount) in holding.requests.iter() {
            let sum = self.requests.entry(name.clone()).or_default();
            *sum = sum.saturating_plus(amount.times(pods).unwrap_or(*amount));
        }
    }

    pub fn amount(&self, resource: &str) -> Quantity {
        self.requests.get(resource).copied().unwrap_or_default()
    }

    /// By cards first: a share of one may be counted in thousands of MiB.
    fn size(&self) -> ([Quantity; 4], usize) {
        let accelerators = self.requests.iter().filter(|(name, _)| is_accelerator(name)).map(|(_, amount)| *amount);
        let accelerators = accelerators.fold(Quantity::default(), Quantity::saturating_plus);
        ([self.gpus, accelerators, self.amount("cpu"), self.amount("memory")], self.pods)
    }
}

fn by_key<S: Serializer>(values: &[(String, Option<String>)], serializer: S) -> Result<S::Ok, S::Error> {
    BTreeMap::from_iter(values.iter().cloned()).serialize(serializer)
}

fn decimal<S: Serializer>(amount: &Quantity, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&amount.decimal())
}

fn spelled<S: Serializer>(resources: &Resources, serializer: S) -> Result<S::Ok, S::Error> {
    requests::spelled(resources).serialize(serializer)
}
