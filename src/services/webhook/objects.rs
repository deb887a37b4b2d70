//! Marks Ray objects and submitter Jobs.

use std::sync::Arc;

use tokio::time::Instant;
use tracing::warn;

use super::owners;
use crate::{
    admit::admitter::Admitter,
    decide::{
        admission::{
            patch,
            review::{Mutation, Reply},
        },
        keys::{creator, owner_labels},
    },
    model::{
        metadata::Metadata,
        parent::{Parent, ParentKind},
        pod::Incoming,
    },
    sources::inventory::search::Search,
};

/// With its creator and workload, and a RayCluster with its AppWrapper.
pub async fn mark(
    admitter: &Admitter,
    review: &Mutation<'_>,
    object: Option<Incoming<'_>>,
    deadline: Instant,
) -> Reply {
    let mut reply = Reply::default();
    let Some(kind) = ParentKind::of(&review.kind.group, &review.kind.kind) else { return reply };
    let Some(Incoming { metadata: Some(object), .. }) = object else { return reply };
    let search = Search::until(&review.namespace, deadline);
    let (chain, obstacle) = admitter.inventory.chain(Arc::new(Parent::new(kind, object.clone())), search).await;
    let mut edits = if kind.is_cluster() { owner_labels::cluster_edits(&object, &chain) } else { Vec::new() };

    if let Some(obstacle) = &obstacle {
        warn!(cause = obstacle.to_string(), "cannot tell what owns it");
        reply.warn(obstacle);
    }
    if admitter.inventory.settings.record_creator && kind.has_records() {
        let before = review.old_object.as_ref().and_then(|old| old.metadata.as_ref());
        edits.extend(match before {
            Some(before) => creator::for_update(&object, before),
            None => {
                let user = review.user();
                let owners = chain.get(1..).unwrap_or_default();
                let owners = owners::confirm(admitter, &user, owners, obstacle, search, &mut reply).await;
                creator::for_new(kind, &object, &user.username.unwrap_or_default(), owners)
            }
        });
    }
    reply.patch = patch::for_metadata(&["metadata"], Some(&object), &edits);
    reply
}

pub fn label_job(job: Option<Incoming<'_>>) -> Reply {
    let mut reply = Reply::default();
    if let Some(Incoming { metadata: Some(job), spec: Some(spec) }) = job
        && let Some(template) = spec.template
    {
        let edit = owner_labels::submitter_label(&job, template.metadata.as_ref().unwrap_or(&Metadata::default()));
        reply.patch =
            patch::for_metadata(&["spec", "template", "metadata"], template.metadata.as_ref(), edit.as_slice());
    }
    reply
}
