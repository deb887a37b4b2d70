//! A gang through any sequence of events, outages and changes of leader, beside small models of KubeRay and a scheduler.

use proptest::{collection::vec, prelude::*, sample::select};

use super::*;
use crate::decide::{GroupFormat, gang::backend, tests::seeded};
use crate::model::{GroupFields, Scheduler, names::RAY_REPLICA};

const TASKS: [&str; 3] = ["headgroup", "g", "h"];
const GROUP: &str = "podgroup-uid-c";
const KAIS_GRACE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug)]
enum Event {
    Scale {
        task: usize,
        replicas: u32,
        minimum: u32,
    },
    /// Those replicas lose their nodes.
    Lose {
        task: usize,
        count: u32,
    },
    /// The scheduler gets room for that many more replicas.
    Room(u32),
    Wait,
    Stop,
    /// A new leader starts, in place of any other.
    Lead,
}

fn event() -> impl Strategy<Value = Event> {
    prop_oneof![
        3 => (1..3usize, 0..3u32, 0..3u32).prop_map(|(task, minimum, more)| Event::Scale { task, replicas: minimum + more, minimum }),
        4 => (0..3usize, 1..4u32).prop_map(|(task, count)| Event::Lose { task, count }),
        4 => (1..9u32).prop_map(Event::Room),
        3 => Just(Event::Wait),
        2 => Just(Event::Stop),
        4 => Just(Event::Lead),
    ]
}

/// Counted in replicas.
#[derive(Clone, Copy, Debug, Default)]
struct Task {
    replicas: u32,
    minimum: u32,
    hosts: u32,
    made: u32,
    scheduled: u32,
}

struct World {
    scene: Scene,
    format: &'static GroupFormat,
    autoscales: bool,
    tasks: [Task; 3],
    room: u32,
    is_up: bool,
    short_since: Option<Instant>,
    /// Since when one leader has seen the gang short, and so had replacements made.
    seen_short_since: Option<Instant>,
    has_had_its_time: bool,
}

impl World {
    fn stored(&self) -> Option<GroupFields> {
        let group = self.scene.cluster.lock().get(&self.groups(), GROUP)?;
        Some(self.format.read(&serde_json::from_str(&group.to_string()).unwrap()).fields)
    }

    fn groups(&self) -> String {
        format!("{}/podgroups", self.format.resource.plural_and_group().1)
    }

    /// In replicas.
    fn asked(&self) -> Option<[u32; 3]> {
        let size = self.stored()?.size;
        assert_eq!(size.tasks.values().sum::<u32>(), size.members);
        assert!((0..3).all(|task| size.tasks[TASKS[task]].is_multiple_of(self.tasks[task].hosts)), "{size:?}");
        Some([0, 1, 2].map(|task| size.tasks[TASKS[task]] / self.tasks[task].hosts))
    }

    fn whole(&self) -> [u32; 3] {
        self.tasks.map(|task| if self.autoscales { task.minimum } else { task.replicas })
    }

    fn running(&self) -> [u32; 3] {
        self.tasks.map(|task| task.scheduled)
    }

    fn store_cluster(&self) {
        let group = |task: usize| {
            let Task { replicas, minimum, hosts, .. } = self.tasks[task];
            json!({"groupName": TASKS[task], "replicas": replicas, "minReplicas": minimum, "numOfHosts": hosts})
        };
        let mut cluster = self.scene.cluster.lock();
        let labels = json!({"ray.io/scheduler-name": backend(self.format.scheduler).label_value});
        let metadata = json!({"name": "c", "generation": cluster.events.len(), "labels": labels});
        let spec = json!({"enableInTreeAutoscaling": self.autoscales, "headGroupSpec": {}, "workerGroupSpecs": [group(1), group(2)]});
        cluster.put(CLUSTERS, json!({"apiVersion": "ray.io/v1", "metadata": metadata, "spec": spec}));
    }

    fn store_pods(&self) {
        let mut cluster = self.scene.cluster.lock();
        for (name, task) in TASKS.into_iter().zip(self.tasks) {
            for number in 0..4 * task.hosts {
                let (pod, replica) = (format!("{name}-{number}"), number / task.hosts);
                let node = if replica < task.scheduled { "n" } else { "" };
                let stored = cluster.get(PODS, &pod).map(|pod| pod["spec"]["nodeName"].clone());
                if replica >= task.made {
                    cluster.remove(PODS, &pod);
                } else if stored != Some(json!(node)) {
                    let role = if name == TASKS[0] { "head" } else { "worker" };
                    let labels = json!({"ray.io/cluster": "c", "ray.io/node-type": role, "ray.io/group": name, RAY_REPLICA: "r", self.format.task_key: name});
                    let metadata =
                        json!({"name": pod, "labels": labels, "annotations": {self.format.group_key: GROUP}});
                    cluster.put(PODS, json!({"metadata": metadata, "spec": {"nodeName": node}}));
                }
            }
        }
    }

    /// KubeRay can delete pods in an outage, and make none.
    fn kuberay(&mut self) {
        for task in &mut self.tasks {
            task.made = if self.is_up { task.replicas } else { task.made.min(task.replicas) };
            task.scheduled = task.scheduled.min(task.made);
        }
    }

