//! Finds raystamp's own webhook configuration, for commands that run outside the server.

use super::{
    api::{Api, ApiError, Query},
    resources::MUTATING_WEBHOOKS,
};
use crate::model::registration::Registration;

/// By `name`, or else whichever has our webhook for pods.
pub async fn find(api: &Api, name: Option<&str>) -> Result<Option<Registration>, ApiError> {
    if let Some(name) = name {
        return api.read(&MUTATING_WEBHOOKS, "", name).await;
    }
    let all: Vec<Registration> = api.list_all(&Query::whole(&MUTATING_WEBHOOKS)).await?;
    Ok(all.into_iter().find(|registration| registration.webhooks.iter().any(|hook| hook.name == "pods.raystamp.io")))
}
