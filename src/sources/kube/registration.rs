//! Finds raystamp's own webhook configuration.

use super::{ApiError, ApiServer, Query};
use crate::model::{MUTATING_WEBHOOKS, Registration, Selector};

/// By `name`, or else whichever has our webhook for pods.
pub async fn find(api: &ApiServer, name: Option<&str>) -> Result<Option<Registration>, ApiError> {
    if let Some(name) = name {
        return api.read(&MUTATING_WEBHOOKS, "", name).await;
    }
    let all: Vec<Registration> = api.list_all(&Query::whole(&MUTATING_WEBHOOKS)).await?;
    Ok(all.into_iter().find(|registration| registration.webhooks.iter().any(|hook| hook.name == "pods.raystamp.io")))
}

/// The server's namespaceSelector, or `None` if it isn't registered. One that wasn't given its configuration's name may
/// lack the right to look for it.
pub async fn own_scope(api: &ApiServer, name: Option<&str>) -> Result<Option<Selector>, ApiError> {
    match find(api, name).await {
        Err(error) if name.is_none() && error.has_code(403) => Ok(None),
        found => Ok(found?.and_then(Registration::into_scope)),
    }
}
