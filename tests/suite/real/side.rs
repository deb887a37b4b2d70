//! One side of a comparison: a namespace, with a node and a queue of the same name.

use std::collections::BTreeSet;
use std::thread;
use std::time::{Duration, Instant};

use crate::prelude::*;
use crate::testbed::api::Api;
use crate::testbed::schedulers::Scheduler;

pub const GPU: &str = "nvidia.com/gpu";
/// Many rounds of either scheduler.
pub const A_WHILE: Duration = Duration::from_secs(20);
/// More than the 60 s after which KAI evicts a gang that is short.
pub const PAST_KAIS_GRACE: Duration = Duration::from_secs(100);

#[derive(Clone)]
pub struct Side {
    pub api: Api,
    pub scheduler: Scheduler,
    pub name: &'static str,
    pub namespace: String,
}

/// What `observe` gives as soon as that is `hoped`, or else when the time is up.
pub fn outcome<T: PartialEq>(time: Duration, mut observe: impl FnMut() -> T, hoped: T) -> T {
    let start = Instant::now();
    loop {
        let seen = observe();
        if seen == hoped || start.elapsed() > time {
            return seen;
        }
        thread::sleep(Duration::from_millis(250));
    }
}

impl Side {
    pub fn create(api: &Api, scheduler: Scheduler, name: &'static str, gpus: u32) -> Self {
        let side = Self { api: api.clone(), scheduler, name, namespace: name.to_owned() };
        side.namespaces().iter().for_each(|name| drop(api.create(&namespace(name))));
        api.create(&side.node().label("side", name));
        side.set_gpus(gpus);
        side.create_queue(name);
        side
    }

    pub fn create_queue(&self, name: &str) {
        let queue = self.scheduler.queue(name);
        if self.scheduler == Scheduler::Volcano {
            self.api.create(&queue);
            return until_eq("the queue", || self.api.get(&queue)["status"]["state"].take(), "Open");
        }
        let any = json!({"quota": -1, "limit": -1, "overQuotaWeight": 1});
        let unlimited = json!({"resources": {"cpu": any, "gpu": any, "memory": any}});
        let parent = self.api.create(&self.scheduler.queue(&format!("{name}-parent")).spec(unlimited.clone()));
        self.api.create(&queue.spec(unlimited).spec(json!({"parentQueue": parent.name()})));
    }

    pub fn limit_queue(&self, gpus: u32) {
        let limit = match self.scheduler {
            Scheduler::Volcano => json!({"capability": {GPU: gpus}}),
            Scheduler::Kai => json!({"resources": {"gpu": {"limit": gpus}}}),
        };
        self.api.patch(&self.scheduler.queue(self.name), json!({"spec": limit})).ok();
    }

    pub fn namespaces(&self) -> [String; 2] {
        [self.name.to_owned(), self.restored().namespace]
    }

    /// The same side, in its second namespace.
    pub fn restored(&self) -> Self {
        Self { namespace: format!("{}-restored", self.name), ..self.clone() }
    }

    pub fn node(&self) -> Value {
        object("v1", "Node", self.name)
    }

    pub fn set_gpus(&self, gpus: u32) {
        let amounts = json!({"cpu": "64", "memory": "256Gi", "pods": "110", GPU: gpus.to_string()});
        let ready = json!([{"type": "Ready", "status": "True"}]);
        self.api.set_status(&self.node(), json!({"capacity": amounts, "allocatable": amounts, "conditions": ready}));
    }

    /// With no kubelet to confirm a deletion, a pod must need none.
    pub fn template(&self, gpus: u32) -> Value {
        let limits = json!({"cpu": "1", "memory": "1Gi"}).merged(json!({GPU: (gpus > 0).then_some(gpus)}));
        let container = json!({"name": "ray", "image": "ray", "resources": {"limits": limits, "requests": limits}});
        json!({"spec": {"nodeSelector": {"side": self.name}, "terminationGracePeriodSeconds": 0, "containers": [container]}})
    }

    pub fn worker_group(&self, name: &str, replicas: u32, minimum: u32) -> Value {
        json!({"groupName": name, "replicas": replicas, "minReplicas": minimum, "maxReplicas": 20, "rayStartParams": {}, "template": self.template(1)})
    }

