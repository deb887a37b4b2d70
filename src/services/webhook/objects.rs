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

const WHO_CORRECTS: &str = "only someone who may update RayPodPolicies can give a stored object another value";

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
        match before {
            Some(before) => {
                let restored = creator::for_update(&object, before, chain.get(1).map(|owner| &**owner));
                for edit in &restored {
                    reply.warn(format_args!("{} is kept as it was; {WHO_CORRECTS}", edit.key));
                }
                edits.extend(restored);
            }
            None => {
                let user = review.user();
                let owners = chain.get(1..).unwrap_or_default();
                let owners = owners::confirm(admitter, &user, owners, obstacle, search, &mut reply).await;
                // An operator copies its owner's annotations down, and means nothing by it.
                let is_top = owners.is_some_and(<[_]>::is_empty);
                let is_restored = is_top
                    && creator::has_own_records(kind, &object)
                    && owners::may_give_records(admitter, &user, search, &mut reply).await;
                if !is_restored {
                    let records = creator::for_new(kind, &object, &user.username.unwrap_or_default(), owners);
                    for edit in records.iter().filter(|edit| is_top && object.annotations.get(edit.key).is_some()) {
                        reply.warn(format_args!("the given {} is replaced by the true one; {WHO_CORRECTS}", edit.key));
                    }
                    edits.extend(records);
                }
            }
        }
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
