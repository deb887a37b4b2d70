//! The dry-run pod by which `raystamp doctor` proves that the API server reaches the webhook.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::model::names;

/// The probe annotation's value until the webhook replaces it with an `Echo`.
pub const QUESTION: &str = "?";

#[derive(Debug, Deserialize, Serialize)]
pub struct Echo {
    pub version: String,
    pub enforcing: bool,
    /// Why the webhook could not look up the pod's parent.
    pub problem: Option<String>,
    /// Whether that was for want of a right.
    pub is_forbidden: bool,
    /// On policies that can't work as they are written.
    pub warnings: Vec<String>,
    pub missing_rights: Vec<String>,
}

/// Ray pods to try in turn, at the `restricted` Pod Security level. A quota may want the first one's resources,
/// and a LimitRange its own defaults, which the second gets.
pub fn pods() -> [Value; 2] {
    [json!({"cpu": "1m", "memory": "1Mi"}), Value::Null].map(pod)
}

fn pod(resources: Value) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "generateName": "raystamp-doctor-",
            "labels": {names::RAY_CLUSTER: "raystamp-doctor"},
            "annotations": {names::PROBE: QUESTION},
            "ownerReferences": [{"apiVersion": "ray.io/v1", "kind": "RayCluster", "name": "raystamp-doctor", "uid": "none"}],
        },
        "spec": {
            "automountServiceAccountToken": false,
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{
                "name": "probe",
                "image": "never-pulled",
                "resources": {"requests": resources, "limits": resources},
                "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            }],
        },
    })
}
