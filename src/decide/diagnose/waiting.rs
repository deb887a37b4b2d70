//! A pod that has no node, with what the snapshot shows of its gang and its queue.

use super::cause::Holders;
use super::snapshot::{GroupState, Neighbour};
use super::{Cause, Event, PodState, Snapshot, Stage, evidence, scale_up};
use crate::decide::GroupFormat;
use crate::decide::gang;
use crate::model::{GangSize, PodGroup, QueueFault, QueueUsage, fingerprint};

/// Queues nest less deeply than this.
const QUEUE_DEPTH_LIMIT: usize = 8;
const NAMED_HOLDER_LIMIT: usize = 3;

/// A pod that needs a node, with its gang.
pub struct Waiting<'a> {
    pub pod: &'a PodState,
    pub snapshot: &'a Snapshot,
    pub format: Option<&'static GroupFormat>,
    pub group_name: Option<&'a str>,
    pub group: Option<&'a GroupState>,
    /// The live pods of its PodGroup, or of its cluster if it has none.
    pub members: Vec<&'a PodState>,
    /// The heads and workers of its cluster that are in no PodGroup or another.
    outsiders: Vec<&'a PodState>,
}

impl<'a> Waiting<'a> {
    pub fn new(pod: &'a PodState, peers: &'a [PodState], snapshot: &'a Snapshot) -> Self {
        let format = pod.gang.map(|scheduler| &gang::backend(scheduler).groups);
        let group_of = |pod: &'a PodState| format?.group_of(&pod.outline);
        let group_name = group_of(pod);
        let live = peers.iter().filter(|peer| peer.is_live() && peer.role.is_node() == pod.role.is_node());
        let (members, outsiders) = live.partition(|peer| group_of(peer) == group_name);
        Self {
            pod,
            snapshot,
            format,
            group_name,
            group: group_name.and_then(|name| snapshot.groups.get(name)),
            members,
            outsiders,
        }
    }

    pub fn unscheduled_stage(&self) -> Stage {
        Stage::Unscheduled(self.pod.outline.scheduler().unwrap_or_default().to_owned())
    }

    pub fn unknown(&self, stage: Stage) -> Cause {
        let mut complaints = self.unscheduled().filter_map(|pod| self.snapshot.complaint_of(pod));
        let complaint =
            complaints.find(|said| evidence::says_something(said) && !said.contains("can possibly be assigned"));
        let uids = [&*self.pod.uid].into_iter().chain(self.stored_group().map(|group| &*group.uid));
        // A scheduler may fail a gang's pods, and KubeRay then makes new ones.
        let is_of_gone_pod =
            |event: &Event| event.kind == "Pod" && event.is_warning && !scale_up::is_of_autoscaler(event);
        let of_gone_pods = || Some(self.snapshot.latest_object_event(is_of_gone_pod)?.message.clone());
        let likely =
            self.complaint_of_gang().filter(|said| evidence::says_something(said)).or(complaint).map(str::to_owned);
        Cause::Unknown {
            stage,
            likely: likely.or_else(|| evidence::likely_cause(self.snapshot, uids)).or_else(of_gone_pods),
        }
    }

