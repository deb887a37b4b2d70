//! How many pods a cluster's gang must wait for, of which tasks, and what they ask for together.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{GroupFormat, interface::default_task};
use crate::model::{
    GangSize, HEAD_GROUP, Pod, Quantity, Resources, Role, SizeError, StringMapExt, SubGroup, Template, names,
    requests::combine, string_map::string_map,
};

/// `minMember` is an int32.
const MEMBER_LIMIT: u32 = i32::MAX.unsigned_abs();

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
    /// What each asks for, its RuntimeClass's overhead included.
    each: Resources,
    task: &'a str,
    /// How many will join.
    pods: u32,
    /// How many of those the gang can't start without.
    required: u32,
    seen: Seen,
}

/// Of the batch's pods that exist.
#[derive(Default)]
struct Seen {
    on_task: u32,
    /// Members that missed the webhook, or were given another task.
    off_task: u32,
    scheduled: u32,
    /// Some pod is outside the gang, or lacks the labels by which a sub-group would find it.
    is_scattered: bool,
}

impl<'a> Batch<'a> {
    pub fn new(format: &GroupFormat, template: &'a Template, overhead: Option<&Resources>) -> Result<Self, SizeError> {
        let mut each = template.requests.clone();
        overhead.into_iter().try_for_each(|overhead| combine(&mut each, overhead, Quantity::plus))?;
        let task = format
            .task_in(&template.annotations, &template.labels)
            .unwrap_or(default_task(template.role, &template.group));
        Ok(Self { template, each, task, pods: template.pods, required: 0, seen: Seen::default() })
    }

    fn is_multi_host(&self) -> bool {
        self.template.hosts > 1
    }
}

/// For a gang that has started, and whose other pods have waited in vain: ask only for what is scheduled, so that each
/// pod which fits can start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OnlyScheduled {
    /// Without them, only the minimum keeps a multi-host replica whole.
    pub has_sub_groups: bool,
}

