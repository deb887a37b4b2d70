//! An administrator's client for a test cluster.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{
    http::{Answer, Client},
    objects::{Object, object, plain_pod, ray_job},
    process::{Finished, finish, tool},
    until, upstream,
};

pub const ADMIN_TOKEN: &str = "test-admin";

const CLUSTER_SCOPED: &[&str] = &[
    "ClusterPolicy",
    "ClusterQueue",
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "MutatingAdmissionPolicy",
    "MutatingAdmissionPolicyBinding",
    "MutatingWebhookConfiguration",
    "Namespace",
    "Node",
    "PriorityClass",
    "Queue",
    "RayPodPolicy",
    "ResourceFlavor",
    "RuntimeClass",
    "Topology",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
];

pub const RAY_KINDS: [&str; 4] = ["RayCluster", "RayJob", "RayService", "RayCronJob"];

#[derive(Clone)]
pub struct Api {
    pub url: String,
    pub kubeconfig: PathBuf,
    client: Client,
    /// The user to impersonate.
    user: Option<String>,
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
        Self { url, kubeconfig, client: Client::new(&ca, None), user: None }
    }

    /// It has the certificates, and room for a test's own files.
    pub fn folder(&self) -> &Path {
        self.kubeconfig.parent().unwrap()
    }

    pub fn acting_as(&self, user: &str) -> Self {
        Self { user: Some(user.to_owned()), ..self.clone() }
    }

    /// Binds `user` to the built-in role `edit` in a namespace, and lets it edit Ray objects there.
    pub fn editor(&self, user: &str, namespace: &str) -> Self {
        let rbac = |kind, name| object("rbac.authorization.k8s.io/v1", kind, name);
        // Without a controller manager, nothing else fills the role from its parts.
        if self.get(&rbac("ClusterRole", "edit"))["rules"].is_null() {
            let parts = ["system:aggregate-to-edit", "system:aggregate-to-view"];
            let rules = parts.map(|name| self.get(&rbac("ClusterRole", name))["rules"].as_array().unwrap().clone());
            self.patch(&rbac("ClusterRole", "edit"), json!({"rules": rules.concat()})).ok();
        }
        let ray = json!({"apiGroups": ["ray.io"], "resources": RAY_KINDS.map(plural), "verbs": ["*"]});
        self.try_create(&rbac("ClusterRole", "ray-edit").merged(json!({"rules": [ray]})));
        for role in ["edit", "ray-edit"] {
            let binding =
                json!({"roleRef": {"kind": "ClusterRole", "name": role}, "subjects": [{"kind": "User", "name": user}]});
            let name = format!("{role}-{user}");
            self.create(
                &object("rbac.authorization.k8s.io/v1", "RoleBinding", &name).namespace(namespace).merged(binding),
            );
        }
        let editor = self.acting_as(user);
        for kind in [plain_pod(), ray_job("any")].map(|kind| kind.namespace(namespace)) {
            until("the editor's rights", || editor.call("GET", &collection(&kind), &Value::Null).code == 200);
        }
        editor
    }

    pub fn call(&self, method: &str, path: &str, body: &Value) -> Answer {
        let content_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let token = format!("Bearer {ADMIN_TOKEN}");
        let mut headers = vec![("authorization", &*token), ("content-type", content_type)];
        headers.extend(self.user.as_deref().map(|user| ("impersonate-user", user)));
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

    /// For what a controller is about to make.
    #[track_caller]
    pub fn await_stored(&self, object: &Value) -> Value {
        until(object.name(), || !self.get(object).is_null());
        self.get(object)
    }

    /// The stored objects of this one's kind and namespace.
    pub fn list(&self, like: &Value) -> Vec<Value> {
        self.call("GET", &collection(like), &Value::Null).ok()["items"].as_array().unwrap().clone()
    }

    pub fn patch(&self, object: &Value, patch: Value) -> Answer {
        self.call("PATCH", &path(object), &patch)
    }

    pub fn rehearse_patch(&self, object: &Value, patch: Value) -> Answer {
        self.call("PATCH", &format!("{}?dryRun=All", path(object)), &patch)
    }

    #[track_caller]
    pub fn delete(&self, object: &Value) {
        self.call("DELETE", &path(object), &Value::Null).ok();
    }

    /// With no grace period, for which there is no kubelet. It may have gone already.
    pub fn delete_now(&self, object: &Value) {
        let options = json!({"gracePeriodSeconds": 0, "propagationPolicy": "Background"});
        assert!([200, 404].contains(&self.call("DELETE", &path(object), &options).code));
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
                .args(self.user.iter().map(|user| format!("--as={user}")))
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
