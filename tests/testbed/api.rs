//! An administrator's client for a test cluster.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{
    http::{Answer, Client},
    objects::{Object, object},
    process::{Finished, finish, tool},
    until, upstream,
};

pub const ADMIN_TOKEN: &str = "test-admin";

const CLUSTER_SCOPED: &[&str] = &[
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "MutatingAdmissionPolicy",
    "MutatingAdmissionPolicyBinding",
    "MutatingWebhookConfiguration",
    "Namespace",
    "Node",
    "Queue",
    "RayPodPolicy",
    "RuntimeClass",
    "ValidatingWebhookConfiguration",
];

pub const RAY_KINDS: [&str; 4] = ["RayCluster", "RayJob", "RayService", "RayCronJob"];

pub struct Api {
    pub url: String,
    pub kubeconfig: PathBuf,
    client: Client,
}

fn plural(kind: &str) -> String {
    let kind = kind.to_lowercase().replace("class", "classe");
    kind.strip_suffix('y').map_or(format!("{kind}s"), |stem| format!("{stem}ies"))
}

/// The path of the collection that an object belongs in.
pub fn collection(object: &Value) -> String {
    let api_version = object["apiVersion"].as_str().unwrap();
    let kind = object["kind"].as_str().unwrap();
    let root = if api_version == "v1" { "api" } else { "apis" };
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or("default");
    let scope = if CLUSTER_SCOPED.contains(&kind) { String::new() } else { format!("/namespaces/{namespace}") };
    format!("/{root}/{api_version}{scope}/{}", plural(kind))
}

pub fn path(object: &Value) -> String {
    format!("{}/{}", collection(object), object.name())
}

pub fn write_kubeconfig(file: &Path, server: &str, ca: &Path, token: &str) {
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "clusters": [{"name": "test", "cluster": {"server": server, "certificate-authority": ca}}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    });
    std::fs::write(file, config.to_string()).unwrap();
}

impl Api {
    /// `folder` has the server's ca.crt, and gets a kubeconfig.
    pub fn new(url: String, folder: &Path) -> Self {
        let ca = folder.join("ca.crt");
        let kubeconfig = folder.join("admin.kubeconfig");
        write_kubeconfig(&kubeconfig, &url, &ca, ADMIN_TOKEN);
        Self { url, kubeconfig, client: Client::new(&ca, None) }
    }

    pub fn call(&self, method: &str, path: &str, body: &Value) -> Answer {
        let content_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let headers = [("authorization", &*format!("Bearer {ADMIN_TOKEN}")), ("content-type", content_type)];
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.client.send(method, &format!("{}{path}", self.url), &headers, body.as_bytes())
    }

    pub fn try_create(&self, object: &Value) -> Answer {
        self.call("POST", &collection(object), object)
    }

    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        self.try_create(object).ok()
    }

    pub fn dry_run(&self, object: &Value) -> Answer {
        self.call("POST", &format!("{}?dryRun=All", collection(object)), object)
    }

    /// The stored form of an object, or null.
    #[track_caller]
    pub fn get(&self, object: &Value) -> Value {
        let answer = self.call("GET", &path(object), &Value::Null);
        if answer.code == 404 { Value::Null } else { answer.ok() }
    }

    /// The stored objects of this one's kind and namespace.
    pub fn list(&self, like: &Value) -> Vec<Value> {
        self.call("GET", &collection(like), &Value::Null).ok()["items"].as_array().unwrap().clone()
    }

    pub fn patch(&self, object: &Value, patch: Value) -> Answer {
        self.call("PATCH", &path(object), &patch)
    }

    #[track_caller]
    pub fn delete(&self, object: &Value) {
        self.call("DELETE", &path(object), &Value::Null).ok();
    }

    pub fn set_status(&self, object: &Value, status: Value) {
        self.call("PATCH", &format!("{}/status", path(object)), &json!({"status": status})).ok();
    }

    /// As a scheduler does.
    pub fn bind(&self, pod: &Value) {
        let binding = object("v1", "Binding", pod.name()).merged(json!({"target": {"name": "n"}}));
        self.call("POST", &format!("{}/binding", path(pod)), &binding).ok();
    }

    pub fn kubectl(&self, args: &[&str]) -> Finished {
        finish(
            tool("kubectl")
                .env("KUBECONFIG", &self.kubeconfig)
                .arg("--cache-dir")
                .arg(self.kubeconfig.with_file_name("cache"))
                .args(args),
        )
    }

    pub fn install_all_crds(&self, schemas: Schemas) {
        let ray = RAY_KINDS.map(|kind| ("ray.io/v1", kind));
        let volcano = ["PodGroup", "Queue"].map(|kind| ("scheduling.volcano.sh/v1beta1", kind));
        self.install_with(schemas, &[&ray[..], &volcano, &[("workload.codeflare.dev/v1beta2", "AppWrapper")]].concat());
    }

    pub fn install_crds(&self, kinds: &[(&str, &str)]) {
        self.install_with(Schemas::Small, kinds);
    }

    fn install_with(&self, schemas: Schemas, kinds: &[(&str, &str)]) {
        for (api_version, kind) in kinds {
            self.create(&crd(api_version, kind, schemas));
        }
        for (api_version, kind) in kinds {
            self.await_kind(api_version, kind);
        }
    }

    pub fn await_kind(&self, api_version: &str, kind: &str) {
        until(kind, || self.call("GET", &collection(&object(api_version, kind, "")), &Value::Null).code == 200);
    }
}

/// Which CRDs to use where the real ones were given. KubeRay's cost an API server 14 CPU-seconds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Schemas {
    /// Ray objects may have any fields.
    Small,
    Real,
}

/// The real CRD if there is one that stores this version, else one that takes any object.
pub fn crd(api_version: &str, kind: &str, schemas: Schemas) -> Value {
    let (group, version) = api_version.split_once('/').unwrap();
    let plural = plural(kind);
    let is_real = match group {
        "ray.io" => schemas == Schemas::Real && version == "v1",
        _ => ["scheduling.volcano.sh", "workload.codeflare.dev"].contains(&group),
    };
    if let Some(folder) = upstream().filter(|_| is_real) {
        let text = std::fs::read_to_string(folder.join(format!("crds/{group}_{plural}.yaml"))).unwrap();
        return serde_saphyr::from_str(&text).unwrap();
    }
    let scope = if CLUSTER_SCOPED.contains(&kind) { "Cluster" } else { "Namespaced" };
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let subresources = if kind == "PodGroup" { json!({}) } else { json!({"status": {}}) };
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &format!("{plural}.{group}")).spec(json!({
        "group": group, "scope": scope, "names": {"kind": kind, "plural": plural},
        "versions": [{"name": version, "served": true, "storage": true, "schema": schema, "subresources": subresources}],
    }))
}
