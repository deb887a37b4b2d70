//! Real Ray under real KubeRay and Volcano, on the real node of `scripts/node`, with the default chart.

mod faults;
mod healthy;
mod idle;

use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{path::Path, thread};

use super::programs;
use crate::prelude::*;
use crate::states::verdict_in;
use crate::testbed::{api::Api, process::tool, schedulers::Scheduler};

/// Ray starts slowly beside a busy loop.
const PATIENCE: Duration = Duration::from_secs(400);

/// The programs end with the node's namespaces.
static NODE: LazyLock<Api> = LazyLock::new(|| {
    let variable = |name| std::env::var(name).expect("use scripts/test --real, as root");
    let api = Api::new(variable("RAYSTAMP_TEST_NODE_URL"), Path::new(&variable("RAYSTAMP_TEST_NODE_FOLDER")));
    if api.try_create(&namespace("raystamp")).code == 201 {
        programs::install_kuberay(&api);
        std::mem::forget((programs::scheduler(&api, Scheduler::Volcano), programs::kuberay(&api, &[], None)));
        let gpus = json!({"nvidia.com/gpu": "8"});
        api.set_status(&object("v1", "Node", "node"), json!({"capacity": gpus, "allocatable": gpus}));
        let mut helm = tool("helm");
        helm.env("KUBECONFIG", &api.kubeconfig).args(["install", "raystamp", "--namespace=raystamp", "--wait"]);
        finish(helm.arg(root().join("charts/raystamp"))).ok();
    }
    api
});

/// A namespace of one test's own, where the user `tenant` has the role `view`.
pub struct Team {
    pub api: &'static Api,
    pub name: String,
}

pub fn template(container: Value) -> Value {
    let resources = json!({"requests": {"cpu": "20m"}});
    let env = json!([
        {"name": "RAY_START_ULIMIT_OPEN_FILES", "value": "4096"},
        {"name": "PYTHONUNBUFFERED", "value": "never-saved"},
    ]);
    let mounts = json!([{"name": "code", "mountPath": "/home/ray"}]);
    let ray = json!({"name": "ray", "image": "localhost/ray:new", "resources": resources, "env": env, "volumeMounts": mounts});
    let volumes = json!([{"name": "code", "configMap": {"name": "code"}}]);
    json!({"spec": {"containers": [ray.merged(container)], "volumes": volumes, "terminationGracePeriodSeconds": 3}})
}

fn start_params(cpus: u32) -> Value {
    json!({"num-cpus": cpus.to_string(), "object-store-memory": "100000000"})
}

/// Each of its pods has one CPU.
pub fn workers(replicas: u32, max: u32) -> Value {
    json!({"groupName": "w", "replicas": replicas, "minReplicas": replicas, "maxReplicas": max, "rayStartParams": start_params(1), "template": template(json!({}))})
}

/// The head has a CPU only if there is no worker group.
pub fn spec(groups: &[Value]) -> Value {
    let head = json!({"rayStartParams": start_params(groups.is_empty().into()), "template": template(json!({}))});
    json!({"rayVersion": "2.61.0", "authOptions": {"mode": "token"}, "headGroupSpec": head, "workerGroupSpecs": groups})
}

pub fn autoscaled(groups: &[Value]) -> Value {
    let options = json!({"version": "v2", "idleTimeoutSeconds": 10, "resources": {"requests": {"cpu": "20m"}}});
    spec(groups).merged(json!({"enableInTreeAutoscaling": true, "autoscalerOptions": options}))
}

pub fn ray_cluster(spec: Value) -> Value {
    object("ray.io/v1", "RayCluster", "c").spec(spec)
}

/// With no cluster of its own, it runs on `c`.
pub fn job_of(name: &str, work: &str, cluster: Option<Value>) -> Value {
    let selector = cluster.is_none().then(|| json!({"ray.io/cluster": "c"}));
    let submitter = json!({"name": "ray-job-submitter", "image": "localhost/ray:new"});
    object("ray.io/v1", "RayJob", name).spec(json!({
        "entrypoint": format!("python work.py {work}"), "rayClusterSpec": cluster, "clusterSelector": selector,
        "submitterPodTemplate": {"spec": {"restartPolicy": "Never", "containers": [submitter]}},
    }))
}

