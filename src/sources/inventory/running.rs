//! Compares a running pod with what it would get now.

use super::{Inventory, Search};
use crate::{
    decide::{
        context::{Context, Gap},
        drift::{Drift, unstamped},
        plan::plan,
        policy::Subject,
    },
    model::{metadata::Field, pod::Pod, selector::Selector},
    sources::{api::ApiError, cache::Wanted},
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

    pub async fn job_is_readable(&self, name: &str, uid: &str, search: Search<'_>) -> Result<(), ApiError> {
        search.find(&self.jobs, Wanted { namespace: search.namespace, name, uid }).await.map(drop)
    }

    /// `None` if it is not a Ray pod.
    pub async fn compare(&self, pod: &Pod<'_>, search: Search<'_>) -> Option<Result<Comparison, Gap>> {
        let bare = unstamped(pod, &self.settings);
        Some(self.compare_in(pod, &bare, &self.context(&bare, search).await?, search).await)
    }

    /// `context` is that of `bare`, the pod's `unstamped` form. After a failed look-up there is no telling, and
    /// above all nothing may be removed.
    pub async fn compare_in(
        &self,
        pod: &Pod<'_>,
        bare: &Pod<'_>,
        context: &Context<'_>,
        search: Search<'_>,
    ) -> Result<Comparison, Gap> {
        if let Some(gap) = context.failed_look_ups().last() {
            return Err(gap.clone());
        }
        let policies = &context.policies.enforced;
        let mut drift = Drift::new(pod, &self.settings, &plan(bare, context, policies));
        let no_group = context.gaps.iter().map(|gap| format!("the group: {gap}; mend that, then delete the pod"));
        drift.cannot_mend.extend(no_group);
        if !drift.changes.is_empty()
            && let Some(policy) = self.ignored_policy(context.subject(bare), search).await
        {
            drift.give_up(format_args!("the policy {policy} is invalid, and may be meant for this pod"));
        }
        Ok(Comparison {
            parent: context.chain.first().map(ToString::to_string).unwrap_or_default(),
            drift,
            syncs: policies.applied.iter().any(|policy| policy.sync),
        })
    }

    /// A slip in a policy must not strip running pods of its keys, or give them those that it withholds.
    async fn ignored_policy(&self, subject: Subject<'_>, search: Search<'_>) -> Option<String> {
        let (policies, _) = self.policies.current(search.deadline).await;
        // Without its Namespace a pod matches more, so most pods cost no look-up.
        policies.ignored_for(subject)?;
        let namespace = self.namespace(search).await.ok();
        policies.ignored_for(Subject { namespace: namespace.as_deref(), ..subject }).map(str::to_owned)
    }
}
