//! Compares a running pod with what it would get now.

use super::{Inventory, Search};
use crate::{
    decide::{
        context::Gap,
        drift::{Drift, unstamped},
        plan::plan,
    },
    model::{metadata::Field, pod::Pod, selector::Selector},
    sources::api::ApiError,
};

pub struct Comparison {
    pub parent: String,
    pub drift: Drift,
    /// Whether a policy wants this pod kept up to date.
    pub syncs: bool,
}

impl Inventory {
    /// Whether the webhook's namespaceSelector leaves the namespace out, so that its pods are not ours to change.
    pub async fn is_outside(&self, scope: Option<&Selector>, search: Search<'_>) -> Result<bool, ApiError> {
        let Some(scope) = scope else { return Ok(false) };
        Ok(!scope.matches(self.namespace(search).await?.field(Field::Label)))
    }

    /// `None` if it is not a Ray pod. With any gap there is no telling, and above all nothing may be removed.
    pub async fn compare(&self, pod: &Pod<'_>, search: Search<'_>) -> Option<Result<Comparison, Gap>> {
        let bare = unstamped(pod, &self.settings);
        let mut context = self.context(&bare, search).await?;
        if let Some(gap) = context.gaps.pop() {
            return Some(Err(gap));
        }
        let policies = &context.policies.enforced;
        Some(Ok(Comparison {
            parent: context.chain.first().map(ToString::to_string).unwrap_or_default(),
            drift: Drift::new(pod, &self.settings, &plan(&bare, &context, policies)),
            syncs: policies.applied.iter().any(|policy| policy.sync),
        }))
    }
}