    /// It binds all that the group lacks or nothing, and then what else fits.
    fn schedule(&mut self, asked: [u32; 3]) {
        let lacking = [0, 1, 2].map(|task| asked[task].saturating_sub(self.tasks[task].scheduled));
        let has_pods = self.tasks.iter().zip(asked).all(|(task, asked)| task.made >= asked);
        if let Some(room) = self.room.checked_sub(lacking.iter().sum()).filter(|_| has_pods) {
            self.room = room;
            for (task, lacking) in self.tasks.iter_mut().zip(lacking) {
                let more = self.room.min(task.made - task.scheduled - lacking);
                (task.scheduled, self.room) = (task.scheduled + lacking + more, self.room - more);
            }
        }
    }

    fn evict_if_stale(&mut self, asked: [u32; 3]) {
        if self.running() == [0; 3] || covers(self.running(), asked) || !self.format.evicts_short_gangs {
            (self.short_since, self.seen_short_since, self.has_had_its_time) = (None, None, false);
            return;
        }
        if self.is_up {
            let seen_for = self.seen_short_since.get_or_insert_with(Instant::now).elapsed();
            assert!(seen_for < KAIS_GRACE + Duration::from_secs(8), "a gang that can't recover keeps its nodes");
            self.has_had_its_time |= seen_for >= KAIS_GRACE;
        }
        let is_stale = self.short_since.get_or_insert_with(Instant::now).elapsed() >= KAIS_GRACE;
        if is_stale && self.stored().unwrap().grace_period.is_none() {
            assert!(self.has_had_its_time, "evicted because of an outage or a new leader: {:?}", self.tasks);
            self.tasks.iter_mut().for_each(|task| task.scheduled = 0);
        }
    }

    async fn apply(&mut self, event: Event) {
        match event {
            Event::Scale { task, replicas, minimum } => {
                self.tasks[task] = Task { replicas, minimum, ..self.tasks[task] };
                self.store_cluster();
            }
            Event::Lose { task, count } => {
                let task = &mut self.tasks[task];
                let lost = count.min(task.scheduled);
                (task.scheduled, task.made) = (task.scheduled - lost, task.made - lost);
                self.room = 0;
            }
            Event::Room(room) => self.room += room,
            Event::Wait => {}
            Event::Stop | Event::Lead => {
                (self.is_up, self.seen_short_since) = (matches!(event, Event::Lead), None);
                self.scene.stop();
                if self.is_up {
                    self.scene.lead(self.format).await;
                }
            }
        }
        for _ in 0..if matches!(event, Event::Wait) { 35 } else { 4 } {
            self.kuberay();
            if let Some(asked) = self.asked() {
                self.schedule(asked);
                self.evict_if_stale(asked);
            }
            self.store_pods();
            sleep(Duration::from_secs(2)).await;
        }
    }
}

fn covers(has: [u32; 3], needs: [u32; 3]) -> bool {
    has.iter().zip(needs).all(|(has, needs)| *has >= needs)
}

async fn live_through(scheduler: Scheduler, autoscales: bool, hosts: u32, events: Vec<Event>) {
    let mut cluster = Cluster::default();
    cluster.put("scheduling.run.ai/queues", json!({"metadata": {"name": "default-queue"}}));
    let task = |replicas, minimum, hosts| Task { replicas, minimum, hosts, ..Task::default() };
    let mut world = World {
        scene: Scene::without_leader(cluster),
        format: &backend(scheduler).groups,
        autoscales,
        tasks: [task(1, 1, 1), task(3, 1, 1), task(2, 2, hosts)],
        room: 0,
        is_up: false,
        short_since: None,
        seen_short_since: None,
        has_had_its_time: false,
    };
    world.store_cluster();
    // What one leader that never stopped would ask for, from what could be seen while any was up.
    let mut floor: Option<[u32; 3]> = None;
    let mut smallest = u32::MAX;
    for event in [Event::Lead].into_iter().chain(events) {
        let before = world.asked();
        world.apply(event).await;
        if !world.is_up {
            continue;
        }
        let (whole, running, asked) = (world.whole(), world.running(), world.asked().unwrap());
        let pods = |replicas: [u32; 3]| replicas[0] + replicas[1] + replicas[2] * hosts;
        if floor.is_none() && running != [0; 3] {
            // The size at which it started is in doubt only if it had grown while it waited.
            floor = Some(before.filter(|before| pods(*before) <= smallest).unwrap_or(asked));
        }
        if let Some(floor) = &mut floor {
            *floor = if covers(running, whole) { whole } else { [0, 1, 2].map(|task| floor[task].min(whole[task])) };
        }
        smallest = smallest.min(pods(asked));
        assert_eq!(asked, floor.unwrap_or(whole), "after {event:?}: {:?}", world.tasks);
    }
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn any_leader_asks_for_the_floor_and_no_outage_or_change_of_leader_costs_a_pod(
        scheduler in select(&[Scheduler::Volcano, Scheduler::Kai, Scheduler::Kai][..]),
        autoscales in any::<bool>(),
        hosts in 1..3u32,
        events in vec(event(), 1..24),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(live_through(scheduler, autoscales, hosts, events));
    }
}
