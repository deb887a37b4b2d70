//! Decisions from end to end: objects in, a patched pod out.

mod annotations;
mod appwrapper;
mod drift;
mod policies;
mod policy_properties;
mod properties;
mod volcano;

use futures::FutureExt;
pub use properties::seeded;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    context::{Gap, Settings},
    patch,
    plan::plan,
    review::Subject,
};
use crate::{
    model::pod::Pod,
    sources::{
        inventory::{Inventory, Search},
        manifests,
    },
};

struct Stamped {
    pod: Value,
    patch: json_patch::Patch,
    /// Each as `key=reason`.
    skips: Vec<String>,
    gaps: Vec<Gap>,
}

impl Stamped {
    fn annotation(&self, key: &str) -> Option<&str> {
        self.pod["metadata"]["annotations"][key].as_str()
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.pod["metadata"]["labels"][key].as_str()
    }
}

fn settings() -> Settings {
    Settings {
        parent_labels: ["ray.io/cluster", "ray-cluster-name", "example.com/ray"].map(String::from).into(),
        volcano_schedulers: vec!["volcano".into()],
        pod_groups: true,
        policies: true,
    }
}

fn inventory(objects: &[Value], settings: Settings) -> Inventory {
    let manifests = manifests::parse("test", json!(objects).to_string().as_bytes(), "ns").unwrap();
    Inventory::from_manifests(&manifests, settings).unwrap()
}

fn view(pod: &Value) -> Pod<'_> {
    Subject::deserialize(pod).unwrap().into_pod()
}

fn search() -> Search<'static> {
    Search::in_memory("ns")
}

fn stamp(objects: &[Value], pod: &Value) -> Stamped {
    stamp_from(&inventory(objects, settings()), pod)
}

fn stamp_from(inventory: &Inventory, pod: &Value) -> Stamped {
    let mut stamped = Stamped { pod: pod.clone(), patch: Default::default(), skips: vec![], gaps: vec![] };
    let view = view(pod);
    if let Some(context) = inventory.context(&view, search()).now_or_never().unwrap() {
        let plan = plan(&view, &context, &context.policies.enforced);
        stamped.patch = patch::for_pod(&view.metadata, &plan).operations().unwrap();
        stamped.skips = plan.skips.iter().map(|skip| format!("{}={}", skip.key, skip.reason.code())).collect();
        stamped.gaps = context.gaps.clone();
        json_patch::patch(&mut stamped.pod, &stamped.patch).unwrap();
    }
    stamped
}

fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "uid": format!("uid-{name}")}})
}

fn cluster(annotations: Value) -> Value {
    object("ray.io/v1", "RayCluster", "c").with("annotations", annotations)
}

fn pod(node_type: &str, group: &str) -> Value {
    let labels = json!({"ray.io/cluster": "c", "ray.io/node-type": node_type, "ray.io/group": group});
    json!({"metadata": {"generateName": "c-", "labels": labels}, "spec": {}}).owned_by(&cluster(json!({})))
}

fn policy(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "raystamp.io/v1alpha1", "kind": "RayPodPolicy", "metadata": {"name": name}, "spec": spec})
}

fn worker() -> Value {
    pod("worker", "g")
}

trait Build {
    fn with(self, field: &str, value: Value) -> Value;
    fn owned_by(self, owner: &Value) -> Value;
    fn scheduled_by(self, scheduler: &str) -> Value;
}

impl Build for Value {
    fn with(mut self, field: &str, value: Value) -> Value {
        self["metadata"][field] = value;
        self
    }

    fn owned_by(self, owner: &Value) -> Value {
        let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
        self.with(
            "ownerReferences",
            json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid}]),
        )
    }

    fn scheduled_by(mut self, scheduler: &str) -> Value {
        self["spec"]["schedulerName"] = scheduler.into();
        self
    }
}
