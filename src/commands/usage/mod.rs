//! Adds up what the running pods hold. It keeps one of the pods that are alike. `idle` finds those that do nothing.

mod activity;
pub mod idle;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::installation::Installation;
use super::live::{InspectError, of_pods};
use crate::decide::bill::{Bill, Claims, Holding, Trust};
use crate::model::{KeySource, NAMESPACES, Object, RESOURCE_CLAIMS, Settings};
use crate::sources::inventory::{Policies, ray_pods::UNFINISHED};
use crate::sources::{ApiServer, ObjectSource, Query, Search};

pub async fn read(
    api: &ApiServer,
    pods: Query,
    keys: &[String],
    settings: &Settings,
    installation: &Installation,
) -> Result<Bill, InspectError> {
    let namespace = pods.namespace.clone();
    let mut holdings = BTreeMap::<Holding, u32>::new();
    let add = |json: &str| {
        if let Some(holding) = Holding::of(&serde_json::from_str(json)?, keys, settings) {
            *holdings.entry(holding).or_default() += 1;
        }
        Ok(())
    };
    api.list(&running(pods), add).await.map_err(of_pods)?;
    let claims = claims_of(holdings.keys(), api, &namespace).await;
    let (trust, unread) = read_trust(api, &namespace, settings, installation).await?;
    let mut bill =
        Bill::count(&holdings.iter().map(|(holding, pods)| (holding, *pods)).collect(), keys, &claims, &trust);
    if holdings.keys().any(|holding| holding.labels.iter().any(Option::is_some)) {
        bill.warnings.extend(unread);
    }
    Ok(bill)
}

fn running(pods: Query) -> Query {
    Query { fields: Some(format!("{UNFINISHED},spec.nodeName!=")), ..pods }
}

/// The count warns of each claim that is missing here.
async fn claims_of<'a>(mut holdings: impl Iterator<Item = &'a Holding>, api: &ApiServer, namespace: &str) -> Claims {
    let mut claims = Claims::default();
    if holdings.any(|holding| !holding.claims.is_empty()) {
        let query = Query::whole(&RESOURCE_CLAIMS).within(namespace);
        let _ = api.list(&query, |json| serde_json::from_str(json).map(|claim| claims.add(claim))).await;
    }
    claims
}

/// With a warning if some of that could not be read.
async fn read_trust(
    api: &ApiServer,
    namespace: &str,
    settings: &Settings,
    installation: &Installation,
) -> Result<(Trust, Option<String>), InspectError> {
    let read = if namespace.is_empty() {
        api.list_all::<Object>(&Query::metadata(&NAMESPACES)).await
    } else {
        api.read(&NAMESPACES, "", namespace).await.map(Vec::from_iter)
    };
    let stored =
        Policies::load(if settings.policies { ObjectSource::Lists(api, "") } else { ObjectSource::Files(&[]) }).await?;
    let (policies, policy_error) = stored.current(Search::patient("")).await;
    let unread = read.as_ref().err().or(policy_error.as_ref()).map(|error| {
        format!("labels are taken as they are, since namespaces or policies could not be read: {}", error.briefly())
    });
    let by_name = |object: Object| (object.metadata.name.clone(), Arc::new(KeySource::namespace(object.metadata)));
    let namespaces: HashMap<_, _> = read.into_iter().flatten().map(by_name).collect();
    Ok((Trust { namespaces, scope: installation.scope.clone().ok().flatten(), policies }, unread))
}
