//! Keeps the gauge `raystamp_held`, by the same count as `usage`.

use std::collections::BTreeMap;
use std::time::Duration;

use internment::ArcIntern;
use tokio::time::sleep;
use tracing::warn;

use crate::admit::Admitter;
use crate::decide::bill::{BY_NAMESPACE, Bill, Claims, Holding, Trust};
use crate::model::{Quantity, RESOURCE_CLAIMS, requests::is_accelerator};
use crate::sources::health::{METRICS, metrics::HeldSeries};
use crate::sources::{ApiError, ApiServer, Query, RayPods, Search};

const PERIOD: Duration = Duration::from_secs(15);
/// Until the pods are listed, or a read works again.
const RETRY_AFTER: Duration = Duration::from_secs(1);
const SERIES_LIMIT: usize = 10_000;
/// For the namespace and each label of the rows past the limit. No name or value has brackets.
const REST: &str = "(other)";

/// The leader's keys for `Holding::of`.
pub fn keys(by: &[String]) -> Vec<String> {
    by.iter().filter(|key| *key != BY_NAMESPACE).cloned().chain([BY_NAMESPACE.to_owned()]).collect()
}

/// As kube-state-metrics spells a label's key.
pub fn label_name(key: &str) -> String {
    let spelled = key.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if key == BY_NAMESPACE { spelled } else { format!("label_{spelled}") }
}

/// Runs until dropped, and the series go with it.
pub async fn run(admitter: &Admitter, api: &ApiServer, pods: &RayPods, keys: &[String]) {
    let gauge = METRICS.held();
    loop {
        // While something can't be read, the last count stands.
        match count(admitter, api, pods, keys).await {
            Ok(Some(bill)) => {
                gauge.set(series_of(bill));
                sleep(PERIOD).await;
            }
            Ok(None) => sleep(RETRY_AFTER).await,
            Err(error) => {
                warn!(%error, "cannot count what the pods hold");
                sleep(PERIOD).await;
            }
        }
    }
}

async fn count(
    admitter: &Admitter,
    api: &ApiServer,
    pods: &RayPods,
    keys: &[String],
) -> Result<Option<Bill>, ApiError> {
    let Some(all) = pods.with_those_that_are_leaving("") else { return Ok(None) };
    let mut holdings = BTreeMap::<&Holding, u32>::new();
    all.iter().filter_map(|pod| pod.holding.as_deref()).for_each(|holding| *holdings.entry(holding).or_default() += 1);
    let mut claims = Claims::default();
    if holdings.keys().any(|holding| !holding.claims.is_empty()) {
        api.list(&Query::whole(&RESOURCE_CLAIMS), |json| serde_json::from_str(json).map(|claim| claims.add(claim)))
            .await?;
    }
    let (inventory, search) = (&admitter.inventory, Search::patient(""));
    let (policies, error) = inventory.policies.current(search).await;
    error.map_or(Ok(()), Err)?;
    let namespaces =
        inventory.namespaces.all(search.deadline).await?.into_iter().map(|own| (own.name.clone(), own)).collect();
    let trust = Trust { namespaces, scope: inventory.scope.read().clone(), policies };
    let bill = Bill::count(&holdings, keys, &claims, &trust);
    METRICS.uncounted.set(bill.warnings.len().try_into().unwrap_or(i64::MAX));
    Ok(Some(bill))
}

/// The rows come largest first, so those that are added up are the smallest.
fn series_of(bill: Bill) -> HeldSeries {
    let mut series = HeldSeries::new();
    for row in bill.rows {
        let is_kept =
            |(name, _): &(&String, &Quantity)| matches!(name.as_str(), "cpu" | "memory") || is_accelerator(name);
        let amounts = row.sum.requests.iter().filter(is_kept).map(|(name, amount)| (name.as_str(), amount));
        let is_past_limit = series.len() >= SERIES_LIMIT;
        for (resource, amount) in
            amounts.chain([("gpus", &row.sum.gpus)]).filter(|(_, amount)| **amount > Quantity::default())
        {
            let labels = row.values.iter().map(|(key, value)| {
                (label_name(key), if is_past_limit { REST.to_owned() } else { value.clone().unwrap_or_default() })
            });
            let labels = labels.chain([("resource".to_owned(), resource.to_owned())]).map(ArcIntern::new).collect();
            *series.entry(labels).or_default() += amount.decimal().parse::<f64>().unwrap_or_default();
        }
    }
    series
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::bill::{Row, Sum};

    #[test]
    fn what_is_past_the_limit_is_added_up_and_not_dropped() {
        let row = |number: usize| Row {
            values: [(BY_NAMESPACE.to_owned(), Some(format!("n{number}")))].into(),
            sum: Sum { gpus: Quantity::ONE, ..Sum::default() },
        };
        let series = series_of(Bill { rows: (0..12_000).map(row).collect(), ..Bill::default() });
        assert_eq!((series.len(), series.values().sum::<f64>()), (SERIES_LIMIT + 1, 12_000.0));
    }
}
