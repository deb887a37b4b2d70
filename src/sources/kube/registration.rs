//! Finds raystamp's own webhook configuration.

use super::{ApiError, ApiServer, Query};
use crate::model::{MUTATING_WEBHOOKS, Registration, Selector};

/// The chart's default, which is all that someone who may not list configurations can ask for.
pub const DEFAULT_NAME: &str = "00-raystamp";

/// By `name`, or else whichever has our webhook for pods.
pub async fn find(api: &ApiServer, name: Option<&str>) -> Result<Option<Registration>, ApiError> {
    if let Some(name) = name {
        return api.read(&MUTATING_WEBHOOKS, "", name).await;
    }
    let is_ours = |found: &Registration| found.webhooks.iter().any(|hook| hook.name == "pods.raystamp.io");
    match api.list_all::<Registration>(&Query::whole(&MUTATING_WEBHOOKS)).await {
        Err(error) if error.has_code(403) => {
            api.read(&MUTATING_WEBHOOKS, "", DEFAULT_NAME).await.ok().flatten().map(Some).ok_or(error)
        }
        all => Ok(all?.into_iter().find(is_ours)),
    }
}

/// The server's namespaceSelector, or `None` if it isn't registered. One that wasn't given its configuration's name may
/// lack the right to look for it.
pub async fn own_scope(api: &ApiServer, name: Option<&str>) -> Result<Option<Selector>, ApiError> {
    match find(api, name).await {
        Err(error) if name.is_none() && error.has_code(403) => Ok(None),
        found => Ok(found?.and_then(Registration::into_scope)),
    }
}
