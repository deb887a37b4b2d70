//! Finds the policies for a pod that exists, and for the pods that a Ray object will have.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{Inventory, Search, read_failed};
use crate::{
    decide::{
        context::{Context, Gap},
        prospects::{Prospect, prospects},
        validation::Assessment,
    },
    model::{
        metadata::Metadata,
        namespace::Namespace,
        parent::{Parent, ParentKind},
        pod::Pod,
        policy::PolicyMode,
        ray_spec::RayObject,
    },
    sources::cache::Wanted,
};

/// A policy on trial must not use up the time that the pod needs for its real look-ups.
const AUDIT_PATIENCE: Duration = Duration::from_millis(300);

pub struct Assessed {
    pub assessment: Assessment,
    /// Whether a Ray object that really exists owns this one.
    pub has_ray_parent: bool,
    /// A failed look-up, which makes the assessment unreliable.
    pub gap: Option<Gap>,
}

impl Inventory {
    pub async fn assess(&self, kind: ParentKind, object: &RayObject<'_>, search: Search<'_>) -> Assessed {
        let (chain, gap) = self.chain(Arc::new(Parent::new(kind, object.metadata.clone())), search).await;
        let mut assessed = Assessed { assessment: Assessment::default(), has_ray_parent: chain.len() > 1, gap };
        for prospect in prospects(&object.spec, &chain) {
            if assessed.gap.is_none()
                && let Some(mut context) = self.prospect_context(&prospect, search).await
            {
                assessed.assessment.add(&object.metadata.annotations, &prospect.pod, &context);
                assessed.gap = context.gaps.pop();
            }
        }
        assessed
    }

    /// The context of a pod that doesn't exist yet, without its group.
    pub async fn prospect_context<'a>(&'a self, prospect: &'a Prospect<'a>, search: Search<'_>) -> Option<Context<'a>> {
        let mut context = Context::new(&self.settings, &prospect.pod)?;
        context.chain = prospect.chain.to_vec();
        self.find_policies(&prospect.pod, &mut context, search).await;
        Some(context)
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
            // Files need not declare a namespace.
            let bare = || Arc::new(Namespace::new(Metadata { name: search.namespace.into(), ..Metadata::default() }));
            match self.namespaces.find(Wanted::named("", search.namespace), deadline).await {
                Ok(found) => context.namespace = Some(found.unwrap_or_else(bare)),
                Err(error) => namespace_error = Some(error),
            }
        }
        context.policies = policies.select(context.subject(pod));
        let namespace_error = namespace_error.filter(|_| context.policies.enforced.needs_namespace());
        context.gaps.extend(namespace_error.map(|error| read_failed("Namespace", search.namespace, &error)));
    }
}
