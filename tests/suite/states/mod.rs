//! Small states of a workload, each with its right answer. The tests of `explain` read them from a file and from an API
//! server. Statuses and events are modelled on the source of the kubelet, KubeRay, Volcano, KAI and Kueue.

/// A test for each state, by its name, and `all` for the tests that go through every state.
macro_rules! named_states {
    ($($name:ident: $state:expr,)*) => {
        pub fn all() -> Vec<State> {
            vec![$($state),*]
        }

        $(#[test]
        fn $name() {
            let state: State = $state;
            assert_eq!(state.fault_in(&state.explain(&["-o", "json"]).ok()), None);
        })*
    };
}

mod alarms;
mod containers;
mod inside_ray;
mod operators;
mod scheduling;
mod timelines;

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use crate::prelude::*;
use crate::testbed::{process::Finished, schedulers::Scheduler};

pub const HEAD: &str = "Pod/c-head-1";
pub const WORKER: &str = "Pod/c-a-worker-1";
pub const OTHER_WORKER: &str = "Pod/c-a-worker-2";
pub const SUBMITTER: &str = "Pod/j-1";
pub const CLUSTER: &str = "RayCluster/c";
pub const JOB: &str = "RayJob/j";
pub const SERVICE: &str = "RayService/s";
pub const GROUP: &str = "PodGroup/podgroup-uid-of-raycluster-c";

#[derive(Clone, Default)]
pub struct State {
    pub target: String,
    /// Owners come before what they own.
    pub objects: Vec<Value>,
    /// By the name of the file.
    pub logs: Vec<(String, String)>,
    /// When its answer was right. A slow test must not age it.
    pub saved_at: Option<String>,
    /// The state, and then the reason if there is one.
    pub verdict: &'static str,
    /// Each stands in the cause, the fix or the detail.
    pub words: &'static [&'static str],
    /// Reasons that are true as well, and that show once some evidence is gone.
    pub lesser_reasons: &'static [&'static str],
}

pub fn all() -> Vec<State> {
    [containers::all(), operators::all(), scheduling::all(), alarms::all(), inside_ray::all()].concat()
}

pub fn ago(seconds: i64) -> String {
    format!("{:.0}", Timestamp::now() - SignedDuration::from_secs(seconds))
}

/// The state and the first reason in the JSON of `explain`, and the words that go with them.
pub fn verdict_in(json: &str) -> (String, String) {
    let explained: Value = serde_json::from_str(json).unwrap();
    let first = [&explained["pending"], &explained["failure"]].into_iter().find(|found| !found.is_null());
    let first = first.unwrap_or(&Value::Null);
    let join = |parts: &[&Value]| parts.iter().filter_map(|part| part.as_str()).collect::<Vec<_>>().join(" ");
    (join(&[&explained["state"], &first["reason"]]), join(&[&first["cause"], &first["fix"], &explained["detail"]]))
}

pub fn title(object: &Value) -> String {
    format!("{}/{}", object["kind"].as_str().unwrap(), object.name())
}

fn with_uid(object: Value) -> Value {
    let uid = format!("uid-of-{}", title(&object).replace('/', "-").to_lowercase());
    json!({"metadata": {"creationTimestamp": ago(3600)}}).merged(object).merged(json!({"metadata": {"uid": uid}}))
}

fn named(pod: Value, title: &str) -> Value {
    pod.merged(json!({"metadata": {"generateName": null, "name": title.trim_start_matches("Pod/")}}))
}

pub fn condition(kind: &str, status: &str, reason: &str, message: &str) -> Value {
    json!({"type": kind, "status": status, "reason": reason, "message": message})
}

/// The status of a pod whose one container has this status.
pub fn pod_status(phase: &str, container: Value) -> Value {
    let ready = if container["ready"] == true { "True" } else { "False" };
    let container = json!({"name": "ray", "image": "ray", "ready": false}).merged(container);
    let conditions = ["Ready", "ContainersReady"].map(|kind| condition(kind, ready, "", ""));
    json!({"phase": phase, "conditions": conditions, "containerStatuses": [container]})
}