pub fn service_of(cluster: Value, import_path: &str, cpus: u32) -> Value {
    let config = json!({"applications": [{"name": "hello", "import_path": import_path, "args": {"cpus": cpus}}]});
    object("ray.io/v1", "RayService", "s")
        .spec(json!({"rayClusterConfig": cluster, "serveConfigV2": config.to_string()}))
}

fn target_of(object: &Value) -> String {
    crate::states::title(object).to_lowercase()
}

impl Team {
    pub fn new() -> Self {
        let api = &*NODE;
        let own = api.create(&namespace("").merged(json!({"metadata": {"name": null, "generateName": "team-"}})));
        let team = Self { api, name: own.name().to_owned() };
        team.create(object("v1", "ConfigMap", "code").merged(json!({"data": {"work.py": include_str!("work.py")}})));
        api.kubectl(&["create", "rolebinding", "view", "--clusterrole=view", "--user=tenant", "-n", &team.name]).ok();
        team
    }

    pub fn create(&self, object: Value) -> Value {
        self.api.create(&object.namespace(&self.name))
    }

    /// As the fix for a RayJob says.
    pub fn apply_again(&self, object: Value) -> Value {
        self.api.kubectl(&["delete", "-n", &self.name, &target_of(&object), "--cascade=foreground"]).ok();
        self.create(object)
    }

    pub fn pods(&self, role: &str) -> Vec<Value> {
        let pods = self.api.list(&plain_pod().namespace(&self.name)).into_iter();
        pods.filter(|pod| pod.label_at("ray.io/node-type") == Some(role))
            .map(|pod| pod.merged(json!({"apiVersion": "v1", "kind": "Pod"})))
            .collect()
    }

    pub fn status(&self, object: &Value) -> Value {
        self.api.get(object)["status"].take()
    }

    pub fn raystamp(&self, args: &[&str]) -> String {
        raystamp(
            &[args, &["-n", &self.name, "-o", "json", "--kubeconfig", self.api.kubeconfig.to_str().unwrap()]].concat(),
        )
        .ok()
    }

    /// As the tenant.
    pub fn explain(&self, object: &Value, flags: &[&str]) -> String {
        self.raystamp(&[&["explain", &target_of(object), "--as=tenant"], flags].concat())
    }

    /// The reason and the message of each event of raystamp's that is not Normal.
    pub fn warnings(&self) -> Vec<String> {
        let events = self.api.list(&object("v1", "Event", "").namespace(&self.name)).into_iter();
        let ours = events.filter(|event| event["source"]["component"] == "raystamp" && event["type"] == "Warning");
        ours.map(|event| format!("{} {}", event["reason"].as_str().unwrap(), event["message"].as_str().unwrap()))
            .collect()
    }

    /// Calls `look` every 2 s, until that has no complaint left.
    #[track_caller]
    pub fn wait(&self, mut look: impl FnMut() -> Option<String>) {
        let start = Instant::now();
        while let Some(complaint) = look() {
            assert!(start.elapsed() < PATIENCE, "gave up in {}: {complaint}", self.name);
            thread::sleep(Duration::from_secs(2));
        }
    }

    /// The files that `--save` writes must give the same answer.
    #[track_caller]
    pub fn explain_and_save(&self, object: &Value) -> String {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path().to_str().unwrap();
        let live = self.explain(object, &["--save", folder]);
        let saved = raystamp(&["explain", &target_of(object), "-f", folder, "-o", "json"]).ok();
        let answer = |json: &str| {
            let all: Value = serde_json::from_str(json).unwrap();
            ["state", "detail", "pending", "failure"].map(|field| all[field].clone())
        };
        assert_eq!(answer(&saved), answer(&live));
        assert!(!std::fs::read_to_string(format!("{folder}/objects.json")).unwrap().contains("never-saved"));
        live
    }

    #[track_caller]
    pub fn await_answer(&self, object: &Value, verdict: &str, words: &[&str]) {
        self.wait(|| {
            let live = self.explain_and_save(object);
            let (said_verdict, said) = verdict_in(&live);
            let is_right = said_verdict == verdict && words.iter().all(|word| said.contains(word));
            (!is_right).then(|| format!("wanted {verdict} {words:?}, got {said_verdict}: {said}"))
        });
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        if thread::panicking() {
            let state = self.api.kubectl(&["get", "pods,events", "-n", &self.name]).stdout;
            state.lines().for_each(|line| eprintln!("{}", line.chars().take(400).collect::<String>()));
        }
        self.api.delete(&namespace(&self.name));
    }
}