    /// It names the side's queue and no scheduler. Each worker has one GPU.
    pub fn unlabelled(&self, name: &str, replicas: u32, minimum: u32) -> Value {
        let head = json!({"rayStartParams": {}, "template": self.template(0)});
        object("ray.io/v1", "RayCluster", name)
            .namespace(&self.namespace)
            .label(self.scheduler.queue_label(), self.name)
            .spec(json!({"headGroupSpec": head, "workerGroupSpecs": [self.worker_group("a", replicas, minimum)]}))
    }

    pub fn gang(&self, name: &str, replicas: u32, minimum: u32) -> Value {
        self.unlabelled(name, replicas, minimum).label("ray.io/scheduler-name", self.scheduler.name())
    }

    /// Returns once that many of its pods run, and its PodGroup has had a moment to follow.
    pub fn run(&self, cluster: &Value, pods: usize) -> Value {
        let cluster = self.api.create(cluster);
        self.await_running(cluster.name(), pods);
        thread::sleep(Duration::from_secs(2));
        cluster
    }

    #[track_caller]
    pub fn await_running(&self, cluster: &str, pods: usize) {
        until_eq(&format!("the pods of {cluster} in {}", self.namespace), || self.running(cluster).len(), pods);
    }

    pub fn edit_workers(&self, cluster: &str, change: Value) {
        self.edit(cluster, |groups| json_patch::merge(&mut groups[0], &change));
    }

    pub fn edit(&self, cluster: &str, change: impl FnOnce(&mut Vec<Value>)) {
        let mut stored = self.api.get(&self.unlabelled(cluster, 0, 0));
        change(stored["spec"]["workerGroupSpecs"].as_array_mut().unwrap());
        self.api.patch(&stored, json!({"spec": stored["spec"]})).ok();
    }

    pub fn pods(&self, cluster: &str) -> Vec<Value> {
        let pods = self.api.list(&plain_pod().namespace(&self.namespace)).into_iter();
        let own = pods.filter(|pod| pod.label_at("ray.io/cluster") == Some(cluster));
        own.map(|pod| pod.merged(json!({"apiVersion": "v1", "kind": "Pod"}))).collect()
    }

    pub fn workers(&self, cluster: &str) -> Vec<Value> {
        self.pods(cluster).into_iter().filter(|pod| pod.label_at("ray.io/node-type") == Some("worker")).collect()
    }

    /// The names of its pods that have a node.
    pub fn running(&self, cluster: &str) -> BTreeSet<String> {
        let pods = self.pods(cluster);
        pods.iter().filter(|pod| pod["spec"]["nodeName"].is_string()).map(|pod| pod.name().to_owned()).collect()
    }

    pub fn lose(&self, pods: &[Value]) {
        pods.iter().for_each(|pod| self.api.delete(pod));
    }

    /// Each scheduler and PodGroup that some pod of the cluster names.
    pub fn gangs_of(&self, cluster: &str) -> BTreeSet<String> {
        let gang = |pod: &Value| {
            format!("{} {:?}", pod["spec"]["schedulerName"], pod.annotation_at(self.scheduler.group_key()))
        };
        self.pods(cluster).iter().map(gang).collect()
    }

    pub fn groups(&self) -> Vec<Value> {
        let like = json!({"metadata": {"uid": "", "namespace": self.namespace}});
        self.api.list(&self.scheduler.group_of(&like))
    }

    /// Returns when KAI has evicted a gang that becomes short now, and so has had its chance at any that was before.
    pub fn outlast_kais_grace(&self) {
        // KAI takes groups of one name in two namespaces for one.
        let name = format!("control-{}", self.name);
        let group = object("scheduling.run.ai/v2alpha2", "PodGroup", &name).namespace(&self.namespace);
        self.api.create(&group.spec(json!({"minMember": 2, "queue": self.name})));
        let pod = plain_pod().namespace(&self.namespace).merged(self.template(0)).annotation("pod-group-name", &name);
        let pod = pod.spec(json!({"schedulerName": "kai-scheduler"}));
        let [lost, left] = [(); 2].map(|()| self.api.create(&pod));
        until("the control to run", || {
            [&lost, &left].iter().all(|pod| self.api.get(pod)["status"]["phase"] == "Running")
        });
        self.api.delete(&lost);
        assert!(outcome(PAST_KAIS_GRACE, || self.api.get(&left).is_null(), true), "KAI evicts no gang at all");
    }
}