pub fn ready_pod() -> Value {
    pod_status("Running", json!({"ready": true, "state": {"running": {}}}))
}

pub fn event(about: &Value, severity: &str, reason: &str, message: &str) -> Value {
    let metadata = &about["metadata"];
    let namespace = metadata["namespace"].as_str().unwrap_or("default");
    let involved = json!({"kind": about["kind"], "name": about.name(), "namespace": namespace, "uid": metadata["uid"]});
    let event = json!({"involvedObject": involved, "type": severity, "reason": reason, "message": message, "lastTimestamp": ago(0)});
    let name = format!("{}.{}.{}", about.name(), reason, message.len()).to_lowercase();
    object("v1", "Event", &name).merged(event).namespace(namespace)
}

impl State {
    /// A head and two workers of one CPU each, which all run.
    fn cluster() -> Self {
        Self { target: CLUSTER.to_owned(), ..Self::default() }.with_cluster(cluster("c"))
    }

    fn job() -> Self {
        let status = json!({"rayClusterName": "c", "jobDeploymentStatus": "Running", "jobStatus": "RUNNING"});
        let state = Self::only(ray_job("j")).status(JOB, status);
        let labels = json!({"ray.io/originated-from-crd": "RayJob", "ray.io/originated-from-cr-name": "j"});
        let submitter = with_uid(job("j").owned_by(state.object(JOB)).merged(json!({"metadata": {"labels": labels}})));
        let pod = named(placed(plain_pod()), SUBMITTER).owned_by(&submitter).label("job-name", "j");
        let pod = pod.label("raystamp.io/submitter", "true").merged(json!({"status": ready_pod()}));
        let cluster = cluster("c").owned_by(state.object(JOB));
        state.with_cluster(cluster).with(submitter).with(pod)
    }

    /// Its cluster has no pods, and it has no submitter.
    fn new_job() -> Self {
        let status = json!({"jobDeploymentStatus": "Initializing", "jobStatus": null});
        Self::job().status(JOB, status).without(&[SUBMITTER, "Job/j"]).with_no_pods()
    }

    fn service() -> Self {
        let service =
            object("ray.io/v1", "RayService", "s").spec(json!({"rayClusterConfig": cluster_spec(&[("a", 2)])}));
        let ready = condition("Ready", "True", "NonZeroServeEndpoints", "");
        let state = Self::only(service)
            .status(SERVICE, json!({"activeServiceStatus": {"rayClusterName": "c"}, "conditions": [ready]}));
        let cluster = cluster("c").owned_by(state.object(SERVICE));
        state.with_cluster(cluster)
    }

    /// A gang whose pods have no node, in the queue `q`, beside a node of 8 CPUs.
    fn gang(scheduler: Scheduler) -> Self {
        let state = Self { target: CLUSTER.to_owned(), ..Self::default() }.with_cluster(scheduler.gang("c"));
        let group = scheduler.group_of(state.object(CLUSTER)).owned_by(state.object(CLUSTER));
        let group = group.spec(json!({"minMember": 3, "minResources": {"cpu": "3"}, "queue": "q"}));
        let member = json!({}).annotation(scheduler.group_key(), group.name());
        let member = member.spec(json!({"schedulerName": scheduler.name()}));
        let state = state.with(group).with(scheduler.queue("q")).with_node("n", "8", json!({})).unprovisioned();
        [HEAD, WORKER, OTHER_WORKER]
            .iter()
            .fold(state, |state, pod| state.unscheduled(pod, "").edit(pod, member.clone()))
    }

    fn only(object: Value) -> Self {
        Self { target: title(&object), ..Self::default() }.with(object)
    }

    fn with_cluster(self, cluster: Value) -> Self {
        let status = json!({"conditions": [condition("RayClusterProvisioned", "True", "", "")]});
        let cluster = with_uid(cluster).namespace("default").merged(json!({"status": status}));
        let pods =
            [named(head(&cluster), HEAD), named(worker(&cluster), WORKER), named(worker(&cluster), OTHER_WORKER)];
        let pods = pods.map(|pod| placed(pod).merged(json!({"status": ready_pod()})));
        pods.into_iter().fold(self.with(cluster), Self::with)
    }

