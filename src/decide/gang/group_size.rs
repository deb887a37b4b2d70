//! How many pods a cluster's gang must wait for, of which tasks, and what they ask for together.

use std::collections::{BTreeMap, BTreeSet};

use super::batch::{Batch, Peer, Strays, observe, sub_group_key, take};
use super::{GroupFormat, Progress, Stage, floor};
use crate::model::{
    GangSize, Resources, Role, SizeError, SubGroup, Template, names, requests::combine, string_map::string_map,
};

/// `minMember` is an int32.
const MEMBER_LIMIT: u32 = i32::MAX.unsigned_abs();

pub struct Sizing<'a> {
    pub format: &'a GroupFormat,
    /// Those that don't join too.
    pub templates: &'a [Template],
    pub peers: &'a [Peer<'a>],
    /// A smaller size that the user asked for.
    pub min_member: Option<u32>,
    pub stage: Stage<'a>,
    /// Whether part of the cluster is better than none, once it has started.
    pub is_elastic: bool,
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
        let others = members.saturating_sub(total(batches.iter().map(|batch| batch.required))?);
        let is_elastic = self.is_elastic && self.min_member.is_none();
        let mut others = floor::lower(self.stage, is_elastic, &mut batches, &strays, others);
        let counts_only_tasks = self.format.default_task.is_some();
        if counts_only_tasks {
            share_out(&mut batches, std::mem::take(&mut others));
        }
        let members = total(batches.iter().map(|batch| batch.required).chain([others]))?;
        let mut size =
            GangSize { members: members.max(1), tasks: self.tasks(&batches, &strays), ..GangSize::default() };
        if !counts_only_tasks {
            let has_started = Progress::of(self.peers).scheduled > 0;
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
        if let Some(default) = self.format.default_task {
            for task in &strays.tasks {
                *tasks.entry(task.unwrap_or(default).to_owned()).or_default() += take(&mut standing_in, 1);
            }
        }
        tasks
    }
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

/// The size that KubeRay would give to its own group, if that has another. A running gang's grows only once the new
/// pods have nodes.
pub fn for_kuberays_group(
    format: &GroupFormat,
    templates: &[Template],
    peers: &[Peer<'_>],
    stored: &GangSize,
) -> Result<Option<GangSize>, SizeError> {
    let members = total(templates.iter().map(|template| template.pods))?;
    let scheduled = Progress::of(peers).scheduled;
    if members == stored.members || (members > stored.members && (1..members as usize).contains(&scheduled)) {
        return Ok(None);
    }
    let mut batches =
        templates.iter().map(|template| Batch::new(format, template, None)).collect::<Result<Vec<_>, _>>()?;
    batches.iter_mut().for_each(|batch| batch.required = batch.pods);
    Ok(Some(GangSize { members, resources: resources(&batches, members)?, ..stored.clone() }))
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
    for name in names {
        optional.sort_by_key(|batch| batch.each.get(name));
        let mut left = others;
        for batch in &optional {
            let count = take(&mut left, batch.pods - batch.required);
            let amount = if count > 0 { batch.each.get(name).map(|amount| (name.clone(), *amount)) } else { None };
            combine(&mut sum, &Resources::from_iter(amount), |sum, each| sum.plus(each.times(count)?))?;
        }
    }
    Ok(sum)
}
