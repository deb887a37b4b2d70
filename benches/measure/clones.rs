//! Objects of real size. One job goes through the API server and the webhook, and the rest are its clones.

use serde_json::{Value, json};

use crate::testbed::objects::{Object, group_of, job, object, pod_of};
use crate::testbed::{plane::Plane, until};
use crate::workload::{self, KEYS};

pub const NAMESPACES: usize = 200;
pub const GANG_SIZE: usize = 11;
/// Makes a stored pod about 11 KB, and a RayJob 13 KB, as KubeRay's are.
const VARIABLES: usize = 22;
const NAME: &str = "original";
const TIME: &str = "2026-01-01T00:00:00Z";

/// The objects of one RayJob, as JSON text.
pub struct Original {
    objects: String,
    uids: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Life {
    Running,
    Stuck,
    Finished,
}

pub fn ray_job(name: &str) -> Value {
    let template = json!({"spec": workload::pod(&object("ray.io/v1", "RayCluster", name), VARIABLES)["spec"]});
    let workers = json!({"groupName": "a", "replicas": GANG_SIZE - 1, "maxReplicas": 100, "template": template});
    let spec = json!({"headGroupSpec": {"template": template}, "workerGroupSpecs": [workers]});
    let keys = json!({"metadata": {"annotations": workload::annotations(KEYS)}});
    let job = object("ray.io/v1", "RayJob", name).label("ray.io/scheduler-name", "volcano").merged(keys);
    job.spec(json!({"entrypoint": "python train.py", "rayClusterSpec": spec}))
}

pub fn cluster_of(job: &Value) -> Value {
    object("ray.io/v1", "RayCluster", job.name()).owned_by(job).spec(job["spec"]["rayClusterSpec"].clone())
}

/// The first is the head.
pub fn nth_pod(cluster: &Value, number: usize) -> Value {
    let pod = workload::pod(cluster, VARIABLES);
    let pod = if number == 0 { pod.label("ray.io/node-type", "head").label("ray.io/group", "headgroup") } else { pod };
    pod.merged(json!({"metadata": {"name": format!("{}-{number}", cluster.name())}}))
}

fn condition(kind: &str) -> Value {
    json!({"type": kind, "status": "True", "reason": "Ready", "message": "", "lastTransitionTime": TIME})
}

fn pod_status(phase: &str) -> Value {
    let id = "0123456789abcdef".repeat(4);
    let container = json!({
        "name": "ray-worker", "image": "ray", "imageID": id, "containerID": format!("containerd://{id}"), "ready": true,
        "restartCount": 0, "state": {"running": {"startedAt": TIME}},
    });
    let conditions = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady"].map(condition);
    json!({"phase": phase, "conditions": conditions, "containerStatuses": [container], "startTime": TIME})
}

fn remove_bulk(value: &mut Value) {
    const BULK: [&str; 8] =
        ["managedFields", "env", "command", "args", "livenessProbe", "readinessProbe", "volumes", "volumeMounts"];
    match value {
        Value::Object(fields) => {
            fields.retain(|name, _| !BULK.contains(&name.as_str()));
            fields.values_mut().for_each(remove_bulk);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_bulk),
        _ => {}
    }
}

impl Original {
    /// The webhook must be serving.
    pub fn of(plane: &Plane, life: Life) -> Self {
        let ray_job = plane.create(&ray_job(NAME));
        let mut objects = vec![ray_job.clone()];
        let (deployment, status) = match life {
            Life::Running => ("Running", "RUNNING"),
            Life::Stuck => ("Initializing", ""),
            Life::Finished => ("Complete", "SUCCEEDED"),
        };
        plane.set_status(
            &ray_job,
            json!({"jobDeploymentStatus": deployment, "jobStatus": status, "rayClusterName": NAME}),
        );
        if life == Life::Finished {
            let submitter = plane.create(&job(NAME).label("ray.io/originated-from-crd", "RayJob").owned_by(&ray_job));
            let spec = workload::pod(&ray_job, VARIABLES)["spec"].take();
            let pod = plane.create(&pod_of(&submitter).spec(spec).merged(json!({"metadata": {"name": NAME}})));
            plane.set_status(&pod, pod_status("Succeeded"));
            objects.extend([submitter, pod]);
        } else {
            let cluster = plane.create(&cluster_of(&ray_job));
            let pods: Vec<Value> = (0..GANG_SIZE).map(|number| plane.create(&nth_pod(&cluster, number))).collect();
            let group = plane.await_stored(&group_of(&cluster));
            if life == Life::Running {
                pods.iter().for_each(|pod| plane.bind(pod));
                pods.iter().for_each(|pod| plane.set_status(pod, pod_status("Running")));
                plane.set_status(&cluster, json!({"conditions": [condition("RayClusterProvisioned")]}));
                plane.patch(&group, json!({"status": {"phase": "Running"}})).ok();
                until("its start", || plane.get(&group).annotation_at("raystamp.io/start") == Some("done"));
            }
            objects.extend(pods.into_iter().chain([cluster, group]));
        }
        // A workload that has only just been made doesn't count as stuck.
        let aged = |object: &Value| plane.get(object).merged(json!({"metadata": {"creationTimestamp": TIME}}));
        let objects: Vec<Value> = objects.iter().map(aged).collect();
        objects.iter().for_each(|object| plane.delete_now(object));
        let uids = objects.iter().map(|object| object["metadata"]["uid"].as_str().unwrap().to_owned()).collect();
        Self { objects: json!(objects).to_string(), uids }
    }