    /// What the scheduler says of the whole gang, where it keeps that current.
    pub fn complaint_of_gang(&self) -> Option<&'a str> {
        self.stored_group()?.status.complaint.as_deref()
    }

    /// This pod first.
    pub fn unscheduled(&self) -> impl Iterator<Item = &'a PodState> {
        std::iter::once(self.pod).chain(self.members.iter().copied().filter(|member| member.needs_node()))
    }

    pub fn count(&self, is_counted: impl Fn(&PodState) -> bool) -> u32 {
        self.members.iter().filter(|member| is_counted(member)).map(|member| member.count).sum()
    }

    pub fn stored_group(&self) -> Option<&'a PodGroup> {
        self.group?.stored.found().map(|group| &**group)
    }

    pub fn group_event(&self, is_wanted: impl Fn(&Event) -> bool) -> Option<&'a Event> {
        self.snapshot.latest_event(&self.stored_group()?.uid, is_wanted)
    }

    pub fn queue_name(&self) -> Option<&'a str> {
        self.group?.queue_name.as_deref()
    }

    /// `None` if they could not be read.
    pub fn all_queues(&self) -> Option<&'a [QueueUsage]> {
        Some(self.snapshot.surroundings.queues.get(&self.pod.gang?)?)
    }

    /// Its queue and those above it, as far as they could be read.
    pub fn queues(&self) -> impl Iterator<Item = &'a QueueUsage> {
        let all = self.all_queues().unwrap_or_default();
        let named = move |name: Option<&str>| all.iter().find(|queue| Some(&*queue.name) == name);
        std::iter::successors(named(self.queue_name()), move |queue| named(queue.parent.as_deref()))
            .take(QUEUE_DEPTH_LIMIT)
    }

    /// The other groups that its queue has let in. `None` if not all could be read.
    pub fn neighbours(&self) -> Option<impl Iterator<Item = &'a Neighbour>> {
        let own = self.stored_group()?;
        let all = self.snapshot.surroundings.groups.get(&self.pod.gang?)?;
        let (queue, uid) = (own.fields.queue_name(), fingerprint(&own.uid));
        Some(all.iter().filter(move |group| group.queue == queue && group.uid != uid))
    }

    /// An event names only those of its own namespace.
    pub fn holders(&self, holds: impl Fn(&Neighbour) -> bool) -> Holders {
        let Snapshot { namespace, is_discreet, .. } = self.snapshot;
        let all: Vec<&Neighbour> = self.neighbours().into_iter().flatten().filter(|group| holds(group)).collect();
        let title = |group: &&Neighbour| {
            let name = group.owner.clone().unwrap_or_else(|| format!("PodGroup/{}", group.name));
            if group.namespace == *namespace {
                Some(name)
            } else {
                (!is_discreet).then(|| format!("{name} in {}", group.namespace))
            }
        };
        let mut named: Vec<String> = all.iter().filter_map(title).collect();
        named.sort();
        named.truncate(NAMED_HOLDER_LIMIT);
        let describe = |group: &&Neighbour| {
            if group.namespace == *namespace {
                format!("PodGroup/{}", group.name)
            } else {
                "a gang of another namespace".to_owned()
            }
        };
        let idle = all.iter().filter(|group| !group.has_started()).map(describe).min();
        Holders { unnamed: all.len() - named.len(), named, idle }
    }

    pub fn queue_fault(&self) -> Option<QueueFault> {
        let group = self.group?;
        let by_status = self
            .queues()
            .next()
            .filter(|queue| queue.has_children)
            .map(|queue| QueueFault::NotLeaf(queue.name.clone()));
        // Someone who may not read queues still has raystamp's own event on the cluster.
        let is_unknown = group.is_queue_unchecked && self.stored_group().is_none();
        let reported = || if is_unknown { self.last_failure()?.queue_fault.clone() } else { None };
        group.queue_fault.clone().or(by_status).or_else(reported)
    }

    pub fn last_failure(&self) -> Option<&'a Event> {
        self.snapshot.latest_object_event(|event| event.reason == "PodGroupFailed")
    }

    pub fn missing_members(&self, size: &GangSize) -> Option<Cause> {
        let format = self.format?;
        // A group that is not a cluster's own may have members of which we know nothing.
        let is_whole = self.stored_group()?.owners.iter().any(Option::is_some)
            && !self.snapshot.clusters.iter().any(|cluster| cluster.has_more_pods);
        let task_of = |pod: &PodState| format.task_of(&pod.outline).or(format.default_task).map(str::to_owned);
        let count = |task: Option<&String>| self.count(|member| task.is_none() || task_of(member).as_ref() == task);
        let mut minimums = vec![(None, size.members)];
        // Volcano ignores the tasks' minimums if their sum is above minMember.
        if size.tasks.values().copied().fold(0, u32::saturating_add) <= size.members {
            minimums.extend(size.tasks.iter().map(|(task, least)| (Some(task), *least)));
        }
        let is_reported =
            || self.group_event(|event| event.reason == "NotReady" || event.message.contains("minAvailable")).is_some();
        let (task, needs) = minimums.into_iter().find(|(task, least)| count(*task) < *least)?;
        if !is_whole && !is_reported() {
            return None;
        }
        Some(Cause::MembersMissing {
            has: count(task),
            needs,
            task: task.cloned(),
            outsider: self.outsiders.first().map(|pod| pod.name.clone()),
            some_lack_tasks: task.is_some() && self.count(|member| task_of(member).is_none()) > 0,
        })
    }
}
