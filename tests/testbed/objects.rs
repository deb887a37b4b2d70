//! Small objects that the real CRDs accept.

use serde_json::{Value, json};

pub const GROUP_NAME: &str = "scheduling.k8s.io/group-name";
pub const BULK: &str = "example.com/bulk";
pub const TASK_SPEC: &str = "volcano.sh/task-spec";

pub fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

pub fn template() -> Value {
    let resources = json!({"requests": {"cpu": "1", "memory": "1Gi"}});
    json!({"spec": {"containers": [{"name": "ray", "image": "ray", "resources": resources}]}})
}

pub fn cluster_spec(groups: &[(&str, u32)]) -> Value {
    let groups = groups.iter().map(|(name, replicas)| {
        json!({"groupName": name, "replicas": replicas, "minReplicas": 0, "maxReplicas": 1000, "rayStartParams": {}, "template": template()})
    });
    json!({"headGroupSpec": {"rayStartParams": {}, "template": template()}, "workerGroupSpecs": groups.collect::<Vec<_>>()})
}

pub fn cluster(name: &str) -> Value {
    object("ray.io/v1", "RayCluster", name).spec(cluster_spec(&[("a", 2)]))
}

/// A cluster that asks for Volcano.
pub fn gang(name: &str) -> Value {
    cluster(name).label("ray.io/scheduler-name", "volcano")
}

/// The PodGroup that raystamp makes for a stored cluster.
pub fn group_of(cluster: &Value) -> Value {
    let name = format!("podgroup-{}", cluster["metadata"]["uid"].as_str().unwrap());
    pod_group(&name).namespace(cluster["metadata"]["namespace"].as_str().unwrap())
}

pub fn policy(name: &str, spec: Value) -> Value {
    object("raystamp.io/v1alpha1", "RayPodPolicy", name).spec(spec)
}

pub fn namespace(name: &str) -> Value {
    object("v1", "Namespace", name)
}

pub fn queue(name: &str) -> Value {
    object("scheduling.volcano.sh/v1beta1", "Queue", name).spec(json!({"weight": 1}))
}

pub fn ray_job(name: &str) -> Value {
    object("ray.io/v1", "RayJob", name).spec(json!({"entrypoint": "true", "rayClusterSpec": cluster_spec(&[("a", 2)])}))
}

pub fn job(name: &str) -> Value {
    let template = template().spec(json!({"restartPolicy": "Never"}));
    object("batch/v1", "Job", name).spec(json!({"template": template}))
}

pub fn pod_group(name: &str) -> Value {
    object("scheduling.volcano.sh/v1beta1", "PodGroup", name).spec(json!({"minMember": 1}))
}

pub fn plain_pod() -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "pod-"}, "spec": template()["spec"]})
}

/// A pod as KubeRay makes it.
pub fn node(cluster: &Value, node_type: &str, group: &str) -> Value {
    let pod = plain_pod().label("ray.io/cluster", cluster.name()).label("ray.io/node-type", node_type);
    pod.label("ray.io/group", group).owned_by(cluster)
}

pub fn head(cluster: &Value) -> Value {
    node(cluster, "head", "headgroup")
}

pub fn worker(cluster: &Value) -> Value {
    node(cluster, "worker", "a")
}

/// The pod that the Job controller would make.
pub fn pod_of(job: &Value) -> Value {
    let mut pod = plain_pod().owned_by(job);
    pod["metadata"]["labels"] = job["spec"]["template"]["metadata"]["labels"].clone();
    pod
}

/// With nearly as many bytes of annotations as the API server takes.
pub fn bulky(object: Value) -> Value {
    object.annotation(BULK, &"x".repeat(250_000))
}

pub fn placed(pod: Value) -> Value {
    pod.spec(json!({"nodeName": "n"}))
}

pub trait Object: Sized {
    fn merged(self, patch: Value) -> Self;
    fn name(&self) -> &str;
    fn annotation_at(&self, key: &str) -> Option<&str>;
    fn label_at(&self, key: &str) -> Option<&str>;

    fn spec(self, spec: Value) -> Self {
        self.merged(json!({"spec": spec}))
    }

    fn annotation(self, key: &str, value: &str) -> Self {
        self.merged(json!({"metadata": {"annotations": {key: value}}}))
    }

    fn label(self, key: &str, value: &str) -> Self {
        self.merged(json!({"metadata": {"labels": {key: value}}}))
    }

    fn namespace(self, namespace: &str) -> Self {
        self.merged(json!({"metadata": {"namespace": namespace}}))
    }

    fn on_volcano(self) -> Self {
        self.spec(json!({"schedulerName": "volcano"}))
    }

    fn owned_by(self, owner: &Value) -> Self {
        let metadata = &owner["metadata"];
        let uid = metadata["uid"].as_str().unwrap_or("no-uid");
        let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": uid, "controller": true});
        self.merged(json!({"metadata": {"namespace": metadata["namespace"], "ownerReferences": [reference]}}))
    }
}

impl Object for Value {
    fn merged(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self, &patch);
        self
    }

    fn name(&self) -> &str {
        self["metadata"]["name"].as_str().unwrap()
    }

    fn annotation_at(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    fn label_at(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }
}
