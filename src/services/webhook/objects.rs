//! Marks Ray objects and submitter Jobs. None is ever refused.

use std::sync::Arc;

use tokio::time::Instant;
use tracing::warn;

use crate::{
    decide::{
        admission::{
            patch,
            review::{Reply, Request},
        },
        keys::{creator::creator_edit, owner_labels},
    },
    model::{
        metadata::Metadata,
        parent::{Parent, ParentKind},
        pod::Incoming,
    },
    sources::inventory::{Inventory, search::Search},
};

/// With its creator, and a RayCluster with its AppWrapper.
pub async fn mark(inventory: &Inventory, review: &Request<'_>, deadline: Instant) -> Reply {
    let mut reply = Reply::default();
    let Some(kind) = ParentKind::of(&review.kind.group, &review.kind.kind) else { return reply };
    let Some(Incoming { metadata: Some(object), .. }) = review.object() else { return reply };
    let namespace = review.namespace_of(&object);
    let (chain, obstacle) = if kind.is_cluster() {
        inventory.chain(Arc::new(Parent::new(kind, object.clone())), Search::until(namespace, deadline)).await
    } else {
        (Vec::new(), None)
    };
    if let Some(obstacle) = obstacle {
        warn!(namespace, cluster = object.display_name(), cause = obstacle.to_string(), "cannot find its AppWrapper");
        reply.warn(obstacle);
    }
    let mut edits = owner_labels::cluster_edits(&object, &chain);
    let before = review.old_object::<Incoming<'_>>().and_then(|old| old.metadata);
    if inventory.settings.record_creator && kind != ParentKind::LegacyCluster {
        edits.extend(creator_edit(&object, before.as_ref(), review.user()));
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
