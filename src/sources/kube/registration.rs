//! Finds raystamp's own webhook configuration.

use super::{
    api_error::ApiError,
    api_server::{ApiServer, Query},
    resources::MUTATING_WEBHOOKS,
};
use crate::model::{registration::Registration, selector::Selector};

/// By `name`, or else whichever has our webhook for pods.
pub async fn find(api: &ApiServer, name: Option<&str>) -> Result<Option<Registration>, ApiError> {
    if let Some(name) = name {
        return api.read(&MUTATING_WEBHOOKS, "", name).await;
    }
    let all: Vec<Registration> = api.list_all(&Query::whole(&MUTATING_WEBHOOKS)).await?;
    Ok(all.into_iter().find(|registration| registration.webhooks.iter().any(|hook| hook.name == "pods.raystamp.io")))
}

/// `None` if raystamp isn't registered.
pub async fn scope(api: &ApiServer, name: Option<&str>) -> Result<Option<Selector>, ApiError> {
    Ok(find(api, name).await?.and_then(Registration::into_scope))
}
