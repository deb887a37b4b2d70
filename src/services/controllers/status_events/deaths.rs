//! Tells of a pod's death from what the watch saw, with no read of the pod.

use futures::future::join_all;
use tokio::sync::watch::channel;

use super::{report::Reporter, told::age_of, watchlist::Workload};
use crate::decide::diagnose::cause::JobFate;
use crate::decide::diagnose::{Audience, Cause, deaths::follows, event::StoredAnswer, notices::Notice};
use crate::model::{PODS, Role, Settings};
use crate::sources::watch::{self, Event};
use crate::sources::{ApiError, ApiServer, Change, ObjectRef, Query, RayPod, RayPods};

/// Hands over each state of a pod that the API server still remembers, and after each new list of the pods those since
/// then. A pod may have died and gone while no watch held, or under a leader that could not tell of it. Runs until dropped.
pub async fn replay(api: &ApiServer, settings: &Settings, pods: &RayPods, note: impl Fn(RayPod)) {
    let (resets, reset) = channel(());
    let _subscriptions = pods.on_change(move |change| {
        if matches!(change, Change::Reset) {
            resets.send_replace(());
        }
    });
    let report = |event: Event| {
        let (Event::Put(object) | Event::Deleted(object)) = event else { return };
        note(RayPod::new(object, settings));
    };
    let follow = async |query: Query| {
        // To the API server, "0" means any version.
        let (mut version, mut reset) = ("1".to_owned(), reset.clone());
        loop {
            watch::replay(api, &query, &mut version, &report).await;
            let Ok(()) = reset.changed().await else { return };
        }
    };
    let queries = settings.pod_selectors(None).into_iter().map(|selector| Query::whole(&PODS).labelled(selector));
    join_all(queries.flat_map(|query| api.parts_of(&query)).map(follow)).await;
}

pub async fn report(
    reporter: &Reporter<'_>,
    pods: &RayPods,
    pod: &RayPod,
    workload: &Workload,
    uid: &str,
) -> Result<(), ApiError> {
    let Some(death) = &pod.death else { return Ok(()) };
    let settings = &reporter.admitter.inventory.settings;
    let (mut cause, mut role) = (&death.cause, role_of(pod, settings));
    let head_lost = Cause::HeadLost { how: None, fate: JobFate::Unknown };
    if role == Some(Role::Worker) && matches!(cause, Cause::Crash { .. }) && has_lost_head(pod, pods, settings)? {
        if reporter.watchlist.lock().told(workload, uid).has_head_near(age_of(death.time)) {
            return Ok(());
        }
        (cause, role) = (&head_lost, Some(Role::Head));
    }
    let summary = cause.summary(Audience { namespace: &workload.namespace, kind: Some(workload.kind) });
    let answer = StoredAnswer { summary, role, pod: (*cause != head_lost).then(|| pod.name.to_string()) };
    match reporter
        .tell(
            workload,
            uid,
            Notice { kind: cause.event_kind(), answer },
            format!("{} {:?}", pod.name, (pod.created, death.time)),
        )
        .await
    {
        // It has had its thousand events, and what waits behind this one must not pile up.
        Err(ApiError::OverShare(_)) => Ok(()),
        told => told,
    }
}

fn role_of(pod: &RayPod, settings: &Settings) -> Option<Role> {
    let outline = pod.traits.pod();
    Some(outline.role(outline.link(settings)?))
}

/// Whether a worker that has exited may only have followed its head. That can't be told before the pods are listed.
fn has_lost_head(worker: &RayPod, pods: &RayPods, settings: &Settings) -> Result<bool, ApiError> {
    let (Some(cluster), Some(death)) = (&worker.traits.cluster, &worker.death) else { return Ok(false) };
    let peers = pods.of_cluster(&ObjectRef::named(&worker.traits.namespace, cluster).key());
    let Some(head) = peers.iter().find(|peer| role_of(peer, settings) == Some(Role::Head)) else {
        return if pods.is_whole() { Ok(true) } else { Err(ApiError::Unconfirmed) };
    };
    let replaced = head.created.filter(|created| Some(*created) > worker.created);
    let lost = replaced.max(head.death.as_ref().and_then(|death| death.time));
    Ok(lost.is_some_and(|lost| follows(death, lost)))
}
