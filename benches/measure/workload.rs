//! The objects that the measurements use.

use serde_json::{Map, Value, json};

use crate::testbed::objects::{Object, cluster, policy, worker};

pub const KEYS: usize = 8;
/// Gives a review of about 10 KB.
pub const VARIABLES: usize = 36;

pub fn annotations(count: usize) -> Value {
    (0..count)
        .map(|n| (format!("platform.example.com/setting-{n}"), json!(format!("a-value-of-ordinary-length-{n}"))))
        .collect()
}

pub fn parent(index: usize, keys: usize) -> Value {
    let metadata = json!({"annotations": annotations(keys), "labels": {"team": "team-0", "tier": "research"}});
    cluster(&format!("train-{index:05}"))
        .merged(json!({"metadata": metadata}))
        .annotation("kubectl.kubernetes.io/last-applied-configuration", &"x".repeat(4096))
}

/// A KubeRay worker with an init container, probes and mounts.
pub fn pod(cluster: &Value, variables: usize) -> Value {
    let variable = |n: usize| match n % 3 {
        0 => {
            json!({"name": format!("RAY_FIELD_{n}"), "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.name"}}})
        }
        _ => json!({"name": format!("RAY_SETTING_{n}"), "value": "train-head-svc.research.svc.cluster.local:6379"}),
    };
    let amounts = json!({"cpu": "16", "memory": "64Gi", "nvidia.com/gpu": "1"});
    let probe = json!({"exec": {"command": ["bash", "-c", "wget -q -O- http://localhost:52365/healthz | grep success"]}, "periodSeconds": 5, "timeoutSeconds": 2, "failureThreshold": 10});
    let container = |name: &str, variables: usize| {
        json!({
            "name": name, "image": "rayproject/ray:2.52.0", "command": ["/bin/bash", "-c", "--"],
            "args": ["until ray health-check --address \"$RAY_ADDRESS\"; do\n\tsleep 5\ndone\n".repeat(4)],
            "env": (0..variables).map(variable).collect::<Value>(), "resources": {"requests": amounts, "limits": amounts},
            "volumeMounts": [{"name": "logs", "mountPath": "/tmp/ray"}, {"name": "shared", "mountPath": "/dev/shm"}],
        })
    };
    let main = container("ray-worker", variables).merged(json!({"livenessProbe": probe, "readinessProbe": probe}));
    let volumes = json!([{"name": "logs", "emptyDir": {}}, {"name": "shared", "emptyDir": {"medium": "Memory"}}]);
    let pod = worker(cluster)
        .spec(json!({"containers": [main], "initContainers": [container("wait", 3)], "volumes": volumes}));
    let pod = pod
        .label("app.kubernetes.io/name", "kuberay")
        .label("app.kubernetes.io/created-by", "kuberay-operator")
        .label("ray.io/is-ray-node", "yes");
    pod.annotation("prometheus.io/scrape", "true").annotation("prometheus.io/port", "8080")
}

/// The API server sends managedFields too: a third of the bytes, and the densest part to parse.
pub fn with_managed_fields(pod: Value) -> Value {
    fn fields(value: &Value) -> Value {
        let entries: Map<_, _> = match value {
            Value::Object(map) => map.iter().map(|(key, value)| (format!("f:{key}"), fields(value))).collect(),
            Value::Array(items) => items
                .iter()
                .filter_map(|item| Some((format!("k:{}", json!({"name": item.get("name")?})), fields(item))))
                .collect(),
            _ => Map::new(),
        };
        entries.into()
    }
    let entry = json!({"manager": "kuberay-operator", "operation": "Update", "fieldsType": "FieldsV1", "fieldsV1": fields(&pod)});
    pod.merged(json!({"metadata": {"managedFields": [entry]}}))
}

/// Three of them match a `pod`, and each of those writes a key.
pub fn policies(count: usize) -> Vec<Value> {
    let spec = |n: usize| match n {
        0 => json!({"labels": {"copy": [{"keys": ["team"]}]}}),
        1 => {
            json!({"roles": ["worker"], "annotations": {"set": {"karpenter.sh/do-not-disrupt": "true"}, "exclude": ["secret.example.com/*"]}})
        }
        2 => {
            json!({"clusterSelector": {"matchLabels": {"tier": "research"}}, "annotations": {"default": {"example.com/owner": "nobody"}}})
        }
        _ if n.is_multiple_of(2) => {
            json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": format!("team-{n}")}}, "labels": {"set": {"cost": "x"}}})
        }
        _ => {
            json!({"clusterSelector": {"matchLabels": {"team": format!("team-{n}")}}, "labels": {"set": {"cost": "x"}}})
        }
    };
    (0..count).map(|n| policy(&format!("policy-{n}"), spec(n))).collect()
}
