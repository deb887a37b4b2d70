//! Labels RayClusters and submitter Jobs. Neither is ever refused.

use std::sync::Arc;

use tokio::time::Instant;
use tracing::warn;

use super::Webhook;
use crate::{
    decide::{
        owned, patch,
        review::{Reply, Subject},
    },
    model::{
        metadata::Metadata,
        parent::{Parent, ParentKind},
    },
    sources::inventory::Search,
};

pub async fn label_cluster(
    webhook: &Webhook,
    (group, kind): (&str, &str),
    namespace: &str,
    subject: Option<Box<Subject<'_>>>,
    deadline: Instant,
) -> Reply {
    let mut reply = Reply::default();
    let (Some(kind), Some(cluster)) = (ParentKind::of(group, kind), subject.and_then(|subject| subject.metadata))
    else {
        return reply;
    };
    let itself = Arc::new(Parent::new(kind, cluster.clone()));
    let (chain, gap) = webhook.inventory.chain(itself, Search::until(namespace, deadline)).await;
    if let Some(gap) = gap {
        warn!(
            namespace,
            cluster = cluster.display_name(),
            cause = gap.to_string(),
            "cannot tell whether an AppWrapper owns the cluster"
        );
        reply.warn(gap);
    }
    reply.patch = patch::for_metadata("metadata", Some(&cluster), &owned::cluster_edits(&cluster, &chain));
    reply
}

pub fn label_job(subject: Option<Box<Subject<'_>>>) -> Reply {
    let mut reply = Reply::default();
    if let Some(Subject { metadata: Some(job), spec: Some(spec) }) = subject.map(|subject| *subject)
        && let Some(template) = spec.template
    {
        let edit = owned::submitter_label(&job, template.metadata.as_ref().unwrap_or(&Metadata::default()));
        reply.patch = patch::for_metadata("spec/template/metadata", template.metadata.as_ref(), edit.as_slice());
    }
    reply
}