    /// Without the bulk that raystamp never keeps, so that the API server can hold many more.
    pub fn slim(&self) -> Self {
        let mut objects = serde_json::from_str(&self.objects).unwrap();
        remove_bulk(&mut objects);
        Self { objects: objects.to_string(), uids: self.uids.clone() }
    }

    /// No two clones may have the same number.
    pub fn clone_in(&self, namespace: &str, number: usize) -> Vec<Value> {
        let mut text = self
            .objects
            .replace(NAME, &format!("j{number}"))
            .replace(r#""namespace":"default""#, &format!(r#""namespace":"{namespace}""#));
        for uid in &self.uids {
            text = text.replace(uid, &format!("{number:08}{}", &uid[8..]));
        }
        serde_json::from_str(&text).unwrap()
    }

    pub fn clone_number(&self, number: usize) -> Vec<Value> {
        self.clone_in(&namespace_of(number), number)
    }
}

pub fn namespace_of(number: usize) -> String {
    format!("team-{}", number % NAMESPACES)
}

/// With the fifty images that a kubelet reports.
pub fn node(number: usize) -> Value {
    let image = |n: usize| json!({"names": [format!("team/image-{n}@sha256:{}", "0123456789abcdef".repeat(4)), format!("team/image-{n}:1.0")], "sizeBytes": 1_000_000_000});
    let amounts = json!({"cpu": "96", "memory": "768Gi", "nvidia.com/gpu": "8", "pods": "110"});
    let status = json!({"allocatable": amounts, "capacity": amounts, "conditions": [condition("Ready")], "images": (0..50).map(image).collect::<Value>()});
    let node = object("v1", "Node", &format!("node-{number}")).merged(json!({"status": status}));
    workload::with_managed_fields(node.merged(json!({"metadata": {"labels": workload::annotations(30)}})))
}

pub fn event(number: usize) -> Value {
    let about = json!({"kind": "Pod", "name": format!("gone-{number}"), "namespace": namespace_of(number), "uid": format!("{number:036}")});
    let words = json!({"involvedObject": about, "type": "Normal", "reason": "Pulled", "message": "The image is on the node already", "lastTimestamp": TIME});
    object("v1", "Event", &format!("e{number}")).namespace(&namespace_of(number)).merged(words)
}
