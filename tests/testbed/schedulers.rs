//! The gang schedulers' objects, for tests that hold for both.

use serde_json::{Value, json};

use super::api::Api;
use super::objects::{GROUP_NAME, Object, cluster, group_of, object, queue};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheduler {
    Volcano,
    Kai,
}

impl Scheduler {
    pub const BOTH: [Self; 2] = [Self::Volcano, Self::Kai];

    fn pick<T>(self, volcano: T, kai: T) -> T {
        if self == Self::Volcano { volcano } else { kai }
    }

    pub fn name(self) -> &'static str {
        self.pick("volcano", "kai-scheduler")
    }

    /// In a policy's spec.
    pub fn field(self) -> &'static str {
        self.pick("volcano", "kai")
    }

    pub fn group_key(self) -> &'static str {
        self.pick(GROUP_NAME, "pod-group-name")
    }

    pub fn queue_label(self) -> &'static str {
        self.pick("volcano.sh/queue-name", "kai.scheduler/queue")
    }

    pub fn queue(self, name: &str) -> Value {
        self.pick(queue(name), object("scheduling.run.ai/v2", "Queue", name))
    }

    /// A cluster that asks for it, with the queue `q`.
    pub fn gang(self, name: &str) -> Value {
        cluster(name).label("ray.io/scheduler-name", self.name()).label(self.queue_label(), "q")
    }

    pub fn group_of(self, cluster: &Value) -> Value {
        let mut group = group_of(cluster);
        group["apiVersion"] = self.pick("scheduling.volcano.sh/v1beta1", "scheduling.run.ai/v2alpha2").into();
        group
    }

    /// Each task's minimum in a stored group, unless that is 0.
    pub fn minimums(self, group: &Value) -> Value {
        let Some(sub_groups) = group["spec"]["subGroups"].as_array() else {
            let mut tasks = group["spec"]["minTaskMember"].clone();
            tasks.as_object_mut().into_iter().for_each(|tasks| tasks.retain(|_, minimum| minimum != 0));
            return tasks;
        };
        let required = sub_groups.iter().filter(|sub_group| sub_group["minMember"] != json!(0));
        required.map(|sub_group| (sub_group["name"].as_str().unwrap(), sub_group["minMember"].clone())).collect()
    }
}

impl Api {
    /// Volcano's kinds are there already. Each scheduler gets the queue `q`.
    pub fn add_kai_and_queues(&self) {
        self.install_crds(&[("scheduling.run.ai/v2", "Queue"), ("scheduling.run.ai/v2alpha2", "PodGroup")]);
        Scheduler::BOTH.into_iter().for_each(|scheduler| drop(self.create(&scheduler.queue("q"))));
    }
}
