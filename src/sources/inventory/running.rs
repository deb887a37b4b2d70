//! Compares a running pod with what it would get now.

use super::{Inventory, Search};
use crate::{
    decide::{
        context::Gap,
        drift::{Drift, unstamped},
        plan::plan,
    },
    model::pod::Pod,
};

pub struct Comparison {
    pub parent: String,
    pub drift: Drift,
    /// Whether a policy wants this pod kept up to date.
    pub syncs: bool,
}

impl Inventory {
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
