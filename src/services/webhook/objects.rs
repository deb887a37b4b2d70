//! Marks Ray objects and submitter Jobs.

use std::sync::Arc;

use k8s_openapi::api::authentication::v1::UserInfo;
use tokio::time::{Instant, timeout_at};
use tracing::warn;

use crate::{
    admit::admitter::Admitter,
    decide::{
        admission::{
            patch,
            review::{Mutation, Reply},
        },
        context::Obstacle,
        keys::{creator, owner_labels},
    },
    model::{
        metadata::Metadata,
        parent::{Parent, ParentKind},
        pod::Incoming,
    },
    sources::{
        inventory::search::Search,
        kube::{access, api_error::ApiError},
    },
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
    let (chain, mut obstacle) = admitter.inventory.chain(Arc::new(Parent::new(kind, object.clone())), search).await;
    let mut edits = if kind.is_cluster() { owner_labels::cluster_edits(&object, &chain) } else { Vec::new() };

    let user = review.user();
    match review.old_object.as_ref().and_then(|old| old.metadata.as_ref()) {
        _ if !admitter.inventory.settings.record_creator || !kind.has_records() => {}
        Some(before) => edits.extend(creator::for_update(&object, before)),
        None => {
            let owners = confirmed_owners(admitter, &user, &chain, search, &mut reply).await;
            obstacle = obstacle.or(owners.clone().err());
            let username = user.username.as_deref().unwrap_or_default();
            edits.extend(creator::for_new(kind, &object, username, owners.ok().filter(|_| obstacle.is_none())));
            reply.denial = obstacle.as_ref().filter(|_| admitter.denies).map(|obstacle| format!("raystamp {obstacle}"));
        }
    }
    if let Some(obstacle) = obstacle {
        warn!(
            namespace = search.namespace,
            name = &*review.name,
            cause = obstacle.to_string(),
            "cannot tell what owns it"
        );
        reply.warn(obstacle);
    }
    reply.patch = patch::for_metadata(&["metadata"], Some(&object), &edits);
    reply
}

/// The objects above a new one, if their operator makes it. Anyone can name any owner.
async fn confirmed_owners<'a>(
    admitter: &Admitter,
    user: &UserInfo,
    chain: &'a [Arc<Parent>],
    search: Search<'_>,
    reply: &mut Reply,
) -> Result<&'a [Arc<Parent>], Obstacle> {
    let owners = chain.get(1..).unwrap_or_default();
    let (Some(api), Some(owner)) = (&admitter.api, owners.first()) else { return Ok(owners) };
    let answer = timeout_at(search.deadline, access::is_operator(api, user, search.namespace, owner)).await;
    match answer.unwrap_or(Err(ApiError::Timeout)) {
        Ok(true) => Ok(owners),
        Ok(false) => {
            reply.warn(format_args!(
                "it is recorded as a workload of its own, since you are not the operator of {owner}"
            ));
            Ok(&[])
        }
        Err(error) => Err(Obstacle::read_failed(format_args!("its creator's rights on {owner}"), &error)),
    }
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
