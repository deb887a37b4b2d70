//! How many pods a cluster's gang must wait for, of which tasks, and what they ask for together.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{GroupFormat, Started, floor};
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
    pub(super) task: Cow<'a, str>,
    /// How many will join.
    pods: u32,
    /// How many of those the gang can't do without.
    pub(super) required: u32,
    pub(super) seen: Seen,
}

/// Of the batch's pods that exist.
#[derive(Default)]
pub(super) struct Seen {
    on_task: u32,
    /// Members that missed the webhook, or were given another task.
    pub off_task: u32,
    pub scheduled: u32,
    /// Some pod is outside the gang, or lacks the labels by which a sub-group would find it.
    is_scattered: bool,
}

/// The members that no batch's task counts.
#[derive(Default)]
pub(super) struct Strays<'a> {
    /// Those that don't say which worker group they are of.
    pub nameless: u32,
    pub nameless_scheduled: u32,
    /// The task of each, and of each member that is off its batch's task or has no batch.
    tasks: Vec<Option<&'a str>>,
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

pub struct Sizing<'a> {
    pub format: &'a GroupFormat,
    /// Those that don't join too.
    pub templates: &'a [Template],
    pub peers: &'a [Peer<'a>],
    /// A smaller size that the user asked for.
    pub min_member: Option<u32>,
    pub started: Option<Started<'a>>,
    /// Whether no more pods will join.
    pub is_closed: bool,
}

impl Sizing<'_> {
    /// `batches` are those that join.
    pub fn size(&self, mut batches: Vec<Batch<'_>>) -> Result<GangSize, SizeError> {
        let strays = observe(&mut batches, self.templates, self.peers);
        if self.is_closed {
            let mut nameless = strays.nameless;
            for batch in batches.iter_mut().rev() {
                let present = batch.pods.min(batch.seen.on_task + batch.seen.off_task);
                batch.pods = present + take(&mut nameless, batch.pods - present);
            }
        }
        let everyone = total(batches.iter().map(|batch| batch.pods))?;
        let members = self.min_member.map_or(everyone, |asked| asked.min(everyone));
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
        // These may be of any worker group.
        let mut others = members.saturating_sub(total(batches.iter().map(|batch| batch.required))?);
        let counts_only_tasks = self.format.default_task.is_some();
        if counts_only_tasks {
            share_out(&mut batches, std::mem::take(&mut others));
        }
        if let Some(started) = self.started {
            others = floor::lower(self.format, started, &mut batches, &strays, others, minimums_fit);
        }
        let members = total(batches.iter().map(|batch| batch.required).chain([others]))?;
        let mut size =
            GangSize { members: members.max(1), tasks: self.tasks(&batches, &strays), ..GangSize::default() };
        if !counts_only_tasks {
            let has_started = self.peers.iter().any(|peer| peer.is_member && peer.pod.is_scheduled);
            size.resources = resources(&batches, members)?;
            if strays.nameless == 0 {
                size.sub_groups = sub_groups(self.format, &batches, has_started);
            }
        }
        Ok(size)
    }

    fn tasks(&self, batches: &[Batch<'_>], strays: &Strays<'_>) -> BTreeMap<String, u32> {
        let mut tasks = BTreeMap::<String, u32>::new();
        let (mut nameless, mut standing_in) = (strays.nameless, 0);
        // Workers first, since a pod that doesn't say what it is will seldom be the head.
        for batch in batches.iter().rev() {
            let lacking = batch.required.saturating_sub(batch.seen.on_task);
            let elsewhere = lacking.min(batch.seen.off_task);
            let stand_ins = elsewhere + take(&mut nameless, lacking - elsewhere);
            standing_in += stand_ins;
            *tasks.entry(batch.task.to_string()).or_default() += batch.required - stand_ins;
        }
        match self.format.default_task {
            Some(default) => {
                for task in &strays.tasks {
                    *tasks.entry(task.unwrap_or(default).to_owned()).or_default() += take(&mut standing_in, 1);
                }
            }
            None => tasks.retain(|_, minimum| *minimum > 0),
        }
        tasks
    }
}

/// Takes up to `wanted` out of `pool`.
pub(super) fn take(pool: &mut u32, wanted: u32) -> u32 {
    let taken = wanted.min(*pool);
    *pool -= taken;
    taken
}

/// Makes `count` more pods required, in whole replicas: first those that are scheduled, then in the order of the spec.
fn share_out(batches: &mut [Batch<'_>], mut count: u32) {
    let limits: [fn(&Batch<'_>) -> u32; 2] = [|batch| batch.pods.min(batch.seen.scheduled), |batch| batch.pods];
    for limit in limits {
        for batch in batches.iter_mut() {
            let room = limit(batch).saturating_sub(batch.required);
            batch.required += take(&mut count, room);
        }
    }
    for batch in batches {
        let whole = batch.required.checked_next_multiple_of(batch.template.hosts);
        batch.required = whole.unwrap_or(batch.required).min(batch.pods);
    }
}

pub fn total(mut counts: impl Iterator<Item = u32>) -> Result<u32, SizeError> {
    counts.try_fold(0, u32::checked_add).filter(|sum| *sum <= MEMBER_LIMIT).ok_or(SizeError::TooManyPods)
}

/// Notes each pod on its batch.
fn observe<'a>(batches: &mut [Batch<'_>], all: &[Template], peers: &[Peer<'a>]) -> Strays<'a> {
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

fn sub_group_key(batch: &Batch<'_>) -> &'static str {
    if batch.is_multi_host() { names::RAY_REPLICA } else { names::RAY_GROUP }
}

/// One for the replicas of each multi-host group. Also, in a gang with spare pods, one for each other batch that is short:
/// a scheduler takes required sub-groups first, and would else let the spare pods take the room of required ones.
fn sub_groups(format: &GroupFormat, batches: &[Batch<'_>], has_started: bool) -> Vec<SubGroup> {
    let has_spare = batches.iter().any(|batch| batch.template.made > batch.required);
    let has_single_hosts = batches
        .iter()
        .any(|batch| batch.template.role == Role::Worker && !batch.is_multi_host() && batch.template.made > 0);
    // A head that was lost is younger than the workers that wait, and the oldest is tried first.
    let goes_first = |batch: &Batch<'_>| {
        batch.seen.scheduled < batch.required && (has_spare || (has_started && batch.template.role == Role::Head))
    };
    let multi_host = batches.iter().filter(|batch| batch.is_multi_host());
    let others = batches.iter().filter(|batch| has_single_hosts && goes_first(batch) && !batch.is_multi_host());
    let sub_group = |batch: &Batch<'_>| {
        let Template { role, group, hosts, .. } = batch.template;
        let size = if batch.is_multi_host() { *hosts } else { batch.required };
        let labels = [(names::RAY_NODE_TYPE, role.name()), (names::RAY_GROUP, group)];
        SubGroup {
            name: format.derived_task(*role, group).into_owned(),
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
