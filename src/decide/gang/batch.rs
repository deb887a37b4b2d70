//! A cluster's pods, counted by the template that they are of.

use std::borrow::Cow;
use std::collections::HashMap;

use k8s_openapi::jiff::Timestamp;

use super::GroupFormat;
use crate::model::{
    HEAD_GROUP, Pod, Quantity, Resources, Role, SizeError, StringMapExt, Template, names, requests::combine,
};

/// A pod of the cluster that exists, or is being admitted.
#[derive(Clone, Copy)]
pub struct Peer<'a> {
    pub pod: &'a Pod,
    pub role: Role,
    /// A pod outside the gang never joins it later.
    pub is_member: bool,
    pub task: Option<&'a str>,
}

/// The pods of one template.
pub struct Batch<'a> {
    pub template: &'a Template,
    /// What each asks for. A stored pod shows what KubeRay, other webhooks and a LimitRange add to the template.
    pub(super) each: Resources,
    pub(super) task: Cow<'a, str>,
    /// How many will join.
    pub(super) pods: u32,
    /// How many of those the gang can't do without.
    pub(super) required: u32,
    pub(super) seen: Seen,
}

/// Of the batch's pods that exist.
#[derive(Default)]
pub(super) struct Seen {
    pub(super) on_task: u32,
    /// Members that missed the webhook, or were given another task.
    pub(super) off_task: u32,
    pub(super) scheduled: u32,
    /// When the newest member was made whose requests are known.
    newest: Option<Timestamp>,
    /// Some pod is outside the gang, or lacks the labels by which a sub-group would find it.
    pub(super) is_scattered: bool,
}

/// The members that no batch's task counts.
#[derive(Default)]
pub(super) struct Strays<'a> {
    /// Those that don't say which worker group they are of.
    pub(super) nameless: u32,
    pub(super) nameless_scheduled: u32,
    /// The task of each, and of each member that is off its batch's task or has no batch.
    pub(super) tasks: Vec<Option<&'a str>>,
}

impl<'a> Batch<'a> {
    pub fn new(format: &GroupFormat, template: &'a Template, overhead: Option<&Resources>) -> Result<Self, SizeError> {
        let mut each = template.requests.clone();
        overhead.into_iter().try_for_each(|overhead| combine(&mut each, overhead, Quantity::plus))?;
        let task = format.task_for(template);
        Ok(Self { template, each, task, pods: template.pods, required: 0, seen: Seen::default() })
    }

    pub(super) fn is_multi_host(&self) -> bool {
        self.template.hosts > 1
    }
}

/// Takes up to `wanted` out of `pool`.
pub(super) fn take(pool: &mut u32, wanted: u32) -> u32 {
    let taken = wanted.min(*pool);
    *pool -= taken;
    taken
}

/// Notes each pod on its batch.
pub(super) fn observe<'a>(batches: &mut [Batch<'_>], all: &[Template], peers: &[Peer<'a>]) -> Strays<'a> {
    let places: HashMap<(Role, &str), usize> = batches
        .iter()
        .enumerate()
        .map(|(index, batch)| ((batch.template.role, &*batch.template.group), index))
        .collect();
    let mut strays = Strays::default();
    // Workers outside the gang that name no group may be those of templates that were never counted.
    let mut uncounted: u64 = all.iter().map(|template| u64::from(template.pods)).sum::<u64>()
        - batches.iter().map(|batch| u64::from(batch.pods)).sum::<u64>();
    for peer in peers {
        let group = if peer.role == Role::Head { Some(HEAD_GROUP) } else { peer.pod.group(peer.role) };
        let batch = match group {
            Some(group) => places.get(&(peer.role, group)).and_then(|index| batches.get_mut(*index)),
            None if peer.is_member => {
                strays.nameless += 1;
                strays.nameless_scheduled += u32::from(peer.pod.is_scheduled);
                None
            }
            None if uncounted > 0 => {
                uncounted -= 1;
                None
            }
            // It could stand for any worker, and too small a gang beats a stuck one.
            None => batches.iter_mut().find(|batch| batch.template.role == Role::Worker && batch.pods > 0),
        };
        let is_on_task = batch.as_ref().is_some_and(|batch| peer.task == Some(&batch.task));
        if peer.is_member && !is_on_task {
            strays.tasks.push(peer.task);
        }
        let Some(batch) = batch else { continue };
        if peer.is_member {
            *(if is_on_task { &mut batch.seen.on_task } else { &mut batch.seen.off_task }) += 1;
            if let Some(requests) = &peer.pod.requests
                && peer.pod.metadata.creation_timestamp >= batch.seen.newest
            {
                batch.seen.newest = peer.pod.metadata.creation_timestamp;
                batch.each.clone_from(requests);
            }
            batch.seen.scheduled += u32::from(peer.pod.is_scheduled);
        } else {
            batch.pods = batch.pods.saturating_sub(1);
        }
        let labels = [names::RAY_NODE_TYPE, names::RAY_GROUP, sub_group_key(batch)];
        batch.seen.is_scattered |=
            !peer.is_member || labels.iter().any(|key| peer.pod.metadata.labels.filled(key).is_none());
    }
    strays
}

pub(super) fn sub_group_key(batch: &Batch<'_>) -> &'static str {
    if batch.is_multi_host() { names::RAY_REPLICA } else { names::RAY_GROUP }
}
