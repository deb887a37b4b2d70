//! Adds up what the running Ray pods ask of their nodes, for each value of some labels. It keeps only the sums.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::{Serialize, Serializer};

use super::live::{InspectError, of_pods};
use crate::model::requests::{self, PodSpec};
use crate::model::{Link, Object, Pod, Quantity, Resources, Settings, StringMapExt, metadata::part};
use crate::sources::{ApiServer, Query, UNFINISHED};

#[derive(Debug, Default, Serialize)]
pub struct Usage {
    /// The largest first.
    pub rows: Vec<Row>,
    pub total: Sum,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Row {
    /// `None` for pods that lack the label.
    pub values: BTreeMap<String, Option<String>>,
    #[serde(flatten)]
    pub sum: Sum,
}

#[derive(Debug, Default, Serialize)]
pub struct Sum {
    pub pods: usize,
    #[serde(serialize_with = "spelled")]
    pub requests: Resources,
}

impl Usage {
    pub async fn read(
        api: &ApiServer,
        pods: Query,
        keys: &[String],
        settings: &Settings,
    ) -> Result<Self, InspectError> {
        let mut usage = Self::default();
        let mut sums = BTreeMap::<Vec<Option<String>>, Sum>::new();
        let mut uncounted = 0;
        let add = |json: &str| {
            let Object { metadata, spec, .. } = serde_json::from_str(json)?;
            let pod = Pod { metadata, ..Pod::default() };
            // Any Job's pod has a link, which only a look-up could confirm.
            if !pod.links(settings).any(|link| !matches!(link, Link::Job { .. }) || pod.claims_to_be_submitter()) {
                return Ok(());
            }
            let request = part(&spec).ok().and_then(|spec: PodSpec| requests::effective_request(&spec, &[]).ok());
            uncounted += usize::from(request.is_none());
            let values = keys.iter().map(|key| pod.metadata.labels.value(key).map(str::to_owned)).collect();
            for sum in [sums.entry(values).or_default(), &mut usage.total] {
                sum.add(request.iter().flatten());
            }
            Ok(())
        };
        let running = Query { fields: Some(format!("{UNFINISHED},spec.nodeName!=")), ..pods };
        api.list(&running, add).await.map_err(of_pods)?;

        usage.rows = sums
            .into_iter()
            .map(|(values, sum)| Row { values: keys.iter().cloned().zip(values).collect(), sum })
            .collect();
        usage.rows.sort_by_cached_key(|row| Reverse(row.sum.size()));
        usage
            .warnings
            .extend((uncounted > 0).then(|| format!("{uncounted} pods ask for amounts that are too large to count")));
        Ok(usage)
    }

    /// Accelerators first, since they cost the most.
    pub fn resources(&self) -> Vec<&str> {
        let mut names: Vec<&str> = self.total.requests.keys().map(String::as_str).collect();
        names.sort_by_key(|name| (!is_accelerator(name), !matches!(*name, "cpu" | "memory")));
        names
    }
}

impl Sum {
    fn add<'a>(&mut self, request: impl Iterator<Item = (&'a String, &'a Quantity)>) {
        self.pods += 1;
        for (name, amount) in request {
            let sum = self.requests.entry(name.clone()).or_default();
            *sum = sum.plus(*amount).unwrap_or(*sum);
        }
    }

    pub fn amount(&self, resource: &str) -> Quantity {
        self.requests.get(resource).copied().unwrap_or_default()
    }

    fn size(&self) -> ([Quantity; 3], usize) {
        let accelerators = self.requests.iter().filter(|(name, _)| is_accelerator(name));
        let accelerators = accelerators.fold(Quantity::default(), |sum, (_, amount)| sum.plus(*amount).unwrap_or(sum));
        ([accelerators, self.amount("cpu"), self.amount("memory")], self.pods)
    }
}

fn is_accelerator(resource: &str) -> bool {
    ["/gpu", "/tpu", "/mig-", "/neuron", "/gaudi"].iter().any(|sign| resource.contains(sign))
}

fn spelled<S: Serializer>(resources: &Resources, serializer: S) -> Result<S::Ok, S::Error> {
    requests::spelled(resources).serialize(serializer)
}
