//! Labels RayClusters and submitter Jobs. Neither is ever refused.

use std::sync::Arc;

use tokio::time::Instant;
use tracing::warn;

use crate::{
    decide::{
        admission::{
            patch,
            review::{Reply, Request},
        },
        keys::owner_labels,
    },
    model::{
        metadata::Metadata,
        parent::{Parent, ParentKind},
        pod::Incoming,
    },
    sources::inventory::{Inventory, Search},
};

pub async fn label_cluster(inventory: &Inventory, review: &Request<'_>, deadline: Instant) -> Reply {
    let mut reply = Reply::default();
    let Some(kind) = ParentKind::of(&review.kind.group, &review.kind.kind) else { return reply };
    let Some(Incoming { metadata: Some(cluster), .. }) = review.object() else { return reply };
    let namespace = review.namespace_of(&cluster);
    let itself = Arc::new(Parent::new(kind, cluster.clone()));
    let (chain, obstacle) = inventory.chain(itself, Search::until(namespace, deadline)).await;
    if let Some(obstacle) = obstacle {
        warn!(namespace, cluster = cluster.display_name(), cause = obstacle.to_string(), "cannot find its AppWrapper");
        reply.warn(obstacle);
    }
    reply.patch = patch::for_metadata(&["metadata"], Some(&cluster), &owner_labels::cluster_edits(&cluster, &chain));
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
