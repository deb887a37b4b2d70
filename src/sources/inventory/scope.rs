//! The namespaces in which the API server calls us. The leader writes in no others.

use std::time::Duration;

use tokio::{sync::Notify, time::sleep};
use tracing::warn;

use super::Inventory;
use crate::model::MUTATING_WEBHOOKS;
use crate::sources::kube::registration::{self, DEFAULT_NAME};
use crate::sources::{ApiError, ApiServer, Query, Search, watch};

const RETRY_AFTER: Duration = Duration::from_secs(1);

impl Inventory {
    /// Tries until the webhook configuration could be read. `name` is that configuration's.
    pub async fn read_scope(&self, api: &ApiServer, name: Option<&str>) {
        loop {
            match registration::own_scope(api, name).await {
                Ok(scope) => return *self.scope.write() = scope,
                Err(error) => warn!(%error, "cannot read which namespaces are stamped"),
            }
            sleep(RETRY_AFTER).await;
        }
    }

    /// Runs until dropped.
    pub async fn follow_scope(&self, api: &ApiServer, name: Option<&str>) {
        let (changed, query) = (Notify::new(), Query::one(&MUTATING_WEBHOOKS, "", name.unwrap_or(DEFAULT_NAME)));
        let read = async {
            loop {
                changed.notified().await;
                self.read_scope(api, name).await;
            }
        };
        tokio::join!(watch::signal_changes(api, &query, &changed), read);
    }

    pub async fn may_write_in(&self, namespace: &str) -> Result<bool, ApiError> {
        let scope = self.scope.read().clone();
        self.is_in_scope(scope.as_ref(), Search::patient(namespace)).await.ok_or(ApiError::Unconfirmed)
    }
}
