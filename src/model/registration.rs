//! What a mutating and a validating webhook configuration have in common.

use k8s_openapi::{api::admissionregistration::v1::WebhookClientConfig, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Selector;

#[derive(Debug, Deserialize)]
pub struct Registration {
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub webhooks: Vec<Hook>,
}

impl Registration {
    /// The namespaces whose pods the API server sends us. Each of our webhooks has the same selector.
    pub fn into_scope(self) -> Option<Selector> {
        Some(self.webhooks.into_iter().next()?.namespace_selector)
    }

    /// The merge patch that leaves `manager`'s fields with no owner, if it has any. A server-side apply, as Helm 4's is,
    /// can then set the bundle or drop a webhook with no conflict.
    pub fn disowning(&self, manager: &str) -> Option<Value> {
        let entries = self.metadata.managed_fields.iter().flatten();
        let (own, others): (Vec<_>, Vec<_>) = entries.partition(|entry| entry.manager.as_deref() == Some(manager));
        // The API server takes an empty list for "no change".
        (!own.is_empty() && !others.is_empty())
            .then(|| json!({"metadata": {"resourceVersion": self.metadata.resource_version, "managedFields": others}}))
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hook {
    pub name: String,
    pub client_config: WebhookClientConfig,
    #[serde(default)]
    pub namespace_selector: Selector,
}

impl Hook {
    pub fn bundle(&self) -> &[u8] {
        self.client_config.ca_bundle.as_ref().map_or(&[], |bundle| &bundle.0)
    }

    /// The name that the API server expects in the certificate.
    pub fn host(&self) -> Option<String> {
        if let Some(service) = &self.client_config.service {
            return Some(format!("{}.{}.svc", service.name, service.namespace));
        }
        let url: hyper::Uri = self.client_config.url.as_ref()?.parse().ok()?;
        Some(url.host()?.trim_matches(['[', ']']).to_owned())
    }
}
