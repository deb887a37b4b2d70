//! Finds the policies for a pod that exists, and for the pods that a Ray object will have.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{Inventory, Search, read_failed};
use crate::{
    decide::{
        context::{Context, Gap},
        prospects::{Prospect, prospects},
        require::Shortfall,
        validation::{Assessment, Consequence},
    },
    model::{
        metadata::Metadata,
        namespace::Namespace,
        parent::{Parent, ParentKind},
        pod::Pod,
        policy::PolicyMode,
        ray_spec::RayObject,
    },
    sources::{api::ApiError, cache::Wanted},
};

/// A policy on trial must not use up the time that the pod needs for its real look-ups.
const AUDIT_PATIENCE: Duration = Duration::from_millis(300);

const TURN: Duration = Duration::from_millis(2);

/// What `/validate` makes of a Ray object.
pub struct Review {
    now: Assessment,
    before: Option<Assessment>,
    /// Whether a Ray object that really exists owns this one, so that no person reads the answer.
    has_ray_parent: bool,
    /// For an object that is too large to check.
    pub refusal: Option<String>,
    /// On that, and on annotations that won't reach the pods.
    pub advice: Vec<String>,
    /// A failed look-up, which leaves the findings unreliable.
    pub gap: Option<Gap>,
}

impl Review {
    pub fn findings(&self) -> impl Iterator<Item = (Consequence, Shortfall<'_>)> {
        self.now.findings(self.before.as_ref(), !self.has_ray_parent)
    }
}

impl Inventory {
    /// `old` is the stored object, on an update.
    pub async fn review(
        &self,
        kind: ParentKind,
        object: &RayObject<'_>,
        old: Option<&RayObject<'_>>,
        search: Search<'_>,
    ) -> Review {
        let mut gap = None;
        let (now, has_ray_parent) = self.assess(kind, object, search, &mut gap).await;
        let before = match old {
            Some(old) => Some(self.assess(kind, old, search, &mut gap).await.0),
            None => None,
        };
        let earlier = old.map(|old| &old.metadata.annotations);
        let mut advice = if has_ray_parent { Vec::new() } else { now.held_back(earlier) };
        let mut refusal = None;
        match now.oversize(before.as_ref(), !has_ray_parent) {
            Some((Consequence::Refused, message)) => refusal = Some(message),
            oversize => advice.extend(oversize.map(|(_, message)| message)),
        }
        Review { now, before, has_ray_parent, refusal, advice, gap }
    }

    /// Stops at the first gap. Also says whether the object has a Ray parent.
    async fn assess(
        &self,
        kind: ParentKind,
        object: &RayObject<'_>,
        search: Search<'_>,
        gap: &mut Option<Gap>,
    ) -> (Assessment, bool) {
        let (chain, chain_gap) = self.chain(Arc::new(Parent::new(kind, object.metadata.clone())), search).await;
        *gap = gap.take().or(chain_gap);
        let prospects = prospects(&object.spec, &chain);
        let (mut assessment, mut rested) = (Assessment::new(&object.metadata.annotations, &prospects), Instant::now());
        for prospect in prospects {
            // A large object must share its thread, and end in time even on a starved machine.
            if rested.elapsed() > TURN {
                tokio::task::yield_now().await;
                rested = Instant::now();
                if rested > search.deadline {
                    gap.get_or_insert(Gap::ReadFailed {
                        what: "every group".to_owned(),
                        cause: "the time ran out".to_owned(),
                    });
                }
            }
            if gap.is_none()
                && let Some(mut context) = self.prospect_context(&prospect, search).await
            {
                assessment.add(&prospect.pod, &context);
                *gap = context.gaps.pop();
            }
        }
        (assessment, chain.len() > 1)
    }

    /// The context of a pod that doesn't exist yet, without its group.
    pub async fn prospect_context<'a>(&'a self, prospect: &'a Prospect<'a>, search: Search<'_>) -> Option<Context<'a>> {
        let mut context = Context::new(&self.settings, &prospect.pod)?;
        context.chain = prospect.chain.to_vec();
        self.find_policies(&prospect.pod, &mut context, search).await;
        Some(context)
    }

    pub async fn namespace(&self, search: Search<'_>) -> Result<Arc<Namespace>, ApiError> {
        // Files need not declare a namespace.
        let bare = || Arc::new(Namespace::new(Metadata { name: search.namespace.into(), ..Metadata::default() }));
        Ok(search.find(&self.namespaces, Wanted::named("", search.namespace)).await?.unwrap_or_else(bare))
    }

    pub(super) async fn find_policies(&self, pod: &Pod<'_>, context: &mut Context<'_>, search: Search<'_>) {
        let (policies, error) = self.policies.current(search.deadline).await;
        context.gaps.extend(
            error.map(|error| Gap::ReadFailed { what: "the RayPodPolicies".to_owned(), cause: error.to_string() }),
        );
        let mut namespace_error = None;
        if let Some(mode) = policies.namespace_use() {
            let deadline = if mode == PolicyMode::Audit {
                search.deadline.min(Instant::now() + AUDIT_PATIENCE)
            } else {
                search.deadline
            };
            match self.namespace(Search { deadline, ..search }).await {
                Ok(found) => context.namespace = Some(found),
                Err(error) => namespace_error = Some(error),
            }
        }
        context.policies = policies.select(context.subject(pod));
        let namespace_error = namespace_error.filter(|_| context.policies.enforced.needs_namespace());
        context.gaps.extend(namespace_error.map(|error| read_failed("Namespace", search.namespace, &error)));
    }
}
