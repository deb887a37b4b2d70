//! A gang through any sequence of events, beside a small model of KubeRay and of a scheduler.

use proptest::{collection::vec, prelude::*, sample::select};

use super::{gang_size::size_with, *};
use crate::decide::Started;
use crate::model::{GangSize, names::RAY_REPLICA};

const NAMES: [&str; 2] = ["g", "h"];

#[derive(Clone, Copy, Debug)]
enum Event {
    Scale {
        group: usize,
        replicas: u32,
        minimum: u32,
    },
    /// Those replicas lose their nodes, and KubeRay makes others.
    Lose {
        group: usize,
        count: u32,
    },
    LoseHead,
    /// The scheduler has room for that many more replicas.
    Schedule(u32),
    Wait,
}

/// Counted in replicas.
#[derive(Clone, Copy, Debug, Default)]
struct Group {
    replicas: u32,
    minimum: u32,
    hosts: u32,
    scheduled: u32,
    last_whole: u32,
}

fn event() -> impl Strategy<Value = Event> {
    prop_oneof![
        2 => (0..2usize, 0..4u32, 0..3u32).prop_map(|(group, minimum, more)| Event::Scale { group, replicas: minimum + more, minimum }),
        2 => (0..2usize, 1..5u32).prop_map(|(group, count)| Event::Lose { group, count }),
        1 => Just(Event::LoseHead),
        4 => (0..9u32).prop_map(Event::Schedule),
        3 => Just(Event::Wait),
    ]
}

struct World {
    scheduler: &'static str,
    autoscales: bool,
    groups: [Group; 2],
    has_head: bool,
    has_run: bool,
    is_stalled: bool,
    stored: GangSize,
}

impl World {
    fn scheduled(&self) -> u32 {
        self.groups.iter().map(|group| group.scheduled).sum::<u32>() + u32::from(self.has_head)
    }

    fn asked_of(&self, group: usize) -> u32 {
        self.stored.tasks.get(NAMES[group]).copied().unwrap_or(0)
    }

    fn reconcile(&mut self) {
        let spec = |(name, group): (&str, &Group)| json!({"groupName": name, "replicas": group.replicas, "minReplicas": group.minimum, "numOfHosts": group.hosts});
        let cluster = gang(NAMES.into_iter().zip(&self.groups).map(spec).collect())
            .with("labels", json!({"ray.io/scheduler-name": self.scheduler}))
            .merged(json!({"spec": {"enableInTreeAutoscaling": self.autoscales}}));
        let objects = [cluster];
        let admitter = admitter(&objects, settings());
        let placed = |pod: &Value, is_scheduled: bool| {
            pod.clone().merged(json!({"spec": {"nodeName": is_scheduled.then_some("n")}}))
        };
        let mut pods = vec![placed(&stamp_from(&admitter, &head()).pod, self.has_head)];
        for (name, group) in NAMES.into_iter().zip(&self.groups) {
            let worker = pod("worker", name).merged(json!({"metadata": {"labels": {RAY_REPLICA: "r"}}}));
            let worker = stamp_from(&admitter, &worker).pod;
            pods.extend(
                (0..group.replicas * group.hosts).map(|pod| placed(&worker, pod / group.hosts < group.scheduled)),
            );
        }
        self.has_run |= self.scheduled() > 0;
        let started = self.has_run.then_some(Started { stored: &self.stored, is_stalled: self.is_stalled });
        self.stored = size_with(&objects, &pods, started).unwrap();
    }

    fn apply(&mut self, event: Event) {
        let before = self.scheduled();
        match event {
            Event::Scale { group, replicas, minimum } => {
                let group = &mut self.groups[group];
                // A tenant who lowers minReplicas has lowered the floor, and a later rise is growth.
                let last_whole = group.last_whole.min(minimum);
                *group = Group { replicas, minimum, scheduled: group.scheduled.min(replicas), last_whole, ..*group };
            }
            Event::Lose { group, count } => {
                self.groups[group].scheduled = self.groups[group].scheduled.saturating_sub(count)
            }
            Event::LoseHead => self.has_head = false,
            Event::Schedule(room) => {
                let lacking = [0, 1].map(|index| {
                    (self.asked_of(index) / self.groups[index].hosts).saturating_sub(self.groups[index].scheduled)
                });
                if let Some(mut room) = room.checked_sub(lacking.iter().sum()) {
                    self.has_head = true;
                    for (group, lacking) in self.groups.iter_mut().zip(lacking) {
                        let more = room.min(group.replicas - group.scheduled - lacking);
                        (group.scheduled, room) = (group.scheduled + lacking + more, room - more);
                    }
                }
            }
            Event::Wait => self.is_stalled = true,
        }
        self.is_stalled &= self.scheduled() == before;
        let is_whole = |group: &Group| group.scheduled >= if self.autoscales { group.minimum } else { group.replicas };
        if self.has_head && self.groups.iter().all(is_whole) {
            self.groups.iter_mut().for_each(|group| group.last_whole = group.scheduled.min(group.minimum));
        }
    }
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn a_started_gang_never_asks_for_less_than_its_floor_or_for_a_pod_that_will_not_come(
        scheduler in select(&["volcano", "kai-scheduler"][..]),
        autoscales in any::<bool>(),
        hosts in 1..3u32,
        events in vec(event(), 30),
    ) {
        let group = |hosts| Group { replicas: 3, minimum: 2, hosts, ..Group::default() };
        let groups = [group(1), group(hosts)];
        let mut world = World { scheduler, autoscales, groups, has_head: false, has_run: false, is_stalled: false, stored: GangSize::default() };
        world.reconcile();
        for event in events {
            world.apply(event);
            world.reconcile();
            let World { stored, groups, .. } = &world;
            prop_assert_eq!((stored.tasks["headgroup"], stored.tasks.values().sum::<u32>()), (1, stored.members));
            for (index, group) in groups.iter().enumerate() {
                let asked = world.asked_of(index);
                prop_assert!(asked <= group.replicas * group.hosts && asked.is_multiple_of(group.hosts), "{group:?} {stored:?}");
                let floor = if world.scheduled() > 0 { group.minimum.min(group.last_whole) } else { group.minimum };
                prop_assert!(asked >= floor * group.hosts, "below the floor: {group:?} {stored:?}");
                if world.is_stalled && world.scheduled() > 0 {
                    prop_assert!(asked <= group.scheduled.max(group.minimum) * group.hosts, "spare pods block it: {group:?} {stored:?}");
                }
            }
        }
    }
}