/// `batches` are those that join. `min_member` is a smaller size that the user asked for.
pub fn size(
    mut batches: Vec<Batch<'_>>,
    all: &[Template],
    peers: &[Peer<'_>],
    min_member: Option<u32>,
    only_scheduled: Option<OnlyScheduled>,
) -> Result<GangSize, SizeError> {
    let mut nameless = observe(&mut batches, all, peers);
    if let Some(OnlyScheduled { has_sub_groups }) = only_scheduled {
        for batch in batches
            .iter_mut()
            .filter(|batch| batch.template.role == Role::Worker && (has_sub_groups || !batch.is_multi_host()))
        {
            batch.pods = batch.pods.min(batch.seen.scheduled - batch.seen.scheduled % batch.template.hosts.max(1));
        }
    }
    let everyone = total(batches.iter().map(|batch| batch.pods))?;
    let members = min_member.map_or(everyone, |asked| asked.min(everyone));
    // The tasks' minimums count only while their sum is within the gang's.
    let own_minimum = |batch: &Batch<'_>| batch.pods.min(batch.template.fewest);
    let minimums_fit = total(batches.iter().map(own_minimum))? <= members;
    for batch in &mut batches {
        batch.required = match batch.template.role {
            _ if members == everyone => batch.pods,
            Role::Worker if !minimums_fit => 0,
            _ => own_minimum(batch),
        };
    }

    let has_started = peers.iter().any(|peer| peer.is_member && peer.pod.is_scheduled);
    let sub_groups = if nameless == 0 { sub_groups(&batches, has_started) } else { Vec::new() };
    let mut tasks = BTreeMap::<String, u32>::new();
    // Workers first, since a pod that doesn't say what it is will seldom be the head.
    for batch in batches.iter().rev() {
        let lacking = batch.required.saturating_sub(batch.seen.on_task);
        let elsewhere = lacking.min(batch.seen.off_task);
        let stood_in = (lacking - elsewhere).min(nameless);
        nameless -= stood_in;
        *tasks.entry(batch.task.to_owned()).or_default() += batch.required - elsewhere - stood_in;
    }
    tasks.retain(|_, minimum| *minimum > 0);
    Ok(GangSize { members: members.max(1), resources: resources(&batches, members)?, tasks, sub_groups })
}

pub fn total(mut counts: impl Iterator<Item = u32>) -> Result<u32, SizeError> {
    counts.try_fold(0, u32::checked_add).filter(|sum| *sum <= MEMBER_LIMIT).ok_or(SizeError::TooManyPods)
}

/// Notes each pod on its batch. Returns how many members don't say which group they are of.
fn observe(batches: &mut [Batch<'_>], all: &[Template], peers: &[Peer<'_>]) -> u32 {
    let places: HashMap<(Role, &str), usize> = batches
        .iter()
        .enumerate()
        .map(|(index, batch)| ((batch.template.role, &*batch.template.group), index))
        .collect();
    let mut nameless = 0;
    // Workers outside the gang that name no group may be those of templates that were never counted.
    let mut uncounted: u64 = all.iter().map(|template| u64::from(template.pods)).sum::<u64>()
        - batches.iter().map(|batch| u64::from(batch.pods)).sum::<u64>();
    for peer in peers {
        let group = if peer.role == Role::Head { Some(HEAD_GROUP) } else { peer.pod.group(peer.role) };
        let batch = match group {
            Some(group) => places.get(&(peer.role, group)).and_then(|index| batches.get_mut(*index)),
            None if peer.is_member => {
                nameless += 1;
                None
            }
            None if uncounted > 0 => {
                uncounted -= 1;
                None
            }
            // It could stand for any worker, and too small a gang beats a stuck one.
            None => batches.iter_mut().find(|batch| batch.template.role == Role::Worker && batch.pods > 0),
        };
        let Some(batch) = batch else { continue };
        if peer.is_member {
            *(if peer.task == Some(batch.task) { &mut batch.seen.on_task } else { &mut batch.seen.off_task }) += 1;
            batch.seen.scheduled += u32::from(peer.pod.is_scheduled);
        } else {
            batch.pods = batch.pods.saturating_sub(1);
        }
        let labels = [names::RAY_NODE_TYPE, names::RAY_GROUP, sub_group_key(batch)];
        batch.seen.is_scattered |=
            !peer.is_member || labels.iter().any(|key| peer.pod.metadata.labels.filled(key).is_none());
    }
    nameless
}

fn sub_group_key(batch: &Batch<'_>) -> &'static str {
    if batch.is_multi_host() { names::RAY_REPLICA } else { names::RAY_GROUP }
}

/// One for the replicas of each multi-host group. Also, while a gang with spare pods hasn't started, one for each other
/// batch: a scheduler takes required sub-groups first, and would else let the spare pods take the room of required ones.
fn sub_groups(batches: &[Batch<'_>], has_started: bool) -> Vec<SubGroup> {
    let has_spare = batches.iter().any(|batch| batch.template.made > batch.required);
    let has_single_hosts = batches
        .iter()
        .any(|batch| batch.template.role == Role::Worker && !batch.is_multi_host() && batch.template.made > 0);
    // A head that was lost is younger than the workers that wait, and the oldest is tried first.
    let goes_first = |batch: &Batch<'_>| match has_started {
        false => has_spare,
        true => batch.template.role == Role::Head && batch.seen.scheduled == 0,
    };
    let multi_host = batches.iter().filter(|batch| batch.is_multi_host());
    let others = batches
        .iter()
        .filter(|batch| has_single_hosts && goes_first(batch) && !batch.is_multi_host() && batch.required > 0);
    let sub_group = |batch: &Batch<'_>| {
        let Template { role, group, hosts, .. } = batch.template;
        let size = if batch.is_multi_host() { *hosts } else { batch.required };
        let labels = [(names::RAY_NODE_TYPE, role.name()), (names::RAY_GROUP, group)];
        SubGroup {
            name: default_task(*role, group).to_owned(),
            labels: string_map(labels),
            split_by: vec![sub_group_key(batch).to_owned()],
            size,
            required: batch.required / size,
        }
    };
    multi_host.chain(others).filter(|batch| !batch.seen.is_scattered).map(sub_group).collect()
}

/// What the required pods ask for, and for each resource the least that any others up to `members` could.
fn resources(batches: &[Batch<'_>], members: u32) -> Result<Resources, SizeError> {
    let mut sum = Resources::new();
    for batch in batches.iter().filter(|batch| batch.required > 0) {
        combine(&mut sum, &batch.each, |sum, each| sum.plus(each.times(batch.required)?))?;
    }
    let mut optional: Vec<&Batch<'_>> = batches.iter().filter(|batch| batch.pods > batch.required).collect();
    let others = members - total(batches.iter().map(|batch| batch.required))?;
    let names: BTreeSet<&String> = optional.iter().flat_map(|batch| batch.each.keys()).collect();
    for name in names.into_iter().filter(|_| others > 0) {
        optional.sort_by_key(|batch| batch.each.get(name));
        let mut left = others;
        for batch in &optional {
            let count = left.min(batch.pods - batch.required);
            left -= count;
            let amount = batch.each.get(name).filter(|_| count > 0).map(|amount| (name.clone(), *amount));
            combine(&mut sum, &Resources::from_iter(amount), |sum, each| sum.plus(each.times(count)?))?;
        }
    }
    Ok(sum)
}