    fn with_node(self, name: &str, cpu: &str, rest: Value) -> Self {
        let status = json!({"status": {"allocatable": {"cpu": cpu, "memory": "64Gi"}}});
        self.with(object("v1", "Node", name).merged(status).merged(rest))
    }

    fn with_no_pods(self) -> Self {
        self.without(&[HEAD, WORKER, OTHER_WORKER]).unprovisioned()
    }

    fn unprovisioned(self) -> Self {
        let head = condition("HeadPodReady", "False", "HeadPodNotFound", "Head Pod not found");
        self.status(CLUSTER, json!({"conditions": [head]}))
    }

    fn with(mut self, object: Value) -> Self {
        self.objects.push(with_uid(object));
        self
    }

    fn without(mut self, titles: &[&str]) -> Self {
        self.objects.retain(|object| !titles.contains(&&*title(object)));
        self
    }

    fn object(&self, wanted: &str) -> &Value {
        self.objects.iter().find(|object| title(object) == wanted).unwrap()
    }

    fn edit(mut self, wanted: &str, patch: Value) -> Self {
        json_patch::merge(self.objects.iter_mut().find(|object| title(object) == wanted).unwrap(), &patch);
        self
    }

    fn status(self, title: &str, status: Value) -> Self {
        self.edit(title, json!({"status": status}))
    }

    fn unscheduled(self, pod: &str, complaint: &str) -> Self {
        let conditions =
            (!complaint.is_empty()).then(|| [condition("PodScheduled", "False", "Unschedulable", complaint)]);
        let status = json!({"phase": "Pending", "containerStatuses": null, "conditions": conditions});
        self.edit(pod, json!({"spec": {"nodeName": null}, "status": status}))
    }

    fn event(self, about: &str, severity: &str, reason: &str, message: &str) -> Self {
        let event = event(self.object(about), severity, reason, message);
        self.with(event)
    }

    fn warning(self, about: &str, reason: &str, message: &str) -> Self {
        self.event(about, "Warning", reason, message)
    }

    /// Every other object is an hour old.
    fn just_made(self, title: &str) -> Self {
        self.edit(title, json!({"metadata": {"creationTimestamp": ago(1)}}))
    }

    fn aged(self, event: &str, seconds: i64) -> Self {
        self.edit(event, json!({"lastTimestamp": ago(seconds)}))
    }

    fn log(mut self, file: &str, text: &str) -> Self {
        self.logs.push((file.to_owned(), text.to_owned()));
        self
    }

    /// From files that show when they were saved.
    pub fn explain(&self, flags: &[&str]) -> Finished {
        let folder = tempfile::tempdir().unwrap();
        let record = object("explain.raystamp.io/v1", "Record", "saved")
            .merged(json!({"time": self.saved_at.clone().unwrap_or_else(|| ago(0))}));
        let objects = json!({"apiVersion": "v1", "kind": "List", "items": ([&self.objects[..], &[record]].concat())});
        for (name, text) in self.logs.iter().chain([&("objects.json".to_owned(), objects.to_string())]) {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        raystamp(&[&["explain", &self.target.to_lowercase(), "-f", folder.path().to_str().unwrap()], flags].concat())
    }

    fn asked_as(self, target: &str) -> Self {
        Self { target: target.to_owned(), ..self }
    }

    fn is(self, verdict: &'static str, words: &'static [&'static str]) -> Self {
        Self { verdict, words, saved_at: Some(ago(0)), ..self }
    }

    fn or_less(self, lesser_reasons: &'static [&'static str]) -> Self {
        Self { lesser_reasons, ..self }
    }

    /// What is wrong with the JSON of `explain`, if anything.
    pub fn fault_in(&self, json: &str) -> Option<String> {
        let (verdict, words) = verdict_in(json);
        let is_right = verdict == self.verdict && self.words.iter().all(|word| words.contains(word));
        (!is_right).then(|| format!("wanted {} {:?}, got {verdict}: {words}", self.verdict, self.words))
    }
}
