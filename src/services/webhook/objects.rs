//! Marks Ray objects, submitter Jobs and probes.

use std::sync::Arc;

use k8s_openapi::api::authentication::v1::UserInfo;
use tokio::time::Instant;
use tracing::warn;

use super::owners;
use crate::admit::Admitter;
use crate::decide::keys::{creator, owner_labels};
use crate::decide::{Edit, Reply, Request, Source, admission::patch};
use crate::model::{Field, Incoming, Metadata, Parent, ParentKind, StringMapExt, names};
use crate::services::listener::Peer;
use crate::sources::Search;

const WHO_CORRECTS: &str = "only someone who may update RayPodPolicies can give a stored object another value";

/// With its creator and workload, and a RayCluster with its AppWrapper.
pub async fn mark(
    admitter: &Admitter,
    kind: ParentKind,
    review: &Request<'_>,
    object: Option<Incoming>,
    deadline: Instant,
) -> Reply {
    let mut reply = Reply::default();

    let Some(Incoming { metadata: Some(object), .. }) = object else { return reply };
    let search = Search::until(&review.namespace, deadline);
    let (chain, obstacle) =
        admitter.inventory.chain(Arc::new(admitter.inventory.new_parent(kind, object.clone())), search).await;
    let before = review.old_object.read().and_then(|old: Incoming| old.metadata);
    let mut edits = if kind.is_cluster() { owner_labels::cluster_edits(&object, &chain) } else { Vec::new() };

    if let Some(obstacle) = &obstacle {
        warn!(namespace = search.namespace, cause = obstacle.to_string(), "cannot tell what owns it");
        reply.warn(obstacle);
    }
    if admitter.inventory.settings.record_creator && kind.has_records {
        edits.extend(match &before {
            Some(before) => restored_records(kind, &object, before, &chain, &mut reply),
            None => {
                let user = review.user();
                let owners = chain.get(1..).unwrap_or_default();
                let owners = owners::confirm(admitter, &user, owners, obstacle, search, &mut reply).await;
                new_records(admitter, kind, &object, &user, owners, search, &mut reply).await
            }
        });
    }
    reply.patch = patch::for_metadata(&["metadata"], Some(&object), &edits);
    reply
}

/// For an update that lost them by accident.
fn restored_records<'a>(
    kind: ParentKind,
    object: &Metadata,
    before: &'a Metadata,
    chain: &[Arc<Parent>],
    reply: &mut Reply,
) -> Vec<Edit<'a>> {
    // A fleet's operator would find a difference for ever, so it may copy the fleet's records down.
    let owner = chain.get(1).filter(|owner| owner.kind.is_rays());
    let restored = creator::for_update(kind, object, before, owner.map(|owner| &**owner));
    for edit in &restored {
        reply.warn(format_args!("{} is kept as it was; {WHO_CORRECTS}", edit.key));
    }
    restored
}

/// `owners` are those that `owners::confirm` gave back.
async fn new_records(
    admitter: &Admitter,
    kind: ParentKind,
    object: &Metadata,
    user: &UserInfo,
    owners: Option<&[Arc<Parent>]>,
    search: Search<'_>,
    reply: &mut Reply,
) -> Vec<Edit<'static>> {
    let records = creator::for_new(kind, object, user.username.as_deref().unwrap_or_default(), owners);
    // An operator copies its owner's annotations down, and means nothing by it.
    if !owners.is_some_and(<[_]>::is_empty) {
        return records;
    }
    if creator::has_own_records(kind, object) && owners::may_give_records(admitter, user, object, search, reply).await {
        return Vec::new();
    }
    for edit in records.iter().filter(|edit| object.annotations.value(edit.key).is_some()) {
        reply.warn(format_args!(
            "the given {} is replaced by the value that raystamp records; {WHO_CORRECTS}",
            edit.key
        ));
    }
    records
}

/// Answers a replica that asks which address the API server calls from.
pub fn note_caller(lease: Option<&Metadata>, peer: &Peer) -> Reply {
    let mut reply = Reply::default();
    let edit = Edit::new(Field::Annotation, names::PROBE, peer.address.to_string(), Source::Record);
    reply.patch = patch::for_metadata(&["metadata"], lease, &[edit]);
    reply.is_echo = true;
    reply
}

pub fn label_job(job: Option<Incoming>) -> Reply {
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
